"""Rows of two classes in the order of their scores, and their counts at each step down it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.runs import Runs, totals_before
from polars_metrics._families.ranking.sorting import descending_key, sort_within

_STEPS_AT_A_TIME = 2**16
"""Fewer steps than this are not worth a query of their own."""


class StepCounts(NamedTuple):
    """`Steps` as arrays, for several groups. Each group's run from its highest score down."""

    runs: Runs
    score: Array
    """NaN for a last step of the rows that count without a score."""
    tp: Array
    fp: Array
    tp_above: Array
    fp_above: Array

    def total(self, count: Array) -> Array:
        """From `tp` or `fp` to each group's positive or negative rows."""
        totals, is_filled = np.zeros(len(self.runs.sizes)), self.runs.sizes > 0
        totals[is_filled] = count[self.runs.bounds[1:][is_filled] - 1]
        return totals


class Ranking:
    """A step is a score that a positive row has, or all the negative rows between two of those."""

    def __init__(self, sizes: Array, group: Array, positive: Array, score: Array) -> None:
        """`sizes` counts each group's rows. The rows may come in any order."""
        self.order, is_new = sort_within(group, descending_key(score))
        self._rows, self._positive = Runs.of_sizes(sizes), positive[self.order]
        edges = np.flatnonzero(np.append(is_new, True))
        seen = totals_before(self._positive)
        if len(edges) < len(seen):
            seen = seen[edges]
        matters = np.ones(len(edges), bool)
        matters[1:-1] = seen[2:] != seen[:-2]
        matters[np.searchsorted(edges, self._rows.bounds)] = True
        kept = np.flatnonzero(matters)
        self._edges, self._positives_before = edges[kept], seen[kept]
        self._steps = Runs(np.searchsorted(self._edges, self._rows.bounds))
        self._score = score[self.order[self._edges[:-1]]]

    def counts(self, weight: Array | None) -> StepCounts:
        """The weights are in the sorted `order`. Booleans say which rows count."""
        if weight is None:
            tp, tp_above = self._within_groups(self._positives_before)
            fp, fp_above = self._within_groups(self._edges - self._positives_before)
        elif weight.dtype == bool:
            sides = weight & self._positive, weight & ~self._positive
            (tp, tp_above), (fp, fp_above) = (
                self._within_groups(totals_before(side)[self._edges]) for side in sides
            )
        else:
            of_positives = weight * self._positive
            tp, tp_above = self._weights(of_positives)
            fp, fp_above = self._weights(weight - of_positives)
        return StepCounts(self._steps, self._score, tp, fp, tp_above, fp_above)

    def _within_groups(self, totals: Array) -> tuple[Array, Array]:
        """From a running total over all groups to each group's own, after and before each step."""
        after = (totals[1:] - self._steps.repeat(totals[self._steps.bounds[:-1]])).astype(float)
        before = np.concatenate([[0.0], after])
        before[self._steps.bounds] = 0
        return after, before[:-1]

    def _weights(self, weight: Array) -> tuple[Array, Array]:
        integers, power = self._rows.in_fixed_point(weight)
        after, before = self._within_groups(totals_before(integers)[self._edges])
        power = self._steps.repeat(power)
        return np.ldexp(after, power), np.ldexp(before, power)

    def for_each_row(self, of_positives: Array, of_negatives: Array) -> Array:
        """From a value for each step and class to one for each row, in the order given."""
        return np.stack([of_negatives, of_positives], axis=1).ravel()[self._step_and_class]

    @cached_property
    def _step_and_class(self) -> Array:
        marks = np.zeros(len(self.order), np.int64)
        marks[self._edges[1:-1]] = 2
        places = np.empty_like(marks)
        places[self.order] = np.cumsum(marks, out=marks) + self._positive
        return places


def formula_values(
    formulas: Mapping[str, pl.Expr], counts: Iterable[StepCounts]
) -> dict[str, Array]:
    """Each formula's values, with a row for each of the counts and a column for each group.

    The formulas aggregate columns that are named as the counts' fields are. NaN is undefined.
    """
    found = []
    for batch in _in_batches(counts):
        runs = Runs.of_sizes(np.concatenate([c.runs.sizes for c in batch]))
        columns = {
            name: np.concatenate([getattr(c, name) for c in batch])
            if len(batch) > 1
            else getattr(batch[0], name)
            for name in StepCounts._fields[1:]
        }
        steps = pl.DataFrame({" group": pl.Series(runs.group()).set_sorted(), **columns})
        values = np.full((len(runs.sizes), len(formulas)), np.nan)
        if len(steps):  # Polars fails to `clip` in an aggregation of no groups.
            table = steps.lazy().group_by(" group").agg(**formulas).collect(engine="in-memory")
            values[table[" group"].to_numpy()] = table.drop(" group").to_numpy()
        found.append(values.reshape(len(batch), len(batch[0].runs.sizes), len(formulas)))
    return dict(zip(formulas, np.moveaxis(np.concatenate(found), 2, 0), strict=True))


def _in_batches(counts: Iterable[StepCounts]) -> Iterator[list[StepCounts]]:
    batch, steps = [], 0
    for each in counts:
        batch.append(each)
        steps += len(each.tp)
        if steps >= _STEPS_AT_A_TIME:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch
