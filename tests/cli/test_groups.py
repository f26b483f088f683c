"""Totals, a column for each model, clusters, units and disparities on the command line."""

import csv
import io
import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._files.table import FileTable
from support.running import assert_same


def make_rows(size=400):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, size)
    scores = {name: (random.random(size) + y * gain) / 2 for name, gain in (("s", 0.3), ("t", 0.6))}
    return pl.DataFrame(
        {
            "id": range(size),
            "user": [f"u{n // 10:02}" for n in range(size)],
            "site": random.choice(["a", "b"], size),
            "sex": random.choice(["f", "m", "x"], size, p=[0.3, 0.5, 0.2]),
            "y": y,
            "old": (scores["s"] > 0.33).astype(int),
            "new": (scores["t"] > 0.4).astype(int),
            **scores,
        }
    )


ROWS = make_rows()
ONE, BOTH = "--truth y --predicted old", "--truth y --predicted old --predicted new"
MODELS = {"predicted": ["old", "new"]}
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
}


@pytest.fixture(autouse=True)
def rows(run):
    ROWS.write_csv("rows.csv")


def records(done):
    assert done.code == 0, done.err
    return json.loads(done.out)


def cells(text):
    return [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        (
            f"evaluate {BOTH} --by site --by sex --totals sex --totals site",
            MODELS | {"by": ["site", "sex"], "totals": ["site", "sex"]},
        ),
        (
            f"evaluate {BOTH} --score s --score t --metric roc_auc",
            MODELS | {"score": ["s", "t"], "metrics": ["roc_auc"]},
        ),
        (
            f"evaluate {BOTH} --cluster user --metric recall",
            MODELS | {"cluster": "user", "interval": 0.95, "metrics": ["recall"]},
        ),
        (
            f"evaluate {BOTH} --per user --metric recall",
            MODELS | {"per": "user", "metrics": ["recall"]},
        ),
        (
            f"per-class {ONE} --by site --totals site --cluster user --interval 0.9",
            {"by": "site", "totals": "site", "cluster": "user", "interval": 0.9},
        ),
        (f"confusion {BOTH} --by site --totals site", MODELS | {"by": "site", "totals": "site"}),
        (f"tally {BOTH} --by site", MODELS | {"by": "site"}),
        (
            f"compare {BOTH} --baseline old --by site --totals site --metric recall",
            MODELS | {"baseline": "old", "by": "site", "totals": "site", "metrics": ["recall"]},
        ),
        (
            f"compare {BOTH} --baseline old --per user --metric recall",
            MODELS | {"baseline": "old", "per": "user", "metrics": ["recall"]},
        ),
        (
            f"worst-slices {BOTH} --feature sex --cluster user",
            MODELS | {"features": ["sex"], "cluster": "user"},
        ),
        (f"disparity {ONE} --group sex", {"group": "sex"}),
        (
            f"disparity {BOTH} --group sex --group site --reference f --reference b --metric fpr",
            MODELS | {"group": ["sex", "site"], "reference": ["f", "b"], "metrics": ["fpr"]},
        ),
        (
            f"disparity {ONE} --group sex --by site --cluster user --metric recall",
            {"group": "sex", "by": "site", "cluster": "user", "metrics": ["recall"]},
        ),
    ],
)
def test_a_subcommand_is_its_verb(run, line, options):
    command, flags = line.split(" ", 1)
    verb = getattr(pm, command.replace("-", "_"))
    expected = verb(ROWS, "y", **{"predicted": "old"} | options)
    assert_same(records(run(f"{command} rows.csv {flags} --format json")), expected.to_dicts())
    shown = run(f"{command} rows.csv {flags}")
    assert (shown.code, shown.err, "_total" in shown.out) == (0, "", False)


def test_a_total_reads_all_and_comes_last(run):
    Path("k.csv").write_text("k,y,old\n10,1,1\n2,1,0\n,1,1\n(all),1,1\n")
    line = f"evaluate k.csv {ONE} --by k --totals k --metric recall"
    done = run(f"{line} --require 'n<4'")
    assert [row[0] for row in cells(done.out)[2:]] == ["(null)", '"(all)"', "2", "10", "(all)"]
    assert done.err == "polars-metrics: gate failed: k=(all): n is 4, which fails n<4\n"
    written = run(f"{line} --format csv").out.splitlines()
    assert (written[0], written[-1]) == ("k,k_total,n,n_missing,recall", ",true,4,0,0.75")


def test_each_model_and_total_has_its_own_matrix(run):
    Path("k.csv").write_text("k,y,old,new\na,1,1,0\n,0,1,0\n")
    matrices = run(f"confusion k.csv {BOTH} --by k --totals k").out.split("\n\n")
    found = {text.splitlines()[0]: cells(text)[3:] for text in matrices}
    keys = ("(null)", "a", "(all)")
    assert list(found) == [f"model={m}, k={k}" for m in ("new", "old") for k in keys]
    assert found["model=old, k=(all)"] == [["0", "0", "1"], ["1", "0", "1"]]


@pytest.mark.parametrize("ending", WRITERS)
def test_each_model_is_typed_and_its_missing_rows_are_noted(run, ending):
    frame = pl.DataFrame({"y": [1, 0, 1], "old": [1, 0, None], "new": [None, 0.75, 0.5]})
    WRITERS[ending](frame, f"m.{ending}")
    done = run(f"evaluate m.{ending} {BOTH} --threshold 0.5 --metric accuracy --format json")
    assert [tuple(row.values()) for row in records(done)] == [("new", 2, 1, 0.5), ("old", 2, 1, 1)]
    assert "2 of 3 rows have a missing value (1 in 'old', 1 in 'new')" in done.err


def test_a_tally_of_several_thresholds_does_not_call_its_counts_rows(run):
    pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.2, None, 0.7]}).write_csv("rows.csv")
    run("tally rows.csv --truth y --predicted s --threshold 0.3 --threshold 0.5 -o tally.csv")
    done = run("evaluate tally.csv --by threshold --fail-if-missing")
    assert done.code == 1
    assert "gate failed: 2 of 8 tallied predictions have a missing value" in done.err


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("cat,cat,L0\ndog,dog,L1", "", "'y' ('cat', 'dog') and 'new' ('L0', 'L1') have no label"),
        ("cat,cat,Cat\ndog,dog,dog", "", "only by letter case"),
        ("1,1,1\n0,0,0\n1,1,oops", "", "line 4: column 'new' holds 'oops'"),
        ("1,1,1,.9,.6\n0,0,0,.1,.9", "--score s --score t", "'t' looks like the confidence"),
        ("1,1,1,.9,.9\n0,0,0,.1,.1", "--score s", "--predicted and --score must list the same"),
        ("1,1,1,.9,.9", "--class-score 1=s", "the scores of one model"),
    ],
)
def test_a_later_model_is_checked_like_the_first(run, text, flags, message):
    Path("m.csv").write_text(f"y,old,new{',s,t' * bool(flags)}\n{text}\n")
    done = run(f"evaluate m.csv {BOTH} {flags}")
    assert done.code == 2
    assert message in done.err


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_tally_of_models_is_read_back(run, ending):
    assert run(f"tally rows.csv {BOTH} --by sex --by user -o t.{ending}").code == 0
    flags = "--cluster user --metric recall --format json"
    for command, keys in (("evaluate", "--by sex --totals sex"), ("disparity", "--group sex")):
        stored = run(f"{command} t.{ending} --by model {keys} {flags}")
        assert stored.err == ""
        assert_same(records(stored), records(run(f"{command} rows.csv {BOTH} {keys} {flags}")))
    assert "pass --by model" in run(f"evaluate t.{ending}").err


@pytest.mark.parametrize("flags", ["", "--per user"])
def test_models_are_compared_with_the_truth_from_another_file(run, flags):
    ROWS.select("id", "y").write_csv("truth.csv")
    ROWS.drop("y").write_csv("answers.csv")
    flags = f"{BOTH} {flags} --baseline old --metric recall --format json"
    joined = run(f"compare answers.csv --truth-from truth.csv --on id {flags}")
    assert_same(records(joined), records(run(f"compare rows.csv {flags}")))


@pytest.mark.parametrize(("size", "is_condensed"), [(10, False), (1000, True)])
def test_rows_are_condensed_only_by_large_clusters(run, monkeypatch, size, is_condensed):
    row = pl.int_range(100_000)
    frame = pl.select(user=row // size, y=row % 2, old=(row % 3 > 0).cast(pl.Int64))
    frame.write_parquet("many.parquet")
    condensed, seen = FileTable.condensed, []

    def watched(table, *args, **options):
        found = condensed(table, *args, **options)
        seen.append(found is not table)
        return found

    monkeypatch.setattr(FileTable, "condensed", watched)
    done = run(f"evaluate many.parquet {ONE} --cluster user --metric recall --format json")
    expected = pm.evaluate(frame, "y", "old", cluster="user", interval=0.95, metrics=["recall"])
    assert_same(records(done), expected.to_dicts())
    assert seen == [is_condensed]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pl.Series([7, 8]), "7"),
        (pl.Series([False, True]), "FALSE"),
        (pl.Series([date(2026, 3, 1), date(2026, 3, 2)]), "2026-03-01"),
        (pl.Series(["07", "7"], dtype=pl.Categorical), "07"),
        (pl.Series([None, "a"]), "''"),
    ],
)
def test_the_reference_is_typed_like_its_column(run, values, text):
    frame = pl.DataFrame({"g": values.gather([0, 1, 1]), "y": 1, "old": [1, 1, 0]})
    frame.write_parquet("g.parquet")
    flags = f"{ONE} --group g --reference {text} --metric recall"
    assert run(f"disparity g.parquet {flags} -o out.parquet").code == 0
    assert pl.read_parquet("out.parquet").select("reference", "ratio").row(0) == (values[0], 0.5)


def test_a_reference_of_several_columns_is_written_whole(run):
    line = f"disparity rows.csv {ONE} --group sex --group site --metric fpr --reference f"
    assert "one --reference for each --group" in run(line).err
    row = next(csv.DictReader(io.StringIO(run(f"{line} --reference b --format csv").out)))
    assert json.loads(row["reference"]) == {"sex": "f", "site": "b"}
    assert " f / b " in run(f"{line} --reference b").out


def test_the_four_fifths_rule(run):
    def audit(hired, flags="", missing=0):
        rows = [("m", 1)] * 500 + [("m", 0)] * 501 + [("f", 1)] * hired
        rows += [("f", 0)] * (1000 - hired - missing) + [("f", None)] * missing
        pl.DataFrame(rows, ["sex", "h"], orient="row", infer_schema_length=None).write_csv("h.csv")
        rule = "--metric selection_rate --require 'ratio_low>=0.8'"
        return run(f"disparity h.csv --truth h --predicted h --group sex {rule} {flags}")

    assert audit(480).code == 0
    failed = audit(410)  # The ratio is 0.82, but its interval reaches below 0.8.
    assert failed.code == 1
    assert "sex=f, metric=selection_rate: ratio_low is 0.74" in failed.err
    assert "1% of the data of the group or its reference is missing" in audit(480, "", 10).err
    assert [audit(480, flags, 10).code for flags in ("", "--allow-missing 0.01")] == [1, 0]


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("disparity", "--group sex"),
        ("disparity", "--group sex --average macro"),
        ("compare", "--baseline old --per user"),
        ("compare", "--baseline old --cluster user --by site --totals site"),
    ],
)
@pytest.mark.slow
def test_a_defined_metric_joins_the_defaults(run, command, flags):
    line = f"{command} rows.csv {BOTH} {flags} --format json"
    plain, found = records(run(line)), records(run(f"{line} --define 'hits=tp/(tp+fn)'"))
    own = [row for row in found if row["metric"].startswith("hits")]
    assert [row["metric"] for row in found if row not in own] == [row["metric"] for row in plain]
    recalls = [row["difference"] for row in plain if row["metric"].startswith("recall")]
    assert_same([row["difference"] for row in own], recalls)


def test_a_gate_on_units_reads_the_share_of_rows(run):
    ROWS.with_columns(user=pl.when(pl.col("id") >= 4).then("user")).write_csv("gaps.csv")
    line = f"evaluate gaps.csv {ONE} --per user --metric accuracy"
    assert run(f"{line} --require 'accuracy>0.1' --allow-missing 0.02").code == 0
    assert "% of the data is missing" in run(f"{line} --require 'accuracy>0.1'").err
    done = run(f"{line} --fail-if-missing")
    assert (done.code, "4 of 400 rows have a missing value (4 in 'user')" in done.err) == (1, True)


@pytest.mark.parametrize("command", ["evaluate", "per-class"])
def test_gates_name_models_and_totals_and_count_clusters(run, command):
    gaps = ROWS.with_columns(n=pl.lit("a"), new=pl.when(pl.col("id") > 0).then("new"))
    gaps.rename({"n": "accuracy" if command == "per-class" else "k"}).write_csv("gaps.csv")
    key = "accuracy" if command == "per-class" else "k"
    line = f"{command} gaps.csv {BOTH} --by {key} --totals {key} --cluster user"
    done = run(f"{line} --require 'n_clusters>=40'")
    named = [text.split(": ")[2] for text in done.err.splitlines() if "gate failed" in text]
    assert named == [f"model=new, {key}=a", f"model=new, {key}=(all)"]
    done = run(f"{line} --require 'n_clusters>40' --allow-missing 0.01")
    assert (done.code, "n_clusters is 40, which fails" in done.err) == (1, True)
