"""Tallies of sums: any split merges to the whole, in Polars and in engines."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_metrics as pm
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.losses.metric import StatisticMetric
from polars_metrics._metrics.catalogue import METRICS
from support.running import assert_same
from support.sources import make_rows
from support.tables import amount_tables, score_tables

VERSION_2 = Path(__file__).parents[1] / "data" / "tally-v2.parquet"
"""Every later release must read this file. Never write it again."""
ROWS = make_rows().with_columns(amount=pl.col("rank") + 6.0, estimate=pl.col("s") * 10 + 0.5)
NAMED = {"pinball": "pinball_0.9", "tweedie_deviance": "tweedie_deviance_1.5"}
SUMMED = [
    NAMED.get(name, name)
    for name, metric in METRICS.items()
    if isinstance(metric, StatisticMetric)
    and metric.of == "amounts"
    and name not in ("median_absolute_error", "spearman")
]
SCORED = ["log_loss", "brier", "calibration_error"]
WEIGHT = st.sampled_from([None, "w"])


def merged(frame, parts, *columns, **options):
    pieces = (frame.gather_every(parts, start) for start in range(parts))
    return pl.concat(pm.tally(piece, *columns, **options) for piece in pieces)


@given(amount_tables(), st.integers(1, 4), WEIGHT)
def test_amounts_of_any_split_merge_to_the_whole(frame, parts, weight):
    frame = frame.with_columns(pl.col("y", "p").abs() + 0.25)
    stored = merged(frame, parts, "y", "p", by="g", metrics=SUMMED, weight=weight)
    for by in ("g", None):
        options = {"by": by, "metrics": SUMMED, "n_features": 1}
        expected = pm.evaluate(frame, "y", "p", weight=weight, **options)
        assert_frame_equal(pm.evaluate(stored, **options), expected, rel_tol=1e-9, abs_tol=1e-9)


@given(score_tables(), st.integers(1, 4), WEIGHT)
def test_scores_of_any_split_merge_to_the_whole(frame, parts, weight):
    stored = merged(frame, parts, "y", "p", by="g", metrics=SCORED, weight=weight)
    expected = pm.evaluate(frame, "y", "p", metrics=SCORED, weight=weight)
    assert_frame_equal(pm.evaluate(stored, metrics=SCORED), expected, rel_tol=1e-9, abs_tol=1e-9)
    assert_frame_equal(pm.calibration(stored), pm.calibration(frame, "y", "p", weight=weight))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("columns", "metrics", "options"),
    [
        (("amount", "estimate"), ["mae", "rmse", "pinball_0.9", "rmsle"], {}),
        (("y_text", "s"), ["log_loss", "brier"], {"positive": "true"}),
        (("y", "p"), ["f1", "brier", "roc_auc"], {"score": "s", "bins": "logit"}),
        (("y", "s"), ["recall", "log_loss"], {"threshold": 0.5}),
    ],
)
def test_intervals_and_tests_from_a_tally(columns, metrics, options, weight):
    options = options | {"weight": weight, "metrics": metrics}
    stored = merged(ROWS, 3, *columns, by=["g", "m"], **options)
    stored = pm.tally(stored, by="m")  # A roll-up keeps every sum.
    expected = pm.evaluate(ROWS, *columns, by="m", interval=0.95, **options)
    found = pm.evaluate(stored, by="m", interval=0.95, metrics=metrics)
    assert_frame_equal(
        found.drop("n_scored", strict=False), expected.drop("n_scored", strict=False)
    )
    models = {"model": "m", "baseline": "old"}
    assert_frame_equal(
        pm.compare(stored, metrics=metrics, **models),
        pm.compare(ROWS, *columns, **options, **models),
    )


def test_losses_of_many_classes_are_stored():
    rows = ROWS.filter(pl.col("topic").is_in(["cat", "Cat"]))
    scores = pl.struct(cat=pl.col("s") / 2, Cat=1 - pl.col("s"), dog=pl.col("s") / 2)
    names = ["log_loss", "brier", "top_2_accuracy"]
    stored = merged(rows, 2, "topic", scores, metrics=names)
    assert_frame_equal(
        pm.evaluate(stored, metrics=names), pm.evaluate(rows, "topic", scores, metrics=names)
    )


@pytest.mark.large
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "load", [lambda rows: rows, lambda rows: duckdb.from_arrow(rows.to_arrow())]
)
def test_r2_merges_at_an_offset_of_a_billion(weight, load):
    random, size = np.random.default_rng(0), 400_000
    day = np.arange(size) % 4
    y = 1e9 + day + random.normal(size=size)
    rows = pl.DataFrame({"day": day, "y": y, "p": y + random.normal(size=size)})
    rows = rows.with_columns(w=random.lognormal(0, 2, size))
    stored = pm.tally(load(rows), "y", "p", by="day", metrics=["r2"], weight=weight)
    expected = sk.r2_score(y - 1e9, rows["p"] - 1e9, sample_weight=rows["w"] if weight else None)
    assert pm.evaluate(load(stored), metrics=["r2"])["r2"].item() == pytest.approx(
        expected, abs=1e-6
    )


def test_a_tally_says_what_it_holds():
    stored = pm.tally(ROWS, "amount", "estimate", metrics=["r2", "pinball_0.9"])
    holds = "It holds the sums for mse, rmse, r2, pinball_0.9"
    for name in ("mae", "pinball_0.5", "recall", "roc_auc", "brier", "median_absolute_error"):
        with pytest.raises(pm.OptionError, match=holds):
            pm.evaluate(stored, metrics=[name])
    for verb in (pm.confusion, pm.per_class, pm.curve, pm.calibration):
        with pytest.raises(pm.OptionError, match=holds):
            verb(stored)
    with pytest.raises(pm.OptionError, match="It holds pairs of labels"):
        pm.evaluate(pm.tally(ROWS, "y", "p"), metrics=["mae"])
    assert pm.evaluate(stored).columns == ["n", "n_missing", "mse", "rmse", "r2", "pinball_0.9"]


def test_every_metric_is_counted_or_refused():
    needs_rows = [n for n, m in METRICS.items() if not isinstance(m.family, CountedFamily)]
    for name in needs_rows:
        with pytest.raises(pm.OptionError, match=r"no tally can store|bins|parameter"):
            pm.tally(ROWS, "y", "s", metrics=[name])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"metrics": ["mae", "brier"]}, {"metrics": ["mse", "brier"]}, "lack a sum"),
        ({"metrics": ["mae"]}, {"metrics": ["mae"], "weight": "w"}, "weighted and unweighted"),
        ({"metrics": ["mae"], "threshold": 0.5}, {"threshold": 0.5}, "lack a sum"),
    ],
)
def test_tallies_of_other_sums_do_not_merge(first, second, message):
    parts = [pm.tally(ROWS, "y", "s", **options) for options in (first, second)]
    mixed = pl.concat(parts, how="diagonal")
    for verb in (lambda: pm.evaluate(mixed, metrics=["mae"]), lambda: pm.tally(mixed)):
        with pytest.raises(pm.DataError, match=message):
            verb()


def test_impossible_sums_and_cells_without_labels_are_refused():
    made = pl.DataFrame({"count": [4], "amounts_count": [4], "amounts_mae_sum": [-8.0]})
    with pytest.raises(pm.DataError, match="outside its range"):
        pm.evaluate(made, metrics=["mae"])
    parts = [pm.tally(ROWS, "y", "s", **o) for o in ({"threshold": 0.5}, {"metrics": "brier"})]
    with pytest.raises(pm.DataError, match="lack a sum or labels"):
        pm.evaluate(pl.concat(parts, how="diagonal"), metrics=["recall"])


def test_calibration_keeps_its_bins():
    stored = pm.tally(ROWS, "y", "s", metrics=["calibration_error"])
    with pytest.raises(pm.DataError, match="Leave bins= out"):
        pm.calibration(stored, bins=5)
    fine = pm.tally(ROWS, "y", "s", metrics=["calibration_error"], bins=20)
    assert_frame_equal(pm.calibration(fine), pm.calibration(ROWS, "y", "s", bins=20))


def test_a_key_of_format_1_may_have_the_name_of_a_sum():
    names = [n for n in pl.read_parquet_schema(VERSION_2) if n.startswith(("amounts", "scores"))]
    rows = ROWS.with_columns(**dict.fromkeys(names, "rank"))
    expected = pm.evaluate(rows, "y", "p")
    for keys in (names, *([name] for name in names[:3])):
        old = rows.group_by(*keys, truth="y", predicted="p").agg(count=pl.len().cast(pl.Int64))
        new = pm.tally(rows, "y", "p", by=keys)
        assert new.schema == old.schema
        assert_frame_equal(pm.evaluate(old), expected)
        assert_frame_equal(pm.tally(old, by=keys), new)
        assert_frame_equal(pm.tally(old), pm.tally(rows, "y", "p"))
        assert pm.evaluate(pl.concat([old, new]))["n"].item() == 2 * expected["n"].item()


def test_version_2_opens_whole():
    stored = pl.read_parquet(VERSION_2)
    assert_frame_equal(pm.tally(stored, by="day"), stored)
    y, s = [1, 1, 0, 0, 1, 0], [1.0, 0.3, 0.6, 0.0, 0.8, 0.001]
    weights = {"sample_weight": [1, 2, 3, 1, 2, 0.5]}
    expected = {
        "n": 6,
        "n_missing": 1,
        "f1": sk.f1_score(y, [score >= 0.5 for score in s], **weights),
        "roc_auc": sk.roc_auc_score(y, s, **weights),
        "mae": sk.mean_absolute_error(y, s, **weights),
        "r2": sk.r2_score(y, s, **weights),
        "max_error": 0.7,
        "log_loss": sk.log_loss(y, s, **weights),
        "calibration_error": (2 * 0.7 + 3 * 0.6 + 2 * 0.2 + 0.5 * 0.001) / 9.5,
    }
    result = pm.evaluate(stored, metrics=list(expected)[2:])
    assert_same(result.select(list(expected)).row(0, named=True), expected)
