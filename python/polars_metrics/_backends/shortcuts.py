"""Faster ways to count in Polars. Each gives the tally that the plain way would.

The exceptions are those that a spec allows with its hints.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._backends.backend import Backend
from polars_metrics._core.checks import collect
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields, record
from polars_metrics._core.workarounds import IS_BEFORE_POLARS_2_2
from polars_metrics._inputs.observations import BASELINE
from polars_metrics._tally.measures import Count, Measure
from polars_metrics._tally.tally import Spec, Tally, as_counted

_SAMPLE = 10_000
_SLOTS_PER_ROW = 4
_NARROW = {pl.Int8(): 2**7, pl.Int16(): 2**15, pl.Int32(): 2**31}
_STEPS_THAT_COPY = ("JOIN", "EXPLODE", "UNPIVOT", "SORT BY", "UNIQUE", "AGGREGATE")
_CELLS = [(True, True), (False, True), (True, False), (False, False), (None, None)]


def counts_pairs(spec: Spec) -> bool:
    """Whether the spec is a confusion matrix without weights, and nothing more."""
    if list(spec.measures) != ["count"] or list(spec.dimensions) != ["truth", "predicted"]:
        return False
    count = spec.measures["count"]  # In a stored tally it is a sum.
    return isinstance(count, Count) and count.where is None and not spec.group_checks


def boolean_cells(backend: Backend, groups: Groups, spec: Spec, *, complete: bool) -> Tally:
    """Booleans are summed faster than they are grouped. Rows with a null all go in one cell.

    Where the rows are known to be `complete`, the last cell follows from the other three.
    """
    truth, predicted = (column.expr for column in spec.dimensions.values())
    *summed_cells, rest = _CELLS[:4] if complete else _CELLS
    sums: dict[str, Measure] = {
        f"{y} {p}": Count((truth if y else ~truth) & (predicted if p else ~predicted))
        for y, p in summed_cells
    }
    summed = backend.count(groups, Spec({}, {"count": Count(), **sums}, spec.row_checks))
    counts = dict(zip(summed_cells, map(pl.col, sums), strict=True))
    counts[rest] = pl.col("count") - pl.sum_horizontal(list(sums))
    cells = pl.list(
        record({"truth": pl.lit(y, pl.Boolean), "predicted": pl.lit(p, pl.Boolean), "count": count})
        for (y, p), count in counts.items()
    )
    frame = summed.frame.select(*groups.keys, cell=cells).explode("cell").unnest("cell")
    frame = frame.filter(pl.col("count") > 0)
    return Tally(frame, groups, as_counted(spec.dimensions), spec.measures)


def margins(rows: pl.LazyFrame, groups: Groups, spec: Spec) -> Tally:
    """Two counts by one label each stay in the cache, so they are twice as fast as one by both.

    It reads the rows twice, so they must be in memory.
    """
    truth, predicted = spec.dimensions.values()
    by_class, right = groups.also("label"), pl.col("right")
    rows = rows.with_columns(right=truth.expr == predicted.expr)
    own = aggregate(
        rows.with_columns(label=truth.expr),
        by_class,
        {"rows": pl.len(), "n": right.count(), "tp": right.sum()},
        in_memory=True,
    )
    wrong = rows.with_columns(label=predicted.expr).filter(~right)
    taken = aggregate(wrong, by_class, {"fp": pl.len()}, in_memory=True)
    # A class whose predictions are all missing was not seen.
    own = own.with_columns(label=pl.when(pl.col("n") > 0).then("label"))
    both = pl.concat([own, taken], how="diagonal").lazy()
    sums = {name: pl.col(name).cast(pl.Int64).sum() for name in ("rows", "n", "tp", "fp")}
    classes = aggregate(both, by_class, sums, in_memory=True).with_columns(
        fn=pl.col("n") - pl.col("tp"), n_missing=pl.col("rows") - pl.col("n")
    )
    measures = dict.fromkeys(("n", "n_missing", "tp", "fp", "fn"), Count())
    return Tally(classes, groups, {"label": replace(truth, expr=pl.col("label"))}, measures)


def aggregate(
    rows: pl.LazyFrame, cells: Groups, fields: Fields, *, in_memory: bool
) -> pl.DataFrame:
    """Polars packs narrow keys into one integer, and then counts up to three times as fast."""
    schema = rows.collect_schema()
    narrow = (narrower_integers if in_memory else _text_as_categories)(rows, cells.keys)
    rows = rows.with_columns(
        pl.col(key).cast(dtype, wrap_numerical=dtype.is_integer()) for key, dtype in narrow.items()
    )
    return cells.aggregate(rows, fields).cast({key: schema[key] for key in narrow})


def _text_as_categories(rows: pl.LazyFrame, every: Sequence[str]) -> dict[str, pl.DataType]:
    """The cast is cheap only on text as the Parquet reader gives it, and only from Polars 2.2."""
    schema = rows.collect_schema()
    keys = [key for key in every if schema[key] == pl.String]
    if not keys or len(every) < 3 or IS_BEFORE_POLARS_2_2:
        return {}
    plan = rows.explain(optimized=False)
    if "Parquet SCAN" not in plan or any(step in plan for step in _STEPS_THAT_COPY):
        return {}
    # Categories of our own, so that the user's text never enters Polars' global ones.
    return {key: pl.Categorical(pl.Categories.random()) for key in keys}


def is_in_memory(frame: pl.LazyFrame) -> bool:
    """Whether a lazy frame is no more than a DataFrame."""
    return frame.explain(optimized=False).startswith("DF [")


def narrower_integers(rows: pl.LazyFrame, every: Sequence[str]) -> dict[str, pl.DataType]:
    schema = rows.collect_schema()
    keys = [key for key in every if schema[key] == pl.Int64]
    if not keys or len(every) < 2:
        return {}
    # With few cells the gain is less than the cost of finding each key's range. Two keys gain
    # less than three.
    distinct = len(collect(rows.head(_SAMPLE).select(every)).unique())
    if distinct < _SAMPLE * (0.9 if len(every) == 2 else 0.5):
        return {}
    ends = collect(rows.select(pl.col(keys).min(), pl.col(keys).max().name.suffix(" max")))
    found: dict[str, pl.DataType] = {}
    for key in keys:
        low, high = ends[key].item() or 0, ends[f"{key} max"].item() or 0
        if fits := [dtype for dtype, limit in _NARROW.items() if -limit <= low and high < limit]:
            found[key] = fits[0]
    return found


def paired_by_id(
    rows: pl.DataFrame, groups: Groups, id_: str, is_baseline: pl.Expr
) -> pl.LazyFrame | None:
    """As `Backend.paired`. Where ids are close integers, a table by id takes the place of a join.

    It gives None unless each id is there at most once for each model, whatever its group.
    """
    if rows.is_empty() or rows.schema[id_] not in (pl.Int32, pl.UInt32, pl.Int64):
        return None
    *keys, model = groups.keys
    models = rows.select(pl.col(model).unique()).with_row_index("place")
    baseline = models.filter(is_baseline)
    low, high = rows.select(low=pl.col(id_).min(), high=pl.col(id_).max()).row(0)
    offset, size = pl.col(id_).cast(pl.Int64) - low, high - low + 1
    if len(baseline) != 1 or size * len(models) > _SLOTS_PER_ROW * len(rows):
        return None
    place = pl.col(model).replace_strict(models[model], models["place"], return_dtype=pl.Int64)
    slots = collect(rows.lazy().select(place * size + offset)).to_series()
    table = pl.Series(dtype=pl.get_index_type()).extend_constant(None, size * len(models))
    table.scatter(slots, rows.select(pl.row_index()).to_series())
    if table.count() < len(rows):
        return None
    candidates = rows.filter(~is_baseline)
    partner = table.gather(candidates.select(offset + size * baseline["place"].item()).to_series())
    # A gather from one chunk is several times as fast as from many.
    others = rows.select(pl.exclude(model, id_).name.suffix(BASELINE))
    partners = [column.rechunk().gather(partner) for column in others]
    same_group = (pl.col(key).eq_missing(pl.col(key + BASELINE)) for key in keys)
    pairs = candidates.hstack([*partners, partner.alias("partner")]).lazy()
    pairs = pairs.filter(pl.col("partner").is_not_null(), *same_group).drop("partner")
    known = {id_: pl.col(id_), model: pl.lit(baseline[model]).first()}
    return pairs.with_columns(**{name + BASELINE: value for name, value in known.items()})
