"""A gate passes only on evidence: never on a remnant of the rows, nor thanks to coarse bins."""

import re

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._gates.rules import parse_rule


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


@pytest.mark.parametrize(
    ("truth", "predicted", "flags"),
    [
        ("x", "x", "--labels x"),
        ("x", 0.9, "--positive x --threshold 0.5"),
        (["x"], ["x"], "--interval 0.9"),
    ],
)
def test_per_class_sees_a_group_that_has_no_class(run, truth, predicted, flags):
    pl.DataFrame({"g": [1, 2], "y": [truth] * 2, "p": [predicted, None]}).write_parquet("a.parquet")
    done = run(f"per-class a.parquet --truth y --predicted p --by g {flags} --require fn==0")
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


@pytest.mark.parametrize("name", ["ndcg_10", "recall_at_fpr_0.01", "recall_at_fpr_1e-05_low"])
def test_a_rule_names_a_metric_with_a_number(name):
    assert parse_rule(f"{name}>=-1e-3")[:3] == (name, ">=", -0.001)
