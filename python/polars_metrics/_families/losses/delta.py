"""The delta method, for a metric that is a formula of several means, such as `r2` or `wape`.

Each statistic is a function of the means of a few terms, such as `y` and `y²`. The metric's
variance follows from its slope in each of those means, and from the terms' covariances.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations_with_replacement, product

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.scope import Fields
from polars_metrics._families.losses.estimates import Summed
from polars_metrics._families.losses.metric import StatisticMetric
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._families.outcomes import floats
from polars_metrics._inference import variances
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._tally.measures import Measure, Sum

_STEP = 1e-5
"""The relative step of a central difference: about the cube root of Float64's precision."""
_WIDER_STEP = 1e-3
"""That of a second difference, which loses twice the digits."""
_LOST = 1e-11
"""A variance this much smaller than the sums that it is left of has no digit to trust."""


def _terms(metric: StatisticMetric, sample: Sample) -> Fields:
    return {n: x for each in metric.statistics() for n, x in each.terms(sample).items()}


def _measures(terms: Fields, sample: Sample, sums: Sums) -> dict[str, Measure]:
    squared = pl.lit(1.0) if sample.weight is None else sample.weight**2
    found: dict[str, Measure] = {}
    for name, term in terms.items():
        found |= sums.of_value(name, sample, term)
        if sample.weight is not None:
            found[sums.name(name, "wsum")] = Sum(sample.kept(squared * term))
    for a, b in combinations_with_replacement(sorted(terms), 2):
        found[sums.name(a, "by", b, "wsum")] = Sum(sample.kept(squared * terms[a] * terms[b]))
    return found


def measures(metric: StatisticMetric, sample: Sample, sums: Sums) -> dict[str, Measure]:
    return _measures(_terms(metric, sample), sample, sums)


def paired_measures(
    metric: StatisticMetric, base: Sample, other: Sample, sums: Sums
) -> dict[str, Measure]:
    """The candidate's terms are taken as gaps, which keep their digits where the models agree."""
    old, new = _terms(metric, base), _terms(metric, other)
    gaps = {f"{name} gap": new[name] - old[name] for name in old}
    return _measures(old | gaps, other, sums)


def _mean(groups: pl.DataFrame, sums: Sums, name: str) -> Array:
    return floats(groups[sums.name(name, "sum")]) / floats(groups[sums.mass_name])


def _slopes(
    metric: StatisticMetric, groups: pl.DataFrame, sums: Sums, means: dict[str, Array]
) -> dict[str, Array]:
    """The metric's slope in the mean of each term. `sums` are those of its statistics."""
    values = [each.of_tally(sums) for each in metric.statistics()]
    slopes: dict[str, Array] = defaultdict(lambda: np.zeros(len(groups)))
    for place, statistic in enumerate(metric.statistics()):
        step = pl.when(values[place] == 0).then(_STEP).otherwise(_STEP * values[place].abs())
        up, down = (
            metric.combine(*values[:place], values[place] + shift, *values[place + 1 :])
            for shift in (step, -step)
        )
        slope = floats(groups.select((up - down) / (2 * step)).to_series())
        for name, own in statistic.slopes(means).items():
            slopes[name] = slopes[name] + slope * own
    return slopes


def _variance(groups: pl.DataFrame, sums: Sums, slopes: dict[str, Array]) -> tuple[Array, Array]:
    """The linearized variance, and the effective number of rows."""
    mass, squares = floats(groups[sums.mass_name]), floats(groups[sums.squares_name])
    centre = sum(slope * _mean(groups, sums, name) for name, slope in slopes.items())
    first = "wsum" if sums.weighted else "sum"
    parts = [centre**2 * squares]
    parts += [-2 * centre * s * floats(groups[sums.name(n, first)]) for n, s in slopes.items()]
    for a, b in combinations_with_replacement(sorted(slopes), 2):
        both = floats(groups[sums.name(a, "by", b, "wsum")])
        parts.append((1 if a == b else 2) * slopes[a] * slopes[b] * both)
    total, size = np.sum(parts, axis=0), variances.kish_size(mass, squares)
    total = np.where(total >= _LOST * np.abs(parts).sum(axis=0), total, np.nan)
    return total / mass**2 * size / (size - 1), size


def _bias(
    metric: StatisticMetric, groups: pl.DataFrame, sums: Sums, means: dict[str, Array], size: Array
) -> Array:
    """To second order: half the metric's curvature, times the covariances of its statistics."""
    statistics = metric.statistics()
    values = np.array([floats(groups.select(s.of_tally(sums)).to_series()) for s in statistics])

    def at(changes: Array) -> Array:
        """The metric, with each statistic changed by a share of itself."""
        frame = pl.DataFrame(list(values * (1 + changes)), orient="col")
        return floats(frame.select(metric.combine(*map(pl.col, frame.columns))).to_series())

    def variance(signs: Array) -> Array:
        """Of the sum of the statistics' relative errors, with these signs."""
        slopes: dict[str, Array] = defaultdict(lambda: np.zeros(len(groups)))
        for statistic, scale in zip(statistics, signs / values, strict=True):
            for name, own in statistic.slopes(means).items():
                slopes[name] += scale * own
        return np.nan_to_num(_variance(groups, sums, slopes)[0])

    bias = at(-np.array([[s.lost_rows] for s in statistics]) / size) - at(np.zeros(1))
    for a, b in product(np.eye(len(statistics))[..., None], repeat=2):
        corners = [at(_WIDER_STEP * changes) for changes in (a + b, -a - b, a - b, b - a)]
        curvature = (corners[0] + corners[1] - corners[2] - corners[3]) / (4 * _WIDER_STEP**2)
        bias += curvature * (variance(a + b) - variance(a - b)) / 8
    return bias


def estimate(
    metric: StatisticMetric, sums: Sums, summed: Summed, value: Array
) -> tuple[Estimate, Influence | None]:
    means = {name: _mean(summed.groups, sums, name) for name in metric.term_names}
    slopes = _slopes(metric, summed.groups, sums, means)
    variance, size = _variance(summed.groups, sums, slopes)
    found = variances.of_variance(metric.range, value, variance, size)
    bias = _bias(metric, summed.groups, sums, means, size)
    found = replace(found, degrees_of_freedom=np.maximum(size - 1, 1), bias=bias)
    return found, summed.influence(sums, slopes, value)


def difference(
    metric: StatisticMetric, sums: Sums, summed: Summed, old: Array, new: Array
) -> tuple[Difference, Influence | None]:
    groups = summed.groups
    of_base = {name: _mean(groups, sums, name) for name in metric.term_names}
    of_other = {name: mean + _mean(groups, sums, f"{name} gap") for name, mean in of_base.items()}
    base, other = (
        _slopes(metric, groups, sums.of_side(side), means)
        for side, means in (("baseline", of_base), ("candidate", of_other))
    )
    slopes = {name: other[name] - base[name] for name in base}
    slopes |= {f"{name} gap": slope for name, slope in other.items()}
    variance, size = _variance(groups, sums, slopes)
    found = Difference.of(
        metric.range, old, new - old, variance, size, size, np.maximum(size - 1, 1)
    )
    return found, summed.influence(sums, slopes, found.value)
