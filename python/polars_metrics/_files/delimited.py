"""Splits CSV and TSV text into cells, a chunk at a time. Every cell stays text."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

import polars as pl

from polars_metrics._errors import FileError

LINE = "\1line"
"""The column that has each row's line number."""

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_CHUNK = 2**23
_TOTAL = "(?i)^(grand )?(totals?|sum):?$"


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int


def _as_sought(names: list[str], sought: Collection[str]) -> list[str]:
    """A name that differs only by letter case from one that is lacking takes its spelling."""
    lacking = {name.casefold(): name for name in sought if name not in names}
    return [name if name in sought else lacking.get(name.casefold(), name) for name in names]


def find_header(lines: list[str], sought: Collection[str]) -> Header | None:
    """The first line, and the delimiter, that show the most of the columns that are sought."""
    candidates = [
        Header(_as_sought([cell.strip() for cell in cells], sought), delimiter, number)
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        if line.strip()
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    # Where none is there, the first line of several cells makes the most helpful message.
    return max(
        candidates,
        key=lambda h: (len(set(sought) & set(h.names)), sum(map(bool, h.names)) > 1),
        default=None,
    )


def _has_row_names(header: Header, lines: list[str]) -> bool:
    """R's write.table leads each row with a name that the header has no cell for.

    Between commas, an unquoted decimal comma would look the same.
    """
    rows = [row for row in csv.reader(lines, delimiter=header.delimiter) if row]
    all_longer = all(len(row) == len(header.names) + 1 for row in rows)
    distinct = len({row[0] for row in rows}) == len(rows)
    return header.delimiter != "," and all_longer and distinct and any(r[-1].strip() for r in rows)


class Delimited:
    def __init__(self, text: IO[str], sought: Collection[str]) -> None:
        csv.field_size_limit(2**31 - 1)
        top = list(islice(text, _MOST_TITLE_LINES))
        self.header = header = find_header(top, sought) or Header([], ",", len(top))
        self._text, self._pending = text, top[header.line :]
        if _has_row_names(header, self._pending):
            header.names.insert(0, "")
        self._columns = [str(place) for place in range(len(header.names))]
        mark = re.escape(header.delimiter) if header.delimiter != "\t" else r"\t"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\n]*)'
        self._plain_row = rf"\A{cell}(?:{mark}{cell}){{{max(len(header.names) - 1, 0)}}}\n?\z"
        spaced = rf'(?: *"(?:[^"]|"")*" *|(?:[^"{mark}\n][^{mark}\n]*)?)'
        self._sound_record = re.compile(rf"{spaced}(?:{mark}{spaced})*\n?")

    def chunks(self, names: Collection[str]) -> Iterator[pl.DataFrame]:
        """These columns and `LINE`, without spaces around values. An empty cell is null."""
        header, done = self.header, self.header.line
        cells = [pl.col(column) for column in self._columns]
        is_blank = pl.all_horizontal(cell == "" for cell in cells)
        is_header = pl.all_horizontal(c == n for c, n in zip(cells, header.names, strict=True))
        last = pl.DataFrame()
        while lines := self._pending + self._text.readlines(_CHUNK):
            self._pending = []
            if len(cells) < 200 and pl.Series(lines).str.contains(self._plain_row).all():
                frame, used = self._of_plain_rows(lines, done), len(lines)
            else:
                frame, used = self._of_any_rows(lines, done)
            done += used
            # Files that were joined end to end repeat their header.
            frame = frame.with_columns(c.fill_null("").str.strip_chars() for c in cells)
            frame = frame.filter(~is_blank, ~is_header)
            last = frame if len(frame) else last
            yield frame.select(
                LINE, *(cells[header.names.index(n)].replace("", None).alias(n) for n in names)
            )
        if len(last):
            self._refuse_total(last)

    def _refuse_total(self, ending: pl.DataFrame) -> None:
        first = pl.coalesce(pl.col(self._columns).replace("", None))
        is_total = ending.select(first.str.contains(_TOTAL)).to_series()
        if is_total[-1] and is_total.sum() == 1:
            raise FileError(
                f"line {ending[LINE][-1]}, the last, looks like a row of totals. Remove it, or "
                "move it up if it is a prediction."
            )

    def _of_plain_rows(self, lines: list[str], done: int) -> pl.DataFrame:
        """The fast way, for lines that each have one well-formed cell for every column."""
        frame = pl.read_csv(
            "".join(lines).encode(),
            has_header=False,
            separator=self.header.delimiter,
            schema=dict.fromkeys(self._columns, pl.String),
        )
        return frame.with_columns((pl.int_range(pl.len()) + done + 1).alias(LINE))

    def _of_any_rows(self, lines: list[str], done: int) -> tuple[pl.DataFrame, int]:
        """Polars would pad a short row, and cannot name the line of a broken one."""
        width, delimiter = len(self._columns), self.header.delimiter
        seen: list[str] = []

        def source() -> Iterator[str]:
            for line in chain(lines, iter(self._text.readline, "")):
                seen.append(line)
                yield line

        rows, numbers, start = [], [], 0
        for row in csv.reader(source(), delimiter=delimiter, skipinitialspace=True):
            number = done + start + 1
            spans_lines = len(seen) > start + 1 or (bool(row) and row[-1].endswith("\n"))
            if spans_lines and not self._sound_record.fullmatch("".join(seen[start:])):
                raise FileError(
                    f"line {number} opens a quote that is not closed at the end of its value. "
                    "Close it, and double any quote inside a value."
                )
            if any(map(str.strip, row)):
                lacking = any(self.header.names[len(row) :])
                if lacking or any(map(str.strip, row[width:])):
                    raise FileError(
                        f"the header has {width} columns, but line {number} has {len(row)}: "
                        f"{seen[start].strip()[:60]!r}. Mend or remove that line, and quote any "
                        f"value that holds {delimiter!r}."
                    )
                rows.append(row[:width] + [""] * (width - len(row)))
                numbers.append(number)
            if (start := len(seen)) >= len(lines):
                break
        frame = pl.DataFrame(rows, dict.fromkeys(self._columns, pl.String), orient="row")
        return frame.with_columns(pl.Series(LINE, numbers, pl.Int64)), start
