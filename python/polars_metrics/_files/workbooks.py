"""Reads an Excel workbook by writing its sheet out as CSV, which then meets the same rules."""

from collections.abc import Collection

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

    def cells(sheet: str, dtype: "fastexcel.DType", rows: int | None = None) -> pl.DataFrame:
        found = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)
        return found.to_polars()

    try:
        book, wanted = fastexcel.read_excel(file.location), set(map(folded, sought))
        shown = {
            sheet: max(len(wanted & {folded(cell) for cell in row if cell}) for row in top.rows())
            for sheet in book.sheet_names
            if len(top := cells(sheet, "string", MOST_TITLE_LINES))
        }
        best = [sheet for sheet, matches in shown.items() if matches == max(shown.values())]
        if len(best) > 1:
            raise FileError(
                f"{file.name}: the sheets {best[0]!r} and {best[1]!r} show these columns equally "
                "well. Save the one to read as a file of its own."
            )
        with scratch.new_file() as path, open(path, "wb") as copy:
            for sheet in best:
                columns = map(_in_full, cells(sheet, "string"), cells(sheet, "float"))
                pl.select(columns).write_csv(copy, include_header=False)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise FileError(f"{file.name}: it cannot be read as a workbook ({cause}).") from None
    return file._replace(location=path)


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Expr:
    """As text, a sheet's numbers are rounded to 9 decimals, and its days have a time."""
    text, number = pl.lit(texts), pl.lit(numbers)
    is_rounded = text.cast(pl.Float64, strict=False) != number
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    return pl.when(is_rounded).then(number.cast(pl.String)).otherwise(text).alias(texts.name)
