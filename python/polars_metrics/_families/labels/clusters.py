"""How far each cluster moves a label metric, from a tally that has the cluster as its last key."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, total
from polars_metrics._families.labels.cells import PREDICTED, TRUTH, Cells, LabelTally
from polars_metrics._families.labels.estimates import hit
from polars_metrics._families.labels.influence import class_effects, with_influence
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.values import by_route
from polars_metrics._inference.clusters import ClusterSums
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._tally.tally import Tally


def of_clusters(
    tally: Tally, metrics: Sequence[LabelMetric], groups: Groups, options: Options
) -> pl.DataFrame:
    labels, parts = LabelTally(replace(tally, groups=groups), options), []
    whole = LabelTally(tally.regroup(groups, tally.dimensions), options)
    for two_class, chosen in by_route(labels, metrics):
        truth, predicted = labels.compared(flagged=two_class)[0]
        cells = whole.unchecked_cells(flagged=two_class)
        frame = tally.frame.with_columns(truth=truth, predicted=predicted)
        judged = is_judged(TRUTH, PREDICTED, cells.misses)
        sums = {"n": total(judged, pl.col("count"))}
        if others := [metric for metric in chosen if metric.method == "jackknife"]:
            frame = _with_influence(frame, cells, others)
        for metric in chosen:
            if metric in others:
                moved = (cells.mass * pl.col(f"{metric.name} predicted")).sum()
                found = ClusterSums(moved, total(judged, cells.mass))
            else:
                counts = hit(metric, TRUTH, PREDICTED, cells.misses)
                found = ClusterSums(
                    total(counts, cells.mass), total(counts.is_not_null(), cells.mass)
                )
            sums |= found.stored(metric.name)
            if metric.reads != "both" and all(each.reads == metric.reads for each in metrics):
                sums["n"] = total(counts.is_not_null(), pl.col("count"))
        parts.append(tally.groups.aggregate(frame, sums))
    return parts[0] if len(parts) == 1 else tally.groups.join(parts[0], parts[1].drop("n"))


def _with_influence(
    frame: pl.DataFrame, cells: Cells, metrics: Sequence[LabelMetric]
) -> pl.DataFrame:
    """Each cell's influence on the scale of a mean, which is that on the metric times the mass."""
    names = [metric.name for metric in metrics]
    moved = with_influence(cells, (class_effects(cells, metrics)), names)
    scaled: Fields = {
        f"{name} predicted": pl.col(f"{name} predicted") * cells.groups.window(cells.mass.sum())
        for name in names
    }
    by_cell = cells.groups.also("truth", "predicted")
    return by_cell.join(frame, moved.select(*by_cell.keys, **scaled))
