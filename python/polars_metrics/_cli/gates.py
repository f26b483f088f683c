"""Release gates: rules that every row of a result must meet."""

import argparse
import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from polars_metrics._errors import OptionError
from polars_metrics._formulas.registry import metric_named
from polars_metrics._text import group_text

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_RULE = re.compile(rf"\s*([\w.]+)\s*({'|'.join(_OPERATORS)})\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*")
_ROUNDING = 1e-12


class Gate(NamedTuple):
    column: str
    comparison: str
    limit: float
    text: str

    def holds(self, value: float | None) -> bool:
        if value is None or math.isnan(value):
            return False
        # A mean of 0.85 and 0.95 is 0.9, though its float is just below.
        on_limit = isinstance(value, float) and math.isclose(value, self.limit, rel_tol=_ROUNDING)
        return bool(_OPERATORS[self.comparison](self.limit if on_limit else value, self.limit))


def parse_gate(text: str) -> Gate:
    try:
        if rule := _RULE.fullmatch(text):
            return Gate(rule[1], rule[2], float(rule[3]), text.strip())
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is no rule. Write a column, one of {' '.join(_OPERATORS)} and a number, "
        "in quotes so that the shell leaves it alone: 'recall>=0.9'."
    )


def check_columns(gates: Sequence[Gate], schema: pl.Schema, keys: Sequence[str]) -> None:
    columns = [name for name, dtype in schema.items() if dtype.is_numeric() and name not in keys]
    for gate in gates:
        if gate.column not in columns:
            raise OptionError(
                f"--require {gate.text!r} names no column of the result. "
                f"Use one of {', '.join(columns)}."
            )


def _who(row: dict[str, object], keys: Sequence[str]) -> str:
    return group_text({key: row[key] for key in keys}) or "all rows"


def failures(result: pl.DataFrame, gates: Sequence[Gate], keys: Sequence[str]) -> Iterator[str]:
    for gate in gates:
        for row in result.iter_rows(named=True):
            # With no rows to count, that there are no errors shows nothing.
            is_empty = "n" not in keys and row.get("n") == 0
            if not gate.holds(value := None if is_empty else row[gate.column]):
                shown = "undefined" if value is None else f"{value:.12g}"
                yield f"{_who(row, keys)}: {gate.column} is {shown}, which fails {gate.text}"


def worse_candidates(result: pl.DataFrame, level: float, keys: Sequence[str]) -> Iterator[str]:
    """For the result of `compare`."""
    for row in result.iter_rows(named=True):
        metric = metric_named(row["metric"])
        if metric is None or metric.higher_is_better is None:
            raise OptionError(
                f"--fail-if-worse cannot judge {row['metric']}: neither direction is better. "
                "Drop that metric, or use --require."
            )
        difference, p = row["difference"], row["p_adjusted"]
        if p is None:
            yield f"{_who(row, keys)}: the comparison is undefined"
        elif p < 1 - level and (difference < 0) == metric.higher_is_better:
            yield f"{_who(row, keys)}: worse by {abs(difference):.4g}, with p_adjusted {p:.3g}"
