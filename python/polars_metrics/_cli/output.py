"""Writes a result as CSV, JSON or Parquet, and puts files in place atomically."""

import glob
import io
import json
import math
import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

import polars as pl

from polars_metrics._cli.command import Command
from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import FileError, OptionError
from polars_metrics._core.files import write_atomically
from polars_metrics._files.apostrophes import with_apostrophe
from polars_metrics._files.paths import File, format_by_ending, is_hidden

_ENDINGS = {"csv": "csv", "json": "json", "parquet": "parquet", "md": "markdown"}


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
    names = pl.select(with_apostrophe(pl.lit(pl.Series(result.columns)))).to_series()
    columns = []
    for name, series in zip(names, result, strict=True):
        if series.dtype.is_nested():
            series = pl.Series([_json(value) for value in series.to_list()], dtype=pl.String)
        if is_text(series.dtype):
            series = pl.select(with_apostrophe(pl.lit(series.cast(pl.String)))).to_series()
        columns.append(series.alias(name))
    return pl.DataFrame(columns).write_csv().encode()


def format_of(command: Command) -> str:
    output = command.output
    ending = Path(output or "").suffix.lower().removeprefix(".")
    if command.name == "report":
        if output is None or ending not in ("", "html", "htm"):
            raise OptionError("the report is HTML. Name an --output that ends in .html.")
        return "html"
    kind = command.format or _ENDINGS.get(ending)
    if kind is None and ending not in ("", "txt"):
        raise OptionError(f"{output}: its ending names no output format. Pass --format.")
    if kind == "parquet" and output is None:
        raise OptionError("--format parquet needs --output.")
    return kind or "table"


def check_target(command: Command, files: Iterable[File]) -> None:
    """The output must be no input, now or when the same command runs again."""
    if (output := command.output) is None:
        return
    target = Path(output)
    if target.is_dir() or not target.parent.is_dir():
        raise FileError(f"{output}: --output must name a file in a folder that exists.")
    if target.exists() and any(os.path.exists(f.name) and target.samefile(f.name) for f in files):
        raise FileError(f"{output}: it is also an input. Choose another --output.")
    is_data = command.input_format or format_by_ending(target.name) or not target.suffix
    for given in filter(None, [*command.inputs, command.truth_from]) if is_data else ():
        if _would_find(given, target.parent.resolve() / target.name):
            raise FileError(
                f"{output}: it would be read as a part of the input {given} from then on. Choose "
                "an --output elsewhere, or a name that starts with _."
            )


def _would_find(given: str, target: Path) -> bool:
    """Whether a folder or a glob takes in a file that is not there yet."""
    pattern = Path(glob.escape(given) if os.path.exists(given) else given)
    matches, folders = (
        {Path(match).resolve() for match in glob.glob(each, recursive=True)}
        for each in (str(pattern), f"{pattern.parent}{os.sep}")
    )
    if target.parent in folders and fnmatch(target.name, pattern.name):
        matches.add(target.parent)
    visible = takewhile(lambda path: not is_hidden(path.name), (target, *target.parents))
    return any(path.parent in matches for path in visible)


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
            write_atomically(Path(output), content)
    except OSError as error:
        raise FileError(
            f"{output}: it cannot be written ({error.strerror}). Choose another --output."
        ) from None
