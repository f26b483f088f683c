"""Bad input gets an error that names the column, the cause and the mend, at the right time."""

from datetime import date

import polars as pl
import pytest

import polars_metrics as pm
from support.running import CONTEXTS

NAN, INF = float("nan"), float("inf")


def frame_of(y, p, **more):
    return pl.DataFrame({"g": 1, "y": y, "p": p, **more})


BAD_VALUES = [
    ("recall", [1.0, NAN], [1, 0], {}, r"'y' holds NaN.*fill_nan\(None\)"),
    ("accuracy", [1, None], [1.0, NAN], {}, "'p' holds NaN"),
    ("recall", [1, 0], [0.9, NAN], {"threshold": 0.5}, "'p' holds NaN"),
    ("recall", [1, 0], [0.9, 0.1], {"threshold": pl.lit(NAN)}, "threshold expression holds NaN"),
    ("accuracy", [1, 0], [0.9, 0.0], {}, "'p' holds a fractional.*threshold="),
    ("mcc", [1, 0], [INF, 0.0], {}, "'p' holds a fractional, infinite"),
    ("precision", [0, 1, 2], [0, 2, 1], {}, "'y' holds a label other than 0 and 1.*average="),
    ("precision", [1, -1], [1, 1], {}, "other than 0 and 1.*positive="),
    ("recall", ["a", "b"], ["a", "c"], {"positive": "a"}, "two different labels.*b and c"),
    ("recall", ["spam", "ham"], ["spam", "spam"], {"positive": "Spam"}, "misspelt"),
    ("recall", [0, 1], [0, 1], {"positive": 2}, "two different labels"),
    ("recall", [0, 1, 2], [0.1, 0.2, 0.3], {"threshold": 0.2}, "other than 0 and 1"),
    (
        "mcc",
        ["a", "b"],
        ["a", "c"],
        {"labels": ["a", "b"]},
        "'p' holds a label that labels= does not",
    ),
    ("kappa", [1, 3], [1, 2], {"labels": [1, 2]}, "'y' holds a label that labels= does not"),
    ("recall", [1, 0], [1, 0], {"weight": pl.col("y") - 1}, "negative or infinite weight"),
    ("mcc", [1, 0], [1, 0], {"weight": 1 / pl.col("y")}, "negative or infinite weight"),
    ("accuracy", [1, 0], [1, 0], {"weight": pl.col("y") / pl.col("y")}, "holds NaN"),
]


@pytest.mark.parametrize(("name", "y", "p", "options", "message"), BAD_VALUES)
def test_bad_values_fail_when_the_query_runs(name, y, p, options, message):
    frame = frame_of(y, p)
    for run in CONTEXTS.values():
        with pytest.raises(pm.DataError, match=message):
            run(frame, getattr(pm, name)("y", "p", **options))
    with pytest.raises(pm.DataError, match=message) as caught:
        pm.evaluate(frame, "y", "p", metrics=[name], **options)
    assert "conversion" not in str(caught.value)
    for by in ("g", None):
        query = pm.evaluate(frame.lazy(), "y", "p", by=by, metrics=[name], **options)
        for selected in (by or "n", "n_missing", pl.len()):
            for engine in ("streaming", "in-memory"):
                with pytest.raises(pm.DataError, match=message):
                    query.select(selected).collect(engine=engine)


@pytest.mark.parametrize("verb", [pm.confusion, pm.per_class, pm.tally])
def test_every_verb_checks_whichever_columns_are_selected(verb):
    query = verb(frame_of([1, 0], [1.0, NAN]).lazy(), "y", "p", by="g")
    with pytest.raises(pm.DataError, match="NaN"):
        query.select("g").collect()


def test_one_field_of_a_report_is_checked_too():
    with pytest.raises(pm.DataError, match="other than 0 and 1"):
        frame_of([2], [1]).lazy().select(pm.binary_report("y", "p").struct["n_missing"]).collect()


def test_a_matrix_refuses_an_unlisted_label():
    frame = frame_of(["a", "b"], ["a", "c"])
    with pytest.raises(pm.DataError, match=r"does not list.*Found: c"):
        pm.confusion(frame, "y", "p", labels=["a", "b"])
    with pytest.raises(pm.DataError, match="does not list"):
        frame.select(pm.confusion_matrix("y", "p", labels=["a", "b"]))


def test_other_labels_are_judged_group_by_group():
    frame = frame_of(["a", "b", "a", "c"], ["a", "b", "c", "c"], g=[1, 1, 2, 2])
    assert pm.evaluate(frame, "y", "p", by="g", positive="a")["recall"].to_list() == [1, 0]


ENUM = pl.Series(["a"], dtype=pl.Enum(["a", "b"]))


@pytest.mark.parametrize(
    ("name", "y", "p", "options", "message"),
    [
        ("accuracy", ["1"], [1], {}, "'y' is String and column 'p' is Int64"),
        ("accuracy", ["true"], [True], {}, "text cannot be compared"),
        ("recall", ["a"], ["a"], {}, "never guessed.*positive="),
        ("recall", ["1"], ["1"], {"positive": 1}, "Write it as text"),
        ("recall", [1], [1], {"positive": "1"}, "Write it as a number"),
        ("recall", ENUM, ["a"], {"positive": "A"}, "not a value of column 'y'"),
        ("recall", [True], [True], {"positive": 2}, "not a value of column 'y'"),
        ("recall", [1], ["0.5"], {"threshold": 0.5}, "'p' is String.*must be a number"),
        ("recall", [1], [1], {"weight": pl.col("y").cast(str)}, "weight must be a number"),
        ("mcc", [1], [1], {"labels": ["1"]}, "labels= has '1'"),
        ("accuracy", [date(2020, 1, 1)], [date(2020, 1, 1)], {}, "cannot hold labels"),
    ],
)
def test_bad_dtypes_fail_when_the_plan_is_resolved(name, y, p, options, message):
    frame = frame_of(y, p).lazy()
    expr = getattr(pm, name)("y", "p", **options)
    with pytest.raises(pm.DtypeError, match=message):
        frame.select(expr).collect_schema()
    with pytest.raises(pm.DtypeError, match=message):
        pm.evaluate(frame, "y", "p", metrics=[name], **options)


def test_weighted_kappa_needs_a_scale():
    with pytest.raises(pm.DtypeError, match="labels="):
        frame_of([1, 5], [1, 2]).select(pm.kappa("y", "p", weighting="linear"))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (pm.recall, {"average": "mean"}, "not one of"),
        (pm.recall, {"average": None}, "not one of"),
        (pm.recall, {"labels": [0, 1]}, "labels= cannot apply"),
        (pm.recall, {"average": "macro", "positive": 1}, "positive= cannot apply"),
        (pm.class_report, {"positive": 1}, "positive= cannot apply"),
        (pm.mcc, {"positive": 1, "labels": [0, 1]}, "cannot be combined"),
        (pm.mcc, {"labels": []}, "empty"),
        (pm.mcc, {"labels": "ab"}, "must be a list"),
        (pm.mcc, {"labels": {1, 2}}, "in their order"),
        (pm.mcc, {"labels": [1, 1.0]}, "duplicate"),
        (pm.mcc, {"labels": [1, "a"]}, "mixes"),
        (pm.mcc, {"labels": [1, None]}, "no label"),
        (pm.recall, {"positive": 0.5}, "no label"),
        (pm.recall, {"threshold": NAN}, "must be a number"),
        (pm.recall, {"zero_division": 0.5}, "0.0, 1.0"),
        (pm.recall, {"weight": [1, 2]}, "column name"),
        (pm.fbeta, {"beta": -1}, "beta"),
        (pm.cost, {"fp_cost": 1, "fn_cost": INF}, "fn_cost"),
        (pm.kappa, {"weighting": "cubic"}, "not one of"),
        (pm.confusion_matrix, {"normalize": "true"}, "not one of"),
    ],
)
def test_bad_options_fail_at_the_call(function, options, message):
    with pytest.raises(pm.OptionError, match=message):
        function("y", "p", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["recal"]}, "Did you mean 'recall'"),
        ({"metrics": ["tpr"]}, "Did you mean 'recall'"),
        ({"metrics": ["mcc_macro"]}, "takes no average"),
        ({"metrics": ["fbeta"]}, "fbeta_<beta>"),
        ({"metrics": ["f1", "f1"]}, "twice"),
        ({"metrics": []}, "one or more"),
        ({"metrics": ["cost"]}, "fp_cost"),
        ({"fp_cost": 1}, "fp_cost= cannot apply"),
        ({"metrics": ["accuracy"], "average": "macro"}, "average= cannot apply"),
        ({"metrics": ["accuracy"], "labels": [0, 1]}, "labels= cannot apply"),
        ({"average": "macro", "positive": 1}, "positive= cannot apply"),
        ({"by": pl.col("g").alias("recall")}, "key 'recall' collides"),
    ],
)
def test_bad_options_of_evaluate(options, message):
    with pytest.raises(pm.OptionError, match=message):
        pm.evaluate(frame_of([1], [1]).lazy(), "y", "p", **options)


def test_a_tally_is_not_read_as_rows():
    stored = pm.tally(frame_of([1, 1, 0], [1, 1, 1]), "y", "p")
    with pytest.raises(pm.OptionError, match="looks like a tally"):
        pm.evaluate(stored, "truth", "predicted")
    assert pm.evaluate(stored, "truth", "predicted", count="count")["tp"].item() == 2
    with pytest.raises(pm.OptionError, match="weight= cannot apply to a tally"):
        pm.evaluate(stored, weight="count")
    with pytest.raises(pm.OptionError, match="no column 'truth'"):
        pm.evaluate(frame_of([1], [1]))
