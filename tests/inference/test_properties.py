"""What holds for the interval and the test of every metric."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_metrics as pm
from support.models import METRICS, interval, options_for, predictions
from support.running import assert_same
from support.tables import amount_tables, label_tables, score_tables

DESIGNS = {"plain": {}, "weights": {"weight": "w"}, "clusters": {"cluster": "c"}}
every_kind = pytest.mark.parametrize("kind", METRICS)
every_design = pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)


def results(frame, kind, **options):
    """Of one model, of two on the same rows, and of two samples."""
    options |= options_for(kind)
    return [
        pm.evaluate(frame, "y", "new", interval=0.95, **options),
        pm.compare(frame, "y", ["old", "new"], baseline="old", **options),
        pm.compare(frame, "y", "new", model=pl.col("row") % 2, baseline=0, **options),
    ]


def assert_all_equal(found, expected, without=()):
    for one, other in zip(found, expected, strict=True):
        one, other = (table.drop(*without, strict=False) for table in (one, other))
        assert_frame_equal(one, other, rel_tol=1e-7, abs_tol=1e-9, check_dtypes=False)


@every_kind
@every_design
def test_the_order_of_rows_changes_nothing(kind, design):
    frame = predictions(kind)
    expected = results(frame, kind, **design)
    assert all(table.null_count().sum_horizontal().item() == 0 for table in expected)
    assert_all_equal(
        results(frame.sample(fraction=1, shuffle=True, seed=1), kind, **design), expected
    )


@every_kind
@pytest.mark.parametrize("cluster", [None, "c"])
def test_the_scale_of_weights_changes_nothing(kind, cluster):
    frame = predictions(kind)
    found = results(frame, kind, weight=pl.col("w") * 1000, cluster=cluster)
    assert_all_equal(found, results(frame, kind, weight="w", cluster=cluster))


@every_kind
def test_equal_weights_are_no_weights(kind):
    frame = predictions(kind)
    assert_all_equal(results(frame, kind, weight=pl.lit(0.37)), results(frame, kind))


@every_kind
@every_design
def test_a_count_is_as_many_rows(kind, design):
    frame = predictions(kind).with_columns(times=pl.col("row") // 2 % 4)
    repeated = frame[np.arange(len(frame)).repeat(frame["times"])]
    assert_all_equal(
        results(frame, kind, count="times", **design), results(repeated, kind, **design)
    )


@every_kind
@every_design
def test_groups_do_not_affect_each_other(kind, design):
    parts = [predictions(kind, rows, rows).with_columns(g=rows) for rows in (12, 60, 150)]
    alone = zip(*(results(part, kind, by="g", **design) for part in parts), strict=True)
    together = results(pl.concat(parts), kind, by="g", **design)
    of_all_groups = "p_adjusted", "verdict", pl.selectors.starts_with("overall_")
    assert_all_equal(together, map(pl.concat, alone), of_all_groups)


@every_kind
def test_null_is_one_cluster(kind, monkeypatch):
    # An operating point's folds follow from the clusters' names, so renaming one draws them anew.
    monkeypatch.setitem(METRICS, kind, [name for name in METRICS[kind] if "_at_" not in name])
    frame = predictions(kind)
    found = results(frame.with_columns(pl.col("c").replace(0, None)), kind, cluster="c")
    assert_all_equal(found, results(frame, kind, cluster="c"))


@every_kind
@every_design
def test_pairs_by_id_are_pairs_by_column(kind, design):
    frame, options = predictions(kind), options_for(kind) | design | {"baseline": "old"}
    log = pl.concat(frame.with_columns(p=name, model=pl.lit(name)) for name in ("old", "new"))
    by_id = pm.compare(log, "y", "p", model="model", on="row", **options)
    assert_all_equal([by_id], [pm.compare(frame, "y", ["old", "new"], **options)])


@pytest.mark.parametrize("cluster", [None, "c"])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("kind", ["two classes", "many classes", "amounts"])
def test_a_tally_gives_what_its_rows_do(kind, weight, cluster):
    frame, options = predictions(kind).with_columns(arm=pl.col("row") % 2), options_for(kind)
    stored = options if kind == "amounts" else {}
    tally = pl.concat(
        pm.tally(part, "y", "new", by=["arm", "c"], weight=weight, **stored)
        for part in frame.iter_slices(80)
    )

    def figures(*source, **more):
        more |= options | {"cluster": cluster, "interval": 0.95}
        return [pm.evaluate(*source, **more), pm.compare(*source, model="arm", baseline=0, **more)]

    assert_all_equal(figures(tally), figures(frame, "y", "new", weight=weight))


@every_kind
@every_design
def test_the_interval_at_the_p_values_level_ends_at_zero(kind, design):
    """Except with the exact tests of proportions and F1, whose intervals are score intervals."""
    frame = predictions(kind)
    for arguments in (
        {"predicted": ["old", "new"], "baseline": "old"},
        {"predicted": "new", "model": pl.col("row") % 2, "baseline": 0},
    ):
        options = options_for(kind) | design | arguments
        for metric, p in pm.compare(frame, "y", **options).select("metric", "p_value").rows():
            is_exact = metric in ("accuracy", "recall", "precision", "f1", "top_2_accuracy")
            if p == 1 or (is_exact and "cluster" not in design):
                continue
            result = pm.compare(frame, "y", **options | {"interval": 1 - p}).filter(metric=metric)
            nearest = min(result.select("ci_low", "ci_high").row(0), key=abs)
            assert nearest == pytest.approx(0, abs=1e-7), metric


@every_kind
@every_design
def test_swapping_the_models_mirrors_the_result(kind, design):
    frame, options = predictions(kind), options_for(kind) | design
    for predicted, model, sides in (
        (["old", "new"], None, ("old", "new")),
        ("new", pl.col("row") % 2, (0, 1)),
    ):
        one, other = (
            pm.compare(frame, "y", predicted, model=model, baseline=b, **options) for b in sides
        )
        mirrored = other.select(-pl.col("ci_high"), -pl.col("ci_low"), "p_value")
        assert_same(
            one.select("ci_low", "ci_high", "p_value").rows(), mirrored.rows(), tolerance=1e-7
        )


@every_kind
@every_design
def test_a_model_does_not_differ_from_itself(kind, design):
    result = results(predictions(kind).with_columns(old="new"), kind, **design)[1]
    for row in result.iter_rows(named=True):
        assert (row["difference"], row["p_value"]) == (0, 1), row["metric"]
        assert row["ci_low"] <= 0 <= row["ci_high"], row["metric"]


@pytest.mark.parametrize(
    ("tables", "kind"),
    [
        (label_tables(2), "two classes"),
        (label_tables(3), "many classes"),
        (score_tables(), "scores"),
        (amount_tables(), "amounts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@given(st.data(), st.sampled_from([None, "w"]))
def test_bounds_of_tiny_samples_hold_the_value_or_are_null(tables, kind, choices, weight):
    options = options_for(kind) | {"by": "g", "weight": weight, "interval": 0.95}
    for row in pm.evaluate(choices.draw(tables), "y", "p", **options).to_dicts():
        for name in METRICS[kind]:
            low, value, high = (row[name + end] for end in ("_low", "", "_high"))
            if value is None or low is None:
                assert low is high is None, name
            else:
                assert low - 1e-12 <= value <= high + 1e-12, name
                assert low < high, name


@every_design
def test_each_class_gets_the_interval_of_its_two_class_problem(design):
    frame = predictions("many classes")
    for row in pm.per_class(frame, "y", "new", interval=0.95, **design).to_dicts():
        flags = frame.with_columns(pl.col("y", "new") == row["label"])
        for name in ("precision", "recall", "specificity", "f1"):
            found = [row[name + end] for end in ("", "_low", "_high")]
            # For speed, the clusters that have only true negatives of a class count as alike.
            tolerance = 1e-4 if name == "specificity" and "cluster" in design else 1e-9
            assert_same(found, interval(flags, name, **design), name, tolerance)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.String])
def test_the_dtype_of_two_labels_changes_nothing(dtype):
    frame = predictions("two classes", 25)
    for name in ("mcc", "kappa", "balanced_accuracy", "f1_macro"):
        found = interval(frame.cast({"y": dtype, "new": dtype}), name)
        assert_same(found, interval(frame, name), name, 1e-7)


@pytest.mark.parametrize("name", ["ks", "calibration_error"])
def test_a_biased_metric_has_no_interval(name):
    with pytest.raises(pm.OptionError, match=f"{name} has no interval"):
        interval(predictions("scores"), name)


def test_default_metrics_never_raise():
    frame = pl.DataFrame({"y": [1, 0], "p": [1, 0], "s": [0.8, 0.1]})
    result = pm.evaluate(frame, "y", "p", score="s", interval=0.95)
    assert result.columns[6:9] == ["accuracy", "accuracy_low", "accuracy_high"]
    assert result.columns[-6:-2] == ["roc_auc", "roc_auc_low", "roc_auc_high", "average_precision"]
    assert "mcc_low" in pm.evaluate(frame, "y", "p", average="worst", interval=0.95)
    assert "accuracy_low" in pm.evaluate(frame, pl.list("y"), pl.list("p"), interval=0.95)
    with pytest.raises(pm.OptionError, match="between 0 and 1"):
        pm.evaluate(frame, "y", "p", interval=95)
