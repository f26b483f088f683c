"""Metrics that exist for two classes only."""

import math

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Options, Threshold, Unanswered, number
from polars_metrics._counts.classes import Counts
from polars_metrics._expressions.build import metric_expression
from polars_metrics._expressions.declare import label_metric
from polars_metrics._expressions.docstrings import documented
from polars_metrics._formulas.registry import Metric, Parameter, Request, register

__all__ = [
    "cost",
    "diagnostic_odds_ratio",
    "negative_likelihood_ratio",
    "positive_likelihood_ratio",
    "prevalence",
    "selection_rate",
]


@label_metric(
    "binary",
    definition="(tp + fn) / n",
    undefined="there are no rows",
    higher_is_better=None,
    interval="wilson",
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


@label_metric(
    "binary",
    definition="(tp + fp) / n",
    undefined="there are no rows",
    higher_is_better=None,
    interval="wilson",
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


@label_metric(
    "binary",
    definition="recall / fpr",
    undefined="fp is 0, or no row is truly positive",
    range=(0, math.inf),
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


@label_metric(
    "binary",
    definition="fnr / specificity",
    undefined="tn is 0, or no row is truly positive",
    range=(0, math.inf),
    higher_is_better=False,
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


@label_metric(
    "binary", definition="(tp * tn) / (fp * fn)", undefined="fp or fn is 0", range=(0, math.inf)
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


def _cost(c: Counts, fp_cost: float, fn_cost: float) -> pl.Expr:
    return (fp_cost * c.fp + fn_cost * c.fn) / c.total


_COST = register(
    Metric(
        "cost",
        "binary",
        _cost,
        definition="(fp_cost * fp + fn_cost * fn) / n",
        undefined="there are no rows",
        range=(0, math.inf),
        higher_is_better=False,
        parameters=(Parameter("fp_cost", number), Parameter("fn_cost", number)),
    )
)


@documented(_COST)
def cost(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    fp_cost: float,
    fn_cost: float,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    weight: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
) -> pl.Expr:
    """The mean cost of a row, given what a false alarm and a miss cost.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0, 0, 0, 0], "p": [1, 0, 0, 1, 0, 0, 0]})
    >>> round(df.select(pm.cost("y", "p", fp_cost=1, fn_cost=10)).item(), 3)
    3.0
    """
    request = Request.of(_COST, fp_cost=fp_cost, fn_cost=fn_cost)
    options = Options.of(
        positive=positive, threshold=threshold, weight=weight, unanswered=unanswered
    )
    return metric_expression(request, truth, predicted, options)
