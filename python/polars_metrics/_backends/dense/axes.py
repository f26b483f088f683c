"""Numbers the values of a key from 0, so that the key can be an axis of an array."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]

_MOST_LISTED = 2**15
"""Beyond this many values, looking them up is no faster than Polars' own `group_by`."""
_UNSIGNED = {16: pl.UInt16, 32: pl.UInt32, 64: pl.UInt64}


@dataclass(frozen=True)
class Range:
    """Integers that lie close together. The code is the distance from `low`, and null is last."""

    dtype: pl.DataType
    low: int = 0
    span: int = 0
    has_null: bool = False

    @property
    def size(self) -> int:
        return self.span + self.has_null

    @property
    def known(self) -> int:
        return self.size

    def codes(self, column: pl.Series, bits: int = 32) -> Codes | None:
        """Each row's code plus `low`, modulo 2**bits. None if a value has no code."""
        ends, has_null = _ends(column), column.has_nulls()
        if ends and not self.low <= ends[0] <= ends[1] < self.low + self.span:
            return None
        if has_null and not self.has_null:
            return None
        if ends and ends[0] == ends[1] and not has_null:
            return np.array(ends[0] % 2**bits, f"uint{bits}")
        codes = column.cast(_UNSIGNED[bits], wrap_numerical=True)
        return filled(codes, (self.low + self.span) % 2**bits)

    def values(self, codes: Codes) -> pl.Series:
        wide = np.uint64 if self.dtype.is_unsigned_integer() else np.int64
        values = pl.Series(codes.astype(wide) + wide(self.low))
        if self.has_null:
            values = values.set(pl.Series(codes == self.span), None)
        return values.cast(self.dtype)

    def widened(self, column: pl.Series) -> "Range":
        """With room to spare, so that a key that keeps growing seldom needs a new array."""
        low, stop = self.low, self.low + self.span
        if ends := _ends(column):
            least, most = ends
            if not self.span:
                # The first batch misses the rarest values at both ends.
                low, stop = least - (most - least) // 256, most + 1 + (most - least) // 256
            if least < low:
                low = least - (stop - least) // 4
            if most >= stop:
                stop = most + 1 + (most - low) // 4
            low = max(low, 0 if min(least, self.low) >= 0 else -(2**63))
        return Range(self.dtype, low, stop - low, self.has_null or column.has_nulls())

    def keeps_codes_of(self, other: "Axis") -> bool:
        return self == other


def filled(column: pl.Series, null: float) -> NDArray[Any]:
    """With this value for each null. `fill_null` would start a query, and wait for a thread."""
    if column.has_nulls():
        column = column.zip_with(column.is_not_null(), pl.Series([null], dtype=column.dtype))
    return column.rechunk().to_numpy()


def _ends(column: pl.Series) -> tuple[int, int] | None:
    least, most = column.min(), column.max()
    return (least, most) if isinstance(least, int) and isinstance(most, int) else None


class Listed:
    """Text, floats, or integers that lie far apart. The code is the value's place in a list."""

    low = 0
    _SHARED = 2**32 - 1

    def __init__(self, listed: pl.Series, shorter: "Listed | None" = None) -> None:
        """`shorter` is the axis whose list this one continues."""
        self._listed, size = listed.rechunk(), shorter.size if shorter else 0
        self._origin: object = shorter._origin if shorter else object()
        self.size: int = size if size >= len(listed) else len(listed) + size // 4
        hashes = listed.hash().to_numpy()
        self._order = np.argsort(hashes).astype(np.uint32)
        self._hashes = hashes[self._order]
        # A hash's first bits lead to the code. The few values that share them are searched for.
        bits = len(listed).bit_length() + 6
        self._shift = np.uint64(64 - bits)
        slots = self._hashes >> self._shift
        self._table = np.zeros(2**bits, np.uint32)
        self._table[slots] = self._order
        self._table[slots[1:][slots[1:] == slots[:-1]]] = self._SHARED

    @property
    def known(self) -> int:
        """The values so far. `size` has room for more."""
        return len(self._listed)

    def codes(self, column: pl.Series, bits: int = 32) -> Codes | None:
        """Each row's code, or None if a value has none."""
        if self._listed.is_empty():
            return None
        hashes = column.hash().to_numpy()
        codes: Codes = self._table.take((hashes >> self._shift).view(np.int64), mode="clip")
        shared = np.flatnonzero(codes == self._SHARED)
        codes[shared] = self._order.take(self._hashes.searchsorted(hashes[shared]), mode="clip")
        # A hash only suggests a code. The values themselves decide.
        return (
            codes.astype(f"uint{bits}", copy=False) if self.values(codes).equals(column) else None
        )

    def values(self, codes: Codes) -> pl.Series:
        return self._listed.gather(pl.Series(codes))

    def widened(self, column: pl.Series) -> "Listed | None":
        listed = pl.concat([self._listed, column.unique()]).unique(maintain_order=True)
        return Listed(listed, self) if len(listed) <= _MOST_LISTED else None

    def keeps_codes_of(self, other: "Axis") -> bool:
        is_same_list = isinstance(other, Listed) and self._origin is other._origin
        return is_same_list and self.size == other.size


Axis: TypeAlias = Range | Listed


def empty_axis(column: pl.Series) -> Axis:
    is_range = column.dtype.is_integer() and column.dtype not in (pl.Int128, pl.UInt128)
    return Range(column.dtype) if is_range else Listed(column.clear())


def size_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def widened(axes: Sequence[Axis], keys: Sequence[pl.Series], most: int) -> list[Axis] | None:
    """Axes that have a code for each of these keys' values, in at most `most` cells."""
    found: list[Axis] = []
    for axis, column in zip(axes, keys, strict=True):
        wider = axis.widened(column) if axis.codes(column) is None else axis
        if wider is None:
            return None
        found.append(wider)
    while size_of(found) > most:
        # The widest range is the likeliest to be mostly gaps.
        ranges = [place for place, axis in enumerate(found) if isinstance(axis, Range)]
        if not ranges:
            return None
        widest = max(ranges, key=lambda place: found[place].size)
        listed = Listed(keys[widest].clear()).widened(keys[widest])
        if listed is None:
            return None
        found[widest] = listed
    return found


class Slots:
    """Finds each row's place in the arrays. It reuses its memory, which halves the time."""

    def __init__(self) -> None:
        self._narrow, self._wide = np.empty(0, np.uint64), np.empty(0, np.int64)

    def _memory(self, rows: int) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        if rows > len(self._wide):
            self._narrow, self._wide = np.empty(rows, np.uint64), np.empty(rows, np.int64)
        return self._narrow[:rows], self._wide[:rows]

    def given(self, slots: pl.Series) -> NDArray[np.int64]:
        """Those of `slots_in_polars`. Valid until the next call."""
        _, wide = self._memory(len(slots))
        wide[:] = slots.rechunk().to_numpy()
        return wide

    def of(self, axes: Sequence[Axis], keys: Sequence[pl.Series]) -> NDArray[np.int64] | None:
        """Valid until the next call. None if the axes lack one of the values."""
        bits = next(bits for bits in (16, 32, 64) if size_of(axes) < 2**bits)
        memory, wide = self._memory(len(keys[0]))
        narrow, offset = memory.view(f"uint{bits}")[: len(wide)], 0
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


def slots_in_polars(axes: Mapping[str, Range]) -> tuple[pl.Expr, pl.Expr]:
    """Each row's slot, and whether the axes have its values. Without room, null gives null."""
    bits = 16 if size_of(list(axes.values())) < 2**16 else 32
    slot, fits, offset = None, [], 0
    for name, axis in axes.items():
        key, limits = pl.col(name), np.iinfo(str(axis.dtype).lower())
        least, most = max(axis.low, limits.min), min(axis.low + axis.span - 1, limits.max)
        # Without its sign a negative number is huge, which saves the usual keys a comparison.
        fits.append(key.is_between(least, most) if least else key.reinterpret(signed=False) <= most)
        code = key.cast(_UNSIGNED[bits], wrap_numerical=True)
        if axis.has_null:
            code = code.fill_null((axis.low + axis.span) % 2**bits)
        slot = code if slot is None else slot * axis.size + code
        offset = (offset * axis.size + axis.low) % 2**bits
    assert slot is not None
    return slot - offset if offset else slot, pl.all_horizontal(fits)
