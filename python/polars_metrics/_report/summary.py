"""The first screen: the verdict, the findings and the headline metrics."""

from collections.abc import Sequence

from polars_metrics._core.wording import option
from polars_metrics._report import sentences
from polars_metrics._report.findings import Findings
from polars_metrics._report.gate_terms import gate_caveats, requirements
from polars_metrics._report.headlines import headline
from polars_metrics._report.markup import Html, bullets, folded, joined, remark, tag
from polars_metrics._report.words import clipped, count_of, meaning

_FIRST_FAILURES, _MOST_FAILURES, _MOST_NOTES = 3, 100, 20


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
    said = [*map(_statement, sentences.statements(found)), _notes(notes)]
    return joined([_verdict(found, other_gates), *said, tag("div", *cards, kind="cards")])


def failed(messages: Sequence[str], *more: str) -> Html:
    shown = [f"{clipped(message, 400)}." for message in messages[:_MOST_FAILURES]]
    parts = [tag("h2", "✕ Gate failed"), bullets(shown[:_FIRST_FAILURES])]
    if (hidden := len(messages) - _FIRST_FAILURES) > 0:
        beyond = len(messages) - len(shown)
        rest = [*shown[_FIRST_FAILURES:], *[f"And {beyond:,} that are not listed."] * bool(beyond)]
        parts.append(folded(count_of(hidden, "more failure"), bullets(rest)))
    return tag("div", *parts, *more, kind="verdict bad")


def _verdict(found: Findings, other_gates: Sequence[str]) -> Html:
    study = found.study
    if found.verdict is None:
        flags = option("require") + f" or {option('fail_if_worse')}" * study.is_comparison
        text = f"A verdict needs a gate, a requirement for release. Set one with {flags}."
        return tag("div", tag("h2", "No gate was set"), tag("p", text), kind="verdict ungated")
    required = requirements(study, other_gates)
    terms = tag("p", required, " ", tag("strong", gate_caveats(found)))
    if found.verdict.passed:
        return tag("div", tag("h2", "✓ Gate passed"), terms, kind="verdict good")
    return failed([failure.message for failure in found.failures], terms)


def _statement(statement: sentences.Statement) -> Html:
    points = (
        joined(
            [
                *[tag("span", point.badge, kind=f"badge {point.tone}"), " "] * bool(point.badge),
                point.text,
                " ",
                tag("span", point.evidence, kind="evidence"),
            ]
        )
        for point in statement.points
    )
    lead = statement.lead and tag("p", statement.lead, kind="lead")
    return _finding(statement.topic, lead, bullets(points))


def _notes(notes: Sequence[str]) -> Html:
    said = [remark(clipped(note, 600)) for note in notes[:_MOST_NOTES]]
    if len(said) > 2:
        beyond = len(notes) - len(said)
        rest = [*said[2:], remark(f"And {beyond:,} that are not listed." * bool(beyond))]
        said[2:] = [folded(count_of(len(notes) - 2, "more note"), *rest)]
    return _finding("Notes", *said) if said else Html()


def _finding(topic: str, *parts: str) -> Html:
    return tag("div", tag("h3", topic), tag("div", *parts), kind="finding")
