"""Estimates of metrics of one class against the rest, from each group's 2 by 2 table.

A table is a row of an array. Its cells are `tp`, `fp`, `fn` and `tn`. The table of two models on
the same examples has 16 cells: the baseline's cell times 4, plus the candidate's.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.runs import Runs
from polars_metrics._core.scope import Fields
from polars_metrics._families.labels.averages import class_value
from polars_metrics._families.labels.counts import Counts, TwoClasses
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.terms import evaluated
from polars_metrics._families.outcomes import Clusters, PairedOutcome, as_column
from polars_metrics._inference import variances
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inference.variances import FEW_ROWS, Jackknife

_SAME_TRUTH = [0, 2, 5, 7, 8, 10, 13, 15]
_DISCORDANT = [cell for cell in range(16) if cell // 4 != cell % 4]


def cell_of(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    """The place of two Booleans in a table."""
    return (~predicted).cast(pl.Int8) * 2 + (~truth).cast(pl.Int8)


class Tables(NamedTuple):
    mass: Array
    """The rows of each cell, or their weight."""
    squares: Array
    """The sum of their squared weights."""

    @classmethod
    def of(
        cls, table: Array, cell: Array, mass: Array, squares: Array, shape: tuple[int, int]
    ) -> "Tables":
        index, size = table * shape[1] + cell, shape[0] * shape[1]
        summed = sum_by(index, mass, size).reshape(shape)
        return cls(
            summed, summed if squares is mass else sum_by(index, squares, size).reshape(shape)
        )

    def kish_size(self, cells: Sequence[int] | slice = slice(None)) -> Array:
        return variances.kish_size(*(part[:, cells].sum(axis=1) for part in self))

    @property
    def rarest(self) -> Array:
        """For two models: the rows of the rarest class, in the truth or in either's predictions."""
        base, other = np.divmod(np.arange(16), 4)
        margins = [base % 2, base // 2, other // 2]
        sizes = [self.kish_size(np.flatnonzero(m == k).tolist()) for m in margins for k in (0, 1)]
        return np.asarray(np.min(sizes, axis=0))

    def pseudo_rows(self) -> "Tables":
        """Half a row for each cell of a thin table, whose variance would otherwise be too small.

        One model's table is thin if a cell is empty (Haldane 1956, Anscombe 1956). Two models' is
        if a class has few rows (Agresti and Min 2005).
        """
        cells = np.arange(self.mass.shape[1])
        if len(cells) == 4:
            added = np.outer((self.mass == 0).any(axis=1), np.ones(4))
        else:
            added = np.outer(self.rarest < FEW_ROWS, np.isin(cells, _SAME_TRUTH))
        # A row that was not seen would weigh as the rows of its true class do.
        alike = (cells[:, None] % 2 == cells % 2).astype(float)
        typical = self.squares.sum(axis=1, keepdims=True) / self.mass.sum(axis=1, keepdims=True)
        unit = (self.squares @ alike) / (self.mass @ alike)
        unit = np.nan_to_num(np.where(np.isnan(unit), typical, unit))
        return Tables(added * unit / 2, added * unit**2 / 2)


class ByCluster(NamedTuple):
    clusters: Clusters
    mass: Array
    """Each cluster's table."""


def each_side(tables: Array) -> list[Array]:
    """Each model's own tables."""
    if tables.shape[1] == 4:
        return [tables]
    square = tables.reshape(-1, 4, 4)
    return [square.sum(axis=2), square.sum(axis=1)]


def _values(metrics: Sequence[LabelMetric], tables: Array) -> Array:
    """A row for each metric, with its value for each table."""
    formulas = _formulas(tuple(metrics))
    found = evaluated(pl.DataFrame(dict(zip(Counts._fields, tables.T, strict=True))), formulas)
    values = np.array([found[name].to_numpy() for name in formulas])
    return np.where(np.isinf(values), np.nan, values)


@lru_cache(maxsize=64)
def _formulas(metrics: Sequence[LabelMetric]) -> Fields:
    counts = Counts.of_floats()
    both = TwoClasses(counts, counts)
    return {str(n): m.apply(counts if m.needs_two_classes else both) for n, m in enumerate(metrics)}


def shown(
    metrics: Sequence[LabelMetric], tables: Array, zero_division: float | None
) -> dict[str, pl.Series]:
    """Each metric's values as a result has them."""
    counts = Counts.read(pl.col)
    frame = pl.DataFrame(dict(zip(Counts._fields, tables.T, strict=True)))
    values = {metric.name: class_value(metric, counts, zero_division) for metric in metrics}
    return frame.select(**values).to_dict()


def _contrast(metrics: Sequence[LabelMetric], tables: Array) -> Array:
    """One model's values, or the candidate's less the baseline's."""
    values = np.split(
        _values(metrics, np.concatenate(sides := each_side(tables))), len(sides), axis=1
    )
    return values[0] if len(values) == 1 else values[1] - values[0]


def less(counts: Array, removed: Array) -> Array:
    """Taking away all of a weight leaves rounding noise, which must not count as a row."""
    left = np.asarray(counts - removed)
    left[~(left > 1e-12 * counts)] = 0
    return left


def _jackknife(metrics: Sequence[LabelMetric], tables: Tables) -> list[Jackknife]:
    """For each metric, from deleting each row in turn."""
    mass, squares = (a + b for a, b in zip(tables, tables.pseudo_rows(), strict=True))
    group, cell = np.nonzero(mass)
    unit = squares[group, cell] / mass[group, cell]
    step = np.minimum(unit, mass[group, cell])  # Half a row is all that its cell can lose.
    without = mass[group]
    without[np.arange(len(cell)), cell] = less(mass[group, cell], step)
    values, after = np.split(_contrast(metrics, np.concatenate([mass, without])), [len(mass)], 1)
    changes, times = (values[:, group] - after) * unit / step, mass[group, cell] / unit
    groups = Runs.of_sorted(group, len(mass))
    return [Jackknife.of(groups, c, times, v) for c, v in zip(changes, values, strict=True)]


def _influences(
    metrics: Sequence[LabelMetric], tables: Tables, by_cluster: ByCluster | None
) -> Sequence[Influence | None]:
    if by_cluster is None:
        return [None] * len(metrics)
    clusters, values = by_cluster.clusters, _contrast(metrics, tables.mass)
    after = _contrast(metrics, less(tables.mass[clusters.group], by_cluster.mass))
    return [
        clusters.influence(v[clusters.group] - a, v) for v, a in zip(values, after, strict=True)
    ]


def estimates(
    metrics: Sequence[LabelMetric], tables: Tables, by_cluster: ByCluster | None
) -> dict[str, tuple[Estimate, Influence | None]]:
    # A proportion of a single row says whether its cell is a hit (1), a miss (0) or neither.
    of_one_row, values = np.split(
        _values(metrics, np.concatenate([np.eye(4), tables.mass])), [4], 1
    )
    found: dict[str, Estimate] = {}
    for metric, roles in zip(metrics, of_one_row, strict=True):
        if metric.method != "jackknife":
            sums = (part @ (roles == role) for part in tables for role in (1, 0))
            share = variances.of_proportion(*sums)
            found[metric.name] = variances.of_f1(share) if metric.method == "f1" else share
    if others := [metric for metric in metrics if metric.name not in found]:
        for metric, jackknife in zip(others, _jackknife(others, tables), strict=True):
            value = values[metrics.index(metric)]
            found[metric.name] = jackknife.estimate(metric.range, value, tables.kish_size())
    influences = _influences(metrics, tables, by_cluster)
    return {m.name: (found[m.name], each) for m, each in zip(metrics, influences, strict=True)}


def differences(
    metrics: Sequence[LabelMetric], tables: Tables, by_cluster: ByCluster | None
) -> dict[str, PairedOutcome]:
    values = _values(metrics, np.concatenate([np.eye(4), *each_side(tables.mass)]))
    of_one_row, olds, news = np.split(values, [4, 4 + len(tables.mass)], axis=1)
    found: dict[str, Difference] = {}
    for metric, roles, old in zip(metrics, of_one_row, olds, strict=True):
        if metric.by_mcnemar:
            gap = (roles[None, :] - roles[:, None]).ravel()
            wins, losses, whole = (tables.mass @ x for x in (gap == 1, gap == -1, ~np.isnan(gap)))
            unit = tables.squares @ (np.abs(gap) == 1) / (wins + losses)
            unit = np.where(np.isnan(unit), tables.squares @ ~np.isnan(gap) / whole, unit)
            found[metric.name] = variances.of_paired_proportions(old, wins, losses, whole, unit)
    if others := [metric for metric in metrics if metric.name not in found]:
        rows = tables.kish_size()
        size, differing = np.maximum(tables.rarest, 1), tables.kish_size(_DISCORDANT)
        for metric, (_, variance, _) in zip(others, _jackknife(others, tables), strict=True):
            old, new = olds[metrics.index(metric)], news[metrics.index(metric)]
            found[metric.name] = Difference.of(
                metric.range, old, new - old, variance, size, differing, np.maximum(rows - 1, 1)
            )
    influences = _influences(metrics, tables, by_cluster)
    return {
        m.name: PairedOutcome(as_column(old), as_column(new), found[m.name], influence)
        for m, old, new, influence in zip(metrics, olds, news, influences, strict=True)
    }
