"""Inputs that could be misread give the right value, or an error that says how to mend them."""

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn import metrics as sk

import polars_metrics as pm
from support.running import (
    CONTEXTS,
    assert_everywhere,
    assert_same,
    by_group,
    column_by_group,
    physical_plan,
)


def refused_everywhere(frame, expr, message, error=pm.DataError):
    for run in CONTEXTS.values():
        with pytest.raises(error, match=message):
            run(frame, expr)


def refused_by_verb(verb, frame, message, *columns, **options):
    for by in (None, "g"):
        with pytest.raises(pm.DataError, match=message):
            verb(frame, *columns, by=by, **options)
        with pytest.raises(pm.DataError, match=message):
            verb(frame.lazy(), *columns, by=by, **options).collect()


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float64, pl.String])
@pytest.mark.parametrize(
    ("y", "p"),
    [
        ([[1, 0], [0, 1]], [[0, 1], [1, 0]]),
        ([[1, 0]], [[0, 1]]),
        ([[1, 0], [0, 1], []], [[0, 1], [], [1, 0]]),
        ([[1, 0, 0], [], None], [[0, 1, 0], [0, 0, 1], [0, 0, 1]]),
        ([[0], [2]], [[1, 0, 0], [0, 0, 1]]),
    ],
)
def test_indicator_vectors_are_refused(y, p, dtype):
    frame = pl.DataFrame({"g": 1, "y": y, "p": p}).cast({"y": pl.List(dtype), "p": pl.List(dtype)})
    for expr in (pm.accuracy("y", "p"), pm.f1("y", "p", average="macro")):
        with pytest.raises(pm.DataError, match="indicator vectors"):
            by_group(frame, expr)
    for verb in (pm.evaluate, pm.per_class):
        refused_by_verb(verb, frame, "indicator vectors", "y", "p")


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], ["0", "1"]])
def test_labels_says_that_0_and_1_are_labels(labels):
    a, b = labels[:2]
    frame = pl.DataFrame({"y": [[b, a], [a, b]], "p": [[a, b], [b, a]]})
    assert pm.evaluate(frame, "y", "p", labels=labels)["accuracy"].item() == 1
    assert frame.select(pm.f1("y", "p", average="micro", labels=labels)).item() == 1


@pytest.mark.parametrize(
    ("y", "p", "accuracy"),
    [
        ([[0], [1], [0, 1]], [[0, 1], [0, 1], [0, 1]], 1 / 3),
        ([[0], [1]], [[0], [0]], 1 / 2),
        ([[0, 1], [0, 1]], [[0, 1], [0, 2]], 1 / 2),
    ],
)
def test_lists_that_are_no_vectors_are_labels(y, p, accuracy):
    frame = pl.DataFrame({"g": 1, "y": y, "p": p})
    assert_everywhere(frame, pm.accuracy("y", "p"), {1: accuracy})


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("order", ["forward", "backward", "shuffled"])
def test_weighted_variance_does_not_cancel(offset, order):
    rng, t = np.random.default_rng(0), np.arange(2000)
    y = offset + 1e9 * np.exp(-t / 80) + 10 + rng.normal(size=2000)
    p, w = y + rng.normal(0, 0.5, 2000), 0.97 ** (1999 - t)
    rows = {"forward": t, "backward": t[::-1].copy(), "shuffled": rng.permutation(t)}[order]
    frame = pl.DataFrame({"g": 1, "y": y[rows], "p": p[rows], "w": w[rows]})
    r2 = sk.r2_score(y, p, sample_weight=w)
    expected = {
        "r2": r2,
        "explained_variance": sk.explained_variance_score(y, p, sample_weight=w),
        "adjusted_r2": 1 - (1 - r2) * 1999 / 1998,
    }
    result = pm.evaluate(frame, "y", "p", weight="w", metrics=list(expected), n_features=1)
    tolerance = 1e-6 if offset else 1e-9
    assert_same(result.select(list(expected)).row(0, named=True), expected, tolerance=tolerance)
    assert_everywhere(frame, pm.r2("y", "p", weight="w"), {1: r2})


SCORES = pl.DataFrame(
    {
        "s": [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9],
        "g": [1] * 4 + [2] * 4,
        "y": [0, 0, 1, 1] * 2,
        "p": [0, 1, 0, 1, 1, 1, 1, 1],
    }
)


@pytest.mark.parametrize(
    "threshold",
    [
        cs.by_name("s").median(),
        cs.float().median(),
        pl.col("^s$").median(),
        pl.nth(0).median(),
        pl.first().median(),
        pl.len() / 16,
        pl.int_range(pl.len()) / 10,
        pl.row_index() / 10,
        pl.sum_horizontal(cs.integer()) / 3,
        pl.col("s").filter(pl.col("y") == 1).min(),
        pm.precision("y", "p") / 2,
    ],
    ids=str,
)
def test_a_verbs_input_sees_its_own_group(threshold):
    alone = {
        g: part.drop("g").select(pm.recall("y", "s", threshold=threshold)).item()
        for (g,), part in SCORES.group_by("g")
    }
    assert_same(by_group(SCORES, pm.recall("y", "s", threshold=threshold)), alone)
    for frame in (SCORES, SCORES.lazy()):
        result = pm.evaluate(frame, "y", "s", by="g", threshold=threshold).lazy().collect()
        assert_same(column_by_group(result, "recall"), alone)


def test_a_feature_sees_its_own_group():
    high = (pl.col("s") > pl.col("s").median()).alias("high")
    options = {"by": "g", "metric": "accuracy", "min_rows": 1}
    found = pm.worst_slices(SCORES, "y", "p", features=[high], **options)
    assert found.select("g", "slice", "value").rows() == [(2, "high = false", 0.0)]


def test_a_series_is_a_column_of_the_whole_frame():
    result = pm.evaluate(SCORES, "y", pl.lit(SCORES["p"]), by="g")
    assert result["recall"].to_list() == [0.5, 1]


@pytest.mark.parametrize("width", [pl.Float16, pl.Float32, pl.Float64])
@pytest.mark.parametrize(
    ("threshold", "rounded"),
    [
        (pl.lit(0.7), True),
        (pl.when(pl.col("g") == 1).then(0.7).otherwise(0.2), True),
        (pl.when(pl.len() > 1).then(0.7).otherwise(0.2), True),
        (pl.repeat(0.7, pl.len()), True),
        (pl.lit(0.7, pl.Float64), False),
    ],
    ids=str,
)
def test_a_threshold_has_the_width_that_it_has_in_agg(threshold, rounded, width):
    frame = pl.DataFrame({"g": 1, "y": [1, 1, 1, 0], "s": [0.7, 0.7, 0.9, 0.1]}).cast({"s": width})
    recall = 1 / 3 if width == pl.Float32 and not rounded else 1.0
    assert_same(by_group(frame, pm.recall("y", "s", threshold=threshold)), {1: recall})
    for by in (None, "g"):
        result = pm.evaluate(frame, "y", "s", by=by, threshold=threshold)
        assert_same(result["recall"].item(), recall)


NEAR_MISSES = [("Fraud", "fraud"), ("fraud", " fraud "), ("caf\u00e9", "cafe\u0301")]


def naming(named, found):
    # Polars escapes a combining accent where it quotes a message.
    first, second = f"'{named}'", f"'{found}'".replace("\u0301", ".+?")
    return f"{first}.*{second}|{second}.*{first}"


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(("named", "found"), NEAR_MISSES)
def test_a_near_miss_of_positive(named, found, dtype):
    frame = pl.DataFrame({"g": 1, "y": [found] * 3, "s": 0.1}).cast({"y": dtype})
    message = naming(named, found)
    refused_everywhere(frame, pm.accuracy("y", "s", threshold=0.5, positive=named), message)
    refused_everywhere(frame, pm.brier("y", "s", positive=named), message)
    for verb in (pm.evaluate, pm.tally):
        refused_by_verb(verb, frame, message, "y", "s", threshold=0.5, positive=named)


@pytest.mark.parametrize(("named", "found"), NEAR_MISSES)
def test_a_near_miss_in_labels(named, found):
    frame = pl.DataFrame({"g": 1, "y": ["ok", "ok"], "p": ["ok", found]})
    message, labels = naming(named, found), ["ok", named]
    refused_everywhere(frame, pm.f1("y", "p", average="macro", labels=labels), message)
    refused_everywhere(frame, pm.confusion_matrix("y", "p", labels=labels), message)
    refused_everywhere(frame, pm.log_loss("p", pl.list(0.5, 0.5), labels=labels), message)
    lists = frame.with_columns(pl.list("y"), pl.list("p"))
    refused_everywhere(lists, pm.f1("y", "p", average="macro", labels=labels), message)
    for verb in (pm.evaluate, pm.per_class):
        for rows in (frame, lists, frame.cast({"p": pl.Enum(["ok", found])})):
            refused_by_verb(verb, rows, message, "y", "p", labels=labels)


def test_a_near_miss_of_an_enums_category():
    frame = pl.DataFrame({"y": ["fraud"]}, {"y": pl.Enum(["fraud", "ok"])})
    with pytest.raises(pm.DtypeError, match=naming("Fraud", "fraud")):
        frame.select(pm.recall("y", "y", positive="Fraud"))


def test_absent_classes_and_classes_that_differ_by_case_are_legal():
    frame = pl.DataFrame({"g": 1, "y": ["a", "A", "A"], "p": ["a", "a", "A"]})
    assert_everywhere(frame, pm.recall("y", "p", positive="A"), {1: 0.5})
    assert_everywhere(frame.head(1), pm.accuracy("y", "p", positive="b"), {1: 1.0})
    report = pm.per_class(frame, "y", "p", labels=["a", "A", "b"])
    assert report["recall"].to_list() == [1, 0.5, None]


def test_spelling_checks_stream():
    frame = pl.LazyFrame({"g": 1, "y": ["a", "b"]})
    lists = pm.f1(pl.list("y"), pl.list("y"), average="samples", labels=["a"])
    scores = pm.log_loss("y", pl.list(0.5, 0.5), labels=["a", "b"])
    query = frame.group_by("g").agg(pm.recall("y", "y", positive="a"), lists, scores)
    assert "in-memory-map" not in physical_plan(query)


@pytest.mark.parametrize(
    "scores",
    [[1.0] * 3, [0.0] * 3, [0.5, 0.3, 0.1], [0.3512, 0.3512, 0.3212], [1.0, 1.0] + [0.0] * 300],
    ids=lambda scores: str(scores[:3]),
)
@pytest.mark.parametrize("name", ["log_loss", "brier"])
def test_scores_that_are_no_distribution(name, scores):
    frame, labels = pl.DataFrame({"g": 1, "y": [0], "s": [scores]}), range(len(scores))
    refused_everywhere(frame, getattr(pm, name)("y", "s", labels=labels), "do not sum to 1")
    refused_by_verb(pm.evaluate, frame, "do not sum to 1", "y", "s", labels=labels, metrics=[name])


@pytest.mark.parametrize("classes", [3, 30, 300])
@pytest.mark.parametrize(
    ("decimals", "width"), [(2, "f8"), (2, "f4"), (3, "f8"), (4, "f4"), (15, "f4"), (15, "f2")]
)
def test_rounded_probabilities_pass(classes, decimals, width):
    scores = np.random.default_rng(0).dirichlet(np.ones(classes), 200).round(decimals).astype(width)
    frame = pl.DataFrame({"y": 0, "s": scores})
    expected = ((scores.astype(float) - np.eye(classes)[0]) ** 2).sum(axis=1).mean()
    assert_same(frame.select(pm.brier("y", "s", labels=range(classes))).item(), float(expected))


def test_a_missing_score_is_no_fault_of_the_sum():
    frame = pl.DataFrame({"y": 0, "s": [[0.5, None], [1.0, 0.0]]})
    result = pm.evaluate(frame, "y", "s", labels=[0, 1], metrics=["brier"])
    assert result.row(0) == (1, 1, 0)


@pytest.mark.parametrize(("count", "copies"), [(2**62, 1), (2**62, 4), (2**53, 512)])
def test_counts_do_not_wrap(count, copies):
    cells = pl.DataFrame({"g": 1, "truth": [0, 0, 1, 1], "predicted": [0, 1, 0, 1], "count": count})
    cells = pl.concat([cells] * copies)
    for verb in (pm.evaluate, pm.confusion, pm.tally):
        refused_by_verb(verb, cells, "count column adds up")
    with pytest.raises(pm.DataError, match="count column adds up"):
        pm.evaluate(duckdb.from_arrow(cells.to_arrow()))


def test_counts_just_under_the_limit_are_exact():
    cells = pl.DataFrame({"truth": [0, 1], "predicted": [0, 0], "count": [2**61, 2**61 - 1]})
    for frame in (cells, duckdb.from_arrow(cells.to_arrow())):
        result = pm.evaluate(frame, metrics=["accuracy", "f1_micro"])
        assert result.row(0) == (
            2**62 - 1,
            0,
            0.5,
            0.5,
        )


def test_limits():
    many = pl.DataFrame({"g": range(2000), "y": 0, "p": 1})
    features = [pl.col("g").alias(str(n)) % 2 for n in range(20)]
    for call in (
        lambda: pm.confusion(many, "y", "p", labels=range(30_000)),
        lambda: many.select(pm.confusion_matrix("y", "p", labels=range(30_000))),
        lambda: pm.f1("y", "p", average="macro", labels=range(10**9)),
        lambda: pm.worst_slices(many, "y", "p", features=features, depth=20),
    ):
        with pytest.raises(pm.OptionError, match="limit"):
            call()
    with pytest.raises(pm.OptionError, match="bins="):
        pm.calibration_error("y", "p", bins=10**9)
    for verb, classes in ((pm.confusion, 300), (pm.per_class, 100_000)):
        with pytest.raises(pm.DataError, match=r"limit.*2000 groups"):
            verb(many, "y", "p", by="g", labels=range(classes))
        with pytest.raises(pm.DataError, match=r"limit.*2000 groups"):
            verb(many.lazy(), "y", "p", by="g", labels=range(classes)).collect()


@pytest.mark.parametrize(
    ("selector", "message"),
    [(pl.col("y", "p"), "selects 2 columns"), (cs.string(), "selects none")],
)
def test_a_selector_must_be_one_column(selector, message):
    for expr in (pm.accuracy(selector, "p"), pm.mae("y", "p", weight=selector)):
        refused_everywhere(SCORES, expr, message, pm.OptionError)
    for by in (None, "g"):
        with pytest.raises(pm.OptionError, match=f"truth must be one column.*{message}"):
            pm.evaluate(SCORES, selector, "p", by=by)


@pytest.mark.parametrize("kept", [pl.col("y") == 1, pl.col("s") == 0.1, pl.col("s") > 1], ids=str)
def test_a_filter_on_one_side_is_refused(kept):
    truth = pl.col("y").filter(kept)
    for metric in (pm.accuracy, pm.mae, pm.roc_auc):
        refused_everywhere(SCORES, metric(truth, "p"), "differ in length")
    refused_by_verb(pm.evaluate, SCORES, "differ in length", truth, "p")


def test_a_filter_on_both_sides_pairs_its_rows():
    pair = [pl.col(name).filter(pl.col("y") == 1) for name in ("y", "p")]
    assert_everywhere(SCORES, pm.accuracy(*pair), {1: 0.5, 2: 1.0})
    assert pm.evaluate(SCORES, *pair)["accuracy"].item() == 0.75


def test_a_selector_of_class_scores_is_one_struct_and_streams():
    frame = pl.LazyFrame({"g": 1, "y": ["a", "b"], "a": [1.0, 0.5], "b": [0.0, 0.5]})
    truth, scores = cs.string(), pl.struct(cs.float())
    for query in (
        frame.group_by("g").agg(pm.brier(truth, scores)),
        pm.evaluate(frame, truth, scores, by="g", metrics=["brier"]),
    ):
        assert query.collect()["brier"].item() == 0.125
        assert "in-memory-map" not in physical_plan(query)
        assert ".over(" not in query.explain().rpartition("AGGREGATE")[2]


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [([[1, -1, -1], [-1, 1, -1]], [[-1, 1, -1], [1, -1, -1]]), ([[1, 0, 0], [0, 1, 0, 0]],) * 2],
)
def test_vectors_of_plus_and_minus_one_or_of_several_lengths(truth, predicted):
    with pytest.raises(pm.DataError, match="indicator vectors"):
        pm.evaluate(pl.DataFrame({"y": truth, "p": predicted}), "y", "p")
