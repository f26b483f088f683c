"""`compare --breakdown` and `per-class --metric` give what the library does."""

import polars as pl
import pytest

import polars_metrics as pm
from support.commands import assert_refused, records
from support.running import assert_same

ROWS = pl.DataFrame(
    [(0, 0, 0)] * 90 + [(1, 1, 1)] * 90 + [(2, 2, 2)] * 70 + [(2, 2, 1)] * 20 + [(0, 1, 0)] * 5,
    ["y", "old", "new"],
    orient="row",
).with_columns(((pl.col("new") == n) + pl.row_index() % 7 / 5).alias(f"s{n}") for n in range(3))
COMPARE = "compare log.csv --truth y --predicted old --predicted new --baseline old"
CLASSES = "per-class log.csv --truth y --predicted new --format json"


@pytest.fixture(autouse=True)
def log(run):
    ROWS.write_csv("log.csv")


@pytest.mark.parametrize(
    ("breakdown", "named"), [("class", "label=2"), ("confusion", "truth=2, predicted=1")]
)
def test_a_breakdown_and_its_gate(run, breakdown, named):
    expected = pm.compare(ROWS, "y", ["old", "new"], baseline="old", breakdown=breakdown)
    line = f"{COMPARE} --breakdown {breakdown}"
    assert_same(records(run(f"{line} --format json")), expected.to_dicts())
    done = run(f"{line} --fail-if-worse")
    assert done.code == 1
    assert named in done.err
    assert run(f"{line} --margin 0.4 --format markdown").code == 0


def test_a_breakdown_takes_defined_metrics_and_refuses_averages(run):
    found = records(run(f"{COMPARE} --breakdown class --define iou=tp/(tp+fp+fn) --format json"))
    assert [row["metric"] for row in found[:4]] == ["recall", "precision", "f1", "iou"]
    assert_refused(run(f"{COMPARE} --breakdown class --average macro"), "--average", "--breakdown")


def test_metrics_and_scores_of_each_class(run):
    scores = pl.struct(pl.col(f"s{n}").alias(str(n)) for n in range(3))
    expected = pm.per_class(ROWS, "y", "new", score=scores, metrics="jaccard", interval=0.9)
    flags = " ".join(f"--class-score {n}=s{n}" for n in range(3))
    found = records(run(f"{CLASSES} --metric jaccard --interval 0.9 {flags}"))
    assert_same(found, expected.to_dicts())
    defined = records(run(f"{CLASSES} --define iou=tp/(tp+fp+fn) --require support>1"))
    assert [row["iou"] for row in defined] == pytest.approx(expected["jaccard"].to_list())
