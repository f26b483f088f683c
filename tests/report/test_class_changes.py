"""A loss in one of many classes, in the report and in the chart of two matrices."""

import html
import re

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm

MODELS = {"predicted": ["old", "new"], "baseline": "old"}


def tickets(loss):
    """The candidate is better in 39 of 40 queues, and sends this share of queue 17 to queue 5."""
    random, size = np.random.default_rng(5), 40_000
    truth, luck, stray = (
        random.integers(0, 40, size),
        random.random(size),
        random.integers(1, 40, size),
    )
    old = np.where(luck < 0.85, truth, (truth + stray) % 40)
    new = np.where((luck < 0.88) & (truth != 17), truth, old)
    new = np.where((truth == 17) & (luck < loss), 5, new)
    rows = pl.DataFrame({"y": truth, "old": old, "new": new}).select(
        pl.format("queue {}", name).alias(name) for name in ("y", "old", "new")
    )
    return rows.with_row_index("id").with_columns(label=pl.col("id") % 2)


def first_screen(page):
    markup = page.html.partition("<main")[2].partition("<section")[0]
    return html.unescape(re.sub("<[^>]*>", " ", markup))


@pytest.mark.parametrize("is_long", [False, True])
def test_the_class_that_lost_ten_points_is_named_first(is_long):
    rows, options = tickets(0.1), MODELS
    if is_long:
        rows = rows.unpivot(["old", "new"], index=["id", "y", "label"])
        options = {"predicted": "value", "model": "variable", "baseline": "old", "by": "label"}
        options["on"] = "id"
    page = pm.report(rows, "y", **options, fail_if_worse=True)
    text = first_screen(page)
    assert page.verdict.passed
    assert "Gate passed, but recall fell in 1 class" in text
    assert re.findall(r"queue \d+", text)[:3] == ["queue 17", "queue 17", "queue 5"]
    assert text.index("queue 17") < text.index("is better")
    assert "in 1 of 40 classes, and 1 confusion grew" in text
    assert "Change in the confusion matrix" in page.html


def test_without_a_loss_the_gate_simply_passes():
    text = first_screen(pm.report(tickets(0), "y", **MODELS, fail_if_worse=True))
    assert "✓ Gate passed" in text
    assert "in none of 40 classes, and no confusion grew" in text


def test_the_chart_keeps_and_frames_the_surest_change():
    result = pm.compare(tickets(0.1), "y", **MODELS, breakdown="confusion")
    spec = pm.plot.confusion_change(result, max_classes=6).to_dict()
    (cells,) = spec["datasets"].values() if "datasets" in spec else [spec["data"]["values"]]
    (worse,) = (cell for cell in cells if cell["verdict"] == "worse")
    assert len(cells) == 36
    assert (worse["truth"], worse["predicted"]) == ("queue 17", "queue 5")
    assert worse["points"] == pytest.approx(100 * result["difference"].max())
    assert "34 left out" in spec["title"]["subtitle"][0]


def test_the_chart_draws_groups_unanswered_rows_and_no_errors_at_all():
    rows = pl.DataFrame({"g": [1, 1, 2], "y": [1, 2, 1], "old": [1, 1, 1], "new": [None, 2, 1]})
    options = {"by": "g", "totals": "g", "unanswered": "wrong", "breakdown": "confusion"}
    result = pm.compare(rows, "y", **MODELS, **options)
    assert "(no answer)" in pm.plot.confusion_change(result).to_json()
    pm.plot.confusion_change(result.filter(g=2)).to_dict()
    with pytest.raises(pm.OptionError, match='breakdown="confusion"'):
        pm.plot.confusion_change(pm.compare(rows, "y", **MODELS, breakdown="class"))


def test_the_report_finds_classes_in_decided_scores_and_in_a_tally():
    rows = pl.DataFrame({"y": [0, 1] * 50, "old": [0.1, 0.9] * 50, "new": [0.1, 0.2] * 50})
    page = pm.report(rows, "y", **MODELS, threshold=0.5, metrics="f1_macro")
    assert "The recall of true fell from 1.000 to 0.000" in first_screen(page)
    tally = pm.tally(tickets(0.1), "y", ["old", "new"])
    page = pm.report(tally, model="model", baseline="old", metrics="accuracy")
    assert "The recall of queue 17 fell" in first_screen(page)
