"""What an engine groups its rows by: for each input, one of a few values that stand for its own.

A score stands in by the middle of its bin, and a bad value by another that is bad in the same way.
So the cells that come back pass through the same checks and formulas as rows, and only this
module says anything twice.
"""

import math
from typing import NamedTuple

import narwhals.stable.v2 as nw
import polars as pl


class Input(NamedTuple):
    expr: nw.Expr
    dtype: pl.DataType

    @property
    def double(self) -> nw.Expr:
        return self.expr.cast(nw.Float64)


def _double(value: float) -> nw.Expr:
    return nw.lit(float(value), nw.Float64())


def is_fractional(label: Input) -> nw.Expr:
    """Scores passed as labels would make a cell of every row."""
    fraction = label.expr % 1 != 0
    return fraction & ~label.expr.is_nan() if label.dtype.is_float() else fraction


def threshold(score: Input, cut: float | Input) -> nw.Expr:
    """A threshold that every stand-in score passes if the row's score does, and else fails."""
    if isinstance(cut, Input):
        exact = score.dtype.is_integer() and cut.dtype.is_integer()
        passes = score.expr >= cut.expr if exact else score.double >= cut.double
    elif score.dtype.is_integer() and abs(cut) < 2**63:
        passes = score.expr >= math.ceil(cut)
    else:
        width = score.dtype if score.dtype.is_float() else pl.Float64
        passes = score.double >= _double(pl.Series([float(cut)], dtype=width).item())
    decided = nw.when(passes).then(_double(-math.inf)).otherwise(_double(math.inf))
    if not isinstance(cut, Input):
        return decided
    return nw.when(cut.expr.is_null() | cut.double.is_nan()).then(cut.double).otherwise(decided)


def score(column: Input, bins: int | None) -> nw.Expr:
    """With bins, the middle of the score's own, as in `_counts.bins.score_bin`."""
    value, stand_in = column.double, _double(0.5)
    if bins is not None:
        width = nw.Float32 if column.dtype == pl.Float32 else nw.Float64
        inside = nw.when(value.is_between(0, 1)).then(value).otherwise(_double(0))
        index = (inside * bins).floor().cast(nw.Float64)
        low, high = ((i / bins).cast(width).cast(nw.Float64) for i in (index, index + 1))
        index = index + (value >= high).cast(nw.Int32) - (value < low).cast(nw.Int32)
        middle = (index.clip(0, bins - 1) + 0.5) / bins
        stand_in = nw.when(value.is_between(0, 1)).then(middle).otherwise(_double(2))
    return nw.when(value.is_null() | value.is_nan()).then(value).otherwise(stand_in)


def amount(column: Input, *, whole: bool = False) -> nw.Expr:
    """1 for an amount that can be summed. Otherwise what the sum must be: null, NaN, -1 or 0."""
    value = column.double
    usable = (value >= 0) & value.is_finite()
    stands = value.is_null() | value.is_nan()
    if whole:
        usable, stands = usable & (value % 1 == 0), stands | (value == 0)
    state = nw.when(usable).then(_double(1)).otherwise(_double(-1))
    return nw.when(stands).then(value).otherwise(state)
