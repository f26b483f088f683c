"""What the charts share: groups, short names, colours and the frame around them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.text import label_text
from polars_metrics._core.totals import readable_keys

try:
    import altair as alt
except ImportError as error:
    raise ImportError(
        "charts need Altair. Install polars-metrics with its extra [plot]."
    ) from error

__all__ = ["alt"]

# Okabe and Ito's colours, which stay apart under colour blindness, without the pale yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#6b6b6b"
Result = pl.DataFrame | pl.LazyFrame


def collected(result: Result) -> pl.DataFrame:
    if not isinstance(result, Result):
        raise OptionError(f"a chart takes a verb's result as a Polars frame, not {type(result)}.")
    return result.lazy().collect()


def opened(result: Result, verb: str, columns: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """The result and its keys, which are the columns before the first of `columns`.

    A total's key reads `(all)`.
    """
    frame = collected(result)
    if lacking := [name for name in columns if name not in frame.columns]:
        raise OptionError(
            f"this chart draws a result of {verb} with the column {lacking[0]!r}, "
            f"but the columns are {', '.join(frame.columns)}."
        )
    return readable_keys(frame, frame.columns[: frame.columns.index(columns[0])])


def name_of(values: Iterable[object]) -> str:
    """Altair saves a chart in a script element, unescaped. An invisible mark keeps text from
    ending that element.
    """
    name = " / ".join(map(label_text, values)) or "all rows"
    return re.sub("(?i)<(?=/script|!--)", "<\u2060", name)


def shortened(names: Sequence[str], width: int) -> list[str]:
    """Cut in the middle, and numbered where two would look alike."""
    half = (width - 1) // 2
    short = [name if len(name) <= width else f"{name[:half]}…{name[-half:]}" for name in names]
    return [
        f"{name} ({short[:place].count(name) + 1})" if short.count(name) > 1 else name
        for place, name in enumerate(short)
    ]


def largest_groups(
    frame: pl.DataFrame, keys: list[str], size: pl.Expr, most: int
) -> tuple[dict[str, tuple[str, pl.DataFrame]], list[str]]:
    """Each kept group's full name and rows under its short name, and a note on the others."""
    if not keys:
        return {name_of([]): (name_of([]), frame)}, []
    sizes = frame.group_by(keys, maintain_order=True).agg(size.alias("\1"))
    kept = sizes.filter(pl.col("\1").rank("ordinal", descending=True) <= most).drop("\1")
    rows = frame.join(kept, on=keys, how="semi", nulls_equal=True, maintain_order="left")
    parts = rows.partition_by(keys, maintain_order=True) if len(rows) else []
    names = [name_of(part.select(keys).row(0)) for part in parts]
    groups = dict(zip(shortened(names, 32), zip(names, parts, strict=True), strict=True))
    return groups, left_out(f"The {len(kept)} largest", len(kept), len(sizes), "groups")


def left_out(shown: str, kept: int, total: int, what: str) -> list[str]:
    return [f"{shown} of {total:,} {what}; {total - kept:,} left out."] if kept < total else []


def chart_of(records: Iterable[dict[str, Any]]) -> alt.Chart:
    """Records have our own field names, so no user's text is read as Vega's syntax."""

    def finite(value: object) -> object:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    values = [{name: finite(value) for name, value in record.items()} for record in records]
    return alt.Chart(alt.InlineData(values=values))


def titled(text: str, notes: Sequence[str]) -> alt.TitleParams:
    return alt.TitleParams(
        name_of([text]), subtitle=list(notes), anchor="start", subtitleColor=GREY, offset=10
    )


def in_order() -> alt.EncodingSortField:
    return alt.EncodingSortField("place", op="min")
