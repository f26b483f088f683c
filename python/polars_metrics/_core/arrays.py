"""NumPy and SciPy, imported when a call first uses them, so that importing the package is quick."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

__all__ = ["Array", "np", "sparse", "special"]

P = ParamSpec("P")
R = TypeVar("R")


class _ImportedOnUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools such as doctest probe every object for these.
            raise AttributeError(name)
        value = getattr(importlib.import_module(self._module), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    from scipy import sparse, special

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    np, Array = _ImportedOnUse("numpy"), Any
    sparse, special = _ImportedOnUse("scipy.sparse"), _ImportedOnUse("scipy.special")


def dividing_freely(function: Callable[P, R]) -> Callable[P, R]:
    """Within this function NaN means undefined, so NumPy is not to warn of it."""

    @functools.wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return quiet


def sum_by(index: Array, amounts: Array, length: int) -> Array:
    """For each index from 0 to `length`, the sum of its amounts. Integers stay exact."""
    if amounts.dtype.kind == "i":
        sums = np.zeros(length, np.int64)
        np.add.at(sums, index, amounts.astype(np.int64, copy=False))
        return sums
    return np.bincount(index, amounts, length).astype(float, copy=False)


def take(values: Array, places: Array, absent: float = float("nan")) -> Array:
    """The values at these places. The place -1 gives `absent`."""
    return np.append(values, absent)[places]


def distinct(integers: Array) -> tuple[Array, Array]:
    """The distinct values in order, and the place among them of each element."""
    if not len(integers):
        return integers, np.zeros(0, np.int64)
    least = integers.min()
    span = int(integers.max()) - int(least) + 1
    if span > 8 * len(integers):
        return np.unique(integers, return_inverse=True)
    # A table of the values that occur is several times as fast as a sort.
    offsets, occurs = integers.astype(np.int64, copy=False) - least, np.zeros(span, bool)
    occurs[offsets] = True
    found = np.flatnonzero(occurs)
    places = np.empty(span, np.int64)
    places[found] = np.arange(len(found))
    return found + least, places[offsets]
