"""The verb `evaluate`."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import (
    Average,
    Bins,
    Label,
    Options,
    Threshold,
    Unanswered,
)
from polars_metrics._core.scope import Fields
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call
from polars_metrics._engine.planning import (
    family_of,
    is_clustered,
    metric_table,
)
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import (
    Wanted,
    has_interval,
    select,
)
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.units import UNIT, over_units
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.family import Outcome
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._families.units import UnitMean, left_out
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.intervals import Interval, with_intervals


@verb
def evaluate(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    by: By = None,
    totals: Totals = None,
    per: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    interval: float | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    n_features: int | None = None,
) -> Plan:
    """One row for each group: its keys, `n`, `n_missing` and the metrics.

    Without `metrics=`, a two-class call (Boolean or numeric labels, `positive=` or `threshold=`)
    gives the fields of `binary_report`. Any other gives accuracy, balanced accuracy, averaged
    precision, recall and F1, MCC and kappa. Without `truth` and `predicted`, the frame is a tally.

    `score=` adds `n_scored` and, unless `metrics=` names a score metric, `roc_auc` and
    `average_precision`. Without it, score metrics read `predicted`. With `bins=` they stream, and
    `<metric>_max_error` bounds the distance to the exact value. `interval=0.95` adds `<metric>_low`
    and `<metric>_high`.

    `n` counts the rows that have both a truth and a prediction, or one side alone if no metric
    reads the other, as with `selection_rate` or `prevalence`. With `per=` it counts the units,
    and `missing_share` is the share of the rows that were left out.

    Examples
    --------
    >>> df = pl.DataFrame({"model": ["a", "a", "b"], "y": [1, 1, 1], "p": [1, 0, 1]})
    >>> pm.evaluate(df, "y", "p", by="model", metrics=["recall"]).rows()
    [('a', 2, 0, 0.5), ('b', 1, 0, 1.0)]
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
    keywords = {"fp_cost": fp_cost, "fn_cost": fn_cost, "n_features": n_features}
    call = open_call(
        frame, truth, predicted, by, options, score, totals=totals, cluster=cluster, per=per
    )
    demands_intervals = per is None  # Any mean over units has one.
    chosen = select(
        call.observations, metrics, average, keywords, demands_intervals=demands_intervals
    )
    return Plan(call, lambda call: _evaluate(call, chosen))


def _evaluate(call: Call, chosen: list[Metric]) -> Result:
    if UNIT in call.observations.columns:
        call, chosen = over_units(call, chosen)
    table = metric_table(call, chosen).table
    if (level := call.options.interval) is not None:
        scales = {m.name: m.scale for m in chosen if has_interval(call.observations, m)}
        table = with_intervals(table, scales, normal_quantile(level))
    return call.result("evaluate", call.finish(table, _columns(call, chosen)), metrics=chosen)


def _columns(call: Call, metrics: Sequence[Metric]) -> Fields:
    observations, n, missing = call.observations, pl.col("n"), pl.col("n_missing")
    sides = {metric.reads if isinstance(metric, LabelMetric) else "both" for metric in metrics}
    if len(sides) == 1 and sides != {"both"}:
        used = Outcome.read(metrics[0].name).used
        n, missing = used, n + missing - used
    # Whether score metrics can use other rows than `n` counts.
    scores_apart = (
        isinstance(call.options.threshold, pl.Expr)
        or observations.score_role != observations.main_role
        or ("score" in observations.columns and not observations.is_stored)
    )
    columns = {"n": n, "n_missing": missing}
    if is_clustered(observations) and any(has_interval(observations, m) for m in metrics):
        columns["n_clusters"] = pl.col("n_clusters")
    for metric in metrics:
        name, outcome, family = (
            metric.name,
            Outcome.read(metric.name),
            family_of(metric, observations),
        )
        if family.reads_scores and scores_apart:
            columns.setdefault("n_scored", outcome.used)
        columns[name] = outcome.shown
        if observations.wants_estimates and family.has_interval(metric):
            columns[f"{name}_low"], columns[f"{name}_high"] = Interval.read(name)
        if family.is_approximate:
            columns[f"{name}_max_error"] = outcome.binning_error
    if isinstance(metrics[0], UnitMean):
        columns["missing_share"] = pl.max_horizontal(map(left_out, metrics))
    return columns
