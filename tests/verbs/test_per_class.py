"""`per_class(metrics=, score=)`, against scikit-learn and against `evaluate` on one class."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_metrics as pm

CLASSES = ["ant", "bee", "cat"]
SCORES = pl.struct(CLASSES)


@pytest.fixture(scope="module")
def rows():
    random, size = np.random.default_rng(3), 400
    truth = random.integers(0, 3, size)
    scores = (np.eye(3)[truth] + random.normal(0, 0.8, (size, 3))).round(1)
    return pl.DataFrame(
        {
            "g": random.choice(["a", "b"], size),
            "user": random.integers(0, 40, size),
            "w": random.integers(0, 5, size) / 3,
            "y": np.array(CLASSES)[truth],
            "p": np.array(CLASSES)[scores.argmax(axis=1)],
            **dict(zip(CLASSES, scores.T, strict=True)),
        }
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_values_are_those_of_scikit_learn(rows, weight):
    names = ["jaccard", "roc_auc", "fbeta_2", "average_precision"]
    found = pm.per_class(rows, "y", "p", score=SCORES, metrics=names, by="g", weight=weight)
    assert found.columns[7:] == [*names, "n", "n_missing", "n_scored", "missing_share"]
    assert len(found) == 6
    for row in found.to_dicts():
        own, label = rows.filter(g=row["g"]), row["label"]
        y, p, given = own["y"] == label, own["p"] == label, {"sample_weight": weight and own["w"]}
        expected = [
            sk.jaccard_score(y, p, **given),
            sk.roc_auc_score(y, own[label], **given),
            sk.fbeta_score(y, p, beta=2, **given),
            sk.average_precision_score(y, own[label], **given),
        ]
        assert [row[name] for name in names] == pytest.approx(expected, rel=1e-9)


@pm.metric(better="higher")
def profit(c):
    return (5 * c.tp - c.fp) / (c.tp + c.fp + c.fn + c.tn)


@pytest.mark.parametrize("options", [{}, {"by": "g", "totals": "g", "weight": "w"}], ids=str)
def test_intervals_are_those_of_each_class_against_the_rest(rows, options):
    options = {**options, "metrics": ["jaccard", profit, "roc_auc", "average_precision"]}
    found = pm.per_class(rows, "y", "p", score=SCORES, interval=0.9, **options)
    against_rest = rows.with_columns(pl.col("y", "p") == "bee")
    expected = pm.evaluate(against_rest, "y", "p", score="bee", interval=0.9, **options)
    assert_frame_equal(found.filter(label="bee")[expected.columns], expected)


def test_clusters_widen_the_metrics_of_scores(rows):
    options = {"metrics": "roc_auc", "interval": 0.95, "cluster": "user"}
    found = pm.per_class(rows, "y", "p", score=SCORES, **options).filter(label="cat")
    expected = pm.evaluate(rows, pl.col("y") == "cat", "cat", **options)
    assert_frame_equal(found[expected.columns], expected)


def test_lists_counts_and_lazy_frames_give_the_same(rows):
    rows = rows.with_columns(times=pl.col("user") % 3)
    repeated = rows.filter(pl.col("times") > 0).select(pl.all().repeat_by("times").explode())
    expected = pm.per_class(repeated, "y", "p", score=SCORES, interval=0.95)
    given = {"score": pl.concat_list(CLASSES), "labels": CLASSES, "count": "times"}
    assert_frame_equal(
        pm.per_class(rows.lazy(), "y", "p", interval=0.95, **given).collect(), expected
    )


def test_rows_without_scores_are_counted_and_fail_a_gate(rows):
    rows = rows.with_columns(pl.when(pl.col("user") > 3).then("ant"))
    found = pm.per_class(rows, "y", "p", score=SCORES)
    assert found["n_scored"].unique().to_list() == [rows["ant"].count()]
    with pytest.raises(pm.GateError, match="missing"):
        pm.check(found, "roc_auc>0.5")


def test_a_class_without_true_rows_has_no_area(rows):
    found = pm.per_class(rows.filter(pl.col("y") != "cat"), "y", "p", score=SCORES)
    assert found["roc_auc"].is_null().to_list() == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "accuracy"}, "no metric of one class"),
        ({"metrics": "roc_auc_macro", "score": SCORES}, "no metric of one class"),
        ({"metrics": "roc_auc"}, "a score for each class"),
        ({"score": "ant"}, "a score for each class"),
        ({"score": pl.struct("ant", "bee")}, "has no score"),
        ({"score": SCORES, "unanswered": "wrong"}, "cannot count a row as wrong"),
    ],
    ids=range(6),
)
def test_what_has_no_meaning_is_an_error(rows, options, message):
    with pytest.raises(pm.MetricsError, match=message):
        pm.per_class(rows, "y", "p", **options)
