"""`missing_share`: the largest share of the rows, the weight or the true classes left out."""

import duckdb
import polars as pl
import pytest

import polars_metrics as pm

ROW = pl.int_range(1000)
# 19 of the 20 positive rows have no answer.
RARE = pl.select(id=ROW, y=ROW < 20, p=pl.when(ROW >= 19).then(ROW < 20))
RARE = RARE.with_columns(s=pl.col("p") * 0.5 + 0.25, full="y")


@pytest.mark.parametrize("source", [pl.DataFrame.clone, lambda f: duckdb.from_arrow(f.to_arrow())])
@pytest.mark.parametrize(
    ("predicted", "options", "share"),
    [
        ("p", {"metrics": ["recall"]}, 0.475),
        ("s", {"metrics": ["recall"], "threshold": 0.5}, 0.475),
        ("s", {"metrics": ["roc_auc"], "bins": 4}, 0.475),
        ("s", {"metrics": ["brier"]}, 0.475),
        ("s", {"metrics": ["mae"]}, 0.019),
        ("p", {"metrics": ["prevalence"]}, 0),
        ("p", {"metrics": ["recall"], "unanswered": "wrong"}, 0),
    ],
)
def test_a_rare_class_cannot_hide(source, predicted, options, share):
    options = options | {"metrics": [*options["metrics"], "missing_share"]}
    result = pm.evaluate(source(RARE), "y", predicted, **options)
    assert result["missing_share"].item() == pytest.approx(share)


def test_every_verb_and_a_tally_agree():
    stored = pm.tally(RARE, "y", "p", score="s", bins=4, metrics=["recall", "brier"])
    long = RARE.unpivot(["p", "full"], index=["id", "y"])
    arms = {"model": "variable", "baseline": "full", "metrics": ["recall"]}
    results = [
        pm.evaluate(RARE, "y", "s", metrics=["roc_auc", "missing_share"]),
        *(
            pm.evaluate(stored, metrics=[m, "missing_share"])
            for m in ("recall", "roc_auc", "brier")
        ),
        pm.per_class(RARE, "y", "p"),
        pm.compare(RARE, "y", ["p", "full"], baseline="full", metrics=["recall"]),
        pm.compare(long, "y", "value", **arms),
        pm.compare(long, "y", "value", on="id", **arms),
        pm.compare(long.drop_nulls(), "y", "value", on="id", **arms),
        pm.disparity(long, "y", "value", group="variable", metrics=["recall"]),
    ]
    assert [result["missing_share"][0] for result in results] == pytest.approx([0.475] * 10)


def test_heavy_rows_cannot_hide():
    rows = pl.DataFrame({"y": 1.0, "p": [None, 1, 1, 1], "w": [97, 1, 1, 1]})
    for metric in ("mae", "recall"):
        result = pm.evaluate(rows, "y", "p", weight="w", metrics=[metric, "missing_share"])
        assert result["missing_share"].item() == pytest.approx(0.97)


def test_alone_it_adds_to_the_default_metrics():
    result = pm.evaluate(RARE, "y", "p", metrics=["missing_share"])
    assert result.columns == [*pm.evaluate(RARE, "y", "p").columns, "missing_share"]


def test_a_group_without_a_class_keeps_a_row():
    rows = pl.DataFrame({"g": [1, 2], "y": "a", "p": ["a", None]})
    result = pm.per_class(rows, "y", "p", by="g").select("g", "label", "n", "missing_share")
    assert result.rows() == [(1, "a", 1, 0), (2, None, 0, 1)]
