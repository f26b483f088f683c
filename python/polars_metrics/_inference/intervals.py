"""From an estimate to its confidence interval."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.scope import Fields, defined, total
from polars_metrics._inference.distributions import least_poisson_mean, student_quantile
from polars_metrics._inference.estimate import Estimate, Scale

_UNSEEN_ROWS = 0.5
_SHORT_SIDE = 0.75
"""How much of a mild skew shortens one side. A skew as strong as one row's shortens nothing."""


class Margins(NamedTuple):
    """How far an interval reaches on each side of the value."""

    below: pl.Expr
    above: pl.Expr

    def at_least(self, margin: pl.Expr) -> "Margins":
        return Margins(*(side.clip(lower_bound=margin) for side in self))

    def biased(self, bias: pl.Expr, z: float) -> "Margins":
        """Each of the two sums is enough for a normal error whose bias is within that bound."""
        sums = (((margin**2 + (z * bias) ** 2).sqrt(), margin + bias) for margin in self)
        return Margins(*map(pl.min_horizontal, sums))

    def stored(self, name: str) -> Fields:
        return {f"{name} below": self.below, f"{name} above": self.above}

    @classmethod
    def read(cls, name: str, suffix: str = "") -> "Margins":
        return cls(pl.col(f"{name} below{suffix}"), pl.col(f"{name} above{suffix}"))


def wilson(share: pl.Expr, size: pl.Expr, z: float) -> Margins:
    """Wilson's interval, with Brown, Cai and DasGupta's Poisson bound for a count of 1 to 3."""

    def margin(p: pl.Expr) -> pl.Expr:
        # The usual (centre - half width), rearranged to be exactly 0 at p = 0.
        prior = z**2 / (2 * size)
        low = p**2 / (p + prior + (prior * (prior + 2 * p * (1 - p))).sqrt())
        is_few = p * size < pl.when(size > 50.5).then(3.5).otherwise(2.5)
        # With every row a hit, Wilson's bound is already close to the exact one.
        poisson = pl.when(is_few & ((p < 1) | (size < 2.5))).then(least_poisson_mean(p * size, z))
        return pl.when(size > 0).then(p - pl.min_horizontal(low, poisson / size))

    return Margins(margin(share), margin(1 - share))


def share_size(hit: pl.Expr, mass: pl.Expr | None, squares: pl.Expr | None) -> pl.Expr:
    """The effective sample size of a proportion. `hit` is null outside its denominator."""
    if squares is None:
        return total(hit.is_not_null(), mass).cast(pl.Float64)
    masses = total(hit, mass), total(~hit, mass)
    return proportion_size(*masses, total(hit, squares), total(~hit, squares))


def proportion_size(
    hits: pl.Expr, misses: pl.Expr, hit_squares: pl.Expr, miss_squares: pl.Expr
) -> pl.Expr:
    """The effective sample size, from the sums of the weights and of their squares."""
    kish = (hits + misses) ** 2 / (hit_squares + miss_squares)
    # Kish's size is too large where the errors carry the large weights. This one is not.
    odds = hits / misses
    by_variance = (hits + misses) ** 2 / (hit_squares / odds + miss_squares * odds)
    return pl.min_horizontal(defined(kish), defined(by_variance))


class Level(NamedTuple):
    """A confidence level, as quantiles of the normal distribution and of an estimate's own."""

    z: float
    t: pl.Expr

    @classmethod
    def staged(cls, z: float, e: Estimate, name: str) -> tuple["Level", Fields]:
        """The level, and the column that it reads. Margins name `t` often, and it is long."""
        return cls(z, pl.col(name)), {name: student_quantile(z, e.freedom)}


def student_margin(e: Estimate, level: Level) -> pl.Expr:
    return level.t * e.variance.sqrt()


def score_margins(e: Estimate, level: Level) -> Margins:
    """Wilson's idea for any metric: each bound is judged by the variance that would hold there.

    The variance grows along the way at the rate `third / variance`. Half an imaginary row of
    the largest effect is added to that rate, so a sample without errors still gets a margin.
    """

    short_side = _SHORT_SIDE * (1 - e.third**2 / e.variance**3).fill_nan(0.0).clip(0, 1)

    def margin(third: pl.Expr, step: pl.Expr) -> pl.Expr:
        rate = ((third + _UNSEEN_ROWS * step**3) / (e.variance + _UNSEEN_ROWS * step**2)).fill_nan(
            0.0
        )
        half = level.z**2 / 2 * pl.max_horizontal(rate, short_side * rate)
        return half + (half**2 + student_margin(e, level) ** 2).sqrt()

    return Margins(margin(-e.third, e.fall), margin(e.third, e.rise))


def hall_margins(e: Estimate, level: Level) -> Margins:
    """Student's interval after Hall's transformation, which removes the skew of a mean."""
    skew, (z, t) = e.third / e.variance**1.5, level

    def margin(a: pl.Expr) -> pl.Expr:
        # Hall's (3 / a)(∛(1 + a u) - 1), rearranged so that it holds at a = 0.
        u = t - a / 6
        root = (1 + a * u).cbrt()
        # Near a = -1 / t the transformation turns flat, and the margin jumps. It is held to a
        # multiple of the first-order correction for skew (our own step).
        most = t + (1.6 * z**2 / 2) * a.abs()
        return (3 * u / (root**2 + root + 1)).clip(upper_bound=most) * e.variance.sqrt()

    return Margins(margin(skew), margin(-skew))


def _mean_margins(scale: Scale, e: Estimate, level: Level) -> Margins:
    if scale.method == "forecast":
        return score_margins(e, level)
    margins, unbounded = hall_margins(e, level), pl.lit(math.inf)
    if scale.low < 0:
        # One outlier of a symmetric error looks like skew, which must not shorten either side.
        margins, flat = margins.at_least(student_margin(e, level)), Margins(unbounded, unbounded)
    else:
        flat = Margins(e.value * level.z**2 / (e.size + level.z**2), unbounded)
    # Equal losses show no spread. Up to Wilson's share of unseen rows could have any loss.
    varies = pl.when(e.variance > 0)
    return Margins(*(varies.then(a).otherwise(b) for a, b in zip(margins, flat, strict=True)))


def _raw_margins(scale: Scale, e: Estimate, level: Level) -> Margins:
    if scale.method == "proportion":
        return wilson(e.value, e.size, level.z)
    is_mean = scale.is_of_amounts or scale.method == "forecast"
    return _mean_margins(scale, e, level) if is_mean else score_margins(e, level)


def _bounds(scale: Scale, e: Estimate, raw: Margins, z: float) -> tuple[pl.Expr, pl.Expr]:
    """What chance, bias and bins allow, on the metric's own scale and within its range."""
    below, above = raw
    if scale.method in ("jackknife", "delong"):
        # Where most classes were not seen, those that were say little of the average.
        below, above = (margin / (1 - e.unseen_share**2) for margin in raw.biased(e.bias, z))
    low = e.value - below.clip(lower_bound=0) - e.absent_fall - e.max_error
    high = e.value + above.clip(lower_bound=0) + e.absent_rise + e.max_error
    low, high = (end.clip(scale.low, scale.high) for end in (low, high.clip(None, e.ceiling)))
    return (low.sqrt(), high.sqrt()) if scale.method == "root mean" else (low, high)


class Interval(NamedTuple):
    low: pl.Expr
    high: pl.Expr

    @classmethod
    def read(cls, name: str) -> "Interval":
        return cls(pl.col(f"{name} low"), pl.col(f"{name} high"))


def with_intervals(frame: pl.DataFrame, scales: Mapping[str, Scale], z: float) -> pl.DataFrame:
    """Add each named metric's `Interval` to a frame that has its `Estimate`."""
    quantiles: Fields = {}
    margins: Fields = {}
    bounds: Fields = {}
    for name, scale in scales.items():
        e = Estimate.read(name)
        level, quantile = Level.staged(z, e, f"{name} t")
        quantiles |= {} if scale.method == "proportion" else quantile
        margins |= _raw_margins(scale, e, level).stored(name)
        bounds[f"{name} low"], bounds[f"{name} high"] = _bounds(scale, e, Margins.read(name), z)
    return frame.with_columns(**quantiles).with_columns(**margins).with_columns(**bounds)


def mover_difference(
    a: Array, a_low: Array, a_high: Array, b: Array, b_low: Array, b_high: Array
) -> tuple[Array, Array]:
    """The interval of `a - b` from each side's own, by Zou and Donner's (2008) MOVER."""
    return a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)


def mover_ratio(
    a: Array, a_low: Array, a_high: Array, b: Array, b_low: Array, b_high: Array
) -> tuple[Array, Array]:
    """The interval of `a / b`, by Donner and Zou's (2012) MOVER-R. NaN if a side may be negative."""

    def recovered(value: Array, end: Array) -> Array:
        """The value squared, less the variance that this end of its interval implies."""
        return end * (2 * value - end)

    def root(end_a: Array, end_b: Array) -> Array:
        square = (a * b) ** 2 - recovered(a, end_a) * recovered(b, end_b)
        return a * b + np.sqrt(np.maximum(square, 0))

    with np.errstate(all="ignore"):
        low = np.where(a_low > 0, recovered(a, a_low) / root(a_low, b_high), 0)
        high = np.where(b_low > 0, root(a_high, b_low) / recovered(b, b_low), np.inf)
    is_known = (b > 0) & (a_low >= 0) & (b_low >= 0)
    return np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)
