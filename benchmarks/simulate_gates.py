"""Seeded simulations: how often does a gate fail, or a search name a slice?

A gate judges a whole result, so each trial is a call of its own. The reference is one paired test
of all rows, at the 2.5% of one side, which is blind to a loss in a few segments.
"""

import argparse
import re
import sys
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy import special

import polars_metrics as pm
import references
from simulate import Cell, print_tables_as_markdown, two_classes
from worlds import Amounts, Clusters, Labels, Noise, Random, Sample, Scores, World

ACCURACY, ALIKE = 0.9, 0.83
"""Two equal models disagree on 8% of the rows."""
WORLD = Labels((0.5, 0.5), ACCURACY)
ROWS, CLUSTER_SIZE = 200, 5


@dataclass(frozen=True)
class Gate:
    design: Literal["pairs", "clusters within segments", "clusters across segments", "mixes"]
    """With "mixes" the arms are independent, and the candidate has more of the hard segments."""
    segments: int
    loss: float = 0
    losing: int | None = None
    """How many segments lose. By default, all."""
    least: float = 0
    most: float = 1
    """The band for the share of gates that fail."""

    def __str__(self) -> str:
        truth = f"{self.losing or 'all'} lose {100 * self.loss:g} points" if self.loss else "equal"
        return f"gate, {self.design}, {self.segments} segments, {truth}"

    def trial(self, random: Random) -> tuple[bool, bool | None]:
        """Whether our gate fails, and whether the reference does."""
        run = self.arms if self.design == "mixes" else self.pairs
        result, reference = run(random)
        try:
            pm.check(result, fail_if_worse=True)
        except pm.GateError:
            return True, reference
        return False, reference

    def pairs(self, random: Random) -> tuple[pl.DataFrame, bool]:
        rows, clusters = self.segments * ROWS, None
        segment = np.arange(rows) // ROWS
        if self.design == "clusters within segments":
            clusters = Clusters(rows // CLUSTER_SIZE, CLUSTER_SIZE, 0.5)
        if self.design == "clusters across segments":
            # Each cluster has five rows in every segment, and ties the segments' results together.
            clusters = Clusters(ROWS // CLUSTER_SIZE, self.segments * CLUSTER_SIZE, 0.5)
            segment = np.arange(rows) % self.segments
        noise = Noise(random, 1, rows, clusters)
        truth, errors = noise.classes(WORLD.shares), noise.of_models(2, ALIKE)
        losses = 0, self.loss * (segment < (self.losing or self.segments))
        cluster = clusters.of_rows() if clusters else None
        old, new = (
            Sample(truth, truth ^ (error > special.ndtri(ACCURACY - loss)), cluster=cluster)
            for error, loss in zip(errors, losses, strict=True)
        )
        frame = old.frame().with_columns(new=new.predicted[0], segment=segment)
        options = {"by": "segment", "metrics": ["accuracy"], "cluster": clusters and "cluster"}
        result = pm.compare(frame, "y", ["p", "new"], baseline="p", **options)
        fits = [references.fit(WORLD, each, ["accuracy"])["accuracy"] for each in (old, new)]
        is_worse = references.paired("accuracy", *fits).rejects(0.05) & (
            fits[1].value < fits[0].value
        )
        return result, bool(is_worse[0])

    def arms(self, random: Random) -> tuple[pl.DataFrame, None]:
        accuracy = np.linspace(0.7, 0.95, self.segments)
        sizes = np.linspace(ROWS // 2, 2 * ROWS, self.segments).astype(int)
        cells = []
        for model, rows, loss in (("old", sizes, 0), ("new", sizes[::-1], self.loss)):
            right = random.binomial(rows, accuracy - loss)
            keys = {"model": model, "segment": range(self.segments), "y": 1}
            for predicted, count in ((1, right), (0, rows - right)):
                cells.append(pl.DataFrame(keys | {"p": predicted, "count": count}))
        options = {"by": "segment", "metrics": ["accuracy"], "count": "count"}
        return pm.compare(
            pl.concat(cells), "y", "p", model="model", baseline="old", **options
        ), None


@dataclass(frozen=True)
class UnevenArms:
    """Equal models in 200 segments. A metric is biased in small samples, so the small arm differs
    a little in each. This counts how often the test of all groups together finds a difference."""

    world: World
    metric: str
    rows: int = 100
    least: float = 0
    most: float = 0.065

    def __str__(self) -> str:
        return f"overall test, {self.metric}, 200 segments of {self.rows} against {4 * self.rows}"

    def trial(self, random: Random) -> tuple[bool, None]:
        cell = Cell("arms", self.world, self.metric, self.rows, ratio=4)
        samples = cell.draw(random, 200, [0, 0])
        log = pl.concat(each.frame().with_columns(arm=arm) for arm, each in enumerate(samples))
        result = pm.compare(log, "y", "p", model="arm", baseline=0, **cell.options(samples[0]))
        return result["overall_p_value"][0] < 0.05, None


@dataclass(frozen=True)
class Search:
    """`worst_slices` over three features of four values. `a = 1 & b = 2` may be made bad."""

    metric: str
    is_planted: bool = False
    is_clustered: bool = False
    least: float = 0
    most: float = 1

    def __str__(self) -> str:
        truth = "a planted slice comes first" if self.is_planted else "noise gives a slice"
        return f"search, {self.metric}, {'clusters' if self.is_clustered else 'rows'}, {truth}"

    def trial(self, random: Random) -> tuple[bool, None]:
        clusters = Clusters(600, 5, 0.5) if self.is_clustered else Clusters(3000, 1, 0)
        noise, cluster = Noise(random, 1, 3000, clusters), clusters.of_rows()
        a, b, c = random.integers(0, 4, (3, clusters.count))[:, cluster]
        error = noise.normal()[0] + self.is_planted * ((a == 1) & (b == 2))
        truth = noise.classes(WORLD.shares)[0]
        predicted = truth + error if self.metric == "mae" else truth ^ (error > 1)
        frame = pl.DataFrame({"y": truth, "p": predicted, "a": a, "b": b, "c": c, "unit": cluster})
        options = {
            "metric": self.metric,
            "top": 1,
            "cluster": "unit" if self.is_clustered else None,
        }
        first = pm.worst_slices(frame, "y", "p", features=["a", "b", "c"], **options)
        named = first.filter(pl.col("p_adjusted") < 0.05)["slice"].to_list()
        return named == ["a = 1 & b = 2"] if self.is_planted else bool(named), None


def grid() -> Iterator[Gate | UnevenArms | Search]:
    yield from (Gate("pairs", segments, most=0.06) for segments in (1, 10, 200))
    yield from (Gate("clusters within segments", segments, most=0.06) for segments in (1, 10, 200))
    for design in ("clusters across segments", "mixes"):
        yield from (Gate(design, segments, most=0.06) for segments in (10, 200))
    yield Gate("pairs", 200, 0.01, least=0.99)
    yield Gate("pairs", 200, 0.004, least=0.75)
    yield Gate("pairs", 200, 0.05, losing=10)
    yield from (UnevenArms(two_classes(0.3, 0.8), metric) for metric in ("f1", "mcc"))
    yield UnevenArms(Labels((0.1,) * 10, 0.8), "f1_macro")
    yield from (UnevenArms(Amounts("normal"), metric) for metric in ("r2", "wape"))
    for metric in ("roc_auc", "average_precision", "recall_at_fpr_0.1"):
        yield UnevenArms(Scores(0.3, 0.85), metric)
    for metric in ("accuracy", "f1", "mae"):
        yield Search(metric, most=0.06)
        yield Search(metric, is_clustered=True, most=0.06)
    yield Search("accuracy", is_planted=True)


@np.errstate(all="ignore")
def simulate(cell: Gate | UnevenArms | Search, trials: int) -> dict:
    random = np.random.default_rng(zlib.crc32(str(cell).encode()))
    ours, reference = zip(*(cell.trial(random) for _ in range(trials)), strict=True)
    rate = float(np.mean(ours))
    return {
        "cell": str(cell),
        "rate": rate,
        "standard error": (rate * (1 - rate) / trials) ** 0.5,
        "reference": pl.Series(reference, dtype=pl.Boolean).mean(),
        "band": f"{cell.least:g} to {cell.most:g}",
        "within": cell.least <= rate <= cell.most,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--match", default="", help="a regular expression for the cells' names")
    args = parser.parse_args()
    found = []
    for cell in grid():
        if re.search(args.match, str(cell)):
            start = time.process_time()
            found.append(simulate(cell, args.trials))
            print(f"{time.process_time() - start:5.1f} s  {cell}", file=sys.stderr)
    print_tables_as_markdown()
    print(pl.DataFrame(found))


if __name__ == "__main__":
    main()
