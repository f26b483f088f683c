"""The family of calibration metrics. Its tally has the sums of each bin of equal width."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import (
    Fields,
    Get,
    field,
    record,
    regroup,
    row_counts,
    total,
    whole_rows,
)
from polars_metrics._core.wording import setting
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import Measured, Outcome, measured, value_column
from polars_metrics._inputs.bins import calibration_bin
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.scores import Scored, read_scored, require_fitting_scores
from polars_metrics._tally.measures import Count, Measure, Setting, Sum
from polars_metrics._tally.tally import Spec, Tally

DEFAULT_BINS = 10
BIN, BINS = "scores_calibration_bin", "scores_calibration_bins"
_MOST_STREAMED_BINS = 32


class BinSums(NamedTuple):
    """Each bin's rows, its positive rows, and the sum of its scores. With weights, all weighted."""

    mass: pl.Expr
    positives: pl.Expr
    scores: pl.Expr

    @classmethod
    def read(cls, get: Get) -> "BinSums":
        return cls(*(get(f"scores_calibration_{name}") for name in cls._fields))


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibrationMetric(Metric):
    """Its formula is given `BinSums`."""

    @property
    def options(self) -> tuple[str, ...]:
        return "bins", "positive", "weight"


class Calibration(CountedFamily[CalibrationMetric]):
    reads_scores, sums_prefix = True, "scores"

    def expression(
        self, metric: CalibrationMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        require_fitting_scores(metric.name, columns["predicted"], many=False)
        require_equal_bins(options)
        rows, bins = read_scored(columns, options, probability=True), number_of_bins(options)
        index, amounts = calibration_bin(rows.score, bins), _amounts(rows)
        if bins > _MOST_STREAMED_BINS:
            listed = regroup(whole_rows({"bin": index, **amounts}), ["bin"], list(amounts))
        else:
            # Sums for each bin stream, but their cost grows with the number of bins.
            listed = pl.list(
                record({name: total(index == place, amount) for name, amount in amounts.items()})
                for place in range(bins)
            )
        value = listed.list.agg(metric.apply(BinSums.read(field)).fill_nan(None))
        return guarded(value, rows.checks.for_group())

    def options_read(self, metric: CalibrationMetric, observations: Observations) -> set[str]:
        return {"positive"} if observations.options.bins == "logit" else {"positive", "bins"}

    def spec(self, metrics: Sequence[CalibrationMetric], observations: Observations) -> Spec:
        """Missing rows are in a null bin."""
        columns, options = self.inputs(observations), observations.options
        for metric in metrics:
            require_fitting_scores(metric.name, columns["predicted"], many=False)
        bins = number_of_bins(options)
        rows = Scored.stored()
        if not observations.is_stored:
            rows = read_scored(columns, options, probability=True)
        index = pl.when(rows.complete).then(calibration_bin(rows.score, bins))
        measures: dict[str, Measure] = {"count": Count(), "scores_count": Count(rows.complete)}
        measures |= {name: Sum(amount) for name, amount in _amounts(rows).items()}
        measures[BINS] = Setting(None if observations.is_stored and not options.bins else bins)
        return Spec({BIN: Column(index, pl.Int32(), "the bin")}, measures) | rows.checks.spec()

    def results(
        self, tally: Tally, metrics: Sequence[CalibrationMetric], observations: Observations
    ) -> Measured[Outcome]:
        fields = row_counts(pl.col(BIN).is_not_null(), pl.col("count"))
        for metric in metrics:
            fields[value_column(metric)] = metric.apply(BinSums.read(pl.col)).fill_nan(None)
        table = tally.groups.aggregate(tally.keeping(BIN).frame, fields)
        return measured(tally.groups, tally.groups.sort(table), metrics)


def require_equal_bins(options: Options) -> None:
    if options.bins == "logit":
        raise OptionError(
            f"{setting('bins', 'logit')} is for rankings. Calibration takes a number of bins."
        )


def number_of_bins(options: Options) -> int:
    """Bins in log-odds are for rankings alone."""
    return options.bins if isinstance(options.bins, int) else DEFAULT_BINS


def _amounts(rows: Scored) -> Fields:
    weight = pl.lit(1.0, pl.Float64) if rows.weight is None else rows.weight
    outcome, score = rows.positive.cast(pl.Float64), rows.score.expr.cast(pl.Float64)
    return {
        f"scores_calibration_{name}": pl.when(rows.complete).then(amount).otherwise(0.0)
        for name, amount in BinSums(weight, weight * outcome, weight * score)._asdict().items()
    }


CALIBRATION = Calibration()
