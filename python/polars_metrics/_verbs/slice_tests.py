"""Tests each slice against the rest of its group, and against the broader slices that hold it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import polars as pl

from polars_metrics._core.arrays import Array, np, special, take
from polars_metrics._core.groups import Groups
from polars_metrics._engine.contrasts import Samples
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import as_column, floats
from polars_metrics._inference.conclusions import interval
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.tests import fisher_mid_p, holm
from polars_metrics._inference.variances import FEW_ROWS
from polars_metrics._inputs.observations import Observations
from polars_metrics._tally.tally import Tally
from polars_metrics._verbs.slice_cells import BY_CONTRAST, Slices

_LEVEL = 0.05
"""At which a slice must be worse than the rest of a broader one."""
_CELLS_AT_A_TIME = 2**19
_LEAST_P = 1e-300
"""Below this a p-value loses its digits, and then becomes 0."""


@dataclass(frozen=True, eq=False)
class Search:
    slices: Slices
    metric: Metric
    observations: Observations

    def worse(self, min_rows: int) -> pl.DataFrame:
        """The slices that are worse than the rest of their group, and that no broader one explains.

        The columns are those of the result, and `slice`, `gap` and `evidence`.
        """
        every = np.arange(len(self.slices.groups), len(self.slices.group))
        tested = self._tested(every, self.slices.group[every])
        tested = tested.filter(pl.col("n") >= min_rows, pl.col("p_value").is_not_null())
        tested = tested.with_columns(p_adjusted=as_column(holm(floats(tested["p_value"]))))
        worse = tested.filter("is_worse")
        return worse.filter(~np.isin(worse["slice"].to_numpy(), self._explained(worse)))

    def _explained(self, worse: pl.DataFrame) -> Array:
        """The slices that rank behind a broader one, and are not clearly worse than its rest."""
        slices, evidence = worse["slice"].to_numpy(), floats(worse["evidence"])
        narrow, broad = _nested(self.slices.group[slices], self.slices.conditions[slices])
        # A broad slice has many narrower ones, and some of them look bad by chance.
        tries = np.bincount(broad)[broad]
        is_behind = evidence[broad] >= evidence[narrow] * (1 - 1e-9)
        tested = self._tested(slices[narrow[is_behind]], slices[broad[is_behind]])
        is_clear = floats(tested["p_value"]) * tries[is_behind] < _LEVEL
        return tested["slice"].filter(~(is_clear & tested["is_worse"].to_numpy())).to_numpy()

    def _tested(self, slices: Array, around: Array) -> pl.DataFrame:
        """Each slice against the rest of the one around it, as `compare` tests two samples."""
        # Each rest has about as many cells as the whole, so only a few are built at once.
        batch = np.cumsum(self.slices.sizes[around] + 1) // _CELLS_AT_A_TIME
        batches = np.split(np.arange(len(slices)), np.flatnonzero(np.diff(batch)) + 1)
        return pl.concat(self._of_batch(slices[each], around[each]) for each in batches)

    def _of_batch(self, slices: Array, around: Array) -> pl.DataFrame:
        metric, tally = self.metric, self.slices.contrasted(slices, around)
        observations = replace(self.observations, groups=tally.groups, compared_within=BY_CONTRAST)
        level = observations.options.interval
        assert isinstance(metric.family, CountedFamily)
        assert level is not None
        measured = metric.family.results(tally, [metric], observations)
        places = np.full((2, len(slices)), -1)
        side, contrast = (measured.groups[key].to_numpy() for key in ("is_slice", "contrast"))
        places[side.astype(int), contrast] = np.arange(len(side))
        samples = Samples(measured.outcomes[metric.name], *places)
        (rest_value, value), (rest, own) = samples.values, samples.estimates
        (low, high), p = interval(own, level), samples.concluded(level)[0].p_value
        gap = (rest_value - value) * (1 if metric.higher_is_better else -1)
        if np.isfinite(own.span) and (own.method == "jackknife" or observations.is_clustered):
            part = own.size / rest.size
            if own.method == "jackknife" and "truth" in tally.dimensions:
                sizes = _balanced_sizes(tally, measured.groups)
                part = np.fmin(part, take(sizes, places[1]) / take(sizes, places[0]))
            p = np.maximum(p, _fisher_if_thin(own, rest, part))
        p = np.where(np.isnan(gap), np.nan, p)
        if_tiny = -special.ndtri(_LEAST_P / 2) + _pearson_z(own, rest)
        figures = {"value": value, "ci_low": low, "ci_high": high, "rest_value": rest_value}
        figures |= {"p_value": p, "gap": gap}
        figures["evidence"] = np.where(p < _LEAST_P, if_tiny, -special.ndtri(p / 2))
        columns = {
            "slice": slices,
            "n": measured.groups["n"].gather(places[1]),
            "is_worse": gap > 1e-12 * (1 if np.isfinite(own.span) else np.abs(value)),
        }
        if (influence := samples.outcome.influence) is not None:
            columns["n_clusters"] = take(influence.counted.clusters, places[1], 0)
        return pl.DataFrame(columns | {name: as_column(x) for name, x in figures.items()})


def _fisher_if_thin(own: Estimate, rest: Estimate, part: Array) -> Array:
    """Fisher's test on Korn and Graubard's effective counts, or 0 where none of those is small.

    A search reads p-values far out in the tail, where Wilson's bound fails for rare events.
    `part` is the slice's size over the rest's.
    """
    # Were the slice like the rest, as the test supposes, its rows would be no more informative.
    size = np.minimum(own.effective_size, rest.effective_size * part)
    counts = []
    for e, rows in ((own, size), (rest, rest.effective_size)):
        share = np.clip((e.value - e.range[0]) / e.span, 0, 1)
        share = share / (2 - share) if e.method == "f1" else share
        counts += [np.round(share * rows), np.round((1 - share) * rows)]
    is_thin = np.min(counts, axis=0) < FEW_ROWS
    a, b, c, d = (each[is_thin] for each in counts)
    p = np.zeros(len(size))
    p[is_thin] = fisher_mid_p(a, a + b, c, c + d)
    return p


def _balanced_sizes(tally: Tally, groups: pl.DataFrame) -> Array:
    """Kish's effective rows, were the true classes weighted equally. A rare one makes it small."""
    classes = tally.only(["count"]).keeping("truth").frame.drop_nulls("truth")
    size = pl.len().cast(pl.Float64) ** 2 / (1 / pl.col("count")).sum()
    return floats(
        tally.groups.join(groups, tally.groups.aggregate(classes, {"size": size}))["size"]
    )


def _pearson_z(one: Estimate, two: Estimate) -> Array:
    """The gap in standard errors, were both samples as spread as they are together.

    For proportions, it is the root of Pearson's chi-squared.
    """
    size, gap = one.size + two.size, np.abs(one.value - two.value)
    within = (one.variance * one.size**2 + two.variance * two.size**2) / size
    between = gap**2 * one.size * two.size / size**2
    return np.asarray(gap / np.sqrt((within + between) * (1 / one.size + 1 / two.size)))


def _nested(group: Array, conditions: Array) -> tuple[Array, Array]:
    """The places of every two of these slices where the first adds conditions to the second."""
    depth = conditions.shape[1]
    keys = Groups(tuple(map(str, range(depth + 1))))

    def keyed(group: Array, conditions: Array) -> pl.DataFrame:
        padded = np.pad(conditions, [(0, 0), (0, depth - conditions.shape[1])], constant_values=-1)
        return pl.DataFrame(dict(zip(keys.keys, [group, *padded.T], strict=True)))

    def pairs() -> Iterator[Array]:
        yield np.zeros((2, 0), np.int64)
        for size in range(2, depth + 1):
            narrow = np.flatnonzero((conditions >= 0).sum(axis=1) == size)
            for kept in (c for n in range(1, size) for c in combinations(range(size), n)):
                broad = keys.places(keyed(group[narrow], conditions[narrow][:, kept]), known)
                yield np.stack([narrow, broad])[:, broad >= 0]

    known = keyed(group, conditions)
    narrow, broad = np.hstack(list(pairs()))
    return narrow, broad
