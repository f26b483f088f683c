"""Seeded simulations: do intervals cover, and do tests keep their level?

Each trial is one group of a table, so thousands of trials are one call.
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import polars_metrics as pm

SEPARATION = 1.5
FAMILIES = {
    "two classes": (
        {"truth": "y", "predicted": "p", "score": "s"},
        "accuracy precision recall specificity f1 fbeta_2 balanced_accuracy mcc kappa "
        "roc_auc log_loss brier",
    ),
    "three classes": (
        {"truth": "topic", "predicted": "guess"},
        "precision_macro recall_macro f1_macro f1_weighted balanced_accuracy mcc kappa",
    ),
    "regression": ({"truth": "amount", "predicted": "estimate"}, "mse rmse mae"),
}


@dataclass(frozen=True)
class World:
    """`rare` makes 10% of rows positive, gives the third class 10%, and makes errors Laplace."""

    rare: bool
    weighted: bool = False

    def truth(self, random: np.random.Generator, rows: int) -> dict[str, np.ndarray]:
        return {
            "y": random.random(rows) < (0.1 if self.rare else 0.5),
            "topic": random.choice(3, rows, p=[0.6, 0.3, 0.1] if self.rare else None),
            "amount": random.normal(size=rows),
            "w": random.uniform(0.2, 2, rows),
            # What makes an example hard for every model.
            "difficulty": random.normal(size=rows),
        }

    def predictions(
        self, random: np.random.Generator, truth: dict[str, np.ndarray]
    ) -> pl.DataFrame:
        rows = len(truth["y"])
        noise = 0.8 * truth["difficulty"] + 0.6 * random.normal(size=rows)
        evidence = SEPARATION * (noise + SEPARATION * (truth["y"] - 0.5))
        error = random.laplace(size=rows) if self.rare else noise
        wrong = (truth["topic"] + random.integers(1, 3, rows)) % 3
        made = {
            "p": evidence > 0,
            "s": 1 / (1 + np.exp(-evidence) * (9 if self.rare else 1)),
            "guess": np.where(noise < 0.8, truth["topic"], wrong),
            "estimate": truth["amount"] + error,
        }
        return pl.DataFrame(truth | made)

    def sample(
        self, seed: int, trials: int, size: int, models: int = 1, paired: bool = True
    ) -> pl.DataFrame:
        random, rows = np.random.default_rng(seed), trials * size
        truth = self.truth(random, rows)
        frames = [
            self.predictions(random, truth if paired else self.truth(random, rows)).with_columns(
                model=model, id=pl.int_range(rows), trial=pl.int_range(rows) // size
            )
            for model in range(models)
        ]
        return pl.concat(frames)

    def options(self, family: str) -> dict[str, object]:
        columns, metrics = FAMILIES[family]
        return {**columns, "metrics": metrics.split(), "weight": "w" if self.weighted else None}


@cache
def true_values(rare: bool, rows: int) -> dict[str, dict[str, float]]:
    world = World(rare)
    population = world.sample(0, 1, rows)
    return {f: pm.evaluate(population, **world.options(f)).row(0, named=True) for f in FAMILIES}


def coverage(world: World, size: int, trials: int, population: int) -> dict[tuple[str, str], float]:
    """The share of 95% intervals that hold the true value."""
    frame, shares = world.sample(1, trials, size), {}
    for family, truth in true_values(world.rare, population).items():
        result = pm.evaluate(frame, by="trial", interval=0.95, **world.options(family))
        for name in FAMILIES[family][1].split():
            covers = pl.lit(truth[name]).is_between(f"{name}_low", f"{name}_high")
            shares[family, name] = result.select(covers.mean()).item()
    return shares


def false_alarms(
    world: World, size: int, trials: int, paired: bool
) -> dict[tuple[str, str], float]:
    """The share of comparisons of two equally good models with a p-value under 0.05."""
    frame, shares = world.sample(2, trials, size, 2, paired), {}
    for family in FAMILIES:
        result = pm.compare(
            frame,
            model="model",
            baseline=0,
            on="id" if paired else None,
            by="trial",
            **world.options(family),
        )
        rejected = result.group_by("metric", maintain_order=True).agg(
            (pl.col("p_value") < 0.05).mean()
        )
        shares |= {(family, name): share for name, share in rejected.iter_rows()}
    return shares


def slice_search(
    seed: int, metric: str, *, planted: bool, rare: bool, rows: int = 5000
) -> pl.DataFrame:
    """The first slice of four features with five values. `a = 1 & b = 2` may be made bad."""
    random = np.random.default_rng([seed, 1])
    frame = (
        World(rare)
        .sample(seed, 1, rows)
        .with_columns(**{f: random.integers(0, 5, rows) for f in "abcd"})
    )
    if planted:
        spoilt = (pl.col("a") == 1) & (pl.col("b") == 2) & pl.Series(random.random(rows) < 0.6)
        frame = frame.with_columns(
            p=pl.when(spoilt).then(~pl.col("y")).otherwise("p"),
            guess=pl.when(spoilt).then((pl.col("topic") + 1) % 3).otherwise("guess"),
        )
    columns = ("topic", "guess") if metric.endswith("macro") else ("y", "p")
    return pm.worst_slices(frame, *columns, features=list("abcd"), metric=metric, top=1)


def slice_rates(metric: str, runs: int, rare: bool = False) -> tuple[float, float]:
    """How often a planted slice comes first, and how often noise gives a significant one."""
    found = [
        slice_search(seed, metric, planted=True, rare=rare)["slice"][0] for seed in range(runs)
    ]
    noise = [
        slice_search(seed, metric, planted=False, rare=rare)["p_adjusted"][0]
        for seed in range(runs)
    ]
    return found.count("a = 1 & b = 2") / runs, float(np.mean(np.array(noise) < 0.05))


def print_table(title: str, columns: dict[str, dict[tuple[str, str], float]]) -> None:
    print(
        f"\n{title}\n\n| task | metric | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}"
    )
    for key in next(iter(columns.values())):
        shares = " | ".join(f"{column[key]:.1%}" for column in columns.values())
        print(f"| {key[0]} | `{key[1]}` | {shares} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="at n=200; 40% as many at 5,000")
    parser.add_argument("--runs", type=int, default=200, help="searches for slices")
    args = parser.parse_args()
    trials = {200: args.trials, 5000: args.trials * 2 // 5}
    settings = {
        f"n={size:,}, {'rare' if rare else 'balanced'}": (World(rare), size, trials[size])
        for size in trials
        for rare in (False, True)
    } | {"n=200, rare, weighted": (World(True, True), 200, trials[200])}
    print_table(
        "Coverage", {name: coverage(*setting, 10_000_000) for name, setting in settings.items()}
    )
    for paired in (True, False):
        rates = {name: false_alarms(*setting, paired) for name, setting in settings.items()}
        print_table(f"False alarms, {'paired' if paired else 'independent'}", rates)
    print("\n| metric | data | planted slice first | significant on noise |\n|---|---|--:|--:|")
    for metric in ("recall", "accuracy", "f1", "f1_macro"):
        for rare in (False, True):
            found, noise = slice_rates(metric, args.runs, rare)
            print(
                f"| `{metric}` | {'rare' if rare else 'balanced'} | {found:.1%} | {noise:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
