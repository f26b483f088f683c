"""Keeps each group's counts of rows beside a result that has no columns for them.

A table of classes shows no missing rows, but a gate must know of them.
"""

from typing import TypeVar

import polars as pl

from polars_metrics._core.checks import collect

F = TypeVar("F", bound=pl.DataFrame | pl.LazyFrame)
USED, MISSING = "\1n", "\1n_missing"
_ATTRIBUTE = "_metrics_row_counts"


def with_sizes_beside(result: F, sizes: pl.DataFrame | pl.LazyFrame) -> F:
    """`sizes` has the keys, `USED` and `MISSING`. A frame derived from the result lacks them."""
    setattr(result, _ATTRIBUTE, sizes)
    return result


def sizes_beside(result: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | None:
    sizes = getattr(result, _ATTRIBUTE, None)
    return collect(sizes) if isinstance(sizes, pl.LazyFrame) else sizes


def row_counts_of(result: pl.DataFrame, sizes: pl.DataFrame) -> pl.DataFrame:
    """`n` and `n_missing` for each row of the result."""
    keys = [name for name in sizes.columns if name not in (USED, MISSING)]
    if keys:
        own = result.select(map(pl.selectors.by_name, keys))
        sizes = own.join(sizes, on=keys, how="left", nulls_equal=True, maintain_order="left")
    else:
        sizes = sizes.gather([0] * len(result))
    return sizes.select(n=USED, n_missing=MISSING)


def groups_without_rows(result: pl.DataFrame, sizes: pl.DataFrame) -> pl.DataFrame:
    """The groups that have no row in the result, as when all their rows are missing."""
    keys = [name for name in sizes.columns if name not in (USED, MISSING)]
    return sizes.join(result, on=keys, how="anti", nulls_equal=True) if keys else sizes.clear()
