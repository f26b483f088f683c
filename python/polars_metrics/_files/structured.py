"""Opens one file whose format knows its columns: Parquet, Arrow, JSON or a Delta table."""

import glob
import json
import os
from collections.abc import Collection
from importlib.util import find_spec

import polars as pl

from polars_metrics._backends.arrow import scan_stream_file
from polars_metrics._core.errors import FileError
from polars_metrics._files.parts import FILE, Part, Sought, blamed_on
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch, is_compressed, open_text

_MOST_ARRAY_BYTES = 2**30


def require_extra(file: File, package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise FileError(
            f"{file.name}: reading it needs {package}. Install polars-metrics with its extra "
            f"[{extra}]."
        )


def scan_structured(file: File, sought: Sought, encoding: str, scratch: Scratch) -> Part | None:
    """None for a file with nothing in it."""
    is_json = file.format in ("json", "jsonl")
    with blamed_on(file, encoding):
        if is_json:
            return _scan_json(file, sought, encoding, scratch)
        if file.format == "delta":
            require_extra(file, "deltalake", "delta")
            rows = pl.scan_delta(file.location)
        elif (
            file.format == "ipc" and "://" not in file.location and _starts_with(file, b"\xff" * 4)
        ):
            rows = scan_stream_file(file.location)
        else:
            scan = pl.scan_parquet if file.format == "parquet" else pl.scan_ipc
            rows = scan(file.location, glob=False, hive_partitioning=False)
        return _part(file, rows, list(rows.collect_schema()), sought, ())


def _part(
    file: File,
    rows: pl.LazyFrame,
    columns: list[str],
    sought: Sought,
    texts: Collection[str],
) -> Part:
    used = pl.selectors.by_name(sought.among(columns))
    empty = [] if rows.head(1).select(pl.len()).collect().item() else [file]
    rows = rows.with_columns(pl.lit(file.location).alias(FILE)).select(FILE, used)
    return Part([file], rows, columns, texts, empty)


def _starts_with(file: File, start: bytes) -> bool:
    with open(file.location, "rb") as content:
        return content.read(len(start)) == start


def _scan_json(file: File, sought: Sought, encoding: str, scratch: Scratch) -> Part | None:
    """JSON is slow to parse, so the columns in use are parsed once, into a temporary file."""
    location = file.location
    if encoding != "utf-8" or is_compressed(location) or _starts_with(file, b"\xef\xbb\xbf"):
        location = scratch.as_utf8(location, encoding)
    with open_text(location) as text:
        start = next(filter(str.strip, iter(lambda: text.read(4096), "")), "").lstrip()
    if not start:
        return None
    is_array = start.startswith("[")
    if is_array and os.path.getsize(location) > _MOST_ARRAY_BYTES:
        raise FileError(
            f"{file.name}: a JSON array is read whole, and this one is over the limit of 1 GiB. "
            "Save it as JSON Lines or Parquet."
        )
    try:
        if is_array:
            with open(location, "rb") as content:
                rows = pl.read_json(content, infer_schema_length=None).lazy()
        else:
            rows = pl.scan_ndjson(glob.escape(location), infer_schema_length=None)
        schema = rows.collect_schema()
        if not schema:
            return None
        used = sought.among(schema.names()) or schema.names()[:1]
        with scratch.new_file() as copy:
            rows.select(pl.selectors.by_name(used)).sink_ipc(copy, compression="lz4")
    except pl.exceptions.PolarsError:
        _name_bad_line(file, location, is_array)
        raise
    texts = [name for name in used if schema[name] == pl.String]
    return _part(file, pl.scan_ipc(copy, glob=False), schema.names(), sought, texts)


def _name_bad_line(file: File, location: str, is_array: bool) -> None:
    """Polars' own message has no line number. JSON has no NaN or Infinity, and int refuses both."""
    with open_text(location) as text:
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
                raise FileError(
                    f"{file.name}: line {number} is not one JSON object: {line.strip()[:60]!r}. "
                    "Write one object on each line, with null in place of NaN."
                )
