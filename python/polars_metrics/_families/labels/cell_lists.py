"""A group's cells as a list of `{truth, predicted, count[, weight]}`, in no order.

The streaming engine cannot count the values within a group, but it can sum them and gather them,
and it gathers a narrow integer several times as fast as a struct. So a row of integers takes the
first of these forms that holds it:

1. The labels 0 and 1 are summed.
2. A right answer of one of the first few classes is gathered as one byte, unless it has a weight.
3. Two labels of 16 bits are gathered as one integer.
4. Any others are gathered as a struct.
"""

from collections.abc import Callable

import polars as pl

from polars_metrics._core.packing import packed, unpacked
from polars_metrics._core.scope import Get, bind, field, gathered, record, regroup
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.binary import BINARY_CELLS, Amounts, binary_sums
from polars_metrics._inputs.unanswered import is_judged

_SIDES = ["truth", "predicted"]
_FEW_CLASSES = 16
_AMOUNT_DTYPES: dict[str, type[pl.DataType]] = {"count": pl.Int64, "weight": pl.Float64}


def cell_list(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, amounts: Amounts, misses: bool
) -> pl.Expr:
    """The cells that have rows."""
    if dtype.is_integer():
        return _integer_cells(truth, predicted, dtype, amounts, misses)
    if dtype == pl.Boolean:
        cells = cell_list(truth.cast(pl.Int8), predicted.cast(pl.Int8), pl.Int8(), amounts, misses)
        return _relabelled(cells, lambda code: code.cast(pl.Boolean))
    if isinstance(dtype, pl.Enum):
        physical = pl.Series(dtype=dtype).to_physical().dtype
        cells = cell_list(truth.to_physical(), predicted.to_physical(), physical, amounts, misses)
        return _relabelled(cells, lambda code: code.cat.to(dtype))
    return _text_cells(truth, predicted, amounts, misses)


def four_cells(truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, amounts: Amounts) -> pl.Expr:
    """The cells of false and true, or of 0 and 1, in order and even if they have no rows."""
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

    return bind(binary_sums(truth, predicted, amounts, integers=dtype.is_integer()), cells)


def with_rows(cells: pl.Expr) -> pl.Expr:
    return cells.list.filter(field("count") > 0)


def merged(cells: pl.Expr, weighted: bool) -> pl.Expr:
    """Add up the cells that have the same two labels."""
    amounts = ["count", "weight"] if weighted else ["count"]
    return regroup(cells, _SIDES, amounts).list.eval(pl.struct(map(field, _SIDES + amounts)))


def _integer_cells(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, amounts: Amounts, misses: bool
) -> pl.Expr:
    # Both labels are 0 or 1 exactly if their bitwise or is.
    is_other = ~(truth | predicted).is_between(0, 1)
    if misses:
        is_other = is_other.fill_null(truth.is_not_null())
    parts = [with_rows(four_cells(truth, predicted, dtype, amounts))]

    fits = truth.is_between(-(2**15), 2**15 - 1) & predicted.is_between(-(2**15), 2**15 - 1)
    whole = pl.when(~fits.fill_null(False)).then(pl.struct(truth=truth, predicted=predicted))
    if all(amount is None for amount in amounts.values()):
        is_byte = (truth == predicted) & truth.is_between(0, _FEW_CLASSES - 1)
        byte = pl.when(is_byte).then(truth.cast(pl.UInt8, wrap_numerical=True))
        parts.append(_right_answers(_gathered(byte, is_other), dtype))
        fits &= ~is_byte

    first, second = (label.cast(pl.UInt16, wrap_numerical=True) for label in (truth, predicted))
    packed = pl.when(fits).then(first.cast(pl.UInt32) * 2**16 + second)
    halves = [half.cast(pl.Int16, wrap_numerical=True).cast(dtype) for half in _halves(16)]
    parts.append(_counted(packed, halves, amounts, is_other))

    sides = [field("pair").struct[side] for side in _SIDES]
    return pl.concat_list(*parts, _counted(whole, sides, amounts, is_other, is_packed=False))


def _text_cells(truth: pl.Expr, predicted: pl.Expr, amounts: Amounts, misses: bool) -> pl.Expr:
    """Every row is packed. Each label is named once, since each mention hashes its text."""
    # Categories of our own, so that those of the user's columns gain no entry.
    coded = pl.Categorical(pl.Categories("labels", "polars_metrics"))
    first, second = (label.cast(coded).to_physical() for label in (truth, predicted))
    no_answer = 2**32 - 1  # No category has this code.
    packed = first.cast(pl.UInt64) * 2**32 + second.fill_null(no_answer)
    halves = [pl.when(half != no_answer).then(half).cast(pl.UInt32) for half in _halves(32)]
    cells = _counted(packed, [half.cat.to(coded).cast(pl.String) for half in halves], amounts)
    return cells.list.filter(is_judged(field("truth"), field("predicted"), misses))


def _halves(bits: int) -> tuple[pl.Expr, pl.Expr]:
    """The two labels of so many bits each that the field `pair` holds."""
    return field("pair") // 2**bits, field("pair") % 2**bits


def _gathered(rows: pl.Expr, where: pl.Expr | None) -> pl.Expr:
    # Polars skips a `then` that no row of a batch needs, so a form that is unused costs little.
    return gathered(rows if where is None else pl.when(where).then(rows).drop_nulls())


def _right_answers(labels: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The cells of a list of bytes. To search it for each class is far quicker than to hash it."""

    def cell(labels: pl.Expr, label: int) -> pl.Expr:
        count = labels.list.eval(pl.element() == label).list.sum().cast(pl.Int64)
        return pl.struct(truth=pl.lit(label, dtype), predicted=pl.lit(label, dtype), count=count)

    def cells(labels: pl.Expr) -> pl.Expr:
        found = pl.list(cell(labels, label) for label in range(2, _FEW_CLASSES))
        return pl.when(labels.list.len() > 0).then(with_rows(found)).otherwise([])

    return let(labels, cells)


def _counted(
    pair: pl.Expr,
    labels: list[pl.Expr],
    amounts: Amounts,
    where: pl.Expr | None = None,
    *,
    is_packed: bool = True,
) -> pl.Expr:
    """Gather the pairs that are not null, and count them. The `labels` read the field `pair`."""
    given = {name: amount for name, amount in amounts.items() if amount is not None}
    one = pl.lit(1, pl.Int64)
    if not given:
        counted = _gathered(pair, where).list.eval(pl.element().alias("pair").value_counts())
    elif is_packed and len(given) == 1:
        (name,) = given
        bits = packed(pair.cast(pl.UInt64), given[name])
        own_pair, amount = unpacked(pl.element(), pl.UInt64, _AMOUNT_DTYPES[name])
        row = record({"pair": own_pair, "count": one} | {name: amount})
        counted = regroup(_gathered(bits, where).list.eval(row), ["pair"], list(amounts))
    else:
        row = record({"pair": pair} | {n: one if a is None else a for n, a in amounts.items()})
        rows = _gathered(pl.when(pair.is_not_null()).then(row), where)
        counted = regroup(rows, ["pair"], list(amounts))
    cell = dict(zip(_SIDES, labels, strict=True)) | {name: field(name) for name in amounts}
    return counted.list.eval(record(cell | {"count": field("count").cast(pl.Int64)}))


def _relabelled(cells: pl.Expr, label_of: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    return cells.list.eval(pl.element().struct.with_fields(label_of(field(s)) for s in _SIDES))
