"""From the estimate of a difference to its interval and its test.

The frame has a row for each difference, of whichever metric, so each formula is built once.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from polars_metrics._core.scope import Fields
from polars_metrics._inference.differences import independent_estimate
from polars_metrics._inference.distributions import Z_95, normal_p, student_p
from polars_metrics._inference.estimate import Estimate, Scale
from polars_metrics._inference.intervals import (
    Level,
    Margins,
    hall_margins,
    score_margins,
    student_margin,
    wilson,
)
from polars_metrics._inference.tests import fisher_mid_p, least_p

_NONE, _NO = pl.lit(None, pl.Float64), pl.lit(False)
_GAP = Estimate.read("gap")


class Evidence(NamedTuple):
    """What is known of a difference, beside its `Estimate`."""

    is_of_amounts: pl.Expr
    span: pl.Expr
    """The largest that the difference can be."""
    differing: pl.Expr
    """The number of rows on which it rests."""
    exact_p: pl.Expr = _NONE
    """The p-value, where the metric has a test of its own."""
    base_share: pl.Expr = _NONE
    base_size: pl.Expr = _NONE
    other_share: pl.Expr = _NONE
    other_size: pl.Expr = _NONE
    """These four are for the proportions of two independent samples."""
    is_pooled: pl.Expr = _NO
    """Whether it is a metric of labels from two independent samples, with a pooled variance."""


def of_pairs(scale: Scale, gap: Estimate, differing: pl.Expr, exact_p: pl.Expr) -> Fields:
    """A row for `with_conclusions`."""
    return _row(gap, _evidence(scale, differing)._replace(exact_p=exact_p))


def of_samples(scale: Scale, base: Estimate, other: Estimate) -> Fields:
    """A row for `with_conclusions`, from two independent samples."""
    evidence = _evidence(scale, pl.lit(math.inf))
    if scale.method == "proportion":
        evidence = Evidence(*evidence[:4], base.value, base.size, other.value, other.size)
        return _row(Estimate(other.value - base.value, base.size), evidence)
    gap = independent_estimate(scale, base, other)
    evidence = evidence._replace(is_pooled=pl.lit(scale.method == "jackknife"))
    if scale.is_of_amounts:
        # With no variance, the evidence is no more than that every row points the same way.
        is_flat = (base.variance == 0) & (other.variance == 0)
        evidence = evidence._replace(differing=pl.when(is_flat).then(gap.size).otherwise(math.inf))
    return _row(gap, evidence)


def _evidence(scale: Scale, differing: pl.Expr) -> Evidence:
    span = pl.lit(scale.high - scale.low, pl.Float64)
    return Evidence(pl.lit(scale.is_of_amounts), span, differing.cast(pl.Float64))


def _row(gap: Estimate, evidence: Evidence) -> Fields:
    return gap.stored("gap") | {f"evidence {name}": e for name, e in evidence._asdict().items()}


_KNOWN = Evidence(*(pl.col(f"evidence {name}") for name in Evidence._fields))


def with_conclusions(
    frame: pl.DataFrame, scales: Collection[Scale], z: float, higher_is_better: pl.Expr
) -> pl.DataFrame:
    """Add `ci_low`, `ci_high`, `p_value`, `p_worst` and `max_error`.

    No approximation or absent class can make a difference significant. `p_worst` tests the
    difference at the unfavourable end of its approximation bound.
    """
    has_amounts = any(scale.is_of_amounts for scale in scales)
    for name, quantile in (("asked", z), ("usual", Z_95)):
        level, column = Level.staged(quantile, _GAP, f"{name} t")
        frame = frame.with_columns(**column)
        frame = frame.with_columns(**_margins(level, has_amounts=has_amounts).stored(name))
        frame = frame.with_columns(**Margins.read(name).biased(_GAP.bias, quantile).stored(name))
    frame = frame.with_columns(**_held_back(Margins.read("asked"), z).stored("asked"))
    if any(scale.method == "proportion" for scale in scales):
        frame = _with_proportions(frame, z)

    e, (below, above) = _GAP, Margins.read("asked")
    nearest = e.value.sign() * (e.value.abs() - e.max_error).clip(lower_bound=0)
    worst = (
        pl.when(higher_is_better)
        .then((e.value - e.max_error).clip(upper_bound=0))
        .otherwise((e.value + e.max_error).clip(lower_bound=0))
    )
    frame = frame.with_columns(
        ci_low=e.value - below - e.absent_fall - e.max_error,
        ci_high=e.value + above + e.absent_rise + e.max_error,
        p_value=_statistic(nearest),
        p_worst=_statistic(worst),
        is_harmless=worst == 0,
    )
    # Classes that were not seen add nothing to the difference. They are rare ones, on which models
    # differ most, so the interval is stretched away from 0 by more than their share.
    low, high, stretch = pl.col("ci_low"), pl.col("ci_high"), (1 - e.unseen_share) ** -2
    return frame.with_columns(
        ci_low=pl.when(low < 0).then(low * stretch).otherwise(low).clip(-_KNOWN.span, _KNOWN.span),
        ci_high=pl.when(high > 0)
        .then(high * stretch)
        .otherwise(high)
        .clip(-_KNOWN.span, _KNOWN.span),
        p_value=_p(pl.col("p_value")),
        p_worst=pl.when("is_harmless").then(1.0).otherwise(_p(pl.col("p_worst"))),
        max_error=e.max_error,
    )


def _margins(level: Level, *, has_amounts: bool) -> Margins:
    """Between equal models skew is chance, so half of it counts, and it shortens no side."""
    e = _GAP._replace(third=_GAP.third / 2)
    skewed = score_margins(e, level)
    if has_amounts:
        both = zip(hall_margins(e, level), skewed, strict=True)
        skewed = Margins(*(pl.when(_KNOWN.is_of_amounts).then(a).otherwise(b) for a, b in both))
    # A small sample that borrows the other's variance keeps the margin that it had with none.
    least = (level.z**2 * step * _KNOWN.is_pooled for step in (e.fall, e.rise))
    margins = (a.fill_nan(0.0).clip(lower_bound=b) for a, b in zip(skewed, least, strict=True))
    return Margins(*margins).at_least(student_margin(e, level))


def _held_back(margins: Margins, z: float) -> Margins:
    """A few differing rows are weak evidence, whatever a large-sample formula makes of them."""
    e, is_weak = _GAP, pl.when(least_p(_KNOWN.differing) > normal_p(pl.lit(z)))
    below = margins.below.clip(lower_bound=is_weak.then(e.value).otherwise(0.0))
    above = margins.above.clip(lower_bound=is_weak.then(-e.value).otherwise(0.0))
    # Equal losses show nothing of how far another could lie, unless the models are the same.
    is_flat = _KNOWN.is_of_amounts & ~(e.variance > 0)
    same = pl.when(e.rise > 0).then(z**2 * e.rise)
    return Margins(*(pl.when(is_flat).then(same).otherwise(margin) for margin in (below, above)))


def _with_proportions(frame: pl.DataFrame, z: float) -> pl.DataFrame:
    """Newcombe's interval and Fisher's test, for the rows that have two independent samples."""
    base, other = (_KNOWN.base_share, _KNOWN.base_size), (_KNOWN.other_share, _KNOWN.other_size)
    frame = frame.with_columns(
        **wilson(*base, z).stored("base"), **wilson(*other, z).stored("other")
    )
    of_base, of_other, own = (Margins.read(name) for name in ("base", "other", "asked"))
    combined = of_other.below**2 + of_base.above**2, of_other.above**2 + of_base.below**2
    applies = pl.when(_KNOWN.base_share.is_not_null())
    margins = (applies.then(a.sqrt()).otherwise(b) for a, b in zip(combined, own, strict=True))
    return frame.with_columns(
        _KNOWN.exact_p.fill_null(fisher_mid_p(*other, *base)), **Margins(*margins).stored("asked")
    )


def _statistic(difference: pl.Expr) -> pl.Expr:
    """Student's t, scaled so that the test agrees with the 95% interval."""
    is_up, (below, above) = pl.when(difference > 0), Margins.read("usual")
    distance = difference.abs() - is_up.then(_GAP.absent_fall).otherwise(_GAP.absent_rise)
    margin = is_up.then(below).otherwise(above)
    return (pl.col("usual t") * distance.clip(lower_bound=0) / margin).fill_nan(0)


def _p(t: pl.Expr) -> pl.Expr:
    is_tested = _KNOWN.base_share.is_null()
    p = pl.coalesce(_KNOWN.exact_p, pl.when(is_tested).then(student_p(t, _GAP.freedom).fill_nan(0)))
    return pl.when(_GAP.value.is_not_null()).then(p.clip(least_p(_KNOWN.differing), 1))
