"""Computes each family of metrics from its own inputs, and joins the families by group."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_metrics._counts.scope import row_counts
from polars_metrics._errors import OptionError
from polars_metrics._formulas.registry import Request
from polars_metrics._inputs.checks import for_group
from polars_metrics._inputs.numbers import nan_checks
from polars_metrics._verbs.label_metrics import label_metrics
from polars_metrics._verbs.score_metrics import calibration_metrics, mean_metrics, ranking_metrics
from polars_metrics._verbs.selection import Selection, requests_of
from polars_metrics._verbs.table import Table

Family: TypeAlias = Callable[[Table], pl.LazyFrame]


def metric_table(table: Table, chosen: Selection) -> pl.LazyFrame:
    """The keys, `n`, `n_missing` and the chosen columns; with a score metric, `n_scored`."""
    requests = requests_of(chosen)
    counts = len(requests) < len(chosen)
    kinds: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        kinds["labels" if request.reads_labels else request.metric.kind].append(request)
    if kinds["regression"] and "predicted" not in table.columns:
        raise OptionError(f"{kinds['regression'][0].name} reads predicted, not score=. Name it.")

    of_predictions: list[Family] = []
    of_scores: list[Family] = []
    if kinds["labels"] or counts:
        of_predictions.append(partial(label_metrics, requests=kinds["labels"], counts=counts))
    if kinds["regression"]:
        of_predictions.append(partial(mean_metrics, requests=kinds["regression"]))
    if kinds["ranking"]:
        of_scores.append(partial(ranking_metrics, requests=kinds["ranking"]))
    if means := kinds["probability"] + kinds["class scores"]:
        of_scores.append(partial(mean_metrics, requests=means))
    if kinds["calibration"]:
        of_scores.append(partial(calibration_metrics, requests=kinds["calibration"]))
    if not of_predictions and table.score_role != table.main_role:
        of_predictions.append(_rows_predicted)

    families = of_predictions + of_scores
    parts = [run(own) for run, own in zip(families, table.passes(len(families)), strict=True)]
    if of_scores:
        parts[len(of_predictions)] = parts[len(of_predictions)].with_columns(n_scored="n")
    result, *others = parts
    for other in others:
        result = table.groups.join(result, other.drop("n", "n_missing"))
    return result


def _rows_predicted(table: Table) -> pl.LazyFrame:
    """`n` and `n_missing` alone, where no metric reads `predicted`."""
    columns = [
        table.columns[role] for role in ("truth", "predicted", "weight") if role in table.columns
    ]
    complete = pl.all_horizontal(column.expr.is_not_null() for column in columns)
    counts = row_counts(complete, table.amounts.get("count"))
    return table.groups.aggregate(table.rows, counts, for_group(nan_checks(columns[1])))
