"""Estimates for a table that has a row for each class. Each is a two-class problem of its own."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.groups import Groups, ranked
from polars_metrics._families.labels import fourfold
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.fourfold import ByCluster, Tables
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import Clusters, floats
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inputs.observations import CLUSTER


def _tables(classes: pl.DataFrame, suffix: str = "") -> Array:
    return np.column_stack([floats(classes[cell + suffix]) for cell in Counts._fields])


def estimates(
    classes: pl.DataFrame,
    by_cluster: pl.DataFrame | None,
    groups: Groups,
    metrics: Sequence[LabelMetric],
) -> dict[str, tuple[Estimate, Influence | None]]:
    """With weights, `classes` also has `tp_sq` and so on, the sums of their squares.

    `by_cluster` has the counts of each class within each cluster that has it.
    """
    mass = _tables(classes)
    tables = Tables(mass, _tables(classes, "_sq") if "tp_sq" in classes else mass)
    clusters = None if by_cluster is None else _of_clusters(classes, by_cluster, groups)
    return fourfold.estimates(metrics, tables, clusters)


def _of_clusters(classes: pl.DataFrame, by_cluster: pl.DataFrame, groups: Groups) -> ByCluster:
    """The clusters that lack a class have only true negatives of it. One stands for them all."""
    size = pl.sum_horizontal(Counts._fields).cast(pl.Float64)
    sizes = groups.also(CLUSTER).aggregate(by_cluster, {"size": size.max(), "n": pl.col("n").sum()})
    every = {"clusters": pl.len().cast(pl.Float64), "squares": (pl.col("size") ** 2).sum()}
    every_cluster = groups.join(classes, groups.aggregate(sizes.filter(pl.col("n") > 0), every))
    place = groups.also("label").places(by_cluster, classes)
    seen = by_cluster.filter(is_seen := (place >= 0) & by_cluster["label"].is_not_null().to_numpy())
    place, mass, (code, codes) = place[is_seen], _tables(seen), ranked(seen[CLUSTER])
    others = floats(every_cluster["clusters"]) - np.bincount(place, minlength=len(classes))
    squares = floats(every_cluster["squares"]) - sum_by(place, mass.sum(axis=1) ** 2, len(classes))
    lacking = np.flatnonzero(others > 0)
    typical = np.outer(np.sqrt(np.maximum(squares, 0) / others)[lacking], [0, 0, 0, 1])
    group, code = np.append(place, lacking), np.append(code, np.full(len(lacking), codes))
    order, times = np.lexsort([code, group]), np.append(np.ones(len(place)), others[lacking])
    clusters = Clusters(group[order], code[order], np.arange(len(order)), times[order])
    return ByCluster(clusters, np.concatenate([mass, typical])[order])
