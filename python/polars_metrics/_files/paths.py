"""Turns files, globs and folders into a list of files, each with its format and partitions."""

import fnmatch
import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from polars_metrics._core.errors import FileError
from polars_metrics._files import stores
from polars_metrics._files.scratch import Scratch, compression_of

FORMATS = {
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".ipc", ".feather"),
    "csv": (".csv", ".tsv", ".tab", ".txt"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "xlsx": (".xlsx",),
    "delta": (),
}
_TEXT = ("csv", "jsonl", "json")
_FIRST_BYTES = {
    "parquet": (b"PAR1",),
    "ipc": (b"ARROW1", b"\xff" * 4),
    "xlsx": (b"PK\3\4",),
    "json": (b"[", b"{"),
}
_TABLES = {
    "Delta table": "_delta_log/*",
    "Hudi table": ".hoodie/*",
    "Iceberg table": "metadata/*.metadata.json*",
    "Spark streaming sink": "_spark_metadata/*",
}
"""Folders whose files also hold rows that were deleted or never committed, and their marks."""
_DELTA = "Delta table"
_DOCUMENTATION = re.compile(r"(?i).*\.(md|html?|pdf|png|jpe?g|svg)|(readme|license)(\.txt|\.rst)?")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    name: str
    """As the user knows it."""
    location: str
    """Where to read it, which may be a temporary copy."""
    format: str
    constants: tuple[tuple[str, str | None], ...] = ()
    """The columns in use that come from its path, with their values."""

    @property
    def stem(self) -> str:
        """The name without its folder and ending: `v1.2` for `runs/v1.2.csv.gz`."""
        path = Path(os.path.abspath(self.name))
        if self.format == "delta" or not format_by_ending(path.name):
            return path.name
        return Path(path.stem).stem if compression_of(path.name) else path.stem

    @property
    def partitions(self) -> dict[str, str | None]:
        """The keys in folder names such as `day=2026-03-02`, as text."""
        folders = os.path.dirname(self.name).replace(os.sep, "/").split("/")
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def find_files(
    inputs: Sequence[str], forced: str | None, scratch: Scratch, note: Callable[[str], None]
) -> list[File]:
    """A file that several inputs match is read once."""
    found: dict[str, File] = {}
    table_at = cache(_table_at)
    for given in inputs:
        if "://" in given:
            files = _in_store(given.rstrip("/"), forced, scratch, note)
        elif given == "-" or Path(given).is_fifo():
            files = [_piped(given, forced, scratch)]
        else:
            files = list(_on_disk(given, forced, note, table_at))
        if not files:
            raise FileError(f"{given}: it holds no data files. Check the path, or --input-format.")
        found |= {f.name if "://" in f.name else os.path.realpath(f.name): f for f in files}
    return list(found.values())


def format_by_ending(name: str) -> str | None:
    """The format that a file's ending stands for."""
    plain = os.path.splitext(name)[0] if compression_of(name) else name
    for kind, endings in FORMATS.items():
        if (plain if kind in _TEXT else name).lower().endswith(endings):
            return kind
    return None


def _format_to_read(
    name: str, given: str, forced: str | None, note: Callable[[str], None]
) -> str | None:
    """None for a folder's documents and pictures. Any other file may hold rows."""
    if _DOCUMENTATION.fullmatch(os.path.basename(name)) and Path(name) != Path(given):
        note(f"{name} was not read: it is a document or a picture.")
        return None
    if kind := forced or format_by_ending(name):
        return kind
    mend = f"Say which of {', '.join(FORMATS)} it is with --input-format."
    if Path(name) != Path(given):
        mend += " If it holds no rows, leave it out with a pattern such as 'folder/**/*.csv'."
    raise FileError(f"{name}: its ending names no format that can be read. {mend}")


def _natural(path: object) -> list[str | int]:
    """A sort key by which `part-2` comes before `part-10`."""
    pieces = re.split("([0-9]+)", str(path))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def is_hidden(name: str) -> bool:
    """Markers such as `_SUCCESS`, unfinished work such as `_temporary`, and Excel's lock files."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _is_hidden_match(match: str, pattern: str) -> bool:
    """Whether a wildcard matched a hidden name. One that the user typed out is read."""
    typed = Path(pattern).parts
    parts = Path(match).parts
    if Path(pattern).name.startswith("_") and fnmatch.fnmatch(parts[-1], Path(pattern).name):
        parts = parts[:-1]
    return any(is_hidden(part) and part not in typed for part in parts)


def _table_at(folder: Path) -> str | None:
    return next((kind for kind, mark in _TABLES.items() if any(folder.glob(mark))), None)


def _inside_a_table(given: object, table: object, kind: str) -> FileError:
    mend = "Export its rows to Parquet."
    if kind == _DELTA:
        mend = f"Name the table itself, {table}, and choose its rows with --where."
    return FileError(
        f"{given}: the files of this {kind} include rows that were deleted or never committed. "
        f"{mend}"
    )


def _on_disk(
    given: str,
    forced: str | None,
    note: Callable[[str], None],
    table_at: Callable[[Path], str | None],
) -> Iterator[File]:
    def walk(path: Path) -> Iterator[File]:
        if not path.is_dir():
            if kind := _format_to_read(str(path), given, forced, note):
                yield File(str(path), os.path.abspath(path), kind)
        elif (table := table_at(path)) == _DELTA:
            yield File(str(path), os.path.abspath(path), "delta")
        elif table:
            raise _inside_a_table(path, path, table)
        else:
            for child in sorted(path.iterdir(), key=_natural):
                yield from () if is_hidden(child.name) else walk(child)

    matches = [given] if os.path.exists(given) else glob.glob(given, recursive=True)
    matches.sort(key=_natural)
    if not matches:
        raise FileError(f"{given}: no such file or folder. Check the path.")
    for match in (Path(match) for match in matches if not _is_hidden_match(match, given)):
        for folder in match.resolve().parents:
            if table := table_at(folder):
                raise _inside_a_table(given, folder, table)
        yield from walk(match)


def _piped(given: str, forced: str | None, scratch: Scratch) -> File:
    """A pipe gives its bytes once, and they are read several times."""
    with scratch.new_file() as path, open(path, "w+b") as copy:
        if given == "-":
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(given, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        start = copy.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    name = "standard input" if given == "-" else given
    if start.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
        raise FileError(
            f"{name}: it is compressed. Pipe it through gunzip or unzstd, or name the file itself."
        )
    shown = next((kind for kind, marks in _FIRST_BYTES.items() if start.startswith(marks)), "csv")
    return File(name, path, forced or shown)


def _in_store(
    address: str, forced: str | None, scratch: Scratch, note: Callable[[str], None]
) -> list[File]:
    """The same files as a disk would give, though a store has no folders to walk."""
    if forced == "delta":
        return [File(address, address, "delta")]
    names, tables = [address], {}
    if not address.startswith(("http://", "https://")):
        names = _objects_under(address)
        tables = _tables_in_store(address, names)
    files = {}
    for name in sorted(names, key=_natural):
        if _is_hidden_match(name, address):
            continue
        if table := next((folder for folder in tables if name.startswith(f"{folder}/")), None):
            if table not in files and (
                tables[table] != _DELTA
                or not any(n.startswith(f"{table}/_delta_log/") for n in names)
            ):
                raise _inside_a_table(address, table, tables[table])
            files[table] = File(table, table, "delta")
        elif (kind := _format_to_read(name, address, forced, note)) == "xlsx":
            raise FileError(f"{name}: a workbook is read from disk only. Download it first.")
        elif kind:
            files[name] = File(name, stores.fetched(name, scratch) if kind in _TEXT else name, kind)
    return list(files.values())


def _objects_under(address: str) -> list[str]:
    """The objects that an address matches, and those in the folders that it matches."""
    if glob.has_magic(address):
        return [*{*stores.objects(address), *stores.objects(f"{address}/**/*")}]
    try:
        return stores.objects(f"{address}/**/*") or [address]
    except FileError:
        if format_by_ending(address):  # One may be allowed to read an object, but not to list any.
            return [address]
        raise


def _tables_in_store(address: str, names: Sequence[str]) -> dict[str, str]:
    """The kind of each table that lies among these objects, or around the address."""
    steps = address.split("/")
    tables: dict[str, str] = {}
    for kind, mark in _TABLES.items():
        marks = fnmatch.filter(names, f"*/{mark}")
        for depth in range(3, len(steps)):
            with suppress(FileError):  # The folders above may be closed to this user.
                marks += stores.objects("/".join([*steps[:depth], mark]))
        tables |= {name.rpartition(f"/{mark.split('/')[0]}/")[0]: kind for name in marks}
    return tables
