"""Runs each family of a call's metrics, and joins their results by group.

All the counted families share one pass over the rows.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import polars as pl

from polars_metrics._core.checks import RowCheck, assertion
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.scope import row_counts
from polars_metrics._core.wording import advice, option
from polars_metrics._engine.call import Call
from polars_metrics._engine.holdings import require_held
from polars_metrics._families.family import CountedFamily, Family, RowFamily
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._inference.clusters import CLUSTER, with_clustering, with_influences
from polars_metrics._inputs.numbers import nan_checks
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.unanswered import unanswered_checks, whole_answer
from polars_metrics._tally.measures import Count
from polars_metrics._tally.stored import input_of
from polars_metrics._tally.tally import Spec, Tally

Families = dict[Family[Any], list[Metric]]


def family_of(metric: Metric, observations: Observations) -> Family[Any]:
    return metric.family.for_input(observations)


def by_family(metrics: Sequence[Metric], observations: Observations) -> Families:
    """Labels come first, then amounts, then scores. The first family's `n` is the result's."""
    families: Families = defaultdict(list)
    for metric in sorted(
        metrics, key=lambda m: (m.family.reads_scores, not isinstance(m, LabelMetric))
    ):
        family = family_of(metric, observations)
        reads_what_is_absent = not family.reads_scores and "predicted" not in observations.columns
        if (
            reads_what_is_absent
            and "truth" in observations.columns
            and not observations.is_stored
            and not isinstance(metric, LabelMetric)
        ):
            raise OptionError(
                f"{metric.name} "
                + advice(
                    "reads predicted, not score=. Name it.",
                    "reads --predicted, not --score. Name it.",
                )
            )
        families[family].append(metric)
    return families


class Measured(NamedTuple):
    table: pl.DataFrame
    """A row for each group."""
    influences: pl.DataFrame | None = None
    """With clusters, a row for each group and cluster: `n`, and its `influence` on each metric."""


def counting(call: Call) -> Call:
    """The call as it is counted: clusters are told apart, like keys."""
    return call.within(CLUSTER) if is_clustered(call.observations) else call


def is_clustered(observations: Observations) -> bool:
    return CLUSTER in observations.columns and observations.wants_estimates


def specs_of(call: Call, families: Families) -> dict[CountedFamily[Any], Spec]:
    observations, specs = replace(call.observations, groups=counting(call).row_groups), {}
    for family, metrics in families.items():
        if isinstance(family, CountedFamily):
            for metric in metrics if observations.is_stored else ():
                require_held(observations, family.spec([metric], observations), metric.name)
            specs[family] = family.spec(metrics, observations)
    return specs


def _count_together(call: Call, specs: Sequence[Spec], checks: list[RowCheck]) -> list[Tally]:
    """One pass for all the specs, and then each one's own part of the tally."""
    if not specs:
        return []
    joint = reduce(or_, [*specs, *[Spec(row_checks=checks)] * bool(checks)])
    tally = counting(call).count(joint, "these metrics")
    if len(specs) == 1:
        return [tally]
    tally = tally
    return [tally.only(spec.measures).keeping(*spec.dimensions) for spec in specs]


def derive(
    family: Family[Any],
    source: Tally | pl.DataFrame,
    metrics: Sequence[Metric],
    observations: Observations,
    *,
    paired: bool = False,
) -> Measured:
    """One family's results from its tally or its rows, with the estimates widened for clusters."""
    own: Any = family
    results = own.paired_results if paired else own.results
    estimated = family.estimated(metrics, observations)
    whole = source
    if is_clustered(observations) and isinstance(source, Tally):
        source = source
        whole = source.regroup(observations.groups, source.dimensions)
    table = results(whole, metrics, observations)
    if not (is_clustered(observations) and estimated):
        return Measured(table)
    sums = (own.paired_cluster_sums if paired else own.cluster_sums)(
        source, estimated, observations
    )
    # The difference of two proportions is no proportion.
    scales = {m.name: m.scale for m in estimated}
    if paired:
        scales = {
            n: s._replace(method="jackknife") if s.method == "proportion" else s
            for n, s in scales.items()
        }
    influences = with_influences(sums, observations.groups, scales)
    return Measured(with_clustering(table, influences, observations.groups, scales), influences)


def metric_table(call: Call, metrics: Sequence[Metric]) -> Measured:
    """The keys, `n`, `n_missing`, and each metric's `Outcome` and, if wanted, its `Estimate`."""
    observations = call.observations
    families = by_family(metrics, observations)
    specs = specs_of(call, families)
    reads_predicted = not all(family.reads_scores for family in families)
    is_apart = not reads_predicted and observations.score_role != observations.main_role
    checks = _answer_checks(observations, families, specs)
    listed = [*specs.values(), *([_answered(observations)] if is_apart else [])]
    parts, tallies = _run(call, families, list(specs), listed, checks)
    if is_apart:
        counts = row_counts(pl.col("answered"), pl.col("count"))
        parts.insert(0, Measured(call.groups.aggregate(tallies[-1].frame, counts)))
    return _joined(call, parts, metrics, ("n", "n_missing"))


def paired_table(call: Call, metrics: Sequence[Metric]) -> Measured:
    """For a call whose rows are pairs: `joined`, and each metric's paired results."""
    observations = call.observations
    families = by_family(metrics, observations)
    counted = [family for family in families if isinstance(family, CountedFamily)]
    specs = [family.paired_spec(families[family], observations) for family in counted]
    checks = _same_example_checks(call)
    for side in (observations, observations.suffixed(BASELINE)):
        checks += _answer_checks(side, families, {})
    parts, _ = _run(call, families, counted, specs, checks, paired=True)
    return _joined(call, parts, metrics, ("joined",))


def _run(
    call: Call,
    families: Families,
    counted: Sequence[Family[Any]],
    specs: Sequence[Spec],
    checks: list[RowCheck],
    *,
    paired: bool = False,
) -> tuple[list[Measured], list[Tally]]:
    """Each family's results, and each spec's tally. The first specs are those of `counted`."""
    observations, of_rows = call.observations, len(families) - len(counted)
    if of_rows and (of_rows + bool(specs) > 1 or is_clustered(observations)):
        call = replace(call, backend=call.backend.rereadable())
    sources: dict[Family[Any], Tally | pl.DataFrame] = {}
    # These come first, so that a source without rows refuses before it counts.
    for family, chosen in families.items():
        if isinstance(family, RowFamily):
            rows = call.rows(family.describe(chosen[0]))
            sources[family] = rows.filter(assertion(checks)) if checks else rows
    tallies = _count_together(call, specs, checks)
    sources |= dict(zip(counted, tallies, strict=False))
    return [
        derive(family, sources[family], chosen, observations, paired=paired)
        for family, chosen in families.items()
    ], tallies


def _joined(
    call: Call, parts: Sequence[Measured], metrics: Sequence[Metric], first: Sequence[str]
) -> Measured:
    """The columns `first` are those of the first part."""
    groups, own = call.groups, pl.selectors.starts_with(*(f"{m.name} " for m in metrics))
    clustered = [part for part in parts if part.influences is not None]
    tables = [
        part.table.select(
            *groups.keys,
            own,
            *(first if part is parts[0] else ()),
            *["n_clusters"] * any(part is each for each in clustered[:1]),
        )
        for part in parts
    ]
    table = reduce(groups.join, tables)
    if not clustered:
        return Measured(table)
    by_cluster = groups.also(CLUSTER)
    frames = [part.influences for part in clustered if part.influences is not None]
    if len(frames) == 1:
        return Measured(table, frames[0])
    stacked = pl.concat((f.select(*by_cluster.keys, "n", own) for f in frames), how="diagonal")
    return Measured(table, stacked.group_by(by_cluster.keys).agg(pl.all().max()))


def _same_example_checks(call: Call) -> list[RowCheck]:
    if call.models is not None and not call.is_pooled:
        return []
    columns, base = call.observations.columns, call.observations.suffixed(BASELINE).columns
    return [
        RowCheck(
            (columns[role].expr.ne_missing if role == CLUSTER else columns[role].expr.ne)(
                base[role].expr
            ),
            f"{columns[role].name} differs between the models for the same id. "
            f"The {role} belongs to the example: check that {option('on')} identifies it.",
        )
        for role in ("truth", "weight", CLUSTER)
        if role in columns
    ]


def _answer_checks(
    observations: Observations, families: Families, specs: dict[CountedFamily[Any], Spec]
) -> list[RowCheck]:
    """Apply `unanswered="error"` to scores and amounts. Labels are checked as they are read."""
    others = [f for f, metrics in families.items() if not isinstance(metrics[0], LabelMetric)]
    if not others or observations.options.unanswered != "error":
        return []
    if observations.is_stored and any(input_of(n) for s in specs.values() for n in s.measures):
        raise OptionError(
            f"{option('unanswered')} cannot apply to a tally's sums, which do not record what "
            "a missing row lacked. Drop it."
        )
    roles = {observations.main_role} | {observations.score_role for f in others if f.reads_scores}
    columns, options = observations.columns, observations.options
    answers = (whole_answer(columns[role]) for role in sorted(roles))
    return [check for answer in answers for check in unanswered_checks(columns, answer, options)]


def _answered(observations: Observations) -> Spec:
    """What `n` and `n_missing` count, where no metric reads `predicted`."""
    columns = observations.columns
    needed = [columns[role] for role in ("truth", "predicted", "weight") if role in columns]
    complete = pl.all_horizontal(column.expr.is_not_null() for column in needed)
    answered = Column(complete, pl.Boolean(), "whether a row is complete")
    return Spec({"answered": answered}, {"count": Count()}, nan_checks(columns["predicted"]))
