"""Bins of probabilities: of equal width, or of equal width in log-odds."""

import polars as pl

from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Bins
from polars_metrics._core.workarounds import exact_quotient
from polars_metrics._inputs.numbers import require_number

LOGIT = 0
"""What a tally's `bins` column holds for bins in log-odds."""
_PER_LOGIT = 64
_CERTAIN = 2**30
"""The bin of a score of exactly 1. Its negative is the bin of exactly 0."""


def recorded_bins(bins: Bins) -> int:
    return LOGIT if bins == "logit" else bins


def score_bin(score: Column, bins: Bins) -> pl.Expr:
    """The bin for ranking: the last whose lower edge the score passes as a `threshold=`."""
    value = score.expr.cast(pl.Float64)
    if bins == "logit":
        return _logit_bin(((value / (1 - value)).log() * _PER_LOGIT).floor())
    index = (value * bins).cast(pl.Int32, strict=False)
    if bins & (bins - 1):  # Unless it is a power of two, the product was rounded.
        width = score.dtype if score.dtype.is_float() else pl.Float64
        index = (
            index
            + (score.expr >= exact_quotient(index + 1, bins).cast(width))
            - (score.expr < exact_quotient(index, bins).cast(width))
        )
    return index.clip(0, bins - 1)


def _logit_bin(place: pl.Expr) -> pl.Expr:
    return place.clip(-_CERTAIN, _CERTAIN).cast(pl.Int32, strict=False)


def holds_one_score(index: pl.Expr) -> pl.Expr:
    """Whether the rows of a bin are truly tied."""
    return index.abs() == _CERTAIN


def stored_edge(index: pl.Expr, bins: pl.Expr) -> pl.Expr:
    """A bin's lower edge as a tally stores it: a probability, or its log-odds."""
    log_odds = index / pl.when(holds_one_score(index)).then(0.0).otherwise(_PER_LOGIT)
    return pl.when(bins == LOGIT).then(log_odds).otherwise(exact_quotient(index, bins))


def lowest_score(index: pl.Expr, bins: pl.Expr) -> pl.Expr:
    edge = stored_edge(index, bins)
    return pl.when(bins == LOGIT).then(1 / (1 + (-edge).exp())).otherwise(edge)


def stored_bin(score: Column, bins: Column) -> tuple[pl.Expr, RowCheck]:
    """The number of each cell's bin, from the lower edge that a tally stores."""
    require_number(score, "a tally's score")
    require_number(bins, "a tally's bins")
    edge, number = score.expr.cast(pl.Float64), bins.expr.cast(pl.Float64)
    place = edge * pl.when(number == LOGIT).then(_PER_LOGIT).otherwise(number)
    nearest = (place + 0.5).floor()
    on_grid = (place - nearest).abs() < 1e-3
    on_edge = (
        pl.when(number == LOGIT)
        .then((on_grid & (nearest.abs() < _CERTAIN)) | edge.is_infinite())
        .otherwise(on_grid & nearest.is_between(0, number - 1))
    )
    message = (
        "the tally's score column holds a value that is not the lower edge of one of its bins. "
        "Store the bin's number divided by bins or, where bins is 0, log-odds rounded down to a "
        f"multiple of 1/{_PER_LOGIT}."
    )
    # Where bins itself is null, the check for tallies that do not merge has the better message.
    return _logit_bin(nearest), RowCheck(edge.is_not_null() & ~on_edge, message)


def calibration_bin(score: Column, bins: int) -> pl.Expr:
    """The bin for calibration. As in scikit-learn, a score on an edge is in the lower bin."""
    value, width = score.expr.cast(pl.Float64), pl.lit(1 / bins, pl.Float64)
    index = (value * bins).cast(pl.Int32, strict=False)
    return (index + (value > (index + 1) * width) - (value <= index * width)).clip(0, bins - 1)
