"""Finds the header and the separator of a CSV file, from its first lines."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from polars_metrics._core.errors import FileError

MOST_TITLE_LINES = 100
_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    names: tuple[str, ...]
    separator: str
    end: int
    """The number of lines above the first row."""
    has_row_names: bool = False
    """R's write.table leads each row with a name that the header has no cell for."""
    text: str = ""


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


def _as_sought(cells: Sequence[str], sought: Collection[str]) -> tuple[str, ...]:
    """A name that differs only by letter case or spacing from a lacking one takes its spelling."""
    names = [cell.strip() for cell in cells]
    lacking = {folded(name): name for name in sought if name not in names}
    return tuple(name if name in sought else lacking.get(folded(name), name) for name in names)


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [row for row in rows if any(map(str.strip, row))]


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9.,]*[0-9]", text.strip()))


def given_header(names: Sequence[str], lines: Sequence[str]) -> Header:
    """For a file without a header: the separator is the one that gives as many cells as names."""

    def fit(separator: str) -> int:
        return sum(len(row) == len(names) for row in _rows(lines, separator))

    return Header(tuple(names), max(_SEPARATORS, key=fit), 0)


def find_header(lines: Sequence[str], sought: Collection[str], file: str) -> Header:
    """The first row, and the separator, that show the most of the columns that are sought."""
    candidates = []
    for start in (number for number, line in enumerate(lines) if line.strip()):
        for separator in _SEPARATORS:
            reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
            names, end = _as_sought(next(reader), sought), start + reader.line_num
            candidates.append(
                (start, Header(names, separator, end, text="".join(lines[start:end])))
            )
    # Where none is there, the first line of several cells makes the most helpful message.
    start, header = max(
        candidates,
        key=lambda c: (len(set(sought) & set(c[1].names)), sum(map(bool, c[1].names)) > 1),
    )
    if any("\0" in name for name in header.names):
        raise UnicodeError
    width, below = len(header.names), _rows(lines[header.end :], header.separator)
    seen = {cell for row in below for cell in row}
    places = [place for place, name in enumerate(header.names) if name in sought]
    for row in _rows(lines[:start], header.separator) if places else ():
        if len(row) == width and all(is_number(row[n]) or row[n] in seen for n in places):
            raise FileError(
                f"{file}: line {start + 1} reads like the header, but a line above it could be a "
                "row. If the file has no header, name its columns with --header. Otherwise remove "
                "the lines above the header."
            )
    # Between commas, an unquoted decimal comma would look the same as row names.
    all_longer = header.separator != "," and all(len(row) == width + 1 for row in below)
    distinct = len({row[0] for row in below}) == len(below)
    if all_longer and distinct and any(row[-1].strip() for row in below):
        return header._replace(names=("", *header.names), has_row_names=True)
    return header
