"""Quantiles and bins of counted values, in every group at once."""

from polars_metrics._core.arrays import Array, np, sum_by


def quantiles(group: Array, value: Array, count: Array, shares: Array, groups: int) -> Array:
    """A row for each group, with `np.quantile` of its values repeated. NaN if it has none.

    The values are sorted by group and then by value, and `count` says how often each occurs.
    """
    rows, ends = sum_by(group, count, groups)[:, None], np.cumsum(count)
    before, position = np.cumsum(rows)[:, None] - rows, (rows - 1) * shares
    lower = np.floor(position).astype(np.int64)
    padded = np.append(value.astype(float), np.nan)
    a, b = (
        padded[np.where(rows > 0, np.searchsorted(ends, before + place, "right"), -1)]
        for place in (lower, np.minimum(lower + 1, rows - 1))
    )
    # As NumPy does, from the nearer end, so that a quantile that is one of the values is exact.
    part = position - lower
    between = np.where(part < 0.5, a + (b - a) * part, b - (b - a) * (1 - part))
    return np.where(np.isfinite(between), between, a)


def bins_of(group: Array, value: Array, edges: Array) -> Array:
    """For each value, how many of its group's sorted `edges` lie below it."""
    low, high = np.zeros(len(value), np.int64), np.full(len(value), edges.shape[1])
    for _ in range(edges.shape[1].bit_length()):
        middle = (low + high) // 2
        is_above = (low < high) & (edges[group, np.minimum(middle, edges.shape[1] - 1)] < value)
        low, high = np.where(is_above, middle + 1, low), np.where(is_above, high, middle)
    return low
