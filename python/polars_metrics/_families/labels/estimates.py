"""Estimates of label metrics, for one model or for two on the same examples."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import TypeVar

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._families.labels import fourfold, matrix_jackknife
from polars_metrics._families.labels.cells import TRUTH, Cells
from polars_metrics._families.labels.fourfold import ByCluster, Tables, cell_of
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import Clusters, PairedOutcome, floats
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._inputs.unanswered import is_right

T = TypeVar("T")


def estimates(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> dict[str, tuple[Estimate, Influence | None]]:
    return _by_method(cells, metrics, observations, fourfold.estimates, matrix_jackknife.estimates)


def differences(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> dict[str, PairedOutcome]:
    return _by_method(
        cells, metrics, observations, fourfold.differences, matrix_jackknife.differences
    )


def _by_method(
    cells: Cells,
    metrics: Sequence[LabelMetric],
    observations: Observations,
    of_tables: Callable[[Sequence[LabelMetric], Tables, ByCluster | None], dict[str, T]],
    of_matrices: Callable[[Cells, Sequence[LabelMetric], Observations], dict[str, T]],
) -> dict[str, T]:
    found: dict[str, T] = {}
    for chosen, cell in _as_fourfold(cells, metrics, observations):
        found |= of_tables(chosen, *_tables(cells, cell, observations))
    if others := [metric for metric in metrics if metric.name not in found]:
        found |= of_matrices(cells, others, observations)
    return found


def _as_fourfold(
    cells: Cells, metrics: Sequence[LabelMetric], observations: Observations
) -> Iterator[tuple[list[LabelMetric], pl.Expr]]:
    """The metrics that read the same 2 by 2 table, and each cell's place in it."""
    of_two = [m for m in metrics if m.needs_two_classes]
    agreement = [m for m in metrics if m.of == "agreement"]
    ways: list[tuple[list[LabelMetric], Callable[[pl.Expr], pl.Expr]]] = [
        ([m for m in of_two if m.reads == "truth"], lambda _: cell_of(TRUTH, TRUTH)),
        ([m for m in of_two if m.reads == "predicted"], lambda p: cell_of(p, p)),
    ]
    both = [m for m in of_two if m.reads == "both"]
    if cells.space.dtype == pl.Boolean and cells.space.listed is None and not cells.misses:
        # Between samples, a mean over classes depends on the other sample's classes too.
        is_apart = observations.compared_within in (None, cells.groups)
        both += [m for m in metrics if m.of == "matrix" and (is_apart or not m.averages_classes)]
    if both:
        ways.append((both + agreement, lambda p: cell_of(TRUTH, p)))
    else:
        ways.append((agreement, lambda p: (~is_right(TRUTH, p, cells.misses)).cast(pl.Int8) * 2))
    for chosen, place in ways:
        if chosen:
            yield chosen, reduce(lambda a, b: a * 4 + b, (place(pl.col(n)) for n in cells.answers))


def _tables(
    cells: Cells, cell: pl.Expr, observations: Observations
) -> tuple[Tables, ByCluster | None]:
    (groups, group), frame = cells.numbered, cells.frame
    places = frame.select(cell.fill_null(-1)).to_series().to_numpy()
    kept = slice(None) if places.min(initial=0) >= 0 else np.flatnonzero(places >= 0)
    group, places, width = group[kept], places[kept], 4 ** len(cells.answers)
    mass = floats(frame["weight" if cells.weighted else "count"])[kept]
    squares = floats(frame["weight_sq"])[kept] if cells.weighted else mass
    tables = Tables.of(group, places, mass, squares, (len(groups), width))
    if not observations.is_clustered:
        return tables, None
    clusters = Clusters.of(group, frame[CLUSTER][kept])
    own = Tables.of(clusters.place, places, mass, mass, (len(clusters.group), width))
    return tables, ByCluster(clusters, own.mass)
