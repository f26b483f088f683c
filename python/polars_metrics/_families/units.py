"""The family behind `per=`: means over units, such as queries, of another metric's values.

Its rows are the units, with a column for each metric's value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, defined
from polars_metrics._families.family import CountedFamily, Family, Outcome, PairedOutcome
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._families.metric import Metric
from polars_metrics._inference.clusters import ClusterSums
from polars_metrics._inference.differences import SIDES
from polars_metrics._inference.estimate import Method, Scale
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.scores import Checks
from polars_metrics._tally.measures import Count, Measure, Sum
from polars_metrics._tally.tally import Spec, Tally

_UNSEEN_GAP = 1 / 3
"""How far two models typically differ on a unit unlike those seen, as a share of the range."""


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitMean(Metric):
    is_approximate: bool

    @classmethod
    def of(cls, metric: Metric, *, is_approximate: bool) -> "UnitMean":
        method: Method = "forecast" if Scale("mean", *metric.range).is_bounded else "mean"
        return cls(
            formula=metric.formula,
            stem=metric.name,
            better=metric.better,
            range=metric.range,
            interval=method,
            is_approximate=is_approximate,
        )

    @property
    def family(self) -> Family[Any]:
        return APPROXIMATE_UNITS if self.is_approximate else UNITS

    @property
    def options(self) -> tuple[str, ...]:
        return ()

    @property
    def sums(self) -> Sums:
        return Sums(f"{self.name} units", weighted=False)

    def sample(self, *suffixes: str) -> Sample:
        """The units for which every one of these sides has a value."""
        values = [Outcome.read(self.name, suffix).shown for suffix in suffixes]
        complete = pl.all_horizontal(value.is_not_null() for value in values)
        return Sample((values[0], values[-1]), complete, None, Checks())


class Units(CountedFamily[UnitMean]):
    def expression(
        self, metric: UnitMean, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        return Outcome.read(metric.name).shown.mean()

    def spec(self, metrics: Sequence[UnitMean], observations: Observations) -> Spec:
        measures: dict[str, Measure] = {"count": Count(), "n": Count(pl.col("n") > 0)}
        measures |= {"rows": Sum(pl.col("n")), "n_missing": Sum(pl.col("n_missing"))}
        for metric in metrics:
            sample, sums, each = metric.sample(""), metric.sums, Outcome.read(metric.name)
            measures |= sums.of_rows(sample, squares=False)
            measures |= sums.of_value("value", sample, each.shown, moments=True)
            measures |= sums.of_value("error", sample, each.binning_error)
            measures[sums.name("rows")] = Sum(each.used)
        return Spec({}, measures)

    def results(
        self, tally: Tally, metrics: Sequence[UnitMean], observations: Observations
    ) -> pl.DataFrame:
        fields: Fields = {}
        rows = pl.col("rows") + pl.col("n_missing")
        for metric in metrics:
            sums, (_, low, high) = metric.sums, metric.scale
            mean, error = defined(sums.mean("value")), defined(sums.mean("error"))
            fields |= Outcome(mean, sums.col("count"), error).stored(metric.name)
            fields[left_out(metric).meta.output_name()] = defined(1 - sums.col("rows") / rows)
            estimate = sums.moments("value").estimate()._replace(max_error=error.fill_null(0))
            if metric.scale.is_bounded:
                rise, fall = (high - mean) / estimate.size, (mean - low) / estimate.size
                estimate = estimate._replace(rise=rise, fall=fall)
            fields |= estimate.stored(metric.name) if observations.wants_estimates else {}
        return tally.frame.select(*tally.groups.keys, "n", "n_missing", **fields)

    def cluster_sums(
        self, tally: Tally, metrics: Sequence[UnitMean], observations: Observations
    ) -> pl.DataFrame:
        found = (ClusterSums(m.sums.col("value_sum"), m.sums.mass).stored(m.name) for m in metrics)
        return tally.frame.select(
            *tally.groups.keys, "n", **{k: v for f in found for k, v in f.items()}
        )

    def paired_spec(self, metrics: Sequence[UnitMean], observations: Observations) -> Spec:
        measures: dict[str, Measure] = {"count": Count()}
        for metric in metrics:
            sample, sums = metric.sample(BASELINE, ""), metric.sums
            old, new = (Outcome.read(metric.name, suffix).shown for suffix in (BASELINE, ""))
            measures |= sums.of_rows(sample, squares=False)
            measures |= sums.of_value("gap", sample, new - old, moments=True)
            for side, suffix, value in zip(SIDES, (BASELINE, ""), (old, new), strict=True):
                measures |= sums.of_value(side, sample, value)
                measures[sums.name(side, "rows")] = Count(metric.sample(suffix).complete)
            measures[sums.name("differing")] = Count(new != old)
            sizes = examples_of(metric, BASELINE), examples_of(metric)
            measures[f"{metric.name} lacking"] = Sum((sizes[0] - sizes[1]).abs())
            measures[f"{metric.name} fullest"] = Sum(pl.max_horizontal(sizes))
            errors = (Outcome.read(metric.name, suffix).binning_error for suffix in (BASELINE, ""))
            measures |= sums.of_value("error", sample, pl.sum_horizontal(errors))
        return Spec({}, measures)

    def paired_results(
        self, tally: Tally, metrics: Sequence[UnitMean], observations: Observations
    ) -> pl.DataFrame:
        frame = tally.frame.with_columns(joined="count")
        for metric in metrics:
            sums, (_, low, high) = metric.sums, metric.scale
            old, new = (defined(sums.mean(side)) for side in SIDES)
            gap = sums.moments("gap").estimate()
            if metric.scale.is_bounded:
                typical = _UNSEEN_GAP * (high - low) / gap.size
                gap = gap._replace(variance=gap.variance + typical**2 / 2)
                # At worst, one model is at the far end of the range on a unit that was not seen.
                step = ((high - low) / 2 + (old + new - high - low).abs() / 2) / gap.size
            else:
                step = pl.when(sums.col("differing") == 0).then(old.abs() / gap.size).otherwise(0.0)
            gap = gap._replace(rise=step, fall=step, max_error=sums.mean("error").fill_nan(0.0))
            used = (sums.col(side, "rows") for side in SIDES)
            outcome = PairedOutcome(old, new, sums.col("count"), sums.col("differing"), *used)
            frame = frame.with_columns(**outcome.stored(metric.name), **gap.stored(metric.name))
        return frame

    def paired_cluster_sums(
        self, tally: Tally, metrics: Sequence[UnitMean], observations: Observations
    ) -> pl.DataFrame:
        fields = {"n": metrics[0].sums.col("count")}
        for metric in metrics:
            fields |= ClusterSums(metric.sums.col("gap_sum"), metric.sums.mass).stored(metric.name)
        return tally.frame.select(*tally.groups.keys, **fields)


class ApproximateUnits(Units):
    is_approximate = True


def left_out(metric: Metric, suffix: str = "") -> pl.Expr:
    """The share of the rows, not of the units, that a mean over units could not use."""
    return pl.col(f"{metric.name} left out{suffix}")


def examples_of(metric: Metric, suffix: str = "") -> pl.Expr:
    """The rows of a unit that every model must have, whether or not it answered them."""
    return pl.col(f"{metric.name} examples{suffix}")


def lacking_examples(metric: Metric) -> tuple[pl.Expr, pl.Expr]:
    """In the paired units: the rows that only one model has, and their share."""
    lacking = pl.col(f"{metric.name} lacking").fill_null(0).cast(pl.Int64)
    return lacking, defined(lacking / pl.col(f"{metric.name} fullest"))


UNITS, APPROXIMATE_UNITS = Units(), ApproximateUnits()
