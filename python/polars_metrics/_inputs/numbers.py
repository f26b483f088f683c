"""Numeric inputs: weights, amounts, scores and thresholds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column, is_number
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.wording import advice, option
from polars_metrics._core.workarounds import balanced


def nan_message(name: str) -> str:
    return f"{name} holds NaN. If NaN means missing, " + advice(
        "use fill_nan(None).", "pass --missing NaN."
    )


def weight_message(name: str) -> str:
    return f"{name} holds a negative or infinite weight. Weights must be finite and not negative."


def too_many_message(name: str) -> str:
    return (
        f"{name} adds up to 2**62 or more, which is over the limit. A count is a number of rows; "
        f"other amounts belong in {option('weight')}."
    )


def nan_checks(column: Column) -> list[RowCheck]:
    if not column.dtype.is_float():
        return []
    return [RowCheck(column.expr.is_nan(), nan_message(column.name))]


def require_number(column: Column, use: str) -> None:
    if not (is_number(column.dtype) or column.dtype == pl.Null):
        raise DtypeError(
            f"{column.name} is {column.dtype}, but {use} must be a number. "
            + advice(
                "Cast it.",
                "Name text that means missing with --missing, or derive a number with "
                "--column 'NAME=value::double'.",
            )
        )


def read_weight(column: Column) -> tuple[pl.Expr, list[RowCheck]]:
    require_number(column, "a weight")
    weight = column.expr.cast(pl.Float64)
    out_of_range = RowCheck((weight < 0) | weight.is_infinite(), weight_message(column.name))
    return weight, [*nan_checks(column), out_of_range]


def read_repeats(column: Column) -> tuple[pl.Expr, list[RowCheck]]:
    """How many rows each row stands for, as Int64."""
    require_number(column, "a count")
    repeats = column.expr.cast(pl.Int64, strict=False)
    null = (
        f"{column.name} holds a null, but {option('count')} needs a number in each row. "
        + advice("Use fill_null(0) if it stands for no rows.", "Write 0 if it stands for no rows.")
    )
    no_count = (
        f"{column.name} holds NaN or a negative, fractional or huge number, which is no count "
        f"of rows. If it says how much a row matters, pass it as {option('weight')}."
    )
    bad = (repeats < 0).fill_null(column.expr.is_not_null())
    if column.dtype.is_float() or column.dtype.is_decimal():
        bad |= repeats != column.expr
    return repeats, [RowCheck(column.expr.is_null(), null), RowCheck(bad, no_count)]


def read_score(column: Column, use: str = "a score") -> tuple[Column, list[RowCheck]]:
    """A score that is only ranked or thresholded: an integer or float, at its own width."""
    require_number(column, use)
    if column.dtype.is_float() or column.dtype.is_integer():
        return column, nan_checks(column)
    return Column(column.expr.cast(pl.Float64), pl.Float64(), column.name), []


def probability_message(name: str) -> str:
    return (
        f"{name} holds a value outside 0 to 1, which is no probability. Scores are never "
        "transformed for you: apply a sigmoid or softmax to logits first."
    )


def read_probability(column: Column) -> tuple[Column, list[RowCheck]]:
    score, checks = read_score(column, "a probability")
    outside = RowCheck((score.expr < 0) | (score.expr > 1), probability_message(column.name))
    return score, [*checks, outside]


class Floor(NamedTuple):
    """What a metric's input must exceed, or with `inclusive` at least reach."""

    value: int
    inclusive: bool = False


def read_amount(column: Column, floor: Floor | None) -> tuple[pl.Expr, list[RowCheck]]:
    require_number(column, "an amount")
    amount, checks = column.expr.cast(pl.Float64), []
    if column.dtype.is_float():
        message = f"{column.name} holds NaN or an infinite value. If NaN means missing, " + advice(
            "use fill_nan(None). Filter infinite values out.",
            "pass --missing NaN. Leave infinite values out with --where.",
        )
        checks.append(RowCheck(~amount.is_finite(), message))
    if floor is not None:
        low = f"below {floor.value}" if floor.inclusive else f"of {floor.value} or less"
        message = f"{column.name} holds a value {low}, for which this metric is not defined."
        checks.append(
            RowCheck(
                amount < floor.value if floor.inclusive else amount <= floor.value,
                f"{message} "
                + advice(
                    "Filter those rows out, or clip them.",
                    "Leave those rows out with --where, or clip them with --column.",
                ),
            )
        )
    return amount, checks


def threshold_of(score: pl.Expr, dtype: pl.DataType) -> tuple[pl.Expr, pl.DataType]:
    """A score as a reported threshold, widened without loss."""
    wide: pl.DataType = pl.Float64() if dtype.is_float() else pl.Int64()
    if dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        wide = pl.Int128()
    return score.cast(wide), wide


def apply_threshold(column: Column, threshold: float | Column) -> tuple[Column, list[RowCheck]]:
    """Decide each row: a score at or above the threshold is positive."""
    score, checks = read_score(column, f"with {option('threshold')} it is a score, which")
    if isinstance(threshold, Column):
        cut, cut_checks = read_score(threshold, "a threshold")
        checks = [*checks, *cut_checks]
        positive = _at_least(score, cut)
    elif score.dtype.is_float():
        # At the score's width, so that a Float32 0.7 passes a threshold of 0.7.
        positive = score.expr >= pl.lit(float(threshold), score.dtype)
    else:
        limit = 2**127 - 1
        least = math.ceil(max(-limit, min(threshold, limit)))
        positive = score.expr.cast(pl.Int128) >= pl.lit(least, pl.Int128)
    return Column(positive, pl.Boolean(), column.name, decided=True), checks


def apply_thresholds(column: Column, thresholds: Sequence[float]) -> tuple[Column, list[RowCheck]]:
    """How many of the sorted thresholds each score reaches. The tally is decided from that."""
    decided = [apply_threshold(column, threshold) for threshold in thresholds]
    reached = balanced(pl.Expr.add, [flag.expr.cast(pl.Int16) for flag, _ in decided])
    return Column(reached, pl.Int16(), column.name, decided=True), decided[0][1]


def _at_least(score: Column, cut: Column) -> pl.Expr:
    if score.dtype.is_integer() and cut.dtype.is_float():
        # As floats, integers beyond 2**53 would be rounded.
        least = cut.expr.cast(pl.Float64).clip(-1e38, 1e38).ceil().cast(pl.Int128, strict=False)
        return score.expr.cast(pl.Int128) >= least
    return score.expr >= cut.expr
