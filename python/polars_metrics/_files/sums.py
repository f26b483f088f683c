"""Reads the sums that a tally stores, in the dtypes that text files do not record."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._files.census import IS_NUMBER, IS_OTHER, rows_where, take_census
from polars_metrics._files.parts import Reading, column
from polars_metrics._files.reading import typed
from polars_metrics._files.table import FileTable
from polars_metrics._tally.stored import input_of

_WHOLE = ("_count", "_bin", "_bins")


def with_sums(
    table: FileTable, names: Sequence[str], reading: Reading, note: Callable[[str], None]
) -> FileTable:
    """A column of words is no sum but a key of a format 1 tally, and so are those named like it."""
    schema = table.rows.collect_schema()
    texts = [name for name in names if not schema[name].is_numeric()]
    of_keys = {
        input_of(name)
        for name, census in take_census(table.rows, texts, reading.decimal).items()
        if rows_where(census, IS_OTHER) and not rows_where(census, IS_NUMBER)
    }
    keys = [name for name in names if input_of(name) in of_keys]
    table = replace(table, rows=table.rows.drop(pl.selectors.by_name(keys)))
    table, _ = typed(table, [], [name for name in texts if name not in keys], reading, note)
    schema = table.rows.collect_schema()
    casts = (
        column(name).cast(pl.Int64 if name.endswith(_WHOLE) else pl.Float64)
        for name in names
        # A fraction in a count is left for the verb to refuse.
        if name not in keys and not schema[name].is_float()
    )
    return replace(table, rows=table.rows.with_columns(casts))
