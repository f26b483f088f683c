"""Arrow data and pandas frames give what the same Polars frame gives."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from support.sources import COUNTING_CALLS, make_rows

ROWS = make_rows().with_columns(
    id=pl.int_range(pl.len()).over("m"),
    tags=pl.concat_list("rank", pl.lit(7)),
    found=pl.concat_list(pl.col("rank") % 3),
)
MIXED = ["recall", "roc_auc", "brier", "calibration_error", "mae"]
CALLS = COUNTING_CALLS | {
    "several passes": lambda f: pm.evaluate(f, "y", "p", score="s", by="g", metrics=MIXED),
    "pairs": lambda f: pm.compare(
        f, pl.col("id") % 2, "p", model="m", baseline="old", on="id", metrics=["f1", "mae"]
    ),
    "lists": lambda f: pm.evaluate(f, "tags", "found", by="g"),
    "weighted lists": lambda f: pm.per_class(f, "tags", "found", weight="w", interval=0.95),
    "expressions": lambda f: pm.evaluate(f, "y", pl.col("s") > pl.col("s").median(), by="m"),
    "a selector": lambda f: pm.evaluate(f, "y", "p", by=pl.selectors.by_name("g", "m")),
    "a pattern": lambda f: pm.evaluate(f, "y", "p", by=pl.selectors.matches("^(g|m)$")),
    "a position": lambda f: pm.evaluate(f, "y", "p", by=pl.nth(0)),
    "calibration": lambda f: pm.calibration(f, "y", "s", by="g"),
    "an exact curve": lambda f: pm.curve(f, "y", "s"),
}


def reader(rows):
    return rows.to_arrow().to_reader(max_chunksize=64)


def dataset(rows, folder):
    ds.write_dataset(
        rows.to_arrow(), folder, format="parquet", partitioning=["m"], partitioning_flavor="hive"
    )
    return ds.dataset(folder, partitioning="hive")


class Stream:
    """As a table of Ibis, or of any other library, looks from outside."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


SOURCES = {
    "stream": lambda rows, folder: Stream(rows.to_arrow()),
    "table": lambda rows, folder: rows.to_arrow(),
    "reader": lambda rows, folder: reader(rows),
    "dataset": dataset,
    "pandas": lambda rows, folder: rows.to_pandas(use_pyarrow_extension_array=True),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("call", CALLS)
def test_same_result(call, source, tmp_path):
    result = CALLS[call](SOURCES[source](ROWS, tmp_path))
    assert isinstance(result, pl.DataFrame)
    assert_frame_equal(result, CALLS[call](ROWS))


def test_a_reader_is_not_evaluated_twice():
    stream = reader(ROWS)
    with pytest.raises(pm.OptionError, match="unknown metric"):
        pm.evaluate(stream, "y", "p", metrics=["recal"])
    assert pm.evaluate(stream, "y", "p").select(pl.col("n") + pl.col("n_missing")).item() == 600
    with pytest.raises(pm.OptionError, match="read already"):
        pm.evaluate(stream, "y", "p")


@pytest.mark.parametrize("call", ["two classes", "several passes"])
def test_a_reader_that_breaks_gives_no_result(call):
    def batches():
        yield from reader(ROWS)
        raise OSError("the connection was lost")

    with pytest.raises(Exception, match="connection was lost"):
        CALLS[call](pa.RecordBatchReader.from_batches(ROWS.to_arrow().schema, batches()))


@pytest.mark.parametrize("call", ["two classes", "several passes"])
def test_an_empty_reader(call):
    assert_frame_equal(CALLS[call](reader(ROWS.clear())), CALLS[call](ROWS.clear()))


def test_batches_with_their_own_dictionaries():
    def batch(*labels):
        column = pa.array(labels).dictionary_encode()
        return pa.record_batch({"y": column, "p": pa.array(["a"] * len(labels))})

    batches = [batch("a", "b"), batch("c", "b", "a")]
    stream = pa.RecordBatchReader.from_batches(batches[0].schema, batches)
    assert pm.tally(stream, "y", "p").rows() == [("a", "a", 2), ("b", "a", 2), ("c", "a", 1)]


def test_a_filtered_dataset(tmp_path):
    kept = dataset(ROWS, tmp_path).filter(ds.field("rank") > 0)
    assert_frame_equal(
        pm.tally(kept, "y", "p"), pm.tally(ROWS.filter(pl.col("rank") > 0), "y", "p")
    )


@pytest.mark.parametrize(
    "predicted",
    [
        [1, np.nan, 0, 1],
        [True, np.nan, False, True],
        pd.array([1, None, 0, 1], dtype="Int8"),
        pd.array([True, None, False, True], dtype="boolean"),
        pd.Categorical([1, np.nan, 0, 1]),
        pd.arrays.ArrowExtensionArray(pa.array([1, np.nan, 0, 1])),
    ],
)
def test_nan_is_missing_in_pandas(predicted):
    frame = pd.DataFrame({"y": [1, 1, 1, 0], "p": predicted, "notes": [1, "x", {}, None]})
    frame.index = pd.Index(["a", "a", "a", np.nan], name="g")
    result = pm.evaluate(frame, "y", "p", by="g", metrics=["accuracy"])
    assert result.rows() == [(None, 1, 0, 0.0), ("a", 2, 1, 0.5)]


def test_nan_is_an_error_in_arrow():
    with pytest.raises(pm.DataError, match="'p' holds NaN"):
        pm.evaluate(pa.table({"y": [1, 0], "p": [1, np.nan]}), "y", "p")


def test_ordered_categories_keep_their_order():
    frame = pd.DataFrame({"y": ["low", "high"], "p": ["low", "mid"]})
    frame = frame.astype(pd.CategoricalDtype(["low", "mid", "high"], ordered=True))
    assert pm.per_class(frame, "y", "p")["label"].to_list() == ["low", "mid", "high"]


def test_bad_frames():
    with pytest.raises(pm.DtypeError, match="'p' mixes types"):
        pm.evaluate(pd.DataFrame({"y": [1, 0], "p": [1, "x"]}), "y", "p")
    with pytest.raises(pm.OptionError, match="two columns named 'y'"):
        pm.evaluate(pd.DataFrame([[1, 0, 1]], columns=["y", "y", "p"]), "y", "p")
    with pytest.raises(pm.OptionError, match="not dict"):
        pm.evaluate({"y": [1], "p": [1]}, "y", "p")
    for frame in (pd.DataFrame({"y": [1], "guess": [1]}), pa.table({"y": [1], "guess": [1]})):
        with pytest.raises(pl.exceptions.ColumnNotFoundError, match="guess"):
            pm.evaluate(frame, "y", "gues")


def test_binned_and_periodic_pandas_keys_are_text():
    frame = pd.DataFrame({"y": 1, "age": pd.cut([12, 3, 99], [0, 5, 10, 20])})
    frame["month"] = pd.Period("2026-01")
    assert pm.tally(frame, "y", "y", by=["age", "month"]).select("age", "month").rows() == [
        (age, "2026-01") for age in (None, "(0, 5]", "(10, 20]")
    ]


@pytest.mark.parametrize(("offset", "minutes"), [("+05:30", 330), ("-03:30", -210)])
def test_times_at_an_offset_that_polars_lacks_are_local_times(offset, minutes):
    midnight = datetime(2026, 3, 2, tzinfo=timezone(timedelta(minutes=minutes)))
    table = pa.table({"k": pa.array([midnight, None], pa.timestamp("us", offset)), "y": [1, 1]})
    for source in (table, table.to_reader(), table.to_pandas(), ds.dataset(table)):
        assert pm.tally(source, "y", "y", by="k")["k"].to_list() == [None, datetime(2026, 3, 2)]


def test_a_stream_of_single_values_is_no_frame():
    with pytest.raises(pm.OptionError, match="Series, which gives no table"):
        pm.evaluate(pl.Series([1]), "y", "p")
