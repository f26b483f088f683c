"""A list as `threshold=` gives what a call for each of its numbers gives."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_metrics as pm
from support.commands import records
from support.sources import make_rows

ROWS = make_rows().with_row_index("id").with_columns(other=pl.col("s").reverse())
ROWS = ROWS.with_columns(half=pl.col("id") % 2, pair=pl.col("id") // 2)
ROWS = ROWS.with_columns(pl.col("y", "w", "g").first().over("pair"))
CUTS = [0.7, 0.0, 0.35, 2.0]
PRICED = {"metrics": ["cost", "recall"], "fp_cost": 2, "fn_cost": "w", "by": "g"}
CALLS = {
    "prices": (pm.evaluate, "s32", PRICED | {"totals": "g", "interval": 0.9}),
    "prices in windows": (pm.evaluate, "s", PRICED | {"by": "day", "window": {"day": "3d"}}),
    "prices of two models": (pm.compare, ["s", "other"], PRICED | {"baseline": "s"}),
    "prices of arms": (pm.compare, "s", PRICED | {"model": "m", "baseline": "old"}),
    "paired by id": (pm.compare, "s", {"model": "half", "baseline": 0, "on": "pair"}),
    "prices by id": (pm.compare, "s", PRICED | {"model": "half", "baseline": 0, "on": "pair"}),
    "intervals": (pm.evaluate, "s", {"by": "g", "interval": 0.95, "weight": "w"}),
    "Float32 scores": (pm.evaluate, "s32", {"metrics": ["f1", "roc_auc", "log_loss"]}),
    "whole scores": (
        pm.evaluate,
        "rank",
        {"by": "g", "totals": "g", "cluster": "topic", "interval": 0.9},
    ),
    "bins": (pm.evaluate, "s", {"bins": 20, "by": "g"}),
    "models": (pm.evaluate, ["s", "other"], {"by": "g"}),
    "units": (pm.evaluate, "s", {"per": "topic", "metrics": ["recall"]}),
    "unanswered": (pm.evaluate, "s", {"unanswered": "wrong"}),
    "a window": (pm.evaluate, "s", {"by": "day", "window": {"day": "3d"}}),
    "a matrix": (pm.confusion, "s", {"by": "g", "normalize": "truth"}),
    "paired": (pm.compare, ["s", "other"], {"baseline": "s", "by": "g"}),
    "arms": (pm.compare, "s", {"model": "m", "baseline": "old", "by": "g", "totals": "g"}),
    "classes": (pm.compare, ["s", "other"], {"baseline": "s", "breakdown": "class"}),
}


@pytest.mark.parametrize(("verb", "predicted", "options"), CALLS.values(), ids=CALLS)
def test_each_threshold_has_the_rows_of_its_own_call(verb, predicted, options):
    every = verb(ROWS, "y", predicted, threshold=CUTS, **options)
    of_all_rows = ["p_adjusted", "verdict"]
    assert set(every["threshold"]) == set(CUTS)
    for cut in CUTS:
        assert_frame_equal(
            every.filter(threshold=cut).drop("threshold", *of_all_rows, strict=False),
            verb(ROWS, "y", predicted, threshold=cut, **options).drop(of_all_rows, strict=False),
        )


def test_beside_scikit_learn_and_through_a_tally():
    rows = ROWS.drop_nulls(["y", "s"])
    expected = [sk.f1_score(rows["y"], rows["s"] >= cut) for cut in sorted(CUTS)]
    stored = pm.tally(rows, "y", "s", threshold=CUTS, by="day").filter(pl.col("day") > date.min)
    from_rows = pm.evaluate(rows.lazy(), "y", "s", threshold=CUTS, metrics=["f1"]).collect()
    for result in (from_rows, pm.evaluate(stored, by="threshold", metrics=["f1"])):
        assert result["f1"].to_list() == pytest.approx(expected)


def test_a_tally_is_not_summed_over_its_thresholds():
    stored = pm.tally(ROWS, "y", "s", threshold=CUTS)
    assert_frame_equal(pm.evaluate(stored), pm.evaluate(ROWS, "y", "s", threshold=CUTS))
    stored, options = (
        pm.tally(ROWS, "y", "s", threshold=CUTS, by="m"),
        {"model": "m", "baseline": "old"},
    )
    expected = pm.compare(ROWS, "y", "s", threshold=CUTS, **options)
    assert_frame_equal(pm.compare(stored, **options), expected)


def test_the_gate_tests_each_threshold_apart():
    rows = pl.DataFrame({"y": [True] * 400, "old": 0.6, "new": 0.4, "g": [1, 2] * 200})
    result = pm.compare(
        rows, "y", ["old", "new"], baseline="old", by="g", threshold=[0.1, 0.5], metrics=["recall"]
    )
    assert result["overall_difference"].to_list() == [0, -1, 0, -1]
    pm.check(result.filter(threshold=0.1), fail_if_worse=True)
    with pytest.raises(pm.GateError, match=r"0\.5"):
        pm.check(result, fail_if_worse=True)


@pytest.mark.parametrize("cuts", [[], [0.5, 0.5], [0.5, "cut"], range(1001), [float("nan")]])
def test_a_bad_list_is_refused(cuts):
    with pytest.raises(pm.OptionError, match="threshold"):
        pm.evaluate(ROWS, "y", "s", threshold=cuts)


@pytest.mark.parametrize("function", [pm.per_class, pm.report, lambda _, *a, **o: pm.f1(*a, **o)])
def test_others_take_one_threshold(function):
    with pytest.raises(pm.OptionError, match="threshold"):
        function(ROWS, "y", "s", threshold=CUTS)


def test_on_the_command_line(run):
    ROWS.write_csv("rows.csv")
    flags = "--truth y --predicted s --threshold 0.7 --threshold 0.35 --format json"
    found = records(run(f"evaluate rows.csv {flags} --metric f1 --metric confusion_matrix"))
    metrics = ["f1", "confusion_matrix"]
    assert found == pm.evaluate(ROWS, "y", "s", threshold=[0.7, 0.35], metrics=metrics).to_dicts()
    assert run(f"evaluate rows.csv {flags} --require recall>=0.7").code == 1
    run(f"tally rows.csv {flags.removesuffix('--format json')} -o tally.csv")
    stored = records(run("evaluate tally.csv --metric f1 --format json"))
    assert [row["f1"] for row in stored] == [row["f1"] for row in found]


@pytest.mark.parametrize(
    ("flags", "key"), [("--threshold 0.7", "threshold"), ("--breakdown class", "label")]
)
def test_the_printed_test_of_all_groups_has_each_threshold_or_class(run, flags, key):
    ROWS.write_csv("rows.csv")
    line = (
        "compare rows.csv --truth y --predicted s --model m --baseline old --by g --metric recall"
    )
    table = run(f"{line} --threshold 0.35 {flags}").out.partition("All groups together")[2]
    _, heading, _, *rows = table.splitlines()
    assert heading.split()[:3] == ["model", key, "metric"]
    assert len(rows) == 2


def test_a_report_refuses_a_tally_of_thresholds():
    pytest.importorskip("altair")
    with pytest.raises(pm.OptionError, match="Keep the rows of one threshold"):
        pm.report(pm.tally(ROWS, "y", "s", threshold=CUTS))
