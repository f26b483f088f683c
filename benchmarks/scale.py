"""Time and peak memory past the size of memory. Each case runs in a process of its own.

The data is one Parquet file of 10M rows, linked into a folder as often as a case needs. So every
count must be that multiple of the file's own, which is how each answer is checked.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

import polars_metrics as pm
from memory import peak_megabytes

FILE_ROWS = 10_000_000
Case = Callable[[Path], pl.DataFrame]
TWO = ["accuracy", "precision", "recall", "specificity", "fpr", "f1"]


def verb(folder: Path, *columns: str, by: str | None = "g", **options: object) -> pl.DataFrame:
    return pm.evaluate(pl.scan_parquet(folder), *columns, by=by, **options).collect()


def two_classes(folder: Path) -> pl.DataFrame:
    return verb(folder, "y_bool", "p_bool")


def expressions(folder: Path) -> pl.DataFrame:
    metrics = [getattr(pm, name)("y_bool", "p_bool") for name in TWO]
    return pl.scan_parquet(folder).group_by("g").agg(metrics).sort("g").collect()


def duckdb_count(folder: Path) -> pl.DataFrame:
    import duckdb

    cells = "g, y_bool AS truth, p_bool AS predicted, count(*) AS count"
    return duckdb.read_parquet(f"{folder}/*").aggregate(cells).pl()


def ten_classes(folder: Path) -> pl.DataFrame:
    return verb(folder, "topic_text", "guess_text")


def binned(folder: Path) -> pl.DataFrame:
    return verb(folder, "y_bool", "p_bool", score="score", bins=1024)


def the_query(folder: Path, y: str, p: str, **options: object) -> pl.DataFrame:
    listed = {"labels": options.pop("labels")} if "labels" in options else {}
    ratios = (metric(y, p, **options) for metric in (pm.precision, pm.recall, pm.f1))
    result = pl.scan_parquet(folder).group_by("g").agg(pm.confusion_matrix(y, p, **listed), *ratios)
    counted = pl.col("confusion_matrix").list.agg(pl.element().struct["count"].sum())
    return result.with_columns(n=counted).drop("confusion_matrix").sort("g").collect()


def every_family(folder: Path) -> pl.DataFrame:
    """On a join, and with the lazy result filtered."""
    rows = pl.scan_parquet(folder).join(pl.LazyFrame({"g": range(1000)}), on="g")
    names = ["f1", "roc_auc", "brier", "mae", "calibration_error"]
    result = pm.evaluate(rows, "y_int", "score", threshold=0.5, bins="logit", by="g", metrics=names)
    return result.filter(pl.col("n") > 0).collect()


def reader(folder: Path) -> pl.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    files, columns = sorted(folder.iterdir()), ["g", "y_int", "p_int"]
    batches = (b for file in files for b in pq.ParquetFile(file).iter_batches(columns=columns))
    schema = pa.schema([(name, pa.int64()) for name in columns])
    return pm.evaluate(pa.RecordBatchReader.from_batches(schema, batches), *columns[1:], by="g")


def dataset(folder: Path) -> pl.DataFrame:
    import pyarrow.dataset as ds

    return pm.evaluate(ds.dataset(folder), "y_int", "p_int", by="g")


def one_group(folder: Path) -> pl.DataFrame:
    """Nearly every row is in one cell, so that cell's count passes 2**32 too."""
    y, p = pl.col("g") < 1, pl.col("g") < 2
    rows = pl.scan_parquet(folder).with_columns(one=pl.col("g") >= 0)
    report = rows.group_by("one").agg(pm.binary_report(y, p)).unnest("binary_report").collect()
    for labels in ((y, p), (y.cast(pl.Int8), p.cast(pl.Int8))):
        assert_frame_equal(pm.evaluate(rows, *labels, by="one").collect(), report)
    return report


def many_groups(folder: Path, groups: int) -> pl.DataFrame:
    return verb(folder, "y_bool", "p_bool", by=pl.col("id") % groups)


def many_classes(folder: Path, classes: int) -> pl.DataFrame:
    truth = pl.col("id") % classes
    guess = pl.when("y_bool").then((truth + pl.col("topic_int")) % classes).otherwise(truth)
    return verb(folder, truth, guess, by=None, average="macro")


CASES: list[tuple[str, Case, int]] = [
    ("DuckDB's bare count, two classes", duckdb_count, 100),
    ("`evaluate`, two classes", two_classes, 100),
    ("six expressions, two classes", expressions, 100),
    ("the query, 0/1 integers", partial(the_query, y="y_int", p="p_int"), 10),
    (
        "the query, with `labels=[0, 1]`",
        partial(the_query, y="y_int", p="p_int", labels=[0, 1]),
        10,
    ),
    (
        "the query, 10 text classes",
        partial(the_query, y="topic_text", p="guess_text", average="macro"),
        10,
    ),
    ("`evaluate` of labels, bins and losses, on a join", every_family, 10),
    ("`evaluate`, 10 text classes", ten_classes, 10),
    ("`evaluate`, 10 text classes", ten_classes, 100),
    ("`evaluate`, labels and 1,024 bins", binned, 10),
    ("`evaluate`, labels and 1,024 bins", binned, 30),
    ("a RecordBatchReader", reader, 10),
    ("a pyarrow Dataset", dataset, 10),
    ("a pyarrow Dataset", dataset, 100),
    ("one group: an expression and two verbs", one_group, 440),
    ("100,000 groups", partial(many_groups, groups=100_000), 10),
    ("1,000,000 groups", partial(many_groups, groups=1_000_000), 10),
    ("one group of 10,000 classes", partial(many_classes, classes=10_000), 10),
    ("one group of 100,000 classes", partial(many_classes, classes=100_000), 10),
]


def make_file(path: Path) -> None:
    from harness import Data

    frame = Data(FILE_ROWS, 1000).frame.drop("amount", "estimate", "y_text", "p_text")
    frame.with_columns(id=pl.int_range(FILE_ROWS).shuffle(0)).write_parquet(path)


def linked(file: Path, copies: int) -> Path:
    folder = file.with_name(f"{copies} copies")
    if not folder.exists():
        folder.mkdir()
        for copy in range(copies):
            os.link(file, folder / f"{copy}.parquet")
    return folder


def measure(case: Case, folder: Path) -> tuple[pl.DataFrame, float, float]:
    start = time.perf_counter()
    result = case(folder)
    return result, time.perf_counter() - start, peak_megabytes()


def in_new_process(function: Callable[..., object], *args: object) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="run only the work whose name has this text")
    parser.add_argument("--repeats", type=int, default=3, help="of the cases that race DuckDB")
    args = parser.parse_args()
    print("| work | rows | time | peak memory |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "rows.parquet")
        in_new_process(make_file, file)
        for name, case, copies in CASES:
            if args.match not in name:
                continue
            repeats = args.repeats if name.endswith("two classes") else 1
            runs = [in_new_process(measure, case, linked(file, copies)) for _ in range(repeats)]
            result, seconds, peak = min(runs, key=lambda run: run[1])
            if case is duckdb_count:
                result, case = pm.evaluate(result, by="g"), two_classes
            counts = pl.selectors.by_name(
                "n", "n_scored", "tp", "fp", "fn", "tn", require_all=False
            )
            expected = case(linked(file, 1)).with_columns(counts * copies)
            assert_frame_equal(result, expected, rel_tol=1e-9, abs_tol=0)
            peak = max(run[2] for run in runs)
            rows = copies * FILE_ROWS // 10**6
            print(f"| {name} | {rows:,}M | {seconds:.1f} s | {peak:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
