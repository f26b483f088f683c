"""Searches of many features, which are tested in batches."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._verbs import slice_tests


def rows(features, size=1500):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({f"f{n}": random.integers(0, 3, size) for n in range(features)})
    return frame.with_columns(
        g=random.integers(0, 2, size), w=random.random(size), y=1, luck=random.random(size)
    ).with_columns(p=(pl.col("luck") > 0.1) & ((pl.col("f1") != 2) | (pl.col("f4") != 0)))


@pytest.mark.parametrize(
    "options", [{"depth": 3}, {"by": "g", "weight": "w"}, {"metric": "mae", "by": "g"}]
)
def test_batches_change_nothing(options, monkeypatch):
    frame = rows(7).with_columns(
        pl.col("f2", "f4").cast(pl.String).replace("0", None),
        pl.col("f3").cast(pl.String).cast(pl.Enum(["2", "1", "0"])),
        pl.col("f5", "f6") > 0,
    )

    def search():
        features = [f"f{n}" for n in range(7)]
        found = pm.worst_slices(frame.lazy(), "y", "p", features=features, top=999, **options)
        return found.collect().sort(pl.selectors.by_name("g", "slice", require_all=False))

    at_once = search()
    monkeypatch.setattr(slice_tests, "_CELLS_AT_A_TIME", 200)
    assert "f1 = 2 & f4 is null" in at_once["slice"]
    assert_frame_equal(search(), at_once)


def test_a_planted_pair_is_found_among_many_features():
    frame = rows(22)
    found = pm.worst_slices(frame, "y", "p", features=[f"f{n}" for n in range(22)])
    expected = "f1 = 2 & f4 = 0", len(frame.filter(f1=2, f4=0)), 0.0
    assert found.select("slice", "n", "value").row(0) == expected
