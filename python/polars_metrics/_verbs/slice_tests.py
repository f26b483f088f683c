"""Tests each slice against the rest of its group, and against the broader slices that hold it."""

from itertools import combinations
from typing import NamedTuple

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._families.family import Outcome
from polars_metrics._families.metric import Metric
from polars_metrics._inference.distributions import normal_p, normal_quantile
from polars_metrics._inference.estimate import Estimate, Scale
from polars_metrics._inference.intervals import Interval, with_intervals
from polars_metrics._inference.tests import likelihood_z, skewed_means_z
from polars_metrics._verbs.slice_cells import slice_keys

_LEVEL = 0.05


class _Rows(NamedTuple):
    """What a test needs to know of some rows."""

    mean: pl.Expr
    """A bounded metric of labels is on the scale from 0 to 1."""
    size: pl.Expr
    spread: pl.Expr
    """The variance of one row."""

    @classmethod
    def read(cls, prefix: str = "") -> "_Rows":
        return cls(*(pl.col(prefix + name) for name in cls._fields))


def _is_like_a_proportion(scale: Scale) -> bool:
    return scale.method == "proportion" or (scale.method == "jackknife" and scale.is_bounded)


def _z(scale: Scale, a: _Rows, b: _Rows) -> pl.Expr:
    if _is_like_a_proportion(scale):
        return likelihood_z(a.mean, a.size, b.mean, b.size)
    return skewed_means_z(a.mean - b.mean, a.spread, a.size, b.spread, b.size)


def _summarized(results: pl.DataFrame, metric: Metric, level: float) -> pl.DataFrame:
    """Add the interval, and the fields of `_Rows`."""
    scale, e, z = metric.scale, Estimate.read(metric.name), normal_quantile(level)
    # Few clusters leave few degrees of freedom, however many rows they have.
    size = pl.min_horizontal(e.size, e.freedom + 1)
    rows = _Rows(e.value, size, e.variance * size)
    if _is_like_a_proportion(scale):
        rows = rows._replace(mean=scale.to_unit(e.value), size=e.size)
    if scale.method == "jackknife" and scale.is_bounded:
        # It gets the size of a proportion whose interval is as wide.
        low, high = map(scale.to_unit, Interval.read(metric.name))
        size = z**2 * ((low + high) * (2 - low - high) / (high - low) ** 2 - 1)
        rows = rows._replace(size=size.clip(lower_bound=1e-3))
    return with_intervals(results, {metric.name: scale}, z).with_columns(**rows._asdict())


def tested(
    metric: Metric, inside: pl.DataFrame, outside: pl.DataFrame, by_slice: Groups, level: float
) -> pl.DataFrame:
    """Each slice's results with `rest_value`, `gap`, `worse`, `z`, `p_value` and a `row` number."""
    value, own, rest = Outcome.read(metric.name).shown, _Rows.read(), _Rows.read("rest ")
    outside = _summarized(outside, metric, level).select(
        *by_slice.keys, pl.col(*_Rows._fields, "n").name.prefix("rest "), rest_value=value
    )
    if metric.method == "jackknife":
        # By chance a small slice can show too little variance. Were it like the rest, it would
        # have the rest's effective rows in proportion, so it is credited with no more.
        own = own._replace(
            size=pl.min_horizontal(own.size, rest.size * pl.col("n") / pl.col("rest n"))
        )
    gap = (pl.col("rest_value") - value) * (1 if metric.higher_is_better else -1)
    noise = 1e-12 * (1 if metric.scale.is_bounded else value.abs())
    return (
        by_slice.join(_summarized(inside, metric, level), outside)
        .filter(gap.is_not_null(), own.mean.is_not_null(), own.size > 0, rest.size > 0)
        .with_columns(z=_z(metric.scale, own, rest), gap=gap, worse=gap > noise)
        .with_columns(p_value=normal_p(pl.col("z")))
        .with_row_index("row")
    )


def explained(metric: Metric, slices: pl.DataFrame, groups: Groups, depth: int) -> pl.DataFrame:
    """The slices that rank behind a broader one, and are not clearly worse than the rest of it."""
    keys, facts = slice_keys(depth), ("z", *_Rows._fields)
    nothing = [pl.lit(-1, pl.Int32), pl.lit(None, pl.String)]
    pairs = [slices.clear().select(*groups.keys, *keys, "row", *facts)]
    for kept in (c for n in range(1, depth) for c in combinations(range(depth), n)):
        broader = [pl.col(f"{part} {place}") for place in kept for part in ("feature", "value")]
        named = dict(zip(keys, broader + nothing * (depth - len(kept)), strict=True))
        is_narrower = pl.col(f"feature {max(len(kept), kept[-1])}") >= 0
        pairs.append(slices.filter(is_narrower).select(*groups.keys, "row", *facts, **named))
    by_parent = groups.also(*keys)
    parents = slices.select(*by_parent.keys, pl.col(facts).name.prefix("parent "))
    joined = pl.concat(pairs, how="diagonal").join(parents, on=by_parent.keys, nulls_equal=True)

    own, parent = _Rows.read(), _Rows.read("parent ")
    size = parent.size - own.size
    mean = (parent.mean * parent.size - own.mean * own.size) / size
    others = _Rows(
        mean.clip(0, 1) if _is_like_a_proportion(metric.scale) else mean, size, parent.spread
    )
    worse = own.mean < others.mean if metric.higher_is_better else own.mean > others.mean
    # A broad slice has many narrower ones, and some of them look bad by chance.
    p = normal_p(_z(metric.scale, own, others)) * by_parent.window(pl.len())
    adds_something = (size > 0.5) & worse & (p < _LEVEL)
    ranks_behind = pl.col("parent z") >= pl.col("z") * (1 - 1e-9)
    return joined.filter(ranks_behind & ~adds_something).select("row")
