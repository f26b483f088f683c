"""`compare(breakdown=)`, against one call of `compare` for each class or kind of error."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm

CLASSES = ["ant", "bee", "cat", "dog"]
TESTS = ["baseline_value", "candidate_value", "difference", "ci_low", "ci_high", "p_value"]
OVERALL = [f"overall_{n}" for n in ("baseline_value", "difference", "ci_low", "ci_high", "p_value")]
WIDE = {"predicted": ["old", "new"], "baseline": "old"}


@pytest.fixture(scope="module")
def rows():
    random, size = np.random.default_rng(1), 600
    truth = random.choice(CLASSES, size)

    def answers(right):
        return np.where(random.random(size) < right, truth, random.choice(CLASSES, size))

    return pl.DataFrame(
        {
            "id": np.arange(size),
            "g": random.choice(["a", "b"], size),
            "user": random.integers(0, 60, size),
            "w": random.integers(1, 5, size) / 3,
            "times": random.integers(1, 4, size),
            "y": truth,
            "old": answers(0.8),
            "new": answers(0.6),
        }
    ).with_columns(
        pl.when(pl.Series(random.random(size) > 0.04)).then(name) for name in ("y", "old", "new")
    )


def long(rows):
    others = [name for name in rows.collect_schema() if name not in ("old", "new")]
    return rows.unpivot(["old", "new"], index=others, variable_name="m", value_name="p")


def compare(rows, pairing, **options):
    if pairing == "columns":
        return pm.compare(rows, "y", **WIDE, **options)
    on = "id" if pairing == "ids" else None
    return pm.compare(long(rows), "y", "p", model="m", baseline="old", on=on, **options)


def assert_same(found, expected, columns, tolerance=1e-9):
    assert_frame_equal(found[columns], expected[columns], rel_tol=tolerance, abs_tol=1e-12)


OPTIONS = [
    {},
    {"by": "g", "totals": "g", "weight": "w"},
    {"by": "g", "unanswered": "wrong"},
]
PAIRINGS = ["columns", "ids", "samples"]


def flags(label, options):
    is_it = pl.col("old", "new") == label
    return is_it.fill_null(False) if "unanswered" in options else is_it


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("pairing", PAIRINGS)
def test_each_class_is_compared_against_the_rest(rows, pairing, options):
    metrics = ["recall", "precision", "f1", "fpr", "jaccard"]
    found = compare(rows, pairing, breakdown="class", metrics=metrics, **options)
    assert found["label"].unique(maintain_order=True).to_list() == CLASSES
    for label in CLASSES[:2]:
        against_rest = rows.with_columns(flags(label, options), pl.col("y") == label)
        expected = compare(against_rest, pairing, metrics=metrics, **options)
        assert_same(found.filter(label=label), expected, ["model", "metric", *TESTS, *OVERALL])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("pairing", PAIRINGS)
def test_each_confusion_is_a_share_of_its_true_class(rows, pairing, options):
    found = compare(rows, pairing, breakdown="confusion", **options)
    assert found["metric"].unique().to_list() == ["share"]
    assert found["predicted"].has_nulls() == ("unanswered" in options)
    for truth, predicted in [("ant", "dog"), ("cat", "bee")]:
        own = rows.filter(y=truth).with_columns(flags(predicted, options), y=True)
        expected = compare(own, pairing, metrics=["recall"], **options)
        sizes = ["n", "n_unpaired", "n_baseline", "n_candidate", "n_missing"]
        assert_same(
            found.filter(truth=truth, predicted=predicted), expected, [*sizes, *TESTS, *OVERALL]
        )


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_clusters_widen_each_class_as_they_do_against_the_rest(rows, pairing):
    found = compare(rows, pairing, breakdown="class", cluster="user").filter(label="bee")
    against_rest = rows.with_columns(pl.col("y", "old", "new") == "bee")
    expected = compare(against_rest, pairing, metrics=["recall", "precision", "f1"], cluster="user")
    assert_same(found, expected, ["n_clusters", *TESTS], 1e-6)


@pytest.mark.parametrize("are_shared", [True, False])
@pytest.mark.parametrize("pairing", ["ids", "samples"])
def test_clusters_of_one_size_give_a_confusion_its_exact_interval(pairing, are_shared):
    random = np.random.default_rng(2)
    rows = pl.DataFrame({"id": range(400), "y": "a"}).with_columns(
        pl.Series(name, random.choice(["a", "b", "c"], 400, p=[0.8, share, 0.2 - share]))
        for name, share in (("old", 0.05), ("new", 0.15))
    )
    is_apart = pairing == "samples" and not are_shared
    user = pl.col("id") // 5 + pl.when(pl.col("m") == "new").then(1000 * is_apart).otherwise(0)
    found = compare(rows, pairing, breakdown="confusion", cluster=user).filter(predicted="b")
    as_flags = rows.with_columns(pl.col("old", "new") == "b", y=True)
    expected = compare(as_flags, pairing, metrics=["recall"], cluster=user)
    assert_same(found, expected, ["n_clusters", "difference", "ci_low", "ci_high"], 0.01)


@pytest.mark.parametrize("breakdown", ["class", "confusion"])
def test_counts_tallies_and_lazy_frames_give_what_the_rows_do(rows, breakdown):
    repeated = rows.select(pl.all().repeat_by("times").explode())
    counted = compare(rows, "columns", breakdown=breakdown, count="times", by="g")
    assert_frame_equal(counted, compare(repeated, "columns", breakdown=breakdown, by="g"))
    options = {"model": "m", "baseline": "old", "by": "g", "breakdown": breakdown}
    expected = pm.compare(long(rows), "y", "p", **options)
    assert_frame_equal(
        pm.compare(pm.tally(long(rows), "y", "p", by=["g", "m"]), **options), expected
    )
    assert_frame_equal(pm.compare(long(rows).lazy(), "y", "p", **options).collect(), expected)
    for pairing in PAIRINGS:
        lazy = compare(rows.lazy(), pairing, breakdown=breakdown, cluster="user", weight="w")
        assert lazy.collect_schema() == lazy.collect().schema, pairing


def matrix(*cells, **columns):
    return pl.DataFrame(cells, ["y", "old", "new", "times"], orient="row").with_columns(**columns)


def test_groups_without_a_confusion_count_in_its_overall_test():
    rows = pl.concat(
        [
            matrix(("a", "a", "a", 90), ("a", "a", "b", 10), g=1),
            matrix(("a", "a", "a", 299), ("a", "c", "c", 1), g=2),
            matrix(("a", "a", "a", 100), g=3),
        ]
    )
    found = compare(rows, "columns", breakdown="confusion", by="g", count="times")
    assert found.select("g", "truth", "predicted", "n", "difference").rows() == [
        (1, "a", "b", 100, pytest.approx(0.1)),
        (2, "a", "c", 300, 0.0),
        (3, None, None, 100, 0.0),
    ]
    as_flags = rows.with_columns(pl.col("old", "new") == "b", y=True)
    expected = compare(as_flags, "columns", metrics=["recall"], by="g", count="times")
    assert_same(found.head(1), expected.head(1), OVERALL)


def test_labels_choose_and_order_the_true_classes(rows):
    labels = ["dog", "eel", "ant"]
    found = compare(rows, "columns", breakdown="class", metrics="recall", labels=labels)
    assert found["label"].to_list() == labels
    assert found["difference"].is_null().to_list() == [False, True, False]
    found = compare(rows, "columns", breakdown="confusion", labels=labels)
    assert found["truth"].to_list() == ["dog"] * 3 + ["ant"] * 3


def test_many_classes_cost_what_was_seen():
    rows = pl.DataFrame({"y": range(30_000)}).with_columns(old="y", new=pl.col("y") // 2 * 2)
    assert len(compare(rows, "columns", breakdown="class", metrics="recall")) == 30_000
    assert len(compare(rows, "columns", breakdown="confusion")) == 15_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "user"}, "per= cannot apply with breakdown"),
        ({"score": ["w", "times"]}, "score= cannot apply with breakdown"),
        ({"average": "macro"}, "average= cannot apply with breakdown"),
        ({"positive": "ant"}, "positive= cannot apply"),
        ({"fp_cost": 1}, "fp_cost= cannot apply"),
        ({"metrics": "f1_macro"}, "f1_macro is no metric of one class"),
        ({"metrics": "accuracy"}, "accuracy is no metric of one class"),
        ({"metrics": "roc_auc"}, "roc_auc is no metric of one class"),
        ({"breakdown": "confusion", "metrics": "recall"}, "the one metric share"),
        ({"breakdown": "label"}, "is not one of"),
        ({"by": pl.col("g").alias("label")}, "collides"),
    ],
)
def test_what_has_no_meaning_is_an_error(rows, options, message):
    with pytest.raises(pm.OptionError, match=message):
        compare(rows, "columns", **{"breakdown": "class"} | options)


def failures(result, **gate):
    """The same from the result as it is, and after it was written and read back."""
    found = []
    for table in (result, pl.read_csv(io.StringIO(result.write_csv()))):
        try:
            pm.check(table, **{"fail_if_worse": True} | gate)
            found.append([])
        except pm.GateError as error:
            found.append(error.failures.drop("model", "rule", "value").rows())
    assert found[0] == found[1]
    return found[0]


SOUND = [("a", "a", "a", 900), ("b", "b", "b", 900), ("a", "b", "b", 50), ("b", "a", "a", 50)]


def test_a_gate_names_the_class_that_fell_and_the_confusion_that_grew():
    rows = matrix(*SOUND, ("a", "a", "b", 40), ("b", "a", "b", 40))
    classes = compare(rows, "columns", breakdown="class", metrics="recall", count="times")
    assert [row[:2] for row in failures(classes)] == [("a", "recall")]
    confusions = compare(rows, "columns", breakdown="confusion", count="times")
    assert confusions["verdict"].to_list() == ["worse", "better"]
    assert [row[:3] for row in failures(confusions)] == [("a", "b", "share")]
    assert not failures(confusions, margin=0.06)
    assert failures(confusions, margin={"share": 0.05})


def test_a_loss_in_every_small_group_fails_its_class_overall():
    rows = pl.concat(
        matrix(("a", "a", "a", 7), ("a", "a", "b", 1), ("b", "b", "b", 50), g=g) for g in range(30)
    )
    result = compare(rows, "columns", breakdown="class", metrics="recall", by="g", count="times")
    assert set(result["verdict"]) == {"unclear"}
    for min_rows in (0, 30):
        assert [row[:2] for row in failures(result, min_rows=min_rows)] == [(None, "a")]


def test_a_rare_class_fails_for_want_of_evidence_unless_min_rows_exempts_it():
    result = compare(
        matrix(*SOUND, ("c", "c", "c", 2)), "columns", breakdown="class", count="times"
    )
    assert {(label, reason[:24]) for label, _, reason in failures(result)} == {
        ("c", "the evidence is too thin")
    }
    assert not failures(result, min_rows=30)


def test_a_class_that_a_model_never_predicts_has_an_undefined_precision():
    rows = matrix(*SOUND, ("c", "a", "c", 100))
    result = compare(rows, "columns", breakdown="class", count="times")
    assert failures(result) == [("c", "precision", "the comparison is undefined")]


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_abstaining_on_a_class_does_not_hide_it(pairing):
    rows = matrix(*SOUND, ("c", "c", None, 40)).select(pl.all().repeat_by("times").explode())
    result = compare(rows.with_row_index("id"), pairing, breakdown="class", metrics="recall")
    assert result.filter(label="c")["missing_share"].item() == 1
    assert {row[0] for row in failures(result, min_rows=30, allow_missing=0.5)} == {"c"}


def test_equal_and_perfect_models_pass():
    rows = matrix(("a", "a", "a", 500), ("b", "b", "b", 500))
    for breakdown in ("class", "confusion"):
        assert not failures(compare(rows, "columns", breakdown=breakdown, count="times"))
