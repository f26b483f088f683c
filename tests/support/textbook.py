"""Published methods for one sample at a time, written for plainness and apart from the library."""

import numpy as np
from scipy import optimize, special, stats

Z = stats.norm.ppf(0.975)


def wilson(share, size, z=Z):
    """The two roots of (share - p)² = z² p (1 - p) / size."""
    return sorted(np.roots([1 + z**2 / size, -2 * share - z**2 / size, share**2]).real)


def korn_graubard(value, variance, least=0, z=Z):
    """Wilson's interval at the size that has this variance, for a metric from `least` to 1."""
    share = (value - least) / (1 - least)
    size = share * (1 - share) * (1 - least) ** 2 / variance
    return [least + (1 - least) * bound for bound in wilson(share, size, z)]


def tango(gains, losses, pairs, z=Z):
    """Tango (1998), with the restricted maximum of the likelihood from its quadratic."""

    def score(gap):
        linear = -gains - losses + (2 * pairs - gains + losses) * gap
        lost = np.roots([2 * pairs, linear, -losses * gap * (1 - gap)]).real.max()
        return (gains - losses - pairs * gap) / np.sqrt(pairs * (2 * lost + gap * (1 - gap)))

    ends = -1 + 1e-9, 1 - 1e-9
    return [optimize.brentq(lambda gap, q=q: score(gap) - q, *ends, xtol=1e-14) for q in (z, -z)]


def mid_p(distribution, observed):
    half = distribution.pmf(observed) / 2
    return 2 * min(distribution.cdf(observed - 1) + half, distribution.sf(observed) + half)


def hall(values):
    """Hall (1992): the means at which the transformed t statistic reaches Student's quantile."""
    a, t = stats.skew(values) / np.sqrt(len(values)), stats.t.ppf(0.975, len(values) - 1)

    def transformed(u):
        return u + a * u**2 / 3 + a**2 * u**3 / 27 + a / 6

    ends = (optimize.brentq(lambda u, q=q: transformed(u) - q, -99, 99) for q in (t, -t))
    return [np.mean(values) - stats.sem(values) * end for end in ends]


def logit(value, variance, z=Z):
    margin = z * np.sqrt(variance) / (value * (1 - value))
    return [special.expit(special.logit(value) + end) for end in (-margin, margin)]


def newcombe_auc(auc, positives, negatives, z=Z):
    """Newcombe (2006), method 5."""

    def excess(a):
        others = ((positives + negatives) / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))
        return abs(auc - a) - z * np.sqrt(a * (1 - a) * (1 + others) / (positives * negatives))

    inside = min(auc, 1 - 1e-12)
    high = 1.0 if auc == 1 else optimize.brentq(excess, auc, 1, xtol=1e-14)
    return [optimize.brentq(excess, 0, inside, xtol=1e-14), high]


def mover(a, b):
    """Zou and Donner (2008), for a - b. Each is a value, its lower bound and its upper bound."""
    gap = a[0] - b[0]
    return [gap - np.hypot(a[0] - a[1], b[2] - b[0]), gap + np.hypot(a[2] - a[0], b[0] - b[1])]


def mover_ratio(a, b):
    """Donner and Zou (2012): the ratios r at which MOVER's interval of a - r b ends at 0."""

    def end(side):
        return optimize.brentq(lambda r: mover(a, [r * x for x in b])[side], 0, 1e3, xtol=1e-14)

    return [end(0), end(1)]


def jackknife(statistic, parts):
    """The value and its variance. `statistic` takes a mask of rows, and each part goes in turn."""
    parts = np.asarray(parts)
    without = np.array([statistic(parts != part) for part in np.unique(parts)])
    return statistic(np.ones(len(parts), bool)), (len(without) - 1) * without.var()


def student(value, variance, degrees):
    """The interval, and the p-value."""
    margin = stats.t.ppf(0.975, degrees) * np.sqrt(variance)
    return [value - margin, value + margin, 2 * stats.t.sf(abs(value) / np.sqrt(variance), degrees)]
