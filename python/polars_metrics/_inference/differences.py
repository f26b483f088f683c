"""The interval and the test of a difference: candidate minus baseline."""

from typing import NamedTuple

import polars as pl

from polars_metrics._core.scope import Fields
from polars_metrics._inference.distributions import (
    Z_95,
    normal_p,
    satterthwaite,
    student_p,
    student_quantile,
)
from polars_metrics._inference.estimate import Estimate, Scale
from polars_metrics._inference.intervals import (
    Margins,
    hall_margins,
    score_margins,
    student_margin,
    wilson,
)
from polars_metrics._inference.tests import fisher_mid_p, least_p

SIDES = ("baseline", "candidate")
_ZERO, _NONE = pl.lit(0.0), pl.lit(None, pl.Float64)


class Difference(NamedTuple):
    """What `conclusions` needs to know of one metric's difference."""

    value: pl.Expr
    """Null where either side is no estimate."""
    below: pl.Expr
    above: pl.Expr
    """How far chance could reach, at the level asked for."""
    below_95: pl.Expr
    above_95: pl.Expr
    """The same at 95%, from which the p-value follows."""
    freedom: pl.Expr
    exact_p: pl.Expr = _NONE
    """The p-value, where the metric has a test of its own."""
    least_p: pl.Expr = _ZERO
    absent_fall: pl.Expr = _ZERO
    absent_rise: pl.Expr = _ZERO
    unseen_share: pl.Expr = _ZERO
    max_error: pl.Expr = _ZERO

    @classmethod
    def read(cls) -> "Difference":
        return cls(*map(pl.col, cls._fields))


def conclusions(d: Difference, higher_is_better: pl.Expr) -> Fields:
    """The bounds and p-values. No approximation or absent class can make a difference significant.

    `p_worst` tests the difference at the unfavourable end of its approximation bound.
    """

    def p_of(value: pl.Expr) -> pl.Expr:
        is_up = pl.when(value > 0)
        distance = value.abs() - is_up.then(d.absent_fall).otherwise(d.absent_rise)
        margin = is_up.then(d.below_95).otherwise(d.above_95)
        t = (student_quantile(Z_95, d.freedom) * distance.clip(lower_bound=0) / margin).fill_nan(0)
        p = pl.coalesce(d.exact_p, student_p(t, d.freedom).fill_nan(0.0))
        return pl.when(d.value.is_not_null()).then(p.clip(d.least_p, 1))

    nearest = d.value.sign() * (d.value.abs() - d.max_error).clip(lower_bound=0)
    worst = (
        pl.when(higher_is_better)
        .then((d.value - d.max_error).clip(upper_bound=0))
        .otherwise((d.value + d.max_error).clip(lower_bound=0))
    )
    low = d.value - d.below - d.absent_fall - d.max_error
    high = d.value + d.above + d.absent_rise + d.max_error
    # Classes that were not seen add nothing to the difference. They are rare ones, on which models
    # differ most, so the interval is stretched away from 0 by more than their share.
    stretch = (1 - d.unseen_share) ** -2
    return {
        "ci_low": pl.when(low < 0).then(low * stretch).otherwise(low),
        "ci_high": pl.when(high > 0).then(high * stretch).otherwise(high),
        "p_value": p_of(nearest),
        "p_worst": pl.when(worst == 0).then(1.0).otherwise(p_of(worst)),
    }


def root_slope(scale: Scale, mean: pl.Expr) -> pl.Expr:
    """How fast the metric changes with the value of its estimate."""
    if scale.method == "root mean":
        return pl.when(mean > 0).then(0.5 / mean.sqrt()).otherwise(0.0)
    return pl.lit(1.0)


def _margins(scale: Scale, e: Estimate, z: float) -> Margins:
    """Between equal models skew is chance, so half of it counts, and it shortens no side."""
    e = e._replace(third=e.third / 2)
    skewed = (hall_margins if scale.is_of_amounts else score_margins)(e, z)
    margins = Margins(*(m.fill_nan(0.0) for m in skewed)).at_least(student_margin(e, z))
    return margins.biased(e.bias, z) if scale.method == "jackknife" else margins


def _within(step: pl.Expr, room: pl.Expr) -> pl.Expr:
    """Further rows move a metric less and less as it nears the end of its range.

    With this step, a proportion without errors gets Wilson's margin.
    """
    return (step / (1 + (Z_95**2 - 1) * step / room)).fill_nan(0.0)


def independent_estimate(scale: Scale, base: Estimate, other: Estimate) -> Estimate:
    """The estimate of a difference, from each side's own."""
    _, low, high = scale
    value = other.value - base.value
    b, c = (root_slope(scale, e.value) for e in (base, other))
    if scale.method == "root mean":
        # The roots differ exactly when the means do, so each slope is at least that between them.
        between = (1 / (base.value.sqrt() + other.value.sqrt())).replace(float("inf"), 0)
        b, c = pl.max_horizontal(b, between), pl.max_horizontal(c, between)
        value = other.value.sqrt() - base.value.sqrt()
    v, w = b**2 * base.variance, c**2 * other.variance
    # A small arm that happens to hold no errors shows too little variance. If the models are
    # equal it has the other arm's, so the pooled variance is a floor.
    pooled = (v * base.size**2 + w * other.size**2) / (base.size * other.size)
    # A class that is absent from both samples counts alike in both.
    absent = (other.absent_rise - other.absent_fall) - (base.absent_rise - base.absent_fall)
    return Estimate(
        value=value,
        size=pl.min_horizontal(base.size, other.size),
        variance=pl.max_horizontal(v + w, pooled.fill_nan(0.0)),
        third=c**3 * other.third - b**3 * base.third,
        freedom=satterthwaite(v, base.freedom, w, other.freedom),
        rise=pl.max_horizontal(
            _within(other.rise, high - other.value), _within(base.fall, base.value - low)
        ),
        fall=pl.max_horizontal(
            _within(other.fall, other.value - low), _within(base.rise, high - base.value)
        ),
        bias=pl.max_horizontal(base.bias, other.bias),
        absent_rise=absent.clip(lower_bound=0),
        absent_fall=(-absent).clip(lower_bound=0),
        unseen_share=pl.min_horizontal(base.unseen_share, other.unseen_share),
        max_error=base.max_error + other.max_error,
    )


def of_proportions(base: Estimate, other: Estimate, z: float) -> Difference:
    """Newcombe's interval and Fisher's test, for two independent samples."""
    of_base, of_other = (wilson(e.value, e.size, z) for e in (base, other))
    below = (of_other.below**2 + of_base.above**2).sqrt()
    above = (of_other.above**2 + of_base.below**2).sqrt()
    p = fisher_mid_p(other.value, other.size, base.value, base.size)
    return Difference(other.value - base.value, below, above, _NONE, _NONE, _NONE, exact_p=p)


def of_estimate(scale: Scale, e: Estimate, differing: pl.Expr, z: float) -> Difference:
    """From the estimate of the difference itself, and the number of rows on which it rests."""
    # A few differing rows are weak evidence, whatever a large-sample formula makes of them.
    least = least_p(differing)
    is_weak = pl.when(least > normal_p(pl.lit(z)))
    below, above = _margins(scale, e, z)
    below = below.clip(lower_bound=is_weak.then(e.value).otherwise(0.0))
    above = above.clip(lower_bound=is_weak.then(-e.value).otherwise(0.0))
    if scale.is_of_amounts:
        # Equal losses show nothing of how far another could lie, unless the models are the same.
        same = pl.when(e.rise > 0).then(z**2 * e.rise)
        below, above = (pl.when(e.variance > 0).then(m).otherwise(same) for m in (below, above))
    return Difference(
        e.value,
        below,
        above,
        *_margins(scale, e, Z_95),
        e.freedom,
        least_p=least,
        absent_fall=e.absent_fall,
        absent_rise=e.absent_rise,
        unseen_share=e.unseen_share,
        max_error=e.max_error,
    )
