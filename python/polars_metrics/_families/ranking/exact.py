"""The family of ranking metrics on exact scores. It sorts each group's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import field, record, row_counts
from polars_metrics._core.wording import advice, setting
from polars_metrics._core.workarounds import let
from polars_metrics._families.family import Family, RowFamily
from polars_metrics._families.outcomes import Measured, Outcome, measured, value_column
from polars_metrics._families.ranking.binned import BINNED_RANKING
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.steps import (
    Steps,
    WithUnretrieved,
    balanced_weight,
    class_score_rows,
    one_against_rest,
    over_steps,
    pooled,
)
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.scores import (
    Checks,
    ClassScored,
    Scored,
    has_class_scores,
    many_classes_advice,
    read_class_scored,
    read_scored,
    refuse_labels_of_one_score,
    score_options,
)
from polars_metrics._inputs.unanswered import unanswered_checks, whole_answer


class ExactRanking(RowFamily[RankingMetric]):
    reads_scores = True

    def expression(
        self, metric: RankingMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        refuse_labels_of_one_score(columns["predicted"], options)
        rows = _read([metric], columns, options)
        value = ranking_values([metric], rows).struct.field(metric.name)
        answered = Checks(unanswered_checks(columns, whole_answer(columns["predicted"]), options))
        return guarded(value, [*rows.checks.for_group(), *answered.for_group()])

    def for_input(self, observations: Observations) -> Family[Any]:
        is_binned = observations.is_stored or observations.options.bins is not None
        return BINNED_RANKING if is_binned else self

    def options_read(self, metric: RankingMetric, observations: Observations) -> set[str]:
        return score_options(self.inputs(observations)["predicted"])

    def describe(self, metric: RankingMetric) -> str:
        if metric.binning_error is None:
            return metric.name
        return f"{metric.name} without bins, such as {setting('bins', 'logit')},"

    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[RankingMetric], observations: Observations
    ) -> Measured[Outcome]:
        scored = _read(metrics, self.inputs(observations), observations.options)
        fields = row_counts(scored.complete) | {"ranked": ranking_values(metrics, scored)}
        groups = observations.groups
        table = groups.sort(groups.aggregate(rows, fields, scored.checks.for_group()))
        values = {value_column(m): pl.col("ranked").struct.field(m.name) for m in metrics}
        return measured(groups, table.with_columns(**values), metrics)


def _read(
    metrics: Sequence[RankingMetric], columns: Mapping[str, Column], options: Options
) -> Scored | ClassScored:
    for metric in metrics:
        metric.require_fitting(columns["predicted"], weighted="weight" in columns)
    if has_class_scores(columns["predicted"]):
        return read_class_scored(columns, options, probability=False)
    return _read_one(columns, options)


def _read_one(columns: Mapping[str, Column], options: Options) -> Scored:
    many = f"{many_classes_advice()} For grades of relevance, say which are relevant, " + advice(
        "as in pl.col(name) >= 1.", "as in --column 'NAME=label >= 1'."
    )
    rows = read_scored(columns, options, probability=False, many=many)
    return WithUnretrieved(**vars(rows)) if options.counts_unanswered else rows


def ranking_values(metrics: Sequence[RankingMetric], rows: Scored | ClassScored) -> pl.Expr:
    """A struct with a field for each metric, from one sort of each class's scores."""

    def of_steps(chosen: Sequence[RankingMetric], steps: Steps) -> pl.Expr:
        values = {metric.name: metric.apply(steps) for metric in chosen}
        return record({**values, "support": steps.positives})

    def result(metric: RankingMetric) -> pl.Expr:
        if metric.average in ("binary", "micro"):
            return field("whole").struct.field(metric.name).fill_nan(None)
        return field("pairs" if metric.average == "ovo" else "classes").list.agg(_averaged(metric))

    if isinstance(rows, Scored):
        found = record({"whole": over_steps(rows, lambda steps: of_steps(metrics, steps))})
    else:
        parts = {}
        if micro := [r for r in metrics if r.average == "micro"]:
            parts["whole"] = over_steps(pooled(rows), lambda steps: of_steps(micro, steps))
        if others := [r for r in metrics if r.average not in ("micro", "ovo")]:
            parts["classes"] = pl.list(
                over_steps(one_against_rest(rows, place), lambda steps: of_steps(others, steps))
                for place in rows.covered
            )
        if paired := [r for r in metrics if r.average == "ovo"]:
            parts["pairs"] = pl.list(
                over_steps(
                    replace(one_against_rest(rows, place), weight=balanced_weight(rows)),
                    lambda steps: of_steps(paired, steps),
                )
                for place in rows.covered
            )
        found = class_score_rows(rows).list.agg(record(parts))
    return let(found, lambda _: record({metric.name: result(metric) for metric in metrics}))


def _averaged(metric: RankingMetric) -> pl.Expr:
    """A class without a true row has no ranking, and is left out rather than counted as 0."""
    value, support = field(metric.name).fill_nan(None), field("support")
    if metric.average == "weighted":
        return ((value * support).sum() / support.filter(value.is_not_null()).sum()).fill_nan(None)
    return {"worst": value.min, "best": value.max}.get(metric.average, value.mean)()


EXACT_RANKING = ExactRanking()
