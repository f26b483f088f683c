"""The rows of corners.py: what is timed, and the floor of each."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import duckdb
import numpy as np
import polars as pl

import polars_metrics as pm
from corner_inputs import Inputs
from harness import Run, duckdb_table

Prepare = Callable[[], Run]
"""Makes the input, which is not timed, and gives the work that is."""


class Floor(NamedTuple):
    name: str
    prepare: Prepare
    seconds: float | None = None


class Row(NamedTuple):
    name: str
    prepare: Prepare
    floor: Floor
    target: float | None = None
    """The most that the distance may be."""


def stated(seconds: float) -> Floor:
    return Floor("the stated time", lambda: lambda: None, seconds)


def verb(data: Inputs, name: str, *args: Any, of: str = "frame", **options: Any) -> Prepare:
    return lambda: partial(getattr(pm, name), getattr(data, of), *args, **options)


def floors_of(data: Inputs) -> tuple[Callable[..., Floor], Floor]:
    """DuckDB's count of any columns' cells, and the sort that exact rankings need."""

    @cache
    def count(*keys: str, total: str = "", of: str = "frame") -> Floor:
        sums = f"sum({total})" if total else "count(*)"
        query = f"SELECT {', '.join(keys)}, {sums} FROM log GROUP BY ALL"
        words = set(re.findall(r"\w+", query))

        def prepare() -> Run:
            frame = getattr(data, of)
            return duckdb_table(
                frame.select(name for name in frame.columns if name in words), query
            )

        return Floor("DuckDB's sum" if total else "DuckDB's count", prepare)

    def sort() -> Run:
        return partial(data.frame.select("s", "y").sort, "s")

    return count, Floor("Polars' sort of the scores", sort)


def small_calls(data: Inputs) -> Iterator[Row]:
    labels = partial(verb, data, "evaluate", "y", "p", by="five")
    pairs = {"of": "two_models", "model": "model", "baseline": "old", "on": "id", "by": "five"}
    yield Row("small evaluate", labels(), stated(0.005), 1)
    yield Row("small evaluate, interval", labels(interval=0.95), stated(0.015), 1)
    yield Row("small compare", verb(data, "compare", "y", "p", **pairs), stated(0.03), 1)
    yield Row("small evaluate, cluster", labels(interval=0.95, cluster="user"), stated(0.03), 1)
    clustered = verb(data, "compare", "y", "p", cluster="user", **pairs)
    yield Row("small compare, cluster", clustered, stated(0.03), 1)


def of_labels(data: Inputs, count: Callable[..., Floor]) -> Iterator[Row]:
    two = partial(verb, data, "evaluate", "y", "p")
    ten = partial(verb, data, "evaluate", "y10", "p10", average="macro")
    thousand = partial(verb, data, "evaluate", "y1000", "p1000", average="macro", by="five")
    cells, ten_cells = count("g", "y", "p"), count("g", "y10", "p10")
    for name, options in {
        "plain": {},
        "interval": {"interval": 0.95},
        "totals": {"totals": "g"},
        "unanswered": {"unanswered": "wrong"},
    }.items():
        yield Row(f"evaluate, 2 classes, {name}", two(by="g", **options), cells)
        yield Row(f"evaluate, 10 classes, {name}", ten(by="g", **options), ten_cells)
    yield Row("evaluate, no groups", two(), count("y", "p"))
    yield Row("evaluate, weight", two(by="g", weight="w"), count("g", "y", "p", total="w"))
    yield Row("evaluate, count", two(by="g", count="times"), count("g", "y", "p", total="times"))
    yield Row("evaluate, window", two(by="day", window={"day": "7d"}), count("day", "y", "p"))
    yield Row("evaluate, per", two(per="user", metrics=["f1"]), count("user", "y", "p"))
    clustered = two(by="five", cluster="user", interval=0.95)
    yield Row("evaluate, cluster", clustered, count("five", "user", "y", "p"), 1.5)
    yield Row("evaluate, 2 classes, many groups", two(by="many"), count("many", "y", "p"))
    yield Row("evaluate, 10 classes, many groups", ten(by="many"), count("many", "y10", "p10"))
    yield Row("evaluate, 1,000 classes", thousand(), count("five", "y1000", "p1000"))
    for name, call in {
        "10 classes, many groups": partial(ten, by="many"),
        "1,000 classes": thousand,
    }.items():
        alone = Floor("the values alone", call())
        yield Row(f"evaluate, {name}, interval", call(interval=0.95), alone, 2)
    scored = partial(verb, data, "evaluate", "y", "s", by="g")
    yield Row("evaluate, threshold", scored(threshold=0.5), count("g", "y", "s >= 0.5"))
    nine = [n / 10 for n in range(1, 10)]
    yield Row("evaluate, 9 thresholds", scored(threshold=nine), count("g", "y", "floor(s * 10)"))
    priced = two(by="g", metrics=["cost"], fp_cost=1, fn_cost="w")
    yield Row("evaluate, a column of prices", priced, count("g", "y", "p", total="w"))
    yield Row("evaluate, confusion_matrix", two(by="g", metrics=["confusion_matrix"]), cells)
    attempts = verb(data, "evaluate", predicted="y", per="many", metrics=["pass_at_10"])
    yield Row("evaluate, pass_at", attempts, count("many", "y"))
    models = verb(data, "evaluate", "y", ["p", "p2"], by="g")
    yield Row(
        "evaluate, a column for each of two models", models, Floor("one model", two(by="g")), 2
    )
    for name in ("confusion", "per_class", "tally"):
        yield Row(f"{name}, 10 classes", verb(data, name, "y10", "p10", by="g"), ten_cells)
    classes = verb(data, "per_class", "y10", "p10", by="g", interval=0.95)
    yield Row("per_class, interval", classes, ten_cells)
    jaccard = verb(data, "per_class", "y10", "p10", by="g", metrics=["jaccard"], interval=0.95)
    yield Row("per_class, metrics", jaccard, ten_cells)
    yield Row("disparity", verb(data, "disparity", "y", "p", group="five"), count("five", "y", "p"))
    slices = verb(data, "worst_slices", "y", "p", features=[*"abc", "five"])
    yield Row("worst_slices", slices, count(*"abc", "five", "y", "p"))

    def of_tally() -> Run:
        return partial(pm.evaluate, pm.tally(data.frame, "y", "p", by=["g", "day"]), by="g")

    yield Row("evaluate, a tally", of_tally, cells)
    lists = verb(data, "evaluate", "y", "p", of="label_lists", by="g", metrics=["f1_macro"])
    sklearn = Floor("scikit-learn", partial(sklearn_multilabel, data))
    yield Row("evaluate, multilabel macro F1", lists, sklearn, 0.5)


def sklearn_multilabel(data: Inputs) -> Run:
    from scipy import sparse
    from sklearn.metrics import f1_score

    def indicators(lists: pl.Series) -> Any:
        rows = np.repeat(np.arange(len(lists)), lists.list.len())
        ones = np.ones(len(rows)), (rows, lists.explode().to_numpy())
        return (sparse.csr_array(ones, (len(lists), 500)) > 0).astype(np.int8)

    y, p = (indicators(data.label_lists[side]) for side in "yp")
    groups = data.label_lists["g"].to_numpy()
    return lambda: [
        f1_score(y[groups == g], p[groups == g], average="macro", zero_division=0)
        for g in range(10)
    ]


def of_scores(data: Inputs, count: Callable[..., Floor], sort: Floor) -> Iterator[Row]:
    scored = partial(verb, data, "evaluate", "y", "s", by="g")
    auc = partial(scored, metrics=["roc_auc"])
    plain, bins = Floor("the plain value", auc()), count("g", "y", "floor(64 * ln(s / (1 - s)))")
    yield Row("evaluate, roc_auc", auc(), sort)
    yield Row("evaluate, roc_auc, interval", auc(interval=0.95), plain, 1.5)
    yield Row("evaluate, roc_auc, weight", auc(weight="w"), plain, 2.5)
    yield Row("evaluate, roc_auc, count", auc(count="times"), plain)
    yield Row("evaluate, roc_auc, cluster", auc(interval=0.95, cluster="user"), sort)
    yield Row("evaluate, roc_auc, no groups", auc(by=None), sort)
    both = partial(verb, data, "evaluate", "y", "p", score="s", by="g")
    alone = Floor("the values alone", both())
    yield Row("evaluate, score and interval", both(interval=0.95), alone, 2)
    for name in ("average_precision", "ks", "recall_at_fpr_0.1"):
        yield Row(f"evaluate, {name}", scored(metrics=[name]), sort)
    search = scored(by=None, per="many", metrics=["ndcg_10", "reciprocal_rank"])
    yield Row("evaluate, search per query", search, sort)
    yield Row("evaluate, bins", scored(bins="logit"), bins)
    yield Row("evaluate, bins, interval", scored(bins="logit", interval=0.95), bins)
    yield Row("curve", verb(data, "curve", "y", "s", by="five"), sort)
    yield Row("curve, bins", verb(data, "curve", "y", "s", by="g", bins="logit"), bins)
    tenths = count("g", "y", "floor(s * 10)")
    yield Row("calibration", verb(data, "calibration", "y", "s", by="g"), tenths)
    quantiles = verb(data, "calibration", "y", "s", by="g", strategy="quantile")
    yield Row("calibration, quantile", quantiles, sort)
    drift = verb(data, "drift", "s", period="five", baseline=0)
    yield Row("drift", drift, sort)
    losses = scored(metrics=["log_loss", "brier", "calibration_error"])
    yield Row("evaluate, losses of scores", losses, count("g", total="ln(s) * y"))
    classes = partial(verb, data, "evaluate", "y10", "scores", of="class_scores", by="five")
    for name in ("roc_auc_macro", "top_3_accuracy", "f1_macro"):
        yield Row(f"evaluate, 10 scores, {name}", classes(metrics=[name], labels=range(10)), sort)
    each = verb(
        data,
        "per_class",
        "y10",
        "y10",
        score="scores",
        of="class_scores",
        by="five",
        labels=range(10),
    )
    yield Row("per_class, 10 scores", each, sort)
    report = verb(data, "report", "y", "p", score="s", by="five")
    is_full = data.rows == 10_000_000
    yield Row("report, score", report, stated(4) if is_full else sort, 1 if is_full else None)


def of_amounts(data: Inputs, count: Callable[..., Floor], sort: Floor) -> Iterator[Row]:
    amounts = partial(verb, data, "evaluate", "amount", "estimate", by="g")
    sums = count("g", total="abs(amount - estimate)")
    for name, options in {
        "mae": {},
        "mae, interval": {"interval": 0.95},
        "r2": {},
        "r2, interval": {"interval": 0.95},
        "r2, weight": {"weight": "w"},
        "r2, count": {"count": "times"},
        "mean": {},
        "pearson": {},
    }.items():
        yield Row(f"evaluate, {name}", amounts(metrics=[name.split(",")[0]], **options), sums)
    clustered = amounts(metrics=["mae"], by="five", cluster="user", interval=0.95)
    floor = count("five", "user", total="abs(amount - estimate)")
    yield Row("evaluate, mae, cluster", clustered, floor)
    for name in ("median_absolute_error", "spearman"):
        yield Row(f"evaluate, {name}", amounts(metrics=[name]), sort)


def comparisons(data: Inputs, count: Callable[..., Floor], sort: Floor) -> Iterator[Row]:
    long = partial(verb, data, "compare", "y", of="two_models", model="model", baseline="old")
    wide = partial(verb, data, "compare", "y", by="g")

    def join() -> Run:
        old, new = (data.two_models.lazy().filter(model=name) for name in ("old", "new"))
        return old.join(new, on="id").collect

    joined = Floor("Polars' join", join)
    yield Row(
        "compare, unpaired", long("p", by="g"), count("g", "model", "y", "p", of="two_models")
    )
    yield Row("compare, by id", long("p", by="g", on="id"), joined)
    yield Row("compare, by id, cluster", long("p", by="five", on="id", cluster="user"), joined)
    yield Row("compare, per", long("p", per="user", metrics=["f1"]), joined)
    yield Row("compare, columns", wide(["p", "p2"], baseline="p"), count("g", "y", "p", "p2"))
    yield Row(
        "compare, columns, roc_auc", wide(["s", "s2"], baseline="s", metrics=["roc_auc"]), sort
    )
    is_full = data.rows == 10_000_000
    for name, by in {"grouped": "g", "no groups": None}.items():
        paired = long("s", by=by, on="id", metrics=["roc_auc"])
        floor, target = (stated(2), 1) if is_full else (joined, None)
        yield Row(f"compare, by id, roc_auc, {name}", paired, floor, target)
    models = ["p1000", "q1000"]
    alone = Floor("evaluate of both", verb(data, "evaluate", "y1000", models, average="macro"))
    for kind in ("class", "confusion"):
        call = verb(data, "compare", "y1000", models, baseline="p1000", breakdown=kind)
        yield Row(f"compare, breakdown by {kind}", call, alone, 3)


def expressions(data: Inputs, count: Callable[..., Floor], sort: Floor) -> Iterator[Row]:
    cells, ten = count("g", "y", "p"), count("g", "y10", "p10")
    sums = count("g", total="abs(amount - estimate)")
    cases = {
        "f1": (partial(pm.f1, "y", "p"), cells),
        "f1, weight": (partial(pm.f1, "y", "p", weight="w"), cells),
        "f1, count": (partial(pm.f1, "y", "p", count="times"), cells),
        "binary_report": (partial(pm.binary_report, "y", "p"), cells),
        "f1_macro": (partial(pm.f1, "y10", "p10", average="macro"), ten),
        "mcc": (partial(pm.mcc, "y10", "p10"), ten),
        "confusion_matrix": (partial(pm.confusion_matrix, "y10", "p10"), ten),
        "class_report": (partial(pm.class_report, "y10", "p10"), ten),
        "roc_auc": (partial(pm.roc_auc, "y", "s"), sort),
        "average_precision": (partial(pm.average_precision, "y", "s"), sort),
        "best_threshold": (partial(pm.best_threshold, "y", "s", min_recall=0.9), sort),
        "ndcg": (partial(pm.ndcg, "y", "s", k=10), sort),
        "log_loss": (partial(pm.log_loss, "y", "s"), count("g", total="ln(s) * y")),
        "calibration_error": (
            partial(pm.calibration_error, "y", "s"),
            count("g", "y", "floor(s * 10)"),
        ),
        "mae": (partial(pm.mae, "amount", "estimate"), sums),
        "r2": (partial(pm.r2, "amount", "estimate"), sums),
    }

    def lazy(make: Callable[[], pl.Expr]) -> Run:
        return data.frame.lazy().group_by("g").agg(make()).collect

    def eager(make: Callable[[], pl.Expr]) -> Run:
        return partial(data.frame.group_by("g").agg, make())

    def over(make: Callable[[], pl.Expr]) -> Run:
        return data.frame.lazy().select(make().over("g")).collect

    def joined_back(make: Callable[[], pl.Expr]) -> Run:
        rows = data.frame.lazy()
        return rows.select("g").join(rows.group_by("g").agg(make()), on="g").collect

    for name, (make, floor) in cases.items():
        yield Row(f"expression, {name}", partial(lazy, make), floor)
        if name in ("f1", "f1_macro", "roc_auc", "mae"):
            yield Row(f"expression, {name}, eager", partial(eager, make), floor)
            back = Floor("agg and a join back", partial(joined_back, make))
            yield Row(f"expression, {name}, over", partial(over, make), back, 3)

    def in_many_groups(make: Callable[[], pl.Expr], rows: Callable[[], pl.DataFrame]) -> Run:
        return rows().lazy().group_by("many").agg(make()).collect

    of_classes = partial(pm.roc_auc, "y10", "scores", average="macro", labels=range(10))
    for name, make, rows in (
        ("roc_auc", partial(pm.roc_auc, "y", "s"), lambda: data.frame),
        ("roc_auc, weight", partial(pm.roc_auc, "y", "s", weight="w"), lambda: data.frame),
        ("10 scores, roc_auc", of_classes, lambda: data.class_scores),
    ):
        yield Row(f"expression, {name}, many groups", partial(in_many_groups, make, rows), sort)


def untuned(data: Inputs) -> Iterator[Row]:
    """Inputs of other shapes than the headline's."""
    cells = "SELECT k, y, p, count(*) FROM {} GROUP BY ALL"

    def in_memory(kind: str) -> Row:
        floor = Floor("DuckDB's count", lambda: duckdb_table(data.keyed(kind), cells.format("log")))
        return Row(
            f"input, {kind}",
            lambda: partial(pm.evaluate, data.keyed(kind), "y", "p", by="k"),
            floor,
        )

    def in_files(kind: str, parts: int = 1) -> Row:
        def files() -> str:
            path = data.file(f"{kind} {parts}.parquet", data.keyed(kind), parts)
            return str(path / "*" if parts > 1 else path)

        def ours() -> Run:
            path = files()
            return lambda: pm.evaluate(pl.scan_parquet(path), "y", "p", by="k").collect()

        def theirs() -> Run:
            query = cells.format(f"read_parquet('{files()}')")
            return lambda: duckdb.sql(query).pl()

        name = f"input, {kind}, Parquet" if parts == 1 else "input, many small Parquet files"
        return Row(name, ours, Floor("DuckDB's count", theirs))

    for kind in ("skewed groups", "sorted groups", "long text", "many texts"):
        yield from (in_memory(kind), in_files(kind))
    yield from map(in_memory, ("sparse integers", "timestamps", "null groups"))
    yield in_files("null groups", data.count(2000))

    def converted(convert: Callable[[pl.DataFrame], Any]) -> Run:
        return partial(pm.evaluate, convert(data.frame.select("g", "y", "p")), "y", "p", by="g")

    polars = Floor("a Polars frame", verb(data, "evaluate", "y", "p", by="g"))
    for name, convert in {
        "pandas": pl.DataFrame.to_pandas,
        "pyarrow": pl.DataFrame.to_arrow,
        "a DuckDB relation": lambda frame: duckdb.from_arrow(frame.to_arrow()),
    }.items():
        yield Row(f"input, {name}", partial(converted, convert), polars)


def commands(data: Inputs) -> Iterator[Row]:
    def process(*arguments: object) -> Run:
        command = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)

    def ours(line: str, name: str, parts: int = 1) -> Prepare:
        command, *flags = line.split()
        return lambda: process(
            "-m", "polars_metrics", command, data.file(name, None, parts), *flags
        )

    @cache
    def theirs(name: str, parts: int = 1) -> Floor:
        def prepare() -> Run:
            path = data.file(name, None, parts)
            source = path if parts == 1 else path / f"*{path.suffix}"
            query = f"SELECT g, y, p, count(*) FROM '{source}' GROUP BY ALL"
            return process("-c", f"import duckdb; duckdb.sql({query!r}).fetchall()")

        return Floor("DuckDB's whole process", prepare)

    labels, parts = "--truth y --predicted p", data.count(500)
    plain = f"evaluate {labels} --by g"
    yield Row("command, CSV", ours(plain, "log.csv"), theirs("log.csv"), 0.8)
    yield Row("command, JSON Lines", ours(plain, "log.jsonl"), theirs("log.jsonl"), 2.5)
    yield Row(
        "command, many CSV files", ours(plain, "parts.csv", parts), theirs("parts.csv", parts)
    )
    for name, line in {
        "Parquet": plain,
        "interval": f"{plain} --interval 0.95",
        "where": f"{plain} --where s>0.1",
        "confusion": f"confusion {labels} --by g",
        "per-class": f"per-class {labels} --by g",
        "tally": f"tally {labels} --by g --output {data.folder}/tally.parquet",
        "compare": "compare --truth y --predicted p --predicted old --baseline old --by g",
        "disparity": f"disparity {labels} --group g",
        "worst-slices": f"worst-slices {labels} --column digit=RIGHT(g,1) --features digit",
        "report": f"report {labels} --output {data.folder}/report.html",
    }.items():
        yield Row(f"command, {name}", ours(line, "log.parquet"), theirs("log.parquet"))


def rows_of(data: Inputs) -> Iterator[Row]:
    count, sort = floors_of(data)
    if data.rows == 1000:
        yield from small_calls(data)
    yield from of_labels(data, count)
    for family in (of_scores, of_amounts, comparisons, expressions):
        yield from family(data, count, sort)
    yield from untuned(data)
    yield from commands(data)
