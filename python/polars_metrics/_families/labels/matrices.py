"""Estimates of metrics of the whole matrix and of averages, by the jackknife over its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import GROUP
from polars_metrics._core.limits import MOST_NUMBERS
from polars_metrics._families.labels.cells import Cells, with_shared
from polars_metrics._families.labels.deletions import ClassCounts, Deletions, values_and_after
from polars_metrics._families.labels.fourfold import Tables, less
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import Clusters, PairedOutcome, as_column, floats
from polars_metrics._inference import variances
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inference.variances import Jackknife
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import CLUSTER, Observations


class _Weighed(NamedTuple):
    """The cells that have weight. A label is given as its place in the table of classes."""

    group: Array
    truth: Array
    answers: Array
    """A row for each model."""
    mass: Array
    squares: Array


@dataclass(frozen=True, eq=False)
class _Matrices:
    cells: _Weighed
    facts: pl.DataFrame
    """A row for each group and class, with its `label` and the facts of `ClassCounts`."""
    groups: int
    space: LabelSpace
    zero_division: float | None

    def _by_class(self, labels: Array, amounts: Array) -> Array:
        return sum_by(labels, amounts, len(self.facts))

    def class_counts(self, answers: Array) -> ClassCounts:
        group, truth, _, mass, squares = self.cells
        wrong, total = mass * (truth != answers), sum_by(group, mass, self.groups)
        tp, fp, fn = (
            self._by_class(*x) for x in ((truth, mass - wrong), (answers, wrong), (truth, wrong))
        )
        tn = less(total[self.facts[GROUP].to_numpy()], tp + fp + fn)
        # Every deletion of a group has one size, so that each class needs only three changed terms.
        unit = np.ones(self.groups)
        if squares is not mass:
            unit = total.copy()
            np.minimum.at(
                unit, group, np.maximum(np.minimum(squares / mass, mass), 1e-9 * total[group])
            )
        return ClassCounts(self.facts.drop("label"), np.array([tp, fp, fn, tn]), total, unit)

    def without_rows(
        self, metrics: Sequence[LabelMetric]
    ) -> tuple[list[list[Array]], list[Jackknife]]:
        """Each model's values, and the jackknife of each value or difference."""
        group, truth, _, mass, squares = self.cells
        classes, sides = len(self.facts), []
        for answers in self.cells.answers:
            counts = self.class_counts(answers)
            # A row is a tp of its class, or else an fn of one class and an fp of another.
            first = np.where(truth == answers, truth, truth + 2 * classes)
            second = np.where(truth == answers, -1, answers + classes)
            step = counts.unit[group]
            deletions = Deletions(
                group,
                step,
                np.tile(np.arange(classes), 3),
                np.kron(np.eye(4, 3), counts.unit[self.facts[GROUP].to_numpy()]),
                lambda x, a=first, b=second: x[a] + np.append(x, 0)[b],  # type: ignore[misc]
            )
            sides.append(self._evaluated(metrics, answers, counts, deletions, step.__mul__))
        unit = squares / mass
        times, scale = mass / unit, unit / step
        return [[value for value, _ in side] for side in sides], [
            Jackknife.of(group, (value[group] - after) * scale, times, value)
            for value, after in _contrasted(sides)
        ]

    def without_clusters(
        self, metrics: Sequence[LabelMetric], clusters: Clusters
    ) -> list[Influence]:
        _, truth, _, mass, _ = self.cells
        sizes, classes, sides = clusters.sum(mass), len(self.facts), []
        for answers in self.cells.answers:
            pairs, places = distinct(
                np.tile(clusters.place * classes, 2) + np.append(truth, answers)
            )
            (cluster, touched), wrong = np.divmod(pairs, max(classes, 1)), mass * (truth != answers)
            as_truth, as_answer = np.split(places, 2)
            parts = (as_truth, mass - wrong), (as_answer, wrong), (as_truth, wrong)
            tp, fp, fn = (sum_by(*part, len(pairs)) for part in parts)
            deletions = Deletions(
                clusters.group,
                sizes,
                touched,
                np.array([tp, fp, fn, sizes[cluster] - tp - fp - fn]),
                lambda x, cluster=cluster: sum_by(cluster, x, len(sizes)),  # type: ignore[misc]
            )
            counts = self.class_counts(answers)
            sides.append(
                self._evaluated(
                    metrics, answers, counts, deletions, lambda x: clusters.sum(mass * x)
                )
            )
        return [clusters.influence(v[clusters.group] - after, v) for v, after in _contrasted(sides)]

    def values(self, metrics: Sequence[LabelMetric], answers: Array) -> list[Array]:
        counts = self.class_counts(answers)
        found = self._evaluated(metrics, answers, counts, Deletions.none(), lambda x: x[:0])
        return [value for value, _ in found]

    def _evaluated(
        self,
        metrics: Sequence[LabelMetric],
        answers: Array,
        counts: ClassCounts,
        deletions: Deletions,
        deleted: Callable[[Array], Array],
    ) -> list[tuple[Array, Array]]:
        """`deleted` gives, from an amount for a row of each cell, what each deletion removes."""
        group, mass = self.cells.group, self.cells.mass
        distances = {}
        for power in {power for metric in metrics for power in metric.distance_powers}:
            gap, of_truth, of_answer = self._distances(answers, power)
            observed, chance = (sum_by(group, mass * x, self.groups) for x in (gap, of_truth))
            lost = deleted(gap)
            # Chance pairs every truth with every answer. A deleted row's own pair goes only once.
            left = chance[deletions.group] - deleted(of_truth + of_answer) + deletions.mass * lost
            distances[f"observed {power}"] = np.append(observed, observed[deletions.group] - lost)
            distances[f"chance {power}"] = np.append(chance, left)
        return values_and_after(metrics, counts, deletions, self.zero_division, distances)

    def _distances(self, answers: Array, power: int) -> tuple[Array, Array, Array]:
        """For each cell: that between its labels, that from its truth to all of its group's
        answers, and that from its answer to all of the truths."""
        group, truth, _, mass, _ = self.cells
        label = pl.col("label")
        position = label if self.space.order() is None else self.space.position(label)
        grades, place = distinct(
            self.facts.select(position.cast(pl.Int64).fill_null(0)).to_series().to_numpy()
        )
        if len(grades) * max(len(grades), self.groups) > MOST_NUMBERS:
            raise OptionError("weighted kappa has no interval for this many classes and groups.")
        apart = np.abs(grades[:, None] - grades).astype(float) ** power
        one, two = place[truth], place[answers]

        def reach(start: Array, end: Array) -> Array:
            margin = sum_by(group * len(grades) + end, mass, self.groups * len(grades))
            return np.asarray((margin.reshape(self.groups, len(grades)) @ apart)[group, start])

        return apart[one, two], reach(one, two), reach(two, one)

    def with_pseudo_rows(self) -> tuple["_Matrices", Array]:
        """As for `Tables`, in each group of two classes. Also the rows of its rarest class."""
        group, truth, answers, mass, squares = self.cells
        of_class, labels = self.facts[GROUP].to_numpy(), np.vstack([truth, answers])
        is_seen = np.bincount(labels.ravel(), minlength=len(of_class)) > 0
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
        cells = _Weighed(
            *(np.concatenate(pair, axis=-1) for pair in zip(self.cells, more, strict=True))
        )
        return replace(self, cells=cells), rarest


def _contrasted(sides: list[list[tuple[Array, Array]]]) -> list[tuple[Array, Array]]:
    """One model's values, or the candidate's less the baseline's."""
    if len(sides) == 1:
        return sides[0]
    return [(new[0] - old[0], new[1] - old[1]) for old, new in zip(*sides, strict=True)]


def _read(cells: Cells, observations: Observations) -> tuple[_Matrices, Clusters | None]:
    if cells.space.listed is not None:
        cells = cells.with_listed()
    slots, frame = cells.slots, cells.frame
    mass = floats(frame["weight" if cells.weighted else "count"].fill_null(0))
    counts = slots.is_judged & (floats(frame["count"]) > 0)
    kept = np.flatnonzero(counts & (mass > 0))
    weights = mass[kept]
    squares = floats(frame["weight_sq"])[kept] if cells.weighted else weights
    weighed = _Weighed(
        slots.group[kept], slots.labels[0, kept], slots.labels[1:, kept], weights, squares
    )

    label, classes = pl.col("label"), len(slots.classes)
    if cells.space.listed is not None:
        covered = listed = cells.space.is_listed(label).fill_null(False)
    else:
        # A class whose rows all have a weight of 0 still counts in an average.
        has_rows, has_weight = (
            np.bincount(slots.labels[:, chosen].ravel(), minlength=classes) > 0
            for chosen in (counts, kept)
        )
        covered, listed = label.is_not_null(), pl.lit(pl.Series(has_rows & ~has_weight))
    facts = slots.classes.with_columns(covered=covered, listed=listed)
    if observations.compared_within is not None and cells.space.listed is None:
        support = pl.lit(pl.Series(sum_by(weighed.truth, weights, classes)))
        facts = with_shared(facts, support, cells.groups, observations.compared_within)
    facts = facts.drop(cells.groups.keys)
    matrices = _Matrices(
        weighed, facts, len(slots.groups), cells.space, observations.options.zero_division
    )
    if not observations.is_clustered:
        return matrices, None
    clusters = Clusters.of(slots.group[counts], frame[CLUSTER].filter(counts))
    return matrices, clusters._replace(place=clusters.place[mass[counts] > 0])


def _rows(matrices: _Matrices, among: Array | bool = True) -> Array:
    group, _, _, mass, squares = matrices.cells
    return variances.kish_size(
        *(sum_by(group, x * among, matrices.groups) for x in (mass, squares))
    )


def estimates(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> dict[str, tuple[Estimate, Influence | None]]:
    matrices, clusters = _read(cells, observations)
    padded, _ = matrices.with_pseudo_rows()
    ((values,), spreads), rows = padded.without_rows(metrics), _rows(matrices)
    if padded is not matrices:
        values = matrices.values(metrics, matrices.cells.answers[0])
    influences = matrices.without_clusters(metrics, clusters) if clusters else [None] * len(metrics)
    found = {}
    for metric, value, jackknife, influence in zip(
        metrics, values, spreads, influences, strict=True
    ):
        value = np.where(rows > 0, value.clip(*metric.range), np.nan)
        found[metric.name] = (jackknife.estimate(metric.range, value, rows), influence)
    return found


def differences(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> dict[str, PairedOutcome]:
    matrices, clusters = _read(cells, observations)
    (padded, rarest), answers = matrices.with_pseudo_rows(), matrices.cells.answers
    (olds, news), spreads = padded.without_rows(metrics)
    if padded is not matrices:
        olds, news = (matrices.values(metrics, side) for side in answers)
    rows, differing = _rows(matrices), _rows(matrices, answers[0] != answers[1])
    size, degrees = np.maximum(np.minimum(rows, rarest), 1), np.maximum(rows - 1, 1)
    influences = matrices.without_clusters(metrics, clusters) if clusters else [None] * len(metrics)
    found = {}
    for metric, old, new, (_, variance, _), influence in zip(
        metrics, olds, news, spreads, influences, strict=True
    ):
        gap = np.where(rows > 0, new - old, np.nan)
        difference = Difference.of(metric.range, old, gap, variance, size, differing, degrees)
        found[metric.name] = PairedOutcome(as_column(old), as_column(new), difference, influence)
    return found
