"""Counts a stored tally in place of rows, and refuses one that would give a wrong answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import polars as pl

from polars_metrics._backends.backend import Backend
from polars_metrics._core.checks import GroupCheck, RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DataError, DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_TALLIED_ROWS
from polars_metrics._core.scope import Fields, total
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.numbers import read_weight
from polars_metrics._inputs.observations import Observations
from polars_metrics._tally.measures import Aggregate, Count, Extreme, Setting
from polars_metrics._tally.stored import AMOUNTS, INPUTS, SETTINGS, input_of, is_obsolete
from polars_metrics._tally.tally import Spec, Tally


def lacking(observations: Observations, spec: Spec) -> list[str]:
    """The columns that a spec needs and the stored tally does not have."""
    needed = [c for name, measure in spec.measures.items() for c in measure.columns(name)]
    for name, column in spec.dimensions.items():
        needed += [name] if input_of(name) else column.expr.meta.root_names()
    present = {name for name, c in observations.columns.items() if name != "score"}
    present |= {"score"} if "bins" in present else set()
    return [name for name in needed if name not in present and not name.startswith("extra_")]


@dataclass(frozen=True, eq=False)
class StoredBackend(Backend):
    """Counts by merging the cells of a stored tally, wherever those are."""

    cells: Backend
    observations: Observations
    settings: Mapping[str, Setting]
    """The call's options that the tally has applied already, and that so must match."""
    totals: Mapping[str, tuple[pl.Expr, pl.Expr]]
    """For each column named like the flag of a total: it, and its key."""
    holdings: Callable[[], str]

    @property
    def schema(self) -> pl.Schema:
        return self.cells.schema

    def aggregate(self, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.DataFrame:
        return self.cells.aggregate(by, aggregates)

    def rows(self, what: str) -> NoReturn:
        raise OptionError(
            f"{what} needs each row's own value, which a tally lacks. {self.holdings()} "
            "Pass the rows."
        )

    def where(self, condition: pl.Expr) -> Self:
        return replace(self, cells=self.cells.where(condition))

    def piped(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Self:
        return replace(self, cells=self.cells.piped(step))

    def stacked(self, variants: Sequence[Fields]) -> NoReturn:
        self.rows("a column for each model")

    def paired(
        self, groups: Groups, ids: Sequence[str], is_baseline: pl.Expr, if_repeated: str
    ) -> NoReturn:
        self.rows("pairing")

    def require(self, spec: Spec, what: str) -> None:
        if not (absent := lacking(self.observations, spec)):
            return
        if input_of(absent[0]):
            mend = f"Make it again with the metric in {option('metrics')}"
        elif "bins" in absent:
            mend = f"Make it with {option('bins')}"
        else:
            mend = f"Make it from predicted labels, or from scores with {option('threshold')}"
        raise OptionError(
            f"this tally cannot give {what}: it lacks the column {absent[0]!r}. "
            f"{self.holdings()} {mend}, or pass the rows."
        )

    def count(self, groups: Groups, spec: Spec) -> Tally:
        columns = self.observations.columns
        settings = {n: self.settings.get(n, Setting(None)) for n in SETTINGS if n in columns}
        settings |= {
            n: m for n, m in spec.measures.items() if isinstance(m, Setting) and input_of(n)
        }
        measures = {n: m for n, m in spec.measures.items() if n not in settings} | {
            "count": Count()
        }
        dimensions = {n: columns[n] if input_of(n) else c for n, c in spec.dimensions.items()}
        kinds = {f"kind by {flag}": _kind(*both) for flag, both in self.totals.items()}
        merging = Spec(
            dimensions | kinds | {name: columns[name] for name in settings},
            {name: measure.of_stored(name) for name, measure in measures.items()},
            [*_amount_checks(columns), *_sum_checks(columns, spec), *spec.row_checks],
            spec.group_checks,
        )
        # A cell with a count of zero stands for no row, so it makes no class "seen".
        tally = self.cells.where(pl.col("count").ne_missing(0)).count(groups, merging)
        checks = [check for name, setting in settings.items() for check in _same(name, setting)]
        too_many = GroupCheck(
            pl.col("count").sum() > MOST_TALLIED_ROWS,
            "the tally's count column adds up to 2**62 or more, which is over the limit. "
            "A count is a number of rows; other amounts belong in weight.",
        )
        Groups(()).check(tally.frame, [too_many, *checks])
        counts = [name for name, measure in measures.items() if isinstance(measure, Count)]
        frame = tally.frame.with_columns(pl.col(counts).cast(pl.Int64, strict=False))
        for flag in self.totals:
            _refuse_totals(frame, flag, list(dimensions))
        kept = {name: tally.dimensions[name] for name in (*dimensions, *kinds)}
        return Tally(frame, groups, kept, measures | settings).keeping(*dimensions)


_PLAIN, _TOTAL, _OTHER = range(3)


def _kind(flag: pl.Expr, key: pl.Expr) -> Column:
    """In a total the flag is true and the key is null."""
    flagged = pl.when(key.is_null()).then(_TOTAL).otherwise(_OTHER)
    kind = pl.when(flag.cast(pl.String) == "true").then(flagged).otherwise(_PLAIN)
    return Column(kind.cast(pl.Int8), pl.Int8(), "the kind of a cell")


def _refuse_totals(cells: pl.DataFrame, flag: str, dimensions: Sequence[str]) -> None:
    """A matrix with totals has a tally's columns, but counts each row more than once.

    A tally may have keys of its own with such names. Then its "totals" do not hold the other rows.
    """
    sums = {
        str(kind): total(pl.col(f"kind by {flag}") == kind, pl.col("count")) for kind in range(3)
    }
    plain, totals, others = Groups(tuple(dimensions)).aggregate(cells, sums)[list(sums)]
    if plain.sum() and not others.sum() and (totals >= plain).all():
        raise DataError(
            f"the tally has totals, as its column {flag!r} shows, so rows would count twice. "
            "Leave out the rows where it is true, or group by it."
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
        if not (prefix := input_of(name)) or is_obsolete(name):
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
