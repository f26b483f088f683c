"""Published two-sided tests, and Holm's adjustment."""

from polars_metrics._core.arrays import Array, np, special
from polars_metrics._inference.estimate import Figure

_TERMS_AT_A_TIME = 2**20


def student_p(t: Array, degrees_of_freedom: Figure) -> Array:
    return np.asarray(2 * special.stdtr(degrees_of_freedom, -np.abs(t)))


def _at_most(heads: Array, tosses: Array) -> Array:
    """The chance of at most so many heads from a fair coin. The counts need not be whole."""
    return np.where(heads <= -1, 0, special.betainc(tosses - heads, heads + 1, 0.5))


def sign_test(wins: Array, losses: Array) -> Array:
    """The exact binomial test that a win is as likely as a loss."""
    p = 2 * _at_most(np.minimum(wins, losses), wins + losses)
    return np.where(wins == losses, 1, np.minimum(p, 1))


def mcnemar_mid_p(wins: Array, losses: Array) -> Array:
    """McNemar's test of the discordant pairs, as a mid-p (Fagerland, Lydersen and Laake 2013)."""
    fewer, pairs = np.minimum(wins, losses), wins + losses
    p = _at_most(fewer, pairs) + _at_most(fewer - 1, pairs)
    return np.where(wins == losses, 1, np.minimum(p, 1))


def fisher_mid_p(hits: Array, size: Array, other_hits: Array, other_size: Array) -> Array:
    """Fisher's exact test of two proportions: twice the smaller of Lancaster's (1961) mid-p tails.

    The tail is summed here, since SciPy's `hypergeom` takes 10 ms for each large table.
    """
    # The table is [[a, b], [c, d]], with the sample of the higher proportion in its first row.
    rows = np.stack([hits, size - hits]), np.stack([other_hits, other_size - other_hits])
    is_higher = hits * other_size >= other_hits * size
    (a, b), (c, d) = np.where(is_higher, *rows), np.where(is_higher, *rows[::-1])

    def log_choose(x: Array, y: Array) -> Array:
        return np.asarray(-np.log(x + y + 1) - special.betaln(x + 1, y + 1))

    term = np.exp(log_choose(a, b) + log_choose(c, d) - log_choose(a + c, b + d))
    tail, moved = term / 2, 0
    # Each further table moves one more hit to the first row. Stop when that adds nothing.
    while len(open_ := np.flatnonzero(term > 1e-17 * tail)):
        steps = moved + np.arange(max(1, min(32 + moved, _TERMS_AT_A_TIME // len(open_))))
        w, x, y, z = (cell[open_, None] for cell in (a, b, c, d))
        ratios = np.maximum(x - steps, 0) * (y - steps) / ((w + steps + 1) * (z + steps + 1))
        terms = term[open_, None] * np.cumprod(ratios, axis=1)
        tail[open_] += terms.sum(axis=1)
        term[open_], moved = terms[:, -1], moved + len(steps)
    return np.asarray(2 * np.minimum(tail, 1 - tail))


def holm(p: Array) -> Array:
    """Holm's (1979) adjusted p-values. A NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(adjusted, 1))
