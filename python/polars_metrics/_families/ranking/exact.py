"""The family of ranking metrics on exact scores. It sorts each group's rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.checks import collect, for_group, guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.runs import Runs
from polars_metrics._core.scope import Fields, whole_rows
from polars_metrics._core.wording import advice, setting
from polars_metrics._core.workarounds import let
from polars_metrics._families.family import Family, RowFamily
from polars_metrics._families.outcomes import Measured, Outcome, PairedOutcome, as_column
from polars_metrics._families.ranking.binned import BINNED_RANKING
from polars_metrics._families.ranking.estimates import Found, measure
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.rows import Rows, score_array
from polars_metrics._families.ranking.steps import over_steps, row_list
from polars_metrics._inputs.observations import BASELINE, CLUSTER, Observations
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
from polars_metrics._tally.tally import Spec


class ExactRanking(RowFamily[RankingMetric]):
    reads_scores = True

    def expression(
        self, metric: RankingMetric, columns: Mapping[str, Column], options: Options
    ) -> pl.Expr:
        refuse_labels_of_one_score(columns["predicted"], options)
        read = _read([metric], columns, options)
        if isinstance(read, Scored) and read.weight is None and not options.counts_unanswered:
            value = let(over_steps(read, metric.apply), lambda found: found.fill_nan(None))
        else:
            is_ranked = _is_complete([read], options) & _has_weight(read)
            if isinstance(read, Scored):
                lists = row_list(read, is_ranked)
            else:
                lists = whole_rows(_fields([read]), is_ranked)
            finish = partial(_of_lists, metric, *_classes(read))
            value = lists.map_batches(finish, pl.Float64, is_elementwise=True)
        answered = Checks(unanswered_checks(columns, whole_answer(columns["predicted"]), options))
        return guarded(value, [*read.checks.for_group(), *answered.for_group()])

    def for_input(self, observations: Observations) -> Family[Any]:
        is_binned = observations.is_stored or observations.options.bins is not None
        return BINNED_RANKING if is_binned else self

    def options_read(self, metric: RankingMetric, observations: Observations) -> set[str]:
        return score_options(self.inputs(observations)["predicted"])

    def describe(self, metric: RankingMetric) -> str:
        if metric.binning_error is None:
            return metric.name
        return f"{metric.name} without bins, such as {setting('bins', 'logit')},"

    def checks(self, metrics: Sequence[RankingMetric], observations: Observations) -> Spec:
        return _read(metrics, self.inputs(observations), observations.options).checks.spec()

    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[RankingMetric], observations: Observations
    ) -> Measured[Outcome]:
        groups, found = self._measure(rows, metrics, [observations])
        return Measured(groups, {each.metric.name: each.outcome(groups["n"]) for each in found})

    def paired_results(
        self, rows: pl.LazyFrame, metrics: Sequence[RankingMetric], observations: Observations
    ) -> Measured[PairedOutcome]:
        groups, found = self._measure(
            rows, metrics, [observations.suffixed(BASELINE), observations]
        )
        outcomes = {each.metric.name: each.paired_outcome() for each in found}
        return Measured(groups.drop("n", "n_missing"), outcomes)

    def _measure(
        self, rows: pl.LazyFrame, metrics: Sequence[RankingMetric], sides: Sequence[Observations]
    ) -> tuple[pl.DataFrame, list[Found]]:
        """On the rows that every side has scored. The groups come with `n` and `n_missing`."""
        groups, options = sides[-1].groups, sides[-1].options
        reads = [_read(metrics, self.inputs(side), options) for side in sides]
        held = collect(rows)
        Groups(()).check(held, [c for read in reads for c in for_group(read.checks.of_rows)])
        for checks in (read.checks for read in reads):
            groups.check(held, checks.of_labels(*checks.labels.values()))
        keys, group = groups.numbered(held)
        fields = _fields(reads) | {"complete": _is_complete(reads, options)}
        if CLUSTER in held:
            fields[CLUSTER] = pl.col(CLUSTER)
        table = held.with_columns(**fields).select(list(fields))
        every = n = sizes = np.bincount(group, minlength=len(keys))
        if not table["complete"].all():
            table, group = _where(table, group, table["complete"])
            n = sizes = np.bincount(group, minlength=len(keys))
        if "weight" in table and not (has_weight := table["weight"] > 0).all():
            table, group = _where(table, group, has_weight)
            sizes = np.bincount(group, minlength=len(keys))
        arrays, within = (
            _as_arrays(table, group, sizes, *_classes(reads[-1])),
            sides[-1].compared_within,
        )
        if within is not None and within != groups and arrays.covered and options.labels is None:
            arrays = arrays.with_shared_classes(within.numbered(keys)[1])
        found = measure(
            arrays,
            metrics,
            self.estimated(metrics, sides[-1]),
            table.get_column(CLUSTER, default=None),
        )
        return keys.with_columns(n=n, n_missing=every - n), found


def _where(table: pl.DataFrame, group: Array, kept: pl.Series) -> tuple[pl.DataFrame, Array]:
    return table.filter(kept), group[kept.to_numpy()]


def _read(
    metrics: Sequence[RankingMetric], columns: Mapping[str, Column], options: Options
) -> Scored | ClassScored:
    for metric in metrics:
        metric.require_fitting(columns["predicted"], weighted="weight" in columns)
    if has_class_scores(columns["predicted"]):
        return read_class_scored(columns, options, probability=False)
    many = f"{many_classes_advice()} For grades of relevance, say which are relevant, " + advice(
        "as in pl.col(name) >= 1.", "as in --column 'NAME=label >= 1'."
    )
    return read_scored(columns, options, probability=False, many=many)


def _is_complete(reads: Sequence[Scored | ClassScored], options: Options) -> pl.Expr:
    def of_one(read: Scored | ClassScored) -> pl.Expr:
        if isinstance(read, ClassScored):
            # A list of another length is an error, which may be raised only after the ranking.
            return read.complete & (read.scores.list.len() == read.size)
        return read.positive.is_not_null() if options.counts_unanswered else read.complete

    return pl.all_horizontal(map(of_one, reads))


def _has_weight(read: Scored | ClassScored) -> pl.Expr | bool:
    return True if read.weight is None else read.weight > 0


def _classes(read: Scored | ClassScored) -> tuple[int | None, Sequence[int]]:
    """With a score for each class: how many there are, and the places of those that count."""
    return (read.size, read.covered) if isinstance(read, ClassScored) else (None, ())


def _fields(reads: Sequence[Scored | ClassScored]) -> Fields:
    """What `_as_arrays` reads. The models have the same truth and weights."""
    last = reads[-1]
    fields = {"positive": last.positive} if isinstance(last, Scored) else {"class": last.index}
    for number, read in enumerate(reads):
        fields[f"score {number}"] = read.score.expr if isinstance(read, Scored) else read.scores
    return fields if last.weight is None else fields | {"weight": last.weight}


def _as_arrays(
    table: pl.DataFrame, group: Array, sizes: Array, classes: int | None, covered: Sequence[int]
) -> Rows:
    truth = table["positive"].cast(bool) if classes is None else table["class"].cast(pl.Int32)
    return Rows(
        sizes=sizes,
        group=group,
        truth=truth.to_numpy(),
        scores=[score_array(column, classes) for column in table.select("^score.*$")],
        covered=covered,
        weight=table["weight"].to_numpy() if "weight" in table else None,
    )


def _of_lists(
    metric: RankingMetric, classes: int | None, covered: Sequence[int], lists: pl.Series
) -> pl.Series:
    """An expression's value for all groups at once, from a list of each one's rows."""
    sizes = lists.list.len().fill_null(0).cast(pl.Int64).to_numpy()
    table = lists.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    rows = _as_arrays(table, Runs.of_sizes(sizes).group(), sizes, classes, covered)
    return as_column(measure(rows, [metric])[0].values[0])


EXACT_RANKING = ExactRanking()
