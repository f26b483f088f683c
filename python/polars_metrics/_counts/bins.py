"""Equal-width bins of probabilities."""

from typing import NamedTuple

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.scope import Fields, Get, record, regroup, total
from polars_metrics._inputs.scores import Scored

CALIBRATION_BINS = 10
_MOST_STREAMED_BINS = 32


def bin_edge(index: pl.Expr, bins: int | pl.Expr) -> pl.Expr:
    """Exactly `index / bins`."""
    # Polars divides by a literal through its reciprocal, which makes 3 / 10 miss 0.3.
    return index.cast(pl.Float64) / (index * 0 + bins)


def score_bin(score: Column, bins: int) -> pl.Expr:
    """The bin for ranking: the last whose lower edge the score passes as a `threshold=`."""
    index = (score.expr.cast(pl.Float64) * bins).cast(pl.Int32, strict=False)
    if bins & (bins - 1):  # Unless it is a power of two, the product was rounded.
        width = score.dtype if score.dtype.is_float() else pl.Float64
        index = (
            index
            + (score.expr >= bin_edge(index + 1, bins).cast(width))
            - (score.expr < bin_edge(index, bins).cast(width))
        )
    return index.clip(0, bins - 1)


def calibration_bin(score: Column, bins: int) -> pl.Expr:
    """The bin for calibration. As in scikit-learn, a score on an edge is in the lower bin."""
    value, width = score.expr.cast(pl.Float64), pl.lit(1 / bins, pl.Float64)
    index = (value * bins).cast(pl.Int32, strict=False)
    return (index + (value > (index + 1) * width) - (value <= index * width)).clip(0, bins - 1)


def calibration_amounts(rows: Scored) -> Fields:
    weight = pl.lit(1.0, pl.Float64) if rows.weight is None else rows.weight
    amounts = {
        "mass": weight,
        "positives": weight * rows.positive.cast(pl.Float64),
        "scores": weight * rows.score.expr.cast(pl.Float64),
    }
    return {name: pl.when(rows.complete).then(a).otherwise(0.0) for name, a in amounts.items()}


class Bins(NamedTuple):
    """Each bin's rows, its positive rows, and the sum of its scores."""

    mass: pl.Expr
    positives: pl.Expr
    scores: pl.Expr

    @classmethod
    def read(cls, get: Get) -> "Bins":
        return cls(*map(get, cls._fields))


def bin_list(rows: Scored, bins: int) -> pl.Expr:
    """A list with a struct of the fields of `Bins` for each bin."""
    index, amounts = calibration_bin(rows.score, bins), calibration_amounts(rows)
    if bins > _MOST_STREAMED_BINS:
        return regroup(record({"bin": index, **amounts}).implode(), ["bin"], list(amounts))
    # Sums for each bin stream, but their cost grows with the number of bins.
    return pl.list(
        record({name: total(index == place, amount) for name, amount in amounts.items()})
        for place in range(bins)
    )
