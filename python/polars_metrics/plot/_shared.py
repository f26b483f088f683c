"""What the charts share: groups, short names, colours and the frame around them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.text import label_text
from polars_metrics._engine.result import Result
from polars_metrics._metrics.signatures import IntoMetric

try:
    import altair as alt
except ImportError as error:
    raise ImportError(
        "charts need Altair. Install polars-metrics with its extra [plot]."
    ) from error

__all__ = ["alt"]

# Okabe and Ito's colours, which stay apart under colour blindness, without the pale yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4], [4, 4], [1, 3]]
GREY = "#6b6b6b"
Table = pl.DataFrame | pl.LazyFrame
_MISREAD = re.compile(
    r"if|constructor|valueOf|to(Locale)?String|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
    r"|__\w+__"
)
"""Vega takes a title that is one of these words of JavaScript for a variable, and fails."""
_INVISIBLE = "\u2060"


def opened(table: Table, verb: str, columns: Sequence[str]) -> Result:
    """The result of this verb, in which a total's key reads `(all)`."""
    result = Result.of(table)
    if result.kind != verb:
        raise OptionError(
            f"this chart draws a result of {verb}, but the columns are "
            f"{', '.join(result.table.columns)}."
        )
    result.require(columns, "this chart")
    return result.readable()


def opened_at(table: Table, metric: IntoMetric) -> tuple[Result, str, bool | None]:
    """A result with a column for each metric, this metric's, and whether higher is better."""
    result = Result.of(table, [] if isinstance(metric, str) else [metric])
    name = metric if isinstance(metric, str) else result.metrics[0].name
    if result.kind not in ("evaluate", "per_class", "drift"):
        raise OptionError(
            f"this chart draws a result of evaluate, per_class or drift, not {result.kind}."
        )
    result.require([name], "this chart")
    if result.kind == "drift" and name in ("psi", "distance", "p_value", "p_adjusted"):
        return result, name, name.startswith("p_")
    known = result.metric(name)
    return result, name, known.higher_is_better if known else None


def line_legend(keys: Sequence[str], names: Iterable[str]) -> alt.Legend | None:
    """It lies below the chart, so that the two fit a narrow screen."""
    if not keys:
        return None
    return alt.Legend(
        title=name_of(keys),
        orient="bottom",
        columns=max(1, 48 // (max(map(len, names), default=0) + 7)),
        labelLimit=240,
        titleLimit=300,
        symbolType="stroke",
        symbolSize=500,
        symbolOpacity=1,
    )


def name_of(values: Iterable[object]) -> str:
    """A group's name, with an invisible mark wherever a browser could take it for code.

    Altair saves a chart in a script element, unescaped, so text must not end that element.
    """
    name = " / ".join(map(label_text, values)) or "all rows"
    if _MISREAD.fullmatch(name):
        return name + _INVISIBLE
    return re.sub("(?i)<(?=/script|!--)", "<" + _INVISIBLE, name)


def shortened(names: Sequence[str], width: int) -> list[str]:
    """Cut in the middle, and numbered where two would look alike."""
    half = (width - 1) // 2
    short = [name if len(name) <= width else f"{name[:half]}…{name[-half:]}" for name in names]
    return [
        f"{name} ({short[:place].count(name) + 1})" if short.count(name) > 1 else name
        for place, name in enumerate(short)
    ]


def largest_groups(
    frame: pl.DataFrame, keys: Sequence[str], size: pl.Expr, most: int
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
    # Altair would check every record of an InlineData against its schema, which is slow.
    return alt.Chart({"values": values})


def titled(text: str, notes: Sequence[str]) -> alt.TitleParams:
    return alt.TitleParams(
        name_of([text]), subtitle=list(notes), anchor="start", subtitleColor=GREY, offset=10
    )


def row_axis(title: str | None, names: Sequence[str]) -> alt.Y:
    """A row for each name. The order is spelled out, so it holds whichever layers draw a row."""
    return (
        alt.Y("name:N", title=title)
        .scale(domain=list(names))
        .axis(labelLimit=340, grid=True, titleAngle=0, titleAlign="right", titleX=-7, titleY=-4)
    )
