"""The confusion matrix with its metrics, as an expression and as a verb, beside DuckDB's count."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import confusion_matrix

import polars_metrics as pm
from harness import TARGET_GROUPS, Data, Race, Run

FLOOR = "Polars' `group_by().len()`"
KEYS = ["model_version", "segment"]


def query(average: str = "binary", *more: str, **options: object) -> list[pl.Expr]:
    """What the product is for: the matrix, precision, recall and F1."""
    y = pl.col("y").metrics
    ratios = (
        getattr(y, name)("p", average=average, **options) for name in ("precision", "recall", "f1")
    )
    return [y.confusion_matrix("p", **options), *ratios, *(getattr(y, name)("p") for name in more)]


def f1_of_cells(cells: pl.DataFrame, keys: Sequence[str], *, macro: bool) -> pl.DataFrame:
    """From `y`, `p` and `mass` to each group's F1, without this library."""
    cells, mass = cells.drop_nulls(["y", "p"]), pl.col("mass").cast(pl.Float64)
    right = mass * (pl.col("y") == pl.col("p"))
    entries = pl.concat(cells.select(*keys, label=side, mass=mass, right=right) for side in "yp")
    classes = entries.group_by(*keys, "label").agg(f1=pl.sum("right") / pl.sum("mass"))
    covered = classes if macro else classes.filter(pl.col("label") == 1)
    return covered.group_by(keys).agg(pl.mean("f1"))


def agree_on(keys: Sequence[str], *, macro: bool):
    def agree(ours: pl.DataFrame, theirs: pl.DataFrame, peer: str) -> None:
        if peer == FLOOR:
            assert len(ours) == len(theirs)
            return
        expected = f1_of_cells(theirs, keys, macro=macro) if peer == "DuckDB" else theirs
        found = ours.sort(keys)["f1_macro" if macro else "f1"]
        np.testing.assert_allclose(found, expected.sort(keys)["f1"], atol=1e-9)

    return agree


def scikit_learn(frame: pd.DataFrame, keys: list[str], *, macro: bool) -> pl.DataFrame:
    """One `confusion_matrix` for each group, and the ratios from it, which is its fastest way."""
    labels, rows = sorted(frame["y"].unique()), []
    for key, part in frame.groupby(keys, observed=True):
        matrix = confusion_matrix(part["y"].to_numpy(), part["p"].to_numpy(), labels=labels)
        right, true, predicted = np.diag(matrix), matrix.sum(1), matrix.sum(0)
        ratios = {
            "precision": right / predicted,
            "recall": right / true,
            "f1": 2 * right / (true + predicted),
        }
        values = {name: each.mean() if macro else each[1] for name, each in ratios.items()}
        rows.append(dict(zip(keys, key, strict=True)) | values)
    return pl.DataFrame(rows)


def with_text_keys(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        model_version=pl.format("v{}", pl.col("g") % 10),
        segment=pl.format("segment {}", pl.col("g") // 10),
    )


def parquet_races(data: Data) -> Iterator[Race]:
    """As users run it: from Parquet, with two text keys."""
    log = with_text_keys(data.frame)
    is_known = pl.row_index().hash(0) % 20 > 0
    cases = {
        "0/1 labels": ({"y": "y_int", "p": "p_int"}, 1.5),
        "0/1 labels, 5% null": ({"y": "y_int", "p": pl.when(is_known).then("p_int")}, None),
        "0/1 labels, weighted": ({"y": "y_int", "p": "p_int", "w": "score"}, None),
        "10 text classes": ({"y": "topic_text", "p": "guess_text"}, 4),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.parquet"
        for name, (columns, of_query) in cases.items():
            log.select(*KEYS, **columns).write_parquet(path)
            yield from _from_file(name, path, of_query)


def _from_file(name: str, path: Path, of_query: float | None) -> Iterator[Race]:
    macro, weight = "classes" in name, "w" if "weighted" in name else None
    average, agree = "macro" if macro else "binary", agree_on(KEYS, macro=macro)
    sql = f"SELECT model_version, segment, y, p, {'sum(w)' if weight else 'count(*)'} AS mass"
    peers: dict[str, Run] = {
        "DuckDB": lambda: duckdb.sql(f"{sql} FROM '{path}' GROUP BY ALL").pl(),
        FLOOR: lambda: pl.scan_parquet(path).group_by(KEYS).len().collect(),
    }
    if name == "0/1 labels":
        peers["scikit-learn"] = lambda: scikit_learn(
            pd.read_parquet(path, read_dictionary=KEYS), KEYS, macro=macro
        )
    metrics = ["precision", "recall", "f1"]
    yield Race(
        f"the query from Parquet, {name}",
        lambda: pl.scan_parquet(path).group_by(KEYS).agg(query(average, weight=weight)).collect(),
        peers,
        agree,
        {"DuckDB": of_query} if of_query else {},
    )
    yield Race(
        f"`evaluate` from Parquet, {name}",
        lambda: pm.evaluate(
            pl.scan_parquet(path),
            "y",
            "p",
            by=KEYS,
            metrics=metrics,
            average=average,
            weight=weight,
        ).collect(),
        peers,
        agree,
    )


def memory_races(data: Data) -> Iterator[Race]:
    """In memory, with one integer key. DuckDB counts from its own table."""
    topics = pl.Enum([f"topic {n}" for n in range(10)])
    for kind, y, p in (
        ("0/1 integers", pl.col("y_int"), pl.col("p_int")),
        ("10 integer classes", pl.col("topic_int"), pl.col("guess_int")),
        ("10 text classes", pl.col("topic_text"), pl.col("guess_text")),
        ("10 Enum classes", pl.col("topic_text").cast(topics), pl.col("guess_text").cast(topics)),
    ):
        if data.groups == TARGET_GROUPS or "integer" in kind:
            yield from _in_memory(kind, data.frame.select("g", y=y, p=p), data.groups)


def _in_memory(kind: str, frame: pl.DataFrame, groups: int) -> Iterator[Race]:
    macro, connection = "classes" in kind, duckdb.connect()
    average, agree = "macro" if macro else "binary", agree_on(["g"], macro=macro)
    connection.register("source", frame)
    connection.execute("CREATE TABLE log AS SELECT * FROM source")
    if "Enum" in kind:
        for side in "yp":
            labels = ", ".join(f"'{label}'" for label in frame["y"].dtype.categories)
            connection.execute(f"ALTER TABLE log ALTER {side} TYPE ENUM({labels})")
    count = {
        "DuckDB": lambda: connection.sql(
            "SELECT g, y, p, count(*) AS mass FROM log GROUP BY ALL"
        ).pl()
    }

    def lazy(*more: str) -> Run:
        return lambda: frame.lazy().group_by("g").agg(query(average, *more)).collect()

    def verb(rows: pl.DataFrame | pl.LazyFrame) -> Run:
        return lambda: pm.evaluate(rows, "y", "p", by="g", average=average).lazy().collect()

    yield Race(f"the query, lazy, {kind}", lazy(), count, agree, {"DuckDB": 4 if macro else 1.5})
    if not macro:
        more = lazy("mcc", "kappa", "balanced_accuracy")
        yield Race(
            "the same with `mcc`, `kappa`, `balanced_accuracy`", more, count, agree, {"DuckDB": 1.5}
        )
        floor = {FLOOR: frame.group_by("g").len}
        yield Race(
            f"the query, eager, {kind}",
            lambda: frame.group_by("g").agg(query()),
            floor,
            agree,
            {FLOOR: 5},
        )
    if "Enum" not in kind:
        yield Race(f"`evaluate`, lazy, {kind}", verb(frame.lazy()), count, agree)
        peers = dict(count)
        if "integer" in kind and groups <= TARGET_GROUPS:
            rows = frame.to_pandas()
            peers["scikit-learn"] = lambda: scikit_learn(rows, ["g"], macro=macro)
        yield Race(f"`evaluate`, eager, {kind}", verb(frame), peers, agree)
