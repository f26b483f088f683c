"""From a tally by every feature to the cells of each slice, and of the rest of its group."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import comb
from typing import NamedTuple

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.columns import Column, is_text
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_FEATURE_VALUES
from polars_metrics._core.scope import record
from polars_metrics._core.wording import advice
from polars_metrics._tally.measures import Count, Sum
from polars_metrics._tally.tally import Tally, as_counted

_MOST_BRANCHES = 200


def slice_keys(depth: int) -> list[str]:
    """A slice is up to `depth` pairs of a feature's number and its value as text."""
    return [f"{part} {place}" for place in range(depth) for part in ("feature", "value")]


def sliced(tally: Tally, features: Mapping[str, str], depth: int) -> Tally:
    """A tally whose groups are the slices. `features` has our name for each, and the user's."""
    others = {n: column for n, column in tally.dimensions.items() if n not in features}
    dtypes = tally.frame.select(*tally.groups.keys, *others).collect_schema()
    tally = _narrowed(tally)
    schema = tally.frame.collect_schema()
    columns = [Column(pl.col(key), schema[key], name) for key, name in features.items()]
    by_slice, parts = tally.groups.also(*slice_keys(depth)), []
    for batch in _batches(columns, depth):
        size = len(batch.first) + 1
        cells = _cells_of(tally, others, columns, batch)
        if size == 1:
            cells = _with_few_values(cells, columns[batch.last[0]].name)
        keys = {f"feature {n}": pl.lit(number, pl.Int32) for n, number in enumerate(batch.first)}
        if len(batch.last) == 1:
            keys[f"feature {size - 1}"] = pl.lit(batch.last[0], pl.Int32)
        keys |= {f"value {n}": pl.col(f"value {n}").cast(pl.String) for n in range(size)}
        for n in range(size, depth):
            keys |= {f"feature {n}": pl.lit(-1, pl.Int32), f"value {n}": pl.lit(None, pl.String)}
        parts.append(cells.with_columns(**keys).select(*by_slice.keys, *others, *tally.measures))
    return replace(tally, frame=pl.concat(parts).cast(dtypes), groups=by_slice, dimensions=others)


def _narrowed(tally: Tally) -> Tally:
    """With narrow integers, which group faster."""
    keys = tally.frame.select(*tally.groups.keys, *tally.dimensions)
    frame = tally.frame.with_columns(key.shrink_dtype() for key in keys if key.dtype == pl.Int64)
    return replace(tally, frame=frame)


class _Batch(NamedTuple):
    """Sets of features that one group-by counts: all of `first`, with each one of `last`."""

    first: Sequence[int]
    last: Sequence[int]


def _batches(features: Sequence[Column], depth: int) -> Iterator[_Batch]:
    count = len(features)
    yield from (_Batch((), [number]) for number in range(count))
    # A group-by for each set is the fastest way through many cells. But Polars' time to run a
    # plan grows with the square of its branches, so in a wide search the sets share them.
    share = sum(comb(count, size) for size in range(2, depth + 1)) > _MOST_BRANCHES
    for size in range(1, depth):
        for first in combinations(range(count), size):
            alike = defaultdict[object, list[int]](list)
            for number in range(first[-1] + 1, count):
                alike[_stacked_dtype(features[number]) if share else number].append(number)
            yield from (_Batch(first, last) for last in alike.values())


def _stacked_dtype(feature: Column) -> pl.DataType:
    """Features can be stacked in one column if they have this in common."""
    return pl.String() if is_text(feature.dtype) else feature.dtype


def _cells_of(
    tally: Tally, others: Mapping[str, Column], features: Sequence[Column], batch: _Batch
) -> pl.DataFrame:
    """The cells by `value 0` and so on, and by the last feature's number if there are several."""
    values = {f"value {n}": features[number] for n, number in enumerate(batch.first)}
    feature, value = (f"{part} {len(batch.first)}" for part in ("feature", "value"))
    last = features[batch.last[0]]
    kept = [*tally.groups.keys, *others]
    kept += [column for name, measure in tally.measures.items() for column in measure.columns(name)]
    first = [column.expr.alias(name) for name, column in values.items()]
    if len(batch.last) == 1:
        frame, groups = tally.frame.select(*kept, *first, last.expr.alias(value)), tally.groups
    else:
        dtype = _stacked_dtype(last)
        stacked = (
            record({feature: pl.lit(n, pl.Int32), value: features[n].expr.cast(dtype)}).alias(
                str(n)
            )
            for n in batch.last
        )
        frame = tally.frame.select(*kept, *first, *stacked)
        frame = frame.unpivot(index=[*kept, *values], value_name="stacked").unnest("stacked")
        groups = tally.groups.also(feature)
    dimensions = as_counted({**values, value: last, **others})
    return replace(tally, frame=frame).regroup(groups, dimensions).frame


def _with_few_values(cells: pl.DataFrame, name: str) -> pl.DataFrame:
    message = f"the feature {name!r} has over {MOST_FEATURE_VALUES} distinct values. " + advice(
        "Bin it, as with pl.col(name) // 10, or keep only its commonest values.",
        "Bin it, as with --column 'NAME=FLOOR(age / 10)', or keep only its commonest "
        "values with --where.",
    )
    too_many = GroupCheck(pl.col("value 0").n_unique() > MOST_FEATURE_VALUES, message)
    Groups(()).check(cells, [too_many])
    return cells


def rest_of_group(cells: Tally, slices: pl.DataFrame, depth: int) -> Tally:
    """For each of these slices, the cells of its group's other rows."""
    groups = Groups(cells.groups.keys[: -2 * depth])
    # The slices of any one feature add up to their group.
    is_first = [pl.col("feature 0") == 0, *(pl.col(f"feature {n}") < 0 for n in range(1, depth))]
    whole = replace(cells, frame=cells.frame.filter(is_first)).regroup(groups, cells.dimensions)
    rest = groups.join(slices.select(cells.groups.keys), whole.frame)
    rest = cells.groups.also(*cells.dimensions).join(rest, cells.frame)
    left = {}
    for name, measure in cells.measures.items():
        if isinstance(measure, Count | Sum):
            left[name] = pl.col(name) - pl.col(f"{name}_right").fill_null(0)
        if name.endswith(("weight", "weight_sq")):
            left[name] = left[name].clip(lower_bound=0)  # Rounding could take it below.
    return replace(cells, frame=rest.with_columns(**left).filter(pl.col("count") > 0))
