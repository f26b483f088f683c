"""Writes a result as CSV, JSON or Parquet, and puts files in place atomically."""

import io
import json
import math
import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import FileError

_FORMULA = "^\\s*[-=+@\uff1d\uff0b\uff0d\uff20]|^[\t\r\n]"
_NUMBER = r"\A[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\z"


def _as_text(text: pl.Expr) -> pl.Expr:
    """A leading apostrophe keeps a spreadsheet from running it."""
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text)


def _plain(value: object) -> object:
    """JSON has no infinity or NaN, and null already means undefined."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, dict):
        return {name: _plain(field) for name, field in value.items()}
    return value


def _json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, default=str)


def encoded(result: pl.DataFrame, kind: str) -> bytes:
    if kind == "parquet":
        result.write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()
    if kind == "json":
        records = map(_json, result.iter_rows(named=True))
        return ("[" + ",".join(f"\n{record}" for record in records) + "\n]\n").encode()
    names = pl.DataFrame({"name": result.columns}).select(_as_text(pl.col("name"))).to_series()
    columns = []
    for name, series in zip(names, result, strict=True):
        if series.dtype.is_nested():
            series = pl.Series([_json(value) for value in series.to_list()], dtype=pl.String)
        if is_text(series.dtype):
            series = series.cast(pl.String).to_frame("x").select(_as_text(pl.col("x"))).to_series()
        columns.append(series.alias(name))
    return pl.DataFrame(columns).write_csv().encode()


def check_target(output: str, inputs: Iterable[Path]) -> None:
    target = Path(output)
    if target.is_dir() or not target.parent.is_dir():
        raise FileError(f"{output}: --output must name a file in a folder that exists.")
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise FileError(f"{output}: it is also an input. Choose another --output.")


def write(content: bytes, output: str | None) -> None:
    # That name leads to any file that the shell appends to, which must not be replaced.
    if output is None or output == "/dev/stdout":
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    try:
        if Path(output).exists() and not Path(output).is_file():  # A pipe or a device.
            Path(output).write_bytes(content)
        else:
            _replace(Path(output).resolve(), content)
    except OSError as error:
        raise FileError(
            f"{output}: it cannot be written ({error.strerror}). Choose another --output."
        ) from None


def _replace(target: Path, content: bytes) -> None:
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
