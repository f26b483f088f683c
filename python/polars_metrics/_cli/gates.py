"""Applies the gates that a command's flags ask for."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._cli.command import Command
from polars_metrics._cli.inputs import Input
from polars_metrics._gates.rules import Rule
from polars_metrics._gates.verdict import Gates, Verdict


def gates_of(command: Command, rules: Sequence[Rule]) -> Gates:
    return Gates(rules, command.allow_missing or 0, command.gated_rows or 0, command.fail_if_worse)


def input_failures(command: Command, data: Input, doubts: Sequence[str]) -> list[str]:
    """Why the input fails as a whole. `doubts` count only against a rule."""
    found, has_rules = [], command.has_rules
    if command.fail_if_missing and data.missing:
        found.append(f"{data.missing:,} of {data.size:,} rows have a missing value")
    if has_rules or command.fail_if_missing:
        found += data.gaps
    return [*found, *doubts] if has_rules else found


def with_passed(result: pl.DataFrame, verdict: Verdict) -> pl.DataFrame:
    """Under a rule, whether each row passed: null where its group is too small to be gated."""
    name = "gate_passed" if "passed" in result.columns else "passed"
    rows = pl.Series(name, verdict.rows, pl.Boolean)
    if any(failure.row is None for failure in verdict.failures):  # It fails as a whole.
        rows = pl.Series(name, [False] * len(rows), pl.Boolean)
    return result.with_columns(rows)
