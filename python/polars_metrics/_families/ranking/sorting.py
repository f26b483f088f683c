"""Sorts and running sums within each group, for all groups at once."""

from polars_metrics._core.arrays import Array, np

_ALL_BUT_THE_SIGN = 2**63 - 1


def descending_key(scores: Array) -> Array:
    """Integers that rise as the floats fall, and have the same ties. NaN comes last."""
    bits = np.subtract(0.0, scores, dtype=np.float64).view(np.int64)  # This makes -0.0 equal 0.0.
    # A float is a sign and a magnitude, so the negative ones are mirrored.
    bits ^= (bits >> 63) & _ALL_BUT_THE_SIGN
    bits[np.isnan(scores)] = _ALL_BUT_THE_SIGN
    return bits


def sort_within(group: Array, key: Array) -> tuple[Array, Array]:
    """The order by group and then key, and whether each sorted row differs from the one before.

    Sorting integers is ten times as fast as `argsort`. So each row becomes one integer: its group,
    as many leading bits of its key as there is room for, and its position.
    """
    rows = len(key)
    if rows == 0:
        return np.zeros(0, np.int64), np.zeros(0, bool)
    position_bits, group_bits = rows.bit_length(), int(group.max()).bit_length()
    least, room = key.min(), 64 - position_bits - group_bits
    packed = (key - least).view(np.uint64)
    packed >>= max((int(key.max()) - int(least)).bit_length() - room, 0)
    packed <<= position_bits
    packed |= np.arange(rows, dtype=np.uint64)
    if group_bits:
        packed |= group.astype(np.uint64) << (64 - group_bits)
    packed.sort()
    order = (packed & (2**position_bits - 1)).view(np.int64)
    packed >>= position_bits
    is_new = np.concatenate([[True], packed[1:] != packed[:-1]])
    # Only where neighbours have the same leading bits does the rest of the key matter.
    alike = np.flatnonzero(~is_new)
    own, before = key[order[alike]], key[order[alike - 1]]
    if len(unsorted := np.unique(packed[alike[own < before]])):
        starts, ends = (np.searchsorted(packed, unsorted, side) for side in ("left", "right"))
        runs = Runs.of_sizes(ends - starts)
        places = np.arange(runs.bounds[-1]) + runs.repeat(starts - runs.bounds[:-1])
        order[places] = order[places[np.lexsort((key[order[places]], packed[places]))]]
        own, before = key[order[alike]], key[order[alike - 1]]
    is_new[alike] = own != before
    return order, is_new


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
