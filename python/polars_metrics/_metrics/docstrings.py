"""Completes public docstrings from a metric's facts and one description of each argument."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from polars_metrics._families.metric import Metric

F = TypeVar("F", bound=Callable[..., object])

ARGUMENTS = {
    "frame": "The rows, or a tally. A LazyFrame gives a LazyFrame; anything else a DataFrame.",
    "truth": "The true values: a column name or an expression.",
    "predicted": "The predictions: a column name or an expression. In a verb, a list of names or\n"
    "a selector gives a column for each model, and the result a first key `model`.",
    "totals": "Keys of `by` to also leave out, in every combination. In those rows the key is\n"
    "null, and `<key>_total` is true.",
    "window": 'Such as `{"day": "7d"}`: this key of `by` is the last period of a trailing window.\n'
    "The unit is the step: s, m, h, d, w, mo, q, y, or i for integers. Each group has a row for\n"
    "every step, and `n_periods` counts the window's periods that have rows.",
    "per": "Compute each metric for each value of this column, such as a query, and average those.",
    "cluster": "Rows that share this value, such as a user, are not independent. It widens\n"
    "intervals and tests, and adds `n_clusters`.",
    "group": "The column or columns whose values are compared.",
    "reference": "The value of `group` that the others are compared with: by default the one with\n"
    "the most rows. For several columns, or for null, a tuple.",
    "score": "The positive class's score: a column name or an expression. Where many classes are\n"
    "supported, a struct with a field named after each, or an Array or List with `labels=`.",
    "by": "The keys to group by: names or expressions. A null key is a group like any other.",
    "metrics": 'Output names, such as `["recall", "f1_macro", "fbeta_2"]`, or metrics\n'
    "declared with `pm.metric` or `pm.loss`.",
    "positive": "The positive label of two. Not needed for Boolean or 0/1 columns.",
    "threshold": "Reads `predicted` as a score: `score >= threshold` is positive.\n"
    "A number, a column name or an expression. In `evaluate`, `confusion`, `tally` and `compare`,\n"
    "a list of numbers gives the result a last key `threshold`.",
    "average": '"binary" for the positive class alone. Over all classes: "macro", "micro",\n'
    '"weighted" (by support), or the "worst" or "best" defined value.\n'
    'Lists of labels also have "samples", the mean over rows, and `roc_auc` has "ovo",\n'
    "the mean over pairs of classes.",
    "labels": "The classes and their order. It never drops a row.",
    "weight": "A weight for each row, finite and not negative.",
    "count": "How many rows each row stands for. Unlike a weight, it adds to `n` and narrows\n"
    "intervals.",
    "unanswered": 'For a row with a truth and a null prediction: "drop" leaves it out, "error"\n'
    'raises, and "wrong" counts it. To a metric of the positive class it is then the opposite\n'
    "of the truth, and to any other result a miss of its true class.\n"
    "In a ranking, such a row is never retrieved, but counts among the relevant ones.",
    "zero_division": '0.0 or 1.0 fills in undefined ratios. `float("nan")` leaves undefined\n'
    "classes out of averages.",
    "normalize": 'Adds `share`: the cell\'s part of its "truth" class, of its "predicted" class\n'
    'or of "all" rows.',
    "bins": "The number of equal-width bins from 0 to 1. The score must be a probability.\n"
    'For rankings, "logit" has bins of equal width in log-odds, which suit any scores.',
    "strategy": '"uniform" for bins of equal width, or "quantile" for equal numbers of rows.',
    "power": "The Tweedie power: 0 or less, or 1 or more.",
    "interval": "The level of confidence intervals, such as 0.95.",
    "model": "The column that names each row's model.",
    "baseline": "The model, or in `drift` the period, that every other one is compared with.",
    "column": 'Floats are scores, and anything else labels. Of a tally, "score" or "predicted".',
    "period": "The column whose values are compared with the baseline, such as a day.",
    "on": "The columns that identify an example, to pair its rows. Without them the samples\n"
    "are independent, as in an A/B test.",
    "breakdown": '"class" compares each class, and "confusion" each kind of error.',
    "features": "The columns to slice by, each with at most 256 distinct values.",
    "metric": 'A metric of labels or a mean loss, such as "recall", "f1_macro" or "mae".',
    "depth": "The most features that one slice combines.",
    "min_rows": "The fewest rows that a slice may have.",
    "top": "The most slices to list for each group.",
    "k": "How many of the highest scores count. For `precision_at`, `recall_at` and `lift_at`,\n"
    "a number under 1 is a share of the rows.",
    "fpr": "The highest false positive rate that a threshold may have.",
    "precision": "The lowest precision that a threshold may have.",
    "recall": "The lowest recall that a threshold may have.",
    "quantile": "The quantile that is predicted, from 0 to 1.",
    "n_features": "The number of features that the model was fitted on.",
    "min_precision": "Take the most recall at this precision or more.",
    "min_recall": "Take the most precision at this recall or more.",
    "max_fpr": "Take the most recall at this false positive rate or less.",
    "maximize": 'Take the highest value of this metric, such as "f1".',
    "beta": "How many times as much recall matters as precision.",
    "fp_cost": "The cost of one false positive: a number, or a column with each row's own.",
    "fn_cost": "The cost of one false negative, likewise.",
    "weighting": 'None, or "linear" or "quadratic" to penalize by the distance between ordered\n'
    "classes. Their order comes from `labels=` or an Enum.",
}


def documented(metric: Metric | None = None) -> Callable[[F], F]:
    """Insert the formula and the Parameters section before the docstring's examples."""

    def complete(function: F) -> F:
        text, heading, examples = inspect.cleandoc(function.__doc__ or "").partition("Examples\n")
        parts = [text.strip()]
        if metric is not None:
            parts.append(f"Formula: {metric.definition}.\nNull when {metric.undefined}.")
        names = inspect.signature(function).parameters
        entries = (f"{name}\n{ARGUMENTS[name]}".replace("\n", "\n    ") for name in names)
        parts.append("\n".join(["Parameters", "----------", *entries]))
        function.__doc__ = "\n\n".join([*parts, heading + examples]).strip()
        return function

    return complete
