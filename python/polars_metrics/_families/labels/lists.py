"""A group's cells and classes as lists, for expressions whose classes are not known."""

import polars as pl

from polars_metrics._core.limits import require_small_matrix
from polars_metrics._core.scope import append, field, record, regroup, window_over
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.class_table import OneAgainstRest
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.unanswered import is_judged


def cell_list(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, weight: pl.Expr | None, misses: bool
) -> pl.Expr:
    """A list of `{truth, predicted, count[, weight]}` for the rows that count, in no order."""
    complete = is_judged(field("truth"), field("predicted"), misses)
    if weight is not None:
        rows = pl.struct(
            truth=truth, predicted=predicted, count=pl.lit(1, pl.Int64), weight=weight
        ).implode()
        cells = regroup(rows, ["truth", "predicted"], ["count", "weight"])
        names = ["truth", "predicted", "count", "weight"]
        return cells.list.eval(pl.struct(map(field, names)).filter(complete))
    pair, first, second = _paired(truth, predicted, dtype, misses)
    cell = pl.struct(truth=first, predicted=second, count=field("count").cast(pl.Int64))
    counted = pair.alias("pair").value_counts().implode()
    return counted.list.eval(cell).list.filter(complete)


def _paired(
    truth: pl.Expr, predicted: pl.Expr, dtype: pl.DataType, keep_nulls: bool
) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """Two labels as one value, and how to get each back from the field `pair`."""
    pair = field("pair")
    enum = isinstance(dtype, pl.Enum)
    packs = enum or (dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128))
    if keep_nulls or not packs:
        return pl.struct(a=truth, b=predicted), pair.struct.field("a"), pair.struct.field("b")
    # One integer is counted about twice as fast as a struct.
    wide, bits = (pl.Int128, 64) if dtype in (pl.Int64, pl.UInt32) else (pl.Int64, 32)
    base, half = pl.lit(2**bits, wide), pl.lit(2 ** (bits - 1), wide)
    packed = truth.to_physical().cast(wide) * base + (predicted.to_physical().cast(wide) + half)
    first, second = pair // base, pair % base - half
    if enum:
        return packed, first.cat.to(dtype), second.cat.to(dtype)
    return packed, first.cast(dtype), second.cast(dtype)


def zero_cells(space: LabelSpace, weighted: bool, *, diagonal: bool = False) -> pl.DataFrame:
    """Every cell of the matrix of `labels=` or of two Booleans, or only those on its diagonal."""
    classes = pl.Series([False, True]) if space.listed is None else space.listed
    if diagonal:
        grid = pl.DataFrame({"truth": classes, "predicted": classes})
    else:
        require_small_matrix(len(classes))
        grid = classes.to_frame("truth").join(classes.to_frame("predicted"), how="cross")
    grid = grid.with_columns(count=pl.lit(0, pl.Int64))
    return grid.with_columns(weight=0.0) if weighted else grid


def class_list(cells: pl.Expr, table: OneAgainstRest, *, every_listed: bool = False) -> pl.Expr:
    """A list with a struct for each class seen, and if asked for each class of `labels=`.

    It lacks the fields that `completed` adds.
    """
    if every_listed and table.space.listed is not None:
        cells = append(cells, zero_cells(table.space, table.weighted, diagonal=True))
    roles = [table.entry(field, pl.lit(as_truth)) for as_truth in (True, False)]
    entries = let(cells, lambda c: pl.concat_list(c.list.eval(record(r)) for r in roles))
    return regroup(entries, ["label"], [name for name in roles[0] if name != "label"])


def completed(classes: pl.Expr, table: OneAgainstRest) -> pl.Expr:
    for fields in table.completion(field, window_over([])):
        classes = classes.list.eval(pl.element().struct.with_fields(**fields))
    return classes
