"""Several files as one table: which file a row came from, and at which position."""

import polars as pl
import pytest

from polars_metrics._core.errors import FileError
from polars_metrics._files.parts import ROW, Reading, Sought
from polars_metrics._files.paths import find_files
from polars_metrics._files.scratch import Scratch
from polars_metrics._files.table import read_table


@pytest.fixture
def read(tmp_path):
    scratch = Scratch()

    def read(**options):
        files = find_files([str(tmp_path)], None, scratch, print)
        return read_table(files, Sought({"p"}), Reading(**options), scratch)

    yield read
    scratch.remove()


def test_rows_are_numbered_through_the_files_in_natural_order(read, tmp_path):
    (tmp_path / "part-1.csv").write_text("p,q\na,0\n\nb,0\n")
    pl.DataFrame({"p": ["c"]}).write_parquet(tmp_path / "part-2.parquet")
    (tmp_path / "part-10.csv").write_text("p,q\nd,0\n")
    rows = read().numbered().rows.select(ROW, "p").collect().rows()
    assert rows == list(enumerate("abcd"))


def test_the_file_key_has_no_folder_and_no_ending(read, tmp_path):
    frame = pl.DataFrame({"p": ["a"]})
    frame.write_csv(tmp_path / "v1.2.csv.gz", compression="gzip")
    frame.write_parquet(tmp_path / "inner" / "007.parquet", mkdir=True)
    frame.write_ndjson(tmp_path / "v1.3.jsonl")
    assert read(file_key="run").rows.collect()["run"].to_list() == ["007", "v1.2", "v1.3"]


@pytest.mark.parametrize("name", ["p", "unused", "day"])
def test_the_file_key_replaces_no_column(read, tmp_path, name):
    frame = pl.DataFrame({"p": ["a"], "unused": [1]})
    frame.write_parquet(tmp_path / "day=1" / "a.parquet", mkdir=True)
    with pytest.raises(FileError, match=f"has a column '{name}' already"):
        read(file_key=name)


def test_long_lines_are_not_held_in_memory(read, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("p,text\n" + "".join(f"a,{n:050}\n" for n in range(9)))
    assert read().counted is not None
    monkeypatch.setattr("polars_metrics._files.distinct._MOST_BYTES", 100)
    assert read().counted is None
