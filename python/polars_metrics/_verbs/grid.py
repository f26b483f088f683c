"""`pm.grid`: confusion matrices as the square tables that people read."""

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._core.errors import OptionError
from polars_metrics._core.limits import MOST_NUMBERS
from polars_metrics._engine.result import Result, first_rows

NO_ANSWER = "(no answer)"


def grid(result: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """Each confusion matrix as a square: the keys, `truth`, and a column for each predicted class.

    Every group has a row for each class of any group. The columns are in the order of the rows,
    and a cell that did not occur is 0. A cell holds its `share` if the matrix has one, or else its
    `weight`, or else its `count`. Null predictions are in a last column, `(no answer)`.

    Parameters
    ----------
    result
        What `confusion` returned, or any frame with keys and then a column `confusion_matrix`.
        A lazy one is collected.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "dog", "dog"]})
    >>> pm.grid(pm.confusion(df, "y", "p")).to_dicts()
    [{'truth': 'cat', 'cat': 1, 'dog': 1}, {'truth': 'dog', 'cat': 0, 'dog': 1}]
    """
    matrix = Result.of(result).cells()
    cells, classes = matrix.table, classes_in_order(matrix.table)
    keys = [key for key in matrix.keys if key not in ("truth", "predicted")]
    amount = next(n for n in ("share", "weight", "count") if n in cells and n not in matrix.keys)
    first = first_rows(cells, keys)
    firsts, group = first.unique(maintain_order=True), first.rank("dense").cast(pl.Int64) - 1
    size = len(classes)
    if len(firsts) * size**2 > MOST_NUMBERS:
        raise OptionError(
            f"a grid of {size:,} classes for {len(firsts):,} groups is over the limit of "
            f"{MOST_NUMBERS:,} cells. Filter the cells or the groups first."
        )

    def place(side: str) -> pl.Series:
        places = pl.int_range(size, eager=True)
        return cells[side].replace_strict(classes, places, default=size, return_dtype=pl.Int64)

    has_labels = cells["truth"].is_not_null()  # A window without rows has none.
    values = cells[amount].filter(has_labels).to_numpy()
    columns = np.zeros((size + 1, len(firsts) * size), values.dtype)
    rows = group * size + place("truth")
    places = (each.filter(has_labels).to_numpy() for each in (place("predicted"), rows))
    np.add.at(columns, tuple(places), values)

    every = pl.int_range(len(firsts) * size, eager=True)
    square = [cells[key][firsts.gather(every // size)] for key in keys]
    square.append(classes.gather(every % size).alias("truth"))
    names = classes.cast(pl.String).to_list()
    if cells["predicted"].filter(has_labels).has_nulls():
        names.append(NO_ANSWER)
    taken = {column.name for column in square}
    for name, column in zip(names, columns, strict=False):
        while name in taken:  # A class may be called "truth", or like a key.
            name = f'"{name}"'
        taken.add(name)
        square.append(pl.Series(name, column, nan_to_null=True))
    return pl.DataFrame(square)


def classes_in_order(cells: pl.DataFrame) -> pl.Series:
    """Sorted, unless `labels=` gave them an order. Then a group has every cell, in that order."""
    truth, predicted = cells["truth"], cells["predicted"]
    if truth.dtype != predicted.dtype:  # Read from a text file, one side may look like numbers.
        raise OptionError(
            f"truth is {truth.dtype} but predicted is {predicted.dtype}. Cast them to one dtype."
        )
    classes = pl.concat([truth, predicted]).drop_nulls().unique(maintain_order=True)
    first_row = predicted.filter(truth.is_not_null()).head(len(classes))
    return classes if first_row.equals(classes) else classes.sort()
