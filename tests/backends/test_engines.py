"""Spark and DuckDB count for themselves, and give what Polars gives."""

import math
from datetime import date

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._backends.sql import backend as engines
from support.sources import COUNTING_CALLS, ODD, make_rows

ROWS = make_rows()
pytestmark = [
    pytest.mark.xdist_group("spark"),
    # PySpark 3.5 leaves the socket of each result for the garbage collector to close.
    pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning"),
]


@pytest.fixture(params=["duckdb", pytest.param("spark", marks=pytest.mark.large)])
def load(request, tmp_path):
    """Puts a Polars frame into an engine, in several partitions."""

    def written(rows):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for part in range(3):
            rows.gather_every(3, part).write_parquet(folder / f"{part}.parquet")
        return folder

    if request.param == "duckdb":
        return lambda rows: duckdb.read_parquet(f"{written(rows)}/*.parquet")
    spark = request.getfixturevalue("spark")
    return lambda rows: spark.read.parquet(str(written(rows)))


@pytest.fixture
def fetched(monkeypatch):
    """Each query that brought rows to the driver, and how many."""
    queries, fetch = [], engines._fetch

    def watched(query):
        if len(result := fetch(query)):
            queries.append((query, len(result)))
        return result

    monkeypatch.setattr(engines, "_fetch", watched)
    return queries


@pytest.mark.parametrize("call", COUNTING_CALLS)
def test_same_result(load, call, fetched):
    assert_frame_equal(COUNTING_CALLS[call](load(ROWS)), COUNTING_CALLS[call](ROWS))
    assert len(fetched) == 1


@pytest.mark.parametrize("call", ["two classes", "bins", "sums", "every family", "slices"])
def test_counts_are_not_written_out(load, call, fetched):
    rows = ROWS.with_columns(times=pl.row_index() % 4)
    found = COUNTING_CALLS[call](load(rows), count="times")
    assert_frame_equal(found, COUNTING_CALLS[call](rows, count="times"))
    assert len(fetched) == 1


def test_pairs_are_joined_in_the_engine(load, fetched):
    old = ROWS.with_columns(m=pl.lit("old"), id=pl.row_index().cast(pl.Int64))
    new = old.with_columns(m=pl.lit("new"), p=pl.col("s") > 0.4, s=pl.col("s") / 2).tail(-20)
    log = pl.concat([old, new])
    options = {"model": "m", "baseline": "old", "on": "id", "by": "g", "weight": "w"}

    def call(frame):
        return pm.compare(frame, "y", "p", score="s", metrics=["f1", "recall", "brier"], **options)

    assert_frame_equal(call(load(log)), call(log))
    assert max(size for _, size in fetched) < 100
    with pytest.raises(pm.DataError, match="'id' is repeated"):
        call(load(pl.concat([log, log.head(1)])))


def test_the_engine_aggregates(load, fetched, capsys):
    rows = pl.select(s=pl.int_range(20_000) / 20_000).with_columns(y=pl.col("s") > 0.5, w="s")
    pm.evaluate(load(rows), "y", "s", threshold=0.3, bins=4, weight="w")
    ((query, size),) = fetched
    plan = (query.explain() or capsys.readouterr().out).lower()
    assert size == 6
    assert "partial_count" in plan or "group_by" in plan.replace(" ", "_")
    assert "python" not in plan


def test_scores_passed_as_labels_stay_in_the_engine(load, fetched):
    rows = pl.select(s=(pl.int_range(5000) + 1) / 9000).with_columns(y=True)
    with pytest.raises(pm.DataError, match=r"'s' holds a fractional.*threshold="):
        pm.evaluate(load(rows), "y", "s")
    assert [size for _, size in fetched] == [1]


@pytest.mark.parametrize(
    ("value", "predicted", "options", "message"),
    [
        (math.nan, "x", {}, "'x' holds NaN"),
        (math.inf, "x", {}, "'x' holds a fractional, infinite"),
        (2.0, "x", {}, "'x' holds a label other than 0 and 1"),
        (math.nan, "x", {"threshold": 0.5}, "'x' holds NaN"),
        (math.nan, "y", {"threshold": "x"}, "'x' holds NaN"),
        (math.nan, "x", {"bins": 10}, "'x' holds NaN"),
        (math.inf, "x", {"bins": 10}, "'x' holds a value outside 0 to 1"),
        (-0.01, "y", {"score": "x", "bins": 10}, "'x' holds a value outside 0 to 1"),
        (math.nan, "y", {"weight": "x"}, "'x' holds NaN"),
        (-0.5, "y", {"weight": "x"}, "'x' holds a negative"),
        (math.inf, "y", {"weight": "x"}, "'x' holds a negative or infinite"),
    ],
)
def test_bad_values(load, value, predicted, options, message):
    rows = pl.DataFrame({"y": [1, 1, 0], "x": [1.0, value, 0.0]})
    with pytest.raises(pm.DataError, match=message):
        pm.evaluate(load(rows), "y", predicted, **options)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("bins", [1, 49, 1000])
def test_scores_on_the_edges_of_bins(load, bins, dtype):
    edges = [place / bins for place in range(bins + 1)]
    near = [math.nextafter(edge, 0) for edge in edges] + [min(1, e * (1 + 1e-7)) for e in edges]
    rows = pl.DataFrame({"s": edges + near, "y": True}).cast({"s": dtype})
    assert_frame_equal(
        pm.tally(load(rows), "y", "s", bins=bins), pm.tally(rows, "y", "s", bins=bins)
    )


def test_no_rows(load):
    for by in (None, "g"):
        assert_frame_equal(
            pm.evaluate(load(ROWS.clear()), "y", "p", by=by),
            pm.evaluate(ROWS.clear(), "y", "p", by=by),
        )


def test_a_tally_that_the_engine_holds(load, fetched):
    stored = pm.tally(ROWS, "y", "p", score="s", bins=4, weight="w", by=["g", "m", ODD])
    call = lambda frame: pm.evaluate(frame, by=ODD, interval=0.95)  # noqa: E731
    assert_frame_equal(call(load(stored)), call(stored))
    assert fetched[0][1] < len(stored) / 2
    for count in (-1, 0.5, None):
        spoilt = stored.with_columns(
            count=pl.when(pl.row_index() > 0).then("count").otherwise(count)
        )
        with pytest.raises(pm.DataError, match="negative, fractional or null count"):
            call(load(spoilt))
    with pytest.raises(pm.DataError, match="weighted and unweighted"):
        call(load(pl.concat([stored, stored.drop("weight", "weight_sq")], how="diagonal")))
    with pytest.raises(pm.OptionError, match="looks like a tally"):
        pm.evaluate(load(stored), "truth", "predicted")


def test_what_cannot_be_pushed_down_is_refused_before_any_work(load, fetched):
    frame = load(ROWS.with_columns(tags=pl.concat_list("topic")))
    for call in (
        lambda: pm.evaluate(frame, "y", "s", metrics=["roc_auc"]),
        lambda: pm.evaluate(frame, "y", "p", score="s"),
        lambda: pm.evaluate(frame, "w", "s", metrics=["mae", "median_absolute_error"]),
        lambda: pm.curve(frame, "y", "s"),
        lambda: pm.compare(frame, "y", "p", score="s", model="m", baseline="old", on="rank"),
    ):
        with pytest.raises(pm.OptionError, match="cannot be pushed down"):
            call()
    with pytest.raises(pm.OptionError, match="cannot run the Polars expression"):
        pm.evaluate(frame, "y", pl.col("s") > 0.5)
    with pytest.raises(pm.DtypeError, match="cannot be pushed down"):
        pm.evaluate(frame, "tags", "tags")
    with pytest.raises(pm.DtypeError, match="'topic' is String"):
        pm.evaluate(frame, "y", "p", weight="topic")
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="guess"):
        pm.evaluate(frame, "topic", "gues")
    assert fetched == []


def test_duckdb_enums_keep_their_order_and_collations_merge_no_labels():
    rows = duckdb.sql("SELECT unnest(['low', 'high'])::ENUM('low', 'high') AS y")
    assert pm.per_class(rows, "y", "y")["label"].to_list() == ["low", "high"]
    rows = duckdb.sql("SELECT unnest(['a', 'A']) COLLATE NOCASE AS y, 'a' AS p")
    assert pm.evaluate(rows, "y", "p", metrics=["accuracy"]).row(0) == (2, 0, 0.5)


@pytest.mark.large
def test_the_cluster_has_separate_executors(spark):
    assert spark.sparkContext.master == "local-cluster[2,1,1024]"
    assert spark.sparkContext.uiWebUrl is None
    executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()
    assert [executor.host() for executor in executors] == ["127.0.0.1"] * 3


@pytest.mark.large
def test_spark_collations_merge_no_labels(spark):
    if spark.version.startswith("3."):
        pytest.skip("collations came with Spark 4")
    rows = spark.sql("SELECT explode(array('a', 'A')) AS y, 'a' AS p")
    rows = rows.selectExpr("y COLLATE UTF8_LCASE AS y", "p")
    assert pm.evaluate(rows, "y", "p", metrics=["accuracy"]).row(0) == (2, 0, 0.5)


def assert_in_zone(rows, zone):
    """The key `k` is midnight on 2 March in the session's zone, and `plain` has no zone."""
    for frame in (
        pm.evaluate(rows, "y", "y", by=["k", "plain"]),
        pm.tally(rows, "y", "y", by=["k", "plain"]),
    ):
        assert [frame[key].dtype.time_zone for key in ("k", "plain")] == [zone, None]
        assert frame.select(pl.col("k", "plain").dt.date()).rows() == [(date(2026, 3, 2),) * 2]
        assert frame["k"].dt.hour().item() == 0


@pytest.mark.large
def test_spark_keys_keep_the_sessions_time_zone(spark):
    def rows(zone):
        spark.conf.set("spark.sql.session.timeZone", zone)
        return spark.sql(
            "SELECT TIMESTAMP '2026-03-02' AS k, TIMESTAMP_NTZ '2026-03-02' AS plain, true AS y"
        )

    try:
        assert_in_zone(rows("Asia/Kolkata"), "Asia/Kolkata")
        assert_in_zone(rows("GMT+8"), "Etc/GMT-8")
        assert_in_zone(rows("+05:30"), None)
    finally:
        spark.conf.unset("spark.sql.session.timeZone")


def test_duckdb_keys_keep_the_sessions_time_zone():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as session:
        for zone in ("Asia/Kolkata", "America/New_York"):
            session.execute(f"SET TimeZone = '{zone}'")
            rows = session.sql(
                "SELECT TIMESTAMPTZ '2026-03-02' AS k, TIMESTAMP '2026-03-02' AS plain, true AS y"
            )
            assert_in_zone(rows, zone)


def test_unusual_duckdb_keys():
    def keys(value):
        rows = duckdb.sql(f"SELECT {value} AS k, true AS y")
        return pm.tally(rows, "y", "y", by="k")["k"].to_list()

    assert keys("'1'::JSON") == ["1"]
    assert keys(f"{2**128 - 1}::UHUGEINT") == [2**128 - 1]
    assert keys(f"{2**127 - 1}::HUGEINT") == [2**127 - 1]
    assert keys("md5_number('a')") == list(duckdb.sql("SELECT md5_number('a')").fetchall()[0])
    for value in ("{'a': 'x' COLLATE NOCASE}", "INTERVAL 1 DAY"):
        with pytest.raises(pm.DtypeError, match="Cast a key to text"):
            keys(value)


def test_duckdb_with_lossless_arrow_types():
    with duckdb.connect(config={"arrow_lossless_conversion": True}) as session:
        rows = session.sql(
            "SELECT md5_number('a') AS k, n % 2 = 0 AS y, n < 3 AS p, n // 2 AS id, n % 2 AS m, "
            "2 AS times FROM range(4) AS numbers(n)"
        )
        result = pm.evaluate(rows, "y", "p", by=["k", "y"], metrics=["accuracy"], count="times")
        assert result.select("y", "n", "accuracy").rows() == [(False, 4, 0.5), (True, 4, 1.0)]
        assert pm.evaluate(rows.to_arrow_table(), "y", "p")["accuracy"].item() == 0.75
        pairs = pm.compare(rows, "id", "p", by="k", model="m", baseline=0, on="id", metrics=["f1"])
        assert pairs.select("k", "n").rows() == [(result["k"][0], 2)]


def test_a_sample_without_a_seed_is_drawn_once():
    with duckdb.connect() as session:
        rows = session.sql(
            "SELECT id, unnest(['old', 'new']) AS m, id % 2 AS y, id % 3 = 0 AS p "
            "FROM (FROM range(2000) AS ids(id) USING SAMPLE 500)"
        )
        result = pm.compare(rows, "y", "p", model="m", baseline="old", on="id", metrics=["f1"])
        assert result.select("n", "n_unpaired").rows() == [(500, 0)]
        assert not session.sql("SHOW ALL TABLES").fetchall()
