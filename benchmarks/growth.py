"""How our own cost grows: with rows, groups and declared classes, and at import."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import polars_metrics as pm
from harness import Data, Race

ENUM = pl.Enum([str(label) for label in range(1000)])
MANY_CLASSES = {
    "matrix": pm.confusion_matrix("y", "p"),
    "class report": pm.class_report("y", "p"),
    "macro F1": pm.f1("y", "p", average="macro"),
}


def thousand_classes(rows: int, groups: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    random = np.random.default_rng(0)
    truth = random.integers(0, 1000, rows)
    guess = np.where(random.random(rows) < 0.7, truth, random.integers(0, 1000, rows))
    frame = pl.DataFrame({"g": random.integers(0, groups, rows), "y": truth, "p": guess})
    return frame, frame.with_columns(pl.col("y", "p").cast(pl.String).cast(ENUM))


def same_as_integers(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
    def flat(frame: pl.DataFrame) -> np.ndarray:
        frame, name = frame.sort("g"), frame.columns[1]
        if frame[name].dtype == pl.List:
            frame = frame.explode(name).unnest(name)
        return frame.select(pl.all().to_physical().cast(pl.Float64)).to_numpy()

    np.testing.assert_allclose(flat(ours), flat(theirs))


def races(data: Data) -> Iterator[Race]:
    integers, enums = thousand_classes(data.rows // 10, data.groups)
    for name, expr in MANY_CLASSES.items():
        yield Race(
            f"1,000-class Enum, {len(enums):,} rows: {name}",
            enums.lazy().group_by("g").agg(expr).collect,
            {"integer labels": integers.lazy().group_by("g").agg(expr).collect},
            same_as_integers,
            {"integer labels": 3},
        )

    tenth = data.frame.head(data.rows // 10)
    tenfold = pl.concat([tenth] * 10, rechunk=True)
    for name, (y, p, metric) in {
        "two classes": ("y_int", "p_int", "f1"),
        "10 classes": ("topic_int", "guess_int", "f1_macro"),
    }.items():

        def run(frame: pl.DataFrame, y: str = y, p: str = p, metric: str = metric) -> pl.DataFrame:
            return pm.evaluate(frame, y, p, by="g", metrics=[metric]).select("g", metric)

        yield Race(
            f"`evaluate`, {name}",
            lambda run=run: run(tenfold),
            {"a tenth of the rows": lambda run=run: run(tenth)},
            targets={"a tenth of the rows": 12},
        )

    many = Data(data.rows, data.rows // 10).frame
    macro = pm.f1("topic_int", "guess_int", average="macro")
    yield Race(
        f"macro F1 expression, with {data.rows // 10:,} groups instead",
        many.lazy().group_by("g").agg(macro).collect,
        {
            "the verb": lambda: pm.evaluate(
                many, "topic_int", "guess_int", by="g", metrics=["f1_macro"]
            )
        },
        targets={"the verb": 3},
    )


def in_new_process(code: str) -> list[float]:
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    return [float(word) for word in output.split()]


def print_footprint() -> None:
    compileall.compile_dir(Path(pm.__file__).parent, quiet=1)  # As pip does, unless editable.
    timing = (
        "from time import perf_counter as t; a = t(); import polars; b = t();"
        "import polars_metrics; print(b - a, t() - b)"
    )
    polars, ours = map(min, zip(*(in_new_process(timing) for _ in range(7)), strict=True))
    print(f"\nImport: {ours * 1000:.0f} ms, or {ours / polars:.2f} of Polars' own (target: 0.5).")
    (peak,) = in_new_process(
        "import growth, memory; frame = growth.thousand_classes(1_000_000, 1000)[1]\n"
        "for e in growth.MANY_CLASSES.values(): frame.lazy().group_by('g').agg(e).collect()\n"
        "print(memory.peak_megabytes())"
    )
    print(f"1,000-class Enum, 1M rows: the process peaks at {peak:,.0f} MB (target: 1,000 MB).")
