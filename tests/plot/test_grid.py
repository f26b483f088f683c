"""`pm.grid`, and the heatmap of a column of matrices."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import confusion_matrix

import polars_metrics as pm
from support.sources import make_rows

RANDOM = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {name: RANDOM.choice(list("abcd"), 40) for name in ("y", "p")}
    | {"g": RANDOM.integers(0, 5, 40), "w": RANDOM.random(40)}
)


@pytest.mark.parametrize("labels", [None, list("dbeca")])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("normalize", [None, "all"])
def test_each_group_has_scikit_learns_square(labels, weight, normalize):
    options = {"labels": labels, "weight": weight, "normalize": normalize}
    grid, classes = pm.grid(pm.confusion(ROWS, "y", "p", by="g", **options)), labels or list("abcd")
    assert grid.columns == ["g", "truth", *classes]
    for (g,), rows in ROWS.group_by("g"):
        weights = rows[weight] if weight else None
        expected = confusion_matrix(
            rows["y"], rows["p"], labels=classes, sample_weight=weights, normalize=normalize
        )
        assert grid.filter(g=g)["truth"].to_list() == classes
        np.testing.assert_allclose(grid.filter(g=g)[classes].to_numpy(), expected)


@pytest.mark.parametrize("by", [[], ["g"]])
def test_a_column_of_matrices_is_read_as_the_verbs_result(by):
    exprs = pm.accuracy("y", "p"), pm.confusion_matrix("y", "p"), pm.mcc("y", "p")
    nested = ROWS.lazy().group_by(by).agg(exprs).sort(by) if by else ROWS.select(exprs)
    cells = pm.confusion(ROWS, "y", "p", by=by)
    assert_frame_equal(pm.grid(nested), pm.grid(cells))
    assert pm.plot.confusion(nested).to_dict() == pm.plot.confusion(cells).to_dict()


def test_booleans_enums_and_null_keys_keep_their_order_and_dtype():
    order = pl.Enum(["low", "high"])
    rows = pl.DataFrame({"g": [None, 1], "y": ["high", "high"], "p": ["low", "high"]})
    grid = pm.grid(pm.confusion(rows.cast({"y": order, "p": order}), "y", "p", by="g"))
    assert (grid.columns, grid["truth"].dtype) == (["g", "truth", "low", "high"], order)
    assert grid.rows()[:2] == [(None, "low", 0, 0), (None, "high", 1, 0)]
    grid = pm.grid(pm.confusion(rows, "y", "p", positive="high"))
    assert (grid.columns, grid.rows()) == (
        ["truth", "false", "true"],
        [(False, 0, 0), (True, 1, 1)],
    )


def test_unanswered_rows_and_awkward_names_get_columns_of_their_own():
    rows = pl.DataFrame({"g": 1, "y": ["truth", "g", "*"], "p": ["g", None, "*"]})
    grid = pm.grid(pm.confusion(rows, "y", "p", by="g", unanswered="wrong"))
    assert grid.columns == ["g", "truth", "*", '"g"', '"truth"', "(no answer)"]
    assert [row[2:] for row in grid.rows()] == [(1, 0, 0, 0), (0, 0, 0, 1), (0, 1, 0, 0)]


def test_no_rows_give_no_rows():
    assert pm.grid(pm.confusion(ROWS.clear(), "y", "p", by="g")).shape == (0, 2)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (ROWS, "a result of confusion"),
        (ROWS.select("g", pm.confusion_matrix("y", "p").over("g")), "one row for each group"),
        (pl.select(truth=pl.int_range(10**5), predicted=pl.int_range(10**5), count=1), "limit"),
    ],
)
def test_what_has_no_grid_is_refused(frame, message):
    with pytest.raises(pm.OptionError, match=message):
        pm.grid(frame)


@pytest.mark.parametrize(("truth", "predicted"), [("y", "p"), ("topic", "guess")])
def test_evaluate_gives_the_matrix_of_the_expression(truth, predicted):
    rows = make_rows()
    metrics = ["accuracy", "confusion_matrix"]
    result = pm.evaluate(rows, truth, predicted, by="g", metrics=metrics, interval=0.95)
    expected = rows.group_by("g").agg(pm.confusion_matrix(truth, predicted))
    assert dict(result.select("g", "confusion_matrix").rows()) == dict(expected.rows())
    assert pm.grid(result).equals(pm.grid(pm.confusion(rows, truth, predicted, by="g")))
