"""Makes the data, times contenders against each other and prints the ratios."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import polars as pl

Run = Callable[[], Any]
TARGET_GROUPS = 1000


def duckdb_table(frame: pl.DataFrame, query: str) -> Run:
    """A query of `log`, which is DuckDB's own copy of the frame."""
    connection = duckdb.connect()
    connection.register("source", frame)
    connection.execute("CREATE TABLE log AS SELECT * FROM source")
    return lambda: connection.sql(query).pl()


@dataclass
class Data:
    """Predictions in random order: two classes and ten, scores, and amounts."""

    rows: int
    groups: int

    @cached_property
    def frame(self) -> pl.DataFrame:
        random = np.random.default_rng(0)
        truth = random.random(self.rows) < 0.3
        score = 1 / (1 + np.exp(0.8 - 1.5 * truth - random.normal(size=self.rows)))
        topic = random.integers(0, 10, self.rows)
        guess = np.where(random.random(self.rows) < 0.7, topic, random.integers(0, 10, self.rows))
        amount = random.normal(100, 20, self.rows)
        frame = pl.DataFrame(
            {
                "g": random.integers(0, self.groups, self.rows),
                "y_bool": truth,
                "p_bool": score >= 0.5,
                "score": score,
                "topic_int": topic,
                "guess_int": guess,
                "amount": amount,
                "estimate": amount + random.normal(0, 5, self.rows),
            }
        )
        spam, ham = pl.lit("spam"), pl.lit("ham")
        return frame.with_columns(
            y_int=pl.col("y_bool").cast(pl.Int64),
            p_int=pl.col("p_bool").cast(pl.Int64),
            y_text=pl.when("y_bool").then(spam).otherwise(ham),
            p_text=pl.when("p_bool").then(spam).otherwise(ham),
            topic_text=pl.format("topic {}", "topic_int"),
            guess_text=pl.format("topic {}", "guess_int"),
        )

    def duckdb_count(self, truth: str, predicted: str) -> Run:
        """DuckDB's bare count of the cells, from its own table."""
        query = "SELECT g, truth, predicted, count(*) AS count FROM log GROUP BY ALL"
        return duckdb_table(self.frame.select("g", truth=truth, predicted=predicted), query)

    def sklearn(
        self, truth: str, predicted: str, metrics: Callable[..., dict[str, float]]
    ) -> dict[str, Run]:
        """scikit-learn under a pandas groupby. Beyond 1,000 groups it takes too long to run."""
        if self.groups > TARGET_GROUPS:
            return {}
        frame = self.frame.select("g", truth=truth, predicted=predicted).to_pandas()
        return {
            "scikit-learn": lambda: pl.DataFrame(
                {"g": g, **metrics(part["truth"], part["predicted"])}
                for g, part in frame.groupby("g")
            )
        }


def same_values(ours: pl.DataFrame, theirs: pl.DataFrame, tolerance: float = 1e-9) -> None:
    """Stop unless every column that both have agrees, wherever our value is defined."""
    ours, theirs = ours.sort("g"), theirs.sort("g")
    shared = [name for name in theirs.columns if name in ours.columns and name != "g"]
    assert shared, "no column to compare"
    assert ours["g"].to_list() == theirs["g"].to_list(), "the groups differ"
    for name in shared:
        defined = ours[name].is_not_null()
        assert defined.mean() > 0.9, f"{name} is mostly null"
        np.testing.assert_allclose(
            ours[name].filter(defined), theirs[name].filter(defined), atol=tolerance, err_msg=name
        )


@dataclass
class Race:
    work: str
    ours: Run
    peers: Mapping[str, Run]
    agree: Callable[[Any, Any, str], None] = lambda ours, theirs, peer: same_values(ours, theirs)
    """Raises unless our answer agrees with the named peer's."""
    targets: Mapping[str, float] = field(default_factory=dict)
    """The most that our time may be, as a multiple of the peer's."""
    groups: int | None = None
    """Where it has its own number of groups, and targets for that."""


def best_times(runs: Mapping[str, Run], repeats: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Take turns, so that a busy moment hits all alike. Runs of over 2 s are not repeated."""
    times = dict.fromkeys(runs, math.inf)
    answers = {}
    for turn in range(repeats):
        for name, run in runs.items():
            if turn and times[name] > 2:
                continue
            start = time.perf_counter()
            answers[name] = run()
            times[name] = min(times[name], time.perf_counter() - start)
    return times, answers


def describe(ratio: float) -> str:
    return f"{1 / ratio:.1f}x faster" if ratio < 0.34 else f"{ratio:.2f}x its time"


HEADER = (
    "| work | groups | ours | against | its time | ratio | target |\n|---|--:|--:|---|--:|---|---|"
)


def report(race: Race, groups: int, repeats: int) -> None:
    times, answers = best_times({"ours": race.ours, **race.peers}, repeats)
    for peer in race.peers:
        race.agree(answers["ours"], answers[peer], peer)
        ratio, target = times["ours"] / times[peer], race.targets.get(peer)
        verdict = ""
        if target is not None and groups == TARGET_GROUPS:
            verdict = f"{describe(target)}: {'met' if ratio <= target else '**missed**'}"
        print(
            f"| {race.work} | {race.groups or groups:,} | {times['ours'] * 1000:,.0f} ms | {peer} "
            f"| {times[peer] * 1000:,.0f} ms | {describe(ratio)} | {verdict} |",
            flush=True,
        )
