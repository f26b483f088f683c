"""Keys with totals, for people to read."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.text import label_text

TOTAL = "(all)"


def readable_keys(result: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """The result `with_totals_named` wherever it has the flags of totals, and its other keys."""
    totals = [
        key
        for key in keys
        if result.schema.get(f"{key}_total") == pl.Boolean
        and not result[f"{key}_total"].has_nulls()
        and result[key].filter(result[f"{key}_total"]).is_null().all()
    ]
    result = with_totals_named(result, totals)
    return result, [key for key in keys if key in result.columns]


def with_totals_named(result: pl.DataFrame, totals: Sequence[str]) -> pl.DataFrame:
    """For people to read: these keys as text, which is `(all)` in a total, without their flags."""

    def text(value: object, is_total: bool) -> str | None:
        if is_total:
            return TOTAL
        if value is None or isinstance(value, str):
            return f'"{value}"' if value == TOTAL else value
        return label_text(value)

    for key in totals:
        texts = list(map(text, result[key].to_list(), result[f"{key}_total"].to_list()))
        result = result.with_columns(pl.Series(key, texts, pl.String)).drop(f"{key}_total")
    return result
