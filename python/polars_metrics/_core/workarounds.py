"""Tricks against Polars' optimizer. A test of each shows that it is still needed."""

from collections.abc import Callable, Sequence

import polars as pl


def let(value: pl.Expr, body: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """Compute `value` once, however often `body` names it.

    An eager query computes a repeated subexpression each time. A list of one element binds the
    value instead, and unlike `struct.with_fields` it still streams.
    """
    return pl.list(value).list.eval(body(pl.element())).list.first()


def once_for_each_group(value: pl.Expr) -> pl.Expr:
    """Finish an aggregation before it is copied to the rows of its group.

    The streaming engine would copy the sums and lists that it is made of, and finish it in every
    row. With a list of the group's rows, that takes their square in time and memory.
    """
    # In `over`, this condition makes Polars evaluate the groups as `agg` does. `agg` still streams.
    value = pl.when(pl.lit(True).first()).then(value)
    # In `with_columns` and `filter`, it computes a struct whole before `with_fields`.
    return pl.struct(value=value).struct.with_fields().struct.field("value")


def exact_quotient(dividend: pl.Expr, divisor: int | pl.Expr) -> pl.Expr:
    """Polars divides by a constant through its reciprocal, which makes 3 / 10 miss 0.3."""
    return dividend.cast(pl.Float64) / (dividend * 0 + divisor)


def balanced(combine: Callable[[pl.Expr, pl.Expr], pl.Expr], parts: Sequence[pl.Expr]) -> pl.Expr:
    """As `reduce`, but as a shallow tree. A chain of hundreds of steps is too deep to walk."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return combine(balanced(combine, parts[:middle]), balanced(combine, parts[middle:]))
