"""The report: its verdict, its sentences, its bounds, and how a browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import altair as alt
import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_metrics as pm
from polars_metrics import example
from polars_metrics._report import markup
from polars_metrics._report.words import figure
from support.running import assert_same

LOG = example.load()
PAIR = "log.csv --truth malignant --predicted flagged"
MODELS = {"model": "model_version", "on": "example_id"}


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


def text_of(page):
    return " ".join(" ".join(Page(page[page.index("<h1") :]).texts).split())


def first_screen(page):
    return text_of(page.partition("<section")[0])


def headings(page):
    return re.findall("<section><h2>(.*?)</h2>", page)


def section(page, heading):
    return page.partition(f"<section><h2>{heading}</h2>")[2].partition("</section>")[0]


def table_rows(part):
    rows = re.findall("<tr.*?</tr>", part.partition("<tbody>")[2].partition("</tbody>")[0])
    return [Page(row).texts for row in rows]


def written(run, line, code=0):
    done = run(f"report {line} --output report.html")
    assert done.code == code, done.err
    return Path("report.html").read_text("utf-8")


@pytest.fixture(autouse=True)
def log(run):
    shutil.copy(example.PATH, "log.csv")


@pytest.fixture(autouse=True)
def undrawn(monkeypatch, request):
    """Rendering charts takes most of a report's time, so only the slow tests do it."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(markup, "_figure", lambda chart: markup.tag("figure"))


def weekly(collapsed=0.2, size=12_000):
    """Recall is 0.85, but for the segment c from the tenth week on."""
    random = np.random.default_rng(0)
    week, segment = random.integers(7, 13, size), random.choice(list("abcd"), size)
    truth = random.random(size) < 0.3
    recall = np.where((segment == "c") & (week >= 10), collapsed, 0.85)
    flagged = random.random(size) < np.where(truth, recall, 0.05)
    return pl.DataFrame(
        {"week": [f"2026-W{n}" for n in week], "segment": segment, "y": truth, "p": flagged}
        | {"noise": random.integers(0, 5, size)}
    )


COMPARED = "--model model_version --on example_id --metric recall"


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--by model_version --require recall_low>=0.9", 1),
        ("--by segment --totals segment --require recall>=0.5", 0),
        ("--by segment,model_version --require recall>=0.5", 2),
        ("--by segment --require recall>0.85 --min-rows 569", 0),
        ("--cluster example_id --metric accuracy --require accuracy_low>=0.99", 1),
        ("--per segment --metric recall --require recall>=0.9", 1),
        ("--define miss=fn/(tp+fn) --require miss<0.01", 1),
        ("--where example_id<0 --require recall>0", 1),
        ("--fail-if-missing", 0),
        (f"{COMPARED} --baseline v1 --fail-if-worse", 0),
        (f"{COMPARED} --baseline v2 --by segment --totals segment --fail-if-worse", 1),
        (f"{COMPARED} --baseline v1 --by segment --margin 0.01", 0),
        (f"{COMPARED} --baseline v2 --by segment --margin recall=0.01", 1),
        (f"{COMPARED} --baseline v1 --require ci_low>=0.05", 1),
        (f"{COMPARED} --baseline v1 --where score>0.01 --fail-if-worse", 1),
        ("--predicted p --column p=score>0.99 --baseline flagged --metric f1 --fail-if-worse", 1),
    ],
)
def test_the_verdict_is_that_of_the_verb(run, flags, code):
    plain = run(f"{'compare' if '--baseline' in flags else 'evaluate'} {PAIR} {flags}")
    done = run(f"report {PAIR} {flags} -o report.html")
    assert (plain.code, done.code, done.err) == (code, code, plain.err)
    if code < 2:
        said = first_screen(Path("report.html").read_text("utf-8"))
        assert ("Gate passed" in said, "Gate failed" in said) == (code == 0, code == 1)
        assert all(failure in said for failure in re.findall("gate failed: (.*)", plain.err))


def test_in_python_the_verdict_is_that_of_check():
    options = {"by": "segment", "baseline": "v2", "metrics": ["recall", "fpr"], **MODELS}
    page = pm.report(LOG, "malignant", "flagged", fail_if_worse=True, **options)
    compared = pm.compare(LOG, "malignant", "flagged", **options)
    with pytest.raises(pm.GateError) as failed:
        pm.check(compared, fail_if_worse=True)
    assert [f.reason for f in page.verdict.failures] == failed.value.failures["reason"].to_list()
    assert_same(page.comparison.rows(), compared.rows())
    by = ["model_version", "segment"]
    groups = pm.evaluate(
        LOG, "malignant", "flagged", by=by, metrics=["recall", "fpr"], interval=0.95
    )
    assert_same(page.groups.rows(), groups.rows())


def test_costs_are_compared_too():
    options = {"baseline": "v2", "metrics": "cost", "fp_cost": 1, "fn_cost": 10, **MODELS}
    page = pm.report(LOG, "malignant", "flagged", margin=0.01, **options)
    assert "Worse cost rose from" in first_screen(page.html)
    with pytest.raises(pm.GateError) as failed:
        pm.check(page.comparison, margin=0.01)
    assert page.verdict.messages[0] in str(failed.value)


def test_without_a_gate_nothing_passes():
    page = pm.report(LOG, "malignant", "flagged", baseline="v1", metrics=["recall"], **MODELS)
    assert page.verdict is None
    assert "No gate was set" in first_screen(page.html)
    assert not re.search(r"passed|\bship", page.html, re.IGNORECASE)


def test_a_pass_names_what_it_did_not_judge():
    said = first_screen(pm.report(weekly(), "y", "p", by="segment", require="recall>0.1").html)
    assert "Gate passed" in said
    assert "Even so, there is a weak spot" in said
    said = first_screen(pm.report(LOG, "malignant", "flagged", require="recall>=0.92").html)
    assert "the interval of recall reaches past the limit" in said


def test_changes_follow_each_metrics_own_direction():
    @pm.metric(better="higher")
    def cost(c):
        """The share of positive rows that we catch."""
        return c.tp / (c.tp + c.fn)

    options = {"baseline": "v2", "metrics": ["fnr", cost, "fpr"], **MODELS}
    page = pm.report(LOG.filter(segment="large"), "malignant", "flagged", **options)
    said, (fnr, caught, _) = first_screen(page.html), page.comparison.to_dicts()
    assert "Against v2, v1 is worse on 2 of 3 metrics" in said
    assert (
        f"Worse fnr rose from {fnr['baseline_value']:.3f} to {fnr['candidate_value']:.3f}" in said
    )
    assert f"interval of the change: {caught['ci_low']:.3f} to {caught['ci_high']:.3f}" in said
    assert "Worse cost fell from" in said
    assert "The share of positive rows that we catch. Higher is better." in said
    assert re.search("Unclear fpr .* does not mean equal", said)
    shown, _, hidden = section(page.html, "Against the baseline").partition("<details>")
    assert [row[0] for row in table_rows(hidden)] == ["fpr"]
    assert {row[0] for row in table_rows(shown)} == {"fnr", "cost"}


def test_the_one_real_problem_comes_first_and_once():
    rows = weekly()
    page = pm.report(rows, "y", "p", by=["week", "segment"], features="noise")
    said = first_screen(page.html)
    assert "One part of the data does significantly worse than the rest. segment = c" in said
    assert "3 of 6 values of week (2026-W10, 2026-W11 and 2026-W12)" in said
    assert headings(page.html)[0] == "Over time"
    assert page.groups["week"].unique(maintain_order=True).to_list()[2:4] == ["2026-W9", "2026-W10"]
    for spot in page.weak_spots.to_dicts():
        week = rows.filter("y", week=spot["within"].removeprefix("week="))
        own, rest = week.filter(segment="c")["p"], week.filter(pl.col("segment") != "c")["p"]
        assert spot["value"] == pytest.approx(own.mean())
        counts = [[side.sum(), (~side).sum()] for side in (own, rest)]
        assert stats.fisher_exact(counts).pvalue < spot["p_adjusted"] < 1e-9


def test_noise_is_folded_away():
    page = pm.report(weekly(0.85), "y", "p", by=["week", "segment"], features="noise")
    assert page.weak_spots.is_empty()
    assert "No part of the data is significantly worse" in first_screen(page.html)
    shown, _, hidden = section(page.html, "Weak spots").partition("<details>")
    assert ("<table>" in shown, "<table>" in hidden) == (False, True)


@pytest.mark.parametrize(
    "options", [{"metrics": "roc_auc"}, {"metrics": "roc_auc", "per": "query"}]
)
@pytest.mark.parametrize("weak", ["large", "small"])
def test_a_weak_group_is_found_by_a_ranking(options, weak):
    random, index = np.random.default_rng(0), np.arange(2000)
    group, truth = np.where(index < 1300, "large", "small"), index % 2 == 0
    score = random.normal(size=2000) + 2 * truth * (group != weak)
    rows = pl.DataFrame({"g": group, "y": truth, "s": score, "query": index // 10})
    page = pm.report(rows, "y", "s", by="g", **options)
    assert page.weak_spots["slice"].to_list() == [f"g={weak}"]


def test_a_weak_group_is_found_among_lists_of_labels():
    rows = pl.DataFrame({"g": ["a"] * 50 + ["b"] * 40, "y": [["red", "big"]] * 90})
    rows = rows.with_columns(p=pl.when(g="a").then("y").otherwise(pl.col("y").list.head(1)))
    assert pm.report(rows, "y", "p", by="g").weak_spots["slice"].to_list() == ["g=b"]


def test_no_figure_spans_the_groups_unless_totals_ask(run):
    line = f"{PAIR} --feature texture --by model_version"
    pooled = {"1,138", f"{pm.evaluate(LOG, 'malignant', 'flagged')['recall'].item():.3f}"}
    assert not pooled & set(Page(written(run, line)).texts)
    assert pooled <= set(Page(written(run, f"{line} --totals model_version")).texts)


def test_models_are_searched_apart():
    rows = weekly().with_columns(good="y", other="p")
    page = pm.report(rows, "y", ["good", "p", "other"], features="segment", metrics="recall")
    assert set(page.weak_spots["within"]) == {"model=other", "model=p"}
    assert set(page.weak_spots["n"]) == {len(rows.filter(segment="c"))}
    page = pm.report(rows, "y", ["good", "p"], baseline="p", features="segment", metrics="recall")
    assert page.weak_spots.is_empty()


def test_rows_left_out_are_counted():
    rows = LOG.with_columns(pl.when(pl.col("example_id") >= 10).then("score"))
    said = first_screen(pm.report(rows, "malignant", "flagged", score="score").html)
    assert "20 rows with a missing value: 1.76% of all" in said
    page = pm.report(LOG[3:], "malignant", "flagged", baseline="v1", metrics="recall", **MODELS)
    assert f"{page.comparison['n_unpaired'].item()} example" in first_screen(page.html)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (PAIR, "Confusion matrices, All metrics"),
        (f"{PAIR} --score score --by segment", "Groups, Confusion matrices, Curves, All metrics"),
        ("log.csv --truth malignant --predicted score --metric average_precision,brier", "Curves"),
        ("log.csv --truth malignant --score score --per segment", "Worst units"),
        ("log.csv --truth malignant --predicted score --metric r2", "Errors by predicted value"),
        (f"{PAIR} --average macro", "Classes, Confusion matrices, All metrics"),
        (
            "log.csv --truth y --predicted p --column y=segment --column p=segment "
            "--label-separator | --metric f1_macro",
            "Classes",
        ),
    ],
)
def test_sections_follow_the_input(run, tmp_path, flags, expected):
    page = written(run, f"{tmp_path}/{flags}")
    assert ", ".join(name for name in headings(page) if name != "Weak spots") == expected
    assert "Not shown" not in page
    assert "From log.csv." in page
    assert str(tmp_path) not in page


def test_regression_errors_are_those_of_each_tenth(monkeypatch):
    drawn, random = [], np.random.default_rng(0)
    monkeypatch.setattr(markup, "_figure", lambda chart: drawn.append(chart) or markup.Html())
    predicted = np.arange(1000, 1200)
    truth = predicted + random.normal(size=200)
    pm.report(pl.DataFrame({"y": truth, "p": predicted}), "y", "p", metrics="rmse")
    (points,) = drawn[0].to_dict()["datasets"].values()
    expected = (predicted - truth).reshape(10, 20).mean(axis=1)
    assert [point["value"] for point in points] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["lazy", "pandas", "reader", "duckdb", "tally"])
def test_any_frame_gives_the_same_page(kind):
    rows = weekly(size=3000).rename({"segment": "label", "noise": "n"})
    options = {"by": "label", "features": ["week", "n"], "metrics": ["recall"]}
    frame = {
        "lazy": rows.lazy,
        "pandas": rows.to_pandas,
        "reader": lambda: rows.to_arrow().to_reader(),
        "duckdb": lambda: duckdb.from_arrow(rows.to_arrow()),
        "tally": lambda: pm.tally(rows, "y", "p", by=["label", "week", "n"]),
    }[kind]()
    page = pm.report(frame, *("y", "p") * (kind != "tally"), **options)
    expected = pm.report(rows, "y", "p", **options)
    assert "label=c" in page.weak_spots["slice"]
    assert page.html.partition("No gate")[2] == expected.html.partition("No gate")[2]


def test_the_detail_comes_from_one_tally():
    batches = []
    watched = pl.col("p").map_batches(lambda p: batches.append(len(p)) or p, pl.Boolean)
    rows = weekly(size=600).lazy().with_columns(watched)
    pm.evaluate(rows, "y", "p", by=["week", "segment"], interval=0.95).collect()
    once = sum(batches)
    pm.report(rows, "y", "p", by=["week", "segment"], features="noise")
    assert sum(batches) - once <= 2 * once


@pytest.mark.large
@pytest.mark.slow
def test_thousands_of_groups_leave_out_no_failing_one():
    random, size = np.random.default_rng(0), 300_000
    group = random.integers(0, 3000, size)
    right = random.random(size) < np.where(group == 2999, 0.1, np.where(group % 10, 0.95, 0.7))
    rows = pl.DataFrame({"g": group, "y": True, "p": right})
    page = pm.report(rows, "y", "p", by="g", metrics="recall", require="recall>=0.8")
    listed = [row[0] for row in table_rows(section(page.html, "Groups"))]
    assert {str(g) for g in page.groups.filter(pl.col("recall") < 0.8)["g"]} <= set(listed)
    assert (listed[0], page.weak_spots["slice"][0]) == ("2999", "g=2999")
    assert f"{3000 - len(listed):,} of 3,000 groups are left out" in page.html
    assert len(page.html) < 400_000


def test_a_thousand_classes(data):
    rows = pl.read_parquet(data / "imagenet_val.parquet")
    page = pm.report(rows, "truth", "pred", average="macro").html
    errors = rows.filter(pl.col("truth") != pl.col("pred")).group_by("truth", "pred").len()
    listed = [int(row[2]) for row in table_rows(section(page, "Classes"))]
    assert listed == sorted(errors["len"], reverse=True)[:10]
    assert "58% of the rows of class 66 were taken for class 68" in first_screen(page)
    assert "790 of 1,000 classes are left out" in page


def test_the_detectors_fail_writers_who_are_not_native(data):
    rows = pl.read_csv(data / "gpt_detectors.csv")
    page = pm.report(rows, "kind", ".pred_class", positive="AI", by=["detector", "native"])
    assert "gravest. native = No fpr is worse for every detector." in first_screen(page.html)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "model_version"}, "model= is for comparing models. Name the baseline="),
        ({"fail_if_worse": True}, "fail_if_worse= is for comparing models"),
        ({"margin": 0}, "margin= is for comparing models"),
        ({"min_rows": 5}, "min_rows= loosens require="),
        ({"baseline": "v1", "fp_cost": 1, **MODELS}, "fp_cost= cannot apply to any metric"),
        ({"baseline": "v1", "require": "recall>0.9", **MODELS}, "each row of the comparison"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    with pytest.raises(pm.OptionError, match=message):
        pm.report(LOG, "malignant", "flagged", metrics="recall", **options)


def test_an_empty_input_replaces_an_earlier_pass(run):
    assert "Gate passed" in written(run, f"{PAIR} --require recall>0")
    Path("log.csv").write_text("")
    assert "Gate failed the input has no rows" in text_of(written(run, f"{PAIR} --require f1>0", 1))


def test_it_is_saved_whole_and_keeps_its_style_to_itself(monkeypatch):
    page = pm.report(LOG, "malignant", "flagged", title="Größe 模型")
    page.save("a.html")
    assert Path("a.html").read_bytes().decode("utf-8") == page.html
    monkeypatch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError("full")))
    with pytest.raises(OSError, match="full"):
        pm.report(LOG, "malignant", "flagged").save("a.html")
    assert Path("a.html").read_text("utf-8") == page.html
    style, _, body = page._repr_html_().removeprefix("<style>").partition("</style>")
    rules = [rule for rule in re.findall(r"([^{}]+)\{", style) if "@" not in rule]
    selectors = [selector.strip() for rule in rules for selector in rule.split(",")]
    assert all(selector.startswith(".polars-metrics-report") for selector in selectors)
    assert not {"html", "body", "script"} & set(Page(body).tags)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *((0.837081872388, "0.837"), (0.99996, "0.99996"), (0.00004, "0.000040"), (-0.0, "0.000")),
        *((1234.5678, "1,235"), (123456789012.3, "123.5B"), (1234567, "1,234,567"), (1.0, "1.000")),
    ],
)
def test_figures_are_short_and_never_round_to_perfect(value, text):
    assert figure(value) == text


def in_browser(chromium, folder, page, width):
    """The page's elements, its width, and where its first screen ends, in a window this wide."""
    script = """onload = () => {
      const page = frames[0].document, root = page.documentElement;
      const end = page.querySelector(".cards").getBoundingClientRect().bottom;
      const facts = [root.outerHTML, root.scrollWidth - root.clientWidth, end];
      document.body.textContent = JSON.stringify(facts);
    }"""
    frame = f'<iframe width="{width}" height="800" srcdoc="{html.escape(page)}"></iframe>'
    path = folder / "window.html"
    path.write_text(f'<meta charset="utf-8"><script>{script}</script>{frame}', "utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [chromium, *flags, "--dump-dom", path.as_uri()]
    dumped = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(dumped.partition("<body>")[2].rpartition("</body>")[0]))


@pytest.mark.large
def test_on_a_phone_names_stay_text_and_nothing_scrolls_sideways(chromium, tmp_path):
    names = ["</script><script>1</script>", "<img src=x onerror=1>", "</svg><h1>&amp;", "w" * 300]
    index = pl.int_range(400)
    rows = pl.select(
        pl.lit(pl.Series(names)).gather(index % 4).alias("<u>key"),
        y=pl.lit(pl.Series(names)).gather(index % 3),
        p=pl.when(index > 0).then(pl.lit(pl.Series(names)).gather(index * (index % 4 > 0) % 3)),
    )
    options = {"by": "<u>key", "features": "y", "title": "</title><i>", "require": "accuracy>1"}
    dom, overflow, _ = in_browser(
        chromium, tmp_path, pm.report(rows, "y", "p", **options).html, 375
    )
    page = Page(dom)
    assert not {"script", "img", "i", "u", "link", "iframe"} & set(page.tags)
    assert not {"src", "href", "xlink:href", "onerror"} & page.attributes
    assert (page.tags.count("h1"), page.tags.count("svg"), overflow) == (1, 6, 0)
    assert all(page.texts.count(name) >= 3 for name in names[:3])


@pytest.mark.large
def test_the_answer_fits_the_first_screen(chromium, tmp_path):
    options = {"by": "segment", "baseline": "v2", "fail_if_worse": True, **MODELS}
    page = pm.report(LOG, "malignant", "flagged", score="score", **options)
    _, overflow, end = in_browser(chromium, tmp_path, page.html, 1280)
    assert (overflow, end < 800) == (0, True)


def test_a_pass_on_thin_data_says_that_a_large_loss_is_possible():
    rows = pl.DataFrame({"y": 1, "old": [1] * 20, "new": [0] * 3 + [1] * 17})
    page = pm.report(
        rows, "y", ["old", "new"], baseline="old", metrics=["recall"], fail_if_worse=True
    )
    assert page.verdict.passed
    loss = -page.comparison["ci_low"].item()
    said = f"model=new, metric=recall: the 95% interval allows a loss of up to {loss:.4g}."
    assert page.verdict.notes == [said]
    assert said in first_screen(page.html)


def test_with_min_rows_the_page_shows_the_verdicts_of_its_gate():
    rows = pl.DataFrame({"g": [0] * 200 + [*range(1, 61)] * 3, "y": 1, "old": 1})
    rows = rows.with_columns(new=pl.row_index() >= 9)
    options = {"baseline": "old", "by": "g", "metrics": "recall"}
    assert set(pm.compare(rows, "y", ["old", "new"], **options)["verdict"]) == {"unclear"}
    page = pm.report(rows, "y", ["old", "new"], fail_if_worse=True, min_rows=100, **options)
    assert page.comparison.filter(verdict="worse")["g"].to_list() == [0]
    first = table_rows(section(page.html, "Against the baseline"))[0]
    assert first[:4] == ["0", "recall", "worse", "failed"]


def test_a_loss_that_no_single_group_shows_is_on_the_first_screen():
    rows = pl.select(g=pl.int_range(400) // 8, y=1, old=1, new=0)
    page = pm.report(rows, "y", ["old", "new"], baseline="old", by="g", metrics="accuracy")
    assert "All groups together: worse on accuracy." in first_screen(page.html)


def test_counts_give_the_page_of_the_rows_repeated():
    rows = weekly(size=3000).with_columns(s=(pl.col("noise") + pl.col("y")) / 6)
    counted = rows.group_by(rows.columns).len("times")
    options = {"by": "segment", "features": "week", "score": "s", "require": "recall>0.7"}
    expected = pm.report(rows, "y", "p", **options).html.partition("Required")[2]
    page = pm.report(counted, "y", "p", count="times", **options)
    assert page.html.partition("Required")[2] == expected


@pytest.mark.parametrize("scale", [1, 1e-4, 100])
def test_curves_keep_their_area_whatever_the_scores_range(monkeypatch, scale):
    drawn, random = [], np.random.default_rng(0)
    monkeypatch.setattr(markup, "_figure", lambda chart: drawn.append(chart) or markup.Html())
    score = random.random(5000)
    rows = pl.DataFrame({"y": random.random(5000) < score, "s": 0.5 + (score - 0.5) * scale})
    page = pm.report(rows, "y", "s", metrics="roc_auc")
    roc = pl.DataFrame(max(drawn[0].to_dict()["datasets"].values(), key=len))
    area = np.trapezoid(roc["y"], roc["x"])
    assert area == pytest.approx(page.groups["roc_auc"].item(), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["constructor", "toString", "if", "__proto__"])
def test_no_name_breaks_a_chart(name):
    rows = LOG.with_columns(pl.col("segment").replace("small", name).alias(name))
    page = pm.report(rows, "malignant", "flagged", score="score", by=name)
    assert name in Page(section(page.html, "Confusion matrices")).texts


@pytest.mark.slow
def test_the_users_altair_settings_change_nothing():
    def page():
        made = pm.report(LOG, "malignant", "flagged", by="segment").html
        return re.sub(r"(clip|gradient_)\d+", "", made)

    expected = page()
    with alt.theme.enable("dark"), alt.data_transformers.enable("vegafusion"):
        assert page() == expected
        assert (alt.theme.active, alt.data_transformers.active) == ("dark", "vegafusion")


def test_units_without_a_value_are_counted_and_never_pass_as_searched():
    rows = pl.DataFrame({"query": np.repeat(np.arange(300), 2), "score": [1.0, 0.0] * 300})
    query = pl.col("query")
    rows = rows.with_columns(place=query < 100, y=(query >= 75) & (pl.col("score") == query % 2))
    page = pm.report(rows, "y", "score", per="query", by="place", metrics=["roc_auc"])
    said = first_screen(page.html)
    assert "For roc_auc, 75 of 300 units have no defined value" in said
    assert "too small to judge: 1." in said
    # A search that finds nothing relevant scores 0, on the whole page as in the mean.
    page = pm.report(rows, "y", "score", per="query", by="place", metrics=["ndcg_10"])
    assert "no defined value" not in first_screen(page.html)
    assert table_rows(section(page.html, "Worst units"))[0] == ["true", "0", "0.000"]


def test_a_value_that_is_no_date_is_named():
    rows = pl.DataFrame({"day": ["2026-03-01", "2026-03-02", "unknown"], "y": 1, "p": 1})
    page = pm.report(rows, "y", "p", by="day")
    assert "unknown" in section(page.html, "Over time")
    with pytest.raises(pm.OptionError, match="holds 'unknown', which is no date"):
        pm.plot.trend(page.groups, "recall")
