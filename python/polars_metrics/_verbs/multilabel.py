"""Multilabel metrics and class tables for each group. They stream."""

from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import for_group
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.scope import row_counts
from polars_metrics._counts.multilabel import (
    class_rows,
    entries,
    entry_amounts,
    exact_match,
    true_negatives,
)
from polars_metrics._expressions.multilabel import mean_over_rows, reads_rows
from polars_metrics._formulas.averages import label_value
from polars_metrics._formulas.registry import Request
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.intervals import share_size, with_bounds
from polars_metrics._inputs.label_sets import LabelSets, read_label_sets
from polars_metrics._verbs.table import Table


def multilabel_classes(
    table: Table, sets: LabelSets, *, every_listed: bool = False
) -> pl.LazyFrame:
    """One row for each group and label, and one with a null label for each group."""
    if table.is_counted:
        raise DtypeError("a tally holds one label on each side, not lists. Evaluate the rows.")
    groups, weighted = table.groups, sets.weight is not None
    weight = {} if sets.weight is None else {"weight": sets.weight}
    table, *to_check = table.passes(1 + bool(sets.group_checks))
    # As columns first, because each is read three times.
    rows = table.rows.with_columns(true_set=sets.truth, predicted_set=sets.predicted)
    sets = replace(sets, truth=pl.col("true_set"), predicted=pl.col("predicted_set"))
    rows = rows.select(*groups.keys, entry=entries(sets), **weight)
    flat = rows.explode("entry").unnest("entry")
    amounts = entry_amounts(pl.col("part"), pl.col("weight") if weighted else None)
    sums = {name: pl.col(name).sum() for name in amounts}
    classes = groups.also("label").aggregate(flat.with_columns(**amounts), sums)
    for other in to_check:
        checked = groups.aggregate(other.rows, {"any": pl.lit(True)}, sets.group_checks)
        classes = groups.join(checked, classes).drop("any")
    if every_listed and sets.space.listed is not None:
        classes = table.shared(classes)
        zeros = groups.each(classes, sets.space.listed.to_frame("label"))
        classes = groups.also("label").aggregate(pl.concat([classes, zeros], how="diagonal"), sums)
    return classes.with_columns(tn=true_negatives(pl.col, groups.window, weighted))


def multilabel_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    sets, fill = read_label_sets(table.columns, table.options), table.options.zero_division
    of_rows = {r.name: mean_over_rows(r, sets, fill) for r in requests if reads_rows(r)}
    classes = class_rows(pl.col, sets.space)
    of_classes = {r.name: label_value(r, classes, fill) for r in requests if not reads_rows(r)}
    level = table.options.interval
    bounded = [r for r in requests if level is not None and r.metric.kind == "agreement"]
    if bounded:
        squares = None if sets.weight is None else sets.weight**2
        of_rows["size"] = share_size(exact_match(sets), sets.weight, squares)
    table, *again = table.passes(1 + bool(of_classes))
    result = table.groups.aggregate(
        table.rows,
        row_counts(sets.complete) | of_rows,
        [*for_group(sets.checks), *sets.group_checks],
    )
    if level is not None and bounded:
        for request in bounded:
            estimate = Estimate(pl.col(request.name), pl.col("size"))
            result = result.with_columns(**estimate.stored(request.name))
        result = with_bounds(result, bounded, normal_quantile(level))
    if not of_classes:
        return result
    unchecked = replace(sets, checks=(), group_checks=())
    return table.groups.join(
        result, table.groups.aggregate(multilabel_classes(again[0], unchecked), of_classes)
    )
