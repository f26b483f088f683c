"""Release gates, as functions of a verb's result. Each yields a message for each failure.

A gate passes only on evidence. It fails on an undefined value, on rows that it could not judge,
and on an approximate value that may lie beyond the limit. `keys` are the columns that name a row.
`used` are the metrics that made the result. Built-in ones may be left out of it.
"""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.text import group_text, label_text
from polars_metrics._core.wording import setting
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
_TOTAL = "(all)"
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


def broken_rules(
    result: pl.DataFrame, rules: Sequence[Rule], keys: Sequence[str], used: Sequence[Metric] = ()
) -> Iterator[str]:
    """The rows that do not meet a rule, or that may not if their value is approximate."""
    result, keys = readable_keys(result, keys)
    numbers = [name for name, dtype in result.schema.items() if dtype.is_numeric()]
    columns = [name for name in numbers if name not in (*keys, "reference")]
    for rule in rules:
        if rule.column not in columns:
            raise OptionError(
                f"the rule {rule.text!r} names no column of the result. "
                f"Use one of {', '.join(columns)}."
            )
        for row in result.iter_rows(named=True):
            if reason := _why_broken(rule, row, columns, used):
                yield f"{_who(row, keys)}: {rule.column} is {reason}"


def _why_broken(rule: Rule, row: Row, columns: Sequence[str], used: Sequence[Metric]) -> str | None:
    value = row[rule.column]
    # With no rows to count, that there are no errors shows nothing.
    if not _is_known(value) or any(row[n] == 0 for n in ("n", "n_reference") if n in columns):
        return f"undefined, which fails {rule.text}"
    if not rule.holds(value):
        return f"{value:.12g}, which fails {rule.text}"
    if (ends := _exact_range(rule.column, row, columns, used)) is None:
        return f"{value:.12g} with an unknown error, which fails {rule.text}"
    for end in ends:
        if not rule.holds(end):
            return (
                f"{value:.12g} in bins, but may be {end:.12g}, which fails {rule.text}. "
                "Use more bins, or exact scores"
            )
    return None


def _exact_range(
    column: str, row: Row, columns: Sequence[str], used: Sequence[Metric]
) -> tuple[float, float] | None:
    """Where the exact value lies, if that is known. Intervals already allow for the bins."""
    value = row[column]
    if f"{column}_max_error" in columns:
        error, metric = row[f"{column}_max_error"], _metric(column, used)
    elif "max_error" not in columns or "metric" not in row or not _is_binned(row, used):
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


def unjudged_rows(result: pl.DataFrame, allow_missing: float, keys: Sequence[str]) -> Iterator[str]:
    """The groups that left out more than this share of their rows.

    It reads `missing_share` where there is one, because `n` may count pairs or units.
    """
    result, keys = readable_keys(result, keys)
    columns = set(result.columns) - set(keys)
    if "missing_share" not in columns and not {"n", "n_missing"} <= columns:
        raise OptionError(
            "the result does not say how many rows are missing, so a gate cannot judge it. "
            "Keep its columns n and n_missing, or missing_share."
        )
    for row in result.iter_rows(named=True):
        if "missing_share" in columns:
            share, what = row["missing_share"], "rows are missing"
            if "n_reference" in columns:
                what = "rows of the group or its reference are missing"
            elif "n_unpaired" in columns:
                what += " or unpaired"
        else:
            rows = row["n"] + row["n_missing"]
            judged = min(row["n"], row["n_scored"] or 0) if "n_scored" in columns else row["n"]
            share = (rows - judged) / max(rows, 1)
            lacking = "score" if judged < row["n"] else "value"
            what = f"rows ({rows - judged:,} of {rows:,}) have a missing {lacking}"
        if not _is_known(share):
            yield f"{_who(row, keys)}: the share of missing rows is undefined"
        elif share > allow_missing * (1 + _ROUNDING):
            yield (
                f"{_who(row, keys)}: {share * 100:.6g}% of the {what}, which is more than "
                f"{setting('allow_missing', float(allow_missing))}"
            )


def worse_candidates(
    result: pl.DataFrame, level: float, keys: Sequence[str], used: Sequence[Metric] = ()
) -> Iterator[str]:
    """The rows of `compare` that show a significant loss, or whose bins could hide one."""
    result, keys = readable_keys(result, keys)
    columns = set(result.columns) - set(keys)
    for row in result.iter_rows(named=True):
        metric = _metric(row["metric"], used)
        if metric is None or metric.higher_is_better is None:
            raise OptionError(
                f"a gate cannot tell whether {row['metric']} is worse: neither direction is "
                "better. Drop that metric, or use a rule on the difference."
            )
        who, difference, p = _who(row, keys), row["difference"], row["p_adjusted"]
        p_if_worst = row["p_if_worst"] if "p_if_worst" in columns else 1.0
        if not _is_known(p) or (not _is_known(p_if_worst) and _is_binned(row, used)):
            yield f"{who}: the comparison is undefined"
        elif p < 1 - level and (difference < 0) == metric.higher_is_better:
            yield f"{who}: worse by {abs(difference):.4g}, with p_adjusted {p:.3g}"
        elif _is_known(p_if_worst) and p_if_worst < 1 - level:
            yield (
                f"{who}: the bins are too coarse to rule out a loss. The difference is "
                f"{difference:.4g} give or take {row['max_error']:.4g}, with p_if_worst "
                f"{p_if_worst:.3g}. Use more bins, or exact scores"
            )


def _metric(name: str, used: Sequence[Metric]) -> Metric | None:
    """The metric of exactly this name. A user's `fbeta_cost` is not the built-in `fbeta`."""
    try:
        return next((metric for metric in used if metric.name == name), None) or resolve(name)
    except OptionError:
        return None


def _is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def readable_keys(result: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """The result `with_totals_named` wherever it has the flags of totals, and its other keys."""
    totals = [
        key
        for key in keys
        if result.schema.get(f"{key}_total") == pl.Boolean
        and not result[f"{key}_total"].has_nulls()
        and result[key].filter(result[f"{key}_total"]).is_null().all()
    ]
    result = with_totals_named(result, totals)
    return result, [key for key in keys if key in result.columns]


def with_totals_named(result: pl.DataFrame, totals: Sequence[str]) -> pl.DataFrame:
    """For people to read: these keys as text, which is `(all)` in a total, without their flags."""

    def text(value: object, is_total: bool) -> str | None:
        if is_total:
            return _TOTAL
        if value is None or isinstance(value, str):
            return f'"{value}"' if value == _TOTAL else value
        return label_text(value)

    for key in totals:
        texts = list(map(text, result[key].to_list(), result[f"{key}_total"].to_list()))
        result = result.with_columns(pl.Series(key, texts, pl.String)).drop(f"{key}_total")
    return result


def _who(row: Row, keys: Sequence[str]) -> str:
    return group_text({key: row[key] for key in keys}) or "all rows"
