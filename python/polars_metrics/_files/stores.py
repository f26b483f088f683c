"""Addresses such as `s3://bucket/logs/*.parquet`. Polars reaches them, with its own credentials."""

import glob
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.scratch import Scratch

_FAILURES = (pl.exceptions.PolarsError, OSError)


def objects(pattern: str, kind: str) -> list[str]:
    """The addresses that match, leaving out objects without rows."""
    if kind == "xlsx":
        raise FileError(f"{pattern}: a workbook is read from disk only. Download it first.")
    scan: Callable[..., pl.LazyFrame]
    scan = pl.scan_lines if kind not in ("parquet", "ipc") else getattr(pl, f"scan_{kind}")
    loose: dict[str, Any]
    loose = {"extra_columns": "ignore", "missing_columns": "insert"} if kind == "parquet" else {}
    try:
        names = scan(pattern, include_file_paths="\1", **loose).select("\1").unique().collect()
    except _FAILURES as error:
        cause = str(error).partition("\n")[0][:300]
        raise FileError(
            f"{pattern}: it cannot be read as {kind} ({cause}). Check the address and the "
            "credentials, or name its format with --input-format."
        ) from None
    return sorted(names.to_series())


def fetched(address: str, scratch: Scratch) -> str:
    """Text is read several times, so it is fetched once."""
    with scratch.new_file() as path:
        lines = pl.scan_lines(address, glob=False)
        lines.sink_csv(path, include_header=False, quote_style="never")
    return path


def delta_table_around(address: str) -> str | None:
    """The Delta table that an address is, or lies in."""
    scheme, _, path = address.partition("://")
    folder = f"{scheme}:/"
    for part in path.split("/") if scheme not in ("http", "https") else ():
        if glob.has_magic(part):
            break
        folder += f"/{part}"
        with suppress(*_FAILURES):
            if len(pl.scan_lines(f"{folder}/_delta_log/*.json").head(1).collect()):
                return folder
    return None
