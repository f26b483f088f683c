"""A shortcut to the class table for rows in memory: the matrix's margins, without its cells.

Two counts by one label each are twice as fast as one by both, because they stay in the cache.
"""

import polars as pl

from polars_metrics._core.checks import collect
from polars_metrics._counts.class_table import OneAgainstRest
from polars_metrics._inputs.labels import read_label_space
from polars_metrics._verbs.cells import Labelled


def has_margins(labelled: Labelled) -> bool:
    truth, predicted = labelled.columns
    plain = not (labelled.weighted or labelled.checks or labelled.is_two_class)
    same = truth.dtype == predicted.dtype != pl.Null
    by_default = labelled.options.labels is None and not labelled.options.counts_unanswered
    return labelled.in_memory and plain and same and by_default


def class_margins(labelled: Labelled) -> pl.LazyFrame:
    """As `Cells.classes`."""
    truth, predicted = (column.expr for column in labelled.columns)
    groups, by_class = labelled.groups, labelled.groups.also("label")
    rows, right = labelled.frame.with_columns(right=truth == predicted), pl.col("right")
    own = by_class.aggregate(
        rows.with_columns(label=truth), {"rows": pl.len(), "n": right.count(), "tp": right.sum()}
    )
    taken = by_class.aggregate(rows.with_columns(label=predicted).filter(~right), {"fp": pl.len()})
    # A class whose predictions are all missing was not seen.
    own = own.with_columns(label=pl.when(pl.col("n") > 0).then("label"))
    both = pl.concat([collect(own), collect(taken)], how="diagonal").lazy()
    sums = {name: pl.col(name).cast(pl.Int64).sum() for name in ("rows", "n", "tp", "fp")}
    classes = by_class.aggregate(both, sums).with_columns(
        fn=pl.col("n") - pl.col("tp"), n_missing=pl.col("rows") - pl.col("n")
    )
    table = OneAgainstRest(read_label_space(labelled.columns, None), weighted=False)
    for fields in table.completion(pl.col, groups.window):
        classes = classes.with_columns(**fields)
    return classes
