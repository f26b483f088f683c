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
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch, open_text

TOTAL = r"(grand )?(totals?|sum):?"
_QUOTED = r'"(?:[^"]|"")*"'
_WIDEST_PATTERN = 100
_LINE = pl.col("line")


def _mark(header: Header) -> str:
    return f"\\x{ord(header.separator):02x}"


def are_tidy(lines: pl.LazyFrame, header: Header, used: list[str], headers: int) -> bool:
    """Whether every line but the `headers` is one plain row, with no spaces around its values."""
    if len(header.names) > _WIDEST_PATTERN:
        return False
    mark, inner = _mark(header), rf'[^"\r{_mark(header)}]'
    cell = rf'(?:{_QUOTED}|(?:[^"\s{mark}](?:{inner}*[^"\s{mark}])?)?)'
    names = "|".join(pl.escape_regex(name) for name in header.names)
    heading = (f'"? *(?:{names}) *"?' if name in used else cell for name in header.names)
    not_data = rf'(?i)^(?:\u{{feff}}?{mark.join(heading)}$|["{mark}]*(?:$|{TOTAL}"?{mark}))'
    is_row = _LINE.str.contains(rf"\A{cell}(?:{mark}{cell}){{{len(header.names) - 1}}}\z")
    untidy = lines.select((~is_row | _LINE.str.contains(not_data)).cast(pl.Int64).sum())
    return bool(untidy.collect().item() == headers)


def survey(lines: pl.LazyFrame, header: Header) -> tuple[list[str], bool]:
    """The files that are not well-formed, and whether any value has spaces around it."""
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
    bare, is_blank = pl.col("bare"), _LINE.str.contains(rf"^[\s{mark}]*$") & ~went_on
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
    files = lines.group_by("file").agg(
        bad=is_bad.any() | (pl.col("quotes").sum() % 2 == 1), padded=is_padded.any()
    )
    found_files = files.collect()
    return found_files.filter("bad")["file"].to_list(), found_files["padded"].any()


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


def mended(file: File, header: Header, scratch: Scratch, *, strip: bool) -> str:
    """A well-formed copy of a file with stray quotes or separators, or the line that is broken."""
    width, separator, mark = len(header.names), header.separator, _mark(header)
    heading = "the header" if header.end else "--header"
    spaced = rf'(?: *{_QUOTED} *|(?:[^"{mark}\n][^{mark}\n]*)?)'
    sound = re.compile(rf"{spaced}(?:{mark}{spaced})*\n?")
    with scratch.new_file() as path, open(path, "w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, delimiter=separator, lineterminator="\n")
        copy.write("\n" * header.end)
        for number, row, lines in records(file.location, header, strip=strip):
            if len(lines) > 1 or (row and row[-1].endswith("\n")):
                are_rows = all(line.count(separator) == width - 1 for line in lines)
                if are_rows or not sound.fullmatch("".join(lines)):
                    raise FileError(
                        f"{file.name}: line {number} opens a quote that is not closed at the end "
                        "of its value, or that takes in lines which look like rows. Close it, and "
                        "double any quote inside a value."
                    )
            is_blank = not any(map(str.strip, row))
            if not is_blank and (any(header.names[len(row) :]) or any(map(str.strip, row[width:]))):
                raise FileError(
                    f"{file.name}: {heading} has {width} columns, but line {number} has "
                    f"{len(row)}: {lines[0].strip()[:60]!r}. Mend or remove that line, and quote "
                    f"any value that holds {separator!r}."
                )
            writer.writerow(row[:width])
    return path
