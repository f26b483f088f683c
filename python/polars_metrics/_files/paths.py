"""Turns files, globs and folders into a list of files, each with its format and partitions."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from polars_metrics._errors import FileError

FORMATS = {
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".ipc", ".feather"),
    "csv": (".csv", ".tsv", ".tab", ".txt"),
    "jsonl": (".jsonl", ".ndjson"),
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    path: Path
    format: str

    @property
    def partitions(self) -> dict[str, str | None]:
        """The keys in folder names such as `day=2026-03-02`, as text."""
        pairs = (part.split("=", 1) for part in self.path.parent.parts if "=" in part)
        return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def find_files(
    inputs: Sequence[str], forced: str | None, note: Callable[[str], None]
) -> list[File]:
    """A file that several inputs match is read once."""
    found: dict[Path, File] = {}
    for given in inputs:
        matches = [given] if os.path.exists(given) else sorted(glob.glob(given, recursive=True))
        if not matches:
            raise FileError(f"{given}: no such file or folder. Check the path.")
        files = []
        for match in map(Path, matches):
            is_folder = match.is_dir()
            for path in _walk(match) if is_folder else [match]:
                if kind := forced or _format_of(path):
                    files.append(File(path, kind))
                elif is_folder or match != Path(given):
                    if not path.name.startswith("_"):
                        note(f"{path} was not read: its ending is not that of a known format.")
                else:
                    raise FileError(
                        f"{path}: its ending names no format that can be read. Save it as Parquet, "
                        "Arrow IPC, CSV, TSV or JSON Lines, or say which with --input-format."
                    )
        if not files:
            raise FileError(f"{given}: it holds no data files. Check the path, or --input-format.")
        found |= {file.path.resolve(): file for file in files}
    return list(found.values())


def _format_of(path: Path) -> str | None:
    name = path.name.lower()
    for kind, endings in FORMATS.items():
        if (name.removesuffix(".gz") if kind in ("csv", "jsonl") else name).endswith(endings):
            return kind
    return None


def _walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, but for hidden ones and markers such as `_SUCCESS`."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise FileError(
            f"{folder}: it is a Delta or Iceberg table, whose files include deleted rows. "
            "Scan it with Polars and call the library, or export it to Parquet."
        )
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "_")) or (path.is_dir() and "=" in path.name):
            yield from _walk(path) if path.is_dir() else [path]
