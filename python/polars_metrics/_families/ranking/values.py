"""One model's ranking metrics on a block of rows, averages over classes included."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._families.ranking.influence import Slopes
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.ranking import Ranking, StepCounts, formula_values
from polars_metrics._families.ranking.rows import Rows
from polars_metrics._families.ranking.steps import Steps


class Ranked(NamedTuple):
    """What NumPy finds for metrics that read the same rankings."""

    metrics: Sequence[RankingMetric]
    counts: list[StepCounts]
    """One ranking's, or with an average over classes each covered class's against the rest."""
    slopes: dict[str, Array]
    """For the metrics that were to have them: the derivative by each row's weight."""

    def values(self, formulas: Callable[[RankingMetric], pl.Expr]) -> dict[str, Array]:
        found = formula_values({m.name: formulas(m) for m in self.metrics}, self.counts)
        support = np.array([c.total(c.tp) for c in self.counts])
        return {m.name: _averaged(m.average, found[m.name], support) for m in self.metrics}


def formula(metric: RankingMetric) -> pl.Expr:
    return metric.apply(Steps.counted())


def _shares(average: str, value: Array, support: Array) -> Array:
    """How much a class counts. Without a true row it has no ranking, and is left out."""
    return np.where(np.isnan(value), 0.0, support if average == "weighted" else 1.0)


def _averaged(average: str, values: Array, support: Array) -> Array:
    if average in ("binary", "micro", "worst", "best"):
        return np.asarray((np.fmax if average == "best" else np.fmin).reduce(values))
    shares = _shares(average, values, support)
    return np.asarray(np.nansum(values * shares, axis=0) / shares.sum(axis=0))


def rank(
    rows: Rows, score: Array, metrics: Sequence[RankingMetric], sloped: Sequence[RankingMetric]
) -> Iterator[Ranked]:
    ways: Mapping[str, Callable[..., Ranked]] = {
        "binary": _two_classes,
        "micro": _pooled,
        "ovo": _one_against_one,
    }
    for way in dict.fromkeys(ways.get(m.average, _one_against_rest) for m in metrics):
        own = [m for m in metrics if ways.get(m.average, _one_against_rest) is way]
        yield way(rows, score, own, [m for m in own if m in sloped])


def _sort(
    rows: Rows, positive: Array, score: Array, weight: Array | None, sloped: Sequence[RankingMetric]
) -> tuple[StepCounts, dict[str, tuple[Array, Array]]]:
    """The counts, and for these metrics each group's value and each row's slope."""
    ranking = Ranking(rows.sizes, rows.group, positive, score)
    counts = ranking.counts(None if weight is None else weight[ranking.order])
    units = np.ones((2, rows.groups))
    if sloped and rows.weight is not None and rows.squared_weight is not None:
        place = rows.group + rows.groups * positive
        squares, mass = (sum_by(place, x, units.size) for x in (rows.squared_weight, rows.weight))
        units = np.nan_to_num(squares / mass).reshape(units.shape)

    def of_rows(slopes: Slopes) -> tuple[Array, Array]:
        return slopes.at, ranking.for_each_row(slopes.of_positives, slopes.of_negatives)

    return counts, {m.name: of_rows(m.influence(counts, units)) for m in sloped if m.influence}


def _two_classes(
    rows: Rows, score: Array, metrics: Sequence[RankingMetric], sloped: Sequence[RankingMetric]
) -> Ranked:
    counts, found = _sort(rows, rows.truth, score, rows.weight, sloped)
    return Ranked(metrics, [counts], {name: slope for name, (_, slope) in found.items()})


def _pooled(
    rows: Rows, scores: Array, metrics: Sequence[RankingMetric], sloped: Sequence[RankingMetric]
) -> Ranked:
    """Every pair of a row and a class, as one problem of two classes."""
    covered = list(rows.covered)
    each = partial(np.repeat, repeats=len(covered))
    pairs = Rows(
        sizes=rows.sizes * len(covered),
        group=each(rows.group),
        truth=(rows.truth[:, None] == covered).ravel(),
        scores=[scores.take(covered, axis=1).ravel()],
        weight=None if rows.weight is None else each(rows.weight),
        squares=None if rows.squares is None else each(rows.squares),
    )
    found = _two_classes(pairs, pairs.scores[0], metrics, sloped)
    slopes = {name: s.reshape(-1, len(covered)).sum(axis=1) for name, s in found.slopes.items()}
    return found._replace(slopes=slopes)


def _one_against_rest(
    rows: Rows,
    scores: Array,
    metrics: Sequence[RankingMetric],
    sloped: Sequence[RankingMetric],
    weight: Array | None = None,
) -> Ranked:
    weight = rows.weight if weight is None else weight

    def of_class(place: int) -> tuple[StepCounts, dict[str, tuple[Array, Array]]]:
        return _sort(rows, rows.truth == place, scores[:, place], weight, sloped)

    counts, sums = [], {m.name: np.zeros(len(rows.group)) for m in sloped}
    values = {m.name: np.full((rows.groups, rows.classes), np.nan) for m in sloped}
    for place, (own, found) in zip(rows.covered, rows.map(of_class, rows.covered), strict=True):
        counts.append(own)
        for metric in sloped:
            value, slope = found[metric.name]
            share = _shares(metric.average, value, own.total(own.tp))[rows.group]
            values[metric.name][:, place] = value
            sums[metric.name] += np.where(share > 0, share * slope, 0)
    for metric in sloped:
        by_class, support = values[metric.name], rows.class_weights
        if metric.average == "weighted":  # A row also adds to the share of its own class.
            ahead = by_class - _averaged("weighted", by_class.T, support.T)[:, None]
            sums[metric.name] += np.nan_to_num(ahead).ravel()[rows.group_and_class]
        sums[metric.name] /= _shares(metric.average, by_class, support).sum(axis=1)[rows.group]
    return Ranked(metrics, counts, sums)


def _one_against_one(
    rows: Rows, scores: Array, metrics: Sequence[RankingMetric], sloped: Sequence[RankingMetric]
) -> Ranked:
    """If every class weighs the same, one's AUC against the rest is its mean against each other."""
    scale = np.isin(rows.truth, rows.covered) / rows.class_weights.ravel()[rows.group_and_class]
    balanced = scale if rows.weight is None else scale * rows.weight
    found = _one_against_rest(rows, scores, metrics, sloped, balanced)
    # A row's weight comes at the cost of the other rows of its class.
    slopes = {
        name: scale * (slope - rows.by_class(balanced * slope).ravel()[rows.group_and_class])
        for name, slope in found.slopes.items()
    }
    return found._replace(slopes=slopes)
