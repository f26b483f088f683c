"""The cluster jackknife, for rows that are not independent within a user, a question or the like.

The variance comes from deleting each cluster in turn, and Student's t has one degree of freedom
less than there are clusters.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.runs import Runs
from polars_metrics._inference.estimate import Difference, Estimate
from polars_metrics._inference.variances import jackknife_deviations


@dataclass(frozen=True, eq=False)
class Influence:
    """An element for each group and cluster that has usable rows, sorted by those two."""

    groups: int
    group: Array
    cluster: Array
    """A number that is the same for one cluster in every group."""
    deviation: Array
    """Its squares add up to the variance of the group's value."""
    times: Array
    """How many clusters of this kind there are."""
    members: "Influence | None" = None
    """The clusters themselves, where the elements are folds that each hold several."""

    @classmethod
    def by_jackknife(
        cls, group: Array, cluster: Array, change: Array, times: Array, value: Array
    ) -> "Influence":
        """`change` is how far the group's value falls when the cluster is deleted."""
        deviation = jackknife_deviations(Runs.of_sorted(group, len(value)), change, times, value)
        deviation *= np.sqrt(times)
        return cls(len(value), group, cluster, deviation, times)

    @cached_property
    def clusters(self) -> Array:
        return self._sum(self.times).astype(np.int64)

    @property
    def counted(self) -> "Influence":
        """What a result's `n_clusters` counts."""
        return self.members or self

    @property
    def variance(self) -> Array:
        """One cluster shows nothing of how clusters vary."""
        return np.where(self.clusters > 1, self._sum(self.deviation**2), np.nan)

    @cached_property
    def _runs(self) -> Runs:
        return Runs.of_sorted(self.group, self.groups)

    def _sum(self, amounts: Array) -> Array:
        return self._runs.sum(amounts)

    def widen(self, estimate: Estimate) -> Estimate:
        """As in Korn and Graubard (1998), clusters never make one model's value more precise."""
        own, clusters = self.variance, self.clusters
        variance = np.maximum(own, estimate.variance)
        design_effect = np.where(own > estimate.variance, own / estimate.variance, 1 + 0 * own)
        # A value at the end of its range, as without any error, tells of so many clusters alone.
        is_at_end = np.isin(estimate.value, estimate.range) | np.isinf(design_effect)
        if_alike = np.maximum(estimate.effective_size / clusters, 1) + 0 * own
        design_effect = np.where(is_at_end, if_alike, design_effect)
        skewness = self._sum(self.deviation**2 * self.deviation) / own**1.5
        return replace(
            estimate,
            variance=variance,
            effective_size=estimate.effective_size / design_effect,
            negatives=estimate.negatives / design_effect,
            degrees_of_freedom=np.maximum(clusters - 1, 1),
            skewness=np.where(own > 0, skewness, estimate.skewness),
        )

    def widen_difference(self, difference: Difference) -> Difference:
        clusters = self.clusters
        share = np.minimum(np.nan_to_num(clusters / (difference.wins + difference.losses)), 1)
        return replace(
            difference,
            variance=self.variance,
            size=np.minimum(difference.size, clusters),
            degrees_of_freedom=np.maximum(clusters - 1, 1),
            wins=difference.wins * share,
            losses=difference.losses * share,
            is_of_proportions=False,  # McNemar's test takes the pairs to be independent.
        )

    def take(self, groups: Array) -> "Influence":
        """For these groups. The group -1 is absent, and has no clusters."""
        counts = np.bincount(self.group, minlength=self.groups + 1)
        sizes, starts = counts[groups], (np.cumsum(counts) - counts)[groups]
        group = np.repeat(np.arange(len(groups)), sizes)
        places = np.arange(len(group)) + (starts - np.cumsum(sizes) + sizes)[group]
        return Influence(
            len(groups), group, self.cluster[places], self.deviation[places], self.times[places]
        )

    def shared(self, other: "Influence", partner: Array) -> tuple[Array, Array]:
        """For each group and its `partner` in the other: the covariance and the common clusters."""
        base = max(self.cluster.max(initial=0), other.cluster.max(initial=0)) + 1
        known = np.append(other.group * base + other.cluster, np.iinfo(np.int64).max)
        wanted = partner[self.group] * base + self.cluster
        places = np.searchsorted(known, wanted)
        is_shared = known[places] == wanted
        products = np.where(is_shared, self.deviation * np.append(other.deviation, 0)[places], 0)
        return self._sum(products), self._sum(is_shared * self.times).astype(np.int64)

    def combined(self, into: Array, weight: Array, groups: int) -> "Influence":
        """For weighted sums of the groups. A cluster that spans groups adds up its deviations."""
        kept = weight[self.group] > 0
        group, base = self.group[kept], self.cluster.max(initial=0) + 1
        found, places = distinct(into[group] * base + self.cluster[kept])
        deviation = sum_by(places, weight[group] * self.deviation[kept], len(found))
        return Influence(groups, found // base, found % base, deviation, np.ones(len(found)))
