"""`--count` and `--margin`, and how a comparison is shown."""

import json

import polars as pl
import pytest

import polars_metrics as pm
from support.commands import LABELS, WRITERS, assert_accuracy, assert_refused, records, save
from support.running import assert_same

CELLS = pl.DataFrame(
    {
        "m": [*"aaaabbbb"],
        "y": [1, 1, 0, 0] * 2,
        "p": [1, 0, 1, 0] * 2,
        "k": [90, 5, 0, 99, 9, 60, 7, 50],
    }
)


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --interval 0.9",
        "confusion --by m",
        "per-class",
        "tally",
        "compare --model m --baseline a",
        "disparity --group m",
        "worst-slices --feature m",
    ],
)
def test_counted_rows_equal_the_rows_repeated(run, line):
    CELLS.write_csv("cells.csv")
    CELLS.select(pl.exclude("k").repeat_by("k").explode(empty_as_null=False)).write_csv("rows.csv")
    line += " --truth y --predicted p --format json"
    assert_same(records(run(f"{line} cells.csv --count k")), records(run(f"{line} rows.csv")))


def test_a_report_takes_counts(run):
    CELLS.write_csv("cells.csv")
    line = "report cells.csv --truth y --predicted p --count k -o a.html --require n==320"
    assert run(line).code == 0


@pytest.mark.parametrize("name", ["n", "count", "Freq"])
def test_a_table_of_counts_is_not_read_as_rows(run, name):
    save("a.csv", f"y,p,{name} / a,a,90 / a,b,5 / b,a,5 / b,b,100")
    assert_refused(run(f"evaluate a.csv {LABELS}"), "--count")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --count {name}"), 200, 0.95)


@pytest.mark.parametrize("ending", ["jsonl", "json", "parquet"])
def test_counts_are_noticed_in_every_format(run, ending):
    cells = CELLS.head(4).rename({"k": "n"})
    line = f"evaluate a.{ending} {LABELS}"
    WRITERS[ending](cells, f"a.{ending}")
    assert_refused(run(line), "--count n")
    for rows in (cells.with_columns(n="m"), pl.concat([cells, cells])):
        WRITERS[ending](rows, f"a.{ending}")
        assert_accuracy(run(line), len(rows), 0.5)


def test_missing_rows_are_counted_as_often_as_they_occur(run):
    save("a.csv", "y,p,k / 1,1,90 / 1,,10")
    assert "10 of 100 rows" in run(f"evaluate a.csv {LABELS} --count k").err


def test_an_allowance_sees_a_rare_class_that_is_missing(run):
    place = pl.int_range(1000)
    pl.select(y=place < 20, p=pl.when(place >= 19).then(place < 20)).write_csv("a.csv")
    for metrics in ("", "--metric recall", "--metric missing_share", "--define x=tp"):
        flags = f"{metrics} --require 'recall>=0.99' --allow-missing 0.02 --format json"
        done = run(f"evaluate a.csv --truth y --predicted p {flags}")
        assert done.code == 1, done.err
        assert json.loads(done.out)[0]["missing_share"] == pytest.approx(0.95 / 2)


PLACE = pl.int_range(2000)
MODELS = pl.select(g=PLACE % 2, y=True, old=PLACE % 97 > 4, new=PLACE % 89 > 4)
COMPARE = "a.csv --truth y --predicted old --predicted new --baseline old --by g --metric recall"


@pytest.mark.parametrize(
    ("flag", "margin"), [("0.001", 0.001), ("0.05", 0.05), ("recall=0.05", {"recall": 0.05})]
)
def test_a_margin_gives_the_verdict_of_the_library(run, flag, margin):
    MODELS.write_csv("a.csv")
    page = pm.report(
        MODELS, "y", ["old", "new"], baseline="old", by="g", metrics=["recall"], margin=margin
    )
    assert page.verdict.passed == (margin != 0.001)
    for command in ("compare", "report -o a.html"):
        done = run(f"{command} {COMPARE} --margin {flag}")
        assert done.code == (not page.verdict.passed)
        said = [line.split(": ", 2)[2] for line in done.err.splitlines()]
        assert said == [*page.verdict.notes, *page.verdict.messages] != []


@pytest.mark.parametrize(
    "flags", ["-1", "nan", "x", "0.1 --margin 0.2", "0.1 --margin recall=0.1", "f1=0.1"]
)
def test_a_bad_margin_is_refused(run, flags):
    MODELS.write_csv("a.csv")
    assert_refused(run(f"compare {COMPARE} --margin {flags}"), "margin")


@pytest.mark.parametrize("kind", ["table", "markdown"])
def test_people_see_the_test_of_all_groups_once(run, kind):
    MODELS.write_csv("a.csv")
    groups, together = run(f"compare {COMPARE} --format {kind}").out.split("All groups together:")
    assert (groups.count("unclear"), together.count("recall")) == (2, 1)
    assert "overall" not in groups + together
    assert "together" not in run(f"compare {COMPARE.replace('--by g', '')} --format {kind}").out
    expected = pm.compare(MODELS, "y", ["old", "new"], baseline="old", by="g", metrics=["recall"])
    assert list(records(run(f"compare {COMPARE} --format json"))[0]) == expected.columns
