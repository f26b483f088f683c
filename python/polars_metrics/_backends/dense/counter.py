"""Adds batches into grids from many threads at once, and widens the axes as new keys appear."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping

import polars as pl

from polars_metrics._backends.dense.axes import (
    Axis,
    Range,
    Slots,
    empty_axis,
    size_of,
    slots_in_polars,
    widened,
)
from polars_metrics._backends.dense.grid import (
    ROWS,
    DenseGrid,
    Grid,
    Integers,
    SparseGrid,
    holds_blank,
)

MOST_SPARSE_CELLS = 2**62
FEW_CELLS = 2**15
"""Polars' own table of this many cells stays in the processor's cache."""
_SLOT, _FITS = "\1slot", "\1fits"


def _is_slow(axes: list[Axis], keys: list[pl.Series]) -> bool:
    """Numbering text takes longer than grouping by it, unless the cells are many."""
    has_text = any(key.dtype == pl.String for key in keys)
    return has_text and size_of(axes) < FEW_CELLS


class Counter:
    """NumPy and Polars release the GIL, so the threads run side by side, each on its own grid."""

    def __init__(self, schema: pl.Schema, functions: Mapping[str, str], most_cells: int) -> None:
        """`schema` has the keys, the result of each function (count, sum, min, max), and `ROWS`."""
        self._schema = schema
        self._functions = {**functions, ROWS: "count"}
        self._keys = [name for name in schema if name not in self._functions]
        self._most_cells = most_cells
        self._axes = [empty_axis(pl.Series(dtype=schema[key])) for key in self._keys]
        self._is_sparse, self._can_widen = False, True
        self._lock = threading.Lock()
        self._slots = defaultdict[int, Slots](Slots)
        self._idle: list[Grid] = []
        self._foreseen_axes: list[Axis] = []
        self._foreseen_idle: list[Grid] = []
        self._outgrown: list[pl.DataFrame] = []
        """The cells of grids whose axes were too short. Axes grow by a factor, so these are few."""

    def foresee(self, sample: pl.DataFrame) -> dict[str, pl.Expr]:
        """Columns to add to each batch, in which Polars gives the slots of keys like the sample's.

        Polars needs no GIL for that. A batch with other keys takes the slower way.
        """
        keys = [sample[key] for key in self._keys]
        if not all(isinstance(axis, Range) for axis in self._axes):
            return {}
        axes = widened(self._axes, keys, self._most_cells) or []
        ranges = [axis for axis in axes if isinstance(axis, Range) and axis.span]
        if len(ranges) < len(keys):
            return {}
        self._axes = self._foreseen_axes = axes
        slot, fits = slots_in_polars(dict(zip(self._keys, ranges, strict=True)))
        return {_SLOT: slot, _FITS: fits}

    def add(self, batch: pl.DataFrame) -> bool:
        """Whether the batch was counted. If not, none of its rows were."""
        if any(holds_blank(f, batch[n]) for n, f in self._functions.items() if n != ROWS):
            return False
        if _SLOT in batch and not batch[_SLOT].has_nulls() and batch[_FITS].all():
            grid = self._grid(self._foreseen_axes, self._foreseen_idle)
            grid.add(self._slots[threading.get_ident()].given(batch[_SLOT]), batch)
            self._foreseen_idle.append(grid)
            return True
        placed = self._place([batch[key] for key in self._keys])
        if placed is None:
            return False
        axes, slots = placed
        grid = self._grid(axes, self._idle)
        grid.add(slots, batch)
        self._idle.append(grid)
        return True

    def _place(self, keys: list[pl.Series]) -> tuple[list[Axis], Integers] | None:
        axes, slots_of = self._axes, self._slots[threading.get_ident()].of
        if (slots := slots_of(axes, keys)) is not None:
            return axes, slots
        with self._lock:
            wider = self._widened(keys) if self._can_widen else None
            if wider is None or _is_slow(wider, keys):
                self._can_widen = False
                return None
            self._axes = wider
        slots = slots_of(wider, keys)
        return None if slots is None else (wider, slots)

    def _widened(self, keys: list[pl.Series]) -> list[Axis] | None:
        if self._is_sparse:
            return widened(self._axes, keys, MOST_SPARSE_CELLS)
        if dense := widened(self._axes, keys, self._most_cells):
            return dense
        # From fresh axes, since integers that were listed to save room can be ranges again.
        self._is_sparse = True
        return widened([empty_axis(key) for key in keys], keys, MOST_SPARSE_CELLS)

    def _grid(self, axes: list[Axis], idle: list[Grid]) -> Grid:
        """A grid with these axes, which no other thread is using."""
        with self._lock:
            grid = idle.pop() if idle else None
        if grid is not None and grid.has_layout(axes):
            grid.adopt(axes)
            return grid
        if grid is not None:
            self._outgrown.append(grid.cells(self._schema))
        kind = DenseGrid if size_of(axes) <= self._most_cells else SparseGrid
        return kind(axes, self._functions)

    def finish(self) -> Iterator[pl.DataFrame]:
        """The cells. If they come in several frames, then a cell may be in more than one."""
        self._idle += self._foreseen_idle
        while self._merge_grids():
            cells = self._outgrown.pop()
            if not self.add(cells):
                yield cells
        if self._idle:
            yield self._idle.pop().cells(self._schema)

    def _merge_grids(self) -> bool:
        """Leave at most one grid, with the latest axes. Say whether any cells are outside it."""
        current = [grid for grid in self._idle if grid.has_layout(self._axes)]
        self._outgrown += [grid.cells(self._schema) for grid in self._idle if grid not in current]
        self._idle = current[:1]
        for grid in current[1:]:
            current[0].absorb(grid)
        if current:
            current[0].adopt(self._axes)
        return bool(self._outgrown)
