"""Metrics of scores and amounts for each group of a table.

Each function gives the keys, `n` and `n_missing` of its own inputs, and its metrics.
"""

import math
from dataclasses import replace

import polars as pl

from polars_metrics._counts.bins import CALIBRATION_BINS, Bins, calibration_bin
from polars_metrics._counts.means import Rows
from polars_metrics._counts.ranking import Steps, step_list
from polars_metrics._counts.scope import Fields, field, record, row_counts, total
from polars_metrics._errors import OptionError
from polars_metrics._expressions.scores import (
    ranking_values,
    read_ranked,
    read_rows,
    require_fitting_scores,
)
from polars_metrics._formulas.intervals import (
    Moments,
    auc_bounds,
    delong,
    mean_bounds,
    normal_quantile,
    tail_freedom,
)
from polars_metrics._formulas.registry import Request
from polars_metrics._inputs.scores import Scored, has_class_scores
from polars_metrics._verbs.binned import bin_steps, is_binned, probability_labels
from polars_metrics._verbs.table import Table

MAX_ERROR = "roc_auc_max_error"


def require_rows(table: Table, what: str) -> None:
    if table.is_counted:
        raise OptionError(f"{what} needs each row's own value, which a tally lacks. Pass the rows.")


def ranking_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    if is_binned(table):
        return _of_bins(table, requests)
    rows = read_ranked(requests, table.reading(table.score_role), table.options)
    z, bounds = _auc_quantile(table, requests), {}
    if z is None or not isinstance(rows, Scored):
        ranked = ranking_values(requests, rows)
    else:
        steps, squares = Steps.read(field), None
        if rows.weight is not None:
            squares = field("tp_sq") - field("tp_sq_above"), field("fp_sq") - field("fp_sq_above")
        values = {request.name: request.apply(steps).fill_nan(None) for request in requests}
        listed = step_list(rows, None if rows.weight is None else {"sq": rows.weight**2})
        ranked, bounds = listed.list.agg(record(values | delong(steps, squares))), auc_bounds(z)
    fields = row_counts(rows.complete) | {"ranked": ranked}
    return (
        table.groups.aggregate(table.rows, fields, rows.checks)
        .unnest("ranked")
        .with_columns(**bounds)
    )


def _auc_quantile(table: Table, requests: list[Request]) -> float | None:
    level = table.options.interval
    wanted = any(request.interval == "delong" for request in requests)
    return normal_quantile(level) if level is not None and wanted else None


def _of_bins(table: Table, requests: list[Request]) -> pl.LazyFrame:
    frame, checks = bin_steps(table)
    for request in requests:
        require_fitting_scores(request, table.columns[table.score_role])
    steps = replace(Steps.read(pl.col), fn=pl.col("fn"), tn=pl.col("tn"))
    values = {request.name: request.apply(steps).fill_nan(None) for request in requests}
    # A pair within one bin counts as half right, and is truly right, wrong or tied.
    pairs = (steps.mass * (steps.fp - steps.fp_above)).sum() / (steps.positives * steps.negatives)
    values[MAX_ERROR] = (pairs / 2).fill_nan(None)
    counts = row_counts(pl.col("bin").is_not_null(), pl.col("count"))
    bounds = {}
    if (z := _auc_quantile(table, requests)) is not None:
        squares = None
        if "weight" in table.columns:
            scored = pl.when(pl.col("bin") >= 0)
            squares = scored.then("tp_weight_sq"), scored.then("fp_weight_sq")
        values, bounds = values | delong(steps, squares), auc_bounds(z, pl.col(MAX_ERROR))
    return table.groups.aggregate(frame, counts | values, checks).with_columns(**bounds)


def mean_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    """For requests that all read the same column."""
    require_rows(table, requests[0].name)
    columns = table.reading(table.score_role if requests[0].reads_scores else "predicted")
    inputs = {request: read_rows(request, columns, table.options) for request in requests}
    values = {r.name: r.apply(rows).fill_nan(None) for r, rows in inputs.items()}
    checks = {check.message: check for rows in inputs.values() for check in rows.checks}
    counts = row_counts(inputs[requests[0]].complete)
    bounds: Fields = {}
    for request, rows in inputs.items():
        if table.options.interval is not None and request.interval is not None:
            loss = loss_of(request, rows)
            values |= moments_of(rows, loss).named(request.name)
            weighted = rows.kept(loss if rows.weight is None else loss * rows.weight)
            values[f"{request.name} freedom"] = tail_freedom(weighted)
            most = request.metric.range[1]
            if math.isfinite(most) and not has_class_scores(columns["predicted"]):
                most = 1  # The Brier score of two classes.
            bounds |= mean_bounds(request, normal_quantile(table.options.interval), most)
    result = table.groups.aggregate(table.rows, counts | values, list(checks.values()))
    return result.with_columns(**bounds)


def loss_of(request: Request, rows: Rows) -> pl.Expr:
    """The loss of each row: what the metric's formula takes the mean of."""
    request.apply(watched := replace(rows, averaged=[]))
    return watched.averaged[0]


def moments_of(rows: Rows, loss: pl.Expr) -> Moments:
    mass = rows.kept(pl.lit(1.0) if rows.weight is None else rows.weight)
    return Moments.of(rows.kept(loss), mass, mass**2)


def slope_of(request: Request, mean: pl.Expr) -> pl.Expr:
    """How fast the metric changes with the mean loss."""
    if request.interval == "root mean":
        return pl.when(mean > 0).then(0.5 / mean.sqrt()).otherwise(0.0)
    return pl.lit(1.0)


def calibration_bins(table: Table) -> pl.LazyFrame:
    """One row for each group and `bin`, with `count` and the fields of `Bins`.

    Missing rows are in a null bin.
    """
    require_rows(table, "calibration")
    labelled = probability_labels(table, calibration_bin, table.options.bins or CALIBRATION_BINS)
    score = table.columns[table.score_role].expr.cast(pl.Float64)
    weight = labelled.amounts.get("weight")
    mass = pl.lit(1.0) if weight is None else weight
    amounts = {"count": None, "mass": mass, "scores": mass * score}
    cells = replace(labelled, amounts=amounts).cells(scored=True)
    scored = pl.col("truth").is_not_null() & pl.col("bin").is_not_null()
    sums = {
        "count": pl.col("count").sum(),
        "mass": total(scored, pl.col("mass")),
        "positives": total(scored & (pl.col("truth") == 1), pl.col("mass")),
        "scores": total(scored, pl.col("scores")),
    }
    frame = cells.frame.with_columns(bin=pl.when(scored).then("bin"))
    return table.groups.also("bin").aggregate(frame, sums)


def calibration_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    require_rows(table, requests[0].name)
    require_fitting_scores(requests[0], table.columns[table.score_role])
    values = {r.name: r.apply(Bins.read(pl.col)).fill_nan(None) for r in requests}
    counts = row_counts(pl.col("bin").is_not_null(), pl.col("count"))
    return table.groups.aggregate(calibration_bins(table), counts | values)
