"""The command `report`. Its page, and so Altair, is imported only when one is made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polars_metrics._cli.command import Command
from polars_metrics._cli.inputs import Input
from polars_metrics._files.parts import column
from polars_metrics._gates.verdict import Gates
from polars_metrics._report.finished import Report


def report_of(
    command: Command,
    data: Input,
    options: dict[str, Any],
    gates: Gates,
    input_failures: Sequence[str],
    notes: Sequence[str],
) -> Report:
    from polars_metrics._report.page import build

    is_chosen = command.given("metrics") or ("metrics" in options and not command.define)
    return build(
        data.rows,
        options,
        gates,
        features=[column(name) for name in command.given("features")],
        title=command.title,
        has_defaults=not is_chosen,
        runner=data.run,
        origin=_origin(command, data),
        notes=notes,
        other_gates=command.input_gates,
        input_failures=input_failures,
    )


def _origin(command: Command, data: Input) -> list[str]:
    """What a report was made from, with its files by name alone."""
    names = list(dict.fromkeys(Path(file.name).name for file in data.files))[:3]
    files = ", ".join(names)
    if more := len(data.files) - len(names):
        files += f" and {more:,} more"
    said = [f"From {files}.", *(f"Only rows where {sql}." for sql in command.where)]
    return said + [f"{name} is {sql}." for name, sql in command.define]
