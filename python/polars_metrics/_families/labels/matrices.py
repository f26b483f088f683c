"""The matrices of all groups as arrays, for the jackknife."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.groups import GROUP
from polars_metrics._core.runs import Runs, is_sorted
from polars_metrics._families.labels.cells import Cells, with_shared
from polars_metrics._families.labels.deletions import ClassCounts
from polars_metrics._families.labels.fourfold import Tables, less
from polars_metrics._families.outcomes import Clusters, floats
from polars_metrics._inference.variances import kish_size
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import CLUSTER, Observations

BLOCK = 2**17
"""About how many cells are worked on at a time, so that they stay in the processor's cache."""


class Weighed(NamedTuple):
    """The cells that have weight, sorted by group. A label is its place among the classes."""

    group: Array
    truth: Array
    answers: Array
    """A row for each model."""
    mass: Array
    squares: Array

    def merged(self) -> "Weighed":
        """With one cell for the same labels, and sorted again."""
        place = self.truth
        for answer in self.answers:
            gap = answer - self.truth  # It is small, since a group's classes lie together.
            gap -= gap.min(initial=0)
            found, place = distinct(place * (gap.max(initial=0) + 1) + gap)
        if len(found) == len(place) and is_sorted(place):
            return self
        one_of_each = np.zeros(len(found), np.int64)
        one_of_each[place] = np.arange(len(place))
        group, truth, answers = (labels.take(one_of_each, -1) for labels in self[:3])
        mass, squares = (sum_by(place, amounts, len(found)) for amounts in self[3:])
        return Weighed(group, truth, answers, mass, squares)


@dataclass(frozen=True, eq=False)
class Matrices:
    cells: Weighed
    facts: pl.DataFrame
    """A row for each group and class, with its `label` and the facts of `ClassCounts`."""
    groups: int
    space: LabelSpace
    clusters: Clusters | None

    @classmethod
    def of(cls, cells: Cells, observations: Observations) -> "Matrices":
        if cells.space.listed is not None:
            cells = cells.with_listed()
        slots, frame = cells.slots, cells.frame
        mass = floats(frame["weight" if cells.weighted else "count"].fill_null(0))
        counts = slots.is_judged & (frame["count"] > 0).fill_null(False).to_numpy()
        weighs = counts & (mass > 0)
        kept: Array | slice = slice(None)
        if not (weighs.all() and is_sorted(slots.group)):
            kept = np.flatnonzero(weighs)
            kept = kept[np.argsort(slots.group[kept], kind="stable")]
        labels, mass = slots.labels[:, kept], mass[kept]
        squares = floats(frame["weight_sq"])[kept] if cells.weighted else mass
        weighed = Weighed(slots.group[kept], labels[0], labels[1:], mass, squares)

        label, classes = pl.col("label"), len(slots.classes)
        covered, listed = label.is_not_null(), pl.lit(False)
        if cells.space.listed is not None:
            covered = listed = cells.space.is_listed(label).fill_null(False)
        elif cells.weighted:
            # A class whose rows all have a weight of 0 still counts in an average.
            has_rows, has_weight = (
                np.bincount(chosen.ravel(), minlength=classes) > 0
                for chosen in (slots.labels[:, counts], labels)
            )
            listed = pl.lit(pl.Series(has_rows & ~has_weight))
        facts = slots.classes.with_columns(covered=covered, listed=listed)
        if observations.compared_within is not None and cells.space.listed is None:
            support = pl.lit(pl.Series(sum_by(weighed.truth, mass, classes)))
            facts = with_shared(facts, support, cells.groups, observations.compared_within)

        clusters = None
        if observations.is_clustered:
            clusters = Clusters.of(slots.group[counts], frame[CLUSTER].filter(counts))
            place = np.zeros(len(frame), np.int64)
            place[counts] = clusters.place
            clusters = clusters._replace(place=place[kept])
        return cls(weighed, facts.drop(cells.groups.keys), len(slots.groups), cells.space, clusters)

    @cached_property
    def runs(self) -> Runs:
        return Runs.of_sorted(self.cells.group, self.groups)

    @cached_property
    def group_of_class(self) -> Array:
        return self.facts[GROUP].to_numpy()

    def blocks(self) -> Iterator["Matrices"]:
        """A few whole groups at a time, numbered from 0."""
        bounds = self.runs.bounds
        ends = np.flatnonzero(np.diff(bounds[:-1] // BLOCK)) + 1
        for first, end in pairwise([0, *ends, self.groups]):
            own = slice(bounds[first], bounds[end])
            group, truth, answers, mass, squares = (x[..., own] for x in self.cells)
            low, high = np.searchsorted(self.group_of_class, [first, end])
            facts = self.facts[int(low) : int(high)]
            yield Matrices(
                Weighed(group - first, truth - low, answers - low, mass, squares),
                facts.with_columns(facts[GROUP] - int(first)),
                end - first,
                self.space,
                self.clusters and self.clusters.of_groups(first, end, own),
            )

    def merged(self) -> "Matrices":
        """Without the clusters."""
        return replace(self, cells=self.cells.merged(), clusters=None)

    def rows(self, among: Array | bool = True) -> Array:
        """For each group, the effective number of rows in these cells."""
        return kish_size(*(self.runs.sum(amounts * among) for amounts in self.cells[3:]))

    @cached_property
    def typical(self) -> Array:
        """The weight of a typical row of each cell, which is the row that the jackknife deletes."""
        return np.minimum(self.cells.squares / self.cells.mass, self.cells.mass)

    def class_counts(self, answers: Array) -> ClassCounts:
        group, truth, _, mass, _ = self.cells
        wrong, total = mass * (truth != answers), self.runs.sum(mass)
        parts = (truth, mass - wrong), (answers, wrong), (truth, wrong)
        tp, fp, fn = (sum_by(*part, len(self.facts)) for part in parts)
        tn = less(total[self.group_of_class], tp + fp + fn)
        unit = total.copy()
        np.minimum.at(unit, group, self.typical)
        counts = np.array([tp, fp, fn, tn])
        return ClassCounts(self.facts.drop("label"), counts, total, np.maximum(unit, 1e-9 * total))

    def with_pseudo_rows(self) -> tuple["Matrices", Array]:
        """As for `Tables`, in each group of two classes. Also the rows of its rarest class."""
        group, truth, answers, mass, squares = self.cells
        of_class, labels = self.group_of_class, np.vstack([truth, answers])
        is_seen = np.zeros(len(of_class), bool)
        is_seen[labels] = True
        has_two = sum_by(of_class, is_seen, self.groups) == 2
        rarest = np.full(self.groups, np.inf)
        if not has_two.any():
            return self, rarest
        two = np.flatnonzero(is_seen & has_two[of_class]).reshape(-1, 2)
        chosen = has_two[group]
        table = (np.cumsum(has_two) - 1)[group[chosen]]
        is_second = labels[:, chosen] == two[table, 1]
        cell = sum((is_second[0] + 2 * x) * 4**n for n, x in enumerate(is_second[:0:-1]))
        shape = len(two), 4 ** len(answers)
        tables = Tables.of(table, np.asarray(cell), mass[chosen], squares[chosen], shape)
        if len(answers) == 2:
            rarest[has_two] = tables.rarest
        pseudo = tables.pseudo_rows()
        table, cell = np.nonzero(pseudo.mass)
        if not len(table):
            return self, rarest
        given = [two[table, cell // 4**n % 4 // 2] for n in reversed(range(len(answers)))]
        more = (
            of_class[two[table, 0]],
            two[table, cell % 2],
            given,
            *(x[table, cell] for x in pseudo),
        )
        cells = Weighed(
            *(np.concatenate(pair, axis=-1) for pair in zip(self.cells, more, strict=True))
        )
        return replace(self, cells=cells.merged()), rarest
