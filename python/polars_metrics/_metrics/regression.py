"""Metrics of predicted amounts. The error is predicted minus truth."""

import math
from functools import partial

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Options, number, whole
from polars_metrics._counts.means import Amounts
from polars_metrics._expressions.build import metric_expression
from polars_metrics._expressions.declare_scores import regression_metric
from polars_metrics._expressions.docstrings import documented
from polars_metrics._formulas.registry import Metric, Parameter, Request, register

__all__ = [
    "adjusted_r2",
    "explained_variance",
    "mae",
    "mape",
    "max_error",
    "mean_error",
    "median_absolute_error",
    "mse",
    "msle",
    "pinball",
    "r2",
    "rmse",
]


def _r2(r: Amounts) -> pl.Expr:
    return pl.when(r.varies(r.truth)).then(1 - r.mean(r.error**2) / r.variance(r.truth))


@regression_metric(
    definition="mean of error²",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
    interval="mean",
)
def mse(r: Amounts) -> pl.Expr:
    """Mean squared error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mse("y", "p")).item(), 3)
    1.25
    """
    return r.mean(r.error**2)


@regression_metric(
    definition="√mse",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
    interval="root mean",
)
def rmse(r: Amounts) -> pl.Expr:
    """Root mean squared error, in the units of the truth.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.rmse("y", "p")).item(), 3)
    1.118
    """
    return r.mean(r.error**2).sqrt()


@regression_metric(
    definition="mean of abs(error)",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
    interval="mean",
)
def mae(r: Amounts) -> pl.Expr:
    """Mean absolute error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mae("y", "p")).item(), 3)
    0.75
    """
    return r.mean(r.error.abs())


@regression_metric(
    definition="1 - mse / variance of the truth",
    undefined="the truth is constant",
    range=(-math.inf, 1),
)
def r2(r: Amounts) -> pl.Expr:
    """The share of the variance of the truth that the predictions remove.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.r2("y", "p")).item(), 3)
    0.5
    """
    return _r2(r)


@regression_metric(
    definition="1 - variance of the error / variance of the truth",
    undefined="the truth is constant",
    range=(-math.inf, 1),
)
def explained_variance(r: Amounts) -> pl.Expr:
    """R², without the penalty for a constant bias.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.explained_variance("y", "p")).item(), 3)
    0.525
    """
    return pl.when(r.varies(r.truth)).then(1 - r.variance(r.error) / r.variance(r.truth))


@regression_metric(
    definition="mean of abs(error / truth)",
    undefined="a true value is 0",
    range=(0, math.inf),
    higher_is_better=False,
    interval="mean",
)
def mape(r: Amounts) -> pl.Expr:
    """Mean absolute percentage error, as a fraction.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mape("y", "p")).item(), 3)
    0.375
    """
    return pl.when(r.max(r.truth == 0).not_()).then(r.mean((r.error / r.truth).abs()))


@regression_metric(
    definition="mean of (ln(1 + predicted) - ln(1 + truth))²",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
    above=-1,
    interval="mean",
)
def msle(r: Amounts) -> pl.Expr:
    """Mean squared logarithmic error. A value of -1 or less is an error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.msle("y", "p")).item(), 3)
    0.106
    """
    return r.mean((r.predicted.log1p() - r.truth.log1p()) ** 2)


@regression_metric(
    definition="mean of error",
    undefined="there are no rows",
    range=(-math.inf, math.inf),
    higher_is_better=None,
    interval="mean",
)
def mean_error(r: Amounts) -> pl.Expr:
    """Bias: positive when the predictions are too high.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mean_error("y", "p")).item(), 3)
    -0.25
    """
    return r.mean(r.error)


@regression_metric(
    definition="max of abs(error)",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
)
def max_error(r: Amounts) -> pl.Expr:
    """The largest absolute error. With weights, among the rows that have any.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.max_error("y", "p")).item(), 3)
    2.0
    """
    return r.max(r.error.abs())


@regression_metric(
    definition="median of abs(error)",
    undefined="there are no rows",
    range=(0, math.inf),
    higher_is_better=False,
)
def median_absolute_error(r: Amounts) -> pl.Expr:
    """The typical error, which outliers do not move.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.median_absolute_error("y", "p")).item(), 3)
    0.5
    """
    return r.median(r.error.abs())


def _adjusted_r2(r: Amounts, n_features: int) -> pl.Expr:
    return pl.when(r.n > n_features + 1).then(1 - (1 - _r2(r)) * (r.n - 1) / (r.n - n_features - 1))


_ADJUSTED_R2 = register(
    Metric(
        "adjusted_r2",
        "regression",
        _adjusted_r2,
        definition="1 - (1 - r2) * (n - 1) / (n - n_features - 1)",
        undefined="the truth is constant, or n is at most n_features + 1",
        range=(-math.inf, 1),
        parameters=(Parameter("n_features", whole),),
    )
)


@documented(_ADJUSTED_R2)
def adjusted_r2(
    truth: IntoColumn, predicted: IntoColumn, *, n_features: int, weight: IntoColumn | None = None
) -> pl.Expr:
    """R², with a penalty for each feature. With weights too, n counts rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.adjusted_r2("y", "p", n_features=1)).item(), 3)
    0.25
    """
    request = Request.of(_ADJUSTED_R2, n_features=n_features)
    return metric_expression(request, truth, predicted, Options.of(weight=weight))


def _pinball(r: Amounts, quantile: float) -> pl.Expr:
    return r.mean(pl.max_horizontal(-quantile * r.error, (1 - quantile) * r.error))


_PINBALL = register(
    Metric(
        "pinball",
        "regression",
        _pinball,
        definition="mean of max(-quantile * error, (1 - quantile) * error)",
        undefined="there are no rows",
        range=(0, math.inf),
        higher_is_better=False,
        parameters=(Parameter("quantile", partial(number, high=1)),),
        pattern="pinball_{}",
        interval="mean",
    )
)


@documented(_PINBALL)
def pinball(
    truth: IntoColumn, predicted: IntoColumn, *, quantile: float, weight: IntoColumn | None = None
) -> pl.Expr:
    """The loss of a predicted quantile.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.pinball("y", "p", quantile=0.9)).item(), 3)
    0.475
    """
    request = Request.of(_PINBALL, quantile=quantile)
    return metric_expression(request, truth, predicted, Options.of(weight=weight))
