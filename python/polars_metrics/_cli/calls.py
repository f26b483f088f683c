"""From flags to a verb's options. Text on a command line takes the type of its column."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import polars as pl

from polars_metrics._cli.arguments import CONTRASTS, options_of
from polars_metrics._cli.command import Command, split
from polars_metrics._cli.definitions import require_direction
from polars_metrics._cli.inputs import Input
from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import flag_of
from polars_metrics._engine.opening import open_call
from polars_metrics._engine.selection import IntervalsOptional, has_interval, select
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.metric import Metric
from polars_metrics._files.parts import column
from polars_metrics._gates.rules import Rule
from polars_metrics._metrics.names import resolve
from polars_metrics._metrics.reports import CLASS_CHANGES, CLASS_REPORT
from polars_metrics._verbs.disparity import default_names as disparity_defaults

_SHARE = "missing_share"
_ROW_COUNTS = ("n", "n_missing", "n_scored", "n_clusters", "n_periods", _SHARE)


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


def _reference(texts: Sequence[str], groups: Sequence[str], schema: pl.Schema) -> object:
    """A value for each `--group`. An empty one is the null group, as an empty key is."""
    if len(texts) != len(groups):
        raise OptionError(
            f"give one --reference for each --group, in the same order: {', '.join(groups)}."
        )
    values = [
        _typed(text, schema[name], "reference") if text else None
        for text, name in zip(texts, groups, strict=True)
    ]
    # To the verb, a bare None means the largest group.
    return values if len(values) > 1 or values[0] is None else values[0]


def verb_options(command: Command, data: Input) -> dict[str, Any]:
    verb, given = command.verb, {**command.options, **data.columns}
    options = {name: given[name] for name in options_of(verb) if name in given}
    schema = data.rows.collect_schema()
    dtype = next((schema[name] for name in data.labels if schema[name] != pl.Null), pl.String())
    if "positive" in options and not (command.reads_a_tally and "positive" in schema):
        options["positive"] = _typed(options["positive"], dtype, "positive")
    if "labels" in options:
        options["labels"] = [_typed(label, dtype, "labels") for label in options["labels"]]
    if options.get("model"):
        options["baseline"] = _typed(options["baseline"], schema[options["model"]], "baseline")
    if verb == "drift":
        options["baseline"] = _typed(options["baseline"], schema[options["period"]], "baseline")
        (name,) = command.given("predicted", "score")
        options["column"] = name
        if "score" in command.options and "bins" not in schema and schema[name].is_integer():
            options["column"] = column(name).cast(pl.Float64)
        return options
    if "reference" in options:
        options["reference"] = _reference(options["reference"], options["group"], schema)
    if command.truth_from and (command.has_model_columns or "per" in options):
        options.pop("on", None)  # It has joined the truth. Rows or units pair these models.
    has_bounds = any(rule.column.endswith(("_low", "_high")) for rule in command.require)
    if has_bounds or "cluster" in options:
        options.setdefault("interval", 0.95)
    is_decided = {"average", "positive", "labels", "score", "bins", "breakdown"} & options.keys()
    is_decided |= {*options.get("metrics", ())} - {_SHARE}
    if data.many_integers and "average" in options_of(verb) and not is_decided:
        options["average"] = "macro"
    if verb == "worst_slices" and not {"metric", "positive", "threshold"} & options.keys():
        options["metric"] = "accuracy" if data.many_integers or is_text(dtype) else "recall"
    return options


def check_definitions(command: Command) -> None:
    """Refuse, before any file is read, a defined metric that is idle or lacks a direction."""
    defined = command.defined
    names = command.given("metrics", "metric")
    if command.verb == "worst_slices" and len(defined.metrics) > 1:
        raise OptionError("worst-slices searches by one metric. Give it one --define.")
    ruled = [split(rule.column)[0] for rule in command.require if command.verb not in CONTRASTS]
    used = [defined.own(name) for name in (*names, *ruled)]
    for name, metric in defined.metrics.items():
        if names and metric not in used:
            raise OptionError(f"--metric leaves out {name}, which --define makes. Add it there.")
        if command.verb == "worst_slices":
            require_direction(metric, "worst-slices", "Use evaluate with --by")
        if command.judges_worse:
            require_direction(metric, "--fail-if-worse", "Use a rule such as --require 'ci_low>=0'")


def with_metrics(
    command: Command, options: dict[str, Any], data: Input
) -> tuple[dict[str, Any], Sequence[Rule]]:
    """Put in what is defined or gated, and name each rule's column as it will be."""
    defined = command.defined
    if command.verb == "worst_slices" and defined.metrics:
        named = command.options.get("metric")
        # Unless a metric was named, accuracy is the sign of many classes.
        average = "macro" if not named and options.get("metric") == "accuracy" else None
        return options | {"metric": defined.resolve(named or min(defined.metrics), average)}, []
    if command.verb != "evaluate" and not defined.metrics:
        return options, command.require
    asked = command.options.get("average")
    keywords = {name: options.get(name) for name in ("fp_cost", "fn_cost", "n_features")}

    def found(names: Iterable[str], average: str | None = asked) -> list[Metric]:
        return [defined.resolve(name, average, keywords) for name in names]

    rules, needed = list(command.require), {}
    for place, rule in enumerate(rules if command.verb == "evaluate" else ()):
        name, end = split(rule.column)
        for metric in found([name]) if name not in _ROW_COUNTS else ():
            needed[metric.name] = metric
            rules[place] = rule._replace(column=metric.name + end)
    chosen = found(name for name in command.given("metrics") if name != _SHARE)
    if chosen:
        chosen += [m for name, m in needed.items() if name not in [c.name for c in chosen]]
    elif needed or defined.metrics:
        defaults = _default_metrics(command.verb, options, data)
        average = asked or ("macro" if "recall_macro" in defaults else None)
        # A defined metric that a rule names with an average is not added again without it.
        ruled = {metric.stem for metric in needed.values()}
        added = [m for m in found(defined.metrics, average) if m.stem not in ruled]
        if not defaults or any(name not in defaults and not defined.own(name) for name in needed):
            chosen, options = [*added, *needed.values()], options | {"average": asked}
        elif defined.metrics:
            chosen = [*found(defaults), *added, *(needed[n] for n in needed if n not in defaults)]
    wanted: Sequence[Any] = chosen
    is_named = _SHARE in (*command.given("metrics"), *(rule.column for rule in rules))
    if command.name == "evaluate" and (is_named or command.allow_missing):
        wanted = [*wanted, _SHARE]
    if command.verb == "evaluate" and defined.metrics and "metrics" not in options:
        wanted = IntervalsOptional(wanted)  # Beside defined metrics, a default needs no interval.
    return options | {"metrics": wanted} if wanted else options, rules


def _default_metrics(verb: str, options: dict[str, Any], data: Input) -> list[str]:
    """The metrics that the verb gives without `--metric`."""
    average = options.get("average")
    if verb == "disparity":
        return [resolve(name, average).name for name in disparity_defaults(average)]
    if "breakdown" in options:
        return list(CLASS_CHANGES)
    if verb == "per_class":
        return list(CLASS_REPORT)
    taken = {field.name: options[field.name] for field in fields(Options) if field.name in options}
    taken["thresholds"] = taken.pop("threshold", None)
    truth, predicted, score = map(options.get, ("truth", "predicted", "score"))
    try:
        seen = open_call(data.rows, truth, predicted, None, Options.of(**taken), score).observations
        chosen = select(seen, None, average, demands_intervals=False)
    except (OptionError, DtypeError):  # The options suit only the metrics that are named.
        return []
    if verb == "compare":
        chosen = [m for m in chosen if has_interval(seen, m) and m.name not in Counts._fields]
    return [metric.name for metric in chosen]
