"""Each row of totals is what the same call gives without the keys that it leaves out."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_metrics as pm
from support.sources import ODD, make_rows

ROWS = make_rows().with_columns(id=pl.row_index(), user=pl.row_index() // 7)
LOG = pl.concat(
    [
        ROWS.with_columns(m=pl.lit("old")),
        ROWS.with_columns(m=pl.lit("new"), p=pl.col("s") > 0.4)[9:],
    ]
)
MODELS = {"model": "m", "baseline": "old"}
CALLS = {
    "counted": lambda f, **o: pm.evaluate(
        f, "y", "p", score="s", metrics=["f1", "brier"], interval=0.95, weight="w", **o
    ),
    "regression": lambda f, **o: pm.evaluate(f, "cut", "s", metrics=["r2", "max_error"], **o),
    "many classes": lambda f, **o: pm.evaluate(f, "topic", "guess", **o),
    "exact": lambda f, **o: pm.evaluate(
        f, "y", "s", metrics=["roc_auc", "median_absolute_error"], **o
    ),
    "lists": lambda f, **o: pm.evaluate(f, pl.list("topic"), pl.list("topic", "m"), **o),
    "units": lambda f, **o: pm.evaluate(f, "y", "p", per="user", metrics=["recall"], **o),
    "clusters": lambda f, **o: pm.evaluate(
        f, "y", "p", cluster="user", interval=0.9, metrics=["recall"], **o
    ),
    "classes": lambda f, **o: pm.per_class(f, "topic", "guess", **o),
    "matrix": lambda f, **o: pm.confusion(f, "y", "p", normalize="truth", **o),
    "samples": lambda f, **o: pm.compare(f, "y", "p", metrics=["recall"], **MODELS, **o),
    "pairs": lambda f, **o: pm.compare(
        f, "y", "p", score="s", on="id", metrics=["f1", "roc_auc"], **MODELS, **o
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_level_is_its_own_call(name):
    call = CALLS[name]
    result = call(LOG.lazy(), by=["g", ODD], totals=[ODD, "g"]).collect()
    assert result.columns[:4] == ["g", ODD, "g_total", f"{ODD}_total"]
    for kept in (["g", ODD], ["g"], [ODD], []):
        flags = {f"{key}_total": key not in kept for key in ("g", ODD)}
        of_all_rows = pl.selectors.matches("^(p_adjusted|verdict|overall_.*)$")
        expected = call(LOG, by=kept).drop(of_all_rows)
        level = result.filter(**flags)
        assert all(level[key].is_null().all() for key in ("g", ODD) if key not in kept)
        assert_frame_equal(level[expected.columns], expected)


def test_totals_sort_last_and_other_keys_are_never_pooled():
    result = pm.evaluate(LOG, "y", "p", by=["m", "g"], totals="g", metrics=["recall"])
    within = [(None, False), ("NA", False), ("a", False), ("b", False), (None, True)]
    assert result.select("m", "g", "g_total").rows() == [
        (m, *row) for m in ("new", "old") for row in within
    ]


def test_from_tallies_engines_and_readers():
    options = {"by": "g", "totals": "g", "metrics": ["recall"]}
    expected = pm.evaluate(ROWS, "y", "p", **options)
    assert_frame_equal(pm.evaluate(pm.tally(ROWS, "y", "p", by=["g", "m"]), **options), expected)
    assert_frame_equal(
        pm.evaluate(duckdb.from_arrow(ROWS.to_arrow()), "y", "p", **options), expected
    )
    options["metrics"] = ["roc_auc"]
    assert_frame_equal(
        pm.evaluate(ROWS.to_arrow().to_reader(), "y", "s", **options),
        pm.evaluate(ROWS, "y", "s", **options),
    )


@pytest.mark.parametrize("totals", ["m", ["g", "other"], True, [], pl.col("g")])
def test_totals_must_name_keys(totals):
    with pytest.raises(pm.OptionError, match=r"must name keys of by=.*'g'"):
        pm.compare(LOG, "y", "p", by="g", totals=totals, **MODELS)


def test_a_flag_may_not_collide():
    with pytest.raises(pm.OptionError, match="'g_total' collides"):
        pm.evaluate(ROWS, "y", "p", by=["g", pl.col("m").alias("g_total")], totals="g")


def test_a_matrix_with_totals_is_not_read_as_a_tally(run):
    cells = pm.confusion(ROWS, "y", "p", by="g", totals="g")
    for source in (cells, cells.to_arrow(), cells.to_pandas()):
        with pytest.raises(pm.DataError, match="rows would count twice"):
            pm.evaluate(source)
    cells.write_csv("cells.csv")
    assert "rows would count twice" in run("evaluate cells.csv").err
    assert pm.evaluate(cells, by="g_total")["n"].n_unique() == 1
