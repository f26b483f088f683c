"""`per=`: turns a call on rows into a call on units, such as queries."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._backends.polars import PolarsBackend
from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.options import Options
from polars_metrics._core.scope import total
from polars_metrics._core.wording import option
from polars_metrics._engine.call import Call
from polars_metrics._engine.planning import family_of, metric_table
from polars_metrics._families.family import Outcome
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.units import UnitMean, examples_of
from polars_metrics._inference.clusters import CLUSTER
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.two_class import read_flags
from polars_metrics._tally.measures import Count
from polars_metrics._tally.tally import Spec

UNIT = "unit"


def over_units(
    call: Call, metrics: Sequence[Metric], *, to_pair: bool = False
) -> tuple[Call, list[Metric]]:
    """A call whose rows are the units, and the means over them of these metrics.

    `to_pair` adds each unit's number of examples, which two models must agree on.
    """
    observations = call.observations
    of_retrieval = [metric for metric in metrics if to_pair and _judges_retrieval(metric)]
    if of_retrieval:
        call = replace(call, backend=call.backend.rereadable())
    kept = {role: c for role, c in observations.columns.items() if role in (CLUSTER, UNIT)}
    by_unit = replace(observations.without_estimates(), groups=call.groups.also(*kept))
    units = metric_table(replace(call, observations=by_unit), metrics).table
    if of_retrieval:
        units = by_unit.groups.join(units, _relevant_rows(replace(call, observations=by_unit)))
    if CLUSTER in kept:
        message = (
            f"a value of {kept[UNIT].name} has rows in several values of {kept[CLUSTER].name}. "
            f"With {option('per')}, each unit must lie within one cluster."
        )
        is_split = GroupCheck((pl.len() > 1) & pl.col(UNIT).is_not_null().any(), message)
        call.groups.also(UNIT).check(units, [is_split])
    # A row without a unit is missing.
    known, n = pl.col(UNIT).is_not_null(), pl.col("n")
    fields = {"n": n * known, "n_missing": pl.col("n_missing") + n * ~known}
    for metric in metrics:
        shown, used, error = Outcome.read(metric.name)
        value = pl.when(known).then(shown.cast(pl.Float64))
        fields |= Outcome(value, used * known, error).stored(metric.name)
        if to_pair:
            rows = pl.col("relevant") if metric in of_retrieval else n + pl.col("n_missing")
            fields[examples_of(metric).meta.output_name()] = rows
    units = units.select(*by_unit.groups.keys, **fields)

    of_units = Observations(call.groups, kept, Options(interval=call.options.interval))
    means: list[Metric] = [
        UnitMean.of(metric, is_approximate=family_of(metric, observations).is_approximate)
        for metric in metrics
    ]
    backend = PolarsBackend(units.lazy(), "eager", in_memory=True)
    return replace(call, backend=backend, observations=of_units, is_pooled=True), means


def _judges_retrieval(metric: Metric) -> bool:
    """Two systems may retrieve different rows. They need only agree on the relevant ones."""
    return isinstance(metric, RankingMetric) and metric.why_no_wrong_answer() is None


def _relevant_rows(call: Call) -> pl.DataFrame:
    truth, positive = call.observations.column("truth"), call.options.positive
    cells = call.count(Spec({"truth": truth}, {"count": Count()}), "the relevant rows")
    if positive is None:
        is_relevant = pl.col("truth").cast(pl.Float64) > 0
    else:
        is_relevant = read_flags([cells.dimensions["truth"]], positive).columns[0].expr
    return call.groups.aggregate(cells.frame, {"relevant": total(is_relevant, pl.col("count"))})
