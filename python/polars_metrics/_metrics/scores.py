"""Metrics of scores and probabilities."""

import math
import sys
from functools import partial

import polars as pl

from polars_metrics._core.options import whole
from polars_metrics._families.calibration import BinSums
from polars_metrics._families.losses.samples import Forecasts
from polars_metrics._families.ranking import bounds, influence
from polars_metrics._families.ranking.metric import OF_EACH_CLASS
from polars_metrics._families.ranking.steps import Steps
from polars_metrics._metrics.declare import calibration_metric, forecast_loss, ranking_metric

__all__ = [
    "average_precision",
    "brier",
    "calibration_error",
    "gini",
    "ks",
    "log_loss",
    "roc_auc",
    "top_k_accuracy",
]


@ranking_metric(
    better="higher",
    range=(0, 1),
    definition="P(positive's score > negative's score) + P(tie) / 2",
    undefined="the truth has one class",
    interval="auc",
    influence=influence.auc,
    binning_error=bounds.auc_error,
    known_averages=(*OF_EACH_CLASS, "ovo"),
    reads_negatives=True,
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
    better="higher",
    range=(-1, 1),
    definition="2 * roc_auc - 1",
    undefined="the truth has one class",
    interval="auc",
    influence=influence.gini,
    binning_error=bounds.gini_error,
    reads_negatives=True,
)
def gini(s: Steps) -> pl.Expr:
    """The Gini coefficient of credit scoring: the AUC, on a scale where chance is 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.4, 0.6, 0.1]})
    >>> df.select(pm.gini("y", "s")).item()
    0.5
    """
    return 2 * roc_auc.metric.apply(s) - 1


@ranking_metric(
    better="higher",
    range=(0, 1),
    definition="Σ precision * gain in recall, over the thresholds",
    undefined="no row is truly positive",
    interval="logit",
    influence=influence.average_precision,
    binning_error=bounds.average_precision_error,
    known_averages=OF_EACH_CLASS,
)
def average_precision(s: Steps) -> pl.Expr:
    """The area under the precision-recall curve, in steps, with no interpolation.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.3, 0.3, 0.3, 0.3]})
    >>> df.select(pm.average_precision("y", "s")).item()
    0.25
    """
    return (s.mass * (s.tp / (s.tp + s.fp))).fill_nan(0.0).sum() / s.positives


@ranking_metric(
    better="higher",
    range=(0, 1),
    definition="max of abs(recall - fpr), over the thresholds",
    undefined="the truth has one class",
    binning_error=bounds.ks_error,
    reads_negatives=True,
)
def ks(s: Steps) -> pl.Expr:
    """The Kolmogorov-Smirnov distance between the scores of the two classes.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.4, 0.6, 0.1]})
    >>> df.select(pm.ks("y", "s")).item()
    0.5
    """
    ahead = s.tp / (s.tp + s.fn) - s.fp / (s.fp + s.tn)
    behind = s.fp_above / (s.fp + s.tn) - s.tp_above / (s.tp + s.fn)
    return pl.max_horizontal(ahead.max(), behind.max())


@forecast_loss(range=(0, math.inf), definition="mean of -ln(probability of the true class)")
def log_loss(f: Forecasts) -> pl.Expr:
    """Cross-entropy. As in scikit-learn, a probability of 0 counts as 2.2e-16.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [0.9, 0.2]})
    >>> round(df.select(pm.log_loss("y", "s")).item(), 3)
    0.164
    """
    return -f.of_truth.clip(sys.float_info.epsilon, 1 - sys.float_info.epsilon).log()


@forecast_loss(
    range=(0, 2),
    definition="mean of (probability - outcome)², summed over the classes if more than two",
)
def brier(f: Forecasts) -> pl.Expr:
    """The mean squared error of the probabilities. For two classes it is at most 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [0.9, 0.2]})
    >>> round(df.select(pm.brier("y", "s")).item(), 3)
    0.025
    """
    return f.squared_error


@calibration_metric(
    better="lower",
    range=(0, 1),
    definition="Σ share of rows * abs(positive rate - mean score), over the bins",
)
def calibration_error(b: BinSums) -> pl.Expr:
    """Expected calibration error, over `bins=10` bins of equal width.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.75, 0.75, 0.25, 0.25]})
    >>> df.select(pm.calibration_error("y", "s")).item()
    0.25
    """
    return (b.positives - b.scores).abs().sum() / b.mass.sum()


@forecast_loss(
    of="class scores",
    better="higher",
    range=(0, 1),
    definition="share of rows whose true class is among the k highest scores",
    interval="proportion",
    validators={"k": partial(whole, low=1)},
    pattern="top_{}_accuracy",
)
def top_k_accuracy(f: Forecasts, *, k: int) -> pl.Expr:
    """Accuracy with `k` guesses. As in scikit-learn, a tie goes to the label that sorts last.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "c"], "a": [0.3, 0.5], "b": [0.6, 0.4], "c": [0.1, 0.1]})
    >>> df.select(pm.top_k_accuracy("y", pl.struct("a", "b", "c"), k=2)).to_dicts()
    [{'top_2_accuracy': 0.5}]
    """
    return (f.ahead < k).cast(pl.Float64)
