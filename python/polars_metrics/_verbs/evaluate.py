"""The verb `evaluate`."""

from collections.abc import Iterable

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Average, Label, Options, Threshold, Unanswered
from polars_metrics._verbs.binned import is_binned
from polars_metrics._verbs.metric_table import metric_table
from polars_metrics._verbs.opening import By, open_table
from polars_metrics._verbs.selection import (
    has_interval,
    names_of,
    select,
)
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import Frame, Source


@verb
def evaluate(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    metrics: Iterable[str] | None = None,
    score: IntoColumn | None = None,
    bins: int | None = None,
    interval: float | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    n_features: int | None = None,
) -> Frame:
    """One row for each group: its keys, `n`, `n_missing` and the metrics.

    Without `metrics=`, a two-class call (Boolean or numeric labels, `positive=` or `threshold=`)
    gives the fields of `binary_report`. Any other gives accuracy, balanced accuracy, averaged
    precision, recall and F1, MCC and kappa. Without `truth` and `predicted`, the frame is a tally.

    `score=` adds `n_scored` and, unless `metrics=` names a score metric, `roc_auc` and
    `average_precision`. Without it, score metrics read `predicted`. With `bins=` they stream, and
    `<metric>_max_error` bounds the distance to the exact value. `interval=0.95` adds `<metric>_low`
    and `<metric>_high`.

    `n` counts the rows that have both a truth and a prediction, or one side alone if no metric
    reads the other, as with `selection_rate` or `prevalence`.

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
        unanswered=unanswered,
        zero_division=zero_division,
        bins=bins,
        interval=interval,
    )
    metrics = names_of(metrics)
    table = open_table(frame, truth, predicted, by, options, score, metrics=metrics)
    keywords = {"fp_cost": fp_cost, "fn_cost": fn_cost, "n_features": n_features}
    chosen = select(table, metrics, average, keywords)
    names = ["n", "n_missing"]
    # Whether score metrics can use other rows than `n` counts.
    own_rows = (
        isinstance(options.threshold, pl.Expr)
        or score is not None
        or table.score_role != table.main_role
    )
    for name, request in chosen.items():
        if request and request.reads_scores and own_rows and "n_scored" not in names:
            names.append("n_scored")
        names.append(name)
        if request and interval is not None and has_interval(table, request):
            names += [f"{name}_low", f"{name}_high"]
        if request and request.metric.kind == "ranking" and is_binned(table):
            names.append(f"{name}_max_error")
    return table.finish(metric_table(table, chosen), {name: pl.col(name) for name in names})
