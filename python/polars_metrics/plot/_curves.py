"""ROC, precision-recall and calibration curves, one line for each group."""

from collections.abc import Callable
from typing import Literal

import polars as pl

from polars_metrics._core.options import whole
from polars_metrics._engine.result import Result
from polars_metrics.plot._shared import (
    COLOURS,
    DASHES,
    GREY,
    Table,
    alt,
    chart_of,
    largest_groups,
    line_legend,
    opened,
    titled,
)

_GRID = 300
_ALONG = ("threshold", "bin_low", "bin_high")
"""The keys that tell apart the points of one line."""
_CURVE = ["tp", "fp", "fn", "tn", "precision", "recall", "fpr"]
_SIZE = pl.sum_horizontal("tp", "fp", "fn", "tn").first()


def roc(result: Table, *, max_groups: int = 7) -> alt.LayerChart:
    """Recall against the false positive rate, from a result of `curve`, for the largest groups."""

    def points(rows: pl.DataFrame) -> pl.DataFrame:
        start = pl.DataFrame({"x": [0.0], "y": [0.0]})
        return pl.concat([start, rows.select(x="fpr", y="recall", at="threshold")], how="diagonal")

    curves = opened(result, "curve", _CURVE)
    return _lines(curves, ("fpr", "recall"), _SIZE, points, max_groups, "ROC curve")


def precision_recall(result: Table, *, max_groups: int = 7) -> alt.LayerChart:
    """Precision against recall, from a result of `curve`, for the largest groups.

    It is drawn in steps, so that its area is the average precision.
    """

    def points(rows: pl.DataFrame) -> pl.DataFrame:
        steps = rows.select(x="recall", y="precision", at="threshold")
        return pl.concat([steps.head(1).with_columns(x=0.0), steps])

    curves = opened(result, "curve", _CURVE)
    axes, title = ("recall", "precision"), "Precision-recall curve"
    return _lines(curves, axes, _SIZE, points, max_groups, title, "step-before")


def calibration(result: Table, *, max_groups: int = 7) -> alt.LayerChart:
    """How often scores come true, from a result of `calibration`, for the largest groups."""

    def points(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(x="mean_score", y="positive_rate", at="n")

    axes = ("mean_score", "positive_rate")
    bins = opened(result, "calibration", [])
    return _lines(bins, axes, pl.col("n").sum(), points, max_groups, "Calibration")


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    """Without the points that lie within a pixel or so of both their neighbours."""
    cell = pl.struct((pl.col("x", "y") * _GRID).floor()).rle_id()
    return points.filter(cell.is_first_distinct() | cell.is_last_distinct())


def _lines(
    result: Result,
    axes: tuple[str, str],
    size: pl.Expr,
    points: Callable[[pl.DataFrame], pl.DataFrame],
    most: int,
    title: str,
    interpolate: Literal["linear", "step-before"] = "linear",
) -> alt.LayerChart:
    frame, keys = result.table, [key for key in result.keys if key not in _ALONG]
    defined = frame.drop_nulls(axes)
    groups, notes = largest_groups(defined, keys, size, whole("max_groups", most, 1))
    before, after = (
        len(f.select(keys).unique()) if keys else min(1, len(f)) for f in (frame, defined)
    )
    if after < before:
        notes.append(f"{before - after:,} with only one class left out.")
    records = [
        point | {"group": group, "full": full, "place": place}
        for group, (full, rows) in groups.items()
        if len(rows)
        for place, point in enumerate(_thinned(points(rows)).to_dicts())
    ]
    is_bins = result.kind == "calibration"
    legend = line_legend(keys, groups)
    x, y = alt.X("x:Q", title=axes[0]), alt.Y("y:Q", title=axes[1])
    base = chart_of(records).encode(
        x=x.scale(domain=[0, 1]),
        y=y.scale(domain=[0, 1]),
        color=alt.Color("group:N", legend=legend).scale(domain=list(groups), range=COLOURS),
        tooltip=[
            alt.Tooltip("full:N", title="group"),
            alt.Tooltip("at:Q", title="n" if is_bins else "threshold"),
        ],
    )
    dash = alt.StrokeDash("group:N", legend=legend).scale(domain=list(groups), range=DASHES)
    layers = [
        base.mark_line(interpolate=interpolate, strokeWidth=1 if is_bins else 2).encode(
            order="place:Q", strokeDash=dash
        )
    ]
    if is_bins:
        area = alt.Size("at:Q", title="n").scale(range=[10, 200], zero=False)
        area = area.legend(tickCount=3, orient="bottom")
        layers.append(base.mark_circle(opacity=0.8).encode(size=area))
    if interpolate == "linear":
        diagonal = chart_of([{"x": 0, "y": 0}, {"x": 1, "y": 1}])
        layers.insert(0, diagonal.mark_line(color=GREY, strokeWidth=0.5).encode(x=x, y=y))
    return alt.LayerChart(layer=layers, width=300, height=300, title=titled(title, notes))
