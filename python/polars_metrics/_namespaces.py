"""Registers `.metrics` on expressions and frames. Each method is the function of that name."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl


class _Namespace:
    def __init__(self, subject: object) -> None:
        self._subject = subject


class ExprMetrics(_Namespace):
    """Model metrics, with this expression as the truth."""


class FrameMetrics(_Namespace):
    """Tables of model metrics, from this frame's rows or from this frame as a tally."""


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(self: _Namespace, *args: Any, **kwargs: Any) -> Any:
        return function(self._subject, *args, **kwargs)

    return method


def register(
    expressions: Mapping[str, Callable[..., Any]], verbs: Mapping[str, Callable[..., Any]]
) -> None:
    for namespace, functions in ((ExprMetrics, expressions), (FrameMetrics, verbs)):
        for name, function in functions.items():
            setattr(namespace, name, _method(function))
    pl.api.register_expr_namespace("metrics")(ExprMetrics)
    pl.api.register_dataframe_namespace("metrics")(FrameMetrics)
    pl.api.register_lazyframe_namespace("metrics")(FrameMetrics)
