"""Each group's distance from the reference. Which side of parity is good is not ours to say."""

import math
from typing import Any, Literal

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import whole
from polars_metrics._core.wording import as_given
from polars_metrics.plot._shared import (
    COLOURS,
    GREY,
    Table,
    alt,
    chart_of,
    left_out,
    name_of,
    opened,
    row_axis,
    shortened,
    titled,
)

_PARITY = {"ratio": 1.0, "difference": 0.0}
_TITLES = {"ratio": "Ratio to the reference", "difference": "Difference from the reference"}
_MARGIN = 0.08


def disparity(
    result: Table, *, measure: Literal["ratio", "difference"] = "ratio", max_groups: int = 20
) -> alt.VConcatChart:
    """Each group's ratio to the reference, or its difference, from a result of `disparity`.

    There is a panel for each metric, with a line at parity. An unbounded interval ends in an arrow.
    It keeps the groups with the strongest evidence of a difference.
    """
    if measure not in _PARITY:
        raise OptionError(f'{as_given("measure", measure)} must be "ratio" or "difference".')
    drawn = [measure, f"{measure}_low", f"{measure}_high"]
    gaps = opened(result, "disparity", [*drawn, "p_value", "reference"])
    frame, keys = gaps.table, [key for key in gaps.keys if key != "metric"]
    groups = frame.group_by(*keys, "reference", maintain_order=True).agg(pl.col("p_value").min())
    rank = pl.col("p_value").fill_null(2).rank("ordinal")
    kept = groups.filter(rank <= whole("max_groups", max_groups, 1)).drop("p_value")

    references = [
        name_of(value.values() if isinstance(value, dict) else [value])
        for value in kept["reference"].to_list()
    ]
    full = [name_of(row[:-1]) for row in kept.rows()]
    notes = [f"The reference is {name}." for name in shortened(references[:1], 64)]
    if len(set(references)) > 1:
        full, notes = [f"{a} vs {b}" for a, b in zip(full, references, strict=True)], []
    notes.append("The dashed line is parity.")
    notes += left_out(f"The {len(kept)} clearest", len(kept), len(groups), "groups")

    places = kept.with_row_index("\1place")
    rows = frame.join(places, on=kept.columns, nulls_equal=True, maintain_order="left")
    names, panels = shortened(full, 48), dict[str, list[dict[str, Any]]]()
    for metric, place, n, value, low, high in rows.select("metric", "\1place", "n", *drawn).rows():
        panels.setdefault(metric, []).append(
            {"name": names[place], "full": full[place], "place": place, "n": n}
            | {"value": value, "low": low, "high": high}
        )
    records = [record for panel in panels.values() for record in panel]
    if bare := sum(r["value"] is not None and None in (r["low"], r["high"]) for r in records):
        notes.append(f"{bare:,} with no interval, drawn hollow.")
    charts = [_panel(metric, panel, measure, name_of(keys)) for metric, panel in panels.items()]
    return alt.VConcatChart(vconcat=charts, title=titled(_TITLES[measure], notes))


def _panel(metric: str, records: list[dict[str, Any]], measure: str, keys: str) -> alt.LayerChart:
    parity = _PARITY[measure]
    numbers = [record[part] for record in records for part in ("value", "low", "high")]
    finite = [parity, *(n for n in numbers if n is not None and math.isfinite(n))]
    margin = (max(finite) - min(finite) or 1) * _MARGIN
    left, right = min(finite) - margin, max(finite) + margin
    if measure == "ratio" and min(finite) >= 0:
        left = max(left, 0)

    def marks(record: dict[str, Any]) -> dict[str, Any]:
        value, low, high = record["value"], record["low"], record["high"]
        has_bar = None not in (value, low, high)
        return record | {
            "start": max(low, left) if has_bar else None,
            "end": min(high, right) if has_bar else None,
            "open_start": left if has_bar and low == -math.inf else None,
            "open_end": right if has_bar and high == math.inf else None,
            "solid": value if has_bar else None,
            "hollow": None if has_bar else value,
            "undefined": parity if value is None else None,
        }

    def x(field: str) -> alt.X:
        return alt.X(f"{field}:Q", title=measure).scale(domain=[left, right], nice=False, padding=6)

    order = [record["name"] for record in sorted(records, key=lambda record: record["place"])]
    base = chart_of(map(marks, records)).encode(
        y=row_axis(keys, order),
        tooltip=[alt.Tooltip("full:N", title="group"), "value:Q", "low:Q", "high:Q", "n:Q"],
    )
    point: dict[str, Any] = {"size": 60, "opacity": 1, "color": COLOURS[0]}
    layers = [
        chart_of([{"parity": parity}]).mark_rule(strokeDash=[4, 3]).encode(x=x("parity")),
        base.mark_rule(color=COLOURS[0]).encode(x=x("start"), x2="end:Q"),
        base.mark_point(filled=True, **point).encode(x=x("solid")),
        base.mark_point(filled=False, **point).encode(x=x("hollow")),
        base.mark_point(filled=True, shape="triangle-left", **point).encode(x=x("open_start")),
        base.mark_point(filled=True, shape="triangle-right", **point).encode(x=x("open_end")),
        base.mark_text(text="undefined", align="left", dx=5, color=GREY).encode(x=x("undefined")),
    ]
    title = alt.TitleParams(name_of([metric]), fontSize=12, frame="group")
    return alt.LayerChart(layer=layers, width=420, title=title)
