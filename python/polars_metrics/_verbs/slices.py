"""The verb `worst_slices`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from polars_metrics._core.checks import Check
from polars_metrics._core.columns import IntoColumn, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_FEATURE_VALUES, require_small_search
from polars_metrics._core.options import Label, Options, Threshold, whole
from polars_metrics._core.scope import field
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._counts.classes import Counts
from polars_metrics._formulas.registry import Request, parse
from polars_metrics._inference.distributions import normal_p, normal_quantile
from polars_metrics._inference.intervals import to_unit
from polars_metrics._inference.tests import likelihood_z, with_holm
from polars_metrics._inputs.aligning import in_group
from polars_metrics._verbs.cells import Labelled
from polars_metrics._verbs.counting import count_by
from polars_metrics._verbs.label_metrics import metrics_of
from polars_metrics._verbs.opening import By, as_list, open_table
from polars_metrics._verbs.selection import has_interval, requests_of, select
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import Frame, Source, Table

_LEVEL = 0.05


@verb
def worst_slices(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    features: By,
    metric: str = "recall",
    depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
    by: By = None,
    interval: float = 0.95,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
) -> Frame:
    """The slices where a label metric is worst, by evidence: up to `top` rows for each group.

    The columns are the keys, `slice, conditions, n, value, ci_low, ci_high, rest_value, p_value,
    p_adjusted`. Each slice is tested against the rest of its group, and `p_adjusted` covers every
    slice searched. A slice that says nothing beyond a broader one is left out.

    Examples
    --------
    >>> df = pl.DataFrame({"phone": ["old", "new"] * 40, "y": 1})
    >>> df = df.with_columns(p=pl.col("phone") == "new")
    >>> pm.worst_slices(df, "y", "p", features=["phone"]).select("slice", "value").rows()
    [('phone = old', 0.0)]
    """
    depth, min_rows, top = (
        whole("depth", depth, 1),
        whole("min_rows", min_rows),
        whole("top", top, 1),
    )
    options = Options.of(
        positive=positive, threshold=threshold, labels=labels, weight=weight, interval=interval
    )
    keys = as_list(by, "by")
    features = [
        in_group(feature, keys) for feature in as_list(features, f"each of {option('features')}")
    ]
    table = open_table(frame, truth, predicted, keys, options, extras=features)
    if not table.extras or options.interval is None:
        raise OptionError(
            advice(
                "worst_slices needs one or more features=, and an interval=.",
                "worst-slices needs one or more --feature, and an --interval.",
            )
        )
    request = _request(table, metric)
    depth = min(depth, len(table.extras))
    require_small_search(len(table.extras), depth)
    searched = [
        c for size in range(1, depth + 1) for c in combinations(range(len(table.extras)), size)
    ]
    slices = _tested(table, request, searched, min_rows)
    slices = table.shared(with_holm(slices).filter("worse"))
    kept = slices.join(_explained(table, request, slices, depth), on="row", how="anti")

    order = [-pl.col("z"), -pl.col("gap"), *map(pl.col, _slice_keys(depth))]
    ranked = kept.sort(order).filter(table.groups.window(pl.int_range(pl.len())) < top)
    name = request.name
    columns = _described(table, depth) | {"n": pl.col("n"), "value": pl.col(name)}
    columns |= {"ci_low": pl.col(f"{name}_low"), "ci_high": pl.col(f"{name}_high")}
    columns |= {name: pl.col(name) for name in ("rest_value", "p_value", "p_adjusted")}
    return table.finish(ranked, columns, order)


def _request(table: Table, metric: str) -> Request:
    request = (
        None
        if metric in Counts._fields
        else parse(metric, None, {"fp_cost": 1, "fn_cost": 1, "n_features": 1})
    )
    if (
        not request
        or not request.reads_labels
        or not has_interval(table, request)
        or request.metric.higher_is_better is None
    ):
        raise OptionError(
            f"{as_given('metric', metric)} must be a metric of labels that has an interval and a "
            "better direction, such as "
            + advice('"recall", "fpr" or "f1_macro".', "recall, fpr or f1_macro.")
        )
    if (
        request.needs_two_classes
        and table.options.positive is None
        and is_text(table.columns["truth"].dtype)
    ):
        raise DtypeError(
            f"{table.columns['truth'].name} holds text labels, so {metric} needs "
            f"{option('positive')}. For many classes, search by a metric such as "
            + advice('"accuracy" or "recall_macro".', "accuracy or recall_macro.")
        )
    requests = requests_of(select(table, [metric], None, {}))
    return requests[0]


def _slice_keys(depth: int) -> list[str]:
    """A slice is up to `depth` pairs of a feature's number and its value as text."""
    return [f"{part} {place}" for place in range(depth) for part in ("feature", "value")]


def _tally(table: Table) -> Labelled:
    """The one pass over the rows."""
    schema = table.rows.collect_schema()
    for key, name in table.extras.items():
        if schema[key].is_nested():
            raise DtypeError(
                f"the feature {name!r} is {schema[key]}. "
                + advice(
                    "Use one value for each row.",
                    "Derive one value for each row, as with --column 'NAME=tags[1]'.",
                )
            )
    details = {key: pl.col(key) for key in table.extras}
    counted = replace(Labelled.of(table), details=details).counted()
    return replace(counted, frame=table.shared(counted.frame))


def _slice_cells(table: Table, tally: Labelled, chosen: Sequence[int], depth: int) -> pl.LazyFrame:
    features = [list(table.extras)[number] for number in chosen]
    by = {name: pl.col(name) for name in (*features, "truth", "predicted")}
    cells = count_by(tally.frame, table.groups, by, tally.amounts, (), in_memory=table.eager)
    if len(chosen) == 1:
        message = (
            f"the feature {table.extras[features[0]]!r} has over {MOST_FEATURE_VALUES} distinct "
            "values. "
            + advice(
                "Bin it, as with pl.col(name) // 10, or keep only its commonest values.",
                "Bin it, as with --column 'NAME=FLOOR(age / 10)', or keep only its commonest "
                "values with --where.",
            )
        )
        cells = Groups(()).check(
            cells, [Check(pl.col(features[0]).n_unique() > MOST_FEATURE_VALUES, message)]
        )
    parts = [
        (pl.lit(n, pl.Int32), pl.col(f).cast(pl.String))
        for n, f in zip(chosen, features, strict=True)
    ]
    parts += [(pl.lit(-1, pl.Int32), pl.lit(None, pl.String))] * (depth - len(chosen))
    named = dict(zip(_slice_keys(depth), (expr for part in parts for expr in part), strict=True))
    return cells.select(*table.groups.keys, "truth", "predicted", *tally.amounts, **named)


def _tested(
    table: Table, request: Request, searched: list[tuple[int, ...]], min_rows: int
) -> pl.LazyFrame:
    """Every slice that is large enough, beside the rest of its group."""
    tally, depth, name = _tally(table), len(searched[-1]), request.name
    groups, by_slice = table.groups, table.groups.also(*_slice_keys(depth))
    cells = table.shared(
        pl.concat(_slice_cells(table, tally, chosen, depth) for chosen in searched)
    )
    inside = metrics_of(
        replace(tally, frame=cells, groups=by_slice, details={}), [request], table.shared
    )
    inside = table.shared(inside.filter(pl.col("n") >= min_rows))

    # The slices of any one feature add up to their group.
    sums = {amount: pl.col(amount).sum() for amount in tally.amounts}
    first = (pl.col("feature 0") == 0) & pl.all_horizontal(
        True, *(pl.col(f"feature {n}") < 0 for n in range(1, depth))
    )
    whole_group = groups.also("truth", "predicted").aggregate(cells.filter(first), sums)
    rest = inside.select(by_slice.keys)
    rest = (
        rest.join(whole_group, on=groups.keys, nulls_equal=True)
        if groups.keys
        else rest.join(whole_group, how="cross")
    )
    rest = by_slice.also("truth", "predicted").join(rest, cells)
    rest = rest.with_columns(
        (pl.col(amount) - pl.col(f"{amount}_right").fill_null(0)).clip(lower_bound=0)
        for amount in sums
    ).filter(pl.col("count") > 0)
    outside = metrics_of(
        replace(tally, frame=rest, groups=by_slice, details={}), [request], table.shared
    )
    inside, outside = (_with_size(side, request, table) for side in (inside, outside))
    outside = outside.select(*by_slice.keys, rest_value=name, rest_size=f"{name} size", rest_n="n")

    value, rest_value = pl.col(name), pl.col("rest_value")
    sizes = pl.col(f"{name} size"), pl.col("rest_size")
    if request.interval == "delta":
        # By chance a small slice can show too little variance. Were it like the rest, it would
        # have the rest's effective rows in proportion, so it is credited with no more.
        sizes = pl.min_horizontal(sizes[0], sizes[1] * pl.col("n") / pl.col("rest_n")), sizes[1]
    z = likelihood_z(to_unit(request, value), sizes[0], to_unit(request, rest_value), sizes[1])
    gap = (rest_value - value) * (1 if request.metric.higher_is_better else -1)
    return (
        by_slice.join(inside, outside)
        .filter(gap.is_not_null(), sizes[0] > 0, sizes[1] > 0)
        .with_columns(z=z, gap=gap, worse=gap > 1e-12)
        .with_columns(p_value=normal_p(pl.col("z")))
        .with_row_index("row")
    )


def _with_size(values: pl.LazyFrame, request: Request, table: Table) -> pl.LazyFrame:
    """Give a metric that is no proportion the size of one whose interval is as wide."""
    if request.interval == "wilson":
        return values
    name, z = request.name, normal_quantile(table.options.interval or 0.95)
    low, high = (to_unit(request, pl.col(name + end)) for end in ("_low", "_high"))
    size = z**2 * ((low + high) * (2 - low - high) / (high - low) ** 2 - 1)
    return values.with_columns(size.clip(lower_bound=1e-3).alias(f"{name} size"))


def _explained(table: Table, request: Request, slices: pl.LazyFrame, depth: int) -> pl.LazyFrame:
    """The slices that rank behind a broader one, and are not clearly worse than the rest of it."""
    keys, name = _slice_keys(depth), request.name
    share, size = to_unit(request, pl.col(name)), pl.col(f"{name} size")
    slices = slices.with_columns(share=share, size=size)
    nothing = [pl.lit(-1, pl.Int32), pl.lit(None, pl.String)]
    pairs = [slices.clear().select(*table.groups.keys, *keys, "row", "z", "share", "size")]
    for kept in (c for n in range(1, depth) for c in combinations(range(depth), n)):
        parent = [pl.col(f"{part} {place}") for place in kept for part in ("feature", "value")]
        named = dict(zip(keys, parent + nothing * (depth - len(kept)), strict=True))
        narrower = pl.col(f"feature {max(len(kept), kept[-1])}") >= 0
        pairs.append(
            slices.filter(narrower).select(*table.groups.keys, "row", "z", "share", "size", **named)
        )
    by_parent = table.groups.also(*keys)
    parents = slices.select(*by_parent.keys, pl.col("z", "share", "size").name.prefix("parent "))
    joined = pl.concat(pairs, how="diagonal").join(parents, on=by_parent.keys, nulls_equal=True)

    share, size = pl.col("share"), pl.col("size")
    others_size = pl.col("parent size") - size
    others = ((pl.col("parent share") * pl.col("parent size") - share * size) / others_size).clip(
        0, 1
    )
    worse = share < others if request.metric.higher_is_better else share > others
    # A broad slice has many narrower ones, and some of them look bad by chance.
    p = normal_p(likelihood_z(share, size, others, others_size)) * by_parent.window(pl.len())
    adds_something = (others_size > 0.5) & worse & (p < _LEVEL)
    return joined.filter((pl.col("parent z") >= pl.col("z") * (1 - 1e-9)) & ~adds_something).select(
        "row"
    )


def _described(table: Table, depth: int) -> dict[str, pl.Expr]:
    names = dict(enumerate(table.extras.values()))
    conditions = pl.list(
        pl.struct(
            feature=pl.col(f"feature {place}").replace_strict(
                names, default=None, return_dtype=pl.String
            ),
            value=f"value {place}",
        )
        for place in range(depth)
    ).list.filter(field("feature").is_not_null())
    text = field("feature") + (" = " + field("value")).fill_null(" is null")
    return {"slice": conditions.list.eval(text).list.join(" & "), "conditions": conditions}
