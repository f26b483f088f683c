"""The usual intervals and tests, written from the papers and apart from the library.

Every function works on all trials at once. A metric is first reduced to a `Fit`, by the jackknife
or from each row's influence. `interval`, `paired` and `independent` then apply the usual method.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from types import SimpleNamespace

import numpy as np
from scipy import special, stats

from worlds import Amounts, ClassScores, Labels, Sample, Scores, Tags, World

Array = np.ndarray
Bounds = tuple[Array, Array]
GROUPS = 20
"""Of the delete-a-group jackknife, for metrics that are too rough or slow for deleting one row."""
FP_COST, FN_COST = 1, 5


@dataclass(frozen=True)
class Fit:
    value: Array
    terms: Array
    """One for each row or cluster. Their squares add up to the variance."""
    count: Array | int = 1
    """How many times each term occurs."""
    degrees: Array | float = np.inf
    share: tuple[Array, Array] | None = None
    """The hits and the rows of a proportion: for each row, whether it is one."""
    sizes: tuple[Array, Array] | None = None
    """The numbers of positive and negative rows of an AUC."""
    is_plain: bool = False
    """Whether the rows are independent and have no weights."""
    is_clustered: bool = False

    def total(self, values: Array) -> Array:
        return (self.count * values).sum(axis=1)

    @cached_property
    def variance(self) -> Array:
        return self.total(self.terms**2)

    def quantile(self, level: float) -> Array:
        return stats.t.ppf((1 + level) / 2, self.degrees)


# Published methods


def bisect(is_inside: Callable[[Array], Array], inside: Array, outside: float) -> Array:
    for _ in range(45):
        middle = (inside + outside) / 2
        found = is_inside(middle)
        inside, outside = np.where(found, middle, inside), np.where(found, outside, middle)
    return inside


def wilson(share: Array, rows: Array, z: Array) -> Bounds:
    centre = share + z**2 / (2 * rows)
    margin = z * np.sqrt(share * (1 - share) / rows + z**2 / (4 * rows**2))
    return (centre - margin) / (1 + z**2 / rows), (centre + margin) / (1 + z**2 / rows)


def tango(gains: Array, losses: Array, pairs: Array, z: float) -> Bounds:
    """Tango (1998): the differences of paired proportions that the score test does not reject."""

    def is_inside(gap: Array) -> Array:
        b = -gains - losses + (2 * pairs - gains + losses) * gap
        lost = (np.sqrt(b**2 + 8 * pairs * losses * gap * (1 - gap)) - b) / (4 * pairs)
        return (gains - losses - pairs * gap) ** 2 <= z**2 * pairs * (2 * lost + gap * (1 - gap))

    gap = (gains - losses) / pairs
    return bisect(is_inside, gap, -1), bisect(is_inside, gap, 1)


def mid_p(distribution, observed: Array) -> Array:
    """Lancaster (1961): twice the smaller tail, in which the observed count has half its weight."""
    below = distribution.cdf(observed) - distribution.pmf(observed) / 2
    return 2 * np.minimum(below, 1 - below)


def newcombe_auc(auc: Array, positives: Array, negatives: Array, z: Array) -> Bounds:
    """Newcombe (2006), method 5: a score interval on Hanley and McNeil's variance."""

    def is_inside(a: Array) -> Array:
        others = ((positives + negatives) / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))
        return (auc - a) ** 2 <= z**2 * a * (1 - a) * (1 + others) / (positives * negatives)

    return bisect(is_inside, auc, 0), bisect(is_inside, auc, 1)


def logit(value: Array, variance: Array, z: Array) -> Bounds:
    centre, margin = special.logit(value), z * np.sqrt(variance) / (value * (1 - value))
    return special.expit(centre - margin), special.expit(centre + margin)


def hall(fit: Fit, level: float) -> Bounds:
    """Hall (1992): Student's interval, through a cubic that removes the skew."""
    a, t = fit.total(fit.terms**2 * fit.terms) / fit.variance**1.5, fit.quantile(level)
    ends = (np.where(abs(a) > 1e-9, 3 / a * (np.cbrt(1 + a * (q - a / 6)) - 1), q) for q in (t, -t))
    return tuple(fit.value - np.sqrt(fit.variance) * end for end in ends)


def student(fit: Fit, level: float) -> Bounds:
    margin = fit.quantile(level) * np.sqrt(fit.variance)
    return fit.value - margin, fit.value + margin


def mover(a: Array, a_bounds: Bounds, b: Array, b_bounds: Bounds) -> Bounds:
    """Zou and Donner (2008), for a - b. From Wilson's bounds it is Newcombe's (1998) interval."""
    below, above = (
        np.hypot(a - a_bounds[0], b_bounds[1] - b),
        np.hypot(a_bounds[1] - a, b - b_bounds[0]),
    )
    return a - b - below, a - b + above


def jackknifed(value: Array, without: Array, count: Array | int = 1) -> Fit:
    """`without` is the value without each row or cluster in turn."""
    count = np.broadcast_to(count, without.shape)
    without, n = np.where(count > 0, without, 0), count.sum(axis=1, keepdims=True)
    mean = (count * without).sum(axis=1, keepdims=True) / n
    return Fit(value, (mean - without) * np.sqrt((n - 1) / n), count, n[:, 0] - 1)


# Metrics that are a formula of sums. Classes are the last axis of `tp`, `true` and `called`.


def over(values: Array) -> Array:
    """The sum over the classes."""
    return values @ np.ones(values.shape[-1])


def macro(values: Array, s: SimpleNamespace) -> Array:
    return over(np.where(s.true > 1e-9, np.nan_to_num(values), 0)) / over(s.true > 1e-9)


def mcc(s: SimpleNamespace) -> Array:
    spread = (s.n**2 - over(s.true**2)) * (s.n**2 - over(s.called**2))
    return (over(s.tp) * s.n - over(s.true * s.called)) / np.sqrt(spread)


def kappa_quadratic(s: SimpleNamespace) -> Array:
    classes = np.arange(s.true.shape[-1])
    return 1 - s.square * s.n / over(s.true @ (classes[:, None] - classes) ** 2 * s.called)


PROPORTIONS = {
    "accuracy": lambda s: (s.right, s.n),
    "top_2_accuracy": lambda s: (s.right, s.n),
    "recall": lambda s: (s.tp[..., 1], s.true[..., 1]),
    "precision": lambda s: (s.tp[..., 1], s.called[..., 1]),
    # This is the Jaccard index J. F1 is 2J / (1 + J).
    "f1": lambda s: (s.tp[..., 1], s.n - s.tp[..., 0]),
}
FORMULAS = {
    **{name: lambda s, of=of: np.divide(*of(s)) for name, of in PROPORTIONS.items()},
    "f1": lambda s: 2 * s.tp[..., 1] / (s.true + s.called)[..., 1],
    "cost": lambda s: (s.called - s.tp) @ [FN_COST, FP_COST] / s.n,
    "balanced_accuracy": lambda s: macro(s.tp / s.true, s),
    "precision_macro": lambda s: macro(s.tp / s.called, s),
    "f1_macro": lambda s: macro(2 * s.tp / (s.true + s.called), s),
    "f1_weighted": lambda s: over(np.nan_to_num(2 * s.tp * s.true / (s.true + s.called))) / s.n,
    "f1_micro": lambda s: 2 * over(s.tp) / over(s.true + s.called),
    "f1_samples": lambda s: s.own_f1 / s.n,
    "mcc": mcc,
    "kappa": lambda s: 1 - (s.n - s.right) / (s.n - over(s.true * s.called) / s.n),
    "kappa_quadratic": kappa_quadratic,
    "log_loss": lambda s: s.log_loss / s.n,
    "brier": lambda s: s.square / s.n,
    "mse": lambda s: s.square / s.n,
    "rmse": lambda s: np.sqrt(s.square / s.n),
    "mae": lambda s: s.absolute / s.n,
    "mean_error": lambda s: s.error / s.n,
    "r2": lambda s: 1 - s.square / (s.truth_square - s.truth**2 / s.n),
    "wape": lambda s: s.absolute / s.truth_size,
}
MEANS = ("log_loss", "brier", "mse", "rmse", "mae", "mean_error", "cost")
RANGES = {"mcc": -1, "kappa": -1, "kappa_quadratic": -1, "balanced_accuracy": 0}
"""The least value of the metrics that get Wilson's interval on an effective size."""


def row_values(world: World, y: Array, p: Array) -> dict[str, Array]:
    """What each row adds to the sums."""
    match world:
        case Labels():
            return {"right": y == p, "square": (y - p.astype(float)) ** 2}
        case Tags():
            own_f1 = np.nan_to_num(2 * over(y & p) / (over(y) + over(p)))
            return {
                "right": over(y ^ p) == 0,
                "own_f1": own_f1,
                "tp": y & p,
                "true": y,
                "called": p,
            }
        case Scores():
            return {"log_loss": -np.log(np.where(y, p, 1 - p)), "square": (p - y) ** 2}
        case ClassScores():
            own = np.take_along_axis(p, y[..., None], axis=2)
            return {"log_loss": -np.log(own[..., 0]), "right": over(p > own) < 2}
        case Amounts():
            errors = {"error": p - y, "absolute": abs(p - y), "square": (p - y) ** 2}
            return errors | {"truth": y, "truth_square": y**2, "truth_size": abs(y)}


def parts_of(world: World, sample: Sample, part: Array) -> dict[str, Array]:
    """The weighted sums of each row, cluster or group. `part` says which a row belongs to."""
    y, p, (trials, rows) = sample.truth, sample.predicted, sample.truth.shape[:2]
    weight = np.ones((trials, rows)) if sample.weight is None else sample.weight
    starts, found = np.unique(part, return_index=True)[1], {}
    for name, values in (row_values(world, y, p) | {"n": np.ones((trials, rows))}).items():
        values = values * (weight if values.ndim == 2 else weight[..., None])
        found[name] = values if len(starts) == rows else np.add.reduceat(values, starts, axis=1)
    if isinstance(world, Labels):
        shape = (trials, len(starts), len(world.shares))
        place = (np.arange(trials)[:, None] * shape[1] + part) * shape[2]
        for name, label, counts in (("tp", y, y == p), ("true", y, 1), ("called", p, 1)):
            sums = np.bincount((place + label).ravel(), (weight * counts).ravel(), np.prod(shape))
            found[name] = sums.reshape(shape)
    return found


def fit_sums(world: World, sample: Sample, names: list[str]) -> dict[str, Fit]:
    rows, part = sample.truth.shape[1], sample.cluster
    if part is None:
        has_many_classes = isinstance(world, Labels) and len(world.shares) > 5
        part = np.arange(rows) * GROUPS // rows if has_many_classes else np.arange(rows)
    parts = parts_of(world, sample, part)
    count = np.ones(parts["n"].shape) if sample.count is None else sample.count
    totals = {name: np.einsum("tr,tr...->t...", count, each) for name, each in parts.items()}
    without = SimpleNamespace(**{name: totals[name][:, None] - parts[name] for name in parts})
    found = {}
    for name in names:
        formula = FORMULAS[name]
        fit = jackknifed(formula(SimpleNamespace(**totals)), formula(without), count)
        if name in PROPORTIONS:
            fit = replace(fit, share=PROPORTIONS[name](SimpleNamespace(**parts)))
        found[name] = fit
    return found


# Metrics of a ranking. No two scores are tied.


class Ranking:
    """The rows from the highest score down, with the weights of the positive and negative ones."""

    def __init__(self, is_positive: Array, score: Array, weight: Array) -> None:
        self.order = np.argsort(-score, axis=1)
        self.positive = self.sorted(weight * is_positive)
        self.negative = self.sorted(weight) - self.positive

    def sorted(self, values: Array) -> Array:
        return np.take_along_axis(values, self.order, axis=1)

    def unsorted(self, values: Array) -> Array:
        found = np.empty_like(values)
        np.put_along_axis(found, self.order, values, axis=1)
        return found

    def values(self, names: list[str], kept: Array | int = 1) -> dict[str, Array]:
        positive = self.positive * kept
        tp, fp = positive.cumsum(axis=1), (self.negative * kept).cumsum(axis=1)
        positives, negatives = tp[:, -1], fp[:, -1]

        def value(name: str) -> Array:
            if name == "roc_auc":
                return 1 - (positive * fp).sum(axis=1) / (positives * negatives)
            if name == "average_precision":
                return (positive * tp / np.maximum(tp + fp, 1e-300)).sum(axis=1) / positives
            kind, _, limit = name.rpartition("_")
            if kind == "recall_at_fpr":
                return (tp * (fp <= float(limit) * fp[:, -1:])).max(axis=1) / positives
            precision = tp / np.maximum(tp + fp, 1e-300)
            if kind == "recall_at_precision":
                return (tp * (precision >= float(limit))).max(axis=1) / positives
            return (precision * (tp >= float(limit) * tp[:, -1:])).max(axis=1)

        return {name: value(name) for name in names}

    def delong(self, kept: Array | int = 1) -> Fit:
        """DeLong, DeLong and Clarke-Pearson (1988). Weights give Kish's sizes."""
        positive, negative = (
            each / each.sum(axis=1, keepdims=True)
            for each in (self.positive * kept, self.negative * kept)
        )
        beats, beaten_by = 1 - negative.cumsum(axis=1), positive.cumsum(axis=1)
        auc = (positive * beats).sum(axis=1, keepdims=True)
        m, n = (1 / (each**2).sum(axis=1, keepdims=True) for each in (positive, negative))
        terms = positive * (beats - auc) * np.sqrt(m / (m - 1))
        terms += negative * (beaten_by - auc) * np.sqrt(n / (n - 1))
        return Fit(auc[:, 0], self.unsorted(terms), sizes=(m[:, 0], n[:, 0]))

    def average_precision(self) -> Fit:
        """Each term is a row's weight, times the slope of the value in that weight."""
        weight = self.positive + self.negative
        tp, flagged = self.positive.cumsum(axis=1), weight.cumsum(axis=1)
        value = (self.positive * tp / flagged).sum(axis=1, keepdims=True) / tp[:, -1:]
        gain, loss = (
            each[:, ::-1].cumsum(axis=1)[:, ::-1]
            for each in (self.positive / flagged, self.positive * tp / flagged**2)
        )
        terms = (self.positive * (tp / flagged - value + gain) - weight * loss) / tp[:, -1:]
        return Fit(value[:, 0], self.unsorted(terms))


def fit_ranking(sample: Sample, names: list[str]) -> dict[str, Fit]:
    weight = np.ones(sample.truth.shape) if sample.weight is None else sample.weight
    ranking, found, part = Ranking(sample.truth, sample.predicted, weight), {}, sample.cluster
    if part is None:
        part = np.arange(sample.truth.shape[1]) % GROUPS
        smooth = {"roc_auc": ranking.delong}
        if sample.weight is None:  # One heavy row can move it by a leap.
            smooth["average_precision"] = ranking.average_precision
        found = {name: smooth[name]() for name in names if name in smooth}
    if rest := [name for name in names if name not in found]:
        place, whole = part[ranking.order], ranking.values(rest)
        without = [ranking.values(rest, place != each) for each in range(part.max() + 1)]
        for name in rest:
            found[name] = jackknifed(whole[name], np.stack([w[name] for w in without], axis=1))
        if "roc_auc" in rest:
            found["roc_auc"] = replace(found["roc_auc"], sizes=ranking.delong().sizes)
    return found


def fit_class_rankings(sample: Sample, names: list[str]) -> dict[str, Fit]:
    """A mean of several AUCs has the mean of their terms."""
    y, classes = sample.truth, range(sample.predicted.shape[-1])
    weight = np.ones(y.shape) if sample.weight is None else sample.weight
    rankings = [Ranking(y == k, sample.predicted[..., k], weight) for k in classes]
    members = {
        "roc_auc_macro": lambda: [ranking.delong() for ranking in rankings],
        "average_precision_macro": lambda: [ranking.average_precision() for ranking in rankings],
        "roc_auc_ovo": lambda: [
            rankings[j].delong(rankings[j].sorted((y == j) | (y == k)))
            for j, k in permutations(classes, 2)
        ],
    }

    def mean(fits: list[Fit]) -> Fit:
        return Fit(sum(f.value for f in fits) / len(fits), sum(f.terms for f in fits) / len(fits))

    return {name: mean(members[name]()) for name in names}


def fit_units(sample: Sample, names: list[str]) -> dict[str, Fit]:
    """The mean over units of equal size. A query without a relevant row scores 0."""
    shape = (len(sample.truth), sample.cluster[-1] + 1, -1)
    y, p, found = sample.truth.reshape(shape), sample.predicted.reshape(shape), {}
    ranks = np.arange(1, y.shape[2] + 1)
    for name in names:
        if name == "accuracy":
            values = over(y == p) / len(ranks)
        else:
            ranked = np.take_along_axis(y, np.argsort(-p, axis=2), axis=2)
            discount = 1 / np.log2(1 + ranks)
            ndcg = np.nan_to_num(ranked @ discount / np.r_[0, discount.cumsum()][y.sum(axis=2)])
            values = ndcg if name == "ndcg" else (ranked / ranks).max(axis=2)
        mean, units = values.mean(axis=1), values.shape[1]
        terms = (values - mean[:, None]) / np.sqrt(units * (units - 1))
        found[name] = Fit(mean, terms, degrees=units - 1)
    return found


def fit(world: World, sample: Sample, names: list[str], per: bool = False) -> dict[str, Fit]:
    if per:
        return fit_units(sample, names)
    found = {}
    if summed := [name for name in names if name in FORMULAS]:
        found |= fit_sums(world, sample, summed)
    if ranked := [name for name in names if name not in FORMULAS]:
        found |= (fit_ranking if isinstance(world, Scores) else fit_class_rankings)(sample, ranked)
    is_clustered = sample.cluster is not None
    design = {"is_plain": sample.weight is None and not is_clustered, "is_clustered": is_clustered}
    return {name: replace(each, **design) for name, each in found.items()}


# The usual method for each metric


def interval(name: str, fit: Fit, level: float) -> Bounds:
    z = fit.quantile(level) if fit.is_clustered else special.ndtri((1 + level) / 2)
    if fit.share is not None:
        hits, rows = map(fit.total, fit.share)
        share = hits / rows
        if not fit.is_plain:
            # Korn and Graubard's (1998) effective size, or Kish's where there is no variance.
            variance = fit.variance * ((1 + share) ** 2 / 2) ** 2 if name == "f1" else fit.variance
            kish = rows**2 / fit.total(fit.share[1] ** 2)
            rows = np.where(variance > 1e-20, share * (1 - share) / variance, kish)
        bounds = wilson(share, rows, z)
        return tuple(2 * j / (1 + j) for j in bounds) if name == "f1" else bounds
    if name in RANGES:
        least = RANGES[name]
        share, variance = (fit.value - least) / (1 - least), fit.variance / (1 - least) ** 2
        rows = np.where(variance > 1e-20, share * (1 - share) / variance, fit.degrees + 1)
        return tuple(least + (1 - least) * bound for bound in wilson(share, rows, z))
    if name == "roc_auc":
        delong, score = logit(fit.value, fit.variance, z), newcombe_auc(fit.value, *fit.sizes, z)
        return np.fmin(delong[0], score[0]), np.fmax(delong[1], score[1])
    if name == "average_precision":
        return logit(fit.value, fit.variance, z)
    is_mean = name in (*MEANS, "accuracy", "ndcg", "reciprocal_rank")
    return hall(fit, level) if is_mean else student(fit, level)


@dataclass(frozen=True)
class Contrast:
    """A candidate less the baseline. Without an exact p-value, the interval is the test."""

    interval: Callable[[float], Bounds]
    p_value: Array | None = None

    def rejects(self, alpha: float) -> Array:
        if self.p_value is not None:
            return self.p_value < alpha
        low, high = self.interval(1 - alpha)
        return (low > 1e-12) | (high < -1e-12)


def paired(name: str, old: Fit, new: Fit) -> Contrast:
    """Also for two samples that share their clusters."""
    if old.is_plain and name in ("accuracy", "recall", "top_2_accuracy"):
        change, pairs = new.share[0] - old.share[0], old.total(old.share[1])
        gains, losses = old.total(change > 0), old.total(change < 0)
        return Contrast(
            lambda level: tango(gains, losses, pairs, special.ndtri((1 + level) / 2)),
            mid_p(stats.binom(gains + losses, 0.5), gains),
        )
    gap = Fit(new.value - old.value, new.terms - old.terms, old.count, old.degrees)
    return Contrast(lambda level: student(gap, level))


def independent(name: str, old: Fit, new: Fit) -> Contrast:
    def bounds(level: float) -> Bounds:
        return mover(new.value, interval(name, new, level), old.value, interval(name, old, level))

    if not old.is_plain or old.share is None:
        return Contrast(bounds)
    (hits, rows), (old_hits, old_rows) = (map(f.total, f.share) for f in (new, old))
    fisher = stats.hypergeom(rows + old_rows, hits + old_hits, rows)
    return Contrast(bounds, mid_p(fisher, hits))
