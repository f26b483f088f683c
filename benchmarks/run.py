"""Times polars-metrics beside its peers, checks that the answers agree, and prints ratios."""

import argparse
import os
import platform
import warnings
from importlib import import_module
from importlib.metadata import distributions

from harness import HEADER, TARGET_GROUPS, Data, report

# Each is imported when it runs, since some need peers that the others do not.
SUITES = {
    "headline": "headline.races",
    "parquet": "matrix.parquet_races",
    "matrix": "matrix.memory_races",
    "labels": "labels.races",
    "scores": "scores.races",
    "search": "search.races",
    "uncertainty": "uncertainty.races",
    "growth": "growth.races",
}
ONE_SIZE = {"headline", "parquet", "search", "uncertainty", "growth"}
PACKAGES = ("polars", "duckdb", "scikit-learn", "pandas", "polarbearings", "polars-ds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=list(SUITES), default=list(SUITES))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--groups", nargs="+", type=int, default=[TARGET_GROUPS, 10, 100_000])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--match", default="", help="run only the work whose name has this text")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")

    print(f"{args.rows:,} rows; {os.cpu_count()} {platform.machine()} cores;", end=" ")
    installed = (found for name in PACKAGES for found in distributions(name=name))
    print(", ".join(f"{found.name} {found.version}" for found in installed), end="\n\n")
    print(HEADER)
    for groups in args.groups:
        data = Data(args.rows, groups)
        for suite in args.suite:
            if suite in ONE_SIZE and groups != TARGET_GROUPS:
                continue
            module, function = SUITES[suite].split(".")
            for race in getattr(import_module(module), function)(data):
                if args.match in race.work:
                    report(race, groups, args.repeats)
    if "growth" in args.suite:
        import_module("growth").print_footprint()


if __name__ == "__main__":
    main()
