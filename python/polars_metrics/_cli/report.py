"""The command `report`: it runs as `evaluate` or `compare` does, and writes a page."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polars_metrics._cli import gates
from polars_metrics._cli.inputs import Input
from polars_metrics._cli.terminal import Terminal
from polars_metrics._files.table import column
from polars_metrics._gates.rules import Rule
from polars_metrics._report.report import Report, refuse_idle


def as_its_verb(args: Namespace) -> None:
    """From here on the flags are read as that command reads them, so the verdict is the same."""
    flags = vars(args) | {"fail_if_worse": args.fail_if_worse or None}
    refuse_idle(flags | {"on": None} if args.truth_from else flags)
    args.command = "evaluate" if args.baseline is None else "compare"


def report_of(
    args: Namespace,
    data: Input,
    options: dict[str, Any],
    rules: Sequence[Rule],
    doubts: Sequence[str],
    terminal: Terminal,
) -> Report:
    from polars_metrics._report.page import Setting, build
    from polars_metrics._report.study import Study

    study = Study(
        data.rows,
        options,
        [column(name) for name in args.features or ()],
        gates.gates_of(args, rules, options),
        has_defaults=not args.metrics and (bool(args.define) or "metrics" not in options),
        runner=data.run,
    )
    setting = Setting(
        args.title,
        _origin(args, data),
        terminal.notes,
        ["no row has a missing value"] * args.fail_if_missing,
        gates.input_failures(args, data, doubts),
    )
    page = build(study, setting)
    if page.verdict and (note := gates.ungated_note(page.verdict, study.gates)):
        terminal.note(note)
    return page


def failure_page(args: Namespace, reason: str) -> bytes:
    from polars_metrics._report import page

    return page.failure_page(args.title, [reason]).encode()


def _origin(args: Namespace, data: Input) -> list[str]:
    """What a report was made from, with its files by name alone."""
    names = list(dict.fromkeys(Path(file.name).name for file in data.files))[:3]
    more = len(data.files) - len(names)
    said = [f"From {', '.join(names)}" + f" and {more:,} more" * bool(more) + "."]
    said += [f"Only rows where {sql}." for sql in args.where]
    return said + [f"{name} is {sql}." for name, sql in args.define]
