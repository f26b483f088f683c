"""Counts a stored tally in place of rows, and refuses one that would give a wrong answer."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from polars_metrics._backends.backend import Backend
from polars_metrics._core.checks import GroupCheck, RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_TALLIED_ROWS
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.numbers import read_weight
from polars_metrics._inputs.observations import Observations
from polars_metrics._tally.measures import Count, Extreme, Setting
from polars_metrics._tally.stored import AMOUNTS, INPUTS, SETTINGS, input_of
from polars_metrics._tally.tally import Spec, Tally


def lacking(observations: Observations, spec: Spec) -> list[str]:
    """The columns that a spec needs and the stored tally does not have."""
    needed = [c for name, measure in spec.measures.items() for c in measure.columns(name)]
    for name, column in spec.dimensions.items():
        needed += [name] if input_of(name) else column.expr.meta.root_names()
    present = {name for name, c in observations.columns.items() if name != "score"}
    present |= {"score"} if "bins" in present else set()
    return [name for name in needed if name not in present and not name.startswith("extra_")]


def count_stored(
    backend: Backend, observations: Observations, spec: Spec, given: Mapping[str, Setting]
) -> Tally:
    """Merge the stored cells into those of the spec. `given` are the call's own settings."""
    columns, groups = observations.columns, observations.groups
    settings = {name: given.get(name, Setting(None)) for name in SETTINGS if name in columns}
    settings |= {n: m for n, m in spec.measures.items() if isinstance(m, Setting) and input_of(n)}
    measures = {n: m for n, m in spec.measures.items() if n not in settings} | {"count": Count()}
    dimensions = {n: columns[n] if input_of(n) else c for n, c in spec.dimensions.items()}
    merging = Spec(
        dimensions | {name: columns[name] for name in settings},
        {name: measure.of_stored(name) for name, measure in measures.items()},
        [*_amount_checks(columns), *_sum_checks(columns, spec), *spec.row_checks],
        spec.group_checks,
    )
    # A cell with a count of zero stands for no row, so it makes no class "seen".
    tally = backend.where(pl.col("count").ne_missing(0)).count(groups, merging)
    checks = [check for name, setting in settings.items() for check in _same(name, setting)]
    too_many = GroupCheck(
        pl.col("count").sum() > MOST_TALLIED_ROWS,
        "the tally's count column adds up to 2**62 or more, which is over the limit. "
        "A count is a number of rows; other amounts belong in weight.",
    )
    counts = [name for name, measure in measures.items() if isinstance(measure, Count)]
    Groups(()).check(tally.frame, [too_many, *checks])
    return replace(
        tally,
        frame=tally.frame.with_columns(pl.col(counts).cast(pl.Int64, strict=False)),
        dimensions={name: tally.dimensions[name] for name in dimensions},
        measures=measures | settings,
    )


def _count_check(name: str, count: Column) -> RowCheck:
    if not count.dtype.is_numeric():
        raise DtypeError(
            f"the tally's {name} column is {count.dtype}. "
            + advice("Cast it to an integer.", "Store it as whole numbers.")
        )
    rows = count.expr.cast(pl.Int64, strict=False)
    return RowCheck(
        rows.is_null() | (rows < 0) | (rows != count.expr),
        f"the tally's {name} column holds a negative, fractional or null count. "
        "A count is a whole number of rows; sums of weights belong in weight.",
    )


def _amount_checks(columns: Mapping[str, Column]) -> list[RowCheck]:
    checks = [_count_check("count", columns["count"])]
    for name in AMOUNTS[1:]:
        if name in columns:
            weight, weight_checks = read_weight(columns[name])
            message = (
                f"the tally's {name} column holds a null, as when weighted and unweighted tallies "
                f"are mixed. Make them all with {option('weight')}, or drop weight and weight_sq."
            )
            checks += [RowCheck(weight.is_null(), message), *weight_checks]
    return checks


def _sum_checks(columns: Mapping[str, Column], spec: Spec) -> list[RowCheck]:
    """A null would drop a cell's losses from a sum, and leave its rows in the count."""
    gaps, checks = [], []
    for name, measure in spec.measures.items():
        if not (prefix := input_of(name)):
            continue
        count = pl.col(f"{prefix}_count")
        gaps.append(count.is_null())
        # Rows without weight have no largest value.
        weight = pl.col(f"{prefix}_weight") if "weight" in columns else count
        used = (weight if isinstance(measure, Extreme) else count) > 0
        gaps += [pl.col(column).is_null() & used for column in measure.columns(name)]
        if isinstance(measure, Count):
            checks.append(_count_check(name, columns[name]))
            message = f"the tally's {name} column exceeds its count column, which has every row."
            checks.append(RowCheck(count > pl.col("count"), message))
    if "truth" in spec.dimensions:
        # A row that has an amount or a score in full has a truth.
        counts = (
            columns[f"{prefix}_count"].expr for prefix in INPUTS if f"{prefix}_count" in columns
        )
        gaps += [pl.col("truth").is_null() & (count > 0) for count in counts]
    message = (
        "some cells of the tally lack a sum or labels that are needed, as when tallies of "
        f"other metrics are mixed. Make them all with the same {option('metrics')}."
    )
    return [RowCheck(pl.any_horizontal(gaps), message), *checks] if gaps else []


def _same(name: str, setting: Setting) -> list[GroupCheck]:
    """A tally records the settings that made it. These checks span all of it."""
    value = pl.col(name).cast(pl.String if name == "positive" else pl.Float64)
    shown = pl.col(name).cast(pl.String).min().fill_null("null")
    if name.endswith("_probe"):
        differs = ((value - setting.given).abs() > 1e-9 * value.abs()).any()
        message = (
            f"the tally's {name} column shows that it was made with another formula for this "
            "loss. Make the tally again, or use the loss as it was."
        )
        return [] if setting.given is None else [GroupCheck(differs, message)]
    flag = option(name.rpartition("_")[2])
    checks = [
        GroupCheck(
            (value.min() != value.max()) | (value.is_null().any() & value.is_not_null().any()),
            f"the tally's {name} column has more than one value: these tallies were made with "
            f"different {flag}, and cannot be merged.",
        )
    ]
    if setting.given is not None:
        message = (
            f"the tally was made with another value than this call's {flag}. Leave {flag} out: "
            "the tally has applied its own."
        )
        checks.append(GroupCheck(value.ne_missing(pl.lit(setting.given)).any(), message, shown))
    return checks
