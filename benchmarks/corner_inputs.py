"""The inputs of corners.py. Each is made when a row first needs it."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from harness import Data


@dataclass
class Inputs:
    rows: int
    folder: Path

    def count(self, of_ten_million: int, least: int = 5) -> int:
        """A number of groups or clusters, scaled to the rows."""
        return max(least, of_ten_million * self.rows // 10_000_000)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """`y`, `p` and `s` are of two classes, and `p2` and `s2` are a second model's."""
        random, rows = np.random.default_rng(1), self.rows
        base = Data(rows, self.count(1000)).frame
        nudge = np.exp(random.normal(0, 0.3, rows))
        second = pl.col("score") * nudge / (pl.col("score") * nudge + 1 - pl.col("score"))
        many = random.integers(0, 1000, rows)
        return base.select(
            "g",
            "amount",
            "estimate",
            y="y_int",
            p="p_int",
            s="score",
            p2=(second >= 0.5).cast(pl.Int64),
            s2=second,
            y10="topic_int",
            p10="guess_int",
            y1000=pl.Series(many),
            p1000=pl.Series(np.where(random.random(rows) < 0.7, many, random.permutation(many))),
            five=pl.col("g") % 5,
            many=pl.Series(random.integers(0, self.count(100_000), rows)),
            user=pl.Series(random.integers(0, self.count(200_000, 100), rows)),
            w=pl.Series(random.random(rows)),
            times=pl.Series(random.integers(1, 4, rows)),
            day=(date(2026, 1, 1) + pl.duration(days=pl.lit(random.integers(0, 365, rows)))),
            **{name: pl.Series(random.integers(0, 10, rows, np.int8)) for name in "abc"},
            q1000=pl.Series(np.where(random.random(rows) < 0.7, many, random.permutation(many))),
        )

    @cached_property
    def two_models(self) -> pl.DataFrame:
        """Each of half the examples once for each model, in random order."""
        half = self.frame.head(self.rows // 2).with_row_index("id")
        old = half.select("id", "g", "five", "user", "y", "p", "s", model=pl.lit("old"))
        new = old.with_columns(p=half["p2"], s=half["s2"], model=pl.lit("new"))
        return pl.concat([old, new]).sample(fraction=1, shuffle=True, seed=0)

    @cached_property
    def class_scores(self) -> pl.DataFrame:
        """Ten scores in each of a tenth of the rows."""
        head = self.frame.head(max(self.rows // 10, 100)).select("five", "many", "y10")
        scores = np.random.default_rng(2).dirichlet(np.ones(10), len(head))
        return head.with_columns(scores=pl.Series(scores))

    @cached_property
    def label_lists(self) -> pl.DataFrame:
        """A tenth of the rows, each with one to four of 500 labels, in 10 groups."""
        random, rows = np.random.default_rng(3), max(self.rows // 10, 100)
        row = np.repeat(np.arange(rows), random.integers(1, 5, rows))
        truth = random.integers(0, 500, len(row))
        guess = np.where(random.random(len(row)) < 0.7, truth, random.permutation(truth))
        lists = pl.DataFrame({"row": row, "y": truth, "p": guess}).group_by("row").agg("y", "p")
        return lists.with_columns(g=pl.col("row") % 10)

    def keyed(self, kind: str) -> pl.DataFrame:
        """Two classes by a key `k` of a kind that nothing was tuned to."""
        skewed = pl.Series(np.random.default_rng(4).zipf(1.3, self.rows) % self.count(100_000))
        keys = {
            "skewed groups": pl.lit(skewed),
            "sorted groups": pl.col("many").sort(),
            "long text": pl.format("/a/long/path/to/one/of/many/sources/of/rows/{}.html", "g"),
            "many texts": pl.format("customer {}", "many"),
            "sparse integers": pl.col("g").hash(),
            "timestamps": pl.col("day").cast(pl.Datetime),
            "null groups": pl.when(pl.col("a") > 0).then("g"),
        }
        return self.frame.select("y", "p", k=keys[kind])

    def file(self, name: str, frame: pl.DataFrame | None = None, parts: int = 1) -> Path:
        """A file in the format of its name's ending, or a folder of them."""
        path = self.folder / name
        if path.exists():
            return path
        if frame is None:
            frame = self.frame.select("y", "p", "s", g=pl.format("segment {}", "g"), old="p2")
        write = {".csv": "write_csv", ".jsonl": "write_ndjson", ".parquet": "write_parquet"}
        if parts == 1:
            getattr(frame, write[path.suffix])(path)
            return path
        path.mkdir()
        for place, part in enumerate(frame.iter_slices(-(-len(frame) // parts))):
            getattr(part, write[path.suffix])(path / f"{place}{path.suffix}")
        return path
