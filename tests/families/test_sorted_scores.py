"""Ranking metrics sort floats by their bits, which must keep every order and every tie."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from sklearn import metrics as sk

import polars_metrics as pm


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_signed_zeros_infinities_and_tiny_scores(dtype, engine):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    sizes = np.array([0, limits.smallest_subnormal, 0.5, 1, limits.max, np.inf], dtype)
    score, truth = random.choice(np.concatenate([sizes, -sizes]), 300), random.random(300) < 0.4
    rows = pl.LazyFrame({"g": 0, "y": truth, "s": score})
    query = rows.group_by("g").agg(pm.roc_auc("y", "s"), pm.average_precision("y", "s"))
    ranks = rankdata(score.astype(float))
    expected = 0, sk.roc_auc_score(truth, ranks), sk.average_precision_score(truth, ranks)
    assert query.collect(engine=engine).row(0) == pytest.approx(expected)
