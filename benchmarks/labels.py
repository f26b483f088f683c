"""Label metrics beside DuckDB, scikit-learn and polarbearings."""

from collections.abc import Iterator
from typing import Any

import polarbearings as pb
import polars as pl
from sklearn import metrics as sk

import polars_metrics as pm
from harness import Data, Race, same_values

DTYPES = {"bool": "Boolean", "int": "Int64", "text": "text"}
SIX = (pm.precision, pm.recall, pm.f1, pm.accuracy, pm.specificity, pm.fpr)


def sklearn_two(y: Any, p: Any, positive: object) -> dict[str, float]:
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        y, p, average="binary", pos_label=positive
    )
    return {"precision": precision, "recall": recall, "f1": f1, **sklearn_whole(y, p)}


def sklearn_ten(y: Any, p: Any) -> dict[str, float]:
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, p, average="macro")
    averaged = {"precision_macro": precision, "recall_macro": recall, "f1_macro": f1}
    return {**averaged, **sklearn_whole(y, p), "kappa": sk.cohen_kappa_score(y, p)}


def sklearn_whole(y: Any, p: Any) -> dict[str, float]:
    return {
        "accuracy": sk.accuracy_score(y, p),
        "balanced_accuracy": sk.balanced_accuracy_score(y, p),
        "mcc": sk.matthews_corrcoef(y, p),
    }


def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
    if peer == "DuckDB":
        right = pl.col("count").filter(pl.col("truth") == pl.col("predicted")).sum()
        theirs = theirs.group_by("g").agg(accuracy=right / pl.col("count").sum())
    same_values(ours, theirs)


def two_classes(data: Data, kind: str) -> Iterator[Race]:
    frame, y, p = data.frame, f"y_{kind}", f"p_{kind}"
    positive = "spam" if kind == "text" else None
    duckdb = {"DuckDB": data.duckdb_count(y, p)}
    # On text, scikit-learn spends minutes sorting strings. It runs on numbers only.
    sklearn = {} if positive else data.sklearn(y, p, lambda y, p: sklearn_two(y, p, 1))
    yield Race(
        f"`evaluate`, two classes, {DTYPES[kind]}",
        lambda: pm.evaluate(frame, y, p, by="g", positive=positive),
        duckdb | sklearn,
        agree,
        {"DuckDB": 1.5 if kind == "int" else 1, "scikit-learn": 1 / 50},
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


def ten_classes(data: Data, kind: str) -> Iterator[Race]:
    frame, y, p = data.frame, f"topic_{kind}", f"guess_{kind}"
    sklearn = data.sklearn(y, p, sklearn_ten) if kind == "int" else {}
    yield Race(
        f"`evaluate`, 10 classes, {DTYPES[kind]}",
        lambda: pm.evaluate(frame, y, p, by="g", average="macro"),
        {"DuckDB": data.duckdb_count(y, p), **sklearn},
        agree,
        {"DuckDB": 1.5, "scikit-learn": 1 / 25},
    )
    if kind == "int":
        sklearn = data.sklearn(y, p, lambda y, p: {"f1_macro": sk.f1_score(y, p, average="macro")})
    yield Race(
        f"macro F1 expression, {DTYPES[kind]}",
        lambda: frame.lazy().group_by("g").agg(pm.f1(y, p, average="macro")).collect(),
        {"the verb": lambda: pm.evaluate(frame, y, p, by="g", metrics=["f1_macro"]), **sklearn},
        targets={"scikit-learn": 1 / 12},
    )


def races(data: Data) -> Iterator[Race]:
    for kind in DTYPES:
        yield from two_classes(data, kind)
    for kind in ("int", "text"):
        yield from ten_classes(data, kind)
