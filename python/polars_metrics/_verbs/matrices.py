"""The verbs `confusion` and `per_class`."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Normalize, Options, Threshold, Unanswered
from polars_metrics._counts.classes import ClassRows
from polars_metrics._counts.lists import zero_cells
from polars_metrics._formulas.reports import (
    CLASS_REPORT,
    class_report_fields,
    matrix_fields,
    matrix_order,
)
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inputs.label_sets import is_multilabel, read_label_sets
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._verbs.cells import Labelled, drop_missing
from polars_metrics._verbs.label_intervals import with_class_bounds
from polars_metrics._verbs.multilabel import multilabel_classes
from polars_metrics._verbs.opening import By, open_table
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import Frame, Source, Table


@verb
def confusion(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    normalize: Normalize | None = None,
) -> Frame:
    """One row for each group and cell: the keys, then the fields of `confusion_matrix`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "dog", "dog"]})
    >>> pm.confusion(df, "y", "p", normalize="truth").rows()
    [('cat', 'cat', 1, 0.5), ('cat', 'dog', 1, 0.5), ('dog', 'dog', 1, 1.0)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        unanswered=unanswered,
        normalize=normalize,
    )
    table = open_table(frame, truth, predicted, by, options)
    cells = Labelled.of(table).cells(closed=True)
    counts = cells.frame
    if options.labels is not None or cells.space.dtype == pl.Boolean:
        cells = replace(cells, frame=table.shared(counts))
        cells = cells.with_zeros(zero_cells(cells.space, cells.weighted))
        sums = {name: pl.col(name).sum() for name in cells.amounts}
        counts = table.groups.also("truth", "predicted").aggregate(cells.frame, sums)
    return table.finish(
        drop_missing(counts, "truth")
        if cells.misses
        else drop_missing(counts, "truth", "predicted"),
        matrix_fields(pl.col, table.groups.window, cells.weighted, normalize),
        matrix_order(pl.col, cells.space),
    )


@verb
def per_class(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    interval: float | None = None,
) -> Frame:
    """One row for each group and class: the keys, then the fields of `class_report`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "dog", "dog"]})
    >>> pm.per_class(df, "y", "p").select("label", "support", "precision").rows()
    [('cat', 2, 1.0), ('dog', 1, 0.5)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        unanswered=unanswered,
        zero_division=zero_division,
        interval=interval,
    )
    options.refuse_lone_positive("per_class")
    table = open_table(frame, truth, predicted, by, options)
    classes, squares, space = _class_tables(table)
    fields = class_report_fields(pl.col, options.zero_division)
    report = classes.filter(ClassRows.of(pl.col, space).covered).select(
        *table.groups.keys, **fields
    )
    names = list(fields)
    if options.interval is not None:
        z = normal_quantile(options.interval)
        report = with_class_bounds(report, squares, table.groups, z, table.shared)
        ends = ("", "_low", "_high")
        names = [
            name + end for name in names for end in (ends if name in CLASS_REPORT else ends[:1])
        ]
    return table.finish(
        report, {name: pl.col(name) for name in names}, space.sort_keys(pl.col("label"))
    )


def _class_tables(table: Table) -> tuple[pl.LazyFrame, pl.LazyFrame | None, LabelSpace]:
    """The class table and, for weighted intervals, that of the squared weights."""
    wants_squares, squares = table.options.interval is not None and "weight" in table.columns, None
    if is_multilabel(table.columns):
        sets = read_label_sets(table.columns, table.options)
        if wants_squares and sets.weight is not None:
            table, again = table.passes(2)
            squares = multilabel_classes(
                again, replace(sets, weight=sets.weight**2), every_listed=True
            )
        return multilabel_classes(table, sets, every_listed=True), squares, sets.space
    cells = Labelled.of(table).cells()
    if wants_squares or table.options.labels is not None:
        cells = replace(cells, frame=table.shared(cells.frame))
    if table.options.labels is not None:
        cells = cells.with_zeros(zero_cells(cells.space, cells.weighted, diagonal=True))
    if wants_squares:
        squares = replace(
            cells, frame=cells.frame.with_columns(weight=cells.squares.fill_null(0))
        ).classes()
    return cells.classes(), squares, cells.space
