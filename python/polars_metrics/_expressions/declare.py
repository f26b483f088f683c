"""Decorators that register a formula and give back its typed, documented public function."""

from collections.abc import Callable, Iterable
from typing import Protocol, Required, TypeAlias, TypedDict, TypeVar, Unpack

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Average, Label, Options, Threshold, Unanswered
from polars_metrics._counts.classes import Counts
from polars_metrics._expressions.build import metric_expression
from polars_metrics._expressions.docstrings import documented
from polars_metrics._formulas.registry import Kind, Method, Metric, Reads, Request, register

F = TypeVar("F", bound=Callable[..., pl.Expr])
Formula: TypeAlias = Callable[..., pl.Expr]


class Facts(TypedDict, total=False):
    definition: Required[str]
    undefined: Required[str]
    range: tuple[float, float]
    higher_is_better: bool | None
    above: float
    interval: Method
    mcnemar: bool
    reads: Reads


class ClassMetric(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        positive: Label | None = None,
        threshold: Threshold | None = None,
        average: Average = "binary",
        labels: Iterable[Label] | None = None,
        weight: IntoColumn | None = None,
        unanswered: Unanswered = "drop",
        zero_division: float | None = None,
    ) -> pl.Expr: ...


class LabelMetric(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        positive: Label | None = None,
        threshold: Threshold | None = None,
        weight: IntoColumn | None = None,
        unanswered: Unanswered = "drop",
        zero_division: float | None = None,
    ) -> pl.Expr: ...


def published(function: F, metric: Metric) -> F:
    """Give a public function the name and the docstring of its formula."""
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(function, attribute, getattr(metric.formula, attribute))
    return documented(metric)(function)


def class_metric(**facts: Unpack[Facts]) -> Callable[[Callable[[Counts], pl.Expr]], ClassMetric]:
    """A metric of one class against the rest, which takes `average=`."""

    def declare(formula: Formula) -> ClassMetric:
        metric = register(Metric(formula.__name__, "class", formula, takes_average=True, **facts))

        def function(
            truth: IntoColumn,
            predicted: IntoColumn,
            *,
            positive: Label | None = None,
            threshold: Threshold | None = None,
            average: Average = "binary",
            labels: Iterable[Label] | None = None,
            weight: IntoColumn | None = None,
            unanswered: Unanswered = "drop",
            zero_division: float | None = None,
        ) -> pl.Expr:
            options = Options.of(
                positive=positive,
                threshold=threshold,
                labels=labels,
                weight=weight,
                unanswered=unanswered,
                zero_division=zero_division,
            )
            return metric_expression(Request.of(metric, average), truth, predicted, options)

        return published(function, metric)

    return declare


def label_metric(kind: Kind, **facts: Unpack[Facts]) -> Callable[[Formula], LabelMetric]:
    """A metric of labels that has no average."""

    def declare(formula: Formula) -> LabelMetric:
        metric = register(Metric(formula.__name__, kind, formula, **facts))

        def function(
            truth: IntoColumn,
            predicted: IntoColumn,
            *,
            positive: Label | None = None,
            threshold: Threshold | None = None,
            weight: IntoColumn | None = None,
            unanswered: Unanswered = "drop",
            zero_division: float | None = None,
        ) -> pl.Expr:
            options = Options.of(
                positive=positive,
                threshold=threshold,
                weight=weight,
                unanswered=unanswered,
                zero_division=zero_division,
            )
            return metric_expression(Request.of(metric), truth, predicted, options)

        return published(function, metric)

    return declare
