"""The parts of a matrix, each as a 2 by 2 table: its classes, or its kinds of error.

A class is set against the rest of its group, and a kind of error against the rest of its true
class. Those rows are the part's *scope*. A cell of the matrix is entered in the few parts that it
names. To all others it is part of the rest, which follows by subtraction. So the cost follows the
cells seen, whatever the number of classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.groups import GROUP, Groups
from polars_metrics._families.labels.cells import Cells
from polars_metrics._families.labels.counts import ClassRows
from polars_metrics._families.labels.fourfold import ByCluster, Tables, less
from polars_metrics._families.outcomes import Clusters, floats
from polars_metrics._inputs.observations import CLUSTER

SAMPLE = "sample"
"""A column of the cells: 0, or 1 for the second of two independent samples."""


class Entries(NamedTuple):
    """An element for each cell and each part that it names."""

    cell: Array
    part: Array
    place: Array
    """In the part's table."""


class Parts(NamedTuple):
    group: Array
    labels: dict[str, Array]
    """Each part's `label`, or its `truth` and `predicted`, as places among the classes of `slots`.
    They are -1 in the one part of a group that would otherwise have none."""
    scope: Array
    members: tuple[Array, Array]
    """The cells of each scope: for each membership, the cell and the scope."""
    entries: Entries
    rest: int
    """The place in a table of the cells that do not name its part."""


def _is_covered(cells: Cells) -> Array:
    covered = ClassRows.of(pl.col, cells.space).covered.fill_null(False)
    return cells.slots.classes.select(covered).to_series().to_numpy()


def _counted(cells: Cells) -> Array:
    return np.flatnonzero(cells.slots.is_judged & (floats(cells.frame["count"]) > 0))


def _place(is_other: Array | bool, answers: Array, label: Array) -> Array:
    """As `fourfold.cell_of`, for each model's answers. `is_other` says that the truth differs."""
    place = np.zeros(len(label), np.int8)
    for answer in answers:
        place = place * 4 + (answer != label).view(np.int8) * 2 + is_other
    return place


def _first_mentions(labels: Array) -> Iterator[Array]:
    """For each row of labels, the cells in which it differs from all the rows before it."""
    for row, label in enumerate(labels):
        yield (label != labels[:row]).all(axis=0)


def _joined(entries: list[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*entries, strict=True)))


def _groups_without(group: Array, cells: Cells) -> Array:
    return np.flatnonzero(np.bincount(group, minlength=len(cells.slots.groups)) == 0)


def classes(cells: Cells) -> Parts:
    """The scopes are the groups."""
    slots, counted, is_covered = cells.slots, _counted(cells), _is_covered(cells)
    labels, part, entries = slots.labels.take(counted, 1), np.cumsum(is_covered) - 1, []
    for label, is_new in zip(labels, _first_mentions(labels), strict=True):
        kept = np.flatnonzero(is_new & is_covered[label])
        place = _place(labels[0] != label, labels[1:], label)[kept]
        entries.append(Entries(counted[kept], part[label[kept]], place))
    covered = np.flatnonzero(is_covered)
    group = slots.classes[GROUP].to_numpy()[covered]
    empty = _groups_without(group, cells)
    group, named = np.append(group, empty), {"label": np.append(covered, np.full(len(empty), -1))}
    members, rest = (counted, slots.group[counted]), 4 ** len(cells.answers) - 1
    return Parts(group, named, group, members, _joined(entries), rest)


def confusions(cells: Cells) -> Parts:
    """The scopes are the groups, and after them the classes of `slots`.

    A group without any error gets one part that stands for every kind, with itself as the scope.
    """
    slots, counted = cells.slots, _counted(cells)
    counted = counted[_is_covered(cells)[slots.labels[0][counted]]]
    labels, size, entries = slots.labels.take(counted, 1), max(len(slots.classes), 1), []
    for label, is_new in list(zip(labels, _first_mentions(labels), strict=True))[1:]:
        kept = np.flatnonzero(is_new)
        place = _place(False, labels[1:], label)[kept]
        entries.append(Entries(counted[kept], (labels[0] * size + label)[kept], place))
    cell, pair, place = _joined(entries)
    pairs, part = distinct(pair)
    truth, predicted = np.divmod(pairs, size)
    group, groups = slots.classes[GROUP].to_numpy()[truth], len(slots.groups)
    empty = _groups_without(group, cells)
    none = np.full(len(empty), -1)
    members = counted, groups + labels[0]
    if len(empty):
        members = np.tile(counted, 2), np.append(members[1], slots.group[counted])
    return Parts(
        np.append(group, empty),
        {"truth": np.append(truth, none), "predicted": np.append(predicted, none)},
        np.append(groups + truth, empty),
        members,
        Entries(cell, part, place),
        2 if len(cells.answers) == 1 else 10,
    )


class Pools(NamedTuple):
    """For tests over all groups. A group that lacks a part counts too: all its rows are the rest.

    So each kind of part gets one more table, of all those groups. A kind is the same labels in any
    group, and so is a pool of scopes.
    """

    pool: Array
    is_in: Array
    """These two are for each scope. The scopes of totals are not in their pools."""
    kind: Array
    """For each part."""

    def of_others(self, sums: Array, scope: Array) -> Array:
        """For each kind: the sum over the scopes that lack it. `scope` is that of each part."""
        sums, pool = sums * self.is_in, np.zeros(self.kind.max(initial=-1) + 1, np.int64)
        pool[self.kind] = self.pool[scope]
        return less(sum_by(self.pool, sums, 0)[pool], sum_by(self.kind, sums[scope], len(pool)))


@dataclass(frozen=True, eq=False)
class PartTables:
    """A table for each part, and then one for each of the `other_kinds`: see `Pools`."""

    cells: Cells
    parts: Parts
    pools: Pools
    samples: int

    @cached_property
    def _sample(self) -> Array:
        return self.cells.frame[SAMPLE].to_numpy()

    @cached_property
    def _mass(self) -> Array:
        return floats(self.cells.frame["weight" if self.cells.weighted else "count"])

    def _of_parts_and_kinds(self, scope: Array, amounts: Array) -> tuple[Array, Array]:
        sums = sum_by(scope, amounts, len(self.pools.pool))
        return sums[self.parts.scope], self.pools.of_others(sums, self.parts.scope)

    @cached_property
    def other_kinds(self) -> Array:
        """The kinds of part that some group lacks."""
        scope = self.parts.members[1]
        return np.flatnonzero(self._of_parts_and_kinds(scope, np.ones(len(scope)))[1])

    def _of_scopes(self, scope: Array, amounts: Array) -> Array:
        """For each table, the sum over its scope."""
        own, others = self._of_parts_and_kinds(scope, amounts)
        return np.append(own, others[self.other_kinds])

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        return distinct(self.parts.entries.place.astype(np.int64))

    def _columns(self, table: Array, amounts: Array, wholes: Array) -> dict[int, Array]:
        """The tables' cells that occur, from each entry's table and amount, and the totals."""
        size, (found, column) = len(wholes), self._places
        sums = sum_by(column * size + table, amounts, len(found) * size).reshape(len(found), size)
        rest = less(wholes, sums.sum(axis=0))
        return {**dict(zip(found.tolist(), sums, strict=True)), self.parts.rest: rest}

    def _dense(self, columns: dict[int, Array], rows: Array | slice = slice(None)) -> Array:
        tables = np.zeros((len(columns[self.parts.rest][rows]), 4 ** len(self.cells.answers)))
        for place, column in columns.items():
            tables[:, place] = column[rows]
        return tables

    def tables(self, *, each_apart: bool) -> tuple[Tables, list[Array]]:
        """The tables, and for each sample the place of each one among them.

        Most kinds of error are rare, so their tables are alike. Unless they are wanted
        `each_apart`, those share a place.
        """
        (cell, scope), entries = self.parts.members, self.parts.entries

        def summed(amounts: Array) -> dict[int, Array]:
            found = [
                self._columns(entries.part, own[entries.cell], self._of_scopes(scope, own[cell]))
                for own in (amounts * (self._sample == each) for each in range(self.samples))
            ]
            return {place: np.concatenate([own[place] for own in found]) for place in found[0]}

        mass = squares = summed(self._mass)
        rows = places = np.arange(len(mass[self.parts.rest]))
        if self.cells.weighted:
            squares = summed(floats(self.cells.frame["weight_sq"]))
        elif not each_apart:
            counts = {str(place): column.astype(np.int64) for place, column in mass.items()}
            alike, places = Groups(tuple(counts)).numbered(pl.DataFrame(counts))
            rows = np.zeros(len(alike), np.int64)
            rows[places] = np.arange(len(places))
        tables = Tables(self._dense(mass, rows), self._dense(squares, rows))
        return tables, np.split(places, self.samples)

    def by_cluster(self, sample: int) -> ByCluster:
        """The clusters that never name a part differ only in size, so one stands for them all.

        There is one for those of each sample alone, and one for those that are in both.
        """
        (cell, scope), entries = self.parts.members, self.parts.entries
        clusters = Clusters.of(scope, self.cells.frame[CLUSTER].gather(cell))
        has_rows = [clusters.sum(self._sample[cell] == each) > 0 for each in range(self.samples)]
        samples_of = np.asarray(sum(has * 2**each for each, has in enumerate(has_rows)))
        own = np.where(self._sample == sample, self._mass, 0)
        sizes, count = clusters.sum(own[cell]), max(len(clusters.group), 1)

        # A cell's first membership is that of the parts that it names.
        of_cell = np.zeros(len(own), np.int64)
        first = np.unique(cell, return_index=True)[1]
        of_cell[cell[first]] = clusters.place[first]
        pairs, place = distinct(entries.part * count + of_cell[entries.cell])
        part, named = np.divmod(pairs, count)
        mass, kept = (
            self._dense(self._columns(place, own[entries.cell], sizes[named])),
            has_rows[sample][named],
        )
        found = [(part[kept], clusters.code[named][kept], np.ones(kept.sum()), mass[kept])]

        for samples in (each for each in range(2**self.samples) if each >> sample & 1):
            is_such = samples_of == samples
            times, squares = (
                less(
                    whole := self._of_scopes(clusters.group, x), sum_by(part, x[named], len(whole))
                )
                for x in (is_such, is_such * sizes**2)
            )
            lacking = np.flatnonzero(times > 0)
            typical = np.zeros((len(lacking), mass.shape[1]))
            typical[:, self.parts.rest] = np.sqrt(squares[lacking] / times[lacking])
            codes = np.full(len(lacking), clusters.code.max(initial=0) + samples)
            found.append((lacking, codes, times[lacking], typical))
        table, code, times, mass = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort([code, table])
        ordered = Clusters(table[order], code[order], np.arange(len(order)), times[order])
        return ByCluster(ordered, mass[order])
