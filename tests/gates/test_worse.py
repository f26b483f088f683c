"""`fail_if_worse` and `margin`: first each branch on tables made by hand, then on real losses."""

import logging

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests

import polars_metrics as pm
from polars_metrics._engine.result import Result
from polars_metrics._gates.verdict import Gates
from support.gates import failures, reasons

ROW = {"g": "a", "model": "new", "metric": "recall", "n": 100, "n_unpaired": 0, "difference": 0.0}
ROW |= {"p_value": 1.0, "p_adjusted": 1.0, "n_missing": 0, "missing_share": 0.0}
ROW |= {"verdict": "unclear", "level": 0.95, "overall_baseline_value": 0.9}
ROW |= {"overall_difference": 0.0, "overall_ci_low": -0.02, "overall_ci_high": 0.03}
ROW |= {"overall_p_value": 1.0}
LOSS = {"difference": -0.2, "p_value": 0.01, "p_adjusted": 0.01, "verdict": "worse"}
BINNED = {"metric": "roc_auc", "max_error": 0.1, "p_if_worst": 1.0, "overall_p_if_worst": 1.0}


def table(*changes):
    return pl.DataFrame([ROW | change for change in changes])


@pytest.mark.parametrize(
    ("change", "margin", "message"),
    [
        ({}, None, None),
        (LOSS, None, "worse by 0.2, with p_adjusted 0.01"),
        (LOSS, 0.1, "which is more than the margin of 0.1"),
        (LOSS, 0.2, None),
        (LOSS | {"difference": 0.2, "verdict": "better"}, None, None),
        ({"difference": -0.3}, 0.1, None),
        ({"p_value": None, "p_adjusted": None}, None, "undefined"),
        ({"overall_p_value": None}, None, "undefined"),
        ({"overall_ci_low": None}, 0.1, "undefined"),
        ({"overall_difference": -0.01, "overall_p_value": 0.04}, None, "worse by 0.01"),
        ({"overall_difference": -0.01, "overall_p_value": 0.04}, 0.02, None),
        ({"overall_difference": 0.01, "overall_p_value": 0.04}, None, None),
        ({}, 0.019, "allows a loss of up to 0.02, which is more than the margin of 0.019"),
        ({"metric": "fpr"}, {"fpr": 0.02}, "allows a loss of up to 0.03"),
        ({"overall_ci_low": -0.49}, None, None),
        ({"overall_ci_low": -0.5}, None, "too thin"),
        ({"overall_ci_low": -0.99, "metric": "mcc"}, None, None),
        ({"overall_ci_high": 0.89, "metric": "mse"}, None, None),
        ({"overall_ci_high": 0.9, "metric": "mse"}, None, "the baseline's whole value"),
        ({"overall_ci_high": 0.0, "overall_baseline_value": 0.0, "metric": "mse"}, None, None),
        (BINNED | {"p_if_worst": 0.06}, None, None),
        (BINNED | {"p_if_worst": 0.01}, None, "too coarse"),
        (BINNED | {"p_if_worst": 0.01}, 0.05, "too coarse"),
        (BINNED | {"p_if_worst": 0.01}, 0.1, None),
        (BINNED | {"p_if_worst": None}, None, "undefined"),
        (BINNED | {"overall_p_if_worst": 0.01}, None, "too coarse"),
        (BINNED | {"max_error": 0.0, "p_if_worst": None, "overall_p_if_worst": None}, None, None),
    ],
)
def test_each_way_to_fail(change, margin, message):
    found = reasons(table(change), fail_if_worse=margin is None, margin=margin)
    assert [message in reason for reason in found] == ([True] if message else [])


def test_the_tests_of_all_groups_are_adjusted_for_candidates_and_metrics_alone():
    loss = {"overall_difference": -0.01, "overall_p_value": 0.02}
    two = table(*(loss | {"g": g} for g in "abc"), {"metric": "f1"})
    assert failures(two, fail_if_worse=True).drop("reason").rows() == [
        (None, "new", "recall", "not worse", -0.01)
    ]
    verdict = Gates(fail_if_worse=True).judge(Result.of(two))
    assert verdict.rows.to_list() == [False, False, False, True]
    assert verdict.messages == [
        "all groups together, model=new, metric=recall: worse by 0.01, with p_adjusted 0.04"
    ]
    assert not reasons(pl.concat([two, table({"model": "other"})]), fail_if_worse=True)


def test_the_level_is_the_results_own_unless_it_is_given():
    strict = table(LOSS | {"level": 0.999, "verdict": "unclear"})
    assert not reasons(strict, fail_if_worse=True)
    assert reasons(strict, fail_if_worse=True, interval=0.95)
    assert not reasons(table(LOSS), fail_if_worse=True, interval=0.999)
    assert not reasons(strict, margin=0.1, interval=0.999)
    with pytest.raises(pm.OptionError, match="Give that level to compare"):
        pm.check(strict, margin=0.1, interval=0.95)


def test_min_rows_adjusts_among_the_gated_rows_and_the_verdict_shows_it():
    p = [0.02, 0.3, 0.5, 0.6]
    rows = [{"g": str(g), "difference": -0.1, "p_value": p[g], "n": 4 - g} for g in range(4)]
    verdict = Gates(min_rows=3, fail_if_worse=True).judge(Result.of(table(*rows)))
    shown = verdict.result.table
    assert shown["p_adjusted"][:2].to_list() == pytest.approx(multipletests(p[:2], method="h")[1])
    assert shown["verdict"].to_list() == ["worse", "unclear", "unclear", "unclear"]
    assert verdict.rows.to_list() == [False, True, None, None]


def test_a_pass_says_how_large_a_loss_remains_possible(caplog):
    with caplog.at_level(logging.INFO, "polars_metrics"):
        pm.check(table({}, {"metric": "fpr", "overall_ci_high": -0.01}), fail_if_worse=True)
    assert [message.rpartition(", ")[2] for message in caplog.messages] == [
        "metric=recall: the 95% interval allows a loss of up to 0.02.",
        "metric=fpr: the 95% interval allows no loss.",
    ]


@pytest.mark.parametrize(
    "margin", [-0.1, "0.1", True, float("nan"), {}, {"recal": 0.1}, {"recall": None}]
)
def test_a_bad_margin_is_refused(margin):
    with pytest.raises(pm.OptionError, match="margin="):
        pm.check(table({}), margin=margin)


def test_a_comparison_that_lost_a_column_is_not_taken_on_trust():
    with pytest.raises(pm.OptionError, match="needs the column 'overall_ci_low'"):
        pm.check(table({}).drop("overall_ci_low"), fail_if_worse=True)


def compared(rows, metric, **options):
    return pm.compare(rows, "y", ["old", "new"], baseline="old", metrics=metric, **options)


def test_many_tiny_groups_that_all_collapse_fail():
    rows = pl.select(g=pl.int_range(400) // 8, y=1, old=1, new=0)
    found = failures(compared(rows, "accuracy", by="g"), fail_if_worse=True)
    assert found.select("g", "value").rows() == [(None, -1)]


def test_five_positives_that_are_all_lost_fail():
    rows = pl.select(y=pl.int_range(100_005) < 5).with_columns(old="y", new=False)
    assert len(reasons(compared(rows, "recall"), fail_if_worse=True)) == 1


def test_units_that_each_lose_two_points_fail():
    index = pl.int_range(5000)
    rows = pl.select(u=index // 100, y=True, old=index % 100 < 90, new=index % 100 < 88)
    assert "worse by 0.02" in reasons(compared(rows, "accuracy", per="u"), fail_if_worse=True)[0]


@pytest.mark.parametrize("design", ["unpaired", "clustered", "per"])
def test_one_huge_error_cannot_hide_a_loss(design):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"old": random.normal(0, 1, 2000), "new": random.normal(0, 3, 2000)})
    rows = rows.with_columns(rows["new"].scatter(0, 10_000.0), y=0.0, u=pl.row_index() // 20)
    if design == "unpaired":
        rows = rows.unpivot(["old", "new"], index="y", variable_name="m", value_name="p")
        result = pm.compare(rows, "y", "p", model="m", baseline="old", metrics="mse")
    else:
        result = compared(rows, "mse", **{"per" if design == "per" else "cluster": "u"})
    assert reasons(result, fail_if_worse=True)


def test_a_margin_follows_each_metrics_direction():
    rows = pl.select(y=pl.int_range(4000) % 2 == 0).with_columns(old="y", new=True)
    assert set(failures(compared(rows, ["recall", "fpr"]), margin=0.01)["metric"]) == {"fpr"}


@pytest.mark.parametrize(("lost", "fails"), [(0, False), (0.01, True)])
def test_a_small_loss_in_every_segment_fails_and_equal_models_pass_a_margin(lost, fails):
    draw = np.random.default_rng(0).random(40_000)
    rows = pl.DataFrame({"old": draw > 0.02, "new": (draw < 0.02) | (draw > 0.04 + lost)})
    result = compared(rows.with_columns(y=True, g=pl.row_index() // 200), "accuracy", by="g")
    assert "worse" not in result["verdict"]
    assert bool(reasons(result, fail_if_worse=True)) == bool(reasons(result, margin=0.01)) == fails


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"per": "u"}, {"cluster": "u"}])
@pytest.mark.parametrize("metric", ["accuracy", "f1", "f1_macro", "mae", "roc_auc"])
def test_a_model_passes_against_its_own_copy(metric, options):
    index = pl.int_range(2000)
    rows = pl.select(g=index // 1000, u=index // 50, y=index % 2, old=(index % 2) * (index % 7 > 0))
    assert not reasons(
        compared(rows.with_columns(new="old"), metric, **options), fail_if_worse=True
    )


def test_averages_over_other_classes_do_not_hide_a_loss():
    index = pl.int_range(1000)
    rows = pl.select(y=index % 2).with_columns(
        old=pl.when(index < 3).then(index + 7).otherwise("y"),
        new=pl.when(index % 20 < 6).then(1 - pl.col("y")).otherwise("y"),
    )
    assert "worse by" in reasons(compared(rows, "f1_macro"), fail_if_worse=True)[0]


def test_a_group_that_is_not_gated_may_be_undefined():
    index = pl.int_range(1003)
    rows = pl.select(g=index < 3, y=index >= 3, old=index % 9 > 0, new=index % 10 > 0)
    result = compared(rows, "recall", by="g")
    assert failures(result, fail_if_worse=True)["g"].to_list() == [True]
    assert not reasons(result, fail_if_worse=True, min_rows=4)
