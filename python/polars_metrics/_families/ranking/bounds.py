"""How far a ranking metric of binned scores can lie from that of the exact scores.

Each step is one bin. The bounds hold whatever the order of the rows within each bin.
"""

import polars as pl

from polars_metrics._families.ranking.steps import Steps


def _unordered(s: Steps, amount: pl.Expr) -> pl.Expr:
    """The part of a bin's amount whose place within the bin is unknown."""
    return pl.when(s.is_tied).then(0.0).otherwise(amount)


def auc_error(s: Steps, value: pl.Expr) -> pl.Expr:
    """A pair within one bin counts as half right, and is truly right, wrong or tied."""
    return (s.mass * _unordered(s, s.fp - s.fp_above)).sum() / (s.positives * s.negatives) / 2


def average_precision_error(s: Steps, value: pl.Expr) -> pl.Expr:
    """At best a bin's positive rows tie ahead of its negative ones. At worst they follow singly."""
    best = (s.mass * s.tp / (s.tp + s.fp - _unordered(s, s.fp - s.fp_above))).fill_nan(0.0)
    # The integral of the precision over the bin's positive rows, which is below any sum over them.
    worst = s.mass - (s.fp * (s.mass / (s.tp_above + s.fp)).log1p()).fill_nan(0.0)
    worst = pl.when(s.is_tied).then(best).otherwise(worst)
    return pl.max_horizontal(best.sum() / s.positives - value, value - worst.sum() / s.positives)


def ks_error(s: Steps, value: pl.Expr) -> pl.Expr:
    """The bins' edges are real thresholds, so the exact distance can only be larger."""
    positives, negatives = s.tp + s.fn, s.fp + s.tn
    ahead = s.tp / positives - (s.fp - _unordered(s, s.fp - s.fp_above)) / negatives
    behind = s.fp / negatives - (s.tp - _unordered(s, s.mass)) / positives
    return pl.max_horizontal(ahead.max(), behind.max()) - value
