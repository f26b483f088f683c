"""A metric over time, one line for each group."""

import json
import math
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import whole
from polars_metrics._core.wording import option
from polars_metrics._engine.result import first_rows
from polars_metrics._metrics.signatures import IntoMetric
from polars_metrics.plot._shared import (
    COLOURS,
    DASHES,
    Table,
    alt,
    chart_of,
    left_out,
    line_legend,
    name_of,
    opened_at,
    shortened,
    titled,
)
from polars_metrics.plot._time import seconds_of, stray_among_times

_WIDTH, _LETTER = 420, 6
_MOST_POINTS, _MOST_MARKED = 400, 60


def trend(
    result: Table, name: IntoMetric, *, time: str | None = None, max_groups: int = 7
) -> alt.LayerChart:
    """One metric in time order, from `evaluate`, `per_class` or `drift`, with its interval band.

    `time` names the key along the axis. By default it is the key that holds dates, times, or ISO
    text such as `2026-03-02`, `2026-W09` or `2026-03`. The other keys make the lines, and those
    with the worst values are kept.
    """
    groups, column, better = opened_at(result, name)
    for key in groups.totals:
        if key == time or (time is None and _is_time(groups.table[key])):
            # A total over time has no place on the axis.
            table = groups.table.filter(~groups.table[f"{key}_total"]).drop(f"{key}_total")
            groups = replace(groups, table=table)
    groups = groups.readable()
    frame, keys = groups.table, list(groups.keys)
    time, places = _time_axis(frame, keys, time)
    others = [key for key in keys if key != time]

    ends = {end: frame.get_column(f"{column}_{end}", default=None) for end in ("low", "high")}
    points = pl.DataFrame({"at": places, "value": frame[column], **ends}).with_row_index("row")
    points = points.with_columns(line=first_rows(frame, others)).drop_nulls("at")
    value = pl.col("value").cast(pl.Float64)
    lines = points.group_by("line").agg(worst=(value if better else -value).min()).sort("line")
    defined = lines.drop_nulls()
    most = whole("max_groups", max_groups, 1)
    kept = defined.filter(pl.col("worst").rank("ordinal") <= most)["line"].to_list()
    extreme = "highest" if better is None else "worst"
    notes = left_out(f"The {len(kept)} {extreme}", len(kept), len(defined), "groups")
    if len(defined) < len(lines):
        notes.append(f"{len(lines) - len(defined):,} with no defined value left out.")
    if places.has_nulls():
        notes.append(f"{places.null_count():,} with no time left out.")
    periods, points = points.unique("at"), points.filter(pl.col("line").is_in(kept))
    if "n_periods" in frame.columns:
        # Windows cover every period, but a class has no row where it does not occur.
        every = points.select("line").unique().join(periods.select("at", "row"), how="cross")
        gaps = every.join(points, on=["line", "at"], how="anti")
        points = pl.concat([points, gaps], how="diagonal")
    points = points.sort("line", "at")
    if len(drawn := _thinned(points)) < len(points):
        notes.append("Of points that lie close in time, the lowest and highest are drawn.")

    full = {line: name_of(frame[key][line] for key in others) for line in kept}
    names = shortened(list(full.values()), 32)
    records: list[dict[str, Any]] = [
        point
        | {"time": name_of([frame[time][point["row"]]]), "full": full[point["line"]]}
        | {"group": names[kept.index(point["line"])]}
        for point in drawn.to_dicts()
    ]
    labels = {record["at"]: record["time"] for record in records}
    is_number = frame[time].dtype.is_numeric()
    axis = alt.Axis(tickCount=6, grid=False) if is_number else _axis(labels)
    shown = line_legend(others, names)
    base = chart_of(records).encode(
        x=alt.X("at:Q", title=name_of([time]), axis=axis).scale(zero=False, nice=False, padding=10)
    )
    colour = alt.Color("group:N", legend=shown).scale(domain=names, range=COLOURS)
    dash = alt.StrokeDash("group:N", legend=shown).scale(domain=names, range=DASHES)
    y = alt.Y("value:Q", title=name_of([column])).scale(zero=False)
    layers = [base.mark_line().encode(y=y, color=colour, strokeDash=dash)]
    if f"{column}_low" in frame.columns:
        band = base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q", color=colour)
        layers.insert(0, band)
    size = 24 if len(labels) <= _MOST_MARKED else 4
    tooltip = [alt.Tooltip("full:N", title="group"), "time:N", "value:Q", "low:Q", "high:Q"]
    layers.append(base.mark_circle(size=size, opacity=1).encode(y=y, color=colour, tooltip=tooltip))
    return alt.LayerChart(layer=layers, width=_WIDTH, height=220, title=titled(column, notes))


def _is_time(key: pl.Series) -> bool:
    return seconds_of(key) is not None


def _time_axis(frame: pl.DataFrame, keys: list[str], time: str | None) -> tuple[str, pl.Series]:
    """The key along the axis, and each row's place on it."""
    found = [key for key in keys if _is_time(frame[key])] if time is None else [time]
    if len(found) == 1 and found[0] in keys:
        key = frame[found[0]]
        places = key.cast(pl.Float64) if key.dtype.is_numeric() else seconds_of(key)
        if places is not None:
            return key.name, places
    for name in keys if not found else {*found} & {*keys}:
        if stray := stray_among_times(frame[name]):
            raise OptionError(stray)
    raise OptionError(
        "a trend needs one key of dates, times, or ISO text such as 2026-03-02 or 2026-W09. Name "
        f"it in {option('time')}, which also takes numbers. "
        f"The keys are: {', '.join(keys) or 'none'}."
    )


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    """A long line keeps the extremes of each stretch, so that no dip is lost, and its gaps."""
    step = pl.when(pl.len() > _MOST_POINTS).then(2 * pl.len() // _MOST_POINTS + 1).otherwise(1)
    points = points.with_columns(stretch=(pl.int_range(pl.len()) // step).over("line"))
    value = pl.col("value").cast(pl.Float64)
    ranks = (v.fill_null(math.inf).rank("ordinal").over("line", "stretch") for v in (value, -value))
    is_gap = value.is_null() & value.is_null().is_first_distinct().over("line", "stretch")
    return points.filter((pl.min_horizontal(ranks) == 1) | is_gap)


def _axis(labels: dict[float, str]) -> alt.Axis:
    """Ticks at the key's own values, as written, and far enough apart to be read."""
    places = sorted(labels)
    share = (max(map(len, labels.values()), default=0) + 3) * _LETTER / _WIDTH
    ticks = places[:1]
    for place in places[1:]:
        room = min(place - ticks[-1], places[-1] - place) / (places[-1] - places[0])
        if room > share or place == places[-1]:
            ticks.append(place)
    texts = json.dumps([labels[tick] for tick in ticks])
    return alt.Axis(
        values=ticks,
        labelExpr=f"{texts}[indexof({json.dumps(ticks)}, datum.value)]",
        labelFlush=False,
        grid=False,
    )
