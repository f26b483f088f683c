"""The family of ranking metrics whose truth is a grade of relevance, and not a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column, is_text
from polars_metrics._core.options import Options
from polars_metrics._core.scope import field, record, row_counts
from polars_metrics._core.workarounds import let
from polars_metrics._families.family import RowFamily
from polars_metrics._families.outcomes import Measured, Outcome, measured, value_column
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.steps import sort_key
from polars_metrics._inputs.numbers import Floor, read_amount, read_score
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.scores import Checks, read_scored
from polars_metrics._inputs.unanswered import unanswered_checks
from polars_metrics._tally.tally import Spec


class Gains(NamedTuple):
    """A group's relevant rows, and where they are ranked."""

    gain: pl.Expr
    above: pl.Expr
    at_or_above: pl.Expr
    """These three have a value for each relevant row that has a score: its relevance, and the
    numbers of rows with a higher score, and with at least its score."""
    ideal: pl.Expr
    """The relevance of every relevant row, highest first."""
    ranked: pl.Expr
    """The number of rows that have a score."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GradedMetric(RankingMetric):
    """Its formula is given `Gains`."""


class _Rows(NamedTuple):
    gain: pl.Expr
    score: Column
    complete: pl.Expr
    checks: Checks


def _read(
    metrics: Sequence[GradedMetric], columns: Mapping[str, Column], options: Options
) -> _Rows:
    for metric in metrics:
        metric.require_fitting(columns["predicted"], weighted="weight" in columns)
    if options.positive is not None or is_text(columns["truth"].dtype):
        rows = read_scored(columns, options, probability=False)
        gain, score, checks = rows.positive.cast(pl.Float64), rows.score, rows.checks
    else:
        gain, gain_checks = read_amount(columns["truth"], Floor(0, inclusive=True))
        score, score_checks = read_score(columns["predicted"])
        checks = Checks([*gain_checks, *score_checks])
    complete = gain.is_not_null()
    if not options.counts_unanswered:
        complete &= score.expr.is_not_null()
    return _Rows(gain, score, complete, checks)


def _values(metrics: Sequence[GradedMetric], rows: _Rows) -> pl.Expr:
    """A struct with a field for each metric."""
    # Bare numbers sort much faster than rows, and the relevant rows are found by binary search.
    key, is_relevant = sort_key(rows.score), rows.complete & (rows.gain > 0)
    is_ranked = rows.complete & rows.score.expr.is_not_null()
    lists = {
        "scores": key.filter(is_ranked).implode().list.sort(),
        "own": key.filter(is_relevant & is_ranked).implode(),
        "gain": rows.gain.filter(is_relevant & is_ranked).implode(),
        "ideal": rows.gain.filter(is_relevant).implode().list.sort(descending=True),
    }
    scores, own = _items("scores"), _items("own")
    # A formula computes a repeated part each time, so the searches get a step of their own.
    searched = {
        "above": (scores.len() - scores.search_sorted(own, "right")).implode(),
        "at_or_above": (scores.len() - scores.search_sorted(own, "left")).implode(),
        **{name: field(name).first() for name in ("gain", "ideal")},
        "ranked": scores.len(),
    }
    gain, above, at_or_above, ideal = map(_items, ("gain", "above", "at_or_above", "ideal"))
    gains = Gains(gain, above, at_or_above, ideal, field("ranked"))
    values = record({metric.name: metric.apply(gains) for metric in metrics})
    found = pl.list(pl.list(record(lists)).list.agg(record(searched))).list.agg(values)
    return let(found, lambda _: record({m.name: field(m.name).fill_nan(None) for m in metrics}))


def _items(name: str) -> pl.Expr:
    return field(name).explode(empty_as_null=False)


class GradedRanking(RowFamily[GradedMetric]):
    reads_scores = True

    def expression(
        self, metric: GradedMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        rows = _read([metric], columns, options)
        answered = Checks(unanswered_checks(columns, columns["predicted"], options))
        value = _values([metric], rows).struct.field(metric.name)
        return guarded(value, [*rows.checks.for_group(), *answered.for_group()])

    def options_read(self, metric: GradedMetric, observations: Observations) -> set[str]:
        if observations.is_stored or observations.options.bins is not None:
            metric.require_binnable()
        return {"positive"}

    def true_class(self, observations: Observations) -> tuple[str, Column] | None:
        truth = observations.column("truth")
        if observations.options.positive is not None or is_text(truth.dtype):
            return super().true_class(observations)
        return "is relevant", Column(truth.expr.cast(pl.Float64) > 0, pl.Boolean(), truth.name)

    def checks(self, metrics: Sequence[GradedMetric], observations: Observations) -> Spec:
        return _read(metrics, self.inputs(observations), observations.options).checks.spec()

    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[GradedMetric], observations: Observations
    ) -> Measured[Outcome]:
        graded = _read(metrics, self.inputs(observations), observations.options)
        fields = row_counts(graded.complete) | {"ranked": _values(metrics, graded)}
        result = observations.groups.aggregate(rows, fields, graded.checks.for_group())
        values = {value_column(m): pl.col("ranked").struct.field(m.name) for m in metrics}
        groups = observations.groups
        return measured(groups, groups.sort(result).with_columns(**values), metrics)


GRADED_RANKING = GradedRanking()
