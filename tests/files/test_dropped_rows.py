"""No row or file vanishes, no dead row is scored, and the format does not change the answer."""

import json
import random
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

from conftest import need
from polars_metrics._files import distinct
from support.commands import LABELS, WRITERS, assert_accuracy, assert_refused, records, save

RIGHT = pl.DataFrame({"y": [1, 0], "p": [1, 0]})


@pytest.fixture(params=["distinct lines", "every line"])
def route(request, monkeypatch):
    monkeypatch.setattr(distinct, "_BLOCK_BYTES", 64)
    if request.param == "every line":
        monkeypatch.setattr(distinct, "_MOST_LINES", -1)


# Empty rows.


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("y,p / 1,1 / , / , / 0,1", 2),
        ("y,p / , / 1,1 / 0,1", 1),
        ('y,p / 1,1 / "","" / 0,1', 1),
        ("y,p / 1,1 /  ,  / 0,1", 1),
        ("y,p / 1,1 /  / 0,1 / ", 0),
        ("y,p / 1,1 / 0,1 / , / ,", 0),
        ("y,p / 1,1 /  / , /    / 0,1 / , /  / ,", 1),
        ("y,p / 1,1 / , / y,p / 0,1", 1),
        ('y,p,z / 1,1,"a /  / ,, / b" / ,, / 0,1,c', 1),
        ('y,p,z / 1,1,5" disk / ,, /  / 0,1,c / ,,', 1),
        ("title / , / y,p / 1,1 / , / 0,1", 1),
    ],
)
@pytest.mark.usefixtures("route")
def test_an_empty_row_is_missing_unless_no_data_follows(run, text, missing, separator):
    save("a.csv", text.replace(",", separator))
    assert_accuracy(run(f"evaluate a.csv {LABELS}"), 2, 1 / 2, n_missing=missing)
    assert run(f"evaluate a.csv {LABELS} --fail-if-missing").code == bool(missing)


@pytest.mark.usefixtures("route")
def test_each_file_has_its_own_last_row(run):
    for name, text in enumerate(["1,1 / ,", ", / 1,1", "1,1 / ", ", /  / 1,1 / ,", ",", "1,1"]):
        save(f"t/{name}.csv", f"y,p / {text}")
    assert_accuracy(run(f"evaluate t {LABELS}"), 5, 1, n_missing=2)


@pytest.mark.parametrize("ending", WRITERS)
def test_rows_of_nulls_in_every_format(run, ending):
    labels = [None] * 99 + [1]
    WRITERS[ending](pl.DataFrame({"y": labels, "p": labels}), f"a.{ending}")
    assert_accuracy(run(f"evaluate a.{ending} {LABELS}"), 1, 1, n_missing=99)


@pytest.mark.parametrize("end", ["", " / "])
@pytest.mark.usefixtures("route")
def test_an_empty_row_is_two_empty_lists(run, end):
    save("a.csv", f"y,p / a|b,b|a / , / a,c / ,{end}")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --label-separator '|'"), 4, 0.75)


# Folders.


@pytest.mark.parametrize(("ending", "codec"), [("gz", "gzip"), ("zst", "zstd")])
def test_compressed_files_beside_plain_ones(run, ending, codec):
    save("t/a.csv", "y,p / 1,0 / 0,1")
    RIGHT.write_csv(f"t/b.csv.{ending}", compression=codec)
    RIGHT.write_ndjson(f"t/c.jsonl.{ending}", compression=codec)
    assert_accuracy(run(f"evaluate t {LABELS}"), 6, 2 / 3)
    cut = Path(f"t/b.csv.{ending}")
    cut.write_bytes(cut.read_bytes()[:-5])
    assert_refused(run(f"evaluate t {LABELS}"), cut.name)


@pytest.mark.parametrize("path", ["t", "t/*", "t/**"])
@pytest.mark.parametrize("name", ["part-0001", "b.csv.xz", "b.csv.tmp", "b.orc"])
def test_a_file_that_may_hold_rows_is_never_skipped(run, name, path):
    save("t/a.csv", "y,p / 1,1")
    save(f"t/{name}", "y,p / 1,0")
    save("t/README.txt", "The predictions.")
    assert_refused(run(f"evaluate '{path}' {LABELS}"), name, "--input-format")
    assert_accuracy(run(f"evaluate '{path}' {LABELS} --input-format csv"), 2, 1 / 2)


@pytest.mark.parametrize("name", ["b.csv", "b.jsonl"])
def test_a_file_of_no_bytes_fails_a_gate(run, name):
    save("t/a.csv", "y,p / 1,1")
    Path("t", name).touch()
    done = run(f"evaluate t {LABELS} --require 'accuracy>=0.5'")
    assert (done.code, f"{name} is empty" in done.err) == (1, True)


@pytest.mark.parametrize("path", ["t", "t/*.parquet", "t/part-0.parquet", "."])
def test_a_spark_streaming_sink(run, path):
    save("t/_spark_metadata/0", 'v1 / {"path":"file:///t/part-0.parquet","action":"add"}')
    for part in range(2):
        RIGHT.write_parquet(f"t/part-{part}.parquet")
    assert_refused(run(f"evaluate '{path}' {LABELS}"), "Spark streaming sink")


@pytest.mark.parametrize("folder", ["plain", "a b", "é", "a#b", "link"])
def test_deletion_vectors_under_any_path(run, folder):
    need("deltalake", find_spec("deltalake"))
    if folder == "link":
        Path("a b").mkdir()
        Path(folder).symlink_to("a b")
    table = Path(folder, "t")
    table.mkdir(parents=True)
    pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 1, 0], "g": "São Tomé"}).write_delta(
        table,
        delta_write_options={
            "partition_by": ["g"],
            "configuration": {"delta.enableDeletionVectors": "true"},
        },
    )
    actions = map(json.loads, (table / f"_delta_log/{0:020}.json").read_text().splitlines())
    add = next(action["add"] for action in actions if "add" in action)
    add["deletionVector"] = {  # The rows 1 and 2, as a roaring bitmap in Z85.
        "storageType": "i",
        "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0rrf3",
        "sizeInBytes": 36,
        "cardinality": 2,
    }
    commit = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": add}]
    (table / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    (row,) = records(run(f"evaluate '{table}' {LABELS} --by g"))
    assert (row["g"], row["n"], row["accuracy"]) == ("São Tomé", 2, 1)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("folder", "own", "agrees"),
    [
        ("a", "a", True),
        ("a", "b", False),
        ("a", None, False),
        ("01", 1, True),
        ("1", 2, False),
        (str(2**53), 2**53 + 1, False),
        ("True", True, True),
        ("2026-03-02", pl.date(2026, 3, 2), True),
        ("2026-03-02 10%3A00%3A00", pl.datetime(2026, 3, 2, 10), True),
        ("__HIVE_DEFAULT_PARTITION__", None, True),
    ],
)
def test_a_folder_and_a_column_must_agree(run, ending, folder, own, agrees):
    Path(f"t/g={folder}").mkdir(parents=True)
    rows = RIGHT.with_columns(g=own if isinstance(own, pl.Expr) else pl.lit(own))
    WRITERS[ending](rows, f"t/g={folder}/a.{ending}")
    done = run(f"evaluate t {LABELS} --by g")
    if agrees:
        assert records(done)[0]["n"] == 2
    else:
        assert_refused(done, f"a.{ending}", "its folder says")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.usefixtures("route")
def test_many_files_give_the_counts_of_their_rows(run, ending):
    draw, frames = random.Random(0), []
    for number in range(12):
        size = draw.randrange(1, 40)
        rows = pl.DataFrame(
            {
                "line": draw.choices(["a", "b, c", 'd"'], k=size),
                "y": [1, *draw.choices([0, 1], k=size - 1)],
                "p": [1, *draw.choices([0, 1, None], k=size - 1)],
            }
        )
        Path(f"t/day={number % 3}").mkdir(parents=True, exist_ok=True)
        WRITERS[ending](rows, f"t/day={number % 3}/{number}.{ending}")
        frames.append(rows.with_columns(day=pl.lit(str(number % 3))))
    for keys in (["line"], ["day", "line"]):
        flags = " ".join(f"--by {key}" for key in keys)
        found = records(run(f"tally t --truth y --predicted p {flags} --format json"))
        expected = pl.concat(frames).group_by(*keys, "y", "p").len().rows()
        assert {tuple(row.values()) for row in found} == set(expected)


@pytest.mark.usefixtures("route")
def test_the_file_of_a_bad_value_is_found_among_small_ones(run):
    for number in range(20):
        save(f"t/{number}.csv", "y,p / 1,1" + (" / 1,0.5" if number == 13 else ""))
    assert_refused(run(f"evaluate t {LABELS}"), "t/13.csv:")


@pytest.mark.usefixtures("route")
def test_an_unusual_header_hides_no_broken_line(run):
    save("a.csv", "y,my  guess / 1,1 / 1,0,0")
    assert_refused(run("evaluate a.csv --truth y --predicted 'my guess'"), "line 3 has 3")


# Spreadsheets.


def workbook(rows, merged=()):
    need("XlsxWriter", find_spec("xlsxwriter"))
    need("fastexcel", find_spec("fastexcel"))
    import xlsxwriter

    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet("notes").merge_range("B3:C9", "a note")
        sheet = book.add_worksheet("rows & more")
        sheet.merge_range("B1:D1", "a title")
        for cells, value in merged:
            sheet.merge_range(cells, value)
        for number, row in enumerate(rows, 1):
            for place, value in enumerate(row, 1):
                if str(value).startswith("#"):
                    sheet.write_formula(number, place, "=1/0", None, value)
                elif value is not None:
                    sheet.write(number, place, value)


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#VALUE!", "#N/A"])
@pytest.mark.parametrize(("yes", "no"), [("cat", "dog"), (1, 0)])
@pytest.mark.parametrize("flags", ["", "--label-separator '|'"])
def test_a_failed_formula_is_missing(run, error, yes, no, flags):
    rows = [("y", "p"), (yes, yes), (error, error), (no, yes), (error, error)]
    workbook(rows)
    save("a.csv", " / ".join(f"{y},{p}" for y, p in rows))
    for name in ("a.csv", "a.xlsx"):
        assert_accuracy(run(f"evaluate {name} {LABELS} {flags}"), 2, 1 / 2, n_missing=2)


def test_a_merged_cell_is_in_each_of_its_rows(run):
    rows = [("g", "y", "p"), *[(None, 1, 1)] * 2, *[(None, 1, 0)] * 3, (None, 0, 0)]
    workbook(rows, [("B3:B4", "a"), ("B5:B7", "b")])
    found = records(run(f"evaluate a.xlsx {LABELS} --by g"))
    assert {row["g"]: row["n"] for row in found} == {"a": 2, "b": 3, None: 1}


def test_a_csv_tally_gives_back_labels_that_look_like_formulas(run):
    labels = ["+", "-", "'+", "''-", "'a", "-1", "'-1", "=1+1", "@"]
    pl.DataFrame({"g": labels, "y": labels, "p": labels[::-1]}).write_parquet("a.parquet")
    assert run("tally a.parquet --truth y --predicted p --by g --output t.csv").code == 0
    assert "'=1+1" in Path("t.csv").read_text()
    expected = records(run("confusion a.parquet --truth y --predicted p --by g --format json"))
    assert records(run("confusion t.csv --by g --format json")) == expected


# JSON.


def save_json(name, rows):
    lines = [json.dumps(row) for row in rows]
    Path(name).write_text(f"[{','.join(lines)}]" if name.endswith("json") else "\n".join(lines))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.usefixtures("route")
def test_large_json_integers_beside_a_float_stay_distinct(run, name, nested):
    keys = [0.5, 2**53, 2**53 + 1]
    save_json(name, [{"y": 1, "p": 1, "g": {"id": key} if nested else key} for key in keys])
    flags = "--column 'k=CAST(g.id AS TEXT)' --by k" if nested else "--by g"
    assert [row["n"] for row in records(run(f"evaluate {name} {LABELS} {flags}"))] == [1, 1, 1]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    ("usual", "late", "flags", "n"),
    [
        ({"y": 1}, {"y": 1, "p": 1}, "", 1),
        ({"y": 1, "p": None}, {"y": 1, "p": 1}, "", 1),
        ({"y": 1, "p": 1}, {"y": 1, "p": 1.0}, "", 201),
        ({"y": 1, "p": 1}, {"y": 1, "p": "1"}, "", 201),
        ({"y": 1, "p": 1}, {"y": 1, "p": True}, "", 201),
        ({"y": [1], "p": []}, {"y": [1], "p": [1]}, "--column y=y[1] --column p=p[1]", 1),
        ({"y": 1, "d": {"a": 1}}, {"y": 1, "d": {"p": 1}}, "--column p=d.p", 1),
    ],
)
@pytest.mark.usefixtures("route")
def test_json_that_changes_after_its_first_lines(run, name, usual, late, flags, n):
    save_json(name, [*[usual] * 200, late])
    assert_accuracy(run(f"evaluate {name} {LABELS} {flags}"), n, 1, n_missing=201 - n)


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n\n", "\n \n"])
@pytest.mark.usefixtures("route")
def test_json_lines_with_any_line_end(run, end):
    Path("a.jsonl").write_bytes(f'{{"y":1,"p":1}}{end}{{"y":1,"p":0}}{end}'.encode())
    assert_accuracy(run(f"evaluate a.jsonl {LABELS}"), 2, 1 / 2)
    assert_accuracy(run(f"evaluate a.jsonl {LABELS} --where 'y = 1'"), 2, 1 / 2)


# Other tools' markers, and messages that name the cause.

BY_ID = {"a": {"y": 1, "p": 1}, "b": {"y": 1, "p": 0}}


def test_wekas_unknown_truth(run):
    save("a.csv", "y,p / 1:yes,1:yes / 2:no,1:yes / 1:?,2:no")
    assert_refused(run(f"evaluate a.csv {LABELS}"), "line 4", "--missing '1:?'")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --missing '1:?'"), 2, 1 / 2, n_missing=1)


@pytest.mark.parametrize(
    ("name", "text", "flags", "cause"),
    [
        ("a.csv", "y,p / a,a / ?,b / b,b", "", "--missing '?'"),
        ("a.csv", "y,p / discrete,discrete / class,meta / a,a / b,a", "", "Orange"),
        ("a.tab", "y\tp / a b\ta b / class\tmeta / a\ta / b\ta", "", "Orange"),
        ("a.csv", "y,p / discrete,discrete / , / a,a / b,a", "", "Orange"),
        ("a.csv", ",cat,dog / cat,5,1 / dog,2,7", "", "grid"),
        ("a.csv", "cat,dog / cat,5,1 / dog,2,7", "", "grid"),
        ("a.csv", "truth,0,1,All / 0,5,1,6 / 1,2,7,9 / All,7,8,15", "", "grid"),
        ("a.csv", "5,1 / 2,7", "", "grid"),
        ("a.txt", "    cat dog / cat   5   1 / dog   2   7", "", "grid"),
        ("a.txt", "y p / 1 1 / 0 1", "", "spaces"),
        ("a.txt", "  y   p note / 1   1 a,b / 0   1 c", "", "spaces"),
        ("a.txt", "1 1 / 0 1 / 0 0", "--header y,p", "spaces"),
        ("a.tsv", "well, yes\t1\t1 / no\t0\t1 / a, b, c\t0\t0", "", "--header"),
        ("a.json", json.dumps(BY_ID), "", "keyed by id"),
        ("a.json", json.dumps(BY_ID, indent=1), "", "keyed by id"),
        ("a.json", json.dumps({"rows": [*BY_ID.values()]}), "", "wraps the rows"),
        ("a.json", "\n".join(json.dumps(v, indent=1) for v in BY_ID.values()), "", "jq -c ."),
    ],
)
def test_the_message_names_the_cause(run, name, text, flags, cause):
    save(name, text)
    assert_refused(run(f"evaluate {name} {LABELS} {flags}"), name, cause)


def test_a_headerless_tsv_with_commas_in_its_text(run):
    save("a.tsv", "a, b, c\t1\t1 / d, e, f\t0\t1")
    assert_accuracy(run(f"evaluate a.tsv {LABELS} --header text,y,p"), 2, 1 / 2)


def test_classes_named_like_oranges_roles_are_read(run):
    save("a.csv", "y,p / function,class / class,class / meta,meta")
    assert_accuracy(run(f"evaluate a.csv {LABELS}"), 3, 2 / 3)
