"""Arrays that are sorted by group. Their sums are several times as fast as those of `sum_by`."""

from polars_metrics._core.arrays import Array, np


def is_sorted(values: Array) -> bool:
    return bool((values[:-1] <= values[1:]).all())


def totals_before(amounts: Array) -> Array:
    """0, and then the running total. It wraps round, so that differences stay exact."""
    totals = np.zeros(len(amounts) + 1, np.int64)
    totals[1:] = amounts
    return np.cumsum(totals, out=totals)


class Runs:
    """The groups of an array in which each group's elements lie together. Some may be empty."""

    def __init__(self, bounds: Array) -> None:
        self.bounds, self.sizes = bounds, np.diff(bounds)

    @classmethod
    def of_sizes(cls, sizes: Array) -> "Runs":
        return cls(totals_before(sizes))

    @classmethod
    def of_sorted(cls, group: Array, groups: int) -> "Runs":
        """From the group of each element."""
        assert is_sorted(group)
        return cls(np.searchsorted(group, np.arange(groups + 1)))

    def repeat(self, values: Array) -> Array:
        """From a value for each group to one for each element."""
        return np.repeat(values, self.sizes)

    def group(self) -> Array:
        return self.repeat(np.arange(len(self.sizes)))

    def sum(self, amounts: Array) -> Array:
        sums, is_filled = np.zeros(len(self.sizes), amounts.dtype), self.sizes > 0
        sums[is_filled] = np.add.reduceat(amounts, self.bounds[:-1][is_filled])
        return sums

    def in_fixed_point(self, amounts: Array) -> tuple[Array, Array]:
        """Amounts of 0 or more as integers, and for each group the power of two that undoes it.

        A running total of floats would carry the rounding of one group's large amounts into the
        next group's small ones. These integers keep 62 bits of each group's own sum.
        """
        power = np.frexp(self.sum(amounts))[1] - 62
        return np.ldexp(amounts, self.repeat(-power)).astype(np.int64), power

    def after(self, amounts: Array) -> Array:
        """For each element, the sum of its amount and those that follow it in its group."""
        integers, power = self.in_fixed_point(amounts)
        totals = totals_before(integers)
        following = self.repeat(totals[self.bounds[1:]]) - totals[:-1]
        return np.asarray(np.ldexp(following, self.repeat(power)))
