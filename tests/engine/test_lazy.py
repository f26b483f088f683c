"""A verb on a LazyFrame gives a LazyFrame, which reads nothing until it is collected."""

import signal
import subprocess
import sys

import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_metrics as pm

PLACE = pl.int_range(240)
ROWS = pl.select(
    id=PLACE // 2,
    m=pl.when(PLACE % 2 == 0).then(pl.lit("old")).otherwise(pl.lit("new")),
    g=PLACE // 2 % 3,
    user=PLACE // 12,
    y=(PLACE // 2).hash(1) % 2,
    p=PLACE.hash(2) % 2,
    q=PLACE.hash(4) % 2,
    s=PLACE.hash(3) % 100 / 100,
    tags=pl.list(PLACE % 3, PLACE % 5 + 3),
)
PAIRS = {"model": "m", "baseline": "old"}
APART = [
    lambda f: pm.evaluate(f, "y", "p", by="g"),
    lambda f: pm.evaluate(f, "y", "p", score="s", by="g", interval=0.9, cluster="user"),
    lambda f: pm.evaluate(f, "y", ["p", "q"], by="g", interval=0.9),
    lambda f: pm.evaluate(f, "y", "s", by="g", metrics=["mae", "median_absolute_error", "ndcg"]),
    lambda f: pm.evaluate(f, "y", "s", by="g", metrics=["roc_auc"], per="user", interval=0.9),
    lambda f: pm.evaluate(f, "y", "s", by=["g", "m"], totals="m", metrics=["roc_auc", "brier"]),
    lambda f: pm.evaluate(f, "tags", "tags", by="g"),
    lambda f: pm.per_class(f, "y", "p", by="g", interval=0.9),
    lambda f: pm.confusion(f, "y", "p", by="g", normalize="truth"),
    lambda f: pm.tally(f, "y", "p", score="s", bins=8, metrics=["brier"], by="g"),
    lambda f: pm.curve(f, "y", "s", by="g"),
    lambda f: pm.calibration(f, "y", "s", by="g"),
]
TOGETHER = [
    lambda f: pm.evaluate(f, "y", "p", by="g", totals="g"),
    lambda f: pm.compare(f, "y", "p", score="s", on="id", by="g", **PAIRS),
    lambda f: pm.compare(f, "y", "p", by="g", cluster="user", **PAIRS),
    lambda f: pm.compare(f, "y", "s", by="g", per="user", metrics=["ndcg"], **PAIRS),
    lambda f: pm.compare(f, "y", ["p", "q"], baseline="p", by="g"),
    lambda f: pm.disparity(f, "y", "p", group="m", reference="old", by="g"),
    lambda f: pm.worst_slices(f, "y", "p", features=["m"], by="g", min_rows=5),
]


def watched():
    """The rows as a source, and the filter that each scan of it was given."""
    scans = []

    def frames(columns, predicate, rows, _):
        scans.append(predicate)
        found = ROWS if predicate is None else ROWS.filter(predicate)
        yield found.select(columns or pl.all())

    return register_io_source(frames, schema=ROWS.schema), scans


@pytest.mark.parametrize("make", APART + TOGETHER)
def test_the_source_is_read_once_for_each_collect_and_never_before(make, tmp_path):
    source, scans = watched()
    query, expected = make(source), make(ROWS)
    assert query.collect_schema() == expected.schema
    assert scans == []
    assert_frame_equal(query.collect(), expected)
    assert len(scans) == 1
    query.sink_parquet(tmp_path / "result.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "result.parquet"), expected)
    assert len(scans) == 2


@pytest.mark.parametrize("make", APART + TOGETHER)
def test_a_filter_on_a_key_reaches_the_scan_only_where_no_value_changes(make):
    source, scans = watched()
    expected = make(ROWS)
    condition = (pl.col("g") > 0) & pl.col(expected.columns[-1]).is_not_null()
    assert_frame_equal(make(source).filter(condition).collect(), expected.filter(condition))
    assert (scans[0] is not None) == (make in APART)


def test_a_result_can_be_cut_counted_and_joined():
    query, expected = APART[0](ROWS.lazy()), APART[0](ROWS)
    assert query.select(pl.len()).collect().item() == 3
    assert query.head(2).filter(pl.col("g") > 0).collect()["g"].to_list() == [1]
    assert query.filter(pl.col("g") > 0).head(1).collect()["g"].to_list() == [1]
    joined = query.join(query.select("g", other="recall"), on="g").sort("g").collect()
    assert joined["other"].to_list() == expected["recall"].to_list()


def test_a_filter_does_not_change_a_threshold_that_spans_the_groups():
    rows = ROWS.lazy().with_columns(cut=pl.col("s").median())
    lazy, eager = (
        pm.evaluate(f, "y", "s", threshold="cut", by="g") for f in (rows, rows.collect())
    )
    assert_frame_equal(lazy.filter(g=1).collect(), eager.filter(g=1))


def test_a_bad_value_raises_when_the_result_is_collected():
    query = pm.evaluate(ROWS.lazy(), "g", "p", metrics=["recall"])
    with pytest.raises(pm.DataError, match=r"^column 'g' holds a label other than 0 and 1"):
        query.collect()


@pytest.mark.large
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_an_endless_source(threads, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", threads)
    code = """
import itertools, time, polars as pl, polars_metrics as pm
batch = pl.select(y=pl.int_range(50_000) % 2)
def frames(*_):
    for number in itertools.count():
        if number == 5:
            print("reading", flush=True)
        yield batch
endless = pl.io.plugins.register_io_source(frames, schema=batch.schema)
try:
    try:
        pm.evaluate(endless, "y", "y").collect()
    finally:
        time.sleep(0.1)  # Polars raises KeyboardInterrupt, and then so does Python.
except KeyboardInterrupt:
    print(pm.evaluate(batch.lazy(), "y", "y").collect()["n"].item())
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "reading\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "50000\n"
        finally:
            child.kill()
