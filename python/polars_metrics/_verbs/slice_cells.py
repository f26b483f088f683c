"""From a tally by every feature to the cells of each slice, and of the rows around it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np
from polars_metrics._core.errors import DataError
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_FEATURE_VALUES, require_few_slice_cells
from polars_metrics._core.wording import advice
from polars_metrics._tally.tally import Tally

BY_CONTRAST = Groups(("contrast",))


class _Cells(NamedTuple):
    """An element for each cell."""

    slice: Array
    kind: Array
    """Its place among `Slices.kinds`."""
    sums: dict[str, Array]

    def take(self, places: Array) -> "_Cells":
        sums = {name: amounts[places] for name, amounts in self.sums.items()}
        return _Cells(self.slice[places], self.kind[places], sums)

    def merged(self, kinds: int) -> "_Cells":
        """One cell for each slice and kind, sorted by the two."""
        found, places = distinct(self.slice * kinds + self.kind)
        sums = {name: np.zeros(len(found), amounts.dtype) for name, amounts in self.sums.items()}
        for name, amounts in self.sums.items():
            np.add.at(sums[name], places, amounts)
        return _Cells(*np.divmod(found, kinds), sums)

    @classmethod
    def concat(cls, parts: "list[_Cells]") -> "_Cells":
        sums = {name: np.concatenate([p.sums[name] for p in parts]) for name in parts[0].sums}
        slices, kinds = np.hstack([p.slice for p in parts]), np.hstack([p.kind for p in parts])
        return cls(slices, kinds, sums)


@dataclass(frozen=True, eq=False)
class Slices:
    """The first of them are the groups themselves, which have no condition."""

    groups: pl.DataFrame
    group: Array
    conditions: Array
    """A row for each slice, with places among `values` in rising order, and then -1."""
    values: pl.DataFrame
    """Each `feature` and `value` that a condition can name, as text."""
    cells: _Cells
    kinds: Tally
    """Its frame has the dimensions that tell the cells of a slice apart."""

    @cached_property
    def sizes(self) -> Array:
        """The number of cells of each slice."""
        return np.bincount(self.cells.slice, minlength=len(self.group))

    @cached_property
    def _starts(self) -> Array:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    def _cells_of(self, slices: Array) -> _Cells:
        """These slices' cells, with the slices numbered from 0."""
        sizes = self.sizes[slices]
        number = np.repeat(np.arange(len(slices)), sizes)
        first = self._starts[slices] - (np.cumsum(sizes) - sizes)
        return self.cells.take(np.arange(len(number)) + first[number])._replace(slice=number)

    def contrasted(self, slices: Array, around: Array) -> Tally:
        """By `contrast` and `is_slice`: each slice, and the rest of a broader one around it."""
        own, rest, kinds = self._cells_of(slices), self._cells_of(around), len(self.kinds.frame)
        places = np.searchsorted(rest.slice * kinds + rest.kind, own.slice * kinds + own.kind)
        for name, amounts in rest.sums.items():
            left = amounts[places] - own.sums[name]
            if amounts.dtype == float:  # Taking away a whole sum leaves rounding noise.
                left[np.abs(left) <= 1e-13 * np.abs(amounts[places])] = 0
            amounts[places] = left
        both = _Cells.concat([own, rest.take(np.flatnonzero(rest.sums["count"]))])
        keys = {"contrast": both.slice, "is_slice": np.arange(len(both.slice)) < len(own.slice)}
        frame = pl.DataFrame(keys | both.sums).hstack(self.kinds.frame[both.kind].get_columns())
        return replace(self.kinds, frame=frame, groups=BY_CONTRAST.also("is_slice"))


def sliced(tally: Tally, features: Mapping[str, str], depth: int, min_rows: int) -> Slices:
    """The slices that have enough rows. `features` has our name for each, and the user's."""
    frame = tally.frame
    codes, values = zip(*(_coded(frame[key], name) for key, name in features.items()), strict=True)
    offsets = np.cumsum([0, *map(len, values)])
    sums = {name: frame[name].fill_null(0).to_numpy() for name in tally.measures}
    others = {name: column for name, column in tally.dimensions.items() if name not in features}
    dimensions = frame.with_columns(pl.Series("magnitude", _magnitudes(sums)))
    kinds, kind = Groups((*others, "magnitude")).numbered(dimensions)
    groups, group = tally.groups.numbered(frame)
    width = max(len(kinds), 1)

    def narrower(
        rows: Array, cells: _Cells, broader: Array, first: int
    ) -> Iterator[tuple[Array, _Cells]]:
        """The slices that add conditions to these, from this feature on, and their cells.

        A slice is a row of its group and conditions. `rows` has each cell's place in the tally.
        """
        for feature in range(first, len(codes)):
            size = max(len(values[feature]), 1)
            split = cells._replace(slice=cells.slice * size + codes[feature][rows])
            merged = split.merged(width)
            found, place = distinct(merged.slice)
            is_large = np.bincount(place, merged.sums["count"]) >= min_rows
            if not is_large.any():
                continue
            parent, value = np.divmod(found[is_large], size)
            slices = np.column_stack([broader[parent], offsets[feature] + value])
            number = np.cumsum(is_large) - 1
            yield slices, merged._replace(slice=number[place]).take(is_large[place])
            # A part of a slice that is too small is too small as well.
            if slices.shape[1] <= depth and feature + 1 < len(codes):
                _, place = distinct(split.slice)
                kept = is_large[place]
                inside = split._replace(slice=number[place]).take(kept)
                yield from narrower(rows[kept], inside, slices, feature + 1)

    whole, of_groups = _Cells(group, kind, sums), np.arange(len(groups))[:, None]
    tables = [np.pad(of_groups, [(0, 0), (0, depth)], constant_values=-1)]
    parts, count, numbers = [whole.merged(width)], len(groups), 0
    for slices, cells in narrower(np.arange(len(frame)), whole, of_groups, 0):
        tables.append(np.full((len(slices), depth + 1), -1))
        tables[-1][:, : slices.shape[1]] = slices
        parts.append(cells._replace(slice=cells.slice + count))
        # Any of a slice's conditions make a broader one, and a test against that has 8 figures.
        links = len(slices) * 2 ** (slices.shape[1] - 1)
        count += len(slices)
        numbers += len(cells.slice) * (2 + len(sums)) + 8 * links
        require_few_slice_cells(count - len(groups), numbers)
    table = np.concatenate(tables)
    of_kinds = replace(tally, frame=kinds, groups=Groups(()), dimensions=others)
    return Slices(
        groups, table[:, 0], table[:, 1:], pl.concat(values), _Cells.concat(parts), of_kinds
    )


def _coded(feature: pl.Series, name: str) -> tuple[Array, pl.DataFrame]:
    """Each row's place among the feature's values, and those values as text."""
    values, places = Groups((feature.name,)).numbered(feature.to_frame())
    if len(values) > MOST_FEATURE_VALUES:
        raise DataError(
            f"the feature {name!r} has over {MOST_FEATURE_VALUES} distinct values. "
            + advice(
                "Bin it, as with pl.col(name) // 10, or keep only its commonest values.",
                "Bin it, as with --column 'NAME=FLOOR(age / 10)', or keep only its commonest "
                "values with --where.",
            )
        )
    text = values.to_series().cast(pl.String).to_frame("value")
    return places.astype(np.uint8), text.with_columns(feature=pl.lit(name))


def _magnitudes(sums: Mapping[str, Array]) -> Array:
    """By how many factors of a million a cell's sums exceed the usual ones.

    Such cells are kept apart. Subtracting a huge loss would otherwise wipe out the digits of the
    other rows' sum.
    """
    found = np.zeros(len(sums["count"]))
    for amounts in sums.values():
        if amounts.dtype == float and len(sizes := np.abs(amounts[amounts != 0])):
            found = np.fmax(found, np.log10(np.abs(amounts) / np.median(sizes)) // 6)
    return found
