"""Estimates of a mean loss, and of the difference between two models' mean losses."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._families.losses.metric import Loss
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._families.outcomes import Clusters, floats
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._tally.measures import Measure
from polars_metrics._tally.tally import Tally


class Summed(NamedTuple):
    """A tally of sums."""

    groups: pl.DataFrame
    """A row for each group, sorted."""
    cells: pl.DataFrame | None
    """With clusters: the cells, which tell them apart."""
    group: Array | None
    """The place of each cell's group."""

    @classmethod
    def of(cls, tally: Tally, observations: Observations) -> "Summed":
        groups = tally.groups.sort(tally.keeping().frame)
        if not observations.is_clustered:
            return cls(groups, None, None)
        return cls(groups, tally.frame, tally.groups.numbered(tally.frame)[1])

    def influence(self, sums: Sums, slopes: dict[str, Array], value: Array) -> Influence | None:
        """For a metric that changes with the means of these names at these slopes."""
        if self.cells is None or self.group is None:
            return None
        used = self.cells[sums.name("count")] > 0
        cells = self.cells.filter(used)
        clusters = Clusters.of(self.group[used.to_numpy()], cells[CLUSTER])
        mass, change = floats(cells[sums.mass_name]), np.zeros(len(clusters.group))
        for name, slope in slopes.items():
            own = floats(cells[sums.name(name, "sum")])
            change += slope[clusters.group] * clusters.change_of_mean(own, mass, len(value))
        return clusters.influence(change, value)


def measures(loss: Loss, sample: Sample, sums: Sums) -> dict[str, Measure]:
    return sums.of_value(loss.sum_name, sample, loss.apply(*sample.inputs), moments=3)


def estimate(loss: Loss, sums: Sums, summed: Summed) -> tuple[Estimate, Influence | None]:
    m = sums.moments(summed.groups, loss.sum_name)
    if loss.method == "proportion":
        found = m.proportion()
    else:
        found = m.mean(loss.range, "root mean" if loss.root_of else "mean")
    return found, summed.influence(sums, {loss.sum_name: np.ones(len(m.w))}, found.value)


def paired_measures(loss: Loss, base: Sample, other: Sample, sums: Sums) -> dict[str, Measure]:
    old, new = loss.apply(*base.inputs), loss.apply(*other.inputs)
    return sums.of_value(f"{loss.sum_name} gap", other, new - old, moments=2)


def difference(
    loss: Loss, sums: Sums, summed: Summed, baseline: Array
) -> tuple[Difference, Influence | None]:
    """`baseline` is the baseline's mean loss."""
    name = f"{loss.sum_name} gap"
    gaps = sums.moments(summed.groups, name, is_skewed=False)
    if loss.method == "proportion":
        found = gaps.paired_proportions(baseline)
    else:
        found = replace(gaps.difference(loss.range, baseline), is_of_roots=bool(loss.root_of))
    return found, summed.influence(sums, {name: np.ones(len(baseline))}, found.value)
