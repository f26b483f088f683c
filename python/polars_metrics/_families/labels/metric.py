"""The facts of a metric of labels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from polars_metrics._core.options import AVERAGES
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.metric import Metric, row_by_row
from polars_metrics._inference.estimate import Method

Subject: TypeAlias = Literal["class", "two classes", "agreement", "matrix", "row", "cell", "cells"]
"""What a formula is given.

- class: the `Counts` of one class against the rest. The metric takes `average=`.
- two classes: the `Counts` of the positive class of two.
- agreement: `Agreement`.
- matrix: `Classes`.
- row: the `Counts` of one row's lists of labels.
- cell: nothing. The metric is one of the four counts of two classes.
- cells: nothing. The metric is the matrix itself.
"""
WEIGHTINGS = {"linear": 1, "quadratic": 2}


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelMetric(Metric):
    of: Subject = "class"
    interval: Method | None = "jackknife"
    mcnemar: bool = False
    """Whether it is a proportion of rows that the truth alone selects."""
    takes_labels: bool = False
    """Whether `labels=` applies without an average."""
    averages_classes: bool = False
    """Whether the formula is itself a mean over the classes."""

    @property
    def options(self) -> tuple[str, ...]:
        if self.of == "row":
            return "labels", "weight", "count", "unanswered"
        classes = ("average", "labels") if self.of == "class" else ("labels",) * self.takes_labels
        return "positive", "threshold", *classes, "weight", "count", "unanswered", "zero_division"

    @property
    def averages(self) -> tuple[str, ...]:
        return AVERAGES if self.of == "class" else ("binary",)

    @property
    def needs_two_classes(self) -> bool:
        return self.of in ("class", "two classes", "cell") and self.average == "binary"

    @property
    def uses_labels(self) -> bool:
        return self.takes_labels or self.average != "binary"

    @property
    def distance_powers(self) -> tuple[int, ...]:
        """The powers of the distance between classes that the formula reads."""
        weighting = self.arguments.get("weighting") if self.of == "matrix" else None
        return () if weighting is None else (WEIGHTINGS[weighting],)

    @property
    def method(self) -> Method | None:
        if self.average in ("worst", "best", "samples"):
            return None
        return self.interval if self.average == "binary" else "jackknife"

    @property
    def is_mean_over_classes(self) -> bool:
        return self.averages_classes or super().is_mean_over_classes

    @property
    def by_mcnemar(self) -> bool:
        return self.mcnemar and self.average == "binary"

    def apply(self, *inputs: object) -> pl.Expr:
        if self.is_built_in:
            return super().apply(*inputs)
        row_by_row(self, super().apply(Counts.read(pl.col)), Counts._fields)
        return super().apply(*inputs).cast(pl.Float64)

    @property
    def is_total(self) -> bool:
        if self.is_built_in:
            return False
        counts = pl.DataFrame([[7, 3, 5, 11], [2, 90, 1, 400]], Counts._fields, orient="row")
        small, large = (
            self.apply(Counts.read(pl.col)),
            self.apply(Counts.read(lambda n: pl.col(n) * 1024)),
        )
        return bool(
            counts.select((small - large).abs().fill_nan(0).gt(1e-9 * small.abs()).any()).item()
        )

    def why_no_wrong_answer(self) -> str | None:
        return "a null prediction has no distance from the truth" if self.distance_powers else None
