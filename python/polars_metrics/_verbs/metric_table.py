"""Computes each family of metrics from its own inputs, and joins the families by group."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_metrics._core.checks import assertion, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.scope import row_counts
from polars_metrics._core.wording import advice
from polars_metrics._formulas.registry import Request, side_read
from polars_metrics._inputs.numbers import nan_checks
from polars_metrics._inputs.unanswered import unanswered_checks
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
        raise OptionError(
            f"{kinds['regression'][0].name} "
            + advice(
                "reads predicted, not score=. Name it.", "reads --predicted, not --score. Name it."
            )
        )

    table = with_answers_checked(table, requests)

    of_predictions: list[Family] = []
    of_scores: list[Family] = []
    if kinds["labels"] or counts:
        of_predictions.append(
            partial(
                label_metrics, requests=kinds["labels"], counts=counts, n_of=side_read(requests)
            )
        )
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
    # Each metric's own rows, for `compare`. Label metrics give theirs, as some read one side.
    for place, family in enumerate(families):
        own = [r for r in getattr(family, "keywords", {}).get("requests", ()) if not r.reads_labels]
        parts[place] = parts[place].with_columns(**{f"{r.name} rows": "n" for r in own})
    if of_scores:
        parts[len(of_predictions)] = parts[len(of_predictions)].with_columns(n_scored="n")
    result, *others = parts
    for other in others:
        result = table.groups.join(result, other.drop("n", "n_missing"))
    return result


def with_answers_checked(table: Table, requests: list[Request]) -> Table:
    """Apply `unanswered="error"` to scores and amounts. Labels are checked as they are read."""
    if all(request.reads_labels for request in requests):
        return table
    scored = any(request.reads_scores for request in requests)
    checks = []
    for role in dict.fromkeys([table.main_role, *[table.score_role] * scored]):
        checks += unanswered_checks(table.columns, _whole(table.columns[role]), table.options)
    return replace(table, rows=table.rows.filter(assertion(checks))) if checks else table


def _whole(scores: Column) -> Column:
    """Scores for each class are no answer unless every class has one."""
    if isinstance(scores.dtype, pl.Struct):
        gaps = pl.any_horizontal(scores.expr.struct[f.name].is_null() for f in scores.dtype.fields)
    elif isinstance(scores.dtype, pl.List | pl.Array):
        items = scores.expr.cast(pl.List(scores.dtype.inner))
        gaps = items.list.eval(pl.element().is_null()).list.any()
    else:
        return scores
    return replace(scores, expr=pl.when(~gaps).then(scores.expr))


def _rows_predicted(table: Table) -> pl.LazyFrame:
    """`n` and `n_missing` alone, where no metric reads `predicted`."""
    columns = [
        table.columns[role] for role in ("truth", "predicted", "weight") if role in table.columns
    ]
    complete = pl.all_horizontal(column.expr.is_not_null() for column in columns)
    counts = row_counts(complete, table.amounts.get("count"))
    return table.groups.aggregate(table.rows, counts, for_group(nan_checks(columns[1])))
