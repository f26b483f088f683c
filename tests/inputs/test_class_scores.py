"""A score for each class, as a struct, an Array or a List."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import polars_metrics as pm
from support.label_reference import quietly
from support.running import CONTEXTS, assert_same, column_by_group
from support.score_reference import SCORES
from support.tables import NAMES, per_group, tables

SHARES = (
    st.lists(st.integers(0, 3), min_size=3, max_size=3)
    .filter(any)
    .map(lambda x: [v / sum(x) for v in x])
)
TABLES = tables(st.integers(0, 2), SHARES, (pl.Int64, pl.Array(pl.Float64, 3)))
FORMS = st.sampled_from(["struct", "text struct", "array", "list"])


def one_against_rest(name, average):
    def reference(y, s, w):
        hot = np.eye(3)[y]
        if average == "micro":
            return SCORES[name](hot.ravel(), s.ravel(), None if w is None else w.repeat(3))
        found = [
            (SCORES[name](hot[:, k], s[:, k], w), np.average(hot[:, k], weights=w))
            for k in range(3)
        ]
        found = [pair for pair in found if pair[0] is not None]
        if not found:
            return None
        values, support = zip(*found, strict=True)
        if average in ("worst", "best"):
            return (min if average == "worst" else max)(values)
        return np.average(values, weights=support if average == "weighted" else None)

    return reference


def from_sklearn(function, **options):
    return lambda y, s, w: quietly(function, y, s, sample_weight=w, labels=[0, 1, 2], **options)


CALLS = [
    *(
        (name, {"average": average}, one_against_rest(name, average))
        for name in ("roc_auc", "average_precision")
        for average in ("macro", "weighted", "micro", "worst")
    ),
    ("log_loss", {}, from_sklearn(sk.log_loss)),
    ("brier", {}, from_sklearn(sk.brier_score_loss)),
    ("top_k_accuracy", {"k": 1}, from_sklearn(sk.top_k_accuracy_score, k=1)),
    ("top_k_accuracy", {"k": 2}, from_sklearn(sk.top_k_accuracy_score, k=2)),
]


def in_form(frame, form, order):
    scores = [pl.col("p").arr.get(place) for place in order]
    if form == "text struct":
        fields = [score.alias(NAMES[place]) for score, place in zip(scores, order, strict=True)]
        return frame.with_columns(
            pl.col("y").replace_strict(range(4), NAMES), p=pl.struct(fields)
        ), {}
    if form == "struct":
        return frame.with_columns(
            p=pl.struct(**dict(zip(map(str, order), scores, strict=True)))
        ), {}
    return frame.with_columns(p=pl.concat_arr(scores) if form == "array" else pl.list(scores)), {
        "labels": order
    }


@pytest.mark.parametrize(("name", "options", "reference"), CALLS)
@given(
    TABLES,
    FORMS,
    st.permutations(range(3)),
    st.sampled_from([None, "w"]),
    st.sampled_from(list(CONTEXTS)),
)
def test_beside_scikit_learn(name, options, reference, frame, form, order, weight, context):
    expected = per_group(frame, bool(weight), reference)
    frame, labels = in_form(frame, form, order)
    expr = getattr(pm, name)("y", "p", weight=weight, **options, **labels)
    assert_same(CONTEXTS[context](frame, expr), expected, context)
    output = expr.meta.output_name()
    result = pm.evaluate(frame, "y", "p", by="g", weight=weight, metrics=[output], **labels)
    assert_same(column_by_group(result, output), expected)


FRAME = pl.DataFrame({"y": ["a", "b", "b"], "a": [0.6, 0.7, 0.2], "b": [0.4, 0.3, 0.8]})


def test_two_class_scores_equal_one_score():
    both = pl.struct("a", "b")
    for metric in (pm.brier, pm.log_loss):
        assert_same(
            FRAME.select(metric("y", both)).item(),
            FRAME.select(metric("y", "a", positive="a")).item(),
        )
    assert pm.evaluate(FRAME, "y", both).columns[2:] == ["roc_auc_macro", "average_precision_macro"]


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (pm.log_loss("y", pl.struct("a", c="b")), "label that has no score"),
        (pm.log_loss("y", pl.struct("a", b=pl.col("b") * 2)), "outside 0 to 1"),
        (pm.top_k_accuracy("y", pl.struct("a", b=pl.col("b") * float("nan")), k=1), "NaN"),
        (pm.log_loss("y", pl.list("a", "b")), "pass labels="),
        (pm.log_loss("y", pl.list("a", "b"), labels=["b", "a", "c"]), "one score for each"),
        (pm.log_loss("y", pl.concat_arr("a", "b"), labels=["a", "b", "c"]), "one score for each"),
        (pm.log_loss("y", pl.struct("a", "b"), labels=["a"]), "all its fields"),
        (pm.log_loss("y", pl.struct("a", "b"), positive="a"), "positive= cannot apply"),
        (pm.log_loss(pl.col("y") == "a", pl.struct("a", "b")), "Name each field"),
        (pm.log_loss("y", "a", labels=["a", "b"]), "labels= cannot apply"),
        (pm.roc_auc("y", pl.struct("a", "b")), "needs an average"),
        (pm.roc_auc("y", "a", average="macro"), "a score for each class"),
        (pm.top_k_accuracy("y", "a", k=1), "a score for each class"),
        (pm.ks("y", pl.struct("a", "b")), "two classes"),
    ],
)
def test_errors(expr, message):
    with pytest.raises((pm.DtypeError, pm.DataError), match=message):
        FRAME.select(expr)
