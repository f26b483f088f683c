"""Reads a tally, and refuses one that would give a wrong answer."""

from collections.abc import Collection

import polars as pl

from polars_metrics._core.checks import Check
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.limits import MOST_TALLIED_ROWS
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._inputs.numbers import read_weight, require_number

AMOUNTS = ("count", "weight", "weight_sq")
SETTINGS = ("positive", "bins")
_OPTIONAL = (*AMOUNTS[1:], *SETTINGS)
COLUMNS = ("truth", "predicted", "score", *AMOUNTS, *SETTINGS)


def refuse_tally_as_rows(
    schema: Collection[str], inputs: dict[str, pl.Expr], used: Collection[str]
) -> None:
    read = {name for expr in inputs.values() for name in expr.meta.root_names()}
    cells = read >= {"truth", "predicted"} or (read >= {"truth", "score"} and "bins" in schema)
    if cells and "count" in schema and "count" not in used:
        raise OptionError(
            advice("the frame looks like a tally:", "the input looks like a tally:")
            + " it has a count column beside its cells, and reading it as rows would ignore "
            "count. "
            + advice(
                "Leave out the truth and predicted arguments to",
                "Leave out --truth and --predicted to",
            )
            + " read it as a tally, or drop the count column."
        )


def refuse_reserved_keys(names: Collection[str]) -> None:
    for name in names:
        if name == "predicted" or name.lower() in _OPTIONAL:
            raise OptionError(
                f"the key {name!r} collides with a column of the tally format, and would be read "
                "back as that. "
                + advice(
                    f"Rename it, as in by=pl.col({name!r}).alias({name + '_key'!r}).",
                    "Copy it with --column NAME=SQL, and group by the new name.",
                )
            )


def require_tally(schema: Collection[str]) -> None:
    for name in schema:
        if name.lower() in _OPTIONAL and name.lower() not in schema:
            raise OptionError(
                f"the tally has a column {name!r}. Rename it to {name.lower()!r} if it is the "
                "format's, and otherwise drop it."
            )
    needed = ("truth", "score" if "bins" in schema else "predicted", "count")
    if lacking := [name for name in needed if name not in schema]:
        raise OptionError(
            advice(
                "without the truth and predicted arguments the frame is read as a tally,",
                "without --truth and --predicted the input is read as a tally,",
            )
            + f" but it has no column {lacking[0]!r}. To evaluate rows, name both columns."
        )


def tally_inputs(schema: Collection[str], options: Options) -> dict[str, pl.Expr]:
    """The columns of a tally, by their role."""
    require_tally(schema)
    binned = "bins" in schema
    for name in ("threshold", "weight"):
        if getattr(options, name) is not None:
            raise OptionError(
                f"{option(name)} cannot apply to a tally, whose rows are counted already. Pass it "
                "when you make the tally."
            )
    if "weight_sq" in schema and "weight" not in schema:
        raise OptionError("the tally has weight_sq but no weight column. Keep both, or neither.")
    if options.interval is not None and "weight" in schema and "weight_sq" not in schema:
        raise OptionError("intervals need a weighted tally's weight_sq column: the sums of w * w.")
    names = ("truth", "predicted", "positive", *(("score", "bins") if binned else ()), *AMOUNTS)
    return {name: pl.col(name) for name in names if name in schema}


def tally_amounts(columns: dict[str, Column]) -> tuple[dict[str, pl.Expr], list[Check]]:
    """The counts and weights of a tally, with checks of each row."""
    count = columns["count"]
    if not count.dtype.is_numeric():
        raise DtypeError(
            f"the tally's count column is {count.dtype}. "
            + advice("Cast it to an integer.", "Store it as whole numbers.")
        )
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
                f"are mixed. Make them all with {option('weight')}, or drop weight and weight_sq.",
            )
            checks += [mixed, *weight_checks]
    return amounts, checks


def total_check(count: pl.Expr) -> Check:
    """Sums of counts are Int64, and would wrap. A running total finds that out as it streams."""
    return Check(
        count.cast(pl.Int128).cum_sum() > MOST_TALLIED_ROWS,
        "the tally's count column adds up to 2**62 or more, which is over the limit. "
        "A count is a number of rows; other amounts belong in weight.",
    )


def setting_checks(name: str, recorded: Column, given: str | int | None) -> list[Check]:
    """A tally records the `positive=` and `bins=` that made it. These checks span all of it."""
    value = recorded.expr.cast(pl.Int64 if name == "bins" else recorded.dtype).cast(pl.String)
    checks = [
        Check(
            (value.min() != value.max()) | (value.is_null().any() & value.is_not_null().any()),
            f"the tally's {name} column has more than one value: these tallies were made with "
            f"different {option(name)}, and cannot be merged.",
        )
    ]
    if given is not None:
        message = (
            f"the tally was made with another value than {as_given(name, given)}. Leave "
            f"{option(name)} out: the tally has applied its own."
        )
        checks.append(
            Check(value.ne_missing(str(given)).any(), message, value.min().fill_null("null"))
        )
    return checks


def stored_bin(columns: dict[str, Column]) -> tuple[pl.Expr, Check]:
    """The number of each row's bin, from the lower edge that the tally stores."""
    for name in ("score", "bins"):
        require_number(columns[name], f"a tally's {name}")
    score, bins = columns["score"].expr.cast(pl.Float64), columns["bins"].expr
    place = score * bins
    on_edge = ((place - place.round()).abs() < 1e-3) & place.round().is_between(0, bins - 1)
    message = (
        "the tally's score column holds a value that is not the lower edge of one of its bins. "
        "Store the bin's number divided by bins."
    )
    bad = score.is_not_null() & ~on_edge.fill_null(False)
    return place.round().cast(pl.Int32, strict=False), Check(bad, message)
