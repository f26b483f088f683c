"""AUC and average precision: DeLong, Newcombe, and each row's influence."""

import numpy as np
import polars as pl
import pytest

from support import textbook
from support.delong import delong
from support.models import arrays, interval, paired, predictions, unpaired
from support.running import assert_same


def average_precision(y, scores, weight):
    """By its definition. A class against the rest counts by its weight."""
    if scores.ndim == 2:
        each = [average_precision(y == k, s, weight) for k, s in enumerate(scores.T)]
        return np.average(each, weights=np.bincount(y, weight))
    above = (scores >= scores[y][:, None]) * weight
    return np.average(above @ y / np.maximum(above.sum(axis=1), 1e-300), weights=weight[y])


@pytest.mark.parametrize("seed", range(3))
def test_paired_auc_is_delongs_test_to_ten_digits(seed):
    frame = predictions("scores", 300, seed)
    gap, variances = delong(*arrays(frame, "y", "new", "old"))
    expected = textbook.student(gap, sum(variances), np.inf)
    assert paired(frame, "roc_auc") == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("spread", [0.3, 1, 4])
def test_one_auc_gets_the_wider_of_logit_delong_and_newcombe(spread):
    random = np.random.default_rng(0)
    y = np.arange(200) < 50
    scores = np.where(y, 2 + spread * random.normal(size=200), random.normal(size=200)).round(1)
    auc, variances = delong(y, scores)
    both = np.array([textbook.logit(auc, sum(variances)), textbook.newcombe_auc(auc, 50, 150)])
    found = interval(pl.DataFrame({"y": y, "new": scores}), "roc_auc")
    assert_same(found, [auc, both[:, 0].min(), both[:, 1].max()])


def test_a_perfect_ranking_gets_newcombes_interval():
    frame = pl.DataFrame({"y": [0] * 12 + [1] * 5, "new": np.arange(17.0)})
    assert_same(interval(frame, "roc_auc")[1:], textbook.newcombe_auc(1, 5, 12))


def test_two_aucs_get_mover():
    old, new = predictions("scores", 500), predictions("scores", 100, seed=1)
    expected = textbook.mover(interval(new, "roc_auc"), interval(old, "roc_auc"))
    assert_same(unpaired(old, new, "roc_auc")[:2], expected)


def test_average_precision_gets_the_logit_interval_on_its_rows_influence():
    frame = predictions("scores", 300)
    y, new = arrays(frame, "y", "new")
    value = average_precision(y, new, np.ones(300))
    slopes = [(average_precision(y, new, 1 + h) - value) / 1e-6 for h in np.eye(300) * 1e-6]
    expected = [value, *textbook.logit(value, np.square(slopes).sum())]
    assert interval(frame, "average_precision") == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize(
    ("kind", "rows", "weight_of_negatives", "average"),
    [("scores", 50, 1, ""), ("scores", 150, 50, ""), ("class scores", 60, 1, "_weighted")],
)
def test_thin_average_precision_has_the_jackknifes_variance(
    kind, rows, weight_of_negatives, average
):
    frame = predictions(kind, rows)
    y, old, new = arrays(frame, "y", "old", "new")
    w = np.where(y == 0, weight_of_negatives, 1.0)
    _, variance = textbook.jackknife(
        lambda kept: average_precision(y, new, w * kept) - average_precision(y, old, w * kept),
        frame["row"],
    )
    options = {"weight": "w", "labels": [0, 1, 2] if average else None}
    low, high, _ = paired(frame.with_columns(w=w), f"average_precision{average}", **options)
    assert high - low == pytest.approx(2 * textbook.Z * np.sqrt(variance), rel=0.03)


def test_auc_of_many_classes_is_close_to_the_jackknife():
    frame = predictions("class scores", 150)
    y, scores = arrays(frame, "y", "new")

    def auc(kept):
        return np.mean([delong(y[kept] == k, scores[kept, k])[0] for k in range(3)])

    _, variance = textbook.jackknife(auc, frame["row"])
    _, low, high = interval(frame, "roc_auc_macro", labels=[0, 1, 2])
    assert high - low == pytest.approx(2 * textbook.Z * np.sqrt(variance), rel=0.05)


@pytest.mark.parametrize("options", [{}, {"cluster": "c", "weight": "w"}])
def test_gini_follows_the_auc(options):
    frame = predictions("scores")
    expected = [2 * x - 1 for x in interval(frame, "roc_auc", **options)]
    assert_same(interval(frame, "gini", **options), expected)
    low, high, p = paired(frame, "roc_auc", **options)
    assert_same(paired(frame, "gini", **options), [2 * low, 2 * high, p])


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_a_binned_interval_holds_the_exact_one(metric):
    frame = predictions("scores", 600)
    (_, low, high), (_, binned_low, binned_high) = (
        interval(frame, metric, bins=b) for b in (None, 16)
    )
    assert binned_low < low < high < binned_high


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "c"}])
def test_top_1_accuracy_is_judged_as_accuracy_is(options):
    scores, top = predictions("class scores"), options | {"labels": [0, 1, 2]}
    labels = scores.with_columns(pl.col("old", "new").arr.arg_max())
    for figures in (interval, paired):
        assert_same(
            figures(scores, "top_1_accuracy", **top), figures(labels, "accuracy", **options)
        )
