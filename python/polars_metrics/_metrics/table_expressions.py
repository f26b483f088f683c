"""Expressions that give a table for each group."""

from collections.abc import Mapping

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.limits import MOST_CELLS
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Get, append, bind, field, record, sorted_by, window_over
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.binary import mass_name, rows_used, two_classes
from polars_metrics._families.labels.cell_lists import merged
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._families.labels.expressions import LabelPairs, of_labels
from polars_metrics._families.labels.lists import class_list, completed, zero_cells
from polars_metrics._families.labels.matrix_table import matrix_fields, matrix_order
from polars_metrics._families.multilabel.entries import CountedSets
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._metrics.catalogue import label_metric
from polars_metrics._metrics.reports import (
    BINARY_REPORT,
    class_report_fields,
)


def matrix(columns: Mapping[str, Column], options: Options) -> pl.Expr:
    pairs = LabelPairs.read(columns, options)
    if pairs.is_binary:
        cells = pairs.four_cells()
    else:
        cells = pairs.cells(closed=True)
        if options.labels is not None or pairs.space.dtype == pl.Boolean:
            cells = append(cells, zero_cells(pairs.space, pairs.weighted), MOST_CELLS)
            cells = merged(cells, pairs.weighted)
        cells = sorted_by(cells, _cell_order(pairs.space))
    fields = matrix_fields(field, window_over([]), pairs.weighted, options.normalize)
    return guarded(cells.list.eval(record(fields)), [*pairs.checks, *pairs.closed_checks()])


def _cell_order(space: LabelSpace) -> list[pl.Expr]:
    if space.listed is not None or not isinstance(space.dtype, pl.Enum):
        return matrix_order(field, space)
    # The same order as one integer, which sorts faster than several keys.
    truth, predicted = (space.position(field(side)) for side in ("truth", "predicted"))
    classes = len(space.dtype.categories)
    return [truth * (classes + 1) + predicted.fill_null(classes)]


def as_report(classes: pl.Expr, space: LabelSpace, zero_division: float | None) -> pl.Expr:
    classes = classes.list.filter(ClassRows.of(field, space).covered)
    ordered = sorted_by(classes, space.sort_keys(field("label")))
    return ordered.list.eval(record(class_report_fields(field, zero_division)))


def report_by_class(columns: Mapping[str, Column], options: Options) -> pl.Expr:
    if is_multilabel(columns):
        rows = CountedSets.read(columns, options)
        classes = rows.class_list(every_listed=True)
        return guarded(as_report(classes, rows.sets.space, options.zero_division), rows.checks)
    pairs = LabelPairs.read(columns, options)
    table = pairs.class_table()

    def seen_classes(get: Get) -> pl.Expr:
        tp, fp, fn, tn = (get(f"{mass_name(pairs.weighted)}_{cell}") for cell in Counts._fields)
        errors = get("count_fp") + get("count_fn")
        return pl.list(
            pl.struct(label=False, tp=tn, fp=fn, fn=fp, tn=tp, rows=errors + get("count_tn")),
            pl.struct(label=True, tp=tp, fp=fp, fn=fn, tn=tn, rows=errors + get("count_tp")),
        ).list.filter(field("rows") > 0)

    if pairs.is_binary:
        classes = bind(pairs.binary_sums(), seen_classes)
    else:
        classes = completed(class_list(pairs.cells(), table, every_listed=True), table)
    return guarded(as_report(classes, pairs.space, options.zero_division), pairs.checks)


def report_of_two(columns: Mapping[str, Column], options: Options) -> pl.Expr:
    pairs = LabelPairs.read(columns, options, two_class=True)
    sums = pairs.binary_sums()
    if pairs.misses:  # It is the one metric here to which a miss and an opposite differ.
        sums["mcc"] = of_labels(label_metric("mcc"), columns, options)

    def report(get: Get) -> pl.Expr:
        classes = two_classes(get, pairs.weighted)
        fields = {"n": rows_used(get), "n_missing": get("n_missing")}
        for cell in Counts._fields:
            fields[cell] = get(f"{mass_name(pairs.weighted)}_{cell}")
        for name in BINARY_REPORT:
            fields[name] = label_value(label_metric(name), classes, options.zero_division)
        if "mcc" in sums:
            fields["mcc"] = get("mcc")
        return record(fields)

    return guarded(bind(sums, report), pairs.checks)
