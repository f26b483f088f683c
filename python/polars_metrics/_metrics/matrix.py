"""Metrics of the whole confusion matrix, for any number of classes."""

from typing import Literal

import polars as pl

from polars_metrics._core.options import one_of
from polars_metrics._core.scope import defined
from polars_metrics._families.labels.counts import Agreement, Classes, Counts
from polars_metrics._families.labels.metric import WEIGHTINGS
from polars_metrics._metrics.declare import metric

__all__ = ["accuracy", "balanced_accuracy", "hamming_loss", "kappa", "mcc"]


@metric(
    of="agreement",
    better="higher",
    range=(0, 1),
    definition="correct / n",
    interval="proportion",
    mcnemar=True,
)
def accuracy(m: Agreement) -> pl.Expr:
    """The share of rows whose prediction equals the truth. Lists of labels must match as sets.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "c"], "p": ["a", "b", "b", "c"]})
    >>> df.select(pm.accuracy("y", "p")).item()
    0.75
    """
    return m.correct / m.total


@metric(
    of="matrix",
    better="higher",
    range=(0, 1),
    definition="mean recall of the true classes",
    undefined="the truth has one class",
    averages_classes=True,
)
def balanced_accuracy(m: Classes) -> pl.Expr:
    """Accuracy as if every true class were equally common.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "a", "b"], "p": ["a", "a", "a", "a"]})
    >>> df.select(pm.balanced_accuracy("y", "p")).item()
    0.5
    """
    true_classes = m.sum(lambda c: (c.support > 0).cast(pl.Float64))
    return pl.when(true_classes > 1).then(m.sum(lambda c: defined(c.tp / c.support)) / true_classes)


def _covariance(m: Classes) -> pl.Expr:
    return m.sum(lambda c: c.tp * c.tn - c.fp * c.fn)


@metric(
    of="matrix",
    better="higher",
    range=(-1, 1),
    definition="Σ(tp * tn - fp * fn) / √(Σ(tp + fn)(fp + tn) * Σ(tp + fp)(fn + tn))",
    undefined="the truth or the predictions have one class",
    takes_labels=True,
)
def mcc(m: Classes) -> pl.Expr:
    """Matthews' correlation between the true and the predicted classes.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 0, 0]})
    >>> round(df.select(pm.mcc("y", "p")).item(), 3)
    0.577
    """
    truth_variance = m.sum(lambda c: (c.tp + c.fn) * (c.fp + c.tn))
    predicted_variance = m.sum(lambda c: (c.tp + c.fp) * (c.fn + c.tn))
    # The covariance over the root of the variances' product, without forming that product.
    return _covariance(m) / truth_variance * (truth_variance / predicted_variance).sqrt()


def _weighting(name: str, value: object) -> object:
    one_of(name, value, (None, *WEIGHTINGS))
    return value


@metric(
    of="matrix",
    better="higher",
    range=(-1, 1),
    definition="1 - observed disagreement / disagreement by chance",
    undefined="truth and predictions all have the same class",
    takes_labels=True,
    validators={"weighting": _weighting},
    pattern="kappa_{}",
)
def kappa(m: Classes, *, weighting: Literal["linear", "quadratic"] | None = None) -> pl.Expr:
    """Cohen's kappa: agreement beyond what chance would give.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 3, 3], "p": [1, 3, 3, 2]})
    >>> df.select(pm.kappa("y", "p", weighting="linear", labels=[1, 2, 3])).to_dicts()
    [{'kappa_linear': 0.4285714285714286}]
    """
    room_above_chance = m.sum(lambda c: (c.tp + c.fn) * (c.fn + c.tn))
    if weighting is None:
        return _covariance(m) / room_above_chance
    observed, by_chance = m.disagreement(WEIGHTINGS[weighting])
    return pl.when(room_above_chance > 0).then(1 - observed / by_chance)


@metric(
    of="row",
    better="lower",
    range=(0, 1),
    definition="mean over the rows of (fp + fn) / number of labels",
    interval=None,
    takes_labels=True,
)
def hamming_loss(row: Counts) -> pl.Expr:
    """For lists of labels: the share of the classes in `labels=` that a row gets wrong.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [["a", "b"], []], "p": [["a"], ["d"]]})
    >>> df.select(pm.hamming_loss("y", "p", labels=["a", "b", "c", "d"])).item()
    0.25
    """
    return (row.fp + row.fn) / row.total
