"""Ranking metrics sort floats by their bits, which must keep every order and every tie."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from sklearn import metrics as sk

import polars_metrics as pm
from polars_metrics._families.ranking.sorting import sort_within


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
    for options in ({}, {"weight": pl.lit(2.0)}):
        found = pm.evaluate(rows, "y", "s", metrics=["roc_auc", "average_precision"], **options)
        assert found.collect().row(0)[-2:] == pytest.approx(expected[1:])


@pytest.mark.parametrize("groups", [1, 7, 500])
def test_keys_that_differ_only_in_their_last_bits_are_sorted(groups):
    random = np.random.default_rng(0)
    key = random.choice([-(2**63), -5, 2**40, 2**63 - 50], 2000) + random.integers(0, 50, 2000)
    group = random.integers(0, groups, 2000)
    order, is_new = sort_within(group, key)
    found = list(zip(group[order], key[order], strict=True))
    assert found == sorted(zip(group, key, strict=True))
    assert list(is_new) == [True, *(a != b for a, b in pairwise(found))]
