"""How far a ranking metric of binned scores can lie from that of the exact scores.

Each step is one bin. The bounds hold whatever the order of the rows within each bin.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from polars_metrics._families.ranking.steps import Steps

Formula: TypeAlias = Callable[[Steps], pl.Expr]


def _unordered(s: Steps, amount: pl.Expr) -> pl.Expr:
    """The part of a bin's amount whose place within the bin is unknown."""
    return pl.when(s.is_tied).then(0.0).otherwise(amount)


def auc_error(s: Steps, formula: Formula) -> pl.Expr:
    """A pair within one bin counts as half right, and is truly right, wrong or tied."""
    return (s.mass * _unordered(s, s.fp - s.fp_above)).sum() / (s.positives * s.negatives) / 2


def gini_error(s: Steps, formula: Formula) -> pl.Expr:
    return 2 * auc_error(s, formula)


def average_precision_error(s: Steps, formula: Formula) -> pl.Expr:
    """At best a bin's positive rows tie ahead of its negative ones. At worst they follow singly."""
    best = (s.mass * s.tp / (s.tp + s.fp - _unordered(s, s.fp - s.fp_above))).fill_nan(0.0)
    # The integral of the precision over the bin's positive rows, which is below any sum over them.
    worst = s.mass - (s.fp * (s.mass / (s.tp_above + s.fp)).log1p()).fill_nan(0.0)
    worst = pl.when(s.is_tied | (s.mass == 0)).then(best).otherwise(worst)
    value = formula(s)
    return pl.max_horizontal(best.sum() / s.positives - value, value - worst.sum() / s.positives)


def ks_error(s: Steps, formula: Formula) -> pl.Expr:
    """The bins' edges are real thresholds, so the exact distance can only be larger."""
    positives, negatives = s.tp + s.fn, s.fp + s.tn
    ahead = s.tp / positives - (s.fp - _unordered(s, s.fp - s.fp_above)) / negatives
    behind = s.fp / negatives - (s.tp - _unordered(s, s.mass)) / positives
    return pl.max_horizontal(ahead.max(), behind.max()) - formula(s)


def order_error(s: Steps, formula: Formula) -> pl.Expr:
    """For a metric that is highest when a bin's positive rows come first, and lowest when last."""
    tied = pl.when(s.is_tied)
    passed = _unordered(s, s.fp - s.fp_above)
    first = replace(s, fp=tied.then(s.fp).otherwise(s.fp_above), tn=s.tn + passed)
    last = replace(s, fp_above=tied.then(s.fp_above).otherwise(s.fp))
    return pl.max_horizontal(formula(first) - formula(s), formula(s) - formula(last))
