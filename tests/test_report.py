"""The report, as written and as a browser reads it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics import example

SECTIONS = ["Overall", "By group", "Confusion matrices", "Curves", "Worst slices", "By class"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data.replace("\u2060", ""))


def report(run, line, code=0):
    done = run(f"report {line} --output report.html")
    assert done.code == code, done.err
    return Path("report.html").read_text("utf-8")


@pytest.fixture(autouse=True)
def log(run):
    shutil.copy(example.PATH, "log.csv")


@pytest.mark.parametrize(
    ("flags", "sections", "charts"),
    [
        ("--truth malignant --predicted flagged --score score --by segment", "1234", 7),
        ("--truth malignant --predicted flagged", "024", 1),
        (
            "--truth malignant --predicted score --threshold 0.3 --bins 64 --feature texture",
            "0234",
            4,
        ),
        ("--truth malignant --predicted score --metric average_precision,brier", "03", 3),
        ("--truth malignant --score example_id", "03", 2),
        (
            "--truth segment --predicted p --column p=segment --labels small,large --by texture",
            "1524",
            3,
        ),
        ("--truth malignant --predicted score --metric r2,rmse --by segment", "1", 2),
    ],
)
def test_sections_follow_the_input(run, flags, sections, charts):
    html = report(run, f"log.csv {flags}")
    assert re.findall("<h2>(.*?)</h2>", html) == [SECTIONS[int(place)] for place in sections]
    assert html.count("<svg") == charts
    assert "Not shown" not in html


def test_figures_are_those_of_the_verbs(run):
    line = "log.csv --truth malignant --predicted flagged --by model_version --require recall>0.9"
    texts = Page(report(run, line, code=1)).texts
    options = {"truth": "malignant", "predicted": "flagged", "interval": 0.95}
    for row in pm.evaluate(example.load(), by="model_version", **options).to_dicts():
        place = texts.index(f"{row['mcc']:.4f}")
        assert texts[place + 1] == f"{row['mcc_low']:.4f} to {row['mcc_high']:.4f}"
    assert any(text.startswith("Gate failed: model_version=v1") for text in texts)


@pytest.mark.parametrize("feature", ["", "--feature texture"])
def test_no_figure_spans_the_groups(run, feature):
    line = f"log.csv --truth malignant --predicted flagged --average macro {feature}"
    classes = pm.per_class(example.load(), "malignant", "flagged")
    pooled = {"1,138", *(f"{n:,}" for n in classes["support"])}
    assert pooled <= set(Page(report(run, line)).texts)
    html = report(run, f"{line} --by model_version")
    assert not pooled & set(Page(html).texts)
    assert {"569", "212", "357"} <= set(Page(html).texts)
    assert html.count("<table>") == html.count('<thead><tr><th class="name">model_version<')
    assert "model_version = v1" not in html


def test_it_says_what_it_is_from_and_which_gates_passed(run, tmp_path):
    pl.DataFrame({"y": [["a", "b"], ["b"]], "p": [["a"], ["b"]]}).write_parquet("a.parquet")
    html = report(run, f"{tmp_path}/a.parquet --truth y --predicted p --require accuracy>0.4")
    texts = Page(html).texts
    assert {"From a.parquet --truth y --predicted p", "Gates passed: accuracy>0.4."} <= set(texts)
    assert re.findall("<h2>(.*?)</h2>", html) == ["Overall", "By class"]
    assert str(tmp_path) not in html


def test_from_a_tally(run):
    run(
        "tally log.csv --truth malignant --predicted flagged --score score --bins 32 "
        "--by segment -o t.parquet"
    )
    html = report(run, "t.parquet --by segment")
    assert re.findall("<h2>(.*?)</h2>", html) == SECTIONS[1:5]
    assert "Not shown" not in html


@pytest.mark.large
def test_in_a_browser_names_stay_text(run, chromium, tmp_path):
    names = ["</script><script>1</script>", "<img src=x onerror=1>", "</svg><h1>&amp;", '"><i>']
    index = pl.int_range(400)
    pl.select(
        pl.lit(pl.Series(names)).gather(index % 4).alias("<u>key"),
        y=pl.lit(pl.Series(names)).gather(index % 3),
        p=pl.when(index > 0).then(pl.lit(pl.Series(names)).gather(index * (index % 4 > 0) % 3)),
    ).write_parquet("a.parquet")
    report(run, "a.parquet --truth y --predicted p --by '<u>key' --feature y --title '</title><i>'")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [chromium, *flags, "--dump-dom", (tmp_path / "report.html").as_uri()]
    page = Page(
        subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    )
    assert not {"script", "img", "i", "u", "link", "iframe"} & set(page.tags)
    assert not {"src", "href", "xlink:href", "onerror"} & page.attributes
    assert (page.tags.count("h1"), page.tags.count("svg")) == (1, 3)
    assert all(page.texts.count(name) >= 3 for name in names)
    assert any(f"y = {name}" in page.texts for name in names)
    assert any("1 of 400 rows have a missing value" in text for text in page.texts)
