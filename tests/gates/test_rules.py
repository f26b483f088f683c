"""Rules on tables made by hand: bins and missing rows cannot help a row to pass."""

import math

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from support.gates import reasons

COMPARED = {"metric": "roc_auc", "n": 9, "baseline_value": 0.8, "candidate_value": 0.85}
COMPARED |= {"difference": 0.05, "ci_low": -0.06, "p_adjusted": 1.0, "max_error": 0.1}
DISPARITY = {"g": "b", "metric": "roc_auc", "n": 9, "value": 0.6, "reference_value": 0.8}
DISPARITY |= {"difference": -0.2, "ratio": 0.75, "ratio_low": 0.5, "max_error": 0.1}
DISPARITY |= {"reference": "a", "reference_named": True}


def broken(row, rule):
    return reasons(pl.DataFrame([row]), rule, allow_missing=1)


@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "ks"])
def test_a_rule_judges_the_unfavourable_end(name):
    row = {"n": 9, name: 0.8, f"{name}_max_error": 0.25, f"{name}_low": 0.5}
    passing = [">=0.55", "<=1", "_low>=0.5", "_max_error<=0.25"]
    assert [rule for rule in passing if broken(row, name + rule)] == []
    assert all(broken(row, name + rule) for rule in (">=0.56", ">0.55", "<=0.9", "==0.8"))
    assert "is 0.8 in bins, but may be 0.55" in broken(row, f"{name}>=0.7")[0]
    assert "unknown error" in broken(row | {f"{name}_max_error": None}, f"{name}>=0")[0]


@pytest.mark.parametrize("value", [None, math.nan])
@pytest.mark.parametrize("rule", [">=0", "<=1", ">0", "<1", "==0"])
def test_an_undefined_value_breaks_every_rule(value, rule):
    assert "is undefined" in broken({"n": 9, "recall": value}, f"recall{rule}")[0]


def test_a_value_within_rounding_is_on_the_limit():
    row = {"n": 2, "recall": (0.85 + 0.95) / 2}
    failing = [rule for rule in (">=", "<=", "==", ">", "<") if broken(row, f"recall{rule}0.9")]
    assert failing == [">", "<"]
    assert "is 0.89999," in broken({"n": 2, "recall": 0.89999}, "recall>=0.9")[0]


def test_rules_on_a_comparison_use_its_max_error():
    failing = ["difference>=0", "baseline_value<=0.85", "candidate_value>=0.8", "p_adjusted>0.05"]
    assert all(broken(COMPARED, rule) for rule in failing)
    passing = ["difference>=-0.05", "candidate_value>=0.75", "ci_low>=-0.06"]
    assert [rule for rule in passing if broken(COMPARED, rule)] == []
    assert [rule for rule in failing if broken(COMPARED | {"max_error": 0.0}, rule)] == []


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


@pytest.mark.parametrize("reference", [0, None])
def test_bins_never_pass_a_disparity_that_exact_scores_fail(reference):
    random = np.random.default_rng(1)
    rows = pl.DataFrame({"g": random.integers(0, 4, 600), "y": random.integers(0, 2, 600)})
    rows = rows.with_columns(s=(pl.Series(random.random(600)) + pl.col("y") * 0.3) / 1.3)
    options = {"group": "g", "metrics": ["roc_auc"]}
    exact = pl.concat(
        pm.disparity(rows, "y", "s", reference=each, **options)
        for each in (range(4) if reference is None else [reference])
    )
    binned = pm.disparity(rows, "y", "s", bins=8, reference=reference, **options)
    for name in ("value", "reference_value", "difference", "ratio"):
        assert reasons(binned, f"{name}>={exact[name].min() + 1e-9}")
        assert reasons(binned, f"{name}<={exact[name].max() - 1e-9}")


@pytest.mark.parametrize(
    "counts",
    [{"n": 7, "n_missing": 3}, {"n": 10, "n_missing": 0, "n_scored": 7}],
)
def test_an_allowance_needs_the_share_that_it_limits(counts):
    table = pl.DataFrame([counts | {"recall": 1.0}])
    assert "30% of the rows (3 of 10)" in reasons(table, "recall>0")[0]
    with pytest.raises(pm.OptionError, match='Add "missing_share"'):
        pm.check(table, "recall>0", allow_missing=0.5)
    table = table.with_columns(missing_share=0.1 + 0.2)
    failing = [s for s in (0, 0.29, 0.3, 1) if reasons(table, "recall>0", allow_missing=s)]
    assert failing == [0, 0.29]


def test_without_missing_rows_an_allowance_needs_nothing():
    table = pl.DataFrame({"n": 7, "n_missing": 0, "recall": 1.0})
    assert reasons(table, "recall>0", allow_missing=0.1) == []
