"""Puts a report together. `pm.report` and the command `report` both come here."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_metrics._gates.verdict import Gates
from polars_metrics._report import markup, summary
from polars_metrics._report.findings import Findings
from polars_metrics._report.finished import Report
from polars_metrics._report.sections import sections
from polars_metrics._report.study import Run, Study
from polars_metrics._report.words import clipped, count_of, label, listing


def build(
    rows: Any,
    options: Mapping[str, Any],
    gates: Gates,
    *,
    features: Sequence[pl.Expr],
    title: str,
    has_defaults: bool,
    runner: Run | None = None,
    origin: Sequence[str] = (),
    notes: Sequence[str] = (),
    other_gates: Sequence[str] = (),
    input_failures: Sequence[str] = (),
) -> Report:
    """The first arguments are those of `Study`. The last four are what only the command knows.

    `origin` says where the rows are from, and `other_gates` what it requires of the input as a
    whole. `input_failures` says how the input fails those or any other gate.
    """
    study = Study(rows, options, features, gates, has_defaults, runner)
    found = Findings(study, study.verdict.also(input_failures) if gates or other_gates else None)
    body = markup.joined(
        [
            markup.tag("h1", title),
            markup.remark(*origin, *_about(study)),
            summary.summary(found, other_gates, notes),
            sections(found),
        ]
    )
    return Report(
        title=title,
        verdict=found.verdict,
        groups=study.groups,
        comparison=study.table if study.is_comparison else None,
        weak_spots=found.weak_spots.table(),
        _body=body,
    )


def failure_page(title: str, reasons: Sequence[str]) -> str:
    """For an input that fails its gates before there is anything to show."""
    body = markup.joined([markup.tag("h1", title), summary.failed(reasons)])
    return markup.document(title, body)


def _about(study: Study) -> list[str]:
    """What was evaluated, and how."""

    def text(value: object) -> str:
        if isinstance(value, list | tuple):
            return listing([text(each) for each in value])
        if isinstance(value, pl.Expr):
            return clipped(value.meta.output_name() if value.meta.is_column() else str(value))
        return label(value)

    roles = {"truth": "Truth column", "predicted": "Prediction column", "score": "Score column"}
    roles |= {"positive": "Positive class", "threshold": "Threshold", "weight": "Weight"}
    roles |= {"per": "Mean over", "cluster": "Clusters", "bins": "Bins", "count": "Count"}
    given = {**study.options}
    given |= {
        role: names for role in ("predicted", "score") if (names := study.model_columns(role))
    }
    said = [f"{word}: {text(given[role])}." for role, word in roles.items() if role in given]
    if study.options.get("unanswered") == "wrong":
        said.append("A row with no prediction counts as wrong.")
    if not study.keys:
        said.insert(0, f"{count_of(study.table['n'].item(), study.unit)}.")
    elif study.is_comparison and study.keys == ["model"] and study.table["n"].n_unique() == 1:
        said.insert(0, f"Compared on {count_of(study.table['n'][0], study.unit)}.")
    return said
