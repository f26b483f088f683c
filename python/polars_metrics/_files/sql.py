"""`--where` and `--column`, in Polars' SQL. There, text that is numbers or dates counts as such."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import FileError, OptionError
from polars_metrics._files.census import IS_NUMBER, IS_OTHER, as_typed, rows_where, take_census
from polars_metrics._files.parts import Reading, column
from polars_metrics._files.reading import comma_parts, not_a_number, without_missing
from polars_metrics._files.table import FileTable

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")+)"|\.\w+|(\w+)(?!\w|\s*\()""")
_DAY = r"\d{4}-\d\d-\d\d"
_RESULT = "\1result"
# In these patterns, ¤ stands for the name of a column.
_USED_AS_TEXT = re.compile(
    r"""(?ix) ^\s*¤\s*$
    | \|\|\s*¤(?!\s*[-+*/%:]) | (^|[(,]|\b(when|then|else|and|or)\b)\s*¤\s*\|\|
    | (¤\s*::|\(\s*¤\s*as\b)\s*(text|varchar|string)\b
    | \bconcat(_ws)?\s*\(([^()]*,)?\s*¤\s*[,)]"""
)
_EQUALS_TEXT = re.compile(r"¤\s*(?i:==?|<>|!=|(not\s+)?in\s*\()\s*'(?!true'|false')")
_PASSED_ON = re.compile(
    r"(?i)\b(then|else)\s*¤\s*(when|else|end)\b|^\s*coalesce\(([^()]*,)?\s*¤\s*[,)]"
)
_ORDERED_BY_DAY = re.compile(
    r"""(?ix) ¤\s*(<=?|>=?|(not\s+)?between)\s*'(\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})
    | '\d{4}-\d\d-\d\d[^']*'\s*(<=?|>=?)\s*¤"""
)
_AGAINST_NO_DAY = re.compile(
    r"""(?ix) (^|[^-+\s])\s*¤\s*([<>=!]+|(not\s+)?between(\s*'[^']*'\s*and)?)\s*
    (\d|'(?!'|\d{4}(-\d\d){0,2}['T\ ]))"""
)


def names_in(sql: str) -> list[str]:
    """Every word that could name a column."""
    words = (quoted.replace('""', '"') or bare for quoted, bare in _TOKEN.findall(sql))
    return [word for word in dict.fromkeys(words) if word and not word.isdigit()]


def _uses(sql: str, pattern: re.Pattern[str]) -> dict[int, str]:
    """The names that stand where the pattern has its ¤, by their place in the SQL."""
    return {
        token.start(): name
        for token in _TOKEN.finditer(sql)
        for name in names_in(token[0])
        if pattern.search(f"{sql[: token.start()]}¤{sql[token.end() :]}")
    }


def with_sql(
    table: FileTable, columns: Sequence[tuple[str, str]], where: Sequence[str], reading: Reading
) -> FileTable:
    """Add the columns in order, then keep the rows that meet every condition."""
    for name, sql in columns:
        rows = _evaluated(table, sql, f"--column {name}={sql}", reading)
        untyped = table.untyped - {name}
        if rows.collect_schema()[_RESULT] == pl.String:
            untyped |= {name}
        rows = rows.with_columns(pl.col(_RESULT).alias(name)).drop(_RESULT)
        table = replace(table, rows=rows, untyped=untyped)
    for sql in where:
        # The brackets keep a lone Boolean column from being taken as written.
        rows = _evaluated(table, f"({sql}\n)", f"--where {sql}", reading)
        if (dtype := rows.collect_schema()[_RESULT]) != pl.Boolean:
            raise OptionError(f"--where {sql} gives {dtype}. Write a condition, such as {sql} = 1.")
        table = replace(table, rows=rows.filter(_RESULT).drop(_RESULT))
    return table


def _evaluated(table: FileTable, sql: str, flag: str, reading: Reading) -> pl.LazyFrame:
    """The table's own columns as they are, and the expression's value as `_RESULT`."""
    used = [name for name in names_in(sql) if name in table.names]
    schema, view = table.rows.collect_schema(), without_missing(table, used, reading.missing)
    texts = [name for name in used if name in table.untyped and is_text(schema[name])]
    numbers, days, strays = _views(view, texts, reading)
    for name in set(_uses(sql, _ORDERED_BY_DAY).values()) & set(used) - days.keys():
        _refuse_other_dates(view, name)
    for name in set(_uses(sql, _AGAINST_NO_DAY).values()) & set(used):
        if name in days or isinstance(schema[name], pl.Date | pl.Datetime):
            raise OptionError(
                f"{flag} compares the dates of {name!r} with something else. Write a date in "
                "single quotes, as '2026-03-02'."
            )
    hidden = {name: f"\1{place} as written" for place, name in enumerate(used)}
    spelled = {name: f"\1{place} as text" for place, name in enumerate(used) if name in numbers}
    sql = _with_text(sql, spelled)
    rows = table.rows.with_columns(column(name).alias(own) for name, own in hidden.items())
    rows = without_missing(replace(table, rows=rows), used, reading.missing).rows
    rows = rows.with_columns(column(name).alias(own) for name, own in spelled.items())
    typed, first_error = numbers | days, None
    # A function of text, as in day LIKE '2026-03%' or version = '01', gets the text as written.
    for as_written in ([], *([name] for name in typed), list(typed)):
        attempt = rows.with_columns(**{n: e for n, e in typed.items() if n not in as_written})
        try:
            _refuse_text_against_numbers(attempt, sql)
            result = attempt.sql(f'SELECT *, ({sql}\n) AS "{_RESULT}" FROM self')
            attempt.clear(1).sql(f"SELECT ({sql}\n) FROM self").collect()
        except pl.exceptions.PolarsError as error:
            first_error = first_error or str(error).partition("\n")[0]
        else:
            restored = (pl.col(own).alias(name) for name, own in hidden.items())
            return result.with_columns(restored).drop(*hidden.values(), *spelled.values())
    for name, value in strays.items():
        raise not_a_number(table, name, value)
    cause = re.sub(r"; valid columns.*", "", first_error or "")
    if f".{cause}" in sql:  # Polars gives nothing but the name of a field that is not there.
        cause = f"no field {cause!r} is there, or what should hold it is not an object in every row"
    columns = ", ".join(map(repr, table.parts[0].columns[:20]))
    raise OptionError(f"{flag} cannot be computed: {cause}. The columns are {columns}.")


def _with_text(sql: str, spelled: Mapping[str, str]) -> str:
    """Read the column `spelled[name]` wherever a name is used as text, so that 007 is not 7."""
    places = _uses(sql, _USED_AS_TEXT) | _uses(sql, _EQUALS_TEXT)
    if re.search(r"(?i)\b(then|else)\s*'|^\s*coalesce\([^()]*'\s*\)\s*$", sql):  # It gives text.
        places |= _uses(sql, _PASSED_ON)
    own = {place: f'"{spelled[name]}"' for place, name in places.items() if name in spelled}
    return _TOKEN.sub(lambda token: own.get(token.start(), token[0]), sql)


def _refuse_other_dates(table: FileTable, name: str) -> None:
    """As text, only ISO dates are in the order of time."""
    if not is_text(table.rows.collect_schema()[name]):
        return
    text = column(name).cast(pl.String)
    others = table.rows.select(text).filter(~text.str.contains(rf"^({_DAY}|$)"))
    for value in others.head(1).collect().to_series():
        raise FileError(
            f"{table.where(name, value)}, which is not a date like 2026-03-02. Give its format, as "
            f"""in --column "{name}=DATE({name}, '%d/%m/%Y')", or pass it to --missing."""
        )


def _refuse_text_against_numbers(rows: pl.LazyFrame, sql: str) -> None:
    """In a query, `age > 30` compares a column of text with '30'. As an expression it fails."""
    try:
        rows.clear(1).collect().select(pl.sql_expr(sql))
    except pl.exceptions.PolarsError as error:
        if "cannot compare string with numeric" in str(error):
            raise


def _views(
    table: FileTable, texts: Sequence[str], reading: Reading
) -> tuple[dict[str, pl.Expr], dict[str, pl.Expr], dict[str, str]]:
    """The columns that are numbers, those that are dates, and the word that spoils any other."""
    if not texts:
        return {}, {}, {}
    # Every date is of one kind, so that a column of timestamps is not listed value by value.
    shapes = pl.col(list(texts)).str.replace(rf"^{_DAY}$", "2000-01-01")
    shapes = shapes.str.replace(rf"^{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?$", "T")
    found = take_census(table.rows.with_columns(shapes), texts, reading.decimal)
    others = {name: set(census.filter(IS_OTHER)["value"]) for name, census in found.items()}
    numeric = {name: census for name, census in found.items() if not others[name]}
    commas = comma_parts(table, numeric, reading.decimal)
    numbers = {name: as_typed(column(name), census, commas) for name, census in numeric.items()}
    days, strays = {}, {}
    for name in (name for name in texts if name not in numbers):
        if rows_where(found[name], IS_NUMBER):
            strays[name] = min(others[name])
        elif others[name] == {"2000-01-01"}:
            days[name] = column(name).str.to_date("%F", strict=False)
        elif others[name] <= {"2000-01-01", "T"}:
            days[name] = as_moment(column(name))
    return numbers, days, strays


def as_moment(text: pl.Expr) -> pl.Expr:
    """ISO 8601 text as a timestamp. One with an offset is given in UTC."""
    text = text.str.replace(" ", "T", literal=True).str.replace("Z$", "+00:00")
    local = (text.str.to_datetime(form, strict=False) for form in ("%FT%T%.f", "%FT%R", "%F"))
    zoned = (text.str.to_datetime(form, strict=False) for form in ("%FT%T%.f%#z", "%FT%R%#z"))
    return pl.coalesce(*(moment.dt.replace_time_zone(None) for moment in zoned), *local)
