"""The one pass over a table's rows, and what makes it fast and small."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.checks import Check, collect
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields

_SAMPLE = 10_000
_NARROW = {pl.Int8(): 2**7, pl.Int16(): 2**15, pl.Int32(): 2**31}


def count_by(
    frame: pl.LazyFrame,
    groups: Groups,
    by: Fields,
    amounts: dict[str, pl.Expr | None],
    checks: Sequence[Check],
    *,
    in_memory: bool = False,
) -> pl.LazyFrame:
    """Sum the amounts for each group and value of `by`. An amount of None counts rows."""
    # `pl.len()` fails beyond 2**32 rows, which only a stream can have. There, ones are summed.
    summed = {name: pl.lit(1, pl.Int8) if a is None else a for name, a in amounts.items()}
    sums = {
        name: pl.len().cast(pl.Int64) if in_memory and amount is None else pl.col(name).sum()
        for name, amount in amounts.items()
    }
    faults = {f"fault_{place}": check.bad for place, check in enumerate(checks)}
    rows, cells = frame.with_columns(**by, **summed, **faults), groups.also(*by)
    pending = [Check(pl.col(name).any(), c.message) for name, c in zip(faults, checks, strict=True)]
    if not in_memory:
        return cells.aggregate(rows, sums, pending)
    narrow = _narrower_keys(rows, cells.keys)
    rows = rows.with_columns(pl.col(k).cast(t, wrap_numerical=True) for k, t in narrow.items())
    return cells.aggregate(rows, sums, pending).cast(dict.fromkeys(narrow, pl.Int64))


def _narrower_keys(rows: pl.LazyFrame, every: Sequence[str]) -> dict[str, pl.DataType]:
    """Polars packs keys that fit into one integer, and then counts up to twice as fast."""
    schema = rows.collect_schema()
    keys = [key for key in every if schema[key] == pl.Int64]
    # With few cells the gain is less than the cost of finding each key's range.
    if not keys or len(collect(rows.head(_SAMPLE).select(every)).unique()) < _SAMPLE / 2:
        return {}
    ends = collect(rows.select(pl.col(keys).min(), pl.col(keys).max().name.suffix(" max")))
    found: dict[str, pl.DataType] = {}
    for key in keys:
        low, high = ends[key].item() or 0, ends[f"{key} max"].item() or 0
        if fits := [dtype for dtype, limit in _NARROW.items() if -limit <= low and high < limit]:
            found[key] = fits[0]
    return found
