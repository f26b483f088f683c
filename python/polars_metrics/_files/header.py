"""Finds the header and the separator of a CSV file, from its first lines."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from polars_metrics._core.errors import FileError

MOST_TITLE_LINES = 100
_SEPARATORS = "\t,;|"
"""The first wins a tie: text often holds commas, and seldom tabs."""
_ORANGE_TYPES = re.compile(r"discrete|continuous|string|text|time|[dcst]?|.*\S \S.*")
_ORANGE_ROLES = re.compile(r"((class|meta|weight|ignore|\S+=\S+) ?)*")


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


def _separated_by_spaces(file: str) -> FileError:
    return FileError(
        f"{file}: its columns are separated by spaces, which values may hold too. Save it with "
        "commas or tabs between them."
    )


def given_header(names: Sequence[str], lines: Sequence[str], file: str) -> Header:
    """For a file without a header: the separator is the one that gives as many cells as names."""

    def fit(separator: str) -> int:
        return sum(len(row) == len(names) for row in _rows(lines, separator))

    # Where none fits, the one that splits the most lines makes the most helpful message.
    separator = max(_SEPARATORS, key=lambda s: (fit(s), sum(s in line for line in lines)))
    if not fit(separator) and all(len(row) == len(names) for row in _words(lines)):
        raise _separated_by_spaces(file)
    return Header(tuple(names), separator, 0)


def _words(lines: Sequence[str]) -> list[list[str]]:
    return _rows([line.strip() for line in lines], " ")


def _is_grid(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the rows are a square of numbers, bare or with the same labels on top and left."""
    top, *below = ([cell.strip() for cell in row] for row in rows)
    if len(top) == len(rows) > 1 and all(is_number(cell) for row in rows for cell in row):
        return True
    labelled = [row for row in below if row[0] in top and all(map(is_number, row[1:]))]
    return len({row[0] for row in labelled if len(row) > 2}) > max(1, len(below) / 2)


def refuse_annotations(lines: Sequence[str], header: Header, file: str) -> None:
    """Orange writes each column's type, and then its role, below the names."""
    below = lines[header.end : header.end + 2]
    if len(below) < 2 or not re.search("class|meta|discrete|continuous", "".join(below)):
        return
    types, roles = (next(csv.reader([line], delimiter=header.separator), []) for line in below)
    is_named = {"discrete", "continuous"} & {*types} or {"class", "meta"} & {*roles}
    fits = all(map(_ORANGE_TYPES.fullmatch, types)) and all(map(_ORANGE_ROLES.fullmatch, roles))
    if is_named and fits and len(types) == len(roles):
        raise FileError(
            f"{file}: lines {header.end + 1} and {header.end + 2} give the columns' types and "
            "roles, as Orange writes them. Remove them, or save it without type annotations."
        )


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
    if len(header.names) == 1:  # Then nothing shows the separator, and a comma is the usual one.
        header = header._replace(separator=",")
    if any("\0" in name for name in header.names):
        raise UnicodeError
    width, below = len(header.names), _rows(lines[header.end :], header.separator)
    seen = {cell for row in below for cell in row}
    places = [place for place, name in enumerate(header.names) if name in sought]
    if not places:
        if any(len({*_as_sought(row, sought)} & {*sought}) > 1 for row in _words(lines[:10])):
            raise _separated_by_spaces(file)
        if any(
            rows and _is_grid(rows)
            for rows in (_rows(lines[start:], header.separator), _words(lines))
        ):
            raise FileError(
                f"{file}: it looks like a confusion matrix laid out as a grid. Write a row for "
                "each cell, under the header truth,predicted,count. If it has no header and each "
                "line is a prediction, name its columns with --header."
            )
        return header
    for row in _rows(lines[:start], header.separator):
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
