"""Runs a subcommand, and turns whatever happens into a message and an exit code."""

import math
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._cli import output, report
from polars_metrics._cli.arguments import options_of_command, parse
from polars_metrics._cli.calls import check_definitions, verb_options, with_metrics
from polars_metrics._cli.command import Command
from polars_metrics._cli.inputs import CLASS_SCORES, Input, missing_in_words, no_header, read_input
from polars_metrics._cli.markdown import markdown_text
from polars_metrics._cli.signals import finally_or_on_stop
from polars_metrics._cli.tables import TOGETHER, for_people, matrices_text, table_text
from polars_metrics._cli.terminal import Terminal
from polars_metrics._core.errors import DtypeError, FileError, MetricsError, OptionError
from polars_metrics._core.wording import on_command_line
from polars_metrics._engine.result import Result
from polars_metrics._engine.verb import VERBS
from polars_metrics._files.parts import column
from polars_metrics._files.paths import find_files
from polars_metrics._files.scratch import Scratch
from polars_metrics._gates.failure import INPUT
from polars_metrics._gates.verdict import Gates, Verdict
from polars_metrics._report.report import refuse_idle

DONE, GATE_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_NO_ROWS = "the input has no rows"


def main(argv: Sequence[str] | None = None) -> int:
    command, terminal = parse(argv), Terminal()
    try:
        scratch, wording = Scratch(), on_command_line(options_of_command(command.name))
        with finally_or_on_stop(scratch.remove), terminal.progress(), wording:
            content, failures = _run(command, scratch, terminal)
        try:
            if content is not None:
                output.write(content, command.output)
        except BrokenPipeError:  # The reader, such as head, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return INTERRUPTED
    except (MetricsError, ImportError) as error:
        terminal.say("error", str(error).replace(f"column {CLASS_SCORES!r}", CLASS_SCORES))
        return BAD_INPUT
    except (Exception, pl.exceptions.PanicException) as error:
        # Python's own exit code for these is 1, which would read as a failed gate.
        unsaid = "memory ran out." if isinstance(error, MemoryError) else "no cause was stated."
        cause = str(error).partition("\n")[0] or unsaid
        terminal.say("error", f"{', '.join(command.inputs[:3])}: {cause}")
        return BAD_INPUT
    for failure in failures:
        terminal.say("gate failed", failure)
    return GATE_FAILED if failures else DONE


def _run(command: Command, scratch: Scratch, terminal: Terminal) -> tuple[bytes | None, list[str]]:
    """What to write, and why any gate fails."""
    kind = output.format_of(command)
    _refuse_idle_flags(command)
    check_definitions(command)
    files = find_files(command.inputs, command.input_format, scratch, terminal.note)
    truth_from = [command.truth_from] if command.truth_from else []
    truths = find_files(truth_from, None, scratch, terminal.note)
    output.check_target(command, [*files, *truths])
    data = read_input(command, files, truths, scratch, terminal)
    if command.is_gated and (data is None or not data.size):
        return _without_rows(command, kind), [_NO_ROWS]
    if data is None:
        raise no_header(files)

    options = verb_options(command, data)
    failures = _input_failures(command, data, options, terminal)
    terminal.stage = f"counting {data.size:,} rows"
    try:
        options, rules = with_metrics(command, options, data)
        gates = Gates(
            rules,
            allow_missing=command.allow_missing or 0,
            min_rows=command.gated_rows or 0,
            fail_if_worse=command.fail_if_worse,
            margin=command.margin,
        )
        if kind == "html":
            page = report.report_of(command, data, options, gates, failures, terminal.notes)
            return page.html.encode(), _told(page.verdict, terminal) if page.verdict else []
        result = data.run(lambda rows: VERBS[command.verb].result(rows, **options))
    except DtypeError as error:
        raise FileError(f"{data.name}: {error}") from None

    verdict = gates.judge(_in_natural_order(command, result)).also(failures)
    failures = _told(verdict, terminal)
    terminal.stage = "writing"
    if kind not in ("table", "markdown"):
        table = _with_passed(verdict) if gates else verdict.result.table
        return output.encoded(table, kind), failures
    shown, together = for_people(verdict.result, [rule.column for rule in rules])
    if kind == "markdown":
        required = [*gates.requirements, *command.input_gates]
        return markdown_text(shown, together, verdict, required, terminal.notes).encode(), failures
    return _table(command, shown, together).encode(), failures


def _input_failures(
    command: Command, data: Input, options: dict[str, Any], terminal: Terminal
) -> list[str]:
    """Why the input fails the gates as a whole."""
    failures = list(data.gaps) if command.is_gated else []
    if command.fail_if_missing and data.missing:
        failures.append(missing_in_words(command, data.missing, data.size))
    doubts = data.doubts(options["labels"], terminal.note) if "labels" in options else []
    return [*failures, *doubts] if command.has_rules else failures


def _told(verdict: Verdict, terminal: Terminal) -> list[str]:
    """Print a verdict's notes, such as the loss that remains possible, and give its failures."""
    for note in verdict.notes:
        terminal.note(note)
    return verdict.messages


def _with_passed(verdict: Verdict) -> pl.DataFrame:
    """No row has passed if the input fails as a whole. A row that is not gated has a null."""
    table, passed = verdict.result.table, verdict.rows
    if any(failure.rule == INPUT for failure in verdict.failures):
        passed = pl.repeat(False, len(table), eager=True)
    return table.with_columns(passed.alias("gate_passed" if "passed" in table else "passed"))


def _refuse_idle_flags(command: Command) -> None:
    joins, pairs = command.truth_from is not None, command.verb == "compare"
    given = {**command.options, "fail_if_worse": command.fail_if_worse or None}
    given["margin"] = command.margin
    if command.name == "report":
        refuse_idle(given | {"on": None, "model": None} if joins else given)
    if command.name == "drift" and ("predicted" in given) == ("score" in given):
        raise OptionError("drift watches one column. Name it with either --predicted or --score.")
    if joins and ("truth" not in given or ("on" in given) == command.join_by_row):
        raise OptionError("--truth-from needs --truth, and either the id in --on or --join-by-row.")
    of_join = {"--join-by-row": command.join_by_row}
    of_join |= {f"--{name}": name in given and not pairs for name in ("on", "model")}
    for flag in (flag for flag, is_given in of_join.items() if is_given and not joins):
        raise OptionError(f"{flag} says how to join --truth-from. Add that, or drop {flag}.")
    loosening = {"--allow-missing": command.allow_missing, "--min-rows": command.gated_rows}
    for flag, value in loosening.items():
        if value is not None and not command.has_rules:
            raise OptionError(f"{flag} loosens --require or --fail-if-worse. Add one, or drop it.")


def _without_rows(command: Command, kind: str) -> bytes | None:
    """A failed gate replaces --output even so, or an earlier pass would stay in place."""
    if kind == "html":
        from polars_metrics._report.page import failure_page  # It imports Altair.

        return failure_page(command.title, [_NO_ROWS]).encode()
    if kind == "markdown":
        return b"**Gate failed.** The input has no rows.\n"
    if command.output is None:
        return None
    failed = pl.DataFrame({"n": 0, "passed": False})
    if kind == "table":
        return table_text(failed, [], math.inf).encode()
    return output.encoded(failed, kind)


def _in_natural_order(command: Command, result: Result) -> Result:
    """Keys from text files are text, but 2 should still come before 10. Totals stay last."""
    order, groups = [], command.given("by", "group", "period")
    if command.has_model_columns and command.verb != "compare":
        order.append(pl.col("model"))
    for key in groups:
        if key in command.given("totals"):
            order.append(column(f"{key}_total"))
        if result.table[key].dtype == pl.String:
            order.append(column(key).cast(pl.Float64, strict=False))
        order.append(column(key))
    return (
        replace(result, table=result.table.sort(order, maintain_order=True)) if groups else result
    )


def _table(command: Command, shown: Result, together: Result | None) -> str:
    on_screen = command.output is None and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_screen else math.inf
    if shown.kind == "confusion":
        groups = [key for key in shown.keys if key not in ("truth", "predicted")]
        return matrices_text(shown.table, groups, width)
    text = table_text(shown.table, shown.keys, width)
    if together is not None:
        text += f"\n{TOGETHER}\n{table_text(together.table, together.keys, width)}"
    return text
