"""A bad value gives one clean error, wherever the check runs."""

import pickle

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._core.checks import RowCheck, assertion
from polars_metrics._inputs.numbers import nan_message
from support.running import CONTEXTS

ROWS = pl.DataFrame({"g": [1, 1, 2], "y": [1, 0, 1], "s": [0.9, 0.1, float("nan")]})


@pytest.mark.parametrize("run", CONTEXTS.values(), ids=CONTEXTS)
def test_an_expression_raises_our_message_alone(run):
    narrow = pl.Config(fmt_table_cell_list_len=0, fmt_str_lengths=3)
    with narrow, pytest.raises(pm.DataError) as raised:
        run(ROWS, pm.roc_auc("y", "s"))
    assert str(raised.value) == nan_message("column 's'")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize("frame", [ROWS, ROWS.lazy()], ids=["eager", "lazy"])
def test_a_verb_raises_our_message_alone(frame):
    with pytest.raises(pm.DataError) as raised:
        pm.evaluate(frame, "y", "s", threshold=0.5, by="g").lazy().collect()
    assert str(raised.value) == nan_message("column 's'")


def test_an_error_of_dtypes_has_no_plan_either():
    query = ROWS.lazy().group_by("g").agg(pm.roc_auc("y", pl.col("s").cast(str)))
    with pytest.raises(pm.DtypeError, match=r"Cast it\.\Z"):
        query.collect()


def test_the_value_found_is_quoted_whole():
    label = 'a "b"]\n\n' + "c" * 200
    check = RowCheck(pl.col("y") != "", "bad.", pl.col("y"))
    with pytest.raises(pm.DataError) as raised:
        pl.DataFrame({"y": ["", label]}).filter(assertion([check]))
    assert str(raised.value) == f"bad. Found: {label}"


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_rows_that_were_left_out_are_not_checked(engine, tmp_path):
    ROWS.write_parquet(tmp_path / "rows.parquet")
    passed = assertion([RowCheck(pl.col("s").is_nan(), "NaN")])
    for rows in (ROWS.lazy(), pl.scan_parquet(tmp_path / "rows.parquet")):
        for kept in (rows.filter(g=1), rows.join(pl.LazyFrame({"g": [1]}), on="g")):
            assert len(kept.filter(passed).collect(engine=engine)) == 2
