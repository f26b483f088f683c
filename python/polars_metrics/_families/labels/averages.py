"""Turns a label formula into a value: averages over classes, and undefined results."""

import polars as pl

from polars_metrics._core.scope import defined
from polars_metrics._families.labels.counts import Agreement, Classes, Counts, TwoClasses
from polars_metrics._families.labels.metric import LabelMetric


def class_fill(metric: LabelMetric, zero_division: float | None) -> float:
    """What an undefined value counts as in a mean. It must never flatter a model.

    That is 0, as in scikit-learn, or the top of the range where lower is better. Without a top,
    the mean is undefined too.
    """
    low, high = metric.range
    if zero_division is not None:
        return zero_division
    return float(high if metric.better == "lower" else min(max(0, low), high))


def label_value(metric: LabelMetric, group: Agreement, zero_division: float | None) -> pl.Expr:
    return as_shown(metric, by_formula(metric, group, zero_division), group.total, zero_division)


def by_formula(metric: LabelMetric, group: Agreement, zero_division: float | None) -> pl.Expr:
    """Where it divides by zero, this is NaN or infinite."""
    if metric.needs_two_classes:
        assert isinstance(group, TwoClasses)
        return metric.apply(group.positive)
    if metric.average == "binary":
        return metric.apply(group)
    assert isinstance(group, Classes)
    return averaged(metric, group, zero_division)


def as_shown(
    metric: LabelMetric, value: pl.Expr, total: pl.Expr, zero_division: float | None
) -> pl.Expr:
    """From the value `by_formula`, in a group of so many rows or so much weight."""
    value = defined(value, zero_division)
    if not metric.is_built_in:
        value = metric.within_range(value)
    if metric.average != "binary" or metric.of == "matrix":
        value = value.clip(*metric.range)  # Sums of weights can round past a bound.
    if zero_division is None and metric.average == "binary":
        return value
    # Whatever was filled in, a group without rows has no value.
    return pl.when(total > 0).then(value)


def class_value(metric: LabelMetric, counts: Counts, zero_division: float | None) -> pl.Expr:
    """The value of one class against the rest."""
    value = label_value(metric, TwoClasses(counts, counts), zero_division)
    return pl.when(counts.total > 0).then(value)


def averaged(metric: LabelMetric, classes: Classes, zero_division: float | None) -> pl.Expr:
    if metric.average == "micro":
        tp, fp = classes.sum(lambda c: c.tp), classes.sum(lambda c: c.fp)
        fn, tn = classes.sum(lambda c: c.fn), classes.sum(lambda c: c.tn)
        return metric.apply(Counts(tp, fp, fn, tn))
    if metric.average in ("worst", "best"):
        lowest = (metric.average == "worst") == metric.higher_is_better
        extreme = classes.min if lowest else classes.max
        return extreme(lambda c: defined(metric.apply(c), zero_division))

    def value(c: Counts) -> pl.Expr:
        return defined(metric.apply(c), class_fill(metric, zero_division))

    macro = classes.sum(value) / classes.sum(lambda c: value(c).is_not_null().cast(pl.Float64))
    if metric.average == "macro":
        return macro
    support = classes.sum(lambda c: pl.when(value(c).is_not_null()).then(c.support))
    # Where no class has support, scikit-learn drops the weights.
    return (
        classes.sum(lambda c: pl.when(c.support > 0).then(value(c) * c.support)) / support
    ).fill_nan(macro)
