"""The most that a call may build. Beyond these it is refused, before it allocates.

They are set so that a call fits in 8 GB. The sizes below are peaks, measured with long text labels
and the costliest options.
"""

from math import comb

from polars_metrics._core.errors import DataError, OptionError
from polars_metrics._core.wording import option, setting

MOST_LABELS = 4_000_000
"""A listed class takes up to 1,500 bytes."""
MOST_CLASS_ROWS = 5_000_000
"""Listed classes times groups. Each takes up to 1,150 bytes, with its intervals."""
MOST_CELLS = 15_000_000
"""Of matrices with a row for each cell, which takes up to 430 bytes."""
MOST_NUMBERS = 100_000_000
"""In a plain array, such as a grid."""
MOST_BINS = 2**24
MOST_FEATURE_SETS = 25_000
MOST_FEATURE_VALUES = 256
MOST_SLICES = 5_000_000
"""A slice takes up to 600 bytes."""
MOST_SLICE_NUMBERS = 200_000_000
MOST_THRESHOLDS = 1_000
MOST_TOTALS = 6
MOST_PERIOD_ROWS = 5_000_000
MOST_WINDOW_CELLS = 20_000_000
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


def require_few_groups(groups: int, rows_each: int, most: int) -> None:
    """For groups that are about to get a row for each listed class, or for each cell."""
    # The cells of two classes cost little more than the groups themselves.
    if rows_each > 4 and groups * rows_each > most:
        raise DataError(
            f"{option('labels')} asks for {rows_each:,} rows in each group, which is over the "
            f"limit of {most:,} in all for {groups} groups. Leave {option('labels')} out to get "
            "only what occurs, or use fewer groups."
        )


def require_few_copies(cells: int) -> None:
    if cells > MOST_CELLS:
        raise DataError(
            "an average covers the classes that both sides have, so each comparison needs its own "
            f"copy of the side that they share. That makes {cells:,} cells, over the limit of "
            f"{MOST_CELLS:,}. List the classes in {option('labels')}, which needs no copies."
        )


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
    """`numbers` counts the keys and sums of their cells, and their links to broader slices."""
    if slices > MOST_SLICES or numbers > MOST_SLICE_NUMBERS:
        raise OptionError(
            f"the search is over the limit of {MOST_SLICES:,} slices, or of "
            f"{MOST_SLICE_NUMBERS:,} numbers in their tables. Raise {option('min_rows')}, lower "
            f"{option('depth')}, or name fewer {option('features')}."
        )


def require_few_periods(groups: int, periods: int, key: str) -> None:
    if groups * periods > MOST_PERIOD_ROWS:
        raise OptionError(
            f"the key {key!r} has {periods:,} periods, and a row for each in {groups:,} groups is "
            f"over the limit of {MOST_PERIOD_ROWS:,}. Use longer periods or fewer groups, or "
            "leave out rows with a stray date."
        )
