"""Expressions that promise to stream do."""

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
    lambda **o: pm.confusion_matrix("i", "i2", count="g", **o),
]
HOLDING_EXPRESSIONS = [
    lambda **_: pm.r2("s", "s2", weight="w"),
    lambda **o: pm.median_absolute_error("s", "s2", **o),
    lambda **o: pm.f1(pl.list("t"), pl.list("t2"), average="macro", **o),
    lambda **o: pm.roc_auc("t", pl.struct(a="s", b="s2"), average="macro", **o),
]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("make", STREAMING_EXPRESSIONS + HOLDING_EXPRESSIONS)
def test_expressions(make, weight):
    query = ROWS.group_by("g").agg(make(weight=weight))
    assert ("in-memory-map" in physical_plan(query)) == (make in HOLDING_EXPRESSIONS)
    assert query.collect_schema() == query.collect().schema


def test_the_size_of_a_plan_does_not_follow_the_classes():
    def size(classes):
        enum = pl.Enum(["a", "b", *map(str, range(classes))])
        rows = ROWS.collect().cast({"t": enum, "t2": enum}).lazy()
        return rows.group_by("g").agg(pm.f1("t", "t2", average="macro")).explain().count("col(")

    assert size(1000) == size(3)
