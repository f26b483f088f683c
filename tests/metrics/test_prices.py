"""A column as `fp_cost=` or `fn_cost=`, beside plain NumPy."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_metrics as pm
from support.commands import records
from support.sources import make_rows

ROWS = make_rows().with_columns(amount=pl.col("rank") + 6.0, q=pl.col("s") > 0.3)
WHOLE = ROWS.drop_nulls(["y", "s", "w"])
PRICES = {"fp_cost": 2, "fn_cost": "amount"}


def paid(flagged, rows=WHOLE):
    y, flagged = rows["y"].to_numpy(), np.asarray(flagged)
    return 2.0 * (flagged & ~y) + rows["amount"].to_numpy() * (y & ~flagged)


@pytest.mark.parametrize("weight", [None, "w"])
def test_cost_is_the_mean_price_paid(weight):
    expected = np.average(paid(WHOLE["p"]), weights=weight and WHOLE[weight])
    options = {"weight": weight, **PRICES}
    found = [
        WHOLE.select(pm.cost("y", "p", **options)),
        WHOLE.group_by(pl.lit(0)).agg(pm.cost("y", "s", threshold=0.61, **options)),
        pm.evaluate(WHOLE, "y", "p", metrics=["cost"], **options),
    ]
    assert [each["cost"].item() for each in found] == pytest.approx([expected] * 3)


def test_two_models_are_compared_by_the_price_of_each_row():
    result = pm.compare(WHOLE, "y", ["p", "q"], baseline="p", metrics=["cost"], **PRICES)
    test = stats.ttest_rel(paid(WHOLE["q"]), paid(WHOLE["p"]))
    assert result["p_value"].item() == pytest.approx(test.pvalue)
    assert result.select("ci_low", "ci_high").row(0) == pytest.approx(test.confidence_interval())


def test_the_best_threshold_costs_least():
    costs = {cut: paid(WHOLE["s"] >= cut).sum() for cut in [*set(WHOLE["s"]), np.inf]}
    best = WHOLE.select(pm.best_threshold("y", "s", **PRICES)).item()
    assert costs[best["threshold"]] == min(costs.values())


def test_a_row_without_a_price_is_missing():
    rows = pl.DataFrame({"y": [1, 1, 0], "p": [0, 0, 1], "amount": [10, None, 5]})
    result = pm.evaluate(rows, "y", "p", metrics=["cost"], **PRICES)
    assert result.rows() == [(2, 1, 6.0)]
    result = pm.evaluate(rows, "y", "p", metrics=["cost", "fn"], **PRICES)
    assert result.select("cost", "fn", "missing_share").rows() == [(6.0, 2, 1 / 3)]
    with pytest.raises(pm.GateError, match="missing"):
        pm.check(result, "cost<10")
    result = pm.compare(rows, "y", ["p", "y"], baseline="p", metrics=["cost", "recall"], **PRICES)
    assert result.select("n", "missing_share").rows() == [(2, 1 / 3), (3, 0)]


@pytest.mark.parametrize("bad", [-1.0, float("nan"), float("inf")])
def test_a_bad_price_is_refused(bad):
    rows = pl.DataFrame({"y": [1, 0], "p": [0, 0], "amount": [1.0, bad]})
    with pytest.raises(pm.DataError, match="amount"):
        pm.evaluate(rows, "y", "p", metrics=["cost"], **PRICES)
    with pytest.raises(pm.DataError, match="amount"):
        rows.select(pm.cost("y", "p", **PRICES))


def test_on_the_command_line(run):
    WHOLE.write_csv("rows.csv")
    flags = "--truth y --predicted p --metric cost --fp-cost 2 --fn-cost amount"
    (found,) = records(run(f"evaluate rows.csv {flags} --format json --require cost<100"))
    assert found["cost"] == pytest.approx(paid(WHOLE["p"]).mean())


def test_in_a_report():
    pytest.importorskip("altair")
    options = {"metrics": ["cost"], "by": "m", "features": "g", **PRICES}
    page = pm.report(WHOLE, "y", ["p", "q"], baseline="q", fail_if_worse=True, **options)
    assert paid(WHOLE["p"]).mean() > 1.5 * paid(WHOLE["q"]).mean()
    assert not page.verdict.passed
