"""The groups of a verb: the same operations, whether there are keys or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import GroupCheck, assertion
from polars_metrics._core.limits import few_groups_checks
from polars_metrics._core.scope import Window, window_over


@dataclass(frozen=True)
class Groups:
    keys: tuple[str, ...]

    def also(self, *keys: str) -> "Groups":
        return Groups((*self.keys, *keys))

    @property
    def window(self) -> Window:
        return window_over(self.keys)

    def aggregate(
        self, frame: pl.LazyFrame, fields: Mapping[str, pl.Expr], checks: Sequence[GroupCheck] = ()
    ) -> pl.LazyFrame:
        """One row for each group."""
        if checks:
            # As a filter, the checks run whichever columns the user goes on to select.
            checked = self.aggregate(frame, {**fields, "passed": assertion(checks)})
            return checked.filter("passed").drop("passed")
        return frame.group_by(self.keys).agg(**fields) if self.keys else frame.select(**fields)

    def check(self, frame: pl.LazyFrame, checks: Sequence[GroupCheck]) -> pl.LazyFrame:
        """Run checks that aggregate a group, and keep its rows as they are."""
        return frame.filter(self.window(assertion(checks))) if checks else frame

    def join(self, left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
        """Add the columns of a frame that has one row for each group."""
        if not self.keys:
            return left.join(right, how="cross")
        return left.join(right, on=self.keys, how="left", nulls_equal=True)

    def each(self, frame: pl.LazyFrame, rows: pl.DataFrame) -> pl.LazyFrame:
        """The same rows for each group of a frame."""
        if not self.keys:
            return rows.lazy()
        groups = Groups(()).check(frame.select(self.keys).unique(), few_groups_checks(len(rows)))
        return groups.join(rows.lazy(), how="cross")
