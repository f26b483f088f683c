"""How far a ranking metric of binned scores can lie from that of the exact scores.

Each step is one bin. The bounds hold whatever the order of the rows within each bin.
"""

from collections.abc import Callable

import polars as pl

from polars_metrics._counts.ranking import Steps


def _of_auc(s: Steps, value: pl.Expr) -> pl.Expr:
    """A pair within one bin counts as half right, and is truly right, wrong or tied."""
    return (s.mass * (s.fp - s.fp_above)).sum() / (s.positives * s.negatives) / 2


def _of_average_precision(s: Steps, value: pl.Expr) -> pl.Expr:
    """At best a bin's positive rows tie ahead of its negative ones. At worst they follow singly."""
    best = (s.mass * s.tp / (s.tp + s.fp_above)).fill_nan(0.0)
    # The integral of the precision over the bin's positive rows, which is below any sum over them.
    worst = s.mass - (s.fp * (s.mass / (s.tp_above + s.fp)).log1p()).fill_nan(0.0)
    return pl.max_horizontal(best.sum() / s.positives - value, value - worst.sum() / s.positives)


def _of_ks(s: Steps, value: pl.Expr) -> pl.Expr:
    """The bins' edges are real thresholds, so the exact distance can only be larger."""
    positives, negatives = s.tp + s.fn, s.fp + s.tn
    ahead = s.tp / positives - s.fp_above / negatives
    behind = s.fp / negatives - s.tp_above / positives
    return pl.max_horizontal(ahead.max(), behind.max()) - value


MAX_ERRORS: dict[str, Callable[[Steps, pl.Expr], pl.Expr]] = {
    "roc_auc": _of_auc,
    "average_precision": _of_average_precision,
    "ks": _of_ks,
}
