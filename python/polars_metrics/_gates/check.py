"""`pm.check`: the command line's gates, for a pipeline in Python."""

from collections.abc import Iterable
from itertools import takewhile

import polars as pl

from polars_metrics._core.checks import collect
from polars_metrics._core.errors import GateError, OptionError
from polars_metrics._core.options import Options, number, whole
from polars_metrics._core.wording import advice
from polars_metrics._gates.rules import parse_rule
from polars_metrics._gates.verdict import Gates, Verdict
from polars_metrics._metrics.names import resolve
from polars_metrics._metrics.signatures import IntoMetric
from polars_metrics._verbs.row_counts import sizes_beside

_MOST_LISTED = 10


def check(
    result: pl.DataFrame | pl.LazyFrame,
    *rules: str,
    allow_missing: float = 0,
    min_rows: int = 0,
    fail_if_worse: bool = False,
    interval: float = 0.95,
    metrics: Iterable[IntoMetric] = (),
) -> pl.DataFrame:
    """Return a verb's result if every row meets every rule, and otherwise raise `pm.GateError`.

    A row also fails if its value is undefined, if bins leave it in doubt, or if its group has
    missing rows. A lazy result is collected. The error's `failures` is a table of the failing
    rows' keys, with `rule`, `value` and `reason`.

    Parameters
    ----------
    result
        What `evaluate`, `per_class`, `compare` or `disparity` returned.
    rules
        Each is a column, one of `>= <= > < ==`, and a number, such as `"recall_low>=0.9"`.
    allow_missing
        The share of a group's rows that may be missing or unpaired.
    min_rows
        Groups with fewer rows are not judged. If no group is left, the check fails.
    fail_if_worse
        For `compare`: fail where a candidate is significantly worse, or cannot be tested.
    interval
        The confidence level for `fail_if_worse`.
    metrics
        Your own metrics in the result, whose direction `fail_if_worse` must know.

    Examples
    --------
    >>> df = pl.DataFrame({"g": ["a", "a", "b"], "y": [1, 1, 1], "p": [1, 0, 1]})
    >>> result = pm.evaluate(df, "y", "p", by="g", metrics=["recall"])
    >>> pm.check(result, "recall>=0.5").height
    2
    >>> try:
    ...     pm.check(result, "recall>=0.9")
    ... except pm.GateError as error:
    ...     print(error.failures.select("g", "rule", "value").rows())
    [('a', 'recall>=0.9', 0.5)]
    """
    gates = gates_of(rules, allow_missing, min_rows, interval if fail_if_worse else None)
    if not gates or not isinstance(result, pl.DataFrame | pl.LazyFrame):
        raise OptionError(
            "check needs a verb's result, and then one or more rules"
            + advice(", or fail_if_worse=True.", ".")
        )
    sizes = sizes_beside(result)
    table = collect(result) if isinstance(result, pl.LazyFrame) else result
    keys = keys_of(table)
    verdict = gates.judge(table, keys, [resolve(metric) for metric in metrics], sizes)
    if verdict.passed:
        return table
    raise gate_error(verdict, table, keys)


def gates_of(
    rules: Iterable[str], allow_missing: float, min_rows: int, worse_at: float | None
) -> Gates:
    """From a Python caller's arguments."""
    for rule in (rules := list(rules)):
        if not isinstance(rule, str):
            raise OptionError(f"a rule is text, such as 'recall>=0.9', not {type(rule).__name__}.")
    return Gates(
        [parse_rule(rule) for rule in rules],
        number("allow_missing", allow_missing, 0, 1),
        whole("min_rows", min_rows),
        Options.of(interval=worse_at).interval,
    )


def keys_of(result: pl.DataFrame) -> list[str]:
    """The columns that name a row: those before the first count or value."""
    first = "support" if {"label", "support"} <= set(result.columns) else "n"
    if first in result.columns:
        keys = result.columns[: result.columns.index(first)]
    else:
        keys = list(takewhile(lambda name: not result[name].dtype.is_numeric(), result.columns))
    return [key for key in keys if key != "conditions"]


def gate_error(verdict: Verdict, result: pl.DataFrame, keys: list[str]) -> GateError:
    places = pl.Series([failure.row for failure in verdict.failures], dtype=pl.UInt32)
    facts = pl.DataFrame(
        [(failure.rule, failure.value, failure.reason) for failure in verdict.failures],
        {"rule": pl.String, "value": pl.Float64, "reason": pl.String},
        orient="row",
    )
    named = [result[key].gather(places).alias(key + "_key" * (key in facts)) for key in keys]
    messages = verdict.messages
    lines = [
        *messages[:_MOST_LISTED],
        *[f"and {len(messages) - _MOST_LISTED:,} more"] * (len(messages) > _MOST_LISTED),
    ]
    return GateError("the gate failed:\n- " + "\n- ".join(lines), pl.DataFrame([*named, *facts]))
