"""Metrics of the whole confusion matrix, for any number of classes."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Options, Threshold, Unanswered, one_of
from polars_metrics._counts.classes import Agreement, Classes, Counts
from polars_metrics._expressions.build import metric_expression
from polars_metrics._expressions.declare import label_metric
from polars_metrics._expressions.docstrings import documented
from polars_metrics._formulas.averages import defined
from polars_metrics._formulas.registry import WEIGHTINGS, Metric, Parameter, Request, register

__all__ = ["accuracy", "balanced_accuracy", "hamming_loss", "kappa", "mcc"]


@label_metric(
    "agreement",
    definition="correct / n",
    undefined="there are no rows",
    interval="wilson",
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


@label_metric(
    "matrix",
    definition="mean recall of the true classes",
    undefined="the truth has one class",
    interval="delta",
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


def _mcc(m: Classes) -> pl.Expr:
    truth_variance = m.sum(lambda c: (c.tp + c.fn) * (c.fp + c.tn))
    predicted_variance = m.sum(lambda c: (c.tp + c.fp) * (c.fn + c.tn))
    # The covariance over the root of the variances' product, without forming that product.
    return _covariance(m) / truth_variance * (truth_variance / predicted_variance).sqrt()


_MCC = register(
    Metric(
        "mcc",
        "matrix",
        _mcc,
        definition="Σ(tp * tn - fp * fn) / √(Σ(tp + fn)(fp + tn) * Σ(tp + fp)(fn + tn))",
        undefined="the truth or the predictions have one class",
        range=(-1, 1),
        takes_labels=True,
        interval="delta",
    )
)


@documented(_MCC)
def mcc(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> pl.Expr:
    """Matthews' correlation between the true and the predicted classes.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 0, 0]})
    >>> round(df.select(pm.mcc("y", "p")).item(), 3)
    0.577
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        unanswered=unanswered,
        zero_division=zero_division,
    )
    return metric_expression(Request.of(_MCC), truth, predicted, options)


def _kappa(m: Classes, weighting: str | None) -> pl.Expr:
    room_above_chance = m.sum(lambda c: (c.tp + c.fn) * (c.fn + c.tn))
    if weighting is None:
        return _covariance(m) / room_above_chance
    observed, by_chance = m.disagreement(WEIGHTINGS[weighting])
    return pl.when(room_above_chance > 0).then(1 - observed / by_chance)


def _weighting(name: str, value: object) -> object:
    one_of(name, value, (None, *WEIGHTINGS))
    return value


_KAPPA = register(
    Metric(
        "kappa",
        "matrix",
        _kappa,
        definition="1 - observed disagreement / disagreement by chance",
        undefined="truth and predictions all have the same class",
        range=(-1, 1),
        parameters=(Parameter("weighting", _weighting),),
        pattern="kappa_{}",
        takes_labels=True,
        interval="delta",
    )
)


@documented(_KAPPA)
def kappa(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weighting: Literal["linear", "quadratic"] | None = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> pl.Expr:
    """Cohen's kappa: agreement beyond what chance would give.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 3, 3], "p": [1, 3, 3, 2]})
    >>> df.select(pm.kappa("y", "p", weighting="linear", labels=[1, 2, 3])).to_dicts()
    [{'kappa_linear': 0.4285714285714286}]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        unanswered=unanswered,
        zero_division=zero_division,
    )
    request = Request.of(_KAPPA, weighting=weighting)
    request.check_unanswered(options)
    return metric_expression(request, truth, predicted, options)


def _hamming_loss(row: Counts) -> pl.Expr:
    return (row.fp + row.fn) / row.total


_HAMMING_LOSS = register(
    Metric(
        "hamming_loss",
        "label sets",
        _hamming_loss,
        definition="mean over the rows of (fp + fn) / number of labels",
        undefined="there are no rows",
        higher_is_better=False,
        takes_labels=True,
    )
)


@documented(_HAMMING_LOSS)
def hamming_loss(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    labels: Iterable[Label],
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
) -> pl.Expr:
    """For lists of labels: the share of the classes in `labels=` that a row gets wrong.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [["a", "b"], []], "p": [["a"], ["d"]]})
    >>> df.select(pm.hamming_loss("y", "p", labels=["a", "b", "c", "d"])).item()
    0.25
    """
    options = Options.of(labels=labels, weight=weight, unanswered=unanswered)
    return metric_expression(Request.of(_HAMMING_LOSS), truth, predicted, options)
