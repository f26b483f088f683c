"""The verb `evaluate`."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import (
    Average,
    Bins,
    Label,
    Options,
    Thresholds,
    Unanswered,
)
from polars_metrics._core.wording import option
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call, with_window
from polars_metrics._engine.planning import count as count_rows
from polars_metrics._engine.presence import ANSWERED, Presence
from polars_metrics._engine.result import MATRIX, Result
from polars_metrics._engine.selection import (
    Wanted,
    needs_truth,
    select,
    without_missing_share,
)
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.units import Units
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import Measured, Outcome, as_column
from polars_metrics._inference.conclusions import interval as interval_of
from polars_metrics._inputs.observations import UNIT


@verb
def evaluate(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    by: By = None,
    totals: Totals = None,
    window: Mapping[str, str] | None = None,
    per: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    interval: float | None = None,
    positive: Label | None = None,
    threshold: Thresholds | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    fp_cost: float | IntoColumn | None = None,
    fn_cost: float | IntoColumn | None = None,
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
    reads the other, as with `selection_rate` or `prevalence`. With `per=` it counts the units.

    `"missing_share"` in `metrics=` adds the largest of the shares of the rows, of the weight and of
    the units that were left out, and of the mean of the true classes' shares. `per=` adds it too.

    Examples
    --------
    >>> df = pl.DataFrame({"model": ["a", "a", "b"], "y": [1, 1, 1], "p": [1, 0, 1]})
    >>> pm.evaluate(df, "y", "p", by="model", metrics=["recall"]).rows()
    [('a', 2, 0, 0.5), ('b', 1, 0, 1.0)]
    """
    options = Options.of(
        positive=positive,
        thresholds=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
        bins=bins,
        interval=interval,
        prices={"fp_cost": fp_cost, "fn_cost": fn_cost},
    )
    keywords = {"fp_cost": fp_cost, "fn_cost": fn_cost, "n_features": n_features}
    metrics, wants_share = without_missing_share(metrics)
    call = open_call(
        frame,
        truth,
        predicted,
        by,
        options,
        score,
        totals=totals,
        cluster=cluster,
        per=per,
        needs_truth=needs_truth(metrics),
    )
    call = with_window(call, window)
    demands_intervals = per is None  # Any mean over units has one.
    chosen = select(
        call.observations, metrics, average, keywords, demands_intervals=demands_intervals
    )
    # `n_missing` counts the rows without labels, so this shows a gate those without a price.
    wants_share |= bool(options.prices) and len(chosen) > 1
    if per is not None and MATRIX in [metric.name for metric in chosen]:
        raise OptionError(f"{option('per')} cannot apply to {MATRIX}, which has no mean.")
    return Plan(call, lambda call: _evaluate(call, chosen, wants_share=wants_share))


def _evaluate(call: Call, metrics: Sequence[Metric], *, wants_share: bool) -> Result:
    if UNIT in call.observations.columns:
        units = Units.of(call, metrics)
        measured, shares = units.measured(), [units.missing_share(metric) for metric in metrics]
        columns = {name: measured.groups[name] for name in ("n", "n_missing")}
    else:
        counted = count_rows(call, metrics, presence=wants_share)
        measured, presence = counted.measured(), counted.presence
        columns = _sizes(measured, metrics, presence.get(ANSWERED))
        shares = [each.missing_share() for each in set(presence.values())] if wants_share else []
    columns |= _values(call, measured, metrics)
    if shares:
        columns["missing_share"] = as_column(np.fmax.reduce(shares))
    return call.result("evaluate", call.table(measured.groups, columns), metrics=metrics)


def _sizes(
    measured: Measured[Outcome], metrics: Sequence[Metric], answered: Presence | None
) -> dict[str, pl.Series]:
    n, rows = measured.groups["n"], measured.groups["n"] + measured.groups["n_missing"]
    if answered is not None:
        n = pl.Series(answered.total("used"))
    elif len({metric.reads for metric in metrics}) == 1 and metrics[0].reads != "both":
        n = measured.outcomes[metrics[0].name].used
    return {"n": n, "n_missing": rows - n}


def _values(
    call: Call, measured: Measured[Outcome], metrics: Sequence[Metric]
) -> dict[str, pl.Series]:
    observations, level = call.observations, call.options.interval
    # Whether score metrics can use other rows than `n` counts.
    scores_apart = UNIT not in observations.columns and (
        isinstance(call.options.threshold, pl.Expr)
        or observations.score_role != observations.main_role
        or ("score" in observations.columns and not observations.is_stored)
    )
    columns = {}
    if influences := [o.influence for o in measured.outcomes.values() if o.influence is not None]:
        columns["n_clusters"] = pl.Series(
            np.max([each.counted.clusters for each in influences], axis=0)
        )
    for metric in metrics:
        name, outcome = metric.name, measured.outcomes[metric.name]
        if metric.family.reads_scores and scores_apart:
            columns.setdefault("n_scored", outcome.used)
        columns[name] = outcome.value
        if level is not None and outcome.estimate is not None:
            low, high = interval_of(outcome.widened, level)
            columns |= {f"{name}_low": as_column(low), f"{name}_high": as_column(high)}
        if outcome.max_error is not None:
            columns[f"{name}_max_error"] = outcome.max_error
    return columns
