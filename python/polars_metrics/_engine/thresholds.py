"""A list as `threshold=`. The rows are counted once, by how many of the thresholds they reach."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._core.errors import DataError
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_CELLS
from polars_metrics._core.scope import Fields
from polars_metrics._core.wording import option
from polars_metrics._families.outcomes import Measured
from polars_metrics._tally.tally import Tally

THRESHOLD = "key_threshold"


def _as_keys(thresholds: Sequence[float]) -> pl.DataFrame:
    return pl.Series(THRESHOLD, thresholds, pl.Float64, strict=False).to_frame()


def as_columns(thresholds: Sequence[float], of_scores: pl.DataType | None) -> list[Fields]:
    """For a copy of the rows for each threshold: its key, and its value at the scores' width."""
    width = pl.Float32 if of_scores == pl.Float32 else pl.Float64
    return [
        {THRESHOLD: pl.lit(float(each), pl.Float64), "threshold": pl.lit(float(each), width)}
        for each in thresholds
    ]


def at_each_threshold(tally: Tally, thresholds: Sequence[float]) -> Tally:
    """The cells once for each threshold, which becomes the last key, with what it decides."""
    if len(tally.frame) * len(thresholds) > MOST_CELLS:
        raise DataError(
            f"{option('threshold')} lists {len(thresholds):,} values, and with this many groups "
            f"that is over the limit of {MOST_CELLS:,} cells. List fewer, or use curve."
        )
    places = _as_keys(thresholds).with_columns(place=pl.int_range(pl.len()))
    dimensions = {
        name: replace(column, expr=column.expr > pl.col("place"), dtype=pl.Boolean())
        if column.decided and column.dtype != pl.Boolean
        else column
        for name, column in tally.dimensions.items()
    }
    every = replace(tally, frame=tally.frame.join(places, how="cross"))
    return every.regroup(tally.groups.also(THRESHOLD), dimensions)


def for_each_threshold(
    found: Measured[Any], groups: Groups, thresholds: Sequence[float]
) -> Measured[Any]:
    """What no threshold changes, such as an AUC, repeated in the row of each."""
    places = found.groups.with_columns(place=pl.int_range(pl.len()))
    every = groups.sort(places.join(_as_keys(thresholds), how="cross"))
    taken = {name: each.take(every["place"].to_numpy()) for name, each in found.outcomes.items()}
    return Measured(every.drop("place"), taken)
