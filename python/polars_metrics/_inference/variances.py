"""Variances of proportions, means and smooth metrics. Weights are sampling weights."""

from dataclasses import replace
from typing import NamedTuple

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.runs import Runs
from polars_metrics._inference.estimate import Difference, Estimate, Figure, Method, Range

FEW_ROWS = 30
"""With fewer rows in a class a sample is thin, and some metrics get a more cautious variance."""
_ROUNDING = 1e-14
"""What is smaller than this, relative to the numbers that it came from, is rounding noise."""


def kish_size(weights: Array, squared_weights: Array) -> Array:
    """Kish's (1965) effective number of rows, from the sums of their weights."""
    size = np.nan_to_num(weights * (weights / squared_weights))
    # Methods change at whole numbers of rows, which rounding must not cross.
    return np.where(np.abs(size - size.round()) <= _ROUNDING * size, size.round(), size)


def korn_graubard_size(range: Range, value: Array, variance: Array, otherwise: Array) -> Array:
    """The size of a sample whose proportion has this variance (Korn and Graubard 1998)."""
    size = (value - range[0]) * (range[1] - value) / variance
    return np.where(np.isnan(variance) | (np.isfinite(size) & (size > 0)), size, otherwise)


def of_proportion(hits: Array, misses: Array, hit_squares: Array, miss_squares: Array) -> Estimate:
    """From the weights of the hits and the misses, and the sums of their squares."""
    whole = hits + misses
    share, size = hits / whole, kish_size(whole, hit_squares + miss_squares)
    parts = np.array([hit_squares * (misses / whole) ** 2, miss_squares * share**2]) / whole**2
    linearized = parts.sum(axis=0)
    # Among few rows, a heavy one pulls the share towards itself and so hides its own error. The
    # jackknife shows it. The last factor makes the two variances agree where weights are equal.
    typical = np.array([hit_squares / hits, miss_squares / misses])
    rows = hits / typical[0] + misses / typical[1]
    jackknife = (parts / (1 - typical / whole) ** 2).sum(axis=0) * (1 - 1 / rows) ** 2
    variance = np.where((size < FEW_ROWS) & np.isfinite(jackknife), jackknife, linearized)
    return Estimate(
        method="proportion",
        range=(0, 1),
        value=share,
        variance=variance,
        size=size,
        effective_size=korn_graubard_size((0, 1), share, variance, size),
    )


def of_f1(jaccard: Estimate) -> Estimate:
    """F1 is 2J / (1 + J), where the Jaccard index J is a proportion."""
    j = jaccard.value
    variance = jaccard.variance * (2 / (1 + j) ** 2) ** 2
    bias = -2 * jaccard.variance / (1 + j) ** 3  # Half the curvature, times the variance.
    return replace(jaccard, method="f1", value=2 * j / (1 + j), variance=variance, bias=bias)


def of_paired_proportions(
    baseline: Array, wins: Array, losses: Array, whole: Array, unit: Array
) -> Difference:
    """`unit` is the weight of a typical discordant pair, which turns weights into pairs."""
    value, size = (wins - losses) / whole, np.nan_to_num(whole / unit)
    return Difference(
        range=(0, 1),
        baseline=baseline,
        value=value,
        variance=((wins + losses) / whole - value**2) / size,
        size=size,
        wins=wins / unit,
        losses=losses / unit,
        is_of_proportions=True,
    )


def of_variance(range: Range, value: Array, variance: Array, size: Array) -> Estimate:
    """For a variance from the jackknife or the delta method."""
    return Estimate(
        method="jackknife",
        range=range,
        value=value,
        variance=variance,
        size=size,
        effective_size=korn_graubard_size(range, value, variance, size),
    )


class Moments(NamedTuple):
    """Sums of a value `x` over rows of weight `w`. They stream, and merge by addition."""

    w: Array
    w2: Array
    wx: Array
    wx2: Array
    wx3: Figure
    w2x: Array
    w2x2: Array

    @classmethod
    def of(cls, group: Array, x: Array, groups: int) -> "Moments":
        """Of values without weights."""
        n, s1, s2, s3 = (sum_by(group, x**power, groups) for power in range(4))
        return cls(n, n, s1, s2, s3, s1, s2)

    def mean(self, range: Range, method: Method = "mean") -> Estimate:
        """Its variance is s² / n, or with weights the linearized one."""
        mean, size = self.wx / self.w, kish_size(self.w, self.w2)
        square = self.wx2 / self.w
        spread = square - mean**2
        variance = (self.w2x2 - 2 * mean * self.w2x + mean**2 * self.w2) / self.w**2
        is_constant = np.isfinite(square) & ((spread <= 10 * _ROUNDING * square) | (size <= 1))
        # Around a mean far larger than the spread, the third moment is rounding noise.
        third = np.where(spread < 1e-7 * square, 0, self.wx3 / self.w - 3 * mean * spread - mean**3)
        return Estimate(
            method=method,
            range=range,
            value=mean,
            variance=np.where(is_constant, 0, np.maximum(variance, 0) * size / (size - 1)),
            size=size,
            effective_size=size,
            degrees_of_freedom=np.maximum(size - 1, 1),
            skewness=np.where(is_constant, 0, third / spread**1.5 / np.sqrt(size)),
        )

    def proportion(self) -> Estimate:
        """Where each `x` is 0 or 1."""
        misses, miss_squares = np.maximum(self.w - self.wx, 0), np.maximum(self.w2 - self.w2x, 0)
        return of_proportion(self.wx, misses, self.w2x, miss_squares)

    def paired_proportions(self, baseline: Array) -> Difference:
        """Where each `x` is the candidate's 0 or 1 less the baseline's."""
        wins, losses = (np.maximum(self.wx2 + net, 0) / 2 for net in (self.wx, -self.wx))
        unit = np.where(self.wx2 > 0, self.w2x2 / self.wx2, self.w2 / self.w)
        return of_paired_proportions(baseline, wins, losses, self.w, unit)

    def difference(self, range: Range, baseline: Array) -> Difference:
        """Where each `x` is the candidate's value less the baseline's."""
        gap = self.mean(range)
        return Difference.of(
            range, baseline, gap.value, gap.variance, gap.size, gap.size, gap.degrees_of_freedom
        )


def jackknife_deviations(groups: Runs, change: Array, times: Array, value: Array) -> Array:
    """Tukey's (1958) jackknife. A group's variance is the sum of `times * deviation**2`.

    `change` is how far the value falls when one row or cluster is deleted, and `times` is how many
    rows have that change.
    """
    count = groups.sum(times)
    deviation = change - groups.repeat(groups.sum(times * change) / count)
    deviation[np.abs(deviation) <= groups.repeat(_ROUNDING * np.abs(value))] = 0
    deviation *= groups.repeat(np.sqrt(np.maximum(count - 1, 0) / count))
    return np.asarray(deviation)


def jackknife_variance(groups: Runs, change: Array, times: Array, value: Array) -> Array:
    return groups.sum(times * jackknife_deviations(groups, change, times, value) ** 2)


class Jackknife(NamedTuple):
    """Tukey's variance, and Quenouille's (1956) estimate of the bias."""

    value: Array
    """The value at which those hold, which is that of the rows and any pseudo-rows."""
    variance: Array
    bias: Array

    @classmethod
    def of(cls, groups: Runs, change: Array, times: Array, value: Array) -> "Jackknife":
        count, total = groups.sum(times), groups.sum(times * change)
        variance = jackknife_variance(groups, change, times, value)
        return cls(value, variance, -total * (count - 1) / count)

    def estimate(self, range: Range, value: Array, size: Array) -> Estimate:
        return replace(
            of_variance(range, self.value, self.variance, size), value=value, bias=self.bias
        )


def satterthwaite(one: Estimate, two: Estimate) -> Array:
    """The degrees of freedom of the sum of two variances (Satterthwaite 1946)."""
    share = one.variance / (one.variance + two.variance)
    found = 1 / (share**2 / one.degrees_of_freedom + (1 - share) ** 2 / two.degrees_of_freedom)
    return np.where(
        np.isnan(found), np.minimum(one.degrees_of_freedom, two.degrees_of_freedom), found
    )
