"""The subcommands and their flags. A subcommand has a flag for each option of its verb."""

import argparse
import codecs
import csv
import inspect
import math
from collections.abc import Sequence
from dataclasses import fields
from importlib.metadata import version
from typing import Any, get_args

from polars_metrics._cli.command import Command
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import EVERY_AVERAGE, Normalize
from polars_metrics._core.wording import flag_of
from polars_metrics._engine.verb import VERBS
from polars_metrics._files.parts import Reading
from polars_metrics._files.paths import FORMATS
from polars_metrics._gates.rules import Rule, parse_rule

COMMANDS = {
    "evaluate": "metrics for each group",
    "confusion": "a confusion matrix for each group",
    "per-class": "metrics for each group and class",
    "tally": "counts and sums to store, merge and evaluate later",
    "compare": "test each model against a baseline",
    "disparity": "each group's difference from a reference group, and its ratio to it",
    "worst-slices": "find where a model is worst",
    "report": "write one HTML page with the verdict of evaluate or, with --baseline, of compare",
}
CONTRASTS = ("compare", "disparity")
"""They give a row for each metric, so their rules name columns such as `difference`."""


def _listed(text: str) -> list[str]:
    return [item.strip() for row in csv.reader([text], skipinitialspace=True) for item in row]


def _number_or_column(text: str) -> float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def _bins(text: str) -> int | str:
    try:
        return text if text == "logit" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} names no bins. Write logit, or a whole number."
        ) from None


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"{name!r} is no encoding. Try cp1252 or utf-16."
        ) from None


def _rule(text: str) -> Rule:
    try:
        return parse_rule(text)
    except OptionError as error:
        raise argparse.ArgumentTypeError(f"{error} Quotes keep the shell from taking >.") from None


def _named_sql(text: str) -> tuple[str, str]:
    name, _, sql = text.partition("=")
    if not name.strip() or not sql.strip():
        raise argparse.ArgumentTypeError(f"{text!r} lacks a name or a formula. Write NAME=SQL.")
    return name.strip(), sql.strip()


def _separator(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty. Give the text between labels, such as '|'.")
    return text


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no number of rows. Write 0 or more.")
    return int(text)


def _margin(text: str) -> tuple[str, float]:
    """The metric that it is for, or nothing if it is for all, and its size."""
    name, _, size = text.rpartition("=")
    margin = _number_or_column(size)
    if isinstance(margin, str) or not 0 <= margin < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is no margin. Write 0.01, or recall=0.01.")
    return name.strip(), margin


def _share(text: str) -> float:
    share = _number_or_column(text)
    if isinstance(share, str) or not 0 <= share <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no share. Write 0 to 1, as 0.05 for 5%.")
    return share


_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_COLUMNS: dict[str, Any] = {"metavar": "COLUMN", "action": "append"}
_WHOLE, _REAL = {"type": int, "metavar": "N"}, {"type": float, "metavar": "X"}
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "truth": ("the true values; without it and --predicted, the input is a tally", _COLUMN),
    "predicted": ("the predicted labels, scores or amounts", _COLUMN),
    "score": ("the positive class's score, beside the predicted labels", _COLUMN),
    "by": ("a key to group by (repeatable)", _COLUMNS),
    "totals": (
        "a key of --by to add totals over (repeatable)",
        {"metavar": "KEY", "action": "append"},
    ),
    "per": ("compute each metric for each value of this, such as a query, then average", _COLUMN),
    "cluster": (
        "rows that share this value, such as a user, are not independent; it turns on intervals",
        _COLUMN,
    ),
    "group": ("the column whose values are compared, such as sex (repeatable)", _COLUMNS),
    "reference": (
        "the group to compare the others with, once for each --group (default: the largest)",
        {"metavar": "VALUE", "action": "append"},
    ),
    "metrics": (
        "such as recall, f1_macro, roc_auc or rmse (repeatable)",
        {"metavar": "NAME", "action": "extend", "type": _listed},
    ),
    "metric": (
        "the metric to search by: one of labels, or a mean loss such as mae",
        {"metavar": "NAME"},
    ),
    "positive": ("the positive one of two labels, unless it is 1 or true", {"metavar": "LABEL"}),
    "threshold": (
        "read --predicted as a score that is positive from this number, or this column, up",
        {"type": _number_or_column, "metavar": "X"},
    ),
    "average": ("how to average over classes", {"choices": EVERY_AVERAGE}),
    "labels": ("the classes, in order", {"metavar": "A,B,C", "action": "extend", "type": _listed}),
    "weight": ("each row's weight", _COLUMN),
    "count": ("how many rows each row stands for, as in a table of counts", _COLUMN),
    "unanswered": (
        "what a row with a truth and no prediction counts as",
        {"choices": ("drop", "error", "wrong")},
    ),
    "zero_division": ("0, 1 or nan: what an undefined ratio counts as", _REAL),
    "normalize": ("add each cell's share", {"choices": get_args(Normalize)}),
    "bins": (
        "put scores in bins, so that they stream: logit (recommended), which keeps rare and "
        "saturated scores apart, or a number of equal bins",
        {"type": _bins, "metavar": "logit|N"},
    ),
    "interval": ("the level of confidence intervals, such as 0.95", _REAL),
    "model": ("the name of each row's model", _COLUMN),
    "baseline": (
        "the model to compare the others with: a value of --model, or one of the models' columns",
        {"metavar": "NAME"},
    ),
    "on": ("the id that pairs rows; without it, samples are independent (repeatable)", _COLUMNS),
    "features": ("a column to slice by (repeatable)", _COLUMNS),
    "depth": ("the most features that a slice combines", _WHOLE),
    "min_rows": ("the fewest rows that a slice may have", _WHOLE),
    "top": ("the most slices to list for each group", _WHOLE),
    "fp_cost": ("the cost of a false positive, for the metric cost", _REAL),
    "fn_cost": ("the cost of a false negative", _REAL),
    "n_features": ("the number of features, for the metric adjusted_r2", _WHOLE),
}


def options_of(verb: str) -> dict[str, inspect.Parameter]:
    return {n: p for n, p in inspect.signature(VERBS[verb]).parameters.items() if n != "frame"}


def options_of_command(command: str) -> dict[str, object]:
    """Each option's default. A report has those of two verbs, and needs none of them."""
    if command == "report":
        return dict.fromkeys([*options_of("evaluate"), *options_of("compare"), "features"])
    return {name: p.default for name, p in options_of(command.replace("-", "_")).items()}


def _add_option(parser: Any, option: str, default: object = None) -> None:
    text, settings = _OPTIONS[option]
    if option in ("predicted", "score"):
        text += " (repeatable: a column for each model)"
        settings = settings | {"action": _OneOrSeveral}
    required = default is inspect.Parameter.empty
    if not required and default is not None:
        text += f" (default: {default})"
    flags = dict.fromkeys([flag_of(option), "--" + option.replace("_", "-")])
    parser.add_argument(*flags, dest=option, help=text, required=required, **settings)


def _add_command(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a file, glob or folder, an address such as s3://bucket/logs, or - for a pipe",
    )
    options = options_of_command(command)
    for option, default in options.items():
        _add_option(parser, option, default)
    if "score" in options:
        parser.add_argument(
            "--class-score",
            action="append",
            metavar="COLUMN",
            help="a score column for each class, named after it or as CLASS=COLUMN (repeatable)",
        )
    if command in ("evaluate", *CONTRASTS, "worst-slices", "report"):
        parser.add_argument(
            "--define",
            action="append",
            type=_named_sql,
            metavar="NAME=FORMULA",
            help="a metric of tp, fp, fn and tn in SQL, such as 'profit=5*tp-fp' (repeatable)",
        )
    if command == "report":
        parser.add_argument("--title", help="the page's heading")

    reading = parser.add_argument_group("reading")
    reading.add_argument(
        "--where",
        action="append",
        metavar="SQL",
        help="keep the rows that meet a condition in Polars' SQL (repeatable)",
    )
    reading.add_argument(
        "--column",
        action="append",
        type=_named_sql,
        metavar="NAME=SQL",
        help="add a column, such as 'gold=doc.answers[1]' (repeatable)",
    )
    reading.add_argument("--truth-from", metavar="FILE", help="read --truth here, joined by --on")
    reading.add_argument(
        "--join-by-row", action="store_true", help="join --truth-from by position, not by --on"
    )
    if "on" not in options:
        reading.add_argument("--on", help="the id to join --truth-from by (repeatable)", **_COLUMNS)
        reading.add_argument(
            "--model", help="names the models that each owe every id of --truth-from", **_COLUMN
        )
    reading.add_argument("--file-key", metavar="NAME", help="add a column of each file's name")
    reading.add_argument(
        "--label-separator",
        type=_separator,
        metavar="TEXT",
        help="labels are lists, written as a|b",
    )
    reading.add_argument(
        "--header", type=_listed, metavar="NAMES", help="the columns of text files without a header"
    )
    reading.add_argument("--input-format", choices=FORMATS, help="default: by each file's ending")
    reading.add_argument("--encoding", type=_encoding, help="of text files (default: utf-8)")
    reading.add_argument(
        "--decimal", choices=("point", "comma"), help="the decimal mark, where a file leaves doubt"
    )
    reading.add_argument(
        "--missing",
        action="append",
        metavar="TEXT",
        help="a label or number that means missing (repeatable)",
    )
    reading.add_argument(
        "--text-labels", action="store_true", help="take labels in text files exactly as written"
    )

    writing = parser.add_argument_group("writing")
    is_report = command == "report"
    writing.add_argument(
        "--output", "-o", metavar="FILE", required=is_report, help="write here, atomically"
    )
    if not is_report:
        writing.add_argument(
            "--format",
            choices=("table", "markdown", "csv", "json", "parquet"),
            help="default: by the ending of --output, or else a table",
        )

    gates = parser.add_argument_group("gates, which exit with 1 if they fail")
    if command in ("evaluate", "per-class", *CONTRASTS, "report"):
        examples = {"compare": "ci_low>=-0.01", "disparity": "ratio_low>=0.8"}
        example = f"'{examples.get(command, 'recall>=0.9')}'"
        if is_report:
            example += ", or with --baseline every row of compare's, such as 'ci_low>=-0.01'"
        gates.add_argument(
            "--require",
            action="append",
            type=_rule,
            metavar="RULE",
            help=f"what every row of the result must meet, such as {example} (repeatable)",
        )
        gates.add_argument(
            "--allow-missing",
            type=_share,
            metavar="SHARE",
            help="the largest missing_share that a group may have (default: 0)",
        )
        gates.add_argument(
            "--min-rows",
            dest="gated_rows",
            type=_count,
            metavar="N",
            help="show groups with fewer rows, but do not gate them",
        )
    gates.add_argument(
        "--fail-if-missing", action="store_true", help="fail if any row lacks a value that is read"
    )
    if command in ("compare", "report"):
        gates.add_argument(
            "--fail-if-worse",
            action="store_true",
            help="fail if a candidate is significantly worse, or cannot be tested",
        )
        gates.add_argument(
            "--margin",
            action=_Margins,
            type=_margin,
            metavar="[METRIC=]X",
            help="fail unless a loss larger than this is ruled out (repeatable, for each metric)",
        )


class _Once(argparse.Action):
    """A flag that takes one value. By default a second would silently replace the first."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        if self.dest in (given := vars(args).setdefault("given", set())):
            parser.error(f"{flag} takes one value, but was given twice.")
        given.add(self.dest)
        setattr(args, self.dest, value)


class _OneOrSeveral(argparse.Action):
    """A name, or a list of names if the flag is repeated, as the verbs take them."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(args, self.dest)) is not None:
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(args, self.dest, value)


class _Margins(argparse.Action):
    """One number for every metric, or a dict with a number for each, as `pm.check` takes them."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        (name, size), earlier = value, args.margin
        if earlier is not None and not (name and isinstance(earlier, dict) and name not in earlier):
            parser.error(f"give {flag} one number for all metrics, or METRIC=X once for each.")
        args.margin = (earlier or {}) | {name: size} if name else size


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.register("action", None, _Once)

    def error(self, message: str) -> Any:
        self.exit(2, f"polars-metrics: error: {message}\nSee '{self.prog} --help'.\n")


def parse(argv: Sequence[str] | None) -> Command:
    parser = _Parser(
        prog="polars-metrics",
        description="Evaluate model predictions in Parquet, Arrow, CSV, JSON, Excel or Delta.",
        epilog="Exit codes: 0 done, 1 a gate failed, 2 bad usage or input.",
    )
    parser.add_argument("--version", action="version", version=version("polars-metrics"))
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for command, text in COMMANDS.items():
        _add_command(commands.add_parser(command, help=text, description=text), command)
    flags = {n: value for n, value in vars(parser.parse_args(argv)).items() if value is not None}

    def taken_by(kind: type) -> dict[str, Any]:
        return {field.name: flags[field.name] for field in fields(kind) if field.name in flags}

    options = {name: value for name, value in flags.items() if name in _OPTIONS}
    return Command(options=options, reading=Reading(**taken_by(Reading)), **taken_by(Command))
