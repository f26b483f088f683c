"""`mean`, `pass_at`, `pearson` and `spearman`, beside SciPy and the published formula."""

from math import comb

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from scipy import stats

import polars_metrics as pm
from support.commands import records
from support.running import assert_everywhere, assert_same, column_by_group
from support.tables import amount_tables, per_group

RANDOM = np.random.default_rng(3)
TRUTH = RANDOM.integers(1, 6, 300)
RATINGS = pl.DataFrame(
    {
        "y": TRUTH,
        "p": TRUTH + RANDOM.normal(size=300),
        "q": TRUTH + RANDOM.normal(size=300),
        "w": RANDOM.integers(1, 4, 300),
    }
)
ATTEMPTS = pl.DataFrame({"problem": RANDOM.integers(0, 20, 300), "ok": RANDOM.random(300) < 0.2})


@pytest.mark.parametrize(
    ("name", "test"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)]
)
@given(amount_tables())
def test_correlations_beside_scipy(name, test, frame):
    def reference(y, p, w):
        return test(y, p).statistic if np.ptp(y) and np.ptp(p) else None

    expected = per_group(frame, False, reference)
    assert_everywhere(frame, getattr(pm, name)("y", "p"), expected)
    result = pm.evaluate(frame, "y", "p", by="g", metrics=[name])
    assert_same(column_by_group(result, name), expected)


def test_pearson_with_weights_far_from_zero_and_from_merged_tallies():
    rows = RATINGS.with_columns(pl.col("y", "p") + 1e7)
    covariance = np.cov(RATINGS["y"], RATINGS["p"], aweights=RATINGS["w"])
    expected = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    options = {"weight": "w", "metrics": ["pearson"]}
    stored = pl.concat(pm.tally(part, "y", "p", **options) for part in rows.iter_slices(70))
    found = [
        rows.select(pm.pearson("y", "p", weight="w")),
        pm.evaluate(rows, "y", "p", **options),
        pm.evaluate(stored),
    ]
    assert [each["pearson"].item() for each in found] == pytest.approx([expected] * 3)


def test_the_interval_of_pearson_is_near_fishers():
    result = pm.evaluate(RATINGS, "y", "p", metrics=["pearson"], interval=0.95)
    expected = stats.pearsonr(RATINGS["y"], RATINGS["p"]).confidence_interval()
    assert result.select("pearson_low", "pearson_high").row(0) == pytest.approx(expected, abs=0.015)


def test_a_mean_needs_no_truth():
    result = pm.evaluate(RATINGS, predicted="p", metrics=["mean"], interval=0.95)
    bounds = stats.ttest_1samp(RATINGS["p"], 0).confidence_interval()
    assert result.row(0) == pytest.approx((300, 0, RATINGS["p"].mean(), *bounds), abs=2e-3)
    expected = np.average(RATINGS["p"], weights=RATINGS["w"])
    assert RATINGS.select(pm.mean("p", weight="w")).item() == pytest.approx(expected)
    assert RATINGS.select(pl.col("p").metrics.mean()).item() == pytest.approx(RATINGS["p"].mean())
    stored = pm.tally(RATINGS, predicted="p", metrics=["mean"], by="w")
    assert pm.evaluate(stored)["mean"].item() == pytest.approx(RATINGS["p"].mean())


def test_two_means_are_compared_by_the_paired_t_test():
    result = pm.compare(RATINGS, predicted=["p", "q"], baseline="p", metrics=["mean"])
    expected = stats.ttest_rel(RATINGS["q"], RATINGS["p"]).pvalue
    assert result["p_value"].item() == pytest.approx(expected)


def test_other_metrics_still_need_a_truth():
    with pytest.raises(pm.OptionError, match="truth"):
        pm.evaluate(RATINGS, predicted="p", metrics=["mean", "mae"])


def chen(right, k):
    n = len(right)
    return 1 - comb(n - sum(right), k) / comb(n, k) if n >= k else None


@pytest.mark.parametrize("k", [1, 3, 12, 40])
def test_pass_at_beside_the_published_formula(k):
    by_problem = ATTEMPTS.group_by("problem").agg("ok", pm.pass_at("ok", k=k))
    expected = [chen(right, k) for right in by_problem["ok"].to_list()]
    assert_same(by_problem[f"pass_at_{k}"].to_list(), expected)
    defined = [value for value in expected if value is not None]
    result = pm.evaluate(ATTEMPTS, predicted="ok", per="problem", metrics=[f"pass_at_{k}"])
    assert result["missing_share"].item() == pytest.approx(1 - len(defined) / 20)
    assert_same(result[f"pass_at_{k}"].item(), float(np.mean(defined)) if defined else None)


def test_pass_at_of_answers_and_of_two_models():
    rows = ATTEMPTS.with_columns(
        gold=pl.lit("a"), answer=pl.when("ok").then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    options = {"per": "problem", "metrics": ["pass_at_3"]}
    plain = pm.evaluate(rows, predicted="ok", **options)["pass_at_3"].item()
    assert pm.evaluate(rows, "gold", "answer", **options)["pass_at_3"].item() == pytest.approx(
        plain
    )
    both = pl.concat(
        [rows.with_columns(m=pl.lit("old")), rows.with_columns(ok=True, m=pl.lit("new"))]
    )
    result = pm.compare(both, predicted="ok", model="m", baseline="old", **options)
    assert result.select("difference", "verdict").row(0) == (pytest.approx(1 - plain), "better")


@pytest.mark.parametrize("name", ["spearman", "pass_at_2"])
def test_weights_are_refused_where_they_have_no_meaning(name):
    with pytest.raises(pm.OptionError, match="weight"):
        pm.evaluate(RATINGS, "y", "w", weight="w", metrics=[name])


def test_on_the_command_line(run):
    RATINGS.write_csv("ratings.csv")
    ATTEMPTS.write_csv("attempts.csv")
    (found,) = records(run("evaluate ratings.csv --predicted p --metric mean --format json"))
    assert found["mean"] == pytest.approx(RATINGS["p"].mean())
    flags = "--predicted ok --per problem --metric pass_at_3 --format json"
    expected = pm.evaluate(ATTEMPTS, predicted="ok", per="problem", metrics=["pass_at_3"])
    assert_same(records(run(f"evaluate attempts.csv {flags}")), expected.to_dicts())
