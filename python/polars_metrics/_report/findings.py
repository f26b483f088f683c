"""What the tables show: failures, changes from the baseline, weak spots and rows left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_metrics._families.metric import Metric
from polars_metrics._gates.failure import ROW, WORSE, Failure, Row
from polars_metrics._gates.missing import left_out
from polars_metrics._gates.verdict import Verdict
from polars_metrics._report.class_changes import ClassChanges, find_class_changes
from polars_metrics._report.classes import Classes, find_classes
from polars_metrics._report.study import Study
from polars_metrics._report.weak_spots import WeakSpots, find_weak_spots
from polars_metrics._report.words import count_of

PASSED, LEFT_OUT, SHARE = "\1passed", "\1left out", "\1share"
_WORST_OF_EACH = 10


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
    def class_changes(self) -> ClassChanges | None:
        return find_class_changes(self.study, self.classes)

    @cached_property
    def class_losses(self) -> str:
        """In a few words, what got significantly worse among the classes, if anything did."""
        if (changes := self.class_changes) is None:
            return ""
        if fallen := changes.fallen["label"].n_unique():
            return f"recall fell in {count_of(fallen, 'class', 'classes')}"
        grown = changes.grown.n_unique(["truth", "predicted"])
        return f"{count_of(grown, 'confusion')} grew" if grown else ""

    @cached_property
    def failures(self) -> list[Failure]:
        """Each once: those of no single row, then losses, then the furthest from their limit."""
        limits = {rule.text: rule.limit for rule in self.study.gates.rules}
        found = {f.message: f for f in self.verdict.failures} if self.verdict else {}
        order = self.changes[ROW].arg_sort() if self.study.is_comparison else pl.Series()

        def rank(failure: Failure) -> tuple[bool, float]:
            if failure.rule == WORSE and failure.row is not None:
                return True, order[failure.row] - len(order)
            limit = limits.get(failure.rule, 0)
            distance = 0 if failure.value is None else abs(failure.value - limit)
            return failure.row is not None, -distance / (abs(limit) or 1)

        return sorted(found.values(), key=rank)

    @cached_property
    def judged(self) -> pl.DataFrame:
        """The table with each row's place, and whether it passed: null if it was not gated."""
        passed = self.study.verdict.rows if self.study.gates else pl.lit(None, pl.Boolean)
        return self.study.table.with_columns(passed.alias(PASSED)).with_row_index(ROW)

    @cached_property
    def changes(self) -> pl.DataFrame:
        """Of a comparison: the losses, then the gains, each with the headlines and surest first."""
        return self.judged.sort(
            pl.col("verdict").cast(pl.Enum(["worse", "better", "unclear"])),
            ~pl.col("metric").is_in([metric.name for metric in self.study.headlines]),
            "p_value",
            nulls_last=True,
            maintain_order=True,
        )

    @cached_property
    def left_out(self) -> pl.DataFrame:
        """A row for each group that lacks any rows, with their number, the largest share first."""
        study = self.study
        table = study.without_totals(study.table)
        missing = (
            pl.col("n_missing").fill_null(0) if study.unit != "row" else left_out(table.columns)
        )
        share = missing / (pl.col("n") + pl.col("n_missing")).clip(lower_bound=1)
        if "missing_share" in table.columns:
            share = pl.col("missing_share").fill_null(0)
        table = table.with_columns(missing.alias(LEFT_OUT), share.alias(SHARE))
        table = table.filter(pl.col(SHARE) > 0).sort(SHARE, descending=True, maintain_order=True)
        if not study.keys:
            return table
        return table.unique(pl.selectors.by_name(study.keys), keep="first", maintain_order=True)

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
            failing += self.changes.filter(verdict="worse")[ROW].to_list()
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
