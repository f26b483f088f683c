"""A group's cells as a list of `{truth, predicted, count[, weight]}`, in no order.

The streaming engine cannot count values within a group, but it can sum them and gather them.
So the labels 0 and 1 are summed, and any other row is gathered in a few bytes, to be counted at
the end. Polars gathers once for all the expressions of a query, but counts once for each.
"""

from collections.abc import Callable

import polars as pl

from polars_metrics._core.scope import Get, bind, field, gathered, record, regroup
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.binary import BINARY_CELLS, expression_sums
from polars_metrics._inputs.unanswered import is_judged

_SIDES = ["truth", "predicted"]
_SEARCHED = 16
"""The right answers of the classes below this are counted by a search for each class."""
_WEIGHT_SPAN = pl.lit(2**64, pl.UInt128)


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
    labels = (field(side).cat.to(coded).cast(dtype) for side in _SIDES)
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
    amounts = ["count", "weight"] if weighted else ["count"]
    return regroup(cells, _SIDES, amounts).list.eval(pl.struct(map(field, _SIDES + amounts)))


def _integer_cells(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, weight: pl.Expr | None, misses: bool
) -> pl.Expr:
    # Both labels are 0 or 1 exactly if their bitwise or is.
    is_other = ~(truth | predicted).is_between(0, 1)
    if misses:
        is_other = is_other.fill_null(truth.is_not_null())

    def cells_of(form: pl.Expr, count: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        # Polars skips a `then` that no row of a batch needs, so a form that is unused costs little.
        rows = gathered(pl.when(is_other).then(form).drop_nulls())
        return let(rows, lambda x: pl.when(x.list.len() > 0).then(count(x)).otherwise([]))

    # A row takes the smallest form that fits it: one byte, four bytes, or both labels whole.
    is_small = truth.is_between(-(2**15), 2**15 - 1) & predicted.is_between(-(2**15), 2**15 - 1)
    large = pl.when(~is_small.fill_null(False)).then(_whole(truth, predicted, weight))
    parts = [with_rows(four_cells(truth, predicted, dtype, weight))]
    if weight is None:
        is_tiny = (truth == predicted) & truth.is_between(0, _SEARCHED - 1)
        tiny = pl.when(is_tiny).then(truth.cast(pl.UInt8, wrap_numerical=True))
        parts.append(cells_of(tiny, lambda rows: _searched(rows, dtype)))
        is_small &= ~is_tiny
    first, second = (label.cast(pl.UInt16, wrap_numerical=True) for label in (truth, predicted))
    small = pl.when(is_small).then(_with_weight(first.cast(pl.UInt32) * 2**16 + second, weight))
    halves = [half.cast(pl.Int16, wrap_numerical=True).cast(dtype) for half in _halves(16)]
    return pl.concat_list(
        *parts,
        cells_of(small, lambda rows: _counted(rows, halves, weight is not None)),
        cells_of(large, lambda rows: _counted_whole(rows, weight is not None)),
    )


def _text_cells(
    truth: pl.Expr, predicted: pl.Expr, weight: pl.Expr | None, misses: bool
) -> pl.Expr:
    """The cells of the codes of text. They are named once, since each mention hashes the text."""
    no_answer = 2**32 - 1  # No category has this code.
    pairs = _with_weight(truth.cast(pl.UInt64) * 2**32 + predicted.fill_null(no_answer), weight)
    codes = [pl.when(half != no_answer).then(half).cast(pl.UInt32) for half in _halves(32)]
    cells = _counted(gathered(pairs), codes, weight is not None)
    return cells.list.filter(is_judged(field("truth"), field("predicted"), misses))


def _with_weight(pair: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    """The pair, with the bits of any weight below it. Polars is slow to gather a struct."""
    if weight is None:
        return pair
    return pair.cast(pl.UInt128) * _WEIGHT_SPAN + weight.reinterpret(dtype=pl.UInt64)


def _halves(bits: int) -> tuple[pl.Expr, pl.Expr]:
    """The two labels of so many bits each that the field `pair` holds."""
    return field("pair") // 2**bits, field("pair") % 2**bits


def _counted(pairs: pl.Expr, labels: list[pl.Expr], weighted: bool) -> pl.Expr:
    """The cells of a list from `_with_weight`. The two `labels` read the field `pair`."""
    if weighted:
        rows = pl.struct(
            pair=(pl.element() // _WEIGHT_SPAN).cast(pl.UInt64),
            count=pl.lit(1, pl.Int64),
            weight=pl.element().cast(pl.UInt64, wrap_numerical=True).reinterpret(dtype=pl.Float64),
        )
        counted = regroup(pairs.list.eval(rows), ["pair"], ["count", "weight"])
    else:
        counted = pairs.list.eval(pl.element().alias("pair").value_counts())
    cell = {"truth": labels[0], "predicted": labels[1], "count": field("count").cast(pl.Int64)}
    return counted.list.eval(record(cell | ({"weight": field("weight")} if weighted else {})))


def _searched(right_answers: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The cells of a list of bytes. To search it for each class is far quicker than to hash it."""

    def cell(label: int) -> pl.Expr:
        count = right_answers.list.eval(pl.element() == label).list.sum().cast(pl.Int64)
        return pl.struct(truth=pl.lit(label, dtype), predicted=pl.lit(label, dtype), count=count)

    return with_rows(pl.list(cell(label) for label in range(2, _SEARCHED)))


def _whole(truth: pl.Expr, predicted: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    row = {"truth": truth, "predicted": predicted}
    return record(row if weight is None else row | {"weight": weight})


def _counted_whole(rows: pl.Expr, weighted: bool) -> pl.Expr:
    """The cells of a list from `_whole`."""
    if not weighted:
        return _counted(rows, [field("pair").struct[side] for side in _SIDES], weighted)
    cells = rows.list.eval(pl.element().struct.with_fields(count=pl.lit(1, pl.Int64)))
    return merged(cells, weighted)
