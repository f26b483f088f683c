"""A table of predictions with every awkward kind of value, and calls that read it."""

from datetime import date

import numpy as np
import polars as pl

import polars_metrics as pm

ODD = 'a.b `c` "d" *'


def make_rows(size=600):
    random = np.random.default_rng(0)
    score = random.integers(0, 21, size) / 20
    topic = random.choice(["cat", "Cat", "dog's", ""], size)
    rows = pl.DataFrame(
        {
            "g": random.choice(["a", "b", "NA"], size),
            "m": random.choice(["old", "new"], size),
            ODD: random.integers(0, 3, size),
            "y": random.random(size) < score,
            "s": score,
            "cut": random.choice([0.3, 0.5], size),
            "rank": random.integers(-5, 5, size),
            "topic": topic,
            "guess": np.where(random.random(size) < 0.7, topic, random.permutation(topic)),
            "w": random.integers(0, 8, size) / 3,
        }
    )
    rows = rows.with_columns(
        pl.when(pl.Series(random.random(size) > 0.05)).then(name)
        for name in ("g", "y", "s", "cut", "guess", "w")
    )
    return rows.with_columns(
        p=pl.col("s") > 0.6,
        s32=pl.col("s").cast(pl.Float32),
        y_float=pl.col("y").cast(pl.Float64),
        y_decimal=pl.col("y").cast(pl.Int32).cast(pl.Decimal(5, 2)),
        day=pl.date(2026, 2, 20) + pl.duration(days=(pl.row_index() % 9) ** 2 // 4),
        y_text=pl.col("y").cast(pl.String),
    )


COUNTING_CALLS = {
    "two classes": lambda f, **more: pm.evaluate(f, "y", "p", by=["g", ODD], **more),
    "no keys": lambda f, **more: pm.evaluate(f, "y_float", "y_decimal", **more),
    "a key is an input": lambda f, **more: pm.evaluate(
        f, "y", "p", by=pl.col("y").alias("kind"), **more
    ),
    "weights": lambda f, **more: pm.evaluate(
        f, "topic", "guess", by="g", weight="w", interval=0.95, **more
    ),
    "a Float32 threshold": lambda f, **more: pm.evaluate(
        f, "y", "s32", threshold=0.7, by="g", **more
    ),
    "an integer threshold": lambda f, **more: pm.tally(f, "y", "rank", threshold=0.5, **more),
    "a threshold column": lambda f, **more: pm.evaluate(
        f, "y_text", "s", threshold="cut", positive="true", **more
    ),
    "bins": lambda f, **more: pm.evaluate(
        f, "y", "p", score="s", bins=10, by="g", weight="w", **more
    ),
    "bins and a threshold": lambda f, **more: pm.evaluate(
        f, "y", "s", threshold=0.35, bins=8, by="g", **more
    ),
    "a tally": lambda f, **more: pm.tally(
        f, "y", "p", score="s32", bins=20, by=ODD, weight="w", **more
    ),
    "a curve": lambda f, **more: pm.curve(f, "y", "s", bins=100, by="m", **more),
    "a window": lambda f, **more: pm.evaluate(
        f, "y", "p", by=["g", "day"], window={"day": "3d"}, totals="g", interval=0.95, **more
    ),
    "drift of scores": lambda f, **more: pm.drift(
        f, "s32", period="day", baseline=date(2026, 2, 20), by="g", **more
    ),
    "drift of labels": lambda f, **more: pm.drift(f, "guess", period="g", baseline="a", **more),
    "several thresholds": lambda f, **more: pm.evaluate(
        f, "y", "s32", threshold=[0.35, 0.7], by="g", metrics=["f1", "brier"], **more
    ),
    "a column of prices": lambda f, **more: pm.evaluate(
        f, "y", "p", by="g", metrics=["cost", "recall"], fp_cost=2, fn_cost="w", **more
    ),
    "prices at several thresholds": lambda f, **more: pm.evaluate(
        f, "y", "s32", threshold=[0.35, 0.7], metrics=["cost"], fp_cost="w", fn_cost=1, **more
    ),
    "ratings": lambda f, **more: pm.evaluate(
        f, "rank", "s", by="g", weight="w", metrics=["mean", "pearson"], interval=0.95, **more
    ),
    "attempts": lambda f, **more: pm.evaluate(
        f, predicted="y", by="g", metrics=["pass_at_3"], **more
    ),
    "a matrix": lambda f, **more: pm.confusion(
        f, "topic", "guess", by="g", normalize="truth", **more
    ),
    "classes": lambda f, **more: pm.per_class(
        f, "topic", "guess", labels=["dog's", "bird"], weight="w", **more
    ),
    "an A/B test": lambda f, **more: pm.compare(
        f, "y", "p", model="m", baseline="old", metrics=["f1"], **more
    ),
    "each class of an A/B test": lambda f, **more: pm.compare(
        f, "topic", "guess", model="m", baseline="old", by="g", breakdown="class", **more
    ),
    "each confusion of two columns": lambda f, **more: pm.compare(
        f, "topic", ["guess", "m"], baseline="m", weight="w", breakdown="confusion", **more
    ),
    "metrics of each class": lambda f, **more: pm.per_class(
        f, "topic", "guess", by="g", metrics=["jaccard", "fbeta_2"], interval=0.95, **more
    ),
    "sums": lambda f, **more: pm.evaluate(
        f,
        "cut",
        "s",
        by="g",
        weight="w",
        metrics=["r2", "mae", "max_error", "smape", "rmsle"],
        **more,
    ),
    "every family": lambda f, **more: pm.evaluate(
        f,
        "y_text",
        "s32",
        threshold=0.5,
        positive="true",
        bins="logit",
        metrics=["f1", "roc_auc", "log_loss", "brier", "calibration_error"],
        **more,
    ),
    "a tally of sums": lambda f, **more: pm.tally(
        f, "y", "s", by="g", metrics=["r2", "log_loss", "mape"], **more
    ),
    "calibration": lambda f, **more: pm.calibration(f, "y", "s", by="m", weight="w", **more),
    "slices of a loss": lambda f, **more: pm.worst_slices(
        f, "cut", "s", features=["g"], metric="mae", **more
    ),
    "slices": lambda f, **more: pm.worst_slices(
        f, "y", "p", features=["g", ODD], min_rows=5, **more
    ),
}
