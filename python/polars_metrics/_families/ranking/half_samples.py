"""Balanced half-samples (McCarthy 1969), for metrics whose derivative would need a density.

Rows fall at random into 20 folds, and the metric is computed again on 19 halves of them. For a
mean, that gives the variance of the jackknife that deletes each fold. For a metric that is cut at
a quantile it is steadier, as a half moves the cut past many rows and a fold past only a few.

The draw is seeded by the group's own ranking, so it is the same in every run and order of the rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.columns import is_text
from polars_metrics._core.runs import Runs
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.ranking import Ranking, StepCounts, formula_values
from polars_metrics._families.ranking.rows import Rows
from polars_metrics._families.ranking.sorting import descending_key, sort_within
from polars_metrics._families.ranking.values import formula

FOLDS = 20


def _splitmix64(numbers: Array) -> Array:
    """The output of Steele, Lea and Flood's (2014) generator at these positions."""
    z = (numbers.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return np.asarray(z ^ (z >> 31))


def _in_either_order(rows: Rows) -> Sequence[Array]:
    """Two models' scores in an order that does not depend on which of them is the baseline."""
    if len(rows.scores) == 1:
        return rows.scores
    one, two = (descending_key(score).view(np.uint64) for score in rows.scores)
    hashes = np.zeros((2, rows.groups), np.uint64)
    for sums, (first, second) in zip(hashes, ((one, two), (two, one)), strict=True):
        np.add.at(sums, rows.group, _splitmix64(_splitmix64(first + rows.truth) + second))
    is_swapped = (hashes[0] > hashes[1])[rows.group]
    return [np.where(is_swapped, *rows.scores[::-1]), np.where(is_swapped, *rows.scores)]


def folds_of_rows(rows: Rows) -> Array:
    """Each row's fold, drawn for its position when its group is sorted by all that rows hold."""
    order, place = np.arange(len(rows.group)), rows.group
    for column in (*_in_either_order(rows), rows.truth, rows.weight, rows.squares):
        if column is not None:
            moved, is_new = sort_within(place, descending_key(column[order]))
            order, place = order[moved], np.cumsum(is_new)
            if is_new.all():
                break
    runs = Runs.of_sizes(rows.sizes)
    draws = _splitmix64(np.arange(len(order)) - runs.repeat(runs.bounds[:-1]))
    # With one seed for all, the top of every good ranking would be dealt out alike.
    seeds = runs.sum(draws * rows.truth[order])
    folds = np.empty(len(order), np.int8)
    folds[order] = _splitmix64(draws + runs.repeat(seeds)) % FOLDS
    return folds


def folds_of_clusters(clusters: pl.Series) -> Array:
    """A cluster's fold follows from its name alone, and so is the same in every group."""
    is_spelt = clusters.dtype.is_integer() or is_text(clusters.dtype)
    names = clusters.cast(pl.String) if is_spelt else clusters  # So the width does not matter.
    return (names.hash() % FOLDS).cast(pl.Int8).to_numpy()


def in_pieces(cells: Rows) -> Rows:
    """A tally's cells as equal rows: as many as each holds, but no more than there are folds."""
    weight, squares = cells.weight, cells.squares
    if weight is None or squares is None:
        return cells
    pieces = np.floor(weight**2 / squares + 1e-9).clip(1, FOLDS).astype(np.int64)
    return replace(cells, weight=weight / pieces, squares=squares / pieces).repeat(pieces)


def halves() -> Array:
    """Paley's (1933) Hadamard matrix, less its row of ones: whether each half has each fold."""
    rest = np.arange(FOLDS - 1)
    is_square = np.isin((rest - rest[:, None]) % len(rest), rest[1:] ** 2 % len(rest))
    return np.column_stack([np.ones(len(rest), bool), is_square])


def of_halves(
    rows: Rows, score: Array, folds: Array, metrics: Sequence[RankingMetric]
) -> dict[str, Array]:
    """Each metric's values, with a row for each half and a column for each group."""
    ranking = Ranking(rows.sizes, rows.group, rows.truth, score)
    folds = folds[ranking.order]
    weight = None if rows.weight is None else rows.weight[ranking.order]
    # A piece of a large cell stands for many rows, which would not all fall into one fold. So only
    # as much of it goes with its fold as gives their variance, and the rest is in every half.
    at_stake = None if rows.squares is None else np.sqrt(rows.squares[ranking.order])

    def of_half(has_fold: Array) -> StepCounts:
        is_in = has_fold.take(folds)
        if weight is None:
            return ranking.counts(is_in)
        if at_stake is None:
            return ranking.counts(weight * is_in)
        return ranking.counts(np.maximum(weight + np.where(is_in, at_stake, -at_stake), 0))

    return formula_values({m.name: formula(m) for m in metrics}, rows.map(of_half, list(halves())))


def effects_of_folds(distances: Array) -> Array:
    """From how far each half's value lies from its group's, to what each fold adds to the group's.

    A half whose value is undefined is left out.
    """
    is_defined = np.isfinite(distances)
    distances = np.where(is_defined, distances, 0) / np.sqrt(is_defined.mean(axis=0))
    return np.asarray(np.einsum("hf,hg->fg", np.where(halves(), 1.0, -1.0), distances) / FOLDS)
