"""The heatmap of the difference between two confusion matrices."""

from typing import Any

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import whole
from polars_metrics._core.wording import setting
from polars_metrics._verbs.grid import NO_ANSWER
from polars_metrics.plot._shared import (
    COLOURS,
    Table,
    alt,
    chart_of,
    largest_groups,
    left_out,
    name_of,
    opened,
    shortened,
    titled,
)

_SIDES = ["truth", "predicted"]


def confusion_change(
    result: Table, *, max_groups: int = 12, max_classes: int = 20
) -> alt.FacetChart:
    """The candidate's matrix less the baseline's, from `compare(breakdown="confusion")`.

    A cell is the change in an error's share of its true class, in percentage points. It has a frame
    if its `verdict` is clear. It keeps the largest groups, and the classes of the surest changes.
    """
    compared = opened(result, "compare", ["difference", "p_value", "verdict"])
    if compared.breakdown != _SIDES:
        raise OptionError(
            f"this chart draws a result of compare with {setting('breakdown', 'confusion')}."
        )
    keys = [key for key in compared.keys if key not in (*_SIDES, "metric")]
    groups, notes = largest_groups(
        compared.table, keys, pl.col("n").sum(), whole("max_groups", max_groups, 1)
    )
    shown = pl.concat([compared.table.clear(), *(rows for _, rows in groups.values())])
    shown = shown.drop_nulls("truth")
    classes, total = _classes(shown, whole("max_classes", max_classes, 1))
    notes += left_out(
        f"The {len(classes)} that changed most surely", len(classes), total, "classes"
    )
    notes.append("A frame marks a significant change. Right answers are left blank.")
    answers = [*classes, None] if shown["predicted"].has_nulls() else classes
    full_names = [NO_ANSWER if label is None else name_of([label]) for label in answers]
    names, place_of = shortened(full_names, 24), {label: n for n, label in enumerate(answers)}

    records: list[dict[str, Any]] = []
    for place, (group, (full, rows)) in enumerate(groups.items()):
        is_kept = pl.col("truth").is_in(classes), pl.col("predicted").is_in(classes).fill_null(True)
        cells = rows.filter(is_kept).select(*_SIDES, "difference", "verdict").rows()
        changes = {(place_of[truth], place_of[answer]): rest for truth, answer, *rest in cells}
        for row in range(len(classes)):
            for column in range(len(answers)):
                change, verdict = changes.get((row, column), (0.0, "unclear"))
                points = None if change is None else change * 100
                records.append(
                    {"group": group, "place": place, "verdict": verdict}
                    | {"truth": names[row], "predicted": names[column]}
                    | {"points": points or 0.0, "text": _brief(points)}
                    | {"cell": f"{full}: {full_names[row]} as {full_names[column]}"}
                )

    step = 64 if len(classes) <= 4 else 40 if len(classes) <= 8 else 32
    upright = max(map(len, names), default=0) * 6 < step
    base = chart_of(records).encode(
        x=alt.X("predicted:N")
        .scale(domain=names)
        .axis(labelAngle=0 if upright else -45, ticks=False, domain=False),
        y=alt.Y("truth:N").scale(domain=names[: len(classes)]).axis(ticks=False, domain=False),
        tooltip=["cell:N", alt.Tooltip("points:Q", format="+.2f"), "verdict:N"],
    )
    reach = max((abs(record["points"]) for record in records), default=0) or 1
    colour = alt.Color("points:Q", title=["points of", "true class"]).scale(
        domain=[-reach, 0, reach], range=[COLOURS[0], "#f7f7f7", COLOURS[1]], interpolate="rgb"
    )
    tiles = base.mark_rect(stroke="white").encode(color=colour.legend(gradientLength=100))
    frames = base.mark_rect(filled=False, stroke="black", strokeWidth=1.5)
    is_dark = abs(alt.datum.points) > 0.7 * reach
    dark = alt.when(is_dark).then(alt.value("white")).otherwise(alt.value("black"))
    text = base.mark_text(fontSize=11 if step > 32 else 9).encode(text="text:N", color=dark)
    layers = alt.LayerChart(
        layer=[tiles, frames.transform_filter(alt.datum.verdict != "unclear"), text],
        width=alt.Step(step),
        height=alt.Step(step),
    )
    facet = alt.Facet("group:N", title=name_of(keys), sort=None)
    return layers.facet(
        facet.sort(field="place", op="min").header(labelLimit=max(150, step * len(names))),
        columns=max(1, min(4, 800 // (step * max(1, len(names))))),
        title=titled("Change in the confusion matrix", notes),
    )


def _classes(cells: pl.DataFrame, most: int) -> tuple[list[Any], int]:
    """The classes to show, and how many there are. If all fit, they are in the result's order."""
    every = pl.concat([cells["truth"], cells["predicted"]]).drop_nulls().unique(maintain_order=True)
    if len(every) <= most:
        return every.to_list(), len(every)
    surest = cells.sort(
        pl.col("verdict") != "worse", "p_value", nulls_last=True, maintain_order=True
    )
    in_turn = surest.select(pl.concat_list(_SIDES).explode().drop_nulls()).to_series()
    return in_turn.unique(maintain_order=True).head(most).to_list(), len(every)


def _brief(points: float | None) -> str:
    if points is None:
        return "?"
    return "" if abs(points) < 0.05 else f"{points:+.{0 if abs(points) >= 9.95 else 1}f}"
