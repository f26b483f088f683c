"""Null predictions under `unanswered=`, and metrics that read one side alone."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_metrics as pm

WRONG = {"unanswered": "wrong"}
WHOLE = {
    "accuracy": sk.accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
}
RATIOS = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}
AVERAGES = ("macro", "micro", "weighted")
NO_ANSWER = 9


def make_rows(classes):
    """Two groups, with nulls in the truth, the prediction and the weight."""
    random = np.random.default_rng(classes)
    y = random.integers(classes, size=160)
    p = np.where(random.random(160) < 0.6, y, random.integers(classes, size=160))
    rows = pl.DataFrame({"g": np.arange(160) % 2, "y": y, "p": p, "w": random.random(160)})
    return rows.with_columns(
        pl.when(pl.Series(random.random(160) > share)).then(name).alias(name)
        for name, share in (("y", 0.1), ("p", 0.25), ("w", 0.1))
    )


def reference(rows, classes, weight):
    """scikit-learn, with one more class for the rows without an answer."""
    found = []
    for _, group in rows.sort("g").group_by("g", maintain_order=True):
        kept = group.drop_nulls(["y", weight or "y"])
        y, p = kept["y"], kept["p"].fill_null(NO_ANSWER)
        given = {"sample_weight": weight and kept[weight].to_numpy()}
        row = {"n": len(kept), "n_missing": len(group) - len(kept)}
        row |= {name: score(y, p, **given) for name, score in WHOLE.items()}
        given["labels"] = list(range(classes))
        row["balanced_accuracy"] = sk.recall_score(y, p, average="macro", **given)
        for name, score in RATIOS.items():
            row |= {f"{name}_{a}": score(y, p, average=a, **given) for a in AVERAGES}
        found.append(row)
    return pl.DataFrame(found)


def as_dtype(rows, dtype):
    labels = pl.col("y", "p")
    return rows.with_columns(
        (labels if dtype.is_numeric() or dtype == pl.Boolean else labels.cast(pl.String)).cast(
            dtype
        )
    )


def in_groups(rows, *exprs):
    return rows.group_by("g").agg(*exprs).sort("g")


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("classes", "dtype", "labels"),
    [
        (2, pl.Boolean, None),
        (2, pl.Boolean, [0, 1]),
        (2, pl.UInt8, None),
        (2, pl.Float64, [1, 0]),
        (4, pl.Int64, None),
        (4, pl.Int64, [3, 2, 1, 0]),
        (4, pl.String, None),
        (4, pl.Enum(list("0123")), None),
    ],
)
def test_wrong_is_scikit_learn_on_filled_labels(classes, dtype, labels, weight):
    expected = reference(make_rows(classes), classes, weight)
    rows, names = as_dtype(make_rows(classes), dtype), expected.columns[2:]
    options = {"metrics": names, "by": "g", "labels": labels, **WRONG}
    for result in (
        pm.evaluate(rows, "y", "p", weight=weight, **options),
        pm.evaluate(rows.lazy(), "y", "p", weight=weight, **options).collect(),
        pm.evaluate(pm.tally(rows, "y", "p", by="g", weight=weight), **options),
    ):
        assert_frame_equal(result.drop("g"), expected, rel_tol=1e-9)
    given = {"weight": weight, **WRONG}
    exprs = [pm.accuracy("y", "p", **given), pm.balanced_accuracy("y", "p", **given)]
    given["labels"] = labels
    exprs += [pm.mcc("y", "p", **given), pm.kappa("y", "p", **given)]
    exprs += [getattr(pm, n)("y", "p", average=a, **given) for n in RATIOS for a in AVERAGES]
    assert_frame_equal(in_groups(rows, *exprs).select(names), expected[names], rel_tol=1e-9)
    for verb, table in ((pm.confusion, pm.confusion_matrix), (pm.per_class, pm.class_report)):
        listed = in_groups(rows, table("y", "p", **given).alias("t")).explode("t").unnest("t")
        assert_frame_equal(verb(rows, "y", "p", by="g", **given).select(listed.columns), listed)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (pl.col("y", "p"), {}),
        (pl.col("y", "p").cast(pl.Boolean), {}),
        (pl.col("y", "p").cast(pl.String), {"positive": "1"}),
        (pl.col("p") * 0.9, {"threshold": 0.5}),
    ],
)
def test_metrics_of_the_positive_class_read_the_opposite(change, options):
    rows = make_rows(2)
    filled, rows = (
        rows.with_columns(pl.col("p").fill_null(1 - pl.col("y"))),
        rows.with_columns(change),
    )
    missed = make_rows(2).with_columns(pl.col("p").fill_null(NO_ANSWER))
    report = pm.evaluate(filled, "y", "p").with_columns(mcc=missed.select(pm.mcc("y", "p")).item())
    assert_frame_equal(pm.evaluate(rows, "y", "p", **options, **WRONG), report)
    assert rows.select(pm.binary_report("y", "p", **options, **WRONG)).item() == pytest.approx(
        report.row(0, named=True)
    )
    names = ["precision", "selection_rate", "prevalence"]
    assert_frame_equal(
        pm.evaluate(rows, "y", "p", metrics=names, **options, **WRONG),
        pm.evaluate(filled, "y", "p", metrics=names),
    )


@pytest.mark.parametrize(
    ("dtype", "more"), [(pl.Int64, []), (pl.Int64, [2]), (pl.String, []), (pl.Boolean, [])]
)
def test_a_miss_does_not_depend_on_the_labels(dtype, more):
    rows = pl.DataFrame({"y": [0, 0, 1, 1, *more], "p": [0, None, 1, 1, *more]}).cast(dtype)
    assert pm.per_class(rows, "y", "p", **WRONG)["precision"][1] == 1
    assert rows.select(pm.class_report("y", "p", **WRONG)).item()[1]["precision"] == 1
    assert rows.select(pm.precision("y", "p", average="macro", **WRONG)).item() == 1


def test_a_metric_of_the_positive_class_changes_no_other():
    rows = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0, None, 1, 1]})
    result = pm.evaluate(rows, "y", "p", metrics=["precision", "precision_macro"], **WRONG)
    assert result.row(0)[2:] == (2 / 3, 1)


def test_a_miss_is_the_last_cell_of_its_true_class():
    rows = pl.DataFrame({"y": ["a", "a", "b", None], "p": [None, "b", "b", None]})
    assert pm.confusion(rows, "y", "p", normalize="truth", **WRONG).rows() == [
        ("a", "b", 1, 0.5),
        ("a", None, 1, 0.5),
        ("b", "b", 1, 1.0),
    ]
    classes = pm.per_class(rows, "y", "p", **WRONG).select("label", "tp", "fp", "fn", "tn")
    assert classes.rows() == [("a", 0, 0, 2, 1), ("b", 1, 1, 0, 1)]


@pytest.mark.parametrize("truth", [[True, False], [0, 1], ["a", "b"]])
def test_a_model_that_answers_nothing_scores_nothing(truth):
    rows = pl.DataFrame({"y": truth, "p": None})
    result = pm.evaluate(rows, "y", "p", metrics=["accuracy", "f1_macro"], **WRONG)
    assert result.row(0) == (2, 0, 0, 0)
    assert rows.select(
        pm.accuracy("y", "p", **WRONG), pm.f1("y", "p", average="macro", **WRONG)
    ).row(0) == (0, 0)


def test_lists_of_labels_never_score_an_unanswered_row_as_right():
    rows = pl.DataFrame({"y": [["a"], [], ["a", "b"], None], "p": [["a"], None, None, None]})
    options = {"labels": ["a", "b"], **WRONG}
    expected = {"accuracy": 1 / 3, "hamming_loss": 2 / 3, "precision_samples": 1 / 3}
    expected |= {"fpr_samples": 2 / 3, "recall_micro": 1 / 3, "precision_micro": 1}
    result = pm.evaluate(rows, "y", "p", metrics=list(expected), zero_division=1.0, **options)
    assert result.row(0, named=True) == pytest.approx({"n": 3, "n_missing": 1, **expected})
    values = rows.select(
        pm.accuracy("y", "p", **WRONG),
        pm.hamming_loss("y", "p", **options),
        pm.precision("y", "p", average="samples", zero_division=float("nan"), **options),
        pm.recall("y", "p", average="micro", **options),
    ).row(0, named=True)
    assert values == pytest.approx({name: expected[name] for name in values})
    assert pm.per_class(rows, "y", "p", **WRONG)["fn"].to_list() == [1, 1]


GAPS = pl.DataFrame(
    {"y": [1, 0, 1, None], "p": [1, 0, None, None], "w": [1, 1, None, 1]}
).with_columns(
    s=pl.col("p") * 0.8,
    ys=pl.when(pl.col("y").is_not_null()).then(pl.concat_list("y")),
    ps=pl.when(pl.col("p").is_not_null()).then(pl.concat_list("p")),
    each=pl.struct(pl.lit(0.2).alias("0"), (pl.col("p") * 0 + 0.8).alias("1")),
)


@pytest.mark.parametrize(
    "call",
    [
        lambda **o: GAPS.select(pm.recall("y", "p", **o)),
        lambda **o: GAPS.select(pm.confusion_matrix("y", "s", threshold=0.5, **o)),
        lambda **o: GAPS.select(pm.f1("ys", "ps", average="macro", **o)),
        lambda **o: pm.evaluate(GAPS, "ys", "ps", **o),
        lambda **o: pm.evaluate(GAPS, "y", "p", metrics=["f1_macro"], **o),
        lambda **o: pm.evaluate(GAPS, "y", "s", metrics=["rmse"], **o),
        lambda **o: pm.evaluate(GAPS.lazy(), "y", "s", metrics=["roc_auc", "brier"], **o).collect(),
        lambda **o: pm.evaluate(GAPS, "y", "y", score="s", bins=4, **o),
        lambda **o: pm.evaluate(GAPS, "y", score="each", metrics=["log_loss"], **o),
        lambda **o: pm.evaluate(pm.tally(GAPS, "y", "p", weight=o.pop("weight", None)), **o),
        lambda **o: pm.evaluate(
            pm.tally(GAPS, "y", "s", bins=4, weight=o.pop("weight", None)), **o
        ),
        lambda **o: pm.confusion(GAPS, "y", "p", **o),
        lambda **o: pm.per_class(GAPS, "y", "p", **o),
    ],
)
def test_error_needs_a_row_with_a_truth_and_a_weight(call):
    with pytest.raises(pm.DataError, match="no prediction"):
        call(unanswered="error")
    assert_frame_equal(call(unanswered="error", weight="w"), call(weight="w"))


@pytest.mark.parametrize("name", ["roc_auc", "log_loss", "rmse", "kappa_linear"])
def test_wrong_is_refused_where_it_has_no_value(name):
    with pytest.raises(pm.OptionError, match=f"as wrong for {name}"):
        pm.evaluate(GAPS, "y", "p", metrics=["accuracy", name], **WRONG)


def test_expressions_refuse_when_they_are_called():
    with pytest.raises(pm.OptionError, match="no distance"):
        pm.kappa("y", "p", weighting="linear", **WRONG)
    with pytest.raises(pm.OptionError, match="not one of 'drop', 'error', 'wrong'"):
        pm.recall("y", "p", unanswered="skip")


ONE_SIDED = pl.DataFrame({"y": [1, None, None, None, 0, 0], "p": [1, 0, 0, 0, None, None]})


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Boolean])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["selection_rate"], (4, 2, 1 / 4)),
        (["prevalence"], (3, 3, 1 / 3)),
        (["selection_rate", "prevalence"], (1, 5, 1 / 4, 1 / 3)),
        (["selection_rate", "recall"], (1, 5, 1 / 4, 1)),
    ],
)
def test_a_metric_keeps_the_rows_that_have_its_side(dtype, names, expected):
    rows = ONE_SIDED.cast(dtype)
    assert pm.evaluate(rows, "y", "p", metrics=names).row(0) == expected
    assert pm.evaluate(pm.tally(rows, "y", "p"), metrics=names).row(0) == expected
    assert rows.select(getattr(pm, name)("y", "p") for name in names).row(0) == expected[2:]


def test_n_counts_both_sides_beside_counts_or_other_families():
    for other in ("tp", "mae"):
        result = pm.evaluate(ONE_SIDED, "y", "p", metrics=["selection_rate", other])
        assert result.row(0)[:3] == (1, 5, 1 / 4)


def test_one_side_still_needs_a_weight():
    rows = ONE_SIDED.with_columns(w=pl.Series([1, 3, None, 4, 1, 1]))
    assert pm.evaluate(rows, "y", "p", weight="w", metrics=["selection_rate"]).row(0) == (
        3,
        3,
        1 / 8,
    )
    assert rows.select(pm.selection_rate("y", "p", weight="w")).item() == 1 / 8


@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize("engine", ["duckdb", pytest.param("spark", marks=pytest.mark.large)])
def test_engines_agree(engine, request, tmp_path):
    rows = make_rows(4).with_columns(b=pl.col("y") > 1, s=pl.col("p") / 4)
    rows.write_parquet(path := str(tmp_path / "rows.parquet"))
    read = (
        duckdb.read_parquet if engine == "duckdb" else request.getfixturevalue("spark").read.parquet
    )
    for call in (
        lambda f: pm.evaluate(f, "y", "p", by="g", average="macro", weight="w", **WRONG),
        lambda f: pm.confusion(f, "y", "p", **WRONG),
        lambda f: pm.evaluate(f, "b", "s", threshold=0.4, **WRONG),
        lambda f: pm.evaluate(f, "b", "s", threshold=0.4, metrics=["selection_rate"]),
        lambda f: pm.evaluate(f, "b", "s", threshold=0.4, weight="w", metrics=["prevalence"]),
    ):
        assert_frame_equal(call(read(path)), call(rows))
    with pytest.raises(pm.DataError, match="'s' gives no prediction"):
        pm.evaluate(read(path), "b", "s", bins=4, unanswered="error")
