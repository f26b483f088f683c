"""Scores, regression and multilabel beside polarbearings, polars-ds and scikit-learn."""

from collections.abc import Iterator

import numpy as np
import polarbearings as pb
import polars as pl
import polars_ds as pds
from scipy import sparse
from sklearn import metrics as sk

import polars_metrics as pm
from harness import TARGET_GROUPS, Data, Race, Run, same_values


def within_bound(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
    gap = (ours["roc_auc"] - theirs.sort("g")["roc_auc"]).abs()
    assert (gap <= ours["roc_auc_max_error"] + 1e-12).all()


def races(data: Data) -> Iterator[Race]:
    frame, y, s = data.frame, "y_int", "score"

    def grouped(**exprs: pl.Expr) -> Run:
        return lambda: frame.lazy().group_by("g").agg(**exprs).collect()

    def evaluate(*metrics: str, bins: int | None = None) -> Run:
        return lambda: pm.evaluate(frame, y, s, by="g", metrics=metrics, bins=bins)

    rival = {"polarbearings": grouped(roc_auc=pb.roc_auc(y, s))}
    yield Race(
        "exact `roc_auc`",
        grouped(roc_auc=pm.roc_auc(y, s)),
        rival
        | {"polars-ds": grouped(roc_auc=pds.query_roc_auc(y, s))}
        | data.sklearn(y, s, lambda y, s: {"roc_auc": sk.roc_auc_score(y, s)}),
        targets={"polarbearings": 1 / 3, "polars-ds": 1 / 2, "scikit-learn": 1 / 7},
    )
    yield Race(
        "`average_precision`",
        grouped(value=pm.average_precision(y, s)),
        {"polarbearings": grouped(value=pb.average_precision(y, s))},
        targets={"polarbearings": 1 / 3},
    )
    alone = {f"`{name}` alone": evaluate(name) for name in ("roc_auc", "average_precision")}
    yield Race(
        "both in one `evaluate`",
        evaluate("roc_auc", "average_precision"),
        alone,
        targets={"`average_precision` alone": 1.3},
    )
    yield Race(
        "AUC with `bins=1024`",
        evaluate("roc_auc", bins=1024),
        rival,
        within_bound,
        {"polarbearings": 1 / 3},
    )
    pair = "amount", "estimate"
    yield Race(
        "R², MSE and MAE",
        grouped(r2=pm.r2(*pair), mse=pm.mse(*pair), mae=pm.mae(*pair)),
        {"polarbearings": grouped(r2=pb.r2_score(*pair), mse=pb.mse(*pair), mae=pb.mae(*pair))},
        targets={"polarbearings": 1 / 5},
    )
    if data.groups <= TARGET_GROUPS:
        yield multilabel(data.rows // 10, data.groups)
    if data.groups == TARGET_GROUPS:
        yield multilabel(data.rows // 10, 10)
        yield top_5(data.rows // 200)


def top_5(rows: int, classes: int = 1000) -> Race:
    random = np.random.default_rng(0)
    y, scores = random.integers(0, classes, rows), random.random((rows, classes))
    scores[np.arange(rows), y] **= 0.01
    frame, labels = pl.DataFrame({"y": y, "s": scores}), range(classes)

    def agree(ours: pl.DataFrame, theirs: float, peer: str) -> None:
        assert abs(ours.item() - theirs) < 1e-12

    return Race(
        f"`top_5_accuracy`, {rows:,} rows of {classes:,} scores",
        lambda: frame.select(pm.top_k_accuracy("y", "s", k=5, labels=labels)),
        {"scikit-learn": lambda: sk.top_k_accuracy_score(y, scores, k=5, labels=labels)},
        agree,
        {"scikit-learn": 1 / 2},
    )


def multilabel(rows: int, groups: int, classes: int = 500) -> Race:
    """One to four true labels a row, each predicted right 70% of the time."""
    random = np.random.default_rng(0)
    row = np.repeat(np.arange(rows), random.integers(1, 5, rows))
    truth = random.integers(0, classes, len(row))
    guess = np.where(random.random(len(row)) < 0.7, truth, random.integers(0, classes, len(row)))
    group = random.integers(0, groups, rows)
    frame = pl.DataFrame({"row": row, "y": truth, "p": guess}).group_by("row").agg("y", "p")
    frame = frame.sort("row").with_columns(g=group)
    y, p = (
        (sparse.csr_array((np.ones(len(row)), (row, labels))) > 0).astype(np.int8)
        for labels in (truth, guess)
    )

    def sklearn() -> pl.DataFrame:
        parts = np.split(np.argsort(group), np.cumsum(np.bincount(group))[:-1])
        values = [sk.f1_score(y[part], p[part], average="macro", zero_division=0) for part in parts]
        return pl.DataFrame({"g": range(groups), "f1_macro": values})

    return Race(
        f"multilabel macro F1, {rows:,} rows, {classes} labels, {groups:,} groups",
        lambda: pm.evaluate(frame, "y", "p", by="g", metrics=["f1_macro"], labels=range(classes)),
        {"scikit-learn": sklearn},
        lambda ours, theirs, peer: same_values(ours, theirs),
        {"scikit-learn": 1 / 2},
    )
