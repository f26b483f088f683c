"""`per=`: a metric is computed for each unit, such as a query. Those values are a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by, take
from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DataError
from polars_metrics._core.groups import GROUP, Groups
from polars_metrics._core.wording import option
from polars_metrics._engine.call import Call
from polars_metrics._engine.contrasts import Pairs
from polars_metrics._engine.planning import Counted, count, family_of
from polars_metrics._engine.presence import ANSWERED, Presence
from polars_metrics._families.metric import Metric
from polars_metrics._families.outcomes import (
    Clusters,
    Measured,
    Outcome,
    PairedOutcome,
    as_column,
    floats,
)
from polars_metrics._inference.clusters import Influence
from polars_metrics._inference.variances import Moments
from polars_metrics._inputs.observations import CLUSTER, UNIT, Observations
from polars_metrics._inputs.two_class import read_flags
from polars_metrics._tally.measures import Count, Sum
from polars_metrics._tally.tally import Spec


@dataclass(frozen=True, eq=False)
class Units:
    call: Call
    metrics: Sequence[Metric]
    counted: Counted
    each: Measured[Outcome]
    """Its groups are the units. The rows of a group that have no unit make one, which is null."""

    @classmethod
    def of(cls, call: Call, metrics: Sequence[Metric], *, to_pair: bool = False) -> "Units":
        observations = call.observations
        kept = [role for role in (UNIT, CLUSTER) if role in observations.columns]
        by_unit = call.groups.also(*kept)
        within = by_unit if to_pair else None
        of_units = replace(observations.without_estimates(), groups=by_unit, compared_within=within)
        more = [_of_examples(metrics, observations)] if to_pair else []
        counted = count(replace(call, observations=of_units), metrics, presence=True, more=more)
        each = counted.measured()
        if CLUSTER in kept:
            names = [observations.columns[role].name for role in kept]
            message = (
                f"a value of {names[0]} has rows in several values of {names[1]}. "
                f"With {option('per')}, each unit must lie within one cluster."
            )
            is_split = GroupCheck((pl.len() > 1) & pl.col(UNIT).is_not_null().any(), message)
            call.groups.also(UNIT).check(each.groups, [is_split])
        return cls(call, metrics, counted, each)

    @cached_property
    def numbered(self) -> tuple[pl.DataFrame, Array]:
        """The call's own groups, and the place among them of each unit."""
        return self.call.groups.numbered(self.each.groups)

    @cached_property
    def is_named(self) -> Array:
        return self.each.groups[UNIT].is_not_null().to_numpy()

    def total(self, amounts: Array) -> Array:
        """From a count for each unit to one for each group."""
        groups, group = self.numbered
        return sum_by(group, amounts, len(groups)).astype(np.int64)

    def values(self, metric: Metric) -> Array:
        outcome = self.each.outcomes[metric.name]
        values = floats(outcome.value)
        if metric.is_of_search:  # As in trec_eval, a query without a relevant row scores 0.
            values = np.where(np.isnan(values) & (floats(outcome.used) > 0), 0, values)
        return np.where(self.is_named, values, np.nan)

    def errors(self, metric: Metric) -> Array | None:
        error = self.each.outcomes[metric.name].max_error
        return None if error is None else floats(error.fill_null(0))

    def missing_share(self, metric: Metric) -> Array:
        """Also the share of the units that have no value."""
        own = self.counted.presence[metric.name]
        is_named = pl.lit(pl.Series(self.is_named[own.cells[GROUP].to_numpy()]))
        cells = own.cells.with_columns(pl.col("used", "used weight") * is_named)
        of_rows = Presence(own.groups, cells).merged(self.call.groups).missing_share()
        undefined = self.total(self.is_named & np.isnan(self.values(metric)))
        return np.asarray(np.fmax(of_rows, undefined / self.total(self.is_named)))

    @cached_property
    def sizes(self) -> pl.DataFrame:
        """The groups, with the units that have rows as `n`, and the missing rows."""
        used, missing = (self.each.groups[name].to_numpy() for name in ("n", "n_missing"))
        if (answered := self.counted.presence.get(ANSWERED)) is not None:
            used, missing = answered.total("used"), answered.total("rows") - answered.total("used")
        n, missing = (
            self.total(self.is_named & (used > 0)),
            self.total(missing + used * ~self.is_named),
        )
        return self.numbered[0].with_columns(n=pl.Series(n), n_missing=pl.Series(missing))

    def influence(self, group: Array, units: Array, values: Array, mean: Array) -> Influence | None:
        is_clustered = self.call.observations.is_clustered
        return self.influence_by(CLUSTER, group, units, values, mean) if is_clustered else None

    def influence_by(
        self, key: str, group: Array, units: Array, values: Array, mean: Array
    ) -> Influence:
        """For a mean of these values, which belong to these groups and units."""
        clusters = Clusters.of(group, self.each.groups[key].gather(units))
        change = clusters.change_of_mean(values, np.ones(len(values)), len(mean))
        return clusters.influence(change, mean)

    def measured(self) -> Measured[Outcome]:
        (groups, place), outcomes = self.numbered, {}
        for metric in self.metrics:
            values, errors = self.values(metric), self.errors(metric)
            units = np.flatnonzero(~np.isnan(values))
            moments = Moments.of(place[units], values[units], len(groups))
            mean = moments.mean(metric.range)
            outcome = Outcome(as_column(mean.value), pl.Series(moments.w.astype(np.int64)))
            if errors is not None:
                error = sum_by(place[units], errors[units], len(groups)) / moments.w
                mean, outcome = (
                    replace(mean, max_error=error),
                    replace(outcome, max_error=as_column(error)),
                )
            if self.call.observations.wants_estimates:
                influence = self.influence(place[units], units, values[units], mean.value)
                outcome = replace(outcome, estimate=mean, influence=influence)
            outcomes[metric.name] = outcome
        return Measured(self.sizes, outcomes)


def _of_examples(metrics: Sequence[Metric], observations: Observations) -> Spec:
    """What two models must agree on in a unit, beyond the rows of each true class."""
    truth, positive = observations.column("truth"), observations.options.positive
    spec = Spec({}, {"count": Count()})
    if any(metric.is_of_search for metric in metrics):
        is_relevant = truth.expr.cast(pl.Float64) > 0
        if positive is not None:
            is_relevant = read_flags([truth], positive).columns[0].expr
        spec |= Spec({"relevant": Column(is_relevant, pl.Boolean(), truth.name)})
    families = {family_of(metric, observations) for metric in metrics}
    if not observations.is_stored and not all(f.true_class(observations) for f in families):
        mark = truth.expr.list.unique().list.sort().hash() if truth.dtype == pl.List else truth.expr
        sums = {"known": Count(truth.expr.is_not_null())}
        spec |= Spec({}, {**sums, **{f"mark {n}": Sum(mark.cast(pl.Float64) ** n) for n in (1, 2)}})
    return spec


@dataclass(frozen=True, eq=False)
class PairedUnits:
    """The units that a candidate and the baseline both have. Each array has an element for each."""

    units: Units
    rows: int
    row: Array
    """The row of the comparison that the pair belongs to."""
    baseline: Array
    candidate: Array

    @classmethod
    def of(cls, units: Units, baseline: Array, candidate: Array) -> "PairedUnits":
        """For each row of the comparison, the places of its two groups."""
        every = pl.DataFrame({GROUP: units.numbered[1], UNIT: units.each.groups[UNIT]})
        every = every.with_columns(place=pl.int_range(pl.len()))
        wanted = pl.DataFrame({GROUP: candidate, "of": baseline}).with_columns(
            row=pl.int_range(pl.len())
        )
        pairs = every.join(wanted, on=GROUP).join(
            every, left_on=["of", UNIT], right_on=[GROUP, UNIT]
        )
        arrays = (
            column.to_numpy() for column in pairs.sort("place")["row", "place_right", "place"]
        )
        paired = cls(units, len(candidate), *arrays)
        paired._require_same_examples()
        return paired

    def total(self, amounts: Array) -> Array:
        return sum_by(self.row, amounts, self.rows).astype(np.int64)

    def _of_units(self, amount: pl.Expr) -> tuple[Array, Array]:
        """A sum over the cells of `_of_examples`, in the baseline's unit and in the candidate's."""
        tally = self.units.counted.more[0]
        found = floats(
            tally.groups.sort(tally.groups.aggregate(tally.frame, {"sum": amount.sum()}))["sum"]
        )
        return found[self.baseline], found[self.candidate]

    def _require_same_examples(self) -> None:
        """One model may lack some of a unit's examples. It may not have others in their place."""
        units, columns = self.units, self.units.call.observations.columns
        differing = []
        if CLUSTER in columns:
            old, new = (
                units.each.groups[CLUSTER].gather(p) for p in (self.baseline, self.candidate)
            )
            differing += [CLUSTER] if old.ne_missing(new).any() else []
        if "known" in units.counted.more[0].measures:
            known, *marks = (self._of_units(pl.col(n)) for n in ("known", "mark 1", "mark 2"))
            scale = np.sqrt(marks[1][0] * known[0]), marks[1][0]
            gaps = [
                np.abs(new - old) > 1e-9 * s for (old, new), s in zip(marks, scale, strict=True)
            ]
            differing += ["truth"] if ((gaps[0] | gaps[1]) & (known[0] == known[1])).any() else []
        judged = {units.counted.presence[m.name] for m in units.metrics if not m.is_of_search}
        differing += ["truth" for presence in judged if self._has_other_classes(presence)]
        if differing:
            raise DataError(
                f"{columns[differing[0]].name} differs between the models for the same value of "
                f"{columns[UNIT].name}. The {differing[0]} belongs to the examples: check that "
                "both models were given the same ones."
            )

    def _has_other_classes(self, presence: Presence) -> bool:
        pairs = pl.DataFrame(height=len(self.row))
        old, new = (
            presence.take(pairs, places).cells for places in (self.baseline, self.candidate)
        )
        cells = pl.concat([old.with_columns(-pl.col("rows")), new]).drop_nulls("class")
        gaps = Groups((GROUP, "class")).aggregate(cells, {"rows": pl.col("rows").sum()})
        is_other = (pl.col("rows").min() < 0) & (pl.col("rows").max() > 0)
        return bool(Groups((GROUP,)).aggregate(gaps, {"other": is_other})["other"].any())

    def lacking(self, metric: Metric) -> tuple[Array, Array]:
        """The rows that only one model has in these units, and their share.

        Two searches may retrieve different rows, so they need only agree on the relevant ones.
        """
        rows = pl.col("count") * pl.col("relevant") if metric.is_of_search else pl.col("count")
        old, new = self._of_units(rows)
        lacking = self.total(np.abs(new - old))
        return lacking, lacking / self.total(np.maximum(old, new))

    def sides(self, metric: Metric) -> tuple[Pairs, Array]:
        """Also the number of pairs that have both values."""
        values, errors = self.units.values(metric), self.units.errors(metric)
        kept = ~np.isnan(values[self.baseline] + values[self.candidate])
        row, base, other = self.row[kept], self.baseline[kept], self.candidate[kept]
        gaps = values[other] - values[base]
        gaps[np.abs(gaps) <= 1e-14 * np.abs(values[base])] = 0  # Sums differ in their last bits.
        moments = Moments.of(row, gaps, self.rows)
        old, new = (sum_by(row, values[side], self.rows) / moments.w for side in (base, other))
        difference = moments.difference(metric.range, old)
        if errors is not None:
            error = sum_by(row, take(errors, base) + take(errors, other), self.rows) / moments.w
            difference = replace(difference, max_error=error)
        influence = self.units.influence(row, other, gaps, difference.value)
        outcome = PairedOutcome(as_column(old), as_column(new), difference, influence)
        by_unit = partial(self.units.influence_by, UNIT, row, other, gaps, difference.value)
        return Pairs(outcome, np.arange(self.rows), by_unit), moments.w.astype(np.int64)
