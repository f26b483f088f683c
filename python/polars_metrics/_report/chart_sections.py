"""The sections that are charts alone. Each draws the groups of most concern."""

from contextlib import suppress
from typing import Any

import polars as pl

from polars_metrics import plot
from polars_metrics._core.errors import DataError
from polars_metrics._report.findings import Findings
from polars_metrics._report.markup import charts, remark
from polars_metrics._report.residuals import ERRORS, LEVEL, errors_by_prediction
from polars_metrics._report.study import KEY, Source
from polars_metrics._report.words import clipped, label
from polars_metrics.plot._shared import name_of
from polars_metrics.plot._time import stray_among_times

_MOST_LINES, _MOST_SMALL_MATRICES, _MOST_LARGE_MATRICES = 7, 10, 2
_LONGEST_STEP = 0.02
"""Of recall, between two points of a curve. That is six pixels."""


def trend(found: Findings) -> list[str]:
    study = found.study
    if study.time is None:
        strays = (stray_among_times(study.table[key]) for key in study.keys)
        return [remark(f"Not shown: {stray}") for stray in strays if stray]
    metrics = found.charted
    bands = any(f"{metric.name}_low" in study.groups.columns for metric in metrics)
    return [
        remark(f"Bands are {study.level * 100:g}% confidence intervals." if bands else ""),
        charts(plot.trend(study.groups, metric, time=study.time) for metric in metrics),
    ]


def _in_focus(found: Findings, result: pl.DataFrame, most: int) -> tuple[pl.DataFrame, str]:
    """A verb's result for the groups of most concern, and a sentence on the others."""
    study, keys = found.study, found.study.group_keys
    if not keys:
        return result, ""
    groups = study.without_totals(study.groups[found.by_concern]).select(keys)
    kept = groups.head(most).rename(lambda key: KEY + key)
    result = result.join(kept, on=kept.columns, how="semi", nulls_equal=True, maintain_order="left")
    # A space keeps a key apart from the result's own columns.
    result = result.rename({KEY + key: f"{key} " for key in keys})
    note = f"These are the {most} of {len(groups):,} groups that are of most concern."
    return result, note if most < len(groups) else ""


def residuals(found: Findings) -> list[str]:
    if (errors := errors_by_prediction(found.study)) is None:
        return []
    errors, note = _in_focus(found, errors, _MOST_LINES)
    reading = (
        "The rows are split into ten equal parts by their prediction. Bands are intervals. Where "
        "mean_error is above 0 the predictions are too high. Where mae is high they are far off."
    )
    return [remark(reading, note), charts(plot.trend(errors, n, time=LEVEL) for n in ERRORS)]


def matrices(found: Findings) -> list[str]:
    if found.classes is None or (cells := found.classes.cells) is None or cells.is_empty():
        return []
    is_small = cells["truth"].n_unique() <= 6
    most = _MOST_SMALL_MATRICES if is_small else _MOST_LARGE_MATRICES
    if is_small and len(found.study.without_totals(found.study.groups)) > most:
        most //= 2
    cells, note = _in_focus(found, cells, most)
    if cells["truth"].dtype == pl.Boolean:
        # Beside the word "truth", "false" would read as "wrong".
        names = {True: "positive", False: "negative"}
        if isinstance(name := found.study.options.get("positive"), str):
            names = {True: name, False: f"not {name}"}
        cells = cells.with_columns(pl.col("truth", "predicted").replace_strict(names, default=None))
    keys, drawn = cells.columns[: len(found.study.group_keys)], []
    for part in cells.partition_by(keys, maintain_order=True) if keys else [cells]:
        chart = plot.confusion(part.drop(keys))
        chart.spec.layer[0].encoding.color = chart.spec.layer[0].encoding.color.legend(None)
        if keys:
            chart.title.text = clipped(name_of(map(label, part.row(0)[: len(keys)])), 36)
        drawn.append(chart)
    reading = (
        "A row is a true class, and its cell on the diagonal counts the right answers. The darker "
        "a cell, the larger its share of that class."
    )
    return [remark(reading, note), charts(drawn)]


def confusion_changes(found: Findings) -> list[str]:
    if (changes := found.class_changes) is None or not changes.confusions["truth"].count():
        return []
    keys = "model", "truth", "predicted", "metric"
    cells = changes.confusions.select(
        *keys, pl.lit(1).alias("n"), "difference", "p_value", "verdict"
    )
    chart = plot.confusion_change(cells.sort(keys), max_groups=_MOST_LARGE_MATRICES, max_classes=12)
    reading = (
        "A row is a true class, over all groups together. Orange errors became more common than "
        "they were for the baseline, and blue ones less."
    )
    return [remark(reading), charts([chart])]


def curves(found: Findings) -> list[str]:
    study, options = found.study, found.study.options
    scored = [metric for metric in study.metrics.values() if metric.family.reads_scores]
    # A curve is of one score for two classes, and over rows. It cannot count unanswered ones.
    is_drawable = all(m.average == "binary" and "positive" in m.options for m in scored)
    is_drawable &= options.get("unanswered") != "wrong"
    if "per" in options or not is_drawable or not (scored or "threshold" in options):
        return []
    rows, keys = study.rows_for(scored), study.group_keys
    given = {name: options.get(name) for name in ("positive", "bins")}
    scores, models = study.model_columns("score"), study.model_columns("predicted")
    given["score"] = scores or models or options.get("score", options.get("predicted"))
    names = dict(zip(scores, models, strict=False))

    def in_focus(result: pl.DataFrame) -> tuple[pl.DataFrame, str]:
        if names:  # A model is named after its column of labels, not that of its scores.
            result = result.with_columns(pl.col(KEY + "model").replace(names))
        return _in_focus(found, result, _MOST_LINES)

    points = _points_of_curves(rows, keys, given)
    is_probability = "truth" in options and points["threshold"].is_between(0, 1).all()
    points, note = in_focus(points)
    if points.drop_nulls(["recall", "fpr"]).is_empty():
        return [remark("There are none, because each group has only one true class.")]
    drawn = [plot.roc(points), plot.precision_recall(points)]
    reading = "The first two show what each threshold on the score would give."
    if is_probability:
        drawn.append(
            plot.calibration(in_focus(rows.call("calibration", keys, **given | {"bins": 10}))[0])
        )
        reading += " In the third, scores that are true probabilities lie on the diagonal."
    else:
        reading = reading.replace("The first two", "They")
    return [remark(reading, note), charts(drawn)]


def _points_of_curves(rows: Source, keys: list[str], given: dict[str, Any]) -> pl.DataFrame:
    """The edges of bins are points of the exact curve, and need no sort. Often they are enough."""
    if given["bins"] is None and "truth" in rows.options:
        with suppress(DataError):  # Only probabilities have bins.
            points = rows.call("curve", keys, **given | {"bins": "logit"})
            recall = pl.col("recall")
            step = (recall - recall.shift(fill_value=0)).over([KEY + key for key in keys] or 0)
            if points.select((step <= _LONGEST_STEP).all()).item():
                return points
    return rows.call("curve", keys, **given)
