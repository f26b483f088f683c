"""With `count=`, a result is that of the rows repeated."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._backends import grouping
from support.sources import COUNTING_CALLS, make_rows

ROWS = make_rows(200).with_columns(
    times=pl.row_index().hash(0) % 5,
    user=pl.row_index() % 30,
    q=pl.col("s") > 0.4,
    tags=pl.concat_list("rank", pl.lit(7)),
    found=pl.concat_list(pl.col("rank") % 3),
)
REPEATED = ROWS.select(pl.all().gather(pl.row_index().repeat_by("times").explode().drop_nulls()))
LOSSES = ["rmse", "mae"]
CALLS = COUNTING_CALLS | {
    "losses": lambda f, **more: pm.evaluate(f, "cut", "s", metrics=LOSSES, interval=0.9, **more),
    "clusters": lambda f, **more: pm.evaluate(f, "y", "p", cluster="user", interval=0.9, **more),
    "units": lambda f, **more: pm.evaluate(f, "y", "p", per="user", metrics=["recall"], **more),
    "models": lambda f, **more: pm.compare(f, "y", ["p", "q"], baseline="p", by="g", **more),
    "lists": lambda f, **more: pm.evaluate(f, "tags", "found", by="g", interval=0.9, **more),
    "exact scores": lambda f, **more: pm.evaluate(
        f, "y", "p", score="s", totals="g", by="g", **more
    ),
    "disparity": lambda f, **more: pm.disparity(f, "y", "p", group="m", **more),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_result_is_that_of_the_rows_repeated(call, monkeypatch):
    expected = CALLS[call](REPEATED.drop("times"))
    assert_frame_equal(CALLS[call](ROWS, count="times"), expected, rel_tol=1e-9, abs_tol=1e-12)
    monkeypatch.setattr(grouping, "BATCH_ROWS", 1)
    assert_frame_equal(CALLS[call](ROWS.lazy(), count="times").collect(), expected)


@pytest.fixture(params=["polars", "duckdb"])
def load(request):
    def loaded(**columns):
        rows = pl.DataFrame(columns)
        return rows if request.param == "polars" else duckdb.from_arrow(rows.to_arrow())

    return loaded


def test_huge_counts_are_exact_and_a_count_of_zero_is_no_row(load):
    rows = load(y=[1, 1, 5], p=[1, 0, 5], times=[2**60 + 1, 2**60, 0])
    result = pm.evaluate(rows, "y", "p", count="times", metrics=["tp", "mae"])
    assert result.select("n", "tp", "mae").row(0) == (2**61 + 1, 2**60 + 1, 0.5)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, None], "holds a null"),
        ([1, -1], "no count"),
        ([1.0, 0.5], "no count"),
        ([1.0, float("nan")], "no count"),
        ([2**63 - 1, 2**63 - 1], "adds up to 2"),
    ],
)
def test_bad_counts_are_refused(load, times, message):
    with pytest.raises(pm.DataError, match=message):
        pm.evaluate(load(y=[1, 1], p=[1, 1], times=times), "y", "p", count="times")


def test_an_id_that_counts_twice_is_repeated(load):
    def pairs(*times):
        rows = load(id=[1, 1, 1, None], m=[0, 1, 1, 1], y=[1] * 4, times=times)
        options = {"model": "m", "baseline": 0, "on": "id", "count": "times"}
        return pm.compare(rows, "y", "y", metrics=["accuracy"], **options)

    assert pairs(1, 1, 0, 3).select("n", "n_candidate").row(0) == (1, 4)
    with pytest.raises(pm.DataError, match=r"repeat|more than one"):
        pairs(2, 1, 0, 1)


def test_too_many_copies_are_refused_before_any_is_made():
    rows = pl.DataFrame({"y": [0, 1], "s": [0.2, 0.4], "times": 10**12})
    with pytest.raises(pm.DataError, match="over the limit of 30,000,000"):
        pm.evaluate(rows, "y", "s", metrics=["median_absolute_error"], count="times")
