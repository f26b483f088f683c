"""Sets two groups side by side, for `compare` and `disparity`, and tests their difference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, take
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import require_few_copies
from polars_metrics._engine.planning import Counted
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import Outcome, PairedOutcome, as_column, floats
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.conclusions import Conclusion, between_pairs, between_samples
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.overall import Pool, cochran_size
from polars_metrics._tally.tally import Tally


class Contrast(NamedTuple):
    """Each row sets a group against its baseline. The place -1 is a group that has no rows."""

    keys: pl.DataFrame
    """The candidate's."""
    baseline: Array
    candidate: Array

    @classmethod
    def of(
        cls, keys: Groups, groups: pl.DataFrame, candidates: pl.DataFrame, baselines: pl.DataFrame
    ) -> "Contrast":
        return cls(candidates, keys.places(baselines, groups), keys.places(candidates, groups))


class Together(NamedTuple):
    """Which rows of a contrast the tests of all groups together combine."""

    into: Array
    """The number of each row's test."""
    is_group: Array
    """False for a total, which shows that test but is no part of it."""


@dataclass(frozen=True, eq=False)
class Samples:
    """One metric of two independent samples, for each row of a contrast."""

    outcome: Outcome
    baseline: Array
    candidate: Array

    @property
    def values(self) -> tuple[Array, Array]:
        shown = floats(self.outcome.value)
        return take(shown, self.baseline), take(shown, self.candidate)

    @property
    def estimates(self) -> tuple[Estimate, Estimate]:
        """Each side's own, with its clusters."""
        estimate = self.outcome.widened
        return estimate.take(self.baseline), estimate.take(self.candidate)

    def concluded(self, level: float) -> tuple[Conclusion, Array | None]:
        """Also the number of clusters, if the call has any."""
        if (influence := self.outcome.influence) is None:
            # Many rows of a breakdown have the same two samples, which are tested only once.
            groups, estimate = len(self.outcome.value) + 1, self.outcome.widened
            found, places = distinct((self.baseline + 1) * groups + self.candidate + 1)
            sides = (estimate.take(side - 1) for side in np.divmod(found, groups))
            return between_samples(next(sides), next(sides), level).take(places), None
        covariance, clusters = self._together(influence)
        counted = clusters if influence.members is None else self._together(influence.members)[1]
        return between_samples(*self.estimates, level, covariance, clusters), counted

    def _together(self, influence: Influence) -> tuple[Array, Array]:
        """The two samples' covariance, and the number of clusters in either."""
        covariance, shared = influence.take(self.candidate).shared(influence, self.baseline)
        own = (take(influence.clusters, side, 0) for side in (self.baseline, self.candidate))
        return covariance, sum(own) - shared

    def overall(self, level: float, into: Array, is_in: Array, results: int) -> Conclusion:
        plain, influence = self.outcome.estimate, self.outcome.influence
        assert plain is not None
        places = self.baseline, self.candidate
        sides = [plain.take(side) for side in places]
        pool = Pool(into, np.where(is_in, cochran_size(*sides), 0), results)
        base, other = (pool.of_sample(side) for side in sides)
        if influence is None:
            return between_samples(base, other, level)
        old, new = (influence.take(side).combined(into, pool.weight, results) for side in places)
        covariance, shared = new.shared(old, np.arange(results))
        clusters = old.clusters + new.clusters - shared
        return between_samples(old.widen(base), new.widen(other), level, covariance, clusters)


@dataclass(frozen=True, eq=False)
class Pairs:
    """One metric of two models on the same examples. It has the same methods as `Samples`."""

    outcome: PairedOutcome
    places: Array
    """For each row of a contrast, its place in the outcome."""
    by_unit: Callable[[], Influence] | None = None
    """With `per=`, the units as clusters, since one unit can be in several groups."""

    @property
    def values(self) -> tuple[Array, Array]:
        old, new = floats(self.outcome.baseline), floats(self.outcome.candidate)
        return take(old, self.places), take(new, self.places)

    def concluded(self, level: float) -> tuple[Conclusion, Array | None]:
        difference, influence = self.outcome.difference, self.outcome.influence
        if influence is None:
            return between_pairs(difference, level).take(self.places), None
        widened = influence.widen_difference(difference).take(self.places)
        return between_pairs(widened, level), take(influence.counted.clusters, self.places, 0)

    def overall(self, level: float, into: Array, is_in: Array, results: int) -> Conclusion:
        each = self.outcome.difference.take(self.places)
        pool = Pool(into, np.where(is_in, each.size, 0), results)
        difference = pool.of_pairs(each)
        influence = self.outcome.influence or (self.by_unit and self.by_unit())
        if influence is None:
            return between_pairs(difference, level)
        together = influence.take(self.places).combined(into, pool.weight, results)
        clustered = between_pairs(together.widen_difference(difference), level)
        if self.outcome.influence is not None:
            return clustered
        is_shared = together.clusters < difference.size
        return Conclusion(*np.where(is_shared, clustered, between_pairs(difference, level)))


def samples(counted: Counted, groups: pl.DataFrame, contrast: Contrast) -> dict[str, Samples]:
    """Each metric's two samples. An average covers the classes that have true rows in both."""
    has_labels = counted.observations.options.labels is not None
    averages = counted.only(lambda metric: metric.is_mean_over_classes and not has_labels)
    others = counted.only(lambda metric: has_labels or not metric.is_mean_over_classes)
    found = {}
    if others.families:
        for name, outcome in others.measured().outcomes.items():
            found[name] = Samples(outcome, contrast.baseline, contrast.candidate)
    if averages.families:
        # Which classes those are depends on the contrast, so each gets its own copy of its groups.
        by_side, rows = Groups(("contrast", "side")), np.arange(len(contrast.keys))
        wanted = pl.DataFrame({"contrast": np.tile(rows, 2), "side": np.repeat([0, 1], len(rows))})
        places = np.append(contrast.baseline, contrast.candidate)
        copies = wanted.filter(places >= 0).hstack(groups[places[places >= 0]])
        keys = counted.observations.groups.keys
        further = np.maximum(np.bincount(places[places >= 0], minlength=len(groups)) - 1, 0)
        for family, metrics in averages.families.items():
            if isinstance(source := counted.sources[family], Tally):
                sizes = np.bincount(
                    source.groups.places(source.frame, groups), minlength=len(groups)
                )
            else:
                sizes = counted.presence[metrics[0].name].total("rows")
            require_few_copies(int(further @ sizes))
        sources = {f: _copied(counted.sources[f], copies, keys, by_side) for f in averages.families}
        observations = replace(
            counted.observations, groups=by_side, compared_within=Groups(("contrast",))
        )
        measured = replace(averages, observations=observations, sources=sources).measured()
        baseline, candidate = np.split(by_side.places(wanted, measured.groups), 2)
        found |= {
            name: Samples(own, baseline, candidate) for name, own in measured.outcomes.items()
        }
    return found


def _copied(
    source: Tally | pl.LazyFrame, copies: pl.DataFrame, keys: Sequence[str], groups: Groups
) -> Tally | pl.LazyFrame:
    if isinstance(source, Tally):
        return replace(
            source, frame=source.frame.join(copies, on=keys, nulls_equal=True), groups=groups
        )
    return source.join(copies.lazy(), on=keys, nulls_equal=True)


def by_metric(keys: pl.DataFrame, columns: Mapping[Metric, Mapping[str, Array]]) -> pl.DataFrame:
    """A row for each row of the keys and each metric, from each metric's columns.

    It also has `metric`, and for sorting and judging `metric's place` and `higher is better`.
    """
    metrics, rows = list(columns), len(keys)
    place = np.repeat(np.arange(len(metrics)), rows)
    stacked = {
        name: np.concatenate([own[name] for own in columns.values()])
        for name in columns[metrics[0]]
    }
    return pl.DataFrame(
        [
            *keys[np.tile(np.arange(rows), len(metrics))],
            pl.Series("metric", [metric.name for metric in metrics]).gather(place),
            pl.Series("metric's place", place),
            pl.Series("higher is better", [m.higher_is_better for m in metrics], pl.Boolean).gather(
                place
            ),
            *(
                (as_column(x) if x.dtype == float else pl.Series(x)).alias(n)
                for n, x in stacked.items()
            ),
        ]
    )
