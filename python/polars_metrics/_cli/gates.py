"""Applies the gates that a command's flags ask for."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_metrics._cli.inputs import Input
from polars_metrics._core.errors import OptionError
from polars_metrics._gates.rules import Rule
from polars_metrics._gates.verdict import Gates, Verdict


def refuse_idle_flags(args: Namespace) -> None:
    for flag, value in (("--allow-missing", args.allow_missing), ("--min-rows", args.gated_rows)):
        if value is not None and not (args.require or args.fail_if_worse):
            raise OptionError(f"{flag} loosens --require or --fail-if-worse. Add one, or drop it.")


def gates_of(args: Namespace, rules: Sequence[Rule], options: dict[str, Any]) -> Gates:
    worse_at = options.get("interval", 0.95) if args.fail_if_worse else None
    return Gates(rules, args.allow_missing or 0, args.gated_rows or 0, worse_at)


def input_failures(args: Namespace, data: Input, doubts: Sequence[str]) -> list[str]:
    """Why the input fails as a whole. `doubts` count only against a rule."""
    found, has_rules = [], args.require or args.fail_if_worse
    if args.fail_if_missing and data.missing:
        found.append(f"{data.missing:,} of {data.size:,} rows have a missing value")
    if has_rules or args.fail_if_missing:
        found += [f"the partition {folder} has no rows" for folder in data.empty_partitions]
    return [*found, *doubts] if has_rules else found


def with_passed(result: pl.DataFrame, verdict: Verdict) -> pl.DataFrame:
    """Under a rule, whether each row passed: null where its group is too small to be gated."""
    name = "gate_passed" if "passed" in result.columns else "passed"
    return result.with_columns(pl.Series(name, verdict.rows, pl.Boolean))


def ungated_note(verdict: Verdict, gates: Gates) -> str | None:
    if not (skipped := verdict.rows.count(None)):
        return None
    return (
        f"{skipped:,} of the result's {len(verdict.rows):,} rows are not gated, because their "
        f"groups are smaller than --min-rows {gates.min_rows}."
    )
