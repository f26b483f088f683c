"""Writes docs/metrics.md from the registry. A test fails when the page is out of date."""

import math
from pathlib import Path

import polars_metrics as pm
from polars_metrics._formulas.registry import METRICS, SCORE_KINDS, Metric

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
    "Two classes": (("binary",), "n is tp + fp + fn + tn."),
    "Whole matrix": (
        ("agreement", "matrix", "label sets"),
        "Σ sums over the classes, each against the rest.",
    ),
    "Scores": (SCORE_KINDS, "See [scores](scores.md) for many classes, bins and `best_threshold`."),
    "Regression": (("regression",), "The error is predicted minus truth."),
}


def row(metric: Metric) -> str:
    name = metric.name + (
        f"({', '.join(p.name + '=' for p in metric.parameters)})" * bool(metric.parameters)
    )
    low, high = (("-∞" if x < 0 else "∞") if math.isinf(x) else f"{x:g}" for x in metric.range)
    better = {True: "higher", False: "lower", None: "neither"}[metric.higher_is_better]
    meaning = getattr(pm, metric.name).__doc__.splitlines()[0]
    cells = [
        f"`{name}`",
        meaning,
        f"`{metric.definition}`",
        f"{low} to {high}",
        better,
        metric.undefined,
    ]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    lines = [INTRO]
    for title, (kinds, text) in SECTIONS.items():
        lines += [
            f"## {title}\n\n{text}\n",
            "| metric | meaning | formula | range | better | null when |",
        ]
        lines += ["|---" * 6 + "|", *(row(m) for m in METRICS.values() if m.kind in kinds), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    TARGET.write_text(page(), encoding="utf-8")
