"""Turns a label formula into a value: averages over classes, and undefined results."""

import math

import polars as pl

from polars_metrics._counts.classes import Agreement, Classes, Counts, TwoClasses
from polars_metrics._formulas.registry import Request


def defined(value: pl.Expr, zero_division: float | None = None) -> pl.Expr:
    """Formulas divide freely. Here a division by zero becomes null, or the user's number."""
    fill = None if zero_division is None or math.isnan(zero_division) else zero_division
    return pl.when(value.is_finite()).then(value).otherwise(fill)


def class_fill(request: Request, zero_division: float | None) -> float:
    """What an undefined value counts as in a mean. By default, the worst of 0 and 1."""
    if zero_division is not None:
        return zero_division
    return 0.0 if request.metric.higher_is_better else 1.0


def label_value(request: Request, group: Agreement, zero_division: float | None) -> pl.Expr:
    if request.needs_two_classes:
        assert isinstance(group, TwoClasses)
        value = request.apply(group.positive)
    elif request.average == "binary":
        value = request.apply(group)
    else:
        assert isinstance(group, Classes)
        value = averaged(request, group, zero_division)
    value = defined(value, zero_division)
    if request.average != "binary" or request.metric.kind == "matrix":
        value = value.clip(*request.metric.range)  # Sums of weights can round past a bound.
    if zero_division is None and request.average == "binary":
        return value
    # Whatever was filled in, a group without rows has no value.
    return pl.when(group.total > 0).then(value)


def averaged(request: Request, classes: Classes, zero_division: float | None) -> pl.Expr:
    if request.average == "micro":
        tp, fp = classes.sum(lambda c: c.tp), classes.sum(lambda c: c.fp)
        fn, tn = classes.sum(lambda c: c.fn), classes.sum(lambda c: c.tn)
        return request.apply(Counts(tp, fp, fn, tn))
    if request.average in ("worst", "best"):
        lowest = (request.average == "worst") == request.metric.higher_is_better
        extreme = classes.min if lowest else classes.max
        return extreme(lambda c: defined(request.apply(c), zero_division))

    def value(c: Counts) -> pl.Expr:
        return defined(request.apply(c), class_fill(request, zero_division))

    macro = classes.sum(value) / classes.sum(lambda c: value(c).is_not_null().cast(pl.Float64))
    if request.average == "macro":
        return macro
    support = classes.sum(lambda c: pl.when(value(c).is_not_null()).then(c.support))
    # Where no class has support, scikit-learn drops the weights.
    return (classes.sum(lambda c: value(c) * c.support) / support).fill_nan(macro)
