"""Two-sided tests, and their adjustment. `docs/uncertainty.md` states the methods."""

import math
from typing import NamedTuple

import polars as pl

SIDES = ("baseline", "candidate")
_EXACT_BELOW = 25


class Test(NamedTuple):
    """What a comparison of two models finds for one metric."""

    n: pl.Expr
    n_unpaired: pl.Expr
    below: pl.Expr
    above: pl.Expr
    """How far the interval reaches on each side of the difference."""
    p: pl.Expr


def normal_p(z: pl.Expr) -> pl.Expr:
    return (z.abs() / math.sqrt(2)).erfc()


def standardized(difference: pl.Expr, variance: pl.Expr) -> pl.Expr:
    """No difference is no evidence, even with no variance."""
    return (difference / variance.sqrt()).fill_nan(0.0)


def student_to_normal(t: pl.Expr, freedom: pl.Expr) -> pl.Expr:
    """The normal deviate with nearly the same tail as Student's t."""
    return ((freedom - 0.5) * (t**2 / freedom).log1p()).sqrt()


def mcnemar_p(wins: pl.Expr, losses: pl.Expr) -> pl.Expr:
    """Exact below 25 discordant pairs, and otherwise chi-squared with a continuity correction."""
    pairs, fewer = (wins + losses).round(), pl.min_horizontal(wins, losses).round()
    exact = {
        float(n * _EXACT_BELOW + k): min(1.0, 2 * sum(math.comb(n, i) for i in range(k + 1)) / 2**n)
        for n in range(_EXACT_BELOW)
        for k in range(n + 1)
    }
    corrected = normal_p(((wins - losses).abs() - 1).clip(lower_bound=0) / (wins + losses).sqrt())
    looked_up = (pairs * _EXACT_BELOW + fewer).replace_strict(
        exact, default=None, return_dtype=pl.Float64
    )
    return pl.when(pairs < _EXACT_BELOW).then(looked_up).otherwise(corrected)


def least_p(differing: pl.Expr) -> pl.Expr:
    """The chance that so many pairs all favour one side: no exact test can give less."""
    return (2.0 ** (1.0 - differing)).clip(upper_bound=1)


def two_shares_z(a: pl.Expr, size_a: pl.Expr, b: pl.Expr, size_b: pl.Expr) -> pl.Expr:
    """The score test of two independent proportions."""
    pooled = (a * size_a + b * size_b) / (size_a + size_b)
    return standardized(a - b, pooled * (1 - pooled) * (1 / size_a + 1 / size_b))


def likelihood_z(a: pl.Expr, size_a: pl.Expr, b: pl.Expr, size_b: pl.Expr) -> pl.Expr:
    """The root of the G-test of two proportions, with a continuity correction.

    A search over thousands of slices lives far out in the tails. There this stays close to
    Fisher's exact test, while the score test overstates small slices by orders of magnitude.
    """
    pooled = (a * size_a + b * size_b) / (size_a + size_b)
    excess = ((a - pooled) * size_a).abs()
    excess = (excess - 0.5).clip(lower_bound=0) * (a - b).sign()

    def term(expected: pl.Expr, surplus: pl.Expr) -> pl.Expr:
        return ((expected + surplus) * (surplus / expected).log1p()).fill_nan(0.0)

    deviance = (
        term(pooled * size_a, excess)
        + term((1 - pooled) * size_a, -excess)
        + term(pooled * size_b, -excess)
        + term((1 - pooled) * size_b, excess)
    )
    return (2 * deviance).clip(lower_bound=0).sqrt()


def with_holm(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Add `p_adjusted`, over all the rows that have a `p_value`."""
    p = pl.col("p_value")
    remaining = p.count().cast(pl.Int64) - p.cum_count().cast(pl.Int64) + 1
    adjusted = (p * remaining).cum_max().clip(upper_bound=1)
    return frame.sort(p, nulls_last=True).with_columns(p_adjusted=adjusted)
