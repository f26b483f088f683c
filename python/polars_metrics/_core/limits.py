"""The most that a call may build. Beyond these it is refused, before it allocates."""

from math import comb

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.errors import OptionError
from polars_metrics._core.wording import option, setting

MOST_LABELS = 5_000_000
MOST_CELLS = 100_000_000
MOST_BINS = 2**24
MOST_FEATURE_SETS = 25_000
MOST_FEATURE_VALUES = 256
MOST_SLICES = 5_000_000
MOST_SLICE_NUMBERS = 200_000_000
MOST_TOTALS = 6
MOST_TALLIED_ROWS = 2**62 - 1
"""Half the range of Int64, because a class table counts a row under two labels."""


def require_few_labels(number: int) -> None:
    if number > MOST_LABELS:
        raise OptionError(
            f"{option('labels')} lists more than the limit of {MOST_LABELS:,} classes. Leave it "
            "out to cover the classes that occur."
        )


def require_small_matrix(classes: int) -> None:
    if classes**2 > MOST_CELLS:
        raise OptionError(
            f"{option('labels')} lists {classes:,} classes, so the matrix would have "
            f"{classes**2:,} cells, over the limit of {MOST_CELLS:,}. Leave {option('labels')} "
            "out to get only the cells that occur."
        )


def few_groups_checks(cells_each: int) -> list[GroupCheck]:
    """For a frame with a row for each group, which is about to get this many rows for each."""
    if cells_each <= 4:  # The cells of two classes cost little more than the groups themselves.
        return []
    message = (
        f"{option('labels')} asks for {cells_each:,} rows in each group, and with this many "
        f"groups that is over the limit of {MOST_CELLS:,}. Leave {option('labels')} out to "
        "get only what occurs, or use fewer groups."
    )
    return [
        GroupCheck(pl.len() > MOST_CELLS // cells_each, message, pl.format("{} groups", pl.len()))
    ]


def require_small_search(features: int, depth: int) -> None:
    sets = 0
    for size in range(1, depth + 1):
        sets += comb(features, size)
        if sets > MOST_FEATURE_SETS:
            raise OptionError(
                f"{features:,} features at {setting('depth', depth)} make more than the limit of "
                f"{MOST_FEATURE_SETS:,} combinations. Lower {option('depth')}, or name fewer "
                f"{option('features')}."
            )


def require_few_slice_cells(slices: int, numbers: int) -> None:
    """`numbers` counts the keys and sums of every cell of the slices."""
    if slices > MOST_SLICES or numbers > MOST_SLICE_NUMBERS:
        raise OptionError(
            f"the search is over the limit of {MOST_SLICES:,} slices, or of "
            f"{MOST_SLICE_NUMBERS:,} numbers in their cells. Raise {option('min_rows')}, lower "
            f"{option('depth')}, or name fewer {option('features')}."
        )
