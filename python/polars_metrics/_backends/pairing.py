"""Pairs the rows of a baseline and its candidates by their ids, in Polars."""

from collections.abc import Sequence
from functools import reduce
from operator import xor

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.checks import collect
from polars_metrics._core.errors import DataError
from polars_metrics._core.groups import Groups
from polars_metrics._inputs.observations import BASELINE

_SLOTS_PER_ROW = 4


def paired(
    rows: pl.DataFrame, groups: Groups, ids: Sequence[str], is_baseline: pl.Expr, if_repeated: str
) -> pl.DataFrame:
    """As `Backend.paired`, of rows without a null id."""
    *keys, model = groups.keys
    on = [*keys, *ids]
    baseline = collect(rows.lazy().filter(is_baseline).drop(model))
    candidates = collect(rows.lazy().filter(~is_baseline))
    _refuse_repeats(baseline, ids[0], on, if_repeated)
    if baseline.select(on).equals(candidates.select(on)):  # The same examples in the same order
        return candidates.hstack(baseline.rename(lambda name: name + BASELINE))
    _refuse_repeats(candidates, ids[0], [*on, model], if_repeated)
    if (partners := _looked_up(baseline[ids[0]], candidates[ids[0]])) is not None:
        pairs = candidates.hstack(
            _gathered(baseline, partners).rename(lambda n: n + BASELINE)
        ).lazy()
    else:
        # A join on one integer is twice as fast as on several keys.
        left, right = (side.lazy().with_columns(hash=_hash(on)) for side in (candidates, baseline))
        pairs = left.join(right, on="hash", suffix=BASELINE).drop("hash")
    # Both ways only suggest a partner. The ids and keys themselves decide.
    return collect(pairs.filter(pl.col(name).eq_missing(pl.col(name + BASELINE)) for name in on))


def _hash(names: Sequence[str]) -> pl.Expr:
    return reduce(xor, (pl.col(name).hash(seed) for seed, name in enumerate(names)))


def _refuse_repeats(rows: pl.DataFrame, first_id: str, names: Sequence[str], message: str) -> None:
    """Sorting hashes is several times as fast as a hash table. Only equal ones need a look."""
    if (span := _close_span(rows[first_id])) is not None:
        is_taken = np.zeros(len(span), bool)
        is_taken[_slots(rows[first_id], span)] = True
        if np.count_nonzero(is_taken) == len(rows):
            return
    hashes = collect(rows.lazy().select(_hash(names))).to_series()
    ordered = np.sort(hashes.to_numpy())
    shared = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    suspects = rows.filter(hashes.is_in(shared.implode())) if len(shared) else rows.clear()
    if suspects.select(names).is_duplicated().any():
        raise DataError(message)


def _close_span(ids: pl.Series) -> range | None:
    """The range of integers that may all be distinct, and are close enough to index a table."""
    if not ids.dtype.is_integer() or ids.dtype in (pl.Int128, pl.UInt128):
        return None
    low, high = ids.min(), ids.max()
    if not (isinstance(low, int) and isinstance(high, int)):
        return None
    is_close = len(ids) <= high - low + 1 <= min(_SLOTS_PER_ROW * len(ids), 2**32)
    return range(low, high + 1) if is_close else None


def _slots(ids: pl.Series, span: range) -> Array:
    """Each id's place in the span. One outside it gets any number."""
    return (ids.cast(pl.UInt32, wrap_numerical=True) - span.start % 2**32).to_numpy()


def _looked_up(baseline: pl.Series, candidates: pl.Series) -> pl.Series | None:
    """Where the baseline's ids are distinct and close integers, a table takes the place of a join.

    It gives the row of the baseline with each candidate's id, or else any row.
    """
    if (span := _close_span(baseline)) is None:
        return None
    table = np.zeros(len(span), np.uint32)
    table[_slots(baseline, span)] = np.arange(1, len(baseline) + 1, dtype=np.uint32)
    if np.count_nonzero(table) < len(baseline):  # An id is in several groups.
        return None
    return pl.Series(np.maximum(table.take(_slots(candidates, span), mode="clip"), 1) - 1)


def _gathered(rows: pl.DataFrame, places: pl.Series) -> pl.DataFrame:
    """A gather is several times as fast from one chunk of narrow values."""
    narrow = pl.DataFrame([c.shrink_dtype() if c.dtype.is_integer() else c for c in rows])
    return narrow.rechunk().gather(places).cast(rows.schema)
