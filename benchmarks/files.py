"""Times the command line on files, as a whole process, beside DuckDB's count of the same cells.

A child's peak memory on Linux is at least its parent's. So this process imports neither Polars
nor DuckDB, and another process writes the files.
"""

import argparse
import compileall
import csv
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

FLAGS = "--truth y --predicted p --by region --by shop --metric tp,fp,fn,tn --format csv"
CELLS = {("1", "1"): "tp", ("0", "1"): "fp", ("1", "0"): "fn", ("0", "0"): "tn"}
DUCKDB = """
import csv, sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
query = f"SELECT region, shop, y, p, count(*) FROM '{sys.argv[1]}' GROUP BY ALL"
csv.writer(sys.stdout).writerows(duckdb.sql(query).fetchall())
"""
WHOLE, TENTH = "CSV", "CSV, a tenth of the rows"


@dataclass
class Case:
    work: str
    rows: int
    ending: str
    files: int = 1
    has_ids: bool = False
    """Whether an unused column makes every line differ."""


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


def write_files(case: Case, folder: Path) -> None:
    """Write 0/1 labels and two text keys, which make 1,000 groups, in random order."""
    import polars as pl

    def draw(seed: int, choices: int) -> pl.Expr:
        return pl.int_range(case.rows).hash(seed) % choices

    truth = draw(0, 10) < 3
    frame = pl.select(
        region=pl.format("region {}", draw(1, 20)),
        shop=pl.format("shop {}", draw(2, 50)),
        y=truth.cast(pl.Int64),
        p=(truth ^ (draw(3, 10) < 2)).cast(pl.Int64),
    )
    if case.has_ids:
        frame = frame.with_row_index("id")
    write = {
        "csv": pl.DataFrame.write_csv,
        "parquet": pl.DataFrame.write_parquet,
        "jsonl": pl.DataFrame.write_ndjson,
    }[case.ending]
    # The folder gets its name last, so that an interrupted run leaves nothing to reuse.
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    for part in range(case.files):
        start, end = (place * case.rows // case.files for place in (part, part + 1))
        write(frame[start:end], unfinished / f"part-{part:04}.{case.ending}")
    unfinished.rename(folder)


def files_for(case: Case, root: Path) -> str:
    folder = (
        root / f"{case.ending}-{case.rows}-rows-{case.files}-files{'-ids' if case.has_ids else ''}"
    )
    if not folder.exists():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_files, (case, folder))
    return str(folder / f"{'*' if case.files > 1 else 'part-0000'}.{case.ending}")


def measure(*arguments: str) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Run(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output)


def check_agreement(ours: Run, theirs: Run) -> None:
    expected = defaultdict(Counter)
    for region, shop, truth, predicted, count in csv.reader(theirs.output.splitlines()):
        expected[region, shop][CELLS[truth, predicted]] = int(count)
    found = {
        (row["region"], row["shop"]): Counter({cell: float(row[cell]) for cell in CELLS.values()})
        for row in csv.DictReader(ours.output.splitlines())
    }
    assert found == expected, "the counts differ from DuckDB's"


def race(path: str, repeats: int) -> tuple[Run, Run]:
    """Each side's fastest run. They take turns, so that a busy moment hits both alike."""
    best = [Run(math.inf, 0, "")] * 2
    for _ in range(repeats):
        runs = (
            measure("-m", "polars_metrics", "evaluate", path, *FLAGS.split()),
            measure("-c", DUCKDB, path),
        )
        check_agreement(*runs)
        best = [min(pair, key=lambda run: run.seconds) for pair in zip(best, runs, strict=True)]
    return best[0], best[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--match", default="", help="only the work whose name contains this")
    parser.add_argument("--folder", type=Path, help="keep the files here, and reuse them")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    compileall.compile_dir(Path(__file__).parents[1] / "python", quiet=1)  # As pip does.
    small_files = max(1, min(5000, options.rows // 100))
    cases = [
        Case(WHOLE, options.rows, "csv"),
        Case(TENTH, options.rows // 10, "csv"),
        Case(f"{small_files:,} small CSV files", options.rows, "csv", small_files),
        Case("CSV with an id column", options.rows, "csv", has_ids=True),
        Case("Parquet", options.rows, "parquet"),
        Case(f"{small_files:,} small Parquet files", options.rows, "parquet", small_files),
        Case("JSON Lines", options.rows, "jsonl"),
        Case("JSON Lines with an id field", options.rows, "jsonl", has_ids=True),
    ]
    print("| work | rows | ours | DuckDB | ratio | our memory | its memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            if options.match.lower() not in case.work.lower():
                continue
            ours, theirs = race(files_for(case, options.folder or Path(scratch)), options.repeats)
            results[case.work] = ours
            print(
                f"| {case.work} | {case.rows:,} | {ours.seconds:.2f} s | {theirs.seconds:.2f} s "
                f"| {ours.seconds / theirs.seconds:.2f}x "
                f"| {ours.megabytes:,.0f} MB | {theirs.megabytes:,.0f} MB |",
                flush=True,
            )
    if WHOLE in results and TENTH in results:
        whole, tenth = results[WHOLE], results[TENTH]
        print(
            f"\nTen times the rows of CSV take {whole.seconds / tenth.seconds:.1f}x the time "
            f"and {whole.megabytes / tenth.megabytes:.1f}x the memory."
        )


if __name__ == "__main__":
    main()
