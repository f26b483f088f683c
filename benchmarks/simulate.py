"""Seeded simulations: do intervals cover, and do tests and gates keep their level?

Each trial is one group of a table, so thousands of trials are one call. It prints the worst cell
for each metric, and with --output writes every cell.
"""

import argparse
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import polars_metrics as pm
from worlds import (
    Amounts,
    Clusters,
    Labels,
    Scores,
    World,
    sample,
    sample_clusters,
    two_classes,
    zipf,
)

SEGMENTS = 50
AUC_86, AUC_99 = 1.5, 3.29
"""How far apart two normal classes lie."""
EVEN, UNEVEN = (1 / 3,) * 3, (0.6, 0.3, 0.1)
WORLDS: list[World] = [
    *(two_classes(p, a) for p in (0.5, 0.1, 0.01, 0.001) for a in (0.773, 0.99)),
    *(Labels("3 even classes", EVEN, a) for a in (0.788, 0.99)),
    *(Labels("3 uneven classes", UNEVEN, a) for a in (0.788, 0.99)),
    *(zipf(a, listed) for a in (0.788, 0.99) for listed in (False, True)),
    *(Scores(p, separation) for p in (0.5, 0.1, 0.01, 0.001) for separation in (AUC_86, AUC_99)),
    *map(Amounts, ("normal", "Laplace", "t₃", "lognormal")),
]


class Cell(NamedTuple):
    world: World
    rows: int
    """Of one model or, where the arms are independent, of both."""
    weights: str | None = None
    arms: int | None = None
    """How many times larger the baseline's arm is. None where the models are paired."""

    def __str__(self) -> str:
        parts = [str(self.world), f"n={self.rows:,}"]
        parts += [f"{self.weights} weights"] * bool(self.weights)
        return ", ".join(parts + [f"arms {self.arms}:1"] * bool(self.arms))

    @property
    def is_tallied(self) -> bool:
        """Whether its counts can be drawn without drawing rows."""
        few_classes = isinstance(self.world, Labels) and len(self.world.shares) <= 3
        return few_classes and not self.weights

    @property
    def has_outliers(self) -> bool:
        """Whether a sample usually lacks errors that are large and common enough to matter."""
        if not isinstance(self.world, Amounts):
            return False
        rows = self.rows // (1 + (self.arms or 0))
        return self.world.errors in ("t₃", "lognormal") or rows < 50

    def options(self, tallied: bool) -> dict[str, Any]:
        rows = {"truth": "y", "predicted": "p", "weight": self.weights and "w"}
        options = {"by": "trial", "metrics": self.world.metrics, **self.world.options}
        return options if tallied else options | rows


def trials_for(cell: Cell, budget: int) -> int:
    return min(budget // 200, budget // cell.rows)


def summary(
    cell: "Cell | Clustered", metric: str, low: pl.Series, high: pl.Series, true: float
) -> dict:
    """Coverage is among the intervals that are given. `null` is the share that are not."""
    return {
        "cell": str(cell),
        "metric": metric,
        "outliers": cell.has_outliers,
        "given": low.count(),
        "coverage": ((low <= true + 1e-12) & (high >= true - 1e-12)).mean(),
        "width": (high - low).median(),
        "null": low.is_null().mean(),
    }


def coverage(cell: Cell, budget: int) -> Iterator[dict]:
    random, world = np.random.default_rng(1), cell.world
    if cell.is_tallied:
        frame = world.tallies(random, budget // 200, cell.rows)
    else:
        (frame,) = sample(random, [world], trials_for(cell, budget), cell.rows, cell.weights)
    result = pm.evaluate(frame, interval=0.95, **cell.options(cell.is_tallied))
    for name in world.metrics:
        bounds = result[f"{name}_low"], result[f"{name}_high"]
        yield summary(cell, name, *bounds, world.true_value(name))


def compared(cell: Cell, candidate: World, trials: int) -> pl.DataFrame:
    random, models = np.random.default_rng(2), [cell.world, candidate]
    tallied = cell.is_tallied and cell.arms is not None
    if cell.arms is None:
        frames = sample(random, models, trials, cell.rows, cell.weights)
    else:
        small = cell.rows // (cell.arms + 1)
        frames = [
            model.tallies(random, trials, rows)
            if tallied
            else sample(random, [model], trials, rows, cell.weights)[0]
            for model, rows in zip(models, (cell.rows - small, small), strict=True)
        ]
    log = pl.concat(frame.with_columns(model=place) for place, frame in enumerate(frames))
    on = "id" if cell.arms is None else None
    return pm.compare(log, model="model", baseline=0, on=on, **cell.options(tallied))


def comparison(cell: Cell, budget: int) -> Iterator[dict]:
    """False alarms between equal models; then power and coverage against a worse model."""
    trials = budget // 400 if cell.is_tallied and cell.arms else trials_for(cell, budget // 2)
    worse = cell.world.worse()
    equal, unequal = (compared(cell, candidate, trials) for candidate in (cell.world, worse))
    for name in cell.world.metrics:
        same, other = equal.filter(metric=name), unequal.filter(metric=name)
        true = worse.true_value(name) - cell.world.true_value(name)
        yield summary(cell, name, other["ci_low"], other["ci_high"], true) | rates(same, other)


def rates(equal: pl.DataFrame, unequal: pl.DataFrame) -> dict:
    alarms, power = ((each["p_value"] < 0.05).sum() / len(each) for each in (equal, unequal))
    return {"trials": len(equal), "false alarms": alarms, "power": power}


def gate(cell: Cell, budget: int) -> Iterator[dict]:
    """How often any of 50 segments of equal models differs after Holm's adjustment."""
    rows = 40 if cell.is_tallied and cell.arms else cell.rows
    gates = max(1, min(budget // 4000, 2 * budget // (rows * SEGMENTS)))
    result = compared(cell, cell.world, gates * SEGMENTS)
    for name in cell.world.metrics:
        p = result.filter(metric=name)["p_value"].to_numpy().reshape(gates, SEGMENTS)
        tested = [row[~np.isnan(row)] for row in p]
        # Holm's procedure rejects something exactly when it rejects the smallest p-value.
        alarms = sum(len(row) and row.min() * len(row) < 0.05 for row in tested)
        yield {"cell": str(cell), "metric": name, "trials": gates, "false alarms": alarms / gates}


class Clustered(NamedTuple):
    world: World
    clusters: Clusters
    design: str
    """One of `DESIGNS`. With "shared" and "apart", two independent samples split the rows of each
    cluster, or the clusters. They are compared by `disparity`, which also gives their ratio."""
    per: str | None = None
    """The unit of a mean over units: the "cluster" itself, or a "unit" of up to 3 of its rows."""

    def __str__(self) -> str:
        return f"{self.world}, {self.clusters}, {self.design}" + f", per {self.per}" * bool(
            self.per
        )

    @property
    def has_outliers(self) -> bool:
        """One bad cluster is an outlier, so a loss without bounds needs many clusters."""
        return Cell(self.world, self.clusters.count, arms=self.design == "apart").has_outliers

    @property
    def metrics(self) -> list[str]:
        if self.per:
            return ["accuracy"]
        left_out = ("kappa", "fbeta_2", "recall_macro", "precision_macro", "precision_weighted")
        return [name for name in self.world.metrics if name not in left_out]

    def result(self, candidate: World, trials: int) -> pl.DataFrame:
        random, models = np.random.default_rng(3), [self.world, candidate]
        old, new = sample_clusters(random, models, trials, self.clusters)
        frame = old.with_columns(
            new=new["p"], unit=pl.col("cluster") * len(old) + pl.col("id") // 3
        )
        options = {"by": "trial", "metrics": self.metrics, "interval": 0.95}
        options |= {"per": self.per} if self.per else {}
        options |= {} if self.per == "cluster" else {"cluster": "cluster"}
        if self.design == "one model":
            return pm.evaluate(frame, "y", "p", **options)
        if self.design == "paired":
            return pm.compare(frame, "y", ["p", "new"], baseline="p", **options)
        side = pl.col("id" if self.design == "shared" else "cluster") % 2
        frame = frame.with_columns(side=side, p=pl.when(side == 0).then("p").otherwise("new"))
        result = pm.disparity(frame, "y", "p", group="side", reference=0, **options)
        return result.rename({"difference_low": "ci_low", "difference_high": "ci_high"})


def clustered(cell: Clustered, budget: int) -> Iterator[dict]:
    trials, world = budget // max(500, cell.clusters.count * cell.clusters.size), cell.world
    equal = cell.result(world, trials)
    if cell.design == "one model":
        for name in cell.metrics:
            bounds = equal[f"{name}_low"], equal[f"{name}_high"]
            yield summary(cell, name, *bounds, world.true_value(name))
        return
    unequal = cell.result(world.worse(), trials)
    for name in cell.metrics:
        same, other = equal.filter(metric=name), unequal.filter(metric=name)
        old, new = world.true_value(name), world.worse().true_value(name)
        yield summary(cell, name, other["ci_low"], other["ci_high"], new - old) | rates(same, other)
        if "ratio" in other.columns and name not in ("mcc", "mean_error"):
            yield summary(cell, f"{name} ratio", other["ratio_low"], other["ratio_high"], new / old)


DESIGNS = ("one model", "paired", "shared", "apart")
LAYOUTS = [
    Clusters(20, 10, 0.1),
    Clusters(20, 10, 0.9),
    Clusters(20, 10, 0.5, uneven=True),
    Clusters(20, 10, 0.9, uneven=True),
    Clusters(20, 50, 0.1, uneven=True),
    Clusters(50, 10, 0.9, uneven=True),
    Clusters(200, 10, 0.9),
    Clusters(200, 5, 0.5, uneven=True),
    Clusters(2000, 2, 0.9, uneven=True),
]


def cluster_cells() -> list[Clustered]:
    labels = [two_classes(0.5, 0.773), two_classes(0.1, 0.773), two_classes(0.5, 0.99)]
    others = [Labels("3 uneven classes", UNEVEN, 0.788), Scores(0.1, AUC_86), Amounts("normal")]
    found = [Clustered(*cell) for cell in product(labels + others, LAYOUTS, DESIGNS)]
    units = [*product(labels[::2], LAYOUTS, DESIGNS[:2], ("cluster", "unit"))]
    single_rows = [Clusters(count, 1, 0) for count in (20, 50, 200)]
    units += product(labels[::2], single_rows, DESIGNS[:2], ["cluster"])
    return found + [Clustered(*cell) for cell in units]


def cells(study: str) -> list[Cell] | list[Clustered]:
    if study == "clusters":
        return cluster_cells()
    if study == "coverage":
        sizes = [(n, None) for n in (10, 50, 200, 1000, 5000)]
        sizes += [(200, "mild"), (50, "skewed"), (200, "skewed")]
        return [Cell(world, *size) for world, size in product(WORLDS, sizes)]
    designs = {
        "paired": [(10,), (50,), (200,), (1000,), (5000,), (200, "mild"), (200, "skewed")],
        "independent": [
            *((n, None, 1) for n in (20, 100, 400, 5000)),
            *((1000, None, 19), (1000, None, 99), (5000, None, 99)),
            *((400, "mild", 1), (400, "skewed", 1)),
        ],
        "gate": [(50,), (200,), (200, None, 1), (400, None, 19)],
    }[study]
    found = [Cell(world, *design) for world, design in product(WORLDS, designs)]
    if study == "gate":
        large = (Cell(w, n, None, arms) for w in WORLDS for n, arms in ((2000, 19), (10_000, 99)))
        found += [cell for cell in large if cell.is_tallied]
    return found


STUDIES = {"coverage": coverage, "paired": comparison, "independent": comparison, "gate": gate}
STUDIES["clusters"] = clustered


def run(study: str, chosen: list[Cell] | list[Clustered], budget: int) -> pl.DataFrame:
    """`budget` is about how many rows each cell may draw."""
    rows = [row for cell in chosen for row in STUDIES[study](cell, budget)]
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(study=pl.lit(study))


def slice_search(seed: int, metric: str, *, planted: bool, rare: bool) -> pl.DataFrame:
    """The first slice of four features with five values. `a = 1 & b = 2` may be made bad."""
    random, rows = np.random.default_rng([seed, 1]), 5000
    world = two_classes(0.1 if rare else 0.5, 0.773)
    if metric.endswith("macro"):
        world = Labels("3 classes", UNEVEN if rare else EVEN, 0.788)
    (frame,) = sample(random, [world], 1, rows, None)
    frame = frame.with_columns(**{feature: random.integers(0, 5, rows) for feature in "abcd"})
    if planted:
        spoilt = (pl.col("a") == 1) & (pl.col("b") == 2) & pl.Series(random.random(rows) < 0.6)
        wrong = (pl.col("y") + 1) % len(world.shares)
        frame = frame.with_columns(p=pl.when(spoilt).then(wrong).otherwise("p"))
    return pm.worst_slices(frame, "y", "p", features=list("abcd"), metric=metric, top=1)


def slice_rates(metric: str, runs: int, rare: bool = False) -> tuple[float, float]:
    """How often a planted slice comes first, and how often noise gives a significant one."""
    planted, plain = (
        pl.concat(slice_search(seed, metric, planted=flag, rare=rare) for seed in range(runs))
        for flag in (True, False)
    )
    return (planted["slice"] == "a = 1 & b = 2").sum() / runs, (
        plain["p_adjusted"] < 0.05
    ).sum() / runs


def clustered_slice_alarms(world: World, metric: str, clusters: Clusters, searches: int) -> float:
    """How often noise gives a significant slice, where features are constant within clusters."""
    random, features, least = np.random.default_rng(4), list("abcd"), 10
    (frame,) = sample_clusters(random, [world], searches, clusters)
    values = random.integers(0, 5, (len(features), searches * clusters.count))[:, frame["cluster"]]
    frame = frame.with_columns(**dict(zip(features, values, strict=True)))
    options = {"features": features, "metric": metric, "min_rows": least, "depth": 2, "top": 1}
    first = pm.worst_slices(frame, "y", "p", by="trial", cluster="cluster", **options)
    # `p_adjusted` is over all the searches. Holm's within one multiplies by its number of slices.
    kinds = (keys for depth in (1, 2) for keys in combinations(features, depth))
    sizes = pl.concat(frame.group_by("trial", *keys).len().select("trial", "len") for keys in kinds)
    first = first.join(sizes.filter(pl.col("len") >= least).group_by("trial").len(), on="trial")
    return (first["p_value"] * first["len"] < 0.05).sum() / searches


def clustered_slices(budget: int) -> pl.DataFrame:
    searched = [
        (two_classes(0.5, 0.773), "accuracy"),
        (two_classes(0.5, 0.99), "accuracy"),
        (Labels("3 uneven classes", UNEVEN, 0.788), "f1_macro"),
        (Scores(0.1, AUC_86), "brier"),
        (Amounts("normal"), "mae"),
    ]
    rows = []
    for (world, metric), clusters in product(searched, LAYOUTS):
        searches = min(400, budget // (clusters.count * clusters.size))
        alarms = clustered_slice_alarms(world, metric, clusters, searches)
        cell = {"cell": f"{world}, {clusters}", "metric": metric}
        rows.append(cell | {"trials": searches, "false alarms": alarms})
    return pl.DataFrame(rows)


def worst(results: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """For each metric, the worst cell. One that gave under 200 intervals says too little."""
    if "coverage" in results.columns:
        ranked = results.filter(pl.col("given") >= 200).sort("coverage")
        first = ranked.group_by("outliers", "metric", maintain_order=True).first()
        yield first.select("outliers", "metric", "coverage", "given", "width", "null", "cell")
    if "false alarms" in results.columns:
        ranked = results.sort("false alarms", descending=True, nulls_last=True)
        first = ranked.group_by("metric", maintain_order=True).first()
        yield first.select("metric", "false alarms", "trials", "cell")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    studies = [*STUDIES, "slices"]
    parser.add_argument("--study", nargs="+", choices=studies, default=studies)
    parser.add_argument("--budget", type=int, default=2_000_000, help="rows drawn for each cell")
    parser.add_argument("--runs", type=int, default=100, help="searches for slices")
    parser.add_argument("--match", default="", help="run only the cells whose name has this text")
    parser.add_argument("--output", help="a CSV file for every cell's width, nulls and power")
    args = parser.parse_args()
    pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200)
    pl.Config(fmt_str_lengths=90, float_precision=3, tbl_hide_column_data_types=True)
    every = []
    for study in (name for name in args.study if name in STUDIES):
        every.append(run(study, [c for c in cells(study) if args.match in str(c)], args.budget))
        print(f"\n{study}", *worst(every[-1]), sep="\n", flush=True)
        if args.output:
            pl.concat(every, how="diagonal").write_csv(args.output)
    if "clusters" in args.study and not args.match:
        print("\nslices of clusters", *worst(clustered_slices(args.budget)), sep="\n")
    if "slices" in args.study:
        print("\n| metric | data | planted slice first | significant on noise |\n|---|---|--:|--:|")
        for metric, rare in product(("recall", "accuracy", "f1", "f1_macro"), (False, True)):
            found, noise = slice_rates(metric, args.runs, rare)
            print(f"| `{metric}` | {'rare' if rare else 'balanced'} | {found:.0%} | {noise:.0%} |")


if __name__ == "__main__":
    main()
