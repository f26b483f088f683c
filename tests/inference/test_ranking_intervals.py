"""The variances of ranking metrics, for single rows and for clusters, and `top_k_accuracy`'s."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import polars_metrics as pm
from polars_metrics._core.options import Options
from polars_metrics._engine.opening import open_call
from polars_metrics._engine.planning import metric_table
from polars_metrics._inference.clusters import influence
from polars_metrics._inference.estimate import Estimate
from polars_metrics._metrics.names import resolve
from support.running import assert_same

Z = stats.norm.ppf(0.975)
NAMES = ["roc_auc", "average_precision"]


def clustered(sizes, seed=0, balanced=False):
    """Two models whose scores have ties, and whose quality differs between the clusters."""
    random = np.random.default_rng(seed)
    c = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(len(c)) % 2 == 0 if balanced else random.random(len(c)) < 0.4
    columns = {"c": c, "y": y, "w": random.uniform(0.5, 2, len(c))}
    for name in ("old", "new"):
        odds = random.normal(1, 1.5, len(sizes))[c] * (y - 0.5) + random.normal(size=len(c))
        columns[name] = (np.floor(64 / (1 + np.exp(-odds))) + 0.5) / 64
    return pl.DataFrame(columns)


def measured(frame, name, cluster=None, **options):
    call = open_call(
        frame, "y", "new", None, Options.of(interval=0.95, **options), None, cluster=cluster
    )
    return metric_table(call, [resolve(name)])


def obuchowski(frame, *models):
    """The variance of one model's AUC, or of the difference of two, by Obuchowski (1997)."""
    y, c = frame["y"].to_numpy(), frame["c"].to_numpy()
    scores = [frame[model].to_numpy() for model in models]
    wins = [(s[y][:, None] > s[~y]) + 0.5 * (s[y][:, None] == s[~y]) for s in scores]
    wins, clusters = wins[0] - sum(wins[1:]), c.max() + 1
    positives, negatives = wins.shape
    v10 = np.bincount(c[y], wins.mean(axis=1) - wins.mean(), clusters)
    v01 = np.bincount(c[~y], wins.mean(axis=0) - wins.mean(), clusters)
    i10, i01 = len(set(c[y])), len(set(c[~y]))
    s10 = i10 / ((i10 - 1) * positives) * (v10**2).sum()
    s01 = i01 / ((i01 - 1) * negatives) * (v01**2).sum()
    s11 = clusters / (clusters - 1) * (v10 * v01).sum()
    return s10 / positives + s01 / negatives + 2 * s11 / (positives * negatives)


def slopes(frame, model):
    """How average precision changes with each row's weight, by numerical differentiation."""
    y, s, w = (frame[name].to_numpy() for name in ("y", model, "w"))

    def value(weights):
        scored = ~np.isnan(s)
        retrieved = (weights * y)[scored].sum() / (weights * y).sum()
        return retrieved * sk.average_precision_score(
            y[scored], s[scored], sample_weight=weights[scored]
        )

    return np.array([(value(w + h) - value(w - h)) / 2e-5 for h in np.eye(len(w)) * 1e-5]) * w


@pytest.mark.parametrize("bins", [None, 64])
@pytest.mark.parametrize(
    ("frame", "tolerance"),
    [(clustered([6] * 30, balanced=True), 1e-9), (clustered([2, 5, 14] * 70), 0.02)],
)
def test_clustered_auc_has_obuchowskis_variance(frame, tolerance, bins):
    for name, factor in (("roc_auc", 1), ("gini", 4)):
        found = measured(frame, name, "c", bins=bins).influences.select(
            (influence(name) ** 2).sum()
        )
        assert found.collect().item() == pytest.approx(factor * obuchowski(frame, "new"), tolerance)


def test_paired_clusters_have_obuchowskis_variance():
    frame = clustered([4, 10] * 300)
    result = pm.compare(
        frame, "y", ["old", "new"], baseline="old", metrics=["roc_auc"], cluster="c"
    )
    assert result["n_clusters"].item() == 600
    margin = (result["ci_high"] - result["ci_low"]).item() / 2
    assert margin == pytest.approx(Z * obuchowski(frame, "new", "old") ** 0.5, rel=0.03)


@pytest.mark.parametrize("bins", [None, 64])
def test_the_influence_on_average_precision_is_its_slope(bins):
    frame = clustered([1] * 30).with_columns(new=pl.when(pl.col("c") % 7 > 0).then("new"))
    name, options = "average_precision", {"weight": "w", "unanswered": "wrong", "bins": bins}
    rows = measured(frame, name, "c", **options).influences.collect().sort("cluster")
    found = rows.select(influence(name) * (1 - pl.col(f"{name} share")).sqrt()).to_series()
    assert_same(found.to_list(), list(slopes(frame, "new")), tolerance=1e-6)


@pytest.mark.slow
def test_the_variance_of_average_precision():
    frame, name = clustered([1] * 300).with_columns(w=1.0), "average_precision"
    old, new = slopes(frame, "old"), slopes(frame, "new")
    for bins in (None, 64):
        variance = measured(frame, name, bins=bins).table.select(Estimate.read(name).variance)
        assert variance.collect().item() == pytest.approx((new**2).sum(), rel=0.02)
    result = pm.compare(frame, "y", ["old", "new"], baseline="old", metrics=[name])
    margin = (result["ci_high"] - result["ci_low"]).item() / 2
    assert margin == pytest.approx(Z * ((new - old) ** 2).sum() ** 0.5, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"cluster": "c", "weight": "w"}])
def test_gini_follows_the_auc(options):
    frame, options = clustered([3, 5] * 10), options | {"metrics": ["roc_auc", "gini"]}
    values = pm.evaluate(frame, "y", "new", interval=0.95, **options).row(0)
    assert_same(values[-3:], [2 * value - 1 for value in values[-6:-3]])
    result = pm.compare(frame, "y", ["old", "new"], baseline="old", **options)
    auc, gini = result.select("difference", "ci_low", "ci_high", "p_value").rows()
    assert_same(gini, [*(2 * value for value in auc[:3]), auc[3]])


def test_clustered_groups_do_not_affect_each_other():
    parts = [clustered([3, 5] * 8, seed).with_columns(g=g) for seed, g in enumerate([None, 1, 2])]
    parts[2] = parts[2].with_columns(y=False)
    frame = pl.concat(parts, how="vertical_relaxed").sample(fraction=1, shuffle=True, seed=0)
    frame = frame.with_columns(old=pl.when(pl.col("w") > 0.6).then("old"))
    options = {"metrics": NAMES, "cluster": "c", "weight": "w", "interval": 0.95, "by": "g"}
    for run in (
        lambda rows: pm.evaluate(rows, "y", "old", **options),
        lambda rows: pm.evaluate(rows, "y", "old", bins=16, **options),
        lambda rows: pm.compare(rows, "y", ["old", "new"], baseline="old", **options).drop(
            "p_adjusted"
        ),
    ):
        alone = pl.concat(run(part) for part in frame.partition_by("g"))
        assert_frame_equal(run(frame), alone, check_row_order=False)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "c"}])
def test_top_1_accuracy_is_judged_as_accuracy_is(options):
    frame = clustered([3, 5] * 10).with_columns(pl.col("y").cast(int))
    labels = frame.with_columns((pl.col("old", "new") > 0.5).cast(int))
    scores = frame.with_columns(
        pl.struct(**{"0": 1 - pl.col(name), "1": name}).alias(name) for name in ("old", "new")
    )

    def results(rows, name):
        asked = {"metrics": [name], "interval": 0.95, **options}
        long = rows.unpivot(["old", "new"], index=["c", "y", "w"])
        tests = (
            pm.compare(rows, "y", ["old", "new"], baseline="old", **asked),
            pm.compare(long, "y", "value", model="variable", baseline="old", **asked),
        )
        single = pm.evaluate(rows, "y", "new", **asked).row(0)
        return [single, *(test.select("ci_low", "ci_high", "p_value").row(0) for test in tests)]

    # The paired intervals allow for an unseen row in slightly different ways.
    assert_same(results(scores, "top_1_accuracy"), results(labels, "accuracy"), tolerance=0.01)
