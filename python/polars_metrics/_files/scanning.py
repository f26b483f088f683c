"""Opens one file as a lazy frame of the columns in use."""

import gzip
import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import polars as pl

from polars_metrics._errors import FileError, MetricsError
from polars_metrics._files.delimited import LINE, Delimited
from polars_metrics._files.paths import File
from polars_metrics._sources.local import Wanted, scan_stream_file


@dataclass(frozen=True, eq=False)
class Part:
    """One file's rows."""

    path: Path
    rows: pl.LazyFrame
    untyped: Collection[str]
    """Columns of text that may stand for numbers or Booleans."""
    delimiter: str | None = None

    def where(self, condition: pl.Expr, name: str) -> str:
        """The first value that meets a condition, and its place."""
        found = self.rows.filter(condition).head(1).collect().row(0, named=True)
        line = f", line {found[LINE]}" if LINE in found else ""
        return f"{self.path}{line}: column {name!r} holds {found[name][:60]!r}"


@contextmanager
def blamed_on(file: File, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        byte = error.object[error.start] if isinstance(error, UnicodeDecodeError) else 0
        raise FileError(
            f"{file.path}: it is not {encoding.upper()} text (byte {byte:#04x}). Name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
        ) from None
    except (MetricsError, pl.exceptions.ColumnNotFoundError) as error:
        raise FileError(f"{file.path}: {error}") from None
    except (pl.exceptions.PolarsError, OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise FileError(
            f"{file.path}: it cannot be read as {file.format} ({cause[:200]}). "
            "Check that it is whole, or name its format with --input-format."
        ) from None


def scan_file(
    file: File, wanted: Wanted, encoding: str, scratch: Path, report: Callable[[int], None]
) -> Part | None:
    """None for a file with nothing in it. Text is parsed once, into the folder `scratch`."""
    with blamed_on(file, encoding):
        if file.format == "csv":
            return _scan_delimited(file, wanted, encoding, scratch, report)
        if file.format == "jsonl":
            rows = _scan_json_lines(file, encoding, scratch)
        elif file.format == "ipc" and _is_stream(file.path):
            rows = scan_stream_file(file.path)
        else:
            scan = pl.scan_parquet if file.format == "parquet" else pl.scan_ipc
            rows = scan(file.path.absolute(), glob=False, hive_partitioning=False)
        if rows is None:
            return None
        own = rows.collect_schema()
        names, from_folders = _columns(file, list(own), wanted)
        rows = rows.with_columns(from_folders)
        texts = [
            n for n in names if n not in own or (file.format == "jsonl" and own[n] == pl.String)
        ]
        return Part(file.path, rows.select(pl.selectors.by_name(names)), texts)


def _is_stream(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\xff" * 4


def _columns(file: File, own: list[str], wanted: Wanted) -> tuple[list[str], list[pl.Expr]]:
    """The names to read, and the values of those that only the file's folders give."""
    partitions = {name: value for name, value in file.partitions.items() if name not in own}
    names = wanted.among([*own, *partitions])
    return names, [pl.lit(partitions[n], pl.String).alias(n) for n in names if n in partitions]


def _open(path: Path, encoding: str) -> IO[str]:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=codec)
    return path.open(encoding=codec)


def _scan_json_lines(file: File, encoding: str, scratch: Path) -> pl.LazyFrame | None:
    scratch.mkdir()
    copy = scratch / "rows.jsonl"
    with _open(file.path, encoding) as text, copy.open("w", encoding="utf-8") as target:
        shutil.copyfileobj(text, target)
    with copy.open("rb") as lines:
        if not any(line.strip() for line in lines):
            return None
    try:
        rows = pl.scan_ndjson(copy, infer_schema_length=None)
        rows.sink_parquet(scratch / "rows.parquet", compression="lz4")
    except pl.exceptions.PolarsError:
        _name_bad_line(copy)
        raise
    copy.unlink()
    return pl.scan_parquet(scratch / "rows.parquet", hive_partitioning=False)


def _name_bad_line(path: Path) -> None:
    """Polars' own message has no line number."""
    with path.open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            try:
                # JSON has no NaN or Infinity, and int refuses both.
                sound = not line.strip() or isinstance(json.loads(line, parse_constant=int), dict)
            except ValueError:
                sound = False
            if not sound:
                raise FileError(
                    f"line {number} is not one JSON object: {line.strip()[:60]!r}. "
                    "Write one object on each line, with null in place of NaN."
                )


def _scan_delimited(
    file: File, wanted: Wanted, encoding: str, scratch: Path, report: Callable[[int], None]
) -> Part | None:
    with _open(file.path, encoding) as text:
        table = Delimited(text, [*wanted.named, *(wanted.optional or ())])
        own = table.header.names
        if not own:
            return None
        if any("\0" in name for name in own):
            raise UnicodeError
        names, from_folders = _columns(file, own, wanted)
        inside = [name for name in names if name in own]
        scratch.mkdir()
        empty = pl.DataFrame(schema={LINE: pl.Int64} | dict.fromkeys(inside, pl.String))
        paths: list[Path] = []
        count = 0
        for chunk in table.chunks(inside):
            paths.append(scratch / f"{len(paths)}.parquet")
            chunk.write_parquet(paths[-1], compression="lz4")
            report(count := count + len(chunk))
    rows = pl.scan_parquet(paths, hive_partitioning=False) if paths else empty.lazy()
    return Part(file.path, rows.with_columns(from_folders), names, table.header.delimiter)
