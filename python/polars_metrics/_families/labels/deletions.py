"""What a metric that sums over classes becomes when a row or a cluster is deleted.

A deletion changes the classes that it touches, and takes true negatives from all the others. So
its effect follows from a few changed terms of each sum, and costs nothing for the other classes.
The terms come from the metric's own formula, so a new metric needs no derivative.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.groups import GROUP
from polars_metrics._core.scope import defined
from polars_metrics._families.labels.averages import averaged
from polars_metrics._families.labels.counts import Classes, Counts, OfClass
from polars_metrics._families.labels.fourfold import less
from polars_metrics._families.labels.metric import LabelMetric


class ClassCounts(NamedTuple):
    """An element for each group and class."""

    facts: pl.DataFrame
    """`GROUP`; `covered`, whether averages read the class; `listed`, whether they do even without
    a row; and in a comparison `shared`, whether both sides have true rows of it."""
    counts: Array
    """A row each for `tp`, `fp`, `fn` and `tn`."""
    total: Array
    unit: Array
    """For each group: its rows or their weight, and the weight of a light row."""


class Deletions(NamedTuple):
    group: Array
    mass: Array
    """These two have an element for each deletion."""
    touched: Array
    removed: Array
    """Classes, by their place in `ClassCounts`, and the four counts that each loses."""
    summed: Callable[[Array], Array]
    """From an amount for each of `touched` to the sum of those that belong to each deletion."""

    @classmethod
    def none(cls) -> "Deletions":
        nothing = np.zeros(0, np.int64)
        return cls(nothing, np.zeros(0), nothing, np.zeros((4, 0)), lambda amounts: amounts)


@dataclass(frozen=True, eq=False)
class _Sums(Classes):
    """Gives a formula a column for each of its sums, and notes the terms that are to be summed."""

    covers: Callable[[Counts], pl.Expr] = lambda c: pl.lit(True)
    terms: list[pl.Expr] = field(default_factory=list)

    def sum(self, of: OfClass) -> pl.Expr:
        counts = Counts.read(pl.col)
        term = pl.when(self.covers(counts)).then(of(counts)).fill_null(0.0)
        place = next((n for n, known in enumerate(self.terms) if known.meta.eq(term)), None)
        if place is None:
            place = len(self.terms)
            self.terms.append(term)
        return pl.col(str(place))

    @property
    def total(self) -> pl.Expr:
        return pl.col("total")

    def disagreement(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        return pl.col(f"observed {power}"), pl.col(f"chance {power}") / self.total


def _formula(metric: LabelMetric, sums: _Sums, fill: float | None, is_compared: bool) -> pl.Expr:
    if is_compared and metric.is_mean_over_classes:
        sums = replace(sums, covers=lambda c: pl.col("shared") & (c.support > 0))
    elif metric.average != "binary":
        occurs = pl.col("listed")
        sums = replace(sums, covers=lambda c: pl.col("covered") & (occurs | (c.support + c.fp > 0)))
    whole = metric.average == "binary"
    return defined(metric.apply(sums) if whole else averaged(metric, sums, fill))


def values_and_after(
    metrics: Sequence[LabelMetric],
    classes: ClassCounts,
    deletions: Deletions,
    zero_division: float | None,
    distances: dict[str, Array],
) -> list[tuple[Array, Array]]:
    """For each metric: its value in each group, and after each deletion.

    `distances` has the sums of weighted kappa, first for the groups and then for the deletions.
    """
    facts, counts, total, unit = classes
    sums, group, size = _Sums(), facts[GROUP].to_numpy(), len(facts)
    formulas = {
        f"value {place}": _formula(metric, sums, zero_division, "shared" in facts)
        for place, metric in enumerate(metrics)
    }

    def terms(wanted: dict[str, pl.Expr], places: Array | None, moved: Array) -> pl.DataFrame:
        frame = (facts if places is None else facts[places]).hstack(
            [pl.Series(name, row) for name, row in zip(Counts._fields, moved, strict=True)]
        )
        return frame.lazy().select(**wanted).collect(engine="in-memory")

    every = {str(place): term for place, term in enumerate(sums.terms)}
    with_tn = {name: term for name, term in every.items() if "tn" in term.meta.root_names()}
    before = terms(every, None, counts)
    touched = terms(every, deletions.touched, less(counts[:, deletions.touched], deletions.removed))
    step = np.minimum(unit[group], counts[3])
    if with_tn:
        untouched = terms(with_tn, None, np.vstack([counts[:3], less(counts[3], step)]))
    columns = {"total": np.concatenate([total, less(total[deletions.group], deletions.mass)])}
    for name in every:
        own = before[name].to_numpy()
        whole, change = (
            sum_by(group, own, len(total)),
            touched[name].to_numpy() - own[deletions.touched],
        )
        after = whole[deletions.group]
        if name in with_tn:
            # This is exact for one row, and for any deletion if the term is linear in tn.
            slope = np.where(step > 0, (untouched[name].to_numpy() - own) / step, np.zeros(size))
            change -= deletions.removed.sum(axis=0) * slope[deletions.touched]
            after = after + deletions.mass * sum_by(group, slope, len(total))[deletions.group]
        after = after + deletions.summed(change)
        after[np.abs(after) <= (1e-13 * np.abs(whole))[deletions.group]] = 0
        columns[name] = np.concatenate([whole, after])
    found = pl.DataFrame(columns | distances).lazy().select(**formulas).collect(engine="in-memory")
    arrays = (column.to_numpy() for column in found)
    return [(values[: len(total)], values[len(total) :]) for values in arrays]
