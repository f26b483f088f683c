"""Bins of equal width in log-odds keep rare and saturated scores apart."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn import metrics as sk

import polars_metrics as pm


def scores(centre, spread, dtype=np.float64):
    random = np.random.default_rng(0)
    logit = random.normal(centre, spread, 200_000)
    y = random.random(len(logit)) < expit(logit if spread < 5 else logit / 8)
    return pl.DataFrame({"y": y, "s": expit(logit).astype(dtype)})


@pytest.mark.large
@pytest.mark.parametrize("shape", [(-7, 1), (7, 1), (0, 25), (0, 25, np.float32)])
def test_the_bound_is_small_on_rare_and_saturated_scores(shape):
    rows = scores(*shape)
    result = pm.evaluate(rows, "y", "s", bins="logit").row(0, named=True)
    assert abs(result["roc_auc"] - sk.roc_auc_score(*rows)) <= result["roc_auc_max_error"] <= 0.005
    gap = abs(result["average_precision"] - sk.average_precision_score(*rows))
    assert gap <= result["average_precision_max_error"]


def test_exact_0_and_1_have_bins_of_their_own():
    rows = pl.DataFrame({"y": [0, 1, 1, 0, 0, 1], "s": [0.0, 0, 5e-324, 1 - 2**-53, 1, 1.0]})
    result = pm.evaluate(rows, "y", "s", bins="logit", metrics=["roc_auc", "ks"])
    assert result.row(0)[2:4] == (pytest.approx(sk.roc_auc_score(*rows)), 0)
    assert result["ks_max_error"].item() == pytest.approx(0)
    assert pm.curve(rows, "y", "s", bins="logit")["threshold"].gather([0, -1]).to_list() == [1, 0]


def test_a_tally_made_in_sql_merges_with_ours():
    rows = pl.concat([scores(-3, 2).head(500), pl.DataFrame({"y": True, "s": [0.0, 0.5, 1, None]})])
    made = duckdb.from_arrow(rows.to_arrow()).aggregate(
        "y AS truth, CASE s WHEN 0 THEN '-inf'::DOUBLE WHEN 1 THEN 'inf'::DOUBLE "
        "ELSE floor(64 * ln(s / (1 - s))) / 64 END AS score, count(*) AS count, 0::BIGINT AS bins"
    )
    assert_frame_equal(made.pl(), pm.tally(rows, "y", "s", bins="logit"), check_row_order=False)
    assert_frame_equal(pm.evaluate(made), pm.evaluate(rows, "y", "s", bins="logit"))
    assert_frame_equal(pm.curve(made, bins="logit"), pm.curve(rows, "y", "s", bins="logit"))
    with pytest.raises(pm.DataError, match="different bins="):
        pm.evaluate(pl.concat([made.pl(), pm.tally(rows, "y", "s", bins=4)]))


def test_calibration_has_no_bins_in_log_odds():
    rows = scores(0, 1).head(50)
    for call in (pm.calibration, lambda *a, **o: pm.evaluate(*a, metrics="calibration_error", **o)):
        with pytest.raises(pm.OptionError, match="bins="):
            call(rows, "y", "s", bins="logit")
