"""The verbs `confusion` and `per_class`."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Normalize, Options, Threshold, Unanswered
from polars_metrics._core.scope import defined
from polars_metrics._core.workarounds import filter_counted
from polars_metrics._families.labels.cells import PREDICTED, TRUTH, Cells, LabelTally, label_spec
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._families.labels.estimates import defined_name, with_estimates
from polars_metrics._families.labels.lists import zero_cells
from polars_metrics._families.multilabel.family import MULTILABEL
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.intervals import Interval, with_intervals
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._metrics.catalogue import label_metric
from polars_metrics._metrics.reports import (
    CLASS_REPORT,
    class_report_fields,
    matrix_fields,
    matrix_order,
)
from polars_metrics._verbs.call import Call, Frame, Source
from polars_metrics._verbs.opening import By, open_call
from polars_metrics._verbs.signature import verb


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
    call = open_call(frame, truth, predicted, by, options)
    cells = _label_tally(call).cells(closed=True)
    counts = cells.frame
    if options.labels is not None or cells.space.dtype == pl.Boolean:
        cells = cells.reused().with_zeros(zero_cells(cells.space, cells.weighted))
        sums = {name: pl.col(name).sum() for name in cells.amounts}
        counts = call.groups.also("truth", "predicted").aggregate(cells.frame, sums)
    return call.finish(
        filter_counted(counts, is_judged(TRUTH, PREDICTED, cells.misses)),
        matrix_fields(pl.col, call.groups.window, cells.weighted, normalize),
        matrix_order(pl.col, cells.space),
    )


def _label_tally(call: Call) -> LabelTally:
    return LabelTally(call.count(label_spec(call.observations), "labels"), call.options)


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
    call = open_call(frame, truth, predicted, by, options)
    read = _of_lists if is_multilabel(call.observations.reading("predicted")) else _of_labels
    classes, space = read(call)
    classes = classes.filter(ClassRows.of(pl.col, space).covered)
    columns = class_report_fields(pl.col, options.zero_division)
    if options.interval is not None:
        classes = _with_intervals(call, classes, normal_quantile(options.interval))
        for name in CLASS_REPORT:
            columns[name] = columns.pop(name)
            columns[f"{name}_low"], columns[f"{name}_high"] = Interval.read(name)
    return call.finish(classes, columns, space.sort_keys(pl.col("label")))


def _of_labels(call: Call) -> tuple[pl.LazyFrame, LabelSpace]:
    """Each class's counts. For weighted intervals also `tp_sq` and so on, of squared weights."""
    cells = _label_tally(call).cells()
    wants_squares = call.observations.wants_estimates and cells.weighted
    if wants_squares or call.options.labels is not None:
        cells = cells.reused()
    if call.options.labels is not None:
        cells = cells.with_zeros(zero_cells(cells.space, cells.weighted, diagonal=True))
    classes = cells.classes()
    if wants_squares:
        squared = replace(cells, frame=cells.frame.with_columns(weight=cells.squares.fill_null(0)))
        by_class = call.groups.also("label")
        squares = squared.classes().select(
            *by_class.keys, pl.col(Counts._fields).name.suffix("_sq")
        )
        classes = by_class.join(classes, squares)
    return classes, cells.space


def _of_lists(call: Call) -> tuple[pl.LazyFrame, LabelSpace]:
    tally = call.count(MULTILABEL.spec([], call.observations), "lists of labels")
    _, space = MULTILABEL.classes(tally, call.observations)
    if space.listed is not None:
        tally = tally.reused()
        zeros = call.groups.each(tally.frame, space.listed.to_frame("label"))
        tally = replace(tally, frame=pl.concat([tally.frame, zeros], how="diagonal"))
        tally = tally.regroup(tally.groups, tally.dimensions)
    return MULTILABEL.classes(tally, call.observations)


def _with_intervals(call: Call, classes: pl.LazyFrame, z: float) -> pl.LazyFrame:
    """Each class is a two-class problem of its own."""
    # The label moves aside, because the estimates make class tables of their own.
    classes = call.backend.once(classes.rename({"label": "class"}))
    by_class, suffixes = call.groups.also("class"), {"count": ""}
    if call.observations.weighted:
        suffixes |= {"weight": "", "weight_sq": "_sq"}
    roles = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
    four = pl.list(
        pl.struct(
            pl.lit(truth).alias("truth"),
            pl.lit(predicted).alias("predicted"),
            *(pl.col(cell + suffix).alias(name) for name, suffix in suffixes.items()),
        )
        for cell, (truth, predicted) in roles.items()
    )
    frame = classes.select(*by_class.keys, cell=four).explode("cell").unnest("cell")
    frame = frame.with_columns(pl.col("count").cast(pl.Int64, strict=False))
    cells = Cells(frame, by_class, LabelSpace(pl.Boolean()), tuple(suffixes), call.backend.once)
    metrics = [label_metric(name) for name in CLASS_REPORT]
    values = {defined_name(m): defined(m.apply(Counts.read(pl.col))) for m in metrics}
    estimated = with_estimates(classes.with_columns(**values), cells.reused(), metrics)
    return with_intervals(estimated, {m.name: m.scale for m in metrics}, z).rename(
        {"class": "label"}
    )
