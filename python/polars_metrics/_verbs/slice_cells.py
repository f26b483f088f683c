"""From a tally by every feature to the cells of each slice, and of the rest of its group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_FEATURE_VALUES
from polars_metrics._core.wording import advice
from polars_metrics._tally.measures import Count, Sum
from polars_metrics._tally.tally import Tally


def slice_keys(depth: int) -> list[str]:
    """A slice is up to `depth` pairs of a feature's number and its value as text."""
    return [f"{part} {place}" for place in range(depth) for part in ("feature", "value")]


def sliced(tally: Tally, features: Mapping[str, str], depth: int) -> Tally:
    """A tally whose groups are the slices. `features` has our name for each, and the user's."""
    searched = [c for size in range(1, depth + 1) for c in combinations(range(len(features)), size)]
    return replace(
        tally,
        frame=pl.concat(_cells_of(tally, features, chosen, depth) for chosen in searched),
        groups=tally.groups.also(*slice_keys(depth)),
        dimensions={n: column for n, column in tally.dimensions.items() if n not in features},
    )


def _cells_of(
    tally: Tally, features: Mapping[str, str], chosen: Sequence[int], depth: int
) -> pl.LazyFrame:
    used = [list(features)[number] for number in chosen]
    others = [name for name in tally.dimensions if name not in features]
    cells = tally.keeping(*used, *others).frame
    if len(chosen) == 1:
        message = (
            f"the feature {features[used[0]]!r} has over {MOST_FEATURE_VALUES} distinct values. "
            + advice(
                "Bin it, as with pl.col(name) // 10, or keep only its commonest values.",
                "Bin it, as with --column 'NAME=FLOOR(age / 10)', or keep only its commonest "
                "values with --where.",
            )
        )
        too_many = GroupCheck(pl.col(used[0]).n_unique() > MOST_FEATURE_VALUES, message)
        cells = Groups(()).check(cells, [too_many])
    parts = [
        (pl.lit(n, pl.Int32), pl.col(f).cast(pl.String)) for n, f in zip(chosen, used, strict=True)
    ]
    parts += [(pl.lit(-1, pl.Int32), pl.lit(None, pl.String))] * (depth - len(chosen))
    named = dict(zip(slice_keys(depth), (expr for part in parts for expr in part), strict=True))
    return cells.select(*tally.groups.keys, *others, *tally.measures, **named)


def rest_of_group(cells: Tally, slices: pl.LazyFrame, depth: int) -> Tally:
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
