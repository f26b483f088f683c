"""`pm.check`, `--min-rows`, and the verdict in Markdown, JSON and CSV."""

import json

import polars as pl
import pytest
from markdown_it import MarkdownIt
from polars.testing import assert_frame_equal

import polars_metrics as pm
from support.gates import failures, reasons

ROWS = pl.DataFrame(
    {
        "g": ["big"] * 40 + ["tiny"] * 4,
        "y": [1, 0] * 22,
        "p": [1, 0] * 20 + [0] * 4,
        "gaps": [1, 0] * 19 + [None] * 6,
    }
)


def test_it_returns_the_result_or_a_table_of_failures():
    result = pm.evaluate(ROWS, "y", "p", by="g")
    assert pm.check(result, "accuracy>=0.5") is result
    assert_frame_equal(pm.check(pm.evaluate(ROWS.lazy(), "y", "p", by="g"), "n>0"), result)
    assert failures(result, "recall>=0.9", "precision>0").rows() == [
        ("tiny", "recall>=0.9", 0, "recall is 0, which fails recall>=0.9"),
        ("tiny", "precision>0", None, "precision is undefined, which fails precision>0"),
    ]


@pytest.mark.parametrize("frame", [ROWS, ROWS.lazy()])
@pytest.mark.parametrize("verb", [pm.evaluate, pm.per_class])
def test_missing_rows_fail_it(verb, frame):
    asked = {"metrics": ["missing_share"]} if verb is pm.evaluate else {}
    result = verb(frame, "y", "gaps", by="g", **asked)
    assert "missing rows" in failures(result, "tp>=0", allow_missing=0.05)["rule"]
    assert failures(result, "tp>=0", min_rows=5)["g"].unique().to_list() == ["big"]
    assert len(pm.check(result, "tp>=0", min_rows=5, allow_missing=0.05))


def test_a_result_that_lost_its_counts_is_not_taken_on_trust():
    for result in (pm.per_class(ROWS, "y", "gaps").head(1), pm.evaluate(ROWS, "y", "gaps")):
        result = result.drop("n", "n_missing", "missing_share", strict=False)
        with pytest.raises(pm.OptionError, match="does not say how many rows are missing"):
            pm.check(result, "recall>=0.9")
        assert len(pm.check(result, "recall>=0.9", allow_missing=1)) == 1


def test_a_group_cannot_shrink_below_min_rows_by_abstaining():
    silent = ROWS.with_columns(quiet=pl.when(pl.row_index() < 2).then("p"))
    for result, rule in (
        (pm.evaluate(silent, "y", "quiet", by="g"), "recall>=0"),
        (pm.compare(silent, "y", ["p", "quiet"], baseline="p", by="g"), "n>=0"),
        (pm.disparity(silent, "y", "quiet", group="g", reference="tiny"), "n>=0"),
    ):
        assert "big" in failures(result, rule, min_rows=30)["g"]
    (reason,) = failures(pm.evaluate(ROWS, "y", "p"), "recall>=0", min_rows=45)["reason"]
    assert reason == "no group has the 45 rows of min_rows="


def test_fail_if_worse_knows_a_users_direction():
    @pm.metric(better="lower")
    def recall(c):
        return c.tp / (c.tp + c.fn)

    rows = ROWS.with_columns(never=0)
    result = pm.compare(rows, "y", ["p", "never"], baseline="p", metrics=[recall])
    with pytest.raises(pm.OptionError, match="Pass a metric of your own"):
        pm.check(result, fail_if_worse=True)
    assert pm.check(result, fail_if_worse=True, metrics=[recall]) is result


@pytest.mark.parametrize(
    ("rules", "options"),
    [
        ((), {}),
        ((["recall>0"],), {}),
        (("recal>0",), {}),
        (("recall>0",), {"allow_missing": 5}),
        ((), {"fail_if_worse": True}),
    ],
)
def test_bad_arguments(rules, options):
    with pytest.raises(pm.OptionError):
        pm.check(pm.evaluate(ROWS, "y", "p"), *rules, **options)


def test_rows_say_whether_they_passed(run):
    ROWS.write_csv("a.csv")
    line = "evaluate a.csv --truth y --predicted p --by g --metric recall --format"
    assert "passed" not in run(f"{line} csv").out
    done = run(f"{line} json --require recall>=0.9")
    assert (done.code, [row["passed"] for row in json.loads(done.out)]) == (1, [True, False])
    done = run(f"{line} csv --require recall>=0.9 --min-rows 5")
    assert (done.code, done.out.split()[1:]) == (0, ["big,40,0,1.0,true", "tiny,4,0,0.0,"])
    assert "1 of the result's 2 rows are not gated" in done.err
    assert run(f"{line} csv --require recall>=0.9 --min-rows 41").code == 1
    assert run(f"{line} csv --min-rows 5").code == 2


def test_markdown_has_the_verdict_on_top_and_labels_stay_text(run):
    names = ["a|b", "<b>x</b>", "**bold** _it_ `c`", "[l](http://x.y)", "www.x.com", "a\\", "&lt;"]
    pl.DataFrame({"g*": names, "y": 1, "p": 0}).write_parquet("a.parquet")
    line = "evaluate a.parquet --truth y --predicted p --by g* --metric recall"
    text = run(f"{line} --format markdown --require recall>0").out
    assert text.startswith("**Gate failed.** Required: recall&gt;0.")
    inline = [t for t in MarkdownIt("js-default").parse(text) if t.type == "inline"]
    assert {c.type for t in inline for c in t.children} == {"text", "strong_open", "strong_close"}
    assert {*names, "g*"} <= {"".join(child.content for child in t.children) for t in inline}
    run(f"{line} --require recall>=0 -o summary.md")
    with open("summary.md", encoding="utf-8") as file:
        assert file.read().startswith("**Gate passed.**")


def test_groups_that_are_not_gated_do_not_hide_a_loss():
    rows = pl.DataFrame({"g": [0] * 200 + [*range(1, 61)] * 3, "y": 1, "old": 1})
    rows = rows.with_columns(new=pl.row_index() >= 9)
    result = pm.compare(rows, "y", ["old", "new"], baseline="old", by="g", metrics=["recall"])
    assert result["p_adjusted"].min() > 0.05
    assert failures(result, fail_if_worse=True, min_rows=100)["g"].to_list() == [0, None]


def test_min_rows_counts_units_whether_or_not_rows_are_missing():
    rows = pl.DataFrame({"g": [0] * 200 + [1] * 1000, "user": [*range(200), *[*range(5)] * 200]})
    rows = rows.with_columns(y=1, p=pl.when(pl.row_index() < 1100).then(pl.col("g") == 0))
    result = pm.evaluate(rows, "y", "p", by="g", per="user", metrics=["recall"])
    assert result.select("n", "n_missing").rows() == [(200, 0), (5, 100)]
    assert len(pm.check(result, "recall>=0.9", min_rows=100)) == 2


@pytest.mark.parametrize("verb", ["evaluate", "per_class", "compare", "disparity", "report"])
def test_a_rare_class_cannot_hide_in_the_allowance(verb):
    rows = pl.select(y=pl.int_range(1000) < 20).with_columns(g="y", old="y")
    rows = rows.with_columns(p=pl.when(pl.row_index() >= 19).then("y"))
    gate = {"allow_missing": 0.02}
    if verb == "report":
        said = pm.report(rows, "y", "p", metrics="recall", require="recall>=0.99", **gate)
        assert "missing_share" in said.verdict.messages[0]
        return
    both = pl.concat([rows.with_columns(g=1), rows.with_columns(g=2)])
    result = {
        "evaluate": lambda: pm.evaluate(rows, "y", "p", metrics=["recall", "missing_share"]),
        "per_class": lambda: pm.per_class(rows, "y", "p"),
        "compare": lambda: pm.compare(rows, "y", ["old", "p"], baseline="old", metrics="recall"),
        "disparity": lambda: pm.disparity(both, "y", "p", group="g", metrics="recall"),
    }[verb]()
    assert set(failures(result, "n>0", **gate)["rule"]) == {"missing rows"}


@pytest.mark.parametrize(
    ("metric", "rule", "y", "p"),
    [("mape", "mape<=0.1", 0.0, 1000.0), ("precision", "precision>=0.9", 1.0, 0.0)],
)
@pytest.mark.parametrize("options", [{}, {"allow_missing": 0.5}, {"min_rows": 50}])
def test_units_without_a_value_fail_it(metric, rule, y, p, options):
    rows = pl.DataFrame({"u": range(100), "y": [1.0] + [y] * 99, "p": [1.0] + [p] * 99})
    (reason,) = reasons(pm.evaluate(rows, "y", "p", per="u", metrics=metric), rule, **options)
    assert reason.startswith("99% of the")


def test_per_class_sees_a_group_that_has_no_class():
    found = failures(pm.per_class(ROWS, "y", "gaps", by="g").clone(), "fn==0", allow_missing=0.5)
    assert set(found["g"]) == {"tiny"}
    assert "100% of the rows (4 of 4)" in found.filter(rule="missing rows")["reason"].item()


@pytest.mark.parametrize("verb", [pm.confusion, pm.tally])
def test_cells_are_no_result_to_gate(verb):
    with pytest.raises(pm.OptionError, match="how many rows are missing"):
        pm.check(verb(ROWS, "y", "gaps"), "count>0")
