"""Checks that Polars will split a CSV file rightly, and mends or refuses one where it would not.

Polars pads a short row and, when it reads only some columns, misses a long row or a stray quote.
So the lines are checked first. Only a file that fails is read slowly, row by row.
"""

import csv
import re
from collections.abc import Iterator

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.header import Header
from polars_metrics._files.parts import FILE, LINE
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch, open_text

TOTAL = r"(grand )?(totals?|sum):?"
_QUOTED = r'"(?:[^"]|"")*"'
_LINE = pl.col(LINE)


def _mark(header: Header) -> str:
    return f"\\x{ord(header.separator):02x}"


def count_untidy(lines: pl.LazyFrame, header: Header, used: list[str]) -> int:
    """How many lines are not one plain row with no spaces around its values. A header is not."""
    mark, inner = _mark(header), rf'[^"\r{_mark(header)}]'
    cell = rf'(?:{_QUOTED}|(?:[^"\s{mark}](?:{inner}*[^"\s{mark}])?)?)'
    names = "|".join(pl.escape_regex(name) for name in header.names)
    heading = (f'"? *(?:{names}) *"?' if name in used else cell for name in header.names)
    as_written = pl.escape_regex(header.text.rstrip("\n"))
    headers = rf"\u{{feff}}?(?:{mark.join(heading)}|{as_written})"
    not_data = rf'(?i)^(?:{headers}$|["{mark}]*(?:$|{TOTAL}"?{mark}))'
    is_row = _LINE.str.contains(rf"\A{cell}(?:{mark}{cell}){{{len(header.names) - 1}}}\z")
    return count(lines, ~is_row | _LINE.str.contains(not_data))


def count(lines: pl.LazyFrame, condition: pl.Expr) -> int:
    return int(lines.select(condition.cast(pl.Int64).sum()).collect().item())


def survey(lines: pl.LazyFrame, header: Header, *, keeps_last: bool) -> pl.DataFrame:
    """For each `FILE`: whether it is `broken`, `padded` with spaces, and `keeps` its empty rows.

    An empty row, such as `,,`, is a row of missing values if a row with data follows, or if
    `keeps_last`. Polars reads a blank line alike, so a file with both kinds counts as broken.
    """
    mark, gaps = _mark(header), len(header.names) - 1
    quotes = _LINE.str.count_matches('"', literal=True).cast(pl.Int64)
    lines = lines.with_columns(_LINE.str.strip_prefix("\ufeff"), quotes=quotes)
    lines = lines.with_columns(goes_on=pl.col("quotes").cum_sum() % 2 == 1)
    goes_on, went_on = pl.col("goes_on"), pl.col("goes_on") ^ (pl.col("quotes") % 2 == 1)
    # A value that spans lines is closed at each line's end, and opened again at the next start.
    start, end = (
        pl.when(flag).then(pl.lit('"')).otherwise(pl.lit("")) for flag in (went_on, goes_on)
    )
    lines = lines.with_columns(bare=(start + _LINE + end).str.replace_all(_QUOTED, '"'))
    lines = lines.with_row_index().with_columns(
        is_blank=_LINE.str.contains(rf'^(?:[\s{mark}]|"\s*")*$') & ~went_on
    )
    bare, is_blank = pl.col("bare"), pl.col("is_blank")
    found = bare.str.count_matches(header.separator, literal=True).cast(pl.Int64)
    surplus = pl.when(is_blank).then(0).otherwise(found - gaps * (~goes_on).cast(pl.Int64))
    lines = lines.with_columns(surplus=surplus.cum_sum())
    is_whole_row = _LINE.str.count_matches(header.separator, literal=True) == gaps
    is_bad = (
        bare.str.contains(rf'[^{mark}]"|"[^{mark}]|\r')
        | (~goes_on & (pl.col("surplus") != 0))
        | (went_on & ~goes_on & is_whole_row)
    )
    is_padded = bare.str.contains(rf"(?:^|{mark})[^\S{mark}]|[^\S{mark}](?:{mark}|$)") & ~is_blank
    is_empty_row = is_blank & _LINE.str.contains(f'["{mark}]')
    files = lines.group_by(FILE).agg(
        broken=is_bad.any() | (pl.col("quotes").sum() % 2 == 1),
        padded=is_padded.any(),
        has_blank_lines=(is_blank & ~is_empty_row).any(),
        first_empty=pl.when(is_empty_row).then("index").min(),
        last_empty=pl.when(is_empty_row).then("index").max(),
        last_row=pl.when(~is_blank | (is_empty_row & keeps_last)).then("index").max(),
    )
    keeps = (pl.col("first_empty") <= pl.col("last_row")).fill_null(False)
    drops = pl.col("has_blank_lines") | (pl.col("last_empty") > pl.col("last_row"))
    return files.select(FILE, "padded", pl.col("broken") | (keeps & drops), keeps=keeps).collect()


def records(
    location: str, header: Header, *, strip: bool
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row below the header: the number of its first line, its cells and its lines."""
    seen: list[str] = []

    def source(text: Iterator[str]) -> Iterator[str]:
        for number, line in enumerate(text):
            if number >= header.end:
                seen.append(line.removeprefix("\ufeff"))
                yield seen[-1]

    number = header.end + 1
    with open_text(location) as text:
        for row in csv.reader(source(text), delimiter=header.separator, skipinitialspace=strip):
            yield number, row, seen
            number += len(seen)
            seen.clear()


def mended(file: File, header: Header, scratch: Scratch, *, strip: bool, keeps_last: bool) -> str:
    """A well-formed copy in which every line below the header is a row, or an error."""
    width, separator, mark = len(header.names), header.separator, _mark(header)
    heading = "the header" if header.end else "--header"
    spaced = rf'(?: *{_QUOTED} *|(?:[^"{mark}\n][^{mark}\n]*)?)'
    sound = re.compile(rf"{spaced}(?:{mark}{spaced})*\n?")
    with scratch.new_file() as path, open(path, "w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, delimiter=separator, lineterminator="\n")
        copy.write("\n" * header.end)
        empty_row, waiting = separator * (width - 1) + "\n", 0
        for number, row, lines in records(file.location, header, strip=strip):
            if len(lines) > 1 or (row and row[-1].endswith("\n")):
                are_rows = all(line.count(separator) == width - 1 for line in lines)
                if are_rows or not sound.fullmatch("".join(lines)):
                    raise FileError(
                        f"{file.name}: line {number} opens a quote that is not closed at the end "
                        "of its value, or that takes in lines which look like rows. Close it, and "
                        "double any quote inside a value."
                    )
            if not any(map(str.strip, row)):
                waiting += len(row) > 1 or '"' in lines[0]
                continue
            if any(header.names[len(row) :]) or any(map(str.strip, row[width:])):
                raise FileError(
                    f"{file.name}: {heading} has {width} columns, but line {number} has "
                    f"{len(row)}: {lines[0].strip()[:60]!r}. Mend or remove that line, and quote "
                    f"any value that holds {separator!r}."
                )
            copy.write(empty_row * waiting)
            writer.writerow(row[:width])
            waiting = 0
        if keeps_last:
            copy.write(empty_row * waiting)
    return path
