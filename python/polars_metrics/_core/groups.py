"""The groups of a verb: the same operations, whether there are keys or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np
from polars_metrics._core.checks import GroupCheck, assertion, collect
from polars_metrics._core.limits import require_few_groups
from polars_metrics._core.scope import Window, window_over

GROUP = "group"
"""A column with the place of each row's group among the sorted groups."""
_FEW = 2_000
"""To sort so few values is quicker than to look them up."""
_NARROW_INTEGERS = (
    pl.Boolean,
    pl.Int8,
    pl.Int16,
    pl.Int32,
    pl.Int64,
    pl.UInt8,
    pl.UInt16,
    pl.UInt32,
)


def ranked(values: pl.Series) -> tuple[Array, int]:
    """Each value's place among the sorted distinct values, and their number. Null comes first."""
    physical = values.to_physical()
    is_in_order = physical.dtype in _NARROW_INTEGERS and values.dtype != pl.Categorical
    if is_in_order:
        integers = physical.cast(pl.Int64)
        if integers.has_nulls() and (least := cast(int, integers.min() or 0)) > -(2**63):
            integers = integers.fill_null(least - 1)
        if not integers.has_nulls():
            found, places = distinct(integers.to_numpy())
            return places, len(found)
    if len(values) < _FEW and not (values.dtype.is_nested() or values.dtype == pl.Null):
        places = values.rank("dense").fill_null(0).cast(pl.Int64).to_numpy() - (
            not values.has_nulls()
        )
        return places, places.max(initial=-1) + 1
    known = values.unique().sort().to_frame("value")
    return Groups(("value",)).places(values.to_frame("value"), known), len(known)


@dataclass(frozen=True)
class Groups:
    keys: tuple[str, ...]

    def also(self, *keys: str) -> "Groups":
        return Groups((*self.keys, *keys))

    def without(self, *keys: str) -> "Groups":
        return Groups(tuple(key for key in self.keys if key not in keys))

    @property
    def window(self) -> Window:
        return window_over(self.keys)

    def aggregate(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        fields: Mapping[str, pl.Expr],
        checks: Sequence[GroupCheck] = (),
    ) -> pl.DataFrame:
        """One row for each group, in no order. A LazyFrame is streamed."""
        if checks:
            return self.aggregate(frame, {**fields, "passed": assertion(checks)}).drop("passed")
        rows = frame.lazy()
        query = rows.group_by(self.keys).agg(**fields) if self.keys else rows.select(**fields)
        if isinstance(frame, pl.LazyFrame):
            return collect(query)
        return query.collect(engine="in-memory")

    def check(self, frame: pl.DataFrame, checks: Sequence[GroupCheck]) -> None:
        """Run checks that aggregate a group."""
        if not checks:
            return
        # The messages cost more than the checks, so they are worded only if one fails.
        fails = self.aggregate(frame, {"fails": pl.any_horizontal(check.bad for check in checks)})
        if fails["fails"].any():
            self.aggregate(frame, {}, checks)

    def sort(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.sort(self.keys) if self.keys else frame

    def keys_of(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Without keys it has no column, but still the frame's height."""
        return frame[list(self.keys)] if self.keys else pl.DataFrame(height=len(frame))

    def numbered(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
        """The groups in sorted order, and the place among them of each row's group.

        Without keys there is one group, even if there is no row.
        """
        places = np.zeros(len(frame), np.int64)
        if not self.keys:
            return pl.DataFrame(height=1), places
        for number, key in enumerate(self.keys):
            ranks, values = ranked(frame[key])
            places = distinct(places * values + ranks)[1] if number else ranks
        a_row_of_each = np.zeros(places.max(initial=-1) + 1, np.int64)
        a_row_of_each[places] = np.arange(len(places))
        return self.keys_of(frame)[a_row_of_each], places

    def places(self, frame: pl.DataFrame, groups: pl.DataFrame) -> Array:
        """For each row of a frame, the place of its group among these groups, or else -1."""
        if not self.keys:
            return np.full(len(frame), 0 if len(groups) else -1)
        places = groups.select(*self.keys, pl.int_range(pl.len()).alias("\1place"))
        return self.join(frame.select(self.keys), places)["\1place"].fill_null(-1).to_numpy()

    def join(self, left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        """Add the columns of a frame that has one row for each group. The rows keep their order."""
        if not self.keys:
            return left.join(right, how="cross", maintain_order="left")
        return left.join(right, on=self.keys, how="left", nulls_equal=True, maintain_order="left")

    def each(self, frame: pl.DataFrame, rows: pl.DataFrame, most: int | None) -> pl.DataFrame:
        """The same rows for each group of a frame. `most` limits those that `labels=` asks for."""
        if not self.keys:
            return rows
        groups = frame.select(self.keys).unique()
        if most is not None:
            require_few_groups(len(groups), len(rows), most)
        return groups.join(rows, how="cross")
