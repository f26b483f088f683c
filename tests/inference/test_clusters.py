"""`cluster=`: intervals and tests for rows that are not independent."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy import stats

import polars_metrics as pm

LABELS = ["accuracy", "recall", "f1", "mcc"]
AMOUNTS = ["mae", "mean_error"]


def answers(clusters=120, uneven=False, seed=0):
    """Ten answers to each question `q`, by two models: as labels, as topics and as amounts."""
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 20, clusters) if uneven else np.full(clusters, 10)
    q = np.repeat(np.arange(clusters), sizes)
    error, other = (random.normal(size=clusters)[q] + random.normal(size=len(q)) for _ in range(2))
    y, topic = random.random(len(q)) < 0.4, random.choice(3, len(q), p=[0.6, 0.37, 0.03])
    return pl.DataFrame(
        {"q": q, "row": np.arange(len(q)), "w": random.uniform(0.5, 2, len(q))}
        | {"y": y, "p": y ^ (error > 1), "p2": y ^ (other > 0.8)}
        | {"topic": topic, "guess": (topic + (error > 1)) % 3}
        | {"amount": 0.0, "estimate": error, "estimate2": other + 0.2}
    )


def robust(values, frame, *regressors):
    """The last coefficient of a regression, and statsmodels' cluster-robust error of it."""
    design = np.column_stack([np.ones(len(frame)), *regressors])
    fit = sm.OLS(np.asarray(values, float), design).fit(
        cov_type="cluster", cov_kwds={"groups": frame["q"].to_numpy()}
    )
    return fit.params[-1], fit.bse[-1]


def margin(error, frame):
    return stats.t.ppf(0.975, frame["q"].n_unique() - 1) * error


def widths(result):
    lows = [name for name in result.columns if name.endswith("_low")]
    return np.array([result[name.removesuffix("low") + "high"] - result[name] for name in lows])


def evaluated(frame, *columns, **options):
    return pm.evaluate(frame, *columns, interval=0.95, **options)


@pytest.mark.parametrize("clusters", [20, 120])
def test_a_mean_has_the_cluster_robust_error(clusters):
    frame = answers(clusters)
    # Each question has a mirror image, so there is no skew to correct for.
    frame = pl.concat([frame, frame.with_columns(-pl.col("estimate"), q=pl.col("q") + clusters)])
    result = evaluated(frame, "amount", "estimate", metrics=["mean_error"], cluster="q")
    _, error = robust(frame["estimate"], frame)
    assert widths(result).item() / 2 == pytest.approx(margin(error, frame), rel=1e-4)
    assert result["n_clusters"].item() == 2 * clusters


@pytest.mark.parametrize(("uneven", "tolerance"), [(False, 0.03), (True, 0.06)])
def test_means_and_proportions_beside_statsmodels(uneven, tolerance):
    frame = answers(uneven=uneven)
    for name, columns, values in (
        ("mae", ("amount", "estimate"), frame["estimate"].abs()),
        ("accuracy", ("y", "p"), frame["y"] == frame["p"]),
    ):
        result = evaluated(frame, *columns, metrics=[name], cluster="q")
        expected = margin(robust(values, frame)[1], frame)
        assert widths(result).item() / 2 == pytest.approx(expected, rel=tolerance)


def test_paired_differences_beside_statsmodels():
    frame = answers()
    right = [(frame["y"] == frame[model]).cast(int) for model in ("p", "p2")]
    for name, truth, models, gaps in (
        ("accuracy", "y", ["p", "p2"], right[1] - right[0]),
        ("mean_error", "amount", ["estimate", "estimate2"], frame["estimate2"] - frame["estimate"]),
    ):
        result = pm.compare(frame, truth, models, baseline=models[0], metrics=[name], cluster="q")
        gap, error = robust(gaps, frame)
        assert result["difference"].item() == pytest.approx(gap)
        assert widths(result).item() / 2 == pytest.approx(margin(error, frame), rel=0.04)


def test_pairs_by_id_are_pairs_by_column():
    frame, options = answers(uneven=True), {"baseline": "p", "metrics": LABELS, "cluster": "q"}
    log = frame.unpivot(["p", "p2"], index=["q", "row", "y"], variable_name="model")
    by_id = pm.compare(log, "y", "value", model="model", on="row", **options)
    by_column = pm.compare(frame, "y", ["p", "p2"], **options)
    shared = ["ci_low", "ci_high", "p_value", "n_clusters"]
    assert_frame_equal(by_id.select(shared), by_column.select(shared))


@pytest.mark.parametrize("split", ["q", "row"])
def test_two_samples_beside_statsmodels(split):
    """Split by row, the samples share their questions, and part of the error cancels."""
    frame = answers().with_columns(side=pl.col(split) % 2)
    frame = frame.with_columns(
        pl.col("estimate") + pl.col("side") * (pl.col("estimate2") - pl.col("estimate")) / 2
    )
    options = {"model": "side", "baseline": 0, "metrics": ["mean_error"], "cluster": "q"}
    result = pm.compare(frame, "amount", "estimate", **options)
    _, error = robust(frame["estimate"], frame, frame["side"])
    assert widths(result).item() / 2 == pytest.approx(margin(error, frame), rel=0.04)
    assert result["n_clusters"].item() == 120


@pytest.mark.parametrize("weight", [None, "w"])
def test_values_do_not_change_and_intervals_widen(weight):
    frame = answers(uneven=True)
    for columns, names in ((("y", "p"), ["accuracy", "mcc"]), (("amount", "estimate"), AMOUNTS)):
        plain = evaluated(frame, *columns, metrics=names, weight=weight)
        clustered = evaluated(frame, *columns, metrics=names, weight=weight, cluster="q")
        assert_frame_equal(clustered.select("n", *names), plain.select("n", *names))
        assert (widths(clustered) > 1.3 * widths(plain)).all()


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_tally_keyed_by_the_cluster_gives_the_same(weight):
    frame = answers(uneven=True)
    for columns, names in ((("y", "p"), LABELS), (("amount", "estimate"), AMOUNTS)):
        stored = {"metrics": names} if names is AMOUNTS else {}
        tally = pm.tally(frame, *columns, by="q", weight=weight, **stored)
        assert_frame_equal(
            evaluated(tally, metrics=names, cluster="q"),
            evaluated(frame, *columns, metrics=names, weight=weight, cluster="q"),
        )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "call",
    [
        lambda frame, **o: evaluated(frame, "y", "p", metrics=LABELS, **o),
        lambda frame, **o: evaluated(frame, "amount", "estimate", metrics=AMOUNTS, **o),
        lambda frame, **o: pm.per_class(frame, "topic", "guess", interval=0.95, **o),
        lambda frame, **o: pm.compare(frame, "y", ["p", "p2"], baseline="p", metrics=LABELS, **o),
    ],
    ids=["labels", "amounts", "per_class", "paired"],
)
def test_clusters_of_one_row_change_little(call, weight):
    frame = answers(60)
    ratios = widths(call(frame, weight=weight, cluster="row")) / widths(call(frame, weight=weight))
    assert ratios == pytest.approx(np.full_like(ratios, 1.05), abs=0.07)


def test_one_cluster_supports_no_bound_and_no_test():
    frame = answers().with_columns(q=1)
    for columns, names in (
        (("y", "p", "p2"), LABELS),
        (("amount", "estimate", "estimate2"), AMOUNTS),
    ):
        truth, *models = columns
        result = evaluated(frame, truth, models[0], metrics=names, cluster="q")
        assert None not in result.select(names).row(0)
        assert set(result.select(pl.col("^.*_(low|high)$")).row(0)) == {None}
        result = pm.compare(frame, truth, models, baseline=models[0], metrics=names, cluster="q")
        assert result["difference"].null_count() == 0
        assert set(result.select("ci_low", "ci_high", "p_value").rows()) == {(None, None, None)}


def test_null_is_one_cluster():
    named = answers().with_columns(pl.col("q").clip(lower_bound=5))
    unnamed = named.with_columns(pl.col("q").replace(5, None))
    for call in (
        lambda frame: evaluated(frame, "y", "p", metrics=LABELS, cluster="q"),
        lambda frame: pm.per_class(frame, "topic", "guess", interval=0.95, cluster="q"),
        lambda frame: pm.disparity(frame, "y", "p", group="p2", cluster="q"),
    ):
        assert_frame_equal(call(unnamed), call(named))
        assert set(call(unnamed)["n_clusters"]) == {115}


@pytest.mark.parametrize("label", [0, 1, 2])
def test_each_class_gets_the_interval_of_its_two_class_problem(label):
    frame, names = answers(uneven=True), ["precision", "recall", "specificity", "f1"]
    found = pm.per_class(frame, "topic", "guess", interval=0.95, cluster="q").filter(label=label)
    flags = frame.with_columns(pl.col("topic", "guess") == label)
    expected = evaluated(flags, "topic", "guess", metrics=names, cluster="q")
    for name in names:
        # F1's clusters are summed as a ratio for each class, and by the jackknife for two classes.
        bounds, tolerance = (f"{name}_low", f"{name}_high"), 0.005 if name == "f1" else 1e-4
        assert found.select(bounds).row(0) == pytest.approx(
            expected.select(bounds).row(0), abs=tolerance
        )


def test_a_slice_needs_many_bad_clusters():
    frame = answers(200).with_columns(kind=pl.col("q") % 4, topic=pl.col("q") // 2)
    spoilt = (pl.col("topic") == 0) | (pl.col("kind") == 3) & (pl.col("row") % 2 == 0)
    frame = frame.with_columns(p=pl.when(spoilt).then(~pl.col("y")).otherwise("p"))

    def significant(**options):
        found = pm.worst_slices(
            frame,
            "y",
            "p",
            features=["kind", "topic"],
            metric="accuracy",
            depth=1,
            min_rows=20,
            **options,
        )
        return set(found.filter(pl.col("p_adjusted") < 0.05)["slice"])

    assert significant() >= {"kind = 3", "topic = 0"}
    assert significant(cluster="q") == {"kind = 3"}
