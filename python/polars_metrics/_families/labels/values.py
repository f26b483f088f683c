"""The values of label metrics in each group of a tally."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields
from polars_metrics._families.family import Outcome
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.binary import mass_name, of_side, rows_used, two_classes
from polars_metrics._families.labels.cells import LabelTally
from polars_metrics._families.labels.counts import Classes, ClassRows
from polars_metrics._families.labels.estimates import defined_name, with_estimates
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._inputs.labels import LabelSpace


def by_route(
    labels: LabelTally, metrics: Sequence[LabelMetric]
) -> Iterator[tuple[bool, list[LabelMetric]]]:
    """Split metrics by whether they follow from two-class sums (true) or from a class table."""
    binary = [metric for metric in metrics if metric.needs_two_classes]
    if labels.options.labels is None and (binary or labels.is_two_class):
        binary = list(metrics)
    if binary:
        yield True, binary
    if others := [metric for metric in metrics if metric not in binary]:
        yield False, others


def of_cells(labels: LabelTally, metrics: Sequence[LabelMetric]) -> pl.DataFrame:
    routes, wants_estimates = list(by_route(labels, metrics)), labels.options.interval is not None
    if wants_estimates or len(routes) > 1:
        labels = replace(labels, tally=labels.tally)
    results = []
    for two_class, chosen in routes:
        values = (_of_two_classes if two_class else _of_classes)(labels, chosen)
        if wants_estimates:
            values = with_estimates(values, labels.unchecked_cells(flagged=two_class), chosen)
        results.append(values)
    if len(results) == 1:
        return results[0]
    return labels.groups.join(results[0], results[1].drop("n", "n_missing"))


def _values(metric: LabelMetric, classes: Classes, used: pl.Expr, options: Options) -> Fields:
    shown = label_value(metric, classes, options.zero_division)
    fields = Outcome(shown, used).stored(metric.name)
    if options.zero_division is not None:
        fields[defined_name(metric)] = label_value(metric, classes, None)
    return fields


def _with_defined(
    values: pl.DataFrame, metrics: Sequence[LabelMetric], options: Options
) -> pl.DataFrame:
    """Without `zero_division=`, the value that is shown is the defined one."""
    if options.zero_division is not None:
        return values
    return values.with_columns(Outcome.read(m.name).shown.alias(defined_name(m)) for m in metrics)


def _of_two_classes(labels: LabelTally, metrics: list[LabelMetric]) -> pl.DataFrame:
    fields, weighted = dict[str, pl.Expr](), labels.tally.weighted
    for metric in metrics:
        sums = of_side(pl.col, metric.reads)
        if metric.of == "cell":
            count = sums(f"{mass_name(weighted)}_{metric.stem}")
            fields |= Outcome(count, rows_used(sums)).stored(metric.name)
        else:
            fields |= _values(metric, two_classes(sums, weighted), rows_used(sums), labels.options)
    sides = sorted({metric.reads for metric in metrics} - {"both"})
    values = labels.binary_sums(sides).select(
        *labels.groups.keys, "n_missing", n=rows_used(pl.col), **fields
    )
    return _with_defined(values, metrics, labels.options)


def _of_classes(labels: LabelTally, metrics: list[LabelMetric]) -> pl.DataFrame:
    powers = tuple({power for metric in metrics for power in metric.distance_powers})
    cells = labels.cells(closed=any(metric.takes_labels for metric in metrics), scale=bool(powers))
    return _of_class_table(
        cells.classes(powers), cells.groups, cells.space, metrics, labels.options
    )


def _of_class_table(
    table: pl.DataFrame,
    groups: Groups,
    space: LabelSpace,
    metrics: Sequence[LabelMetric],
    options: Options,
) -> pl.DataFrame:
    fields = {name: pl.col(name).sum() for name in ("n", "n_missing")}
    for metric in metrics:
        # `labels=` narrows averages. Any other metric reads every class.
        averaged = metric.average != "binary"
        classes = ClassRows.of(pl.col, space) if averaged else ClassRows.every(pl.col)
        fields |= _values(metric, classes, fields["n"], options)
    return _with_defined(groups.aggregate(table, fields), metrics, options)
