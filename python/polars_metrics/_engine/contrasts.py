"""Sets two groups of one table side by side, for `compare` and `disparity`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields, defined, record
from polars_metrics._engine.planning import Measured
from polars_metrics._families.family import Outcome
from polars_metrics._families.metric import Metric
from polars_metrics._families.units import UnitMean, left_out
from polars_metrics._inference.clusters import CLUSTER, influence, sharing_clusters
from polars_metrics._inference.conclusions import with_conclusions
from polars_metrics._inference.differences import SIDES
from polars_metrics._inference.estimate import Estimate


class Contrast(NamedTuple):
    groups: Groups
    """The keys of the table."""
    varying: Sequence[str]
    """Those that differ between the two sides, such as the model."""
    grid: pl.DataFrame
    """A row for each contrast: the candidate's keys, and each of `varying` as `<key> baseline`."""

    def side_by_side(self, table: pl.DataFrame) -> pl.DataFrame:
        """The grid, with each of the table's other columns once for each side."""
        values = pl.exclude(self.groups.keys)
        wide = self.groups.join(
            self.grid, table.select(*self.groups.keys, values.name.suffix(" candidate"))
        )
        of_baseline = table.select(*self._as_baseline(), values.name.suffix(" baseline"))
        return self._baseline_groups().join(wide, of_baseline)

    def _baseline_groups(self) -> Groups:
        return Groups(tuple(k + " baseline" * (k in self.varying) for k in self.groups.keys))

    def _as_baseline(self) -> list[pl.Expr]:
        pairs = zip(self.groups.keys, self._baseline_groups().keys, strict=True)
        return [pl.col(key).alias(name) for key, name in pairs]

    def of_estimates(self, measured: Measured, metrics: Sequence[Metric]) -> pl.DataFrame:
        """`side_by_side`, and with clusters `n_clusters` and an allowance for those both share."""
        wide = self.side_by_side(measured.table)
        if (influences := measured.influences) is None:
            return wide
        used = influences.filter(pl.col("n") > 0)
        own = [influence(metric.name) for metric in metrics]
        of_baseline = used.select(
            *self._as_baseline(), CLUSTER, *(u.name.suffix(" baseline") for u in own)
        )
        both = used.join(self.grid, on=self.groups.keys, nulls_equal=True).join(
            of_baseline, on=self._baseline_groups().also(CLUSTER).keys, nulls_equal=True
        )
        sums = {"shared": pl.len().cast(pl.Int64)}
        estimates: Fields = {}
        for metric in metrics:
            name = metric.name
            sums[f"{name} covariance"] = (influence(name) * influence(name, " baseline")).sum()
            base, other = (Estimate.read(name, f" {side}") for side in SIDES)
            covariance = pl.col(f"{name} covariance").fill_null(0)
            for side, e in zip(
                SIDES, sharing_clusters(metric.scale, base, other, covariance), strict=True
            ):
                estimates |= {f"{column} {side}": value for column, value in e.stored(name).items()}
        every = pl.sum_horizontal(f"n_clusters {side}" for side in SIDES)
        wide = self.groups.join(wide, self.groups.aggregate(both, sums))
        return wide.with_columns(n_clusters=every - pl.col("shared").fill_null(0), **estimates)


def rows_used(metric: Metric) -> list[pl.Expr]:
    """For the baseline and the candidate: the rows that the metric can use."""
    return [Outcome.read(metric.name, f" {side}").used.fill_null(0) for side in SIDES]


def every_row() -> list[pl.Expr]:
    return [(pl.col(f"n {side}") + pl.col(f"n_missing {side}")).fill_null(0) for side in SIDES]


def missing_share(metric: Metric) -> pl.Expr:
    """The larger of the two sides' shares of rows that the metric left out."""
    if isinstance(metric, UnitMean):
        return pl.max_horizontal(left_out(metric, f" {side}") for side in SIDES)
    sides = zip(every_row(), rows_used(metric), strict=True)
    return pl.max_horizontal(defined((every - used) / every) for every, used in sides)


def concluded(
    wide: pl.DataFrame, kept: Sequence[str], rows: Mapping[Metric, Fields], z: float
) -> pl.DataFrame:
    """One row for each metric, from columns for each, with its bounds and p-values."""
    records = (
        record(
            row | {"metric": pl.lit(metric.name), "is higher": pl.lit(metric.better == "higher")}
        )
        for metric, row in rows.items()
    )
    long = wide.select(*kept, row=pl.list(records)).explode("row").unnest("row")
    long = long.with_columns(difference=pl.col("candidate_value") - pl.col("baseline_value"))
    return with_conclusions(long, [metric.scale for metric in rows], z, pl.col("is higher"))


def metric_order(metrics: Sequence[Metric]) -> pl.Expr:
    return pl.col("metric").cast(pl.Enum([metric.name for metric in metrics]))
