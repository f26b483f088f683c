"""Gives each column of a table the type that its role needs. Keys stay as they were written."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import FileError
from polars_metrics._files import labels as label_checks
from polars_metrics._files.census import (
    IS_NUMBER,
    IS_OTHER,
    NEVER_A_CLASS,
    as_typed,
    rows_where,
    take_census,
)
from polars_metrics._files.parts import PART, Reading, column
from polars_metrics._files.table import FileTable

Censuses = dict[str, pl.DataFrame]


def typed(
    table: FileTable,
    labels: Sequence[str],
    numbers: Sequence[str],
    reading: Reading,
    note: Callable[[str], None],
) -> tuple[FileTable, Censuses]:
    """`labels` are numbers, Booleans or text, as their values show.

    In each census, `missing` says which values are null in the table.
    """
    inputs = list(dict.fromkeys([*labels, *numbers]))
    labels = [name for name in labels if name not in numbers]
    if reading.label_separator is not None:
        if not reading.text_labels:
            written = [name for name in labels if name in table.untyped]
            label_checks.refuse_brackets(table, take_census(table.rows, written, reading.decimal))
        table = _with_lists(table, labels, reading)
    table = without_missing(table, inputs, reading.missing)
    found, schema = take_census(table.rows, inputs, reading.decimal), table.rows.collect_schema()
    texts = [name for name in labels if is_text(schema[name])]
    if not reading.text_labels:
        label_checks.refuse_lists(table, {name: found[name] for name in texts})
    guessed = [name for name in numbers if is_text(schema[name]) and name in table.untyped]
    guessed += [name for name in texts if name in table.untyped and not reading.text_labels]
    numeric = [name for name in guessed if _is_numeric(table, name, found[name], name in labels)]
    if set(texts) - set(numeric):  # Beside text labels, a column of nothing but NA is text too.
        numeric = [n for n in numeric if n not in labels or not found[n]["missing"].all()]
    commas = comma_parts(table, {name: found[name] for name in numeric}, reading.decimal)
    columns = {name: as_typed(column(name), found[name], commas) for name in numeric}
    texts = [name for name in texts if name not in numeric]
    never = ["", *([] if reading.text_labels else NEVER_A_CLASS)]
    for name in inputs:
        value = pl.col("value")
        if name in texts:
            # An accent can be saved in two ways.
            clean = value if reading.text_labels else value.str.normalize("NFC")
            clean = pl.when(~value.is_in(never)).then(clean)
            if changed := dict(
                found[name].filter(value.ne_missing(clean)).select(value, clean.alias("new")).rows()
            ):
                columns[name] = column(name).cast(pl.String).replace(changed)
            found[name] = found[name].with_columns(raw=value, value=clean)
        if name not in numeric:
            found[name] = found[name].with_columns(missing=value.is_null())
    if not reading.text_labels:
        written = [name for name in labels if name in table.untyped and is_text(schema[name])]
        label_checks.refuse_lookalikes(table, {n: found[n] for n in written if n in texts})
        label_checks.refuse_padding(table, {n: found[n] for n in written if n in numeric})
        label_checks.check_missing_words(table, {n: found[n] for n in written if n in texts}, note)
    return replace(table, rows=table.rows.with_columns(**columns)), found


def without_missing(table: FileTable, names: Sequence[str], missing: Collection[str]) -> FileTable:
    schema, columns = table.rows.collect_schema(), {}
    for name in (name for name in names if missing):
        if is_text(schema[name]) or is_number(schema[name]):
            text = column(name).cast(pl.String)
            spellings = text, text.str.replace("^(-?[0-9]+)[.,]00?$", "$1")  # -999.0 is -999.
            is_missing = pl.any_horizontal(spelling.is_in(list(missing)) for spelling in spellings)
            columns[name] = pl.when(~is_missing).then(column(name))
    return replace(table, rows=table.rows.with_columns(**columns))


def _with_lists(table: FileTable, labels: Sequence[str], reading: Reading) -> FileTable:
    schema, columns = table.rows.collect_schema(), {}
    missing = [*reading.missing, *([] if reading.text_labels else NEVER_A_CLASS)]
    for name in (name for name in labels if not schema[name].is_nested()):
        text, item = column(name).cast(pl.String), pl.element()
        # A text file cannot tell an empty cell from a null, nor can a column with no value at all.
        text = text.fill_null("") if name in table.untyped or schema[name] == pl.Null else text
        item = item if reading.text_labels else item.str.strip_chars().str.normalize("NFC")
        items = text.str.split(reading.label_separator or "").list.eval(item.filter(item != ""))
        columns[name] = pl.when(~text.is_in(missing)).then(items)
    return replace(table, rows=table.rows.with_columns(**columns))


def _is_numeric(table: FileTable, name: str, census: pl.DataFrame, is_label: bool) -> bool:
    others = census.filter(IS_OTHER)
    if others.is_empty():
        return True
    if is_label and others["rows"].sum() > rows_where(census, IS_NUMBER | pl.col("boolean")):
        return False
    raise not_a_number(table, name, others["value"][0], is_label=is_label)


def not_a_number(table: FileTable, name: str, value: str, *, is_label: bool = False) -> FileError:
    mend, like = "Mend it, or pass it to --missing", ""
    if is_label:
        mend += ", or pass --text-labels if it is a class"
        like = " or Boolean like most of its values"
    if value.endswith("%"):
        mend = f"""Read it with --column "{name}=CAST(REPLACE({name}, '%', '') AS DOUBLE) / 100\""""
    return FileError(f"{table.where(name, value)}, which is not a number{like}. {mend}.")


def comma_parts(
    table: FileTable, censuses: Mapping[str, pl.DataFrame], decimal: str | None
) -> list[int]:
    """The parts in which 1,234 has a decimal comma, as their other numbers show."""
    if decimal is not None or not censuses:
        return list(range(len(table.parts))) if decimal == "comma" else []
    numbers = pl.concat(c.with_columns(name=pl.lit(name)) for name, c in censuses.items())
    point, comma, commas = pl.col("point"), pl.col("comma"), []
    for (place,), own in numbers.filter(IS_NUMBER).group_by(PART):
        shows = own.select(point=(point & ~comma).any(), comma=(comma & ~point).any()).row(0)
        if shows == (False, True):
            commas.append(place)
        elif shows != (True, False):
            # Semicolons are what spreadsheets write where the decimal mark is a comma.
            in_doubt = pl.col("has comma") | any(shows) | (table.parts[place].separator == ";")
            for name, value in own.filter("unclear", in_doubt).select("name", "value").rows():
                raise FileError(
                    f"{table.where(name, value)}, which may have decimals or thousands. "
                    "Say which mark is decimal, with --decimal comma or --decimal point."
                )
    return commas
