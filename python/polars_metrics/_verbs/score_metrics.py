"""Metrics of scores and amounts for each group of a table.

Each function gives the keys, `n` and `n_missing` of its own inputs, and its metrics.
"""

from dataclasses import replace

import polars as pl

from polars_metrics._counts.bins import CALIBRATION_BINS, Bins, calibration_bin
from polars_metrics._counts.ranking import Steps
from polars_metrics._counts.scope import row_counts, total
from polars_metrics._errors import OptionError
from polars_metrics._expressions.scores import (
    ranking_values,
    read_ranked,
    read_rows,
    require_fitting_scores,
)
from polars_metrics._formulas.registry import Request
from polars_metrics._verbs.binned import bin_steps, is_binned, probability_labels
from polars_metrics._verbs.table import Table

MAX_ERROR = "roc_auc_max_error"


def require_rows(table: Table, what: str) -> None:
    if table.is_tally:
        raise OptionError(f"{what} needs each row's own value, which a tally lacks. Pass the rows.")


def ranking_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    if is_binned(table):
        return _of_bins(table, requests)
    rows = read_ranked(requests, table.reading(table.score_role), table.options)
    fields = row_counts(rows.complete) | {"ranked": ranking_values(requests, rows)}
    return table.groups.aggregate(table.rows, fields, rows.checks).unnest("ranked")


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
    return table.groups.aggregate(frame, counts | values, checks)


def mean_metrics(table: Table, requests: list[Request]) -> pl.LazyFrame:
    """For requests that all read the same column."""
    require_rows(table, requests[0].name)
    columns = table.reading(table.score_role if requests[0].reads_scores else "predicted")
    inputs = {request: read_rows(request, columns, table.options) for request in requests}
    values = {r.name: r.apply(rows).fill_nan(None) for r, rows in inputs.items()}
    checks = {check.message: check for rows in inputs.values() for check in rows.checks}
    counts = row_counts(inputs[requests[0]].complete)
    return table.groups.aggregate(table.rows, counts | values, list(checks.values()))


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
    cells = replace(labelled, amounts=amounts).cells(two_class=True)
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
