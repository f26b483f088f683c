"""The verb `disparity`."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Average, Bins, Label, Options, Threshold, Unanswered
from polars_metrics._core.scope import Fields, defined
from polars_metrics._core.wording import as_given, option, setting
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.contrasts import (
    Contrast,
    concluded,
    metric_order,
    missing_share,
    rows_used,
)
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, as_list, open_call
from polars_metrics._engine.planning import family_of, metric_table
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import Wanted, has_interval, select
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.family import Outcome
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._inference.conclusions import of_samples
from polars_metrics._inference.differences import SIDES, ratio_interval
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.intervals import Interval, with_intervals
from polars_metrics._inference.tests import with_holm

_DEFAULTS = ("selection_rate", "recall", "fpr", "precision")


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
) -> Plan:
    """One row for each value of `group` and metric: how far does it lie from the reference?

    After the keys and the group's columns come `metric, n, n_reference, value, reference_value,
    difference, difference_low, difference_high, ratio, ratio_low, ratio_high, p_value, p_adjusted,
    reference, missing_share`. The default metrics are `selection_rate`, `recall`, `fpr` and
    `precision`. `p_adjusted` is Holm's, over all the rows of the result.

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
    )
    keys, compared = as_list(by, "by"), as_list(group, "group")
    if options.interval is None or not compared:
        raise OptionError(f"disparity needs a {option('group')} and an {option('interval')}.")
    # A threshold such as the median is that of all the groups, or it would hide their disparity.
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
    )
    chosen = select(
        call.observations, default_names(average) if metrics is None else metrics, average
    )
    chosen = [metric for metric in chosen if has_interval(call.observations, metric)]
    for metric in chosen:
        metric.require_rate()
        _refuse_invented_decisions(metric, options)
    return Plan(call, lambda call: _disparity(call, chosen, reference), groups_are_apart=False)


def _disparity(call: Call, chosen: list[Metric], reference: object) -> Result:
    options, cluster = call.options, call.observations.columns.get("cluster")
    measured = metric_table(call, chosen)
    measured = measured._replace(table=(measured.table))
    contrast = Contrast(call.groups, call.sides, _grid(call, measured.table, reference))
    wide, z = contrast.of_estimates(measured, chosen), normal_quantile(options.interval)
    scales = {}
    for metric in chosen:
        for side in SIDES:
            own = Estimate.read(metric.name, f" {side}")
            wide = wide.with_columns(**own.stored(f"{metric.name} {side}'s"))
            scales[f"{metric.name} {side}'s"] = metric.scale
    wide = with_intervals(wide, scales, z)

    named = [pl.col(f"{key} baseline").alias(call.names[key]) for key in call.sides]
    wide = wide.with_columns(reference=named[0] if len(named) == 1 else pl.struct(named))
    further = ["n_clusters"] * (cluster is not None)
    rows = {metric: _row(metric) for metric in chosen}
    result = with_holm(concluded(wide, [*call.groups.keys, "reference", *further], rows, z))
    if any(family_of(metric, call.observations).is_approximate for metric in chosen):
        further.append("max_error")
    columns = {name: pl.col(name) for name in ("metric", "n", "n_reference")} | {
        "value": pl.col("candidate_value"),
        "reference_value": pl.col("baseline_value"),
        "difference": pl.col("difference"),
        "difference_low": pl.col("ci_low"),
        "difference_high": pl.col("ci_high"),
    }
    names = ("ratio", "ratio_low", "ratio_high", "p_value", "p_adjusted", "reference")
    columns |= {name: pl.col(name) for name in (*names, "missing_share", *further)}
    return call.result(
        "disparity", call.finish(result, columns, [metric_order(chosen)]), "metric", metrics=chosen
    )


def default_names(average: str | None) -> Sequence[str]:
    """The share that is selected has no average over classes."""
    return _DEFAULTS if average in (None, "binary") else _DEFAULTS[1:]


def _refuse_invented_decisions(metric: Metric, options: Options) -> None:
    if (
        options.counts_unanswered
        and isinstance(metric, LabelMetric)
        and metric.reads == "predicted"
    ):
        raise OptionError(
            f"{setting('unanswered', 'wrong')} cannot apply to the disparity of {metric.name}: "
            "people without a decision could count as selected. Fill in the decision that they "
            f"got, or leave {metric.name} out of {option('metrics')}."
        )


def _grid(call: Call, table: pl.DataFrame, reference: object) -> pl.DataFrame:
    """Each group other than the reference, beside the reference of its own keys."""
    outer = Groups(tuple(key for key in call.groups.keys if key not in call.sides))
    names = " and ".join(repr(call.names[key]) for key in call.sides)
    checks = [
        GroupCheck(
            pl.struct(call.sides).n_unique() < 2,
            f"{names} must have two or more values, or there is nothing to compare.",
        )
    ]
    if reference is None:
        # Of two groups of one size, the one that sorts first.
        order = [-(pl.col("n") + pl.col("n_missing")), *map(pl.col, call.sides)]
        largest = {f"{key} baseline": pl.col(key).first() for key in call.sides}
        grid = outer.join(table, outer.aggregate(table.sort(order), largest))
    else:
        values = dict(zip(call.sides, _values(call, reference), strict=True))
        is_reference = pl.all_horizontal(
            call.is_value(k, "reference", v) for k, v in values.items()
        )
        found = pl.col(call.sides[0]).cast(pl.String).unique().sort().head(10).str.join(", ")
        message = f"{as_given('reference', reference)} is not a value of {names}."
        checks.insert(0, GroupCheck(~is_reference.any(), message, found))
        named = {f"{k} baseline": pl.col(k).filter(is_reference).first() for k in call.sides}
        grid = table.join(table.select(**named), how="cross")
    is_itself = pl.all_horizontal(pl.col(k).eq_missing(pl.col(f"{k} baseline")) for k in call.sides)
    kept = Groups(()).aggregate(
        table, {"passed too": pl.lit(True)}, () if call.is_rehearsal else checks
    )
    baselines = [f"{key} baseline" for key in call.sides]
    grid = grid.join(kept, how="cross").select(*call.groups.keys, *baselines)
    if outer.keys:
        # Keys that have only their reference would vanish. They get null results for the others.
        alone = grid.filter(pl.len().over(outer.keys) == 1, is_itself).drop(call.sides)
        grid = pl.concat(
            [grid, alone.join(table.select(call.sides).unique(), how="cross")], how="diagonal"
        )
    return grid.filter(~is_itself)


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


def _row(metric: Metric) -> Fields:
    name = metric.name
    base, other = (Estimate.read(name, f" {side}") for side in SIDES)
    old, new = (Outcome.read(name, f" {side}").shown for side in SIDES)
    low, high = ratio_interval(
        new, Interval.read(f"{name} candidate's"), old, Interval.read(f"{name} baseline's")
    )
    n_reference, n = rows_used(metric)
    return of_samples(metric.scale, base, other) | {
        "baseline_value": old,
        "candidate_value": new,
        "n": n,
        "n_reference": n_reference,
        "ratio": defined(new / old),
        "ratio_low": low,
        "ratio_high": high,
        "missing_share": missing_share(metric),
    }
