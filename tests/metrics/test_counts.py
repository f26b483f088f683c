"""With `count=`, an expression gives what it gives on the rows repeated."""

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from support.running import assert_everywhere, assert_same, by_group

Y, P = pl.col("y"), pl.col("p")
ENUM = pl.Enum(list("012"))
LISTS = pl.when(Y.is_not_null()).then(pl.list(Y, Y + 2)), pl.when(P.is_not_null()).then(pl.list(P))
CALLS = {
    "recall": lambda **o: pm.recall(Y % 2, P % 2, **o),
    "threshold": lambda **o: pm.binary_report(Y > 0, "w", threshold=0.5, **o),
    "one side": lambda **o: pm.selection_rate(Y > 0, P > 0, **o),
    "accuracy": lambda **o: pm.accuracy(Y, P, **o),
    "integers": lambda **o: pm.confusion_matrix(Y * 20_000, P * 20_000, normalize="all", **o),
    "text": lambda **o: pm.class_report(Y.cast(str), P.cast(str), **o),
    "enum": lambda **o: pm.mcc(Y.cast(str).cast(ENUM), P.cast(str).cast(ENUM), **o),
    "booleans": lambda **o: pm.confusion_matrix(Y > 0, P > 0, **o),
    "average": lambda **o: pm.f1(Y, P, average="macro", **o),
    "lists": lambda **o: pm.class_report(*LISTS, labels=range(6), **o),
    "samples": lambda **o: pm.f1(*LISTS, average="samples", **o),
}


def cells():
    random = np.random.default_rng(0)
    drawn = {name: random.integers(0, 4, 60) for name in ("g", "y", "p", "n")}
    frame = pl.DataFrame(drawn | {"w": random.random(60)})
    return frame.with_columns(pl.col("y", "p").replace(3, None))


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"unanswered": "wrong"}], ids=str)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_rows_repeated(call, options):
    counted = cells()
    rows = counted[np.repeat(np.arange(len(counted)), counted["n"])]
    assert_same(by_group(counted, call(count="n", **options)), by_group(rows, call(**options)))


def test_a_table_of_counts():
    table = pl.DataFrame({"g": 0, "y": list("aabb"), "p": list("abab"), "n": [90, 5, 5, 100]})
    assert_everywhere(table, pm.accuracy("y", "p", count="n"), {0: 0.95})
    assert table.select(pm.binary_report("y", "p", positive="a", count="n")).item()["n"] == 200


def test_a_count_of_zero_is_no_row():
    table = pl.DataFrame({"y": [1.0, 7.0, None, 0.5], "p": [1, 7, 1, 0], "n": [2, 0, 0, 0]})
    report = table.select(pm.binary_report("y", "p", count="n")).item()
    assert (report["n"], report["n_missing"]) == (2, 0)
    classes = table.select(pm.class_report("y", "p", count="n")).item()
    assert classes.struct["label"].to_list() == [1]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, None], "holds a null"),
        ([1, -1], "no count"),
        ([1.0, 0.5], "no count"),
        ([1.0, float("nan")], "no count"),
        ([2**62, 2**62], "over the limit"),
    ],
)
@pytest.mark.parametrize("labels", [Y, pl.list(Y)], ids=["labels", "lists"])
def test_a_bad_count(labels, counts, message):
    table = pl.DataFrame({"y": [0, 1], "n": counts})
    with pytest.raises(pm.DataError, match=f"column 'n' .*{message}"):
        table.select(pm.f1(labels, labels, average="macro", count="n"))


ROWS = pl.DataFrame({"g": 0, "y": [1] * 99 + [0], "p": 1, "s": 0.9})


@pytest.mark.parametrize("weight", [None, "count"])
def test_a_tally_is_not_read_as_rows(weight):
    tally = pm.tally(ROWS, "y", "p", by="g")
    with pytest.raises(pm.OptionError, match=r'looks like a tally.*count="count"'):
        by_group(tally, pm.accuracy("truth", "predicted", weight=weight))
    with pytest.raises(pm.OptionError, match="looks like a tally"):
        pm.evaluate(tally, "truth", "predicted", weight=weight)
    with pytest.raises(pm.OptionError, match="looks like a tally"):
        pm.tally(ROWS, "y", "s", bins=4).select(pm.roc_auc("truth", "score", weight=weight))
    assert_everywhere(tally, pm.accuracy("truth", "predicted", count="count"), {0: 0.99})


def test_rows_may_have_the_names_of_a_tally():
    rows = ROWS.rename({"y": "truth", "p": "predicted", "s": "score"})
    assert_everywhere(rows, pm.accuracy("truth", "predicted"), {0: 0.99})
    assert rows.with_columns(count=3).select(pm.roc_auc("truth", "score")).item() == 0.5
