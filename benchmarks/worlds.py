"""Populations to sample from, whose true metrics follow from scikit-learn or from calculus."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl
from scipy import special, stats
from sklearn import metrics as sk

Random = np.random.Generator
Columns = dict[str, np.ndarray]

WEIGHTS = {
    "mild": lambda random, rows: random.uniform(0.2, 2, rows),
    "skewed": lambda random, rows: random.lognormal(0, 2, rows),
}


@dataclass(frozen=True)
class Clusters:
    """Rows come in clusters, such as the answers to one question. No true value changes."""

    count: int
    size: int
    """The mean number of rows in a cluster."""
    correlation: float
    """That of two rows' noise, and the chance that a row has its cluster's truth."""
    uneven: bool = False

    def __str__(self) -> str:
        sizes = "about " * self.uneven + str(self.size)
        return f"{self.count:,} clusters of {sizes}, correlation {self.correlation}"

    def draw(self, random: Random, trials: int) -> np.ndarray:
        """Each row's cluster. Of 20 uneven ones, the largest has about 4 times the mean size."""
        sizes = np.full(trials * self.count, self.size)
        if self.uneven:
            sizes = np.ceil(sizes * random.lognormal(-0.5, 1, len(sizes))).astype(int)
        return np.repeat(np.arange(len(sizes)), sizes)


def normal(random: Random, shared: Columns) -> np.ndarray:
    own = random.normal(size=len(shared["y"]))
    if "cluster" not in shared:
        return own
    cluster, correlation = shared["cluster"], shared["correlation"]
    common = random.normal(size=cluster[-1] + 1)[cluster]
    return correlation**0.5 * common + (1 - correlation) ** 0.5 * own


def noise(random: Random, shared: Columns) -> np.ndarray:
    """Standard normal. Most of it is the example's own difficulty, which all models share."""
    return 0.8 * shared["difficulty"] + 0.6 * normal(random, shared)


@dataclass(frozen=True)
class Labels:
    """Each class is recalled at `accuracy`, and its errors go evenly to the other classes."""

    name: str
    shares: tuple[float, ...]
    accuracy: float
    listed: bool = False

    def __str__(self) -> str:
        return f"{self.name}, accuracy {self.accuracy:.2g}" + ", `labels=`" * self.listed

    @property
    def metrics(self) -> list[str]:
        whole = ["accuracy", "balanced_accuracy", "mcc", "kappa"]
        if len(self.shares) == 2:
            return [*whole, "precision", "recall", "specificity", "f1", "fbeta_2", "f1_macro"]
        return [
            *whole,
            "precision_macro",
            "recall_macro",
            "f1_macro",
            "f1_weighted",
            "precision_weighted",
        ]

    @property
    def options(self) -> dict[str, Any]:
        return {"labels": range(len(self.shares))} if self.listed else {}

    def worse(self) -> "Labels":
        return replace(self, accuracy=self.accuracy - min(0.1, 3 * (1 - self.accuracy)))

    def truth(self, random: Random, rows: int) -> np.ndarray:
        return random.choice(len(self.shares), rows, p=self.shares)

    def predict(self, random: Random, shared: Columns) -> np.ndarray:
        y, classes = shared["y"], len(self.shares)
        wrong = (y + random.integers(1, classes, len(y))) % classes
        return np.where(noise(random, shared) < special.ndtri(self.accuracy), y, wrong)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The truth, the prediction and the probability of each cell of the matrix."""
        classes = len(self.shares)
        y, p = np.divmod(np.arange(classes**2), classes)
        chance = np.where(y == p, self.accuracy, (1 - self.accuracy) / (classes - 1))
        return y, p, np.array(self.shares)[y] * chance

    def tallies(self, random: Random, trials: int, rows: int) -> pl.DataFrame:
        y, p, chance = self.cells
        counts = random.multinomial(rows, chance, trials)
        trial, cell = np.nonzero(counts)
        cells = {"truth": y[cell], "predicted": p[cell], "count": counts[trial, cell]}
        return pl.DataFrame({"trial": trial, **cells})

    def true_value(self, metric: str) -> float:
        y, p, chance = self.cells
        name, _, average = metric.partition("_")
        function, options = {
            "accuracy": (sk.accuracy_score, {}),
            "balanced_accuracy": (sk.balanced_accuracy_score, {}),
            "mcc": (sk.matthews_corrcoef, {}),
            "kappa": (sk.cohen_kappa_score, {}),
            "specificity": (sk.recall_score, {"pos_label": 0}),
            "fbeta_2": (sk.fbeta_score, {"beta": 2}),
        }.get(metric) or (getattr(sk, f"{name}_score"), {"average": average or "binary"})
        return float(function(y, p, sample_weight=chance, **options))


@dataclass(frozen=True)
class Scores:
    """Two normal classes, `separation` apart, and their calibrated probabilities."""

    prevalence: float
    separation: float
    metrics: ClassVar = ["roc_auc", "average_precision", "log_loss", "brier"]
    options: ClassVar[dict[str, Any]] = {}

    def __str__(self) -> str:
        return f"{self.prevalence * 100:g}% positive, AUC {self.true_value('roc_auc'):.2g}"

    def worse(self) -> "Scores":
        return replace(self, separation=self.separation * 0.7)

    def truth(self, random: Random, rows: int) -> np.ndarray:
        return random.random(rows) < self.prevalence

    def _log_odds(self, y: Any, error: np.ndarray) -> np.ndarray:
        evidence = self.separation * (error + self.separation * (y - 0.5))
        return evidence + special.logit(self.prevalence)

    def predict(self, random: Random, shared: Columns) -> np.ndarray:
        return special.expit(self._log_odds(shared["y"], noise(random, shared)))

    def true_value(self, metric: str) -> float:
        if metric == "roc_auc":
            return float(special.ndtr(self.separation / np.sqrt(2)))
        points, mass = np.polynomial.hermite_e.hermegauss(150)
        if metric == "average_precision":
            # The mean, over the positive rows, of the precision at each one's own score.
            odds = special.log_ndtr(-points) - special.log_ndtr(-points - self.separation)
            precision = special.expit(odds + special.logit(self.prevalence))
            return float(np.average(precision, weights=mass))
        total = 0.0
        for y, share in ((1, self.prevalence), (0, 1 - self.prevalence)):
            right = self._log_odds(y, points) * (2 * y - 1)
            loss = np.logaddexp(0, -right) if metric == "log_loss" else special.expit(-right) ** 2
            total += share * np.average(loss, weights=mass)
        return total


ERRORS = {
    "normal": stats.norm(),
    "Laplace": stats.laplace(),
    "t₃": stats.t(3),
    "lognormal": stats.lognorm(1),
}


@dataclass(frozen=True)
class Amounts:
    errors: str
    scale: float = 1
    metrics: ClassVar = ["mse", "rmse", "mae", "mean_error"]
    options: ClassVar[dict[str, Any]] = {}

    def __str__(self) -> str:
        return f"{self.errors} errors"

    def worse(self) -> "Amounts":
        return replace(self, scale=1.3)

    def truth(self, random: Random, rows: int) -> np.ndarray:
        return random.normal(size=rows)

    def predict(self, random: Random, shared: Columns) -> np.ndarray:
        grid = np.linspace(-6, 6, 4001)
        error = np.interp(noise(random, shared), grid, ERRORS[self.errors].ppf(special.ndtr(grid)))
        return shared["y"] + self.scale * error

    def true_value(self, metric: str) -> float:
        errors = ERRORS[self.errors]
        square = self.scale**2 * errors.moment(2)
        if metric == "mae":
            return self.scale * errors.expect(abs)
        if metric == "mean_error":
            return self.scale * errors.mean()
        return square if metric == "mse" else square**0.5


World = Labels | Scores | Amounts


def two_classes(prevalence: float, accuracy: float) -> Labels:
    return Labels(f"{prevalence * 100:g}% positive", (1 - prevalence, prevalence), accuracy)


def zipf(accuracy: float, listed: bool) -> Labels:
    shares = 1 / np.arange(1, 101)
    return Labels("100 Zipf classes", tuple(shares / shares.sum()), accuracy, listed)


def sample(
    random: Random, models: list[World], trials: int, rows: int, weights: str | None
) -> list[pl.DataFrame]:
    """Each model's predictions of the same examples. Each trial is one group."""
    size = trials * rows
    shared = {"y": models[0].truth(random, size), "difficulty": random.normal(size=size)}
    common = {"trial": np.arange(size) // rows, "id": np.arange(size), "y": shared["y"]}
    if weights:
        common["w"] = WEIGHTS[weights](random, size)
    return [pl.DataFrame(common | {"p": model.predict(random, shared)}) for model in models]


def sample_clusters(
    random: Random, models: list[World], trials: int, clusters: Clusters
) -> list[pl.DataFrame]:
    """As `sample`, with a `cluster` column. A model's own noise is clustered too."""
    cluster = clusters.draw(random, trials)
    size, truth = len(cluster), models[0].truth
    follows = random.random(size) < clusters.correlation
    y = np.where(follows, truth(random, cluster[-1] + 1)[cluster], truth(random, size))
    shared = {"y": y, "cluster": cluster, "correlation": np.array(clusters.correlation)}
    shared["difficulty"] = normal(random, shared)
    common = {"trial": cluster // clusters.count, "cluster": cluster, "id": np.arange(size), "y": y}
    return [pl.DataFrame(common | {"p": model.predict(random, shared)}) for model in models]
