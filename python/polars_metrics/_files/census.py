"""Counts the values of columns by kind, in one pass, and reads text as the kind that it is."""

from collections.abc import Collection, Sequence

import polars as pl

from polars_metrics._files.parts import PART, REPEATS

VALUE = pl.col("value")
NEVER_A_CLASS = r"<NA> \N #N/A #DIV/0! #REF! #VALUE! #NAME? #NUM! #NULL! #SPILL! #CALC!".split()  # noqa: SIM905
"""What pandas and databases write for a missing value, and spreadsheets for a failed formula."""
_MISSING = f"(?i)^(na|n/a|null|none|{'|'.join(map(pl.escape_regex, NEVER_A_CLASS))}|)$"
_SIGN = "[-+\u2212]?"
_SPACE = "[ '\u00a0\u202f\u2019]"
_GROUPING = {"point": ",", "comma": "."}
_BATCH = 2**20


def _pattern(mark: str, grouping: str) -> str:
    digits = rf"([0-9]+|[1-9][0-9]{{0,2}}(({grouping}|{_SPACE})[0-9]{{3}})+)"
    number = rf"({digits}({mark}[0-9]*)?|{mark}[0-9]+)(e{_SIGN}[0-9]+)?"
    return rf"(?i)^{_SIGN}({number}|inf|infinity|nan)$"


_WITH = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def _kinds(decimal: str | None) -> dict[str, pl.Expr]:
    """What each value could be. A number that fits both marks has neither, or is like 1,234."""
    text = VALUE.str.strip_chars()
    point, comma = (text.str.contains(_WITH[m]) & (decimal in (None, m)) for m in _WITH)
    return {
        "missing": text.str.contains(_MISSING).fill_null(True),
        "boolean": text.str.contains("(?i)^(true|false)$"),
        "point": point,
        "comma": comma,
        "unclear": point & comma & text.str.contains("[.,]"),
        "has comma": text.str.contains(",", literal=True),
        "whole": text.str.contains(rf"^{_SIGN}[0-9]{{1,19}}([.,]0{{0,2}})?$"),
        "plain float": VALUE.cast(pl.Float64, strict=False).is_not_null(),
        "plain integer": VALUE.cast(pl.Int64, strict=False).is_not_null(),
    }


IS_NUMBER = pl.col("point") | pl.col("comma")
IS_OTHER = ~(pl.col("missing") | pl.col("boolean") | IS_NUMBER)


def take_census(
    rows: pl.LazyFrame, names: Sequence[str], decimal: str | None
) -> dict[str, pl.DataFrame]:
    """For each column: `PART`, `value` as text, its `rows` and its kinds.

    Fractions and long numbers are too many to list, so one `value` stands for all of its kind.
    """
    kinds, schema = _kinds(decimal), rows.collect_schema()
    is_listed = ~IS_NUMBER | VALUE.str.contains(r"^-?[0-9]{1,6}(\.0)?$")
    by = [PART, *kinds, pl.when(is_listed).then(VALUE).alias("listed")]

    def merged(values: pl.LazyFrame) -> pl.LazyFrame:
        return values.group_by(by).agg(VALUE.min(), pl.col("rows").sum()).drop("listed")

    def of_batch(batch: pl.DataFrame, name: str) -> pl.LazyFrame:
        value = pl.selectors.by_name(name).as_expr()
        if schema[name].is_nested():
            value = pl.when(value.is_not_null()).then(pl.lit("[]"))
        elif schema[name].is_float():
            value = pl.when(value % 1 > 0).then(0.5).otherwise(value)
        elif schema[name] == pl.String and decimal != "comma" and _has_long(batch[name]):
            # Patterns are slow, so they see each distinct value once, and long decimals as one.
            number = value.cast(pl.Float64, strict=False)
            is_long = (value.str.len_bytes() > 8) & (number % 1 > 0) & number.is_finite()
            value = pl.when(is_long).then(pl.lit("0.5")).otherwise(value)
        distinct = (
            batch.lazy()
            .group_by(PART, value.alias("value"))
            .agg(rows=pl.col(REPEATS).sum() if REPEATS in schema else pl.len())
        )
        distinct = distinct.cast({"value": pl.String, "rows": pl.Int64})
        return distinct.with_columns(**{k: kind.fill_null(False) for k, kind in kinds.items()})

    chosen = rows.select(PART, pl.selectors.by_name(*names, REPEATS, require_all=False))
    nothing = chosen.clear().collect().clear(1).with_columns(pl.col(pl.String).fill_null(""))
    found = {name: of_batch(nothing, name).clear().collect() for name in names}
    for batch in chosen.collect_batches(chunk_size=_BATCH, maintain_order=False) if names else ():
        for name in names:
            found[name] = merged(
                pl.concat([found[name].lazy(), of_batch(batch, name)], how="diagonal")
            ).collect()
    return {name: census.sort("value", PART) for name, census in found.items()}


def _has_long(text: pl.Series) -> bool:
    return bool((text.str.len_bytes() > 8).any())


def rows_where(census: pl.DataFrame, condition: pl.Expr) -> int:
    return int(census.filter(condition)["rows"].sum())


def as_typed(text: pl.Expr, census: pl.DataFrame, comma_parts: Collection[int]) -> pl.Expr:
    """Text as numbers or Booleans. In `comma_parts`, a value such as 1,234 has a decimal comma."""
    known = census.filter(~pl.col("missing"))
    numbers = known.filter(IS_NUMBER)
    if known.is_empty():
        return pl.lit(None)
    is_whole = numbers["whole"].all()
    if known["plain integer"].all():
        return text.cast(pl.Int64, strict=False)
    if known["plain float"].all() and not is_whole and not comma_parts:
        return text.cast(pl.Float64, strict=False)
    text = text.str.strip_chars().str.to_lowercase()
    text = pl.when(~text.str.contains(_MISSING)).then(text)
    if numbers.is_empty():
        return text == "true"

    def plain(mark: str) -> pl.Expr:
        bare = text.str.replace_all(f"[{_GROUPING[mark]}]|{_SPACE}", "")
        return bare.str.replace_many({",": ".", "\u2212": "-", "true": "1", "false": "0"})

    number = plain("point")
    if comma_parts or not numbers["point"].all():
        in_comma_part = pl.col(PART).is_in(list(comma_parts)) & text.str.contains(_WITH["comma"])
        has_comma = in_comma_part | ~text.str.contains(_WITH["point"])
        number = pl.when(has_comma).then(plain("comma")).otherwise(number)
    if not is_whole:
        return number.cast(pl.Float64)
    # Whole numbers do not go through floats, which would merge large ones.
    is_long = (numbers["value"].str.len_bytes() > 18).any()
    return number.str.replace(r"\.0*$", "").cast(pl.Int128 if is_long else pl.Int64)
