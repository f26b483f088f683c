"""Confusion matrices and reports."""

from collections.abc import Iterable

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Normalize, Options, Threshold, Unanswered
from polars_metrics._metrics.declare import expression
from polars_metrics._metrics.docstrings import documented
from polars_metrics._metrics.table_expressions import matrix, report_by_class, report_of_two

__all__ = ["binary_report", "class_report", "confusion_matrix"]


@documented()
def confusion_matrix(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    normalize: Normalize | None = None,
) -> pl.Expr:
    """The confusion matrix, as a list of `{truth, predicted, count}`.

    `count` is always rows; `weight=` adds `weight`. Cells are ordered by `labels=`, else by Enum
    order, else sorted. With `labels=` or Booleans every cell is there; otherwise only those
    seen. With `positive=` or `threshold=` the classes are true (positive) and false. With
    `unanswered="wrong"`, the unanswered rows are cells with a null `predicted`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "cat", "cat"]})
    >>> df.select(pm.confusion_matrix("y", "p")).item().struct.unnest().rows()
    [('cat', 'cat', 2), ('dog', 'cat', 1)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        normalize=normalize,
    )
    return expression("confusion_matrix", matrix, truth, predicted, options)


@documented()
def class_report(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> pl.Expr:
    """Each class against the rest, as a list of structs.

    The fields are `label, support, tp, fp, fn, tn, precision, recall, specificity, f1`. The list
    covers the classes seen, or exactly those of `labels=`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "dog", "dog"]})
    >>> report = df.select(pm.class_report("y", "p")).item().struct.unnest()
    >>> report.select("label", "support", "recall").rows()
    [('cat', 2, 0.5), ('dog', 1, 1.0)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
    )
    options.refuse_lone_positive("class_report")
    return expression("class_report", report_by_class, truth, predicted, options)


@documented()
def binary_report(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> pl.Expr:
    """The counts and common metrics of two classes, as a struct.

    The fields are `n, n_missing, tp, fp, fn, tn, accuracy, precision, recall, specificity, npv,
    fpr, fnr, f1, balanced_accuracy, mcc`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, None], "p": [1, 0, 0, 1]})
    >>> report = df.select(pm.binary_report("y", "p")).item()
    >>> report["n"], report["n_missing"], report["recall"]
    (3, 1, 0.5)
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
    )
    return expression("binary_report", report_of_two, truth, predicted, options)
