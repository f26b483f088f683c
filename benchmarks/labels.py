"""Metrics of two classes beside DuckDB and polarbearings, for each dtype of label."""

from collections.abc import Iterator

import polarbearings as pb
import polars as pl

import polars_metrics as pm
from harness import Data, Race, same_values

DTYPES = {"bool": "Boolean", "int": "Int64", "text": "text"}
SIX = (pm.precision, pm.recall, pm.f1, pm.accuracy, pm.specificity, pm.fpr)


def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
    if peer == "DuckDB":
        right = pl.col("count").filter(pl.col("truth") == pl.col("predicted")).sum()
        theirs = theirs.group_by("g").agg(accuracy=right / pl.col("count").sum())
    same_values(ours, theirs)


def two_classes(data: Data, kind: str) -> Iterator[Race]:
    frame, y, p = data.frame, f"y_{kind}", f"p_{kind}"
    positive = "spam" if kind == "text" else None
    duckdb = {"DuckDB": data.duckdb_count(y, p)}
    yield Race(
        f"`evaluate`, two classes, {DTYPES[kind]}",
        lambda: pm.evaluate(frame, y, p, by="g", positive=positive),
        duckdb,
        agree,
    )

    def ours() -> list[pl.Expr]:
        return [metric(y, p, positive=positive) for metric in SIX]

    theirs = [
        pb.precision(y, p).alias("precision"),
        pb.recall(y, p).alias("recall"),
        pb.f1_score(y, p).alias("f1"),
        pb.accuracy(y, p).alias("accuracy"),
        pb.specificity(y, p).alias("specificity"),
        (1 - pb.specificity(y, p)).alias("fpr"),
    ]
    rival = (
        {"polarbearings": frame.lazy().group_by("g").agg(theirs).collect} if kind == "int" else {}
    )
    yield Race(
        f"six lazy expressions, {DTYPES[kind]}",
        lambda: frame.lazy().group_by("g").agg(ours()).collect(),
        duckdb | rival,
        agree,
        {"DuckDB": 1.5} if kind == "bool" else {"polarbearings": 1 / 15},
    )
    if kind != "text":
        yield Race(
            f"six eager expressions, {DTYPES[kind]}",
            lambda: frame.group_by("g").agg(ours()),
            {"polarbearings": lambda: frame.group_by("g").agg(theirs)},
            targets={"polarbearings": 1 / 4},
        )


def races(data: Data) -> Iterator[Race]:
    for kind in DTYPES:
        yield from two_classes(data, kind)
