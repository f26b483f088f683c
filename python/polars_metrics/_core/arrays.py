"""NumPy and SciPy, imported when a call first uses them, so that importing the package is quick."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Array", "np", "special"]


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
    from scipy import special

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    np, special, Array = _ImportedOnUse("numpy"), _ImportedOnUse("scipy.special"), Any
