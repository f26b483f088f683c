"""A metric of binned scores lies within its stated bound of the exact one."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_metrics as pm
from support.score_reference import PARAMETERS, SCORES
from support.tables import per_group, score_tables

STEMS = ["roc_auc", "average_precision", "ks", "gini", "precision_at", "recall_at", "lift_at"]
STEMS += ["recall_at_fpr", "recall_at_precision", "precision_at_recall"]
RANKINGS = {getattr(pm, stem).using(**PARAMETERS.get(stem, {})).name: stem for stem in STEMS}


def assert_within_bounds(frame, bins, weight):
    binned = pm.evaluate(frame, "y", "p", by="g", metrics=RANKINGS, bins=bins, weight=weight)
    for name, stem in RANKINGS.items():
        exact = per_group(frame, weight, SCORES[stem])
        low, high = getattr(pm, stem).metric.range
        for g, value, bound in binned.select("g", name, f"{name}_max_error").rows():
            if exact[g] is None:
                assert value is bound is None
            else:
                assert abs(value - exact[g]) <= bound + 1e-9 <= high - low + 2e-9, name


@given(score_tables(), st.sampled_from([1, 2, 3, 10, 256, "logit"]), st.sampled_from([None, "w"]))
def test_the_exact_value_is_within_the_bound(frame, bins, weight):
    assert_within_bounds(frame, bins, weight)


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_that_crowd_into_one_bin(sign):
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.1
    scores = 0.0003 + sign * 0.0002 * (y - 0.5) + random.uniform(0, 0.0001, 4000)
    assert_within_bounds(pl.DataFrame({"g": 1, "y": y.astype(int), "p": scores}), 200, None)


def test_fine_bins_have_small_bounds():
    random = np.random.default_rng(0)
    scores = random.random(50_000)
    frame = pl.DataFrame({"y": random.random(50_000) < scores, "p": scores})
    result = pm.evaluate(frame, "y", "p", metrics=RANKINGS, bins=1024)
    assert max(result.select(pl.selectors.ends_with("_max_error")).row(0)) < 0.01
