"""Ranking metrics of one model or of two, with what is known of their sampling error.

A metric that has an `influence` gets the delta method, which for the AUC is DeLong's variance.
The others get balanced half-samples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, dividing_freely, np, sum_by
from polars_metrics._core.groups import Groups
from polars_metrics._core.runs import Runs
from polars_metrics._families.outcomes import Outcome, PairedOutcome, as_column
from polars_metrics._families.ranking import half_samples
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.rows import Rows
from polars_metrics._families.ranking.values import Ranked, formula, rank
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inference.variances import jackknife_variance, kish_size, of_variance

_ROUNDING = 1e-26
"""A variance of the delta method that is smaller than this is rounding noise."""


class Deletions(NamedTuple):
    """How far a group's value falls when one of its clusters, or a fold, is deleted."""

    group: Array
    cluster: Array
    change: Array


@dataclass(frozen=True, eq=False)
class Found:
    """One metric. The sampling error is that of the one model, or of the second less the first."""

    metric: RankingMetric
    values: list[Array]
    """For each model."""
    max_error: Array | None = None
    variance: Any = None
    """This and `sizes` are arrays if the metric is estimated."""
    degrees_of_freedom: Array | None = None
    bias: Array | None = None
    sizes: Any = None
    """Kish's effective numbers of the rows that the value rests on, of positive and of negative."""
    deletions: Deletions | None = None
    members: Deletions | None = None
    """Where the deletions are of folds: the clusters in those, with no change of their own."""

    @dividing_freely
    def outcome(self, used: pl.Series) -> Outcome:
        return Outcome(
            as_column(self.values[0]),
            used,
            None if self.max_error is None else as_column(self.max_error),
            None if self.variance is None else self._estimate(),
            self._influence(),
        )

    @dividing_freely
    def paired_outcome(self) -> PairedOutcome:
        old, new = map(as_column, self.values)
        return PairedOutcome(old, new, self._difference(), self._influence())

    def _estimate(self) -> Estimate:
        size, positives, negatives = self.sizes
        found = of_variance(self.metric.range, self.values[0], self.variance, size)
        if self.metric.method == "auc":
            found = replace(found, method="auc", effective_size=positives, negatives=negatives)
        elif self.metric.method == "logit":
            found = replace(found, method="logit", effective_size=size)
        if self.bias is not None:
            found = replace(found, bias=self.bias)
        max_error = 0.0 if self.max_error is None else self.max_error
        return replace(found, degrees_of_freedom=self._degrees(), max_error=max_error)

    def _difference(self) -> Difference:
        (old, new), size = self.values, self.sizes[0]
        # One row of a class shows nothing of how that class varies. That leaves the sign test.
        variance = np.where(size > 1, self.variance, 0 * (new - old))
        return Difference.of(
            self.metric.range, old, new - old, variance, size, size, self._degrees()
        )

    def _influence(self) -> Influence | None:
        def of(deletions: Deletions | None) -> Influence | None:
            if deletions is None:
                return None
            return Influence.by_jackknife(
                *deletions, np.ones(len(deletions.group)), self.values[-1]
            )

        found = of(self.deletions)
        return found and replace(found, members=of(self.members))

    def _degrees(self) -> Array | float:
        return np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom


@dividing_freely
def measure(
    rows: Rows,
    metrics: Sequence[RankingMetric],
    estimated: Sequence[RankingMetric] = (),
    clusters: pl.Series | None = None,
    max_error: Callable[[RankingMetric], pl.Expr] | None = None,
) -> list[Found]:
    """`clusters` has each row's. `max_error` bounds the error of binned scores."""
    sloped = [metric for metric in estimated if metric.influence is not None]
    folded = [metric for metric in estimated if metric.influence is None]
    folds = None
    if clusters is not None and estimated:
        names, numbers = Groups(("name",)).numbered(clusters.to_frame("name"))
        rows = replace(rows, cluster=numbers)
        folds = half_samples.folds_of_clusters(names["name"]) if folded else None

    def in_numpy(block: Rows) -> tuple[Rows, list[list[Ranked]], dict[str, Found]]:
        models = list(block.map(lambda s: list(rank(block, s, metrics, sloped)), block.scores))
        found = {metric.name: Found(metric, []) for metric in metrics}
        for metric in estimated:
            found[metric.name] = Found(metric, [], sizes=_sizes(block, metric))
        for parts in zip(*models, strict=True):
            for name in parts[0].slopes:
                slope = _gap([part.slopes[name] for part in parts])
                found[name] = _by_delta_method(found[name], block, slope)
        return block, models, found

    def in_polars(block: Rows, models: list[list[Ranked]], found: dict[str, Found]) -> list[Found]:
        for part in (part for model in models for part in model):
            for name, value in part.values(formula).items():
                found[name].values.append(value)
            for name, error in part.values(max_error).items() if max_error else ():
                error[np.isnan(found[name].values[0])] = np.nan
                found[name] = replace(found[name], max_error=error)
        for each in _by_half_samples([found[metric.name] for metric in folded], block, folds):
            found[each.metric.name] = each
        return list(found.values())

    blocks = [in_polars(*block) for block in rows.map_blocks(in_numpy)]
    return [_joined(parts) for parts in zip(*blocks, strict=True)]


def _gap(of_models: Sequence[Array]) -> Array:
    return of_models[0] if len(of_models) == 1 else of_models[1] - of_models[0]


def _class_sizes(rows: Rows) -> Array:
    if rows.weight is None:
        return rows.class_weights
    # Rounded, so that one row has a size of exactly 1.
    return kish_size(rows.class_weights, rows.by_class(rows.squared_weight)).round(9)


def _sizes(rows: Rows, metric: RankingMetric) -> Array:
    sizes = _class_sizes(rows)
    negatives, positives = sizes[:, 0], sizes[:, 1]
    if metric.flagged is not None:
        size = np.maximum(metric.flagged(positives, negatives, **metric.arguments), 1)
    elif metric.average == "binary":
        size = np.minimum(positives, negatives) if metric.reads_negatives else positives
    else:
        # The size of a mean of the classes' means, each of which counts by its share.
        shares, sizes = rows.class_weights[:, list(rows.covered)], sizes[:, list(rows.covered)]
        if metric.average in ("macro", "ovo"):
            shares = np.sign(shares)
        size = kish_size(shares.sum(axis=1), np.nansum(shares**2 / sizes, axis=1))
    return np.stack([size, positives, negatives])


def _by_delta_method(found: Found, rows: Rows, slope: Array) -> Found:
    """As in DeLong's variance, each class's sum of squares is divided by one less than its size."""
    squares, sizes = slope**2, _class_sizes(rows)
    if rows.squared_weight is not None:
        squares *= rows.squared_weight
    variance = (rows.by_class(squares) * np.where(sizes > 1, sizes / (sizes - 1), 1)).sum(axis=1)
    variance[variance < _ROUNDING] = 0
    deletions = None if rows.cluster is None else _one_step(rows, found.metric, slope)
    # As in Quenouille's jackknife, the rows' changes add up to minus the bias.
    bias = -rows.by_class(slope if rows.weight is None else slope * rows.weight).sum(axis=1)
    return replace(found, variance=variance, bias=bias, deletions=deletions)


def _clusters(rows: Rows) -> tuple[Array, Array, Array]:
    """Each distinct pair of a group and a cluster, and the place among them of each row's."""
    assert rows.cluster is not None
    base = int(rows.cluster.max(initial=0)) + 1
    pairs, place = distinct(rows.group * base + rows.cluster)
    return pairs // base, pairs % base, place


def _one_step(rows: Rows, metric: RankingMetric, slope: Array) -> Deletions:
    """Each cluster's deletion, to first order in what it takes away and exactly in what is left.

    A mean falls by the sum of the deleted rows' weighted slopes, over the share that is left.
    """
    group, cluster, place = _clusters(rows)
    weight = np.ones(len(slope)) if rows.weight is None else rows.weight

    def left(amounts: Array) -> Array:
        own = sum_by(place, amounts, len(group))
        return 1 - own / sum_by(group, own, rows.groups)[group]

    def moved(amounts: Array) -> Array:
        return sum_by(place, amounts * slope, len(group))

    if metric.average != "binary":
        change = moved(weight) / left(weight)
    elif metric.reads_negatives:
        positive, negative = weight * rows.truth, weight * ~rows.truth
        change = moved(positive) / left(positive) + moved(negative) / left(negative)
    else:
        change = moved(weight) / left(weight * rows.truth)
    return Deletions(group, cluster, np.where(np.isfinite(change), change, np.nan))


def _by_half_samples(found: Sequence[Found], rows: Rows, folds: Array | None) -> Iterator[Found]:
    """`folds` has each cluster's. Then the folds stand in for the clusters."""
    if not found:
        return
    pieces = half_samples.in_pieces(rows)
    of_rows = list(_deleting(found, pieces, half_samples.folds_of_rows(pieces)))
    if folds is not None:
        group, cluster, _ = _clusters(rows)
        members = Deletions(group, cluster, np.zeros(len(group)))
        of_folds = _deleting(found, replace(rows, squares=None), folds[rows.cluster])
        found = [
            replace(f, deletions=d, members=members) for f, d in zip(found, of_folds, strict=True)
        ]
    for each, (group, _, change) in zip(found, of_rows, strict=True):
        groups = Runs.of_sorted(group, rows.groups)
        variance = jackknife_variance(groups, change, np.ones(len(group)), each.values[-1])
        yield replace(
            each,
            # Without a variance, the interval rests on the number of rows.
            variance=np.where(np.isnan(variance), 0 * _gap(each.values), variance),
            degrees_of_freedom=np.maximum(groups.sizes - 1.0, 1),
        )


def _deleting(found: Sequence[Found], rows: Rows, folds: Array) -> Iterator[Deletions]:
    """The folds' effects, as the changes that a jackknife would see if the metric were a mean."""
    metrics = [each.metric for each in found]
    models = [half_samples.of_halves(rows, score, folds, metrics) for score in rows.scores]
    has_rows = np.zeros((2 * rows.groups, half_samples.FOLDS), bool)
    has_rows[rows.group_and_class, folds] = True
    of_negatives, of_positives = has_rows[0::2], has_rows[1::2]
    group, fold = np.nonzero(of_negatives | of_positives)
    filled = np.bincount(group)[group]
    for each in found:
        distances = _gap([model[each.metric.name] for model in models]) - _gap(each.values)
        effects = half_samples.effects_of_folds(distances)
        # A class that lies within one fold shows nothing of how it varies.
        effects[:, of_positives.sum(axis=1) == 1] = np.nan
        if each.metric.reads_negatives:
            effects[:, of_negatives.sum(axis=1) == 1] = np.nan
        yield Deletions(group, fold, effects[fold, group] * filled / (filled - 1))


def _joined(blocks: Sequence[Found]) -> Found:
    """Each block has numbered its own groups from 0."""
    starts = np.cumsum([0, *(len(block.values[0]) for block in blocks[:-1])])

    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], Deletions):
            moved = (d._replace(group=d.group + n) for d, n in zip(parts, starts, strict=True))
            return Deletions(*map(np.concatenate, zip(*moved, strict=True)))
        return None if parts[0] is None else np.concatenate(parts, axis=-1)

    names = [field.name for field in fields(Found) if field.name != "metric"]
    return replace(blocks[0], **{n: joined([getattr(b, n) for b in blocks]) for n in names})
