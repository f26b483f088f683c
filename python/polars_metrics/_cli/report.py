"""The command `report`: it runs as `evaluate` or `compare` does, and writes a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polars_metrics._cli import gates
from polars_metrics._cli.command import Command
from polars_metrics._cli.inputs import Input
from polars_metrics._cli.terminal import Terminal
from polars_metrics._files.table import column
from polars_metrics._gates.rules import Rule
from polars_metrics._report.report import Report


def report_of(
    command: Command,
    data: Input,
    options: dict[str, Any],
    rules: Sequence[Rule],
    doubts: Sequence[str],
    terminal: Terminal,
) -> Report:
    from polars_metrics._report.page import build

    page = build(
        data.rows,
        options,
        gates.gates_of(command, rules),
        features=[column(name) for name in command.given("features")],
        title=command.title,
        has_defaults=not command.given("metrics")
        and (bool(command.define) or "metrics" not in options),
        runner=data.run,
        origin=_origin(command, data),
        notes=terminal.notes,
        other_gates=["no row has a missing value"] * command.fail_if_missing,
        input_failures=gates.input_failures(command, data, doubts),
    )
    for note in page.verdict.notes if page.verdict else ():
        terminal.note(note)
    return page


def failure_page(command: Command, reason: str) -> bytes:
    from polars_metrics._report import page

    return page.failure_page(command.title, [reason]).encode()


def _origin(command: Command, data: Input) -> list[str]:
    """What a report was made from, with its files by name alone."""
    names = list(dict.fromkeys(Path(file.name).name for file in data.files))[:3]
    more = len(data.files) - len(names)
    said = [f"From {', '.join(names)}" + f" and {more:,} more" * bool(more) + "."]
    said += [f"Only rows where {sql}." for sql in command.where]
    return said + [f"{name} is {sql}." for name, sql in command.define]
