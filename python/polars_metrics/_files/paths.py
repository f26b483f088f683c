"""Turns files, globs and folders into a list of files, each with its format and partitions."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from polars_metrics._core.errors import FileError
from polars_metrics._files import stores
from polars_metrics._files.scratch import Scratch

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
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    name: str
    """As the user knows it."""
    location: str
    """Where to read it, which may be a temporary copy."""
    format: str

    @property
    def stem(self) -> str:
        """The name without its folder and ending: `v1.2` for `runs/v1.2.csv.gz`."""
        path = Path(os.path.abspath(self.name))
        if self.format == "delta" or not _format_of(path.name):
            return path.name
        return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem

    @property
    def partitions(self) -> dict[str, str | None]:
        """The keys in folder names such as `day=2026-03-02`, as text."""
        pairs = (part.split("=", 1) for part in Path(self.name).parent.parts if "=" in part)
        return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def find_files(
    inputs: Sequence[str], forced: str | None, scratch: Scratch, note: Callable[[str], None]
) -> list[File]:
    """A file that several inputs match is read once."""
    found: dict[str, File] = {}
    table_at = cache(_table_at)
    for given in inputs:
        if "://" in given:
            files = _in_store(given, forced, scratch)
        elif given == "-" or Path(given).is_fifo():
            files = [_piped(given, forced, scratch)]
        else:
            files = list(_on_disk(given, forced, note, table_at))
        if not files:
            raise FileError(f"{given}: it holds no data files. Check the path, or --input-format.")
        found |= {f.name if "://" in f.name else os.path.realpath(f.name): f for f in files}
    return list(found.values())


def _format_of(name: str) -> str | None:
    for kind, endings in FORMATS.items():
        if name.lower().removesuffix(".gz" * (kind in _TEXT)).endswith(endings):
            return kind
    return None


def _natural(path: object) -> list[str | int]:
    """A sort key by which `part-2` comes before `part-10`."""
    pieces = re.split("([0-9]+)", str(path))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _is_hidden(name: str) -> bool:
    """Markers such as `_SUCCESS`, unfinished work such as `_temporary`, and Excel's lock files."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _is_hidden_match(match: str, pattern: str) -> bool:
    """Whether a wildcard matched a hidden name. One that the user typed out is read."""
    typed = Path(pattern).parts
    is_wanted = Path(pattern).name.startswith("_")
    parts = Path(match).parts[: -1 if is_wanted else None]
    return any(_is_hidden(part) and part not in typed for part in parts)


def _table_at(folder: Path) -> str | None:
    """The kind of table that a folder is. Its files include rows that were deleted."""
    if (folder / "_delta_log").exists():
        return "Delta"
    if (folder / ".hoodie").exists():
        return "Hudi"
    return "Iceberg" if any(folder.glob("metadata/*.metadata.json")) else None


def _inside_a_table(given: object, table: object, kind: str) -> FileError:
    mend = "Export it to Parquet."
    if kind == "Delta":
        mend = f"Name the table itself, {table}, and choose its rows with --where."
    return FileError(f"{given}: the files of this {kind} table include deleted rows. {mend}")


def _on_disk(
    given: str,
    forced: str | None,
    note: Callable[[str], None],
    table_at: Callable[[Path], str | None],
) -> Iterator[File]:
    def walk(path: Path) -> Iterator[File]:
        if not path.is_dir():
            if kind := forced or _format_of(path.name):
                yield File(str(path), os.path.abspath(path), kind)
            elif path != Path(given):
                note(f"{path} was not read: its ending is not that of a known format.")
            else:
                raise FileError(
                    f"{path}: its ending names no format that can be read. Say which of "
                    f"{', '.join(FORMATS)} it is with --input-format."
                )
        elif (table := table_at(path)) == "Delta":
            yield File(str(path), os.path.abspath(path), "delta")
        elif table:
            raise _inside_a_table(path, path, table)
        else:
            for child in sorted(path.iterdir(), key=_natural):
                yield from () if _is_hidden(child.name) else walk(child)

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
    if start.startswith(b"\x1f\x8b"):
        raise FileError(f"{name}: it is compressed. Pipe it through gunzip, or name the .gz file.")
    shown = next((kind for kind, marks in _FIRST_BYTES.items() if start.startswith(marks)), "csv")
    return File(name, path, forced or shown)


def _in_store(address: str, forced: str | None, scratch: Scratch) -> list[File]:
    address = address.rstrip("/")
    table = address if forced == "delta" else stores.delta_table_around(address)
    if table == address:
        return [File(address, address, "delta")]
    if table is not None:
        raise _inside_a_table(address, table, "Delta")
    kind = forced or _format_of(address) or "parquet"
    pattern = address
    if not _format_of(address) and not glob.has_magic(address):  # A folder.
        pattern = f"{address}/**/*{FORMATS[kind][0]}"
    names = [name for name in stores.objects(pattern, kind) if not _is_hidden_match(name, pattern)]
    return [File(n, stores.fetched(n, scratch) if kind in _TEXT else n, kind) for n in names]
