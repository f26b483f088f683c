"""An expression counts a row in one of several forms, by the size of its labels. All must agree."""

import itertools
from collections import Counter

import polars as pl
import pytest

import polars_metrics as pm
from support.running import CONTEXTS, assert_everywhere, assert_same, by_group, physical_plan

EDGES = [-(2**63), -(2**15) - 1, -(2**15), -128, -1, 0, 1, 2, 15, 16, 127, 255, 258]
EDGES += [2**15 - 1, 2**15, 2**16 + 1, 2**32 + 2, 2**63 - 1, 2**64 - 1, 2**100]
TEXT = ["", "a", "b", "é", *(f"class {n:03}" for n in range(300))]


def every_pair(labels, dtype):
    """Group 0 has every pair of labels. The others have one pair each, or no complete row."""
    pairs = list(itertools.product([*labels, None], repeat=2))
    rows = [(0, *pair) for n, pair in enumerate(pairs) for _ in range(1 + n % 3)]
    rows += [(1, labels[0], labels[-1]), (2, labels[-1], labels[-1]), (3, None, labels[0])]
    frame = pl.DataFrame(rows, {"g": pl.Int64, "y": dtype, "p": dtype}, orient="row")
    return frame.with_columns(w=0.5)


def matrices(frame, weight, unanswered):
    expected = {g: [] for g in frame["g"]}
    counts = Counter(frame.select("g", "y", "p").rows())
    for g, y, p in sorted(counts, key=lambda row: [(x is None, x) for x in row]):
        if y is not None and (p is not None or unanswered == "wrong"):
            cell = {"truth": y, "predicted": p, "count": counts[g, y, p]}
            expected[g].append(cell | ({"weight": cell["count"] / 2} if weight else {}))
    return expected


def labels_of(dtype):
    if dtype.is_integer():
        return pl.Series(EDGES, dtype=pl.Int128).cast(dtype, strict=False).drop_nulls().to_list()
    return sorted(TEXT)[:18] + sorted(TEXT)[-2:]


@pytest.mark.parametrize("unanswered", ["drop", "wrong"])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "dtype",
    [pl.Int8(), pl.UInt8(), pl.UInt16(), pl.Int32(), pl.UInt64(), pl.Int128(), pl.Categorical()],
)
def test_labels_at_the_edge_of_each_form(dtype, weight, unanswered):
    frame = every_pair(labels_of(dtype), dtype)
    matrix = pm.confusion_matrix("y", "p", weight=weight, unanswered=unanswered)
    assert_same(by_group(frame, matrix), matrices(frame, weight, unanswered))


@pytest.mark.slow
@pytest.mark.parametrize(("weight", "unanswered"), [(None, "wrong"), ("w", "drop")])
@pytest.mark.parametrize("dtype", [pl.Int64(), pl.String(), pl.Enum(sorted(TEXT))])
def test_every_context(dtype, weight, unanswered):
    frame = every_pair(labels_of(dtype), dtype)
    matrix = pm.confusion_matrix("y", "p", weight=weight, unanswered=unanswered)
    assert_everywhere(frame, matrix, matrices(frame, weight, unanswered))


@pytest.mark.parametrize("context", ["eager agg", "streaming agg", "streaming select"])
def test_a_constant_prediction(context):
    frame = pl.DataFrame({"g": 0, "y": [0, 3, 3, 70_000]})
    cells = CONTEXTS[context](frame, pm.confusion_matrix("y", pl.lit(3)))[0]
    assert [tuple(cell.values()) for cell in cells] == [(0, 3, 1), (3, 3, 2), (70_000, 3, 1)]


def test_the_categories_of_the_user_gain_no_entry():
    held = pl.Series(["held"], dtype=pl.Categorical)
    pl.DataFrame({"y": ["never a category"]}).select(pm.confusion_matrix("y", "y"))
    assert "never a category" not in list(held.dtype.categories)


def test_listing_zero_and_one_gathers_no_row():
    rows = pl.LazyFrame({"g": [0], "y": [1], "p": [0]})
    listed = [f("y", "p", labels=[0, 1]) for f in (pm.confusion_matrix, pm.mcc, pm.kappa)]
    assert "implode" not in physical_plan(rows.group_by("g").agg(*listed, pm.f1("y", "p")))
