"""Estimates of weighted means: losses, and the placements whose means make the AUC."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from polars_metrics._inference.estimate import Estimate

_KISH_ROWS = 40


def at_least_kish(linearized: pl.Expr, kish: pl.Expr, size: pl.Expr) -> pl.Expr:
    """The variance of a weighted estimate. A few heavy rows can lie close together by chance.

    Kish's variance does not depend on which rows are heavy, so it serves as a floor. The floor
    fades as the sample grows, and the heavy rows speak for themselves (our own step).
    """
    return pl.max_horizontal(linearized, (kish * _KISH_ROWS / (_KISH_ROWS + size)).fill_nan(0.0))


class Moments(NamedTuple):
    """Sums of a value `x` over rows of weight `w`. They stream, and merge by addition."""

    w: pl.Expr
    w2: pl.Expr
    wx: pl.Expr
    wx2: pl.Expr
    wx3: pl.Expr
    w2x: pl.Expr
    w2x2: pl.Expr

    @classmethod
    def of(cls, x: pl.Expr, mass: pl.Expr, squares: pl.Expr) -> "Moments":
        """`mass` and `squares` are each row's `w` and `w²`, or the sums over rows of equal `x`."""
        terms = mass, squares, mass * x, mass * x**2, mass * x**3, squares * x, squares * x**2
        return cls(*(term.sum().cast(pl.Float64) for term in terms))

    def named(self, name: str) -> dict[str, pl.Expr]:
        return {f"{name} {part}": value for part, value in self._asdict().items()}

    @classmethod
    def read(cls, get: Callable[[str], pl.Expr], name: str) -> "Moments":
        return cls(*(get(f"{name} {part}") for part in cls._fields))

    def estimate(self) -> Estimate:
        """The variance is 0 for one row, and where the values are all equal."""
        mean, size = self.wx / self.w, self.w**2 / self.w2
        square = self.wx2 / self.w
        spread = square - mean**2
        linearized = (self.w2x2 - 2 * mean * self.w2x + mean**2 * self.w2) / self.w**2
        varies = pl.when((spread > 1e-13 * square) & (size > 1 + 1e-9))
        usual = varies.then(at_least_kish(linearized, spread / size, size) * size / (size - 1))
        # Around a mean far larger than the spread, the third moment is rounding noise.
        cubes = self.wx3 / self.w - 3 * mean * spread - mean**3
        skewness = pl.when(spread > 1e-7 * square).then(cubes / spread**1.5).otherwise(0.0)
        variance = usual.otherwise(0.0)
        return Estimate(
            value=mean.fill_nan(None),
            size=size.fill_nan(0.0),
            variance=variance,
            third=(skewness / size.sqrt()).clip(-1, 1) * variance**1.5,
            freedom=(size - 1).fill_nan(1.0).clip(lower_bound=1),
        )
