"""Curves, the best threshold, and binned scores."""

import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

import polars_metrics as pm
from support.running import CONTEXTS, assert_same, by_group, column_by_group
from support.tables import score_tables

WEIGHT = st.sampled_from([None, "w"])
WHOLE_WEIGHTS = st.sampled_from([0, 1, 2, 5, None])
TABLES = st.one_of(
    score_tables(weights=WHOLE_WEIGHTS),
    score_tables(dtype=pl.Float32, weights=WHOLE_WEIGHTS),
)
POINT = ["tp", "fp", "fn", "tn", "precision", "recall"]


def at_threshold(part, threshold, weight):
    return part.select(pm.binary_report("y", "p", threshold=threshold, weight=weight)).item()


def held_scores(part, weight):
    rows = part.drop_nulls(["y", "p"])
    return sorted(set((rows.filter(pl.col("w") > 0) if weight else rows)["p"]), reverse=True)


@given(TABLES, WEIGHT, st.sampled_from([None, 4, 10, 49]))
def test_each_point_of_a_curve_is_that_threshold(frame, weight, bins):
    curve = pm.curve(frame, "y", "p", by="g", weight=weight, bins=bins)
    assert curve.columns == ["g", "threshold", *POINT, "fpr"]
    for (g,), part in frame.group_by("g"):
        points = curve.filter(pl.col("g").eq_missing(g)).drop("g").to_dicts()
        if bins is None:
            assert [point["threshold"] for point in points] == held_scores(part, weight)
        assert bool(points) == bool(held_scores(part, weight))
        for point in points:
            report = at_threshold(part, point.pop("threshold"), weight)
            assert_same(point, {name: report[name] for name in point})


def f1(r):
    return (
        Fraction(int(2 * r["tp"]), int(2 * r["tp"] + r["fp"] + r["fn"]))
        if r["f1"] is not None
        else None
    )


CRITERIA = [
    ({"min_precision": 0.6}, lambda r: r["recall"] if (r["precision"] or 0) >= 0.6 else None),
    ({"min_recall": 0.5}, lambda r: r["precision"] if (r["recall"] or 0) >= 0.5 else None),
    (
        {"max_fpr": 0.25},
        lambda r: r["recall"] if r["fpr"] is not None and r["fpr"] <= 0.25 else None,
    ),
    ({"fp_cost": 3, "fn_cost": 1}, lambda r: -3 * r["fp"] - r["fn"]),
    ({"maximize": "f1"}, f1),
]


@pytest.mark.parametrize(("criterion", "objective"), CRITERIA)
@given(
    TABLES | score_tables(st.integers(-3, 3), pl.Int8, weights=WHOLE_WEIGHTS),
    WEIGHT,
    st.sampled_from(list(CONTEXTS)),
)
def test_best_threshold_beside_trying_them_all(criterion, objective, frame, weight, context):
    found = CONTEXTS[context](frame, pm.best_threshold("y", "p", weight=weight, **criterion))
    for (g,), part in frame.group_by("g"):
        candidates = held_scores(part, weight)
        if candidates and set(criterion) & {"fp_cost", "maximize"}:
            candidates.append(math.inf)
        values = [objective(at_threshold(part, t, weight)) for t in candidates]
        best = max((value for value in values if value is not None), default=None)
        if best is None:
            assert found[g] is None
            continue
        report = at_threshold(part, found[g]["threshold"], weight)
        assert {name: report[name] for name in POINT} == {name: found[g][name] for name in POINT}
        assert objective(report) == best


def test_ties_go_to_the_better_other_side():
    frame = pl.DataFrame({"y": [1, 1, 0, 0], "p": [0.9, 0.8, 0.5, 0.1]})
    for criterion in ({"min_recall": 0.5}, {"min_precision": 0.5}, {"max_fpr": 1}):
        assert frame.select(pm.best_threshold("y", "p", **criterion)).item()["threshold"] == 0.8


@pytest.mark.parametrize(
    "criterion",
    [
        {},
        {"fp_cost": 1},
        {"min_recall": 0.5, "max_fpr": 0.1},
        {"min_recall": 90},
        {"maximize": "fpr"},
        {"maximize": "roc_auc"},
    ],
)
def test_bad_criteria(criterion):
    with pytest.raises(pm.OptionError):
        pm.best_threshold("y", "p", **criterion)


@given(score_tables(), st.sampled_from([1, 5, 10]))
def test_calibration_beside_scikit_learn(frame, bins):
    rows = frame.drop_nulls(["y", "p"])
    result = pm.calibration(frame, "y", "p", bins=bins)
    assert result["n"].sum() == len(rows)
    if len(rows):
        rate, mean = calibration_curve(
            rows["y"], rows["p"], n_bins=bins, pos_label=1, strategy="uniform"
        )
        assert_same(
            result.select("positive_rate", "mean_score").rows(), list(zip(rate, mean, strict=True))
        )
        assert_same((result["bin_high"] - result["bin_low"]).to_list(), [1 / bins] * len(result))


@settings(max_examples=60)
@given(score_tables(), WEIGHT, st.sampled_from([1, 2, 3, 10, 1024]))
def test_the_binned_bound_always_holds(frame, weight, bins):
    exact = by_group(frame, pm.roc_auc("y", "p", weight=weight))
    result = pm.evaluate(frame, "y", "p", by="g", weight=weight, bins=bins)
    bounds = column_by_group(result, "roc_auc_max_error")
    for g, value in column_by_group(result, "roc_auc").items():
        assert (value is None) == (exact[g] is None) == (bounds[g] is None)
        assert value is None or abs(value - exact[g]) <= bounds[g] + 1e-12


@given(score_tables(), WEIGHT, st.sampled_from(["alone", "threshold", "beside"]), st.booleans())
def test_binned_tallies_merge(frame, weight, form, text):
    frame = frame.with_columns(flag=(pl.col("w") > 1).cast(int))
    options = {"by": "g", "bins": 10, "weight": weight}
    if text:
        frame, options["positive"] = frame.cast({"y": str, "flag": str}), "1"
    options |= {"threshold": {"threshold": 0.45}, "beside": {"score": "p"}}.get(form, {})
    predicted = "flag" if form == "beside" else "p"
    merged = pl.concat(pm.tally(part, "y", predicted, **options) for part in frame.iter_slices(7))
    whole = pm.evaluate(frame, "y", predicted, **options)
    assert "roc_auc" in whole
    assert_same(
        pm.evaluate(pm.tally(merged, by="g"), by="g").select(whole.columns).to_dicts(),
        whole.to_dicts(),
    )
    direct = pm.curve(
        frame, "y", "p", **{k: v for k, v in options.items() if k not in ("threshold", "score")}
    )
    assert_same(pm.curve(merged, by="g").to_dicts(), direct.to_dicts())


def test_scores_on_an_edge_are_in_the_bin_that_starts_there():
    for bins in (10, 49, 100, 1000):
        edges = np.arange(bins) / bins
        stored = pm.tally(pl.DataFrame({"y": 1, "p": edges}), "y", "p", bins=bins)
        assert stored["score"].to_list() == list(edges)


def test_tallies_with_different_bins_do_not_merge():
    frame = pl.DataFrame({"g": [1, 2], "y": [1, 0], "p": [0.9, 0.2]})
    coarse, fine = (pm.tally(frame, "y", "p", threshold=0.5, bins=bins) for bins in (2, 4))
    plain = pm.tally(frame, "y", "p", threshold=0.5)
    for parts in ([coarse, fine], [coarse, plain]):
        for verb in (pm.evaluate, pm.curve, pm.tally):
            with pytest.raises(pm.DataError, match="different bins="):
                verb(pl.concat(parts, how="diagonal"))
    with pytest.raises(pm.OptionError, match="It holds pairs of labels"):
        pm.evaluate(coarse.drop("bins"), metrics=["roc_auc"])
    with pytest.raises(pm.DataError, match="lower edge"):
        pm.evaluate(coarse.with_columns(pl.col("score") + 0.1))
    with pytest.raises(pm.OptionError, match="cannot give log_loss"):
        pm.evaluate(coarse, metrics=["log_loss"])


@pytest.mark.parametrize("verb", [pm.evaluate, pm.curve, pm.tally, pm.calibration])
@pytest.mark.parametrize(
    ("y", "p", "options", "message"),
    [
        ([1, 0], [0.5, 1.5], {}, "outside 0 to 1"),
        ([1, None], [0.5, float("nan")], {}, "NaN"),
        ([1, 2], [0.5, 0.1], {}, "other than 0 and 1"),
        (["b", "c"], [0.9, 0.1], {"positive": "a"}, "two different labels"),
    ],
)
def test_binned_input_is_checked(verb, y, p, options, message):
    query = verb(pl.LazyFrame({"g": 1, "y": y, "p": p}), "y", "p", by="g", bins=4, **options)
    with pytest.raises(pm.DataError, match=message):
        query.select("g").collect()


def test_a_metric_can_be_a_verbs_threshold():
    frame = pl.DataFrame({"g": list("aabb"), "y": [0, 1, 0, 1], "p": [0.1, 0.2, 0.8, 0.9]})
    best = pm.best_threshold("y", "p", maximize="f1").struct.field("threshold")
    assert pm.evaluate(frame, "y", "p", by="g", threshold=best)["f1"].to_list() == [1, 1]
