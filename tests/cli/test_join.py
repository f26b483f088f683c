"""`--truth-from` invents no row, loses none, and counts none twice."""

from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.commands import (
    LABELS,
    WRITERS,
    assert_accuracy,
    assert_refused,
    records,
    save,
)


def accuracies(done, key):
    return {row[key]: (row["n"], row["accuracy"]) for row in records(done)}


def counts(done, key):
    return {row[key]: (row["n"], row["n_missing"]) for row in records(done)}


SOLUTION = "id,target / 1,1 / 2,0 / 3,1 / 4,0"
JOINED = "--truth target --predicted target --on id --metric accuracy --format json"


@pytest.mark.parametrize(
    ("submission", "n", "accuracy", "n_missing"),
    [
        ("4,0 / 3,0 / 2,0 / 1,1", 4, 3 / 4, 0),
        ("3,0 / 2,0 / 1,1", 3, 2 / 3, 1),
        ("5,1 / 4,0 / 3,0 / 2,0 / 1,1", 4, 3 / 4, 1),
        ("5,1 / 3,0 / 1,1", 2, 1 / 2, 3),
    ],
    ids=["another order", "an unanswered id", "an unknown id", "both"],
)
def test_a_solution_and_a_submission(run, submission, n, accuracy, n_missing):
    save("solution.csv", SOLUTION)
    save("submission.csv", f"id,target / {submission}")
    line = f"evaluate submission.csv --truth-from solution.csv {JOINED}"
    assert_accuracy(run(line), n, accuracy, n_missing)
    assert run(f"{line} --require 'accuracy>=0.1'").code == (1 if n_missing else 0)


@pytest.mark.parametrize("again", ["3,1", "3,0"])
def test_a_repeated_id_in_the_truth_is_an_error(run, again):
    save("solution.csv", f"{SOLUTION} / {again}")
    save("submission.csv", SOLUTION)
    done = run(f"evaluate submission.csv --truth-from solution.csv {JOINED}")
    assert_refused(done, "solution.csv", "id")


def test_truth_from_needs_an_id(run):
    save("solution.csv", SOLUTION)
    save("submission.csv", SOLUTION)
    done = run(
        "evaluate submission.csv --truth-from solution.csv --truth target --predicted target"
    )
    assert_refused(done, "--on")


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt8, pl.Float64, pl.String])
@pytest.mark.parametrize("files", ["a.csv --truth-from b.parquet", "b.parquet --truth-from a.csv"])
def test_ids_of_different_types_meet(run, files, dtype):
    save("a.csv", SOLUTION)
    rows = pl.DataFrame({"id": [4, 3, 2, 1], "target": [0, 0, 0, 1]})
    rows.cast({"id": dtype}).write_parquet("b.parquet")
    assert_accuracy(run(f"evaluate {files} {JOINED}"), 4, 3 / 4)


def test_an_id_of_two_columns(run):
    save("truth.csv", "shop,id,target / a,1,1 / b,1,0")
    save("a.csv", "shop,id,target / b,1,1 / a,1,1")
    assert_accuracy(run(f"evaluate a.csv --truth-from truth.csv {JOINED} --on shop"), 2, 1 / 2)


def test_models_share_one_truth(run):
    save("solution.csv", SOLUTION)
    save("runs/model=old/a.csv", "id,target / 1,0 / 2,1 / 3,1 / 4,0")
    save("runs/model=new/a.csv", "id,target / 4,0 / 3,1 / 2,0 / 1,0")
    flags = f"runs --truth-from solution.csv {JOINED}"
    done = run(f"evaluate {flags} --by model")
    assert accuracies(done, "model") == {"old": (4, 0.5), "new": (4, 0.75)}
    (row,) = records(run(f"compare {flags} --model model --baseline old"))
    names = ["n", "n_unpaired", "baseline_value", "candidate_value", "difference"]
    assert [row[name] for name in names] == [4, 0, 0.5, 0.75, 0.25]


APART = f"evaluate a.csv --truth-from truth.csv --on id {LABELS}"


def test_a_formula_answers_no_id_that_the_predictions_lack(run):
    save("truth.csv", "id,y,limit / 1,1,.5 / 2,0,.5 / 3,0,.5")
    save("a.csv", "id,s / 1,.9 / 2,.7")
    for limit in ("0.5", r"\"limit\""):
        line = f'{APART} --column "p=CASE WHEN s > {limit} THEN 1 ELSE 0 END"'
        assert_accuracy(run(line), 2, 1 / 2, n_missing=1)
        assert_accuracy(run(f"{line} --unanswered wrong"), 3, 1 / 3)


def test_a_formula_labels_no_id_that_the_truth_lacks(run):
    save("truth.csv", "id,kind / 1,spam / 2,ham")
    save("a.csv", "id,kind,p / 1,ham,1 / 2,ham,1 / 3,ham,0")
    done = run(f"{APART} --column k=kind --column \"y=CASE WHEN k = 'spam' THEN 1 ELSE 0 END\"")
    assert_accuracy(done, 2, 1 / 2, n_missing=1)


@pytest.mark.parametrize("predicted", ["p", "y"])
def test_predictions_are_not_made_of_the_truth_of_the_same_name(run, predicted):
    save("truth.csv", "id,y / 1,1 / 2,0 / 3,1")
    save("a.csv", "id,y / 1,0.1 / 2,0.9 / 3,0.8")
    line = APART.replace("--predicted p", f"--predicted {predicted}")
    assert_accuracy(run(f"{line} --column '{predicted}=y > 0.5'"), 3, 1 / 3)


def test_a_key_made_of_the_id_or_the_truth_has_the_unanswered_rows(run):
    save("truth.csv", "id,age,y / 1,1,1 / 2,20,0 / 3,1,1")
    save("a.csv", "id,p / 1,1 / 2,0")
    for sql in ("id % 2", "age % 2"):
        rows = records(run(f"{APART} --column 'k={sql}' --by k"))
        assert [(row["k"], row["n"], row["n_missing"]) for row in rows] == [(0, 1, 0), (1, 1, 1)]


@pytest.mark.parametrize(
    "flags", ["--column 'm=lower(model)'", "--column m=model --where 'ms < 100'"]
)
def test_each_model_owes_each_id_once(run, flags):
    save("truth.csv", "id,y / 1,1 / 2,0")
    save("a.csv", "id,model,ms,p / 1,a,11,1 / 2,a,12,0 / 1,b,13,1")
    rows = records(run(f"{APART} {flags} --by m"))
    assert [(row["m"], row["n"], row["n_missing"]) for row in rows] == [("a", 2, 0), ("b", 1, 1)]


@pytest.mark.parametrize(("ids", "code"), [("007 10", 0), ("007 010", 2), ("7.0 10.0", 2)])
def test_ids_that_are_spelled_apart_get_a_mend(run, ids, code):
    save("truth.csv", "id,y / 7,1 / 10,0")
    save("a.csv", "id,p / {},1 / {},1".format(*ids.split()))
    done, mend = run(APART), '--column "id=CAST(id AS BIGINT)"'
    assert (done.code, mend in done.err) == (code, True)
    assert_accuracy(run(f"{APART} {mend}"), 2, 1 / 2)


def test_a_nested_id(run):
    save("truth.csv", "id,y / 1,1 / 2,0")
    save("a.jsonl", '{"doc":{"id":2},"p":1} / {"doc":{"id":1},"p":1}')
    line = APART.replace("a.csv", "a.jsonl")
    assert_refused(run(line.replace("--on id", "--on doc.id")), "--column NAME=doc.id")
    assert_accuracy(run(f"{line} --column id=doc.id"), 2, 1 / 2)


def test_coalesce_grades_the_results_of_a_search_that_nobody_judged(run):
    save("qrels.csv", "q,doc,rel / 1,c,1 / 1,d,0 / 1,e,1")
    save("run.csv", "q,doc,s / 1,a,0.9 / 1,b,0.8 / 1,c,0.7 / 1,d,0.1")
    done = run(
        "evaluate run.csv --truth-from qrels.csv --on q --on doc --per q --unanswered wrong "
        "--column 'grade=COALESCE(rel, 0)' --truth grade --predicted s "
        "--metric reciprocal_rank,recall_at_10 --format json"
    )
    (row,) = records(done)
    assert (row["reciprocal_rank"], row["recall_at_10"], row["n_missing"]) == (1 / 3, 0.5, 0)


@pytest.mark.parametrize(
    "flags", ["--where 'p IS NOT NULL'", "--by p", "--where 'COALESCE(ms, 99) < 9'", "--by ms"]
)
def test_a_skipped_id_takes_nothing_from_another_prediction(run, flags):
    save("truth.csv", "id,y / 1,1 / 2,1 / 3,1 / 4,1")
    save("a.csv", "id,ms,p / 1,5,1")
    rows = records(run(f"{APART} {flags}"))
    assert [sum(row[name] for row in rows) for name in ("n", "n_missing")] == [1, 3]
    assert run(f"{APART} {flags} --require 'accuracy>=0.9'").code == 1


@pytest.mark.parametrize("flags", ["--where 'ms < 1000'", "--by ms"])
def test_missing_rows_do_not_grow_with_the_square_of_the_ids(run, flags):
    pl.select(id=pl.int_range(3000), y=1).write_csv("truth.csv")
    pl.select(id=pl.int_range(6000) // 2, ms=pl.int_range(6000) / 8, p=1).write_csv("a.csv")
    for repeats in ("--cluster id", "--per id"):
        rows = records(run(f"{APART} {flags} {repeats}"))
        assert sum(row["n_missing"] for row in rows) == 0


def test_too_many_skipped_ids_are_refused(run):
    pl.select(id=pl.int_range(8000), y=1).write_csv("truth.csv")
    pl.select(id=pl.int_range(8000), ms=pl.int_range(8000), p=1).write_csv("a.csv")
    assert_refused(run(f"{APART} --model ms"), "limit")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("flags", ["--by seg", "--column 'k=seg || 0' --by k"])
def test_a_skipped_id_keeps_its_segment(run, flags, ending):
    truth = pl.DataFrame({"id": range(7), "seg": [1] * 5 + [2] * 2, "y": 1})
    truth.write_csv("truth.csv")
    WRITERS[ending](truth.rename({"y": "p"})[2:], f"a.{ending}")
    line = f"{APART} {flags} --unanswered wrong".replace("a.csv", f"a.{ending}")
    assert [row["accuracy"] for row in records(run(line))] == [0.6, 1]


def test_a_skipped_id_takes_no_prediction_from_the_truths_file(run):
    save("truth.csv", "id,y,p,a,b / 1,a,a,1,0 / 2,b,b,0,1")
    save("a.csv", "id,p,a,b / 1,a,.9,.1")
    assert_accuracy(run(APART), 1, 1, n_missing=1)
    scores = "--class-score a --class-score b --metric log_loss --format json"
    (row,) = records(run(f"evaluate a.csv --truth-from truth.csv --on id --truth y {scores}"))
    assert (row["n"], row["n_missing"]) == (1, 1)


@pytest.mark.parametrize(
    ("condition", "n_missing"),
    [
        ("seg = 'a' AND p IS NOT NULL", 1),
        ("ms BETWEEN 1 AND 9 and id BETWEEN 1 AND 2", 1),
        ("seg = 'a' AND ms < 9 OR ms > 9", 2),
    ],
)
def test_only_what_the_truth_has_can_rule_out_a_skipped_id(run, condition, n_missing):
    save("truth.csv", "id,seg,y / 1,a,1 / 2,a,1 / 3,b,1")
    save("a.csv", "id,ms,p / 1,5,1")
    assert_accuracy(run(f'{APART} --where "{condition}"'), 1, 1, n_missing)


def test_a_repeated_prediction_does_not_count_twice(run):
    save("truth.csv", "id,y / 1,1 / 2,1")
    save("a.csv", "id,run,p / " + " / ".join(f"1,{n},1" for n in range(9)) + " / 2,0,0")
    assert_refused(run(APART), "a.csv, line 2", "--by", "--per")
    assert_refused(run(f"{APART} --where 'run < 9'"), "several predictions")
    assert records(run(f"{APART} --per id"))[0]["accuracy"] == 0.5
    assert records(run(f"{APART} --cluster id"))[0]["n_clusters"] == 2
    assert_accuracy(run(f"{APART} --where 'run = 0'"), 2, 0.5)
    assert counts(run(f"{APART} --by run"), "run")["8"] == (1, 1)


def test_a_search_cannot_list_a_document_twice(run):
    save("qrels.csv", "q,doc,rel / 1,a,1 / 1,b,1 / 1,c,0")
    save("run.csv", "q,doc,s / 1,a,.9 / 1,a,.8 / 1,a,.7 / 1,c,.6 / 1,b,.1")
    flags = "--on q --on doc --per q --truth rel --predicted s --metric ndcg_3"
    assert_refused(run(f"evaluate run.csv --truth-from qrels.csv {flags}"), "several predictions")


@pytest.mark.parametrize("name", ["model", "system"])
def test_a_model_that_a_condition_picks_owes_every_id(run, name):
    save("truth.csv", "id,y / 1,1 / 2,0 / 3,0")
    save("a.csv", f"id,{name},day,p / 1,a,1,1 / 2,a,2,0 / 1,b,1,1 / 3,a,3,0 / 3,b,3,1")
    assert_accuracy(run(f"{APART} --where \"{name} = 'b' AND day < 3\""), 1, 1, n_missing=1)
    assert_accuracy(run(f"{APART} --where \"{name} = 'a' AND day < 3\""), 2, 1)


def test_a_key_among_samples_has_two_readings(run):
    save("truth.csv", "id,y / 1,1 / 2,1")
    save("a.csv", "id,k,p / 1,a,1 / 1,a,0 / 2,a,1 / 1,b,1 / 1,b,1")
    line = f"{APART} --by k --cluster id"
    assert "--model k" in run(line).err
    assert_refused(run(f"{line} --require 'accuracy>0'"), "--model k", "--model ''")
    assert counts(run(f"{line} --model k"), "k") == {"a": (3, 0), "b": (2, 1)}
    assert counts(run(f"{line} --model '' --require 'accuracy>0'"), "k")["b"] == (2, 0)
    assert counts(run(f"{APART} --column model=k --by model --cluster id"), "model")["b"] == (2, 1)


VALUES = st.sampled_from([0, 1, 2])
KEYS = ["id", "seg", "both", "ms", "y", "p"]


@settings(max_examples=40)
@given(
    truth=st.lists(st.tuples(VALUES, VALUES, st.integers(0, 1)), min_size=1, max_size=6),
    answers=st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 7), VALUES, st.integers(0, 1)), max_size=12
    ),
    by=st.sampled_from(KEYS),
    where=st.sampled_from(KEYS),
    test=st.sampled_from(["< 2", "> 0", "IS NOT NULL"]),
    kind=st.sampled_from(["one model", "two models", "samples"]),
)
def test_it_is_a_plain_join_for_each_model(run, truth, answers, by, where, test, kind):
    labels = pl.DataFrame(truth, ["seg", "both", "y"], orient="row").with_row_index("id")
    rows = pl.DataFrame([("a", 0, 1, 1), *answers], ["m", "id", "ms", "p"], orient="row")
    rows = rows if kind == "two models" else rows.with_columns(m=pl.lit("a"))
    rows = rows if kind == "samples" else rows.unique(["m", "id"], keep="first")
    labels = labels.cast({"id": pl.Int64})
    rows = rows.join(labels.select("id", "both"), on="id", how="left")
    labels.write_parquet("truth.parquet")
    rows.write_parquet("a.parquet")

    owed = labels.join(rows.select("m").unique(), how="cross")
    joined = rows.drop("both").join(owed, on=["id", "m"], how="full", coalesce=True)
    meets = pl.sql_expr(f'"{where}" {test}')
    kept = joined.filter(meets | pl.col("p").is_null() if where in ("ms", "p") else meets)
    right = pl.col("y") == pl.col("p")
    expected = kept.group_by("m", by).agg(n=right.count(), lack=right.null_count(), a=right.mean())

    flags = {"samples": "--cluster id --model m"}.get(kind, "--model m")
    found = records(
        run(
            f"evaluate a.parquet --truth-from truth.parquet --on id {LABELS} {flags} --by m "
            f"--by {by} --where '\"{where}\" {test}'"
        )
    )
    names = ["m", by, "n", "n_missing", "accuracy"]
    assert {tuple(row[name] for name in names) for row in found} == set(expected.rows())


BY_ROW = f"--truth-from truth.csv --join-by-row {LABELS}"


def test_rows_are_joined_by_position(run):
    save("truth.csv", "y / 1 / 0 / 1")
    save("a.csv", "ms,p / 9,0 / 1,0 / 1,1")
    assert_accuracy(run(f"evaluate a.csv {BY_ROW}"), 3, 2 / 3)
    assert_accuracy(run(f"evaluate a.csv {BY_ROW} --where 'ms < 9'"), 2, 1)
    save("parts/2.csv", "p / 1 / 0")
    save("parts/10.csv", "p / 1")
    assert_accuracy(run(f"evaluate parts {BY_ROW}"), 3, 1)
    assert_refused(run(f"evaluate parts/2.csv {BY_ROW}"), "has 2 rows", "has 3")
    assert_refused(run(f"evaluate a.csv {BY_ROW} --on ms"), "either")
    assert_refused(run(f"evaluate a.csv {LABELS} --join-by-row"), "--truth-from")


def test_each_file_is_a_model(run):
    save("truth.csv", "y / 1 / 0 / 1")
    save("runs/old.csv", "p / 0 / 0 / 0")
    save("runs/new.csv", "p / 1 / 0 / 0")
    flags = f"runs {BY_ROW} --file-key m"
    assert accuracies(run(f"evaluate {flags} --by m"), "m") == {
        "new": (3, 2 / 3),
        "old": (3, 1 / 3),
    }
    (row,) = records(run(f"compare {flags} --model m --baseline old"))
    assert (row["n"], row["n_unpaired"], row["difference"]) == (3, 0, pytest.approx(1 / 3))
    Path("runs/broken.csv").write_text("p\n")
    done = run(f"evaluate {flags} --by m --require 'accuracy>0'")
    assert (done.code, "broken.csv is empty" in done.err) == (1, True)


def test_a_key_made_of_both_files_can_hold_the_model(run):
    save("truth.csv", "id,seg,y / 1,x,1 / 2,z,1")
    save("a.csv", "id,m,p / 1,a,1 / 2,a,1 / 1,b,1")
    found = counts(run(f"{APART} --column 'k=m || seg' --by k"), "k")
    assert found == {"ax": (1, 0), "az": (1, 0), "bx": (1, 0), "bz": (0, 1)}


def test_an_id_without_a_partner_has_no_empty_list(run):
    save("truth.csv", "id,y / 1,a|b / 2, / 3,")
    save("a.csv", "id,p / 1,a / 2, / 4,")
    line = f"{APART} --label-separator '|'"
    assert_accuracy(run(line), 2, 1 / 2, n_missing=2)
    assert run(f"{line} --fail-if-missing").code == 1


def test_an_id_without_a_count_is_one_missing_row(run):
    save("truth.csv", "id,y / 1,1 / 2,1")
    save("a.csv", "id,k,p / 1,5,1")
    assert_accuracy(run(f"{APART} --count k"), 5, 1, n_missing=1)


@pytest.mark.parametrize(
    "flags", ["--min-rows 3", "--unanswered wrong --min-rows 3 --allow-missing 1"]
)
def test_a_skipped_id_of_unknown_group_fails_any_gate(run, flags):
    save("gold.csv", "id,y / 1,1 / 2,0 / 3,1 / 4,0")
    save("new.csv", "id,seg,p / 1,a,1 / 2,a,0 / 3,a,1")
    line = f"evaluate new.csv --truth-from gold.csv --on id --by seg {LABELS}"
    done = run(f"{line} --require 'accuracy>=0.9' {flags}")
    assert done.code == 1
    assert "only the predictions have 'seg'" in done.err
    assert "only the predictions have 'seg'" in run(line).err
    assert run(f"{line} --require 'accuracy>=0.9' {flags} --where \"id < '4'\"").code == 0
