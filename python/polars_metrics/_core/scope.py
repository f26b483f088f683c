"""Where counts live: in the columns of a frame, or in one list for each group.

Code that takes a `Get` and a `Window` runs in both places. Verbs pass `pl.col` and
`window_over(keys)`. Expressions pass `field` and `window_over([])`, inside `list.eval`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

import polars as pl

from polars_metrics._core.limits import require_few_groups
from polars_metrics._core.workarounds import let

Get: TypeAlias = Callable[[str], pl.Expr]
Fields: TypeAlias = dict[str, pl.Expr]


class Window(Protocol):
    def __call__(self, expr: pl.Expr, *by: pl.Expr, order_by: pl.Expr | None = None) -> pl.Expr: ...


def window_over(keys: Sequence[str]) -> Window:
    """Evaluates an aggregation or a running sum within each group."""

    def window(expr: pl.Expr, *by: pl.Expr, order_by: pl.Expr | None = None) -> pl.Expr:
        parts = [*map(pl.col, keys), *by]
        if order_by is None:
            return expr.over(parts) if parts else expr
        # An ordered window needs a partition to stay on the streaming engine: this one is constant.
        return expr.over(parts or order_by.is_null(), order_by=order_by)

    return window


def field(name: str) -> pl.Expr:
    return pl.element().struct.field(name)


def record(fields: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.struct(value.alias(name) for name, value in fields.items())


def bind(sums: Mapping[str, pl.Expr], formula: Callable[[Get], pl.Expr]) -> pl.Expr:
    """Apply a formula to a group's sums. Only the sums that it reads are computed, once each."""
    used = sorted(set(formula(pl.col).meta.root_names()) & sums.keys())
    return let(record({name: sums[name] for name in used}), lambda _: formula(field))


def defined(value: pl.Expr, fill: float | None = None) -> pl.Expr:
    """Formulas divide freely. Here a division by zero becomes null, or `fill`."""
    return (
        pl.when(value.is_finite())
        .then(value)
        .otherwise(None if fill is None or math.isnan(fill) else fill)
    )


def total(where: pl.Expr, amount: pl.Expr | None = None) -> pl.Expr:
    """The number of rows where a condition is true, or the sum of their amounts."""
    # A Boolean sum is UInt32, and wraps. Int8 is the cheapest type that is summed as Int64.
    return pl.when(where).then(pl.lit(1, pl.Int8) if amount is None else amount).otherwise(0).sum()


def row_counts(complete: pl.Expr, count: pl.Expr | None = None) -> Fields:
    return {"n": total(complete, count), "n_missing": total(~complete, count)}


def gathered(values: pl.Expr) -> pl.Expr:
    """A group's values as a list. Because it keeps no order, it stays on the streaming engine."""
    return values.implode(maintain_order=False)


def whole_rows(fields: Fields, where: pl.Expr | None = None) -> pl.Expr:
    """A group's rows as a list of structs, for a formula that needs all of each row.

    Streaming would save no memory here, and is ten times slower for structs in 100,000 groups.
    """
    rows = record(fields)
    return (rows if where is None else rows.filter(where)).implode()


def regroup(entries: pl.Expr, keys: Sequence[str], sums: Sequence[str]) -> pl.Expr:
    """A `group_by` with sums, inside each list of structs."""
    by = [field(key) for key in keys]
    summed = pl.struct(field(name).sum() for name in sums).over(by)
    first = (by[0] if len(by) == 1 else pl.struct(by)).is_first_distinct()
    return entries.list.eval(summed.struct.with_fields(by).filter(first))


def append(entries: pl.Expr, rows: pl.DataFrame, most: int) -> pl.Expr:
    """Add the same rows to each group's list of structs, unless that makes more than `most`."""

    def limited(groups: pl.Series) -> pl.Series:
        require_few_groups(len(groups), len(rows), most)
        return groups

    entries = entries.map_batches(limited, pl.self_dtype(), is_elementwise=True)
    return pl.concat_list(entries, pl.lit(rows.to_struct().implode()).first())


def sorted_by(entries: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
    """Sort each list of structs."""
    return entries.list.eval(pl.element().sort_by(keys))
