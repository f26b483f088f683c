"""The delete-a-group jackknife (Kott 2001), for metrics whose derivative would need a density.

Rows fall at random into folds, and the metric is computed again without each fold in turn. The
draw is seeded by the group's own ranking, so it is the same in every run and order of the rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.ranking import Ranking, StepCounts, formula_values
from polars_metrics._families.ranking.rows import Rows
from polars_metrics._families.ranking.sorting import Runs, descending_key, sort_within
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
    names = clusters if clusters.dtype.is_nested() else clusters.cast(pl.String, strict=False)
    return (names.hash() % FOLDS).cast(pl.Int8).to_numpy()


def in_pieces(cells: Rows) -> Rows:
    """A tally's cells as equal rows: as many as each holds, but no more than there are folds."""
    weight, squares = cells.weight, cells.squares
    if weight is None or squares is None:
        return cells
    pieces = np.floor(weight**2 / squares + 1e-9).clip(1, FOLDS).astype(np.int64)
    return replace(cells, weight=weight / pieces, squares=squares / pieces).repeat(pieces)


def without_each_fold(
    rows: Rows, score: Array, folds: Array, metrics: Sequence[RankingMetric]
) -> dict[str, Array]:
    """Each metric's values, with a row for each fold left out and a column for each group."""
    ranking = Ranking(rows.sizes, rows.group, rows.truth, score)
    folds = folds[ranking.order]
    weight = at_stake = None if rows.weight is None else rows.weight[ranking.order]
    if weight is not None and rows.squares is not None:
        # A piece of a large cell stands for many rows, which would not all fall into one fold.
        # So only as much of it does as gives their variance, and the rest is shared evenly.
        at_stake = np.minimum(np.sqrt(rows.squares[ranking.order]), weight)
        weight = weight - (weight - at_stake) / FOLDS

    def without(fold: int) -> StepCounts:
        if weight is None:
            return ranking.counts(folds != fold)
        return ranking.counts(weight - at_stake * (folds == fold))

    return formula_values({m.name: formula(m) for m in metrics}, rows.map(without, range(FOLDS)))
