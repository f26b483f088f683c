"""Reads a tally, and refuses one that would give a wrong answer."""

from collections.abc import Collection

import polars as pl

from polars_metrics._errors import DtypeError, OptionError
from polars_metrics._inputs.checks import Check
from polars_metrics._inputs.columns import Column
from polars_metrics._inputs.numbers import read_weight
from polars_metrics._inputs.options import Options

AMOUNTS = ("count", "weight", "weight_sq")


def refuse_tally_as_rows(
    schema: pl.Schema, inputs: dict[str, pl.Expr], used: Collection[str]
) -> None:
    read = {name for role in ("truth", "predicted") for name in inputs[role].meta.root_names()}
    if read >= {"truth", "predicted"} and "count" in schema and "count" not in used:
        raise OptionError(
            "the frame looks like a tally: it has the columns truth, predicted and count, and "
            "reading it as rows would ignore count. Leave out the truth and predicted arguments "
            "to read it as a tally, or drop the count column."
        )


def tally_inputs(schema: pl.Schema, options: Options) -> dict[str, pl.Expr]:
    """The columns of a tally, by their role."""
    if lacking := [name for name in ("truth", "predicted", "count") if name not in schema]:
        raise OptionError(
            "without the truth and predicted arguments the frame is read as a tally, but it "
            f"has no column {lacking[0]!r}. To evaluate rows, name both columns."
        )
    for name in ("threshold", "weight"):
        if getattr(options, name) is not None:
            raise OptionError(
                f"{name}= cannot apply to a tally, whose rows are counted already. "
                "Pass it when you make the tally."
            )
    if "weight_sq" in schema and "weight" not in schema:
        raise OptionError("the tally has weight_sq but no weight column. Keep both, or neither.")
    names = ("truth", "predicted", "positive", *AMOUNTS)
    return {name: pl.col(name) for name in names if name in schema}


def tally_amounts(columns: dict[str, Column]) -> tuple[dict[str, pl.Expr], list[Check]]:
    """The counts and weights of a tally, with checks of each row."""
    count = columns["count"]
    if not count.dtype.is_numeric():
        raise DtypeError(f"the tally's count column is {count.dtype}. Cast it to an integer.")
    rows = count.expr.cast(pl.Int64, strict=False)
    amounts = {"count": rows}
    checks = [
        Check(
            rows.is_null() | (rows < 0) | (rows != count.expr),
            "the tally's count column holds a negative, fractional or null count. "
            "A count is a whole number of rows; sums of weights belong in weight.",
        )
    ]
    for name in AMOUNTS[1:]:
        if name in columns:
            amounts[name], weight_checks = read_weight(columns[name])
            mixed = Check(
                amounts[name].is_null() & (rows > 0),
                f"the tally's {name} column holds a null, as when weighted and unweighted tallies "
                "are mixed. Make them all with weight=, or drop weight and weight_sq.",
            )
            checks += [mixed, *weight_checks]
    return amounts, checks


def positive_checks(recorded: Column, positive: str | int | None) -> list[Check]:
    """A tally made with `positive=` records it. These checks aggregate the whole tally."""
    label = recorded.expr.cast(pl.String)
    checks = [
        Check(
            label.n_unique() > 1,
            "the tally's positive column has more than one value: these tallies were made with "
            "different positive= labels, and cannot be merged.",
        )
    ]
    if positive is not None:
        message = (
            f"the tally was made with another label than positive={positive!r}. "
            "Leave positive= out: the tally has applied its own."
        )
        checks.append(Check((label != str(positive)).any(), message, label.min()))
    return checks
