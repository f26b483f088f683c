"""Addresses such as `s3://bucket/logs/*.parquet`. Polars reaches them, with its own credentials."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.scratch import Scratch


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0][:300]
        raise FileError(
            f"{address}: it cannot be read ({cause}). Check the address and the credentials."
        ) from None


def objects(pattern: str) -> list[str]:
    """The addresses that match. Polars leaves out objects of no bytes."""
    # Polars has no public way to list objects without parsing them.
    from polars.io._expand_paths import _expand_paths

    with _reaching(pattern):
        return _expand_paths(pattern).collect().to_series().to_list()


def fetched(address: str, scratch: Scratch) -> str:
    """Text is read several times, so it is fetched once. Polars decompresses it."""
    with _reaching(address), scratch.new_file() as path:
        lines = pl.scan_lines(address, glob=False)
        lines.sink_csv(path, include_header=False, quote_style="never")
    return path
