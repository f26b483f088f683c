"""The families of losses and regression metrics. Their tally has sums, and no dimension."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import ClassVar

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, row_counts
from polars_metrics._families.family import CountedFamily, RowFamily
from polars_metrics._families.losses import delta, estimates
from polars_metrics._families.losses.estimates import Summed
from polars_metrics._families.losses.metric import Loss, StatisticMetric
from polars_metrics._families.losses.samples import Sample, stored_sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._families.outcomes import (
    Measured,
    Outcome,
    PairedOutcome,
    floats,
    measured,
    value_column,
    with_estimates,
)
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.scores import refuse_labels_of_one_score, score_options
from polars_metrics._tally.measures import Count, Measure, Setting
from polars_metrics._tally.tally import Spec, Tally

_SIDES = ("baseline", "candidate")


def _expression(
    metric: StatisticMetric, columns: Mapping[str, Column], options: Options
) -> pl.Expr:
    refuse_labels_of_one_score(columns["predicted"], options)
    sample = metric.read(columns, options)
    value = metric.value(lambda statistic: statistic.of_rows(sample))
    return guarded(value, sample.checks.for_group())


class AmountMetrics(CountedFamily[StatisticMetric]):
    sums_prefix: ClassVar[str] = "amounts"

    def expression(
        self, metric: StatisticMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        return _expression(metric, columns, options)

    def sample(self, metric: StatisticMetric, observations: Observations) -> Sample:
        if observations.is_stored:
            return stored_sample(of_scores=self.reads_scores, weighted=observations.weighted)
        return metric.read(self.inputs(observations), observations.options)

    def true_class(self, observations: Observations) -> tuple[str, Column] | None:
        return super().true_class(observations) if self.reads_scores else None

    def spec(self, metrics: Sequence[StatisticMetric], observations: Observations) -> Spec:
        sums, specs = Sums(self.sums_prefix, observations.weighted), []
        for metric in metrics:
            sample = self.sample(metric, observations)
            measures = sums.of_rows(sample, squares=observations.wants_estimates)
            measures["count"] = Count()
            for statistic in metric.statistics():
                measures |= statistic.measures(sample, sums)
            if self.estimated([metric], observations):
                if isinstance(metric, Loss):
                    measures |= estimates.measures(metric, sample, sums)
                else:
                    measures |= delta.measures(metric, sample, sums)
            if observations.is_stored:
                measures |= self.marks([metric])
            specs.append(Spec({}, measures) | sample.checks.spec())
        return reduce(or_, specs)

    def marks(self, metrics: Sequence[StatisticMetric]) -> dict[str, Measure]:
        own = [m for m in metrics if isinstance(m, Loss) and not m.is_built_in]
        return {f"{self.sums_prefix}_{m.sum_name}_probe": Setting(m.probe()) for m in own}

    def results(
        self, tally: Tally, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> Measured[Outcome]:
        sums, summed = Sums(self.sums_prefix, observations.weighted), Summed.of(tally, observations)
        fields = {"n": sums.col("count"), "n_missing": pl.col("count") - sums.col("count")}
        for metric in metrics:
            value = metric.of_tally(sums)
            is_doubtful = observations.is_stored and isinstance(metric, Loss)
            fields[value_column(metric)] = metric.within_range(value) if is_doubtful else value
        table, found = summed.groups.with_columns(**fields), {}
        for metric in self.estimated(metrics, observations):
            if isinstance(metric, Loss):
                found[metric.name] = estimates.estimate(metric, sums, summed)
            else:
                found[metric.name] = delta.estimate(
                    metric, sums, summed, floats(table[value_column(metric)])
                )
        return with_estimates(measured(tally.groups, table, metrics), found)

    def paired_spec(self, metrics: Sequence[StatisticMetric], observations: Observations) -> Spec:
        sums, spec = Sums(self.sums_prefix, observations.weighted), Spec({}, {"count": Count()})
        for metric in metrics:
            sides = [
                self.sample(metric, s) for s in (observations.suffixed(BASELINE), observations)
            ]
            base, other = (
                replace(s, complete=sides[0].complete & sides[1].complete) for s in sides
            )
            measures = sums.of_rows(other, squares=True)
            for side, sample in zip(_SIDES, (base, other), strict=True):
                measures |= sums.of_side(side).of_rows(sample, squares=False)
                for statistic in metric.statistics():
                    measures |= statistic.measures(sample, sums.of_side(side))
            if isinstance(metric, Loss):
                measures |= estimates.paired_measures(metric, base, other, sums)
            else:
                measures |= delta.paired_measures(metric, base, other, sums)
            spec |= Spec({}, measures, base.checks.of_rows) | other.checks.spec()
        return spec

    def paired_results(
        self, tally: Tally, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> Measured[PairedOutcome]:
        sums, summed = Sums(self.sums_prefix, observations.weighted), Summed.of(tally, observations)
        outcomes = {}
        for metric in metrics:
            values = {side: metric.of_tally(sums.of_side(side)) for side in _SIDES}
            old, new = summed.groups.select(**values)
            if isinstance(metric, Loss):
                found = estimates.difference(
                    metric, sums, summed, floats(old) ** (2 if metric.root_of else 1)
                )
            else:
                found = delta.difference(metric, sums, summed, floats(old), floats(new))
            outcomes[metric.name] = PairedOutcome(old, new, *found)
        return Measured(tally.groups.keys_of(summed.groups), outcomes)


class ForecastMetrics(AmountMetrics):
    sums_prefix, reads_scores = "scores", True

    def options_read(self, metric: StatisticMetric, observations: Observations) -> set[str]:
        return score_options(self.inputs(observations)["predicted"])


class Medians(RowFamily[StatisticMetric]):
    def expression(
        self, metric: StatisticMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        return _expression(metric, columns, options)

    def true_class(self, observations: Observations) -> None:
        return None

    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> Measured[Outcome]:
        fields: Fields = {}
        checks, groups = [], observations.groups
        for metric in metrics:
            sample = metric.read(self.inputs(observations), observations.options)
            value = metric.combine(*(each.of_rows(sample) for each in metric.statistics()))
            fields |= row_counts(sample.complete) | {value_column(metric): value}
            checks += sample.checks.for_group()
        return measured(groups, groups.sort(groups.aggregate(rows, fields, checks)), metrics)


AMOUNTS, FORECASTS, MEDIANS = AmountMetrics(), ForecastMetrics(), Medians()
