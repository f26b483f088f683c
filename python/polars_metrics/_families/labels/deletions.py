"""What a metric that sums over classes becomes when a row or a cluster is deleted.

A deletion changes the classes that it touches, and takes true negatives from all the others. So
its effect follows from a few changed terms of each sum, and costs nothing for the other classes.
The terms come from the metric's own formula, so a new metric needs no derivative.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.groups import GROUP
from polars_metrics._core.scope import Fields, defined
from polars_metrics._families.labels.averages import averaged
from polars_metrics._families.labels.counts import Classes, Counts, OfClass
from polars_metrics._families.labels.fourfold import less
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.terms import Terms, evaluated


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
    terms: Terms = field(default_factory=Terms)

    def sum(self, of: OfClass) -> pl.Expr:
        counts = Counts.of_floats()
        return self.terms.sum(pl.when(self.covers(counts)).then(of(counts)))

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


@lru_cache(maxsize=64)
def _formulas(
    metrics: Sequence[LabelMetric], fill: float | None, is_compared: bool
) -> tuple[Fields, Fields]:
    """The terms of a class, and each metric as a formula of their sums."""
    sums = _Sums()
    values = {f"value {n}": _formula(m, sums, fill, is_compared) for n, m in enumerate(metrics)}
    return sums.terms.sums, values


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
    every, formulas = _formulas(tuple(metrics), zero_division, "shared" in facts)
    group, size, groups = facts[GROUP].to_numpy(), len(facts), len(total)
    touched, step = deletions.touched, np.minimum(unit[group], counts[3])
    with_tn = {name: term for name, term in every.items() if "tn" in term.meta.root_names()}
    # The classes as they are, as the deletions that touch them leave them, and with fewer tn.
    facts = facts.drop(GROUP)
    states = np.hstack([counts, less(counts.take(touched, 1), deletions.removed)])
    terms = _of_counts(pl.concat([facts, facts[touched]], rechunk=True), states, every)
    if with_tn:
        with_fewer = _of_counts(facts, [*counts[:3], less(counts[3], step)], with_tn)
        all_removed = deletions.removed.sum(axis=0)
    columns = {"total": np.concatenate([total, less(total.take(deletions.group), deletions.mass)])}
    for name in every:
        own, changed = np.split(terms[name].to_numpy(), [size])
        whole, change = sum_by(group, own, groups), changed - own.take(touched)
        columns[name] = np.empty(groups + len(deletions.group))
        columns[name][:groups], after = whole, columns[name][groups:]
        before = whole.take(deletions.group)
        if name in with_tn:
            # This is exact for one row, and for any deletion if the term is linear in tn.
            slope = np.where(step > 0, (with_fewer[name].to_numpy() - own) / step, 0)
            change -= all_removed * slope.take(touched)
            of_others = deletions.mass * sum_by(group, slope, groups).take(deletions.group)
            np.add(before + of_others, deletions.summed(change), out=after)
        elif change.any():
            np.add(before, deletions.summed(change), out=after)
        else:
            after[:] = before
            continue
        after[np.abs(after) <= 1e-13 * np.abs(before)] = 0
    found = evaluated(pl.DataFrame(columns | distances), formulas)
    arrays = (found[name].to_numpy() for name in formulas)
    return [(values[:groups], values[groups:]) for values in arrays]


def _of_counts(facts: pl.DataFrame, counts: Iterable[Array], terms: Fields) -> pl.DataFrame:
    named = [pl.Series(name, row) for name, row in zip(Counts._fields, counts, strict=True)]
    return evaluated(facts.hstack(named), terms)
