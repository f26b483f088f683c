"""Input columns, together with their dtype and the name that errors give them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, cast

import polars as pl

from polars_metrics._errors import OptionError

IntoColumn: TypeAlias = str | pl.Expr


@dataclass(frozen=True, eq=False)
class Column:
    expr: pl.Expr
    dtype: pl.DataType
    name: str
    """How messages refer to it, such as ``column 'y'``."""
    decided: bool = False
    """True means "positive" already, so `positive=` is not applied to it."""


def to_expr(column: object, role: str) -> pl.Expr:
    if isinstance(column, str):
        return pl.col(column)
    if isinstance(column, pl.Expr):
        return column
    raise OptionError(
        f"{role} must be a column name or a Polars expression, not {type(column).__name__}. "
        "Put the values in a frame and name the column."
    )


def describe(expr: pl.Expr, role: str) -> str:
    name = expr.meta.output_name(raise_if_undetermined=False)
    if expr.meta.is_column():
        return f"column {name!r}"
    return f"the {role} expression" + ("" if name in (None, "literal") else f" on {name!r}")


def with_dtypes(
    inputs: Mapping[str, pl.Expr], build: Callable[[dict[str, Column]], pl.Expr]
) -> pl.Expr:
    """Call `build` once the dtypes are known. What it returns is a native plan."""

    def resolved(pairs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        return build(
            {
                role: Column(expr, dtype, describe(expr, role))
                for role, (expr, dtype) in zip(inputs, pairs, strict=True)
            }
        )

    # The one use of this function, which Polars marks as unstable.
    return pl.pipe_with_dtype(list(inputs.values()), resolved)


def item_of(column: Column) -> Column:
    """The items of a List or Array column, for use inside `list.eval`."""
    assert isinstance(column.dtype, pl.List | pl.Array)
    return Column(pl.element(), cast(pl.DataType, column.dtype.inner), column.name)


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean
