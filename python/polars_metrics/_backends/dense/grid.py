"""One thread's totals. A cell is known by its slot, which is its place along all the axes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_metrics._backends.dense.axes import Axis, filled, size_of

ROWS = "\1rows"
"""The total that says which cells were seen. A batch without this column has plain rows."""
MOST_NARROW_COUNT = 2**32 - 1
SORTED_AT_ONCE = 2**21

Integers: TypeAlias = NDArray[np.int64]
Totals: TypeAlias = dict[str, NDArray[Any]]

_COMBINE: dict[str, np.ufunc] = {"count": np.add, "sum": np.add, "min": np.fmin, "max": np.fmax}
_DTYPES = {np.uint32: pl.UInt32, np.int64: pl.Int64, np.float64: pl.Float64}


def _blank(function: str, dtype: pl.DataType) -> Any:
    """What a slot holds before its first value. For an extreme it stands for null."""
    if dtype.is_float():
        return np.float64(0 if function == "sum" else np.nan)
    return np.int64({"min": 2**63 - 1, "max": -(2**63)}.get(function, 0))


def holds_blank(function: str, column: pl.Series) -> bool:
    """Whether an extreme of this column could be mistaken for null."""
    if function not in ("min", "max") or not column.count():
        return False
    if column.dtype.is_float():
        return column.is_nan().any()
    return bool(
        _blank(function, column.dtype) == (column.max if function == "min" else column.min)()
    )


class Grid(ABC):
    def __init__(self, axes: Sequence[Axis], functions: Mapping[str, str]) -> None:
        self._axes, self._functions, self._size = axes, functions, size_of(axes)

    @abstractmethod
    def add(self, slots: Integers, batch: pl.DataFrame) -> None: ...

    @abstractmethod
    def absorb(self, other: Self) -> None:
        """Take over the totals of a grid with the same layout."""

    @abstractmethod
    def _seen(self) -> tuple[Integers, Totals]:
        """The slots that have rows, and their totals."""

    def has_layout(self, axes: Sequence[Axis]) -> bool:
        return all(new.keeps_codes_of(old) for new, old in zip(axes, self._axes, strict=True))

    def adopt(self, axes: Sequence[Axis]) -> None:
        """Of axes with the same layout, keep those that know the most values."""
        pairs = zip(self._axes, axes, strict=True)
        self._axes = [max(pair, key=lambda axis: axis.known) for pair in pairs]

    def _amounts(self, batch: pl.DataFrame, count_type: Any) -> Totals:
        """A column of nulls, as from a check that every row passes, is left out."""
        amounts = {}
        for name, function in self._functions.items():
            if name in batch and (column := batch[name]).count():
                blank = count_type(0) if function == "count" else _blank(function, column.dtype)
                amounts[name] = filled(column.cast(_DTYPES[type(blank)]), blank.item())
        return amounts

    def cells(self, schema: pl.Schema) -> pl.DataFrame:
        """A row for each cell that was seen. The schema starts with the keys."""
        slots, totals = self._seen()
        columns: list[pl.Series] = []
        rest: NDArray[Any] = slots.astype(np.uint32 if self._size < 2**32 else np.uint64)
        for axis in reversed(self._axes):
            outer = rest // axis.size
            columns.insert(0, axis.values(rest - outer * axis.size))
            rest = outer
        for name, function in self._functions.items():
            blank = _blank(function, schema[name])
            if name in totals:
                column = pl.Series(totals[name])
                if function in ("min", "max"):
                    column = column.set(column == blank.item(), None)
            else:
                column = pl.Series([0 if function == "sum" else None]).new_from_index(0, len(slots))
            columns.append(column.cast(schema[name]))
        return pl.DataFrame(dict(zip(schema, columns, strict=True)))


class DenseGrid(Grid):
    """For each total, an array with every slot."""

    def __init__(self, axes: Sequence[Axis], functions: Mapping[str, str]) -> None:
        super().__init__(axes, functions)
        self._totals: Totals = {ROWS: np.zeros(self._size, np.uint32)}
        self._room = MOST_NARROW_COUNT
        """How many more rows the counts can take in 32 bits, in which more fit in the cache."""

    def add(self, slots: Integers, batch: pl.DataFrame) -> None:
        self._make_room(int(batch[ROWS].sum()) if ROWS in batch else len(batch))
        count_type = self._totals[ROWS].dtype.type
        if ROWS not in batch:
            np.add.at(self._totals[ROWS], slots, count_type(1))
        for name, values in self._amounts(batch, count_type).items():
            function = self._functions[name]
            if name not in self._totals:
                blank = _blank(function, batch.schema[name])
                self._totals[name] = np.full(self._size, blank, values.dtype)
            if function == "sum" and values.dtype == np.float64 and self._size <= len(slots):
                # Summing each batch apart keeps a long sum from drifting.
                self._totals[name] += np.bincount(slots, values, self._size)
            else:
                _COMBINE[function].at(self._totals[name], slots, values)

    def _make_room(self, rows: int) -> None:
        self._room -= rows
        if self._room < 0:
            for name, totals in self._totals.items():
                if self._functions[name] == "count":
                    self._totals[name] = totals.astype(np.int64, copy=False)

    def absorb(self, other: Self) -> None:
        theirs = other._totals
        for name in theirs.keys() - self._totals.keys():
            self._totals[name] = theirs.pop(name)
        self._make_room(MOST_NARROW_COUNT - other._room)
        for name, totals in theirs.items():
            _COMBINE[self._functions[name]](self._totals[name], totals, out=self._totals[name])

    def _seen(self) -> tuple[Integers, Totals]:
        slots = np.flatnonzero(self._totals[ROWS] != 0)
        return slots, {name: totals.take(slots) for name, totals in self._totals.items()}


class SparseGrid(Grid):
    """Where slots are too many for arrays, sorting them is still faster than a hash table."""

    def __init__(self, axes: Sequence[Axis], functions: Mapping[str, str]) -> None:
        super().__init__(axes, functions)
        self._parts: list[tuple[Integers, Totals]] = []
        self._room = SORTED_AT_ONCE

    def add(self, slots: Integers, batch: pl.DataFrame) -> None:
        ones = np.broadcast_to(np.int64(1), len(slots))
        self._parts.append((slots.copy(), {ROWS: ones} | self._amounts(batch, np.int64)))
        self._room -= len(slots)
        if self._room < 0:
            # Waiting for more rows than there are cells keeps the sorting from growing faster
            # than the rows, and memory from growing faster than the cells.
            self._room = max(SORTED_AT_ONCE, 2 * len(self._seen()[0]))

    def absorb(self, other: Self) -> None:
        self._parts += other._parts

    def _seen(self) -> tuple[Integers, Totals]:
        slots, order = self._sorted(np.concatenate([slots for slots, _ in self._parts]))
        starts = np.flatnonzero(np.concatenate([[True], slots[1:] != slots[:-1]]))
        dtypes = {name: x.dtype.type for _, part in self._parts for name, x in part.items()}
        totals = {}
        for name, dtype in dtypes.items():
            function = self._functions[name]
            blank = _blank(function, _DTYPES[dtype]())
            values = [part.get(name, np.broadcast_to(blank, len(own))) for own, part in self._parts]
            totals[name] = _COMBINE[function].reduceat(np.concatenate(values).take(order), starts)
        self._parts = [(slots.take(starts), totals)]
        return self._parts[0]

    def _sorted(self, slots: Integers) -> tuple[Integers, Integers]:
        """The slots in order, and where each was. `sort` is several times as fast as `argsort`."""
        bits = len(slots).bit_length()
        if self._size << bits > 2**63:
            order = slots.argsort()
            return slots.take(order), order
        slots <<= bits
        slots |= np.arange(len(slots))
        slots.sort()
        order = slots & (2**bits - 1)
        slots >>= bits
        return slots, order
