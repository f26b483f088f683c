"""Estimates of metrics of the whole matrix and of averages, by the jackknife over its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.errors import OptionError
from polars_metrics._core.limits import MOST_NUMBERS
from polars_metrics._families.labels.cells import Cells
from polars_metrics._families.labels.deletions import ClassCounts, Deletions, values_and_after
from polars_metrics._families.labels.matrices import Matrices
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import PairedOutcome, as_column
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inference.variances import Jackknife
from polars_metrics._inputs.observations import Observations


@dataclass(frozen=True, eq=False)
class _Model:
    """One model's metrics. Each method gives, for each metric, its value in each group and after
    each deletion."""

    matrices: Matrices
    answers: Array
    metrics: Sequence[LabelMetric]
    zero_division: float | None

    def as_it_is(self) -> list[tuple[Array, Array]]:
        counts = self.matrices.class_counts(self.answers)
        return self._evaluated(counts, Deletions.none(), lambda amounts: amounts[:0])

    def without_rows(self) -> list[tuple[Array, Array]]:
        """Without a typical row of each cell."""
        matrices, answers = self.matrices, self.answers
        (group, truth, *_), typical = matrices.cells, matrices.typical
        if (typical != 1).any():
            return self._without(group, np.arange(len(group)), typical)
        # A row is a tp of its class, or else an fn of one class and an fp of another. So where
        # every row weighs the same, each class needs only three changed terms.
        classes, is_right = len(matrices.facts), truth == answers
        first = np.where(is_right, truth, truth + 2 * classes)
        second = np.where(is_right, -1, answers + classes)
        deletions = Deletions(
            group,
            typical,
            np.tile(np.arange(classes), 3),
            np.eye(4, 3).repeat(classes, axis=1),
            lambda x: x.take(first) + np.append(x, 0).take(second),
        )
        return self._evaluated(matrices.class_counts(answers), deletions, lambda amounts: amounts)

    def without_clusters(self) -> list[tuple[Array, Array]]:
        clusters = self.matrices.clusters
        assert clusters is not None
        return self._without(clusters.group, clusters.place, self.matrices.cells.mass)

    def _without(self, group: Array, place: Array, lost: Array) -> list[tuple[Array, Array]]:
        """`group` is that of each deletion. Each cell loses `lost` in the one at its `place`."""
        truth, answers = self.matrices.cells.truth, self.answers
        classes, sizes = max(len(self.matrices.facts), 1), sum_by(place, lost, len(group))
        pairs, places = distinct(np.tile(place * classes, 2) + np.append(truth, answers))
        (deletion, touched), wrong = np.divmod(pairs, classes), lost * (truth != answers)
        as_truth, as_answer = np.split(places, 2)
        parts = (as_truth, lost - wrong), (as_answer, wrong), (as_truth, wrong)
        tp, fp, fn = (sum_by(*part, len(pairs)) for part in parts)
        removed = np.array([tp, fp, fn, sizes[deletion] - tp - fp - fn])
        return self._evaluated(
            self.matrices.class_counts(answers),
            Deletions(group, sizes, touched, removed, partial(sum_by, deletion, length=len(group))),
            lambda amounts: sum_by(place, lost * amounts, len(group)),
        )

    def _evaluated(
        self, counts: ClassCounts, deletions: Deletions, deleted: Callable[[Array], Array]
    ) -> list[tuple[Array, Array]]:
        """`deleted` gives, from an amount for a row of each cell, what each deletion removes."""
        runs, mass, distances = self.matrices.runs, self.matrices.cells.mass, {}
        for power in {power for metric in self.metrics for power in metric.distance_powers}:
            gap, of_truth, of_answer = self._distances(power)
            observed, chance = runs.sum(mass * gap), runs.sum(mass * of_truth)
            lost = deleted(gap)
            # Chance pairs every truth with every answer. A deleted row's own pair goes only once.
            left = chance[deletions.group] - deleted(of_truth + of_answer) + deletions.mass * lost
            distances[f"observed {power}"] = np.append(observed, observed[deletions.group] - lost)
            distances[f"chance {power}"] = np.append(chance, left)
        return values_and_after(self.metrics, counts, deletions, self.zero_division, distances)

    def _distances(self, power: int) -> tuple[Array, Array, Array]:
        """For each cell: that between its labels, that from its truth to all of its group's
        answers, and that from its answer to all of the truths."""
        group, truth, _, mass, _ = self.matrices.cells
        label, space, groups = pl.col("label"), self.matrices.space, self.matrices.groups
        position = label if space.order() is None else space.position(label)
        grades, place = distinct(
            self.matrices.facts.select(position.cast(pl.Int64).fill_null(0)).to_series().to_numpy()
        )
        if len(grades) * max(len(grades), groups) > MOST_NUMBERS:
            raise OptionError("weighted kappa has no interval for this many classes and groups.")
        apart = np.abs(grades[:, None] - grades).astype(float) ** power
        one, two = place[truth], place[self.answers]

        def reach(start: Array, end: Array) -> Array:
            margin = sum_by(group * len(grades) + end, mass, groups * len(grades))
            return np.asarray((margin.reshape(groups, len(grades)) @ apart)[group, start])

        return apart[one, two], reach(one, two), reach(two, one)


class _Found(NamedTuple):
    """The last axis of each has the groups, and that of `falls` the clusters."""

    values: Array
    """For each metric and model."""
    jackknives: Array
    """For each metric, the fields of `Jackknife`. These are of the contrast: one model's value, or
    the candidate's less the baseline's."""
    falls: Array
    """For each metric, how far the contrast falls without each cluster."""
    rows: Array
    differing: Array
    rarest: Array


def _of_block(
    block: Matrices, metrics: Sequence[LabelMetric], zero_division: float | None
) -> _Found:
    def of_models(
        matrices: Matrices, method: Callable[[_Model], list[tuple[Array, Array]]]
    ) -> list[tuple[tuple[Array, Array], ...]]:
        """For each metric, what the method gives for each model."""
        models = (_Model(matrices, own, metrics, zero_division) for own in matrices.cells.answers)
        return list(zip(*map(method, models), strict=True))

    whole = block.merged()
    padded, rarest = whole.with_pseudo_rows()
    found, jackknives = of_models(padded, _Model.without_rows), []
    unit = padded.cells.squares / padded.cells.mass
    times, scale = padded.cells.mass / unit, unit / padded.typical
    for value, after in map(_contrast, found):
        change = (padded.runs.repeat(value) - after) * scale
        jackknives.append(Jackknife.of(padded.runs, change, times, value))
    if padded is not whole:
        found = of_models(whole, _Model.as_it_is)
    falls = []
    if block.clusters is not None:
        contrasts = map(_contrast, of_models(block, _Model.without_clusters))
        falls = [value[block.clusters.group] - after for value, after in contrasts]
    answers = whole.cells.answers
    return _Found(
        np.array([[value for value, _ in models] for models in found]),
        np.array(jackknives),
        np.array(falls),
        whole.rows(),
        whole.rows(answers[0] != answers[-1]),
        rarest,
    )


def _contrast(models: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    old, new = models[0], models[-1]
    return new if len(models) == 1 else (new[0] - old[0], new[1] - old[1])


def _jackknifed(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> tuple[_Found, Sequence[Influence | None]]:
    matrices = Matrices.of(cells, observations)
    work = partial(_of_block, metrics=metrics, zero_division=observations.options.zero_division)
    blocks = zip(*map(work, matrices.blocks()), strict=True)
    found = _Found(*(np.concatenate(parts, axis=-1) for parts in blocks))
    if matrices.clusters is None:
        return found, [None] * len(metrics)
    return found, list(map(matrices.clusters.influence, found.falls, found.jackknives[:, 0]))


def estimates(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> dict[str, tuple[Estimate, Influence | None]]:
    (found, influences), outcomes = _jackknifed(cells, metrics, observations), {}
    for place, metric in enumerate(metrics):
        value = np.where(found.rows > 0, found.values[place, 0].clip(*metric.range), np.nan)
        estimate = Jackknife(*found.jackknives[place]).estimate(metric.range, value, found.rows)
        outcomes[metric.name] = (estimate, influences[place])
    return outcomes


def differences(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> dict[str, PairedOutcome]:
    (found, influences), outcomes = _jackknifed(cells, metrics, observations), {}
    size = np.maximum(np.minimum(found.rows, found.rarest), 1)
    degrees = np.maximum(found.rows - 1, 1)
    for place, metric in enumerate(metrics):
        (old, new), variance = found.values[place], Jackknife(*found.jackknives[place]).variance
        gap = np.where(found.rows > 0, new - old, np.nan)
        difference = Difference.of(metric.range, old, gap, variance, size, found.differing, degrees)
        outcomes[metric.name] = PairedOutcome(
            as_column(old), as_column(new), difference, influences[place]
        )
    return outcomes
