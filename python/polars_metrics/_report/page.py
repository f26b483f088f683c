"""Puts a report together. `pm.report` and the command `report` both come here."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._report import markup, summary
from polars_metrics._report.findings import Findings
from polars_metrics._report.report import Report
from polars_metrics._report.sections import sections
from polars_metrics._report.study import Study
from polars_metrics._report.words import clipped, count_of, label, listing


@dataclass(frozen=True)
class Setting:
    """What the caller knows, and the tables do not."""

    title: str
    origin: Sequence[str] = ()
    """Sentences on where the rows are from."""
    notes: Sequence[str] = ()
    other_gates: Sequence[str] = ()
    input_failures: Sequence[str] = ()
    """Gates on the input as a whole, and how the input fails them or any other."""


def build(study: Study, setting: Setting) -> Report:
    is_gated = study.gates or setting.other_gates
    found = Findings(study, study.verdict().also(setting.input_failures) if is_gated else None)
    body = markup.joined(
        [
            markup.tag("h1", setting.title),
            markup.remark(*setting.origin, *_about(study)),
            summary.summary(found, setting.other_gates, setting.notes),
            sections(found),
        ]
    )
    return Report(
        title=setting.title,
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
    roles |= {"per": "Mean over", "cluster": "Clusters", "bins": "Bins"}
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
