"""Metrics that exist for two classes only."""

import math

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.prices import price
from polars_metrics._metrics.declare import metric

__all__ = [
    "cost",
    "diagnostic_odds_ratio",
    "negative_likelihood_ratio",
    "positive_likelihood_ratio",
    "prevalence",
    "selection_rate",
]


@metric(
    of="two classes",
    range=(0, 1),
    definition="(tp + fn) / n",
    interval="proportion",
    mcnemar=True,
    reads="truth",
)
def prevalence(c: Counts) -> pl.Expr:
    """The share of rows that are truly positive. A row needs no prediction to count.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.prevalence("y", "p")).item(), 3)
    0.429
    """
    return (c.tp + c.fn) / c.total


@metric(
    of="two classes",
    range=(0, 1),
    definition="(tp + fp) / n",
    interval="proportion",
    mcnemar=True,
    reads="predicted",
)
def selection_rate(c: Counts) -> pl.Expr:
    """The share of rows that are predicted positive. A row needs no truth to count.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.selection_rate("y", "p")).item(), 3)
    0.286
    """
    return (c.tp + c.fp) / c.total


@metric(
    of="two classes",
    better="higher",
    definition="recall / fpr",
    undefined="fp is 0, or no row is truly positive",
    range=(0, math.inf),
    interval=None,
)
def positive_likelihood_ratio(c: Counts) -> pl.Expr:
    """How much a positive prediction multiplies the odds of a positive row.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.positive_likelihood_ratio("y", "p")).item(), 3)
    1.333
    """
    return (c.tp / (c.tp + c.fn)) / (c.fp / (c.fp + c.tn))


@metric(
    of="two classes",
    better="lower",
    definition="fnr / specificity",
    undefined="tn is 0, or no row is truly positive",
    range=(0, math.inf),
    interval=None,
)
def negative_likelihood_ratio(c: Counts) -> pl.Expr:
    """How much a negative prediction multiplies the odds of a positive row.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.negative_likelihood_ratio("y", "p")).item(), 3)
    0.889
    """
    return (c.fn / (c.tp + c.fn)) / (c.tn / (c.fp + c.tn))


@metric(
    of="two classes",
    better="higher",
    definition="(tp * tn) / (fp * fn)",
    undefined="fp or fn is 0",
    range=(0, math.inf),
    interval=None,
)
def diagnostic_odds_ratio(c: Counts) -> pl.Expr:
    """The odds of a positive prediction for positive rows, over those for negative rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.diagnostic_odds_ratio("y", "p")).item(), 3)
    1.5
    """
    return (c.tp / c.fn) * (c.tn / c.fp)


@metric(
    of="two classes",
    better="lower",
    range=(0, math.inf),
    definition="(fp_cost * fp + fn_cost * fn) / n",
    validators={"fp_cost": price, "fn_cost": price},
)
def cost(c: Counts, *, fp_cost: float | IntoColumn, fn_cost: float | IntoColumn) -> pl.Expr:
    """The mean cost of a row, given what a false alarm and a miss cost.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.cost("y", "p", fp_cost=1, fn_cost=10)).item(), 3)
    3.0
    """
    return (c.fp * fp_cost + c.fn * fn_cost) / c.total
