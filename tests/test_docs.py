"""The docs' examples run and print what the docs show. So do the docstrings'.

With POLARS_METRICS_UPDATE_DOCS=1, the shown output is rewritten instead.
"""

import doctest
import os
import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._engine.verb import VERBS
from polars_metrics._metrics import FUNCTIONS
from polars_metrics._metrics.catalogue import METRICS
from polars_metrics.example import PATH as EXAMPLE_PATH

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<shown>.*?)```\n)?", re.DOTALL)
STYLE = {
    "tbl_formatting": "ASCII_MARKDOWN",
    "tbl_hide_dataframe_shape": True,
    "tbl_hide_column_data_types": True,
    "float_precision": 3,
    "tbl_cols": -1,
    "tbl_rows": 20,
    "tbl_width_chars": 200,
    "fmt_str_lengths": 80,
}


SPARK = [pytest.mark.large, pytest.mark.xdist_group("spark")]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=SPARK * ("import SparkSession" in text))
        for page in PAGES
        if "```python" in (text := page.read_text("utf-8"))
    ],
)
def test_examples_print_what_the_page_shows(page, capsys, tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("xdist_group"):
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    text, scope = page.read_text("utf-8"), {}

    def rerun(example):
        with pl.Config(**STYLE):
            exec(example["code"], scope)
        printed = capsys.readouterr().out
        return f"```python\n{example['code']}```\n" + (
            f"\n```text\n{printed}```\n" if printed else ""
        )

    assert_current(page, EXAMPLE.sub(rerun, text))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```console" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_commands_print_what_the_page_shows(page, run):
    shutil.copy(EXAMPLE_PATH, "predictions.csv")

    def rerun(session):
        lines = re.findall(r"^\$ polars-metrics (.*)", session[0], re.MULTILINE)
        results = {line: run(line) for line in lines}
        assert all(done.code < 2 for done in results.values())
        shown = (f"$ polars-metrics {line}\n{d.out}{d.err}" for line, d in results.items())
        return "```console\n" + "\n".join(shown) + "```\n"

    assert_current(
        page, re.sub(r"```console\n.*?```\n", rerun, page.read_text("utf-8"), flags=re.S)
    )


def assert_current(page, fresh):
    if os.environ.get("POLARS_METRICS_UPDATE_DOCS"):
        page.write_text(fresh, "utf-8")
    assert fresh == page.read_text("utf-8")


@pytest.mark.parametrize("name", [*FUNCTIONS, *VERBS, "metric", "loss", "check", "report"])
def test_docstring_example(name):
    scope = {"pl": pl, "pm": pm}
    example = doctest.DocTestParser().get_doctest(getattr(pm, name).__doc__, scope, name, name, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried
    assert not failed


def test_the_reference_is_that_of_the_registry():
    page = runpy.run_path(str(ROOT / "docs/make_reference.py"))["page"]()
    assert (ROOT / "docs/metrics.md").read_text("utf-8") == page
    assert all(f"| `{name}" in page for name in METRICS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
