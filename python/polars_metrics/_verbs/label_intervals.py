"""Intervals of label metrics. Each is Wilson's, on the metric's effective number of rows."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from polars_metrics._counts.classes import Counts
from polars_metrics._formulas.averages import defined
from polars_metrics._formulas.intervals import (
    FEWEST_DEGREES,
    bounds_from_size,
    share_size,
    student_quantile,
    to_unit,
)
from polars_metrics._formulas.registry import METRICS, Request
from polars_metrics._formulas.reports import CLASS_REPORT
from polars_metrics._inputs.labels import Classing
from polars_metrics._verbs.cells import PREDICTED, TRUTH, Cells
from polars_metrics._verbs.groups import Groups
from polars_metrics._verbs.influence import class_slopes, with_influence

Share: TypeAlias = Callable[[pl.LazyFrame], pl.LazyFrame]


def hit(request: Request, truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """Whether a row counts for a proportion or against it. Null if it does neither."""
    if not request.needs_two_classes:
        return truth == predicted
    cells = truth & predicted, ~truth & predicted, truth & ~predicted, ~truth & ~predicted
    one_row = Counts(*(cell.cast(pl.Float64) for cell in cells))
    complete = truth.is_not_null() & predicted.is_not_null()
    return pl.when(complete).then(defined(request.apply(one_row)) == 1)


def with_bounds(
    values: pl.LazyFrame, cells: Cells, requests: Sequence[Request], z: float, share: Share
) -> pl.LazyFrame:
    """Add `<name> size` and the bounds to a table of values. The cells must be shared already.

    A value that `zero_division=` filled in, as `<name> filled` says, is no estimate and gets none.
    """
    groups, squares = cells.groups, cells.squares
    mass = pl.col("weight" if cells.weighted else "count")
    shares = {
        f"{r.name} size": share_size(
            hit(r, TRUTH, PREDICTED), mass, squares if cells.weighted else None
        )
        for r in requests
        if r.interval == "wilson"
    }
    if shares:
        values = groups.join(values, groups.aggregate(cells.frame, shares))
    if others := [request for request in requests if request.interval == "delta"]:
        names = [request.name for request in others]
        slopes = share(class_slopes(cells, others))
        moved = with_influence(cells.frame, slopes, groups, names, "predicted")
        sums = {f"{n} observed": (squares * pl.col(f"{n} predicted") ** 2).sum() for n in names}
        sums["rows"] = mass.sum().cast(pl.Float64) ** 2 / squares.sum()
        by_class = groups.also("label")
        observed = by_class.aggregate(moved.with_columns(label=TRUTH), sums)
        sizes = {f"{request.name} size": _size_from_variance(request) for request in others}
        values = groups.join(values, groups.aggregate(by_class.join(slopes, observed), sizes))
        values = values.with_columns(
            pl.when(~pl.col(f"{n} filled")).then(f"{n} size") for n in names
        )
    return values.with_columns(
        **{
            name: bound
            for r in requests
            if r.interval
            for name, bound in bounds_from_size(r, z).items()
        }
    )


def _size_from_variance(request: Request) -> pl.Expr:
    """The rows that a proportion would need to have this metric's variance, from its classes."""
    name, (low, high) = request.name, request.metric.range
    share = to_unit(request, pl.col(f"{name} smoothed").max())
    parts = pl.col(f"{name} observed").fill_null(0) + pl.col(f"{name} prior")
    # A variance that rests on a rare class is itself uncertain. Satterthwaite's degrees of freedom
    # say by how much, and Student's t at 95% turns that into a factor.
    rows = pl.col("rows").fill_nan(0).fill_null(0) + 2
    freedom = (parts.sum() ** 2 / (parts**2 / rows).sum()).clip(lower_bound=FEWEST_DEGREES)
    variance = parts.sum() / (high - low) ** 2 * (student_quantile(1.96, freedom) / 1.96) ** 2
    bias = share * (1 - share) * _thinness(request, rows - 2)
    return defined(share * (1 - share) / (variance + bias**2))


def _thinness(request: Request, rows: pl.Expr) -> pl.Expr:
    """The mean of 1 / rows over the classes, for a metric that averages their ratios.

    A ratio's bias is of that order. Unlike its noise, it does not average out over many classes.
    """
    if request.average == "weighted":
        return (rows > 0).sum() / rows.sum()
    if request.average == "macro":
        return pl.when(f"{request.name} covered").then(1 / rows.clip(lower_bound=0.5)).mean()
    if request.metric.name == "balanced_accuracy":
        return pl.when(rows > 0).then(1 / rows).mean()
    return pl.lit(0.0)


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
    cells = Cells(share(frame), inner, Classing(pl.Boolean()), tuple(amounts))
    requests = [Request(METRICS[name]) for name in CLASS_REPORT]
    filled = {f"{r.name} filled": defined(r.apply(Counts.read(pl.col))).is_null() for r in requests}
    report = report.rename({"label": "class"}).with_columns(**filled)
    bounded = with_bounds(report, cells, requests, z, share)
    return bounded.rename({"class": "label"})
