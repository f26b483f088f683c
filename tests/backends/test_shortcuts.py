"""Each shortcut of the Polars backend gives what the plain way gives."""

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._backends import grouping, pairing
from polars_metrics._backends.polars import PolarsBackend
from polars_metrics._core.groups import Groups
from support.sources import make_rows


@st.composite
def logs(draw):
    """Models' rows, with ids that may be null, far apart, repeated or in several groups."""
    ids = st.integers(-3, 4) | st.sampled_from([None, *draw(st.sampled_from([[], [2**32, 2**62]]))])
    row = st.tuples(st.sampled_from([0, 0, 1, None]), st.sampled_from("aabbc"), ids)
    unique_by = draw(st.sampled_from([lambda r: r[1:], lambda r: r[1:], lambda r: r, None]))
    rows = draw(st.lists(row, max_size=20, unique_by=unique_by))
    if draw(st.booleans()):  # The same examples in the same order
        rows = [(g, model, id_) for model in "ab" for g, own, id_ in rows if own == "a"]
    schema = {"g": pl.Int64, "model": pl.String, "id": pl.Int64}
    return pl.DataFrame(rows, schema=schema, orient="row").with_row_index("x")


@settings(max_examples=150)
@given(logs(), st.booleans())
@example(pl.DataFrame({"x": [0, 1, 2], "g": [0, 1, 0], "model": list("aab"), "id": 7}), False)
def test_pairs_are_those_of_a_search_in_python(log, hashes_collide):
    def pairs():
        backend = PolarsBackend(log.lazy(), in_memory=True)
        with pytest.MonkeyPatch.context() as patch:
            if hashes_collide:
                patch.setattr(pairing, "_hash", lambda names: pl.col(names[-1]).hash() % 2)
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


@pytest.mark.parametrize("batch_rows", [1, 10**6])
def test_a_column_for_each_model_gives_what_each_gives_alone(tmp_path, monkeypatch, batch_rows):
    rows = make_rows().with_columns(a="guess", b="topic", c=pl.col("guess").reverse())
    rows.write_parquet(tmp_path / "rows.parquet")
    options = {"by": "g", "weight": "w", "metrics": ["f1_macro", "accuracy"]}
    alone = pl.concat(
        pm.evaluate(rows, "topic", name, **options).insert_column(0, pl.lit(name).alias("model"))
        for name in "abc"
    )
    monkeypatch.setattr(grouping, "BATCH_ROWS", batch_rows)
    for source in (rows, pl.scan_parquet(tmp_path / "rows.parquet")):
        together = pm.evaluate(source, "topic", ["a", "b", "c"], **options)
        assert_frame_equal(together.lazy().collect(), alone)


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
    as_text = log.with_columns(pl.col("id").cast(pl.String)).reverse()
    assert_frame_equal(
        pm.compare(log, "y", "p", **options), pm.compare(as_text, "y", "p", **options)
    )
