"""What label formulas read: four counts for a class, and totals over a group's classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import polars as pl

from polars_metrics._core.scope import Get
from polars_metrics._inputs.labels import LabelSpace


class Counts(NamedTuple):
    """One class against the rest: its true and false positives and negatives.

    Each is a Float64 expression, so that no product overflows. With weights it is their sum.
    """

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr

    @classmethod
    def read(cls, get: Get, prefix: str = "") -> "Counts":
        return cls(*(get(prefix + name).cast(pl.Float64) for name in cls._fields))

    @classmethod
    def of_floats(cls) -> "Counts":
        """From columns that are Float64 already. A cast at each mention costs time."""
        return cls(*map(pl.col, cls._fields))

    @property
    def total(self) -> pl.Expr:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def support(self) -> pl.Expr:
        return self.tp + self.fn


OfClass: TypeAlias = Callable[[Counts], pl.Expr]


class Agreement(Protocol):
    """How much of a group was predicted right. It needs no knowledge of the classes."""

    @property
    def correct(self) -> pl.Expr: ...

    @property
    def total(self) -> pl.Expr: ...


class Classes(ABC):
    """The classes of a group. `sum`, `min` and `max` skip null values.

    Metrics that need more than `sum` and `total` have no interval, so slopes offer only those.
    """

    @abstractmethod
    def sum(self, of: OfClass) -> pl.Expr: ...

    def min(self, of: OfClass) -> pl.Expr:
        raise NotImplementedError

    def max(self, of: OfClass) -> pl.Expr:
        return 0.0 - self.min(lambda c: -of(c))

    @property
    def correct(self) -> pl.Expr:
        return self.sum(lambda c: c.tp)

    @property
    @abstractmethod
    def total(self) -> pl.Expr:
        """The rows of the group, or their weight."""

    def disagreement(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        """Observed and chance totals of the distance between the two labels, to a power."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class TwoClasses(Classes):
    positive: Counts
    rows: Counts
    """Unweighted counts, which tell whether a class was seen."""

    def _values(self, of: OfClass) -> list[pl.Expr]:
        c, rows = self.positive, self.rows
        negative = Counts(tp=c.tn, fp=c.fn, fn=c.fp, tn=c.tp)
        return [
            pl.when(rows.tp + rows.fp + rows.fn > 0).then(of(c)),
            pl.when(rows.tn + rows.fp + rows.fn > 0).then(of(negative)),
        ]

    def sum(self, of: OfClass) -> pl.Expr:
        return pl.sum_horizontal(self._values(of))

    def min(self, of: OfClass) -> pl.Expr:
        return pl.min_horizontal(self._values(of))

    @property
    def correct(self) -> pl.Expr:
        return self.positive.tp + self.positive.tn

    @property
    def total(self) -> pl.Expr:
        return self.positive.total

    def disagreement(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        by_chance = self.sum(lambda c: c.support * (c.fn + c.tn))
        return self.positive.fp + self.positive.fn, by_chance / self.total


@dataclass(frozen=True, eq=False)
class ClassRows(Classes):
    """Aggregates a table that has a row for each class seen."""

    get: Get
    covered: pl.Expr
    """Which rows count."""
    listed: int | None = None
    """How many classes `labels=` has. Those without a row are accounted for all at once."""
    size: pl.Expr | None = None
    """The group's total, where a row need not have exactly one true class."""
    summed: Callable[[pl.Expr], pl.Expr] = pl.Expr.sum
    least: Callable[[pl.Expr], pl.Expr] = pl.Expr.min
    """How the rows of a group are aggregated."""

    @classmethod
    def of(cls, get: Get, space: LabelSpace | None = None) -> "ClassRows":
        if space is None or space.listed is None:
            return cls(get, get("label").is_not_null())
        return cls(get, space.is_listed(get("label")), len(space.listed))

    @classmethod
    def every(cls, get: Get) -> "ClassRows":
        """For a metric of the whole matrix, where no answer is a predicted class of its own.

        That class is the row with a null label. Missing rows add nothing to it.
        """
        return cls(get, pl.lit(True))

    def _seen(self, of: OfClass) -> pl.Expr:
        return pl.when(self.covered).then(of(Counts.read(self.get)))

    def _unseen(self, of: OfClass) -> tuple[pl.Expr, pl.Expr]:
        assert self.listed is not None
        number = self.listed - self.summed(self.covered.cast(pl.Int64))
        zero = self.total * 0
        return number, pl.when(number > 0).then(of(Counts(zero, zero, zero, self.total)))

    def sum(self, of: OfClass) -> pl.Expr:
        if self.listed is None:
            return self.summed(self._seen(of))
        number, value = self._unseen(of)
        return self.summed(self._seen(of)) + number * value.fill_null(0)

    def min(self, of: OfClass) -> pl.Expr:
        if self.listed is None:
            return self.least(self._seen(of))
        return pl.min_horizontal(self.least(self._seen(of)), self._unseen(of)[1])

    @property
    def total(self) -> pl.Expr:
        return self.summed(Counts.read(self.get).support) if self.size is None else self.size

    def disagreement(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        by_chance = self.summed(Counts.read(self.get).support * self.get(f"reach_{power}"))
        return self.summed(self.get(f"distance_{power}")), by_chance / self.total
