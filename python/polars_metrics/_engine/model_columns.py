"""A column for each model: several names as `predicted` or `score`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import polars as pl

from polars_metrics._backends.backend import Backend
from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column, IntoColumn, is_number, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields
from polars_metrics._core.wording import as_given, option
from polars_metrics._inputs.observations import BASELINE

Predictions: TypeAlias = IntoColumn | Sequence[str]
MODEL = "key_model"
_WHOLE_FLOATS = 2.0**53
"""Below this, a Float64 holds every integer."""


def _is_selector(value: object) -> TypeGuard[pl.Expr]:
    if not isinstance(value, pl.Expr):
        return False
    return value.meta.is_column_selection() and value.meta.has_multiple_outputs()


def model_lists(
    given: Mapping[str, object], selected: Callable[[pl.Expr], list[str]], taken: Collection[str]
) -> dict[str, list[str]]:
    """For the roles that have a column for each model, those columns.

    `selected` gives a selector's columns. Those that are `taken` by another role are no models.
    """
    lists = {}
    for role, value in given.items():
        if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
            lists[role] = list(value)
        elif _is_selector(value) and len(names := selected(value)) > 1:
            lists[role] = [name for name in names if name not in taken]
    for role, names in lists.items():
        if not names or len(set(names)) < len(names):
            raise OptionError(f"{option(role)} must name one or more columns, and each only once.")
    if lists and (len(lists) < len(given) or len({len(names) for names in lists.values()}) > 1):
        raise OptionError(
            f"with a column for each model, {option('predicted')} and {option('score')} must list "
            "the same number of columns, in the same order."
        )
    return lists


@dataclass(frozen=True, eq=False)
class ModelColumns:
    wide: Backend
    """Its columns for the models are named after their role and place, as `predicted 0`."""
    names: list[str]
    dtypes: dict[str, pl.DataType]
    """For each role that has a column for each model, the dtype that they share."""
    checks: list[RowCheck]
    """That no value changes in that dtype."""

    @classmethod
    def of(cls, wide: Backend, lists: Mapping[str, list[str]], options: Options) -> "ModelColumns":
        schema = wide.schema
        dtypes = {
            role: _shared_dtype({n: schema[f"{role} {i}"] for i, n in enumerate(names)}, options)
            for role, names in lists.items()
        }
        checks = [
            RowCheck(
                pl.col(f"{role} {i}").cast(pl.Float64).abs() >= _WHOLE_FLOATS,
                f"column {name!r} holds an integer too large to be exact beside another model's "
                "floats. Give the models' columns one dtype.",
            )
            for role, names in lists.items()
            for i, name in enumerate(names)
            if dtypes[role] == pl.Float64 and schema[f"{role} {i}"].is_integer()
        ]
        return cls(wide, next(iter(lists.values())), dtypes, checks)

    def columns(self, lists: Mapping[str, list[str]]) -> dict[str, Column]:
        return {
            role: Column(pl.col(role), self.dtypes[role], _described(names))
            for role, names in lists.items()
        }

    def key_of(self, name: str) -> pl.Expr:
        """Models are counted by their place in the sorted names, which is faster than by text."""
        return pl.lit(sorted(self.names).index(name), pl.Int32)

    def name_of(self, key: pl.Expr) -> pl.Expr:
        return key.cast(pl.UInt32).cat.to(pl.Enum(sorted(self.names))).cast(pl.String)

    def _of_model(self, name: str, suffix: str = "") -> Fields:
        place = self.names.index(name)
        return {r + suffix: pl.col(f"{r} {place}").cast(dtype) for r, dtype in self.dtypes.items()}

    def stacked(self) -> Backend:
        """Each row once for each model."""
        return self.wide.stacked([{MODEL: self.key_of(n), **self._of_model(n)} for n in self.names])

    def paired(self, baseline: object, shared: Collection[str]) -> Backend:
        """Each row once for each candidate, beside the baseline. The roles `shared` are of both."""
        if baseline not in self.names or len(self.names) < 2:
            raise OptionError(
                f"{as_given('baseline', baseline)} must be one of two or more columns of models. "
                f"They are {', '.join(map(repr, self.names))}."
            )
        both = {role + BASELINE: pl.col(role) for role in shared if role not in self.dtypes}
        both |= self._of_model(str(baseline), BASELINE)
        others = [name for name in self.names if name != baseline]
        candidates = [{MODEL: self.key_of(name), **self._of_model(name)} for name in others]
        return self.wide.stacked([both]).stacked(candidates)


def _described(names: Sequence[str]) -> str:
    listed = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
    return f"column {listed}" if len(names) == 1 else f"one of the columns {listed}"


def _shared_dtype(dtypes: Mapping[str, pl.DataType], options: Options) -> pl.DataType:
    """One in which every model scores as it would alone."""
    typed = {name: dtype for name, dtype in dtypes.items() if dtype != pl.Null} or dict(dtypes)
    kinds = list(dict.fromkeys(typed.values()))
    if len(kinds) == 1:
        return kinds[0]
    if all(map(is_text, kinds)):
        return pl.String()
    if all(dtype.is_integer() or dtype == pl.Boolean for dtype in kinds):
        wide = any(dtype in (pl.UInt64, pl.Int128, pl.UInt128) for dtype in kinds)
        if options.threshold is None or pl.Boolean not in kinds:
            return pl.Int128() if wide else pl.Int64()
    # A threshold or the edge of a bin is compared at a float's own width.
    is_cut = options.threshold is not None or isinstance(options.bins, int)
    if all(map(is_number, kinds)) and not is_cut:
        return pl.Float64()
    (a, first), (b, second) = (next(p for p in typed.items() if p[1] == k) for k in kinds[:2])
    raise DtypeError(
        f"column {a!r} is {first} and column {b!r} is {second}. Give the models' columns one dtype."
    )
