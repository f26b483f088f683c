"""Refuses a table of counts that is about to be scored as if each line were one row."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.errors import DataError
from polars_metrics._core.wording import advice, setting
from polars_metrics._tally.tally import Tally

_NAMES = ("n", "count", "counts", "cnt", "freq", "frequency", "len", "count_star()", "count(1)")
"""What people, R, Polars, DuckDB and Spark call a column of counts."""
_LABELS = ("truth", "predicted", "baseline", "candidate")


def may_be_counts(name: str) -> bool:
    return name.lower() in _NAMES


def refuse_counts(tally: Tally, unused: str, labels: Sequence[str] = ()) -> None:
    """`unused` is an integer column that `may_be_counts`. It does if no cell has a second row."""
    pair = [name for name in _LABELS if name in tally.dimensions]
    labels = labels or (pair if len(pair) > 1 else ())
    if not labels or (tally.frame["count"] > 1).any():
        return
    cells = tally.only(["count"]).keeping(*labels).frame
    # Groups of a single row have no second row either, whatever the table is.
    sizes = tally.groups.aggregate(cells, {"cells": pl.len()})["cells"]
    if (cells["count"] == 1).all() and (sizes > 1).any():
        raise DataError(
            f"this looks like a table of counts: no two rows have the same labels, and column "
            f"{unused!r} is not used. To count each row that many times, pass "
            f"{setting('count', unused)}. If the column means something else, "
            + advice("drop it.", "rename it.")
        )
