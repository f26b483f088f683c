"""Rules such as `recall>=0.9`, and the rows that break them.

A row also breaks a rule if its value is undefined, or is approximate and may lie beyond the limit.
"""

import math
import re
from typing import Any, NamedTuple

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._engine.result import Result
from polars_metrics._gates.failure import Row

ROUNDING = 1e-12
"""A value this close to a limit is on it. The mean of 0.85 and 0.95 is 0.9, but not as a float."""
LEAST, MOST, UNDEFINED = "\1least", "\1most", "\1undefined"
_COMPARISONS = (">=", "<=", "==", ">", "<")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COLUMN = r"[\w.]+(?:(?<=\d[eE])-\w+)?"  # A metric's name may hold a number such as 1e-05.
_RULE = re.compile(rf"\s*({_COLUMN})\s*({'|'.join(_COMPARISONS)})\s*({_NUMBER})\s*")
_SIDES = ("baseline_value", "candidate_value", "value", "reference_value")


class Rule(NamedTuple):
    column: str
    comparison: str
    limit: float
    text: str

    def holds(self, value: Any) -> Any:
        """For a number, a Series or an expression."""
        slack = abs(self.limit) * ROUNDING
        low, high = self.limit - slack, self.limit + slack
        return {
            ">=": value >= low,
            "<=": value <= high,
            "==": (value >= low) & (value <= high),
            ">": value > high,
            "<": value < low,
        }[self.comparison]

    def digits(self, value: float) -> str:
        """Four digits, or as many as it takes to show on which side of the limit the value lies."""
        if isinstance(value, int):
            return str(value)
        texts = (f"{value:.{digits}g}" for digits in range(4, 18))
        return next(text for text in texts if self.holds(float(text)) == self.holds(value))


def parse_rule(text: object) -> Rule:
    if not isinstance(text, str):
        raise OptionError(f"a rule is text, such as 'recall>=0.9', not {type(text).__name__}.")
    if rule := _RULE.fullmatch(text):
        return Rule(rule[1], rule[2], float(rule[3]), text.strip())
    raise OptionError(
        f"{text!r} is no rule. Write a column, one of {' '.join(_COMPARISONS)} and a number, "
        "in quotes: 'recall>=0.9'."
    )


def breaking(rule: Rule, rows: pl.DataFrame, result: Result) -> pl.DataFrame:
    """Those of the rows that break the rule, with the columns that `why_broken` reads."""
    # With no rows to count, that there are no errors shows nothing.
    empty = [pl.col(name).eq_missing(0) for name in ("n", "n_reference") if name in rows.columns]
    undefined = pl.any_horizontal(pl.col(rule.column).is_null(), *empty)
    least, most = _exact_range(rule.column, rows.columns, result)
    rows = rows.with_columns(undefined.alias(UNDEFINED), least.alias(LEAST), most.alias(MOST))
    holds = pl.all_horizontal(rule.holds(pl.col(name)) for name in (rule.column, LEAST, MOST))
    return rows.filter(pl.col(UNDEFINED) | ~holds.fill_null(False))


def why_broken(rule: Rule, row: Row) -> str:
    if row[UNDEFINED]:
        return f"{rule.column} is undefined, which fails {rule.text}"
    shown = f"{rule.column} is {rule.digits(row[rule.column])}"
    if not rule.holds(row[rule.column]):
        return f"{shown}, which fails {rule.text}"
    if row[LEAST] is None or row[MOST] is None:
        return f"{shown} with an unknown error, which fails {rule.text}"
    end = row[MOST] if rule.holds(row[LEAST]) else row[LEAST]
    return (
        f"{shown} in bins, but may be {rule.digits(end)}, which fails {rule.text}. "
        "Use more bins, or exact scores"
    )


def _exact_range(column: str, columns: list[str], result: Result) -> tuple[pl.Expr, pl.Expr]:
    """Where the exact value of a binned one lies. Intervals already allow for the bins."""
    value = pl.col(column)
    if f"{column}_max_error" in columns:
        error, metric = pl.col(f"{column}_max_error"), result.metric(column)
        low, high = metric.range if metric else (None, None)
        return (value - error).clip(low, high), (value + error).clip(low, high)
    if not {"metric", "max_error"} <= set(columns):
        return value, value

    error = pl.col("max_error")
    floor = result.of_each_metric(lambda m: float(m.range[0]), pl.Float64).fill_null(-math.inf)
    ceiling = result.of_each_metric(lambda m: float(m.range[1]), pl.Float64).fill_null(math.inf)
    if column in _SIDES:
        least, most = (value - error).clip(floor, ceiling), (value + error).clip(floor, ceiling)
    elif column == "difference":
        least, most = value - error, value + error
    elif column == "ratio":
        result.require(("value", "reference_value"), "a rule on a binned ratio")
        least, most = _ratio_range(error, is_signed=floor < 0)
    elif column in ("p_value", "p_adjusted"):
        least, most = pl.lit(0.0), value  # It is the largest p-value that the bins allow.
    else:
        return value, value
    binned = pl.when(error == 0).then(value).when(error > 0)
    return binned.then(least), binned.then(most)


def _ratio_range(error: pl.Expr, is_signed: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """`error` bounds the two sides' errors together. The worst is for one side to have it all."""
    a, b = pl.col("value"), pl.col("reference_value")
    may_be_zero = b.abs() <= error
    ends = [(a - error) / b, (a + error) / b, a / (b + error)]
    ends.append(pl.when(may_be_zero).then(math.inf).otherwise(a / (b - error)))
    least = pl.min_horizontal(ends)
    least = pl.when(~is_signed).then(least.clip(0)).when(~may_be_zero).then(least)
    return least.otherwise(-math.inf), pl.max_horizontal(ends)
