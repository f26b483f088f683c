"""What a metric that sums over classes becomes when a row or a cluster is deleted.

A deletion changes the classes that it touches, and takes true negatives from all the others. So
its effect follows from a few changed terms of each sum, and costs nothing for the other classes.
The terms come from the metric's own formula, so a new metric needs no derivative.
"""

from collections.abc import Callable, Sequence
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
    group, size = facts[GROUP].to_numpy(), len(facts)
    with_tn = {name for name, term in every.items() if "tn" in term.meta.root_names()}
    step, own_places = np.minimum(unit[group], counts[3]), np.arange(size)
    # The classes as they are, as the deletions that touch them leave them, and with fewer tn.
    states = [
        (own_places, counts),
        (deletions.touched, less(counts[:, deletions.touched], deletions.removed)),
    ]
    if with_tn:
        states.append((own_places, np.vstack([counts[:3], less(counts[3], step)])))
    places, moved = (np.concatenate(parts, axis=-1) for parts in zip(*states, strict=True))
    named = [pl.Series(name, row) for name, row in zip(Counts._fields, moved, strict=True)]
    terms = evaluated(facts.drop(GROUP)[places].hstack(named), every)
    columns = {"total": np.concatenate([total, less(total[deletions.group], deletions.mass)])}
    for name in every:
        own, touched, untouched = np.split(
            terms[name].to_numpy(), [size, size + len(deletions.touched)]
        )
        whole, change = (
            sum_by(group, own, len(total)),
            touched - own[deletions.touched],
        )
        after = whole[deletions.group]
        if name in with_tn:
            # This is exact for one row, and for any deletion if the term is linear in tn.
            slope = np.where(step > 0, (untouched - own) / step, np.zeros(size))
            change -= deletions.removed.sum(axis=0) * slope[deletions.touched]
            after = after + deletions.mass * sum_by(group, slope, len(total))[deletions.group]
        after = after + deletions.summed(change)
        after[np.abs(after) <= (1e-13 * np.abs(whole))[deletions.group]] = 0
        columns[name] = np.concatenate([whole, after])
    found = evaluated(pl.DataFrame(columns | distances), formulas)
    arrays = (found[name].to_numpy() for name in formulas)
    return [(values[: len(total)], values[len(total) :]) for values in arrays]
