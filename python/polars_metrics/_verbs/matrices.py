"""The verbs `confusion`, `per_class` and `tally`."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from polars_metrics._counts.lists import zero_cells
from polars_metrics._formulas.reports import class_report_fields, matrix_fields
from polars_metrics._inputs.columns import IntoColumn
from polars_metrics._inputs.options import Label, Normalize, Options, Threshold
from polars_metrics._verbs.cells import PREDICTED, TRUTH, Labelled, drop_missing
from polars_metrics._verbs.signature import verb
from polars_metrics._verbs.table import By, Frame, open_table


@verb
def confusion(
    frame: Frame,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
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
        positive=positive, threshold=threshold, labels=labels, weight=weight, normalize=normalize
    )
    table = open_table(frame, truth, predicted, by, options)
    cells = Labelled.of(table).cells(closed=True)
    counts = cells.frame
    if options.labels is not None or cells.classing.dtype == pl.Boolean:
        cells = replace(cells, frame=table.shared(counts))
        cells = cells.with_zeros(zero_cells(cells.classing, cells.weighted))
        sums = {name: pl.col(name).sum() for name in cells.amounts}
        counts = table.groups.also("truth", "predicted").aggregate(cells.frame, sums)
    return table.finish(
        drop_missing(counts, "truth", "predicted"),
        matrix_fields(pl.col, table.groups.window, cells.weighted, normalize),
        cells.classing.sort_keys(TRUTH, PREDICTED),
    )


@verb
def per_class(
    frame: Frame,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    zero_division: float | None = None,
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
        zero_division=zero_division,
    )
    options.refuse_lone_positive("per_class")
    table = open_table(frame, truth, predicted, by, options)
    cells, label = Labelled.of(table).cells(), pl.col("label")
    covered = label.is_not_null()
    if options.labels is not None:
        cells = replace(cells, frame=table.shared(cells.frame))
        cells = cells.with_zeros(zero_cells(cells.classing, cells.weighted, diagonal=True))
        covered = cells.classing.is_listed(label)
    return table.finish(
        cells.classes().filter(covered),
        class_report_fields(pl.col, options.zero_division),
        cells.classing.sort_keys(label),
    )


@verb
def tally(
    frame: Frame,
    truth: IntoColumn | None = None,
    predicted: IntoColumn | None = None,
    *,
    by: By = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    weight: IntoColumn | None = None,
) -> Frame:
    """The stored form: one row for each group and cell, missing ones included.

    The columns are the keys, `truth`, `predicted` and `count`; with weights also `weight` and
    `weight_sq`. Concatenating tallies merges them, and every label verb reads one in place of
    rows. With `positive=` the labels are true and false, and a `positive` column records it.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1], "p": [1, 1, None]})
    >>> counts = pm.tally(df, "y", "p")
    >>> counts.rows()
    [(1, None, 1), (1, 1, 2)]
    >>> pm.evaluate(pl.concat([counts, counts]), metrics=["recall"]).rows()
    [(4, 2, 1.0)]
    """
    options = Options.of(positive=positive, threshold=threshold, weight=weight)
    table = open_table(frame, truth, predicted, by, options)
    labelled = Labelled.of(table)
    if "positive" in table.columns:
        labelled = replace(labelled, groups=table.groups.also("positive"))
    cells = labelled.cells()
    columns = {name: pl.col(name) for name in ("truth", "predicted", *cells.amounts)}
    if "positive" in table.columns:
        columns["positive"] = pl.col("positive")
    elif options.positive is not None:
        columns["positive"] = pl.lit(str(options.positive))
    return table.finish(cells.frame, columns, cells.classing.sort_keys(TRUTH, PREDICTED))
