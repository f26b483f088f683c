"""The subcommands and their flags. A subcommand has a flag for each option of its verb."""

import argparse
import codecs
import csv
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from importlib.metadata import version
from typing import Any, get_args

from polars_metrics._cli.command import Command
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import EVERY_AVERAGE, Breakdown, Normalize, Unanswered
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
    "drift": "how far each period's scores or labels are from those of a baseline period",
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


def _checked(mend: str, read: Callable[[str], Any], is_valid: Callable[[Any], Any] = bool) -> Any:
    """A flag's `type`, whose error says how to mend the value."""

    def checked(text: str) -> Any:
        with suppress(ValueError, LookupError):
            if is_valid(value := read(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} {mend}.")

    return checked


def _rule(text: str) -> Rule:
    try:
        return parse_rule(text)
    except OptionError as error:
        raise argparse.ArgumentTypeError(f"{error} Quotes keep the shell from taking >.") from None


_bins = _checked(
    "names no bins. Write logit, or a whole number", lambda t: t if t == "logit" else int(t), str
)
_count = _checked("is no number of rows. Write 0 or more", int, lambda count: count >= 0)
_share = _checked("is no share. Write 0 to 1, as 0.05 for 5%", float, lambda x: 0 <= x <= 1)
_encoding = _checked("is no encoding. Try cp1252 or utf-16", lambda t: codecs.lookup(t).name)
_separator = _checked("is empty. Give the text between labels, such as '|'", str)
_named_sql = _checked(
    "lacks a name or a formula. Write NAME=SQL",
    lambda text: tuple(side.strip() for side in text.partition("=")[::2]),
    all,
)
_window = _checked(
    "is no window. Write a key of --by and a length, as day=7d",
    lambda text: dict([text.rpartition("=")[::2]]),
    all,
)
_margin = _checked(
    "is no margin. Write 0.01, or recall=0.01",
    lambda text: (text.rpartition("=")[0].strip(), float(text.rpartition("=")[2])),
    lambda margin: 0 <= margin[1] < math.inf,
)


class _Once(argparse.Action):
    """A flag that takes one value. By default a second would silently replace the first."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        if self.dest in (given := vars(args).setdefault("given", set())):
            parser.error(f"{flag} takes one value, but was given twice.")
        given.add(self.dest)
        setattr(args, self.dest, value)


class _OneOrSeveral(argparse.Action):
    """A value, or a list of values if the flag is repeated, as the verbs take them."""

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


_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_COLUMNS = _COLUMN | {"action": "append"}
_WHOLE, _REAL = {"type": int, "metavar": "N"}, {"type": float, "metavar": "X"}
_AMOUNT = {"type": _number_or_column, "metavar": "X"}
_NAME, _SWITCH = {"metavar": "NAME"}, {"action": "store_true"}
_LIST = {"action": "extend", "type": _listed}
_MODELS = _COLUMN | {"action": _OneOrSeveral}


def _each(metavar: str, read: Callable[[str], Any] = str) -> dict[str, Any]:
    return {"action": "append", "metavar": metavar, "type": read}


_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "truth": ("the true values; without it and --predicted, the input is a tally", _COLUMN),
    "predicted": ("the predicted labels, scores or amounts; repeat it for several models", _MODELS),
    "score": ("the positive class's score, beside each --predicted", _MODELS),
    "by": ("a key to group by", _COLUMNS),
    "totals": ("a key of --by to add totals over", _each("KEY")),
    "window": (
        "make a key of --by the last period of a trailing window, such as day=7d",
        {"type": _window, "metavar": "KEY=LENGTH"},
    ),
    "per": ("compute each metric for each value of this, such as a query, then average", _COLUMN),
    "cluster": ("rows that share a value are not independent; it turns on intervals", _COLUMN),
    "group": ("the column whose values are compared, such as sex", _COLUMNS),
    "reference": ("the group to compare with, for each --group (default: largest)", _each("VALUE")),
    "metrics": ("such as recall, f1_macro, roc_auc or rmse", _LIST | {"metavar": "NAME"}),
    "metric": ("the metric to search by: one of labels, or a mean loss such as mae", _NAME),
    "positive": ("the positive one of two labels, unless it is 1 or true", {"metavar": "LABEL"}),
    "threshold": (
        "read --predicted as a score that is positive from this number, or this column, up; "
        "repeat it to try several numbers",
        _AMOUNT | {"action": _OneOrSeveral},
    ),
    "average": ("how to average over classes", {"choices": EVERY_AVERAGE}),
    "labels": ("the classes, in order", _LIST | {"metavar": "A,B,C"}),
    "weight": ("each row's weight", _COLUMN),
    "count": ("how many rows each row stands for, as in a table of counts", _COLUMN),
    "unanswered": ("what a row with no prediction counts as", {"choices": get_args(Unanswered)}),
    "zero_division": ("0, 1 or nan: what an undefined ratio counts as", _REAL),
    "normalize": ("add each cell's share", {"choices": get_args(Normalize)}),
    "bins": (
        "put scores in bins, so that they stream: logit (recommended), which keeps rare and "
        "saturated scores apart, or a number of equal bins",
        {"type": _bins, "metavar": "logit|N"},
    ),
    "interval": ("the level of confidence intervals, such as 0.95", _REAL),
    "model": ("the name of each row's model, which owes every id of --truth-from", _COLUMN),
    "baseline": ("the model to compare with: a value of --model, or a model's column", _NAME),
    "period": ("the column whose values are compared with --baseline, such as a day", _COLUMN),
    "on": ("the id that joins --truth-from, and that pairs the rows of compare", _COLUMNS),
    "breakdown": ("compare each class, or each kind of error", {"choices": get_args(Breakdown)}),
    "features": ("a column to slice by", _COLUMNS),
    "depth": ("the most features that a slice combines", _WHOLE),
    "min_rows": ("the fewest rows that a slice may have", _WHOLE),
    "top": ("the most slices to list for each group", _WHOLE),
    "fp_cost": ("the cost of a false positive, for the metric cost: a number or a column", _AMOUNT),
    "fn_cost": ("the cost of a false negative", _AMOUNT),
    "n_features": ("the number of features, for the metric adjusted_r2", _WHOLE),
}
"""The verbs' options. A subcommand has those that its verb takes."""
_OF_DRIFT = {
    "predicted": ("the column to watch: scores if it has fractions, and else labels", _COLUMN),
    "score": ("in place of --predicted: a column of scores, even if they are whole", _COLUMN),
    "baseline": ("the value of --period to compare with", {"metavar": "VALUE"}),
}
_FLAGS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "metrics": {
        "--class-score": ("a score for each class, named after it or as CLASS=COLUMN", _COLUMNS),
        "--define": (
            "a metric of tp, fp, fn and tn in SQL, such as 'profit=5*tp-fp'",
            _each("NAME=FORMULA", _named_sql),
        ),
    },
    "reading": {
        "--where": ("keep the rows that meet a condition in Polars' SQL", _each("SQL")),
        "--column": ("add a column, such as 'gold=doc.answers[1]'", _each("NAME=SQL", _named_sql)),
        "--truth-from": ("read --truth here, joined by --on", {"metavar": "FILE"}),
        "--join-by-row": ("join --truth-from by position, and not by --on", _SWITCH),
        "--file-key": ("add a column with each file's name", _NAME),
        "--label-separator": ("labels are lists, as a|b", {"type": _separator, "metavar": "TEXT"}),
        "--header": ("the columns of CSV without a header", {"type": _listed, "metavar": "NAMES"}),
        "--input-format": ("default: by each file's ending", {"choices": FORMATS}),
        "--encoding": ("of text files (default: utf-8)", {"type": _encoding}),
        "--decimal": ("the decimal mark, where it is in doubt", {"choices": ("point", "comma")}),
        "--missing": ("a label or number that means missing", _each("TEXT")),
        "--text-labels": ("take labels in text files exactly as written", _SWITCH),
    },
    "writing": {
        "--output -o": ("write here, atomically; a report needs it", {"metavar": "FILE"}),
        "--format": (
            "default: by the ending of --output, or else a table",
            {"choices": ("table", "markdown", "csv", "json", "parquet")},
        ),
        "--title": ("the page's heading", {}),
    },
    "gates, which exit with 1 if they fail": {
        "--require": (
            "what every row of the result must meet, such as 'recall>=0.9', or 'ci_low>=-0.01' "
            "with --baseline, or 'ratio_low>=0.8' for a disparity",
            _each("RULE", _rule),
        ),
        "--allow-missing": ("a group's largest missing_share", {"type": _share, "metavar": "X"}),
        "--min-rows": (
            "show groups with fewer rows, but do not gate them",
            {"dest": "gated_rows", "type": _count, "metavar": "N"},
        ),
        "--fail-if-missing": ("fail if any row lacks a value that is read", _SWITCH),
        "--fail-if-worse": ("fail if a candidate is significantly worse, or untested", _SWITCH),
        "--margin": (
            "fail unless a larger loss than this is ruled out; repeat it for each metric",
            {"action": _Margins, "type": _margin, "metavar": "[METRIC=]X"},
        ),
    },
}
"""The command's own flags, under their headings. Each is a field of `Command` or `Reading`."""
_RULED = ("evaluate", "per-class", *CONTRASTS, "drift", "report")
_WITH_TRUTH = tuple(COMMANDS.keys() - {"drift"})
_ONLY_ON = {
    **dict.fromkeys(("--require", "--allow-missing", "--min-rows"), _RULED),
    **dict.fromkeys(("--fail-if-worse", "--margin"), ("compare", "report")),
    "--define": ("evaluate", "per-class", *CONTRASTS, "worst-slices", "report"),
    "--format": tuple(COMMANDS.keys() - {"report"}),
    "--title": ("report",),
    **dict.fromkeys(("--class-score", "--truth-from", "--join-by-row"), _WITH_TRUTH),
}


def options_of(verb: str) -> dict[str, inspect.Parameter]:
    return {n: p for n, p in inspect.signature(VERBS[verb]).parameters.items() if n != "frame"}


def options_of_command(command: str) -> dict[str, object]:
    """Each option's default. A report has those of two verbs, and needs none of them."""
    if command == "report":
        names = [*options_of("evaluate"), *options_of("compare"), "features"]
        # It has both breakdowns of itself, and its totals would count a row in several windows.
        return {name: None for name in names if name not in ("breakdown", "window")}
    options = {name: p.default for name, p in options_of(command.replace("-", "_")).items()}
    if command == "drift":  # The flag --column derives a column, so other flags name drift's.
        del options["column"]
        return {"predicted": None, "score": None} | options
    return options


def _add_command(parser: argparse.ArgumentParser, command: str) -> None:
    def add(group: Any, flags: Iterable[str], text: str, **settings: Any) -> None:
        if settings.get("action") in ("append", "extend"):
            text += " (repeatable)"
        group.add_argument(*flags, help=text, **settings)

    inputs = "a file, glob or folder, an address such as s3://bucket/logs, or - for a pipe"
    add(parser, ["inputs"], inputs, nargs="+", metavar="INPUT")
    options = options_of_command(command)
    if command in _WITH_TRUTH:  # For the join.
        options |= {name: None for name in ("on", "model") if name not in options}
    described = _OPTIONS | _OF_DRIFT if command == "drift" else _OPTIONS
    for option, default in options.items():
        (text, settings), required = described[option], default is inspect.Parameter.empty
        if not required and default is not None:
            text += f" (default: {default})"
        spellings = dict.fromkeys([flag_of(option), "--" + option.replace("_", "-")])
        add(parser, spellings, text, dest=option, required=required, **settings)
    for heading, flags in _FLAGS.items():
        group = parser.add_argument_group(heading)
        for flag, (text, settings) in flags.items():
            is_idle = flag == "--class-score" and "score" not in options
            if command in _ONLY_ON.get(flag, COMMANDS) and not is_idle:
                add(group, flag.split(), text, **settings)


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
