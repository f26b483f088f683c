"""What a loss is computed from: a group's amounts or probabilities, row by row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import option
from polars_metrics._inputs.numbers import Floor, read_amount
from polars_metrics._inputs.rows import read_optional_weight
from polars_metrics._inputs.scores import (
    Checks,
    ClassScored,
    Scored,
    has_class_scores,
    read_class_scored,
    read_scored,
)


class Forecasts(NamedTuple):
    """What the scores of a row say of its true class."""

    of_truth: pl.Expr
    """The score that the true class got."""
    squared_error: pl.Expr
    ahead: pl.Expr
    """How many classes are ranked ahead of the true one."""

    @classmethod
    def of_two(cls, rows: Scored) -> "Forecasts":
        score = rows.score.expr.cast(pl.Float64)
        of_truth = pl.when(rows.positive).then(score).otherwise(1 - score)
        return cls(of_truth, (score - rows.positive.cast(pl.Float64)) ** 2, of_truth < 0.5)

    @classmethod
    def of_classes(cls, rows: ClassScored) -> "Forecasts":
        of_truth = rows.of_truth.cast(pl.Float64)
        squares = rows.by_class.total(lambda score: score.cast(pl.Float64) ** 2)
        # Two classes count their one error once, as they do when given a single score.
        squared_error = (squares - 2 * of_truth + 1).clip(lower_bound=0) / (1 + (rows.size == 2))
        return cls(of_truth, squared_error, rows.ahead)


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: tuple[pl.Expr, ...] | tuple[Forecasts]
    """The arguments of a loss: the truth and the prediction, or the forecasts."""
    complete: pl.Expr
    weight: pl.Expr | None
    checks: Checks

    def kept(self, value: pl.Expr) -> pl.Expr:
        """Null in the rows that are incomplete or have no weight."""
        counts = self.complete if self.weight is None else self.complete & (self.weight > 0)
        return pl.when(counts).then(value)


def read_amounts(
    columns: Mapping[str, Column], floors: tuple[Floor | None, Floor | None]
) -> Sample:
    """As Float64, so that narrow integers cannot wrap."""
    truth, truth_checks = read_amount(columns["truth"], floors[0])
    predicted, predicted_checks = read_amount(columns["predicted"], floors[1])
    weight, weight_checks = read_optional_weight(columns)
    complete = truth.is_not_null() & predicted.is_not_null()
    if weight is not None:
        complete &= weight.is_not_null()
    checks = Checks([*truth_checks, *predicted_checks, *weight_checks])
    return Sample((truth, predicted), complete, weight, checks)


def read_forecasts(
    name: str, columns: Mapping[str, Column], options: Options, *, probability: bool
) -> Sample:
    if not has_class_scores(columns["predicted"]):
        one = read_scored(columns, options, probability=probability)
        return Sample((Forecasts.of_two(one),), one.complete, one.weight, one.checks)
    rows = read_class_scored(columns, options, probability=probability)
    if len(rows.covered) < rows.size:
        raise DtypeError(
            f"{name} reads every score of {columns['predicted'].name}, so "
            f"{option('labels')} must list all its fields, or be left out."
        )
    return Sample((Forecasts.of_classes(rows),), rows.complete, rows.weight, rows.checks)


def stored_sample(*, of_scores: bool, weighted: bool) -> Sample:
    """Stands in for the rows of a stored tally, whose sums are found by their names."""
    nothing, rows = pl.lit(None, pl.Float64), Scored.stored()
    inputs = (Forecasts.of_two(rows),) if of_scores else (nothing, nothing)
    return Sample(inputs, rows.complete, nothing if weighted else None, Checks())
