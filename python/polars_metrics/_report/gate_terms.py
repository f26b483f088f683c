"""In sentences: what a gate required, and what its verdict does not show."""

from collections.abc import Sequence

from polars_metrics._core.wording import advice
from polars_metrics._gates.rules import Rule
from polars_metrics._report.findings import PASSED, Findings
from polars_metrics._report.study import Study
from polars_metrics._report.words import listing

_COMPARISONS = {">=": "at least", "<=": "at most", ">": "above", "<": "below", "==": "exactly"}


def requirements(study: Study, others: Sequence[str]) -> str:
    """`others` are gates on the input as a whole."""
    gates, scope = study.gates, ""
    if study.is_comparison:
        scope = " in every comparison"
    elif study.keys:
        scope = " in every group"
    asked = [f"{_rule(study, rule)}{scope} ({rule.text})" for rule in gates.rules]
    asked += gates.requirements[len(gates.rules) :]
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


def caveat_of_a_pass(found: Findings) -> str:
    """What speaks against a gate that passed, lest its verdict be taken for more than it is."""
    if found.class_losses:
        how = advice('pm.check on compare(breakdown="class")', "compare --breakdown class")
        return f"It does not judge single classes. To gate those, use {how}."
    if found.study.is_comparison and "worse" in found.changes["verdict"]:
        return "Even so, a metric is significantly worse: see below."
    if found.weak_spots.significant:
        return "Even so, there is a weak spot: see below."
    if close := _close_calls(found):
        return (
            f"It is a close call: the interval of {listing(close)} reaches past the limit, so new "
            "data may fail."
        )
    return ""


def _close_calls(found: Findings) -> list[str]:
    """The gated values that met a rule, although an end of their interval does not."""
    gated, close = found.judged.filter(PASSED), []
    for rule in found.study.gates.rules:
        stem = "ci" if rule.column == "difference" else rule.column
        ends = [gated[name] for end in ("low", "high") if (name := f"{stem}_{end}") in gated]
        if rule.comparison != "==" and not all(rule.holds(end).all() for end in ends):
            close.append(rule.column)
    return list(dict.fromkeys(close))
