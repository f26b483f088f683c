"""The interval and the test of a difference: candidate minus baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_metrics._counts.scope import Fields
from polars_metrics._formulas.registry import Request
from polars_metrics._inference.distributions import (
    Z_95,
    normal_p,
    satterthwaite,
    student_p,
    student_quantile,
)
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.intervals import (
    Margins,
    hall_margins,
    sampling_margins,
    score_margins,
    student_margin,
    to_unit,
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
    return {
        "ci_low": d.value - d.below - d.absent_fall - d.max_error,
        "ci_high": d.value + d.above + d.absent_rise + d.max_error,
        "p_value": p_of(nearest),
        "p_worst": pl.when(worst == 0).then(1.0).otherwise(p_of(worst)),
    }


def root_slope(request: Request, mean: pl.Expr) -> pl.Expr:
    """How fast the metric changes with the value of its estimate."""
    if request.interval == "root mean":
        return pl.when(mean > 0).then(0.5 / mean.sqrt()).otherwise(0.0)
    return pl.lit(1.0)


def side_margins(requests: Sequence[Request], z: float) -> Fields:
    """What `independent` reads beside each model's stored estimates."""
    fields: Fields = {}
    for request in requests:
        e = Estimate.read(request.name)
        for name, quantile in ((request.name, z), (f"{request.name} at 95", Z_95)):
            margins = sampling_margins(request, e, quantile)
            if request.interval in ("mean", "root mean") and not request.reads_scores:
                # Equal losses have no interval of their own, and borrow the other side's spread.
                margins = Margins(*(pl.when(e.variance > 0).then(m).otherwise(0) for m in margins))
            fields |= margins.stored(name)
    return fields


def independent(request: Request, z: float) -> Difference:
    """Newcombe's way, also called MOVER: the two sides' own margins, added in quadrature."""
    name = request.name
    base, other = (Estimate.read(name, f" {side}") for side in SIDES)
    value = pl.col(f"{name} candidate") - pl.col(f"{name} baseline")
    value = pl.when(base.value.is_not_null() & other.value.is_not_null()).then(value)
    v, w = (root_slope(request, e.value) ** 2 * e.variance for e in (base, other))
    freedom = satterthwaite(v, base.freedom, w, other.freedom)
    # A small arm that happens to hold no errors shows too little variance. If the models are
    # equal it has the other arm's, so the pooled variance is a floor, as is Welch's.
    pooled = (v * base.size**2 + w * other.size**2) / (base.size * other.size)

    def margins(stored: str, quantile: float) -> Margins:
        of_base, of_other = (Margins.read(stored, f" {side}") for side in SIDES)
        below = (of_other.below**2 + of_base.above**2).sqrt()
        above = (of_other.above**2 + of_base.below**2).sqrt()
        floor = student_quantile(quantile, freedom) * pl.max_horizontal(v + w, pooled).sqrt()
        return Margins(below, above).at_least(floor.fill_nan(0.0))

    found = Difference(
        value,
        *margins(name, z),
        *margins(f"{name} at 95", Z_95),
        freedom,
        # A class that is absent from both samples counts alike in both.
        absent_fall=(base.absent_rise - other.absent_rise).clip(lower_bound=0),
        absent_rise=(other.absent_rise - base.absent_rise).clip(lower_bound=0),
        max_error=base.max_error + other.max_error,
    )
    if not request.metric.higher_is_better:
        found = found._replace(
            absent_fall=(other.absent_fall - base.absent_fall).clip(lower_bound=0),
            absent_rise=(base.absent_fall - other.absent_fall).clip(lower_bound=0),
        )
    if request.interval == "wilson":
        shares = (to_unit(request, other.value), other.size, base.value, base.size)
        return found._replace(exact_p=fisher_mid_p(*shares))
    if request.interval in ("mean", "root mean") and not request.reads_scores:
        size = pl.min_horizontal(base.size, other.size)
        least = pl.when(v + w == 0).then(least_p(size)).otherwise(0.0)
        return _unless_flat(found, v + w > 0)._replace(least_p=least)
    return found


def _unless_flat(found: Difference, varies: pl.Expr) -> Difference:
    """Equal losses show nothing of how far another could lie."""
    return found._replace(
        below=pl.when(varies).then(found.below), above=pl.when(varies).then(found.above)
    )


def paired(request: Request, e: Estimate, differing: pl.Expr, z: float) -> Difference:
    """From the estimate of the difference itself, and the number of pairs on which it rests."""
    is_amount = request.metric.kind == "regression"

    def margins(quantile: float) -> Margins:
        # One outlier of a symmetric difference looks like skew, which must not shorten a side.
        skewed = (hall_margins if is_amount else score_margins)(e, quantile)
        return Margins(*(m.fill_nan(0.0) for m in skewed)).at_least(student_margin(e, quantile))

    # A few differing pairs are weak evidence, whatever a large-sample formula makes of them.
    least = least_p(differing)
    is_weak = least > normal_p(pl.lit(z))
    below, above = margins(z)
    below = below.clip(lower_bound=pl.when(is_weak).then(e.value).otherwise(0.0))
    above = above.clip(lower_bound=pl.when(is_weak).then(-e.value).otherwise(0.0))
    found = Difference(e.value, below, above, *margins(Z_95), e.freedom, least_p=least)
    return _unless_flat(found, e.variance > 0) if is_amount else found
