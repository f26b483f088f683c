"""From a group's list of cells to its list of classes, for expressions."""

import polars as pl

from polars_metrics._core.limits import MOST_CLASS_ROWS, require_small_matrix
from polars_metrics._core.scope import append, field, record, regroup, window_over
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.class_table import OneAgainstRest
from polars_metrics._inputs.labels import LabelSpace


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
        zeros = zero_cells(table.space, table.weighted, diagonal=True)
        cells = append(cells, zeros, MOST_CLASS_ROWS)
    roles = [table.entry(field, pl.lit(as_truth)) for as_truth in (True, False)]
    # A right answer adds nothing as a prediction, and to leave it out saves time.
    wrong = field("truth").ne_missing(field("predicted"))

    def both_roles(cells: pl.Expr) -> pl.Expr:
        as_predicted = cells.list.filter(wrong).list.eval(record(roles[1]))
        return pl.concat_list(cells.list.eval(record(roles[0])), as_predicted)

    entries = let(cells, both_roles)
    return regroup(entries, ["label"], [name for name in roles[0] if name != "label"])


def completed(classes: pl.Expr, table: OneAgainstRest) -> pl.Expr:
    for fields in table.completion(field, window_over([])):
        classes = classes.list.eval(pl.element().struct.with_fields(**fields))
    return classes
