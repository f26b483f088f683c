"""The names in the stored format. `docs/pipelines.md` describes it.

Format 2 adds sums, whose names begin with the input that they are of. Format 1 allowed such a name
for a key, so a column is read as a sum only beside that input's count, and never if it is a key.
"""

from collections.abc import Collection, Mapping
from itertools import dropwhile

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option
from polars_metrics._tally.measures import Count, Extreme, Measure, Setting, Sum
from polars_metrics._tally.spread import Comoment, Spread
from polars_metrics._tally.tally import Spec

AMOUNTS = ("count", "weight", "weight_sq")
SETTINGS = ("positive", "bins")
_OPTIONAL = (*AMOUNTS[1:], *SETTINGS)
COLUMNS = ("truth", "predicted", "score", *AMOUNTS, *SETTINGS)
N_PERIODS = "n_periods"
"""A column of a result with `window=`."""
THRESHOLD = "threshold"
"""The key of a tally that was made with a list of them. It has every row once for each."""
INPUTS = ("amounts", "scores")
"""What regression metrics read, and what the losses of probabilities and calibration read."""


def input_of(name: str) -> str | None:
    """The input that a column would be a sum of."""
    prefix, _, rest = name.partition("_")
    return prefix if rest and prefix in INPUTS else None


def may_be_stored(name: str) -> bool:
    return name.lower() in (*COLUMNS, N_PERIODS, THRESHOLD) or input_of(name) is not None


def is_obsolete(name: str) -> bool:
    """Format 2 has sums that no method reads any more. Newer tallies merge without them."""
    return input_of(name) == "scores" and name.endswith(("_if_wrong_sum", "_classes_max"))


def sum_columns(names: Collection[str]) -> list[str]:
    """Those of these columns that are sums."""
    found = [name for name in names if f"{input_of(name)}_count" in names and input_of(name)]
    return [name for name in found if sum(input_of(n) == input_of(name) for n in found) > 1]


def without_false_sums(columns: dict[str, Column]) -> dict[str, Column]:
    """In a label tally, a prefix with no float column names keys of format 1."""
    summed = {
        None,
        *(input_of(name) for name, column in columns.items() if column.dtype.is_float()),
    }
    return {n: c for n, c in columns.items() if "truth" not in columns or input_of(n) in summed}


def require_storable(spec: Spec) -> None:
    """A stored tally is merged again by its columns' names, so each name must say what it is."""
    columns = [c for name, measure in spec.measures.items() for c in measure.columns(name)]
    read = spec_of_sums(
        {name: Column(pl.col(name), pl.Null(), name) for name in (*columns, *spec.dimensions)}
    )
    wrong = [name for name in spec.dimensions if name != "truth" and name not in read.dimensions]
    wrong += [
        n
        for n, m in spec.measures.items()
        if n not in AMOUNTS and type(read.measures.get(n)) is not type(m)
    ]
    if wrong:
        raise OptionError(f"the tally format has no name such as {wrong[0]!r} for what it holds.")


def spec_of_sums(columns: Mapping[str, Column]) -> Spec:
    """Every sum that a stored tally has. The end of a column's name says how it merges."""
    dimensions, measures = {}, dict[str, Measure]()
    for name in filter(input_of, columns):
        stem, _, ending = name.rpartition("_")
        if ending == "bin":
            dimensions[name] = columns[name]
        elif f"{stem}_m2" in columns and ending in ("weight", "mean", "m2"):
            measures[stem] = Spread(pl.col(name))
        elif ending == "comoment":
            spread = Spread(pl.col(name))
            measures[name] = Comoment((f"{stem}_truth", f"{stem}_predicted"), spread, spread)
        elif ending in ("min", "max"):
            measures[name] = Extreme("min" if ending == "min" else "max", pl.col(name))
        elif ending in ("bins", "probe"):
            measures[name] = Setting(None)
        else:
            measures[name] = Count() if ending == "count" else Sum(pl.col(name))
    return Spec(dimensions, measures)


def refuse_tally_as_rows(
    schema: Collection[str], inputs: dict[str, pl.Expr], used: Collection[str]
) -> None:
    read = {name for expr in inputs.values() for name in expr.meta.root_names()}
    cells = read >= {"truth", "predicted"} or (read >= {"truth", "score"} and "bins" in schema)
    as_weight = "weight" in inputs and "count" in inputs["weight"].meta.root_names()
    is_counted = "count" in used and ("repeats" in inputs or not as_weight)
    if cells and "count" in schema and not is_counted:
        raise OptionError(
            advice("the frame looks like a tally:", "the input looks like a tally:")
            + " it has a count column beside its cells, and reading it as rows would take "
            "each cell for one row. "
            + advice(
                "Leave out the truth and predicted arguments to",
                "Leave out --truth and --predicted to",
            )
            + " read it as a tally, or name that column with "
            + f"{option('count')}."
        )


def is_tally(schema: Collection[str], *, is_counted: bool) -> bool:
    """For a call that names one column. With `count=` it reads rows, unless they are in bins."""
    if {"count", "score", "bins"} <= set(schema):
        return True
    has_cells = {"truth", "predicted"} <= set(schema) or bool(sum_columns(schema))
    return "count" in schema and has_cells and not is_counted


def keys_with_totals(names: Collection[str]) -> dict[str, str]:
    """Each key that may have totals, and the column that would flag them."""
    return {key: f"{key}_total" for key in names if f"{key}_total" in names}


def refuse_reserved_keys(names: Collection[str], *, has_sums: bool) -> None:
    for name in names:
        is_sum = has_sums and (name == "truth" or input_of(name))
        if name == "predicted" or name.lower() in _OPTIONAL or is_sum:
            raise OptionError(
                f"the key {name!r} collides with a column of the tally format, and would be read "
                "back as that. "
                + advice(
                    f"Rename it, as in by=pl.col({name!r}).alias({'key_' + name!r}).",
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
    if N_PERIODS in dropwhile(lambda name: name != "count", schema):
        raise OptionError(
            f"this is a result of confusion with {option('window')}, as its column {N_PERIODS!r} "
            "shows. It counts a row in several windows. Make a tally, and put the window on that."
        )
    if list(schema)[-2:] in (["count", "share"], ["weight", "share"]):
        raise OptionError(
            "this is a result of confusion, as its column 'share' shows. Unlike a tally, it does "
            "not hold the missing rows. Make a tally, or drop that column if no row was missing."
        )
    needed = ["truth", "score" if "bins" in schema else "predicted", "count"]
    if sum_columns(schema) and not {"bins", "predicted"} & set(schema):
        needed = ["count"]
    if lacking := [name for name in needed if name not in schema]:
        raise OptionError(
            advice(
                "without the truth and predicted arguments the frame is read as a tally,",
                "without --truth and --predicted the input is read as a tally,",
            )
            + f" but it has no column {lacking[0]!r}. To evaluate rows, name both columns."
        )


def tally_columns(schema: Collection[str], keys: Collection[str], options: Options) -> list[str]:
    """The columns of the format that a tally has. The call groups by the columns in `keys`."""
    require_tally(schema)
    for name in ("threshold", "weight", "count"):
        if getattr(options, name) is not None:
            raise OptionError(
                f"{option(name)} cannot apply to a tally, whose rows are counted already. Pass it "
                "when you make the tally."
            )
    for name in options.prices:
        raise OptionError(f"a tally has no price for each row. Give {option(name)} a number.")
    if "weight_sq" in schema and "weight" not in schema:
        raise OptionError("the tally has weight_sq but no weight column. Keep both, or neither.")
    if options.interval is not None and "weight" in schema and "weight_sq" not in schema:
        raise OptionError("intervals need a weighted tally's weight_sq column: the sums of w * w.")
    binned = ("score", "bins") if "bins" in schema else ()
    names = [n for n in ("truth", "predicted", "positive", *binned, *AMOUNTS) if n in schema]
    return [*names, *sum_columns([name for name in schema if name not in keys])]
