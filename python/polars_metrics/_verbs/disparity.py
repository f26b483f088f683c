"""The verb `disparity`."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.columns import IntoColumn, is_text
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Average, Bins, Label, Options, Threshold, Unanswered
from polars_metrics._core.wording import as_given, option, setting
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.contrasts import Contrast, Samples, by_metric, samples
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, as_list, open_call
from polars_metrics._engine.pairings import Sizes, sizes_of_samples
from polars_metrics._engine.planning import count as count_rows
from polars_metrics._engine.planning import family_of
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import Wanted, has_interval, in_a_list, needs_truth, select
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import as_column, floats
from polars_metrics._inference.conclusions import interval as interval_of
from polars_metrics._inference.intervals import mover_ratio
from polars_metrics._inference.tests import holm

_DEFAULTS = ("selection_rate", "recall", "fpr", "precision")
_COLUMNS = (
    *("metric", "n", "n_reference", "value", "reference_value"),
    *("difference", "difference_low", "difference_high", "ratio", "ratio_low", "ratio_high"),
    *("p_value", "p_adjusted", "reference", "missing_share"),
)
_FOR_GATES = (
    *("value_low", "value_high", "reference_value_low", "reference_value_high"),
    *("level", "reference_named"),
)


@verb
def disparity(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    group: By,
    reference: object = None,
    by: By = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    interval: float = 0.95,
    cluster: IntoColumn | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    fp_cost: float | IntoColumn | None = None,
    fn_cost: float | IntoColumn | None = None,
) -> Plan:
    """One row for each value of `group` and metric: how far does it lie from the reference?

    After the keys and the group's columns come `metric, n, n_reference, value, reference_value,
    difference, difference_low, difference_high, ratio, ratio_low, ratio_high, p_value, p_adjusted,
    reference, missing_share`, each side's own interval, `level` and `reference_named`. The
    default metrics are `selection_rate`, `recall`, `fpr` and `precision`. `p_adjusted` is
    Holm's, over all the rows of the result.

    Examples
    --------
    >>> df = pl.DataFrame({"age": ["old"] * 4 + ["young"] * 5, "y": 1})
    >>> df = df.with_columns(p=pl.Series([1, 0, 0, 0, 1, 1, 1, 1, 1]))
    >>> result = pm.disparity(df, "y", "p", group="age", metrics=["selection_rate"])
    >>> result.select("age", "reference", "ratio").rows()
    [('old', 'young', 0.25)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
        bins=bins,
        interval=interval,
        prices={"fp_cost": fp_cost, "fn_cost": fn_cost},
    )
    keys, compared = as_list(by, "by"), as_list(group, "group")
    if options.interval is None or not compared:
        raise OptionError(f"disparity needs a {option('group')} and an {option('interval')}.")
    # A threshold such as the median is that of all the groups, or it would hide their disparity.
    metrics = in_a_list(metrics)
    call = open_call(
        frame,
        truth,
        predicted,
        keys,
        options,
        score,
        sides=compared,
        cluster=cluster,
        pooled_inputs=True,
        needs_truth=needs_truth(metrics),
    )
    chosen = select(
        call.observations,
        default_names(average) if metrics is None else metrics,
        average,
        {"fp_cost": fp_cost, "fn_cost": fn_cost},
    )
    chosen = [metric for metric in chosen if has_interval(call.observations, metric)]
    for metric in chosen:
        metric.require_rate()
        _refuse_invented_decisions(metric, options)
    return Plan(call, lambda call: _disparity(call, chosen, reference), groups_are_apart=False)


def _disparity(call: Call, metrics: Sequence[Metric], reference: object) -> Result:
    level = call.options.interval
    assert level is not None
    counted = count_rows(call, metrics, presence=True)
    every = counted.presence[metrics[0].name]
    candidates, references = _grid(call, every.groups, every.total("rows"), reference)
    contrast = Contrast.of(call.groups, every.groups, candidates, references)
    sides = samples(counted, every.groups, contrast)
    columns = {
        m: _columns(sides[m.name], sizes_of_samples(counted.presence[m.name], contrast), level)
        for m in metrics
    }
    named = [pl.col(key).alias(call.names[key]) for key in call.sides]
    shown = references.select(reference=named[0] if len(named) == 1 else pl.struct(named))
    table = by_metric(candidates.hstack(shown), columns)
    table = table.with_columns(
        p_adjusted=as_column(holm(floats(table["p_value"]))),
        level=level,
        reference_named=reference is not None,
    )
    names = [*_COLUMNS, *(["n_clusters"] if call.observations.is_clustered else [])]
    if any(family_of(metric, call.observations).is_approximate for metric in metrics):
        names.append("max_error")
    finished = call.finish(
        table, {n: pl.col(n) for n in (*names, *_FOR_GATES)}, [pl.col("metric's place")]
    )
    return call.result("disparity", finished, "metric", metrics=metrics)


def _columns(sides: Samples, sizes: Sizes, level: float) -> dict[str, Array]:
    (old, new), (gap, clusters) = sides.values, sides.concluded(level)
    (old_low, old_high), (new_low, new_high) = (interval_of(e, level) for e in sides.estimates)
    ratio_low, ratio_high = mover_ratio(new, new_low, new_high, old, old_low, old_high)
    found = {
        "n": sizes.n_candidate,
        "n_reference": sizes.n_baseline,
        "value": new,
        "reference_value": old,
        "difference": new - old,
        "difference_low": gap.low,
        "difference_high": gap.high,
        "ratio": np.where(old == 0, np.nan, new / old),
        "ratio_low": ratio_low,
        "ratio_high": ratio_high,
        "p_value": gap.p_value,
        "missing_share": sizes.missing_share,
        "max_error": gap.max_error,
    }
    found |= dict(zip(_FOR_GATES, (new_low, new_high, old_low, old_high), strict=False))
    return found if clusters is None else found | {"n_clusters": clusters}


def default_names(average: str | None) -> Sequence[str]:
    """The share that is selected has no average over classes."""
    return _DEFAULTS if average in (None, "binary") else _DEFAULTS[1:]


def _refuse_invented_decisions(metric: Metric, options: Options) -> None:
    if options.counts_unanswered and metric.reads == "predicted":
        raise OptionError(
            f"{setting('unanswered', 'wrong')} cannot apply to the disparity of {metric.name}: "
            "people without a decision could count as selected. Fill in the decision that they "
            f"got, or leave {metric.name} out of {option('metrics')}."
        )


def _grid(
    call: Call, groups: pl.DataFrame, rows: Array, reference: object
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The keys of each group other than the reference, and those of its reference."""
    outer, sides = call.groups.without(*call.sides), list(call.sides)
    names = " and ".join(repr(call.names[key]) for key in sides)
    values = groups.select(sides).unique()
    message = f"{names} must have two or more values, or there is nothing to compare."
    checks = [GroupCheck(pl.len() < 2, message)]
    suffixed = pl.col(sides).name.suffix(" reference")
    if reference is None:
        # Of two groups of one size, the one whose name sorts first, whatever its dtype.
        by_name = [pl.col(k).cast(pl.String) if is_text(groups.schema[k]) else k for k in sides]
        in_order = groups.sort(pl.lit(pl.Series(-rows)), *by_name)
        chosen = outer.aggregate(in_order, {key: pl.col(key).first() for key in sides})
        grid = outer.join(groups, chosen.select(*outer.keys, suffixed))
    else:
        given = zip(sides, _values(call, reference), strict=True)
        is_reference = pl.all_horizontal(call.is_value(k, "reference", v) for k, v in given)
        found = pl.col(sides[0]).cast(pl.String).unique().sort().head(10).str.join(", ")
        message = f"{as_given('reference', reference)} is not a value of {names}."
        checks.insert(0, GroupCheck(~is_reference.any(), message, found))
        grid = groups.join(values.filter(is_reference).select(suffixed), how="cross")
    if not call.is_rehearsal:
        Groups(()).check(values, checks)
    is_itself = pl.all_horizontal(pl.col(k).eq_missing(pl.col(f"{k} reference")) for k in sides)
    if outer.keys:
        # Keys that have only their reference would vanish. They get null results for the others.
        alone = grid.filter(pl.len().over(outer.keys) == 1, is_itself).drop(sides)
        grid = pl.concat([grid, alone.join(values, how="cross")], how="diagonal")
    grid = grid.filter(~is_itself)
    references = grid.select(*outer.keys, **{key: f"{key} reference" for key in sides})
    return grid.select(call.groups.keys), references


def _values(call: Call, reference: object) -> list[object]:
    names = [call.names[key] for key in call.sides]
    if isinstance(reference, Mapping) and set(reference) == set(names):
        return [reference[name] for name in names]
    values = list(reference) if isinstance(reference, list | tuple) else [reference]
    if isinstance(reference, Mapping) or len(values) != len(names):
        raise OptionError(
            f"{as_given('reference', reference)} must have one value for each of "
            f"{', '.join(map(repr, names))}."
        )
    return values
