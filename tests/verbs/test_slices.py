"""`worst_slices`."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import polars_metrics as pm
from support.running import assert_same

A, B = pl.col("a"), pl.col("b")


def make_rows(bad, size=1500, rate=0.5, values=3):
    """Rows are wrong 10% of the time, and at `rate` where `bad` holds."""
    random = np.random.default_rng(0)
    columns = {name: random.integers(0, values, size) for name in "abc"}
    frame = pl.DataFrame(
        columns
        | {
            "y": random.random(size) < 0.5,
            "u": random.random(size),
            "w": random.uniform(1, 2, size),
        }
    )
    wrong = pl.col("u") < pl.when(bad).then(rate).otherwise(0.1)
    return frame.with_columns(p=pl.col("y") ^ wrong)


def search(frame, **options):
    return pm.worst_slices(frame, "y", "p", **{"features": list("abc"), **options})


def rows_of(conditions):
    return pl.all_horizontal(
        pl.col(c["feature"]).cast(str).eq_missing(c["value"]) for c in conditions
    )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", ["recall", "fpr", "f1", "mcc", "precision_macro"])
def test_a_planted_slice_is_first_and_every_row_is_right(metric, weight):
    frame = make_rows((A == 1) & (B == 2)).with_columns(B.replace(2, None))
    result = search(frame.lazy(), metric=metric, weight=weight, top=4).collect()
    assert result.columns == [
        "slice",
        "conditions",
        "n",
        "value",
        "ci_low",
        "ci_high",
        "rest_value",
        "p_value",
        "p_adjusted",
    ]
    assert result["slice"][0] == "a = 1 & b is null"
    assert result["conditions"].to_list()[0] == [
        {"feature": "a", "value": "1"},
        {"feature": "b", "value": None},
    ]
    assert result["p_adjusted"][0] < 1e-4
    assert result["p_value"].is_sorted()
    for row in result.to_dicts():
        inside = rows_of(row["conditions"]).alias("inside")
        rest, own = pm.evaluate(
            frame, "y", "p", by=inside, metrics=[metric], weight=weight, interval=0.95
        ).rows()
        expected = [own[1], *own[3:], rest[3]]
        assert_same(
            [row[c] for c in ("n", "value", "ci_low", "ci_high", "rest_value")],
            expected,
            tolerance=1e-7,
        )
        assert (row["value"] > row["rest_value"]) == (metric == "fpr")


def test_p_values_are_fishers_mid_p_and_holm_covers_every_slice():
    frame = make_rows(A == 1, size=300, rate=0.3).with_columns(hit=pl.col("y") == pl.col("p"))
    result = search(frame, metric="accuracy", depth=1, top=99)
    exact = {}
    for feature in "abc":
        for value in range(3):
            table = stats.contingency.crosstab(frame[feature] == value, frame["hit"]).count
            tails = (stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
            own = stats.hypergeom.pmf(table[0, 0], table.sum(), table[0].sum(), table[:, 0].sum())
            exact[f"{feature} = {value}"] = 2 * min(tails) - own
    adjusted = dict(zip(exact, multipletests(list(exact.values()), method="holm")[1], strict=True))
    for row in result.to_dicts():
        assert row["p_value"] == pytest.approx(exact[row["slice"]])
        assert row["p_adjusted"] == pytest.approx(adjusted[row["slice"]])


def test_a_large_bad_slice_beats_a_tiny_unlucky_one():
    frame = make_rows(A == 0, rate=0.25).with_row_index().with_columns(c=pl.col("index") < 3)
    frame = frame.with_columns(p=pl.when("c").then(~pl.col("y")).otherwise("p"))
    assert search(frame, metric="accuracy", min_rows=1, depth=1)["slice"].to_list()[:2] == [
        "a = 0",
        "c = true",
    ]
    assert "c = true" not in search(frame, metric="accuracy")["slice"]


@pytest.mark.parametrize("depth", [2, 3])
def test_children_of_a_bad_slice_do_not_crowd_the_list(depth):
    frame = make_rows(A == 1).with_columns(twin=A * 0)
    result = search(frame, features=["a", "b", "c", "twin"], depth=depth)
    assert result.filter(pl.col("p_adjusted") < 0.05)["slice"].to_list() == ["a = 1"]


def test_a_child_that_is_worse_still_is_listed():
    frame = make_rows(A == 1, size=4000, rate=0.4)
    frame = frame.with_columns(
        p=pl.when((A == 1) & (B == 0) & (pl.col("u") < 0.6)).then(~pl.col("y")).otherwise("p")
    )
    assert search(frame, top=2)["slice"].to_list() == ["a = 1", "a = 1 & b = 0"]


def test_each_group_has_its_own_list_from_rows_or_a_tally():
    frame = make_rows((pl.col("c") == A) & (pl.col("c") < 2)).with_columns(
        pl.col("c").replace(1, None)
    )
    options = {"features": ["a", "b"], "by": "c", "top": 1}
    result = search(frame, **options)
    assert result.select("c", "slice").rows()[:2] == [(None, "a = 1"), (0, "a = 0")]
    stored = pm.tally(frame, "y", "p", by=list("abc"))
    assert_same(pm.worst_slices(stored, **options).to_dicts(), result.to_dicts())


def test_nothing_to_list():
    frame = make_rows(A == 1, size=50)
    assert search(frame.with_columns(p="y")).is_empty()
    assert search(frame.clear()).is_empty()


def test_errors():
    frame = make_rows(A == 1, size=300)
    with pytest.raises(pm.DataError, match=r"'u' has over 256 distinct values. Bin it"):
        search(frame, features=["a", "u"])
    with pytest.raises(pl.exceptions.InvalidOperationError, match="other than 0 and 1"):
        search(frame.lazy().with_columns(y=A)).select("slice").collect()
    for metric in ("prevalence", "roc_auc", "tp"):
        with pytest.raises(pm.OptionError, match=r"better direction|cannot apply"):
            search(frame, metric=metric)
    with pytest.raises(pm.OptionError, match="features="):
        search(frame, features=[])


def losses(seed, size=4000):
    random = np.random.default_rng(seed)
    rows = pl.DataFrame({name: random.integers(0, 5, size) for name in "abc"})
    return rows.with_columns(y=0.0, p=random.lognormal(0, 1, size))


@pytest.mark.parametrize("metric", ["mae", "rmse", "pinball_0.2"])
def test_a_planted_slice_of_a_mean_loss_comes_first(metric):
    planted = (pl.col("a") == 1) & (pl.col("b") == 2)
    rows = losses(0).with_columns(p=pl.col("p") + 4 * planted)
    first = pm.worst_slices(rows, "y", "p", features=list("abc"), metric=metric).row(0, named=True)
    assert first["slice"] == "a = 1 & b = 2"
    assert first["p_adjusted"] < 0.05
    inside, rest = (
        pm.evaluate(rows.filter(where), "y", "p", metrics=[metric], interval=0.95).row(0)[2:]
        for where in (planted, ~planted)
    )
    found = [first[name] for name in ("value", "ci_low", "ci_high", "rest_value")]
    assert found == pytest.approx([*inside, rest[0]])


@pytest.mark.slow
def test_skewed_losses_raise_few_false_alarms():
    searches = (
        pm.worst_slices(losses(s), "y", "p", features=list("abc"), metric="mse") for s in range(40)
    )
    assert sum((found["p_adjusted"] < 0.05).any() for found in searches) <= 2


@pytest.mark.parametrize("cluster", [None, "user"])
@pytest.mark.parametrize("metric", ["accuracy", "mcc", "f1_macro", "mae"])
def test_a_regular_slice_gets_the_p_value_of_compare(metric, cluster):
    rows = make_rows(A == 1, rate=0.2).with_columns(
        pl.col("y", "p").cast(pl.Int8), user=pl.int_range(pl.len()) % 80, inside=A == 1
    )
    found = search(rows, metric=metric, cluster=cluster).row(0, named=True)
    options = {"model": "inside", "baseline": False, "metrics": [metric], "cluster": cluster}
    assert found["slice"] == "a = 1"
    assert found["p_value"] == pytest.approx(pm.compare(rows, "y", "p", **options)["p_value"][0])


def test_evidence_ranks_slices_whose_p_values_underflow():
    cells = {"a": [0, 0, 1, 1, 2, 2], "y": 1, "p": [0, 1] * 3}
    rows = pl.DataFrame(cells | {"times": [2000, 0, 50_000, 50_000, 10_000, 990_000]})
    found = search(rows, features=["a"], count="times")
    assert found.select("slice", "p_value").rows() == [("a = 1", 0), ("a = 0", 0)]


def test_a_huge_loss_leaves_the_rest_its_digits():
    rows = losses(0, 500).with_columns(p=pl.when(A == 1).then(1e12 * pl.col("p")).otherwise("p"))
    found = search(rows, metric="mse").row(0, named=True)
    assert found["rest_value"] == pytest.approx((rows.filter(A != 1)["p"] ** 2).mean())


def test_a_metric_that_is_no_sum_is_refused():
    with pytest.raises(pm.OptionError, match="mean loss"):
        search(losses(0, 100), metric="r2")


@pytest.mark.slow
@pytest.mark.parametrize(("positives", "errors"), [(0.5, 0.01), (0.1, 0.1)])
def test_thin_slices_raise_few_false_alarms(positives, errors):
    def is_alarm(seed):
        random = np.random.default_rng(seed)
        y, wrong = random.random((2, 3000)) < [[positives], [errors]]
        rows = pl.DataFrame({name: random.integers(0, 8, 3000) for name in "abc"})
        found = search(rows.with_columns(y=y, p=y ^ wrong), metric="mcc")
        return (found["p_adjusted"] < 0.05).any()

    assert sum(map(is_alarm, range(40))) <= 3
