"""`pm.check`: the command line's gates, for a pipeline in Python."""

import logging
from collections.abc import Iterable, Mapping

import polars as pl

from polars_metrics._core.errors import GateError, OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import option
from polars_metrics._engine.result import Result
from polars_metrics._gates.rules import parse_rule
from polars_metrics._gates.verdict import Gates, Verdict
from polars_metrics._metrics.signatures import IntoMetric

_MOST_LISTED = 10


def check(
    result: pl.DataFrame | pl.LazyFrame,
    *rules: str,
    allow_missing: float = 0,
    min_rows: int = 0,
    fail_if_worse: bool = False,
    margin: float | Mapping[str, float] | None = None,
    interval: float | None = None,
    metrics: Iterable[IntoMetric] = (),
) -> pl.DataFrame:
    """Return a verb's result if every row meets every rule, and otherwise raise `pm.GateError`.

    A row also fails if its value is undefined, if bins leave it in doubt, or if its group has
    missing rows. A lazy result is collected. The error's `failures` is a table of the failing
    rows' keys, with `rule`, `value` and `reason`. A comparison that passes logs how large a loss
    remains possible, at the level INFO of the logger `polars_metrics`.

    Parameters
    ----------
    result
        What `evaluate`, `per_class`, `compare`, `disparity` or `drift` returned. If `disparity`
        was given no reference, a rule must hold with every group as the reference.
    rules
        Each is a column, one of `>= <= > < ==`, and a number, such as `"recall_low>=0.9"`.
    allow_missing
        The largest `missing_share` that passes. `evaluate` gives that if `metrics=` names it.
    min_rows
        Groups with fewer rows are not judged one by one. If no group is left, the check fails.
    fail_if_worse
        For `compare`: fail if a candidate is significantly worse, in a group or in all groups
        together, if it cannot be tested, or if the evidence is too thin.
    margin
        For `compare`: the loss that is acceptable, as a number or as a dict with one for each
        metric. A group fails if it is significantly worse and by more than this, and all groups
        together fail if their interval allows a larger loss. It turns `fail_if_worse` on.
    interval
        The confidence level of the tests of `fail_if_worse`. By default it is the result's own.
    metrics
        Your own metrics in the result, whose direction and range `fail_if_worse` must know.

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
    level = Options.of(interval=interval).interval
    parsed = [parse_rule(rule) for rule in rules]
    gates = Gates(parsed, allow_missing, min_rows, fail_if_worse, margin, level)
    if not gates:
        raise OptionError(
            f"check needs one or more rules, {option('fail_if_worse')} or {option('margin')}."
        )
    table = result.collect() if isinstance(result, pl.LazyFrame) else result
    verdict = gates.judge(Result.of(table, metrics))
    if not verdict.passed:
        raise _error(verdict)
    for note in verdict.notes:
        logging.getLogger("polars_metrics").info("gate passed: %s", note)
    return table


def _error(verdict: Verdict) -> GateError:
    failures, result = verdict.failures, verdict.result
    facts = pl.DataFrame(
        [(failure.rule, failure.value, failure.reason) for failure in failures],
        {"rule": pl.String, "value": pl.Float64, "reason": pl.String},
        orient="row",
    )
    keys = [
        pl.Series(
            f"{key}_key" if key in facts else key,
            [failure.keys.get(key) for failure in failures],
            result.table[key].dtype,
        )
        for key in result.keys
    ]
    lines = verdict.messages
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED:,} more"]
    return GateError("the gate failed:\n- " + "\n- ".join(lines), pl.DataFrame([*keys, *facts]))
