"""A temporary folder for inputs that Polars cannot scan as they lie. It is made on first use."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import count

import polars as pl

from polars_metrics._core.errors import FileError

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class Scratch:
    def __init__(self) -> None:
        self._folder: str | None = None
        self._numbers = count()

    @contextmanager
    def new_file(self) -> Iterator[str]:
        """A path to write to. If there is no room for it, the folder is blamed, not the input."""
        try:
            self._folder = self._folder or tempfile.mkdtemp()
            yield os.path.join(self._folder, str(next(self._numbers)))
        except (OSError, pl.exceptions.ComputeError) as error:
            causes = [os.strerror(code) for code in _NO_ROOM if os.strerror(code) in str(error)]
            if self._folder is not None and not causes:
                raise
            place = os.path.dirname(self._folder) if self._folder else os.environ.get("TMPDIR", "")
            raise FileError(
                f"the temporary folder {place} cannot take a copy of the input "
                f"({causes[0] if causes else error}). Free some space, or set TMPDIR to another."
            ) from None

    def as_utf8(self, location: str, encoding: str) -> str:
        """A copy that is not compressed, and has plain line endings and no byte-order mark."""
        with (
            open_text(location, encoding) as text,
            self.new_file() as path,
            open(path, "w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(text, copy)
        return path

    def copy_of(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """For rows that are slow to read, or can be read only once."""
        with self.new_file() as path:
            rows.sink_ipc(path, compression="lz4")
        return pl.scan_ipc(path, glob=False)

    def remove(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)


def compression_of(location: str) -> str | None:
    return _COMPRESSIONS.get(os.path.splitext(location)[1].lower())


def open_text(location: str, encoding: str = "utf-8") -> TextIOWrapper:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    if compression := compression_of(location):
        import pyarrow as pa

        return TextIOWrapper(pa.input_stream(location, compression), codec)
    return open(location, encoding=codec)


def has_bare_returns(text: TextIOWrapper) -> bool:
    """Whether a line read so far ends in a carriage return alone, where Polars would not split."""
    return "\r" in (text.newlines if isinstance(text.newlines, tuple) else [text.newlines])
