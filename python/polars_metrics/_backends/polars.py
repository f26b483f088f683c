"""Counts a Polars frame, or Arrow data that Polars reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import xor
from typing import Self

import polars as pl

from polars_metrics._backends import hot_table, shortcuts
from polars_metrics._backends.backend import Backend
from polars_metrics._backends.kinds import Kind
from polars_metrics._core.checks import GroupCheck, assertion, collect
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields, record
from polars_metrics._inputs.numbers import read_repeats
from polars_metrics._inputs.observations import BASELINE
from polars_metrics._tally.measures import Aggregate, in_polars
from polars_metrics._tally.tally import Spec, Tally


@dataclass(frozen=True, eq=False)
class PolarsBackend(Backend):
    frame: pl.LazyFrame
    kind: Kind
    in_memory: bool = False
    """Whether the frame is plain columns in memory: cheap to read twice, and under 2**32 rows."""

    @property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    def _derived(self, frame: pl.LazyFrame) -> Self:
        return replace(self, frame=frame, in_memory=False)

    def count(self, groups: Groups, spec: Spec) -> Tally:
        if spec.reshape is not None:
            return Backend.count(self._derived(spec.reshape(self.rows("lists"))), groups, spec)
        if shortcuts.counts_pairs(spec):
            is_boolean = all(column.dtype == pl.Boolean for column in spec.dimensions.values())
            complete = is_boolean and self._has_no_nulls(spec)
            if complete or (is_boolean and spec.nulls_are_alike):
                return shortcuts.boolean_cells(self, groups, spec, complete=complete)
            if spec.margins_suffice and self.in_memory and not spec.row_checks:
                return shortcuts.margins(self.frame, groups, spec)
        return super().count(groups, spec)

    def _has_no_nulls(self, spec: Spec) -> bool:
        """Whether that is known of the dimensions. Only rows in memory can be asked."""
        nulls = {name: column.expr.null_count() for name, column in spec.dimensions.items()}
        return self.in_memory and not any(collect(self.frame.select(**nulls)).row(0))

    def aggregate(self, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.DataFrame:
        frame = self.frame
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
        if self.in_memory:
            return shortcuts.aggregate(rows, cells, fields, in_memory=True)
        with hot_table.raised():
            return shortcuts.aggregate(rows, cells, fields, in_memory=False)

    def rows(self, what: str) -> pl.LazyFrame:
        return self.frame

    def repeated(self, times: Column) -> Self:
        repeats, checks = read_repeats(times)
        rows = self.frame.filter(assertion(checks)) if checks else self.frame
        rows = rows.with_columns(copy=pl.int_ranges(repeats)).explode("copy", empty_as_null=False)
        return self._derived(rows.drop("copy"))

    def rereadable(self) -> Self:
        """A source is read once. Work that needs its rows twice holds them anyway."""
        if self.in_memory:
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
        repeated = listed.list.n_unique() < listed.list.len()
        groups.aggregate(rows, {}, [GroupCheck(repeated, if_repeated)])
        # A join on one integer is twice as fast as on several keys. The filter undoes collisions.
        hashed = reduce(xor, (pl.col(name).hash(seed) for seed, name in enumerate(on)))
        rows = rows.with_columns(hashed=hashed)
        baseline = rows.filter(is_baseline)
        pairs = rows.filter(~is_baseline).join(baseline, on="hashed", suffix=BASELINE)
        return self._derived(pairs.filter(pl.col(n).eq_missing(pl.col(n + BASELINE)) for n in on))
