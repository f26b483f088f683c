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
    yield slices(data, None)
    yield slices(data, "g")
