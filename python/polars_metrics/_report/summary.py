"""The first screen: the verdict, the findings and the headline metrics."""

from collections.abc import Sequence

from polars_metrics._core.wording import option
from polars_metrics._report import sentences
from polars_metrics._report.findings import Findings
from polars_metrics._report.gate_terms import caveat_of_a_pass, requirements
from polars_metrics._report.headlines import headline
from polars_metrics._report.markup import Html, bullets, folded, joined, tag
from polars_metrics._report.words import clipped, count_of, meaning

_FIRST_SHOWN, _MOST_SHOWN = 3, 100


def summary(found: Findings, other_gates: Sequence[str], notes: Sequence[str]) -> Html:
    study = found.study
    cards = []
    for metric in study.headlines:
        figure, evidence = headline(study, metric)
        parts = (
            tag("h3", metric.name),
            tag("p", figure, kind="figure"),
            *(tag("p", line, kind="evidence") for line in evidence.split("\n")),
            tag("p", meaning(metric), kind="meaning"),
        )
        cards.append(tag("div", *parts, kind="card"))
    said = list(map(_statement, sentences.statements(found)))
    if notes:
        said.append(_finding("Notes", _listed(notes, "more note")))
    return joined([_verdict(found, other_gates), *said, tag("div", *cards, kind="cards")])


def failed(messages: Sequence[str], *more: str) -> Html:
    listed = _listed([f"{message}." for message in messages], "more failure")
    return tag("div", tag("h2", "✕ Gate failed"), listed, *more, kind="verdict bad")


def _listed(sentences: Sequence[str], noun: str) -> Html:
    """The first few, and the others folded away."""
    shown = [clipped(sentence, 600) for sentence in sentences[:_MOST_SHOWN]]
    if len(sentences) <= _FIRST_SHOWN:
        return bullets(shown)
    if len(sentences) > _MOST_SHOWN:
        shown.append(f"And {len(sentences) - _MOST_SHOWN:,} that are not listed.")
    rest = folded(count_of(len(sentences) - _FIRST_SHOWN, noun), bullets(shown[_FIRST_SHOWN:]))
    return joined([bullets(shown[:_FIRST_SHOWN]), rest])


def _verdict(found: Findings, other_gates: Sequence[str]) -> Html:
    study, verdict = found.study, found.verdict
    if verdict is None:
        flags = option("require")
        if study.is_comparison:
            flags += f", {option('fail_if_worse')} or {option('margin')}"
        text = f"A verdict needs a gate, a requirement for release. Set one with {flags}."
        return tag("div", tag("h2", "No gate was set"), tag("p", text), kind="verdict ungated")
    required, notes = requirements(study, other_gates), _listed(verdict.notes, "more note")
    if not verdict.passed:
        return failed([failure.message for failure in found.failures], tag("p", required), notes)
    terms = tag("p", required, " ", tag("strong", caveat_of_a_pass(found)))
    if found.class_losses:
        heading = tag("h2", f"Gate passed, but {found.class_losses}")
        return tag("div", heading, terms, notes, kind="verdict ungated")
    return tag("div", tag("h2", "✓ Gate passed"), terms, notes, kind="verdict good")


def _statement(statement: sentences.Statement) -> Html:
    lead = statement.lead and tag("p", statement.lead, kind="lead")
    return _finding(statement.topic, lead, bullets(map(_point, statement.points)))


def _point(point: sentences.Point) -> Html:
    badge = point.badge and tag("span", point.badge, kind=f"badge {point.tone}")
    return joined([badge, " ", point.text, " ", tag("span", point.evidence, kind="evidence")])


def _finding(topic: str, *parts: str) -> Html:
    return tag("div", tag("h3", topic), tag("div", *parts), kind="finding")
