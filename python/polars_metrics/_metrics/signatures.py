"""The arguments of the functions that declaring a metric gives, and the types of users' own.

A type cannot join a formula's parameters with the common options. So a user's own metric accepts
any further keyword, and the built-in ones have their exact signatures in `functions.pyi`.
"""

from collections.abc import Iterable
from typing import Protocol, TypeAlias

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Average, Label, Threshold, Unanswered
from polars_metrics._families.calibration import DEFAULT_BINS
from polars_metrics._families.metric import Metric


def every_argument(
    truth: IntoColumn,
    predicted: IntoColumn,
    score: IntoColumn,
    *,
    bins: int = DEFAULT_BINS,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    average: Average = "binary",
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
) -> None:
    """A metric's function takes its parameters from this signature."""


class Declared(Protocol):
    metric: Metric


IntoMetric: TypeAlias = str | Declared | Metric


class _OwnFunction(Declared, Protocol):
    def using(self, average: Average = "binary", **parameters: object) -> Metric:
        """The metric with an average or parameters, for `metrics=`."""


class LabelFunction(_OwnFunction, Protocol):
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
        count: IntoColumn | None = None,
        unanswered: Unanswered = "drop",
        zero_division: float | None = None,
        **parameters: object,
    ) -> pl.Expr: ...


class AmountFunction(_OwnFunction, Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        weight: IntoColumn | None = None,
        **parameters: object,
    ) -> pl.Expr: ...
