"""Reads many files as one table, whose text is not yet typed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._backends import hot_table
from polars_metrics._backends.names import require_columns
from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import FileError
from polars_metrics._files.delimited import scan_delimited
from polars_metrics._files.parts import FILE, PART, REPEATS, ROW, Part, Reading, Sought
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.structured import scan_structured
from polars_metrics._files.workbooks import as_csv

_SAMPLE = 100_000


def column(name: str) -> pl.Expr:
    """`pl.col` would read a name such as `*` as a pattern."""
    return pl.selectors.by_name(name).as_expr()


@dataclass(frozen=True, eq=False)
class FileTable:
    parts: Sequence[Part]
    files: Sequence[File]
    """The files of all parts, in the order they were named."""
    rows: pl.LazyFrame
    """The columns that were sought and found, and `FILE` and `PART`."""
    untyped: frozenset[str]
    """Columns of text that may stand for numbers or Booleans."""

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
                require_columns(
                    [*part.columns, *part.files[0].partitions.keys() - part.columns], own
                )
            except (pl.exceptions.ColumnNotFoundError, ValueError) as error:
                hint = " If the file has no header, name its columns with --header."
                raise FileError(
                    f"{part.files[0].name}: {error}"
                    + hint * (len(lacking) > 1 and bool(part.separator))
                ) from None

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
        most = _SAMPLE / (20 if has_ids else 2)
        if self.rows.head(_SAMPLE).select(by).collect().n_unique() > most:
            return self
        only = {PART: pl.lit(0, pl.Int32), FILE: pl.lit(self.files[0].location)}
        sums = {REPEATS: pl.lit(1, pl.Int8)}
        if len(self.parts) > 1:
            by.append(pl.col(PART))
            del only[PART]
        if len(self.files) > 1:  # One file that has the row is enough to blame.
            sums[FILE] = pl.col(FILE)
            del only[FILE]
        aggregates = [pl.col(REPEATS).sum(), *[pl.col(FILE).first()] * (FILE in sums)]
        with hot_table.raised():
            cells = self.rows.with_columns(**sums).group_by(by).agg(aggregates).collect()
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
                return f"{file.name}{f', line {line}' * bool(line)}: {holds}"
        return f"{self.files[0].name}: {holds}"


def read_table(
    files: Sequence[File], sought: Sought, reading: Reading, scratch: Scratch
) -> FileTable | None:
    """None if no file has anything in it."""
    parts = list(scan_delimited([f for f in files if f.format == "csv"], sought, reading, scratch))
    if sheets := [as_csv(f, sought.names, scratch) for f in files if f.format == "xlsx"]:
        parts += scan_delimited(sheets, sought, replace(reading, encoding="utf-8"), scratch)
    for file in (file for file in files if file.format not in ("csv", "xlsx")):
        parts += filter(None, [scan_structured(file, sought, reading.encoding, scratch)])
    if not parts:
        return None
    order = {file.name: place for place, file in enumerate(files)}
    parts.sort(key=lambda part: order[part.files[0].name])
    parts = [_with_partitions(part, sought.names) for part in parts]
    if reading.file_key is not None:
        parts = [_with_file_key(part, reading.file_key) for part in parts]
    schemas = [part.rows.collect_schema() for part in parts]
    untyped = {name for part in parts for name in part.untyped}
    names = [name for name in dict.fromkeys(n for s in schemas for n in s) if name != FILE]
    casts: list[dict[str, pl.Expr]] = [{} for _ in parts]
    for name in names:
        for part, schema in zip(parts, schemas, strict=True):
            if name not in schema:
                having = next(p for p, s in zip(parts, schemas, strict=True) if name in s)
                raise FileError(
                    f"{part.files[0].name}: there is no column {name!r}, which "
                    f"{having.files[0].name} has. Files of different columns, such as tallies made "
                    "with different options, cannot be merged. For a file of labels, use "
                    "--truth-from."
                )
        dtypes = [schema[name] for schema in schemas]
        if not merges_safely(dtypes):
            untyped.add(name)
            for own, dtype in zip(casts, dtypes, strict=True):
                own[name] = as_common_text(column(name), dtype, dtypes)
    frames = (
        part.rows.with_columns(**own).select(
            FILE, *map(column, names), pl.lit(n, pl.Int32).alias(PART)
        )
        for n, (part, own) in enumerate(zip(parts, casts, strict=True))
    )
    read = sorted((file for part in parts for file in part.files), key=lambda f: order[f.name])
    return FileTable(parts, read, pl.concat(frames, how="vertical_relaxed"), frozenset(untyped))


def _with_partitions(part: Part, sought: Collection[str]) -> Part:
    """Add the columns that only the files' folders give."""
    partitions = {file.location: file.partitions for file in part.files}
    columns = {}
    for name in {n for found in partitions.values() for n in found if n in sought} - {
        *part.columns
    }:
        if lacking := [file for file in part.files if name not in partitions[file.location]]:
            raise FileError(f"{lacking[0].name}: there is no column {name!r}, nor a folder for it.")
        values = {location: found[name] for location, found in partitions.items()}
        columns[name] = pl.col(FILE).replace_strict(values, return_dtype=pl.String)
        if len(distinct := set(values.values())) == 1:
            columns[name] = pl.lit(distinct.pop(), pl.String)
    return replace(part, rows=part.rows.with_columns(**columns), untyped=[*part.untyped, *columns])


def _with_file_key(part: Part, name: str) -> Part:
    for file in part.files:
        if name in part.columns or name in file.partitions:
            raise FileError(
                f"{file.name}: it has a column {name!r} already. Give --file-key another name."
            )
    stems = pl.col(FILE).replace_strict({file.location: file.stem for file in part.files})
    return replace(
        part,
        rows=part.rows.with_columns(stems.alias(name)),
        columns=[*part.columns, name],
        untyped=[*part.untyped, name],
    )


def merges_safely(dtypes: Collection[pl.DataType]) -> bool:
    """Whether a common dtype changes no value. A float can round an integer, or another float."""
    kinds = {"text" if is_text(t) else t.is_integer() or t.is_nested() or t for t in dtypes}
    return len(kinds - {pl.Null()}) <= 1


def as_common_text(value: pl.Expr, dtype: pl.DataType, dtypes: Collection[pl.DataType]) -> pl.Expr:
    """Text that is the same for the same value, whichever of these dtypes it was stored in."""
    text = value.cast(pl.String)
    if dtype.is_float():  # Whole floats are written out, as integers are.
        whole = value.cast(pl.Int128, strict=False)
        return pl.when(whole == value).then(whole.cast(pl.String)).otherwise(text)
    if pl.Datetime in dtypes and (is_text(dtype) or dtype.is_temporal()):
        moment = text.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ").str.replace(r"\.0+($|[+Z])", "$1")
        return moment.str.replace("Z$", "+00:00").str.strip_suffix(" 00:00:00")
    if pl.Boolean in dtypes:
        flags = {"true": "true", "false": "false", "1": "true", "0": "false"}
        return text.str.to_lowercase().replace_strict(flags, default=text)
    if is_text(dtype) and any(other.is_numeric() for other in dtypes):
        return text.str.replace(r"^(-?\d+)\.0*$|^(-?\d+\.\d*[1-9])0+$", "$1$2")
    return text
