"""The estimate of a difference, candidate minus baseline, from two independent samples."""

import math

import polars as pl

from polars_metrics._inference.distributions import Z_95, satterthwaite
from polars_metrics._inference.estimate import Estimate, Scale
from polars_metrics._inference.intervals import Interval

SIDES = ("baseline", "candidate")
_FEWEST_DEGREES = 3


def root_slope(scale: Scale, mean: pl.Expr) -> pl.Expr:
    """How fast the metric changes with the value of its estimate."""
    if scale.method == "root mean":
        return pl.when(mean > 0).then(0.5 / mean.sqrt()).otherwise(0.0)
    return pl.lit(1.0)


def _within(step: pl.Expr, room: pl.Expr) -> pl.Expr:
    """Further rows move a metric less and less as it nears the end of its range.

    With this step, a proportion without errors gets Wilson's margin.
    """
    return (step / (1 + (Z_95**2 - 1) * step / room)).fill_nan(0.0)


def _of_both(one: pl.Expr, two: pl.Expr, variance: pl.Expr) -> pl.Expr:
    """The larger of two samples' steps, and the smaller too as far as it outweighs the variance.

    So one hit in one sample and one miss in the other are as little evidence as in Fisher's test.
    """
    smaller = pl.min_horizontal(one, two)
    return pl.max_horizontal(one, two) + (smaller / (1 + variance / smaller**2)).fill_nan(0.0)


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
    freedom = satterthwaite(v, base.freedom, w, other.freedom)
    if scale.method == "jackknife" and scale.is_bounded:
        # The variance rests on the rows of the rarest class. As for a proportion, their number
        # follows from how far one of them moves the value. Half of them holds in the tails.
        reach = min(high - low, max(high, -low))
        rows = pl.sum_horizontal(reach / (e.rise + e.fall) for e in (base, other))
        freedom = pl.min_horizontal(freedom, (rows / 2).clip(lower_bound=_FEWEST_DEGREES))
    if scale.method == "delong":
        # A ranking metric that is biased on a few positive rows is far from normal on them too.
        few = pl.when(base.bias > 0).then((base.size + other.size).clip(_FEWEST_DEGREES))
        freedom = pl.min_horizontal(freedom, few)
    # A class that is absent from both samples counts alike in both.
    absent = (other.absent_rise - other.absent_fall) - (base.absent_rise - base.absent_fall)
    return Estimate(
        value=value,
        size=pl.min_horizontal(base.size, other.size),
        variance=pl.max_horizontal(v + w, pooled.fill_nan(0.0)),
        third=c**3 * other.third - b**3 * base.third,
        freedom=freedom,
        rise=_of_both(
            _within(other.rise, high - other.value), _within(base.fall, base.value - low), v + w
        ),
        fall=_of_both(
            _within(other.fall, other.value - low), _within(base.rise, high - base.value), v + w
        ),
        bias=pl.max_horizontal(base.bias, other.bias),
        absent_rise=absent.clip(lower_bound=0),
        absent_fall=(-absent).clip(lower_bound=0),
        unseen_share=pl.min_horizontal(base.unseen_share, other.unseen_share),
        max_error=base.max_error + other.max_error,
    )


def ratio_interval(a: pl.Expr, of_a: Interval, b: pl.Expr, of_b: Interval) -> Interval:
    """The interval of `a / b` from each side's own, by Donner and Zou's (2012) MOVER-R.

    From Wilson's intervals it is close to the score interval. Both sides must not be negative.
    """

    def recovered(value: pl.Expr, end: pl.Expr) -> pl.Expr:
        """The value squared, less the variance that this end of its interval implies."""
        return end * (2 * value - end)

    def root(end_a: pl.Expr, end_b: pl.Expr) -> pl.Expr:
        return a * b + ((a * b) ** 2 - recovered(a, end_a) * recovered(b, end_b)).clip(0).sqrt()

    low = (recovered(a, of_a.low) / root(of_a.low, of_b.high)).fill_nan(0.0)
    high = root(of_a.high, of_b.low) / recovered(b, of_b.low)
    high = pl.when(of_b.low > 0).then(high).otherwise(math.inf)
    known = pl.when(b > 0, of_a.low >= 0, of_b.low >= 0)
    return Interval(known.then(low), known.then(high))
