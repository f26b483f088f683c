"""`per=`: each metric for each unit, and then the mean over the units."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import polars_metrics as pm


def searches(queries=300, seed=0):
    random = np.random.default_rng(seed)
    query = np.repeat(np.arange(queries), random.integers(2, 30, queries))
    y = random.random(len(query)) < 0.2
    old, new = (gain * y + random.normal(size=len(y)) for gain in (1, 1.4))
    return pl.DataFrame({"query": query, "user": query // 3, "y": y, "old": old, "new": new})


ROWS = searches()


def of_each_query(score):
    """As in trec_eval, a query without a relevant row scores 0."""
    parts = (part for _, part in ROWS.group_by("query", maintain_order=True))
    return np.array(
        [sk.average_precision_score(p["y"], p[score]) if p["y"].any() else 0 for p in parts]
    )


def test_the_mean_is_over_the_units():
    result = pm.evaluate(
        ROWS, "y", "old", per="query", metrics=["average_precision"], interval=0.95
    )
    each = of_each_query("old")
    assert 0 in each
    n, missing, mean, low, high, share = result.row(0)
    assert (n, missing, mean, share) == (300, 0, pytest.approx(each.mean()), 0)
    expected = stats.t.interval(0.95, len(each) - 1, each.mean(), stats.sem(each))
    assert (low, high) == pytest.approx(expected, abs=0.002)


def test_compare_pairs_by_unit():
    options = {"per": "query", "metrics": ["average_precision"], "baseline": "old"}
    wide = pm.compare(ROWS, "y", ["old", "new"], **options)
    long = ROWS.unpivot(["old", "new"], index=["query", "y"], variable_name="model")
    assert_frame_equal(
        pm.compare(long.lazy(), "y", "value", model="model", **options).collect(), wide
    )
    old, new = of_each_query("old"), of_each_query("new")
    found, expected = wide.row(0, named=True), stats.ttest_rel(new, old)
    assert (found["n"], found["n_unpaired"], found["missing_share"]) == (len(old), 0, 0)
    assert found["difference"] == pytest.approx((new - old).mean())
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(expected.confidence_interval())
    assert found["p_value"] == pytest.approx(expected.pvalue)


def test_a_query_without_a_relevant_row_scores_zero():
    rows = pl.DataFrame({"q": [1, 2, 3, 4], "rel": [1, 0, 0, 0], "s": [0.9, 0.9, 0.9, 0.8]})
    metrics = ["reciprocal_rank", "ndcg", "average_precision", "recall_at_5"]
    result = pm.evaluate(rows, "rel", "s", per="q", metrics=metrics)
    assert result.row(0) == (4, 0, 0.25, 0.25, 0.25, 0.25, 0)


@pytest.mark.parametrize(
    ("truth", "predicted", "metric"), [(0, 1000, "mape"), (1, 0, "precision"), (1, 1, "roc_auc")]
)
def test_units_without_a_value_are_missing(truth, predicted, metric):
    rows = pl.DataFrame(
        {"u": [0, 0, *range(1, 100)], "y": [1, int(metric == "mape"), *[truth] * 99]}
    )
    rows = rows.with_columns(p=pl.when(u=0).then("y").otherwise(predicted))
    result = pm.evaluate(rows, "y", "p", per="u", metrics=[metric])
    assert result.select("n", "missing_share").row(0) == (100, 0.99)
    with pytest.raises(pm.GateError, match="99%"):
        pm.check(result, f"{metric}>=0")


@pytest.mark.parametrize("source", [lambda rows: rows, duckdb.from_arrow])
@pytest.mark.parametrize("metric", ["accuracy", "mae", "brier"])
def test_units_with_another_truth_are_not_paired(metric, source):
    old = pl.DataFrame(
        {"u": np.repeat(np.arange(20), 4), "y": [1, 0, 0, 0] * 20, "p": 0, "m": "old"}
    )
    log = pl.concat([old, old.with_columns(y=pl.col("y") * 0, m=pl.lit("new"))])
    with pytest.raises(pm.DataError, match="column 'y' differs between the models"):
        pm.compare(source(log), "y", "p", model="m", baseline="old", per="u", metrics=[metric])


def test_rows_without_a_unit_or_a_prediction_are_missing():
    rows = pl.DataFrame({"q": [1, 1, 2, 2, None, 3], "y": 1, "p": [1, 0, 1, None, 0, None]})
    result = pm.evaluate(rows, "y", "p", per="q", metrics=["recall"])
    assert result.row(0) == (2, 3, 0.75, 0.5)
    both = pm.compare(
        rows.with_columns(all=1), "y", ["all", "p"], baseline="all", per="q", metrics="recall"
    )
    assert both.select("n", "n_unpaired", "missing_share").row(0) == (2, 1, 0.5)


def test_from_tallies_and_engines():
    rows = ROWS.with_columns(p=pl.col("old") > 0.5)
    options = {"per": "query", "cluster": "user", "metrics": ["recall", "f1"], "interval": 0.9}
    expected = pm.evaluate(rows, "y", "p", **options)
    assert expected["n_clusters"].item() == 100
    stored = pm.tally(rows, "y", "p", by=["query", "user"])
    assert_frame_equal(pm.evaluate(stored, **options), expected)
    assert_frame_equal(
        pm.evaluate(duckdb.from_arrow(rows.to_arrow()), "y", "p", **options), expected
    )


def test_no_rows():
    result = pm.evaluate(ROWS.clear(), "y", "old", per="query", metrics=["mae"], interval=0.95)
    assert result.row(0) == (0, 0, None, None, None, None)


def test_errors():
    with pytest.raises(pm.DataError, match="within one cluster"):
        pm.evaluate(ROWS, "y", "old", per="user", cluster="query", metrics=["mae"], interval=0.95)
    with pytest.raises(pm.OptionError, match="pairs the models by unit"):
        pm.compare(ROWS, "y", "old", model="user", baseline=0, on="query", per="query")


@pytest.mark.parametrize("source", [lambda rows: rows, pl.DataFrame.lazy, duckdb.from_arrow])
def test_a_model_cannot_win_by_leaving_out_the_hard_rows_of_a_unit(source):
    old = pl.DataFrame({"user": np.repeat(np.arange(50), 10), "y": 1, "model": "old"})
    old = old.with_columns(p=(pl.row_index() % 10 < 7).cast(pl.Int32))
    log = pl.concat([old, old.filter(p=1).with_columns(model=pl.lit("new"))])
    call = {"model": "model", "baseline": "old", "per": "user", "metrics": ["accuracy", "mae"]}
    result = pm.compare(source(log), "y", "p", **call).lazy().collect()
    assert result.select("n_missing", "missing_share").rows() == [(150, 0.3)] * 2
    with pytest.raises(pm.GateError, match="30% of the data"):
        pm.check(result, fail_if_worse=True)


@pytest.mark.parametrize("options", [{}, {"bins": "logit"}, {"positive": "yes"}])
def test_searches_may_retrieve_other_rows_but_must_list_the_relevant_ones(options):
    old = ROWS.select("query", "y", model=pl.lit("old"), score=1 / (1 + (-pl.col("old")).exp()))
    retrieved, truth = pl.col("score") > 0.5, pl.col("y")
    if "positive" in options:
        truth = pl.when("y").then(pl.lit("yes")).otherwise(pl.lit("no"))

    def share(kept):
        log = pl.concat([old, old.filter(kept).with_columns(model=pl.lit("new"))])
        call = {"model": "model", "baseline": "old", "per": "query", **options}
        log = log.filter(pl.col("y").any().over("query"))
        return pm.compare(log, truth, "score", metrics=["average_precision"], **call)[
            "missing_share"
        ].item()

    assert share(retrieved | pl.col("y")) == 0
    assert share(retrieved) > 0.1


def test_a_unit_in_several_groups_counts_once_in_the_test_of_them_all():
    old, new = [1] * 10 + [0] * 6 + [1] * 4, [0] * 10 + [1] * 10
    rows = pl.DataFrame({"u": range(20), "y": 1, "old": old, "new": new})
    rows = rows.join(pl.DataFrame({"g": range(10)}), how="cross")
    options = {"baseline": "old", "metrics": ["accuracy"], "per": "u", "by": "g", "totals": "g"}
    result = pm.compare(rows, "y", ["old", "new"], **options)
    assert result["overall_p_value"][0] == pytest.approx(stats.ttest_rel(new, old).pvalue)
