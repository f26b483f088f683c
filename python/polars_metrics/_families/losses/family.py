"""The families of losses and regression metrics. Their tally has sums, and no dimension."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import ClassVar

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, row_counts
from polars_metrics._families.family import CountedFamily, Outcome, RowFamily
from polars_metrics._families.losses import estimates
from polars_metrics._families.losses.metric import Loss, StatisticMetric
from polars_metrics._families.losses.samples import Sample, stored_sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._inference.clusters import ClusterSums
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.scores import refuse_labels_of_one_score, score_options
from polars_metrics._tally.measures import Count, Setting
from polars_metrics._tally.tally import Spec, Tally


def _expression(
    metric: StatisticMetric, columns: Mapping[str, Column], options: Options
) -> pl.Expr:
    refuse_labels_of_one_score(columns["predicted"], options)
    sample = metric.read(columns, options)
    value = metric.value(lambda statistic: statistic.of_rows(sample))
    return guarded(value, sample.checks.for_group())


class AmountMetrics(CountedFamily[StatisticMetric]):
    prefix: ClassVar[str] = "amounts"
    """What the names of its sums begin with in a stored tally."""

    def expression(
        self, metric: StatisticMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        return _expression(metric, columns, options)

    def sample(self, metric: StatisticMetric, observations: Observations) -> Sample:
        if observations.is_stored:
            return stored_sample(of_scores=self.reads_scores, weighted=observations.weighted)
        return metric.read(self.inputs(observations), observations.options)

    def spec(self, metrics: Sequence[StatisticMetric], observations: Observations) -> Spec:
        sums, specs = Sums(self.prefix, observations.weighted), []
        for metric in metrics:
            sample = self.sample(metric, observations)
            measures = sums.of_rows(sample, squares=observations.wants_estimates)
            measures["count"] = Count()
            for statistic in metric.statistics():
                measures |= statistic.measures(sample, sums)
            if isinstance(metric, Loss) and self.estimated([metric], observations):
                measures |= estimates.measures(metric, sample, sums)
            if isinstance(metric, Loss) and not metric.is_built_in:
                measures[sums.name(metric.sum_name, "probe")] = Setting(metric.probe())
            specs.append(Spec({}, measures) | sample.checks.spec())
        return reduce(or_, specs)

    def results(
        self, tally: Tally, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> pl.DataFrame:
        sums = Sums(self.prefix, observations.weighted)
        fields = {"n": sums.col("count"), "n_missing": pl.col("count") - sums.col("count")}
        for metric in metrics:
            value = metric.value(lambda statistic: statistic.of_tally(sums))
            if observations.is_stored and isinstance(metric, Loss):
                value = metric.within_range(value)
            fields |= Outcome(value, fields["n"]).stored(metric.name)
            if isinstance(metric, Loss) and self.estimated([metric], observations):
                fields |= estimates.estimate(metric, sums).stored(metric.name)
        return tally.keeping().frame.select(*tally.groups.keys, **fields)

    def cluster_sums(
        self, tally: Tally, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> pl.DataFrame:
        sums = Sums(self.prefix, observations.weighted)
        fields = {"n": sums.col("count")}
        for loss in (metric for metric in metrics if isinstance(metric, Loss)):
            fields |= ClusterSums(sums.col(loss.sum_name, "sum"), sums.mass).stored(loss.name)
        return tally.keeping().frame.select(*tally.groups.keys, **fields)

    def paired_spec(self, metrics: Sequence[StatisticMetric], observations: Observations) -> Spec:
        spec = Spec({}, {"count": Count()})
        for loss in (metric for metric in metrics if isinstance(metric, Loss)):
            sides = observations.suffixed(BASELINE), observations
            base, other = (self.sample(loss, side) for side in sides)
            measures = estimates.paired_measures(loss, base, other)
            spec |= Spec({}, measures, base.checks.of_rows) | other.checks.spec()
        return spec

    def paired_cluster_sums(
        self, tally: Tally, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> pl.DataFrame:
        fields: Fields = {}
        for loss in (metric for metric in metrics if isinstance(metric, Loss)):
            window, weighted = observations.groups.window, observations.weighted
            fields["n"], sums = estimates.paired_cluster_sums(loss, window, weighted=weighted)
            fields |= sums.stored(loss.name)
        return tally.keeping().frame.select(*tally.groups.keys, **fields)

    def paired_results(
        self, tally: Tally, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> pl.DataFrame:
        frame = tally.keeping().frame.with_columns(joined="count")
        for metric in metrics:
            assert isinstance(metric, Loss)
            frame = estimates.with_paired(frame, metric, weighted=observations.weighted)
        return frame


class ForecastMetrics(AmountMetrics):
    prefix, reads_scores = "scores", True

    def options_read(self, metric: StatisticMetric, observations: Observations) -> set[str]:
        return score_options(self.inputs(observations)["predicted"])


class Medians(RowFamily[StatisticMetric]):
    def expression(
        self, metric: StatisticMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        return _expression(metric, columns, options)

    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[StatisticMetric], observations: Observations
    ) -> pl.DataFrame:
        fields: Fields = {}
        checks = []
        for metric in metrics:
            sample = metric.read(self.inputs(observations), observations.options)
            value = metric.combine(*(each.of_rows(sample) for each in metric.statistics()))
            fields |= row_counts(sample.complete)
            fields |= Outcome(value, fields["n"]).stored(metric.name)
            checks += sample.checks.for_group()
        return observations.groups.aggregate(rows, fields, checks)


AMOUNTS, FORECASTS, MEDIANS = AmountMetrics(), ForecastMetrics(), Medians()
