"""The confusion heatmap."""

from typing import Any

import polars as pl

from polars_metrics._core.options import whole
from polars_metrics._engine.result import Result
from polars_metrics._verbs.grid import NO_ANSWER, classes_in_order
from polars_metrics.plot._shared import (
    Table,
    alt,
    chart_of,
    largest_groups,
    name_of,
    shortened,
    titled,
)

_MASS, _WHOLE = "\1mass", "\1whole"
_OTHERS, _CONFUSED = "(all others)", "(others, confused)"
_WHOLES = {"truth": "true class", "predicted": "predicted class", "all": "all rows"}


def confusion(result: Table, *, max_groups: int = 12, max_classes: int = 20) -> alt.FacetChart:
    """A heatmap for each group in a result of `confusion`, or in a column `confusion_matrix`.

    A cell's text is its rows, or their weight. Its colour is its `share` if the result has one, and
    else its share of the true class. It keeps the largest groups, and the classes of the largest
    confusions.
    """
    matrix = Result.of(result).cells().readable()
    cells, keys = matrix.table, [key for key in matrix.keys if key not in ("truth", "predicted")]
    cells = cells.drop_nulls("truth")  # A window without rows has no matrix to draw.
    is_weighted, has_share = (name in cells.columns[len(keys) :] for name in ("weight", "share"))
    cells = cells.with_columns(pl.col("weight" if is_weighted else "count").alias(_MASS))
    within = _normalized_by(cells, keys) if has_share else "truth"
    cells = cells.with_columns(_whole(keys, within, has_share).alias(_WHOLE))
    groups, notes = largest_groups(
        cells, keys, pl.col("count").sum(), whole("max_groups", max_groups, 1)
    )
    shown = pl.concat([cells.clear(), *(rows for _, rows in groups.values())])
    classes, total = _classes(shown, whole("max_classes", max_classes, 1))
    if len(classes) < total:
        notes.append(
            f"The {len(classes)} of {total:,} classes in the largest confusions; the rest merged."
        )
    merged = [~pl.col(side).is_in(classes.implode()) for side in ("truth", "predicted")]
    is_confused = (
        len(shown.filter(*merged, pl.col("truth") != pl.col("predicted"), pl.col("count") > 0)) > 0
    )
    extras = [_OTHERS] if len(classes) < total else []
    if is_confused:
        extras.append(_CONFUSED)
        notes.append(f"Errors between merged classes are in {_CONFUSED}.")
    if shown["predicted"].has_nulls():
        extras.append(NO_ANSWER)
    if is_weighted:
        notes.append("Cells are sums of weights.")
    full_names = [name_of([label]) for label in classes.to_list()] + extras
    names = shortened(full_names, 24)

    records: list[dict[str, Any]] = []
    for place, (group, (full, rows)) in enumerate(groups.items()):
        for row, column, amount, share in _grid(rows, classes, extras, within).rows():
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
    colour = alt.Color("share:Q", title=["share of", _WHOLES[within]])
    tiles = base.mark_rect(stroke="white").encode(
        color=colour.scale(
            range=["#f1f6fb", "#6baed6", "#08519c"], interpolate="rgb", domain=[0, 1]
        ).legend(format="%", gradientLength=100)
    )
    dark = alt.when(alt.datum.share > 0.55).then(alt.value("white")).otherwise(alt.value("black"))
    text = base.mark_text(fontSize=11 if step > 32 else 9).encode(text="text:N", color=dark)
    layers = alt.LayerChart(layer=[tiles, text], width=alt.Step(step), height=alt.Step(step))
    facet = alt.Facet("group:N", title=name_of(keys) if keys else None, sort=None)
    return layers.facet(
        facet.sort(field="place", op="min").header(
            labelLimit=max(150, step * len(names)), labelExpr="datum.value" if keys else "''"
        ),
        columns=max(1, min(4, 800 // (step * max(1, len(names))))),
        title=titled("Confusion matrix", notes),
    )


def _whole(keys: list[str], within: str, has_share: bool) -> pl.Expr:
    """The amount that each cell's share is a part of."""

    def summed(name: str) -> pl.Expr:
        scope = keys if within == "all" else [*keys, within]
        return pl.col(name).sum().over(scope) if scope else pl.col(name).sum()

    if not has_share:
        return summed(_MASS)
    # Shares that add up to less than 1 show that the user has filtered some cells out.
    kept = summed("share").clip(upper_bound=1)
    return pl.when(kept > 0).then(summed(_MASS) / kept).otherwise(summed(_MASS))


def _normalized_by(cells: pl.DataFrame, keys: list[str]) -> str:
    """The `normalize=` that explains the shares best, since a result does not record it."""

    def misfit(within: str, allow_filtered: bool) -> float:
        expected = pl.col(_MASS) / _whole(keys, within, allow_filtered)
        gap = cells.select((pl.col("share") - expected).abs().fill_nan(None).max()).item()
        return round(float(gap or 0), 9)

    return min(_WHOLES, key=lambda within: (misfit(within, True), misfit(within, False)))


def _grid(cells: pl.DataFrame, classes: pl.Series, extras: list[str], within: str) -> pl.DataFrame:
    """Each cell's row, column, amount and share. `extras` are the columns after the classes'.

    A merged cell's share is its amount over the wholes of all the classes that it merges.
    """
    others, extra = len(classes), {name: place for place, name in enumerate(extras, len(classes))}
    truth, predicted, places = pl.col("truth"), pl.col("predicted"), list(range(others))
    row, column = (
        side.replace_strict(classes, places, default=others, return_dtype=pl.Int64)
        for side in (truth, predicted)
    )
    column = pl.when(predicted.is_null()).then(extra.get(NO_ANSWER)).otherwise(column)
    scope = {"truth": row, "predicted": column}.get(within, 0 * row)
    is_first = pl.col(within).is_first_distinct() if within != "all" else pl.row_index() == 0
    is_confused = (row == column) & (truth != predicted)
    merged = cells.select(
        row=row,
        column=pl.when(is_confused).then(extra.get(_CONFUSED, others)).otherwise(column),
        amount=_MASS,
        scope=scope,
        whole=pl.col(_WHOLE) * is_first,
    )
    share = pl.col("amount").sum() / pl.col("whole").first()
    wholes = merged.with_columns(pl.col("whole").sum().over("scope"))
    merged = wholes.group_by("row", "column").agg(
        pl.col("amount").sum(), share=share.fill_nan(0).clip(0, 1)
    )
    every = pl.select(row=pl.int_range(others + (_OTHERS in extras))).join(
        pl.select(column=pl.int_range(others + len(extras))), how="cross"
    )
    return every.join(merged, on=["row", "column"], how="left").fill_null(0).sort("row", "column")


def _classes(cells: pl.DataFrame, most: int) -> tuple[pl.Series, int]:
    """The classes to show, and how many there are.

    If all fit, they are in the result's order. Otherwise the two classes of the largest confusion
    come first, then those of the next, and any room that is left goes to those with most errors.
    """
    is_wrong = pl.col("truth").ne_missing(pl.col("predicted"))
    wrong = pl.when(is_wrong).then(_MASS).otherwise(0)
    sides = pl.concat(cells.select(label=side, wrong=wrong) for side in ("truth", "predicted"))
    errors = (
        sides.drop_nulls("label").group_by("label", maintain_order=True).agg(pl.col("wrong").sum())
    )
    labels = errors["label"]
    if len(labels) <= most:
        return classes_in_order(cells), len(labels)
    confusions = (
        cells.filter(is_wrong, pl.col("predicted").is_not_null(), pl.col(_MASS) > 0)
        .group_by("truth", "predicted", maintain_order=True)
        .agg(pl.col(_MASS).sum())
        .sort(_MASS, descending=True, maintain_order=True)
    )
    kept: dict[Any, None] = {}
    for pair in confusions.select("truth", "predicted").iter_rows():
        if len(kept.keys() | pair) > most:
            break
        kept |= dict.fromkeys(pair)
    by_errors = errors.sort("wrong", descending=True, maintain_order=True)["label"].head(2 * most)
    kept |= dict.fromkeys(by_errors.to_list())
    return pl.Series(list(kept)[:most], dtype=labels.dtype), len(labels)


def _brief(amount: float, classes: int) -> str:
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if amount >= max(size * 0.9995, 1e7 if classes <= 4 else 1e4):
            return f"{amount / size:.3g}{letter}"
    if amount == 0 and classes > 8:
        return ""
    return f"{amount:,.0f}" if amount >= 100 or amount == int(amount) else f"{amount:.3g}"
