"""The stored format: old files open, daily tallies merge, and those that disagree do not."""

import datetime
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_metrics as pm
from support.running import assert_same
from support.sources import make_rows

VERSION_1 = Path(__file__).parents[1] / "data" / "tally-v1.parquet"
"""Every later release must read this file. Never write it again."""
DAY = pl.lit(datetime.date(2026, 1, 5)) + pl.duration(days=pl.row_index() % 14)
ROWS = make_rows().with_columns(day=DAY)
WEEK = pl.col("day").dt.truncate("1w").alias("week")


def test_version_1_opens_whole():
    stored = pl.read_parquet(VERSION_1)
    assert stored.schema == {
        **{"day": pl.String, "truth": pl.Boolean, "predicted": pl.Boolean, "score": pl.Float64},
        **{"count": pl.Int64, "weight": pl.Float64, "weight_sq": pl.Float64},
        **{"positive": pl.String, "bins": pl.Int64},
    }
    assert_frame_equal(pm.tally(stored, by="day"), stored)
    y, binned = [1, 1, 0, 0, 1, 0, 1], [0.75, 0.25, 0.5, 0.0, 0.75, 0.0, 0.5]
    weights = {"sample_weight": [1, 2, 3, 1, 2, 2, 0.5]}
    result = pm.evaluate(stored, metrics=["f1", "roc_auc"])
    f1 = sk.f1_score(y, [score >= 0.5 for score in binned], **weights)
    expected = [7, 2, f1, sk.roc_auc_score(y, binned, **weights)]
    assert_same(result.select("n", "n_missing", "f1", "roc_auc").row(0), expected)


READERS = {
    "polars": lambda folder: pl.scan_parquet(folder),
    "polars, lenient": lambda folder: pl.concat(
        map(pl.scan_parquet, sorted(folder.iterdir())), how="diagonal_relaxed"
    ),
    "pyarrow": ds.dataset,
    "duckdb": lambda folder: duckdb.read_parquet(f"{folder}/*", union_by_name=True),
}


def evaluated(frame, **options):
    return pm.evaluate(frame, **options).lazy().collect()


@pytest.mark.parametrize(
    "options",
    [
        {"truth": "y", "predicted": "p"},
        {"truth": "topic", "predicted": "guess", "weight": "w"},
        {"truth": "y_text", "predicted": "s", "threshold": 0.4, "positive": "true"},
        {"truth": "y", "predicted": "p", "score": "s", "bins": 10, "weight": "w"},
    ],
)
def test_daily_tallies_give_the_weekly_metrics_of_the_rows(options, tmp_path):
    for (day,), rows in ROWS.group_by("day"):
        pm.tally(rows, by=["day", "g"], **options).write_parquet(tmp_path / f"{day}.parquet")
    expected = pm.evaluate(ROWS, by=[WEEK, "g"], interval=0.95, **options)
    for stored in (pl.scan_parquet(tmp_path), ds.dataset(tmp_path)):
        assert_frame_equal(evaluated(stored, by=[WEEK, "g"], interval=0.95), expected)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "pair",
    [
        ({}, {"weight": "w"}),
        ({"score": "s", "bins": 4}, {"score": "s", "bins": 8}),
        ({}, {"score": "s", "bins": 8}),
        ({"positive": True}, {"positive": False}),
        ({}, {"positive": False}),
    ],
)
def test_tallies_that_disagree_do_not_merge(pair, order, read, tmp_path):
    for day, options in enumerate(pair[::order]):
        pm.tally(ROWS, "y", "p", by=pl.lit(day).alias("day"), **options).write_parquet(
            tmp_path / f"{day}.parquet"
        )
    for by in (None, "day"):
        with pytest.raises(
            (pm.MetricsError, pl.exceptions.PolarsError), match=r"weight|bins|score|positive"
        ):
            evaluated(READERS[read](tmp_path), by=by)


def test_a_tally_made_in_sql():
    log = ROWS.to_arrow()
    stored = duckdb.from_arrow(log).aggregate(
        "g, y AS truth, p AS predicted, count(*)::HUGEINT AS count"
    )
    assert_frame_equal(pm.evaluate(stored.pl(), by="g"), pm.evaluate(ROWS, "y", "p", by="g"))


@pytest.mark.parametrize("name", ["weight", "Weight", "weight_sq", "bins", "positive", "count"])
def test_a_key_cannot_pass_for_a_column_of_the_format(name):
    with pytest.raises(pm.OptionError, match="collides"):
        pm.tally(ROWS, "y", "p", by=pl.col("rank").alias(name))


def test_weights_in_capitals_are_not_overlooked():
    stored = pm.tally(ROWS, "y", "p", weight="w").drop("weight_sq").rename({"weight": "WEIGHT"})
    for frame in (stored, stored.to_arrow(), duckdb.from_arrow(stored.to_arrow())):
        with pytest.raises(pm.OptionError, match="Rename it to 'weight'"):
            pm.evaluate(frame)


def test_a_dataset_does_not_cast_one_tally_to_another(tmp_path):
    pm.tally(ROWS, "y", "p").write_parquet(tmp_path / "1.parquet")
    pm.tally(ROWS, "rank", "rank").write_parquet(tmp_path / "2.parquet")
    with pytest.raises(pm.OptionError, match="another dtype"):
        pm.evaluate(ds.dataset(tmp_path))
