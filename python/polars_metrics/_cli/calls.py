"""From flags to a verb's options. Text on a command line takes the type of its column."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_metrics._cli.arguments import options_of
from polars_metrics._cli.inputs import Input
from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.wording import flag_of
from polars_metrics._gates import Rule
from polars_metrics._metrics.names import resolve
from polars_metrics._verbs.evaluate import evaluate

_ROW_COUNTS = ("n", "n_missing", "n_scored")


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


def verb_options(args: Namespace, verb: str, data: Input) -> dict[str, Any]:
    options = {n: v for n in options_of(verb) if (v := getattr(args, n)) is not None}
    schema = data.rows.collect_schema()
    dtype = next((schema[name] for name in data.labels if schema[name] != pl.Null), pl.String())
    if "positive" in options:
        options["positive"] = (
            _typed(options["positive"], dtype, "positive")
            if args.truth or "positive" not in schema
            else options["positive"]
        )
    if "labels" in options:
        options["labels"] = [_typed(label, dtype, "labels") for label in options["labels"]]
    if "baseline" in options:
        options["baseline"] = _typed(options["baseline"], schema[args.model], "baseline")
    is_decided = {"metrics", "average", "positive", "labels", "score", "bins"} & options.keys()
    if data.many_integers and "average" in options_of(verb) and not is_decided:
        options["average"] = "macro"
    if verb == "worst_slices" and not {"metric", "positive", "threshold"} & options.keys():
        options["metric"] = "accuracy" if data.many_integers or is_text(dtype) else "recall"
    return options


def with_gated(
    options: dict[str, Any], gates: Sequence[Rule], data: Input, average: str | None
) -> tuple[dict[str, Any], list[Rule]]:
    """Make `evaluate` give the columns that the gates read, and name each as it will."""
    keywords = {name: options.get(name) for name in ("fp_cost", "fn_cost", "n_features")}

    def output_name(name: str) -> str:
        return name if name in _ROW_COUNTS else resolve(name, average, keywords).name

    named, needed = [], []
    for gate in gates:
        end = next((e for e in ("_low", "_high", "_max_error") if gate.column.endswith(e)), "")
        needed.append(output_name(gate.column.removesuffix(end)))
        named.append(gate._replace(column=needed[-1] + end))
    needed = [name for name in dict.fromkeys(needed) if name not in _ROW_COUNTS]
    if "metrics" in options:
        given = [output_name(name) for name in options["metrics"]]
        return options | {"metrics": [*given, *(n for n in needed if n not in given)]}, named
    if needed and not set(needed) <= _default_columns(options, data):
        options = options | {"metrics": needed, "average": average}
    return options, named


def _default_columns(options: dict[str, Any], data: Input) -> set[str]:
    try:
        return set(evaluate(data.rows, **options).collect_schema())
    except (OptionError, DtypeError):  # The options suit only the metrics that the gates name.
        return set()
