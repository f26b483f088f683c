"""Small inputs with known answers, each for a kind of fault."""

import polars as pl
import pytest

import polars_metrics as pm
from support.running import assert_everywhere, assert_same, by_group, column_by_group


def table(y, p, dtype=None, **more):
    y, p = ([int(x) if x.isdigit() else x for x in v] if isinstance(v, str) else v for v in (y, p))
    frame = pl.DataFrame({"y": pl.Series(y), "p": pl.Series(p), "g": 1, **more})
    return frame.cast({"y": dtype, "p": dtype}) if dtype else frame


def from_cells(tp, fp, fn, tn):
    return table("1" * tp + "0" * fp + "1" * fn + "0" * tn, "1" * (tp + fp) + "0" * (fn + tn))


CASES = {
    "absent class": (
        table("aabb", "abbb", pl.Enum(list("abc"))),
        {"average": "macro"},
        {"f1": 11 / 15},
    ),
    "0/0 stays in precision": (table("1100", "0000"), {}, {"f1": 0.0, "precision": None}),
    "null label": (table([1, 0, None, 1], "1010"), {}, {"accuracy": 2 / 3}),
    "1 is 1.0": (table("122", [1.0, 2.0, 1.0]), {}, {"accuracy": 2 / 3}),
    "three classes": (table("012", "021"), {}, {"accuracy": 1 / 3}),
    "not transposed": (table("1110", "1000"), {}, {"precision": 1.0, "recall": 1 / 3}),
    "score at the threshold": (table("101", [0.5, 0.2, 0.9]), {"threshold": 0.5}, {"recall": 1.0}),
    "Float32 at the threshold": (
        table("101", pl.Series([0.7, 0.2, 0.9], dtype=pl.Float32)),
        {"threshold": 0.7},
        {"recall": 1.0},
    ),
    "integer scores": (table("110", [3, 2, 1], pl.Int8), {"threshold": 2.5}, {"recall": 0.5}),
    "threshold past the dtype": (
        table("110", [3, 2, 1], pl.Int8),
        {"threshold": 1000},
        {"recall": 0.0},
    ),
    "huge integer scores": (
        table("11", [2**53, 2**53 + 1]),
        {"threshold": 2**53 + 1},
        {"recall": 0.5},
    ),
    "infinite scores": (table("10", [float("inf"), -float("inf")]), {"threshold": 0}, {"mcc": 1.0}),
    "threshold column": (
        table("111", [0.5] * 3, t=[0.4, 0.6, None]),
        {"threshold": "t"},
        {"recall": 0.5},
    ),
    "huge labels": (table([2**53 + 1], [float(2**53)]), {}, {"accuracy": 0.0}),
    "textbook": (
        from_cells(70, 5, 5, 20),
        {},
        {"accuracy": 0.9, "precision": 70 / 75, "recall": 70 / 75},
    ),
    "digits as text": (
        table("1110", "1000").cast({"y": str, "p": str}),
        {"positive": "1"},
        {"recall": 1 / 3},
    ),
    "0 is positive": (table("1110", "1000"), {"positive": 0}, {"precision": 1 / 3}),
    "False is positive": (
        table("1110", "1000", pl.Boolean),
        {"positive": False},
        {"precision": 1 / 3},
    ),
    "text and a threshold": (
        table("aab", [0.9, 0.1, 0.1]),
        {"positive": "a", "threshold": 0.5},
        {"recall": 0.5},
    ),
    "all null": (table("10", [None, None]), {}, {"accuracy": None, "recall": None, "mcc": None}),
    "weights leave no noise": (
        table("aaa", "abc", w=[0.1, 0.2, 0.3]),
        {"weight": "w", "average": "macro", "labels": ["a"], "zero_division": 1.0},
        {"specificity": 1.0},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    frame, options, expected = CASES[case]
    for name, value in expected.items():
        assert_everywhere(frame, getattr(pm, name)("y", "p", **options), {1: value})
    result = pm.evaluate(frame, "y", "p", metrics=list(expected), **options)
    assert_same(result.row(0)[2:], list(expected.values()))


def test_a_matrix_of_one_cell():
    report = pm.evaluate(table("111", "111"), "y", "p")
    assert report.select("tp", "fp", "fn", "tn").row(0) == (3, 0, 0, 0)


@pytest.mark.large
def test_products_of_counts_do_not_overflow():
    frame = from_cells(90_000, 10_000, 10_000, 90_000)
    for rows in (frame, frame.cast({"y": bool, "p": bool})):
        assert_same(rows.select(pm.mcc("y", "p"), pm.kappa("y", "p")).row(0), (0.8, 0.8))
        assert_same(pm.evaluate(rows, "y", "p", metrics=["mcc", "kappa"]).row(0)[2:], (0.8, 0.8))


@pytest.mark.parametrize("dtype", [pl.UInt32, pl.Int64, pl.Int128, pl.Decimal(38, 0)])
def test_counts_beyond_32_bits(dtype):
    counts = pl.Series([3_600_000_000, 400_000_000] * 2).cast(dtype)
    stored = pl.DataFrame({"truth": [1, 1, 0, 0], "predicted": [1, 0, 0, 1], "count": counts})
    result = pm.evaluate(pl.concat([stored, stored]))
    assert_same(result.select("n", "tp", "mcc").row(0), (16_000_000_000, 7_200_000_000, 0.8))
    assert result["n"].dtype == pl.Int64


def test_float32_weights_are_summed_as_float64():
    frame = table("11", "11", w=pl.Series([2**24, 1], dtype=pl.Float32))
    assert pm.evaluate(frame, "y", "p", weight="w")["tp"].item() == 16_777_217
    assert by_group(frame, pm.binary_report("y", "p", weight="w"))[1]["tp"] == 16_777_217


def test_missing_rows_are_counted():
    frame = table([1, 0, None, 1, 1], [1, 0, 1, 0, None], w=[1, None, 1, 1, 1])
    assert pm.evaluate(frame, "y", "p").select("n", "n_missing").row(0) == (3, 2)
    assert pm.evaluate(frame, "y", "p", weight="w", average="macro").row(0)[:2] == (2, 3)
    assert pm.evaluate(pm.tally(frame, "y", "p", weight="w")).row(0)[:2] == (2, 3)


def test_a_null_key_is_a_group():
    frame = table("101", "111", g=["a", "a", None])
    assert column_by_group(pm.evaluate(frame, "y", "p", by="g"), "accuracy") == {"a": 0.5, None: 1}


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int64, pl.String])
def test_no_rows(dtype):
    frame = table([], [], dtype).clear()
    result = pm.evaluate(frame, "y", "p")
    assert result.select("n", "n_missing", "accuracy", "mcc").rows() == [(0, 0, None, None)]
    assert pm.evaluate(frame, "y", "p", by="g").is_empty()
    assert pm.per_class(frame, "y", "p").is_empty()
    nothing = frame.select(
        pm.accuracy("y", "p"), pm.mcc("y", "p"), pm.f1("y", "p", average="macro")
    )
    assert nothing.rows() == [(None, None, None)]


def test_a_literal_is_a_baseline():
    frame = table("1110", "0000")
    for expr in (
        pm.precision("y", pl.lit(1)),
        pm.precision("y", pl.lit(1), average="micro", weight=pl.lit(2)),
    ):
        assert_everywhere(frame, expr, {1: 0.75})
    assert pm.evaluate(frame, "y", pl.lit(1), weight=pl.lit(2))["tp"].item() == 6


def test_an_aggregate_in_an_input_sees_its_own_group():
    frame = table("0101", [0.1, 0.2, 0.8, 0.9], g=list("aabb"))
    median = pl.col("p").median()
    assert by_group(frame, pm.accuracy("y", "p", threshold=median)) == {"a": 1, "b": 1}
    assert pm.evaluate(frame, "y", "p", by="g", threshold=median)["accuracy"].to_list() == [1, 1]


def test_counts_can_be_asked_for():
    result = pm.evaluate(table("1110", "1000"), "y", "p", metrics=["fn", "fbeta_2"])
    assert result.to_dicts() == [{"n": 4, "n_missing": 0, "fn": 2, "fbeta_2": 5 / 13}]


def test_a_tally_remembers_its_positive_label():
    frame = table("1110", "1000")
    stored = pm.tally(frame, "y", "p", positive=0)
    expected = pm.evaluate(frame, "y", "p", positive=0)
    assert pm.evaluate(stored).equals(expected)
    assert pm.evaluate(pm.tally(stored), positive=0).equals(expected)
    with pytest.raises(pm.DataError, match="another value"):
        pm.evaluate(stored, positive=1)
    with pytest.raises(pm.DataError, match="different positive="):
        pm.evaluate(pl.concat([stored, pm.tally(frame, "y", "p", positive=1)]))


@pytest.mark.large
@pytest.mark.parametrize("extreme", [127, 128, -129, 2**15, -(2**15) - 1, 2**31, -(2**63)])
def test_a_late_extreme_key_is_not_wrapped(extreme):
    """Rows in memory with many cells are counted under narrower keys."""
    rows = pl.select(
        g=pl.int_range(20_000) % 101, y=pl.int_range(20_000) % 103, p=pl.lit(0, pl.Int64)
    )
    rows = pl.concat(
        [rows, pl.DataFrame({"g": [extreme, None], "y": [0, extreme], "p": [0, None]})]
    )
    expected = pm.tally(rows.lazy(), "y", "p", by="g").collect()
    assert pm.tally(rows, "y", "p", by="g").equals(expected)
    assert extreme in expected["g"]
