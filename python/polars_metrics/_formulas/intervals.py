"""Confidence intervals from counts and sums. `docs/uncertainty.md` states the methods."""

import math
from statistics import NormalDist
from typing import NamedTuple

import polars as pl

from polars_metrics._counts.ranking import Steps
from polars_metrics._counts.scope import Fields, Get, total
from polars_metrics._formulas.averages import defined
from polars_metrics._formulas.registry import Request

FEWEST_DEGREES = 10
"""The floor for estimated degrees of freedom. Below it they would widen intervals to no purpose."""


class Bounds(NamedTuple):
    low: pl.Expr
    high: pl.Expr

    def named(self, name: str) -> Fields:
        """As output columns, beside the column `name`. No value has no bounds."""
        known = pl.when(pl.col(name).is_not_null())
        return {f"{name}_low": known.then(self.low), f"{name}_high": known.then(self.high)}


def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def student_quantile(z: float, freedom: pl.Expr) -> pl.Expr:
    """The inverse of `significance.student_to_normal`."""
    return (freedom * ((z**2 / (freedom - 0.5)).exp() - 1)).sqrt()


def satterthwaite(one: pl.Expr, one_size: pl.Expr, two: pl.Expr, two_size: pl.Expr) -> pl.Expr:
    """The degrees of freedom of a sum of two variances."""
    return (one + two) ** 2 / (one**2 / (one_size - 1) + two**2 / (two_size - 1))


def wilson(share: pl.Expr, size: pl.Expr, z: float) -> Bounds:
    """Null for a size of 0."""

    def low(p: pl.Expr) -> pl.Expr:
        # The usual (centre - half width), rearranged to be exactly 0 at p = 0.
        prior = z**2 / (2 * size)
        return p**2 / (p + prior + (prior * (prior + 2 * p * (1 - p))).sqrt())

    known = pl.when(size > 0)
    return Bounds(known.then(low(share)), known.then(1 - low(1 - share)))


def to_unit(request: Request, value: pl.Expr) -> pl.Expr:
    """A bounded metric on the scale from 0 to 1."""
    low, high = request.metric.range
    return value if (low, high) == (0, 1) else (value - low) / (high - low)


def bounds_from_size(request: Request, z: float) -> Fields:
    """Wilson's interval, from the metric's value and its effective number of rows."""
    name, (low, high) = request.name, request.metric.range
    unit = wilson(to_unit(request, pl.col(name)), pl.col(f"{name} size"), z)
    return Bounds(*(low + (high - low) * bound for bound in unit)).named(name)


def share_size(hit: pl.Expr, mass: pl.Expr | None, squares: pl.Expr | None) -> pl.Expr:
    """The effective number of rows of a proportion. `hit` is null outside its denominator."""
    if squares is None:
        return total(hit.is_not_null(), mass).cast(pl.Float64)
    hits, misses = total(hit, mass), total(~hit, mass)
    hit_squares, miss_squares = total(hit, squares), total(~hit, squares)
    kish = (hits + misses) ** 2 / (hit_squares + miss_squares)
    # Kish's size is too large where the errors carry the large weights. This one is not.
    odds = hits / misses
    by_variance = (hits + misses) ** 2 / (hit_squares / odds + miss_squares * odds)
    return pl.min_horizontal(defined(kish), defined(by_variance))


def delong(steps: Steps, squares: tuple[pl.Expr, pl.Expr] | None) -> Fields:
    """DeLong's variance of the AUC, and the effective rows of the smaller class.

    `squares` are each step's sums of squared weights, for its positive and its negative rows.
    """
    masses = steps.mass, steps.fp - steps.fp_above
    # For a row of each class, the rows of the other class that it is ranked wrongly against.
    wrong = (steps.fp_above + steps.fp) / 2, steps.fn + steps.mass / 2
    totals = steps.positives, steps.negatives
    parts = [
        Moments.of(loss, mass, square)
        for loss, mass, square in zip(wrong, masses, squares or masses, strict=True)
    ]
    one, two = parts[0].variance / totals[1] ** 2, parts[1].variance / totals[0] ** 2
    return {
        "roc_auc variance": one + two,
        "roc_auc size": pl.min_horizontal(part.size for part in parts),
        "roc_auc freedom": satterthwaite(one, parts[0].size, two, parts[1].size),
    }


def auc_bounds(z: float, slack: pl.Expr | float = 0.0) -> Fields:
    """DeLong's interval on the logit scale, widened by `slack`."""
    auc, variance = pl.col("roc_auc"), pl.col("roc_auc variance")
    t = student_quantile(z, pl.col("roc_auc freedom").clip(lower_bound=FEWEST_DEGREES))
    stretch = (t * variance.sqrt() / (auc * (1 - auc))).exp()
    logit = Bounds(auc / (auc + (1 - auc) * stretch), auc / (auc + (1 - auc) / stretch))
    # A perfect or constant ranking has no variance, however few its rows.
    fallback = wilson(auc, pl.col("roc_auc size"), z)
    usable = pl.when(variance.is_not_null() & (variance > 0) & auc.is_between(0, 1, "none"))
    low, high = (usable.then(a).otherwise(b) for a, b in zip(logit, fallback, strict=True))
    return Bounds((low - slack).clip(0, 1), (high + slack).clip(0, 1)).named("roc_auc")


class Moments(NamedTuple):
    """A weighted mean, its sampling variance and its effective number of rows."""

    mean: pl.Expr
    variance: pl.Expr
    """Null for one row, and exactly 0 where the values are all equal."""
    size: pl.Expr

    @classmethod
    def of(cls, value: pl.Expr, mass: pl.Expr, squares: pl.Expr) -> "Moments":
        """From sums, which stream. All three arguments are null in the same rows."""
        whole, whole_squares = mass.sum().cast(pl.Float64), squares.sum()
        mean, size = (mass * value).sum() / whole, whole**2 / whole_squares
        raw = (squares * value**2).sum()
        spread = raw - 2 * mean * (squares * value).sum() + mean**2 * whole_squares
        spread = pl.when(spread > 1e-13 * raw).then(spread).otherwise(0.0)
        variance = pl.when(size > 1 + 1e-9).then(spread / whole**2 * size / (size - 1))
        return cls(mean, variance, size)

    @classmethod
    def read(cls, get: Get, name: str) -> "Moments":
        return cls(*(get(f"{name} {part}") for part in cls._fields))

    def named(self, name: str) -> Fields:
        return {f"{name} {part}": value for part, value in self._asdict().items()}


def tail_freedom(weighted_loss: pl.Expr) -> pl.Expr:
    """The degrees of freedom of a variance that rests on a few large losses."""
    return 2 * (weighted_loss**2).sum() ** 2 / (weighted_loss**4).sum()


def mean_bounds(request: Request, z: float, most: float) -> Fields:
    """Student's interval for a mean loss. `most` is the largest that a row's loss can be."""
    mean, variance, size = Moments.read(pl.col, request.name)
    tail = pl.col(f"{request.name} freedom").fill_nan(None).clip(lower_bound=FEWEST_DEGREES)
    margin = student_quantile(z, pl.min_horizontal(size - 1, tail)) * variance.sqrt()
    if request.metric.range[0] < 0:
        usual = Bounds(mean - margin, mean + margin)
        flat = Bounds(pl.lit(-math.inf), pl.lit(math.inf))
    else:
        # Losses are skewed, and their mean is nearer to normal on the log scale.
        usual = Bounds(mean / (margin / mean).exp(), mean * (margin / mean).exp())
        # Equal losses show no spread. Up to Wilson's share of unseen rows could have any loss.
        like_those_seen = size / (size + z**2)
        flat = Bounds(mean * like_those_seen, mean * like_those_seen + (1 - like_those_seen) * most)
    usable = pl.when((variance > 0) & (size >= 2))
    low, high = (usable.then(a).otherwise(b) for a, b in zip(usual, flat, strict=True))
    bounds = Bounds(low, high.clip(upper_bound=most))
    if request.interval == "root mean":
        bounds = Bounds(bounds.low.sqrt(), bounds.high.sqrt())
    return bounds.named(request.name)
