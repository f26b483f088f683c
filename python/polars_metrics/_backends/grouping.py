"""Aggregates a Polars query in one pass: into arrays where the cells allow, or by `group_by`."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from polars_metrics._backends.layers import Layers
from polars_metrics._core.checks import collect
from polars_metrics._core.scope import Fields
from polars_metrics._tally.measures import Aggregate, in_polars

if TYPE_CHECKING:
    from polars_metrics._backends.dense.counter import Counter

BATCH_ROWS = 2**15
"""Fewer rows than this are not worth the calls to NumPy."""
MOST_SLOTS = 2**25
"""In all the arrays of one thread, at 4 or 8 bytes each. With over 8 threads, each gets fewer."""

_ROWS = "\1rows"
_STEPS_THAT_COPY = ("JOIN", "EXPLODE", "UNPIVOT", "SORT BY", "UNIQUE", "AGGREGATE")


def plainly(rows: Layers, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.LazyFrame:
    """By Polars alone. Every faster way must give the same cells."""
    columns, fields = dict(by), {}
    for name, aggregate in aggregates.items():
        function, inputs = _without_count(aggregate)
        named = {f"{name} {n}": expr for n, expr in enumerate(inputs)}
        columns |= named
        fields[name] = in_polars(Aggregate(function, tuple(map(pl.col, named))))
    stacked = rows.select(columns).stacked()
    return stacked.group_by(list(by)).agg(**fields) if by else stacked.select(**fields)


def _without_count(aggregate: Aggregate) -> Aggregate:
    """Beyond 2**32 rows `pl.len()` fails, and a sum of Booleans wraps. Int8 is summed as Int64."""
    if aggregate.function != "count":
        return aggregate
    one, conditions = pl.lit(1, pl.Int8), aggregate.inputs
    return Aggregate("sum", (pl.when(*conditions).then(one).otherwise(0) if conditions else one,))


def aggregate(
    rows: Layers, by: Fields, aggregates: Mapping[str, Aggregate], height: int | None
) -> pl.DataFrame:
    """`height` is the number of rows, if that is known without reading them."""
    if height is not None and height < BATCH_ROWS:
        return plainly(rows, by, aggregates).collect(engine="in-memory")  # It starts sooner.
    if not by:
        return collect(plainly(rows, by, aggregates))
    schema = plainly(rows, by, aggregates).collect_schema()
    from_parquet = _is_from_parquet(rows.frame)
    codings = {key: _Coding.of(schema[key], from_parquet=from_parquet) for key in by}
    by = {key: codings[key].encoded(expr) for key, expr in by.items()}
    can_be_axes = not any(schema[key].is_nested() or schema[key] == pl.Null for key in by)
    if can_be_axes and all(_fits_an_array(a.function, schema[n]) for n, a in aggregates.items()):
        cells = _densely(rows, by, aggregates, height)
    else:
        cells = collect(plainly(rows, by, aggregates))
    return cells.with_columns(coding.decoded(cells[key]) for key, coding in codings.items())


def _fits_an_array(function: str, result: pl.DataType) -> bool:
    if function in ("min", "max"):
        return result in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64)
    return function in ("count", "sum") and result in (pl.Int64, pl.Float64)


def _is_from_parquet(rows: pl.LazyFrame) -> bool:
    """Whether text is still as the Parquet reader gives it, with the file's own dictionary."""
    plan = rows.explain(optimized=False)
    return "Parquet SCAN" in plan and not any(step in plan for step in _STEPS_THAT_COPY)


@dataclass(frozen=True, eq=False)
class _Coding:
    """A key as integers, wherever that is nearly free."""

    original: pl.DataType
    coded: pl.Series
    """It has no rows. Polars forgets the categories of a dtype that no column has any more."""

    @classmethod
    def of(cls, dtype: pl.DataType, *, from_parquet: bool) -> "_Coding":
        coded = dtype
        if dtype == pl.Boolean:
            coded = pl.UInt8()
        elif dtype == pl.String and from_parquet:
            # Categories of our own, so that the user's text never enters Polars' global ones.
            coded = pl.Categorical(pl.Categories.random())
        return cls(dtype, pl.Series(dtype=coded))

    @property
    def _has_categories(self) -> bool:
        return isinstance(self.coded.dtype, pl.Categorical | pl.Enum)

    def encoded(self, key: pl.Expr) -> pl.Expr:
        key = key if self.coded.dtype == self.original else key.cast(self.coded.dtype)
        return key.to_physical() if self._has_categories or self.original.is_temporal() else key

    def decoded(self, key: pl.Series) -> pl.Series:
        return (key.cat.to(self.coded.dtype) if self._has_categories else key).cast(self.original)


def _densely(
    rows: Layers, by: Fields, aggregates: Mapping[str, Aggregate], height: int | None
) -> pl.DataFrame:
    """Each batch is offered to the arrays. Those that they refuse flow on to a `group_by`."""
    summed = {name: _without_count(a) for name, a in aggregates.items() if a.inputs}
    functions = {name: aggregates[name].function for name in summed}
    rows = rows.select(by | {name: inputs[0] for name, (_, inputs) in summed.items()})
    keys = {key: pl.col(key) for key in by}
    again = {name: Aggregate(function, (pl.col(name),)) for name, (function, _) in summed.items()}
    of_rows = again | {_ROWS: Aggregate("count")}
    of_cells = again | {_ROWS: Aggregate("sum", (pl.col(_ROWS),))}

    most_cells = min(MOST_SLOTS, 8 * MOST_SLOTS // pl.thread_pool_size()) // (1 + len(functions))
    if height is not None:
        most_cells = min(most_cells, 8 * height)  # Emptier arrays cost more than they save.
    batches = _Batches(plainly(rows, keys, of_rows).collect_schema(), functions, most_cells)
    if (sample := _sample(rows, height)) is not None:
        slots = batches.started().foresee(sample)
        rows = rows.select({name: pl.col(name) for name in sample.columns} | slots)
    parts = [collect(plainly(Layers(rows.map_batches(batches.offer)), keys, of_rows))]
    if (rest := batches.rest()) is not None:
        parts.append(collect(plainly(Layers(rest.lazy()), keys, of_rows)))
    if batches.counter is not None:
        parts += batches.counter.finish()
    cells, *others = [part for part in parts if len(part)] or parts[:1]
    if others:
        cells = collect(plainly(Layers(pl.concat([cells, *others]).lazy()), keys, of_cells))
    return cells.select(*keys, **{name: name if name in summed else _ROWS for name in aggregates})


def _sample(rows: Layers, height: int | None) -> pl.DataFrame | None:
    """A batch of rows, if there are more and it costs next to nothing."""
    ends = [rows.frame.head(BATCH_ROWS)]
    if height is not None:
        ends.append(rows.frame.tail(BATCH_ROWS))  # The rows may be sorted.
    else:
        plan = ends[0].explain() if _is_from_parquet(ends[0]) else ""
        if "SLICE: " not in plan or "SELECTION" in plan or "FILTER" in plan:
            return None
    # In one query, the two ends would share their work, and that would be done for every row.
    held = pl.concat(map(collect, ends))
    if len(held) < BATCH_ROWS:
        return None
    return collect(Layers(held.lazy(), rows.others).stacked()) if rows.others else held


class _Batches:
    """Joins small batches into large ones. A small input never starts the counter, or NumPy."""

    def __init__(self, schema: pl.Schema, functions: Mapping[str, str], most_cells: int) -> None:
        self.counter: Counter | None = None
        self._arguments = schema, functions, most_cells
        self._lock = threading.Lock()
        self._waiting: list[pl.DataFrame] = []
        self._waiting_rows = 0

    def started(self) -> "Counter":
        if self.counter is None:
            from polars_metrics._backends.dense.counter import Counter

            self.counter = Counter(*self._arguments)
        return self.counter

    def offer(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The rows that are left for Polars to count."""
        with self._lock:
            if len(batch) < BATCH_ROWS:
                if len(batch):
                    self._waiting.append(batch)
                    self._waiting_rows += len(batch)
                if self._waiting_rows < BATCH_ROWS:
                    return batch.clear()
                batch, self._waiting, self._waiting_rows = pl.concat(self._waiting), [], 0
            counter = self.started()
        return batch.clear() if counter.add(batch) else batch

    def rest(self) -> pl.DataFrame | None:
        """The last small batches, unless the counter takes them."""
        if not self._waiting:
            return None
        batch = pl.concat(self._waiting)
        return None if self.counter is not None and self.counter.add(batch) else batch
