"""Metrics of scores and probabilities."""

import math
import sys
from collections.abc import Iterable
from functools import partial

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Options, whole
from polars_metrics._counts.bins import CALIBRATION_BINS, Bins
from polars_metrics._counts.means import Forecasts
from polars_metrics._counts.ranking import Steps
from polars_metrics._expressions.build import expression, metric_expression
from polars_metrics._expressions.declare_scores import probability_metric, ranking_metric
from polars_metrics._expressions.docstrings import documented
from polars_metrics._expressions.thresholds import Criterion, search
from polars_metrics._formulas.registry import Metric, Parameter, Request, register

__all__ = [
    "average_precision",
    "best_threshold",
    "brier",
    "calibration_error",
    "ks",
    "log_loss",
    "roc_auc",
    "top_k_accuracy",
]


@ranking_metric(
    definition="P(positive's score > negative's score) + P(tie) / 2",
    undefined="the truth has one class",
    interval="delong",
)
def roc_auc(s: Steps) -> pl.Expr:
    """The area under the ROC curve: the chance that a positive row outranks a negative one.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.4, 0.6, 0.1]})
    >>> df.select(pm.roc_auc("y", "s")).item()
    0.75
    """
    outranked_by = (s.fp_above + s.fp) / 2
    return 1 - (s.mass * outranked_by).sum() / (s.positives * s.negatives)


@ranking_metric(
    definition="Σ precision * gain in recall, over the thresholds",
    undefined="no row is truly positive",
)
def average_precision(s: Steps) -> pl.Expr:
    """The area under the precision-recall curve, in steps, with no interpolation.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.3, 0.3, 0.3, 0.3]})
    >>> df.select(pm.average_precision("y", "s")).item()
    0.25
    """
    return (s.mass * (s.tp / (s.tp + s.fp))).sum() / s.positives


def _ks(s: Steps) -> pl.Expr:
    ahead = s.tp / (s.tp + s.fn) - s.fp / (s.fp + s.tn)
    behind = s.fp_above / (s.fp + s.tn) - s.tp_above / (s.tp + s.fn)
    return pl.max_horizontal(ahead.max(), behind.max())


_KS = register(
    Metric(
        "ks",
        "ranking",
        _ks,
        definition="max of abs(recall - fpr), over the thresholds",
        undefined="the truth has one class",
    )
)


@documented(_KS)
def ks(
    truth: IntoColumn,
    score: IntoColumn,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
) -> pl.Expr:
    """The Kolmogorov-Smirnov distance between the scores of the two classes.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.4, 0.6, 0.1]})
    >>> df.select(pm.ks("y", "s")).item()
    0.5
    """
    options = Options.of(positive=positive, weight=weight)
    return metric_expression(Request.of(_KS), truth, score, options)


@probability_metric(
    definition="mean of -ln(probability of the true class)",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
    interval="mean",
)
def log_loss(f: Forecasts) -> pl.Expr:
    """Cross-entropy. As in scikit-learn, a probability of 0 counts as 2.2e-16.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [0.9, 0.2]})
    >>> round(df.select(pm.log_loss("y", "s")).item(), 3)
    0.164
    """
    return f.mean(-f.of_truth.clip(sys.float_info.epsilon, 1 - sys.float_info.epsilon).log())


@probability_metric(
    definition="mean of (probability - outcome)², summed over the classes if more than two",
    undefined="there are no rows",
    range=(0, 2),
    higher_is_better=False,
    interval="mean",
)
def brier(f: Forecasts) -> pl.Expr:
    """The mean squared error of the probabilities. For two classes it is at most 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [0.9, 0.2]})
    >>> round(df.select(pm.brier("y", "s")).item(), 3)
    0.025
    """
    return f.mean(f.squared_error)


def _calibration_error(b: Bins) -> pl.Expr:
    return (b.positives - b.scores).abs().sum() / b.mass.sum()


_CALIBRATION_ERROR = register(
    Metric(
        "calibration_error",
        "calibration",
        _calibration_error,
        definition="Σ share of rows * abs(positive rate - mean score), over the bins",
        undefined="there are no rows",
        higher_is_better=False,
    )
)


@documented(_CALIBRATION_ERROR)
def calibration_error(
    truth: IntoColumn,
    score: IntoColumn,
    *,
    bins: int = CALIBRATION_BINS,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
) -> pl.Expr:
    """Expected calibration error, over `bins=10` bins of equal width.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.75, 0.75, 0.25, 0.25]})
    >>> df.select(pm.calibration_error("y", "s")).item()
    0.25
    """
    options = Options.of(positive=positive, weight=weight, bins=bins)
    return metric_expression(Request.of(_CALIBRATION_ERROR), truth, score, options)


def _top_k_accuracy(f: Forecasts, k: int) -> pl.Expr:
    assert f.ahead is not None
    return f.mean((f.ahead < k).cast(pl.Float64))


_TOP_K_ACCURACY = register(
    Metric(
        "top_k_accuracy",
        "class scores",
        _top_k_accuracy,
        definition="share of rows whose true class is among the k highest scores",
        undefined="there are no rows",
        parameters=(Parameter("k", partial(whole, low=1)),),
        pattern="top_{}_accuracy",
    )
)


@documented(_TOP_K_ACCURACY)
def top_k_accuracy(
    truth: IntoColumn,
    score: IntoColumn,
    *,
    k: int,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
) -> pl.Expr:
    """Accuracy with `k` guesses. As in scikit-learn, a tie goes to the label that sorts last.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "c"], "a": [0.3, 0.5], "b": [0.6, 0.4], "c": [0.1, 0.1]})
    >>> df.select(pm.top_k_accuracy("y", pl.struct("a", "b", "c"), k=2)).to_dicts()
    [{'top_2_accuracy': 0.5}]
    """
    options = Options.of(labels=labels, weight=weight)
    return metric_expression(Request.of(_TOP_K_ACCURACY, k=k), truth, score, options)


@documented()
def best_threshold(
    truth: IntoColumn,
    score: IntoColumn,
    *,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    maximize: str | None = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
) -> pl.Expr:
    """Where to cut, by exactly one criterion.

    A struct of `threshold, tp, fp, fn, tn, precision, recall`, or null where nothing qualifies.
    Passing the threshold to `threshold=` reproduces the rest. Where the least cost or the best
    metric comes from flagging nothing, the threshold is above every score.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 1, 0], "s": [0.9, 0.7, 0.6, 0.4, 0.1]})
    >>> best = df.select(pm.best_threshold("y", "s", min_recall=0.9)).item()
    >>> best["threshold"], best["precision"]
    (0.4, 0.75)
    """
    criterion = Criterion.of(
        min_precision=min_precision,
        min_recall=min_recall,
        max_fpr=max_fpr,
        fp_cost=fp_cost,
        fn_cost=fn_cost,
        maximize=maximize,
    )
    options = Options.of(positive=positive, weight=weight)
    return expression("best_threshold", partial(search, criterion), truth, score, options)
