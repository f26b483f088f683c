"""Files as people save them give the numbers of clean ones, or a message that names the cause."""

import gzip
import json
import re
from pathlib import Path

import polars as pl
import pytest

import polars_metrics as pm
from support.running import assert_same

ROWS = pl.DataFrame(
    {
        "g": ["01", "1", "NA", "São, Tomé"] * 3,
        "y": [1, 0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0],
        "p": [1, 0, 0, 1, 1, 1, None, 0, 1, 0, 1, 0],
        "s": [1.0, 0, 0.25, 0.875, 0.5, 0.75, 0.1, None, 0.9, 0.3, 0.6, 0.2],
        "w": [1.0, 2, 1234.5, 1, 3, 1, 2, 1, 1, 2.125, 1, 1],
    }
)
FLAGS = "--truth y --predicted p --score s --weight w --by g --metric f1,brier --format json"
EXPECTED = pm.evaluate(
    ROWS, "y", "p", score="s", weight="w", by="g", metrics=["f1", "brier"]
).to_dicts()
CLEAN = ROWS.write_csv()
BODY = CLEAN.partition("\n")[2]


def spelled(separator=",", **columns):
    return ROWS.with_columns(**columns).write_csv(separator=separator)


def word(name, yes, no):
    return pl.col(name).replace_strict({1: yes, 0: no})


SAVED = {
    "clean": CLEAN,
    "semicolons": spelled(";"),
    "tabs": spelled("\t"),
    "decimal commas": ROWS.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": ROWS.write_csv(decimal_comma=True),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "German thousands": ROWS.write_csv(separator=";", decimal_comma=True).replace(
        "1234,5", "1.234,5"
    ),
    "a byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,,\n\n,,,,\n",
    "a title": 'Run 7, "final; y\nsep=,\n\n' + CLEAN,
    "an index": ROWS.to_pandas().to_csv(),
    "spaces": spelled("|", g=pl.format('"{}"', "g")).replace('"""', '"').replace("|", " , "),
    "R row names": ROWS.to_pandas().to_csv(sep="\t", index_label=False),
    "all quoted": ROWS.write_csv(quote_style="always"),
    "Boolean words": spelled(y=word("y", "TRUE", "False"), p=word("p", "true", "FALSE")),
    "words against numbers": spelled(y=word("y", "True", "0")),
    "floats against integers": spelled(p=pl.col("p").cast(float)),
    "NA": ROWS.cast({"p": bool}).write_csv(null_value="NA"),
    "a header in capitals": "G,Y,P,S,W\n" + BODY,
    "a repeated header": ROWS.head(5).write_csv() + ROWS.tail(7).write_csv(),
    "trailing commas": "g,y,p,s,w\n" + BODY.replace("\n", ",\n"),
    "text over lines": spelled(note=pl.lit('a "b"\n1,0,1,1,1,1\nc')),
    "a bare quote": CLEAN.replace("\n", ',5" disk\n'),
}


def assert_clean(done):
    assert done.code == 0, done.err
    assert_same(sorted(json.loads(done.out), key=lambda row: row["g"]), EXPECTED)
    assert "2 of 12 rows have a missing value (1 in 'p', 1 in 's')" in done.err


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(run, form):
    Path("a.csv").write_bytes(SAVED[form].encode())
    assert_clean(run(f"evaluate a.csv {FLAGS}"))


WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "ipc": pl.DataFrame.write_ipc_stream,
    "jsonl": pl.DataFrame.write_ndjson,
    "tsv": lambda rows, path: rows.write_csv(path, separator="\t"),
    "csv.gz": lambda rows, path: Path(path).write_bytes(gzip.compress(rows.write_csv().encode())),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_formats_globs_and_hive_folders(run, ending):
    for (key,), rows in ROWS.group_by("g"):
        folder = Path("logs [1]", f"g={key.replace(' ', '%20')}")
        folder.mkdir(parents=True)
        WRITERS[ending](rows.drop("g"), folder / f"part.{ending}")
        (folder / "_SUCCESS").touch()
    assert_clean(run(f"evaluate 'logs [1]' {FLAGS}"))
    assert_clean(run(f"evaluate 'logs*/**/*.{ending}' 'logs [1]' {FLAGS}"))


def test_files_of_different_formats_and_dtypes(run):
    ROWS[:3].cast({"y": bool, "p": pl.Int8}).write_parquet("a.parquet")
    ROWS[3:6].cast({"y": float}).reverse().write_ipc("b.arrow")
    ROWS[6:7].write_ndjson("c.jsonl")
    ROWS[7:].select(reversed(ROWS.columns)).write_csv("d.csv", separator=";", decimal_comma=True)
    Path("e.csv").touch()
    Path("notes.md").touch()
    done = run(f"evaluate . {FLAGS}")
    assert_clean(done)
    assert "e.csv is empty" in done.err
    assert "notes.md was not read" in done.err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(run, encoding):
    Path("a.csv").write_text(CLEAN, encoding)
    done = run(f"evaluate a.csv {FLAGS}")
    assert done.code == 2
    assert "a.csv: it is not UTF-8" in done.err
    assert "--encoding" in done.err
    assert_clean(run(f"evaluate a.csv {FLAGS} --encoding {encoding}"))


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "head", "usual", "late"),
    [
        ("a.csv", "y,p\n", "1,1\n", "1,3.5\n"),
        ("a.jsonl", "", '{"y":1,"p":1}\n', '{"y":1,"p":3.5}\n'),
    ],
)
def test_a_first_decimal_far_down(run, name, head, usual, late):
    Path(name).write_text(head + usual * 50_000 + late)
    done = run(f"evaluate {name} --truth y --predicted p --metric max_error --format json")
    assert json.loads(done.out) == [{"n": 50_001, "n_missing": 0, "max_error": 2.5}]


@pytest.mark.parametrize(
    ("text", "message", "mend", "accuracy"),
    [
        (
            "y,p\ncat,Cat\ndog,dog",
            "line 2: column 'p' holds 'Cat'.*letter case",
            "--text-labels",
            0.5,
        ),
        ("y,p\ncat,cat.\ndog,dog", "a full stop", "--text-labels", 0.5),
        ("y,p\n[1 2],[1]\n[1],[1]", "a list of labels", "--text-labels", 0.5),
        ("y,p\n01,1\n2,2", "'01'.*leading zeros", "--text-labels", 0.5),
        ("y,p\n1,1\n0,0\n1,?", "line 4: column 'p' holds '\\?'", "--missing ?", 1.0),
        ("y,p\n1,1\n0,0\n1,NaN", "'p' holds NaN.*--missing NaN", "--missing NaN", 1.0),
        ('y,p\n1000,"1,000"\n1,2', "line 2.*decimals or thousands", "--decimal point", 0.5),
        ("y;p\n1;1.000\n1;2", "line 2.*decimals or thousands", "--decimal comma", 0.0),
        ("y,p\n1,1\n1,0,5", "line 3 has 3", None, None),
        ("y,p,z\n1,1,a\n1,0", "line 3 has 2", None, None),
        ('y,p,z\n1,1,"a\n1,0,b\n0,0,"c"\n', "line 2 opens a quote", None, None),
        ('y,p,z\n1,1,a\n1,0,"b\n0,0,c\n', "line 3 opens a quote", None, None),
        ("id,y,p\na,1,1\nTotal,1,1", "line 3, the last, looks like a row of totals", None, None),
        ("y,p,p\n1,1,0", "two columns named 'p'", None, None),
    ],
)
def test_what_is_ambiguous_is_named(run, text, message, mend, accuracy):
    Path("a.csv").write_text(text)
    line = "evaluate a.csv --truth y --predicted p --metric accuracy --format json"
    done = run(line)
    assert (done.code, done.out) == (2, "")
    assert re.search(f"a.csv.*{message}", done.err), done.err
    if mend:
        assert json.loads(run(f"{line} {mend}").out)[0]["accuracy"] == accuracy


def test_text_labels(run):
    Path("a.csv").write_text("y,p\nNA,NA\ncafé,cafe\u0301\nNA,7\ncafé,café\n", "utf-8")
    done = run("tally a.csv --truth y --predicted p --format csv")
    assert done.out == "truth,predicted,count\nNA,7,1\nNA,NA,1\ncafé,café,2\n"
    assert "'NA' is read as a class" in done.err


def test_a_column_of_na_beside_text_labels_is_text(run):
    Path("a.csv").write_text("y,p\nNA,NA\nEU,NA\n#N/A,NA\n")
    done = run("evaluate a.csv --truth y --predicted p --metric accuracy --format json")
    assert json.loads(done.out) == [{"n": 2, "n_missing": 1, "accuracy": 0.5}]


def test_large_integer_labels_stay_apart(run):
    Path("a.csv").write_text(f"y,p\n{2**60},{2**60 + 1}.0\n{2**60},{2**60}\n")
    assert (
        json.loads(run("evaluate a.csv --truth y --predicted p --format json").out)[0]["accuracy"]
        == 0.5
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.jsonl", '{"y":1,"p":1}\n{"y":1,"p":NaN}\n', "b.jsonl: line 2 is not one JSON object"),
        ("b.parquet", "y,p\n1,1\n", "b.parquet: it cannot be read as parquet"),
        ("b.csv", "y,q\n1,1\n", "b.csv: there is no column 'p'"),
        ("b.csv", "y,p\n1,0.5\n", "b.csv: column 'p' holds a fractional"),
        ("b.xlsx", "PK", "b.xlsx: it cannot be read as a workbook"),
        ("b.sav", "y,p", "b.sav: its ending names no format"),
    ],
)
def test_the_bad_file_among_several_is_named(run, name, content, message):
    Path("a.csv").write_text("y,p\n1,1\n")
    Path(name).write_text(content)
    done = run(f"evaluate a.csv {name} --truth y --predicted p")
    assert done.code == 2
    assert message in done.err


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "tsv"])
def test_a_number_that_means_missing_is_found_among_floats(run, ending):
    WRITERS[ending](pl.DataFrame({"y": [1.5, 2.0], "p": [2.5, -999.0]}), f"a.{ending}")
    flags = "--truth y --predicted p --metric mae --missing -999 --format json"
    done = run(f"evaluate a.{ending} {flags}")
    assert json.loads(done.out) == [{"n": 1, "n_missing": 1, "mae": 1.0}]
