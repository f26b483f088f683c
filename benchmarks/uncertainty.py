"""What intervals, comparisons and the search for slices cost, beside the work they cannot avoid."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import polars_metrics as pm
from harness import Data, Race, same_values


def paired(data: Data, order: str) -> Race:
    """Two models, each on the same half of the rows."""
    half = data.rows // 2
    old = data.frame.head(half).select("g", y="y_int", p="p_int", id=pl.int_range(half), model=1)
    new = old.with_columns(model=2, p=pl.when(pl.col("id") % 10 == 0).then("y").otherwise("p"))
    log = pl.concat([old, new], rechunk=True)
    if order == "shuffled":
        log = log.sample(fraction=1, shuffle=True, seed=0)
    rows = log.lazy().with_columns(pl.col("id") + 0)  # Without a flag that says it is sorted.
    log = rows.collect()
    join = log.lazy().filter(model=2).join(log.lazy().filter(model=1), on="id")

    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        gain = (pl.col("p") == pl.col("y")).mean() - (pl.col("p_right") == pl.col("y")).mean()
        same_values(ours.filter(metric="accuracy"), theirs.group_by("g").agg(difference=gain))

    metrics = ["accuracy", "recall", "f1"]
    return Race(
        f"paired `compare` of 3 metrics, ids {order}",
        lambda: pm.compare(
            log, "y", "p", model="model", baseline=1, on="id", by="g", metrics=metrics
        ),
        {"the bare join": join.collect},
        agree,
        {"the bare join": 2},
    )


def slices(data: Data, by: str | None) -> Race:
    random, features = np.random.default_rng(1), list("abcdef")
    frame = data.frame.select("g", y="y_int", p="p_int")
    frame = frame.with_columns(**{name: random.integers(0, 10, data.rows) for name in features})

    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        first = ours.row(0, named=True)
        where = {c["feature"]: int(c["value"]) for c in first["conditions"]}
        cells = theirs.filter(**where, **({by: first[by]} if by else {}))
        assert abs(pm.evaluate(cells)["recall"].item() - first["value"]) < 1e-9

    return Race(
        f"`worst_slices`, 6 features of 10 values, {'in each group' if by else 'ungrouped'}",
        lambda: pm.worst_slices(frame, "y", "p", features=features, by=by),
        {
            "the tally by them": lambda: pm.tally(
                frame, "y", "p", by=[by, *features] if by else features
            )
        },
        agree,
        {"the tally by them": 3},
    )


def wide_search(features: int, rows: int = 5000) -> Race:
    """Twice the features make four times the pairs."""
    random = np.random.default_rng(2)
    names = [f"f{n}" for n in range(features)]
    frame = pl.DataFrame({name: random.integers(0, 5, rows) for name in names})
    frame = frame.with_columns(y=1, p=(pl.col("f0") != 1) | (pl.col("f1") != 2))

    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        assert ours["slice"][0] == theirs["slice"][0] == "f0 = 1 & f1 = 2"

    search, fewer = partial(pm.worst_slices, frame, "y", "p"), "a quarter of the pairs"
    return Race(
        f"`worst_slices`, {features} features, {rows:,} rows",
        partial(search, features=names),
        {fewer: partial(search, features=names[: features // 2])},
        agree,
        {fewer: 4.5},
    )


def by_columns(data: Data) -> Race:
    frame = data.frame.select(
        "g", y="y_int", old="p_int", new=(pl.col("score") > 0.4).cast(pl.Int64)
    )
    call = {"by": "g", "metrics": ["accuracy", "recall", "f1"]}

    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        found = ours.filter(metric="f1").select("g", f1="candidate_value")
        same_values(found, theirs.filter(model="new").select("g", "f1"))

    return Race(
        "`compare` of a column for each model",
        partial(pm.compare, frame, "y", ["old", "new"], baseline="old", **call),
        {"`evaluate` of them": partial(pm.evaluate, frame, "y", ["old", "new"], **call)},
        agree,
        {"`evaluate` of them": 2},
    )


def clustered(data: Data, metric: str) -> Race:
    users = np.random.default_rng(3).integers(0, data.rows // 10, data.rows)
    frame = data.frame.select(y="y_int", p="score" if metric == "mae" else "p_int", user=users)
    wrong = (pl.col("y") - pl.col("p")).abs()

    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        mean = theirs["wrong"].sum() / theirs["len"].sum()
        assert ours["n_clusters"].item() == len(theirs)
        assert abs(ours[metric].item() - (mean if metric == "mae" else 1 - mean)) < 1e-9

    bare = frame.lazy().group_by("user").agg(pl.len(), wrong=wrong.sum())
    return Race(
        f"`{metric}` with `cluster=`, {data.rows // 10:,} clusters",
        partial(pm.evaluate, frame, "y", "p", metrics=[metric], cluster="user", interval=0.95),
        {"the bare `group_by`": bare.collect},
        agree,
        {"the bare `group_by`": 2},
    )


def races(data: Data) -> Iterator[Race]:
    for name, call in {
        "two classes, Boolean": partial(pm.evaluate, data.frame, "y_bool", "p_bool"),
        "two classes, Int64": partial(pm.evaluate, data.frame, "y_int", "p_int"),
        "10 classes": partial(pm.evaluate, data.frame, "topic_int", "guess_int", average="macro"),
    }.items():
        yield Race(
            f"`evaluate` with intervals, {name}",
            partial(call, by="g", interval=0.95),
            {"no intervals": partial(call, by="g")},
            targets={"no intervals": 1.5},
        )
    yield paired(data, "in order")
    yield paired(data, "shuffled")
    yield by_columns(data)
    yield clustered(data, "accuracy")
    yield clustered(data, "mae")
    yield wide_search(100)
    yield slices(data, None)
    yield slices(data, "g")
