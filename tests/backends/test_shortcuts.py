"""Each shortcut of the Polars backend gives what the plain way gives."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._backends.polars import PolarsBackend
from polars_metrics._core.groups import Groups


@st.composite
def logs(draw):
    """Models' rows, with ids that may be null, far apart, repeated or in several groups."""
    ids = st.integers(-3, 4) | st.sampled_from([None, *draw(st.sampled_from([[], [2**62]]))])
    row = st.tuples(st.sampled_from([0, 0, 1, None]), st.sampled_from("aabbc"), ids)
    unique_by = draw(st.sampled_from([lambda r: r[1:], lambda r: r[1:], lambda r: r, None]))
    rows = draw(st.lists(row, max_size=20, unique_by=unique_by))
    schema = {"g": pl.Int64, "model": pl.String, "id": pl.Int64}
    return pl.DataFrame(rows, schema=schema, orient="row").with_row_index("x")


@given(logs())
def test_pairs_are_those_of_a_search_in_python(log):
    def pairs():
        backend = PolarsBackend(log.lazy(), "eager", in_memory=True)
        paired = backend.paired(Groups(("g", "model")), ["id"], pl.col("model") == "a", "twice")
        return sorted(paired.rows("pairs").select("x", "x baseline").collect().rows())

    known = log.drop_nulls("id")
    if known.drop("x").is_duplicated().any():
        with pytest.raises(pm.DataError, match="twice"):
            pairs()
        return
    baseline = {(g, id_): x for x, g, model, id_ in known.rows() if model == "a"}
    others = [(x, (g, id_)) for x, g, model, id_ in known.rows() if model != "a"]
    assert pairs() == [(x, baseline[key]) for x, key in others if key in baseline]


SCORED = st.tuples(
    st.integers(0, 1),
    st.sampled_from([0, 1, None]),
    st.sampled_from([0.0, 0.2, 0.21, 0.6, 1.0, None]),
    st.sampled_from([0.0, 0.5, 3.0, None]),
)


@given(st.lists(SCORED, max_size=30), st.sampled_from([None, "w"]), st.sampled_from([4, "logit"]))
def test_sums_for_each_class_in_a_bin_equal_cells_by_label(rows, weight, bins):
    schema = {"g": pl.Int64, "y": pl.Int64, "s": pl.Float64, "w": pl.Float64}
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    options = {"by": "g", "metrics": ["roc_auc", "ks"], "bins": bins, "weight": weight}
    by_label = pm.evaluate(frame, "y", "s", positive=1, **options)
    assert_frame_equal(pm.evaluate(frame, "y", "s", **options), by_label)


@pytest.mark.parametrize(
    "models",
    [
        pl.Series([1, 2, 3]),
        pl.Series([1.0, float("nan"), -0.0]),
        pl.Series([True, False]),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pl.Series(["b", "a"], dtype=pl.Enum(["a", "unused", "b"])),
        pl.Series([1, 2]).cast(pl.Date),
    ],
)
def test_models_of_any_dtype_are_paired_as_in_a_join(models):
    log = pl.DataFrame({"m": models}).join(pl.DataFrame({"id": range(7)}), how="cross")
    log = log.with_columns(y=pl.col("id") % 2, p=pl.row_index() % 3 % 2)
    options = {"model": "m", "baseline": models[0], "on": "id", "metrics": ["accuracy"]}
    joined = pm.compare(log.lazy(), "y", "p", **options).collect()
    assert_frame_equal(pm.compare(log, "y", "p", **options), joined)
