"""What is known of a metric's sampling error. Intervals and tests read nothing else."""

import math
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_metrics._core.scope import Fields

_ZERO, _ONE, _UNLIMITED = pl.lit(0.0), pl.lit(1.0), pl.lit(math.inf)
LARGE_SAMPLE = pl.lit(1e9)
"""Degrees of freedom with which Student's t is the normal distribution."""


Method: TypeAlias = Literal["proportion", "jackknife", "delong", "mean", "root mean", "forecast"]
"""How an estimate is made. The last three are means of a loss: of amounts, under a square root,
and of probabilities."""


class Scale(NamedTuple):
    """What intervals and tests need to know of a metric."""

    method: Method
    low: float
    high: float

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def is_of_amounts(self) -> bool:
        return self.method in ("mean", "root mean")

    def to_unit(self, value: pl.Expr) -> pl.Expr:
        """A bounded metric on the scale from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


class Estimate(NamedTuple):
    """One metric in each group. Every field is an expression with one value for each group."""

    value: pl.Expr
    """Null where the metric is undefined, even if `zero_division=` fills it in for display."""
    size: pl.Expr
    """The effective sample size."""
    variance: pl.Expr = _ZERO
    third: pl.Expr = _ZERO
    """The third cumulant of the value's sampling distribution, which measures its skew."""
    freedom: pl.Expr = LARGE_SAMPLE
    """The degrees of freedom of the variance."""
    rise: pl.Expr = _ZERO
    fall: pl.Expr = _ZERO
    """How far one more row could move the value up, and down. It may be unlike any row seen."""
    bias: pl.Expr = _ZERO
    """A bound on the bias, in either direction."""
    absent_rise: pl.Expr = _ZERO
    absent_fall: pl.Expr = _ZERO
    """How far classes that have no true row in the sample could move the value."""
    unseen_share: pl.Expr = _ZERO
    """The share of an average over classes that rests on classes that the sample lacks."""
    max_error: pl.Expr = _ZERO
    """A bound on the distance from the value to the exact one, where scores were binned."""
    ceiling: pl.Expr = _UNLIMITED
    """The highest possible value, where this input allows less than the metric's range."""
    design_effect: pl.Expr = _ONE
    """The factor by which clusters have raised the variance."""

    def scaled(self, factor: pl.Expr) -> "Estimate":
        """As if each row were this many equal rows, which tell no more than one."""
        return self._replace(
            size=self.size / factor,
            variance=self.variance * factor,
            third=self.third * factor**2,
            rise=self.rise * factor,
            fall=self.fall * factor,
            bias=self.bias * factor,
            design_effect=self.design_effect * factor,
        )

    def stored(self, name: str) -> Fields:
        """As columns beside the metric `name`, for `read` to find."""
        return {f"{name} {part}": expr.cast(pl.Float64) for part, expr in self._asdict().items()}

    @classmethod
    def read(cls, name: str, suffix: str = "") -> "Estimate":
        return cls(*(pl.col(f"{name} {part}{suffix}") for part in cls._fields))
