"""Reads an Excel workbook by writing its sheet out as CSV, which then meets the same rules."""

import re
import zipfile
from collections.abc import Collection, Sequence
from functools import reduce
from xml.etree import ElementTree

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.header import MOST_TITLE_LINES, folded
from polars_metrics._files.paths import File
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.structured import require_extra


def as_csv(file: File, sought: Collection[str], scratch: Scratch) -> File:
    """The sheet is the one whose header shows the most of the columns that are sought."""
    require_extra(file, "fastexcel", "excel")
    import fastexcel

    def load(
        sheet: str, dtype: "fastexcel.DType", rows: int | None = None
    ) -> "fastexcel.ExcelSheet":
        return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)

    try:
        book, wanted = fastexcel.read_excel(file.location), set(map(folded, sought))
        shown = {
            sheet: max(len(wanted & {folded(cell) for cell in row if cell}) for row in top.rows())
            for sheet in book.sheet_names
            if len(top := load(sheet, "string", MOST_TITLE_LINES).to_polars())
        }
        best = [sheet for sheet, matches in shown.items() if matches == max(shown.values())]
        if len(best) > 1:
            raise FileError(
                f"{file.name}: the sheets {best[0]!r} and {best[1]!r} show these columns equally "
                "well. Save the one to read as a file of its own."
            )
        with scratch.new_file() as path, open(path, "wb") as copy:
            for sheet in best:
                loaded = load(sheet, "string")
                texts, errors = loaded.to_arrow_with_errors()
                numbers = load(sheet, "float").to_polars()
                cells = pl.select(map(_in_full, pl.DataFrame(texts), numbers))
                cells = _with_errors(cells, [e.position for e in errors.errors] if errors else [])
                left = loaded.available_columns()[0].absolute_index
                cells = _unmerged(cells, _merged_ranges(file.location, sheet), left)
                cells.write_csv(copy, include_header=False)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise FileError(f"{file.name}: it cannot be read as a workbook ({cause}).") from None
    return file._replace(location=path)


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Expr:
    """As text, a sheet's numbers are rounded to 9 decimals, and its days have a time."""
    text, number = pl.lit(texts), pl.lit(numbers)
    is_rounded = text.cast(pl.Float64, strict=False) != number
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    return pl.when(is_rounded).then(number.cast(pl.String)).otherwise(text).alias(texts.name)


def _with_errors(cells: pl.DataFrame, places: Sequence[tuple[int, int]]) -> pl.DataFrame:
    """A failed formula is read as an empty cell, but a CSV file would show it."""
    return pl.DataFrame(
        values.scatter([row for row, column in places if column == place], "#N/A")
        for place, values in enumerate(cells)
    )


def _merged_ranges(location: str, sheet: str) -> list[tuple[int, int, int]]:
    """The column and the first and last row of each merged range, from 0. Fastexcel omits them."""
    with zipfile.ZipFile(location) as book:
        listed = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        own = next(entry.attrib for entry in listed if entry.get("name") == sheet)
        identity = next(value for key, value in own.items() if key.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == identity)
        content = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
    found = re.findall(rb"""mergeCell\s+ref=["']([A-Z]+)([0-9]+):[A-Z]+([0-9]+)""", content)
    return [
        (reduce(lambda n, letter: 26 * n + letter - 64, letters, 0) - 1, int(top) - 1, int(end) - 1)
        for letters, top, end in found
    ]


def _unmerged(
    cells: pl.DataFrame, ranges: Sequence[tuple[int, int, int]], left: int
) -> pl.DataFrame:
    """A cell that was merged over several rows holds its value in the first of them alone."""
    spans = pl.DataFrame(ranges, dict.fromkeys(("column", "top", "end"), pl.Int64), orient="row")
    below = pl.int_ranges(pl.col("top") + 1, pl.min_horizontal(pl.col("end") + 1, len(cells)))
    covered = spans.with_columns(row=below).explode("row").drop_nulls()
    columns = cells.get_columns()
    for (place,), own in covered.group_by("column"):
        if 0 <= place - left < len(columns):
            values = columns[place - left]
            values.scatter(own["row"], values.gather(own["top"]))
    return pl.DataFrame(columns)
