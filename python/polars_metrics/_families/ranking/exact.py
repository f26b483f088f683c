"""The family of ranking metrics on exact scores. It sorts each group's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, field, record, row_counts, total
from polars_metrics._core.wording import setting
from polars_metrics._core.workarounds import let
from polars_metrics._families.family import Family, Outcome, PairedOutcome, RowFamily
from polars_metrics._families.ranking.binned import BINNED_RANKING
from polars_metrics._families.ranking.delong import (
    paired_moments,
    placement_moments,
    with_auc_estimate,
    with_paired_estimate,
)
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.steps import (
    Steps,
    class_score_rows,
    one_against_rest,
    over_steps,
    pooled,
    step_list,
)
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.scores import (
    ClassScored,
    Scored,
    has_class_scores,
    read_class_scored,
    read_scored,
    refuse_labels_of_one_score,
    score_options,
)


class ExactRanking(RowFamily[RankingMetric]):
    reads_scores = True

    def expression(
        self, metric: RankingMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        refuse_labels_of_one_score(columns["predicted"], options)
        rows = _read([metric], columns, options)
        value = ranking_values([metric], rows).struct.field(metric.name)
        return guarded(value, rows.checks.for_group())

    def for_input(self, observations: Observations) -> Family[Any]:
        is_binned = observations.is_stored or observations.options.bins is not None
        return BINNED_RANKING if is_binned else self

    def options_read(self, metric: RankingMetric, observations: Observations) -> set[str]:
        return score_options(self.inputs(observations)["predicted"])

    def describe(self, metric: RankingMetric) -> str:
        return f"{metric.name} without bins, such as {setting('bins', 'logit')},"

    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[RankingMetric], observations: Observations
    ) -> pl.LazyFrame:
        scored = _read(metrics, self.inputs(observations), observations.options)
        estimated, moments = self.estimated(metrics, observations), dict[str, pl.Expr]()
        if estimated and isinstance(scored, Scored):
            steps, squares, weight = Steps.read(field), None, scored.weight
            if weight is not None:
                squares = (
                    field("tp_sq") - field("tp_sq_above"),
                    field("fp_sq") - field("fp_sq_above"),
                )
            values = {metric.name: metric.apply(steps).fill_nan(None) for metric in metrics}
            moments = placement_moments(steps, squares)
            listed = step_list(scored, None if weight is None else {"sq": weight**2})
            ranked = listed.list.agg(record(values | moments))
        else:
            ranked = ranking_values(metrics, scored)
        fields = row_counts(scored.complete) | {"ranked": ranked}
        result = observations.groups.aggregate(rows, fields, scored.checks.for_group())
        found = {name: pl.col("ranked").struct.field(name) for name in moments}
        for metric in metrics:
            value = pl.col("ranked").struct.field(metric.name)
            found |= Outcome(value, pl.col("n")).stored(metric.name)
        result = result.with_columns(**found)
        for metric in estimated:
            auc = Outcome.read(metric.name).shown
            result = with_auc_estimate(result, metric.name, auc, pl.lit(0.0))
        return result

    def paired_results(
        self, rows: pl.LazyFrame, metrics: Sequence[RankingMetric], observations: Observations
    ) -> pl.LazyFrame:
        base, other = (
            read_scored(self.inputs(side), side.options, probability=False)
            for side in (observations.suffixed(BASELINE), observations)
        )
        both, own_rows = base.complete & other.complete, [total(s.complete) for s in (base, other)]
        checks = [*base.checks.for_group(), *other.checks.for_group()]
        base, other = (
            replace(s, positive=pl.when(both).then(other.positive)) for s in (base, other)
        )
        fields: Fields = {"joined": pl.len().cast(pl.Int64), **paired_moments(base, other)}
        for metric in metrics:
            old, new = (ranking_values([metric], side).struct[0] for side in (base, other))
            fields |= PairedOutcome(old, new, total(both), total(both), *own_rows).stored(
                metric.name
            )
        result = observations.groups.aggregate(rows, fields, checks)
        for metric in metrics:
            outcome = PairedOutcome.read(metric.name)
            result = with_paired_estimate(result, metric.name, outcome.candidate - outcome.baseline)
        return result


def _read(
    metrics: Sequence[RankingMetric], columns: Mapping[str, Column], options: Options
) -> Scored | ClassScored:
    for metric in metrics:
        metric.require_fitting(columns["predicted"])
    read = read_class_scored if has_class_scores(columns["predicted"]) else read_scored
    return read(columns, options, probability=False)


def ranking_values(metrics: Sequence[RankingMetric], rows: Scored | ClassScored) -> pl.Expr:
    """A struct with a field for each metric, from one sort of each class's scores."""

    def of_steps(chosen: Sequence[RankingMetric], steps: Steps) -> pl.Expr:
        values = {metric.name: metric.apply(steps) for metric in chosen}
        return record({**values, "support": steps.positives})

    def result(metric: RankingMetric) -> pl.Expr:
        if metric.average in ("binary", "micro"):
            return field("whole").struct.field(metric.name).fill_nan(None)
        return field("classes").list.agg(_averaged(metric))

    if isinstance(rows, Scored):
        found = record({"whole": over_steps(rows, lambda steps: of_steps(metrics, steps))})
    else:
        parts = {}
        if micro := [r for r in metrics if r.average == "micro"]:
            parts["whole"] = over_steps(pooled(rows), lambda steps: of_steps(micro, steps))
        if others := [r for r in metrics if r.average != "micro"]:
            parts["classes"] = pl.list(
                over_steps(one_against_rest(rows, place), lambda steps: of_steps(others, steps))
                for place in rows.covered
            )
        found = class_score_rows(rows).list.agg(record(parts))
    return let(found, lambda _: record({metric.name: result(metric) for metric in metrics}))


def _averaged(metric: RankingMetric) -> pl.Expr:
    """A class without a true row has no ranking, and is left out rather than counted as 0."""
    value, support = field(metric.name).fill_nan(None), field("support")
    if metric.average == "weighted":
        return ((value * support).sum() / support.filter(value.is_not_null()).sum()).fill_nan(None)
    return {"macro": value.mean, "worst": value.min, "best": value.max}[metric.average]()


EXACT_RANKING = ExactRanking()
