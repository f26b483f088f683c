"""Metrics without a method of their own, and clusters, beside a jackknife by brute force."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import polars_metrics as pm
from polars_metrics._families.labels import matrices
from support import textbook
from support.models import METRICS, arrays, interval, options_for, paired, predictions, unpaired
from support.running import assert_same


def counts(y, p, w):
    classes = np.arange(3 if y.max() > 1 else 2)
    true, called = y[:, None] == classes, p[:, None] == classes
    return w @ (true & called), w @ true, w @ called


def f1(y, p, w):
    tp, true, called = counts(y, p, w)
    return 2 * tp / (true + called)


def mean(values, w):
    return np.average(values, weights=w)


def by_sklearn(function, **options):
    return lambda y, p, w: function(y, p, sample_weight=w, **options)


COSTS, GRADES = {"fp_cost": 1, "fn_cost": 5}, {"labels": [0, 1, 2]}
FORMULAS = {
    "accuracy": lambda y, p, w: mean(y == p, w),
    "precision": lambda y, p, w: mean(y, w * p),
    "f1": lambda y, p, w: f1(y, p, w)[1],
    "f1_macro": lambda y, p, w: f1(y, p, w).mean(),
    "balanced_accuracy": lambda y, p, w: np.divide(*counts(y, p, w)[:2]).mean(),
    "mcc": by_sklearn(sk.matthews_corrcoef),
    "kappa_quadratic": by_sklearn(sk.cohen_kappa_score, weights="quadratic"),
    "cost": lambda y, p, w: mean((p & ~y) + 5 * (y & ~p), w),
    "roc_auc": by_sklearn(sk.roc_auc_score),
    "brier": lambda y, p, w: mean((y - p) ** 2, w),
    "mae": lambda y, p, w: mean(abs(y - p), w),
    "r2": lambda y, p, w: 1 - mean((y - p) ** 2, w) / mean((y - mean(y, w)) ** 2, w),
    "wape": lambda y, p, w: mean(abs(y - p), w) / mean(abs(y), w),
}
OPTIONS = {"cost": COSTS, "kappa_quadratic": GRADES}


def statistic(frame, metric, model, weight=None):
    y, p = arrays(frame, "y", model)
    w = frame[weight].to_numpy() if weight else np.ones(len(y))
    return lambda kept: FORMULAS[metric](y[kept], p[kept], w[kept])


def gap(frame, metric, weight=None):
    old, new = (statistic(frame, metric, model, weight) for model in ("old", "new"))
    return lambda kept: new(kept) - old(kept)


@pytest.mark.parametrize(
    ("kind", "metric", "least"),
    [
        ("two classes", "mcc", -1),
        ("two classes", "balanced_accuracy", 0),
        ("many classes", "f1_macro", 0),
        ("many classes", "mcc", -1),
        ("many classes", "kappa_quadratic", -1),
    ],
)
def test_one_model_gets_wilsons_interval_on_the_jackknifes_variance(kind, metric, least):
    frame = predictions(kind, 120)
    value, variance = textbook.jackknife(statistic(frame, metric, "new"), frame["row"])
    expected = [value, *textbook.korn_graubard(value, variance, least)]
    assert_same(interval(frame, metric, **OPTIONS.get(metric, {})), expected)


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        *(("two classes", metric) for metric in ("precision", "f1", "mcc", "cost")),
        *(("many classes", metric) for metric in ("f1_macro", "kappa_quadratic")),
    ],
)
def test_pairs_get_the_t_test_on_the_jackknifes_variance(kind, metric):
    frame = predictions(kind, 120)
    expected = textbook.student(*textbook.jackknife(gap(frame, metric), frame["row"]), 119)
    assert_same(paired(frame, metric, **OPTIONS.get(metric, {})), expected)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("kind", "metric"), [("amounts", "r2"), ("amounts", "wape"), ("many classes", "f1_macro")]
)
def test_the_delta_method_is_close_to_the_jackknife(kind, metric, weight):
    frame = predictions(kind, 600)
    expected = textbook.student(*textbook.jackknife(gap(frame, metric, weight), frame["row"]), 599)
    low, high, _ = paired(frame, metric, weight=weight)
    assert high - low == pytest.approx(expected[1] - expected[0], rel=0.02)
    _, variance = textbook.jackknife(statistic(frame, metric, "new", weight), frame["row"])
    _, low, high = interval(frame, metric, weight=weight)
    assert high - low == pytest.approx(2 * textbook.Z * np.sqrt(variance), rel=0.03)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_averages_over_label_sets_delete_whole_rows(average):
    frame = predictions("label sets", 300)
    y, old, new = (
        np.array([np.isin([2, 3, 4], row) for row in frame[name].to_list()])
        for name in ("y", "old", "new")
    )

    def score(p, kept):
        axis = 0 if average == "macro" else None
        return np.mean(2 * (y & p)[kept].sum(axis) / (y[kept].sum(axis) + p[kept].sum(axis)))

    _, variance = textbook.jackknife(lambda kept: score(new, kept) - score(old, kept), frame["row"])
    low, high, _ = paired(frame, f"f1_{average}")
    assert high - low == pytest.approx(2 * textbook.Z * np.sqrt(variance), rel=0.02)
    _, variance = textbook.jackknife(partial(score, new), frame["row"])
    _, low, high = interval(frame, f"f1_{average}")
    assert high - low == pytest.approx(2 * textbook.Z * np.sqrt(variance), rel=0.02)


def test_a_notable_bias_extends_the_interval_by_quenouilles_estimate():
    random = np.random.default_rng(0)
    y = np.arange(120) % 30
    p = np.where(random.random(120) < 0.75, y, random.integers(0, 30, 120))

    def f1_macro(kept):
        return sk.f1_score(y[kept], p[kept], average="macro")

    value, variance = textbook.jackknife(f1_macro, np.arange(120))
    bias = 119 * (np.mean([f1_macro(np.arange(120) != row) for row in range(120)]) - value)
    assert bias < -np.sqrt(variance) / 10
    low, high = textbook.korn_graubard(value, variance)
    assert_same(interval(pl.DataFrame({"y": y, "new": p}), "f1_macro"), [value, low, high - bias])


def all_that_is_estimated(frame, **options):
    alone = pm.evaluate(frame, "y", "new", interval=0.95, by="g", **options)
    pairs = pm.compare(frame, "y", ["old", "new"], baseline="old", by="g", **options)
    return alone, pairs


DESIGNS = [{}, {"weight": "w"}, {"cluster": "c"}, {"weight": "w", "cluster": "c"}]


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_two_classes_have_the_same_bounds_as_booleans_and_as_text(design):
    frame = predictions("two classes", 400).with_columns(g=pl.col("row").sqrt().cast(int) // 3)
    as_text = frame.with_columns(pl.col("y", "old", "new").replace_strict({True: "a", False: "b"}))
    options = {"metrics": ["mcc", "kappa", "balanced_accuracy"], **design}
    found = (all_that_is_estimated(each, **options) for each in (frame, as_text))
    for one, other in zip(*found, strict=True):
        assert_frame_equal(one, other, rel_tol=1e-8)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_groups_have_the_same_bounds_in_one_block_and_in_many(design, monkeypatch):
    frame = predictions("many classes", 400).with_columns(g=pl.col("row").sqrt().cast(int))
    frame = frame.with_columns(pl.when(pl.col("g") != 7).then("new"))
    whole = all_that_is_estimated(frame, **options_for("many classes"), **design)
    monkeypatch.setattr(matrices, "BLOCK", 16)
    in_blocks = all_that_is_estimated(frame, **options_for("many classes"), **design)
    for one, other in zip(whole, in_blocks, strict=True):
        assert_frame_equal(one, other, rel_tol=1e-8)


def test_a_metric_of_your_own_is_judged_as_a_built_in_one_is():
    @pm.metric(better="higher", range=(-1, 1))
    def youden(c):
        return c.tp / (c.tp + c.fn) + c.tn / (c.tn + c.fp) - 1

    frame = predictions("two classes")
    assert_same(paired(frame, youden), paired(frame, "informedness"))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        *(("two classes", metric) for metric in ("accuracy", "precision", "f1", "mcc", "cost")),
        *(("many classes", metric) for metric in ("f1_macro", "mcc")),
        ("amounts", "mae"),
        ("scores", "brier"),
    ],
)
def test_clustered_pairs_get_the_cluster_jackknife(kind, metric, weight):
    frame = predictions(kind)
    fit = textbook.jackknife(gap(frame, metric, weight), frame["c"])
    found = paired(frame, metric, cluster="c", weight=weight, **OPTIONS.get(metric, {}))
    assert_same(found, textbook.student(*fit, frame["c"].n_unique() - 1), tolerance=1e-8)


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("scores", "roc_auc"),
        ("amounts", "r2"),
        ("amounts", "wape"),
        ("many classes", "kappa_quadratic"),
    ],
)
def test_a_cluster_deleted_to_first_order_is_close_to_the_jackknife(kind, metric):
    frame = predictions(kind, 300)
    fit = textbook.jackknife(gap(frame, metric), frame["c"])
    expected = textbook.student(*fit, frame["c"].n_unique() - 1)
    low, high, _ = paired(frame, metric, cluster="c", **OPTIONS.get(metric, {}))
    assert high - low == pytest.approx(expected[1] - expected[0], rel=0.03)


def test_a_clustered_proportion_gets_korn_and_graubards_size():
    frame = predictions("two classes", 300)
    value, variance = textbook.jackknife(statistic(frame, "accuracy", "new"), frame["c"])
    t = stats.t.ppf(0.975, frame["c"].n_unique() - 1)
    expected = [value, *textbook.korn_graubard(value, variance, z=t)]
    assert_same(interval(frame, "accuracy", cluster="c"), expected)


def test_what_two_samples_share_in_their_clusters_cancels():
    random = np.random.default_rng(0)
    cluster, arm = np.arange(600) // 10, np.arange(600) % 2
    error = 2 * random.normal(size=60)[cluster] + random.normal(size=600)
    frame = pl.DataFrame({"y": 0.0, "new": error, "c": cluster})
    fit = textbook.jackknife(
        lambda kept: error[kept & (arm == 1)].mean() - error[kept & (arm == 0)].mean(), cluster
    )
    found = unpaired(frame.filter(arm == 0), frame.filter(arm == 1), "mean_error", cluster="c")
    assert found[:2] == pytest.approx(textbook.student(*fit, 59)[:2], abs=0.015)


@pytest.mark.parametrize("kind", METRICS)
def test_one_cluster_supports_no_bound_and_no_test(kind):
    frame, options = predictions(kind).with_columns(c=1), options_for(kind) | {"cluster": "c"}
    result = pm.evaluate(frame, "y", "new", interval=0.95, **options)
    assert None not in result.select(METRICS[kind]).row(0)
    assert set(result.select(pl.col("^.*_(low|high)$")).row(0)) == {None}
    result = pm.compare(frame, "y", ["old", "new"], baseline="old", **options)
    assert result["difference"].null_count() == 0
    assert set(result.select("ci_low", "ci_high", "p_value").rows()) == {(None, None, None)}


def test_a_slice_needs_many_bad_clusters():
    frame = predictions("two classes", 2000).with_columns(c=pl.col("row") // 10)
    frame = frame.with_columns(kind=pl.col("c") % 4, topic=pl.col("c") // 2)
    spoilt = (pl.col("topic") == 0) | (pl.col("kind") == 3) & (pl.col("row") % 2 == 0)
    frame = frame.with_columns(p=pl.when(spoilt).then(~pl.col("y")).otherwise("old"))
    options = {"features": ["kind", "topic"], "metric": "accuracy", "depth": 1, "min_rows": 20}

    def significant(**more):
        found = pm.worst_slices(frame, "y", "p", **options, **more)
        return set(found.filter(pl.col("p_adjusted") < 0.05)["slice"])

    assert significant() >= {"kind = 3", "topic = 0"}
    assert significant(cluster="c") == {"kind = 3"}
