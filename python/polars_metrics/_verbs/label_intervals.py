"""Estimates of label metrics: proportions by their effective size, others by the jackknife."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._counts.classes import Counts
from polars_metrics._formulas.averages import defined
from polars_metrics._formulas.registry import METRICS, Request
from polars_metrics._formulas.reports import CLASS_REPORT
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.intervals import share_size, to_unit, with_bounds
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.unanswered import is_right
from polars_metrics._verbs.cells import PREDICTED, TRUTH, Cells
from polars_metrics._verbs.influence import class_effects, cumulants, with_influence

Share: TypeAlias = Callable[[pl.LazyFrame], pl.LazyFrame]
_FEWEST_DEGREES = 5
"""On fewer rows the unseen row already makes an interval wide."""


def hit(request: Request, truth: pl.Expr, predicted: pl.Expr, misses: bool) -> pl.Expr:
    """Whether a row counts for a proportion or against it. Null if it does neither."""
    if not request.needs_two_classes:
        return is_right(truth, predicted, misses)
    if request.metric.reads != "both":
        truth = predicted = truth if request.metric.reads == "truth" else predicted
    cells = truth & predicted, ~truth & predicted, truth & ~predicted, ~truth & ~predicted
    one_row = Counts(*(cell.cast(pl.Float64) for cell in cells))
    complete = truth.is_not_null() & predicted.is_not_null()
    return pl.when(complete).then(defined(request.apply(one_row)) == 1)


def with_estimates(
    values: pl.LazyFrame, cells: Cells, requests: Sequence[Request], share: Share
) -> pl.LazyFrame:
    """Add each metric's stored `Estimate` to a table of values. The cells must be shared already.

    A value that `zero_division=` filled in, as `<name> filled` says, is no estimate.
    """
    groups = cells.groups
    estimates: Fields = {}
    squares = cells.squares if cells.weighted else None
    sizes = {
        f"{r.name} size": share_size(hit(r, TRUTH, PREDICTED, cells.misses), cells.mass, squares)
        for r in requests
        if r.interval == "wilson"
    }
    if sizes:
        values = groups.join(values, groups.aggregate(cells.frame, sizes))
    if others := [request for request in requests if request.interval == "delta"]:
        effects = share(class_effects(cells, others))
        of_cells = {"rows": cells.mass.sum() ** 2 / cells.squares.sum()}
        of_classes: Fields = {}
        for request in others:
            of_cells |= cumulants(cells, pl.col(f"{request.name} predicted"), request.name)
            of_classes |= over_classes(request)
        moved = with_influence(cells, effects, [request.name for request in others])
        values = groups.join(values, groups.aggregate(moved, of_cells))
        values = groups.join(values, groups.aggregate(effects, of_classes))
    for request in (request for request in requests if request.interval):
        name, estimate = request.name, Estimate.read(request.name)
        value = pl.when(~pl.col(f"{name} filled")).then(name)
        if request.interval == "wilson":
            estimate = Estimate(value, estimate.size)
        else:
            # Without the absent classes, which count as the worst value.
            better = estimate.absent_rise
            if not request.metric.higher_is_better:
                better = -estimate.absent_fall
            unit, rows = to_unit(request, value + better).clip(0, 1), pl.col("rows")
            unit = (unit * rows + 2) / (rows + 4)  # Even a perfect sample can be biased.
            low, high = request.metric.range
            estimate = estimate._replace(
                value=value,
                size=rows,
                bias=(high - low) * unit * (1 - unit) * pl.col(f"{name} thinness"),
                freedom=(rows - 1).fill_nan(None).clip(lower_bound=_FEWEST_DEGREES),
                max_error=pl.lit(0.0),
            )
        estimates |= estimate.stored(name)
    return values.with_columns(**estimates).drop("rows", strict=False)


def over_classes(request: Request) -> Fields:
    """From `class_effects` to the parts of an estimate that depend on the classes' sizes."""
    name, (low, high) = request.name, request.metric.range
    fields = {way: pl.col(f"{name} {way}").max() for way in ("rise", "fall")}
    fields |= {way: pl.col(f"{name} {way}").sum() for way in ("absent_rise", "absent_fall")}
    # A class's ratio has a bias of the order of 1 / rows. Unlike its noise, that does not average
    # out over many classes. The macro average's factor of a third was set by simulation.
    rows, thinness, unseen = pl.col(f"{name} rows"), pl.lit(0.0), pl.lit(0.0)
    if request.average == "weighted":
        thinness = rows.count() / rows.sum()
    elif request.average == "macro" or request.metric.name == "balanced_accuracy":
        # Good and Turing's estimate of the share of rows that belong to classes not seen.
        unseen = (rows < 1.5).sum() / rows.sum()
        thinness = pl.max_horizontal((1 / rows).mean() / 3, unseen)
    absent = (fields["absent_rise"] + fields["absent_fall"]) / (high - low)
    fields["unseen_share"] = pl.max_horizontal(unseen, absent).fill_nan(0.0).clip(0, 0.99)
    fields["thinness"] = thinness.fill_nan(None).fill_null(0.0)
    return {f"{name} {part}": value for part, value in fields.items()}


def with_class_bounds(
    report: pl.LazyFrame, squares: pl.LazyFrame | None, groups: Groups, z: float, share: Share
) -> pl.LazyFrame:
    """Add bounds to a class report, with each class as a two-class problem of its own.

    `squares` is the class table of the squared weights.
    """
    by_class, report = groups.also("label"), share(report)
    counts, amounts = report, {"count": ""}
    if squares is not None:
        renamed = squares.select(*by_class.keys, pl.col(Counts._fields).name.suffix("_sq"))
        counts, amounts = (
            by_class.join(report, renamed),
            {"count": "", "weight": "", "weight_sq": "_sq"},
        )
    roles = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
    four = pl.list(
        pl.struct(
            pl.lit(truth).alias("truth"),
            pl.lit(predicted).alias("predicted"),
            *(pl.col(cell + suffix).alias(name) for name, suffix in amounts.items()),
        )
        for cell, (truth, predicted) in roles.items()
    )
    # The label moves aside, because the intervals make class tables of their own.
    inner = groups.also("class")
    frame = counts.select(*groups.keys, pl.col("label").alias("class"), cell=four)
    frame = (
        frame.explode("cell")
        .unnest("cell")
        .with_columns(pl.col("count").cast(pl.Int64, strict=False))
    )
    cells = Cells(share(frame), inner, LabelSpace(pl.Boolean()), tuple(amounts))
    requests = [Request(METRICS[name]) for name in CLASS_REPORT]
    filled = {f"{r.name} filled": defined(r.apply(Counts.read(pl.col))).is_null() for r in requests}
    report = report.rename({"label": "class"}).with_columns(**filled)
    bounded = with_bounds(with_estimates(report, cells, requests, share), requests, z)
    return bounded.rename({"class": "label"})
