"""Input columns, together with their dtype and the name that errors give them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import polars as pl

from polars_metrics._core.checks import GroupCheck, assertion
from polars_metrics._core.errors import OptionError
from polars_metrics._core.wording import advice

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
        if pl.col(column).meta.is_column():
            return pl.col(column)
        raise OptionError(
            f"{role} names the column {column!r}, but Polars reads that name as a pattern. "
            + advice(
                "Rename the column or, to match names, pass a selector.",
                "Rename the column in the file.",
            )
        )
    if isinstance(column, pl.Expr):
        return column
    mend = "Put the values in a frame and name the column."
    if role in ("cluster", "per"):
        mend = "For a key of several columns, pass pl.struct of them."
    raise OptionError(
        f"{role} must be a column name or a Polars expression, not {type(column).__name__}. {mend}"
    )


def describe(expr: pl.Expr, role: str) -> str:
    name = expr.meta.output_name(raise_if_undetermined=False)
    if expr.meta.is_column():
        return f"column {name!r}"
    return f"the {role} expression" + ("" if name in (None, "literal") else f" on {name!r}")


def with_dtypes(
    inputs: Mapping[str, pl.Expr], build: Callable[[dict[str, Column]], pl.Expr]
) -> pl.Expr:
    """Call `build` once the dtypes are known.

    Polars marks `pipe_with_dtype` as unstable, so only this file uses it.
    """
    selectors = {role for role, expr in inputs.items() if expr.meta.has_multiple_outputs()}

    def resolved(pairs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        columns = {
            role: (
                _only_column(expr, dtype, inputs[role], role)
                if role in selectors
                else Column(expr, dtype, describe(expr, role))
            )
            for role, (expr, dtype) in zip(inputs, pairs, strict=True)
        }
        exprs = length_checked(
            {role: column.expr for role, column in columns.items()},
            {role: column.name for role, column in columns.items()},
        )
        return build({role: replace(column, expr=exprs[role]) for role, column in columns.items()})

    piped = [_as_fields(e) if role in selectors else e for role, e in inputs.items()]
    return pl.pipe_with_dtype(piped, resolved)


def with_names(names: Sequence[str], build: Callable[[list[str]], pl.Expr]) -> pl.Expr:
    """Call `build` with those of these columns that the frame has, once that is known."""
    selector = pl.selectors.by_name(names, require_all=False)
    return pl.pipe_with_dtype([_as_fields(selector)], lambda pairs: build(_names_in(pairs[0][1])))


def _as_fields(selector: pl.Expr) -> pl.Expr:
    """A struct, whose dtype shows the columns that a selector stands for. It may not be empty."""
    return pl.struct(selector, pl.lit(True).alias("\1spare"))


def _names_in(dtype: pl.DataType) -> list[str]:
    assert isinstance(dtype, pl.Struct)
    return [field.name for field in dtype.fields[:-1]]


def _only_column(struct: pl.Expr, dtype: pl.DataType, selector: pl.Expr, role: str) -> Column:
    assert isinstance(dtype, pl.Struct)
    names = _names_in(dtype)
    if len(names) != 1:
        found = f"{len(names)} columns, such as {names[0]!r} and {names[1]!r}" if names else "none"
        raise OptionError(
            f"{role} must be one column, but {selector} selects {found}. "
            + advice(
                "Name one column in each call. A score for each class goes in one pl.struct().",
                "Name one column. For a score for each class, repeat --class-score.",
            )
        )
    plain = selector.meta.is_column_selection()
    name = f"column {names[0]!r}" if plain else f"the {role} expression on {names[0]!r}"
    return Column(struct.struct.field(names[0]), cast(pl.DataType, dtype.fields[0].dtype), name)


def _is_scalar(expr: pl.Expr) -> bool:
    try:
        return expr.meta.is_scalar()
    except pl.exceptions.ColumnNotFoundError:  # It needs dtypes to tell, as our own metrics do.
        return True


def has_a_value_for_each_row(expr: pl.Expr) -> bool:
    """Whether that is certain before the query runs. A single value stands for every row."""
    return _is_scalar(expr) or expr.meta.is_length_preserving()


def works_row_by_row(expr: pl.Expr) -> bool:
    """Whether each row's value certainly depends on that row alone."""
    try:
        return expr.meta.is_row_separable()
    except pl.exceptions.PolarsError:  # Polars cannot tell for SQL, a selector or a metric.
        return False


def length_checked(
    exprs: Mapping[str, pl.Expr], names: Mapping[str, str], *, every_row: bool = False
) -> dict[str, pl.Expr]:
    """The inputs, made to fail if their lengths differ, as after a filter on one side alone.

    With `every_row`, each must be as long as the frame.
    """
    lengths = {role: expr.len() for role, expr in exprs.items() if not _is_scalar(expr)}
    others = [("the frame", pl.len())] if every_row else [(names[r], n) for r, n in lengths.items()]
    checks = [
        GroupCheck(
            length != other_length,
            f"{names[role]} and {other} differ in length, as after a filter() or drop_nulls() "
            "on one side alone, so their rows cannot be paired. Filter the frame instead.",
        )
        for role, length in lengths.items()
        if not has_a_value_for_each_row(exprs[role])
        for other, other_length in others
        if other_length is not length
    ]
    # As a filter, the check runs before Polars meets the two lengths.
    return {
        role: expr.filter(assertion(checks)) if checks and role in lengths else expr
        for role, expr in exprs.items()
    }


def item_of(column: Column) -> Column:
    """The items of a List or Array column, for use inside `list.eval`."""
    assert isinstance(column.dtype, pl.List | pl.Array)
    return Column(pl.element(), cast(pl.DataType, column.dtype.inner), column.name)


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean
