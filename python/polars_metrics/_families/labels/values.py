"""The values of label metrics in each group of a tally."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from operator import or_

import polars as pl

from polars_metrics._core.arrays import sum_by
from polars_metrics._core.groups import GROUP
from polars_metrics._core.scope import Fields
from polars_metrics._families.labels.averages import as_shown, by_formula
from polars_metrics._families.labels.cells import Cells, LabelTally, covering, with_shared
from polars_metrics._families.labels.counts import ClassRows, Counts, TwoClasses
from polars_metrics._families.labels.estimates import estimates
from polars_metrics._families.labels.matrix_table import matrix_lists
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.terms import Terms, evaluated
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
        binary = [metric for metric in metrics if metric.of != "cells"]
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
    if matrices := [metric for metric in metrics if metric.of == "cells"]:
        others = [metric for metric in metrics if metric not in matrices]
        found = _of_classes(cells, others, observations)
        matrix = Outcome(matrix_lists(cells), found.groups["n"])
        return replace(found, outcomes=found.outcomes | {matrices[0].name: matrix})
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
    groups, outcomes = cells.numbered[0], {}
    for side in dict.fromkeys(["both", *(metric.reads for metric in metrics)]):
        rows, masses = cells.fourfold(side)
        used = pl.Series("n", rows[:, :4].sum(axis=1))
        if side == "both":
            groups = groups.with_columns(used, pl.Series("n_missing", rows[:, 4]))
        own = [metric for metric in metrics if metric.reads == side]
        columns = {cell: masses[:, n].astype(float) for n, cell in enumerate(Counts._fields)}
        columns |= {f"rows {cell}": rows[:, n] for n, cell in enumerate(Counts._fields)}
        formulas = _of_fourfold(tuple(m for m in own if m.of != "cell"), zero_division)
        table = shown(
            evaluated(pl.DataFrame(columns), formulas),
            [m for m in own if m.of != "cell"],
            zero_division,
        )
        for metric in own:
            if metric.of == "cell":
                value = pl.Series(masses[:, Counts._fields.index(metric.stem)])
            else:
                value = table[value_column(metric)]
            outcomes[metric.name] = Outcome(value, used)
    return Measured(groups, outcomes)


@lru_cache(maxsize=64)
def _of_fourfold(metrics: Sequence[LabelMetric], zero_division: float | None) -> Fields:
    classes = TwoClasses(Counts.of_floats(), Counts(*(pl.col(f"rows {n}") for n in Counts._fields)))
    formulas = {value_column(m): by_formula(m, classes, zero_division) for m in metrics}
    return formulas | {"total": classes.total}


def shown(
    table: pl.DataFrame, metrics: Sequence[LabelMetric], zero_division: float | None
) -> pl.DataFrame:
    """From a table with `total` and each metric's value `by_formula`."""
    names = {value_column(metric): metric for metric in metrics}
    total = pl.col("total")
    return table.select(
        **{n: as_shown(m, pl.col(n), total, zero_division) for n, m in names.items()}
    )


def _of_classes(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> Measured[Outcome]:
    powers = tuple({power for metric in metrics for power in metric.distance_powers})
    classes, within = cells.classes(powers), observations.compared_within
    if is_compared := within is not None and cells.space.listed is None:
        classes = with_shared(classes, Counts.read(pl.col).support, cells.groups, within)
    fill, terms, formulas = observations.options.zero_division, Terms(), {}
    for metric in metrics:
        # `labels=` narrows averages. Any other metric reads every class.
        is_averaged = metric.average != "binary"
        rows = ClassRows.of(pl.col, cells.space) if is_averaged else ClassRows.every(pl.col)
        rows = covering(
            replace(rows, summed=terms.sum, least=terms.min), metric, is_compared=is_compared
        )
        formulas[value_column(metric)] = by_formula(metric, rows, fill)
    formulas["total"] = replace(ClassRows.every(pl.col), summed=terms.sum).total
    groups, group = cells.numbered[0], classes[GROUP].to_numpy()
    sums = terms.aggregated(
        classes.cast(dict.fromkeys(Counts._fields, pl.Float64)), group, len(groups)
    )
    sizes = [
        pl.Series(n, sum_by(group, classes[n].to_numpy(), len(groups))) for n in ("n", "n_missing")
    ]
    table = pl.DataFrame([*groups, *sizes, *shown(evaluated(sums, formulas), metrics, fill)])
    return measured(cells.groups, table, metrics)
