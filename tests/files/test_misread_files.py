"""Files that are easy to misread give the right numbers, or a refusal that names the mend."""

from importlib.util import find_spec

import polars as pl
import pytest

from conftest import need
from support.commands import LABELS, WRITERS, assert_accuracy, assert_refused, records, save
from support.running import assert_same


@pytest.fixture(params=WRITERS)
def saved(request, run):
    """Saves columns in each format in turn, and gives the file's name."""

    def saved(**columns):
        name = f"a.{request.param}"
        WRITERS[request.param](pl.DataFrame(columns), name)
        return name

    return saved


def assert_accuracy_or_refused(done, n, accuracy, *named, n_missing=0):
    if done.code == 2:
        assert_refused(done, *named)
    else:
        assert_accuracy(done, n, accuracy, n_missing)


# No row is dropped on a guess.


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_rows_that_equal_pandas_default_header_are_data(run, separator):
    save("a.csv", "0,1 / 1,1 / 0,1 / 0,1 / 0,0 / 1,0".replace(",", separator))
    done = run("evaluate a.csv --truth 0 --predicted 1 --metric precision --format json")
    assert_same(records(done), [{"n": 5, "n_missing": 0, "precision": 1 / 3}])


def test_pandas_default_header_beside_an_index(run):
    save("a.csv", ",0,1 / 0,1,1 / 1,0,1 / 2,0,1 / 3,0,0 / 4,1,0")
    done = run("evaluate a.csv --truth 0 --predicted 1 --metric precision --format json")
    assert_same(records(done), [{"n": 5, "n_missing": 0, "precision": 1 / 3}])


@pytest.mark.parametrize(
    "text",
    [
        'note,y,p / "it begins,1,1 / plain,0,1 / it ends",0,0 / last,1,1',
        'y,p,note / 1,1,"it begins / 0,1,plain / 0,0,it ends" / 1,1,last',
        'y,note,p / 1,"it begins,1 / 0,it ends",1 / 0,plain,0 / 1,last,1',
    ],
    ids=["first column", "last column", "neighbouring rows"],
)
def test_stray_quotes_in_a_tsv_merge_no_rows(run, text):
    save("a.tsv", text.replace(",", "\t"))
    assert_accuracy_or_refused(run(f"evaluate a.tsv {LABELS}"), 4, 3 / 4, "a.tsv")


# A header never becomes a row.


@pytest.mark.parametrize(("yes", "no"), [("cat", "dog"), ("1", "0")])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("\ufeffy,p", "\ufeffy,p"),
        ("y,p", "\ufeffy,p"),
        ('\ufeff"y","p"', '\ufeff"y","p"'),
        ("Y,P", "Y,P"),
        ("y,p", "Y,P"),
        ("y,p", '"y","p"'),
        ("y,p", "y, p"),
        ("y,p", "p,y"),
    ],
)
def test_files_joined_by_cat(run, first, second, yes, no):
    missed = f"{no},{yes}" if second == "p,y" else f"{yes},{no}"
    save("a.csv", f"{first} / {yes},{yes} / {no},{no} / {second} / {missed} / {yes},{yes}")
    save("clean.csv", f"y,p / {yes},{yes} / {no},{no} / {yes},{no} / {yes},{yes}")
    flags = "--truth y --predicted p --format json"
    done = run(f"confusion a.csv {flags}")
    if done.code == 2:
        assert_refused(done, "a.csv")
    else:
        assert records(done) == records(run(f"confusion clean.csv {flags}"))


# Deleted rows are not scored.

LIVE = pl.DataFrame({"y": [1, 0], "p": [1, 0]})
DEAD = pl.DataFrame({"y": [1, 0, 1], "p": [0, 1, 0]})


@pytest.mark.parametrize("path", ["t/**/*.parquet", "t/g=a", "t/g=a/*.parquet", "t/*", "."])
def test_a_part_of_a_delta_table(run, path):
    need("deltalake", find_spec("deltalake"))
    for rows in (DEAD, LIVE):
        rows.with_columns(g=pl.lit("a")).write_delta(
            "t", mode="overwrite", delta_write_options={"partition_by": ["g"]}
        )
    assert_accuracy_or_refused(run(f"evaluate '{path}' {LABELS}"), 2, 1, "Delta")


@pytest.mark.parametrize("path", ["t", "t/g=a", "t/**/*.parquet"])
def test_a_hudi_table(run, path):
    save("t/.hoodie/hoodie.properties", "hoodie.table.name=t / hoodie.table.type=COPY_ON_WRITE")
    for instant, rows in {"20260301000000000": DEAD, "20260302000000000": LIVE}.items():
        save(f"t/.hoodie/{instant}.commit", "{}")
        rows.write_parquet(f"t/g=a/f1-0_0-1-1_{instant}.parquet", mkdir=True)
    assert_accuracy_or_refused(run(f"evaluate '{path}' {LABELS}"), 2, 1, "Hudi")


@pytest.mark.parametrize("path", ["t", "t/**/*.parquet", "t/**"])
def test_the_leftovers_of_a_failed_job(run, path):
    LIVE.write_parquet("t/part-0.parquet", mkdir=True)
    DEAD.write_parquet("t/_temporary/0/attempt_1/part-0.parquet", mkdir=True)
    assert_accuracy_or_refused(run(f"evaluate '{path}' {LABELS}"), 2, 1, "_temporary")


# A column is never scored against itself.


@pytest.mark.parametrize(
    "predicted", ["--predicted target", "--predicted TARGET", "--score target"]
)
@pytest.mark.parametrize("files", ["solution.csv submission.csv", "submission.csv"])
def test_a_column_against_itself(run, files, predicted):
    save("solution.csv", "id,target / 1,1 / 2,0")
    save("submission.csv", "id,target / 1,0 / 2,1")
    assert_refused(run(f"evaluate {files} --truth target {predicted}"), "--truth-from")


# The format does not change the answer.


def test_the_same_rows_in_every_format(run, saved):
    name = saved(
        g=["01", "01", "1", "1", "NA", "NA", "São, Tomé", "São, Tomé"],
        y=[1, 0, 1, 0, 1, 1, 0, 1],
        p=[1, 0, 0, 0, None, 1, 1, 0],
        s=[1.0, 0.0, 0.25, 0.25, None, 0.5, 0.75, 0.25],
        w=[1.0, 2.0, 3.0, 1.0, 1.0, 1234.5, 1.0, 1.0],
    )
    done = run(f"evaluate {name} {LABELS} --score s --metric brier --weight w --by g")
    found = {
        row["g"]: (row["n"], row["n_missing"], row["accuracy"], row["brier"])
        for row in records(done)
    }
    expected = {
        "01": (2, 0, 1.0, 0.0),
        "1": (2, 0, 0.25, (3 * 0.75**2 + 0.25**2) / 4),
        "NA": (1, 1, 1.0, 0.25),
        "São, Tomé": (2, 0, 0.0, 0.75**2),
    }
    assert_same(found, expected)


def test_booleans_in_every_format(run, saved):
    name = saved(y=[True, False, True, True], p=[True, False, False, None])
    assert_accuracy(run(f"evaluate {name} {LABELS}"), 3, 2 / 3, n_missing=1)


@pytest.mark.parametrize("spaced", [" the", "the "])
def test_text_labels_keep_their_quoted_spaces(run, saved, spaced):
    name = saved(y=["the", "a"], p=[spaced, "a"])
    assert_accuracy(run(f"evaluate {name} {LABELS} --text-labels"), 2, 1 / 2)


def test_empty_text_labels_are_missing(run, saved):
    name = saved(id=[1, 2, 3, 4], y=["cat", "", "dog", "dog"], p=["cat", "", "", "cat"])
    assert_accuracy(run(f"evaluate {name} {LABELS}"), 2, 1 / 2, n_missing=2)


@pytest.mark.parametrize("words", [("true", "false"), ("True", "False"), ("TRUE", "FALSE")])
@pytest.mark.parametrize("files", ["a.parquet b.csv", "b.csv a.parquet"])
def test_a_boolean_key_in_parquet_and_csv(run, files, words):
    LIVE.with_columns(g=pl.Series([True, False])).write_parquet("a.parquet")
    save("b.csv", "g,y,p / {},1,0 / {},0,0".format(*words))
    found = records(run(f"evaluate {files} {LABELS} --by g"))
    assert sorted((str(row["g"]).lower(), row["n"], row["accuracy"]) for row in found) == [
        ("false", 2, 1),
        ("true", 2, 0.5),
    ]


@pytest.mark.parametrize("files", ["a.parquet b.parquet", "b.parquet a.parquet"])
def test_large_integer_keys_beside_float_keys_stay_distinct(run, files):
    LIVE.with_columns(g=pl.Series([2**53, 2**53 + 1])).write_parquet("a.parquet")
    LIVE.with_columns(g=pl.Series([0.5, 1.5])).write_parquet("b.parquet")
    found = records(run(f"evaluate {files} {LABELS} --by g"))
    assert [row["n"] for row in found] == [1, 1, 1, 1]


@pytest.mark.parametrize("wide", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("files", ["a.parquet b.{}", "b.{} a.parquet"])
def test_float32_scores_at_the_threshold_beside_float64(run, files, wide):
    rows = pl.DataFrame({"y": [1, 1, 1, 0], "s": [0.7, 0.7, 0.9, 0.1]})
    rows.with_columns(g=pl.lit("a")).cast({"s": pl.Float32}).write_parquet("a.parquet")
    WRITERS[wide](rows.with_columns(g=pl.lit("b")), f"b.{wide}")
    flags = "--truth y --predicted s --threshold 0.7 --by g --metric recall --format json"
    found = records(run(f"evaluate {files.format(wide)} {flags}"))
    assert {row["g"]: row["recall"] for row in found} == {"a": 1, "b": 1}


# Missing values do not count as agreement.

FROM_R = '"y","p" / "cat","cat" / "dog","cat" / NA,NA'


def test_bare_na_among_quoted_labels(run):
    save("a.csv", FROM_R)
    done = run(f"evaluate a.csv {LABELS}")
    assert_accuracy_or_refused(done, 2, 1 / 2, "--missing NA", "--text-labels", n_missing=1)


def test_the_mends_for_bare_na(run):
    save("a.csv", FROM_R)
    assert_accuracy(run(f"evaluate a.csv {LABELS} --missing NA"), 2, 1 / 2, n_missing=1)
    assert_accuracy(run(f"evaluate a.csv {LABELS} --text-labels"), 3, 2 / 3)


# Labels and scores with a second reading are refused.


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ("y,p / a|b,b|a / a|b,a / c,c", "|"),
        ("y,p / a;b,b;a / a;b,a / c,c", ";"),
        ('y,p / "a,b","b,a" / "a,b",a / c,c', ","),
    ],
)
def test_lists_are_not_read_as_classes(run, text, separator):
    save("a.csv", text)
    assert_refused(run(f"evaluate a.csv {LABELS}"), "--label-separator")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --label-separator '{separator}'"), 3, 2 / 3)
    assert_accuracy(run(f"evaluate a.csv {LABELS} --text-labels"), 3, 1 / 3)


def test_no_label_in_common(run, saved):
    name = saved(y=["negative", "positive"], p=["LABEL_0", "LABEL_1"])
    done = run(f"evaluate {name} --truth y --predicted p")
    assert_refused(done, "negative", "positive", "LABEL_0", "LABEL_1")


def test_confidence_is_not_read_as_probability(run, saved):
    name = saved(y=[1, 1, 0, 0], p=[1, 1, 0, 0], s=[0.7, 0.8, 0.9, 0.75])
    line = f"evaluate {name} {LABELS} --metric roc_auc"
    assert_refused(run(f"{line} --score s"), "--column")
    (row,) = records(run(f"{line} --score q --column 'q=CASE WHEN p = 1 THEN s ELSE 1 - s END'"))
    assert (row["accuracy"], row["roc_auc"]) == (1, 1)


def test_probabilities_that_are_all_high_are_not_taken_for_confidence(run):
    save("a.csv", "y,p,s / 1,1,.9 / 1,1,.8 / 0,0,.6 / 0,0,.55")
    (row,) = records(run(f"evaluate a.csv {LABELS} --score s --metric roc_auc"))
    assert row["roc_auc"] == 1


# Ordinary files are read.


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"y":1,"p":1,"meta":{}} / {"y":0,"p":1,"meta":{}}'),
        ("a.jsonl", '{"y":1,"p":1,"meta":{"a":[]}} / {"y":0,"p":1,"meta":"none"}'),
        ("a.csv", '"a long / name",y,p / x,1,1 / x,0,1'),
        ("a.csv", 'y,p,"a long / name" / 1,1,x / 0,1,x'),
        ("a.json", '[{"y":1,"p":1,"meta":{}},{"y":0,"p":1}]'),
        ("a.json", '[ /   { /     "y": 1, /     "p": 1 /   }, /   {"p": 1, "y": 0} / ]'),
        ("a.json", '\ufeff[{"y":1,"p":1},{"y":0,"p":1}]'),
    ],
)
def test_ordinary_files_are_read(run, name, text):
    save(name, text)
    assert_accuracy(run(f"evaluate {name} {LABELS}"), 2, 1 / 2)


# Advice names flags, never Python.


@pytest.mark.parametrize(
    ("name", "text", "flags", "mend"),
    [
        (
            "a.csv",
            "y,cat,dog,owl / cat,.7,.2,.1 / dog,.5,.4,.1 / owl,.2,.5,.3",
            "--score cat --metric log_loss",
            "--class-score",
        ),
        ("a.jsonl", '{"y":["B"],"p":"B"} / {"y":["A"],"p":"B"}', "--predicted p", "--column"),
        ("a.csv", "y,s / 1,95% / 0,10%", "--score s --metric roc_auc", "--column"),
    ],
    ids=["class probabilities", "a list against a label", "percentages"],
)
def test_advice_names_a_flag(run, name, text, flags, mend):
    save(name, text)
    done = run(f"evaluate {name} --truth y {flags}")
    assert_refused(done, mend)
    for python in ("pass a struct", "cast it", "pl."):
        assert python not in done.err.lower()
