"""Scans the formats that know their columns: Parquet, Arrow and Delta tables."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from urllib.parse import quote

import polars as pl

from polars_metrics._backends.arrow import scan_stream_file
from polars_metrics._core.errors import FileError
from polars_metrics._files.parts import FILE, Part, Sought, blamed_on
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch


def require_extra(file: File, package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise FileError(
            f"{file.name}: reading it needs {package}. Install polars-metrics with its extra "
            f"[{extra}]."
        )


def scan_structured(files: Sequence[File], sought: Sought, scratch: Scratch) -> Iterator[Part]:
    """Parquet files of one schema are one scan."""
    layouts: dict[str, list[tuple[File, pl.LazyFrame]]] = defaultdict(list)
    for file in files:
        with blamed_on(file):
            rows = _scan(file, scratch)
            schema = rows.collect_schema()
        layouts[repr(schema) if file.format == "parquet" else file.name].append((file, rows))
    for (file, rows), *others in layouts.values():
        group, columns = [file, *(other for other, _ in others)], rows.collect_schema().names()
        with blamed_on(file):
            if others:
                locations = [other.location for other in group]
                rows = pl.scan_parquet(
                    locations, glob=False, hive_partitioning=False, include_file_paths=FILE
                )
                filled = rows.select(FILE).unique()
            else:
                rows = rows.with_columns(pl.lit(file.location).alias(FILE))
                filled = rows.select(FILE).head(1)
            found = set(filled.collect().to_series())
        rows = rows.select(FILE, pl.selectors.by_name(sought.among(columns)))
        yield Part(group, rows, columns, empty=[f for f in group if f.location not in found])


def _scan(file: File, scratch: Scratch) -> pl.LazyFrame:
    if file.format == "delta":
        return _scan_delta(file, scratch)
    if file.format == "ipc" and "://" not in file.location:
        with open(file.location, "rb") as content:
            if content.read(4) == b"\xff" * 4:
                return scan_stream_file(file.location)
    scan = pl.scan_parquet if file.format == "parquet" else pl.scan_ipc
    return scan(file.location, glob=False, hive_partitioning=False)


def _scan_delta(file: File, scratch: Scratch) -> pl.LazyFrame:
    """Polars 2.2 ignores deletion vectors under a path with a space or an accent in it."""
    require_extra(file, "deltalake", "delta")
    path = file.location if "://" in file.location else os.path.realpath(file.location)
    if quote(path, safe="/:=") != path:
        from deltalake import DeltaTable, QueryBuilder

        table = DeltaTable(file.location)
        if "deletionVectors" in (table.protocol().reader_features or ()):
            live = QueryBuilder().register("live", table).execute("SELECT * FROM live")
            return scratch.copy_of(pl.scan_arrow_c_stream(live))
    return pl.scan_delta(file.location)
