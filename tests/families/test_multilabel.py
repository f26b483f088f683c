"""Lists of labels, beside scikit-learn on indicator matrices."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import polars_metrics as pm
from support.label_reference import IN_SKLEARN, PARAMETERS, average_of_counts, class_counts, quietly
from support.running import CONTEXTS, assert_everywhere, assert_same, column_by_group
from support.tables import ENUM, NAMES, per_group, tables

# Lists such as [0, 1] are left out, because a group of them is refused as indicator vectors.
SETS = st.lists(st.integers(0, 3), max_size=4).filter(lambda s: len(s) < 2 or max(s) > 1)
# Many repeats in the truth would be refused as sequences.
TABLES = tables(
    SETS.filter(lambda s: len(set(s)) == len(s)), SETS, (pl.List(pl.Int64), pl.List(pl.Int64))
)
DTYPES = st.sampled_from(
    [
        (pl.Int64, pl.Int64),
        (pl.UInt8, pl.Float64),
        (pl.String, pl.Categorical),
        (ENUM, ENUM),
        (ENUM, pl.String),
    ]
)
WEIGHT = st.sampled_from([None, "w"])


def indicators(sets):
    return np.array([[label in labels for label in range(5)] for labels in sets], dtype=int)


def check(name, frame, dtypes, weight, context, reference, **options):
    expected = per_group(
        frame, bool(weight), lambda y, p, w: reference(indicators(y), indicators(p), w)
    )
    if not dtypes[0].is_numeric():
        names = dict(enumerate([*NAMES, "extra"]))
        frame = frame.with_columns(
            pl.col("y", "p").list.eval(pl.element().replace_strict(names, return_dtype=pl.String))
        )
        if options.get("labels"):
            options["labels"] = [names[label] for label in options["labels"]]
    frame = frame.cast({"y": pl.List(dtypes[0]), "p": pl.List(dtypes[1])})
    expr = getattr(pm, name)("y", "p", weight=weight, **options, **PARAMETERS.get(name, {}))
    assert_same(CONTEXTS[context](frame, expr), expected, context)
    output = expr.meta.output_name()
    result = pm.evaluate(frame, "y", "p", by="g", weight=weight, metrics=[output], **options)
    assert_same(column_by_group(result, output), expected)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "samples", "worst"])
@pytest.mark.parametrize("name", [*IN_SKLEARN, "specificity"])
@given(
    TABLES,
    DTYPES,
    WEIGHT,
    st.sampled_from(list(CONTEXTS)),
    st.sampled_from([None, [4, 0, 2]]),
    st.sampled_from([None, 1.0]),
)
def test_averages(name, average, frame, dtypes, weight, context, labels, fill):
    if (name, average) == ("specificity", "samples"):
        labels = [4, 0, 2]

    def reference(y, p, w):
        covered = labels or list(np.flatnonzero((y | p).any(axis=0)))
        if average == "samples" and name in IN_SKLEARN:
            return quietly(
                IN_SKLEARN[name],
                y,
                p,
                average=average,
                labels=labels,
                sample_weight=w,
                zero_division=fill or 0,
            )
        if average == "samples":
            rows = [
                [class_counts(a[covered], b[covered], None, 1)] for a, b in zip(y, p, strict=True)
            ]
            return np.average([average_of_counts(name, r, "macro", fill) for r in rows], weights=w)
        if not covered:
            return fill
        value = average_of_counts(
            name, [class_counts(y[:, k], p[:, k], w, 1) for k in covered], average, fill
        )
        if value is not None and name in IN_SKLEARN and average != "worst":
            theirs = quietly(
                IN_SKLEARN[name],
                y,
                p,
                average=average,
                labels=covered,
                sample_weight=w,
                zero_division=fill or 0,
            )
            assert value == pytest.approx(theirs)
        return value

    check(
        name,
        frame,
        dtypes,
        weight,
        context,
        reference,
        average=average,
        labels=labels,
        zero_division=fill,
    )


@pytest.mark.parametrize("context", CONTEXTS)
@given(TABLES, DTYPES, WEIGHT)
def test_accuracy_and_hamming_loss(context, frame, dtypes, weight):
    check(
        "accuracy",
        frame,
        dtypes,
        weight,
        context,
        lambda y, p, w: sk.accuracy_score(y, p, sample_weight=w),
    )
    check(
        "hamming_loss",
        frame,
        dtypes,
        weight,
        context,
        lambda y, p, w: sk.hamming_loss(y, p, sample_weight=w),
        labels=range(5),
    )


@given(TABLES, WEIGHT, st.sampled_from([None, [4, 2, 0]]))
def test_reports(frame, weight, labels):
    result = pm.per_class(frame, "y", "p", by="g", weight=weight, labels=labels)
    result = result.drop_nulls("label").drop("n", "n_missing", "missing_share")
    reports = {g: result.filter(pl.col("g").eq_missing(g)).drop("g") for g in set(frame["g"])}
    expected = {g: report.to_dicts() for g, report in reports.items()}
    assert_everywhere(frame, pm.class_report("y", "p", weight=weight, labels=labels), expected)
    matrices = per_group(
        frame,
        bool(weight),
        lambda y, p, w: sk.multilabel_confusion_matrix(
            indicators(y), indicators(p), sample_weight=w
        ),
    )
    for g, matrix in matrices.items():
        if matrix is not None:
            counts = reports[g].select("tn", "fp", "fn", "tp").rows()
            assert_same(
                counts, matrix[reports[g]["label"].to_list()].reshape(-1, 4).astype(float).tolist()
            )


@given(TABLES)
def test_chunks_with_no_rows(frame):
    chunked = pl.concat(frame.iter_slices(2), rechunk=False).filter(pl.col("w") == 1.0)
    names = ["accuracy", "f1_macro", "f1_samples"]
    expected = pm.evaluate(chunked.rechunk(), "y", "p", metrics=names).row(0)[2:]
    assert_same(pm.evaluate(chunked, "y", "p", metrics=names).row(0)[2:], expected)
    exprs = [pm.accuracy("y", "p"), *(pm.f1("y", "p", average=a) for a in ("macro", "samples"))]
    assert_same(chunked.select(exprs).row(0), expected)


def test_empty_null_and_repeated():
    frame = pl.DataFrame({"y": [[], None, [1, 1]], "p": [[], [1], [1]]})
    assert pm.evaluate(frame, "y", "p").row(0) == (2, 1, 1, 1, 1, 1)
    assert pm.per_class(frame, "y", "p").row(0)[:6] == (1, 1, 1, 0, 0, 1)
    assert pm.evaluate(frame.head(1).with_columns(y=[], p=[]), "y", "p")["accuracy"].item() == 1


@pytest.mark.parametrize(
    ("y", "p", "expr", "message"),
    [
        ([[1]], [[1]], pm.f1("y", "p"), "needs an average"),
        ([[1]], [[1]], pm.mcc("y", "p"), "not defined for lists"),
        ([[1]], [[1]], pm.confusion_matrix("y", "p"), "one label for each row"),
        ([[1]], [[1]], pm.fpr("y", "p", average="samples"), "needs labels="),
        ([[1]], [1], pm.accuracy("y", "p"), "on both sides"),
        ([[1]], [["1"]], pm.accuracy("y", "p"), "text cannot be compared"),
        ([[True]], [[True]], pm.accuracy("y", "p"), "indicator"),
        ([[1, 0, 1], [0, 1, 0]], [[0, 1, 0], [1, 0, 1]], pm.accuracy("y", "p"), "indicator"),
        ([[1, 0, 1], [0, 1, 0]], [[0, 1, 0], [1, 0, 1]], pm.class_report("y", "p"), "indicator"),
        ([[1]], [[0.4]], pm.accuracy("y", "p"), "fractional"),
        ([[1, None]], [[1]], pm.f1("y", "p", average="macro"), "null inside a list"),
        ([1], [1], pm.f1("y", "p", average="samples"), "for List columns"),
        ([1], [1], pm.hamming_loss("y", "p", labels=[1]), "for List columns"),
    ],
)
def test_errors(y, p, expr, message):
    with pytest.raises((pm.DtypeError, pm.DataError), match=message):
        pl.DataFrame({"y": y, "p": p}).select(expr)


@pytest.mark.parametrize("verb", [pm.evaluate, pm.per_class])
def test_verbs_refuse_indicator_vectors(verb):
    frame = pl.LazyFrame({"g": 1, "y": [[1, 0, 1], [0, 1, 0]], "p": [[0, 1, 0], [1, 0, 1]]})
    with pytest.raises(pm.DataError, match="indicator"):
        verb(frame, "y", "p", by="g").select("g").collect()
    with pytest.raises(pm.DataError, match="sequences"):
        verb(frame, "y", "p", labels=[0, 1]).collect()
    sets = frame.with_columns(pl.col("y").list.unique())
    assert verb(sets, "y", "p", labels=[0, 1]).select("^recall.*$").collect()[0, 0] == 1


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([0, 2, 127], pl.Int8),
        ([-5, 3, 2**62], pl.Int64),
        ([1, 2, 2**100], pl.Int128),
        (["", "a", "é"], pl.String),
        (["", "a", "é"], pl.Categorical),
        (["a", "b", "c"], pl.Enum(["a", "x", "b", "c"])),
    ],
)
def test_labels_of_any_size_in_many_batches(labels, dtype, monkeypatch):
    monkeypatch.setattr("polars_metrics._families.multilabel.entries._BATCH_ROWS", 7)
    a, b, c = labels
    lists = {"y": [[a, b, b], [], [c], None] * 40, "p": [[b, c], [a], [c, c], [a]] * 40}
    rows = pl.DataFrame(lists, schema=dict.fromkeys(lists, pl.List(dtype)))
    expected = [(a, 0, 40, 40, 40), (b, 40, 0, 0, 80), (c, 40, 40, 0, 40)]
    listed = rows.select(pm.class_report("y", "p")).item().struct.unnest()
    for table in (listed, pm.per_class(rows, "y", "p")):
        assert table.select("label", "tp", "fp", "fn", "tn").rows() == expected
