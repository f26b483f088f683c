"""How far the distribution of each sample lies from that of its baseline, from counted values."""

from dataclasses import dataclass
from functools import cached_property

from polars_metrics._core.arrays import Array, np, special, sum_by
from polars_metrics._core.quantiles import quantiles

_EMPTY = 0.5
"""The rows that an empty bin counts in the population stability index."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Cells that are sorted by sample and then by value. Each result has an entry for each sample.

    Nothing here has an entry for each sample and each value of its baseline: those are too many.
    """

    sample: Array
    value: Array
    """A score, or the number of a class."""
    count: Array
    baseline: Array
    """For each sample, the sample that it is compared with."""

    def total(self, amounts: Array) -> Array:
        return sum_by(self.sample, amounts, len(self.baseline))

    def largest(self, amounts: Array) -> Array:
        found = np.zeros(len(self.baseline))
        np.fmax.at(found, self.sample, amounts)
        return found

    @cached_property
    def n(self) -> Array:
        return self.total(self.count)

    @cached_property
    def sizes(self) -> tuple[Array, Array]:
        """Of each sample and of its baseline. Both are NaN if either is empty."""
        n, m = self.n, self.n[self.baseline]
        is_compared = (n > 0) & (m > 0)
        return np.where(is_compared, n, np.nan), np.where(is_compared, m, np.nan)

    @cached_property
    def _running(self) -> tuple[Array, Array, Array]:
        """Each cell's place in the order, the rows before each cell, and before each sample."""
        before = np.append(0, np.cumsum(self.count))
        return _in_order(self.sample, self.value), before, np.cumsum(self.n) - self.n

    def rows_up_to(self, sample: Array, value: Array, *, inclusive: bool = True) -> Array:
        order, before, start = self._running
        place = np.searchsorted(order, _in_order(sample, value), "right" if inclusive else "left")
        return np.asarray(before[place] - start[sample])

    def value_at(self, sample: Array, rank: Array) -> Array:
        """The value of the row that has so many rows of its sample before it."""
        _, before, start = self._running
        cell = np.searchsorted(before[1:], start[sample] + rank, "right")
        return np.append(self.value, np.nan)[cell]

    @cached_property
    def in_baseline(self) -> tuple[Array, Array]:
        """For each cell, the baseline's rows below its value, and those up to and with it."""
        (order, before, start), other = self._running, self.baseline[self.sample]
        sought = _in_order(other, self.value)
        place, first = np.searchsorted(order, sought), start[other]
        is_shared = order.take(place, mode="clip") == sought
        return before[place] - first, before[place + is_shared] - first

    @cached_property
    def shares_around(self) -> tuple[Array, Array, Array, Array]:
        """For each cell, the sample's and then the baseline's share below and up to its value."""
        (n, m), (_, before, start) = self.sizes, self._running
        n, m, up_to = n[self.sample], m[self.sample], before[1:] - start[self.sample]
        return (up_to - self.count) / n, up_to / n, self.in_baseline[0] / m, self.in_baseline[1] / m


def _in_order(sample: Array, value: Array) -> Array:
    """NumPy orders complex numbers by their real part, and then by their imaginary part."""
    pairs = np.empty(np.broadcast_shapes(sample.shape, value.shape), complex)
    pairs.real, pairs.imag = sample, value
    return pairs


def kolmogorov_smirnov(samples: Samples) -> Array:
    """The largest gap between the two cumulative distributions.

    The sample's steps up only at its own values, so the gap is largest at or just below one.
    """
    below, up_to, other_below, other_up_to = samples.shares_around
    gaps = np.maximum(up_to - other_up_to, other_below - below)
    return np.where(np.isnan(samples.sizes[0]), np.nan, samples.largest(gaps))


def most_kolmogorov_smirnov(samples: Samples, is_tied: Array) -> Array:
    """For values that are bins: the distance if, within a bin, either side's scores came first."""
    below, up_to, other_below, other_up_to = samples.shares_around
    gaps = np.where(is_tied, 0, np.maximum(up_to - other_below, other_up_to - below))
    return np.maximum(kolmogorov_smirnov(samples), samples.largest(gaps))


def kolmogorov_smirnov_p(samples: Samples, distance: Array) -> Array:
    """Smirnov's approximation, as in `scipy.stats.ks_2samp(method="asymp")`."""
    from scipy.stats import kstwo

    n, m = samples.sizes
    size, p = np.round(n * m / (n + m)), np.full(len(n), np.nan)
    is_tested = (size >= 1) & (samples.baseline != np.arange(len(n)))
    # SciPy takes the tests one by one, and those of many small samples are mostly the same.
    tests, place = np.unique(_in_order(size, distance)[is_tested], return_inverse=True)
    p[is_tested] = np.asarray(kstwo.sf(tests.imag, tests.real))[place]
    return p.clip(0, 1)


def _psi_term(a: Array, b: Array, n: Array, m: Array) -> Array:
    """Of a bin with `a` of the sample's `n` rows, and `b` of the baseline's `m`."""
    p, q = np.maximum(a, _EMPTY) / n, np.maximum(b, _EMPTY) / m
    return np.asarray((p - q) * np.log(p / q))


def _between(cumulative: Array, other: Array, size: Array) -> Array:
    """Each bin's rows, from one count of the rows up to its top edge and one up to its bottom."""
    return np.asarray(np.column_stack([cumulative, size]) - np.column_stack([0 * size, other]))


def _may_repeat(low: Array, high: Array) -> Array:
    """Whether each decile can equal the next, if they lie within these bounds."""
    return np.column_stack([low[:, :-1] == high[:, 1:], np.zeros(len(low), bool)])


def psi_of_deciles(samples: Samples) -> Array:
    """The population stability index. A score on an edge is in the lower bin.

    A score that is several deciles has a bin to itself, or a shift from it to lower scores would
    go unseen.
    """
    own, (n, m) = np.arange(len(samples.baseline)), samples.sizes
    edges = quantiles(samples.sample, samples.value, samples.count, np.arange(1, 10) / 10, len(own))
    edges = edges[samples.baseline]
    up_to, below = (samples.rows_up_to(own[:, None], edges, inclusive=x) for x in (True, False))
    up_to = np.where(_may_repeat(edges, edges), below, up_to)
    a = _between(up_to, up_to, samples.n)
    b, n, m = a[samples.baseline], n[:, None], m[:, None]
    return np.asarray((_psi_term(a, b, n, m) * (a + b > 0)).sum(axis=1))


def psi_range(samples: Samples) -> tuple[Array, Array]:
    """For values that are bins: the least and the most that the scores' own index can be."""
    own, other = np.arange(len(samples.baseline))[:, None], samples.baseline[:, None]
    n, m = (size[:, None] for size in samples.sizes)
    # A decile lies between two rows of the baseline, and so somewhere in or between their bins.
    position = (samples.n[other] - 1) * (np.arange(1, 10) / 10)
    rank = np.floor(position).astype(np.int64)
    low, high = samples.value_at(other, rank), samples.value_at(other, np.ceil(position))

    def rows_in_bins(fewest: Array, most: Array, size: Array) -> tuple[Array, Array]:
        return _between(fewest, most, size).clip(0), _between(most, fewest, size)

    a_low, a_high = rows_in_bins(
        samples.rows_up_to(own, low, inclusive=False), samples.rows_up_to(own, high), samples.n
    )
    below = samples.rows_up_to(other, low, inclusive=False)
    fewest = np.where(_may_repeat(low, high), below, rank + 1)
    b_low, b_high = rows_in_bins(fewest, samples.rows_up_to(other, high), samples.n[other])
    # A term is 0 where the two shares are equal, and grows as they move apart.
    ends = _psi_term(a_low, b_high, n, m), _psi_term(a_high, b_low, n, m)
    is_above = np.maximum(a_low, _EMPTY) / n > np.maximum(b_high, _EMPTY) / m
    is_below = np.maximum(a_high, _EMPTY) / n < np.maximum(b_low, _EMPTY) / m
    least = (ends[0] * is_above + ends[1] * is_below) * (a_low + b_low > 0)
    return least.sum(axis=1), np.maximum(*ends).sum(axis=1)


def of_classes(samples: Samples) -> tuple[Array, Array, Array]:
    """The population stability index, the total variation, and the p of Pearson's chi-squared."""
    (n, m), (below, up_to) = samples.sizes, samples.in_baseline
    a, b = samples.count, up_to - below
    cell_n, cell_m = n[samples.sample], m[samples.sample]
    p, q = a / cell_n, b / cell_m

    def over_absent(of_own: Array, of_baseline: Array) -> Array:
        """A sum over the classes that the baseline has and the sample lacks."""
        shared = samples.total(np.where(b > 0, of_baseline, 0))
        return np.asarray(samples.total(of_own)[samples.baseline] - shared)

    ones, log_p, log_q = np.ones(len(a)), np.log(p), np.log(q)
    absent, absent_share = over_absent(ones, ones), over_absent(a, b) / m
    # Their terms (half - q) * log(half / q), multiplied out.
    half = _EMPTY / n
    of_absent = (absent * half - absent_share) * np.log(half)
    of_absent += over_absent(p * log_p, q * log_q) - half * over_absent(log_p, log_q)
    psi = samples.total(_psi_term(a, b, cell_n, cell_m)) + of_absent * (absent > 0)

    distance = np.where(np.isnan(n), np.nan, samples.total(np.maximum(p - q, 0)).clip(max=1))
    chi_squared = n * m * samples.total((p - q) ** 2 / (a + b)) + n * absent_share
    degrees = samples.total(ones) + absent - 1
    p_value = np.where(degrees > 0, special.chdtrc(degrees, chi_squared), 1)
    return psi, distance, np.where(np.isnan(n), np.nan, p_value)
