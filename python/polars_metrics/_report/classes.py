"""The confusion matrices, and for many classes the worst classes and the commonest confusions."""

from dataclasses import dataclass

import polars as pl

from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._report.study import KEY, Study


@dataclass(frozen=True, eq=False)
class Classes:
    """Each table has the keys of the groups, prefixed."""

    cells: pl.DataFrame | None
    """None for lists of labels, which have no matrix."""
    confusions: pl.DataFrame | None
    """The wrong cells, the largest first, with their `amount` and `share` of the true class."""
    ranked: pl.DataFrame | None
    """Each class, the surest to have a low recall first. None for two classes."""


def find_classes(study: Study) -> Classes | None:
    metrics = [metric for metric in study.metrics.values() if isinstance(metric, LabelMetric)]
    if not metrics or "per" in study.options or study.groups.is_empty():
        return None
    source, keys = study.source_for(metrics), study.group_keys
    # A list of classes for averages need not cover the matrix.
    cells = None if study.has_lists else source.call("confusion", keys, labels=None)
    if any(metric.needs_two_classes for metric in metrics) or "positive" in study.options:
        return Classes(cells, None, None)
    has_two = cells is not None and pl.concat([cells["truth"], cells["predicted"]]).n_unique() <= 2
    if has_two and all(metric.average == "binary" for metric in metrics):
        return Classes(cells, None, None)
    ranked = source.call("per_class", keys)
    order = [name for name in ("recall_high", "recall") if name in ranked.columns]
    ranked = ranked.sort(order, nulls_last=True, maintain_order=True)
    if cells is None:
        return Classes(None, None, _of_candidates(study, ranked))
    amount = pl.col("weight" if "weight" in cells.columns else "count")
    share = amount / amount.sum().over(*(KEY + key for key in keys), "truth")
    confusions = (
        cells.with_columns(amount=amount, share=share)
        .filter(pl.col("truth").ne_missing(pl.col("predicted")), amount > 0)
        .sort("amount", "share", descending=True, maintain_order=True)
    )
    return Classes(cells, _of_candidates(study, confusions), _of_candidates(study, ranked))


def _of_candidates(study: Study, table: pl.DataFrame) -> pl.DataFrame:
    """The baseline's faults are not what a comparison is about."""
    if not study.is_comparison:
        return table
    return table.filter(pl.col(KEY + "model").is_in(study.table["model"].unique().implode()))
