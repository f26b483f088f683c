"""The headline figures: each whole call, as a multiple of DuckDB's bare count of the same cells."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import polars_metrics as pm
from growth import in_new_process
from harness import Data, Race, duckdb_table
from matrix import KEYS, agree_on, query, with_text_keys

MANY_GROUPS = 100_000
COPIES = 10
"""The larger Parquet input is the same file, linked into a folder this many times."""
LABELS = {"0/1 labels": ("y_int", "p_int"), "10 classes": ("topic_int", "guess_int")}


def race(work: str, ours, theirs, keys: list[str], target: float | None) -> Race:
    agree = agree_on(keys, macro="classes" in work)
    return Race(work, ours, {"DuckDB": theirs}, agree, {"DuckDB": target} if target else {})


def from_parquet(data: Data, folder: Path) -> Iterator[Race]:
    is_known = pl.row_index().hash(0) % 20 > 0
    cases = {
        "0/1 labels": ({"y": "y_int", "p": "p_int"}, 0.55),
        "10 text classes": ({"y": "topic_text", "p": "guess_text"}, 0.5),
        "0/1 labels, 5% null": ({"y": "y_int", "p": pl.when(is_known).then("p_int")}, None),
        "0/1 labels, weighted": ({"y": "y_int", "p": "p_int", "w": "score"}, None),
    }
    log = with_text_keys(data.frame)
    for place, (name, (columns, large_target)) in enumerate(cases.items()):
        first = folder / str(place) / "0.parquet"
        log.select(*KEYS, **columns).write_parquet(first, mkdir=True)
        for copy in range(1, COPIES):
            os.link(first, first.with_stem(str(copy)))
        sizes = {first: (data.rows, 0.75)}
        if large_target:
            sizes[first.with_stem("*")] = (COPIES * data.rows, large_target)
        weight = "w" if "w" in columns else None
        for path, (rows, target) in sizes.items():
            mass = "sum(w)" if weight else "count(*)"
            sql = f"SELECT {', '.join(KEYS)}, y, p, {mass} AS mass FROM '{path}' GROUP BY ALL"
            yield race(
                f"`evaluate`, Parquet, {rows:,} rows, {name}",
                lambda path=path, weight=weight: pm.evaluate(
                    pl.scan_parquet(path), "y", "p", by=KEYS, weight=weight
                ).collect(),
                lambda sql=sql: duckdb.sql(sql).pl(),
                KEYS,
                target,
            )


def in_memory(data: Data, target: float, *, expressions: bool) -> Iterator[Race]:
    for name, (y, p) in LABELS.items():
        frame = data.frame.select("g", y=y, p=p)
        count = duckdb_table(frame, "SELECT g, y, p, count(*) AS mass FROM log GROUP BY ALL")
        average = "macro" if "classes" in name else "binary"
        verb = partial(pm.evaluate, frame, "y", "p", by="g", average=average)
        yield race(f"`evaluate`, in memory, {name}", verb, count, ["g"], target)
        if expressions:
            yield race(
                f"the README's query, lazy, {name}",
                lambda frame=frame, average=average: (
                    frame.lazy().group_by("g").agg(query(average)).collect()
                ),
                count,
                ["g"],
                3.9 if "classes" in name else 1.25,
            )


def binned(data: Data) -> Race:
    frame = data.frame.select("g", y="y_int", s="score")
    bins = "floor(64 * ln(s / (1 - s)))::INT AS bin"

    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        positives, negatives = (pl.col("mass").filter(y=y).sum() for y in (1, 0))
        steps = theirs.group_by("g", "bin").agg(up=positives, down=negatives).sort("bin")
        wins = (pl.col("up") * (pl.col("down").cum_sum() - pl.col("down") / 2)).sum()
        areas = steps.group_by("g").agg(area=wins / pl.sum("up") / pl.sum("down"))
        np.testing.assert_allclose(ours["roc_auc"], areas.sort("g")["area"], atol=1e-9)

    count = duckdb_table(frame, f"SELECT g, y, {bins}, count(*) AS mass FROM log GROUP BY ALL")
    verb = partial(pm.evaluate, frame, "y", "s", by="g", bins="logit")
    return Race(
        '`evaluate`, in memory, `bins="logit"`', verb, {"DuckDB": count}, agree, {"DuckDB": 1}
    )


def print_peak_memory(folder: Path) -> None:
    for place, name in enumerate(("0/1 labels", "10 text classes")):
        (peak,) = in_new_process(
            "import memory, polars as pl, polars_metrics as pm\n"
            f"rows = pl.scan_parquet({str(folder / str(place))!r})\n"
            f"pm.evaluate(rows, 'y', 'p', by={KEYS}).collect()\n"
            "print(memory.peak_megabytes())"
        )
        work = f"peak memory, the larger Parquet input, {name}"
        verdict = "met" if peak < 300 else "**missed**"
        print(f"| {work} | 1,000 | {peak:,.0f} MB | | | | under 300 MB: {verdict} |")


def races(data: Data) -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        yield from from_parquet(data, Path(folder))
        print_peak_memory(Path(folder))
    yield from in_memory(data, 0.75, expressions=True)
    yield binned(data)
    groups = min(MANY_GROUPS, data.rows // 100)
    for each in in_memory(Data(data.rows, groups), 1, expressions=False):
        yield replace(each, groups=groups)
