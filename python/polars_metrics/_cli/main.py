"""Runs a subcommand, and turns whatever happens into a message and an exit code."""

import math
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_metrics._cli import gates, output, report
from polars_metrics._cli.arguments import options_of_command, parse
from polars_metrics._cli.calls import check_definitions, verb_options, with_metrics
from polars_metrics._cli.command import Command
from polars_metrics._cli.inputs import CLASS_SCORES, Input, no_header, read_input
from polars_metrics._cli.markdown import markdown_text
from polars_metrics._cli.signals import finally_or_on_stop
from polars_metrics._cli.tables import matrices_text, table_text
from polars_metrics._cli.terminal import Terminal
from polars_metrics._core.errors import DtypeError, FileError, MetricsError, OptionError
from polars_metrics._core.totals import with_totals_named
from polars_metrics._core.wording import on_command_line
from polars_metrics._engine.verb import VERBS
from polars_metrics._files.paths import find_files
from polars_metrics._files.scratch import Scratch
from polars_metrics._report.report import refuse_idle

DONE, GATE_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_NO_ROWS = "the input has no rows"
_ROW_NAMES = {
    "per-class": ["label"],
    "compare": ["model", "metric"],
    "disparity": ["metric"],
    "tally": ["truth", "predicted"],
    "worst-slices": ["slice"],
}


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
        cause = str(error).partition("\n")[0] or _unexplained(error)
        terminal.say("error", f"{', '.join(command.inputs[:3])}: {cause}")
        return BAD_INPUT
    for failure in failures:
        terminal.say("gate failed", failure)
    return GATE_FAILED if failures else DONE


def _unexplained(error: BaseException) -> str:
    return "memory ran out." if isinstance(error, MemoryError) else "it failed for no stated cause."


def _run(command: Command, scratch: Scratch, terminal: Terminal) -> tuple[bytes | None, list[str]]:
    """What to write, and why any gate fails."""
    kind = output.format_of(command)
    _refuse_idle_flags(command)
    check_definitions(command)
    files = find_files(command.inputs, command.input_format, scratch, terminal.note)
    truths = (
        find_files([command.truth_from], None, scratch, terminal.note) if command.truth_from else []
    )
    output.check_target(command, [*files, *truths])
    data = read_input(command, files, truths, scratch, terminal)
    if command.is_gated and (data is None or not data.size):
        return _without_rows(command, kind), [_NO_ROWS]
    if data is None:
        raise no_header(files)

    verb, options = command.verb, verb_options(command, data)
    doubts = _doubtful_labels(options["labels"], data, terminal) if "labels" in options else []
    terminal.stage = f"counting {data.size:,} rows"
    try:
        options, rules = with_metrics(command, options, data)
        if kind == "html":
            page = report.report_of(command, data, options, rules, doubts, terminal)
            return page.html.encode(), page.verdict.messages if page.verdict else []
        made = data.run(lambda rows: VERBS[verb].result(rows, **options))
    except DtypeError as error:
        raise FileError(f"{data.name}: {error}") from None

    names = command.given("by", "group")
    if command.has_model_columns and verb != "compare":
        names.insert(0, "model")
    made = replace(made, table=_in_natural_order(made.table, names, command.given("totals")))
    asked = gates.gates_of(command, rules)
    verdict = asked.judge(made).also(gates.input_failures(command, data, doubts))
    result, failures = verdict.result.table, verdict.messages
    names += [name for name in _ROW_NAMES.get(command.name, []) if name in result.columns]
    for note in verdict.notes:
        terminal.note(note)

    terminal.stage = "writing"
    if kind == "table":
        return _table(command, _readable(command, result), names, options).encode(), failures
    if kind == "markdown":
        shown, required = _readable(command, result), ", ".join(_required(command))
        text = markdown_text(
            shown, names, verdict if command.is_gated else None, required, terminal.notes
        )
        return text.encode(), failures
    return output.encoded(gates.with_passed(result, verdict) if asked else result, kind), failures


def _doubtful_labels(listed: list[object], data: Input, terminal: Terminal) -> list[str]:
    """A listed class that no row has may be a misspelling of a true class that is not listed."""
    classes = data.classes()
    absent = [label for label in listed if not any(label in side for side in classes)]
    for label in absent:
        terminal.note(f"--labels has {label!r}, which is in no row. Check its spelling.")
    if not absent or not (unlisted := sorted(classes[0] - set(listed), key=str)):
        return []
    return [
        f"--labels has {absent[0]!r}, which is in no row, but lacks the true class {unlisted[0]!r}"
    ]


def _required(command: Command) -> list[str]:
    rules = [rule.text for rule in command.require] + [
        "no missing values"
    ] * command.fail_if_missing
    rules += ["no candidate is significantly worse"] * command.fail_if_worse
    if command.allow_missing:
        rules.append(f"at most {command.allow_missing * 100:g}% of each group's rows missing")
    return rules


def _refuse_idle_flags(command: Command) -> None:
    joins, pairs = command.truth_from is not None, command.verb == "compare"
    given = dict(
        command.options, fail_if_worse=command.fail_if_worse or None, margin=command.margin
    )
    if command.name == "report":
        refuse_idle(given | {"on": None, "model": None} if joins else given)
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
        return report.failure_page(command, _NO_ROWS)
    if kind == "markdown":
        return b"**Gate failed.** The input has no rows.\n"
    if command.output is None:
        return None
    failed = pl.DataFrame({"n": 0, "passed": False})
    return (
        table_text(failed, [], math.inf).encode()
        if kind == "table"
        else output.encoded(failed, kind)
    )


def _in_natural_order(
    result: pl.DataFrame, keys: Sequence[str], totals: Sequence[str]
) -> pl.DataFrame:
    """Keys from text files are text, but 2 should still come before 10. Totals stay last."""
    order = []
    for key in keys:
        if key in totals:
            order.append(pl.col(f"{key}_total"))
        if result[key].dtype == pl.String:
            order.append(pl.col(key).cast(pl.Float64, strict=False))
        order.append(pl.col(key))
    return result.sort(order, maintain_order=True) if order else result


def _readable(command: Command, result: pl.DataFrame) -> pl.DataFrame:
    if command.name == "worst-slices":
        result = result.drop("conditions")  # The column slice says the same.
    return with_totals_named(result, command.given("totals"))


def _table(
    command: Command, result: pl.DataFrame, names: list[str], options: dict[str, Any]
) -> str:
    on_screen = command.output is None and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_screen else math.inf
    if command.name == "confusion":
        return matrices_text(result, names, options.get("labels"), width)
    return table_text(result, names, width)
