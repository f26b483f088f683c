"""Keys with totals, for people to read."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_metrics._core.text import label_text

TOTAL = "(all)"


def with_totals_named(table: pl.DataFrame, totals: Sequence[str]) -> pl.DataFrame:
    """These keys as text, which is `(all)` in a total, and without their flags."""
    for key in totals:
        texts = list(map(_text, table[key].to_list(), table[f"{key}_total"].to_list()))
        table = table.with_columns(pl.Series(key, texts, pl.String)).drop(f"{key}_total")
    return table


def keys_with_totals_named(keys: Mapping[str, object], totals: Sequence[str]) -> dict[str, object]:
    """The same for the keys of one row."""
    named = dict(keys)
    for key in totals:
        named[key] = _text(named[key], named.pop(f"{key}_total"))
    return named


def _text(value: object, is_total: object) -> str | None:
    if is_total:
        return TOTAL
    if value is None or isinstance(value, str):
        return f'"{value}"' if value == TOTAL else value
    return label_text(value)
