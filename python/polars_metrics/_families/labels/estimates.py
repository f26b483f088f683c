"""Estimates of label metrics: proportions by their effective size, others by the jackknife."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.scope import Fields, defined
from polars_metrics._families.labels.cells import PREDICTED, TRUTH, Cells
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.influence import class_effects, cumulants, with_influence
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.intervals import share_size
from polars_metrics._inputs.unanswered import is_right

_FEWEST_DEGREES = 5
"""On fewer rows the unseen row already makes an interval wide."""


def hit(metric: LabelMetric, truth: pl.Expr, predicted: pl.Expr, misses: bool) -> pl.Expr:
    """Whether a row counts for a proportion or against it. Null if it does neither."""
    if not metric.needs_two_classes:
        return is_right(truth, predicted, misses)
    if metric.reads != "both":
        truth = predicted = truth if metric.reads == "truth" else predicted
    cells = truth & predicted, ~truth & predicted, truth & ~predicted, ~truth & ~predicted
    one_row = Counts(*(cell.cast(pl.Float64) for cell in cells))
    complete = truth.is_not_null() & predicted.is_not_null()
    return pl.when(complete).then(defined(metric.apply(one_row)) == 1)


def defined_name(metric: LabelMetric) -> str:
    """The column of a metric's value, which is null even where `zero_division=` fills it in."""
    return f"{metric.name} defined"


def with_estimates(
    values: pl.DataFrame, cells: Cells, metrics: Sequence[LabelMetric]
) -> pl.DataFrame:
    """Add each metric's `Estimate` to a table of defined values. It reads the cells often."""
    groups = cells.groups
    estimates: Fields = {}
    squares = cells.squares if cells.weighted else None
    sizes = {
        f"{r.name} size": share_size(hit(r, TRUTH, PREDICTED, cells.misses), cells.mass, squares)
        for r in metrics
        if r.method == "proportion"
    }
    if sizes:
        values = groups.join(values, groups.aggregate(cells.frame, sizes))
    if others := [metric for metric in metrics if metric.method == "jackknife"]:
        effects = class_effects(cells, others)
        of_cells = {"rows": cells.mass.sum() ** 2 / cells.squares.sum()}
        of_classes: Fields = {}
        for metric in others:
            of_cells |= cumulants(cells, pl.col(f"{metric.name} predicted"), metric.name)
            of_classes |= over_classes(metric)
        moved = with_influence(cells, effects, [metric.name for metric in others])
        values = groups.join(values, groups.aggregate(moved, of_cells))
        values = groups.join(values, groups.aggregate(effects, of_classes))
    for metric in (metric for metric in metrics if metric.method):
        name, summed = metric.name, Estimate.read(metric.name)
        estimate = Estimate(pl.col(defined_name(metric)), summed.size)
        if metric.method == "jackknife":
            rows = pl.col("rows")
            estimate = summed._replace(
                value=estimate.value,
                size=rows,
                bias=_bias(metric, estimate.value, rows),
                freedom=(rows - 1).fill_nan(None).clip(lower_bound=_FEWEST_DEGREES),
                max_error=estimate.max_error,
                ceiling=estimate.ceiling,
                design_effect=estimate.design_effect,
            )
        estimates |= estimate.stored(name)
    return values.with_columns(**estimates).drop("rows", strict=False)


def _bias(metric: LabelMetric, value: pl.Expr, rows: pl.Expr) -> pl.Expr:
    """A bound on the bias of an average over thin classes."""
    summed, scale = Estimate.read(metric.name), metric.scale
    thinness = pl.col(f"{metric.name} thinness")
    if not scale.is_bounded:
        return value.abs() * thinness
    # Without the absent classes, which count as the worst value.
    better = -summed.absent_fall if metric.better == "lower" else summed.absent_rise
    unit = scale.to_unit(value + better).clip(0, 1)
    unit = (unit * rows + 2) / (rows + 4)  # Even a perfect sample can be biased.
    return (scale.high - scale.low) * unit * (1 - unit) * thinness


def over_classes(metric: LabelMetric) -> Fields:
    """From `class_effects` to the parts of an estimate that depend on the classes' sizes."""
    name, (low, high) = metric.name, metric.range
    fields = {way: pl.col(f"{name} {way}").max() for way in ("rise", "fall")}
    fields |= {way: pl.col(f"{name} {way}").sum() for way in ("absent_rise", "absent_fall")}
    # A class's ratio has a bias of the order of 1 / rows. Unlike its noise, that does not average
    # out over many classes. The macro average's factor of a third was set by simulation.
    rows, thinness, unseen = pl.col(f"{name} rows"), pl.lit(0.0), pl.lit(0.0)
    if metric.average == "weighted":
        # A right row adds to its class's weight and to its value at once. Misses offset that, if
        # the formula reads them. If not, the bias is that of the rare classes, which do worse.
        reads_misses = "fn" in metric.apply(Counts.read(pl.col)).meta.root_names()
        thinness = (1 if reads_misses else 2) * rows.count() / rows.sum()
    elif metric.average == "macro" or metric.averages_classes:
        # Good and Turing's estimate of the share of rows that belong to classes not seen.
        unseen = (rows < 1.5).sum() / rows.sum()
        thinness = pl.max_horizontal((1 / rows).mean() / 3, unseen)
    absent = (fields["absent_rise"] + fields["absent_fall"]) / (high - low)
    fields["unseen_share"] = pl.max_horizontal(unseen, absent).fill_nan(0.0).clip(0, 0.99)
    fields["thinness"] = thinness.fill_nan(None).fill_null(0.0)
    return {f"{name} {part}": value for part, value in fields.items()}
