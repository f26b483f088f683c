"""Ranking metrics of each class against the rest, from a score for each class."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import collect
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import GROUP, Groups
from polars_metrics._families.outcomes import Measured, Outcome
from polars_metrics._families.ranking.exact import EXACT_RANKING
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._inputs.scores import read_class_scored


def results(
    rows: pl.LazyFrame, metrics: Sequence[RankingMetric], observations: Observations
) -> Measured[Outcome]:
    """Each class is a further group, with the key `label`. The rows have been checked."""
    read = read_class_scored(
        EXACT_RANKING.inputs(observations), observations.options, probability=False
    )
    held = collect(rows.filter(read.complete))
    groups, group = observations.groups.numbered(held)
    others = {role: c for role, c in observations.columns.items() if role in ("weight", CLUSTER)}
    shared = held.select(*others, pl.Series(GROUP, group), truth=read.index, scores=read.scores)
    against_rest = pl.concat(
        shared.lazy().select(
            *others,
            pl.col(GROUP) * read.size + place,
            pl.col("truth") == place,
            predicted=pl.col("scores").list.get(place),
        )
        for place in read.covered
    )
    schema = against_rest.collect_schema()
    columns = {role: Column(pl.col(role), schema[role], role) for role in ("truth", "predicted")}
    options = replace(observations.options, labels=None)
    measured = EXACT_RANKING.results(
        against_rest, metrics, Observations(Groups((GROUP,)), columns | others, options)
    )
    number = measured.groups[GROUP]
    label = pl.Series("label", read.by_class.labels).gather(number % read.size)
    keys = pl.DataFrame([*(key.gather(number // read.size) for key in groups), label])
    return Measured(keys, measured.outcomes)
