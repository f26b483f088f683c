"""The verb `evaluate`."""

from collections.abc import Iterable

import polars as pl

from polars_metrics._counts.classes import Counts
from polars_metrics._formulas.reports import BINARY_REPORT
from polars_metrics._inputs.columns import IntoColumn, is_text
from polars_metrics._inputs.options import Average, Label, Options, Threshold
from polars_metrics._verbs.label_metrics import label_metrics
from polars_metrics._verbs.selection import many_class_defaults, named_requests, refuse_unused
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import By, Frame, Table, open_table


@verb
def evaluate(
    frame: Frame,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    metrics: Iterable[str] | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    zero_division: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
) -> Frame:
    """One row for each group: its keys, `n`, `n_missing` and the metrics.

    Without `metrics=`, a two-class call (Boolean or numeric labels, `positive=` or `threshold=`)
    gives the fields of `binary_report`. Any other gives accuracy, balanced accuracy, averaged
    precision, recall and F1, MCC and kappa. Without `truth` and `predicted`, the frame is a tally.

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
        zero_division=zero_division,
    )
    keywords = {"fp_cost": fp_cost, "fn_cost": fn_cost}
    table = open_table(frame, truth, predicted, by, options)
    counts: tuple[str, ...] = ()
    if metrics is None and _is_two_class_call(table, average):
        metrics, counts = BINARY_REPORT, Counts._fields
    elif metrics is None:
        options.refuse_lone_positive("an average")
        metrics = many_class_defaults(average or "macro")
    requests = named_requests(metrics, average, keywords)
    refuse_unused(requests, options, average, keywords)
    names = ["n", "n_missing", *counts, *(request.name for request in requests)]
    return table.finish(label_metrics(table, requests), {name: pl.col(name) for name in names})


def _is_two_class_call(table: Table, average: str | None) -> bool:
    if average is not None:
        return average == "binary"
    if table.options.positive is not None or table.options.threshold is not None:
        return table.options.labels is None
    return table.options.labels is None and not any(
        is_text(table.columns[role].dtype) for role in ("truth", "predicted")
    )
