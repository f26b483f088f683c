"""Applies the gates that a command's flags ask for."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_metrics._cli.inputs import Input
from polars_metrics._cli.roles import has_model_columns
from polars_metrics._families.metric import Metric
from polars_metrics._gates import Rule, broken_rules, unjudged_rows, worse_candidates
from polars_metrics._verbs.evaluate import evaluate


def failures(
    args: Namespace,
    rules: Sequence[Rule],
    data: Input,
    options: dict[str, Any],
    result: pl.DataFrame,
    keys: Sequence[str],
) -> list[str]:
    """Why the gates fail. `options` made the result, and `keys` name its rows."""
    used = [metric for metric in options.get("metrics", ()) if isinstance(metric, Metric)]
    found = list(broken_rules(result, rules, keys, used))
    if args.fail_if_worse:
        found += worse_candidates(result, options.get("interval", 0.95), keys, used)
    if rules or args.fail_if_worse:
        if result.is_empty():
            found.append("no row has the values that the gate needs")
        is_per_class = args.command == "per-class"
        sizes, names = _sizes(args, data, options) if is_per_class else (result, keys)
        found += unjudged_rows(sizes, args.allow_missing or 0, names)
    if args.fail_if_missing and data.missing:
        found.append(f"{data.missing:,} of {data.size:,} rows have a missing value")
    if rules or args.fail_if_worse or args.fail_if_missing:
        found += [f"the partition {folder} has no rows" for folder in data.empty_partitions]
    return found


def _sizes(args: Namespace, data: Input, options: dict[str, Any]) -> tuple[pl.DataFrame, list[str]]:
    """Each group's counts of rows, and its keys. A table of classes shows no missing rows."""
    unused = ("by", "totals", "cluster", "labels", "interval", "zero_division")
    reading = {name: value for name, value in options.items() if name not in unused}
    taken = ("n", "n_missing", "accuracy")
    names = {key: key + "_key" * (key in taken) for key in options.get("by", [])}
    reading["by"] = [pl.col(key).alias(name) for key, name in names.items()]
    reading["totals"] = [names[key] for key in options.get("totals", [])] or None
    sizes = data.run(lambda rows: evaluate(rows, metrics=["accuracy"], **reading))
    return sizes, [*["model"] * has_model_columns(args), *names.values()]
