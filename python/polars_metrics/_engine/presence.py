"""Which rows a metric can use, by group and true class. `missing_share` follows from that.

It is counted beside the metrics, in the same pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import GROUP, Groups, ranked
from polars_metrics._families.family import Family
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import floats
from polars_metrics._inputs.numbers import nan_checks
from polars_metrics._inputs.observations import BASELINE, Observations, paired_truth
from polars_metrics._inputs.rows import read_optional_weight
from polars_metrics._tally.measures import Count, Sum
from polars_metrics._tally.tally import Spec, Tally, row_measures

ANSWERED = "rows with an answer"
"""Stands for a metric that reads `predicted`, which `n` counts even where no metric reads it."""
AMOUNTS = ("rows", "used", "weight", "used weight")


class Need(NamedTuple):
    """What a row must have. Metrics with the same need share it."""

    spec: Spec
    fields: dict[str, pl.Expr]
    """From the spec's tally: `class`, `used` and `used weight`. Of pairs, also each side's rows."""


def _complete(inputs: Sequence[pl.Expr], observations: Observations) -> Column:
    weight = [observations.columns["weight"].expr] if observations.weighted else []
    flag = pl.all_horizontal(each.is_not_null() for each in (*inputs, *weight))
    return Column(flag, pl.Boolean(), "whether a row is complete")


def _need(
    flags: Sequence[Column], true_class: tuple[str, Column] | None, observations: Observations
) -> Need:
    names = [f"has {flag.expr}" for flag in flags]
    dimensions = dict(zip(names, flags, strict=True)) | dict([true_class] if true_class else [])
    weight, checks = read_optional_weight(observations.columns)
    is_used = pl.all_horizontal(True, *names).fill_null(False)  # Null in a cell without rows.
    fields = {
        "class": pl.col(true_class[0]) if true_class else pl.lit(None),
        "used": pl.col("count") * is_used,
        "used weight": pl.col("count" if weight is None else "weight") * is_used,
    }
    if len(flags) == 2:
        sides = zip(("baseline", "candidate"), names, strict=True)
        fields |= {side: pl.col("count") * pl.col(name) for side, name in sides}
    return Need(Spec(dimensions, row_measures(weight, squares=False), checks), fields)


def need_of(family: Family[Any], metric: Metric, observations: Observations) -> Need:
    true_class = family.true_class(observations)
    if not (observations.is_stored and family.sums_prefix):
        return _need(
            [_complete(family.needed(metric, observations), observations)], true_class, observations
        )
    # A tally of sums has no cells of missing rows, but it counts the complete ones.
    spec, fields = _need([], true_class, observations)
    used = f"{family.sums_prefix}_count"
    mass = f"{family.sums_prefix}_weight" if observations.weighted else used
    spec |= Spec({}, {mass: Sum(pl.col(mass)), used: Count()})
    return Need(spec, fields | {"used": pl.col(used), "used weight": pl.col(mass)})


def paired_need_of(family: Family[Any], metric: Metric, observations: Observations) -> Need:
    sides = observations.suffixed(BASELINE), observations
    base, other = (family.true_class(side) for side in sides)
    true_class = (other[0], paired_truth(base[1], other[1])) if base and other else None
    return _need([_complete(family.needed(metric, s), s) for s in sides], true_class, observations)


def need_of_answers(observations: Observations) -> Need:
    truth, predicted = observations.column("truth"), observations.column("predicted")
    spec, fields = _need(
        [_complete([truth.expr, predicted.expr], observations)], None, observations
    )
    return Need(spec | Spec(row_checks=nan_checks(predicted)), fields)


@dataclass(frozen=True, eq=False)
class Presence:
    groups: pl.DataFrame
    """The keys of every group, sorted."""
    cells: pl.DataFrame
    """`GROUP`, the true `class` and the `AMOUNTS`. A group and class may have several cells."""

    @classmethod
    def of(cls, tally: Tally, need: Need) -> "Presence":
        groups, group = tally.groups.numbered(tally.frame)
        weight = "weight" if tally.weighted else "count"
        cells = tally.frame.with_columns(**need.fields, rows="count", weight=weight)
        cells = cells.select(*dict.fromkeys([*need.fields, *AMOUNTS]))
        return cls(groups, cells.with_columns(pl.Series(GROUP, group)))

    @classmethod
    def of_lists(cls, keys: Groups, cells: pl.DataFrame) -> "Presence":
        """From `CountedFamily.presence`. A row is in the cells of all its true classes, so each
        of those gets a negative cell without a class, which keeps the group's totals right."""
        groups, group = keys.numbered(cells)
        cells = cells.drop(keys.keys).with_columns(pl.Series(GROUP, group))
        of_classes = cells.drop_nulls("class").select(GROUP, -pl.col("rows", "used"))
        cells = pl.concat([cells, of_classes], how="diagonal")
        return cls(groups, cells.with_columns(pl.exclude("class").fill_null(0)))

    def total(self, amount: str) -> Array:
        """A count, for each group."""
        group = self.cells[GROUP].to_numpy()
        return sum_by(group, self.cells[amount].to_numpy(), len(self.groups))

    def take(self, groups: pl.DataFrame, places: Array) -> "Presence":
        """For other groups, each of which is the one at its place here, or at -1 has no rows."""
        wanted = pl.DataFrame({GROUP: places}).with_columns(new=pl.int_range(pl.len()))
        cells = self.cells.join(wanted, on=GROUP).drop(GROUP).rename({"new": GROUP})
        return Presence(groups, cells)

    def merged(self, groups: Groups) -> "Presence":
        """For broader groups."""
        broader, place = groups.numbered(self.groups)
        return Presence(
            broader, self.cells.with_columns(pl.Series(GROUP, place[self.cells[GROUP].to_numpy()]))
        )

    def missing_share(self) -> Array:
        """The largest of the shares of the rows and of the weight that are left out, and the mean
        of the true classes' shares. Without that mean, a rare class could be missing whole."""
        cells, size = self.cells, len(self.groups)
        group = cells[GROUP].to_numpy()
        rows, used, weight, used_weight = (floats(cells[name].fill_null(0)) for name in AMOUNTS)

        def share(index: Array, whole: Array, part: Array, length: int) -> Array:
            return sum_by(index, whole - part, length) / sum_by(index, whole, length)

        of_rows = share(group, rows, used, size)
        if not (of_rows > 0).any():
            return of_rows
        known = cells["class"].is_not_null().to_numpy()
        label, labels = ranked(cells["class"].drop_nulls())
        classes, place = distinct(group[known] * labels + label)
        of_class, owner = (
            share(place, rows[known], used[known], len(classes)),
            classes // max(labels, 1),
        )
        of_classes = sum_by(owner, np.nan_to_num(of_class), size) / sum_by(
            owner, ~np.isnan(of_class), size
        )
        of_weight = np.where(of_rows > 0, share(group, weight, used_weight, size), of_rows)
        return np.asarray(np.fmax(of_rows, np.fmax(of_weight, of_classes)).clip(0, 1))
