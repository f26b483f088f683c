"""The facts of a metric of a ranking. Its formula is given `Steps`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.options import AVERAGES
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.steps import Steps
from polars_metrics._inputs.scores import require_fitting_scores

if TYPE_CHECKING:
    from polars_metrics._families.family import Family


@dataclass(frozen=True, eq=False, kw_only=True)
class RankingMetric(Metric):
    binning_error: Callable[..., pl.Expr]
    """From the steps of bins and the metric's value on them, to a bound on its error."""
    takes_average: bool = False

    @property
    def family(self) -> "Family[Any]":
        from polars_metrics._families.ranking.exact import EXACT_RANKING

        return EXACT_RANKING

    @property
    def options(self) -> tuple[str, ...]:
        return "positive", *("average", "labels") * self.takes_average, "weight"

    @property
    def averages(self) -> tuple[str, ...]:
        return tuple(a for a in AVERAGES if a != "samples") if self.takes_average else ("binary",)

    def require_fitting(self, score: Column) -> None:
        """One score goes with `average="binary"`, and a score for each class with an average."""
        many = self.average != "binary"
        require_fitting_scores(self.name, score, many=many, averages=self.takes_average)

    def error_bound(self, steps: Steps) -> pl.Expr:
        error = self.binning_error(steps, self.apply(steps), **self.arguments)
        return error.fill_nan(None).clip(lower_bound=0)
