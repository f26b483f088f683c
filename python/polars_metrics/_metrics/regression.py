"""Metrics of predicted amounts. The error is predicted minus truth."""

import math
from functools import partial

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import number, whole
from polars_metrics._core.wording import as_given
from polars_metrics._families.losses.metric import Floors
from polars_metrics._families.losses.statistics import Largest, Mean, Median, RowCount, Variance
from polars_metrics._inputs.numbers import Floor
from polars_metrics._metrics.declare import loss, summary

__all__ = [
    "adjusted_r2",
    "explained_variance",
    "gamma_deviance",
    "mae",
    "mape",
    "max_error",
    "mean_error",
    "median_absolute_error",
    "mse",
    "msle",
    "pinball",
    "poisson_deviance",
    "r2",
    "rmse",
    "rmsle",
    "smape",
    "tweedie_deviance",
    "wape",
]

_NOT_NEGATIVE, _AT_MOST_ONE = (0, math.inf), (-math.inf, 1)


def _squared_error(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    return (predicted - truth) ** 2


def _absolute_error(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    return (predicted - truth).abs()


def _squared_log_error(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    return (predicted.log1p() - truth.log1p()) ** 2


_MSE, _MAE = Mean("mse", _squared_error), Mean("mae", _absolute_error)
_TRUTH_VARIANCE = Variance("truth", lambda truth, predicted: truth)


@loss(range=_NOT_NEGATIVE, definition="mean of error²")
def mse(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Mean squared error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mse("y", "p")).item(), 3)
    1.25
    """
    return _squared_error(truth, predicted)


@loss(range=_NOT_NEGATIVE, definition="√mse", root_of="mse")
def rmse(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Root mean squared error, in the units of the truth.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.rmse("y", "p")).item(), 3)
    1.118
    """
    return _squared_error(truth, predicted)


@loss(range=_NOT_NEGATIVE, definition="mean of abs(error)")
def mae(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Mean absolute error: how far a prediction is from the truth, on average.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mae("y", "p")).item(), 3)
    0.75
    """
    return _absolute_error(truth, predicted)


@summary(
    _MSE,
    _TRUTH_VARIANCE,
    better="higher",
    range=_AT_MOST_ONE,
    definition="1 - mse / variance of the truth",
    undefined="the truth is constant",
    interval="jackknife",
)
def r2(mse: pl.Expr, variance: pl.Expr) -> pl.Expr:
    """The share of the truth's variance that the predictions explain.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.r2("y", "p")).item(), 3)
    0.5
    """
    return 1 - mse / variance


@summary(
    _MSE,
    _TRUTH_VARIANCE,
    RowCount("rows", lambda truth, predicted: truth),
    better="higher",
    range=_AT_MOST_ONE,
    definition="1 - (1 - r2) * (n - 1) / (n - n_features - 1)",
    undefined="the truth is constant, or n is at most n_features + 1",
    validators={"n_features": whole},
    interval="jackknife",
)
def adjusted_r2(mse: pl.Expr, variance: pl.Expr, n: pl.Expr, *, n_features: int) -> pl.Expr:
    """R², with a penalty for each feature. With weights too, n counts rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.adjusted_r2("y", "p", n_features=1)).item(), 3)
    0.25
    """
    return pl.when(n > n_features + 1).then(1 - mse / variance * (n - 1) / (n - n_features - 1))


@summary(
    Variance("error", lambda truth, predicted: predicted - truth),
    _TRUTH_VARIANCE,
    better="higher",
    range=_AT_MOST_ONE,
    definition="1 - variance of the error / variance of the truth",
    undefined="the truth is constant",
    interval="jackknife",
)
def explained_variance(of_error: pl.Expr, of_truth: pl.Expr) -> pl.Expr:
    """R², without the penalty for a constant bias.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.explained_variance("y", "p")).item(), 3)
    0.525
    """
    return 1 - of_error / of_truth


@loss(range=_NOT_NEGATIVE, definition="mean of abs(error / truth)", undefined="a true value is 0")
def mape(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Mean absolute percentage error, as a fraction.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mape("y", "p")).item(), 3)
    0.375
    """
    return ((predicted - truth) / truth).abs()


@summary(
    _MAE,
    Mean("absolute_truth", lambda truth, predicted: truth.abs()),
    better="lower",
    range=_NOT_NEGATIVE,
    definition="Σ abs(error) / Σ abs(truth)",
    undefined="every true value is 0",
    interval="jackknife",
)
def wape(mae: pl.Expr, mean_size: pl.Expr) -> pl.Expr:
    """Weighted absolute percentage error, as a fraction. Unlike `mape`, it allows zeros.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.wape("y", "p")).item(), 3)
    0.25
    """
    return mae / mean_size


@loss(range=(0, 2), definition="mean of 2 * abs(error) / (abs(truth) + abs(predicted))")
def smape(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Symmetric mean absolute percentage error, as a fraction. 0 against 0 counts as 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.smape("y", "p")).item(), 3)
    0.333
    """
    size = truth.abs() + predicted.abs()
    return pl.when(size > 0).then(2 * _absolute_error(truth, predicted) / size).otherwise(0.0)


@loss(
    range=_NOT_NEGATIVE,
    definition="mean of (ln(1 + predicted) - ln(1 + truth))²",
    floors=(Floor(-1), Floor(-1)),
)
def msle(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Mean squared logarithmic error. A value of -1 or less is an error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.msle("y", "p")).item(), 3)
    0.106
    """
    return _squared_log_error(truth, predicted)


@loss(range=_NOT_NEGATIVE, definition="√msle", floors=(Floor(-1), Floor(-1)), root_of="msle")
def rmsle(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Root mean squared logarithmic error. A value of -1 or less is an error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.rmsle("y", "p")).item(), 3)
    0.326
    """
    return _squared_log_error(truth, predicted)


@loss(better=None, definition="mean of error")
def mean_error(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Bias: above 0 when the predictions are too high, and below 0 when they are too low.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.mean_error("y", "p")).item(), 3)
    -0.25
    """
    return predicted - truth


@summary(
    Largest("absolute_error", _absolute_error),
    better="lower",
    range=_NOT_NEGATIVE,
    definition="max of abs(error)",
)
def max_error(largest: pl.Expr) -> pl.Expr:
    """The largest absolute error. With weights, among the rows that have any.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.max_error("y", "p")).item(), 3)
    2.0
    """
    return largest


@summary(
    Median("absolute_error", _absolute_error),
    better="lower",
    range=_NOT_NEGATIVE,
    definition="median of abs(error)",
)
def median_absolute_error(median: pl.Expr) -> pl.Expr:
    """The typical error, which outliers do not move.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.median_absolute_error("y", "p")).item(), 3)
    0.5
    """
    return median


@loss(
    range=_NOT_NEGATIVE,
    definition="mean of max(-quantile * error, (1 - quantile) * error)",
    validators={"quantile": partial(number, high=1)},
    pattern="pinball_{}",
)
def pinball(truth: pl.Expr, predicted: pl.Expr, *, quantile: float) -> pl.Expr:
    """The loss of a predicted quantile.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.pinball("y", "p", quantile=0.9)).item(), 3)
    0.475
    """
    error = predicted - truth
    return pl.max_horizontal(-quantile * error, (1 - quantile) * error)


def _deviance(y: pl.Expr, mu: pl.Expr, power: float) -> pl.Expr:
    """Tweedie's unit deviance. Rounding could take it below 0 where the two are equal."""
    if power == 0:
        return _squared_error(y, mu)
    if power == 1:
        half = pl.when(y > 0).then(y * (y / mu).log()).otherwise(0.0) - y + mu
    elif power == 2:
        half = (mu / y).log() + y / mu - 1
    else:
        a, b = 1.0 - power, 2.0 - power
        half = y.clip(lower_bound=0) ** b / (a * b) - y * mu**a / a + mu**b / b
    return pl.when(half < 0).then(0.0).otherwise(2 * half)


def _deviance_floors(power: float) -> Floors:
    return None if power <= 0 else Floor(0, inclusive=power < 2), None if power == 0 else Floor(0)


def _power(name: str, value: object) -> float:
    if 0 < (power := number(name, value, -math.inf)) < 1:
        raise OptionError(f"{as_given(name, value)} must be 0 or less, or 1 or more.")
    return power


@loss(
    range=_NOT_NEGATIVE,
    definition="mean of 2 * (truth * ln(truth / predicted) + error)",
    floors=_deviance_floors(1),
)
def poisson_deviance(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """For counts. The truth must be 0 or more, and predictions above 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.poisson_deviance("y", "p")).item(), 3)
    0.54
    """
    return _deviance(truth, predicted, 1)


@loss(
    range=_NOT_NEGATIVE,
    definition="mean of 2 * (ln(predicted / truth) + truth / predicted - 1)",
    floors=_deviance_floors(2),
)
def gamma_deviance(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """For amounts whose errors grow with them. Both sides must be above 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.gamma_deviance("y", "p")).item(), 3)
    0.25
    """
    return _deviance(truth, predicted, 2)


@loss(
    range=_NOT_NEGATIVE,
    definition="mean of Tweedie's unit deviance",
    floors=_deviance_floors,
    validators={"power": _power},
    pattern="tweedie_deviance_{}",
)
def tweedie_deviance(truth: pl.Expr, predicted: pl.Expr, *, power: float) -> pl.Expr:
    """`mse` at a power of 0, Poisson's deviance at 1, and the gamma deviance at 2.

    The power is 0 or less, or 1 or more. Predictions must be above 0 unless it is 0. The truth must
    be 0 or more from a power of 1, and above 0 from a power of 2.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 5], "p": [2, 2, 2, 5]})
    >>> round(df.select(pm.tweedie_deviance("y", "p", power=1.5)).item(), 3)
    0.364
    """
    return _deviance(truth, predicted, power)
