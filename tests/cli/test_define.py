"""`--define` makes a metric that works wherever a built-in one does."""

import json
import math
import shutil
from pathlib import Path

import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics import example
from polars_metrics._cli.definitions import Definitions
from support.running import assert_same

LOG = example.load()
PAIR = "log.csv --truth malignant --predicted flagged"
MODELS = f"compare {PAIR} --model model_version --on example_id"


@pytest.fixture(autouse=True)
def log(run):
    shutil.copy(example.PATH, "log.csv")


def records(run, line):
    done = run(f"{line} --format json")
    assert done.code == 0, done.err
    return json.loads(done.out)


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("1/2 * tp", 1.5),
        ("TP + 1/3.0 - 0.5", 3 + 1 / 3 - 0.5),
        ("-tp + 1.5 + POWER(fp, -1) + SQRT(tp) * LN(fp)", -1 + math.sqrt(3) * math.log(2)),
        ("CASE WHEN tp > fp AND NOT fn = 0 THEN ABS(fn - tp) ELSE 9 END", 2.0),
        ("GREATEST(tp, fp) / LEAST(fp, 4)", 1.5),
        ("CAST(tp AS DOUBLE) + LOG10(50 * fp) + CASE WHEN fn THEN TRUE END", 6.0),
        ("tp / tn", None),
        ("LEAST(tp, tn / tn)", None),
        ("COALESCE(tp / NULLIF(tn, 0), 7)", 7.0),
    ],
)
def test_a_formula_is_real_arithmetic(run, sql, value):
    pl.DataFrame({"y": [1, 1, 1, 0, 0, 1], "p": [1, 1, 1, 1, 1, 0]}).write_csv("a.csv")
    (row,) = records(run, f"evaluate a.csv --truth y --predicted p --define 'x={sql}' --metric x")
    assert_same(row["x"], value, tolerance=1e-14)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("'x=tp/score'", "reads 'score'"),
        ("'x=SUM(tp)'", "an aggregate"),
        ("'x=tp+COUNT(*)'", "an aggregate"),
        ("'x=tp+ROW_NUMBER() OVER ()'", "a window"),
        ("'x=tp+(SELECT 1)'", "--define x="),
        ("'x=tp fp'", "stray 'fp'"),
        ("'x=tp.__class__()'", "--define x="),
        ("\"x=tp+'2'\"", "no number"),
        ("'x=CAST(tp AS INT)'", "another function"),
        ("x=1", "reads none"),
        ("x=tp --define x=fp", "twice"),
        ("x=tp --metric recall", "leaves out x"),
        ("x=tp+fp --metric x_worst", "whether a higher x is better"),
        *(
            (f"{name}=tp", "a built-in metric")
            for name in ("recall", "fbeta_2", "cost", "f1_macro")
        ),
        *((f"{name}=tp", "an output column") for name in ("n", "tp", "difference")),
        ("x_low=tp", "_low marks"),
        ("'a b=tp'", "letters, digits"),
    ],
)
def test_what_is_refused(run, flags, message):
    done = run(f"evaluate {PAIR} --define {flags}")
    assert (done.code, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize(
    ("sql", "better"),
    [
        ("5*tp - fp", "higher"),
        ("tp/(tp+fp)", "higher"),
        ("(tp*tn - fp*fn) / SQRT((tp+fp)*(tp+fn)*(tn+fp)*(tn+fn))", "higher"),
        ("(0.1*fp + 0.7*fn) / (tp+fp+fn+tn)", "lower"),
        ("tp + fp", None),
        ("0.1*tp + 0.1*fn", None),
        ("ABS(fp - fn)", None),
        ("tp + 1e-6*fp", None),
    ],
)
def test_the_direction_is_inferred_only_where_it_is_certain(sql, better):
    assert Definitions([("x", sql)]).metrics["x"].better == better


def test_it_is_added_to_the_defaults(run):
    line = f"evaluate {PAIR} --score score --interval 0.9"
    (plain,), (row,) = records(run, line), records(run, f"{line} --define 'hit=tp/(tp+fn)'")
    assert list(row) == [*plain, "hit", "hit_low", "hit_high"]
    assert_same(row["hit"], plain["recall"])
    plain, rows = (records(run, f"{MODELS} --baseline v1 {more}") for more in ("", "--define x=tp"))
    assert [row["metric"] for row in rows] == [*(row["metric"] for row in plain), "x"]


def test_it_takes_averages(run):
    pl.DataFrame({"y": list("aabbc"), "p": list("abbbc")}).write_csv("a.csv")
    line = "evaluate a.csv --truth y --predicted p --define 'hit=tp/(tp+fn)'"
    assert records(run, line)[0]["hit_macro"] == pytest.approx(2.5 / 3)
    assert "hit_worst is 0.5, which" in run(f"{line} --require hit_worst>=0.6").err


def test_a_rule_on_its_bound_uses_the_librarys_interval(run):
    @pm.metric
    def gain(c):
        return (c.tp - c.fp / 4) / c.total

    low = pm.evaluate(LOG, "malignant", "flagged", metrics=[gain], interval=0.95)["gain_low"][0]
    line = f"evaluate {PAIR} --define 'gain=(tp-fp/4)/(tp+fp+fn+tn)' --metric recall"
    codes = [run(f"{line} --require gain_low>={low + gap}").code for gap in (-1e-6, 1e-6)]
    assert codes == [0, 1]


def test_gates_do_not_take_it_for_a_built_in_metric_of_a_like_name(run):
    line = f"{MODELS} --define 'fbeta_fee=(fp+5*fn)/(tp+fp+fn+tn)' --metric fbeta_fee"
    line += " --fail-if-worse"
    assert [run(f"{line} --baseline {old}").code for old in ("v1", "v2")] == [0, 1]


def test_without_a_direction_nothing_is_called_worse(run):
    for line in (
        f"{MODELS} --baseline v1 --fail-if-worse",
        f"worst-slices {PAIR} --feature segment",
    ):
        done = run(f"{line} --define flagged=tp+fp")
        assert done.code == 2
        assert "whether a higher flagged is better" in done.err


def test_slices_are_searched_by_it(run):
    (found,) = records(run, f"worst-slices {PAIR} --feature segment --define 'miss=fn/(tp+fn)'")
    (expected,) = records(run, f"worst-slices {PAIR} --feature segment --metric recall")
    assert_same([found["slice"], found["value"]], [expected["slice"], 1 - expected["value"]])


def test_a_report_shows_it(run):
    flags = "--by model_version --feature segment --define 'miss=fn/(tp+fn)' -o r.html"
    done = run(f"report {PAIR} {flags}")
    assert done.code == 0, done.err
    html = Path("r.html").read_text("utf-8")
    assert "The search is by miss" in html
    assert "Not shown" not in html
