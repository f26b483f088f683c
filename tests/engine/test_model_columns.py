"""A column for each model gives what a long log of the same predictions gives."""

import duckdb
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from support.sources import make_rows

WIDE = make_rows().with_columns(id=pl.row_index(), user=pl.row_index() // 5)
WIDE = WIDE.with_columns(
    p_old="p",
    p_new=(pl.col("s").shift() + pl.col("y") > 0.9).cast(pl.Int8),
    p_best=pl.col("s") > 0.5,
    s_old="s",
    s_new=(pl.col("s").shift() + pl.col("y")) / 2,
    s_best=pl.col("s") ** 2,
)
NAMES, SCORES = ["p_old", "p_new", "p_best"], ["s_old", "s_new", "s_best"]
LONG = pl.concat(
    WIDE.with_columns(model=pl.lit(name), p=pl.col(name).cast(pl.Int64), s=score)
    for name, score in zip(NAMES, SCORES, strict=True)
)


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (pm.evaluate, {"interval": 0.95, "weight": "w"}),
        (pm.evaluate, {"per": "user", "metrics": ["f1"], "totals": "g"}),
        (pm.confusion, {"unanswered": "wrong"}),
        (pm.per_class, {}),
        (pm.tally, {}),
        (pm.worst_slices, {"features": ["topic"], "min_rows": 5}),
        (pm.disparity, {"group": "m"}),
    ],
)
def test_verbs_gain_a_key(verb, options):
    expected = verb(LONG, "y", "p", by=["model", "g"], **options)
    assert_frame_equal(verb(WIDE, "y", NAMES, by="g", **options), expected)
    selected = verb(WIDE.lazy(), "y", cs.starts_with("p_"), by="g", **options)
    assert_frame_equal(selected.collect(), expected)


def test_scores_go_with_their_labels():
    assert_frame_equal(
        pm.evaluate(WIDE, "y", NAMES, score=SCORES),
        pm.evaluate(LONG, "y", "p", score="s", by="model"),
    )
    assert pm.curve(WIDE, "y", SCORES, bins=2)["model"].unique().sort().to_list() == sorted(SCORES)


@pytest.mark.parametrize(
    "options",
    [
        {"metrics": ["recall", "f1_macro", "selection_rate", "log_loss", "roc_auc"], "weight": "w"},
        {"metrics": ["accuracy", "brier"], "cluster": "user", "by": "g", "totals": "g"},
        {"metrics": ["recall", "brier"], "unanswered": "drop", "by": "g"},
    ],
)
def test_compare_pairs_by_row(options):
    expected = pm.compare(
        LONG, "y", "p", score="s", model="model", baseline="p_old", on="id", **options
    )
    options = options | {"score": SCORES, "baseline": "p_old"}
    assert_frame_equal(pm.compare(WIDE, "y", NAMES, **options), expected)
    if "roc_auc" not in options["metrics"]:
        engine = duckdb.from_arrow(WIDE.to_arrow())
        assert_frame_equal(pm.compare(engine, "y", NAMES, **options), expected)


@pytest.mark.large
def test_every_model_is_checked():
    bad = WIDE.with_columns(p_new=pl.when(pl.col("p_old").is_null()).then(7).otherwise("p_new"))
    nan = WIDE.with_columns(s_old=pl.when(pl.col("s_new").is_null()).then(float("nan")))
    with pytest.raises(pm.DataError, match="other than 0 and 1"):
        pm.compare(bad, "y", NAMES, baseline="p_old", metrics=["recall"])
    for metric in ("mae", "brier", "roc_auc"):
        with pytest.raises(pm.DataError, match="NaN"):
            pm.compare(nan, "y", SCORES, baseline="s_old", metrics=[metric])


def test_a_selector_skips_the_other_inputs_and_one_column_is_no_list():
    frame = WIDE.select("y", "p_old", "p_best")
    assert pm.evaluate(frame, "y", cs.boolean())["model"].to_list() == ["p_best", "p_old"]
    assert "model" not in pm.evaluate(frame, "y", cs.ends_with("old"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pm.evaluate(WIDE, "y", NAMES, score="s"), "the same number of columns"),
        (lambda: pm.evaluate(WIDE, "y", ["p", "p"]), "each only once"),
        (lambda: pm.evaluate(WIDE, "y", []), "one or more columns"),
        (lambda: pm.evaluate(WIDE, "y", ["p", "topic"]), "one dtype"),
        (lambda: pm.evaluate(WIDE, "y", ["s", "s32"], threshold=0.7), "one dtype"),
        (lambda: pm.evaluate(LONG, "y", NAMES, by="model"), "'model' collides"),
        (lambda: pm.compare(WIDE, "y", NAMES, baseline="p"), "must be one of"),
        (lambda: pm.compare(WIDE, "y", NAMES, baseline="p_old", on="id"), "take no on="),
        (lambda: pm.compare(WIDE, "y", NAMES, baseline="p_old", model="m"), "either model="),
        (lambda: pm.compare(WIDE, "y", "p", baseline="old"), "either model="),
    ],
)
def test_errors(call, message):
    with pytest.raises(pm.MetricsError, match=message):
        call()


@pytest.mark.parametrize("source", [lambda rows: rows, duckdb.from_arrow])
def test_no_integer_is_rounded_to_fit_another_models_floats(source):
    rows = pl.DataFrame({"y": [2**53 + 1, 5], "a": [2**53 + 1, 5], "b": [5.0, 5.0]})
    with pytest.raises(pm.DataError, match="column 'a' holds an integer too large"):
        pm.evaluate(source(rows), "y", ["a", "b"], metrics=["accuracy"])
