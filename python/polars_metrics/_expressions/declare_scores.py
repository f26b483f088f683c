"""The decorators of `declare`, for metrics of scores and amounts."""

from collections.abc import Callable, Iterable
from typing import Protocol, Unpack

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Average, Label, Options
from polars_metrics._expressions.build import metric_expression
from polars_metrics._expressions.declare import Facts, Formula, published
from polars_metrics._formulas.registry import Metric, Request, register


class RankingMetric(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        score: IntoColumn,
        *,
        positive: Label | None = None,
        average: Average = "binary",
        labels: Iterable[Label] | None = None,
        weight: IntoColumn | None = None,
    ) -> pl.Expr: ...


class ProbabilityMetric(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        score: IntoColumn,
        *,
        positive: Label | None = None,
        labels: Iterable[Label] | None = None,
        weight: IntoColumn | None = None,
    ) -> pl.Expr: ...


class RegressionMetric(Protocol):
    def __call__(
        self, truth: IntoColumn, predicted: IntoColumn, *, weight: IntoColumn | None = None
    ) -> pl.Expr: ...


def ranking_metric(**facts: Unpack[Facts]) -> Callable[[Formula], RankingMetric]:
    def declare(formula: Formula) -> RankingMetric:
        metric = register(Metric(formula.__name__, "ranking", formula, takes_average=True, **facts))

        def function(
            truth: IntoColumn,
            score: IntoColumn,
            *,
            positive: Label | None = None,
            average: Average = "binary",
            labels: Iterable[Label] | None = None,
            weight: IntoColumn | None = None,
        ) -> pl.Expr:
            options = Options.of(positive=positive, labels=labels, weight=weight)
            return metric_expression(Request.of(metric, average), truth, score, options)

        return published(function, metric)

    return declare


def probability_metric(**facts: Unpack[Facts]) -> Callable[[Formula], ProbabilityMetric]:
    def declare(formula: Formula) -> ProbabilityMetric:
        metric = register(Metric(formula.__name__, "probability", formula, **facts))

        def function(
            truth: IntoColumn,
            score: IntoColumn,
            *,
            positive: Label | None = None,
            labels: Iterable[Label] | None = None,
            weight: IntoColumn | None = None,
        ) -> pl.Expr:
            options = Options.of(positive=positive, labels=labels, weight=weight)
            return metric_expression(Request.of(metric), truth, score, options)

        return published(function, metric)

    return declare


def regression_metric(**facts: Unpack[Facts]) -> Callable[[Formula], RegressionMetric]:
    def declare(formula: Formula) -> RegressionMetric:
        metric = register(Metric(formula.__name__, "regression", formula, **facts))

        def function(
            truth: IntoColumn, predicted: IntoColumn, *, weight: IntoColumn | None = None
        ) -> pl.Expr:
            return metric_expression(
                Request.of(metric), truth, predicted, Options.of(weight=weight)
            )

        return published(function, metric)

    return declare
