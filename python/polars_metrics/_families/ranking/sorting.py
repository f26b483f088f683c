"""Sorts within each group, for all groups at once."""

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.runs import Runs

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
