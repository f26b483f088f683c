"""Counts the distinct lines of text files, so that each is checked and parsed only once.

Logs of labels and a few keys repeat the same lines millions of times, and finding a line in a hash
table costs a fraction of parsing it.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import polars as pl

from polars_metrics._files.parts import FILE, LINE, REPEATS
from polars_metrics._files.paths import File

_MOST_LINES, _MOST_BYTES = 2**17, 2**24
_BLOCK_BYTES = 2**24


def count_lines(files: Sequence[File], skipped: int = 0) -> pl.DataFrame | None:
    """Each `LINE`, its `REPEATS` and a `FILE` that has it. None if they are too many or long.

    The first `skipped` lines of each file are left out. Lines are counted apart where their files'
    paths give them different values in a column.
    """
    groups = defaultdict(list)
    for file in files:
        groups[file.constants].append(file)
    counted: list[pl.DataFrame] = []
    lines = size = 0
    for group in groups.values():
        found = pl.DataFrame(schema={LINE: pl.String, REPEATS: pl.Int64, FILE: pl.String})
        for pieces in _blocks(group, skipped):
            try:
                both = pl.concat([found.lazy(), _count_block(pieces)])
                found = both.group_by(LINE).agg(pl.sum(REPEATS), pl.first(FILE)).collect()
            except (pl.exceptions.ComputeError, OSError):
                return None  # Reading the lines one by one will say what is wrong with them.
            if lines + len(found) > _MOST_LINES or size + _bytes(found) > _MOST_BYTES:
                return None
        counted.append(found)
        lines, size = lines + len(found), size + _bytes(found)
    return pl.concat(counted)


def _bytes(found: pl.DataFrame) -> int:
    return int(found[LINE].str.len_bytes().cast(pl.Int64).sum())


def _blocks(files: Sequence[File], skipped: int) -> Iterator[list[tuple[str, bytes]]]:
    """Whole lines, with their files. Polars would map a whole file into memory instead."""
    # The first block is small, because it is wasted where lines do not repeat.
    pieces, room = [], _BLOCK_BYTES // 4
    for file in files:
        with open(file.location, "rb") as content:
            if content.read(3) != b"\xef\xbb\xbf":
                content.seek(0)
            for _ in range(skipped):
                content.readline()
            while piece := _whole_lines(content, room):
                pieces.append((file.location, piece))
                if (room := room - len(piece)) <= 0:
                    yield pieces
                    pieces, room = [], _BLOCK_BYTES
    if pieces:
        yield pieces


def _whole_lines(content: BinaryIO, size: int) -> bytes:
    """About so many bytes. The end is found first, so that they are copied only once."""
    start = content.tell()
    content.seek(min(start + size, os.fstat(content.fileno()).st_size))
    content.readline()
    size = content.tell() - start
    content.seek(start)
    lines = content.read(size)
    return lines + b"\n" if lines and not lines.endswith(b"\n") else lines


def _count_block(pieces: Sequence[tuple[str, bytes]]) -> pl.LazyFrame:
    """Small files are scanned as one, because Polars takes long to open each."""
    locations, contents = zip(*pieces, strict=True)
    lines = pl.scan_lines(b"".join(contents), name=LINE)
    repeats = pl.len().cast(pl.Int64).alias(REPEATS)
    if len(pieces) == 1:
        return lines.group_by(LINE).agg(repeats).with_columns(pl.lit(locations[0]).alias(FILE))
    ends = pl.Series([content.count(b"\n") for content in contents], dtype=pl.UInt32).cum_sum()
    place = pl.lit(ends).search_sorted(pl.col("index"), side="right")
    counted = lines.with_row_index().group_by(LINE).agg(repeats, pl.min("index"))
    return counted.select(LINE, REPEATS, pl.lit(pl.Series(locations)).gather(place).alias(FILE))
