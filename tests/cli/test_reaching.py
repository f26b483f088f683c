"""Flags that reach the data as it lies, with no script to reshape it first."""

import gzip
import json
import math
import subprocess
import sys
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from support.commands import (
    LABELS,
    WRITERS,
    assert_accuracy,
    assert_refused,
    records,
    save,
)

LOG = pl.DataFrame(
    {
        "model": ["old", "old", "new", "new"],
        "shop": ["01", "1", "01", "10"],
        "age": [9, 10, 100, None],
        "day": [date(2026, 3, 1), date(2026, 3, 2), date(2026, 3, 8), date(2026, 3, 9)],
        "y": [1, 0, 1, 0],
        "p": [0, 0, 1, 0],
    }
)


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def log(request, run):
    name = f"log.{request.param}"
    if request.param == "csv":
        LOG.write_csv(name)
    else:
        WRITERS[request.param](LOG, name)
    return name


def accuracies(done, key):
    return {row[key]: (row["n"], row["accuracy"]) for row in records(done)}


# --where and --column


@pytest.mark.parametrize(
    ("condition", "n", "accuracy"),
    [
        ("model = 'old'", 2, 1 / 2),
        ("age > 9", 2, 1),
        ("age < 20", 2, 1 / 2),
        ("age IS NULL", 1, 1),
        ("day >= DATE '2026-03-02'", 3, 1),
        ("model = 'old' AND y = 1", 1, 0),
    ],
)
def test_where(run, log, condition, n, accuracy):
    assert_accuracy(run(f'evaluate {log} {LABELS} --where "{condition}"'), n, accuracy)


def test_a_key_compares_as_a_number_and_prints_as_written(run):
    save("a.csv", "shop,y,p / 01,1,0 / 1,0,0 / 9,1,1 / 10,0,0")
    done = run(f"evaluate a.csv {LABELS} --by shop --where 'shop < 9'")
    assert accuracies(done, "shop") == {"01": (1, 0), "1": (1, 1)}


def test_keys_print_as_written_beside_a_condition(run, log):
    done = run(f"evaluate {log} {LABELS} --by shop --where 'age < 20'")
    assert accuracies(done, "shop") == {"01": (1, 0), "1": (1, 1)}


def test_a_first_decimal_far_down_compares_as_a_number(run):
    Path("a.csv").write_text("age,y,p\n" + "9,1,1\n" * 2000 + "10.5,1,0\n")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --where 'age > 10'"), 1, 0)


def test_where_on_a_folder_name(run):
    save("logs/day=2026-03-01/a.csv", "y,p / 1,0")
    save("logs/day=2026-03-02/a.csv", "y,p / 1,1 / 0,0")
    assert_accuracy(run(f"evaluate logs {LABELS} --where \"day > DATE '2026-03-01'\""), 2, 1)


@pytest.mark.parametrize(("model", "code"), [("new", 0), ("old", 1)])
def test_gating_one_model_of_a_log(run, log, model, code):
    done = run(f"evaluate {log} {LABELS} --where \"model = '{model}'\" --require 'accuracy>=0.9'")
    assert done.code == code, done.err


def test_a_gate_fails_when_the_condition_keeps_no_row(run, log):
    done = run(f"evaluate {log} {LABELS} --where 'age > 500' --require 'accuracy>=0.9'")
    assert done.code == 1, done.err


def test_a_week_from_a_day(run, log):
    done = run(f"evaluate {log} {LABELS} --column \"week=strftime(day, '%G-W%V')\" --by week")
    assert accuracies(done, "week") == {"2026-W09": (1, 0), "2026-W10": (2, 1), "2026-W11": (1, 1)}


def test_where_sees_an_added_column(run, log):
    done = run(f"evaluate {log} {LABELS} --column 'months=age * 12' --where 'months >= 120'")
    assert_accuracy(done, 2, 1)


@pytest.mark.parametrize("ending", ["jsonl", "json", "parquet"])
def test_a_nested_field_and_the_first_item_of_a_list(run, ending):
    rows = pl.DataFrame(
        {
            "doc": [{"gold": "B"}, {"gold": "A"}, {"gold": "C"}, {"gold": None}],
            "answers": [["B", "A"], ["B", "A"], ["C"], ["A"]],
        }
    )
    WRITERS[ending](rows, f"a.{ending}")
    done = run(f"evaluate a.{ending} {LABELS} --column y=doc.gold --column 'p=answers[1]'")
    assert_accuracy(done, 3, 2 / 3, n_missing=1)


def test_a_score_from_a_percentage(run):
    save("a.csv", "y,shown / 1,90% / 0,30%")
    column = "s=CAST(replace(shown, '%', '') AS DOUBLE) / 100"
    done = run(
        f'evaluate a.csv --truth y --score s --column "{column}" --metric brier --format json'
    )
    assert records(done)[0]["brier"] == pytest.approx((0.1**2 + 0.3**2) / 2)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--where 'age >'", ["--where"]),
        ("--where 'height > 1'", ["--where", "height"]),
        ("--where 'age + 1'", ["--where"]),
        ("--column 'x=age +' --by x", ["--column"]),
        ("--column 'x=height + 1' --by x", ["--column", "height"]),
        ("--column age", ["--column"]),
    ],
)
def test_bad_sql_is_refused(run, log, flags, named):
    assert_refused(run(f"evaluate {log} {LABELS} {flags}"), *named)


CODES = "zip,v,y,p / 007,1.10,1,1 / 7,1.1,1,0 / NA,2,0,0"


@pytest.mark.parametrize(
    ("sql", "keys"),
    [
        ("zip", ["007", "7", "NA"]),
        ("zip || '-' || v", ["007-1.10", "7-1.1", "NA-2"]),
        ("concat(v, '-', zip)", ["1.10-007", "1.1-7", "2-NA"]),
        ("CAST(v AS TEXT)", ["1.10", "1.1", "2"]),
        ("coalesce(zip, 'none')", ["007", "7", "NA"]),
        ("CASE WHEN v < 1.5 THEN v ELSE 'later' END", ["1.10", "1.1", "later"]),
        ("CAST(v * 10 + y AS TEXT) || zip", ["12.0007", "12.07", "20.0NA"]),
        ("zip || '-' || (y + p)", ["007-2", "7-1", "NA-0"]),
    ],
)
def test_a_key_made_of_keys_keeps_them_as_written(run, sql, keys):
    save("a.csv", CODES)
    done = run(f'evaluate a.csv {LABELS} --column "k={sql}" --by k')
    assert accuracies(done, "k") == dict(zip(keys, [(1, 1), (1, 0), (1, 1)], strict=True))


@pytest.mark.parametrize(
    "condition", ["ok = 'True'", "ok <> 'False'", "ok = 'true'", "ok", "zip = '007' AND zip < 10"]
)
def test_quoted_text_meets_the_value_as_written(run, condition):
    save("a.csv", "zip,ok,y,p / 007,True,1,1 / 7,False,1,0")
    assert_accuracy(run(f'evaluate a.csv {LABELS} --where "{condition}"'), 1, 1)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "condition",
    ["day >= '2026-01-01'", "'2026-01-01' <= day", "day BETWEEN '01/01/2026' AND '31/12/2026'"],
)
def test_other_dates_are_not_compared_as_text(run, ending, condition):
    rows = pl.DataFrame({"day": ["30/12/2025", "02/01/2026"], "y": [1, 1], "p": [0, 1]})
    WRITERS[ending](rows, f"a.{ending}")
    line = f"evaluate a.{ending} {LABELS}"
    mend = """--column "day=DATE(day, '%d/%m/%Y')\""""
    assert_refused(run(f'{line} --where "{condition}"'), "30/12/2025", mend)
    assert_accuracy(run(f"{line} {mend} --where \"day >= '2026-01-01'\""), 1, 1)


@pytest.mark.parametrize(
    "test",
    [">= 2026-03-02", "> '03/02/2026'", "= '2026-3-2'", "BETWEEN '2026-03-01' AND '2026/3/2'"],
)
def test_dates_are_compared_with_iso_dates_alone(run, log, test):
    assert_refused(run(f'evaluate {log} {LABELS} --where "day {test}"'), "single quotes")


def test_a_word_among_dates_is_not_later_than_all_of_them(run):
    save("a.csv", "day,y,p / 2026-01-02,1,1 / unknown,1,0")
    line = f"evaluate a.csv {LABELS} --where \"day >= '2026-01-01'\""
    assert_refused(run(line), "line 3", "--missing")
    assert_accuracy(run(f"{line} --missing unknown"), 1, 1)


def test_sql_that_fails_says_why(run):
    save("a.jsonl", '{"y":1,"doc":{"gold":"x"}}')
    line = f"evaluate a.jsonl {LABELS}"
    assert_refused(run(f"{line} --column p=doc.answer"), "no field 'answer'")
    assert_refused(run(f"{line} --column 'p=CAST(doc.gold AS INT)'"), "--column fails on a value")
    assert "no row meets --where" in run(f"{line} --column p=y --where 'y = 2'").err


# --class-score


@pytest.mark.parametrize(
    ("header", "classes", "scores"),
    [
        ("cat,dog,owl", "cat dog owl", "cat dog owl"),
        ("cat,dog,owl", "cat dog owl", "owl cat dog"),
        ("a,b,c", "cat dog owl", "dog=b cat=a owl=c"),
        ("a,b,c", "0 1 2", "0=a 1=b 2=c"),
    ],
)
def test_a_score_column_for_each_class(run, header, classes, scores):
    save(
        "a.csv",
        f"y,{header} / " + "{},.7,.2,.1 / {},.5,.4,.1 / {},.2,.5,.3".format(*classes.split()),
    )
    flags = " ".join(f"--class-score {score}" for score in scores.split())
    done = run(f"evaluate a.csv --truth y {flags} --metric log_loss --format json")
    assert records(done)[0]["log_loss"] == pytest.approx(-math.log(0.7 * 0.4 * 0.3) / 3)


@pytest.mark.parametrize(
    ("flags", "named"),
    [("", "owl"), ("--class-score owl=bird", "bird"), ("--score cat", "--score")],
    ids=["a class without a score", "an unknown column", "two kinds of score"],
)
def test_bad_class_scores_are_refused(run, flags, named):
    save("a.csv", "y,cat,dog / cat,.7,.3 / dog,.5,.5 / owl,.2,.8")
    scores = f"--class-score cat --class-score dog {flags}"
    assert_refused(run(f"evaluate a.csv --truth y {scores} --metric log_loss"), named)


# --label-separator


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("separator", ["|", " ", "::"])
def test_separated_labels_equal_lists(run, separator, ending):
    lists = pl.DataFrame({"y": [["a", "b"], ["a", "b"], ["c"]], "p": [["b", "a"], ["a"], ["b"]]})
    lists.write_parquet("lists.parquet")
    WRITERS[ending](lists.select(pl.all().list.join(separator)), f"a.{ending}")
    flags = "--truth y --predicted p --format json"
    done = run(f"per-class a.{ending} {flags} --label-separator '{separator}'")
    assert records(done) == records(run(f"per-class lists.parquet {flags}"))


def test_an_empty_cell_is_an_empty_list(run):
    save("a.csv", "id,y,p / 1,a|b,b|a / 2,a, / 3,,")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --label-separator '|'"), 3, 2 / 3)


def test_lists_in_brackets_are_not_split_at_their_commas(run):
    save("a.csv", """y,p / "['a', 'b']","['b', 'a']" / ['c'],['c']""")
    assert_refused(run(f"evaluate a.csv {LABELS} --label-separator ,"), "line 2", "a|b")


@pytest.mark.parametrize(
    "text", ['{"y":["a","b"],"p":["b","a"]}', '{"y":{"0":1,"1":0},"p":{"0":1,"1":1}}']
)
def test_json_of_whole_columns_is_not_one_row_of_lists(run, text):
    save("a.json", text)
    assert_refused(run(f"evaluate a.json {LABELS}"), "an object for each row")


# --header


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_files_without_a_header_lose_no_row(run, separator):
    save("a.txt", "0,1 / 1,1 / 0,1".replace(",", separator))
    assert_accuracy(run(f"evaluate a.txt {LABELS} --header y,p"), 3, 1 / 3)
    save("b.txt", "0,0".replace(",", separator))
    assert_accuracy(run(f"evaluate a.txt b.txt {LABELS} --header y,p"), 4, 1 / 2)


def test_a_header_that_became_a_row_is_noted(run):
    save("a.csv", "gold,guess / a,a / b,a")
    assert "leave out --header" in run(f"evaluate a.csv {LABELS} --header y,p").err
    save("a.csv", "b,c / a,a / b,a")
    assert not run(f"evaluate a.csv {LABELS} --header y,p").err


def test_a_header_of_the_wrong_length_is_refused(run):
    save("a.csv", "0,1 / 1,1")
    assert_refused(run(f"evaluate a.csv {LABELS} --header id,y,p"), "--header")


def test_a_header_that_cannot_apply_is_refused(run):
    LOG.write_parquet("a.parquet")
    assert_refused(run(f"evaluate a.parquet {LABELS} --header y,p"), "--header")


# Standard input


def piped(content, flags=""):
    line = f"-m polars_metrics evaluate - {LABELS} {flags}".split()
    return subprocess.run([sys.executable, *line], input=content, capture_output=True, timeout=60)


@pytest.mark.parametrize(
    ("ending", "flags"),
    [("csv", ""), ("jsonl", "--input-format jsonl"), ("parquet", "--input-format parquet")],
)
def test_standard_input(tmp_path, ending, flags):
    WRITERS[ending](LOG, tmp_path / "a")
    done = piped((tmp_path / "a").read_bytes(), flags)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [{"n": 4, "n_missing": 0, "accuracy": 0.75}]


def test_compressed_standard_input_is_named():
    done = piped(gzip.compress(b"y,p\n1,1\n"))
    assert (done.returncode, b"gunzip" in done.stderr) == (2, True)


def test_a_bad_line_on_standard_input_is_named():
    done = piped(b"y,p\n1,1\n1,0,1\n0,0\n", "--input-format csv")
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"line 3" in done.stderr
