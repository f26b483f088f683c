"""Faster ways to count rows in memory. Each gives the tally that the plain way would."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import collect
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import record
from polars_metrics._tally.measures import Count
from polars_metrics._tally.tally import Spec, Step, Tally, as_counted

_SAMPLE = 10_000
_NARROW = {pl.Int8(): 2**7, pl.Int16(): 2**15, pl.Int32(): 2**31}


def count(rows: pl.LazyFrame, groups: Groups, spec: Spec, once: Step) -> Tally | None:
    """The tally of a plain count of pairs of labels, if there is a shortcut to it."""
    is_plain = list(spec.measures) == ["count"] and not (spec.row_checks or spec.group_checks)
    if not is_plain or list(spec.dimensions) != ["truth", "predicted"]:
        return None
    truth, predicted = spec.dimensions.values()
    rows = rows.with_columns(truth=truth.expr, predicted=predicted.expr)
    if truth.dtype == predicted.dtype == pl.Boolean:
        if any(collect(rows.select(pl.col("truth", "predicted").null_count())).row(0)):
            return None
        cells = _boolean_cells(rows, groups)
        return Tally(cells, groups, as_counted(spec.dimensions), spec.measures, once)
    if not spec.margins_suffice:
        return None
    measures = dict.fromkeys(("n", "n_missing", "tp", "fp", "fn"), Count())
    label = {"label": replace(truth, expr=pl.col("label"))}
    return Tally(_margins(rows, groups), groups, label, measures, once)


def _boolean_cells(rows: pl.LazyFrame, groups: Groups) -> pl.LazyFrame:
    """Booleans are summed faster than they are grouped, and three sums fix the four cells."""
    truth, predicted = pl.col("truth"), pl.col("predicted")
    sums = {"n": pl.len(), "y": truth.sum(), "p": predicted.sum(), "tp": (truth & predicted).sum()}
    n, y, p, tp = (pl.col(name).cast(pl.Int64) for name in sums)
    counts = {(True, True): tp, (False, True): p - tp, (True, False): y - tp}
    counts[False, False] = n - y - p + tp
    cells = pl.list(
        record({"truth": pl.lit(a), "predicted": pl.lit(b), "count": count})
        for (a, b), count in counts.items()
    )
    listed = groups.aggregate(rows, sums).select(*groups.keys, cell=cells)
    return listed.explode("cell").unnest("cell").filter(pl.col("count") > 0)


def _margins(rows: pl.LazyFrame, groups: Groups) -> pl.LazyFrame:
    """Two counts by one label each stay in the cache, so they are twice as fast as one by both."""
    by_class, right = groups.also("label"), pl.col("right")
    rows = rows.with_columns(right=pl.col("truth") == pl.col("predicted"))
    own = by_class.aggregate(
        rows.with_columns(label="truth"), {"rows": pl.len(), "n": right.count(), "tp": right.sum()}
    )
    taken = by_class.aggregate(
        rows.with_columns(label="predicted").filter(~right), {"fp": pl.len()}
    )
    # A class whose predictions are all missing was not seen.
    own = own.with_columns(label=pl.when(pl.col("n") > 0).then("label"))
    both = pl.concat([collect(own), collect(taken)], how="diagonal").lazy()
    sums = {name: pl.col(name).cast(pl.Int64).sum() for name in ("rows", "n", "tp", "fp")}
    return by_class.aggregate(both, sums).with_columns(
        fn=pl.col("n") - pl.col("tp"), n_missing=pl.col("rows") - pl.col("n")
    )


def narrower_keys(rows: pl.LazyFrame, every: Sequence[str]) -> dict[str, pl.DataType]:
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
