"""Counts a Polars frame, or Arrow data that Polars reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import xor
from typing import Self

import polars as pl

from polars_metrics._backends import hot_table, shortcuts
from polars_metrics._backends.backend import Backend
from polars_metrics._backends.kinds import REPEATS, Kind
from polars_metrics._core.checks import RowCheck, assertion, collect
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields, record, total
from polars_metrics._core.workarounds import IS_BEFORE_POLARS_2_2
from polars_metrics._inputs.observations import BASELINE
from polars_metrics._tally.measures import Aggregate, in_polars
from polars_metrics._tally.tally import Spec, Tally


@dataclass(frozen=True, eq=False)
class PolarsBackend(Backend):
    frame: pl.LazyFrame
    kind: Kind
    in_memory: bool = False
    """Whether the frame is plain columns in memory: cheap to read twice, and under 2**32 rows."""
    is_resident: bool = False
    """The same of a user's lazy frame, which we must not run ourselves."""

    @property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @property
    def is_lazy(self) -> bool:
        return self.kind == "lazy"

    def _derived(self, frame: pl.LazyFrame) -> Self:
        return replace(self, frame=frame, in_memory=False, is_resident=False)

    def count(self, groups: Groups, spec: Spec) -> Tally:
        if spec.reshape is not None:
            return Backend.count(self._derived(spec.reshape(self.rows("lists"))), groups, spec)
        if shortcuts.counts_pairs(spec):
            is_boolean = all(column.dtype == pl.Boolean for column in spec.dimensions.values())
            complete = is_boolean and self._has_no_nulls(spec)
            if complete or (is_boolean and spec.nulls_are_alike):
                return shortcuts.boolean_cells(self, groups, spec, complete=complete)
            if (
                spec.margins_suffice
                and (self.in_memory or self.is_resident)
                and not spec.row_checks
            ):
                return shortcuts.margins(self.frame, groups, spec, self.once, eager=self.in_memory)
        return super().count(groups, spec)

    def _has_no_nulls(self, spec: Spec) -> bool:
        """Whether that is known of the dimensions. Only rows in memory can be asked."""
        nulls = {name: column.expr.null_count() for name, column in spec.dimensions.items()}
        return self.in_memory and not any(collect(self.frame.select(**nulls)).row(0))

    def aggregate(self, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.LazyFrame:
        frame = self.frame
        if REPEATS in self.schema:
            if all(a.function in ("count", "min", "max") for a in aggregates.values()):
                aggregates = {name: _of_repeats(a) for name, a in aggregates.items()}
            else:
                frame = self.rows("sums")
        if IS_BEFORE_POLARS_2_2 and pl.Struct in self.schema.dtypes():
            # These versions panic when `when` meets a struct in several chunks.
            frame = frame.map_batches(pl.DataFrame.rechunk, streamable=True)
        columns, fields = dict(by), {}
        for name, (function, inputs) in aggregates.items():
            if function != "count":
                named = {f"{name} {n}": expr for n, expr in enumerate(inputs)}
                columns |= named
                fields[name] = in_polars(Aggregate(function, tuple(map(pl.col, named))))
            elif self.in_memory and not inputs:
                fields[name] = pl.len().cast(pl.Int64)
            else:
                # Beyond 2**32 rows, which only a stream can have, `pl.len()` fails and a sum of
                # Booleans wraps. So ones are summed. Choosing them is faster than a cast.
                one = pl.lit(1, pl.Int8)
                columns[f"{name} 0"] = pl.when(*inputs).then(one).otherwise(0) if inputs else one
                fields[name] = pl.col(f"{name} 0").sum()
        rows, cells = frame.with_columns(**columns), Groups(tuple(by))
        return shortcuts.aggregate(rows, cells, fields, in_memory=self.in_memory)

    def rows(self, what: str) -> pl.LazyFrame:
        if REPEATS not in self.schema:
            return self.frame
        return self.frame.with_columns(pl.int_ranges(REPEATS)).explode(REPEATS).drop(REPEATS)

    def rereadable(self) -> Self:
        """A reader gives its rows only once. Work that holds the rows anyway keeps them."""
        if self.kind != "reader":
            return self
        return replace(self, frame=collect(self.frame).lazy(), kind="eager", in_memory=True)

    def where(self, condition: pl.Expr) -> Self:
        return self._derived(self.frame.filter(condition))

    def stacked(self, variants: Sequence[Fields]) -> Self:
        if len(variants) == 1:
            return self._derived(self.frame.with_columns(**variants[0]))
        listed = self.frame.with_columns(variant=pl.list(map(record, variants)))
        return self._derived(
            listed.drop(variants[0], strict=False).explode("variant").unnest("variant")
        )

    def paired(
        self, groups: Groups, ids: Sequence[str], is_baseline: pl.Expr, if_repeated: str
    ) -> Self:
        on, rows = [*groups.keys[:-1], *ids], self.rows("pairs").drop_nulls(list(ids))
        if self.in_memory and len(ids) == 1:
            found = shortcuts.paired_by_id(collect(rows), groups, ids[0], is_baseline)
            if found is not None:
                return self._derived(found)
        # Distinct values are counted fastest in a list.
        listed = (pl.struct(ids) if len(ids) > 1 else pl.col(ids[0])).implode(maintain_order=False)
        by_model = groups.aggregate(rows, {"ids": listed})
        repeated = pl.col("ids").list.n_unique() < pl.col("ids").list.len()
        checked = by_model.filter(assertion([RowCheck(repeated, if_repeated)]))
        # The baseline waits for the check: on repeated ids the join would grow with their square.
        gate = self.once(checked.select(gate=total(pl.col("ids").is_not_null())))
        # A join on one integer is twice as fast as on several keys. The filter undoes collisions.
        hashed = reduce(xor, (pl.col(name).hash(seed) for seed, name in enumerate(on)))
        rows = rows.with_columns(hashed=hashed)
        baseline = rows.filter(is_baseline).join(gate, how="cross")
        baseline = baseline.filter(pl.col("gate") > 0).drop("gate")
        pairs = rows.filter(~is_baseline).join(baseline, on="hashed", suffix=BASELINE)
        return self._derived(pairs.filter(pl.col(n).eq_missing(pl.col(n + BASELINE)) for n in on))

    def once(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.cache() if self.kind == "lazy" else super().once(frame)

    def result(self, frame: pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
        if self.kind == "lazy":
            hot_table.keep_raised()
            return frame
        if self.kind not in ("dataset", "reader"):
            return collect(frame)
        with hot_table.raised():
            return collect(frame)


def _of_repeats(aggregate: Aggregate) -> Aggregate:
    if aggregate.function != "count":
        return aggregate
    return Aggregate("sum", (pl.when(True, *aggregate.inputs).then(REPEATS),))
