"""Times every verb, family of expressions and costly option, ranked by distance from a floor.

A floor is work that a row cannot avoid, such as DuckDB's count of the same cells, or the same call
without its option. No floor is taken to be under 5 ms, which is what a small call may cost.
The answers are checked by the tests and by run.py, not here.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from corner_inputs import Inputs
from corner_rows import Row, rows_of
from harness import Run, best_times

LEAST_FLOOR = 0.005
HEADER = (
    "| work | rows | ours | floor | its time | distance | target |\n|---|--:|--:|---|--:|--:|---|"
)


class Timing(NamedTuple):
    row: Row
    size: int
    ours: float
    floor: float

    @property
    def distance(self) -> float:
        return self.ours / self.floor

    def __str__(self) -> str:
        row, verdict = self.row, ""
        if row.target and (self.size >= 10**6 or row.floor.seconds):
            verdict = f"{row.target}x: {'met' if self.distance <= row.target else '**missed**'}"
        return (
            f"| {row.name} | {self.size:,} | {self.ours * 1000:,.0f} ms | {row.floor.name} "
            f"| {self.floor * 1000:,.0f} ms | {self.distance:.1f}x | {verdict} |"
        )


def best(run: Run, repeats: int) -> float:
    return best_times({"run": run}, repeats)[0]["run"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 10_000_000])
    parser.add_argument("--match", nargs="+", default=[""], help="only rows with such a name")
    parser.add_argument("--targets", action="store_true", help="only rows that have a target")
    parser.add_argument("--repeats", type=int, default=3, help="of runs that take under 2 s")
    args = parser.parse_args()

    timings, failures = [], []
    for size in args.rows:
        with tempfile.TemporaryDirectory() as folder:
            floors: dict[Run, float] = {}
            for row in rows_of(Inputs(size, Path(folder))):
                if not any(text in row.name for text in args.match):
                    continue
                if args.targets and not row.target:
                    continue
                try:
                    ours = best(row.prepare(), args.repeats)
                    floor = row.floor
                    if floor.prepare not in floors:
                        floors[floor.prepare] = floor.seconds or best(floor.prepare(), args.repeats)
                except Exception as error:  # One broken row must not hide the others.
                    failures.append(f"{row.name}, {size:,} rows: {error!r}"[:400])
                    continue
                timings.append(Timing(row, size, ours, max(floors[floor.prepare], LEAST_FLOOR)))
                print(timings[-1], file=sys.stderr, flush=True)
    print(HEADER, *sorted(timings, key=lambda timing: -timing.distance), sep="\n")
    if failures:
        sys.exit("\n".join(["These failed:", *failures]))


if __name__ == "__main__":
    main()
