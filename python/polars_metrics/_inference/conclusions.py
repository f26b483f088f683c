"""From estimates to intervals and p-values: which method serves which metric."""

import math
from collections.abc import Callable
from typing import NamedTuple

from polars_metrics._core.arrays import Array, dividing_freely, np, take
from polars_metrics._inference import intervals, tests
from polars_metrics._inference.estimate import Difference, Estimate, Figure
from polars_metrics._inference.roots import root
from polars_metrics._inference.variances import satterthwaite

_MOST_ROWS_FOR_FISHER = 1e9
"""Beyond this its logarithms lose digits, and it no longer differs from the interval's own test."""


def bound(e: Estimate, q: Array) -> Array:
    """One model's bound at the quantile `q`, which is negative for a lower one."""
    low, high = e.range
    share, variance, size = (e.value - low) / e.span, e.variance / e.span**2, e.effective_size
    if e.method == "f1":
        jaccard = intervals.modified_wilson(share / (2 - share), size, q)
        found = 2 * jaccard / (1 + jaccard)
    elif e.method == "auc":
        newcombe = intervals.newcombe_auc(share, size, e.negatives, q)
        delong = intervals.logit_wald(share, variance, q)
        found = low + e.span * np.where(q < 0, np.fmin(newcombe, delong), np.fmax(newcombe, delong))
    elif e.method == "logit":
        found = low + e.span * intervals.logit_wald(share, variance, q)
    elif e.method in ("mean", "root mean"):
        found = intervals.hall(e.value, e.variance, e.skewness, q)
    elif math.isfinite(e.span):
        found = low + e.span * intervals.modified_wilson(np.clip(share, 0, 1), size, q)
    elif math.isfinite(low):
        found = low + intervals.log_wald(e.value - low, e.variance, q)
    elif math.isfinite(high):
        found = high - intervals.log_wald(high - e.value, e.variance, -q)
    else:
        found = e.value + q * np.sqrt(e.variance)
    if e.method in ("logit", "mean") and math.isfinite(e.span):
        # Values that are all equal show no spread, but Wilson's share of unseen ones could differ.
        is_flat = (variance == 0) | (share <= 0) | (share >= 1)
        if_flat = low + e.span * intervals.wilson(np.clip(share, 0, 1), size, q)
        found = np.where(is_flat, if_flat, found)
    found = np.where(q < 0, np.minimum(found, e.value), np.maximum(found, e.value)).clip(low, high)
    return np.asarray(np.sqrt(found) if e.method == "root mean" else found)


def _has_a_spread(e: Estimate) -> Array:
    """Without a range, equal values say nothing of how far off another could be."""
    return np.asarray(math.isfinite(e.span) | (e.variance > 0))


@dividing_freely
def interval(e: Estimate, level: float) -> tuple[Array, Array]:
    """One model's interval. It also holds the one without the bias, or without the bins."""
    q = intervals.quantile(level, e.degrees_of_freedom) * np.ones_like(e.value)
    low, high = np.where(_has_a_spread(e), bound(e, np.stack([-q, q])), np.nan)
    bias = _notable(e.bias, e.variance)
    low, high = low - np.maximum(bias, 0), high - np.minimum(bias, 0)
    return np.maximum(low - e.max_error, e.range[0]), np.minimum(high + e.max_error, e.range[1])


def _notable(bias: Figure, variance: Array) -> Array:
    """By Cochran's (1977) rule, a bias of under a tenth of the standard error is negligible."""
    return np.where(np.abs(bias) > np.sqrt(variance) / 10, bias, 0)


def _bias_of_difference(base: Estimate, other: Estimate, variance: Array) -> tuple[Array, Array]:
    """The least and the most of three readings: none, each sample's own, and the larger one's.

    A bias falls as one over the size. A small sample of many classes cannot show all of its own,
    so the last reading scales the larger sample's to it.
    """
    of_one_row = np.where(base.size > other.size, base.bias * base.size, other.bias * other.size)
    scaled = _notable(of_one_row * (1 / other.size - 1 / base.size), variance)
    own = _notable(other.bias - base.bias, variance)
    return np.minimum(own, scaled).clip(max=0), np.maximum(own, scaled).clip(min=0)


class Conclusion(NamedTuple):
    """What is known of the candidate's value less the baseline's."""

    baseline: Array
    difference: Array
    low: Array
    high: Array
    p_value: Array
    """With binned scores, that of the smallest difference that the bins allow."""
    p_if_lowest: Array
    p_if_highest: Array
    """Those of the lowest difference that they allow, if it is negative, and of the highest."""
    max_error: Array

    def take(self, groups: Array) -> "Conclusion":
        return Conclusion(*(take(column, groups) for column in self))


def _concluded(
    baseline: Array,
    difference: Array,
    bounds: tuple[Array, Array],
    test: Callable[[Array], Array],
    max_error: Figure,
    span: float,
) -> Conclusion:
    """`test` gives the p-value that a difference would have."""
    lowest, highest = np.minimum(difference - max_error, 0), np.maximum(difference + max_error, 0)
    p = test(np.sign(difference) * np.maximum(np.abs(difference) - max_error, 0))
    if np.any(max_error):
        if_lowest, if_highest = test(lowest), test(highest)
    else:
        if_lowest, if_highest = np.where(lowest < 0, p, 1), np.where(highest > 0, p, 1)
    low, high = np.clip([bounds[0] - max_error, bounds[1] + max_error], -span, span)
    p_values = (np.where(np.isnan(difference + p), np.nan, x) for x in (p, if_lowest, if_highest))
    p, if_lowest, if_highest = p_values
    error = max_error + np.zeros_like(difference)
    return Conclusion(baseline, difference, low, high, p, if_lowest, if_highest, error)


@dividing_freely
def between_samples(
    base: Estimate,
    other: Estimate,
    level: float,
    covariance: Figure = 0.0,
    clusters: Array | None = None,
) -> Conclusion:
    """Two samples: MOVER's interval, and as the p-value the level at which that reaches 0.

    Proportions and F1 without clusters get Fisher's test. `clusters` counts those of both samples.
    """
    old, new = base.metric_value, other.metric_value
    degrees = satterthwaite(base, other)
    if clusters is not None:
        degrees = np.minimum(degrees, np.maximum(clusters - 1, 1))
    correlation = np.nan_to_num(covariance / np.sqrt(base.variance * other.variance))
    is_known = _has_a_spread(base) | _has_a_spread(other)
    is_known &= math.isfinite(base.span) | (np.minimum(base.size, other.size) > 1)

    def margin(q: Array) -> Array:
        """How far the difference's interval reaches: up, or for a negative `q` down."""
        own = np.abs(bound(other, q) - new), np.abs(bound(base, -q) - old)
        return np.where(is_known, intervals.mover_margin(*own, correlation), np.nan)

    least, most = _bias_of_difference(base, other, base.variance + other.variance - 2 * covariance)

    q = intervals.quantile(level, degrees) * np.ones_like(old)
    below, above = margin(np.stack([-q, q]))

    def test(difference: Array) -> Array:
        difference = difference - difference.clip(least, most)  # What no bias explains.
        # The search is over u from 0 to 1, and 1/2 is the quantile if margins grow in step with it.
        guess = q * abs(difference) / np.where(difference > 0, below, above)
        guess = np.where(np.isfinite(guess), guess.clip(1e-3, 1e3), 1)

        def excess(u: Array) -> Array:
            reach = margin(np.where(difference > 0, -guess, guess) * u / (1 - u))
            beyond = 0.5 - 1 / (1 + reach / abs(difference))
            return np.asarray(np.where(difference == 0, 1 + 0 * reach, beyond))

        u = root(excess, np.zeros_like(difference), np.full_like(difference, 1 - 1e-6))
        return tests.student_p(guess * u / (1 - u), degrees)

    has_few_rows = not np.any(base.size + other.size > _MOST_ROWS_FOR_FISHER)
    by_fisher = base.method in ("proportion", "f1") and clusters is None and has_few_rows
    return _concluded(
        old,
        new - old,
        (new - old - below - most, new - old + above - least),
        (lambda _: tests.fisher_mid_p(*_counts(base), *_counts(other))) if by_fisher else test,
        base.max_error + other.max_error,
        base.span,
    )


def _counts(e: Estimate) -> tuple[Array, Array]:
    """A proportion's hits and rows. With weights, its effective numbers of those, rounded."""
    share = e.value / (2 - e.value) if e.method == "f1" else e.value
    hits, misses = np.round(share * e.effective_size), np.round((1 - share) * e.effective_size)
    return hits, hits + misses


@dividing_freely
def between_pairs(d: Difference, level: float) -> Conclusion:
    """The same examples: McNemar and Tango for proportions, and otherwise the paired t-test."""
    z = intervals.quantile(level, math.inf)
    if d.is_of_proportions:
        p = tests.mcnemar_mid_p(d.wins, d.losses)
        bounds = intervals.tango(d.wins, d.losses, d.size, z)
        return _concluded(d.baseline, d.value, bounds, lambda _: p, 0.0, d.span)
    error, is_flat = np.sqrt(d.variance), d.variance == 0
    margin = intervals.quantile(level, d.degrees_of_freedom) * error
    by_signs = tests.sign_test(d.wins, d.losses)
    ends = np.where(
        is_flat, _if_flat(d, z, by_signs < 1 - level), [d.value - margin, d.value + margin]
    )
    baseline, value, scale = d.baseline, d.value, np.ones_like(error)
    if d.is_of_roots:  # √a - √b is (a - b) / (√a + √b), so the roots get the test of the means.
        baseline = np.sqrt(d.baseline)
        roots = baseline + np.sqrt(np.maximum(d.baseline + d.value, 0))
        scale = np.where(roots == 0, 1, roots)

    def test(difference: Array) -> Array:
        if_flat = np.where(difference * value > 0, by_signs, sign_at_most(difference))
        by_t = tests.student_p(difference * scale / error, d.degrees_of_freedom)
        return np.where(is_flat, if_flat, np.where(np.isinf(error), np.nan, by_t))

    def sign_at_most(difference: Array) -> Array:
        """Only bins can turn a difference round. At worst, every pair goes that way."""
        return np.where(difference == 0, 1, tests.sign_test(d.size, 0 * d.size))

    low, high = np.where(np.isfinite(ends) | math.isfinite(d.span), ends, np.nan) / scale
    return _concluded(baseline, value / scale, (low, high), test, d.max_error, d.span)


def _if_flat(d: Difference, z: Array, is_significant: Array) -> Array:
    """The interval where every pair has the same gap, so that there is no variance.

    Tango's interval says what share of the unseen pairs could go the other way. If the gap is 0,
    those could differ by the metric's range or, without one, by the baseline's value.
    """
    unseen = z**2 / (d.size + z**2)
    reach = d.span * unseen if math.isfinite(d.span) else np.abs(d.baseline) * z**2 / d.size
    nearest = d.value * (1 - 2 * z**2 / (np.abs(d.wins - d.losses) + z**2))
    ends = np.where(is_significant, np.sort([nearest, d.value], axis=0), [[-np.inf], [np.inf]])
    return np.where(d.value == 0, [-reach, reach], ends)
