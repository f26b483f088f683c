"""Metrics of ratings and of repeated attempts."""

from functools import partial

import polars as pl

from polars_metrics._core.options import whole
from polars_metrics._core.workarounds import balanced
from polars_metrics._families.labels.counts import Agreement
from polars_metrics._families.losses.statistics import Covariance, RankCorrelation, Variance
from polars_metrics._metrics.declare import loss, metric, summary

__all__ = ["mean", "pass_at", "pearson", "spearman"]

_CONSTANT = "the truth or the predictions are constant"


@loss(better="higher", definition="mean of predicted", truth="unused")
def mean(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """The mean of one column, such as a judge's rating. It needs no truth.

    Examples
    --------
    >>> df = pl.DataFrame({"rating": [5, 4, None, 3]})
    >>> df.select(pm.mean("rating")).item()
    4.0
    """
    return predicted


@metric(
    of="agreement",
    better="higher",
    range=(0, 1),
    definition="1 - C(wrong, k) / C(n, k)",
    undefined="there are fewer than k rows",
    interval=None,
    validators={"k": partial(whole, low=1, high=1024)},
    pattern="pass_at_{}",
    truth="optional",
    takes_weights=False,
)
def pass_at(m: Agreement, *, k: int) -> pl.Expr:
    """The chance that one of `k` attempts is right, as Chen and others (2021) estimate it.

    A row is an attempt at one problem, so group by the problem, or pass it as `per=`. Without a
    truth, the one column says whether each attempt is right.

    Examples
    --------
    >>> df = pl.DataFrame({"passed": [True, False, False, False]})
    >>> df.select(pm.pass_at("passed", k=2)).to_dicts()
    [{'pass_at_2': 0.5}]
    """
    each_is_wrong = [(1 - m.correct / (m.total - drawn)).clip(lower_bound=0) for drawn in range(k)]
    all_are_wrong = balanced(pl.Expr.mul, [wrong.fill_nan(0) for wrong in each_is_wrong])
    return pl.when(m.total >= k).then(1 - all_are_wrong)


@summary(
    Variance("truth", lambda truth, predicted: truth),
    Variance("predicted", lambda truth, predicted: predicted),
    Covariance(),
    better="higher",
    range=(-1, 1),
    definition="covariance / √(variance of the truth * variance of predicted)",
    undefined=_CONSTANT,
    interval="jackknife",
)
def pearson(of_truth: pl.Expr, of_predicted: pl.Expr, covariance: pl.Expr) -> pl.Expr:
    """Pearson's correlation between the truth and the predictions.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.pearson("y", "p")).item(), 3)
    0.73
    """
    correlation = covariance / of_truth.sqrt() / of_predicted.sqrt()
    return pl.when(correlation.is_finite()).then(correlation.clip(-1, 1))


@summary(
    RankCorrelation(),
    better="higher",
    range=(-1, 1),
    definition="pearson of the ranks, where ties share their mean rank",
    undefined=_CONSTANT,
    takes_weights=False,
)
def spearman(correlation: pl.Expr) -> pl.Expr:
    """Spearman's correlation: how well the predictions put the rows in the truth's order.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.spearman("y", "p")).item(), 3)
    0.775
    """
    return correlation
