"""Plans that promise to stream do."""

import re

import polars as pl
import pytest

import polars_metrics as pm
from support.running import physical_plan

ROWS = (
    pl.LazyFrame(
        {
            "g": [1, 2],
            "b": [True, False],
            "i": [1, 0],
            "t": ["a", "b"],
            "s": [0.2, 0.9],
            "w": [1.0, 2.0],
        }
    )
    .gather([0, 1, 0])
    .with_columns(pl.all().reverse().name.suffix("2"))
    .collect()
    .lazy()
)

AB = pl.Enum(["a", "b"])
STREAMING_EXPRESSIONS = [
    lambda **o: pm.recall("b", "b2", **o),
    lambda **o: pm.f1("i", "i2", **o),
    lambda **o: pm.precision("t", "t2", positive="a", **o),
    lambda **o: pm.fpr("i", "s", threshold=0.5, **o),
    lambda **o: pm.accuracy("t", "t2", **o),
    lambda **o: pm.mcc("i", "i2", positive=1, **o),
    lambda **o: pm.kappa("b", "b2", **o),
    lambda **o: pm.f1("b", "b2", average="macro", **o),
    lambda **o: pm.binary_report("i", "i2", **o),
    lambda **o: pm.confusion_matrix("b", "b2", normalize="truth", **o),
    lambda **o: pm.class_report("b", "b2", **o),
    lambda **o: pm.log_loss("t", "s", positive="a", **o),
    lambda **o: pm.brier("t", pl.struct(a="s", b=1 - pl.col("s")), **o),
    lambda **o: pm.top_k_accuracy("t", pl.struct(a="s", b="s2"), k=1, **o),
    lambda **o: pm.calibration_error("i", "s", **o),
    lambda **_: pm.r2("s", "s2"),  # With weights these two hold rows.
    lambda **_: pm.explained_variance("s", "s2"),
    lambda **o: pm.mape("s", "s2", **o),
    lambda **o: pm.max_error("s", "s2", **o),
    lambda **o: pm.f1(pl.list("t"), pl.list("t2"), average="samples", **o),
    # Some of the rest keep a list for each group, but none leaves the streaming engine.
    lambda **o: pm.roc_auc("i", "s", **o),
    lambda **o: pm.best_threshold("i", "s", maximize="f1", **o),
    lambda **o: pm.f1("t", "t2", average="macro", **o),
    lambda **o: pm.kappa("i", "i2", weighting="linear", labels=[0, 1], **o),
    lambda **o: pm.confusion_matrix("t", "t2", **o),
    lambda **o: pm.class_report("i", "i2", **o),
    lambda **o: pm.mcc("i", "i2", **o),
    lambda **o: pm.recall("i", "i2", unanswered="wrong", **o),
    lambda **o: pm.confusion_matrix("i", "i2", unanswered="wrong", normalize="truth", **o),
    lambda **o: pm.confusion_matrix("i", "i2", labels=[0, 1], unanswered="wrong", **o),
    lambda **o: pm.confusion_matrix("t", "t2", labels=["b", "a"], unanswered="error", **o),
    lambda **o: pm.f1("i", "i2", average="macro", labels=[1, 2], unanswered="wrong", **o),
    lambda **o: pm.f1("t", "t2", average="macro", labels=["a"], unanswered="wrong", **o),
    lambda **o: pm.balanced_accuracy(pl.col("t").cast(AB), pl.col("t2").cast(AB), **o),
]
HOLDING_EXPRESSIONS = [
    lambda **_: pm.r2("s", "s2", weight="w"),
    lambda **o: pm.median_absolute_error("s", "s2", **o),
    lambda **o: pm.f1(pl.list("t"), pl.list("t2"), average="macro", **o),
]
STREAMING_VERBS = [
    lambda **o: pm.evaluate(ROWS, "b", "b2", **o),
    lambda **o: pm.evaluate(ROWS, "i", "s", threshold=0.5, **o),
    lambda **o: pm.evaluate(ROWS, "t", "t2", positive="a", **o),
    lambda **o: pm.evaluate(ROWS, "t", "t2", **o),
    lambda **o: pm.evaluate(
        ROWS, "t", "t2", labels=["a", "b"], metrics=["kappa_linear", "kappa_quadratic"], **o
    ),
    lambda **o: pm.per_class(ROWS, "t", "t2", labels=["a"], **o),
    lambda **o: pm.confusion(ROWS, "t", "t2", normalize="truth", **o),
    lambda **o: pm.confusion(ROWS, "b", "b2", **o),
    lambda **o: pm.tally(ROWS, "t", "t2", positive="a", **o),
    lambda **o: pm.evaluate(ROWS, "i", "i2", score="s", bins=10, **o),
    lambda **o: pm.evaluate(
        ROWS, "t", "s", positive="a", bins=8, metrics=["ks", "calibration_error", "brier"], **o
    ),
    lambda **o: pm.evaluate(ROWS, "s", "s2", metrics=["mse", "mae"], **o),
    lambda **o: pm.evaluate(ROWS, "s", "s2", metrics=["r2"], **o),
    lambda **o: pm.evaluate(ROWS, pl.list("t"), pl.list("t2"), **o),
    lambda **o: pm.curve(ROWS, "i", "s", bins=10, **o),
    lambda **o: pm.calibration(ROWS, "i", "s", **o),
    lambda **o: pm.tally(ROWS, "i", "i2", score="s", bins=10, **o),
    lambda **o: pm.evaluate(ROWS, "b", "b2", score="s", bins=8, interval=0.95, **o),
    lambda **o: pm.evaluate(ROWS, "t", "t2", interval=0.95, **o),
    lambda **o: pm.evaluate(ROWS, "s", "s2", metrics=["rmse"], interval=0.95, **o),
    lambda **o: pm.per_class(ROWS, "t", "t2", interval=0.95, **o),
    lambda by, **o: pm.evaluate(pm.tally(ROWS, "t", "t2", by=by, **o), by=by),
]
HOLDING_VERBS = [
    lambda **o: pm.evaluate(ROWS, "i", "i2", score="s", **o),
    lambda **o: pm.curve(ROWS, "i", "s", **o),
    lambda **o: pm.compare(
        ROWS, "i", "i2", score="s", model="t", baseline="a", on=pl.row_index(), **o
    ),
    lambda **o: pm.worst_slices(ROWS, "i", "i2", features=["t", "b"], **o),
]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("make", STREAMING_EXPRESSIONS + HOLDING_EXPRESSIONS)
def test_expressions(make, weight):
    query = ROWS.group_by("g").agg(make(weight=weight))
    assert ("in-memory-map" in physical_plan(query)) == (make in HOLDING_EXPRESSIONS)
    assert query.collect_schema() == query.collect().schema


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("make", STREAMING_VERBS + HOLDING_VERBS)
def test_verbs(make, weight, by, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pl.LazyFrame, "collect", never_collect(pl.LazyFrame.collect))
        query = make(by=by, weight=weight)
    if make in STREAMING_VERBS:
        assert "in-memory-map" not in physical_plan(query)
    assert query.collect_schema() == query.collect().schema


@pytest.mark.large
@pytest.mark.parametrize(
    "make",
    [
        lambda f: pm.evaluate(f, "i", "i2", score="s", bins=8, by="g", interval=0.95),
        lambda f: pm.evaluate(
            f,
            "i",
            "i2",
            score="s",
            bins="logit",
            by="g",
            metrics=["f1", "roc_auc", "brier", "mae", "r2", "calibration_error"],
        ),
        lambda f: pm.evaluate(f, pl.list("t"), pl.list("t2"), by="g"),
        lambda f: pm.evaluate(f, "t", "t2", by="g", interval=0.95),
        lambda f: pm.worst_slices(f, "i", "i2", features=["t", "b"], by="g"),
    ],
)
def test_counts_and_sums_take_one_pass(make, tmp_path):
    """Rows that went to two steps would all be kept for the second."""
    ROWS.collect().sample(200_000, with_replacement=True).write_parquet(tmp_path / "rows.parquet")
    scan = pl.scan_parquet(tmp_path / "rows.parquet")
    joined = scan.join(pl.LazyFrame({"g": [1, 2], "other": 0}), on="g")
    for query in (make(scan), make(joined), make(scan).filter(pl.col("g") > 1, pl.col("n") > 0)):
        plan = physical_plan(query)
        (node,) = re.findall(r'(\d+) \[label="multi-scan', plan)
        while "group-by" not in re.search(rf'{node} \[label="(.*)', plan)[1]:
            (node,) = re.findall(rf"{node} -> (\d+)", plan)


def never_collect(collect):
    def watched(frame, *args, **options):
        assert '"b", "i"' not in frame.explain(optimized=False), "the user's frame was collected"
        return collect(frame, *args, **options)

    return watched


def test_the_size_of_a_plan_does_not_follow_the_classes():
    def size(classes):
        enum = pl.Enum(["a", "b", *map(str, range(classes))])
        rows = ROWS.collect().cast({"t": enum, "t2": enum}).lazy()
        return rows.group_by("g").agg(pm.f1("t", "t2", average="macro")).explain().count("col(")

    assert size(1000) == size(3)
