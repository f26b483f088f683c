"""The facts of a mean loss, and of a regression metric that combines several statistics."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import defined
from polars_metrics._families.losses.samples import (
    Sample,
    read_amounts,
    read_forecasts,
    stored_sample,
)
from polars_metrics._families.losses.statistics import Mean, Statistic, Sums
from polars_metrics._families.metric import Better, Metric, row_by_row
from polars_metrics._inference.estimate import Method
from polars_metrics._inputs.numbers import Floor
from polars_metrics._inputs.scores import require_fitting_scores

Floors: TypeAlias = tuple[Floor | None, Floor | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class StatisticMetric(Metric):
    of: Literal["amounts", "probabilities", "class scores"] = "amounts"
    """A loss of amounts is given the truth and the prediction. The others are given `Forecasts`."""
    floors: Floors | Callable[..., Floors] = (None, None)
    """The least truth and prediction for which it is defined, or a function of its parameters."""

    @abstractmethod
    def statistics(self) -> Sequence[Statistic]: ...

    @abstractmethod
    def combine(self, *statistics: pl.Expr) -> pl.Expr: ...

    def value(self, of: Callable[[Statistic], pl.Expr]) -> pl.Expr:
        value = defined(self.combine(*map(of, self.statistics())))
        return value if self.is_built_in else self.within_range(value)

    def of_tally(self, sums: Sums) -> pl.Expr:
        return self.value(lambda statistic: statistic.of_tally(sums))

    @property
    def term_names(self) -> list[str]:
        """Those of its statistics' `terms`."""
        nothing = stored_sample(of_scores=False, weighted=False)
        return [name for statistic in self.statistics() for name in statistic.terms(nothing)]

    @property
    def options(self) -> tuple[str, ...]:
        of_scores = {"probabilities": ("positive", "labels"), "class scores": ("labels",)}
        return *of_scores.get(self.of, ()), "weight"

    def read(self, columns: Mapping[str, Column], options: Options) -> Sample:
        if self.of == "amounts":
            floors = self.floors(**self.arguments) if callable(self.floors) else self.floors
            return read_amounts(columns, floors)
        if self.of == "class scores":
            require_fitting_scores(self.name, columns["predicted"], many=True)
        return read_forecasts(self.name, columns, options, probability=self.of == "probabilities")


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary(StatisticMetric):
    """Its formula is given the values of its statistics."""

    made_of: Sequence[Statistic]

    def statistics(self) -> Sequence[Statistic]:
        return self.made_of

    def combine(self, *statistics: pl.Expr) -> pl.Expr:
        return self.apply(*statistics)


@dataclass(frozen=True, eq=False, kw_only=True)
class Loss(StatisticMetric):
    """Its formula gives each row's loss, and the metric is their mean."""

    better: Better = "lower"
    interval: Method | None = "mean"
    root_of: str | None = None
    """For a metric that is the square root of the mean: the name of that mean."""

    @property
    def sum_name(self) -> str:
        """Users' losses are kept apart from ours, whatever their names."""
        return self.root_of or (self.name if self.is_built_in else f"own_{self.name}")

    def apply(self, *inputs: object) -> pl.Expr:
        if self.is_built_in:
            return super().apply(*inputs)
        row_by_row(
            self, super().apply(pl.col("truth"), pl.col("predicted")), ("truth", "predicted")
        )
        # A null would drop the row from the sum. As NaN it makes the mean undefined.
        return super().apply(*inputs).cast(pl.Float64).fill_null(math.nan)

    def statistics(self) -> Sequence[Statistic]:
        return [Mean(self.sum_name, self.apply)]

    def combine(self, *statistics: pl.Expr) -> pl.Expr:
        return statistics[0].sqrt() if self.root_of else statistics[0]

    def probe(self) -> float:
        """A number that changes with the formula, by which a tally knows a user's loss again."""
        # From a millionth to a billion, in steps of 0.3%, as either side and as their distance.
        x = (pl.int_range(-4600, 6900) * 0.003 + 0.001).exp()
        zero, one = x * 0, x * 0 + 1
        pairs = (zero, x), (one, x), (one, 1 + x), (x, 2 * x), (x, -x), (x * 0 + 100, 100 + x)
        both_ways = (pl.select(truth=a, p=b) for pair in pairs for a, b in (pair, pair[::-1]))
        loss = self.apply(pl.col("truth"), pl.col("p"))
        marks = defined(loss).arcsinh() * (pl.row_index() + 1)
        try:
            return float(pl.concat(both_ways).select(marks.sum()).item())
        except pl.exceptions.PolarsError:  # The formula refuses such values, as by a strict cast.
            return 0.0
