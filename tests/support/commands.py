"""Saves the command line's inputs, and checks what it answers."""

import gzip
import json
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from conftest import need
from support.running import assert_same

LABELS = "--truth y --predicted p --metric accuracy --format json"


def save(name, text):
    """Write a text file, with a line break in place of each ' / '."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes((text.replace(" / ", "\n") + "\n").encode())


def write_xlsx(rows, path):
    need("XlsxWriter", find_spec("xlsxwriter"))
    need("fastexcel", find_spec("fastexcel"))
    rows.write_excel(path)


WRITERS = {
    "csv": lambda rows, path: rows.write_csv(path, quote_style="non_numeric"),
    "tsv": lambda rows, path: rows.write_csv(path, separator="\t", quote_style="non_numeric"),
    "csv.gz": lambda rows, path: Path(path).write_bytes(
        gzip.compress(rows.write_csv(quote_style="non_numeric").encode())
    ),
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "xlsx": write_xlsx,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
}


def records(done):
    assert done.code == 0, done.err
    return json.loads(done.out)


def assert_accuracy(done, n, accuracy, n_missing=0):
    assert_same(records(done), [{"n": n, "n_missing": n_missing, "accuracy": float(accuracy)}])


def assert_refused(done, *named):
    assert (done.code, done.out) == (2, "")
    assert "unrecognized arguments" not in done.err
    for word in named:
        assert word in done.err
