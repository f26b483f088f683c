"""Applies the gates that a command's flags ask for."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_metrics._cli.inputs import Input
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
        sizes, names = _sizes(data, options) if args.command == "per-class" else (result, keys)
        found += unjudged_rows(sizes, args.allow_missing or 0, names)
    if args.fail_if_missing and data.missing:
        found.append(f"{data.missing:,} of {data.size:,} rows have a missing value")
    if rules or args.fail_if_worse or args.fail_if_missing:
        found += [f"the partition {folder} has no rows" for folder in data.empty_partitions]
    return found


def _sizes(data: Input, options: dict[str, Any]) -> tuple[pl.DataFrame, list[str]]:
    """Each group's counts of rows, and its keys. A table of classes shows no missing rows."""
    unused = ("by", "labels", "interval", "zero_division")
    reading = {name: value for name, value in options.items() if name not in unused}
    taken = ("n", "n_missing", "accuracy")
    keys = {key + "_key" * (key in taken): key for key in options.get("by", [])}
    by = [pl.col(key).alias(name) for name, key in keys.items()]
    return data.run(lambda rows: evaluate(rows, by=by, metrics=["accuracy"], **reading)), list(keys)
