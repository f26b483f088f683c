"""What to count, and the result of counting it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._tally.measures import Count, Measure, Sum


@dataclass(frozen=True, eq=False)
class Spec:
    """What to count in each group. Equal names in two specs must mean the same thing."""

    dimensions: Mapping[str, Column] = field(default_factory=dict)
    """What tells the cells of a group apart, such as the two labels or a score's bin."""
    measures: Mapping[str, Measure] = field(default_factory=dict)
    row_checks: Sequence[RowCheck] = ()
    """They are tied to the measure `count`, which a spec that has them must have too."""
    group_checks: Sequence[GroupCheck] = ()
    """They read the columns of the tally, not the rows."""
    reshape: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
    """A step before counting, such as one row for each item of a list. Only Polars can take it."""

    def __or__(self, other: "Spec") -> "Spec":
        """Both in one pass."""
        checks = {(c.message, str(c.bad)): c for c in (*self.row_checks, *other.row_checks)}
        return Spec(
            {**self.dimensions, **other.dimensions},
            {**self.measures, **other.measures},
            list(checks.values()),
            [*self.group_checks, *other.group_checks],
            self.reshape or other.reshape,
        )


def row_measures(weight: pl.Expr | None, *, squares: bool) -> dict[str, Measure]:
    """`count`, with weights `weight`, and with `squares` also `weight_sq`, which intervals need."""
    measures: dict[str, Measure] = {"count": Count()}
    if weight is not None:
        measures["weight"] = Sum(weight)
    if weight is not None and squares:
        measures["weight_sq"] = Sum(weight * weight)
    return measures


@dataclass(frozen=True, eq=False)
class Tally:
    """One row for each group and cell. The columns are the keys, dimensions and measures."""

    frame: pl.DataFrame
    groups: Groups
    dimensions: Mapping[str, Column]
    measures: Mapping[str, Measure]

    @property
    def weighted(self) -> bool:
        return "weight" in self.measures

    def only(self, measures: Iterable[str]) -> "Tally":
        """With those of these measures that it has."""
        return replace(self, measures={n: self.measures[n] for n in measures if n in self.measures})

    def keeping(self, *dimensions: str) -> "Tally":
        """Merge the cells that these dimensions do not tell apart."""
        if set(dimensions) == set(self.dimensions):
            return self
        return self.regroup(self.groups, {name: self.dimensions[name] for name in dimensions})

    def regroup(self, groups: Groups, dimensions: Mapping[str, Column]) -> "Tally":
        """Merge into other groups and cells. Both may be made of any keys and dimensions."""
        cells = groups.also(*dimensions)
        frame = self.frame.with_columns(**{name: c.expr for name, c in dimensions.items()})
        before: Fields = {}
        merged: Fields = {}
        for name, measure in self.measures.items():
            before |= measure.before_merging(name, cells.window)
            merged |= measure.merged(name)
        frame = cells.aggregate(frame.with_columns(**before), merged)
        return Tally(frame, groups, as_counted(dimensions), self.measures)


def as_counted(dimensions: Mapping[str, Column]) -> dict[str, Column]:
    """The dimensions as columns of a tally."""
    return {name: replace(column, expr=pl.col(name)) for name, column in dimensions.items()}
