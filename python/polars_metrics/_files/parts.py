"""Files as lazy frames, and how to name the file, or the line, that is at fault."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.paths import File

FILE, PART = "\1file", "\1part"
"""Columns that say where a row came from: its file's location, and the number of its `Part`."""
LINE = "\1line"
"""A line of a text file, not yet parsed."""
REPEATS = "\1repeats"
"""How many equal rows a row stands for, in `FileTable.condensed`."""
ROW = "\1row"
"""A row's position among all rows, in `FileTable.numbered`."""
LineOf = Callable[[File, str, str], int | None]
"""Finds the first line of a file on which a column has a value."""


def column(name: str) -> pl.Expr:
    """`pl.col` would read a name such as `*` as a pattern."""
    return pl.selectors.by_name(name).as_expr()


@dataclass(frozen=True)
class Reading:
    """What the user said of the files and their values."""

    encoding: str = "utf-8"
    header: Sequence[str] | None = None
    missing: Collection[str] = ()
    decimal: str | None = None
    text_labels: bool = False
    label_separator: str | None = None
    file_key: str | None = None
    """The name of a column to add, which holds each file's name."""


@dataclass(frozen=True)
class Sought:
    """The columns that a command may read."""

    names: Collection[str]
    further: Callable[[Sequence[str]], Collection[str]] = lambda columns: ()
    """Picks those of a file's columns whose names cannot be known beforehand."""

    def among(self, columns: Sequence[str]) -> list[str]:
        wanted = {*self.names, *self.further(columns)}
        return [name for name in dict.fromkeys(columns) if name in wanted]


@dataclass(frozen=True, eq=False)
class Part:
    """Files of one layout, which are scanned together."""

    files: Sequence[File]
    rows: pl.LazyFrame
    """`FILE`, and those of the columns that were sought which the files have."""
    columns: Sequence[str]
    """Every column that the files have."""
    untyped: Collection[str] = ()
    """Columns of text that may stand for numbers or Booleans."""
    empty: Collection[File] = ()
    counted: pl.LazyFrame | None = None
    """The same rows in no order, each distinct one once with its `REPEATS`, where they are few."""
    separator: str | None = None
    has_bare_na: Callable[[], bool] = lambda: False
    """Whether text is quoted but `NA` is not, which is how R writes a missing value."""
    line_of: LineOf = lambda file, name, value: None


@contextmanager
def blamed_on(file: File, encoding: str = "utf-8") -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        byte = error.object[error.start] if isinstance(error, UnicodeDecodeError) else 0
        raise FileError(
            f"{file.name}: it is not {encoding.upper()} text (byte {byte:#04x}). Name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
        ) from None
    except (pl.exceptions.PolarsError, OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise FileError(
            f"{file.name}: it cannot be read as {file.format} ({cause[:200]}). "
            "Check that it is whole, or name its format with --input-format."
        ) from None
