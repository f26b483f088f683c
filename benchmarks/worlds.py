"""Populations to draw from. Every array has a row for each trial, and a column for each example."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
from scipy import special

Random = np.random.Generator


@dataclass(frozen=True)
class Sample:
    """One model's predictions. Scores of many classes, and sets of labels, have a third axis."""

    truth: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray | None = None
    count: np.ndarray | None = None
    cluster: np.ndarray | None = None
    """The cluster or unit of each example: in rising order, and the same in every trial."""

    def every(self, step: int, start: int) -> "Sample":
        """Every `step`-th example of a sample with clusters, and without weights or counts."""
        truth, predicted = self.truth[:, start::step], self.predicted[:, start::step]
        return Sample(truth, predicted, cluster=self.cluster[start::step])

    def frame(self) -> pl.DataFrame:
        trials, rows = self.truth.shape[:2]
        columns = {"trial": np.arange(trials, dtype=np.int32).repeat(rows)}
        columns |= {"y": column(self.truth), "p": column(self.predicted)}
        if self.weight is not None:
            columns["weight"] = self.weight.ravel()
        if self.count is not None:
            columns["count"] = self.count.ravel()
        if self.cluster is not None:
            columns["cluster"] = np.tile(self.cluster, trials)
        return pl.DataFrame(columns)


def column(values: np.ndarray) -> pl.Series:
    if values.ndim == 2:
        return pl.Series(values.ravel())
    values = values.reshape(-1, values.shape[-1])
    if values.dtype != bool:
        return pl.DataFrame({str(k): scores for k, scores in enumerate(values.T)}).to_struct()
    ends = np.r_[0, values.sum(axis=1).cumsum()]
    return pl.Series(pa.LargeListArray.from_arrays(ends, np.nonzero(values)[1]))


def counted(samples: list[Sample], classes: int) -> list[Sample]:
    """The same labels as a count of each combination, which is far less to compute with."""
    labels = [samples[0].truth, *(sample.predicted for sample in samples)]
    trials, cells = len(labels[0]), classes ** len(labels)
    code = np.arange(trials)[:, None]
    for label in labels:
        code = code * classes + label
    count = np.bincount(code.ravel(), minlength=trials * cells).reshape(trials, cells)
    (seen,) = np.nonzero(count.any(axis=0))
    combinations = np.unravel_index(seen, (classes,) * len(labels))
    truth, *predictions = (np.tile(label, (trials, 1)) for label in combinations)
    return [Sample(truth, predicted, count=count[:, seen]) for predicted in predictions]


@dataclass(frozen=True)
class Clusters:
    count: int
    size: int
    correlation: float
    """That of the noise of two rows in one cluster."""
    uneven: bool = False
    """Sizes are lognormal. Of 20 such clusters, the largest has over 4 times the mean size."""

    def __str__(self) -> str:
        size = f"about {self.size}" if self.uneven else self.size
        return f"{self.count} of {size} rows, correlation {self.correlation}"

    def of_rows(self) -> np.ndarray:
        sizes = np.full(self.count, self.size)
        if self.uneven:
            quantiles = special.ndtri((np.arange(self.count) + 0.5) / self.count)
            sizes = np.ceil(self.size * np.exp(quantiles - 0.5)).astype(int)
        return np.arange(self.count).repeat(sizes)


@dataclass(frozen=True)
class Noise:
    """Standard normal numbers, correlated within clusters."""

    random: Random
    trials: int
    rows: int
    clusters: Clusters | None = None

    def normal(self, *more: int) -> np.ndarray:
        own = self.random.standard_normal((self.trials, self.rows, *more))
        if self.clusters is None:
            return own
        common = self.random.standard_normal((self.trials, self.clusters.count, *more))
        return mixed(common[:, self.clusters.of_rows()], own, self.clusters.correlation)

    def of_models(self, models: int, correlation: float, *more: int) -> list[np.ndarray]:
        """Each model's noise. They share a part, which is the example's difficulty."""
        difficulty = self.normal(*more)
        if models == 1:
            return [difficulty]
        return [mixed(difficulty, self.normal(*more), correlation) for _ in range(models)]

    def classes(self, shares: Sequence[float]) -> np.ndarray:
        cuts = special.ndtri(np.cumsum(shares)[:-1])
        return np.searchsorted(cuts, self.normal()).astype(np.int8)


def mixed(common: np.ndarray, own: np.ndarray, correlation: float) -> np.ndarray:
    return correlation**0.5 * common + (1 - correlation) ** 0.5 * own


# A world draws the truth, and one model's predictions for each of `losses`. A model with a loss of
# 0 is as good as the baseline, and a larger loss makes it worse. `rarest` is the share of the
# rarest class, and `alike` the correlation of the models' noise.
Drawn = tuple[np.ndarray, list[np.ndarray]]


@dataclass(frozen=True)
class Labels:
    """Each class is recalled at `accuracy`, and its errors go evenly to the other classes."""

    shares: tuple[float, ...]
    accuracy: float
    alike: float = 0.64

    def __str__(self) -> str:
        classes = f"{len(self.shares)} classes"
        if len(self.shares) == 2:
            classes = f"{self.shares[1] * 100:g}% positive"
        return f"labels, {classes}, accuracy {self.accuracy}"

    @property
    def rarest(self) -> float:
        return min(self.shares)

    def draw(self, noise: Noise, losses: Sequence[float]) -> Drawn:
        truth, classes = noise.classes(self.shares), len(self.shares)
        step = noise.random.integers(1, classes, truth.shape, dtype=np.int16)
        wrong, cut = ((truth + step) % classes).astype(np.int8), special.ndtri(self.accuracy)
        models = zip(noise.of_models(len(losses), self.alike), losses, strict=True)
        return truth, [np.where(error + loss < cut, truth, wrong) for error, loss in models]


@dataclass(frozen=True)
class Tags:
    """Sets of labels. Each label is present or absent by itself, and is right at `accuracy`."""

    shares: tuple[float, ...]
    accuracy: float
    alike: float = 0.64

    def __str__(self) -> str:
        return f"multilabel, {len(self.shares)} labels, accuracy {self.accuracy}"

    @property
    def rarest(self) -> float:
        return min(self.shares)

    def draw(self, noise: Noise, losses: Sequence[float]) -> Drawn:
        labels, cut = len(self.shares), special.ndtri(self.accuracy)
        truth = noise.normal(labels) < special.ndtri(self.shares)
        models = zip(noise.of_models(len(losses), self.alike, labels), losses, strict=True)
        return truth, [truth ^ (error + loss > cut) for error, loss in models]


@dataclass(frozen=True)
class Scores:
    """Probabilities from two normal classes. The positive one is `spread` times as wide."""

    prevalence: float
    auc: float
    alike: float = 0.64
    spread: float = 1

    def __str__(self) -> str:
        name = f"scores, {self.prevalence * 100:g}% positive, AUC {self.auc}"
        return name if self.spread == 1 else f"{name}, spread {self.spread:g}"

    @property
    def rarest(self) -> float:
        return min(self.prevalence, 1 - self.prevalence)

    def draw(self, noise: Noise, losses: Sequence[float]) -> Drawn:
        truth = noise.classes([1 - self.prevalence, self.prevalence])
        unit = np.sqrt(2 / (1 + self.spread**2))
        gap = np.sqrt(2) * special.ndtri(self.auc)
        side, width = truth - 0.5, unit * np.where(truth, self.spread, 1)
        models = zip(noise.of_models(len(losses), self.alike), losses, strict=True)
        evidence = (gap * (error * width + (gap - loss) * side) for error, loss in models)
        return truth, [special.expit(each + special.logit(self.prevalence)) for each in evidence]


@dataclass(frozen=True)
class ClassScores:
    """A probability for each class. The true class's logit is `gap` higher, on average."""

    shares: tuple[float, ...]
    gap: float
    alike: float = 0.64

    def __str__(self) -> str:
        return f"class scores, {len(self.shares)} classes"

    @property
    def rarest(self) -> float:
        return min(self.shares)

    def draw(self, noise: Noise, losses: Sequence[float]) -> Drawn:
        truth, classes = noise.classes(self.shares), len(self.shares)
        is_true = truth[..., None] == np.arange(classes)
        models = zip(noise.of_models(len(losses), self.alike, classes), losses, strict=True)
        odds = [np.exp(error + (self.gap - loss) * is_true) for error, loss in models]
        return truth, [each / (each @ np.ones(classes))[..., None] for each in odds]


@dataclass(frozen=True)
class Amounts:
    """`errors` are "normal", "lognormal", or "outliers". With the last, the baseline's are normal.
    The other models have the same mean square from a smaller bulk and 0.5% of outliers."""

    errors: str
    alike: float = 0.64
    rarest = 1

    def __str__(self) -> str:
        return f"amounts, {self.errors} errors".replace("outliers errors", "outliers in one model")

    def draw(self, noise: Noise, losses: Sequence[float]) -> Drawn:
        truth, errors = 10 + 2 * noise.normal(), noise.of_models(len(losses), self.alike)
        if self.errors == "lognormal":
            errors = [np.exp(error) / np.e for error in errors]
        if self.errors == "outliers":
            scale = np.where(noise.random.random(truth.shape) < 0.005, 5, 1) / np.sqrt(1.12)
            errors[1:] = [error * scale for error in errors[1:]]
        models = zip(errors, losses, strict=True)
        return truth, [truth + (1 + loss / 2) * error + loss / 2 for error, loss in models]


World = Labels | Tags | Scores | ClassScores | Amounts

WEIGHTS = {
    "mild": lambda random, truth: random.uniform(0.2, 2, truth.shape[:2]),
    "skewed": lambda random, truth: random.lognormal(0, 1.5, truth.shape[:2]),
    "class": lambda random, truth: np.where(truth == 0, 50.0, 1.0),
}
"""With "class", the negative rows were kept at 1 in 50, and their weights make up for that."""


def draw(
    world: World, noise: Noise, losses: Sequence[float], weights: str | None = None
) -> list[Sample]:
    """Each model's predictions of the same examples."""
    truth, predictions = world.draw(noise, losses)
    cluster = noise.clusters.of_rows() if noise.clusters else None
    samples = [Sample(truth, predicted, cluster=cluster) for predicted in predictions]
    has_few_classes = isinstance(world, Labels) and len(world.shares) <= 5
    if has_few_classes and cluster is None and weights in (None, "class"):
        samples = counted(samples, len(world.shares))
    if weights is None:
        return samples
    weight = WEIGHTS[weights](noise.random, samples[0].truth)
    return [replace(sample, weight=weight) for sample in samples]
