"""In sentences: what a gate required, and what its verdict does not show."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._gates.rules import Rule
from polars_metrics._report.findings import Findings
from polars_metrics._report.study import Study
from polars_metrics._report.words import (
    count_of,
    listing,
    percent,
)

_LARGE_LOSS = 0.1
_COMPARISONS = {">=": "at least", "<=": "at most", ">": "above", "<": "below", "==": "exactly"}


def requirements(study: Study, others: Sequence[str]) -> str:
    """`others` are gates on the input as a whole."""
    gates, scope = study.gates, ""
    if study.is_comparison:
        scope = " in every comparison"
    elif study.keys:
        scope = " in every group"
    asked = [f"{_rule(study, rule)}{scope} ({rule.text})" for rule in gates.rules]
    asked += ["no metric is significantly worse than the baseline's"] * (gates.worse_at is not None)
    if gates.allow_missing:
        asked.append(f"at most {percent(gates.allow_missing)} of a group's rows are missing")
    return f"Required: {'; '.join([*asked, *others])}."


def _rule(study: Study, rule: Rule) -> str:
    stem, _, end = rule.column.rpartition("_")
    subject = {"candidate_value": "the candidate's value", "difference": "the difference"}.get(
        rule.column, rule.column
    )
    if end in ("low", "high"):
        of = "the difference" if study.is_comparison else stem
        subject = f"the {end} end of the {study.level * 100:g}% interval of {of}"
    return f"{subject} is {_COMPARISONS[rule.comparison]} {rule.limit:g}"


def gate_caveats(found: Findings) -> str:
    """What a gate did not judge, lest its verdict be taken for more than it is."""
    assert found.verdict is not None
    study, rows, said = found.study, found.verdict.rows, []
    if skipped := rows.count(None):
        what = count_of(skipped, "comparison" if study.is_comparison else "group")
        said.append(f"Not gated, for having under {study.gates.min_rows:,} {study.unit}s: {what}.")
    is_worse = any(change.outcome == "worse" for change in found.changes)
    if found.verdict.passed and (is_worse or found.weak_spots.significant):
        what = "a metric is significantly worse" if is_worse else "there is a weak spot"
        said.append(f"Even so, {what}: see below.")
    elif found.verdict.passed and (close := _close_calls(found)):
        said.append(
            f"It is a close call: the interval of {listing(close)} reaches past the limit, so new "
            "data may fail."
        )
    if found.verdict.passed and not is_worse and (doubtful := _apparent_losses(found)):
        said.append(f"But {listing(doubtful)} may be much worse: the data is too thin to tell.")
    return " ".join(said)


def _apparent_losses(found: Findings) -> list[str]:
    """The metrics that lost over a tenth of the baseline's value, though not significantly."""
    names = []
    for change in found.changes:
        row, metric = change.row, found.study.metrics[change.row["metric"]]
        if change.outcome == "not distinguishable" and metric.better and found.passed(change.place):
            loss = -row["difference"] if metric.higher_is_better else row["difference"]
            names += [metric.name] * (loss > _LARGE_LOSS * abs(row["baseline_value"]))
    return list(dict.fromkeys(names))


def _close_calls(found: Findings) -> list[str]:
    """The gated values that met a rule, although an end of their interval does not."""
    study, close = found.study, []
    gated = study.table.filter(
        pl.Series([found.passed(n) for n in range(len(study.table))], dtype=pl.Boolean)
    )
    for rule in study.gates.rules:
        stem = "ci" if rule.column == "difference" else rule.column
        ends = [gated[name] for end in ("low", "high") if (name := f"{stem}_{end}") in gated]
        if rule.comparison != "==" and not all(rule.holds(v) for e in ends for v in e.drop_nulls()):
            close.append(rule.column)
    return list(dict.fromkeys(close))
