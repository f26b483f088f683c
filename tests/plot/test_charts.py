"""Charts draw the verbs' numbers, stay readable, and say what they leave out."""

from datetime import date, datetime
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import vl_convert

import polars_metrics as pm
from polars_metrics import example
from support.running import assert_same

LOG = example.load()
TRICKY = ["</script><b>", "a.b[0]", "constructor", "__proto__", 'it\'s "\\"', "nul\0", None]


def drawn(chart):
    """The texts of the rendered chart, and its size."""
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[]))
    texts = [
        text for node in svg.iter("{http://www.w3.org/2000/svg}text") for text in node.itertext()
    ]
    return texts, (float(svg.get("width")), float(svg.get("height")))


def records(chart):
    return max(chart.to_dict()["datasets"].values(), key=len)


def every_chart(rows, key):
    compared = pm.compare(rows, "y", "p", model="m", baseline=0, by=key, metrics=["recall"])
    return {
        "confusion": pm.plot.confusion(pm.confusion(rows.lazy(), "topic", "guess", by=key)),
        "metric": pm.plot.metric(pm.evaluate(rows, "y", "p", by=key, interval=0.95), "recall"),
        "roc": pm.plot.roc(pm.curve(rows, "y", "s", by=key)),
        "precision_recall": pm.plot.precision_recall(pm.curve(rows, "y", "s", by=key, bins=64)),
        "calibration": pm.plot.calibration(pm.calibration(rows, "y", "s", by=key)),
        "comparison": pm.plot.comparison(compared),
    }


def make_rows(size, groups, classes):
    random = np.random.default_rng(0)
    groups, classes, score = pl.Series(groups), pl.Series(classes), random.random(size)
    truth = random.integers(0, len(classes), size)
    guess = np.where(random.random(size) < 0.7, truth, random.permutation(truth))
    return pl.DataFrame(
        {
            "a.b": groups.gather(random.integers(0, len(groups), size)),
            "m": random.integers(0, 2, size),
        }
        | {"y": random.random(size) < score, "p": score > 0.5, "s": score}
        | {"topic": classes.gather(truth), "guess": classes.gather(guess)}
    )


@pytest.mark.slow
@pytest.mark.large
def test_a_thousand_groups_and_a_hundred_long_labels():
    def names(count):
        return [f"a long name that {n} goes on and on {'and on ' * 9}" for n in range(count)]

    for name, chart in every_chart(make_rows(100_000, names(1000), names(100)), "a.b").items():
        texts, (width, height) = drawn(chart)
        assert any("of 1,000" in text and "left out" in text for text in texts), name
        assert width < 1100
        assert height < (10_000 if name == "confusion" else 1000)
        assert max(map(len, texts)) < 70
        if name == "confusion":
            assert "The 20 of 100 classes in the largest confusions; the rest merged." in texts
            assert len({record["truth"] for record in records(chart)}) == 21


def test_names_stay_text():
    for name, chart in every_chart(make_rows(700, TRICKY, TRICKY), "a.b").items():
        shown = "\n".join(drawn(chart)[0]).replace("\u2060", "")
        assert [key for key in [*TRICKY[:5], "nul\\x00", "(null)"] if key not in shown] == [], name
        assert "</script><b>" not in chart.to_html()


@pytest.mark.parametrize("size", [0, 60])
def test_no_keys_and_no_rows(size):
    rows = make_rows(60, ["a"], ["x", "y"])
    for chart in (
        every_chart(rows, None).values()
        if size
        else [
            pm.plot.confusion(pm.confusion(rows.clear(), "y", "p", by="m")),
            pm.plot.roc(pm.curve(rows.clear(), "y", "s")),
            pm.plot.metric(pm.evaluate(rows.clear(), "y", "p"), "recall"),
        ]
    ):
        assert drawn(chart)[0]


def test_the_heatmap_has_truth_down_and_predictions_across():
    chart = pm.plot.confusion(
        pm.confusion(pl.DataFrame({"y": [1, 1, 1, 0], "p": [1, 0, 0, 0]}), "y", "p")
    )
    cells = {(r["truth"], r["predicted"]): (r["amount"], r["share"]) for r in records(chart)}
    assert cells == {
        ("0", "0"): (1, 1),
        ("0", "1"): (0, 0),
        ("1", "0"): (2, pytest.approx(2 / 3)),
        ("1", "1"): (1, pytest.approx(1 / 3)),
    }
    assert chart.to_dict()["spec"]["layer"][0]["encoding"]["y"]["field"] == "truth"


def test_errors_with_merged_classes_are_still_drawn():
    cells = pm.confusion(make_rows(500, ["a"], range(30)), "topic", "guess")
    grid = pl.DataFrame(records(pm.plot.confusion(cells, max_classes=5)))
    assert grid["amount"].sum() == 500
    assert grid.group_by("truth").agg(pl.col("share").sum())["share"].to_list() == pytest.approx(
        [1] * 6
    )


def heatmap(cells, **options):
    chart = pm.plot.confusion(cells, **options)
    return {(r["truth"], r["predicted"]): (r["amount"], r["share"]) for r in records(chart)}


def test_a_merged_row_has_shares_of_its_own_total():
    rows = pl.DataFrame({"y": list("aabbccdd"), "p": list("abbaacad")})
    grid = heatmap(pm.confusion(rows, "y", "p", normalize="truth"), max_classes=1)
    assert [grid["(all others)", p] for p in ("a", "(all others)")] == [(3, 0.5), (3, 0.5)]


@pytest.mark.parametrize("weight", [None, "s"])
@pytest.mark.parametrize("normalize", [None, "truth", "predicted", "all"])
def test_merged_cells_are_those_of_merged_rows(normalize, weight):
    rows = make_rows(600, ["a", "b"], list("uvwxyz"))
    cells = pm.confusion(rows, "topic", "guess", by="a.b", weight=weight, normalize=normalize)
    shown = pl.DataFrame(records(pm.plot.confusion(cells, max_classes=2)))
    names = pl.col("topic", "guess")
    merged = rows.with_columns(
        pl.when(names.is_in(shown["truth"].to_list()))
        .then(names)
        .otherwise(pl.lit("(all others)")),
        wrong=pl.col("topic") != pl.col("guess"),
        mass=weight or 1,
    )
    scope = {"predicted": ["guess"], "all": []}.get(normalize, ["topic"])
    confused = (pl.col("topic") == pl.col("guess")) & pl.col("wrong")
    expected = (
        merged.with_columns(
            share=pl.col("mass") / pl.col("mass").sum().over("a.b", *scope),
            guess=pl.when(confused).then(pl.lit("(others, confused)")).otherwise("guess"),
        )
        .group_by("a.b", "topic", "guess")
        .agg(pl.col("mass", "share").sum())
    )
    assert "(others, confused)" in expected["guess"]
    actual = shown.filter(pl.col("amount") > 0).select(
        "group", "truth", "predicted", "amount", "share"
    )
    assert_same(sorted(actual.rows()), sorted(expected.rows()))


def test_filtered_cells_keep_their_shares():
    cells = pm.confusion(
        make_rows(300, ["a"], list("xyz")), "topic", "guess", normalize="predicted"
    )
    errors = cells.filter(pl.col("truth") != pl.col("predicted"))
    grid = heatmap(errors)
    assert_same([grid[t, p] for t, p, *_ in errors.rows()], errors.select("count", "share").rows())


def test_rows_without_an_answer_have_a_column_and_no_row():
    cells = pl.DataFrame(
        {"truth": list("aabc"), "predicted": ["a", None, None, "c"], "count": [3, 1, 2, 2]}
    )
    grid = heatmap(cells)
    assert {truth for truth, _ in grid} == set("abc")
    assert [grid[truth, "(no answer)"] for truth in "abc"] == [(1, 0.25), (2, 1), (0, 0)]
    grid = heatmap(cells, max_classes=1)
    assert grid["(all others)", "(all others)"] == (5, 5 / 6)
    assert grid["(all others)", "(no answer)"] == (1, 1 / 6)
    assert "(no answer)" in drawn(pm.plot.confusion(cells))[0]


@pytest.mark.large
def test_thinned_curves_keep_their_area():
    rows = make_rows(50_000, ["a"], ["x"])
    result, exact = pm.curve(rows, "y", "s"), pm.evaluate(rows, "y", "p", score="s")
    roc, steps = (
        pl.DataFrame(records(draw(result))) for draw in (pm.plot.roc, pm.plot.precision_recall)
    )
    assert len(roc) < 1500
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(exact["roc_auc"].item(), abs=1e-3)
    area = (steps["x"].diff() * steps["y"]).sum()
    assert area == pytest.approx(exact["average_precision"].item(), abs=1e-3)


@pytest.mark.parametrize("name", ["recall", "fnr"])
def test_worst_and_worse_follow_the_direction(name):
    result = pm.evaluate(LOG, "malignant", "flagged", by=["model_version", "malignant"])
    chart = pm.plot.metric(result, name, max_groups=1)
    assert [record["name"] for record in records(chart)] == ["v1 / true"]
    assert "2 with no defined value left out." in drawn(chart)[0]
    compared = pm.compare(
        LOG,
        "malignant",
        "flagged",
        model="model_version",
        baseline="v2",
        on="example_id",
        by="segment",
        metrics=[name],
    )
    assert [r["verdict"] for r in records(pm.plot.comparison(compared))] == [
        "worse",
        "unclear",
    ]


def test_the_wrong_result_is_refused():
    with pytest.raises(pm.OptionError, match="a result of curve"):
        pm.plot.roc(pm.evaluate(LOG, "malignant", "flagged"))


def test_charts_name_totals_and_models():
    rows = LOG.with_columns(segment=pl.when(pl.col("segment") == "small").then("segment"))
    rows = rows.with_columns(sure=pl.col("score") > 0.9)
    call, keys = (rows, "malignant", ["flagged", "sure"]), {"by": "segment", "totals": "segment"}
    tested = keys | {"cluster": "example_id", "interval": 0.95}
    result = pm.evaluate(*call, metrics=["recall"], **tested)
    compared = pm.compare(*call, baseline="sure", metrics=["recall"], **tested)
    charts = {
        "sure / {}": pm.plot.metric(result, "recall"),
        "sure / {} / true": pm.plot.metric(pm.per_class(*call, **tested), "recall"),
        "flagged / {}": pm.plot.confusion(pm.confusion(*call, **keys)),
        "{} / flagged / recall": pm.plot.comparison(compared),
    }
    for name, chart in charts.items():
        texts, _ = drawn(chart)
        assert {name.format(key) for key in ("(null)", "small", "(all)")} <= set(texts)
        assert not any("_total" in text for text in texts)


@pytest.mark.parametrize(("measure", "parity"), [("ratio", 1), ("difference", 0)])
def test_a_disparity_chart_draws_the_numbers_and_takes_no_side(measure, parity):
    result = pm.disparity(LOG, "malignant", "flagged", group=["segment", "model_version"])
    chart = pm.plot.disparity(result.lazy(), measure=measure)
    spec, (texts, _) = chart.to_dict(), drawn(chart)
    for panel, (key, rows) in zip(
        spec["vconcat"], result.group_by("metric", maintain_order=True), strict=True
    ):
        line, bars = (spec["datasets"][layer["data"]["name"]] for layer in panel["layer"][:2])
        assert (panel["title"]["text"], line) == (key[0], [{"parity": parity}])
        expected = rows.select(measure, f"{measure}_low", f"{measure}_high").rows()
        assert_same([(r["solid"], r["start"], r["end"]) for r in bars], expected)
        assert not any("color" in layer["encoding"] for layer in panel["layer"])
    assert {"The reference is large / v1.", "small / v2"} <= set(texts)
    assert not any(word in str(spec) for word in ("better", "worse", "best", "worst"))


def test_a_disparity_chart_shows_what_is_unbounded_or_undefined():
    rows = pl.DataFrame({"g": [*TRICKY, "r", "r"], "y": 1, "p": 1})
    result = pm.disparity(rows, "y", "p", group="g", metrics=["recall"]).head(4)
    result = result.with_columns(
        ratio=pl.Series([2.0, 1.5, None, 1.0]),
        ratio_low=pl.Series([0.5, None, None, -np.inf]),
        ratio_high=pl.Series([np.inf, None, None, 3.0]),
    )
    chart = pm.plot.disparity(result)
    unbounded, bare, _, open_below = records(chart)
    assert unbounded["end"] == unbounded["open_end"] > 3
    assert open_below["start"] == open_below["open_start"] < 0.5
    assert (bare["hollow"], bare["solid"], bare["start"]) == (1.5, None, None)
    texts, _ = drawn(chart)
    assert {"(null)", "undefined", "1 with no interval, drawn hollow."} <= set(texts)
    assert "</script" not in chart.to_json()
    few = drawn(pm.plot.disparity(result, max_groups=1))[0]
    assert "The 1 clearest of 4 groups; 3 left out." in few
    assert "Ratio to the reference" in drawn(pm.plot.disparity(result.clear()))[0]
    with pytest.raises(pm.OptionError, match='"ratio" or "difference"'):
        pm.plot.disparity(result, measure="odds")


def test_a_disparity_chart_names_each_reference_where_they_differ():
    rows = pl.DataFrame({"k": [1, 1, 1, 2, 2, 2], "g": [*"aababb"], "y": 1, "p": 1})
    result = pm.disparity(rows, "y", "p", by="k", group="g", metrics=["recall"])
    assert {"1 / b vs a", "2 / a vs b"} <= set(drawn(pm.plot.disparity(result))[0])


def test_the_heatmap_has_the_largest_confusions_and_only_right_rows_on_its_diagonal(data):
    rows = pl.read_parquet(data / "imagenet_val.parquet")
    grid = heatmap(pm.confusion(rows, "truth", "pred"))
    errors = rows.filter(pl.col("truth") != pl.col("pred"))
    largest = errors.group_by("truth", "pred").len().filter(pl.col("len") > 21)
    assert len(largest) == 7
    assert all(grid[str(truth), str(p)][0] == count for truth, p, count in largest.rows())
    assert sum(amount for (truth, p), (amount, _) in grid.items() if truth != p) == len(errors)


@pytest.mark.parametrize(
    "times",
    [
        ["2025-W52", "2026-W9", "2026-W10"],
        ["2025-12", "2026-02", "2026-10"],
        ["2026-03-02", "2026-03-09", "2026-11-01"],
        ["2026-03-02T12:00:00+09:00", "2026-03-02T04:00:00Z", "2026-03-02T01:00:00-08:00"],
        [date(2026, 1, day) for day in (1, 2, 30)],
        [datetime(2026, 1, 1, hour) for hour in (1, 9, 23)],
    ],
)
def test_a_trend_is_in_time_order_with_its_band(times):
    rows = pl.DataFrame({"t": [*times, *times[1:], times[2], None], "y": 1})
    rows = rows.with_columns(p=pl.row_index() < 3)
    result = pm.evaluate(rows, "y", "p", by="t", totals="t", metrics=["recall"], interval=0.95)
    chart = pm.plot.trend(result, "recall")
    points, (texts, _) = records(chart), drawn(chart)
    assert_same(
        [(p["time"], p["value"]) for p in points], [(str(t), 1 / n) for n, t in enumerate(times, 1)]
    )
    assert [p["low"] for p in points] == result["recall_low"][1:4].sort(descending=True).to_list()
    assert {str(times[0]), str(times[2]), "1 with no time left out."} <= set(texts)


def test_a_long_trend_keeps_its_dip_and_its_worst_group():
    result = pl.DataFrame({"g": range(9)}).join(pl.DataFrame({"step": range(5000)}), how="cross")
    dip = (pl.col("g") == 8) & (pl.col("step") == 1234)
    result = result.with_columns(n=10, recall=pl.when(dip).then(0.1).otherwise(0.9))
    points = records(pm.plot.trend(result, "recall", time="step", max_groups=2))
    assert len(points) <= 800
    assert [(p["group"], p["at"]) for p in points if p["value"] == 0.1] == [("8", 1234)]
    with pytest.raises(pm.OptionError, match="one key of dates"):
        pm.plot.trend(result, "recall")


def test_a_metric_of_ones_own_is_not_taken_for_a_built_in():
    @pm.metric(better="higher")
    def cost_weighted(c):
        return c.tp / (c.tp + c.fn)

    call, options = (LOG, "malignant", "flagged"), {"metrics": [cost_weighted]}
    compared = pm.compare(*call, model="model_version", baseline="v1", on="example_id", **options)
    for given, verdict in (
        ({}, "better"),
        ({"alpha": 0.05}, "unclear"),
        ({"alpha": 0.05, **options}, "better"),
    ):
        assert f"'verdict': '{verdict}'" in str(pm.plot.comparison(compared, **given).to_dict())
    result = pm.evaluate(*call, by="model_version", **options)
    assert [r["name"] for r in records(pm.plot.metric(result, cost_weighted))] == ["v1", "v2"]
