"""Solves an equation in every group at once."""

from collections.abc import Callable

from polars_metrics._core.arrays import Array, np

_TOLERANCE, _MOST_STEPS = 1e-13, 100


def root(rising: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where a function turns from negative to positive, by the Illinois method of false position.

    If it never does between the two ends, this gives the end that is nearer to doing so.
    """
    at_low, at_high = rising(low), rising(high)
    low, high = np.where(at_high < 0, high, low), np.where(at_low > 0, low, high)
    x, was_below = low + 0 * at_low, np.zeros(np.shape(at_low), bool)
    for step in range(_MOST_STEPS):
        if not np.any(high - low > _TOLERANCE * np.abs(x)):
            break
        x = (low * at_high - high * at_low) / (at_high - at_low)
        x = np.where((low < x) & (x < high), x, (low + high) / 2 + 0 * at_low)
        at_x = rising(x)
        is_below, is_found = at_x < 0, np.abs(at_x) <= _TOLERANCE
        # An end that stays put twice counts for half, so that the next guess lands beyond the root.
        kept = np.where((is_below == was_below) & (step > 0), 0.5, 1)
        at_low, at_high = (
            np.where(is_below, at_x, at_low * kept),
            np.where(is_below, at_high * kept, at_x),
        )
        low, high = np.where(is_below | is_found, x, low), np.where(is_below & ~is_found, high, x)
        was_below = is_below
    return np.asarray(x)
