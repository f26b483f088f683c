"""Reads many files as one table, whose text is not yet typed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._backends import hot_table
from polars_metrics._backends.names import require_columns
from polars_metrics._core.errors import FileError
from polars_metrics._files.constants import constants_of, with_constants
from polars_metrics._files.delimited import scan_delimited
from polars_metrics._files.dtypes import as_common_text, merges_safely
from polars_metrics._files.json_files import scan_json
from polars_metrics._files.parts import FILE, PART, REPEATS, ROW, Part, Reading, Sought, column
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.structured import scan_structured
from polars_metrics._files.workbooks import as_csv

_SAMPLE = 100_000


@dataclass(frozen=True, eq=False)
class FileTable:
    parts: Sequence[Part]
    files: Sequence[File]
    """The files of all parts, in the order they were named."""
    rows: pl.LazyFrame
    """The columns that were sought and found, and `FILE` and `PART`."""
    untyped: frozenset[str]
    """Columns of text that may stand for numbers or Booleans."""
    counted: tuple[pl.LazyFrame, pl.LazyFrame] | None = None
    """The rows as they were read, and the same with `REPEATS`, if the files' lines were counted."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.rows.collect_schema() if not name.startswith("\1")]

    def require(self, names: Collection[str]) -> None:
        lacking = [name for name in names if name not in self.names]
        for part in self.parts:
            own = [name for name in names if name in lacking or name in part.columns]
            for name in (n for n in lacking if "." in n and n.partition(".")[0] in part.columns):
                raise FileError(
                    f"{part.files[0].name}: there is no column {name!r}. If it is a nested field, "
                    f"make it a column with --column NAME={name}, and pass that NAME."
                )
            try:
                folders = part.files[0].partitions.keys() - part.columns
                require_columns([*part.columns, *folders], own)
            except (pl.exceptions.ColumnNotFoundError, ValueError) as error:
                message = f"{part.files[0].name}: {error}"
                if len(lacking) > 1 and part.separator:
                    message += " If the file has no header, name its columns with --header."
                raise FileError(message) from None

    def numbered(self) -> "FileTable":
        """With `ROW`, which counts from 0 through the files, in the order they were named."""
        places = {file.location: place for place, file in enumerate(self.files)}
        rows = self.rows
        if len(self.parts) > 1:  # Files of one layout are read together, wherever they were named.
            rows = rows.sort(pl.col(FILE).replace_strict(places), maintain_order=True)
        return replace(self, rows=rows.with_row_index(ROW))

    def condensed(self, names: Sequence[str], *, has_ids: bool) -> "FileTable":
        """These columns' distinct rows, with `REPEATS`, so that the files are parsed only once.

        It is the table as it is, unless the first rows show that most rows are repeats. Where a
        column `has_ids`, such as clusters, the distinct rows grow with the input and are all held
        in memory, so nearly all rows must be repeats.
        """
        schema, by = self.rows.collect_schema(), [column(name) for name in dict.fromkeys(names)]
        if any(schema[name].is_nested() for name in names):
            return self
        if self.counted is not None and self.counted[0] is self.rows:
            return replace(self, rows=self.counted[1])
        most = _SAMPLE / (20 if has_ids else 2)
        if self.rows.head(_SAMPLE).select(by).collect().n_unique() > most:
            return self
        only: dict[str, pl.Expr] = {}
        sums = [pl.len().cast(pl.Int64).alias(REPEATS)]
        if len(self.parts) > 1:
            by.append(pl.col(PART))
        else:
            only[PART] = pl.lit(0, pl.Int32)
        if len(self.files) > 1:  # One file that has the row is enough to blame.
            sums.append(pl.col(FILE).first())
        else:
            only[FILE] = pl.lit(self.files[0].location)
        with hot_table.raised():
            cells = self.rows.group_by(by).agg(sums).collect()
        return replace(self, rows=cells.with_columns(**only).lazy())

    def where(self, name: str, value: str) -> str:
        """Words for a value of a column, with the file and the line that it is on."""
        holds = f"column {name!r} holds {value[:60]!r}"
        for part in (part for part in self.parts if name in part.rows.collect_schema()):
            if part.rows.collect_schema()[name].is_nested():
                continue
            found = part.rows.filter(column(name).cast(pl.String) == value).select(FILE).head(1)
            for location in found.collect().to_series():
                file = next(file for file in part.files if file.location == location)
                line = part.line_of(file, name, value)
                return f"{file.name}, line {line}: {holds}" if line else f"{file.name}: {holds}"
        return f"{self.files[0].name}: {holds}"


def read_table(
    files: Sequence[File], sought: Sought, reading: Reading, scratch: Scratch
) -> FileTable | None:
    """None if no file has anything in it."""
    files = [file._replace(constants=constants_of(file, sought, reading)) for file in files]

    def having(*formats: str) -> list[File]:
        return [file for file in files if file.format in formats]

    sheets = [as_csv(file, sought.names, scratch) for file in having("xlsx")]
    parts = [
        *scan_delimited(having("csv"), sought, reading, scratch),
        *scan_delimited(sheets, sought, replace(reading, encoding="utf-8"), scratch),
        *scan_json(having("json", "jsonl"), sought, reading.encoding, scratch),
        *scan_structured(having("parquet", "ipc", "delta"), sought, scratch),
    ]
    if not parts:
        return None
    order = {file.name: place for place, file in enumerate(files)}
    parts.sort(key=lambda part: order[part.files[0].name])
    parts = [with_constants(part, reading.file_key) for part in parts]
    schemas = [part.rows.collect_schema() for part in parts]
    untyped = {name for part in parts for name in part.untyped}
    names = [name for name in dict.fromkeys(n for s in schemas for n in s) if name != FILE]
    casts: list[dict[str, pl.Expr]] = [{} for _ in parts]
    for name in names:
        for part, schema in zip(parts, schemas, strict=True):
            if name not in schema:
                other = next(p for p, s in zip(parts, schemas, strict=True) if name in s)
                raise FileError(
                    f"{part.files[0].name}: there is no column {name!r}, which "
                    f"{other.files[0].name} has. Files of different columns, such as tallies made "
                    "with different options, cannot be merged. For a file of labels, use "
                    "--truth-from."
                )
        dtypes = [schema[name] for schema in schemas]
        if not merges_safely(dtypes):
            untyped.add(name)
            for own, dtype in zip(casts, dtypes, strict=True):
                own[name] = as_common_text(column(name), dtype, dtypes)

    def merged(frames: Iterable[pl.LazyFrame], *further: str) -> pl.LazyFrame:
        alike = (
            frame.with_columns(**own).select(
                FILE, *map(column, names), pl.lit(n, pl.Int32).alias(PART), *further
            )
            for n, (frame, own) in enumerate(zip(frames, casts, strict=True))
        )
        return pl.concat(alike, how="vertical_relaxed")

    rows, counted = merged(part.rows for part in parts), None
    few = [part.counted for part in parts if part.counted is not None]
    if len(few) == len(parts):
        counted = rows, merged(few, REPEATS)
    read = sorted((file for part in parts for file in part.files), key=lambda f: order[f.name])
    return FileTable(parts, read, rows, frozenset(untyped), counted)
