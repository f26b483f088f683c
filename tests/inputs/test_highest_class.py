"""Metrics of labels read class scores as the class with the highest one."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_metrics as pm

CLASSES = ["dog", "cat", "bird"]
RANDOM = np.random.default_rng(1)
SCORES = RANDOM.integers(0, 4, (200, 3)) / 4
ROWS = pl.DataFrame(
    {
        "y": RANDOM.choice(CLASSES, 200),
        "array": SCORES,
        "top": np.array(CLASSES)[SCORES.argmax(axis=1)],
    }
).with_columns(struct=pl.col("array").arr.to_struct(CLASSES), list=pl.col("array").arr.to_list())
LAYOUTS = [("struct", {}), ("array", {"labels": CLASSES}), ("list", {"labels": CLASSES})]


@pytest.mark.parametrize(("column", "options"), LAYOUTS)
def test_the_first_highest_score_wins_as_in_numpy(column, options):
    expected = sk.f1_score(ROWS["y"], ROWS["top"], average="macro")
    assert ROWS.select(pm.f1("y", column, average="macro", **options)).item() == pytest.approx(
        expected
    )
    result = pm.evaluate(ROWS, "y", column, metrics=["f1_macro", "roc_auc_macro"], **options)
    assert result["f1_macro"].item() == pytest.approx(expected)
    for verb in (pm.confusion, pm.per_class):
        of_labels = verb(ROWS, "y", "top", **options)
        assert_frame_equal(verb(ROWS, "y", column, **options)[of_labels.columns], of_labels)


def test_a_null_score_leaves_the_row_out_and_nan_is_an_error():
    rows = pl.DataFrame({"y": ["a", "b"], "s": [{"a": 0.9, "b": 0.1}, {"a": None, "b": 0.5}]})
    assert pm.evaluate(rows, "y", "s", metrics=["accuracy"]).rows() == [(1, 1, 1.0)]
    rows = rows.with_columns(pl.col("s").struct.with_fields(pl.field("a").fill_null(float("nan"))))
    with pytest.raises(pm.DataError, match="NaN"):
        pm.evaluate(rows, "y", "s", metrics=["accuracy"])
