"""Columns that come from a file's path: folders such as `day=2026-03-02`, and `--file-key`."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.dtypes import as_common_text
from polars_metrics._files.parts import FILE, Part, Reading, Sought, column
from polars_metrics._files.paths import File

_FLAGS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


def constants_of(
    file: File, sought: Sought, reading: Reading
) -> tuple[tuple[str, str | None], ...]:
    found = {name: value for name, value in file.partitions.items() if name in sought.names}
    if reading.file_key is not None:
        found[reading.file_key] = file.stem
    return tuple(found.items())


def with_constants(part: Part, file_key: str | None) -> Part:
    """Add the columns that only the files' paths give."""
    for file in part.files if file_key is not None else ():
        if file_key in part.columns or file_key in file.partitions:
            raise FileError(
                f"{file.name}: it has a column {file_key!r} already. Give --file-key another name."
            )
    constants, columns = {file.location: dict(file.constants) for file in part.files}, {}
    for name in dict.fromkeys(name for found in constants.values() for name in found):
        values = {location: found[name] for location, found in constants.items() if name in found}
        if name in part.columns:
            _refuse_disagreement(part, name, values)
        elif lacking := [file for file in part.files if file.location not in values]:
            raise FileError(f"{lacking[0].name}: there is no column {name!r}, nor a folder for it.")
        elif len(distinct := set(values.values())) == 1:
            columns[name] = pl.lit(distinct.pop(), pl.String)
        else:
            columns[name] = pl.col(FILE).replace_strict(values, return_dtype=pl.String)
    return replace(
        part,
        rows=part.rows.with_columns(**columns),
        counted=None if part.counted is None else part.counted.with_columns(**columns),
        columns=[*part.columns, *columns],
        untyped=[*part.untyped, *columns],
    )


def _refuse_disagreement(part: Part, name: str, folders: Mapping[str, str | None]) -> None:
    """A folder such as `day=2` and a column `day` must give each row the same value."""
    rows = part.rows if part.counted is None else part.counted
    if (dtype := rows.collect_schema()[name]).is_nested():
        return
    pairs = rows.filter(pl.col(FILE).is_in(list(folders))).select(FILE, own=column(name)).unique()
    own, folder = pl.col("own"), pl.col(FILE).replace_strict(folders, return_dtype=pl.String)
    texts = [
        as_common_text(value, kind, [pl.Datetime()]).replace(_FLAGS).fill_null("")
        for value, kind in ((own, dtype), (folder, pl.String()))
    ]
    # As numbers, 01 is 1. Floats would merge large integers, so those are compared first.
    as_numbers = (
        texts[0].cast(number, strict=False) == texts[1].cast(number, strict=False)
        for number in (pl.Int128, pl.Float64)
    )
    differing = pairs.filter(~pl.coalesce(*as_numbers, texts[0] == texts[1]))
    for location, value in differing.head(1).collect().rows():
        file = next(file for file in part.files if file.location == location)
        shown = "a missing value" if value is None else repr(str(value))
        raise FileError(
            f"{file.name}: its column {name!r} holds {shown}, but its folder says "
            f"{folders[location]!r}. Mend one of them, or rename the folder."
        )
