"""The confusion heatmap."""

from typing import Any

import polars as pl

from polars_metrics._inputs.options import whole
from polars_metrics.plot._shared import (
    Result,
    alt,
    chart_of,
    largest_groups,
    name_of,
    opened,
    shortened,
    titled,
)


def confusion(result: Result, *, max_groups: int = 12, max_classes: int = 20) -> alt.FacetChart:
    """A heatmap for each group in a result of `confusion`.

    A cell's text is its rows, or their weight. Its colour is its `share` if the result has one, and
    else its share of the true class. It keeps the largest groups, and the classes with most errors.
    """
    cells, keys = opened(result, "confusion", ["truth", "predicted", "count"])
    is_weighted, has_share = (name in cells.columns[len(keys) :] for name in ("weight", "share"))
    cells = cells.with_columns(pl.col("weight" if is_weighted else "count").alias("\1mass"))
    groups, notes = largest_groups(
        cells, keys, pl.col("count").sum(), whole("max_groups", max_groups, 1)
    )
    shown = pl.concat([cells.clear(), *(rows for _, rows in groups.values())])
    classes, total = _classes(shown, whole("max_classes", max_classes, 1))
    if len(classes) < total:
        notes.append(
            f"The {len(classes)} of {total:,} classes with most errors; the others are merged."
        )
    notes += ["Cells are sums of weights."] * is_weighted
    full_names = [name_of([label]) for label in classes] + ["(all others)"] * (len(classes) < total)
    names = shortened(full_names, 24)

    records: list[dict[str, Any]] = []
    for place, (group, (full, rows)) in enumerate(groups.items()):
        for (row, column), (amount, share) in _grid(rows, classes, len(names), has_share).items():
            records.append(
                {"group": group, "place": place, "row": row, "column": column}
                | {"truth": names[row], "predicted": names[column], "amount": amount}
                | {"share": share, "text": _brief(amount, len(names))}
                | {"cell": f"{full}: {full_names[row]} as {full_names[column]}"}
            )

    step = 64 if len(classes) <= 4 else 40 if len(classes) <= 8 else 32
    upright = max(map(len, names), default=0) * 6 < step
    base = chart_of(records).encode(
        x=alt.X("predicted:N", sort=alt.EncodingSortField("column", op="min")).axis(
            labelAngle=0 if upright else -45, ticks=False, domain=False
        ),
        y=alt.Y("truth:N", sort=alt.EncodingSortField("row", op="min")).axis(
            ticks=False, domain=False
        ),
        tooltip=["cell:N", "amount:Q", alt.Tooltip("share:Q", format=".1%")],
    )
    colour = alt.Color("share:Q", title="share" if has_share else ["share of", "true class"])
    tiles = base.mark_rect(stroke="white").encode(
        color=colour.scale(scheme="blues", domain=[0, 1]).legend(format="%", gradientLength=100)
    )
    dark = alt.when(alt.datum.share > 0.55).then(alt.value("white")).otherwise(alt.value("black"))
    text = base.mark_text(fontSize=11 if step > 32 else 9).encode(text="text:N", color=dark)
    layers = alt.LayerChart(layer=[tiles, text], width=alt.Step(step), height=alt.Step(step))
    facet = alt.Facet("group:N", title=name_of(keys) if keys else None, sort=list(groups))
    return layers.facet(
        facet.sort(field="place", op="min").header(
            labels=bool(keys), labelLimit=max(150, step * len(classes))
        ),
        columns=max(1, min(4, 800 // (step * max(1, len(classes))))),
        title=titled("Confusion matrix", notes),
    )


def _grid(
    cells: pl.DataFrame, classes: list[Any], size: int, has_share: bool
) -> dict[tuple[int, int], tuple[float, float]]:
    """Each cell's amount and share. Classes that are left out share the last row and column."""
    places = {label: place for place, label in enumerate(classes)}
    amounts, shares = ([[0.0] * size for _ in range(size)] for _ in range(2))
    for truth, predicted, amount, share in cells.select(
        "truth", "predicted", "\1mass", pl.col("share") if has_share else pl.lit(0)
    ).rows():
        row, column = (places.get(label, size - 1) for label in (truth, predicted))
        amounts[row][column] += amount
        shares[row][column] += share or 0
    return {
        (row, column): (
            amount,
            min(1, shares[row][column]) if has_share else amount / (sum(line) or 1),
        )
        for row, line in enumerate(amounts)
        for column, amount in enumerate(line)
    }


def _classes(cells: pl.DataFrame, most: int) -> tuple[list[Any], int]:
    """The classes to show, in the result's order, and how many there are."""
    wrong = pl.when(pl.col("truth") != pl.col("predicted")).then("\1mass").otherwise(0)
    sides = pl.concat(cells.select(label=side, wrong=wrong) for side in ("truth", "predicted"))
    errors = sides.group_by("label", maintain_order=True).agg(pl.col("wrong").sum())
    kept = errors.filter(pl.col("wrong").rank("ordinal", descending=True) <= most)["label"]
    # Only a result with every cell has an order of its own, from labels=.
    is_full = len(cells) % max(1, len(errors) ** 2) == 0
    return (kept if is_full else kept.sort()).to_list(), len(errors)


def _brief(amount: float, classes: int) -> str:
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if amount >= max(size * 0.9995, 1e7 if classes <= 4 else 1e4):
            return f"{amount / size:.3g}{letter}"
    if amount == 0 and classes > 8:
        return ""
    return f"{amount:,.0f}" if amount >= 100 or amount == int(amount) else f"{amount:.3g}"
