"""A tally with a cell for each pattern of lists: the true one, and one or two models' answers.

The jackknife of an average deletes whole rows, so it has to know which labels occur together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import GROUP, Groups, ranked
from polars_metrics._core.limits import MOST_CLASS_ROWS
from polars_metrics._core.runs import Runs
from polars_metrics._families.labels.cells import with_shared
from polars_metrics._families.labels.deletions import ClassCounts, Deletions, values_and_after
from polars_metrics._families.labels.fourfold import less
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import Clusters, floats
from polars_metrics._inference import variances
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inputs.label_sets import LabelSets
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._tally.tally import Spec, Tally, row_measures

TRUE_SET = "true set"
_ENTRIES_AT_A_TIME = 2**20


def spec(sides: Mapping[str, LabelSets], has_truth: pl.Expr) -> Spec:
    """`sides` has each model's lists, by the name of its dimension. A missing answer is null."""
    *_, last = sides.values()
    lists = {TRUE_SET: pl.when(has_truth).then(last.truth.list.sort())}
    found = Spec({}, row_measures(last.weight, squares=True))
    for side, sets in sides.items():
        lists[side] = pl.when(sets.complete).then(sets.predicted.list.sort())
        signs = {f"{side} {name}": sign for name, sign in sets.signs.items()}
        merged = {name: sign.merged(f"{side} {name}") for name, sign in sets.signs.items()}
        checks = sets.group_checks({n: x[f"{side} {n}"] for n, x in merged.items()}.__getitem__)
        found |= Spec({}, signs, sets.checks, checks)
    dtype = pl.List(last.space.dtype)
    return found | Spec({name: Column(x, dtype, "a list of labels") for name, x in lists.items()})


def presence(tally: Tally, sides: Sequence[str]) -> pl.DataFrame:
    """As `CountedFamily.presence`."""
    answered = [pl.col(side).is_not_null() for side in sides]
    count, weight = pl.col("count"), pl.col("weight" if tally.weighted else "count")
    is_used = pl.all_horizontal(answered)
    rows = {"rows": count, "used": count * is_used}
    others = {"weight": weight, "used weight": weight * is_used}
    others |= {side: count * has for side, has in zip(sides, answered, strict=True)}
    keys, cells = tally.groups.keys, tally.frame.lazy()
    labels = cells.select(*keys, pl.col(TRUE_SET).list.unique().alias("class"), **rows)
    labels = labels.explode("class").drop_nulls("class")
    whole = tally.groups.aggregate(cells, {n: x.sum() for n, x in (rows | others).items()})
    of_labels = tally.groups.also("class").aggregate(labels, {n: pl.sum(n) for n in rows})
    return pl.concat([whole, of_labels], how="diagonal")


@dataclass(frozen=True, eq=False)
class Patterns:
    """The cells that every model has answered. An entry is a cell and one of its labels."""

    groups: pl.DataFrame
    """The keys, `n` and `n_missing`."""
    classes: pl.DataFrame
    """The keys, `GROUP` and `label`, for each class of a group that is seen or listed."""
    group: Array
    mass: Array
    squares: Array
    """These three have an element for each cell."""
    cell: Array
    label: Array
    """For each entry, sorted: the place of its cell, and that of its class."""
    has: Array
    """A row for the truth and for each model, with whether it has each entry."""
    clusters: Clusters | None
    space: LabelSpace
    observations: Observations

    @classmethod
    def of(
        cls, tally: Tally, sides: Sequence[str], space: LabelSpace, observations: Observations
    ) -> "Patterns":
        groups, group = tally.groups.numbered(tally.frame)
        is_used = tally.frame.select(pl.all_horizontal(pl.col(sides).is_not_null())).to_series()
        sizes = np.zeros((2, len(groups)), np.int64)
        np.add.at(sizes, (is_used.cast(pl.Int8).to_numpy(), group), tally.frame["count"].to_numpy())
        frame, group = tally.frame.filter(is_used), group[is_used.to_numpy()]

        lists = [frame[name] for name in (TRUE_SET, *sides)]
        labels = [each.explode(empty_as_null=False) for each in lists]
        cells = [np.repeat(np.arange(len(frame)), each.list.len().to_numpy()) for each in lists]
        owners = [group[cell] for cell in cells]
        if space.listed is not None:
            numbers = pl.int_range(len(groups), eager=True).to_frame(GROUP)
            listed = Groups((GROUP,)).each(numbers, space.listed.to_frame("label"), MOST_CLASS_ROWS)
            labels, owners = [*labels, listed["label"]], [*owners, listed[GROUP].to_numpy()]
        every = pl.concat(labels)
        code, codes = ranked(every)
        found, label = distinct(np.concatenate(owners) * codes + code)
        a_row_of_each = np.zeros(len(found), np.int64)
        a_row_of_each[label] = np.arange(len(label))
        owner = found // max(codes, 1)
        named = pl.Series(GROUP, owner), every.gather(a_row_of_each).alias("label")
        classes = pl.DataFrame([*(key.gather(owner) for key in groups), *named])

        cell, width = np.concatenate(cells), max(len(found), 1)
        entries, place = distinct(cell * width + label[: len(cell)])
        has = np.zeros((len(lists), len(entries)), bool)
        has[np.repeat(np.arange(len(lists)), list(map(len, cells))), place] = True
        mass = floats(frame["weight" if tally.weighted else "count"])
        return cls(
            groups.with_columns(n=pl.Series(sizes[1]), n_missing=pl.Series(sizes[0])),
            classes,
            group,
            mass,
            floats(frame["weight_sq"]) if tally.weighted else mass,
            *np.divmod(entries, width),
            has,
            Clusters.of(group, frame[CLUSTER]) if observations.is_clustered else None,
            space,
            observations,
        )

    def _parts(self, side: int) -> Array:
        """Whether each entry is a `tp`, an `fp` and an `fn`. The first model is side 1."""
        truth, answer = self.has[0], self.has[side]
        return np.array([truth & answer, ~truth & answer, truth & ~answer])

    def _counts(self, side: int) -> Array:
        mass = self.mass[self.cell]
        three = np.array(
            [sum_by(self.label, mass * x, len(self.classes)) for x in self._parts(side)]
        )
        return np.vstack([three, less(self._total[self.classes[GROUP].to_numpy()], three.sum(0))])

    def _is_seen(self, side: int) -> Array:
        return sum_by(self.label, self.has[0] | self.has[side], len(self.classes)) > 0

    @cached_property
    def _total(self) -> Array:
        return sum_by(self.group, self.mass, len(self.groups))

    def class_table(self, side: int) -> pl.DataFrame:
        """As `Multilabel.classes`."""
        counts = dict(
            zip(("tp", "fp", "fn", "tn"), map(pl.Series, self._counts(side)), strict=True)
        )
        classes = self.classes.with_columns(**counts).filter(self._is_seen(side))
        return pl.concat(
            [classes, self.groups.with_columns(size=pl.Series(self._total))], how="diagonal"
        )

    @cached_property
    def _typical(self) -> Array:
        """The weight of a typical row of each cell, which is the row that the jackknife deletes."""
        return np.where(self.mass > 0, np.minimum(self.squares / self.mass, self.mass), 0)

    def _class_counts(self, side: int) -> ClassCounts:
        counts, label = self._counts(side), pl.col("label")
        if self.space.listed is not None:
            facts = self.classes.with_columns(covered=self.space.is_listed(label))
            facts = facts.with_columns(listed="covered")
        else:
            # A class whose rows all have a weight of 0 still counts in an average.
            weightless = pl.Series(self._is_seen(side) & (counts[:3].sum(axis=0) == 0))
            facts = self.classes.with_columns(covered=label.is_not_null(), listed=weightless)
            if (within := self.observations.compared_within) is not None:
                support = pl.lit(pl.Series(counts[0] + counts[2]))
                facts = with_shared(facts, support, self.observations.groups, within)
        unit, weighs = self._total.copy(), self.mass > 0
        np.minimum.at(unit, self.group[weighs], self._typical[weighs])
        facts = facts.drop("label", *self.observations.groups.keys)
        return ClassCounts(facts, counts, self._total, np.maximum(unit, 1e-9 * self._total))

    def _deleted(
        self, metrics: Sequence[LabelMetric], clusters: Clusters | None
    ) -> tuple[Array, Array]:
        """For each metric: each model's values, and how far the last one's less the first one's
        falls without each cluster, or else without a row of each cell."""
        group, mass, deletion, touched = self.group, self._typical, self.cell, self.label
        lost, place = mass[self.cell], np.arange(len(self.cell))
        if clusters is not None:
            group, mass, lost = clusters.group, clusters.sum(self.mass), self.mass[self.cell]
            width = max(len(self.classes), 1)
            pairs, place = distinct(clusters.place[self.cell] * width + self.label)
            deletion, touched = np.divmod(pairs, width)
        # The formulas' terms take many times the memory of the entries, so they come in batches.
        ends = [0, *np.unique(deletion[_ENTRIES_AT_A_TIME::_ENTRIES_AT_A_TIME]), len(group)]
        values, changes = [], []
        for side in range(1, len(self.has)):
            counts, after = self._class_counts(side), []
            three = np.array([sum_by(place, lost * x, len(touched)) for x in self._parts(side)])
            for start, end in pairwise(ends):
                own = slice(*np.searchsorted(deletion, [start, end]))
                deletions = Deletions(
                    group[start:end],
                    mass[start:end],
                    touched[own],
                    np.vstack([three[:, own], mass[deletion[own]] - three[:, own].sum(axis=0)]),
                    partial(sum_by, deletion[own] - start, length=end - start),
                )
                found = values_and_after(
                    metrics, counts, deletions, self.observations.options.zero_division, {}
                )
                after.append(np.array([without for _, without in found]))
            values.append(np.array([value for value, _ in found]))
            changes.append(values[-1][:, group] - np.hstack(after))
        change = changes[0] if len(changes) == 1 else changes[1] - changes[0]
        return np.stack(values, axis=1), change

    def _jackknife(
        self, metrics: Sequence[LabelMetric]
    ) -> Iterator[tuple[LabelMetric, Array, Array, Influence | None]]:
        """Each metric, its models' values, the variance of their contrast, and its influence."""
        values, changes = self._deleted(metrics, None)
        by_cluster = None if self.clusters is None else self._deleted(metrics, self.clusters)[1]
        weighs = np.flatnonzero(self.mass > 0)
        weighs = weighs[np.argsort(self.group[weighs], kind="stable")]
        groups = Runs.of_sorted(self.group[weighs], len(self.groups))
        times = (self.mass / self._typical)[weighs]
        for place, metric in enumerate(metrics):
            own = np.where(self._total > 0, values[place].clip(*metric.range), np.nan)
            variance = variances.jackknife_variance(groups, changes[place][weighs], times, own[0])
            influence = None
            if self.clusters is not None and by_cluster is not None:
                influence = self.clusters.influence(by_cluster[place], own[0])
            yield metric, own, variance, influence

    def _rows(self, among: Array | bool = True) -> Array:
        sums = (sum_by(self.group, x * among, len(self.groups)) for x in (self.mass, self.squares))
        return variances.kish_size(*sums)

    def estimates(
        self, metrics: Sequence[LabelMetric]
    ) -> dict[str, tuple[Estimate, Influence | None]]:
        return {
            m.name: (variances.of_variance(m.range, value, variance, self._rows()), influence)
            for m, (value,), variance, influence in self._jackknife(metrics)
        }

    def differences(
        self, metrics: Sequence[LabelMetric]
    ) -> dict[str, tuple[Difference, Influence | None]]:
        rows = self._rows()
        differing = self._rows(sum_by(self.cell, self.has[1] != self.has[2], len(self.group)) > 0)
        size, degrees = np.maximum(rows, 1), np.maximum(rows - 1, 1)
        return {
            m.name: (
                Difference.of(m.range, old, new - old, variance, size, differing, degrees),
                own,
            )
            for m, (old, new), variance, own in self._jackknife(metrics)
        }
