"""Published confidence intervals.

Most functions give one bound. They take the quantile `q` of the normal or of Student's
distribution, which is negative for a lower bound.
"""

from polars_metrics._core.arrays import Array, np, special
from polars_metrics._inference.estimate import Figure
from polars_metrics._inference.roots import root


def quantile(level: float, degrees_of_freedom: Figure) -> Array:
    """How many standard errors a two-sided interval of this level reaches."""
    return np.asarray(-special.stdtrit(degrees_of_freedom, (1 - level) / 2))


def wilson(share: Array, size: Array, q: Array) -> Array:
    """Wilson's (1927) score bound for a proportion."""
    prior = q**2 / size
    margin = q * np.sqrt((share * (1 - share) + prior / 4) / size)
    return np.asarray((share + prior / 2 + margin) / (1 + prior))


def modified_wilson(share: Array, size: Array, q: Array) -> Array:
    """Wilson's bound, as modified by Brown, Cai and DasGupta (2001).

    Where only 1 or 2 events were seen, or 3 in over 50 rows, its lower bound is a Poisson one.
    """
    bound = wilson(share, size, q)
    events = np.where(q < 0, share, 1 - share) * size
    is_few = (events > 0) & (events < np.where(size > 50.5, 3.5, 2.5))
    is_few &= (events < size) | (size < 2.5)
    if is_few.any():
        size, q = (np.broadcast_to(x, bound.shape)[is_few] for x in (size, q))
        least = special.gammaincinv(events[is_few], 2 * special.ndtr(-np.abs(q))) / size
        own = bound[is_few]
        bound[is_few] = np.where(q < 0, np.minimum(own, least), np.maximum(own, 1 - least))
    return bound


def logit_wald(share: Array, variance: Array, q: Array) -> Array:
    """The normal bound on the scale of log-odds. NaN at a share of 0 or 1."""
    error = np.sqrt(variance) / (share * (1 - share))
    return np.asarray(special.expit(special.logit(share) + q * error))


def log_wald(amount: Array, variance: Array, q: Array) -> Array:
    """The normal bound on the scale of logarithms, or at an amount of 0 on its own scale."""
    margin = q * np.sqrt(variance)
    return np.where(amount > 0, amount * np.exp(margin / amount), margin)


def newcombe_auc(auc: Array, positives: Array, negatives: Figure, q: Array) -> Array:
    """Newcombe's (2006) method 5: Wilson's bound, with Hanley and McNeil's variance there."""
    bound = auc
    for _ in range(15):  # The size changes so little with the bound that each step gains a digit.
        ties = (1 - bound) / (2 - bound) + bound / (1 + bound)
        size = positives * negatives / (1 + ((positives + negatives) / 2 - 1) * ties)
        bound = wilson(auc, size, q)
    return bound


def hall(mean: Array, variance: Array, skewness: Figure, q: Array) -> Array:
    """Student's bound for a mean, after Hall's (1992) transformation, which removes its skew."""
    # Hall's (3 / a)(∛(1 + a u) - 1), rearranged so that it holds at a skewness `a` of 0.
    u = -q - skewness / 6
    cube_root = np.cbrt(1 + skewness * u)
    return np.asarray(mean - np.sqrt(variance) * 3 * u / (cube_root**2 + cube_root + 1))


def tango(wins: Array, losses: Array, pairs: Array, z: Array) -> tuple[Array, Array]:
    """Tango's (1998) score interval for the difference of two proportions of the same pairs."""
    # The lower bound is the upper one with the two sides swapped.
    up, down = np.stack([losses, wins]) / pairs, np.stack([wins, losses]) / pairs

    def excess(difference: Array) -> Array:
        # The most likely share of pairs that go down, were this the true difference.
        b = (2 - up + down) * difference - up - down
        share = (np.sqrt(np.maximum(b**2 + 8 * down * difference * (1 - difference), 0)) - b) / 4
        variance = np.maximum(2 * share + difference * (1 - difference), 0) / pairs
        return np.asarray(difference - (up - down) - z * np.sqrt(variance))

    mirrored, high = root(excess, up - down, np.ones_like(up))
    return -mirrored, high


def mover_margin(one: Array, two: Array, correlation: Figure = 0.0) -> Array:
    """The margin of a difference from one margin of each side, by Zou and Donner's (2008) MOVER."""
    return np.asarray(np.sqrt(np.maximum(one**2 + two**2 - 2 * correlation * one * two, 0)))


def mover_difference(
    a: Array, a_low: Array, a_high: Array, b: Array, b_low: Array, b_high: Array
) -> tuple[Array, Array]:
    """The interval of `a - b`. From Wilson's intervals, this is Newcombe's (1998)."""
    return a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)


def mover_ratio(
    a: Array, a_low: Array, a_high: Array, b: Array, b_low: Array, b_high: Array
) -> tuple[Array, Array]:
    """The interval of `a / b`, by Donner and Zou's (2012) MOVER-R. No side may be negative."""

    def recovered(value: Array, end: Array) -> Array:
        """The value squared, less the variance that this end of its interval implies."""
        return np.asarray(end * (2 * value - end))

    def root(end_a: Array, end_b: Array) -> Array:
        square = (a * b) ** 2 - recovered(a, end_a) * recovered(b, end_b)
        return np.asarray(a * b + np.sqrt(np.maximum(square, 0)))

    with np.errstate(all="ignore"):
        low = np.where(a_low > 0, recovered(a, a_low) / root(a_low, b_high), 0)
        high = np.where(b_low > 0, root(a_high, b_low) / recovered(b, b_low), np.inf)
    is_known = (b > 0) & (a_low >= 0) & (b_low >= 0)
    return np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)
