"""A gate passes only on evidence: never on a remnant of the rows, nor thanks to coarse bins."""

import re

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._gates.rules import parse_rule, why_broken, why_unjudged, why_worse

COMPARED = {
    "metric": "roc_auc",
    "baseline_value": 0.8,
    "candidate_value": 0.85,
    "difference": 0.05,
    "ci_low": -0.06,
    "p_adjusted": 1.0,
    "max_error": 0.1,
    "p_if_worst": 1.0,
}


def broken(row, rule):
    return list(filter(None, [why_broken(parse_rule(rule), row, ())]))


@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "ks"])
def test_a_rule_judges_the_unfavourable_end(name):
    row = {"n": 9, name: 0.8, f"{name}_max_error": 0.25, f"{name}_low": 0.5}
    passing = [">=0.55", "<=1", "_low>=0.5", "_max_error<=0.25"]
    assert [rule for rule in passing if broken(row, name + rule)] == []
    assert all(broken(row, name + rule) for rule in (">=0.56", ">0.55", "<=0.9", "==0.8"))
    assert "is 0.8 in bins, but may be 0.55" in broken(row, f"{name}>=0.7")[0]
    assert "unknown error" in broken(row | {f"{name}_max_error": None}, f"{name}>=0")[0]


def test_rules_on_a_comparison_use_its_max_error():
    failing = ["difference>=0", "baseline_value<=0.85", "candidate_value>=0.8", "p_adjusted>0.05"]
    assert all(broken(COMPARED, rule) for rule in failing)
    passing = ["difference>=-0.05", "candidate_value>=0.75", "ci_low>=-0.06"]
    assert [rule for rule in passing if broken(COMPARED, rule)] == []
    for exact in ({"max_error": 0.0}, {"metric": "recall", "max_error": None}):
        assert [rule for rule in failing if broken(COMPARED | exact, rule)] == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, None),
        ({"p_if_worst": 0.06}, None),
        ({"p_if_worst": 0.01}, "the bins are too coarse to rule out a loss"),
        ({"difference": -0.2, "p_adjusted": 0.01, "p_if_worst": 0.001}, "worse by 0.2"),
        ({"difference": 0.2, "p_adjusted": 0.01}, None),
        ({"p_if_worst": None}, "the comparison is undefined"),
        ({"metric": "recall", "max_error": None, "p_if_worst": None}, None),
    ],
)
def test_bins_cannot_hide_a_loss(changes, message):
    found = list(filter(None, [why_worse(COMPARED | changes, 0.95, ())]))
    assert [message in failure for failure in found] == [True] * bool(message)


@pytest.mark.parametrize(
    "row",
    [
        {"n": 7, "n_missing": 3},
        {"n": 10, "n_missing": 0, "n_scored": 7},
        {"n": 7, "n_missing": 3, "n_scored": 10},
        {"n": 7, "n_missing": 0, "missing_share": 0.1 + 0.2},
    ],
)
def test_missing_rows_are_held_against_the_allowance(row):
    assert [bool(why_unjudged(row, s)) for s in (0, 0.29, 0.3)] == [True, True, False]


def test_a_result_without_its_counts_cannot_pass():
    with pytest.raises(pm.OptionError, match="how many rows are missing"):
        pm.check(pl.DataFrame({"recall": [1.0]}), "recall>0")


def failing_groups(done):
    assert done.code == ("gate failed" in done.err), done.err
    return re.findall("gate failed: (.*?):", done.err)


@pytest.mark.parametrize("source", ["a.parquet --truth y --predicted p", "tally.parquet"])
@pytest.mark.parametrize("command", ["evaluate", "per-class", "report -o a.html"])
def test_a_gate_does_not_judge_a_remnant(run, command, source):
    rows = pl.DataFrame({"g": ["a"] * 10 + ["b"] * 90, "y": True, "p": [None] * 9 + [True] * 91})
    rows.write_parquet("a.parquet")
    pm.tally(rows, "y", "p", by="g").write_parquet("tally.parquet")
    line = f"{command} {source} --by g --require fn==0"
    assert (
        failing_groups(run(f"{line} --allow-missing 0.89")) == failing_groups(run(line)) == ["g=a"]
    )
    assert failing_groups(run(f"{line} --allow-missing 0.9")) == []
    assert run(f"{line} --allow-missing 0.9 --fail-if-missing").code == 1


@pytest.mark.parametrize("key", ["g", "n"])
@pytest.mark.parametrize(
    ("truth", "predicted", "flags"),
    [
        ("x", "x", "--labels x"),
        ("x", 0.9, "--positive x --threshold 0.5"),
        (["x"], ["x"], "--interval 0.9"),
    ],
)
def test_per_class_sees_a_group_that_has_no_class(run, key, truth, predicted, flags):
    pl.DataFrame({key: [1, 2], "y": [truth] * 2, "p": [predicted, None]}).write_parquet("a.parquet")
    done = run(f"per-class a.parquet --truth y --predicted p --by {key} {flags} --require fn==0")
    assert done.code == 1, done.err
    assert "=2: 100% of the rows (1 of 1)" in done.err


@pytest.mark.parametrize("source", ["a.parquet --truth y --predicted p --score s", "tally.parquet"])
def test_missing_scores_fail_the_gate(run, source):
    rows = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.1, 0.9, None, None]}).with_columns(p="y")
    rows.write_parquet("a.parquet")
    pm.tally(rows, "y", "p", score="s", bins=4).write_parquet("tally.parquet")
    line = f"evaluate {source} --require roc_auc>=0.9"
    assert "50% of the rows (2 of 4) have a missing score" in run(line).err
    assert [run(line + more).code for more in ("", " --allow-missing 0.5")] == [1, 0]


@pytest.mark.parametrize("rule", ["roc_auc<=0.6", "ks<=0.1", "average_precision<=0.6"])
def test_one_bin_cannot_pass_a_rule_that_the_rows_fail(run, rule):
    rows = pl.select(s=pl.int_range(400) / 1e6).with_columns(y=pl.col("s") >= 2e-4)
    rows.write_parquet("a.parquet")
    done = run(f"evaluate a.parquet --truth y --score s --bins 200 --require {rule}")
    assert done.code == 1
    assert "in bins, but may be" in done.err


@pytest.mark.parametrize("gate", ["--fail-if-worse", "--require difference>=0"])
@pytest.mark.parametrize("lack", ["absent", "null", "null in a tally"])
def test_compare_does_not_judge_a_remnant(run, gate, lack):
    old = pl.select(id=pl.int_range(1000), m=pl.lit("old"), y=True, p=True)
    new = old.with_columns(m=pl.lit("new"), p=pl.when(pl.col("id") < 20).then("p"))
    rows = pl.concat([old, new.drop_nulls() if lack == "absent" else new])
    is_tally = lack == "null in a tally"
    (pm.tally(rows, "y", "p", by="m") if is_tally else rows).write_parquet("a.parquet")
    flags = "" if is_tally else "--truth y --predicted p --on id"
    line = f"compare a.parquet {flags} --model m --baseline old --metric recall {gate}"
    assert "missing or unpaired" in run(line).err
    assert [run(line + more).code for more in ("", " --allow-missing 0.99")] == [1, 0]


def test_compare_does_not_approve_a_model_that_only_bins_favour(run):
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.3
    scores = {"old": (y + random.random(4000)) / 1000, "new": (y + 3 * random.random(4000)) / 4}
    rows = pl.concat(pl.DataFrame({"m": m, "y": y, "s": s}) for m, s in scores.items())
    pm.tally(rows, "y", score="s", by="m", bins=64).write_parquet("a.parquet")
    line = "compare a.parquet --model m --baseline old --metric roc_auc"
    assert "too coarse to rule out a loss" in run(f"{line} --fail-if-worse").err
    assert "in bins, but may be" in run(f"{line} --require difference>=0").err


DISPARITY = {"metric": "roc_auc", "value": 0.6, "reference_value": 0.8, "difference": -0.2}
DISPARITY |= {"ratio": 0.75, "ratio_low": 0.5, "max_error": 0.1}


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ("value>=0.5", "value>=0.51"),
        ("reference_value<=0.9", "reference_value<=0.89"),
        ("difference>=-0.3", "difference>=-0.29"),
        ("ratio>=0.625", "ratio>=0.63"),
        ("ratio<=0.875", "ratio<=0.87"),
        ("ratio_low>=0.5", "ratio_low>0.5"),
    ],
)
def test_the_error_of_bins_reaches_a_disparity(passing, failing):
    assert (len(broken(DISPARITY, passing)), len(broken(DISPARITY, failing))) == (0, 1)


def test_a_ratio_is_unbounded_if_its_reference_may_be_zero():
    row = DISPARITY | {"metric": "ks", "reference_value": 0.1, "ratio": 6.0}
    assert "may be inf" in broken(row, "ratio<=1000")[0]
    assert (len(broken(row, "ratio>=3")), len(broken(row, "ratio>=3.1"))) == (0, 1)
    assert "unknown error" in broken(row | {"max_error": None}, "ratio>=0")[0]
    assert broken(row | {"metric": "recall", "max_error": None}, "ratio==6") == []


def test_bins_never_pass_a_disparity_that_exact_scores_fail():
    random = np.random.default_rng(1)
    rows = pl.DataFrame({"g": random.integers(0, 6, 600), "y": random.integers(0, 2, 600)})
    rows = rows.with_columns(s=(pl.Series(random.random(600)) + pl.col("y") * 0.3) / 1.3)
    options = {"group": "g", "metrics": ["roc_auc"]}
    exact, binned = (pm.disparity(rows, "y", "s", bins=b, **options) for b in (None, 8))
    for truth, row in zip(exact.to_dicts(), binned.to_dicts(), strict=True):
        for name in ("value", "reference_value", "difference", "ratio"):
            assert broken(row, f"{name}>={truth[name] + 1e-9}")
            assert broken(row, f"{name}<={truth[name] - 1e-9}")


@pytest.mark.parametrize("name", ["ndcg_10", "recall_at_fpr_0.01", "recall_at_fpr_1e-05_low"])
def test_a_rule_names_a_metric_with_a_number(name):
    assert parse_rule(f"{name}>=-1e-3")[:3] == (name, ">=", -0.001)
