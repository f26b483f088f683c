"""Calls that would not fit in memory are refused, and wasteful ones are not wasteful."""

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._core import limits

GROUPS = pl.DataFrame({"g": range(1000), "y": 0, "p": 1})
LISTS = GROUPS.with_columns(pl.list("y"), pl.list("p"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: pm.confusion(GROUPS, "y", "p", labels=range(3900)),
        lambda: pm.confusion(GROUPS, "y", "p", by="g", labels=range(130)),
        lambda: pm.per_class(GROUPS, "y", "p", by="g", labels=range(5001)),
        lambda: pm.per_class(LISTS, "y", "p", by="g", labels=range(5001)),
        lambda: pm.evaluate(LISTS, "y", "p", by="g", labels=range(5001), interval=0.95),
    ],
)
def test_a_verb_refuses_too_many_listed_rows(call):
    with pytest.raises((pm.OptionError, pm.DataError), match="over the limit"):
        call()


@pytest.mark.parametrize(
    ("frame", "expression", "classes"),
    [
        (GROUPS, pm.confusion_matrix, 300),
        (GROUPS, pm.class_report, 25_000),
        (LISTS, pm.class_report, 25_000),
    ],
)
def test_an_expression_counts_its_groups(frame, expression, classes):
    table = expression("y", "p", labels=range(classes))
    with pytest.raises(pm.DataError, match="over the limit"):
        frame.group_by("g").agg(table)


def test_the_copies_of_a_reference_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 1000)
    reference = pl.DataFrame({"g": -1, "y": range(20), "p": range(20)}).cast(pl.Int64)
    rows = pl.concat([GROUPS.head(60).cast(pl.Int64), reference])
    options = {"group": "g", "metrics": ["f1_macro"]}
    with pytest.raises(pm.DataError, match=r"1,180 cells, over the limit.*labels="):
        pm.disparity(rows, "y", "p", **options)
    assert len(pm.disparity(rows, "y", "p", labels=range(20), **options)) == 60


def test_slices_under_min_rows_cost_nothing(monkeypatch):
    monkeypatch.setattr(limits, "MOST_SLICES", 5000)
    random = np.random.default_rng(0)
    features = {f"f{n}": random.integers(0, 256, 5000) for n in range(60)}
    rows = pl.DataFrame(features).with_columns(y=1, p=pl.col("f0") > 0, f1=pl.col("f0") > 1)
    found = pm.worst_slices(rows, "y", "p", features=list(features))
    assert found["slice"][0] == "f1 = false"
    with pytest.raises(pm.OptionError, match=r"over the limit.*min_rows"):
        pm.worst_slices(rows, "y", "p", features=list(features), min_rows=1)
