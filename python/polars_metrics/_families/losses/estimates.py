"""Estimates of a mean loss, and of the difference between two models' mean losses."""

import math
from dataclasses import replace

import polars as pl

from polars_metrics._core.scope import Window, defined
from polars_metrics._families.family import PairedOutcome
from polars_metrics._families.losses.metric import Loss
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._inference.clusters import ClusterSums
from polars_metrics._inference.differences import SIDES, root_slope
from polars_metrics._inference.distributions import student_p
from polars_metrics._inference.estimate import Estimate, Scale
from polars_metrics._inference.intervals import proportion_size
from polars_metrics._inference.means import Moments
from polars_metrics._inference.tests import mcnemar_p
from polars_metrics._tally.measures import Count, Extreme, Measure

_CAP = 10
"""A capped loss is at most so many times the other model's loss on the same row."""
_UNSEEN_GAP = 1 / 3
"""How far two models could differ on a row that is unlike those seen, as a share of its loss.

It was set by simulation.
"""


def _loss_if_wrong(loss: Loss, sample: Sample) -> pl.Expr:
    """The row that a sample most likely lacks has the outcome that its scores ruled out."""
    return loss.apply(*sample.had_it_been_wrong().inputs)


def measures(loss: Loss, sample: Sample, sums: Sums) -> dict[str, Measure]:
    name = loss.sum_name
    found = sums.of_value(name, sample, loss.apply(*sample.inputs), moments=True)
    if loss.method == "forecast" and sample.forecasts is not None:
        found |= sums.of_value(f"{name}_if_wrong", sample, _loss_if_wrong(loss, sample))
        classes = sample.kept(pl.lit(float(sample.forecasts.classes)))
        found[sums.name("classes_max")] = Extreme("max", classes)
    return found


def estimate(loss: Loss, sums: Sums) -> Estimate:
    found = sums.moments(loss.sum_name).estimate()
    found = found._replace(value=defined(found.value))
    if loss.method == "proportion":
        m = sums.moments(loss.sum_name)
        misses, miss_squares = (m.w - m.wx).clip(lower_bound=0), (m.w2 - m.w2x).clip(lower_bound=0)
        return Estimate(found.value, proportion_size(m.wx, misses, m.w2x, miss_squares))
    if loss.method != "forecast":
        return found
    rise = (sums.mean(f"{loss.sum_name}_if_wrong") - found.value).clip(lower_bound=0)
    of_two = pl.when(sums.col("classes_max") == 2).then(loss.most_for_two_classes)
    return found._replace(
        rise=rise / found.size, fall=found.value / found.size, ceiling=of_two.otherwise(math.inf)
    )


def _pair_sums(loss: Loss, *, weighted: bool) -> Sums:
    return Sums(f"{loss.name} pair", weighted)


def paired_measures(loss: Loss, base: Sample, other: Sample) -> dict[str, Measure]:
    sums = _pair_sums(loss, weighted=other.weight is not None)
    own = {
        sums.name(side, "rows"): Count(s.complete)
        for side, s in zip(SIDES, (base, other), strict=True)
    }
    both = base.complete & other.complete
    base, other = replace(base, complete=both), replace(other, complete=both)
    old, new = loss.apply(*base.inputs), loss.apply(*other.inputs)
    found = (
        sums.of_rows(other, squares=True)
        | own
        | sums.of_value("gap", other, new - old, moments=True)
    )
    found[sums.name("differing")] = Count(other.kept(new - old) != 0)
    for side, each in zip(SIDES, (old, new), strict=True):
        found |= sums.of_value(side, other, each, moments=loss.method == "root mean")
    if _has_unbounded_losses(loss):
        capped = _capped(new, old) - _capped(old, new)
        found |= sums.of_value("capped gap", other, capped, moments=True)
    if loss.method == "forecast":
        if_wrong = (_loss_if_wrong(loss, base) + _loss_if_wrong(loss, other)) / 2
        found |= sums.of_value("if_wrong", other, if_wrong)
    return found


def with_paired(frame: pl.DataFrame, loss: Loss, *, weighted: bool) -> pl.DataFrame:
    sums = _pair_sums(loss, weighted=weighted)
    for part in ("gap", *SIDES) if loss.method == "root mean" else ("gap",):
        frame = frame.with_columns(**sums.moments(part).estimate().stored(sums.name(part)))
    old, new = (defined(loss.combine(sums.mean(side))) for side in SIDES)
    if not loss.is_built_in:
        old, new = loss.within_range(old), loss.within_range(new)
    gap = Estimate.read(sums.name("gap"))._replace(value=new - old)
    if loss.method == "root mean":
        gap = _of_roots(loss.scale, gap, *(Estimate.read(sums.name(side)) for side in SIDES))
    if loss.method == "forecast":
        step = _UNSEEN_GAP * pl.max_horizontal(sums.mean("if_wrong"), old.abs()) / gap.size
        gap = gap._replace(variance=gap.variance + step**2 / 2)
    elif loss.method == "proportion":
        # As in Agresti and Min's interval, half an imaginary discordant pair adds to the variance.
        step = 1 / gap.size
        gap = gap._replace(variance=gap.variance + step**2 / 2)
    else:
        # Models that agree on every row could still differ on one unseen, by a typical loss.
        step = pl.when(sums.col("differing") == 0).then(old.abs() / gap.size).otherwise(0.0)
    own = (sums.col(side, "rows") for side in SIDES)
    outcome = PairedOutcome(old, new, sums.col("count"), sums.col("differing"), *own)
    if loss.method == "proportion":
        wins, losses = _discordant(sums.moments("gap"))
        outcome = outcome._replace(
            differing=(wins + losses).round(), exact_p=mcnemar_p(wins, losses)
        )
    if _has_unbounded_losses(loss):
        outcome = outcome._replace(exact_p=_p_despite_outliers(sums))
    gap = gap._replace(rise=step, fall=step)
    return frame.with_columns(**outcome.stored(loss.name), **gap.stored(loss.name))


def _has_unbounded_losses(loss: Loss) -> bool:
    return loss.method in ("mean", "root mean") and loss.range == (0, math.inf)


def _capped(loss: pl.Expr, rival: pl.Expr) -> pl.Expr:
    return pl.when(loss > _CAP * rival).then(_CAP * rival).otherwise(loss)


def _p_despite_outliers(sums: Sums) -> pl.Expr:
    """One enormous loss swells the variance, and so would hide that a model is worse throughout.

    Where that is so, and the capped gaps point the same way, it is their p-value. Otherwise null.
    """
    raw, capped = Estimate.read(sums.name("gap")), sums.moments("capped gap").estimate()
    t, capped_t = (e.value / e.variance.sqrt() for e in (raw, capped))
    is_swollen = (raw.variance > _CAP**2 * capped.variance) & (capped.variance > 0)
    return pl.when(is_swollen & (capped_t / t > 1)).then(student_p(capped_t.abs(), capped.freedom))


def _discordant(gaps: Moments) -> tuple[pl.Expr, pl.Expr]:
    """The numbers of gaps of 1 and of -1. With weights, their effective numbers."""
    to_pairs = (gaps.wx2 / gaps.w2x2).fill_nan(0.0)
    wins, losses = (((gaps.wx2 + net) / 2).clip(lower_bound=0) for net in (gaps.wx, -gaps.wx))
    return wins * to_pairs, losses * to_pairs


def paired_cluster_sums(
    loss: Loss, window: Window, *, weighted: bool
) -> tuple[pl.Expr, ClusterSums]:
    """A cluster's usable pairs, and its sums for the difference."""
    sums = _pair_sums(loss, weighted=weighted)
    old, new = (sums.col(side, "sum") for side in SIDES)
    if loss.method == "root mean":
        slopes = (root_slope(loss.scale, window(x.sum() / sums.mass.sum())) for x in (old, new))
        old, new = (x * slope for x, slope in zip((old, new), slopes, strict=True))
    return sums.col("count"), ClusterSums(new - old, sums.mass)


def _of_roots(scale: Scale, gap: Estimate, base: Estimate, other: Estimate) -> Estimate:
    """From the difference of two means to that of their roots, by the delta method."""
    b, c = root_slope(scale, base.value), root_slope(scale, other.value)
    variance = b * c * gap.variance + (c - b) * (c * other.variance - b * base.variance)
    # The roots differ exactly when the means do, so their test is no bolder than that of the means.
    least = (gap.variance / (base.value.sqrt() + other.value.sqrt()) ** 2).fill_nan(0.0)
    variance = pl.when(gap.variance > 0).then(variance.clip(lower_bound=least)).otherwise(0.0)
    third = (gap.third * (variance / gap.variance) ** 1.5).fill_nan(0.0)
    return gap._replace(variance=variance, third=third)
