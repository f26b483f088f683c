"""Mistakes that would otherwise give a plausible number, or leave a pass in place."""

from pathlib import Path

import polars as pl
import pytest

from support.commands import (
    LABELS,
    assert_accuracy,
    assert_refused,
    records,
    save,
)


@pytest.mark.parametrize("made", ["s=v[1]", "s=first", "probability=v[1]"])
def test_a_made_score_of_the_negative_class_is_refused(run, made):
    score = pl.int_range(20) / 20
    rows = pl.select(y=score > 0.3, p=score > 0.5, first=1 - score)
    rows.with_columns(v=pl.concat_list("first", 1 - pl.col("first"))).write_parquet("a.parquet")
    name = made.partition("=")[0]
    line = f"evaluate a.parquet {LABELS} --metric roc_auc --column '{made}'"
    assert_refused(run(f"{line} --score {name}"), "negative class")
    for sql, value in ((f"1 - {name}", 1), (name, 0)):
        (row,) = records(run(f"{line} --column 'probability={sql}' --score probability"))
        assert row["roc_auc"] == value


@pytest.mark.parametrize("content", ["y,p\n", ""])
@pytest.mark.parametrize("ending", ["json", "csv", "parquet", "txt", "md"])
def test_an_earlier_pass_does_not_outlive_an_input_without_rows(run, ending, content):
    save("a.csv", "y,p / 1,1")
    line = f"evaluate a.csv --truth y --predicted p --require 'recall>0' -o out.{ending}"
    assert run(line).code == 0
    Path("a.csv").write_text(content)
    assert run(line).code == 1
    if ending in ("txt", "md"):
        assert {"false", "failed.**"} & {*Path(f"out.{ending}").read_text().split()}
    else:
        assert getattr(pl, f"read_{ending}")(f"out.{ending}")["passed"].to_list() == [False]


@pytest.mark.parametrize("folder", ["logs", "truth"])
def test_a_file_of_no_bytes_fails_a_gate_and_every_row(run, folder):
    save("logs/a.csv", "id,p / 1,1")
    save("truth/a.csv", "id,y / 1,1")
    Path(folder, "b.csv").touch()
    line = f"evaluate logs --truth-from truth --on id {LABELS}"
    done = run(f"{line} --require 'accuracy>0'")
    assert (run(line).code, done.code) == (0, 1)
    assert '"passed": false' in done.out


@pytest.mark.parametrize(
    ("source", "output", "code"),
    [
        ("t", "t/all.parquet", 2),
        ("t/", "t/day=1/all.csv", 2),
        ("t/*.parquet", "t/all.parquet", 2),
        ("t/**/*.parquet", "t/day=1/all.parquet", 2),
        ("t/day=*", "t/day=1/all.parquet", 2),
        (".", "all.parquet", 2),
        ("t", "t/_all.parquet", 0),
        ("t", "t/all.md", 0),
        ("t/*.parquet", "t/all.csv", 0),
        ("t/*.parquet", "t/day=1/all.parquet", 0),
        ("t/a.parquet", "t/all.parquet", 0),
    ],
)
def test_the_output_does_not_become_input(run, source, output, code):
    Path("t/day=1").mkdir(parents=True)
    for name in ("t/a.parquet", "t/day=1/a.parquet"):
        pl.DataFrame({"truth": [1], "predicted": [1], "count": [5]}).write_parquet(name)
    done = run(f"tally '{source}' --output {output}")
    assert (done.code, Path(output).exists()) == (code, code == 0), done.err


@pytest.mark.parametrize("metric", ["", "--metric accuracy"])
def test_the_advice_on_numeric_answers_gives_their_accuracy(run, metric):
    save("a.csv", "y,p / 29,29.00 / 18,18 / 5,5.5 / 7,8 / 3,3")
    done = run(f"evaluate a.csv --truth y --predicted p {metric}")
    assert_refused(done, "mae")
    advice = done.err.partition(", pass ")[2].partition(". For")[0]
    assert_accuracy(run(f"evaluate a.csv {advice} --format json"), 5, 0.6)
