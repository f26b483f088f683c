"""What a family gives for a call. Each column or array has an element for each sorted group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.groups import Groups, ranked
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate


def _taken(outcome: Any, groups: Array) -> dict[str, Any]:
    """Each field of an outcome, for these groups."""
    parts = {field.name: getattr(outcome, field.name) for field in fields(outcome)}
    return {
        name: part.gather(groups) if isinstance(part, pl.Series) else part.take(groups)
        for name, part in parts.items()
        if part is not None
    }


class Named(Protocol):
    @property
    def name(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Outcome:
    """One metric."""

    value: pl.Series
    """The value, or what `zero_division=` puts in place of an undefined one."""
    used: pl.Series
    """The number of rows that it rests on."""
    max_error: pl.Series | None = None
    """A bound on the distance to the exact value, where scores were binned."""
    estimate: Estimate | None = None
    """If the call wants one. It takes the rows to be independent, even where there are clusters."""
    influence: Influence | None = None
    """Beside an estimate, if the call has clusters."""

    def take(self, groups: Array) -> Self:
        return replace(self, **_taken(self, groups))

    @cached_property
    def widened(self) -> Estimate:
        """The estimate, with its clusters."""
        assert self.estimate is not None
        return self.estimate if self.influence is None else self.influence.widen(self.estimate)


@dataclass(frozen=True, eq=False)
class PairedOutcome:
    """One metric of two models, on the examples that both have scored."""

    baseline: pl.Series
    candidate: pl.Series
    difference: Difference
    influence: Influence | None = None

    def take(self, groups: Array) -> Self:
        return replace(self, **_taken(self, groups))


Kind = TypeVar("Kind", Outcome, PairedOutcome)


@dataclass(frozen=True, eq=False)
class Measured(Generic[Kind]):
    groups: pl.DataFrame
    """The keys of every group that has rows, sorted. Unless paired, also `n` and `n_missing`."""
    outcomes: dict[str, Kind]
    """By the metrics' names."""

    def __or__(self, other: Self) -> Self:
        """With the outcomes of another family, for the same groups."""
        assert len(self.groups) == len(other.groups)
        return replace(self, outcomes=self.outcomes | other.outcomes)


def value_column(metric: Named) -> str:
    """Where `measured` finds a metric. A name of the user's could be that of another column."""
    return f"value of {metric.name}"


def measured(groups: Groups, table: pl.DataFrame, metrics: Iterable[Named]) -> Measured[Outcome]:
    """From a sorted table with the keys, `n`, `n_missing` and each metric's `value_column`."""
    outcomes = {m.name: Outcome(table[value_column(m)], table["n"]) for m in metrics}
    return Measured(table[[*groups.keys, "n", "n_missing"]], outcomes)


def with_estimates(
    values: Measured[Outcome], estimates: Mapping[str, tuple[Estimate, Influence | None]]
) -> Measured[Outcome]:
    outcomes = {
        name: replace(values.outcomes[name], estimate=estimate, influence=influence)
        for name, (estimate, influence) in estimates.items()
    }
    return replace(values, outcomes=values.outcomes | outcomes)


def floats(column: pl.Series) -> Array:
    """For `_inference`, where NaN stands for null."""
    return column.cast(pl.Float64).to_numpy()


def as_column(values: Array) -> pl.Series:
    return pl.Series(values=values, dtype=pl.Float64, nan_to_null=True)


class Clusters(NamedTuple):
    """The clusters of each group, sorted by the two."""

    group: Array
    code: Array
    """A number that is the same for one cluster in every group."""
    place: Array
    """For each row or cell that they were made from: its place among them."""
    times: Array
    """How many clusters each stands for."""

    @classmethod
    def of(cls, group: Array, cluster: pl.Series) -> "Clusters":
        """From the group and the cluster of each row or cell that counts."""
        codes, count = ranked(cluster)
        found, place = distinct(group * count + codes)
        return cls(found // max(count, 1), found % max(count, 1), place, np.ones(len(found)))

    def of_groups(self, first: int, end: int, cells: slice) -> "Clusters":
        """Those of a range of groups, numbered from 0. `cells` are those groups' own."""
        own = slice(*np.searchsorted(self.group, [first, end]))
        place = self.place[cells] - own.start
        return Clusters(self.group[own] - first, self.code[own], place, self.times[own])

    def sum(self, amounts: Array) -> Array:
        """From an amount for each row or cell to one for each cluster."""
        return sum_by(self.place, amounts, len(self.group))

    def change_of_mean(self, sums: Array, masses: Array, groups: int) -> Array:
        """How far its group's mean falls when a cluster is deleted, from each row's or cell's."""
        own, mass = self.sum(sums), self.sum(masses)
        whole, all_mass = (sum_by(self.group, x, groups)[self.group] for x in (own, mass))
        return np.asarray((own - mass * (whole / all_mass)) / (all_mass - mass))

    def influence(self, change: Array, value: Array) -> Influence:
        """`change` is how far its group's `value` falls when a cluster is deleted."""
        return Influence.by_jackknife(self.group, self.code, change, self.times, value)
