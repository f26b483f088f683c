"""`totals=`: the rows for every way of leaving some keys out, as SQL's CUBE gives them."""

from collections.abc import Sequence
from itertools import product
from typing import TypeVar

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.limits import MOST_TOTALS
from polars_metrics._core.wording import advice, option

F = TypeVar("F", pl.DataFrame, pl.LazyFrame)
Totals = str | Sequence[str] | None


def flag_of(key: str) -> str:
    """Our name for the column that says whether a key was left out."""
    return f"{key} total"


def keys_named(totals: Totals, names: dict[str, str]) -> tuple[str, ...]:
    """Our names of the keys that `totals` names. `names` has the user's name for each key."""
    if totals is None:
        return ()
    named = list(totals) if isinstance(totals, list | tuple) else [totals]
    for name in named or [totals]:
        if not isinstance(name, str) or name not in names.values():
            keys = ", ".join(map(repr, names.values())) or "none"
            raise OptionError(
                f"{option('totals')} has {name!r}, but must name keys of {option('by')}. "
                f"The keys are: {keys}."
                + advice(" A key that is an expression goes by its output name.", "")
            )
    if len(set(named)) > MOST_TOTALS:
        raise OptionError(f"{option('totals')} names more than the limit of {MOST_TOTALS} keys.")
    return tuple(key for key, name in names.items() if name in named)


def at_every_level(frame: F, keys: Sequence[str]) -> F:
    """A copy of the frame for each level. There a key that is left out is null, and flagged."""
    schema = frame.collect_schema()

    def level(left_out: Sequence[bool]) -> F:
        pairs = list(zip(keys, left_out, strict=True))
        nulls = {key: pl.lit(None, schema[key]) for key, is_out in pairs if is_out}
        return frame.with_columns(**nulls, **{flag_of(key): is_out for key, is_out in pairs})

    return pl.concat(map(level, product((False, True), repeat=len(keys))))
