"""Tallies of sums and of log-odds bins give the library's numbers, from every format."""

import json

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from support.running import assert_same

RANDOM = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "m": ["a", "b"] * 100,
        "g": ["u"] * 100 + ["v"] * 100,
        "y": [0.0, *RANDOM.normal(50, 9, 199)],
        "p": [*RANDOM.normal(50, 9, 199), None],
        "flag": RANDOM.integers(0, 2, 200),
        "s": [0.0, 1.0, *RANDOM.random(198)],
    }
)
AMOUNTS = "rows.parquet --truth y --predicted p"
ENDINGS = ["parquet", "csv", "json"]


@pytest.fixture(autouse=True)
def rows(run):
    ROWS.write_parquet("rows.parquet")


def records(run, line):
    done = run(f"{line} --format json")
    assert done.code == 0, done.err
    return json.loads(done.out)


@pytest.mark.parametrize("ending", ENDINGS)
def test_sums_are_read_back(run, ending):
    # One truth is 0, so a sum for mape is not finite. The cell of the missing row has no maximum.
    names, file = ["mae", "r2", "mape", "max_error"], f"t.{ending}"
    ROWS.with_columns(g=pl.when(pl.col("p").is_not_null()).then("g")).write_parquet("rows.parquet")
    flags = f"--metric {','.join(names)} --by g"
    assert run(f"tally {AMOUNTS} {flags} --by m -o {file}").code == 0
    assert run(f"tally {file} --by g -o merged.{ending}").code == 0
    expected = pm.evaluate(pl.read_parquet("rows.parquet"), "y", "p", by="g", metrics=names)
    for name in (file, f"merged.{ending}"):
        assert_same(records(run, f"evaluate {name} {flags}"), expected.to_dicts())


@pytest.mark.parametrize("ending", ENDINGS)
def test_sums_are_compared_and_searched(run, ending):
    run(f"tally {AMOUNTS} --metric mae --by m --by g -o t.{ending}")
    compared = pm.compare(ROWS, "y", "p", model="m", baseline="a", metrics=["mae"])
    assert_same(
        records(run, f"compare t.{ending} --model m --baseline a --metric mae"), compared.to_dicts()
    )
    slices = pm.worst_slices(ROWS, "y", "p", features=["g"], metric="mae")
    assert len(slices) == 1
    assert_same(
        records(run, f"worst-slices t.{ending} --feature g --metric mae"), slices.to_dicts()
    )


def test_rows_are_searched_by_a_loss_though_no_amount_is_exact(run):
    rows = pl.DataFrame({"g": ["u", "v"] * 40, "y": range(80), "p": [100, 300] * 40})
    rows.write_csv("a.csv")
    (found,) = records(run, "worst-slices a.csv --truth y --predicted p --feature g --metric mae")
    assert found["value"] == pytest.approx(260)


def test_gates_see_the_rows_that_sums_left_out(run):
    run(f"tally {AMOUNTS} --metric mae --by g -o t.csv")
    line = "evaluate t.csv --by g --require mae<=99"
    assert "g=v: 1% of the rows (1 of 100)" in run(line).err
    assert [run(line + more).code for more in ("", " --allow-missing 0.01")] == [1, 0]
    line = "evaluate t.csv --fail-if-missing"
    assert [run(line + more).code for more in ("", """ --where "g = 'u'" """)] == [1, 0]


@pytest.mark.parametrize("ending", ENDINGS)
def test_logit_bins_and_losses_of_scores_are_read_back(run, ending):
    names = ["roc_auc", "log_loss", "calibration_error"]
    source, flags = (
        "rows.parquet --truth flag --predicted s --bins logit",
        "--metric " + ",".join(names),
    )
    assert run(f"tally {source} {flags} -o t.{ending}").code == 0
    expected = pm.evaluate(ROWS, "flag", "s", metrics=names, bins="logit").to_dicts()
    assert_same(records(run, f"evaluate t.{ending} {flags}"), expected)


def test_the_help_recommends_logit_bins(run):
    assert "logit (recommended)" in " ".join(run("tally --help").out.split())
    assert "Write logit, or a whole number" in run(f"tally {AMOUNTS} --bins log").err


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize("by", [[], ["amounts_count"], ["amounts_unit", "scores_max"]])
def test_keys_of_format_1_may_be_named_like_sums(run, ending, by):
    keys = {"amounts_count": [0, 7], "amounts_unit": ["kg", "t"], "scores_max": ["a", "b"]}
    old = pl.DataFrame(keys | {"truth": [1, 1], "predicted": [1, 0], "count": [3, 1]})
    getattr(old, f"write_{ending}")(f"old.{ending}")
    flags = "".join(f" --by {key}" for key in by)
    found = records(run, f"evaluate old.{ending} --metric recall --fail-if-missing{flags}")
    assert [row["recall"] for row in found] == ([1, 0] if by else [0.75])
