"""Metrics of one class against the rest."""

import polars as pl

from polars_metrics._core.options import number
from polars_metrics._families.labels.counts import Counts
from polars_metrics._metrics.declare import metric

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


@metric(
    better="higher",
    range=(0, 1),
    definition="tp / (tp + fp)",
    undefined="nothing is predicted positive",
    interval="proportion",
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


@metric(
    better="higher",
    range=(0, 1),
    definition="tp / (tp + fn)",
    undefined="no row is truly positive",
    interval="proportion",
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


@metric(
    better="higher",
    range=(0, 1),
    definition="tn / (tn + fp)",
    undefined="no row is truly negative",
    interval="proportion",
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


@metric(
    better="higher",
    range=(0, 1),
    definition="tn / (tn + fn)",
    undefined="nothing is predicted negative",
    interval="proportion",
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


@metric(
    better="lower",
    range=(0, 1),
    definition="fp / (fp + tn)",
    undefined="no row is truly negative",
    interval="proportion",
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


@metric(
    better="lower",
    range=(0, 1),
    definition="fn / (fn + tp)",
    undefined="no row is truly positive",
    interval="proportion",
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


@metric(
    better="lower",
    range=(0, 1),
    definition="fp / (fp + tp)",
    undefined="nothing is predicted positive",
    interval="proportion",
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


@metric(
    better="lower",
    range=(0, 1),
    definition="fn / (fn + tn)",
    undefined="nothing is predicted negative",
    interval="proportion",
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


@metric(
    better="higher",
    range=(0, 1),
    definition="2 * tp / (2 * tp + fp + fn)",
    undefined="no row is positive, in truth or prediction",
    interval="f1",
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


@metric(
    better="higher",
    range=(0, 1),
    definition="tp / (tp + fp + fn)",
    undefined="no row is positive, in truth or prediction",
    interval="proportion",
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


@metric(
    better="higher",
    definition="tp / (tp + fn) + tn / (tn + fp) - 1",
    undefined="the truth has one class",
    range=(-1, 1),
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


@metric(
    better="higher",
    definition="tp / (tp + fp) + tn / (tn + fn) - 1",
    undefined="the predictions have one class",
    range=(-1, 1),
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


@metric(
    better="higher",
    range=(0, 1),
    definition="(1 + beta²) * tp / ((1 + beta²) * tp + beta² * fn + fp)",
    undefined="no row is positive, in truth or prediction",
    validators={"beta": number},
    pattern="fbeta_{}",
)
def fbeta(c: Counts, *, beta: float) -> pl.Expr:
    """The harmonic mean of precision and recall, tilted towards recall by `beta`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.fbeta("y", "p", beta=2)).item(), 3)
    0.357
    """
    return (1 + beta**2) * c.tp / ((1 + beta**2) * c.tp + beta**2 * c.fn + c.fp)
