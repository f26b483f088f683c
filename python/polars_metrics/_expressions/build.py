"""The way from a public function's arguments to its expression."""

from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from polars_metrics._core.columns import Column, IntoColumn, to_expr, with_dtypes
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import option, setting
from polars_metrics._expressions.labels import label_metric
from polars_metrics._expressions.scores import score_metric
from polars_metrics._formulas.registry import Request


def expression(
    name: str,
    build: Callable[[Mapping[str, Column], Options], pl.Expr],
    truth: IntoColumn,
    predicted: IntoColumn,
    options: Options,
) -> pl.Expr:
    inputs = options.inputs(
        truth=to_expr(truth, "truth"), predicted=to_expr(predicted, "predicted")
    )
    return with_dtypes(inputs, lambda columns: build(columns, options)).alias(name)


def metric_expression(
    request: Request, truth: IntoColumn, predicted: IntoColumn, options: Options
) -> pl.Expr:
    if options.labels is not None and request.reads_labels and not request.uses_labels:
        raise OptionError(
            f"{option('labels')} cannot apply to {request.name} with "
            f"{setting('average', 'binary')}. Pass another {option('average')}, or name the "
            f"positive class with {option('positive')}."
        )
    if request.average != "binary":
        options.refuse_lone_positive(f"average={request.average!r}")
    build = label_metric if request.reads_labels else score_metric
    return expression(request.name, partial(build, request), truth, predicted, options)
