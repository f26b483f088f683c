"""What regression and probability formulas read: a group's complete rows, and their means."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import Check, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.scope import field, let, record, total
from polars_metrics._inputs.numbers import read_amount
from polars_metrics._inputs.rows import read_optional_weight
from polars_metrics._inputs.scores import ClassScored, Scored


@dataclass(frozen=True, eq=False)
class Rows:
    """Aggregations that honour the weights, and leave out incomplete and weightless rows."""

    complete: pl.Expr
    weight: pl.Expr | None
    checks: Sequence[Check]
    averaged: list[pl.Expr] = dataclasses.field(default_factory=list, kw_only=True)
    """What `mean` was asked for, from which an interval learns a formula's loss."""

    def kept(self, value: pl.Expr) -> pl.Expr:
        counts = self.complete if self.weight is None else self.complete & (self.weight > 0)
        return pl.when(counts).then(value)

    @property
    def n(self) -> pl.Expr:
        return total(self.complete)

    def mean(self, value: pl.Expr) -> pl.Expr:
        self.averaged.append(value)
        if self.weight is None:
            return self.kept(value).mean()
        return self.kept(value * self.weight).sum() / self.kept(self.weight).sum()

    def max(self, value: pl.Expr) -> pl.Expr:
        return self.kept(value).max()

    def variance(self, value: pl.Expr) -> pl.Expr:
        x = self.kept(value)
        if self.weight is None:
            return x.var(ddof=0)
        # This takes two passes, and so holds the rows. Polars streams only unweighted moments, and
        # every formula made of those cancels where the heavy rows lie far from the light ones.
        w = self.kept(self.weight)
        deviation = x - (w * x).sum() / w.sum()
        return (w * deviation**2).sum() / w.sum()

    def varies(self, value: pl.Expr) -> pl.Expr:
        """A variance of equal values is rounding noise and not 0, so it cannot tell."""
        return self.kept(value).max() > self.kept(value).min()

    def median(self, value: pl.Expr) -> pl.Expr:
        if self.weight is None:
            return self.kept(value).median()
        rows = pl.struct(x=self.kept(value), w=self.weight).implode()
        rows = rows.list.filter(field("x").is_not_null()).list.eval(
            pl.element().sort_by(field("x"))
        )
        share = field("w").cum_sum() / field("w").sum()
        # As with repeated rows: where half the weight ends at a value, take the midpoint.
        low, high = (field("x").filter(share > 0.5 + slack).first() for slack in (-1e-13, 1e-13))
        return rows.list.agg((low + high) / 2)


@dataclass(frozen=True, eq=False)
class Amounts(Rows):
    """Float64, so that narrow integers cannot wrap."""

    truth: pl.Expr
    predicted: pl.Expr

    @classmethod
    def read(cls, columns: Mapping[str, Column], above: float | None = None) -> "Amounts":
        truth, truth_checks = read_amount(columns["truth"], above)
        predicted, predicted_checks = read_amount(columns["predicted"], above)
        weight, weight_checks = read_optional_weight(columns)
        complete = truth.is_not_null() & predicted.is_not_null()
        if weight is not None:
            complete &= weight.is_not_null()
        checks = for_group([*truth_checks, *predicted_checks, *weight_checks])
        return cls(complete, weight, checks, truth, predicted)

    @property
    def error(self) -> pl.Expr:
        return self.predicted - self.truth


@dataclass(frozen=True, eq=False)
class Forecasts(Rows):
    of_truth: pl.Expr
    """The score that the true class got."""
    squared_error: pl.Expr
    ahead: pl.Expr | None = None
    """How many classes are ranked ahead of the true one."""
    classes: int = 2

    def had_it_been_wrong(self) -> "Forecasts":
        """The same scores, had the truth been a class with the other classes' mean score."""
        other = (1 - self.of_truth) / (self.classes - 1)
        change = (self.of_truth - other) * (1 if self.classes == 2 else 2)
        return dataclasses.replace(self, of_truth=other, squared_error=self.squared_error + change)

    @classmethod
    def of_two(cls, rows: Scored) -> "Forecasts":
        score = rows.score.expr.cast(pl.Float64)
        of_truth = pl.when(rows.positive).then(score).otherwise(1 - score)
        squared_error = (score - rows.positive.cast(pl.Float64)) ** 2
        return cls(rows.complete, rows.weight, rows.checks, of_truth, squared_error)

    @classmethod
    def of_classes(cls, rows: ClassScored) -> "Forecasts":
        of_truth = rows.scores.list.get(rows.index, null_on_oob=True)
        squares = rows.scores.list.eval(pl.element() ** 2).list.sum()
        # Two classes count their one error once, as they do when given a single score.
        squared_error = (squares - 2 * of_truth + 1).clip(lower_bound=0) / (1 + (rows.size == 2))

        def ahead(place: int) -> pl.Expr:
            score = field("scores").list.get(place, null_on_oob=True)
            # As in scikit-learn, a tie goes to the label that sorts last.
            return (score > field("own")) | ((score == field("own")) & (field("index") < place))

        row = record({"scores": rows.scores, "own": of_truth, "index": rows.index})
        rank = let(row, lambda _: pl.sum_horizontal(map(ahead, range(rows.size))))
        return cls(
            rows.complete, rows.weight, rows.checks, of_truth, squared_error, rank, rows.size
        )
