"""Counts a Polars frame, or Arrow data that Polars reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from polars_metrics._backends import grouping, hot_table, pairing
from polars_metrics._backends.backend import Backend
from polars_metrics._backends.layers import Layers
from polars_metrics._backends.repeats import written_out
from polars_metrics._core.checks import collect
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._tally.measures import Aggregate
from polars_metrics._tally.tally import Spec, Tally


def is_in_memory(frame: pl.LazyFrame) -> bool:
    """Whether a lazy frame is no more than a DataFrame."""
    return frame.explain(optimized=False).startswith("DF [")


@dataclass(frozen=True, eq=False)
class PolarsBackend(Backend):
    frame: pl.LazyFrame
    in_memory: bool = False
    """Whether the frame is plain columns in memory: cheap to read twice, and under 2**32 rows."""
    other_layers: Sequence[dict[str, str]] = ()
    """What `stacked` has added. See `Layers`."""

    @property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @property
    def _layers(self) -> Layers:
        return Layers(self.frame, self.other_layers)

    def _derived(self, frame: pl.LazyFrame) -> Self:
        return replace(self, frame=frame, in_memory=False, other_layers=())

    def count(self, groups: Groups, spec: Spec) -> Tally:
        if spec.reshape is None:
            return super().count(groups, spec)
        reshaped = self._derived(spec.reshape(self._layers.stacked()))
        return reshaped.count(groups, replace(spec, reshape=None))

    def aggregate(self, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.DataFrame:
        if self.in_memory:
            height = self.frame.select(pl.len()).collect(engine="in-memory").item()
            return grouping.aggregate(self._layers, by, aggregates, height)
        with hot_table.raised():
            return grouping.aggregate(self._layers, by, aggregates, None)

    def rows(self, what: str) -> pl.LazyFrame:
        rows = self._layers.stacked()
        return rows if self.repeats is None else written_out(rows, self.repeats, what)

    def rereadable(self) -> Self:
        """A source is read once. Work that needs its rows twice holds them anyway."""
        if self.in_memory:
            return self
        return replace(self, frame=collect(self.frame).lazy(), in_memory=True)

    def where(self, condition: pl.Expr) -> Self:
        return self._derived(self._layers.stacked().filter(condition))

    def piped(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Self:
        frame = step(self.frame)
        return replace(self, frame=frame, in_memory=is_in_memory(frame))

    def stacked(self, variants: Sequence[Fields]) -> Self:
        layers = Layers.of(self._layers.stacked(), variants)
        return replace(self, frame=layers.frame, other_layers=layers.others)

    def paired(
        self, groups: Groups, ids: Sequence[str], is_baseline: pl.Expr, if_repeated: str
    ) -> Self:
        rows = self._layers.stacked().drop_nulls(list(ids))
        self._derived(rows)._refuse_repeated_ids(if_repeated)
        pairs = pairing.paired(collect(rows), groups, ids, is_baseline, if_repeated)
        return replace(self._derived(pairs.lazy()), in_memory=True)
