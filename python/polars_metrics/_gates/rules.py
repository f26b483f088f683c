"""Why one row of a result fails a gate, if it does.

It fails on an undefined value, on rows that could not be judged, and on an approximate value that
may lie beyond the limit. `used` are the metrics that made the result. It may omit built-in ones.
"""

import math
import operator
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

from polars_metrics._core.errors import OptionError
from polars_metrics._core.wording import advice, setting
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._metrics.names import resolve

Row: TypeAlias = dict[str, Any]

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COLUMN = r"[\w.]+(?:(?<=\d[eE])-\w+)?"  # A metric's name may hold a number such as 1e-05.
_RULE = re.compile(rf"\s*({_COLUMN})\s*({'|'.join(_OPERATORS)})\s*({_NUMBER})\s*")
_ROUNDING = 1e-12
_SIDES = ("baseline_value", "candidate_value", "value", "reference_value")


class Rule(NamedTuple):
    column: str
    comparison: str
    limit: float
    text: str

    def holds(self, value: float) -> bool:
        # A mean of 0.85 and 0.95 is 0.9, though its float is just below.
        on_limit = isinstance(value, float) and math.isclose(value, self.limit, rel_tol=_ROUNDING)
        return bool(_OPERATORS[self.comparison](self.limit if on_limit else value, self.limit))


def parse_rule(text: str) -> Rule:
    if rule := _RULE.fullmatch(text):
        return Rule(rule[1], rule[2], float(rule[3]), text.strip())
    raise OptionError(
        f"{text!r} is no rule. Write a column, one of {' '.join(_OPERATORS)} and a number, "
        "in quotes: 'recall>=0.9'."
    )


def why_broken(rule: Rule, row: Row, used: Sequence[Metric]) -> str | None:
    """`row` has no keys."""
    value = row[rule.column]
    # With no rows to count, that there are no errors shows nothing.
    if not _is_known(value) or 0 in (row.get("n"), row.get("n_reference")):
        return f"{rule.column} is undefined, which fails {rule.text}"
    shown = f"{rule.column} is {_digits(value, rule)}"
    if not rule.holds(value):
        return f"{shown}, which fails {rule.text}"
    if (ends := _exact_range(rule.column, row, used)) is None:
        return f"{shown} with an unknown error, which fails {rule.text}"
    for end in ends:
        if not rule.holds(end):
            return (
                f"{shown} in bins, but may be {_digits(end, rule)}, which fails {rule.text}. "
                "Use more bins, or exact scores"
            )
    return None


def _digits(value: float, rule: Rule) -> str:
    """Four digits, or as many as it takes to show on which side of the limit the value lies."""
    if isinstance(value, int):
        return str(value)
    texts = (f"{value:.{digits}g}" for digits in range(4, 18))
    return next(text for text in texts if rule.holds(float(text)) == rule.holds(value))


def _exact_range(column: str, row: Row, used: Sequence[Metric]) -> tuple[float, float] | None:
    """Where the exact value lies, if that is known. Intervals already allow for the bins."""
    value = row[column]
    if f"{column}_max_error" in row:
        error, metric = row[f"{column}_max_error"], _metric(column, used)
    elif "max_error" not in row or "metric" not in row or not _is_binned(row, used):
        return value, value
    elif column == "ratio":
        return _ratio_range(row, _metric(row["metric"], used))
    elif column in _SIDES:
        error, metric = row["max_error"], _metric(row["metric"], used)
    elif column == "difference":
        error, metric = row["max_error"], None
    elif column in ("p_value", "p_adjusted"):
        return 0.0, value  # It is the largest p-value that the bins allow.
    else:
        return value, value
    if not _is_known(error):
        return None
    least, most = metric.range if metric else (-math.inf, math.inf)
    return max(value - error, least), min(value + error, most)


def _ratio_range(row: Row, metric: Metric | None) -> tuple[float, float] | None:
    """`max_error` bounds the two sides' errors together. The worst is for one to have it all."""
    value, reference, error = row.get("value"), row.get("reference_value"), row["max_error"]
    if value is None or reference is None or not _is_known(error):
        return None
    least = 0.0 if metric and metric.range[0] >= 0 else -math.inf
    ends = [(value - error) / reference, (value + error) / reference]
    if abs(reference) > error:
        ends += [value / (reference - error), value / (reference + error)]
    else:  # The exact reference may be 0.
        ends += [value / (reference + error) if least == 0 else -math.inf, math.inf]
    return max(min(ends), least), max(ends)


def _is_binned(row: Row, used: Sequence[Metric]) -> bool:
    """Whether a row of `compare` or `disparity` is approximate. Metrics of labels never are."""
    if (error := row.get("max_error", 0)) is not None:
        return bool(error != 0)
    metric = _metric(row["metric"], used)
    return metric is None or isinstance(metric, RankingMetric)


def counts_missing(columns: Collection[str]) -> bool:
    return "missing_share" in columns or {"n", "n_missing"} <= set(columns)


def rows_in_group(row: Row) -> float:
    """What `n` would be with nothing missing, so that no model can shrink a group by abstaining."""
    if (share := row.get("missing_share")) is not None and share < 1 and row.get("n"):
        return round(float(row["n"] / (1 - share)))
    if "n_reference" in row:
        return math.inf if share == 1 else row["n"]
    return sum(row.get(name) or 0 for name in ("n", "n_missing", "n_unpaired"))


def why_unjudged(row: Row, allow_missing: float) -> str | None:
    """It reads `missing_share` where there is one, because `n` may count pairs or units."""
    if "missing_share" in row:
        share, what = row["missing_share"], "rows are missing"
        if "n_reference" in row:
            what = "rows of the group or its reference are missing"
        elif "n_unpaired" in row:
            what += " or unpaired"
    else:
        rows = row["n"] + row["n_missing"]
        judged = min(row["n"], row["n_scored"] or 0) if "n_scored" in row else row["n"]
        share = (rows - judged) / max(rows, 1)
        lacking = "score" if judged < row["n"] else "value"
        what = f"rows ({rows - judged:,} of {rows:,}) have a missing {lacking}"
    if not _is_known(share):
        return "the share of missing rows is undefined"
    if share <= allow_missing * (1 + _ROUNDING):
        return None
    percent = _digits(share * 100, Rule("", "<=", allow_missing * 100, ""))
    limit = setting("allow_missing", float(allow_missing))
    return f"{percent}% of the {what}, which is more than {limit}"


def why_worse(row: Row, level: float, used: Sequence[Metric]) -> str | None:
    """For a row of `compare` that shows a significant loss, or whose bins could hide one."""
    metric = _metric(row["metric"], used)
    if metric is None or metric.higher_is_better is None:
        raise OptionError(
            f"a gate cannot tell whether {row['metric']} is worse: it knows no better direction. "
            + advice("Pass a metric of your own in metrics=, drop", "Drop")
            + " that metric, or use a rule on the difference."
        )
    difference, p, p_if_worst = row["difference"], row["p_adjusted"], row.get("p_if_worst", 1.0)
    if not _is_known(p) or (not _is_known(p_if_worst) and _is_binned(row, used)):
        return "the comparison is undefined"
    if p < 1 - level and (difference < 0) == metric.higher_is_better:
        return f"worse by {abs(difference):.4g}, with p_adjusted {p:.3g}"
    if _is_known(p_if_worst) and p_if_worst < 1 - level:
        return (
            f"the bins are too coarse to rule out a loss. The difference is {difference:.4g} give "
            f"or take {row['max_error']:.4g}, with p_if_worst {p_if_worst:.3g}. Use more bins, or "
            "exact scores"
        )
    return None


def _metric(name: str, used: Sequence[Metric]) -> Metric | None:
    """The metric of exactly this name. A user's `fbeta_cost` is not the built-in `fbeta`."""
    try:
        return next((metric for metric in used if metric.name == name), None) or resolve(name)
    except OptionError:
        return None


def _is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)
