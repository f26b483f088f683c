"""Finds the columns that a call names among those that a frame has."""

import difflib
from collections.abc import Iterable, Sequence

import polars as pl

from polars_metrics._core.errors import OptionError


def require_columns(present: Sequence[str], named: Iterable[str]) -> None:
    for name in named:
        if present.count(name) > 1:
            raise OptionError(f"there are two columns named {name!r}. Rename one.")
        if name not in present:
            folded = {other.casefold(): other for other in present}
            nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
            hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
            listed = ", ".join(map(repr, present[:20]))
            if len(present) > 20:
                listed += ", ..."
            raise pl.exceptions.ColumnNotFoundError(
                f"there is no column {name!r}.{hint} The columns are {listed}."
            )
