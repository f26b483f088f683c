"""What a tally keeps of the rows in a cell. Two cells merge into one without their rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from polars_metrics._core.scope import Fields, Window


class Aggregate(NamedTuple):
    """One of the few aggregations that every backend has. All of them skip nulls.

    - count: the rows, or those where the input is true, as Int64.
    - sum: 0 where there is nothing to add.
    - min, max: null where there is no value.
    - variance, covariance: of the population. Null or NaN where there is no value.
    """

    function: Literal["count", "sum", "min", "max", "variance", "covariance"]
    inputs: tuple[pl.Expr, ...] = ()


class Measure(ABC):
    """Each method takes the measure's name, which is also that of its column."""

    def columns(self, name: str) -> list[str]:
        return [name]

    @abstractmethod
    def aggregates(self, name: str) -> dict[str, Aggregate]:
        """What a backend computes for each cell."""

    def finer_cells(self, name: str) -> Fields:
        """Further dimensions that the aggregates need. Their cells are merged afterwards."""
        return {}

    def from_aggregates(self, name: str) -> Fields:
        """The measure's columns, where they are not the aggregates themselves."""
        return {}

    def before_merging(self, name: str, window: Window) -> Fields:
        """What `merged` needs to know of all the cells that merge."""
        return {}

    @abstractmethod
    def merged(self, name: str) -> Fields:
        """Aggregations of several cells into one."""

    @abstractmethod
    def of_stored(self, name: str) -> "Measure":
        """The same measure, taken of a stored tally's columns in place of rows."""

    @abstractmethod
    def repeated(self, times: pl.Expr) -> "Measure":
        """The same measure, of rows that each stand for one or more equal rows."""

    def value(self, name: str) -> pl.Expr:
        """The measure as an aggregation of rows, for an expression."""
        return in_polars(self.aggregates(name)[name])


def in_polars(aggregate: Aggregate) -> pl.Expr:
    function, inputs = aggregate
    if function == "count":
        # A Boolean sum is UInt32, and wraps. Int8 is the cheapest type that is summed as Int64.
        return inputs[0].cast(pl.Int8).sum()
    if function == "variance":
        return inputs[0].var(ddof=0)
    if function == "covariance":
        return pl.cov(*inputs, ddof=0)
    return {"sum": inputs[0].sum, "min": inputs[0].min, "max": inputs[0].max}[function]()


@dataclass(frozen=True, eq=False)
class Sum(Measure):
    amount: pl.Expr

    def aggregates(self, name: str) -> dict[str, Aggregate]:
        return {name: Aggregate("sum", (self.amount,))}

    def merged(self, name: str) -> Fields:
        return {name: pl.col(name).sum()}

    def of_stored(self, name: str) -> Measure:
        return Sum(pl.col(name).cast(pl.Float64))

    def repeated(self, times: pl.Expr) -> Measure:
        return Sum(self.amount * times)


@dataclass(frozen=True, eq=False)
class Count(Measure):
    """The rows, or those that meet a condition."""

    where: pl.Expr | None = None

    def aggregates(self, name: str) -> dict[str, Aggregate]:
        return {name: Aggregate("count", () if self.where is None else (self.where,))}

    def merged(self, name: str) -> Fields:
        return {name: pl.col(name).sum()}

    def of_stored(self, name: str) -> Measure:
        # Wide, so that a total beyond Int64 can be refused and does not wrap.
        return Sum(pl.col(name).cast(pl.Int64, strict=False).cast(pl.Int128))

    def repeated(self, times: pl.Expr) -> Measure:
        return Sum(times if self.where is None else pl.when(self.where).then(times).otherwise(0))


@dataclass(frozen=True, eq=False)
class Extreme(Measure):
    function: Literal["min", "max"]
    amount: pl.Expr

    def aggregates(self, name: str) -> dict[str, Aggregate]:
        return {name: Aggregate(self.function, (self.amount,))}

    def merged(self, name: str) -> Fields:
        return {name: in_polars(Aggregate(self.function, (pl.col(name),)))}

    def of_stored(self, name: str) -> Measure:
        return Extreme(self.function, pl.col(name).cast(pl.Float64))

    def repeated(self, times: pl.Expr) -> Measure:
        return self


@dataclass(frozen=True, eq=False)
class Setting(Measure):
    """An option that shaped the tally, such as its bins. Only equal settings may be merged."""

    given: str | float | None
    """None accepts whatever a stored tally has."""

    def aggregates(self, name: str) -> dict[str, Aggregate]:
        return {}

    def from_aggregates(self, name: str) -> Fields:
        return {name: pl.lit(self.given, pl.Int64 if isinstance(self.given, int) else None)}

    def merged(self, name: str) -> Fields:
        return {name: pl.col(name).max()}

    def of_stored(self, name: str) -> Measure:
        return self

    def repeated(self, times: pl.Expr) -> Measure:
        return self
