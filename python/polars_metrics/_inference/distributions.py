"""Tails and quantiles of the distributions that intervals and tests need, as expressions."""

import math
from collections.abc import Callable
from functools import cache, partial
from statistics import NormalDist

import polars as pl

_FEW_DEGREES = (1, 2, 3, 4)
"""Below 5, degrees of freedom are rounded down, and Student's t has a closed form."""


def normal_quantile(level: float) -> float:
    """How many standard deviations a two-sided interval of this level reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


Z_95 = normal_quantile(0.95)


def normal_p(z: pl.Expr) -> pl.Expr:
    """The two-sided tail."""
    return (z.abs() / math.sqrt(2)).erfc()


def _exact_student_p(angle: pl.Expr, freedom: int) -> pl.Expr:
    """The two-sided tail at `t = √freedom * tan(angle)`."""
    sin, cos = angle.sin(), angle.cos()
    if freedom % 2:
        return 1 - (angle + sin * cos * (freedom == 3)) * 2 / math.pi
    return 1 - sin * (1 + cos**2 / 2 * (freedom == 4))


def _by_degrees(freedom: pl.Expr, few: Callable[[int], pl.Expr], many: pl.Expr) -> pl.Expr:
    # The slack keeps rounding in an estimate of exactly 3 degrees from making it 2.
    for degrees in reversed(_FEW_DEGREES):
        many = pl.when(freedom < degrees + 1 - 1e-6).then(few(degrees)).otherwise(many)
    return many


def student_p(t: pl.Expr, freedom: pl.Expr) -> pl.Expr:
    """The two-sided tail of Student's t. From 5 degrees on, by Hill's normalizing expansion."""

    def exact(degrees: int) -> pl.Expr:
        return _exact_student_p((t.abs() / math.sqrt(degrees)).arctan(), degrees).clip(0, 1)

    y, b = (freedom - 0.5) * (t**2 / freedom).log1p(), 48 * (freedom - 0.5) ** 2
    series = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + b) + y + 3
    return _by_degrees(freedom, exact, normal_p((series / b + 1) * y.sqrt()))


def _root(falling: Callable[[float], float], target: float, high: float) -> float:
    """Where a falling function meets a target between 0 and `high`, by bisection."""
    low = 0.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > target else (low, middle)
    return low


@cache
def _exact_student_quantile(z: float, freedom: int) -> float:
    def tail(angle: float) -> float:
        sin, cos = math.sin(angle), math.cos(angle)
        if freedom % 2:
            return 1 - (angle + sin * cos * (freedom == 3)) * 2 / math.pi
        return 1 - sin * (1 + cos**2 / 2 * (freedom == 4))

    return math.sqrt(freedom) * math.tan(_root(tail, math.erfc(z / math.sqrt(2)), math.pi / 2))


def student_quantile(z: float, freedom: pl.Expr) -> pl.Expr:
    """Student's t with the tail of the normal `z`. From 5 degrees on, by Fisher's expansion."""
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    series = pl.lit(0.0)
    for term in reversed(terms):
        series = (series + term) / freedom
    return _by_degrees(freedom, lambda n: pl.lit(_exact_student_quantile(z, n)), z + series)


def satterthwaite(
    one: pl.Expr, one_freedom: pl.Expr, two: pl.Expr, two_freedom: pl.Expr
) -> pl.Expr:
    """The degrees of freedom of a sum of two variances."""
    freedom = (one + two) ** 2 / (one**2 / one_freedom + two**2 / two_freedom)
    return freedom.fill_nan(pl.min_horizontal(one_freedom, two_freedom))


@cache
def _least_poisson_means(z: float) -> list[float]:
    def fewer_than(events: int, mean: float) -> float:
        return math.exp(-mean) * sum(mean**k / math.factorial(k) for k in range(events))

    level = math.erf(z / math.sqrt(2))
    return [0.0, *(_root(partial(fewer_than, events), level, 100) for events in (1, 2, 3, 4))]


def least_poisson_mean(events: pl.Expr, z: float) -> pl.Expr:
    """The one-sided lower bound for a Poisson mean, up to 4 events. Linear between whole counts."""
    means = _least_poisson_means(z)
    return pl.sum_horizontal((events - k).clip(0, 1) * (means[k + 1] - means[k]) for k in range(4))
