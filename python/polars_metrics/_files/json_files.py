"""Reads JSON Lines and JSON arrays.

JSON is slow to parse, so only its distinct lines are parsed, or else the columns in use are parsed
once, into a temporary file.
"""

import glob
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.distinct import count_lines
from polars_metrics._files.parts import FILE, LINE, REPEATS, Part, Sought, blamed_on, column
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch, compression_of, has_bare_returns, open_text

Schema = Mapping[str, pl.DataType]
_MOST_ARRAY_BYTES = 2**30
_EXACT_FLOATS = 2.0**53


def scan_json(
    files: Sequence[File], sought: Sought, encoding: str, scratch: Scratch
) -> Iterator[Part]:
    """A file with nothing in it is in no part."""
    layouts: dict[tuple[tuple[str, pl.DataType], ...], list[File]] = defaultdict(list)
    for file in files:
        with blamed_on(file, encoding):
            file, start = _opened(file, encoding, scratch)
        schema: Schema = {}
        if start == "{":
            with suppress(pl.exceptions.PolarsError):
                schema = pl.scan_ndjson(glob.escape(file.location)).collect_schema()
        if schema:
            layouts[tuple(schema.items())].append(file)
        elif start:
            yield from _read_alone(file, sought, scratch, is_array=start == "[")
    for layout, group in layouts.items():
        try:
            part = _read_together(group, dict(layout), sought, scratch)
        except pl.exceptions.PolarsError:
            part = None  # Later lines differ from the first, or one is broken.
        if part is not None:
            yield part
        else:
            for file in group:
                yield from _read_alone(file, sought, scratch, is_array=False)


def _opened(file: File, encoding: str, scratch: Scratch) -> tuple[File, str]:
    """The file as plain UTF-8, and its first character that is not a space."""
    with open_text(file.location, encoding) as text:
        start = next(filter(str.strip, iter(lambda: text.read(4096), "")), "").lstrip()[:1]
        if start == "{":
            text.readline()
        is_plain = not (
            encoding != "utf-8" or compression_of(file.location) or has_bare_returns(text)
        )
    with open(file.location, "rb") as content:
        if is_plain and content.read(3) != b"\xef\xbb\xbf":
            return file, start
    return file._replace(location=scratch.as_utf8(file.location, encoding)), start


def _read_together(
    files: Sequence[File], first: Schema, sought: Sought, scratch: Scratch
) -> Part | None:
    """By the dtypes of the `first` lines. Polars raises if a later value does not fit them."""
    _refuse_one_object(files[0], first, sought)
    used = sought.among(list(first))
    if not used or not all(_is_enforced(first[name]) for name in used):
        return None
    # A column that only later lines have does not fit the dtype Null.
    schema = dict.fromkeys(sought.names, pl.Null()) | {name: first[name] for name in used}
    locations = [file.location for file in files]
    if (counted := count_lines(files)) is None:
        rows = pl.scan_ndjson(
            [*map(glob.escape, locations)], schema=schema, include_file_paths=FILE
        )
        rows = scratch.copy_of(rows)
        return None if _rounded(rows) else _part(files, rows, list(first), used)
    counted = counted.filter(pl.col(LINE).str.contains(r"[^ \t\r]"))
    counted = counted.hstack(pl.read_ndjson("\n".join(counted[LINE]).encode(), schema=schema))
    if _rounded(counted.lazy()):
        return None
    lines = pl.scan_lines(locations, name=LINE, glob=False, include_file_paths=FILE)
    values = counted.unique(LINE).drop(FILE, REPEATS).lazy()
    rows = lines.join(values, on=LINE, maintain_order="left")
    return replace(_part(files, rows, list(first), used), counted=counted.lazy())


def _is_enforced(dtype: object) -> bool:
    """Polars silently drops a field that a struct lacks, and an item in a list of nulls."""
    if isinstance(dtype, pl.List):
        return dtype.inner != pl.Null and _is_enforced(dtype.inner)
    return not isinstance(dtype, pl.Struct)


def _read_alone(file: File, sought: Sought, scratch: Scratch, *, is_array: bool) -> Iterator[Part]:
    """By the dtypes of all its values. Those that no one dtype holds exactly are read as text."""
    if is_array and os.path.getsize(file.location) > _MOST_ARRAY_BYTES:
        raise FileError(
            f"{file.name}: a JSON array is read whole, and this one is over the limit of 1 GiB. "
            "Save it as JSON Lines or Parquet."
        )

    def scan(schema: Schema | None) -> pl.LazyFrame:
        if not is_array:
            path = glob.escape(file.location)
            return pl.scan_ndjson(path, schema=schema, infer_schema_length=None)
        with open(file.location, "rb") as content:
            return pl.read_json(content, schema=schema, infer_schema_length=None).lazy()

    with blamed_on(file):
        try:
            rows = scan(None)
            if not (found := rows.collect_schema()):
                return
            used = sought.among(found.names())
            kept = used or found.names()[:1]
            try:
                rows = scratch.copy_of(rows.select(pl.selectors.by_name(kept)))
                inexact = _rounded(rows)
            except pl.exceptions.ComputeError:  # As for true beside 1.
                inexact = [name for name in kept if not found[name].is_nested()]
            if inexact:
                schema = {n: _as_text(found[n]) if n in inexact else found[n] for n in kept}
                rows = scratch.copy_of(scan(schema))
        except pl.exceptions.PolarsError:
            _name_fault(file, is_array)
            raise
    yield _part([file], rows.with_columns(pl.lit(file.location).alias(FILE)), found.names(), used)


def _part(files: Sequence[File], rows: pl.LazyFrame, columns: list[str], used: list[str]) -> Part:
    schema = rows.collect_schema()
    texts = [name for name in used if schema[name] == pl.String]
    return Part(files, rows.select(FILE, pl.selectors.by_name(used)), columns, texts)


def _rounded(rows: pl.LazyFrame) -> list[str]:
    """The columns with a float so large that it may be an integer which lost its last digits."""

    def has_large(values: pl.Expr, dtype: object) -> pl.Expr:
        if isinstance(dtype, pl.List):
            return has_large(values.explode(), dtype.inner)
        if isinstance(dtype, pl.Struct):
            fields = (has_large(values.struct[n], f.dtype) for n, f in enumerate(dtype.fields))
            return pl.any_horizontal(False, *fields)
        if dtype == pl.Float64:
            return values.abs().is_between(_EXACT_FLOATS, 2.0**127).any()
        return pl.lit(False)

    schema = rows.collect_schema()
    found = rows.select(has_large(column(n), dtype).alias(n) for n, dtype in schema.items())
    return [series.name for series in found.collect() if series.item()]


def _as_text(dtype: Any) -> pl.DataType:
    """The same dtype, with text in place of every plain value."""
    if isinstance(dtype, pl.List):
        return pl.List(_as_text(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _as_text(field.dtype) for field in dtype.fields})
    return pl.String()


def _refuse_one_object(file: File, schema: Schema, sought: Sought) -> None:
    """One line that holds the whole table would be one row, without the columns that are sought."""
    if not sought.among(list(schema)) and any(dtype.is_nested() for dtype in schema.values()):
        with open_text(file.location) as text:
            if len(list(islice(filter(str.strip, text), 2))) == 1:
                raise _one_object(file)


def _one_object(file: File) -> FileError:
    return FileError(
        f"{file.name}: it is one JSON object, such as one that is keyed by id or that wraps the "
        "rows. Save an object for each row, as jq -c '.[]' does for one that is keyed by id."
    )


def _name_fault(file: File, is_array: bool) -> None:
    """Polars' own message has no line number. JSON has no NaN or Infinity, and int refuses both."""
    with open_text(file.location) as text:
        for number, line in enumerate([text.read()] if is_array else text, 1):
            try:
                value = json.loads(line, parse_constant=int) if line.strip() else {}
            except ValueError as error:
                value, number = None, getattr(error, "lineno", 1) if is_array else number
            if is_array and not (isinstance(value, list) and all(type(v) is dict for v in value)):
                raise FileError(
                    f"{file.name}: it is not one JSON array of objects (from line {number}). "
                    "Write an object for each row, with null in place of NaN."
                )
            if not is_array and not isinstance(value, dict):
                if number == 1:
                    _name_layout(file, line + text.read(_MOST_ARRAY_BYTES))
                raise FileError(
                    f"{file.name}: line {number} is not one JSON object: {line.strip()[:60]!r}. "
                    "Write one object on each line, with null in place of NaN."
                )


def _name_layout(file: File, text: str) -> None:
    """The JSON may be sound, and only not laid out as an object on each line."""
    try:
        first, end = json.JSONDecoder(parse_constant=int).raw_decode(text.strip())
    except ValueError:
        return
    if isinstance(first, dict) and end == len(text.strip()):
        raise _one_object(file)
    if isinstance(first, dict):
        raise FileError(
            f"{file.name}: its objects are not each on a line of their own. Lay them out so, as "
            "jq -c . does, or save them as one array."
        )
