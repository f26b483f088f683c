"""The variances of ranking metrics, beside plain computations of the same methods."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special, stats
from sklearn import metrics as sk

import polars_metrics as pm
from polars_metrics._families.ranking import half_samples, rows
from polars_metrics._families.ranking.rows import Rows
from support.models import arrays, predictions

POINTS = [
    *("recall_at_fpr_0.2", "recall_at_precision_0.7", "precision_at_recall_0.6"),
    *("precision_at_0.2", "recall_at_0.2", "lift_at_0.2"),
]


def paired(frame, metric, **options):
    result = pm.compare(frame, "y", ["old", "new"], baseline="old", metrics=[metric], **options)
    return result.row(0, named=True)


def one_against_one(y, s, w):
    def auc(one, other):
        both = (y == one) | (y == other)
        return sk.roc_auc_score(y[both] == one, s[both, one], sample_weight=w[both])

    return np.mean([auc(a, b) for a in range(3) for b in range(3) if a != b])


def averaged(function, average):
    return lambda y, s, w: function(np.eye(3)[y], s, average=average, sample_weight=w)


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("roc_auc", lambda y, s, w: sk.roc_auc_score(y, s, sample_weight=w)),
        ("roc_auc_macro", averaged(sk.roc_auc_score, "macro")),
        ("roc_auc_micro", averaged(sk.roc_auc_score, "micro")),
        ("roc_auc_ovo", one_against_one),
    ],
)
def test_the_delta_method_has_the_numerical_derivatives(metric, reference):
    has_classes = metric != "roc_auc"
    frame = predictions("class scores" if has_classes else "scores", rows=24)
    y, old, new, w = arrays(frame, "y", "old", "new", "w")

    def gap(w):
        return reference(y, new, w) - reference(y, old, w)

    step, value = 1e-7, gap(w)
    influence = np.array([gap(w * (1 + step * row)) - value for row in np.eye(len(y))]) / step
    sizes = np.array([w[y == c].sum() ** 2 / (w[y == c] ** 2).sum() for c in y])
    error = np.sqrt((influence**2 * sizes / (sizes - 1)).sum())
    found = paired(frame, metric, weight="w", labels=[0, 1, 2] if has_classes else None)
    assert found["difference"] == pytest.approx(value)
    assert found["ci_high"] - value == pytest.approx(special.ndtri(0.975) * error, rel=1e-4)


@pytest.mark.parametrize("metric", POINTS)
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "c"}], ids=str)
def test_an_operating_point_has_the_variance_of_balanced_half_samples(metric, options):
    frame = predictions("scores", rows=300).with_columns(c=pl.col("row") // 2)
    y, old, new, w = arrays(frame, "y", "old", "new", "w")
    weight = options.get("weight")
    if "cluster" in options:
        folds = half_samples.folds_of_clusters(frame["c"])
    else:
        one = {"sizes": np.array([300]), "group": np.zeros(300, int), "weight": weight and w}
        folds = half_samples.folds_of_rows(Rows(truth=y, scores=[old, new], **one))
    signs = np.where(half_samples.halves(), 1, -1)
    assert (signs @ signs.T == 20 * np.eye(19)).all()
    assert not signs.sum(axis=1).any()
    halves = pl.concat(frame.filter(s[folds] > 0).with_columns(half=n) for n, s in enumerate(signs))
    before, after = (
        pm.evaluate(halves, "y", model, by="half", metrics=[metric], weight=weight)[metric]
        for model in ("old", "new")
    )
    found = paired(frame, metric, **options)
    error = np.sqrt(((after - before - found["difference"]) ** 2).mean())
    assert found["ci_high"] - found["difference"] == pytest.approx(stats.t.ppf(0.975, 19) * error)


@pytest.mark.parametrize("metric", ["precision_at_0.05", "precision_at_recall_0.1"])
def test_a_perfect_top_has_the_interval_of_its_own_rows(metric):
    frame = pl.DataFrame({"y": np.arange(200) < 100, "s": -np.arange(200)})
    found = pm.evaluate(frame, "y", "s", metrics=[metric], interval=0.95)
    assert found[f"{metric}_low"].item() == pytest.approx(10 / (10 + stats.t.ppf(0.975, 19) ** 2))


def test_one_positive_row_has_one_interval_whatever_the_scale_of_the_weights():
    rows = pl.DataFrame({"y": np.arange(20) == 3, "s": -np.arange(20)})
    frame = rows.join(pl.DataFrame({"w": np.linspace(0.1, 9, 50)}), how="cross")
    options = {"by": "w", "weight": "w", "metrics": ["average_precision"], "interval": 0.95}
    assert (
        np.ptp(pm.evaluate(frame, "y", "s", **options)["average_precision_low"].to_numpy()) < 1e-9
    )


def test_equal_rows_fall_into_many_folds():
    y, score = np.arange(400) % 4 < 2, np.arange(400) % 2.0
    same = Rows(sizes=np.array([400]), group=np.zeros(400, int), truth=y, scores=[score])
    assert len(set(half_samples.folds_of_rows(same)[::4])) > 15


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_folds_of_large_bins_vary_as_those_of_their_rows_do(weight):
    frame = predictions("scores", rows=60_000).with_columns(
        pl.col("new").round(1) * 0.9 + 0.05, g=pl.col("row") % 60
    )
    name = "precision_at_0.3"
    options = {"by": "g", "metrics": [name], "interval": 0.95, "weight": weight}
    exact, binned = (pm.evaluate(frame, "y", "new", bins=b, **options) for b in (None, 64))
    widths = [pl.col(f"{name}_high") - pl.col(f"{name}_low")]
    widths.append(widths[0] - 2 * pl.col(f"{name}_max_error"))
    inside = (pl.col(f"{name}_high") < 1) & (pl.col(f"{name}_low") > 0)
    found = [
        t.filter(inside).select(w.mean()).item()
        for t, w in zip((exact, binned), widths, strict=True)
    ]
    assert found[1] == pytest.approx(found[0], rel=0.12)


@pytest.mark.parametrize("cluster", [None, "c"])
def test_bins_that_hold_one_score_each_give_the_exact_variance(cluster):
    frame = predictions("scores").with_columns((pl.col("new") > 0.5).cast(pl.Float64))
    options = {"metrics": ["roc_auc", "average_precision"], "weight": "w", "cluster": cluster}
    exact, binned = (
        pm.evaluate(frame, "y", "new", interval=0.95, bins=b, **options) for b in (None, "logit")
    )
    assert_frame_equal(binned[exact.columns], exact)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Duration])
def test_folds_are_not_counted_as_clusters(dtype):
    frame = predictions("scores", rows=400).with_columns(arm=pl.col("c") % 2).cast({"c": dtype})
    options = {"metrics": [POINTS[0]], "cluster": "c"}
    results = [
        pm.evaluate(frame, "y", "new", interval=0.95, **options),
        pm.compare(frame, "y", ["old", "new"], baseline="old", **options),
        pm.compare(frame, "y", "new", model="arm", baseline=0, **options),
    ]
    assert [result["n_clusters"].item() for result in results] == [frame["c"].n_unique()] * 3


@pytest.mark.parametrize("metric", ["roc_auc_macro", "roc_auc_ovo", "average_precision_weighted"])
def test_two_samples_average_over_the_classes_that_both_have(metric):
    frame = predictions("class scores").with_columns(arm=pl.col("row") % 2)
    frame = frame.filter((pl.col("arm") == 0) | (pl.col("y") != 2)).with_columns(
        pl.col("new").arr.to_struct(["0", "1", "2"])
    )
    found, expected = (
        pm.compare(frame, "y", "new", model="arm", baseline=0, metrics=[metric], labels=labels)
        for labels in (None, [0, 1])
    )
    assert_frame_equal(found, expected)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", POINTS[0]])
def test_one_positive_row_is_no_evidence(metric):
    frame = pl.DataFrame({"y": np.arange(500) == 0, "new": np.arange(500.0)})
    found = paired(frame.with_columns(old=-pl.col("new")), metric)
    assert (found["ci_low"], found["ci_high"], found["p_value"]) == (-1, 1, 1)


@pytest.mark.parametrize("metric", ["precision_at_10", "reciprocal_rank_3", "ks"])
def test_a_count_of_places_and_a_biased_metric_have_no_interval(metric):
    with pytest.raises(pm.OptionError, match="interval"):
        pm.evaluate(predictions("scores"), "y", "new", metrics=[metric], interval=0.95)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("scores", {"metrics": ["roc_auc", "average_precision", POINTS[0]]}),
        (
            "class scores",
            {"metrics": ["roc_auc_ovo", "average_precision_micro"], "labels": [0, 1, 2]},
        ),
    ],
)
def test_blocks_and_threads_change_nothing(kind, options, monkeypatch):
    """Some groups are larger than a block, some are small, and one has no usable row."""
    frame = predictions(kind, rows=400).with_columns(g=pl.col("row").log1p().cast(int))
    frame = frame.with_columns(pl.when(pl.col("g") != 2).then("y")).sample(
        fraction=1, shuffle=True, seed=0
    )
    options = options | {"by": "g", "weight": "w", "cluster": "c"}
    expected = pm.compare(frame, "y", ["old", "new"], baseline="old", **options)
    monkeypatch.setattr(rows, "BLOCK", 32)
    assert_frame_equal(pm.compare(frame, "y", ["old", "new"], baseline="old", **options), expected)


def test_large_weights_in_one_group_leave_the_next_one_exact():
    frame = predictions("scores").with_columns(g=pl.col("row") % 2)
    scaled = frame.with_columns(pl.col("w") * pl.when(g=0).then(1e30).otherwise(1e-30))
    options = {"by": "g", "weight": "w", "metrics": ["roc_auc", "average_precision"]}
    found, expected = (
        pm.evaluate(f, "y", "new", interval=0.95, **options) for f in (scaled, frame)
    )
    assert_frame_equal(found, expected, rel_tol=1e-12)


def test_an_expression_finishes_when_polars_has_one_thread(monkeypatch):
    """It runs a query and threads of its own, from inside Polars' query."""
    code = """
import polars as pl, polars_metrics as pm
from polars_metrics._families.ranking import rows
rows.BLOCK = 2**12
i = pl.int_range(300_000)
frame = pl.select(g=i % 50, y=i % 3 == 0, s=i.hash() % 10**6, w=1.0).lazy()
exprs = pm.roc_auc("y", "s", weight="w"), pm.average_precision("y", "s", weight="w")
for engine in ("in-memory", "streaming"):
    frame.group_by("g").agg(exprs).collect(engine=engine)
    frame.select(e.over("g") for e in exprs).collect(engine=engine)
"""
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_a_row_without_a_partner_is_still_checked():
    columns = {"y": [1, 0, 1, 0, 1], "s": [0.9, 0.1, 0.8, 0.2, np.nan], "id": [1, 2, 1, 2, 3]}
    frame = pl.DataFrame(columns | {"model": list("aabbb")})
    with pytest.raises(pm.DataError, match="NaN"):
        pm.compare(frame, "y", "s", model="model", baseline="a", on="id", metrics=["roc_auc"])
