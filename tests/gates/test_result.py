"""A result is a plain table: wherever it has been, it is read as the verb made it."""

import io

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics import example
from polars_metrics._engine.result import Result, verdicts
from polars_metrics._engine.verb import VERBS
from support.gates import failures

LOG = example.load().with_columns(
    pl.when(pl.col("example_id") > 5).then("flagged"), nothing=pl.lit(False)
)
LABELS, SCORES = ("malignant", "flagged"), ("malignant", "score")
MODELS = {"model": "model_version", "baseline": "v2", "on": "example_id"}
CALLS = {
    "evaluate": (LABELS, {"totals": "segment", "interval": 0.9}),
    "per_class": (LABELS, {"totals": "segment"}),
    "compare": (LABELS, {"totals": "segment", **MODELS}),
    "disparity": (LABELS, {"group": "texture"}),
    "confusion": (LABELS, {"totals": "segment"}),
    "curve": (SCORES, {}),
    "calibration": (SCORES, {}),
    "worst_slices": (LABELS, {"features": "texture"}),
}


def result_of(verb):
    columns, options = CALLS[verb]
    return VERBS[verb].result(LOG, *columns, by="segment", **options)


def through(kind, table):
    file = io.BytesIO()
    getattr(table, f"write_{kind}")(file)
    return getattr(pl, f"read_{kind}")(file.getvalue())


@pytest.mark.parametrize("verb", CALLS)
def test_a_table_tells_its_verb_and_its_keys(verb):
    made = result_of(verb)
    for table in (made.table, made.table.clear(), made.table.lazy()):
        found = Result.of(table)
        assert (found.kind, list(found.keys)) == (made.kind, list(made.keys))


@pytest.mark.parametrize(
    ("verb", "rules", "options"),
    [
        ("evaluate", ["recall_low>=0.9"], {}),
        ("per_class", ["recall>=0.9"], {"allow_missing": 0.015, "min_rows": 10}),
        ("compare", [], {"fail_if_worse": True, "allow_missing": 0.5}),
        ("compare", [], {"margin": 0.01}),
        ("disparity", ["ratio_low>=0.8"], {"allow_missing": 0.5}),
    ],
)
def test_a_stored_result_gets_the_same_verdict(verb, rules, options):
    table = result_of(verb).table
    expected = failures(table, *rules, **options).rows()
    assert expected
    for copy in (
        table.clone(),
        table.filter(True),
        through("csv", table),
        through("parquet", table),
    ):
        assert failures(copy, *rules, **options).rows() == expected


def test_a_column_of_nulls_is_still_undefined_after_a_csv():
    table = pm.evaluate(LOG, "malignant", "nothing", metrics="precision")
    assert "undefined" in failures(through("csv", table), "precision>=0")["reason"].item()


@pytest.mark.parametrize("key", ["metric", "label", "ratio", "threshold", "count", "*", "^a$"])
def test_a_key_may_have_any_name(key):
    table = pm.evaluate(LOG, *LABELS, by="segment").rename({"segment": key})
    assert (Result.of(table).kind, list(Result.of(table).keys)) == ("evaluate", [key])
    assert failures(table, "recall>=0.9", allow_missing=1)[key].to_list() == ["small"]


def test_a_verdict_needs_significance_and_a_direction():
    rows = [
        (-1, 0.01, True, "worse"),
        (-1, 0.01, False, "better"),
        (1, 0.01, True, "better"),
        (1, 0.01, False, "worse"),
        (-1, 0.06, True, "unclear"),
        (-1, None, True, "unclear"),
        (-1, 0.01, None, "unclear"),
        (None, 0.01, True, "unclear"),
    ]
    table = pl.DataFrame(rows, ["difference", "p", "higher", "expected"], orient="row")
    found = verdicts(pl.col("difference"), pl.col("p"), 0.95, pl.col("higher"))
    assert table.select(found).to_series().equals(table["expected"])
