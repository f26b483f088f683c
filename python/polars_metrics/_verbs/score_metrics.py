"""Metrics of scores and amounts for each group of a table.

Each function gives the keys, `n` and `n_missing` of its own inputs, and its metrics.
"""

from dataclasses import replace

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.scope import field, record, row_counts, total
from polars_metrics._counts.bins import CALIBRATION_BINS, Bins, calibration_bin
from polars_metrics._counts.means import Forecasts, Rows
from polars_metrics._counts.ranking import Steps, step_list
from polars_metrics._expressions.scores import (
    ranking_values,
    read_ranked,
    read_rows,
    require_fitting_scores,
)
from polars_metrics._formulas.registry import Request
from polars_metrics._inference.binning import MAX_ERRORS
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.estimate import LARGE_SAMPLE
from polars_metrics._inference.intervals import with_bounds
from polars_metrics._inference.means import Moments, delong, placement_moments
from polars_metrics._inputs.scores import Scored
from polars_metrics._verbs.binned import bin_steps, is_binned, probability_labels
from polars_metrics._verbs.table import Table


def require_rows(table: Table, what: str) -> None:
    if table.is_counted:
        raise OptionError(f"{what} needs each row's own value, which a tally lacks. Pass the rows.")


def ranking_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    if is_binned(table):
        return _of_bins(table, requests)
    rows = read_ranked(requests, table.reading(table.score_role), table.options)
    bounded = _bounded(table, requests) if isinstance(rows, Scored) else []
    if bounded and isinstance(rows, Scored):
        steps, squares = Steps.read(field), None
        if rows.weight is not None:
            squares = field("tp_sq") - field("tp_sq_above"), field("fp_sq") - field("fp_sq_above")
        values = {request.name: request.apply(steps).fill_nan(None) for request in requests}
        listed = step_list(rows, None if rows.weight is None else {"sq": rows.weight**2})
        ranked = listed.list.agg(record(values | placement_moments(steps, squares)))
    else:
        ranked = ranking_values(requests, rows)
    fields = row_counts(rows.complete) | {"ranked": ranked}
    result = table.groups.aggregate(table.rows, fields, rows.checks).unnest("ranked")
    return _with_auc_bounds(table, result, bounded, pl.lit(0.0))


def _bounded(table: Table, requests: list[Request]) -> list[Request]:
    return [r for r in requests if r.interval is not None and table.options.interval is not None]


def _with_auc_bounds(
    table: Table, result: pl.LazyFrame, bounded: list[Request], max_error: pl.Expr
) -> pl.LazyFrame:
    if not bounded or table.options.interval is None:
        return result
    result, estimate = delong(result, pl.col("roc_auc"))
    # The unseen row already allows for a small class, so Student's t would do that twice.
    result = result.with_columns(
        **estimate._replace(freedom=LARGE_SAMPLE, max_error=max_error).stored("roc_auc")
    )
    return with_bounds(result, bounded, normal_quantile(table.options.interval))


def _of_bins(table: Table, requests: list[Request]) -> pl.LazyFrame:
    frame, checks = bin_steps(table)
    steps = replace(Steps.read(pl.col), fn=pl.col("fn"), tn=pl.col("tn"))
    fields = row_counts(pl.col("bin").is_not_null(), pl.col("count"))
    for request in requests:
        require_fitting_scores(request, table.columns[table.score_role])
        value = request.apply(steps)
        fields[request.name] = value.fill_nan(None)
        error = MAX_ERRORS[request.metric.name](steps, value).fill_nan(None)
        fields[f"{request.name}_max_error"] = error.clip(lower_bound=0)
    if bounded := _bounded(table, requests):
        squares = None
        if "weight" in table.columns:
            scored = pl.when(pl.col("bin") >= 0)
            squares = scored.then("tp_weight_sq"), scored.then("fp_weight_sq")
        fields |= placement_moments(steps, squares)
    result = table.groups.aggregate(frame, fields, checks)
    return _with_auc_bounds(table, result, bounded, pl.col("roc_auc_max_error"))


def mean_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    """For requests that all read the same column."""
    require_rows(table, requests[0].name)
    columns = table.reading(table.score_role if requests[0].reads_scores else "predicted")
    inputs = {request: read_rows(request, columns, table.options) for request in requests}
    fields = {r.name: r.apply(rows).fill_nan(None) for r, rows in inputs.items()}
    fields |= row_counts(inputs[requests[0]].complete)
    checks = {check.message: check for rows in inputs.values() for check in rows.checks}
    bounded, ceilings = _bounded(table, requests), {}
    estimates: dict[str, pl.Expr] = {}
    for request in bounded:
        name, rows = request.name, inputs[request]
        fields |= moments_of(rows, loss_of(request, rows)).named(name)
        estimate = Moments.read(pl.col, name).estimate()
        estimate = estimate._replace(value=pl.when(pl.col(name).is_not_null()).then(estimate.value))
        if isinstance(rows, Forecasts):
            # The row that a sample most likely lacks has the outcome that its score ruled out.
            fields[f"{name} if wrong"] = rows.mean(loss_of(request, rows.had_it_been_wrong()))
            rise = (pl.col(f"{name} if wrong") - estimate.value).clip(lower_bound=0)
            estimate = estimate._replace(
                rise=rise / estimate.size, fall=estimate.value / estimate.size
            )
            if request.metric.name == "brier" and rows.classes == 2:
                ceilings[f"{name}_high"] = pl.col(f"{name}_high").clip(upper_bound=1)
        estimates |= estimate.stored(name)
    result = table.groups.aggregate(table.rows, fields, list(checks.values()))
    if table.options.interval is None:
        return result
    z = normal_quantile(table.options.interval)
    return with_bounds(result.with_columns(**estimates), bounded, z).with_columns(**ceilings)


def loss_of(request: Request, rows: Rows) -> pl.Expr:
    """The loss of each row: what the metric's formula takes the mean of."""
    request.apply(watched := replace(rows, averaged=[]))
    return watched.averaged[0]


def moments_of(rows: Rows, loss: pl.Expr) -> Moments:
    mass = rows.kept(pl.lit(1.0) if rows.weight is None else rows.weight)
    return Moments.of(rows.kept(loss), mass, mass**2)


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
