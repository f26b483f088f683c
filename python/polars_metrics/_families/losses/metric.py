"""The facts of a mean loss, and of a regression metric that combines several statistics."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import defined
from polars_metrics._families.losses.samples import Sample, read_amounts, read_forecasts
from polars_metrics._families.losses.statistics import Mean, Statistic
from polars_metrics._families.metric import Better, Metric, row_by_row
from polars_metrics._inference.estimate import Method
from polars_metrics._inputs.numbers import Floor
from polars_metrics._inputs.scores import require_fitting_scores

if TYPE_CHECKING:
    from polars_metrics._families.family import Family

Floors: TypeAlias = tuple[Floor | None, Floor | None]
_PROBES = (0.0, 0.01, 0.3, 0.5, 0.9, 1.0, 2.0, 7.0, 150.0, 4e4, 3e6, -1.0)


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
        return defined(self.combine(*map(of, self.statistics())))

    @property
    def family(self) -> "Family[Any]":
        from polars_metrics._families.losses.family import AMOUNTS, FORECASTS, MEDIANS

        if not all(statistic.merges for statistic in self.statistics()):
            return MEDIANS
        return AMOUNTS if self.of == "amounts" else FORECASTS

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

    reads: Sequence[Statistic]

    def statistics(self) -> Sequence[Statistic]:
        return self.reads

    def combine(self, *statistics: pl.Expr) -> pl.Expr:
        return self.apply(*statistics)


@dataclass(frozen=True, eq=False, kw_only=True)
class Loss(StatisticMetric):
    """Its formula gives each row's loss, and the metric is their mean."""

    better: Better = "lower"
    interval: Method | None = "mean"
    root_of: str | None = None
    """For a metric that is the square root of the mean: the name of that mean."""
    most_for_two_classes: float = math.inf

    @property
    def sum_name(self) -> str:
        """Users' losses are kept apart from ours, whatever their names."""
        return self.root_of or (self.name if self.is_built_in else f"own_{self.name}")

    @property
    def method(self) -> Method | None:
        if self.interval != "mean":
            return self.interval
        return "root mean" if self.root_of else "mean" if self.of == "amounts" else "forecast"

    def apply(self, *inputs: object) -> pl.Expr:
        if self.is_built_in:
            return super().apply(*inputs)
        row_by_row(self, super().apply(pl.col("truth"), pl.col("predicted")))
        # A null would drop the row from the sum. As NaN it makes the mean undefined.
        return super().apply(*inputs).cast(pl.Float64).fill_null(math.nan)

    def statistics(self) -> Sequence[Statistic]:
        return [Mean(self.sum_name, self.apply)]

    def combine(self, *statistics: pl.Expr) -> pl.Expr:
        return statistics[0].sqrt() if self.root_of else statistics[0]

    def probe(self) -> float:
        """A number that changes with the formula, by which a tally knows a user's loss again."""
        probes = pl.DataFrame({"x": _PROBES})
        pairs = probes.join(probes, how="cross", maintain_order="left_right")
        loss = self.apply(pl.col("x"), pl.col("x_right"))
        marks = defined(loss).abs().log1p() * loss.sign() * (pl.row_index() + 1)
        return float(pairs.select(marks.sum()).item())
