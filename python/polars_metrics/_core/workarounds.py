"""Tricks against Polars' optimizer. A test of each shows that it is still needed."""

from collections.abc import Callable

import polars as pl

IS_BEFORE_POLARS_2_2 = pl.__version__.startswith(("2.0.", "2.1."))


def let(value: pl.Expr, body: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """Compute `value` once, however often `body` names it.

    An eager query computes a repeated subexpression each time. A list of one element binds the
    value instead, and unlike `struct.with_fields` it still streams.
    """
    return pl.list(value).list.eval(body(pl.element())).list.first()


def exact_quotient(dividend: pl.Expr, divisor: int | pl.Expr) -> pl.Expr:
    """Polars divides by a constant through its reciprocal, which makes 3 / 10 miss 0.3."""
    return dividend.cast(pl.Float64) / (dividend * 0 + divisor)


def filter_counted(cells: pl.LazyFrame, condition: pl.Expr) -> pl.LazyFrame:
    """Filter cells by their dimensions, after the counting.

    Polars would move a plain filter ahead of the group-by, and so keep rows from its checks.
    It cannot move a condition that names the count.
    """
    return cells.filter(pl.when(condition).then("count").is_not_null())
