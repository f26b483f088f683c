"""Runs a subcommand, and turns whatever happens into a message and an exit code."""

import math
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from polars_metrics._cli import gates, output, report
from polars_metrics._cli.arguments import make_parser, options_of_command, verb_of
from polars_metrics._cli.calls import check_definitions, verb_options, with_metrics
from polars_metrics._cli.definitions import Definitions
from polars_metrics._cli.inputs import CLASS_SCORES, Input, read_input
from polars_metrics._cli.markdown import markdown_text
from polars_metrics._cli.roles import given, result_keys
from polars_metrics._cli.signals import finally_or_on_stop
from polars_metrics._cli.tables import matrices_text, table_text
from polars_metrics._cli.terminal import Terminal
from polars_metrics._core.errors import DtypeError, FileError, MetricsError, OptionError
from polars_metrics._core.totals import with_totals_named
from polars_metrics._core.wording import on_command_line
from polars_metrics._engine.selection import IntervalsOptional
from polars_metrics._engine.verb import VERBS
from polars_metrics._families.metric import Metric
from polars_metrics._files.paths import find_files
from polars_metrics._files.scratch import Scratch
from polars_metrics._verbs.row_counts import sizes_beside

DONE, GATE_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_ENDINGS = {"csv": "csv", "json": "json", "parquet": "parquet", "md": "markdown"}
_ROW_NAMES = {
    "per-class": ["label"],
    "compare": ["model", "metric"],
    "disparity": ["metric"],
    "tally": ["truth", "predicted"],
    "worst-slices": ["slice"],
}


def main(argv: Sequence[str] | None = None) -> int:
    args, terminal = make_parser().parse_args(argv), Terminal()
    try:
        scratch, wording = Scratch(), on_command_line(options_of_command(args.command))
        with finally_or_on_stop(scratch.remove), terminal.progress(), wording:
            content, failures = _run(args, scratch, terminal)
        try:
            if content is not None:
                output.write(content, args.output)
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
        terminal.say("error", f"{', '.join(args.inputs[:3])}: {cause}")
        return BAD_INPUT
    for failure in failures:
        terminal.say("gate failed", failure)
    return GATE_FAILED if failures else DONE


def _unexplained(error: BaseException) -> str:
    return "memory ran out." if isinstance(error, MemoryError) else "it failed for no stated cause."


def _run(args: Namespace, scratch: Scratch, terminal: Terminal) -> tuple[bytes | None, list[str]]:
    """What to write, and why any gate fails."""
    kind = _format(args)
    if kind == "html":
        report.as_its_verb(args)
    gates.refuse_idle_flags(args)
    if args.on and not args.truth_from and args.command != "compare":
        raise OptionError("--on is the id that joins --truth-from. Add that, or drop --on.")
    args.defined = Definitions(args.define)
    check_definitions(args)
    files = find_files(args.inputs, args.input_format, scratch, terminal.note)
    truths = find_files([args.truth_from], None, scratch, terminal.note) if args.truth_from else []
    if args.output is not None:
        output.check_target(args.output, (Path(file.name) for file in (*files, *truths)))
    data = read_input(args, files, truths, scratch, terminal)
    is_gated = args.require or args.fail_if_worse or args.fail_if_missing
    if is_gated and (data is None or not data.size):
        reason = "the input has no rows"
        if kind == "html":  # An earlier page that says otherwise must not stay in place.
            return report.failure_page(args, reason), [reason]
        failed = b"**Gate failed.** The input has no rows.\n"
        return failed if kind == "markdown" else None, [reason]
    if data is None:
        raise FileError(f"{files[0].name}: it has no header and no rows. Check what wrote it.")

    verb, rules = verb_of(args.command), args.require
    options = verb_options(args, verb, data)
    doubts = _doubtful_labels(options["labels"], data, terminal) if "labels" in options else []
    terminal.stage = f"counting {data.size:,} rows"
    try:
        options, rules = with_metrics(args, options, data)
        # Beside defined metrics, the defaults that have no interval are still given without.
        has_defaults = bool(args.define) and not vars(args).get("metrics")
        if kind == "html":
            page = report.report_of(args, data, options, rules, doubts, terminal)
            return page.html.encode(), page.verdict.messages if page.verdict else []
        if verb == "evaluate" and has_defaults:
            result = data.run(
                lambda rows: (
                    VERBS[verb]
                    .result(rows, **options | {"metrics": IntervalsOptional(options["metrics"])})
                    .table
                )
            )
        else:
            result = data.run(lambda rows: VERBS[verb].result(rows, **options).table)
    except DtypeError as error:
        raise FileError(f"{data.name}: {error}") from None

    names, sizes = result_keys(args), sizes_beside(result)
    result = _in_natural_order(result, names, given(args, "totals"))
    names += [name for name in _ROW_NAMES.get(args.command, []) if name in result.columns]
    used = [metric for metric in options.get("metrics", ()) if isinstance(metric, Metric)]
    asked = gates.gates_of(args, rules, options)
    verdict = asked.judge(result, names, used, sizes).also(gates.input_failures(args, data, doubts))
    failures = verdict.messages
    if note := gates.ungated_note(verdict, asked):
        terminal.note(note)

    terminal.stage = "writing"
    if kind == "table":
        return _table(args, _readable(args, result), names, options).encode(), failures
    if kind == "markdown":
        shown, required = _readable(args, result), ", ".join(_required(args))
        text = markdown_text(shown, names, verdict if is_gated else None, required, terminal.notes)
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


def _required(args: Namespace) -> list[str]:
    rules = [rule.text for rule in args.require] + ["no missing values"] * args.fail_if_missing
    rules += ["no candidate is significantly worse"] * args.fail_if_worse
    if args.allow_missing:
        rules.append(f"at most {args.allow_missing * 100:g}% of each group's rows missing")
    return rules


def _format(args: Namespace) -> str:
    ending = Path(args.output or "").suffix.lower().removeprefix(".")
    if args.command == "report":
        if ending not in ("", "html", "htm"):
            raise OptionError(f"{args.output}: the report is HTML. Name a file that ends in .html.")
        return "html"
    kind = args.format or _ENDINGS.get(ending)
    if kind is None and ending not in ("", "txt"):
        raise OptionError(f"{args.output}: its ending names no output format. Pass --format.")
    if kind == "parquet" and args.output is None:
        raise OptionError("--format parquet needs --output.")
    return kind or "table"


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


def _readable(args: Namespace, result: pl.DataFrame) -> pl.DataFrame:
    if args.command == "worst-slices":
        result = result.drop("conditions")  # The column slice says the same.
    return with_totals_named(result, given(args, "totals"))


def _table(args: Namespace, result: pl.DataFrame, names: list[str], options: dict[str, Any]) -> str:
    on_screen = args.output is None and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_screen else math.inf
    if args.command == "confusion":
        return matrices_text(result, names, options.get("labels"), width)
    return table_text(result, names, width)
