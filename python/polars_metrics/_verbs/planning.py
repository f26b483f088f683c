"""Runs each family of a call's metrics, and joins their results by group.

All the counted families share one pass over the rows.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

import polars as pl

from polars_metrics._core.checks import RowCheck, assertion
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.scope import row_counts
from polars_metrics._core.wording import advice, option
from polars_metrics._families.family import CountedFamily, Family, RowFamily
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._inputs.numbers import nan_checks
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.unanswered import unanswered_checks, whole_answer
from polars_metrics._tally.measures import Count
from polars_metrics._tally.stored import input_of
from polars_metrics._tally.tally import Spec, Tally
from polars_metrics._verbs.call import Call
from polars_metrics._verbs.holdings import require_held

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


def specs_of(call: Call, families: Families) -> dict[CountedFamily[Any], Spec]:
    observations, specs = call.observations, {}
    for family, metrics in families.items():
        if isinstance(family, CountedFamily):
            for metric in metrics if observations.is_stored else ():
                require_held(observations, family.spec([metric], observations), metric.name)
            specs[family] = family.spec(metrics, observations)
    return specs


def count_together(call: Call, specs: Sequence[Spec]) -> list[Tally]:
    """One pass for all the specs, and then each one's own part of the tally."""
    tally = call.count(reduce(or_, specs), "these metrics")
    if len(specs) == 1:
        return [tally]
    tally = tally.reused()
    return [tally.only(spec.measures).keeping(*spec.dimensions) for spec in specs]


def metric_table(call: Call, metrics: Sequence[Metric]) -> pl.LazyFrame:
    """The keys, `n`, `n_missing`, and each metric's `Outcome` and, if wanted, its `Estimate`."""
    observations = call.observations
    families = by_family(metrics, observations)
    specs = specs_of(call, families)
    counted: dict[object, Spec] = dict(specs.items())
    reads_predicted = not all(family.reads_scores for family in families)
    if not reads_predicted and observations.score_role != observations.main_role:
        counted["answered"] = _answered(observations)
    if len(families) - len(specs) + bool(counted) > 1:
        call = replace(call, backend=call.backend.rereadable())
    checks = _answer_checks(observations, families, specs)
    parts: dict[object, pl.LazyFrame] = {}
    for family, chosen in families.items():
        if isinstance(family, RowFamily):
            rows = call.rows(family.describe(chosen[0]))
            rows = rows.filter(assertion(checks)) if checks else rows
            parts[family] = family.results(rows, chosen, observations)
    listed = [spec | Spec(row_checks=checks) if checks else spec for spec in counted.values()]
    for each, tally in zip(counted, count_together(call, listed) if listed else (), strict=True):
        if isinstance(each, CountedFamily):
            parts[each] = each.results(tally, families[each], observations)
        else:
            counts = row_counts(pl.col("answered"), pl.col("count"))
            parts[each] = call.groups.aggregate(tally.frame, counts)

    result, *others = (parts[each] for each in ("answered", *families) if each in parts)
    own = pl.exclude("n", "n_missing")
    return reduce(lambda left, right: call.groups.join(left, right.select(own)), others, result)


def paired_table(call: Call, metrics: Sequence[Metric]) -> pl.LazyFrame:
    """For a call whose rows are pairs: `joined`, and each metric's paired results."""
    observations, groups = call.observations, call.groups
    families = by_family(metrics, observations)
    specs = {
        family: family.paired_spec(chosen, observations)
        for family, chosen in families.items()
        if isinstance(family, CountedFamily)
    }
    checks = _same_example_checks(call)
    parts = []
    for family, chosen in families.items():
        if isinstance(family, RowFamily):
            rows = call.rows(family.describe(chosen[0])).filter(assertion(checks))
            parts.append((chosen, family.paired_results(rows, chosen, observations)))
    listed = [spec | Spec(row_checks=checks) for spec in specs.values()]
    for family, tally in zip(specs, count_together(call, listed) if listed else (), strict=True):
        parts.append(
            (families[family], family.paired_results(tally, families[family], observations))
        )
    frames = [
        frame.select(
            *groups.keys,
            pl.selectors.starts_with(*(f"{metric.name} " for metric in chosen)),
            *["joined"] * (place == 0),
        )
        for place, (chosen, frame) in enumerate(parts)
    ]
    return reduce(groups.join, frames)


def _same_example_checks(call: Call) -> list[RowCheck]:
    columns, base = call.observations.columns, call.observations.suffixed(BASELINE).columns
    return [
        RowCheck(
            columns[role].expr != base[role].expr,
            f"{columns[role].name} differs between the models for the same id. "
            f"The {role} belongs to the example: check that {option('on')} identifies it.",
        )
        for role in ("truth", "weight")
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
