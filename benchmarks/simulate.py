"""Seeded simulations: do intervals cover, and do tests keep their level and find a worse model?

Each trial is one group of a table, so thousands of trials are one call. Every figure stands beside
that of the usual method on the same data, from references.py. It prints the figures that lie
outside their bands, and then the worst figures. With --output it writes them all.
"""

import argparse
import re
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

import polars_metrics as pm
import references
from worlds import Amounts, ClassScores, Clusters, Labels, Noise, Sample, Scores, Tags, World, draw

Design = Literal["one model", "paired", "arms", "arms in shared clusters"]
BATCH = 1_000_000
"""About how many examples are drawn at a time."""
REGULAR = 30
"""The fewest rows of the rarest class in each arm, and clusters or units, of a regular cell."""


@dataclass(frozen=True)
class Cell:
    design: Design
    world: World
    metrics: str
    size: int | Clusters
    """The candidate's rows."""
    ratio: int = 1
    """How many times larger the baseline's arm is."""
    weights: str | None = None
    per: bool = False
    """Whether the clusters are the units of `per=`."""

    def __str__(self) -> str:
        parts = [self.design, str(self.world)]
        if self.design == "paired":
            parts.append(f"alike {self.world.alike}")
        if self.clusters:
            parts.append(f"{'units' if self.per else 'clusters'}: {self.clusters}")
        else:
            parts.append(f"n={self.rows}")
        if self.ratio > 1 and self.design == "arms":
            parts.append(f"against {self.ratio * self.rows}")
        if self.weights:
            parts.append(f"{self.weights} weights")
        return ", ".join(parts)

    @property
    def names(self) -> list[str]:
        return self.metrics.split()

    @property
    def clusters(self) -> Clusters | None:
        return self.size if isinstance(self.size, Clusters) else None

    @property
    def rows(self) -> int:
        return len(self.clusters.of_rows()) if self.clusters else self.size

    @property
    def kind(self) -> str:
        if isinstance(self.world, Amounts) and self.world.errors != "normal":
            return "heavy tails"
        rarest = self.rows * self.world.rarest
        if self.design == "arms in shared clusters":
            rarest /= 3
        fewest = min(rarest, self.clusters.count) if self.clusters else rarest
        return "regular" if fewest >= REGULAR else "thin"

    def draw(self, random: np.random.Generator, trials: int, losses: Sequence[float]) -> list:
        """A sample for each of the losses. The first is the baseline's."""
        noise = Noise(random, trials, self.rows, self.clusters)
        if self.design == "arms":
            noises = [replace(noise, rows=self.rows * self.ratio)] + [noise] * (len(losses) - 1)
            arms = zip(noises, losses, strict=True)
            return [draw(self.world, each, [loss], self.weights)[0] for each, loss in arms]
        samples = draw(self.world, noise, losses, self.weights)
        if self.design == "arms in shared clusters":
            return [sample.every(3, place) for place, sample in enumerate(samples)]
        return samples

    def fit(self, sample: Sample) -> dict[str, references.Fit]:
        return references.fit(self.world, sample, self.names, self.per)

    def true_values(self, random: np.random.Generator, losses: Sequence[float]) -> list[dict]:
        """Each model's values on so many examples that their error is a twentieth of a trial's."""
        if self.per:
            units = replace(self.clusters, count=400 * self.clusters.count)
            noise = Noise(random, 1, len(units.of_rows()), units)
        else:
            noise = Noise(random, 1, 2_000_000 if self.kind == "heavy tails" else 400 * self.rows)
        fits = map(self.fit, draw(self.world, noise, losses, self.weights))
        return [{name: fit.value[0] for name, fit in each.items()} for each in fits]

    def detectable_loss(self, random: np.random.Generator) -> float:
        """A loss of about 2.5 standard errors in the first metric, so that power is far from 1."""
        first, loss = replace(self, metrics=self.names[0]), 0.3
        for _ in range(4):
            old, new = (
                first.fit(each)[first.metrics] for each in self.draw(random, 100, [0, loss])
            )
            gap = new.value - old.value
            loss = min(1.5, loss * 2.5 * np.nanstd(gap) / abs(np.nanmean(gap)))
        return loss

    def options(self, sample: Sample) -> dict[str, Any]:
        options = {"by": "trial", "metrics": self.names, "interval": 0.95}
        if self.weights:
            options["weight"] = "weight"
        if sample.count is not None:
            options["count"] = "count"
        if self.clusters:
            options["per" if self.per else "cluster"] = "cluster"
        if "cost" in self.names:
            options |= {"fp_cost": references.FP_COST, "fn_cost": references.FN_COST}
        if "kappa_quadratic" in self.names or isinstance(self.world, ClassScores):
            options["labels"] = range(len(self.world.shares))
        return options


def evaluated(cell: Cell, samples: list[Sample]) -> Iterator[pl.DataFrame]:
    """The bounds of each trial and metric: ours, and the reference's."""
    (sample,) = samples
    result = pm.evaluate(sample.frame(), "y", "p", **cell.options(sample))
    for name, fit in cell.fit(sample).items():
        ours = {"low": result[f"{name}_low"], "high": result[f"{name}_high"]}
        low, high = references.interval(name, fit, 0.95)
        yield pl.DataFrame(ours | {"metric": name, "ref low": low, "ref high": high})


def compared(cell: Cell, samples: list[Sample]) -> Iterator[pl.DataFrame]:
    """Also the tests. The samples are those of the baseline, an equal model and a worse one."""
    frames = dict(zip(("old", "equal", "worse"), (each.frame() for each in samples), strict=True))
    options = cell.options(samples[0]) | {"baseline": "old"}
    if cell.design == "paired":
        wide = frames["old"].with_columns(**{model: frame["p"] for model, frame in frames.items()})
        result = pm.compare(wide, "y", list(frames), **options)
    else:
        if cell.design == "arms" and cell.clusters:
            frames["old"] = frames["old"].with_columns(pl.col("cluster") + cell.clusters.count)
        log = pl.concat(frame.with_columns(model=pl.lit(model)) for model, frame in frames.items())
        result = pm.compare(log, "y", "p", model="model", **options)
    old, *candidates = map(cell.fit, samples)
    contrast = references.independent if cell.design == "arms" else references.paired
    for name in cell.names:
        equal, worse = (result.filter(metric=name, model=model) for model in ("equal", "worse"))
        same, other = (contrast(name, old[name], candidate[name]) for candidate in candidates)
        low, high = other.interval(0.95)
        yield pl.DataFrame(
            {"low": worse["ci_low"], "high": worse["ci_high"], "metric": name}
            | {"ref low": low, "ref high": high, "discrete": same.p_value is not None}
            | {"false alarms": equal["p_value"] < 0.05, "ref false alarms": same.rejects(0.05)}
            | {"at 0.001": equal["p_value"] < 0.001, "ref at 0.001": same.rejects(0.001)}
            | {"power": worse["p_value"] < 0.05, "ref power": other.rejects(0.05)}
        )


@np.errstate(all="ignore")
def simulate(cell: Cell, trials: int) -> pl.DataFrame:
    """A row for each metric. Coverage and width are among the intervals that are given."""
    random = np.random.default_rng(zlib.crc32(str(cell).encode()))
    is_single = cell.design == "one model"
    losses = [0] if is_single else [0, 0, cell.detectable_loss(random)]
    truths = cell.true_values(random, [0] if is_single else [0, losses[-1]])
    true = {name: truths[-1][name] - (0 if is_single else truths[0][name]) for name in cell.names}
    batches = np.array_split(range(trials), -(-trials * cell.rows * cell.ratio // BATCH))
    run = evaluated if is_single else compared
    found = pl.concat(
        table for batch in batches for table in run(cell, cell.draw(random, len(batch), losses))
    ).fill_nan(None)
    target, figures = pl.col("metric").replace_strict(true), {}
    for side in ("", "ref "):
        low, high = pl.col(f"{side}low"), pl.col(f"{side}high")
        figures[f"{side}coverage"] = ((low <= target + 1e-12) & (target - 1e-12 <= high)).mean()
        figures[f"{side}width"] = (high - low).median()
    rates = pl.selectors.boolean().fill_null(False).mean()
    summary = found.group_by("metric", maintain_order=True).agg(
        rates, **figures, trials=pl.len(), null=pl.col("low").is_null().mean()
    )
    about = {"cell": str(cell), "design": cell.design, "kind": cell.kind}
    return summary.select(*(pl.lit(text).alias(name) for name, text in about.items()), pl.all())


def bands(row: dict[str, Any]) -> Iterator[tuple[str, float, float]]:
    """Each figure, with the least and the most that is accepted. Heavy tails have no bands."""
    is_wide_auc = row["metric"] == "roc_auc" and row["design"] != "paired"
    is_tested = row["design"] != "one model"
    if row["kind"] == "thin":
        yield "coverage", 0.85, 1
        if is_tested:
            yield "false alarms", 0, 0.09
    if row["kind"] == "regular":
        yield "coverage", 0.925, 0.99 if is_wide_auc else 0.975
        yield "width", 0, 1.1 * row["ref width"]
        if is_tested:
            yield "false alarms", 0.01 if row["discrete"] or is_wide_auc else 0.035, 0.065
            yield "at 0.001", 0, 0.003
            yield "power", row["ref power"] - 0.03, 1


def misses(results: pl.DataFrame) -> pl.DataFrame:
    """The figures outside their bands. One is `clear` if two standard errors cannot explain it."""
    found = []
    for row in results.iter_rows(named=True):
        for figure, least, most in bands(row):
            value = row[figure] or 0
            limit = min(max(value, least), most)
            error = 0 if figure == "width" else np.sqrt(limit * (1 - limit) / row["trials"])
            if value != limit:
                about = row["cell"], row["kind"], row["metric"], figure
                is_clear = bool(abs(value - limit) > 2 * error)
                found.append((*about, value, limit, row[f"ref {figure}"], is_clear))
    schema = dict.fromkeys(("cell", "kind", "metric", "figure"), str)
    schema |= dict.fromkeys(("ours", "limit", "reference"), float) | {"clear": bool}
    return pl.DataFrame(found, schema, orient="row")


def worst(results: pl.DataFrame) -> pl.DataFrame:
    figures = {"figures": pl.len(), "coverage": pl.col("coverage").min()}
    figures["ref coverage"] = pl.col("ref coverage").min()
    figures["width / ref"] = (pl.col("width") / pl.col("ref width")).max()
    if "power" in results.columns:
        names = ("false alarms", "ref false alarms", "at 0.001", "ref at 0.001")
        figures |= {name: pl.col(name).max() for name in names}
        figures["power - ref"] = (pl.col("power") - pl.col("ref power")).min()
    design = pl.col("design").replace("arms in shared clusters", "arms")
    return results.group_by("kind", design).agg(**figures).sort("kind", "design")


def two_classes(prevalence: float, accuracy: float, alike: float = 0.64) -> Labels:
    return Labels((1 - prevalence, prevalence), accuracy, alike)


def grid() -> Iterator[Cell]:
    def cells(designs: str, world: World, metrics: str, size: Any, **more: Any) -> Iterator[Cell]:
        named = {"1": "one model", "p": "paired", "a": "arms", "s": "arms in shared clusters"}
        return (Cell(named[letter], world, metrics, size, **more) for letter in designs)

    even, uneven = Clusters(40, 6, 0.5), Clusters(50, 5, 0.5, uneven=True)
    few = Clusters(20, 10, 0.5, uneven=True)

    two = "accuracy recall precision f1 balanced_accuracy mcc kappa cost"
    common = two_classes(0.3, 0.8)
    for rows in (20, 100, 1000):
        yield from cells("1pa", common, two, rows)
    yield from cells("1pa", two_classes(0.05, 0.95), two, 1000)
    yield from cells("1pa", two_classes(0.02, 0.9), two, 200)
    yield from cells("1p", two_classes(0.5, 0.98), two, 200)
    yield from cells("p", two_classes(0.3, 0.8, 0.99), two, 1000)
    yield from cells("a", two_classes(0.5, 0.98), two, 200, ratio=10)
    yield from cells("a", common, two, 100, ratio=10)
    yield from cells("a", two_classes(0.1, 0.9), two, 50, ratio=20)
    yield from cells("1pa", two_classes(0.5, 0.9), two, 500, weights="class")
    for weights in ("mild", "skewed"):
        yield from cells("1pa", common, "accuracy precision f1 mcc", 150, weights=weights)
    yield from cells("1a", common, "accuracy f1", 1000, weights="skewed")
    for clusters in (even, uneven, few, Clusters(8, 20, 0.3)):
        yield from cells("1pa", common, "accuracy recall f1 mcc", clusters)
    yield from cells("1pa", two_classes(0.5, 0.98), "accuracy f1", even)
    yield from cells("s", common, "accuracy f1 mcc", Clusters(40, 9, 0.5))

    many = "f1_macro precision_macro f1_weighted balanced_accuracy mcc kappa kappa_quadratic"
    thin_averages = "f1_macro precision_macro f1_weighted balanced_accuracy"
    four, zipf = Labels((0.4, 0.3, 0.2, 0.1), 0.8), 1 / np.arange(1, 101)
    for rows in (50, 400):
        yield from cells("1pa", four, many, rows)
    yield from cells("a", four, many, 300, ratio=5)
    yield from cells("1p", four, "f1_macro kappa_quadratic", Clusters(40, 8, 0.5))
    yield from cells("1p", Labels(tuple(zipf / zipf.sum()), 0.8), "f1_macro mcc", 1000)

    yield from cells("a", Labels(tuple(zipf / zipf.sum()), 0.8), thin_averages, 100, ratio=10)
    yield from cells("1a", Labels((0.02,) * 50, 0.75), thin_averages, 100, ratio=10)

    tags, averages = Tags((0.5, 0.3, 0.25), 0.85), "f1_macro f1_micro f1_samples accuracy"
    yield from cells("1pa", tags, averages, 120)
    yield from cells("1p", tags, averages, 30)
    yield from cells("1", tags, averages, Clusters(40, 4, 0.5))

    ranks, scores = "roc_auc average_precision", "roc_auc average_precision log_loss brier"
    points = "recall_at_fpr_0.1 precision_at_recall_0.8 recall_at_precision_0.8"
    usual = Scores(0.3, 0.85)
    for rows in (30, 150):
        yield from cells("1pa", usual, scores, rows)
    yield from cells("1pa", Scores(0.05, 0.9), ranks, 150)
    yield from cells("1pa", Scores(0.5, 0.98), ranks, 100)
    for alike in (0.97, 0.995):
        yield from cells("p", Scores(0.2, 0.95, alike), scores, 250)
    yield from cells("1p", Scores(0.03, 0.95, 0.99), ranks, 1200)
    yield from cells("p", Scores(0.01, 0.95, 0.99), "roc_auc", 10_000)
    for spread in (0.33, 3):
        yield from cells("1p", Scores(0.2, 0.9, spread=spread), ranks, 200)
    yield from cells("a", Scores(0.3, 0.9, spread=3), "roc_auc", 100, ratio=5)
    yield from cells("a", Scores(0.3, 0.95), "roc_auc", 30, ratio=10)
    yield from cells("1pa", Scores(0.5, 0.85), scores, 150, weights="class")
    yield from cells("1p", Scores(0.1, 0.85), "average_precision", 800, weights="class")
    yield from cells("1pa", usual, "roc_auc brier", Clusters(30, 4, 0.5))
    yield from cells("1p", usual, ranks, Clusters(20, 5, 0.5, uneven=True))
    yield from cells("1pa", usual, points, 200)
    yield from cells("1p", usual, points, 40)

    classes = ClassScores((0.45, 0.3, 0.25), 1.5)
    class_scores = "roc_auc_macro roc_auc_ovo average_precision_macro log_loss top_2_accuracy"
    yield from cells("1p", classes, class_scores, 120)
    yield from cells("a", classes, "roc_auc_macro", 120)
    yield from cells("1p", classes, "roc_auc_macro", 30)

    amounts, normal = "mse rmse mae mean_error r2 wape", Amounts("normal")
    for rows in (15, 100):
        yield from cells("1pa", normal, amounts, rows)
    yield from cells("p", Amounts("normal", 0.99), amounts, 100)
    yield from cells("a", normal, amounts, 40, ratio=10)
    yield from cells("1pa", normal, "mse mae r2", 100, weights="mild")
    yield from cells("1pas", normal, "mae mse r2 wape", even)
    yield from cells("1p", normal, "mae mse", few)
    yield from cells("1pa", Amounts("lognormal"), "mae mse", 200)
    yield from cells("p", Amounts("outliers"), "mse", 500)

    for units in (10, 50):
        yield from cells("1p", common, "accuracy", Clusters(units, 5, 0.3), per=True)
        for alike in (0.64, 0.99):
            rankers, queries = Scores(0.3, 0.85, alike), Clusters(units, 8, 0.1)
            designs = "1p" if alike == 0.64 else "p"
            yield from cells(designs, rankers, "ndcg reciprocal_rank", queries, per=True)


def print_tables_as_markdown() -> None:
    pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=250)
    pl.Config(fmt_str_lengths=120, float_precision=4, tbl_hide_column_data_types=True)
    pl.Config(tbl_hide_dataframe_shape=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--match", default="", help="a regular expression for the cells' names")
    parser.add_argument("--output", help="a CSV file for the figures of every cell")
    args = parser.parse_args()
    found = []
    for cell in grid():
        if re.search(args.match, f"{cell}: {cell.metrics}"):
            start = time.process_time()
            found.append(simulate(cell, args.trials))
            print(f"{time.process_time() - start:5.1f} s  {cell}", file=sys.stderr)
    if not found:
        parser.error("no cell has such a name")
    results = pl.concat(found, how="diagonal")
    if args.output:
        results.write_csv(args.output)
    print_tables_as_markdown()
    errors = (f"{np.sqrt(p * (1 - p) / args.trials):.2%} at {p:.1%}" for p in (0.001, 0.05, 0.5))
    print(f"{len(found)} cells of {args.trials} trials. Standard errors: {', '.join(errors)}.")
    print("\nOutside the bands:", misses(results), "\nThe worst:", worst(results), sep="\n")


if __name__ == "__main__":
    main()
