"""The subcommands give what the verbs give, write it safely, and gate a release."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics import example
from polars_metrics._cli import terminal
from polars_metrics._cli.output import encoded
from polars_metrics._cli.tables import matrices_text
from support.running import assert_same

LOG = example.load()
PAIR = "log.csv --truth malignant --predicted flagged"
MODELS = f"{PAIR} --model model_version --on example_id"


@pytest.fixture(autouse=True)
def log(run):
    shutil.copy(example.PATH, "log.csv")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        (
            "evaluate --by segment --interval 0.9 --score score",
            {"by": "segment", "interval": 0.9, "score": "score"},
        ),
        (
            "evaluate --metric cost --fp-cost 1 --fn-cost 5",
            {"metrics": ["cost"], "fp_cost": 1, "fn_cost": 5},
        ),
        ("evaluate --positive FALSE", {"positive": False}),
        (
            "confusion --normalize all --labels true,false",
            {"normalize": "all", "labels": [True, False]},
        ),
        ("per-class --weight score", {"weight": "score"}),
        ("tally --score score --bins 4", {"score": "score", "bins": 4}),
        (
            "compare --model model_version --baseline v1 --on example_id",
            {"model": "model_version", "baseline": "v1", "on": "example_id"},
        ),
        (
            "worst-slices --feature segment --feature texture --min-rows 5 --metric f1",
            {"features": ["segment", "texture"], "min_rows": 5, "metric": "f1"},
        ),
    ],
)
def test_a_subcommand_is_its_verb(run, line, options):
    command, flags = line.split(" ", 1)
    expected = getattr(pm, command.replace("-", "_"))(LOG, "malignant", "flagged", **options)
    done = run(f"{command} {PAIR} {flags} --format json")
    assert (done.code, done.err) == (0, "")
    assert_same(json.loads(done.out), expected.to_dicts())
    assert len(pl.read_csv(io.StringIO(run(f"{command} {PAIR} {flags} --format csv").out))) == len(
        expected
    )
    assert run(f"{command} {PAIR} {flags}").out.count("\n") >= len(expected)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_stored_tally_is_evaluated(run, ending):
    options = "--threshold 0.3 --bins 16 --positive true --weight example_id"
    rows = f"log.csv --truth malignant --predicted score {options}"
    assert run(f"tally {rows} --by segment --by texture -o t.{ending}").code == 0
    direct, stored = (
        json.loads(run(f"evaluate {s} --by segment --format json").out)
        for s in (rows, f"t.{ending}")
    )
    assert_same([{name: row[name] for name in direct[0]} for row in stored], direct)
    assert (
        "looks like a tally" in run(f"evaluate t.{ending} --truth truth --predicted predicted").err
    )
    run(f"tally {PAIR} --by segment -o u.{ending}")
    assert "cannot be merged" in run(f"evaluate u.{ending} t.{ending}").err


def test_many_integer_classes_need_no_flag(run):
    rows = pl.DataFrame({"y": [0, 1, 2, 2], "p": [0, 2, 2, 2]})
    rows.write_parquet("a.parquet")
    done = run("evaluate a.parquet --truth y --predicted p --format json")
    assert_same(json.loads(done.out), pm.evaluate(rows, "y", "p", average="macro").to_dicts())
    assert (
        "pass --average, such as --average macro"
        in run("evaluate a.parquet --truth y --predicted p --metric recall").err
    )


def test_the_matrix_is_a_labelled_grid(run):
    Path("a.csv").write_text("g,y,p\n10,cat,dog\n2,cat,cat\n2,cat,dog\n2,cat,dog\n")
    assert run("confusion a.csv --truth y --predicted p --by g").out.split("\n\n")[
        0
    ].splitlines() == [
        "g=2",
        "truth \\ predicted  cat  dog",
        "-----------------  ---  ---",
        "cat                  1    2",
        "dog                  0    0",
    ]


def test_the_grid_has_a_column_for_no_answer():
    cells = pl.DataFrame(
        {"truth": ["a", "a", "b"], "predicted": [None, "a", None], "count": [1, 2, 3]}
    )
    assert matrices_text(cells, [], 80).splitlines() == [
        "truth \\ predicted  a  b  (no answer)",
        "-----------------  -  -  -----------",
        "a                  2  0            1",
        "b                  0  0            3",
    ]


def test_a_table_hides_nothing(run, monkeypatch):
    keys = [f"{'long ' * 30}{n}\x1b[2J" for n in range(200)]
    pl.DataFrame({"g": keys, "y": 1, "p": 1}).write_parquet("a.parquet")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "220")
    out = run("evaluate a.parquet --truth y --predicted p --by g").out
    assert all(key.replace("\x1b", "\\x1b") in out for key in keys)
    assert set(pm.evaluate(LOG, "malignant", "flagged").columns) <= set(out.split())
    assert max(map(len, out.splitlines())) <= 220


def test_formulas_stay_text_in_csv_and_other_formats_are_exact(run):
    keys = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "a=b"]
    pl.DataFrame({"=g": keys, "y": -1, "p": 1}).write_parquet("a.parquet")
    line = "tally a.parquet --truth y --predicted p --by =g"
    head, *rows = csv.reader(io.StringIO(run(f"{line} --format csv").out))
    assert head[0] == "'=g"
    assert {row[0] for row in rows} == {f"'{key}" for key in keys[:6]} | set(keys[6:])
    assert {row[1] for row in rows} == {"-1"}
    assert {row["=g"] for row in json.loads(run(f"{line} --format json").out)} == set(keys)
    run(f"{line} -o out.parquet")
    assert set(pl.read_parquet("out.parquet")["=g"]) == set(keys)


def test_json_is_valid_with_an_infinite_value():
    text = encoded(pl.DataFrame({"x": [float("inf")]}), "json")
    assert json.loads(text, parse_constant=pytest.fail) == [{"x": "Infinity"}]


def test_standard_output_by_name(run):
    assert run(f"evaluate {PAIR} -o /dev/stdout").out == run(f"evaluate {PAIR}").out != ""


def test_output_never_replaces_an_input(run):
    os.link("log.csv", "same.csv")
    for target in ("log.csv", "./log.csv", "same.csv"):
        done = run(f"evaluate {PAIR} --output {target}")
        assert done.code == 2
        assert "also an input" in done.err
    assert Path("log.csv").read_bytes() == example.PATH.read_bytes()


def test_a_failed_write_leaves_the_old_output(run, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("out.json").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in run(f"evaluate {PAIR} -o out.json").err
    assert sorted(os.listdir()) == ["log.csv", "out.json"]
    assert Path("out.json").read_text() == "old"
    assert run(f"evaluate {PAIR} -o out.json").code == 0
    assert json.loads(Path("out.json").read_text())[0]["n"] == len(LOG)


@pytest.mark.parametrize(
    ("flags", "failing"),
    [
        ("--require recall>=0.88", []),
        ("--require recall>=0.9", ["v1"]),
        ("--require recall_low>=0.9", ["v1"]),
        ("--require 'recall > 0.9' --require fp<3", ["v1", "v1", "v2"]),
        ("--require kappa>0.9 --require n_missing==0", ["v1"]),
        ("--metric f1 --require roc_auc_low>0.97 --score score", ["v1"]),
        ("--average macro --require recall>0.95", ["v1"]),
    ],
)
def test_gates_list_each_failing_group(run, flags, failing):
    done = run(f"evaluate {PAIR} --by model_version {flags}")
    assert done.code == bool(failing), done.err
    assert [line.split("=")[1][:2] for line in done.err.splitlines()] == failing
    assert "v2" in done.out


@pytest.mark.parametrize("text", ["y,p\n0,0\n", "y,p\n1,\n", "y,p\n", ""])
@pytest.mark.parametrize("command", ["evaluate", "per-class"])
def test_undefined_values_and_empty_input_fail_the_gate(run, command, text):
    Path("a.csv").write_text(text)
    done = run(
        f"{command} a.csv --truth y --predicted p --require recall>=0 --require specificity>=0"
    )
    assert done.code == 1
    assert "gate failed" in done.err


def test_gates_do_not_pass_on_what_is_missing(run):
    for key, text in {"a": "y,p,s\n1,1,\n", "b": "y,p,s\n", "c": "y,p,s\n1,,0.5\n"}.items():
        Path("logs", f"m={key}").mkdir(parents=True)
        Path("logs", f"m={key}", "x.csv").write_text(text)
    done = run("evaluate logs --truth y --predicted p --by m --require fn==0")
    assert re.findall("gate failed: (.*)", done.err) == [
        "m=c: fn is undefined, which fails fn==0",
        "m=c: 100% of the rows (1 of 1) have a missing value, which is more than --allow-missing 0",
        f"the partition {Path('logs', 'm=b')} has no rows",
    ]
    line = "evaluate logs/m=a --truth y --predicted p --fail-if-missing"
    assert [run(line + more).code for more in ("", " --score s")] == [0, 1]


def test_a_listed_class_that_no_row_has_is_pointed_out(run):
    done = run(
        "per-class log.csv --truth segment --predicted p --column p=segment --labels small,larg"
    )
    assert re.findall("--labels has '(.*?)'", done.err) == ["larg"]


def test_slices_of_text_labels_are_searched_by_accuracy(run):
    line = "worst-slices log.csv --truth segment --predicted p --feature malignant"
    line += """ --column "p=IF(flagged, 'large', 'small')" """
    assert run(line).code == 0
    assert "recall needs --positive" in run(f"{line} --metric recall").err


def test_a_value_on_the_limit_is_not_failed_by_rounding(run):
    rows = pl.DataFrame({"y": [1] * 20 + [0] * 20, "p": [1] * 17 + [0] * 22 + [1]})
    rows.write_csv("a.csv")
    line = "evaluate a.csv --truth y --predicted p --require balanced_accuracy"
    assert [run(line + rule).code for rule in (">=0.9", ">0.9", ">=0.9000001")] == [0, 1, 1]


@pytest.mark.parametrize("metric", ["recall", "fnr"])
def test_fail_if_worse_follows_the_direction(run, metric):
    line = f"compare {MODELS} --metric {metric} --fail-if-worse --baseline"
    assert run(f"{line} v1").code == 0
    done = run(f"{line} v2 --by segment")
    assert done.code == 1
    assert [line.split(": ")[2] for line in done.err.splitlines()] == [
        f"{who}, model=v1, metric={metric}" for who in ("segment=large", "all groups together")
    ]
    assert "undefined" in run(f"{line} v1 --by malignant").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "evaluate log.csv --truth malignent --predicted flagged",
            "log.csv: there is no column 'malignent'. Did you mean 'malignant'?",
        ),
        ("evaluate nothing*.csv --truth y --predicted p", "nothing*.csv: no such file"),
        ("evaluate log.csv", "log.csv: without --truth and --predicted"),
        ("evaluate log.csv --truth malignant", "name both --truth and --predicted"),
        ("evaluate log.csv --truth malignant --predicted score", "pass --threshold"),
        (f"evaluate {PAIR} --score score --threshold 0.9", "may hold labels already"),
        (f"evaluate {PAIR} --truth flagged", "--truth takes one value"),
        (
            "worst-slices log.csv --truth example_id --predicted flagged "
            "--feature segment --metric f1",
            "a --metric such as recall_macro",
        ),
        (f"report {PAIR} -o old.parquet", "ends in .html"),
        (f"evaluate {PAIR} --metric recal", "Did you mean 'recall'?"),
        (f"evaluate {PAIR} --require recal>1", "Did you mean 'recall'?"),
        (f"evaluate {PAIR} --require recall", "in quotes"),
        (f"evaluate {PAIR} --allow-missing 0.1", "Add one, or drop it"),
        (f"evaluate {PAIR} --require recall>0 --allow-missing 5", "is no share"),
        (f"per-class {PAIR} --require mcc>0", "names no column"),
        (f"evaluate {PAIR} --positive yes", "--positive has 'yes'"),
        (f"evaluate {PAIR} --weight segment", "line 2: column 'segment'"),
        (f"evaluate {PAIR} --format parquet", "needs --output"),
        (f"evaluate {PAIR} -o no/out.csv", "a folder that exists"),
        (f"compare {MODELS} --baseline v3", "--baseline 'v3' is not a value"),
        (
            f"compare {MODELS} --baseline v1 --metric prevalence --fail-if-worse",
            "no better direction",
        ),
    ],
)
def test_bad_usage(run, line, message):
    done = run(line)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert done.err.count("\n") <= 2


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_only_for_a_terminal(is_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    with terminal.Terminal().progress():
        for _ in range(2000 if is_terminal else 5):
            if not screen.getvalue():
                time.sleep(0.01)
    assert ("s: starting" in screen.getvalue()) == is_terminal


def test_the_program_sets_its_exit_code_and_imports_no_extra():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "polars_metrics",
        "evaluate",
        *PAIR.split(),
    ]
    done = subprocess.run([*command, "--require", "recall>1"], capture_output=True, text=True)
    assert done.returncode == 1
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"altair", "narwhals", "pandas", "duckdb", "pyspark"}


def test_an_unforeseen_error_shows_no_class_name(run, monkeypatch):
    def fail(*args):
        raise pl.exceptions.ComputeError("the disk is gone\nin a plan")

    monkeypatch.setattr("polars_metrics._cli.main.read_input", fail)
    done = run(f"evaluate {PAIR}")
    assert (done.code, done.err) == (2, "polars-metrics: error: log.csv: the disk is gone\n")


def test_messages_name_the_flag_of_class_scores(run):
    pl.DataFrame({"y": ["a", "b"], "a": [7.0, 0.1], "b": [0.1, 0.9]}).write_csv("a.csv")
    done = run("evaluate a.csv --truth y --class-score a --class-score b --metric log_loss")
    assert done.code == 2
    assert "--class-score" in done.err
    assert "column '--" not in done.err
