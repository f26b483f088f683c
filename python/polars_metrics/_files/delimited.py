"""Scans CSV and TSV files with Polars, every cell as text. Files of one layout are one scan."""

import csv
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files import lines
from polars_metrics._files.header import (
    MOST_TITLE_LINES,
    Header,
    find_header,
    folded,
    given_header,
    is_number,
)
from polars_metrics._files.parts import FILE, Part, Reading, Sought, blamed_on
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch, is_compressed, open_text


def scan_delimited(
    files: Sequence[File], sought: Sought, reading: Reading, scratch: Scratch
) -> Iterator[Part]:
    """A file with nothing in it is in no part."""
    csv.field_size_limit(2**31 - 1)
    layouts: dict[tuple[Header, str], list[File]] = defaultdict(list)
    known: dict[str, Header] = {}
    empty = set()
    for file in files:
        with blamed_on(file, reading.encoding):
            with open_text(file.location, reading.encoding) as text:
                top = list(islice(text, MOST_TITLE_LINES))
                is_cut = len(top) == MOST_TITLE_LINES
                has_bare_returns = "\r" in (
                    text.newlines if isinstance(text.newlines, tuple) else [text.newlines]
                )
            if not any(map(str.strip, top)) and not is_cut:
                continue
            if reading.encoding != "utf-8" or is_compressed(file.location) or has_bare_returns:
                file = file._replace(location=scratch.as_utf8(file.location, reading.encoding))
            if reading.header:
                header = given_header(reading.header, top)
            else:
                header = known.get(top[0]) or find_header(top, sought.names, file.name)
        if is_shared := header.end <= 1 and not header.has_row_names:
            known[top[0]] = header
        layouts[header, "" if is_shared else file.name].append(file)
        if not is_cut and not "".join(top[header.end :]).strip(f" \t\n{header.separator}"):
            empty.add(file.name)
    for (header, own), group in layouts.items():
        used = sought.among(header.names)
        yield _scan(group, header, used, reading, scratch, empty, is_alone=bool(own))


def _scan(
    files: list[File],
    header: Header,
    used: list[str],
    reading: Reading,
    scratch: Scratch,
    empty: Collection[str],
    *,
    is_alone: bool,
) -> Part:
    # Labels that are to be taken as written keep their spaces, unless the header has some too.
    strips = not reading.text_labels or any(
        c != c.strip() for c in header.text.rstrip("\n").split(header.separator)
    )
    originals, locations = list(files), [file.location for file in files]
    text = pl.scan_lines(locations, glob=False, include_file_paths="file")
    text, headers = (text.slice(header.end), 0) if is_alone else (text, header.end * len(files))
    is_tidy, is_padded, broken = False, True, locations
    try:
        if not (is_tidy := bool(used) and lines.are_tidy(text, header, used, headers)):
            broken, is_padded = lines.survey(text, header)
    except pl.exceptions.ComputeError:
        pass  # The slow reading says what is wrong, and in which file.
    for place, file in enumerate(files if not is_tidy else ()):
        if file.location in broken:
            with blamed_on(file):
                copy = lines.mended(file, header, scratch, strip=strips)
            files[place], is_padded = file._replace(location=copy), True

    columns = [str(place) for place in range(len(header.names))]
    rows = pl.scan_csv(
        [file.location for file in files],
        has_header=False,
        separator=header.separator,
        skip_lines=header.end,
        schema=dict.fromkeys(columns, pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
        include_file_paths=FILE,
    )
    cells = {name: columns[header.names.index(name)] for name in used}
    sources = {file.name: file.location for file in originals}

    def line_of(file: File, name: str, value: str) -> int | None:
        if name not in cells:
            return None
        place, found = int(cells[name]), lines.records(sources[file.name], header, strip=True)
        return next(
            (n for n, row, _ in found if value.strip() in map(str.strip, row[place:][:1])), None
        )

    if not is_tidy:
        rows = _without_other_rows(rows, header, cells, partial(_place, files, line_of))
        if is_padded and strips:
            rows = rows.with_columns(pl.col(list(cells.values())).str.strip_chars())
    bare_na = pl.col("line").str.contains(f"(^|[{header.separator}])NA([{header.separator}]|$)")
    return Part(
        files,
        rows.select(FILE, *(pl.col(column).alias(name) for name, column in cells.items())),
        header.names,
        untyped=used,
        empty=[file for file in files if file.name in empty],
        separator=header.separator,
        has_bare_na=lambda: '"' in header.text and text.select(bare_na.any()).collect().item(),
        line_of=line_of,
    )


def _place(
    files: Sequence[File], line_of: Callable[..., int | None], location: str, name: str, value: str
) -> str:
    file = next(file for file in files if file.location == location)
    return f"{file.name}: line {line_of(file, name, value or '')}"


def _without_other_rows(
    rows: pl.LazyFrame, header: Header, cells: dict[str, str], place_of: Callable[..., str]
) -> pl.LazyFrame:
    """Drop blank rows and repeated headers, and refuse a row of totals or another file's header."""
    every = [pl.col(str(place)) for place in range(len(header.names))]
    first = pl.coalesce(pl.when(cell.str.contains(r"\S")).then(cell) for cell in every)
    rows = rows.filter(first.is_not_null())
    if not cells:
        return rows
    names = [folded(name) for name in header.names]
    plain = {
        name: pl.col(column).str.strip_chars('\ufeff" \t').str.to_lowercase().fill_null("")
        for name, column in cells.items()
    }
    is_heading = pl.all_horizontal(cell.is_in(names) for cell in plain.values())
    is_heading &= pl.any_horizontal(cell != "" for cell in plain.values())
    is_repeat = pl.all_horizontal(cell == folded(name) for name, cell in plain.items())
    is_total = first.str.contains(f"(?i)^ *{lines.TOTAL} *$")
    some, column = next(iter(cells.items()))
    files = rows.group_by(FILE).agg(
        headings=is_heading.any(),
        reordered=pl.when(is_heading & ~is_repeat).then(column).min(),
        ends_in_total=is_total.last() & (is_total.sum() == 1),
    )
    found = files.sort(FILE).collect()
    for location in found.filter("ends_in_total")[FILE]:
        with open_text(location) as text:
            last = max(
                n for n, line in enumerate(text, 1) if line.strip(f" \t\n{header.separator}")
            )
        raise FileError(
            f"{place_of(location, some, '').rpartition(' ')[0]} {last}, the last, looks like a row "
            "of totals. Remove it, or move it up if it is a prediction."
        )
    if not found["headings"].any() or _could_be_data(rows, header, every, is_heading):
        return rows
    for location, value in found.drop_nulls("reordered").select(FILE, "reordered").rows():
        raise FileError(
            f"{place_of(location, some, value)} is a header with the columns in another order, as "
            "when files were joined end to end. Pass those files one by one."
        )
    return rows.filter(~is_heading)


def _could_be_data(
    rows: pl.LazyFrame, header: Header, every: list[pl.Expr], is_heading: pl.Expr
) -> bool:
    """Whether each cell of the rows that read like a header is a number, or is in other rows too.

    So it is with pandas' default header `0,1`, or the columns `A,B` of multiple-choice answers.
    """
    values = rows.filter(is_heading).select(every).unique().collect().unpivot()["value"]
    words = [word for word in values.fill_null("").unique() if not is_number(word)]
    occurs = (
        pl.any_horizontal(cell.eq_missing(word or None) for cell in every).any() for word in words
    )
    return bool(rows.filter(~is_heading).select(pl.all_horizontal(True, *occurs)).collect().item())
