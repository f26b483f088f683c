"""Metrics of one class against the rest."""

from collections.abc import Iterable

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Average, Label, Options, Threshold, Unanswered, number
from polars_metrics._counts.classes import Counts
from polars_metrics._expressions.build import metric_expression
from polars_metrics._expressions.declare import class_metric
from polars_metrics._expressions.docstrings import documented
from polars_metrics._formulas.registry import Metric, Parameter, Request, register

__all__ = [
    "f1",
    "false_omission_rate",
    "fbeta",
    "fdr",
    "fnr",
    "fpr",
    "informedness",
    "jaccard",
    "markedness",
    "npv",
    "precision",
    "recall",
    "specificity",
]


@class_metric(
    definition="tp / (tp + fp)", undefined="nothing is predicted positive", interval="wilson"
)
def precision(c: Counts) -> pl.Expr:
    """The share of predicted positives that are right. Also: positive predictive value.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.precision("y", "p")).item(), 3)
    0.5
    """
    return c.tp / (c.tp + c.fp)


@class_metric(
    definition="tp / (tp + fn)",
    undefined="no row is truly positive",
    interval="wilson",
    mcnemar=True,
)
def recall(c: Counts) -> pl.Expr:
    """The share of positive rows that are found. Also: sensitivity, true positive rate.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.recall("y", "p")).item(), 3)
    0.333
    """
    return c.tp / (c.tp + c.fn)


@class_metric(
    definition="tn / (tn + fp)",
    undefined="no row is truly negative",
    interval="wilson",
    mcnemar=True,
)
def specificity(c: Counts) -> pl.Expr:
    """The share of negative rows that are left alone. Also: true negative rate.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.specificity("y", "p")).item(), 3)
    0.75
    """
    return c.tn / (c.tn + c.fp)


@class_metric(
    definition="tn / (tn + fn)", undefined="nothing is predicted negative", interval="wilson"
)
def npv(c: Counts) -> pl.Expr:
    """Negative predictive value: the share of predicted negatives that are right.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.npv("y", "p")).item(), 3)
    0.6
    """
    return c.tn / (c.tn + c.fn)


@class_metric(
    definition="fp / (fp + tn)",
    undefined="no row is truly negative",
    higher_is_better=False,
    interval="wilson",
    mcnemar=True,
)
def fpr(c: Counts) -> pl.Expr:
    """False positive rate: the share of negative rows that raise a false alarm.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.fpr("y", "p")).item(), 3)
    0.25
    """
    return c.fp / (c.fp + c.tn)


@class_metric(
    definition="fn / (fn + tp)",
    undefined="no row is truly positive",
    higher_is_better=False,
    interval="wilson",
    mcnemar=True,
)
def fnr(c: Counts) -> pl.Expr:
    """False negative rate: the share of positive rows that are missed.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.fnr("y", "p")).item(), 3)
    0.667
    """
    return c.fn / (c.fn + c.tp)


@class_metric(
    definition="fp / (fp + tp)",
    undefined="nothing is predicted positive",
    higher_is_better=False,
    interval="wilson",
)
def fdr(c: Counts) -> pl.Expr:
    """False discovery rate: the share of predicted positives that are wrong.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.fdr("y", "p")).item(), 3)
    0.5
    """
    return c.fp / (c.fp + c.tp)


@class_metric(
    definition="fn / (fn + tn)",
    undefined="nothing is predicted negative",
    higher_is_better=False,
    interval="wilson",
)
def false_omission_rate(c: Counts) -> pl.Expr:
    """The share of predicted negatives that are wrong.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.false_omission_rate("y", "p")).item(), 3)
    0.4
    """
    return c.fn / (c.fn + c.tn)


@class_metric(
    definition="2 * tp / (2 * tp + fp + fn)",
    undefined="no row is positive, in truth or prediction",
    interval="delta",
)
def f1(c: Counts) -> pl.Expr:
    """The harmonic mean of precision and recall.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.f1("y", "p")).item(), 3)
    0.4
    """
    return 2 * c.tp / (2 * c.tp + c.fp + c.fn)


@class_metric(
    definition="tp / (tp + fp + fn)",
    undefined="no row is positive, in truth or prediction",
    interval="wilson",
)
def jaccard(c: Counts) -> pl.Expr:
    """The overlap of the true and the predicted positives: intersection over union.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.jaccard("y", "p")).item(), 3)
    0.25
    """
    return c.tp / (c.tp + c.fp + c.fn)


@class_metric(
    definition="tp / (tp + fn) + tn / (tn + fp) - 1",
    undefined="the truth has one class",
    range=(-1, 1),
    interval="delta",
)
def informedness(c: Counts) -> pl.Expr:
    """Recall plus specificity, less one. Also: Youden's J.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.informedness("y", "p")).item(), 3)
    0.083
    """
    return c.tp / (c.tp + c.fn) + c.tn / (c.tn + c.fp) - 1


@class_metric(
    definition="tp / (tp + fp) + tn / (tn + fn) - 1",
    undefined="the predictions have one class",
    range=(-1, 1),
    interval="delta",
)
def markedness(c: Counts) -> pl.Expr:
    """Precision plus negative predictive value, less one.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.markedness("y", "p")).item(), 3)
    0.1
    """
    return c.tp / (c.tp + c.fp) + c.tn / (c.tn + c.fn) - 1


def _fbeta(c: Counts, beta: float) -> pl.Expr:
    return (1 + beta**2) * c.tp / ((1 + beta**2) * c.tp + beta**2 * c.fn + c.fp)


_FBETA = register(
    Metric(
        "fbeta",
        "class",
        _fbeta,
        definition="(1 + beta²) * tp / ((1 + beta²) * tp + beta² * fn + fp)",
        undefined="no row is positive, in truth or prediction",
        parameters=(Parameter("beta", number),),
        pattern="fbeta_{}",
        takes_average=True,
        interval="delta",
    )
)


@documented(_FBETA)
def fbeta(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    beta: float,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average = "binary",
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> pl.Expr:
    """The harmonic mean of precision and recall, tilted towards recall by `beta`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.fbeta("y", "p", beta=2)).item(), 3)
    0.357
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        unanswered=unanswered,
        zero_division=zero_division,
    )
    return metric_expression(Request.of(_FBETA, average, beta=beta), truth, predicted, options)
