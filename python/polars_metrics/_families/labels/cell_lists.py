"""A group's cells as a list of `{truth, predicted, count[, weight]}`, in no order.

The streaming engine cannot count values within a group, but it can sum them and gather them.
So the labels 0 and 1 are summed, and any other row is gathered in a few bytes, to be counted at
the end. Polars gathers once for all the expressions of a query, but counts once for each.
"""

import polars as pl

from polars_metrics._core.scope import Get, bind, field, gathered, regroup
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.binary import BINARY_CELLS, expression_sums
from polars_metrics._inputs.unanswered import is_judged

_SEARCHED = 16
"""The right answers of the classes below this are counted by a search for each class."""


def cell_list(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, weight: pl.Expr | None, misses: bool
) -> pl.Expr:
    """The cells that have rows, for labels that are integers or text."""
    if dtype.is_integer():
        return _integer_cells(truth, predicted, dtype, weight, misses)
    # Text gets categories of its own, so that those of the user's columns gain no entry.
    is_enum = isinstance(dtype, pl.Enum)
    coded = dtype if is_enum else pl.Categorical(pl.Categories("labels", "polars_metrics"))
    codes = [label.cast(coded).to_physical() for label in (truth, predicted)]
    if is_enum:
        physical = pl.Series(dtype=dtype).to_physical().dtype
        cells = _integer_cells(codes[0], codes[1], physical, weight, misses)
    else:
        cells = _text_cells(codes[0], codes[1], weight, misses)
    labels = (field(side).cat.to(coded).cast(dtype) for side in ("truth", "predicted"))
    return cells.list.eval(pl.element().struct.with_fields(labels))


def four_cells(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, weight: pl.Expr | None
) -> pl.Expr:
    """The cells of false and true, or of 0 and 1, in order and even if they have no rows."""
    amounts = ["count"] if weight is None else ["count", "weight"]
    in_order = sorted(BINARY_CELLS.items(), key=lambda cell: cell[1])

    def cells(get: Get) -> pl.Expr:
        return pl.list(
            pl.struct(
                pl.lit(is_true).cast(dtype).alias("truth"),
                pl.lit(is_predicted).cast(dtype).alias("predicted"),
                *(get(f"{name}_{cell}").alias(name) for name in amounts),
            )
            for cell, (is_true, is_predicted) in in_order
        )

    return bind(expression_sums(truth, predicted, dtype, weight), cells)


def with_rows(cells: pl.Expr) -> pl.Expr:
    return cells.list.filter(field("count") > 0)


def merged(cells: pl.Expr, weighted: bool) -> pl.Expr:
    """Add up the cells that have the same two labels."""
    sides, amounts = ["truth", "predicted"], ["count", "weight"] if weighted else ["count"]
    return regroup(cells, sides, amounts).list.eval(pl.struct(map(field, sides + amounts)))


def _integer_cells(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, weight: pl.Expr | None, misses: bool
) -> pl.Expr:
    # Both labels are 0 or 1 exactly if their bitwise or is.
    is_other = ~(truth | predicted).is_between(0, 1)
    if misses:
        is_other = is_other.fill_null(truth.is_not_null())

    def others(value: pl.Expr) -> pl.Expr:
        # Unlike `filter`, this does not compute the value for a batch that has only 0 and 1.
        return gathered(pl.when(is_other).then(value).drop_nulls())

    if weight is not None:
        parts = [_weighted_cells(others(_row(truth, predicted, weight)))]
    else:
        # A row takes the smallest form that fits it: one byte, four bytes, or both labels whole.
        is_tiny = (truth == predicted) & truth.is_between(0, _SEARCHED - 1)
        is_small = truth.is_between(-(2**15), 2**15 - 1) & predicted.is_between(-(2**15), 2**15 - 1)
        first, second = (x.cast(pl.UInt16, wrap_numerical=True) for x in (truth, predicted))
        tiny = pl.when(is_tiny).then(truth.cast(pl.UInt8, wrap_numerical=True))
        small = pl.when(is_small & ~is_tiny).then(first.cast(pl.UInt32) * 2**16 + second)
        large = pl.when(~is_small.fill_null(False)).then(pl.struct(a=truth, b=predicted))
        halves = [half.cast(pl.Int16, wrap_numerical=True).cast(dtype) for half in _halves(16)]
        parts = [
            _searched(others(tiny), dtype),
            _counted(others(small), *halves),
            _counted(others(large), *map(field("pair").struct.field, "ab")),
        ]
    return with_rows(pl.concat_list(four_cells(truth, predicted, dtype, weight), *parts))


def _text_cells(
    truth: pl.Expr, predicted: pl.Expr, weight: pl.Expr | None, misses: bool
) -> pl.Expr:
    """The cells of the codes of text. They are named once, since each mention hashes the text."""
    if weight is not None:
        cells = _weighted_cells(gathered(_row(truth, predicted, weight)))
    else:
        no_answer = 2**32 - 1  # No category has this code.
        pairs = truth.cast(pl.UInt64) * 2**32 + predicted.fill_null(no_answer)
        codes = (pl.when(half != no_answer).then(half).cast(pl.UInt32) for half in _halves(32))
        cells = _counted(gathered(pairs), *codes)
    return cells.list.filter(is_judged(field("truth"), field("predicted"), misses))


def _halves(bits: int) -> tuple[pl.Expr, pl.Expr]:
    """The two labels of so many bits each that the field `pair` holds."""
    return field("pair") // 2**bits, field("pair") % 2**bits


def _counted(pairs: pl.Expr, truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """The cells of a list of pairs. `truth` and `predicted` read the field `pair`."""
    counted = pairs.list.eval(pl.element().alias("pair").value_counts())
    count = field("count").cast(pl.Int64)
    return counted.list.eval(pl.struct(truth=truth, predicted=predicted, count=count))


def _searched(right_answers: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The cells of a list of bytes. To search it for each class is far quicker than to hash it."""

    def cell(answers: pl.Expr, label: int) -> pl.Expr:
        count = answers.list.eval(pl.element() == label).list.sum().cast(pl.Int64)
        return pl.struct(truth=pl.lit(label, dtype), predicted=pl.lit(label, dtype), count=count)

    return let(right_answers, lambda x: pl.list(cell(x, label) for label in range(2, _SEARCHED)))


def _row(truth: pl.Expr, predicted: pl.Expr, weight: pl.Expr) -> pl.Expr:
    return pl.struct(truth=truth, predicted=predicted, weight=weight)


def _weighted_cells(rows: pl.Expr) -> pl.Expr:
    cells = rows.list.eval(pl.element().struct.with_fields(count=pl.lit(1, pl.Int64)))
    return merged(cells, weighted=True)
