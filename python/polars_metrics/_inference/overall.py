"""The difference over all groups together: a weighted mean of the groups' own.

Each group is compared with itself, so two arms that have different mixes of groups are not
mistaken for different models. `into` says to which overall result each group belongs.
"""

from dataclasses import replace

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._inference.estimate import Difference, Estimate, Figure
from polars_metrics._inference.variances import korn_graubard_size


class Pool:
    """Weighted means over the groups. A group whose size is 0 is left out."""

    def __init__(self, into: Array, size: Array, results: int) -> None:
        self.into, self.results, self._is_in = into, results, size > 0
        self.weight = np.where(self._is_in, size / self.sum(size)[into], 0)

    def sum(self, amounts: Figure) -> Array:
        return sum_by(self.into, np.where(self._is_in, amounts, 0), self.results)

    def mean(self, values: Figure) -> Array:
        return self.sum(self.weight * values) / self.sum(self.weight)

    def of_pairs(self, d: Difference) -> Difference:
        """A group that shows no variance, as one of a single pair does, is given the square of
        its distance from the mean, as in the method of collapsed strata (Cochran 1977)."""
        size, value = self.sum(d.size), self.mean(d.value)
        distance = d.value - value[self.into]
        distance = np.where(np.abs(distance) <= 1e-9 * np.abs(d.value), 0, distance)
        variance = np.where(d.variance == 0, distance**2 / d.size, d.variance)
        return replace(
            d,
            baseline=self.mean(d.baseline),
            value=value,
            variance=self.mean(self.weight * variance),
            size=size,
            degrees_of_freedom=np.maximum(self.sum(d.degrees_of_freedom + 1) - 1, 1),
            wins=self.sum(d.wins),
            losses=self.sum(d.losses),
            max_error=self.mean(d.max_error),
        )

    def of_sample(self, e: Estimate) -> Estimate:
        """One arm's value, directly standardized to the pool's weights."""
        variance, value = e.variance, self.mean(e.value)
        if e.method in ("proportion", "f1"):
            # Their variance divides by n. Over many small groups it must be unbiased.
            variance = np.where(e.size > 1, variance * e.size / (e.size - 1), 1 / 4)
        elif e.method in ("auc", "logit", "jackknife") and np.isfinite(e.span):
            variance = np.where(e.size > 1, variance, e.span**2 / 4)  # One row shows none.
        parts = self.weight**2 * variance
        whole, size = self.sum(parts), 1 / self.sum(self.weight**2 / e.size)
        degrees = whole**2 / self.sum(parts**2 / e.degrees_of_freedom)
        return replace(
            e,
            method=e.method if e.method in ("mean", "root mean") else "jackknife",
            value=value,
            variance=whole,
            size=size,
            effective_size=korn_graubard_size(e.range, value, whole, size),
            degrees_of_freedom=np.where(whole > 0, degrees, np.inf),
            negatives=np.nan,
            skewness=np.where(whole > 0, self.sum(parts**1.5 * e.skewness) / whole**1.5, 0),
            max_error=self.mean(e.max_error),
            bias=self.mean(np.nan_to_num(e.bias)),
        )


def cochran_size(base: Estimate, other: Estimate) -> Array:
    """Cochran's (1954) weight for a group that has two samples."""
    return np.asarray(base.size * other.size / (base.size + other.size))
