"""Rows that each count several times, as once for each model, without being copied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.scope import Fields


@dataclass(frozen=True, eq=False)
class Layers:
    frame: pl.LazyFrame
    """It shows the first layer, and holds the columns of the others beside it."""
    others: Sequence[dict[str, str]] = ()
    """For each further layer, the columns that take the place of the first layer's."""

    @classmethod
    def of(cls, frame: pl.LazyFrame, variants: Sequence[Fields]) -> "Layers":
        columns, others = dict(variants[0]), []
        for place, variant in enumerate(variants[1:]):
            others.append({name: f"layer {place} {name}" for name in variant})
            columns |= {others[-1][name]: expr for name, expr in variant.items()}
        return cls(frame.with_columns(**columns), others)

    def select(self, fields: Fields) -> "Layers":
        """The same expressions in each layer. One that no layer changes is computed once."""
        frame = self.frame.with_columns(**{f"first {n}": expr for n, expr in fields.items()})
        others = []
        for place, layer in enumerate(self.others):
            changed = [n for n, expr in fields.items() if layer.keys() & expr.meta.root_names()]
            others.append({name: f"selected {place} {name}" for name in changed})
            frame = frame.with_columns(**layer)
            frame = frame.with_columns(**{others[-1][name]: fields[name] for name in changed})
        held = [name for layer in others for name in layer.values()]
        return Layers(frame.select(*held, **{name: f"first {name}" for name in fields}), others)

    def map_batches(self, function: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.LazyFrame:
        """One scan, in which each layer of each batch passes through the function."""
        schema = self._shown()

        def of_layers(batch: pl.DataFrame) -> pl.DataFrame:
            if not self.others:
                return function(batch)
            layers = ({n: batch[layer.get(n, n)] for n in schema} for layer in ({}, *self.others))
            return pl.concat(function(pl.DataFrame(layer)) for layer in layers)

        return self.frame.map_batches(of_layers, schema=schema, streamable=True)

    def stacked(self) -> pl.LazyFrame:
        """The rows of all the layers."""
        return self.map_batches(lambda batch: batch) if self.others else self.frame

    def _shown(self) -> pl.Schema:
        held = {name for layer in self.others for name in layer.values()}
        return pl.Schema({n: t for n, t in self.frame.collect_schema().items() if n not in held})
