"""Scores of many classes are read in blocks, in the input's own order and width."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polars_metrics as pm

CLASSES, ROWS = 140, 300
LAYOUTS = ["array", "list", "shuffled", "struct"]


def frame_of(truth, scores, layout):
    """The rows, and the options that say which class each score is for."""
    order = list(range(CLASSES))
    if layout in ("shuffled", "struct"):
        order = np.random.default_rng(1).permutation(CLASSES).tolist()
    if layout == "struct":
        column = pl.DataFrame({str(n): scores[:, n] for n in order}).to_struct()
        return pl.DataFrame({"g": 0, "y": truth, "s": column}), {}
    column = pl.Series(scores[:, order].copy())
    column = column if layout == "array" else column.arr.to_list()
    return pl.DataFrame({"g": 0, "y": truth, "s": column}), {"labels": order}


def tied_probabilities(dtype):
    random = np.random.default_rng(0)
    scores = random.integers(1, 5, (ROWS, CLASSES))
    return np.arange(ROWS) % CLASSES, (scores / scores.sum(1, keepdims=True)).astype(dtype)


@pytest.mark.filterwarnings("ignore:.*do not sum to one")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_against_scikit_learn(layout, dtype):
    truth, scores = tied_probabilities(dtype)
    frame, options = frame_of(truth, scores, layout)
    wide = scores.astype(float)
    expected = {
        "top_20_accuracy": sk.top_k_accuracy_score(truth, wide, k=20),
        "log_loss": sk.log_loss(truth, wide),
        "brier": sk.brier_score_loss(truth, wide),
    }
    found = pm.evaluate(frame, "y", score="s", metrics=list(expected), **options)
    assert found.select(list(expected)).row(0, named=True) == pytest.approx(expected, abs=1e-12)
    grouped = frame.group_by("g").agg(pm.top_k_accuracy("y", "s", k=20, **options))
    assert grouped.item(0, 1) == pytest.approx(expected["top_20_accuracy"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_infinite_scores_tie(layout):
    random = np.random.default_rng(0)
    truth, ranks = random.integers(0, CLASSES, ROWS), random.integers(0, 3, (ROWS, CLASSES))
    frame, options = frame_of(truth, np.array([-np.inf, 0, np.inf])[ranks], layout)
    for k in (20, 120):
        expected = sk.top_k_accuracy_score(truth, ranks, k=k, labels=range(CLASSES))
        found = frame.select(pm.top_k_accuracy("y", "s", k=k, **options))
        assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("score", "message"), [(np.nan, "holds NaN"), (-0.001, "outside 0 to 1"), (0.1, "sum to 1")]
)
@pytest.mark.parametrize("layout", ["array", "struct"])
def test_the_last_score_is_checked(layout, score, message):
    truth, scores = tied_probabilities(np.float32)
    scores[-1, -1] = score
    frame, options = frame_of(truth, scores, layout)
    with pytest.raises(pm.DataError, match=message):
        pm.evaluate(frame, "y", score="s", metrics=["log_loss"], **options)


@pytest.mark.parametrize("layout", ["shuffled", "struct"])
def test_a_null_score_makes_its_row_missing(layout):
    truth, scores = tied_probabilities(np.float64)
    scores[0, -1] = np.nan
    frame, options = frame_of(truth, scores, layout)
    if layout == "struct":
        column = pl.col("s").struct.with_fields(pl.field(str(CLASSES - 1)).fill_nan(None))
    else:
        column = pl.col("s").list.eval(pl.element().fill_nan(None))
    found = pm.evaluate(frame, "y", score=column, metrics=["top_20_accuracy"], **options)
    expected = sk.top_k_accuracy_score(truth[1:], scores[1:], k=20)
    found = found.select("n", "n_missing", "top_20_accuracy")
    assert found.row(0) == pytest.approx((ROWS - 1, 1, expected))
