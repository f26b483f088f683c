"""`count=` gives the result of the rows repeated, and a table of counts is never read as rows."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm

RANDOM = np.random.default_rng(0)
LINES = pl.DataFrame(
    {
        "m": RANDOM.choice(["old", "new"], 300),
        "g": RANDOM.integers(0, 3, 300),
        "user": RANDOM.integers(0, 12, 300),
        "y": RANDOM.integers(0, 2, 300),
        "p": pl.Series(RANDOM.integers(0, 3, 300)).replace(2, None),
        "q": RANDOM.integers(0, 2, 300),
        "s": RANDOM.integers(0, 20, 300) / 20,
        "w": RANDOM.uniform(0.5, 2, 300),
        "times": RANDOM.integers(0, 5, 300),
    }
)
ROWS = LINES[np.repeat(np.arange(300), LINES["times"])]
ARMS = {"model": "m", "baseline": "old"}
COUNTED = [
    lambda f, **o: pm.evaluate(f, "y", "p", by="g", interval=0.95, weight="w", **o),
    lambda f, **o: pm.evaluate(f, "g", "p", metrics=["f1_macro", "missing_share"], **o),
    lambda f, **o: pm.evaluate(f, "y", "s", metrics=["r2", "mae", "brier"], interval=0.9, **o),
    lambda f, **o: pm.evaluate(f, "y", "s", bins=8, interval=0.9, cluster="user", **o),
    lambda f, **o: pm.evaluate(f, "y", "p", per="user", metrics=["recall"], interval=0.9, **o),
    lambda f, **o: pm.per_class(f, "g", "p", interval=0.95, **o),
    lambda f, **o: pm.confusion(f, "y", "p", by="g", totals="g", **o),
    lambda f, **o: pm.tally(f, "y", "p", score="s", metrics=["brier"], **o),
    lambda f, **o: pm.calibration(f, "y", "s", **o),
    lambda f, **o: pm.compare(f, "y", "p", by="g", **ARMS, **o),
    lambda f, **o: pm.compare(f, "y", ["p", "q"], baseline="p", **o),
    lambda f, **o: pm.disparity(f, "y", "p", group="g", **o),
    lambda f, **o: pm.worst_slices(f, "y", "p", features=["g", "m"], **o),
]
OF_ROWS = [
    lambda f, **o: pm.evaluate(f, "y", "s", metrics=["roc_auc"], interval=0.95, **o),
    lambda f, **o: pm.evaluate(f, "y", "s", metrics=["median_absolute_error", "ndcg"], **o),
    lambda f, **o: pm.curve(f, "y", "s", **o),
]


@pytest.mark.parametrize("call", COUNTED + OF_ROWS)
def test_the_result_is_that_of_the_rows_repeated(call):
    expected = call(ROWS)
    assert_frame_equal(call(LINES, count="times"), expected)
    assert_frame_equal(call(LINES.lazy(), count="times").collect(), expected)
    if call in COUNTED:
        assert_frame_equal(call(duckdb.from_arrow(LINES.to_arrow()), count="times"), expected)


SOURCES = [pl.DataFrame.clone, pl.DataFrame.to_pandas, lambda f: duckdb.from_arrow(f.to_arrow())]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["n", "count", "Freq"])
@pytest.mark.parametrize("verb", [pm.evaluate, pm.confusion, pm.per_class, pm.tally])
def test_a_table_of_counts_is_refused_until_its_column_is_named(verb, name, source):
    table = pl.DataFrame({"actual": list("aabb"), "guess": list("abab"), name: [90, 5, 5, 100]})
    with pytest.raises(pm.DataError, match=f'count="{name}"'):
        verb(source(table), "actual", "guess")
    result = pm.evaluate(source(table), "actual", "guess", count=name)
    assert result.select("n", "accuracy").row(0) == (200, 0.95)


def test_rows_beside_a_column_of_such_a_name_are_rows():
    rows = pl.DataFrame({"id": [1, 2, 3], "y": [1, 1, 0], "p": [1, 1, 1], "n": [7, 8, 9]})
    assert pm.evaluate(rows, "y", "p")["n"].item() == 3
    assert pm.evaluate(rows, "y", "p", by="id")["n"].to_list() == [1, 1, 1]


@pytest.mark.parametrize("source", SOURCES)
def test_totals_are_refused_as_a_tally_but_keys_of_such_names_are_not(source):
    with pytest.raises(pm.DataError, match="rows would count twice"):
        pm.evaluate(source(pm.confusion(ROWS, "y", "q", by="m", totals="m")))
    keys = {"g": [None, "a", None], "g_total": [True, False, False]}
    own = pl.DataFrame(keys | {"truth": [1, 1, 0], "predicted": [1, 0, 0], "count": [5, 2, 3]})
    assert pm.evaluate(source(own)).select("n", "accuracy").row(0) == (10, 0.8)


def test_a_normalized_matrix_is_no_tally():
    with pytest.raises(pm.OptionError, match="does not hold the missing rows"):
        pm.evaluate(pm.confusion(ROWS, "y", "p", normalize="truth"))


@pytest.mark.parametrize(
    ("predicted", "threshold"), [("s", pl.median("s")), (pl.col("s") > pl.mean("s"), None)]
)
def test_an_aggregate_that_would_ignore_the_counts_is_refused(predicted, threshold):
    rows = pl.DataFrame({"y": [0, 0, 1, 1], "s": [0.1, 0.2, 0.3, 0.9], "k": [1, 1, 1, 7]})
    with pytest.raises(pm.OptionError, match="ignore the counts"):
        pm.evaluate(rows, "y", predicted, threshold=threshold, count="k")
    with pytest.raises(pm.OptionError, match="ignore the counts"):
        pm.recall("y", predicted, threshold=threshold, count="k")
    assert rows.select(pm.recall("y", pl.col("s") > 0.5, count="k")).item() == 7 / 8
