"""No context makes an expression's memory grow with the square of a group's rows.

Run as a script, this file evaluates the whole catalogue in one context.
"""

import inspect
import os
import subprocess
import sys
import threading
import time

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._metrics import FUNCTIONS

resource = pytest.importorskip("resource")

ROWS = 20_000
MOST_BYTES = 400 * 2**20
"""Python and Polars take a third of this. A byte for each pair of rows would take all of it."""
REQUIRED = {"beta": 2, "fp_cost": 1, "fn_cost": 2, "k": 2, "quantile": 0.9, "power": 1}
REQUIRED |= {"fpr": 0.1, "precision": 0.5, "recall": 0.5, "n_features": 1}
CONTEXTS = {
    "over": lambda rows, e: rows.with_columns(e.over("g")),
    "with_columns": lambda rows, e: rows.with_columns(e),
    "filter": lambda rows, e: rows.filter(e < pl.col("s")),
    "having": lambda rows, e: rows.group_by("g").having(e > 0).agg(pl.len()),
    "sort": lambda rows, e: rows.sort(pl.col("s") - e, e.over("g")),
    "rolling": lambda rows, e: rows.rolling("tick", period="2i").agg(e),
    "group_by_dynamic": lambda rows, e: rows.group_by_dynamic("tick", every=f"{ROWS}i").agg(e),
}


def catalogue():
    """Every function, and then every other way in which one gathers its rows."""
    class_scores = pl.struct(pl.col("s").alias("0"), (1 - pl.col("s")).alias("1"))
    for name, function in FUNCTIONS.items():
        parameters = inspect.signature(function).parameters
        given = {n: v for n, v in REQUIRED.items() if n in parameters}
        if name == "top_k_accuracy":
            yield function("y", class_scores, **given)
        elif name == "hamming_loss":
            yield function(pl.list("a"), pl.list("b"), labels=range(10))
        elif name == "mean":
            yield function("s")
        elif name == "pass_at":
            yield function("y", "p", **given)
        elif "score" in parameters:
            yield function("y", "s", **given)
        elif "positive" in parameters:
            yield function("y", "p", **given)
        else:
            yield function("s", pl.col("a") + 1, **given)
    for labels in (("a", "b"), (pl.col("a").cast(str), pl.col("b").cast(str))):
        yield from (f(*labels) for f in (pm.mcc, pm.confusion_matrix, pm.class_report))
        yield pm.f1(*labels, average="macro", weight="s")
    yield pm.f1(pl.list("a"), pl.list("b"), average="macro")
    yield pm.roc_auc("y", class_scores, average="macro")
    yield pm.roc_auc("y", "s", weight="a")
    yield pm.median_absolute_error("s", "a", weight="b")
    yield pm.calibration_error("y", "s", bins=100)
    yield pm.recall("y", "s", threshold=pm.roc_auc("y", "s"))


def stop_above_the_cap():
    """A quadratic query is stopped before it takes the machine's memory."""
    unit = 1 if sys.platform == "darwin" else 1024
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit < MOST_BYTES:
        time.sleep(0.005)
    os._exit(1)


def run_catalogue(context):
    tick = pl.int_range(ROWS)
    classes = {"g": 2, "y": 2, "p": 2, "a": 10, "b": 10}
    drawn = {name: tick.hash(seed) % n for seed, (name, n) in enumerate(classes.items())}
    rows = pl.select(tick=tick, s=(tick.shuffle(0) + 1) / (ROWS + 1), **drawn)
    threading.Thread(target=stop_above_the_cap, daemon=True).start()
    for expr in catalogue():
        print(expr.meta.output_name(), flush=True)
        number = (
            expr.is_null().cast(pl.Float64) if rows.select(expr).dtypes[0].is_nested() else expr
        )
        CONTEXTS[context](rows, number)
        CONTEXTS[context](rows.lazy(), number).collect()


@pytest.mark.large
@pytest.mark.parametrize(
    "context",
    [
        name if name in ("over", "with_columns") else pytest.param(name, marks=pytest.mark.slow)
        for name in CONTEXTS
    ],
)
def test_peak_memory(context):
    # Through a shell, since a direct child would inherit the peak memory of this process.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, context]
    environment = os.environ | {"POLARS_MAX_THREADS": "2"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, (done.stdout.split()[-1:], done.stderr)


if __name__ == "__main__":
    run_catalogue(sys.argv[1])
