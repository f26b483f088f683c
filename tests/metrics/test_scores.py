"""Score and regression metrics beside scikit-learn, and what must hold for all of them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_metrics as pm
from polars_metrics._metrics.catalogue import METRICS
from support.label_reference import AVERAGED, TWO_CLASS, WHOLE
from support.running import CONTEXTS, assert_everywhere, assert_same, by_group, column_by_group
from support.score_reference import PARAMETERS, REGRESSION, SCORES, UNWEIGHTED, calibration_error
from support.tables import amount_tables, per_group, score_tables

REFERENCES = SCORES | REGRESSION
WEIGHT = st.sampled_from([None, "w"])
NAN, INF = float("nan"), float("inf")


def tables_for(name, **options):
    tables = (score_tables if name in SCORES else amount_tables)(**options)
    if name.endswith("deviance"):
        least_truth = 0.5 * (name == "gamma_deviance")
        y, p = pl.col("y", "p").abs().cast(pl.Float64), pl.col("p") + 0.5
        return tables.map(lambda t: t.with_columns(y).with_columns(p, pl.col("y") + least_truth))
    return tables


def expression(name, weight=None, **options):
    options |= {} if weight is None else {"weight": weight}
    return getattr(pm, name)("y", "p", **options, **PARAMETERS.get(name, {}))


def test_every_metric_is_tested_against_a_reference():
    elsewhere = {"top_k_accuracy", "hamming_loss", *AVERAGED, *TWO_CLASS, *WHOLE}
    elsewhere |= {"mean", "pass_at", "pearson", "spearman"}  # In test_ratings.py.
    assert set(METRICS) == set(REFERENCES) | elsewhere


@pytest.mark.parametrize("name", REFERENCES)
@given(st.data(), WEIGHT)
def test_beside_the_reference(name, choices, weight):
    frame, weight = choices.draw(tables_for(name)), None if name in UNWEIGHTED else weight
    expected = per_group(frame, bool(weight), REFERENCES[name])
    expr = expression(name, weight=weight)
    assert_everywhere(frame, expr, expected)
    output = expr.meta.output_name()
    keywords = PARAMETERS[name] if name == "adjusted_r2" else {}
    result = pm.evaluate(frame, "y", "p", by="g", weight=weight, metrics=[output], **keywords)
    assert_same(column_by_group(result, output), expected)
    complete = frame.drop_nulls(["y", "p", weight or "y"])
    assert result.select(pl.sum("n", "n_missing")).row(0) == (
        len(complete),
        len(frame) - len(complete),
    )


@pytest.mark.parametrize("name", REFERENCES)
@given(st.data())
def test_row_order_and_integer_weights(name, choices):
    frame = choices.draw(tables_for(name, weights=st.integers(1, 3)))
    if name in UNWEIGHTED:
        assert_same(by_group(frame.reverse(), expression(name)), by_group(frame, expression(name)))
        return
    expected = by_group(frame, expression(name, weight="w"))
    assert_same(by_group(frame.reverse(), expression(name, weight=pl.col("w") / 7)), expected)
    if name != "adjusted_r2":  # Its n counts rows.
        repeated = frame.with_columns(pl.col("w").repeat_by(pl.col("w").cast(int))).explode("w")
        assert_same(by_group(repeated, expression(name)), expected)


@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "ks", "lift_at", "ndcg"])
@pytest.mark.parametrize(
    ("dtype", "scores"),
    [
        (pl.Int8, [-128, -1, 0, 127]),
        (pl.Int64, [2**62, 2**62 + 1, 2**62 + 2]),
        (pl.Float32, [-INF, -0.0, 0.0, 1e-40, INF]),
    ],
)
@given(st.data(), WEIGHT)
def test_any_real_score_is_ranked_exactly(name, dtype, scores, choices, weight):
    frame = choices.draw(score_tables(st.sampled_from(scores), dtype))
    weight = None if name in UNWEIGHTED else weight
    expected = per_group(frame.with_columns(pl.col("p").rank("dense")), bool(weight), SCORES[name])
    text = frame.with_columns(pl.col("y").replace_strict([0, 1], ["no", "yes"]))
    assert_same(by_group(text, expression(name, weight=weight, positive="yes")), expected)


@given(score_tables(), WEIGHT, st.sampled_from([1, 7, 50]))
def test_calibration_error_with_other_bins(frame, weight, bins):
    expected = per_group(frame, bool(weight), lambda *rows: calibration_error(*rows, bins))
    assert_everywhere(frame, pm.calibration_error("y", "p", weight=weight, bins=bins), expected)
    result = pm.evaluate(
        frame, "y", "p", by="g", weight=weight, bins=bins, metrics="calibration_error"
    )
    assert_same(column_by_group(result, "calibration_error"), expected)


@pytest.mark.parametrize(
    ("name", "y", "p", "options", "expected"),
    [
        ("mse", pl.Series([0], dtype=pl.Int32), pl.Series([50_000], dtype=pl.Int32), {}, 2.5e9),
        ("mean_error", pl.Series([9], dtype=pl.UInt8), pl.Series([1], dtype=pl.UInt8), {}, -8.0),
        ("r2", [0.1, 0.1, 0.1], [0.1, 0.1, 0.2], {}, None),
        ("r2", [1, 2, 100], [2, 1, None], {}, -3.0),
        ("adjusted_r2", [1, 3, 2, 5, 4], [1.4, 2.2, 3.0, 3.8, 4.6], {"n_features": 1}, 0.52),
        ("adjusted_r2", [1, 3], [1, 2], {"n_features": 1}, None),
        ("mape", [0, 1], [0, 1], {}, None),
        ("roc_auc", [1, 0, 1, 0, 0], [0.9, 0.9, 0.4, 0.4, 0.1], {}, 2 / 3),
        ("roc_auc", [1, 1], [0.2, 0.6], {}, None),
        ("average_precision", [1, 0, 0, 0], [0.3] * 4, {}, 0.25),
    ],
)
def test_known_cases(name, y, p, options, expected):
    frame = pl.DataFrame({"g": 1, "y": y, "p": p})
    assert_everywhere(frame, getattr(pm, name)("y", "p", **options), {1: expected})


@pytest.mark.large
@pytest.mark.parametrize("name", ["r2", "explained_variance"])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("offset", "tolerance"), [(1e5, 1e-9), (1e9, 1e-6)])
def test_large_offsets(name, weight, offset, tolerance):
    random = np.random.default_rng(0)
    y = offset + random.normal(size=5000)
    frame = pl.DataFrame(
        {"g": 1, "y": y, "p": y + random.normal(size=5000), "w": random.exponential(size=5000)}
    )
    expected = per_group(frame, bool(weight), REGRESSION[name])
    for context in ("eager agg", "streaming agg", "streaming select", "eager select"):
        assert_same(
            CONTEXTS[context](frame, expression(name, weight=weight)), expected, context, tolerance
        )


@pytest.mark.parametrize(
    ("name", "y", "p", "message"),
    [
        ("roc_auc", [1, 0, 1, 0], [0.8, 0.3, 0.6, NAN], r"'p' holds NaN.*fill_nan"),
        ("roc_auc", [1, 2], [0.8, 0.3], "other than 0 and 1"),
        ("log_loss", [1, 0], [1.5, 0.3], "outside 0 to 1"),
        ("brier", [1, None], [0.5, -INF], "outside 0 to 1"),
        ("calibration_error", [1, 0], [2, 0], "outside 0 to 1"),
        ("calibration_error", [1, 2], [1, 0], "other than 0 and 1"),
        ("mae", [1.0, NAN], [1.0, None], "'y' holds NaN"),
        ("r2", [1.0, 2.0], [1.0, INF], "infinite"),
        ("msle", [1.0, 2.0], [1.0, -1.0], "-1 or less"),
    ],
)
def test_bad_values(name, y, p, message):
    frame = pl.DataFrame({"g": 1, "y": y, "p": p})
    for run in CONTEXTS.values():
        with pytest.raises(pm.DataError, match=message):
            run(frame, expression(name))
    with pytest.raises(pm.DataError, match=message):
        pm.evaluate(frame.lazy(), "y", "p", by="g", metrics=[name]).select("g").collect()


def test_each_metric_uses_the_rows_that_are_complete_for_it():
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 0, None, None], "s": [None, 0.5, 0.4, 0.1]})
    result = pm.evaluate(frame, "y", "p", score="s")
    assert result.columns[-3:] == ["n_scored", "roc_auc", "average_precision"]
    assert result.select("n", "n_missing", "recall", "n_scored", "roc_auc").row(0) == (
        2,
        2,
        1,
        3,
        0.5,
    )
    alone = pm.evaluate(frame, "y", "p", score="s", metrics=["roc_auc"])
    assert alone.to_dicts() == [{"n": 2, "n_missing": 2, "n_scored": 3, "roc_auc": 0.5}]
    assert pm.evaluate(frame, "y", score="s")["roc_auc"].item() == 0.5


def test_a_bad_score_fails_whichever_columns_are_selected():
    frame = pl.LazyFrame({"g": 1, "y": [1, 0], "p": [1, 0], "s": [NAN, 0.5]})
    for by in ("g", None):
        with pytest.raises(pm.DataError, match="NaN"):
            pm.evaluate(frame, "y", "p", by=by, score="s").select("recall").collect()


@pytest.mark.parametrize("option", ["threshold", "zero_division", "positive", "bins", "n_features"])
def test_options_that_cannot_apply(option):
    with pytest.raises(pm.OptionError, match=f"{option}= cannot apply"):
        pm.evaluate(pl.DataFrame({"y": [1], "p": [1]}), "y", "p", metrics=["mse"], **{option: 1})
