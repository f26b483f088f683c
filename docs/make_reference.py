"""Writes docs/metrics.md from the registry. A test fails when the page is out of date."""

import math
from pathlib import Path

import polars_metrics as pm
from polars_metrics._families.metric import Metric
from polars_metrics._metrics import ratings
from polars_metrics._metrics.catalogue import METRICS

TARGET = Path(__file__).with_name("metrics.md")
INTRO = """# Metric reference

<!-- Made from the registry by docs/make_reference.py. -->

Each name is a function, `pm.recall("y", "p")`, a method, `pl.col("y").metrics.recall("p")`, and
a name for `metrics=`. `help(pm.recall)` lists its options, which the [API](api.md) explains.
Every metric is null over no rows. With `weight=`, counts and means are weighted.
"""
SECTIONS = {
    "One class against the rest": (
        ("class",),
        "These take `average=`. tp, fp, fn and tn count true and false positives and negatives.",
    ),
    "Two classes": (("two classes",), "n is tp + fp + fn + tn."),
    "Whole matrix": (
        ("agreement", "matrix", "row"),
        "Σ sums over the classes, each against the rest.",
    ),
    "Scores": (("scores",), "See [scores](scores.md) for many classes, bins and `best_threshold`."),
    "Regression": (("amounts",), "The error is predicted minus truth."),
    "Ratings and attempts": (("ratings",), "`pass_at` and `spearman` take no weights."),
}


def section(metric: Metric) -> str:
    if metric.stem in ratings.__all__:
        return "ratings"
    return "scores" if metric.family.reads_scores else getattr(metric, "of", "amounts")


def row(metric: Metric) -> str:
    name = metric.stem
    if metric.parameters:
        name += f"({', '.join(parameter + '=' for parameter in metric.parameters)})"
    low, high = (("-∞" if x < 0 else "∞") if math.isinf(x) else f"{x:g}" for x in metric.range)
    better = metric.better or "neither"
    meaning = getattr(pm, metric.stem).__doc__.splitlines()[0]
    cells = [
        f"`{name}`",
        meaning,
        f"`{metric.definition}`",
        f"{low} to {high}",
        better,
        "" if metric.undefined == Metric.undefined else metric.undefined,
    ]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    lines = [INTRO]
    for title, (kinds, text) in SECTIONS.items():
        lines += [
            f"## {title}\n\n{text}\n",
            "| metric | meaning | formula | range | better | null when |",
        ]
        lines += ["|---" * 6 + "|", *(row(m) for m in METRICS.values() if section(m) in kinds), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    TARGET.write_text(page(), encoding="utf-8")
