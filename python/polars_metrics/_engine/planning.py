"""Counts what a call's metrics need, and has each family derive its own.

All the counted families share one pass over the rows.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any

import polars as pl

from polars_metrics._core.checks import RowCheck, assertion
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import PRICES
from polars_metrics._core.wording import advice, option
from polars_metrics._engine.call import Call
from polars_metrics._engine.presence import (
    ANSWERED,
    Need,
    Presence,
    need_of,
    need_of_answers,
    paired_need_of,
)
from polars_metrics._engine.thresholds import THRESHOLD, for_each_threshold
from polars_metrics._families.family import CountedFamily, Family, RowFamily
from polars_metrics._families.labels.family import LABELS
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import Measured, Outcome, PairedOutcome
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.observations import BASELINE, CLUSTER, Observations
from polars_metrics._inputs.unanswered import unanswered_checks, whole_answer
from polars_metrics._tally.tally import Spec, Tally

Families = dict[Family[Any], list[Metric]]


def family_of(metric: Metric, observations: Observations) -> Family[Any]:
    return metric.family.for_input(observations)


def by_family(metrics: Sequence[Metric], observations: Observations) -> Families:
    """Labels come first, then amounts, then scores. The first family's `n` is the result's."""
    families: Families = defaultdict(list)
    lacks_predicted = "predicted" not in observations.columns and not observations.is_stored
    if observations.weighted and (own := [m for m in metrics if not m.takes_weights]):
        raise OptionError(f"{option('weight')} cannot apply to {own[0].name}. Drop one of the two.")
    for metric in sorted(metrics, key=lambda m: (m.family.reads_scores, not m.family.reads_labels)):
        family = family_of(metric, observations)
        if lacks_predicted and not (family.reads_scores or family.reads_labels):
            raise OptionError(
                f"{metric.name} "
                + advice(
                    "reads predicted, not score=. Name it.",
                    "reads --predicted, not --score. Name it.",
                )
            )
        families[family].append(metric)
    return families


def specs_of(call: Call, families: Families) -> dict[Family[Any], Spec]:
    """What each counted family counts."""
    observations = replace(call.observations, groups=call.row_groups)
    specs: dict[Family[Any], Spec] = {}
    for family, metrics in families.items():
        if isinstance(family, CountedFamily):
            for metric in metrics if observations.is_stored else ():
                plain = family.spec([metric], observations.without_estimates())
                call.backend.require(plain, metric.name)
                call.backend.require(
                    family.spec([metric], observations), f"an interval for {metric.name}"
                )
            specs[family] = family.spec(metrics, observations)
    return specs


@dataclass(frozen=True, eq=False)
class Counted:
    observations: Observations
    families: Families
    sources: Mapping[Family[Any], Tally | pl.LazyFrame]
    """Each family's tally, or its rows."""
    presence: Mapping[str, Presence]
    """By the metrics' names, if it was asked for."""
    more: Sequence[Tally] = ()
    """The tallies of any further specs."""

    def only(self, is_kept: Callable[[Metric], bool]) -> "Counted":
        kept = {family: list(filter(is_kept, own)) for family, own in self.families.items()}
        return replace(self, families={family: own for family, own in kept.items() if own})

    def measured(self) -> Measured[Outcome]:
        parts: list[Measured[Outcome]] = self._derived("results")
        return reduce(or_, parts)

    def check(self) -> None:
        self._derived("check")

    def paired(self) -> Measured[PairedOutcome]:
        parts: list[Measured[PairedOutcome]] = self._derived("paired_results")
        return reduce(or_, parts)

    def _derived(self, step: str) -> list[Any]:
        return [self._of_family(step, family, own) for family, own in self.families.items()]

    def _of_family(self, step: str, family: Family[Any], metrics: Sequence[Metric]) -> Any:
        derive, observations = getattr(family, step), self.observations
        if isinstance(family, CountedFamily) or THRESHOLD not in observations.groups.keys:
            return derive(self.sources[family], metrics, observations)
        once = replace(observations, groups=observations.groups.without(THRESHOLD))
        found = derive(self.sources[family], metrics, once)
        return for_each_threshold(found, observations.groups, observations.options.thresholds)


def count(
    call: Call,
    metrics: Sequence[Metric],
    *,
    presence: bool = False,
    more: Sequence[Spec] = (),
    only_checks: bool = False,
) -> Counted:
    """With `only_checks`, the families that need rows check them, and are then left out."""
    observations = call.observations
    families = by_family(metrics, observations)
    specs = specs_of(call, families)
    needs = _needs(families, need_of, observations) if presence else {}
    if observations.score_role != observations.main_role and all(f.reads_scores for f in families):
        needs[ANSWERED] = need_of_answers(observations)
    checks = _answer_checks(observations, families)
    if only_checks:
        for family, own in families.items():
            if isinstance(family, RowFamily):
                call.rows(family.describe(own[0]))  # A source without rows refuses here.
                more = [*more, family.checks(own, observations)]
        families = {family: families[family] for family in specs}
    return _run(call, families, specs, needs, more, checks)


def count_pairs(call: Call, metrics: Sequence[Metric]) -> Counted:
    """For a call whose rows are pairs."""
    observations = call.observations
    families = by_family(metrics, observations)
    specs: dict[Family[Any], Spec] = {
        family: family.paired_spec(own, replace(observations, groups=call.row_groups))
        for family, own in families.items()
        if isinstance(family, CountedFamily)
    }
    needs = _needs(families, paired_need_of, observations)
    checks = [] if call.models else _same_example_checks(observations)
    for side in (observations, observations.suffixed(BASELINE)):
        checks += _answer_checks(side, families)
    # Cells of labels may repeat, and the flags of presence hardly split them: no need to merge.
    return _run(call, families, specs, needs, (), checks, merges=list(families) != [LABELS])


def _needs(
    families: Families,
    of: Callable[[Family[Any], Metric, Observations], Need],
    observations: Observations,
) -> dict[str, Need]:
    others = {family: own for family, own in families.items() if not family.counts_presence}
    return {m.name: of(family, m, observations) for family, own in others.items() for m in own}


def _run(
    call: Call,
    families: Families,
    specs: Mapping[Family[Any], Spec],
    needs: Mapping[str, Need],
    more: Sequence[Spec],
    checks: Sequence[RowCheck],
    *,
    merges: bool = True,
) -> Counted:
    observations = call.observations
    if observations.is_clustered:
        by_cluster = Spec({CLUSTER: observations.columns[CLUSTER]})
        specs = {family: spec | by_cluster for family, spec in specs.items()}
    names = {name: (*need.spec.dimensions, *need.spec.measures) for name, need in needs.items()}
    shared = {names[name]: need for name, need in needs.items()}
    every = [*specs.values(), *more, *(need.spec for need in shared.values())]
    # A spec that reshapes the rows has a pass of its own.
    passes = [[spec] for spec in every if spec.reshape]
    if plain := [spec for spec in every if not spec.reshape]:
        passes.append(plain)
    of_rows = [family for family in families if isinstance(family, RowFamily)]
    if len(passes) + len(of_rows) > 1:
        call = replace(call, backend=call.backend.rereadable())
    sources: dict[Family[Any], Tally | pl.LazyFrame] = {}
    # These come first, so that a source without rows refuses before it counts.
    for family in of_rows:
        rows = call.rows(family.describe(families[family][0]))
        sources[family] = rows.filter(assertion(checks)) if checks and not passes else rows
    tallies: dict[Spec, Tally] = {}
    for together in passes:
        joint = call.count(reduce(or_, together) | Spec(row_checks=checks), "these metrics")
        for spec in together:
            part = joint.only(spec.measures)
            if merges or spec not in specs.values():
                tallies[spec] = part.keeping(*spec.dimensions)
            else:
                dimensions = {name: part.dimensions[name] for name in spec.dimensions}
                tallies[spec] = replace(part, dimensions=dimensions)
    sources |= {family: tallies[spec] for family, spec in specs.items()}
    found = {name: Presence.of(tallies[need.spec], need) for name, need in shared.items()}
    presence = {name: found[names[name]] for name in needs}
    for counted, spec in specs.items():
        if isinstance(counted, CountedFamily) and counted.counts_presence:
            own = Presence.of_lists(call.groups, counted.presence(tallies[spec]))
            presence |= {metric.name: own for metric in families[counted]}
    return Counted(observations, families, sources, presence, [tallies[spec] for spec in more])


def _same_example_checks(observations: Observations) -> list[RowCheck]:
    columns, base = observations.columns, observations.suffixed(BASELINE).columns

    def differs(role: str) -> pl.Expr:
        old, new = base[role].expr, columns[role].expr
        if role == "truth" and is_multilabel(columns):  # Lists are sets, in any order.
            old, new = old.list.unique().list.sort(), new.list.unique().list.sort()
        return new.ne_missing(old) if role == CLUSTER else new != old

    return [
        RowCheck(
            differs(role),
            f"{columns[role].name} differs between the models for the same id. "
            f"The {role} belongs to the example: check that {option('on')} identifies it.",
        )
        for role in ("truth", "weight", CLUSTER, *PRICES)
        if role in columns
    ]


def _answer_checks(observations: Observations, families: Families) -> list[RowCheck]:
    """Apply `unanswered="error"` to scores and amounts. Labels are checked as they are read."""
    others = [family for family in families if not family.reads_labels]
    if not others or observations.options.unanswered != "error":
        return []
    if observations.is_stored and any(family.sums_prefix for family in others):
        raise OptionError(
            f"{option('unanswered')} cannot apply to a tally's sums, which do not record what "
            "a missing row lacked. Drop it."
        )
    roles = {observations.main_role} | {observations.score_role for f in others if f.reads_scores}
    columns, options = observations.columns, observations.options
    answers = (whole_answer(columns[role]) for role in sorted(roles))
    return [check for answer in answers for check in unanswered_checks(columns, answer, options)]
