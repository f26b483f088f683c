"""In the CSV that we write, a leading apostrophe keeps a spreadsheet from running a text."""

from dataclasses import replace

import polars as pl

from polars_metrics._files.parts import PART, column
from polars_metrics._files.table import FileTable

# Text that looks escaped already is escaped again, so that reading it back has one meaning.
_FORMULA = "^'*(\\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
_NUMBER = r"\A[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\z"


def _needs_one(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)


def with_apostrophe(text: pl.Expr) -> pl.Expr:
    return pl.when(_needs_one(text)).then("'" + text).otherwise(text)


def without_apostrophes(table: FileTable) -> FileTable:
    """A tally's labels and keys, as they were before it was written as CSV."""
    places = [place for place, part in enumerate(table.parts) if part.files[0].format == "csv"]
    schema, columns = table.rows.collect_schema(), {}
    for name in (name for name in table.names if places and schema[name] == pl.String):
        bare = column(name).str.strip_prefix("'")
        was_escaped = pl.col(PART).is_in(places) & _needs_one(bare)
        columns[name] = pl.when(was_escaped).then(bare).otherwise(column(name))
    return replace(table, rows=table.rows.with_columns(**columns))
