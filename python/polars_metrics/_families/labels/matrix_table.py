"""The confusion matrix as a table of cells, for expressions and verbs alike."""

import polars as pl

from polars_metrics._core.limits import MOST_CELLS
from polars_metrics._core.options import Normalize
from polars_metrics._core.scope import Fields, Get, Window, defined, record
from polars_metrics._families.labels.binary import mass_name
from polars_metrics._families.labels.cells import PREDICTED, TRUTH, Cells
from polars_metrics._families.labels.lists import zero_cells
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.unanswered import is_judged


def matrix_order(cell: Get, space: LabelSpace) -> list[pl.Expr]:
    """What to sort cells by. Within a true class, the cell of the unanswered rows comes last."""
    truth, predicted = cell("truth"), cell("predicted")
    return [*space.sort_keys(truth), predicted.is_null(), *space.sort_keys(predicted)]


def matrix_fields(cell: Get, window: Window, weighted: bool, normalize: Normalize | None) -> Fields:
    names = ["truth", "predicted", "count", *(["weight"] if weighted else [])]
    fields = {name: cell(name) for name in names}
    if normalize is not None:
        mass = cell(mass_name(weighted))
        within = [] if normalize == "all" else [cell(normalize)]
        fields["share"] = defined(mass / window(mass.sum(), *within))
    return fields


def matrix_cells(cells: Cells) -> pl.DataFrame:
    """One row for each group and pair of labels. Booleans and `labels=` have every pair."""
    is_full = cells.space.listed is not None or cells.space.dtype == pl.Boolean
    if is_full:
        cells = cells.with_zeros(zero_cells(cells.space, cells.weighted), MOST_CELLS)
    counts = cells.frame.filter(is_judged(TRUTH, PREDICTED, cells.misses))
    sums = {name: pl.col(name).sum() for name in cells.amounts}
    return cells.groups.also("truth", "predicted").aggregate(counts, sums)


def matrix_lists(cells: Cells) -> pl.Series:
    """Each of the sorted groups' cells, as `confusion_matrix` gives them."""
    groups, table = cells.groups, matrix_cells(cells).sort(matrix_order(pl.col, cells.space))
    cell = record(matrix_fields(pl.col, groups.window, cells.weighted, None))
    lists = groups.aggregate(table, {"cells": cell.implode()})
    return groups.join(cells.numbered[0], lists)["cells"].fill_null([])
