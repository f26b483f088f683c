"""Scans CSV and TSV files with Polars, every cell as text. Files of one layout are one scan."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files import lines
from polars_metrics._files.distinct import count_lines
from polars_metrics._files.header import (
    MOST_TITLE_LINES,
    Header,
    find_header,
    folded,
    given_header,
    is_number,
    refuse_annotations,
)
from polars_metrics._files.parts import FILE, LINE, LineOf, Part, Reading, Sought, blamed_on
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch, compression_of, has_bare_returns, open_text

_WIDEST_PATTERN = 100
"""A pattern for more columns than this is slower than surveying the lines."""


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
                is_cut, is_plain = len(top) == MOST_TITLE_LINES, not has_bare_returns(text)
            if not any(map(str.strip, top)) and not is_cut:
                continue
            if reading.encoding != "utf-8" or compression_of(file.location) or not is_plain:
                file = file._replace(location=scratch.as_utf8(file.location, reading.encoding))
            if reading.header:
                header = given_header(reading.header, top, file.name)
            else:
                header = known.get(top[0]) or find_header(top, sought.names, file.name)
                refuse_annotations(top, header, file.name)
        if is_shared := header.end <= 1 and not header.has_row_names:
            known[top[0]] = header
        layouts[header, "" if is_shared else file.name].append(file)
        # Among lists of labels, an empty cell is an empty list.
        blank = " \n" if reading.label_separator else f' \t\n"{header.separator}'
        if not is_cut and not "".join(top[header.end :]).strip(blank):
            empty.add(file.name)
    for (header, _), group in layouts.items():
        part = _scan(group, header, sought.among(header.names), reading, scratch)
        yield replace(part, empty=[file for file in part.files if file.name in empty])


def _parsed(source: list[str] | bytes, header: Header, skipped: int) -> pl.LazyFrame:
    """Every cell as text, in columns that are named by their place."""
    return pl.scan_csv(
        source,
        has_header=False,
        separator=header.separator,
        skip_lines=skipped,
        schema={str(place): pl.String for place in range(len(header.names))},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
        include_file_paths=FILE,
    )


def _scan(
    files: list[File], header: Header, used: list[str], reading: Reading, scratch: Scratch
) -> Part:
    cells = {name: str(header.names.index(name)) for name in used}
    named = [pl.col(place).alias(name) for name, place in cells.items()]
    sources = {file.name: file.location for file in files}
    text = pl.scan_lines([*sources.values()], name=LINE, glob=False, include_file_paths=FILE)
    # Only files whose header is their first line share a scan.
    text, headers = (
        (text, header.end * len(files)) if len(files) > 1 else (text.slice(header.end), 0)
    )

    def line_of(file: File, name: str, value: str) -> int | None:
        if name not in cells:
            return None
        place, found = int(cells[name]), lines.records(sources[file.name], header, strip=True)
        return next(
            (n for n, row, _ in found if value.strip() in map(str.strip, row[place:][:1])), None
        )

    distinct, counted, untidy, blank = count_lines(files, header.end), None, 1, 0
    if used and len(header.names) <= _WIDEST_PATTERN:
        with suppress(pl.exceptions.ComputeError):  # The slow reading says what is wrong.
            checked, expected = (text, headers) if distinct is None else (distinct.lazy(), 0)
            if untidy := lines.count_untidy(checked, header, used) - expected:
                untidy -= (blank := lines.count(checked, pl.col(LINE) == ""))
    rows = _parsed([*sources.values()], header, header.end)
    if not untidy:
        rows = rows.filter(_first_value(header).is_not_null()) if blank else rows
        if distinct is not None and len(distinct := distinct.filter(pl.col(LINE) != "")):
            values = _parsed("\n".join(["header", *distinct[LINE]]).encode(), header, 1).select(
                named
            )
            counted = distinct.hstack(values.collect()).lazy()
    elif used or files[0].constants:  # Otherwise the lack of every column is the fault to report.
        files, rows = _scan_untidy(files, text, header, cells, reading, scratch, line_of)
    bare_na = pl.col(LINE).str.contains(f"(^|[{header.separator}])NA([{header.separator}]|$)")
    return Part(
        files,
        rows.select(FILE, *named),
        header.names,
        untyped=used,
        counted=counted,
        separator=header.separator,
        has_bare_na=lambda: '"' in header.text and lines.count(text, bare_na) > 0,
        line_of=line_of,
    )


def _first_value(header: Header) -> pl.Expr:
    cells = (pl.col(str(place)) for place in range(len(header.names)))
    return pl.coalesce(pl.when(cell.str.contains(r"\S")).then(cell) for cell in cells)


def _scan_untidy(
    files: list[File],
    text: pl.LazyFrame,
    header: Header,
    cells: dict[str, str],
    reading: Reading,
    scratch: Scratch,
    line_of: LineOf,
) -> tuple[list[File], pl.LazyFrame]:
    """The files, with a mended copy in place of any that needs one, and their rows."""
    # Labels that are to be taken as written keep their spaces, unless the header has some too.
    strips = not reading.text_labels or any(
        c != c.strip() for c in header.text.rstrip("\n").split(header.separator)
    )
    keeps_last = reading.label_separator is not None
    try:
        found = lines.survey(text, header, keeps_last=keeps_last)
        broken, keeping = ({*found.filter(flag)[FILE]} for flag in ("broken", "keeps"))
        is_padded = bool(broken) or found["padded"].any()
    except pl.exceptions.ComputeError:  # The slow reading says what is wrong, and in which file.
        broken, keeping, is_padded = {file.location for file in files}, set(), True
    originals, files = files, list(files)
    for place, file in enumerate(originals):
        if file.location in broken:
            with blamed_on(file):
                copy = lines.mended(file, header, scratch, strip=strips, keeps_last=keeps_last)
            files[place] = file._replace(location=copy)
            keeping.add(copy)
    rows = _parsed([file.location for file in files], header, header.end)
    has_value = _first_value(header).is_not_null()
    filled = rows.filter(has_value)
    rows = rows.filter(has_value | pl.col(FILE).is_in(list(keeping))) if keeping else filled
    if cells:
        by_location = {new.location: old for new, old in zip(files, originals, strict=True)}
        rows = rows.filter(~_repeated_headers(filled, header, cells, by_location, line_of))
    if is_padded and strips:
        rows = rows.with_columns(pl.col(list(cells.values())).str.strip_chars())
    return files, rows


def _repeated_headers(
    rows: pl.LazyFrame,
    header: Header,
    cells: dict[str, str],
    files: Mapping[str, File],
    line_of: LineOf,
) -> pl.Expr:
    """Which rows repeat the header. A row of totals, or another file's header, is refused."""
    names = [folded(name) for name in header.names]
    plain = {
        name: pl.col(column).str.strip_chars('\ufeff" \t').str.to_lowercase().fill_null("")
        for name, column in cells.items()
    }
    is_heading = pl.all_horizontal(cell.is_in(names) for cell in plain.values())
    is_heading &= pl.any_horizontal(cell != "" for cell in plain.values())
    is_repeat = pl.all_horizontal(cell == folded(name) for name, cell in plain.items())
    is_total = _first_value(header).str.contains(f"(?i)^ *{lines.TOTAL} *$")
    some, column = next(iter(cells.items()))
    summary = rows.group_by(FILE).agg(
        headings=is_heading.any(),
        reordered=pl.when(is_heading & ~is_repeat).then(column).min(),
        ends_in_total=is_total.last() & (is_total.sum() == 1),
    )
    found = summary.sort(FILE).collect()
    for file in map(files.__getitem__, found.filter("ends_in_total")[FILE]):
        records = lines.records(file.location, header, strip=True)
        last = max(number for number, row, _ in records if any(map(str.strip, row)))
        raise FileError(
            f"{file.name}: line {last}, the last, looks like a row of totals. Remove it, or move "
            "it up if it is a prediction."
        )
    if not found["headings"].any() or _could_be_data(rows, header, is_heading):
        return pl.lit(False)
    for location, value in found.drop_nulls("reordered").select(FILE, "reordered").rows():
        raise FileError(
            f"{files[location].name}: line {line_of(files[location], some, value)} is a header "
            "with the columns in another order, as when files were joined end to end. Pass those "
            "files one by one."
        )
    return is_heading


def _could_be_data(rows: pl.LazyFrame, header: Header, is_heading: pl.Expr) -> bool:
    """Whether each cell of the rows that read like a header is a number, or is in other rows too.

    So it is with pandas' default header `0,1`, or the columns `A,B` of multiple-choice answers.
    """
    every = [pl.col(str(place)) for place in range(len(header.names))]
    values = rows.filter(is_heading).select(every).unique().collect().unpivot()["value"]
    words = [word for word in values.fill_null("").unique() if not is_number(word)]
    occurs = (
        pl.any_horizontal(cell.eq_missing(word or None) for cell in every).any() for word in words
    )
    return bool(rows.filter(~is_heading).select(pl.all_horizontal(True, *occurs)).collect().item())
