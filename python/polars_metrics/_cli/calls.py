"""From flags to a verb's options. Text on a command line takes the type of its column."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_metrics._cli.arguments import CONTRASTS, options_of, verb_of
from polars_metrics._cli.definitions import Definitions, require_direction
from polars_metrics._cli.inputs import Input
from polars_metrics._cli.roles import given, has_model_columns
from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.wording import flag_of
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.metric import Metric
from polars_metrics._files.parts import REPEATS
from polars_metrics._gates.rules import Rule
from polars_metrics._metrics.names import resolve
from polars_metrics._verbs.disparity import default_names as disparity_defaults
from polars_metrics._verbs.evaluate import evaluate

_ROW_COUNTS = ("n", "n_missing", "n_scored", "n_clusters", "missing_share")
_BOUNDS = ("_low", "_high", "_max_error")


def _typed(text: str, dtype: pl.DataType, option: str) -> object:
    if isinstance(dtype, pl.List):
        return _typed(text, dtype.inner, option)  # type: ignore[arg-type]
    try:
        if dtype.is_temporal():
            parsed = pl.Series([text]).str.strptime(dtype)  # type: ignore[arg-type]
            return parsed.item()
        if not is_number(dtype):
            return text
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except (ValueError, pl.exceptions.PolarsError):
        raise OptionError(
            f"{flag_of(option)} has {text!r}, but that column is {dtype}. Write it as it is there."
        ) from None


def _reference(args: Namespace, schema: pl.Schema) -> object:
    """A value for each `--group`. An empty one is the null group, as an empty key is."""
    if len(args.reference) != len(args.group):
        raise OptionError(
            f"give one --reference for each --group, in the same order: {', '.join(args.group)}."
        )
    values = [
        _typed(text, schema[name], "reference") if text else None
        for text, name in zip(args.reference, args.group, strict=True)
    ]
    # To the verb, a bare None means the largest group.
    return values if len(values) > 1 or values[0] is None else values[0]


def verb_options(args: Namespace, verb: str, data: Input) -> dict[str, Any]:
    options = {n: v for n in options_of(verb) if (v := getattr(args, n)) is not None}
    schema = data.rows.collect_schema()
    if REPEATS in schema:
        options["count"] = REPEATS
    dtype = next((schema[name] for name in data.labels if schema[name] != pl.Null), pl.String())
    if "positive" in options:
        options["positive"] = (
            _typed(options["positive"], dtype, "positive")
            if args.truth or "positive" not in schema
            else options["positive"]
        )
    if "labels" in options:
        options["labels"] = [_typed(label, dtype, "labels") for label in options["labels"]]
    if "model" in options:
        options["baseline"] = _typed(options["baseline"], schema[args.model], "baseline")
    if "reference" in options:
        options["reference"] = _reference(args, schema)
    if args.truth_from and (has_model_columns(args) or "per" in options):
        options.pop("on", None)  # It has joined the truth. Rows or units pair these models.
    has_bounds = any(rule.column.endswith(("_low", "_high")) for rule in args.require)
    if has_bounds or "cluster" in options:
        options.setdefault("interval", 0.95)
    is_decided = {"metrics", "average", "positive", "labels", "score", "bins"} & options.keys()
    if data.many_integers and "average" in options_of(verb) and not is_decided:
        options["average"] = "macro"
    if verb == "worst_slices" and not {"metric", "positive", "threshold"} & options.keys():
        options["metric"] = "accuracy" if data.many_integers or is_text(dtype) else "recall"
    return options


def check_definitions(args: Namespace) -> None:
    """Refuse, before any file is read, a defined metric that is idle or lacks a direction."""
    defined: Definitions = args.defined
    names = given(args, "metrics", "metric")
    if args.command == "worst-slices" and len(defined.metrics) > 1:
        raise OptionError("worst-slices searches by one metric. Give it one --define.")
    ruled = [_split(rule.column)[0] for rule in args.require if args.command not in CONTRASTS]
    used = [defined.own(name) for name in (*names, *ruled)]
    for name, metric in defined.metrics.items():
        if names and metric not in used:
            raise OptionError(f"--metric leaves out {name}, which --define makes. Add it there.")
        if args.command == "worst-slices":
            require_direction(metric, "worst-slices", "Use evaluate with --by")
        if args.fail_if_worse:
            require_direction(metric, "--fail-if-worse", "Use a rule such as --require 'ci_low>=0'")


def with_metrics(
    args: Namespace, options: dict[str, Any], data: Input
) -> tuple[dict[str, Any], list[Rule]]:
    """Put in the metrics that are defined or gated, and name each rule's column as it will be."""
    defined: Definitions = args.defined
    if args.command == "worst-slices" and defined.metrics:
        # Unless a metric was named, accuracy is the sign of many classes.
        average = "macro" if not args.metric and options.get("metric") == "accuracy" else None
        return options | {
            "metric": defined.resolve(args.metric or min(defined.metrics), average)
        }, []
    if verb_of(args.command) != "evaluate" and not defined.metrics:
        return options, args.require
    keywords = {name: options.get(name) for name in ("fp_cost", "fn_cost", "n_features")}

    def found(names: Iterable[str], average: str | None = args.average) -> list[Metric]:
        return [defined.resolve(name, average, keywords) for name in names]

    rules, needed = list(args.require), {}
    for place, rule in enumerate(rules if args.command not in CONTRASTS else ()):
        name, end = _split(rule.column)
        for metric in found([name]) if name not in _ROW_COUNTS else ():
            needed[metric.name] = metric
            rules[place] = rule._replace(column=metric.name + end)
    if "metrics" in options:
        chosen = found(options["metrics"])
        chosen += [m for name, m in needed.items() if name not in [c.name for c in chosen]]
        return options | {"metrics": chosen}, rules
    if not needed and not defined.metrics:
        return options, rules

    defaults = _default_metrics(args.command, options, data)
    average = args.average or ("macro" if "recall_macro" in defaults else None)
    added = {metric.name: metric for metric in found(defined.metrics, average)}
    if all(name in defaults or defined.own(name) for name in needed) and defaults:
        if not added:
            return options, rules
        kept = {metric.name: metric for metric in found(defaults)}
    else:
        kept, options = {}, options | {"average": args.average}
    # A defined metric that a rule names with an average is not added again without it.
    ruled = {metric.stem for metric in needed.values()}
    added = {name: metric for name, metric in added.items() if metric.stem not in ruled}
    return options | {"metrics": list((kept | added | needed).values())}, rules


def _split(column: str) -> tuple[str, str]:
    """A metric's name, and the ending that makes it the name of a bound."""
    end = next(filter(column.endswith, _BOUNDS), "")
    return column.removesuffix(end), end


def _default_metrics(command: str, options: dict[str, Any], data: Input) -> list[str]:
    """What the command gives without `--metric`. A lazy frame shows that, and runs no query."""
    if command == "disparity":
        average = options.get("average")
        return [resolve(name, average).name for name in disparity_defaults(average)]
    names = [name for name in options_of("evaluate") if name not in ("by", "totals")]
    taken = {name: value for name, value in options.items() if name in names}
    taken |= {"interval": 0.95} if command == "compare" else {}
    try:
        columns = evaluate(data.rows, **taken).collect_schema().names()
    except (OptionError, DtypeError):  # The options suit only the metrics that are named.
        return []
    names = [n for n in columns if n not in ("model", *_ROW_COUNTS) and not n.endswith(_BOUNDS)]
    if command == "compare":
        return [name for name in names if f"{name}_low" in columns and name not in Counts._fields]
    return names
