"""Aggregates a Polars query in one pass: into arrays where the cells allow, or by `group_by`."""

import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_metrics._core.checks import collect
from polars_metrics._tally.measures import Aggregate, in_polars

if TYPE_CHECKING:
    from polars_metrics._backends.dense.counter import Counter

BATCH_ROWS = 2**15
"""Fewer rows than this are not worth the calls to NumPy."""
MOST_SLOTS = 2**25
"""In all the arrays of one thread, at 8 bytes each. With over 8 threads, each gets fewer."""

_ROWS = "\1rows"
_STEPS_THAT_COPY = ("JOIN", "EXPLODE", "UNPIVOT", "SORT BY", "UNIQUE", "AGGREGATE")


def plainly(
    rows: pl.LazyFrame, keys: Sequence[str], aggregates: Mapping[str, Aggregate]
) -> pl.LazyFrame:
    """By Polars alone. Every faster way must give the same cells."""
    columns, fields = {}, {}
    for name, (function, inputs) in aggregates.items():
        if function == "count":
            function, inputs = "sum", (_ones(inputs),)
        named = {f"{name} {n}": expr for n, expr in enumerate(inputs)}
        columns |= named
        fields[name] = in_polars(Aggregate(function, tuple(map(pl.col, named))))
    rows = rows.with_columns(**columns)
    return rows.group_by(keys).agg(**fields) if keys else rows.select(**fields)


def _ones(conditions: Sequence[pl.Expr]) -> pl.Expr:
    """Beyond 2**32 rows `pl.len()` fails, and a sum of Booleans wraps. Int8 is summed as Int64."""
    one = pl.lit(1, pl.Int8)
    return pl.when(*conditions).then(one).otherwise(0) if conditions else one


def aggregate(
    rows: pl.LazyFrame, keys: Sequence[str], aggregates: Mapping[str, Aggregate], height: int | None
) -> pl.DataFrame:
    """`height` is about the number of rows, if that is known without reading them."""
    plain = plainly(rows, keys, aggregates)
    if not keys or (height is not None and height < BATCH_ROWS):
        return collect(plain)
    schema = plain.collect_schema()
    if any(schema[key].is_nested() or schema[key] == pl.Null for key in keys):
        return collect(plain)
    encoded = _text_as_categories(rows, keys)
    dtypes = encoded.collect_schema()
    # Polars forgets the categories of a dtype when no column has it any more.
    examples = {key: pl.Series(dtype=dtypes[key]) for key in keys}
    encoded = encoded.with_columns(_as_integers(pl.col(key), dtypes[key]) for key in keys)
    if all(_fits_an_array(a.function, schema[name]) for name, a in aggregates.items()):
        cells = _densely(encoded, keys, aggregates, height)
    else:
        cells = collect(plainly(encoded, keys, aggregates))
    return cells.with_columns(
        _restored(cells[key], examples[key].dtype, schema[key]) for key in keys
    )


def _fits_an_array(function: str, result: pl.DataType) -> bool:
    if function in ("min", "max"):
        return result in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64)
    return function in ("count", "sum") and result in (pl.Int64, pl.Float64)


def _text_as_categories(rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """The cast is nearly free on text as the Parquet reader gives it, and slow on any other."""
    schema = rows.collect_schema()
    text = [key for key in keys if schema[key] == pl.String]
    plan = rows.explain(optimized=False) if text else ""
    if "Parquet SCAN" not in plan or any(step in plan for step in _STEPS_THAT_COPY):
        return rows
    # Categories of our own, so that the user's text never enters Polars' global ones.
    return rows.cast({key: pl.Categorical(pl.Categories.random()) for key in text})


def _as_integers(key: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Boolean:
        return key.cast(pl.UInt8)
    is_coded = dtype.is_temporal() or isinstance(dtype, pl.Categorical | pl.Enum)
    return key.to_physical() if is_coded else key


def _restored(key: pl.Series, encoded: pl.DataType, original: pl.DataType) -> pl.Series:
    is_coded = isinstance(encoded, pl.Categorical | pl.Enum)
    return (key.cat.to(encoded) if is_coded else key).cast(original)


def _densely(
    rows: pl.LazyFrame, keys: Sequence[str], aggregates: Mapping[str, Aggregate], height: int | None
) -> pl.DataFrame:
    """Each batch is offered to the arrays. Those that they refuse flow on to a `group_by`."""
    inputs, functions, result = {}, {}, {}
    for name, (function, exprs) in aggregates.items():
        result[name] = pl.col(name if exprs else _ROWS)
        if exprs:
            inputs[name] = _ones(exprs) if function == "count" else exprs[0]
            functions[name] = "sum" if function == "count" else function
    of_rows = {name: Aggregate(f, (pl.col(name),)) for name, f in functions.items()}
    of_cells = of_rows | {_ROWS: Aggregate("sum", (pl.col(_ROWS),))}
    of_rows[_ROWS] = Aggregate("count")

    rows = rows.select(*keys, **inputs)
    slots = min(MOST_SLOTS, 8 * MOST_SLOTS // pl.thread_pool_size())
    # A check that every row passes takes no array, so extremes are not reckoned.
    most_cells = slots // (1 + sum(function == "sum" for function in functions.values()))
    if height is not None:
        most_cells = min(most_cells, 8 * height)  # Emptier arrays cost more than they save.
    batches = _Batches(plainly(rows, keys, of_rows).collect_schema(), functions, most_cells)
    offered = rows.map_batches(batches.offer, streamable=True, validate_output_schema=False)
    parts = [collect(plainly(offered, keys, of_rows))]
    if (rest := batches.rest()) is not None:
        parts.append(collect(plainly(rest.lazy(), keys, of_rows)))
    if batches.counter is not None:
        parts += batches.counter.finish()
    cells, *others = [part for part in parts if len(part)] or parts[:1]
    if others:
        cells = collect(plainly(pl.concat([cells, *others]).lazy(), keys, of_cells))
    return cells.select(*keys, **result)


class _Batches:
    """Joins small batches into large ones. A small input never starts the counter, or NumPy."""

    def __init__(self, schema: pl.Schema, functions: Mapping[str, str], most_cells: int) -> None:
        self.counter: Counter | None = None
        self._arguments = schema, functions, most_cells
        self._lock = threading.Lock()
        self._waiting: list[pl.DataFrame] = []
        self._waiting_rows = 0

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
            if self.counter is None:
                from polars_metrics._backends.dense.counter import Counter

                self.counter = Counter(*self._arguments)
        return batch.clear() if self.counter.add(batch) else batch

    def rest(self) -> pl.DataFrame | None:
        """The last small batches, unless the counter takes them."""
        if not self._waiting:
            return None
        batch = pl.concat(self._waiting)
        return None if self.counter is not None and self.counter.add(batch) else batch
