"""Calibration by quantiles, beside scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn.calibration import calibration_curve

import polars_metrics as pm


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize("bins", [1, 4, 10])
def test_each_group_has_its_own_quantiles(bins, digits):
    random = np.random.default_rng(bins)
    score = random.beta(1, 6, 507).round(digits)
    rows = pl.DataFrame({"s": score, "y": random.random(507) < score, "g": np.arange(507) % 2})
    result = pm.calibration(rows, "y", "s", by="g", bins=bins, strategy="quantile")
    for (key,), group in rows.group_by("g"):
        rate, mean = calibration_curve(group["y"], group["s"], n_bins=bins, strategy="quantile")
        own = result.filter(g=key)
        assert own["positive_rate"].to_list() == pytest.approx(rate)
        assert own["mean_score"].to_list() == pytest.approx(mean)
        assert own["n"].sum() == len(group)


def test_a_tally_has_no_quantiles():
    rows = pl.DataFrame({"y": [0, 1], "s": [0.2, 0.7]})
    with pytest.raises(pm.OptionError, match=r"rows|row's"):
        pm.calibration(pm.tally(rows, "y", "s", metrics=["calibration_error"]), strategy="quantile")
