"""The values of label metrics in each group of a tally."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import polars as pl

from polars_metrics._core.groups import GROUP, Groups
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.binary import mass_name, of_side, rows_used, two_classes
from polars_metrics._families.labels.cells import Cells, LabelTally, covering, with_shared
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._families.labels.estimates import estimates
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import (
    Measured,
    Outcome,
    measured,
    value_column,
    with_estimates,
)
from polars_metrics._inputs.observations import Observations


def results(
    labels: LabelTally, metrics: Sequence[LabelMetric], observations: Observations
) -> Measured[Outcome]:
    parts = []
    for two_class, chosen in by_route(labels, metrics, observations):
        cells = cells_for(labels, chosen, two_class=two_class)
        values = of_cells(cells, chosen, observations, two_class=two_class)
        if observations.wants_estimates:
            estimated = [metric for metric in chosen if metric.method is not None]
            values = with_estimates(values, estimates(cells, estimated, observations))
        parts.append(values)
    return reduce(or_, parts)


def by_route(
    labels: LabelTally, metrics: Sequence[LabelMetric], observations: Observations
) -> Iterator[tuple[bool, list[LabelMetric]]]:
    """Split metrics by whether they follow from two-class sums (true) or from a class table."""
    binary = [metric for metric in metrics if metric.needs_two_classes]
    routes_agree = labels.options.labels is None and not labels.options.counts_unanswered
    if routes_agree and (binary or labels.is_two_class):
        binary = list(metrics)
    if binary:
        yield True, binary
    if others := [metric for metric in metrics if metric not in binary]:
        yield False, others


def cells_for(labels: LabelTally, metrics: Sequence[LabelMetric], *, two_class: bool) -> Cells:
    """The cells of one route, checked."""
    if two_class:
        return labels.cells(flagged=True)
    closed = any(metric.takes_labels for metric in metrics)
    return labels.cells(closed=closed, scale=any(metric.distance_powers for metric in metrics))


def of_cells(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations, *, two_class: bool
) -> Measured[Outcome]:
    by_class = list(metrics)
    if two_class:
        is_compared = observations.compared_within is not None
        by_class = [metric for metric in metrics if is_compared and metric.is_mean_over_classes]
    parts = []
    if binary := [metric for metric in metrics if metric not in by_class]:
        parts.append(_of_two_classes(cells, binary, observations.options.zero_division))
    if by_class:
        parts.append(_of_classes(cells, by_class, observations))
    return reduce(or_, parts)


def _of_two_classes(
    cells: Cells, metrics: Sequence[LabelMetric], zero_division: float | None
) -> Measured[Outcome]:
    sides = sorted({metric.reads for metric in metrics} - {"both"})
    fields = {"n": rows_used(pl.col)} | {side: rows_used(of_side(pl.col, side)) for side in sides}
    classes = {s: two_classes(of_side(pl.col, s), cells.weighted) for s in ("both", *sides)}
    for metric in metrics:
        if metric.of == "cell":
            value = pl.col(f"{mass_name(cells.weighted)}_{metric.stem}")
        else:
            value = label_value(metric, classes[metric.reads], zero_division)
        fields[value_column(metric)] = value
    table = cells.binary_sums(sides).with_columns(**fields)
    outcomes = {
        m.name: Outcome(table[value_column(m)], table["n" if m.reads == "both" else m.reads])
        for m in metrics
    }
    return Measured(table[[*cells.groups.keys, "n", "n_missing"]], outcomes)


def _of_classes(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> Measured[Outcome]:
    powers = tuple({power for metric in metrics for power in metric.distance_powers})
    classes, within = cells.classes(powers), observations.compared_within
    if is_compared := within is not None and cells.space.listed is None:
        classes = with_shared(classes, Counts.read(pl.col).support, cells.groups, within)
    fields = {name: pl.col(name).sum() for name in ("n", "n_missing")}
    for metric in metrics:
        # `labels=` narrows averages. Any other metric reads every class.
        is_averaged = metric.average != "binary"
        rows = ClassRows.of(pl.col, cells.space) if is_averaged else ClassRows.every(pl.col)
        rows = covering(rows, metric, is_compared=is_compared)
        fields[value_column(metric)] = label_value(metric, rows, observations.options.zero_division)
    by_place = Groups((GROUP,) if cells.groups.keys else ())
    table = by_place.sort(by_place.aggregate(classes, fields))
    return measured(cells.groups, table.hstack(cells.numbered[0].get_columns()), metrics)
