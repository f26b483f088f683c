"""One thread's totals: for each aggregate, an array with a slot for every cell."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_metrics._backends.dense.axes import Axis, filled

ROWS = "\1rows"
"""The total that says which cells were seen. A batch without this column has plain rows."""
MOST_NARROW_COUNT = 2**32 - 1

_COMBINE: dict[str, np.ufunc] = {"count": np.add, "sum": np.add, "min": np.fmin, "max": np.fmax}
_DTYPES = {np.uint32: pl.UInt32, np.int64: pl.Int64, np.float64: pl.Float64}


class Slots:
    """Finds each row's place in the arrays. It reuses its memory, which halves the time."""

    def __init__(self) -> None:
        self._narrow, self._wide = np.empty(0, np.uint32), np.empty(0, np.intp)

    def of(self, axes: Sequence[Axis], keys: Sequence[pl.Series]) -> NDArray[np.intp] | None:
        """Valid until the next call. None if the axes lack one of the values."""
        rows = len(keys[0])
        if rows > len(self._wide):
            self._narrow, self._wide = np.empty(rows, np.uint32), np.empty(rows, np.intp)
        bits = 16 if math.prod(axis.size for axis in axes) < 2**16 else 32
        narrow, wide, offset = self._narrow.view(f"uint{bits}")[:rows], self._wide[:rows], 0
        # These steps wrap around at 2**bits, which changes no slot, since every slot is below it.
        for place, (axis, column) in enumerate(zip(axes, keys, strict=True)):
            codes = axis.codes(column, bits)
            if codes is None:
                return None
            if place:
                narrow *= axis.size
                narrow += codes
            else:
                narrow[:] = codes
            offset = (offset * axis.size + axis.low) % 2**bits
        if offset:
            narrow -= offset
        wide[:] = narrow
        return wide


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


class Grid:
    def __init__(self, axes: Sequence[Axis], functions: Mapping[str, str]) -> None:
        self.axes, self._functions = axes, functions
        self._size = math.prod(axis.size for axis in axes)
        self._totals: dict[str, NDArray[Any]] = {ROWS: np.zeros(self._size, np.uint32)}
        self._room = MOST_NARROW_COUNT
        """How many more rows the counts can take in 32 bits, in which more fit in the cache."""

    def has_layout(self, axes: Sequence[Axis]) -> bool:
        return all(new.keeps_codes_of(old) for new, old in zip(axes, self.axes, strict=True))

    def adopt(self, axes: Sequence[Axis]) -> None:
        """Of axes with the same layout, keep those that know the most values."""
        self.axes = [max(pair, key=len) for pair in zip(self.axes, axes, strict=True)]

    def add(self, slots: NDArray[np.intp], batch: pl.DataFrame) -> None:
        self._make_room(int(batch[ROWS].sum()) if ROWS in batch else len(batch))
        count_type = self._totals[ROWS].dtype.type
        if ROWS not in batch:
            np.add.at(self._totals[ROWS], slots, count_type(1))
        for column in batch:
            function = self._functions.get(column.name)
            # A column of nulls, as from a check that every row passes, needs no array.
            if function is None or not column.count():
                continue
            blank = count_type(0) if function == "count" else _blank(function, column.dtype)
            if column.name not in self._totals:
                self._totals[column.name] = np.full(self._size, blank)
            totals = self._totals[column.name]
            values = filled(column.cast(_DTYPES[totals.dtype.type]), blank.item())
            if function == "sum" and column.dtype.is_float() and self._size <= len(slots):
                # Summing each batch apart keeps a long sum from drifting.
                totals += np.bincount(slots, values, self._size)
            else:
                _COMBINE[function].at(totals, slots, values)

    def _make_room(self, rows: int) -> None:
        self._room -= rows
        if self._room < 0:
            for name, totals in self._totals.items():
                if self._functions[name] == "count":
                    self._totals[name] = totals.astype(np.int64, copy=False)

    def absorb(self, other: "Grid") -> None:
        """Take over the totals of a grid with the same layout."""
        theirs = other._totals
        for name in theirs.keys() - self._totals.keys():
            self._totals[name] = theirs.pop(name)
        self._make_room(MOST_NARROW_COUNT - other._room)
        for name, totals in theirs.items():
            _COMBINE[self._functions[name]](self._totals[name], totals, out=self._totals[name])

    def cells(self, schema: pl.Schema) -> pl.DataFrame:
        """A row for each cell that was seen. The schema starts with the keys."""
        seen = np.flatnonzero(self._totals[ROWS] != 0)
        columns, rest = [], seen.astype(np.uint32)
        for axis in reversed(self.axes):
            outer = rest // np.uint32(axis.size)
            columns.insert(0, axis.values(rest - outer * np.uint32(axis.size)))
            rest = outer
        for name, function in self._functions.items():
            blank = _blank(function, schema[name])
            totals = self._totals.get(name)
            values = np.full(len(seen), blank) if totals is None else totals.take(seen)
            column = pl.Series(values)
            if function in ("min", "max"):
                column = column.set(column == blank.item(), None)
            columns.append(column.cast(schema[name]))
        return pl.DataFrame(dict(zip(schema, columns, strict=True)))
