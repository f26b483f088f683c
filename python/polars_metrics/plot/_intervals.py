"""Points with intervals: a metric by group, and a comparison's differences."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from polars_metrics._core.options import number, whole
from polars_metrics._metrics.signatures import IntoMetric
from polars_metrics.plot._shared import (
    COLOURS,
    GREY,
    Result,
    alt,
    chart_of,
    in_order,
    left_out,
    name_and_direction,
    name_of,
    opened,
    opened_by_group,
    shortened,
    titled,
)

_VERDICTS = {
    "better": (COLOURS[0], "triangle-up"),
    "worse": (COLOURS[1], "triangle-down"),
    "differs": (COLOURS[6], "diamond"),
    "not significant": (GREY, "circle"),
}


def metric(result: Result, name: IntoMetric, *, max_groups: int = 40) -> alt.LayerChart:
    """One metric for each row of a result of `evaluate` or `per_class`, the worst first.

    It draws the intervals if the result has them, and keeps the worst groups. For a metric of your
    own, pass the metric and not its name, so that the chart knows which direction is better.
    """
    name, better = name_and_direction(name)
    frame, keys, size = opened_by_group(result, name)
    defined = frame.drop_nulls(name)
    kept = defined.sort(name, descending=not better, maintain_order=True)
    kept = kept.head(whole("max_groups", max_groups, 1))
    extreme = "highest" if better is None else "worst"
    notes = left_out(f"The {len(kept)} {extreme}", len(kept), len(defined), "groups")
    notes += _undefined(len(frame) - len(defined))
    records = [
        {"value": row[name], "low": row.get(f"{name}_low"), "high": row.get(f"{name}_high")}
        | {"full": name_of(row[key] for key in keys), "n": row[size]}
        for row in kept.iter_rows(named=True)
    ]
    base = _rows(records, notes, name_of(keys) if keys else None, "n:Q")
    x = alt.X("value:Q", title=name_of([name])).scale(zero=False, nice=False, padding=10)
    points = base.mark_point(filled=True, size=60, opacity=1, color=COLOURS[0]).encode(x=x)
    bars = base.mark_rule(color=COLOURS[0]).encode(x="low:Q", x2="high:Q")
    layers = [points, bars] if f"{name}_low" in frame.columns else [points]
    return alt.LayerChart(layer=layers, width=420, title=titled(name, notes))


def comparison(
    result: Result, *, max_rows: int = 40, alpha: float = 0.05, metrics: Iterable[IntoMetric] = ()
) -> alt.LayerChart:
    """The differences in a result of `compare`, marked by whether `p_adjusted` is below `alpha`.

    It keeps the rows with the strongest evidence. `metrics` are your own metrics in the result,
    whose direction the chart must know to call a difference better or worse.
    """
    frame, keys = opened(result, "compare", ["model", "metric", "difference", "p_adjusted"])
    keys, alpha = [*keys, "model", "metric"], number("alpha", alpha, 0, 1)
    directions = dict(map(name_and_direction, [*frame["metric"].unique(), *metrics]))
    defined = frame.drop_nulls("difference")
    rank = pl.col("p_value").fill_null(2).rank("ordinal")
    kept = defined.filter(rank <= whole("max_rows", max_rows, 1))
    notes = left_out(f"The {len(kept)} clearest", len(kept), len(defined), "comparisons")
    notes += _undefined(len(frame) - len(defined))
    records = [
        {"value": row["difference"], "low": row["ci_low"], "high": row["ci_high"]}
        | {"full": name_of(row[key] for key in keys), "p_adjusted": row["p_adjusted"]}
        | {"verdict": _verdict(row, alpha, directions[row["metric"]])}
        for row in kept.iter_rows(named=True)
    ]
    verdicts = [v for v in _VERDICTS if any(record["verdict"] == v for record in records)]
    colours, shapes = ([_VERDICTS[verdict][part] for verdict in verdicts] for part in (0, 1))
    legend = alt.Legend(title=f"at p_adjusted < {alpha:g}", orient="bottom")
    base = _rows(records, notes, name_of(keys), "p_adjusted:Q")
    colour = alt.Color("verdict:N", legend=legend).scale(domain=verdicts, range=colours)
    points = base.mark_point(filled=True, size=80, opacity=1).encode(
        x=alt.X("value:Q", title="candidate minus baseline").scale(padding=10),
        color=colour,
        shape=alt.Shape("verdict:N", legend=legend).scale(domain=verdicts, range=shapes),
    )
    bars = base.mark_rule(color=GREY).encode(x="low:Q", x2="high:Q")
    zero = chart_of([{"value": 0}]).mark_rule(strokeDash=[4, 3]).encode(x="value:Q")
    title = titled("Difference from the baseline", notes)
    return alt.LayerChart(layer=[zero, bars, points], width=420, title=title)


def _verdict(row: dict[str, Any], alpha: float, higher_is_better: bool | None) -> str:
    if row["p_adjusted"] is None or row["p_adjusted"] >= alpha:
        return "not significant"
    if higher_is_better is None:
        return "differs"
    return "better" if (row["difference"] > 0) == higher_is_better else "worse"


def _undefined(count: int) -> list[str]:
    return [f"{count:,} with no defined value left out."] if count else []


def _rows(
    records: Sequence[dict[str, Any]], notes: list[str], title: str | None, extra: str
) -> alt.Chart:
    names = shortened([record["full"] for record in records], 48)
    if unbounded := sum(record["high"] == math.inf for record in records):
        notes.append(f"{unbounded:,} unbounded intervals are not drawn.")
    chart = chart_of(r | {"name": names[place], "place": place} for place, r in enumerate(records))
    return chart.encode(
        y=alt.Y("name:N", sort=in_order(), title=title).axis(
            labelLimit=340, grid=True, titleAngle=0, titleAlign="right", titleX=-7, titleY=-4
        ),
        tooltip=[alt.Tooltip("full:N", title="group"), "value:Q", "low:Q", "high:Q", extra],
    )
