"""Sequences are not read as sets, and names are not read as patterns."""

import polars as pl
import pytest

import polars_metrics as pm

TAGS = pl.DataFrame(
    {
        "y": [list("OOBIO"), list("BOOO"), list("BO"), ["O"], None],
        "p": [list("BIOOO"), list("OOOB"), list("OB"), ["O"], ["O"]],
    }
)
CALLS = [
    lambda rows: rows.select(pm.accuracy("y", "p")),
    lambda rows: rows.select(pm.jaccard("y", "p", average="macro")),
    lambda rows: rows.select(pm.class_report("y", "p")),
    lambda rows: pm.evaluate(rows, "y", "p"),
    lambda rows: pm.per_class(rows, "y", "p"),
]


@pytest.mark.parametrize("call", CALLS)
def test_sequences_are_refused(call):
    pixels = pl.DataFrame({"y": [[0, 0, 0, 2]], "p": [[2, 0, 0, 0]]})
    for rows in (TAGS, pixels):
        with pytest.raises(pm.DataError, match=r"sequences.*explode.*list\.unique"):
            call(rows)


@pytest.mark.parametrize("call", CALLS)
def test_sets_may_repeat_a_label_now_and_then(call):
    rows = pl.DataFrame({"y": [list("aab"), list("ab")], "p": [list("abb"), list("ac")]})
    for some in (rows, rows.head(1)):
        assert call(some).equals(call(some.select(pl.all().list.unique())))


def test_both_mends_of_sequences():
    assert TAGS.drop_nulls().explode("y", "p").select(pm.accuracy("y", "p")).item() == 4 / 12
    assert TAGS.select(pm.accuracy(pl.col("y").list.unique(), "p")).item() == 1


@pytest.mark.parametrize("name", ["*", "^a$"])
def test_a_name_that_is_a_pattern_is_refused(name):
    rows = pl.DataFrame({name: [1, 0], "a": [0, 1], "p": [1, 0]})
    for call in (
        lambda: pm.accuracy(name, "p"),
        lambda: pm.accuracy("a", "p", weight=name),
        lambda: pm.evaluate(rows, name, "p"),
        lambda: pm.evaluate(rows, "a", ["p", name]),
        lambda: pm.evaluate(rows, "a", "p", by=name),
    ):
        with pytest.raises(pm.OptionError, match="as a pattern"):
            call()


@pytest.mark.parametrize("name", ["*", "^a$"])
def test_a_class_may_be_named_like_a_pattern(name):
    scores = [{name: 0.8, "a": 0.2}, {name: 0.4, "a": 0.6}]
    rows = pl.DataFrame({"y": [name, "a"], "s": scores})
    assert rows.select(pm.top_k_accuracy("y", "s", k=1)).item() == 1
    assert rows.select(pm.roc_auc("y", "s", average="macro", unanswered="error")).item() == 1
