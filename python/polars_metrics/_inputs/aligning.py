"""Makes a verb read each input as an expression inside `agg` would read it."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_metrics._core.columns import (
    Column,
    describe,
    has_a_value_for_each_row,
    length_checked,
    with_dtypes,
    works_row_by_row,
)


def as_in_agg(
    frame: pl.LazyFrame, inputs: Mapping[str, pl.Expr], by: Sequence[pl.Expr], *, keyed: bool
) -> dict[str, pl.Expr]:
    """`keyed` says that other columns are read beside the inputs, which must then keep each row."""
    exprs = {role: _selected(frame, role, expr, by) for role, expr in inputs.items()}
    if "threshold" in exprs and "predicted" in exprs:
        exprs |= _at_one_width(frame, exprs["predicted"], exprs["threshold"])
    names = {role: describe(expr, role) for role, expr in inputs.items()}
    if not keyed:
        return length_checked(exprs, names)
    aligned = {}
    for role, expr in exprs.items():
        checked = length_checked({role: expr}, names, every_row=True)[role]
        # A literal Series stands for a column of the whole frame, and so has no groups.
        aligned[role] = checked if _is_literal(expr) else in_group(checked, by)
    return aligned


def in_group(expr: pl.Expr, by: Sequence[pl.Expr]) -> pl.Expr:
    """An input such as a median sees its own group alone."""
    if not by or _is_literal(expr) or expr.meta.is_column_selection(allow_aliasing=True):
        return expr
    return expr if works_row_by_row(expr) and has_a_value_for_each_row(expr) else expr.over(by)


def _is_literal(expr: pl.Expr) -> bool:
    return expr.meta.is_literal(allow_aliasing=True)


def _selected(frame: pl.LazyFrame, role: str, expr: pl.Expr, by: Sequence[pl.Expr]) -> pl.Expr:
    """The one column that a selector stands for. Inside `agg`, most selectors skip the keys."""
    if not expr.meta.has_multiple_outputs():
        return expr
    found = []

    def keep(columns: dict[str, Column]) -> pl.Expr:
        found.append(columns[role].expr)
        return columns[role].expr

    probe = with_dtypes({role: expr}, keep).alias("\1probe")
    (frame.group_by(by).agg(probe) if by else frame.select(probe)).collect_schema()
    return found[0]


def _at_one_width(frame: pl.LazyFrame, score: pl.Expr, threshold: pl.Expr) -> dict[str, pl.Expr]:
    """A number without a dtype, as in `pl.lit(0.7)`, takes the width of the float that it meets.

    Stored in a column of its own it would become Float64, and a Float32 0.7 would fall below it.
    """
    exprs = {"predicted": score, "threshold": threshold}
    dtypes = frame.select(**exprs).collect_schema()
    if not all(dtype.is_float() or dtype.is_integer() for dtype in dtypes.values()):
        return {}
    common = frame.select(pl.coalesce(score, threshold)).collect_schema().dtypes()[0]
    if common not in (pl.Float16, pl.Float32):
        return {}
    return {
        role: expr.cast(common)
        for role, expr in exprs.items()
        if dtypes[role] == pl.Float64 or (role == "threshold" and dtypes[role].is_integer())
    }
