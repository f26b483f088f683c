"""Two-sided tests of counts, and Holm's adjustment."""

import math

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.scope import field, record
from polars_metrics._inference.distributions import normal_p

_EXACT_BELOW = 25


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


def _deviance_root(expected: list[pl.Expr], excess: pl.Expr) -> pl.Expr:
    """The root of the G statistic of a 2x2 table whose first cell has `excess` too many."""
    terms = (
        ((count + sign * excess) * (sign * excess / count).log1p()).fill_nan(0.0)
        for count, sign in zip(expected, (1, -1, -1, 1), strict=True)
    )
    return (2 * pl.sum_horizontal(terms)).clip(lower_bound=0).sqrt()


def _table(
    a: pl.Expr, size_a: pl.Expr, b: pl.Expr, size_b: pl.Expr
) -> tuple[list[pl.Expr], pl.Expr]:
    """The counts that equal proportions would give, and the excess of hits on side `a`."""
    pooled = (a * size_a + b * size_b) / (size_a + size_b)
    expected = [pooled * size_a, (1 - pooled) * size_a, pooled * size_b, (1 - pooled) * size_b]
    return expected, (a - pooled) * size_a


def likelihood_z(a: pl.Expr, size_a: pl.Expr, b: pl.Expr, size_b: pl.Expr) -> pl.Expr:
    """The root of the G-test of two proportions, with a continuity correction.

    A search over thousands of slices lives far out in the tails. There this stays close to
    Fisher's exact test, while the score test overstates small slices by orders of magnitude.
    """
    expected, excess = _table(a, size_a, b, size_b)
    return _deviance_root(expected, (excess.abs() - 0.5).clip(lower_bound=0) * excess.sign())


def skewed_means_z(
    gap: pl.Expr, spread_a: pl.Expr, size_a: pl.Expr, spread_b: pl.Expr, size_b: pl.Expr
) -> pl.Expr:
    """Welch's test of two means, as a normal deviate. A spread is the variance of one row.

    A small sample of skewed losses often shows too little variance, so the pooled one is a floor.
    Student's t becomes a deviate by Wallace's (1959) formula, which holds far into the tails.
    """
    variance = pl.max_horizontal(
        spread_a / size_a + spread_b / size_b, spread_a / size_b + spread_b / size_a
    )
    # Where neither side varies, the evidence is that every row of the smaller points one way.
    rows = pl.min_horizontal(size_a, size_b)
    freedom, most = (rows - 1).clip(lower_bound=1), (2 * math.log(2) * (rows - 1)).clip(0).sqrt()
    z = (
        (freedom * (gap**2 / variance / freedom).log1p()).sqrt()
        * (8 * freedom + 1)
        / (8 * freedom + 3)
    )
    return pl.when(variance > 0).then(z).otherwise(most * (gap != 0))


def fisher_mid_p(a: pl.Expr, size_a: pl.Expr, b: pl.Expr, size_b: pl.Expr) -> pl.Expr:
    """Fisher's test of two proportions with Lancaster's mid-p, for sizes that need not be whole.

    The two hypergeometric tails come from Skovgaard's saddlepoint approximation.
    """
    counts, excess = _table(a, size_a, b, size_b)
    # The side with the higher proportion comes first, so that the tail is the upper one.
    ordered = {
        str(n): pl.when(excess >= 0).then(count).otherwise(counts[(n + 2) % 4])
        for n, count in enumerate(counts)
    }
    halves = pl.list(record(ordered | {"excess": excess.abs() + half}) for half in (-0.5, 0.5))
    expected, shift = [field(name) for name in ordered], field("excess")
    w, x, y, z = (e + sign * shift for e, sign in zip(expected, (1, -1, -1, 1), strict=True))
    root = _deviance_root(expected, shift) * shift.sign()
    at_null = expected[0] + expected[2], expected[1] + expected[3]
    # 2 sinh(log odds ratio / 2) times the root of the information, with the roots multiplied out.
    score = (w * z - x * y) * (
        (at_null[0] + at_null[1]) / ((w + x) * (y + z) * at_null[0] * at_null[1])
    ).sqrt()
    deviate = pl.when(root.abs() > 0.01).then(root + (score / root).log() / root).otherwise(root)
    is_possible = pl.min_horizontal(w, x, y, z) > 0
    tail = pl.when(is_possible).then((deviate / math.sqrt(2)).erfc() / 2).otherwise(shift < 0)
    return pl.when((size_a > 0) & (size_b > 0) & excess.is_not_null()).then(
        halves.list.eval(tail).list.sum().clip(upper_bound=1)
    )


def with_holm(frame: pl.DataFrame, raw: str = "p_value", name: str = "p_adjusted") -> pl.DataFrame:
    """Add Holm's adjustment of a column of p-values, over all the rows that have one."""
    p = pl.col(raw)
    remaining = p.count().cast(pl.Int64) - p.cum_count().cast(pl.Int64) + 1
    adjusted = (p * remaining).cum_max().clip(upper_bound=1)
    return frame.sort(p, nulls_last=True).with_columns(adjusted.alias(name))


def holm(p: Array) -> Array:
    """Holm's (1979) adjusted p-values. A NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
