"""Label metrics for each group of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.scope import Fields
from polars_metrics._counts.binary import mass_name, of_side, rows_used, two_classes
from polars_metrics._counts.classes import Classes, ClassRows, Counts
from polars_metrics._expressions.labels import require_single_labels
from polars_metrics._formulas.averages import label_value
from polars_metrics._formulas.registry import Reads, Request, side_read
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.intervals import with_bounds
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._verbs.cells import Labelled
from polars_metrics._verbs.label_intervals import Share, with_estimates
from polars_metrics._verbs.margins import class_margins, has_margins
from polars_metrics._verbs.multilabel import multilabel_metrics
from polars_metrics._verbs.table import Table


def label_metrics(
    table: Table, requests: list[Request], *, counts: bool = False, n_of: Reads | None = None
) -> pl.LazyFrame:
    """The keys, `n`, `n_missing` and the metrics, and with `counts` also `tp`, `fp`, `fn`, `tn`.

    `n_of` is the side that `n` and `n_missing` count. By default the requests decide.
    """
    if is_multilabel(table.columns) and not counts:
        return multilabel_metrics(table, requests)
    for request in requests:
        require_single_labels(request, table.columns["truth"])
    return metrics_of(Labelled.of(table), requests, table.shared, counts=counts, n_of=n_of)


def by_counting(
    labelled: Labelled, requests: Sequence[Request], counts: bool = False
) -> Iterator[tuple[bool, list[Request]]]:
    """Split requests by whether they are computed from two-class sums, or from a class table."""
    binary = [request for request in requests if request.needs_two_classes]
    if labelled.options.labels is None and (binary or counts or labelled.is_two_class):
        binary = list(requests)
    if binary or counts:
        yield True, binary
    if others := [request for request in requests if request not in binary]:
        yield False, others


def metrics_of(
    labelled: Labelled,
    requests: Sequence[Request],
    share: Share,
    *,
    counts: bool = False,
    n_of: Reads | None = None,
) -> pl.LazyFrame:
    n_of = "both" if counts else n_of or side_read(requests)
    parts, level = list(by_counting(labelled, requests, counts)), labelled.options.interval
    if level is not None or len(parts) > 1:
        counted = labelled.counted()
        labelled = replace(counted, frame=share(counted.frame))
    results = []
    for two_class, chosen in parts:
        values = (
            _of_two_classes(labelled, chosen, n_of) if two_class else _of_classes(labelled, chosen)
        )
        if labelled.options.zero_division is None:
            # Not in the aggregation: counting its rows could read a literal, and skip the checks.
            values = values.with_columns(**{f"{r.name} filled": False for r in chosen})
        if level is not None:
            cells = labelled.unchecked_cells(flagged=two_class)
            values = with_estimates(values, cells, chosen, share)
            bounded = [request for request in chosen if request.interval]
            values = with_bounds(values, bounded, normal_quantile(level))
        results.append(values)
    if len(results) == 1:
        return results[0]
    return labelled.groups.join(results[0], results[1].drop("n", "n_missing"))


def _value(request: Request, classes: Classes, fill: float | None) -> Fields:
    fields = {request.name: label_value(request, classes, fill)}
    if fill is not None:
        fields[f"{request.name} filled"] = label_value(request, classes, None).is_null()
    return fields


def _of_two_classes(labelled: Labelled, requests: list[Request], n_of: Reads) -> pl.LazyFrame:
    values: Fields = {}
    for request in requests:
        classes = two_classes(of_side(pl.col, request.metric.reads), labelled.weighted)
        values |= _value(request, classes, labelled.options.zero_division)
        values[f"{request.name} rows"] = rows_used(of_side(pl.col, request.metric.reads))
    sides = sorted({request.metric.reads for request in requests} - {"both"})
    counted = of_side(pl.col, n_of)
    return labelled.binary_sums(sides).select(
        *labelled.groups.keys,
        n=rows_used(counted),
        n_missing=counted("n_missing"),
        **{cell: f"{mass_name(labelled.weighted)}_{cell}" for cell in Counts._fields},
        **values,
    )


def _of_classes(labelled: Labelled, requests: list[Request]) -> pl.LazyFrame:
    powers = tuple({power for request in requests for power in request.distance_powers})
    closed = any(request.metric.takes_labels for request in requests)
    if has_margins(labelled) and not powers:
        table, space = class_margins(labelled), None
    else:
        cells = labelled.cells(closed=closed, scale=bool(powers))
        table, space = cells.classes(powers), cells.space
    fields = {name: pl.col(name).sum() for name in ("n", "n_missing")}
    for request in requests:
        # `labels=` narrows averages. Any other metric reads every class.
        averaged = request.average != "binary"
        classes = ClassRows.of(pl.col, space) if averaged else ClassRows.every(pl.col)
        fields |= _value(request, classes, labelled.options.zero_division)
        fields[f"{request.name} rows"] = fields["n"]
    return labelled.groups.aggregate(table, fields)
