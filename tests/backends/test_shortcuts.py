"""Each shortcut of the Polars backend gives what the plain way gives."""

from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_metrics as pm
from polars_metrics._backends import shortcuts
from polars_metrics._backends.polars import PolarsBackend
from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._tally.measures import Count
from polars_metrics._tally.tally import Spec

EDGES = [0, 1, -1, 127, 128, -129, 2**15, -(2**15), 2**31 - 1, 2**31, -(2**63), 2**63 - 1]
VALUES = {
    pl.Boolean: st.booleans(),
    pl.Int64: st.integers(0, 2) | st.sampled_from(EDGES),
    pl.String: st.sampled_from(["", "a", "A", "é", "a text that is too long to be inlined"]),
}
DTYPES = st.sampled_from(list(VALUES))


@st.composite
def tables(draw, labels=DTYPES):
    label = draw(labels)
    schema = {"g": draw(DTYPES), "truth": label, "predicted": label}
    nothing = st.none() if draw(st.booleans()) else st.nothing()
    rows = draw(st.lists(st.tuples(*(VALUES[t] | nothing for t in schema.values())), max_size=30))
    return pl.DataFrame(rows, schema=schema, orient="row")


def counted(frame, keys, **hints):
    """The cells of a frame's tally, which must each be there once."""
    is_eager = isinstance(frame, pl.DataFrame)
    backend = PolarsBackend(frame.lazy(), "eager" if is_eager else "lazy", is_eager)
    labels = {n: Column(pl.col(n), backend.schema[n], n) for n in ("truth", "predicted")}
    tally = backend.count(Groups(keys), replace(Spec(labels, {"count": Count()}), **hints))
    cells = tally.frame.select(*keys, *labels, "count").collect()
    assert cells.dtypes == [*(backend.schema[n] for n in (*keys, *labels)), pl.Int64]
    assert cells.drop("count").is_unique().all()
    return {row[:-1]: row[-1] for row in cells.rows()}


@given(tables(), st.sampled_from([(), ("g",)]))
def test_cells_are_those_of_a_count_in_python(tmp_path_factory, frame, keys):
    path = tmp_path_factory.getbasetemp() / "shortcuts.parquet"
    frame.write_parquet(path)
    expected = Counter(frame.select(*keys, "truth", "predicted").rows())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortcuts, "_SAMPLE", 1)  # So that a few rows count as many cells.
        for source in (frame, frame.lazy(), pl.scan_parquet(path)):
            assert counted(source, keys) == expected


@given(tables(st.just(pl.Boolean)), st.sampled_from([(), ("g",)]))
def test_booleans_with_a_null_share_a_cell_if_allowed(frame, keys):
    rows = frame.select(*keys, "truth", "predicted").rows()
    expected = Counter((*row[:-2], None, None) if None in row[-2:] else row for row in rows)
    for source in (frame, frame.lazy()):
        assert counted(source, keys, nulls_are_alike=True) == expected


@given(tables(st.sampled_from([pl.Int64, pl.String])), st.sampled_from([None, "g"]))
def test_margins_give_the_metrics_of_the_cells(frame, by):
    frame = frame.with_columns(pl.col(pl.String).replace("A", "b"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortcuts, "_SAMPLE", 1)
        fast = pm.evaluate(frame, "truth", "predicted", by=by, average="macro")
    plain = pm.evaluate(frame.lazy(), "truth", "predicted", by=by, average="macro")
    assert_frame_equal(fast, plain.collect())


def test_a_stored_tally_of_booleans_is_summed_and_not_counted():
    cells = pl.DataFrame({"truth": True, "predicted": [True, False], "count": [2**33, 2**33 * 3]})
    for source in (cells, cells.lazy()):
        assert pm.evaluate(source, metrics=["recall"]).lazy().collect().row(0) == (2**35, 0, 0.25)


def test_text_from_parquet_stays_out_of_the_global_categories(tmp_path):
    pl.DataFrame({"g": "secret", "y": ["a", "b"]}).write_parquet(tmp_path / "rows.parquet")
    held = pl.Series(["held"], dtype=pl.Categorical)
    result = pm.evaluate(pl.scan_parquet(tmp_path / "rows.parquet"), "y", "y", by="g")
    assert result.collect()["g"].to_list() == ["secret"]
    assert "secret" not in held.dtype.categories.to_series().to_list()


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
