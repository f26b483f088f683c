"""What the tables show: failures, changes from the baseline, weak spots and rows left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl

from polars_metrics._families.metric import Metric
from polars_metrics._gates.verdict import WORSE, Failure, Verdict
from polars_metrics._report.classes import Classes, find_classes
from polars_metrics._report.study import Study
from polars_metrics._report.weak_spots import WeakSpots, find_weak_spots

Row: TypeAlias = dict[str, Any]
Outcome: TypeAlias = Literal["worse", "better", "differs", "not distinguishable", "not testable"]
SIGNIFICANT: tuple[Outcome, ...] = ("worse", "better", "differs")
_WORST_OF_EACH = 10


class Change(NamedTuple):
    """A row of the comparison, and its place there."""

    place: int
    row: Row
    outcome: Outcome


class LeftOut(NamedTuple):
    """A group's rows that some metric could not use."""

    row: Row
    missing: int
    unpaired: int
    share: float


@dataclass(frozen=True, eq=False)
class Findings:
    study: Study
    verdict: Verdict | None
    """None where there is no gate."""

    @cached_property
    def weak_spots(self) -> WeakSpots:
        return find_weak_spots(self.study)

    @cached_property
    def classes(self) -> Classes | None:
        return find_classes(self.study)

    @cached_property
    def failures(self) -> list[Failure]:
        """Each once: those of the input as a whole, then the furthest from their limit."""
        limits = {rule.text: rule.limit for rule in self.study.gates.rules}
        found = {f.message: f for f in self.verdict.failures} if self.verdict else {}

        order = {change.place: rank for rank, change in enumerate(self.changes)}

        def rank(failure: Failure) -> tuple[bool, float]:
            if failure.rule == WORSE and failure.row is not None:
                return True, order[failure.row] - len(order)
            limit = limits.get(failure.rule, 0)
            distance = 0 if failure.value is None else abs(failure.value - limit)
            return failure.row is not None, -distance / (abs(limit) or 1)

        return sorted(found.values(), key=rank)

    def passed(self, place: int) -> bool | None:
        """Whether a row of the judged table passed, or None if it was not gated."""
        return self.verdict.rows[place] if self.verdict and self.verdict.rows else None

    @cached_property
    def changes(self) -> list[Change]:
        """The losses, then the gains, each with the headline metrics and the surest first."""
        study = self.study
        rows = study.table.to_dicts() if study.is_comparison else []
        order = [*SIGNIFICANT, "not distinguishable", "not testable"]
        leading = {metric.name for metric in study.headlines}
        return sorted(
            (
                Change(place, row, outcome_of(row, study.metrics[row["metric"]], study.level))
                for place, row in enumerate(rows)
            ),
            key=lambda change: (
                order.index(change.outcome),
                change.row["metric"] not in leading,
                change.row["p_value"] or 0,
            ),
        )

    @cached_property
    def left_out(self) -> list[LeftOut]:
        """For each group that lacks any rows, the largest share first."""
        found: dict[str, LeftOut] = {}
        for row in self.study.without_totals(self.study.table).iter_rows(named=True):
            missing, unpaired = row["n_missing"] or 0, row.get("n_unpaired") or 0
            if "missing_share" in row:
                share = row["missing_share"] or 0
            else:
                rows = row["n"] + missing
                missing = rows - min(row["n"], row.get("n_scored", row["n"]) or 0)
                share = missing / max(rows, 1)
            group = identity(row, self.study.keys)
            if (missing or unpaired or share) and (
                group not in found or share > found[group].share
            ):
                found[group] = LeftOut(row, missing, unpaired, share)
        return sorted(found.values(), key=lambda group: -group.share)

    @property
    def charted(self) -> list[Metric]:
        """The two metrics that most deserve a chart: those with a weak spot, then the headlines."""
        weak = [spots[0].metric for spots in self.weak_spots.problems]
        groups, metrics = self.study.groups, dict.fromkeys([*weak, *self.study.headlines])
        return [metric for metric in metrics if groups[metric.name].count()][:2]

    @cached_property
    def weak_groups(self) -> list[int]:
        """The places in `study.groups` of the groups that are significantly worse."""
        study = self.study
        keys, spots = study.group_keys, self.weak_spots.significant
        wanted = (identity(s.within | s.where, keys) for s in spots if s.peers)
        return self._places(wanted, keys)

    @cached_property
    def by_concern(self) -> list[int]:
        """Every place in `study.groups`, such that what may be left out comes last.

        The gravest failure and each headline metric's worst groups lead, so that no number of
        other failures can crowd them out.
        """
        study, groups = self.study, self.study.groups
        failing = [failure.row for failure in self.failures if failure.row is not None]
        if study.is_comparison:
            failing += [change.place for change in self.changes if change.outcome == "worse"]
            rows, by = study.table[failing].to_dicts(), [*study.keys[:-1], *study.flags]
            failing = self._places((identity(row, by) for row in rows), by)
        worst = [
            groups[metric.name].arg_sort(descending=not metric.higher_is_better, nulls_last=True)
            for metric in study.headlines
            if metric.better
        ]
        worst_few = [place for places in zip(*worst, strict=True) for place in places]
        first = [*failing[:_WORST_OF_EACH], *self.weak_groups[:_WORST_OF_EACH]]
        first += worst_few[: _WORST_OF_EACH * len(worst)]
        totals = groups.select(pl.any_horizontal(False, *study.flags).arg_true()).to_series()
        rest = [*failing, *self.weak_groups, *totals, *worst_few, *range(len(groups))]
        return [p for p in dict.fromkeys([*first, *rest]) if p < len(groups)]

    def _places(self, identities: Iterable[str], keys: Sequence[str]) -> list[int]:
        study, places = self.study, dict[str, list[int]]()
        for place, row in enumerate(study.groups.iter_rows(named=True)):
            if set(study.flags) <= set(keys) or not any(row[flag] for flag in study.flags):
                places.setdefault(identity(row, keys), []).append(place)
        return list(dict.fromkeys(p for each in identities for p in places.get(each, ())))


def identity(row: Row, keys: Sequence[str]) -> str:
    return repr([row[key] for key in keys])


def outcome_of(row: Row, metric: Metric, level: float) -> Outcome:
    if row["p_adjusted"] is None or row["difference"] is None:
        return "not testable"
    if not row["p_adjusted"] < 1 - level:
        return "not distinguishable"
    if metric.better is None:
        return "differs"
    return "better" if (row["difference"] > 0) == metric.higher_is_better else "worse"
