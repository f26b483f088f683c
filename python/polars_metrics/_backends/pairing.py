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
    baseline, candidates = (collect(rows.lazy().filter(c)) for c in (is_baseline, ~is_baseline))
    _refuse_repeats(baseline, on, if_repeated)
    if baseline.select(on).equals(candidates.select(on)):  # The same examples in the same order
        return candidates.hstack(baseline.rename(lambda name: name + BASELINE))
    _refuse_repeats(candidates, [*on, model], if_repeated)
    if (partners := _looked_up(baseline[ids[0]], candidates[ids[0]])) is not None:
        beside = [_gathered(column, partners).alias(column.name + BASELINE) for column in baseline]
        pairs = candidates.hstack(beside).lazy()
    else:
        # A join on one integer is twice as fast as on several keys.
        left, right = (side.lazy().with_columns(hash=_hash(on)) for side in (candidates, baseline))
        pairs = left.join(right, on="hash", suffix=BASELINE).drop("hash")
    # Both ways only suggest a partner. The ids and keys themselves decide.
    return collect(pairs.filter(pl.col(name).eq_missing(pl.col(name + BASELINE)) for name in on))


def _hash(names: Sequence[str]) -> pl.Expr:
    return reduce(xor, (pl.col(name).hash(seed) for seed, name in enumerate(names)))


def _refuse_repeats(rows: pl.DataFrame, names: Sequence[str], message: str) -> None:
    """Sorting hashes is several times as fast as a hash table. Only equal ones need a look."""
    hashes = collect(rows.lazy().select(_hash(names))).to_series()
    ordered = np.sort(hashes.to_numpy())
    shared = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    suspects = rows.filter(hashes.is_in(shared.implode())) if len(shared) else rows.clear()
    if suspects.select(names).is_duplicated().any():
        raise DataError(message)


def _looked_up(baseline: pl.Series, candidates: pl.Series) -> pl.Series | None:
    """Where the baseline's ids are distinct and close integers, a table takes the place of a join.

    It gives the row of the baseline with each candidate's id, or else any row.
    """
    if not baseline.dtype.is_integer() or baseline.dtype in (pl.Int128, pl.UInt128):
        return None
    low, high = baseline.min(), baseline.max()
    if not (isinstance(low, int) and isinstance(high, int)):
        return None
    if high - low >= _SLOTS_PER_ROW * len(baseline):
        return None

    def slots(ids: pl.Series) -> Array:
        return (ids.cast(pl.UInt32, wrap_numerical=True) - low % 2**32).to_numpy()

    table = np.zeros(high - low + 1, np.uint32)
    table[slots(baseline)] = np.arange(1, len(baseline) + 1, dtype=np.uint32)
    if np.count_nonzero(table) < len(baseline):  # An id is in several groups.
        return None
    return pl.Series(np.maximum(table.take(slots(candidates), mode="clip"), 1) - 1)


def _gathered(column: pl.Series, places: pl.Series) -> pl.Series:
    """A gather is several times as fast from one chunk of narrow values."""
    narrow = column.shrink_dtype() if column.dtype.is_integer() else column
    return narrow.rechunk().gather(places).cast(column.dtype)
