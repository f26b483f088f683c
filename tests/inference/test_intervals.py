"""Confidence intervals from `evaluate` and `per_class`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint

import polars_metrics as pm
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._metrics.catalogue import METRICS
from polars_metrics._metrics.names import resolve
from support.delong import delong
from support.running import assert_same
from support.tables import amount_tables, label_tables, score_tables

NAMED = {"fbeta": "fbeta_2", "pinball": "pinball_0.9", "tweedie_deviance": "tweedie_deviance_0"}
WITH_INTERVAL = [metric for metric in METRICS.values() if metric.interval]
TWO = [NAMED.get(m.name, m.name) for m in WITH_INTERVAL if isinstance(m, LabelMetric)]
MANY = ["accuracy", "balanced_accuracy", "mcc", "kappa", "f1_macro", "recall_weighted", "npv_micro"]
FAMILIES = {
    "two classes": (label_tables(2), TWO + MANY[4:]),
    "many classes": (label_tables(4), MANY),
    "scores": (score_tables(), ["roc_auc", "gini", "average_precision", "log_loss", "brier"]),
    "amounts": (
        amount_tables(),
        [
            NAMED.get(m.name, m.name)
            for m in WITH_INTERVAL
            if m.scale.is_of_amounts and not m.name.endswith(("n_deviance", "a_deviance"))
        ],
    ),
}
WEIGHT = st.sampled_from([None, "w"])


def bounded(frame, names, **options):
    return pm.evaluate(frame, "y", "p", by="g", metrics=names, **{"interval": 0.95, **options})


def modified_wilson(hits, rows, level):
    """Brown, Cai and DasGupta's: Wilson's, but a Poisson bound where the count is small."""

    def low(count):
        wilson = proportion_confint(count, rows, 1 - level, "wilson")[0]
        is_few = 0 < count <= (2 if rows <= 50 else 3)
        return min(wilson, stats.gamma.ppf(1 - level, count) / rows) if is_few else wilson

    return low(hits), 1 - low(rows - hits)


@given(label_tables(2), st.sampled_from([0.8, 0.95, 0.999]))
def test_proportions_get_wilsons_interval(frame, level):
    names = ["accuracy", "precision", "recall", "fpr", "npv", "jaccard", "prevalence"]
    frame = frame.filter(pl.col("p").is_not_null())
    for row in bounded(frame, ["tp", "fp", "fn", "tn", *names], interval=level).to_dicts():
        tp, fp, fn, tn = (row[cell] for cell in ("tp", "fp", "fn", "tn"))
        shares = [
            (tp + tn, fp + fn),
            (tp, fp),
            (tp, fn),
            (fp, tn),
            (tn, fn),
            (tp, fp + fn),
            (tp + fn, fp + tn),
        ]
        for name, (hits, misses) in zip(names, shares, strict=True):
            rows = hits + misses
            expected = modified_wilson(hits, rows, level) if rows else (None, None)
            assert_same((row[f"{name}_low"], row[f"{name}_high"]), expected, name)


@pytest.mark.parametrize("rows", [10, 51, 200, 5000])
def test_the_exact_coverage_of_a_proportion_is_at_least_92_percent(rows):
    hits = np.arange(rows + 1)
    cells = [
        pl.DataFrame({"g": hits, "predicted": p, "count": n})
        for p, n in ((1, hits), (0, rows - hits))
    ]
    stored = pl.concat(cells).with_columns(truth=1)
    result = pm.evaluate(stored, by="g", metrics=["recall"], interval=0.95)
    low, high = result["recall_low"].to_numpy(), result["recall_high"].to_numpy()
    for true in (0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999):
        assert stats.binom.pmf(hits, rows, true)[(low <= true) & (true <= high)].sum() >= 0.92


def test_an_interval_allows_for_positives_that_were_not_seen():
    scores = np.random.default_rng(0).uniform(0.0005, 0.0015, 1000)
    row = bounded(pl.DataFrame({"g": 1, "y": 0, "p": scores}), ["brier", "log_loss"])
    assert 0.001 < row["brier_high"].item() < 0.005
    assert 0.001 * -np.log(0.001) < row["log_loss_high"].item() < 0.03


@pytest.mark.parametrize("errors", [[1, 2], [1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4, 5], range(8)])
def test_students_t_on_a_few_rows(errors):
    result = bounded(pl.DataFrame({"g": 1, "y": 0, "p": errors}), ["mean_error"])
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    assert_same(result.row(0)[4:], expected, tolerance=1e-4)


def test_a_mean_loss_gets_halls_interval():
    loss = np.random.default_rng(0).exponential(size=300)
    a, t = stats.skew(loss) / np.sqrt(300), stats.t.ppf(0.975, 299)
    ends = (3 / a * (np.cbrt(1 + a * (q - a / 6)) - 1) for q in (t, -t))
    expected = [loss.mean() - stats.sem(loss) * end for end in ends]
    assert_same(bounded(pl.DataFrame({"g": 1, "y": 0, "p": loss}), ["mae"]).row(0)[4:], expected)


def test_listed_classes_that_were_not_seen_could_be_right():
    frame = pl.DataFrame({"g": 1, "y": [0, 1] * 500, "p": [0, 1] * 500})
    assert bounded(frame, ["f1_macro"], labels=range(4)).row(0)[3:] == pytest.approx(
        (0.5, 0.5, 1), abs=0.01
    )


def test_intervals_count_the_rows_that_the_value_does():
    frame = pl.DataFrame({"g": 1, "y": [1] + [None] * 39, "p": [1] * 10 + [0] * 30})
    assert_same(bounded(frame, ["selection_rate"]).row(0)[4:], modified_wilson(10, 40, 0.95))
    gaps = pl.DataFrame({"g": 1, "y": list("abc") * 30, "p": [*"abc" * 20, *[None] * 30]})
    names = ["accuracy", "mcc", "kappa", "balanced_accuracy"]
    filled = bounded(gaps.fill_null("no answer"), names).to_dicts()
    assert_same(bounded(gaps, names, unanswered="wrong").to_dicts(), filled, tolerance=1e-7)


def test_three_of_three():
    frame = pl.DataFrame({"g": 1, "y": [1, 1, 1], "p": [1, 1, 1]})
    assert bounded(frame, ["recall"]).row(0)[3:] == (1, pytest.approx(0.4385, abs=1e-4), 1)


@pytest.mark.parametrize("family", FAMILIES)
@given(st.data(), WEIGHT)
def test_bounds_hold_the_value_stay_in_range_and_have_width(family, choices, weight):
    tables, names = FAMILIES[family]
    for row in bounded(choices.draw(tables), names, weight=weight).to_dicts():
        for name in names:
            low, value, high = (row[name + end] for end in ("_low", "", "_high"))
            if value is None:
                assert low is high is None, name
            else:
                least, most = resolve(name).range
                assert least <= low <= value + 1e-12, name
                assert value - 1e-12 <= high <= most, name
                assert low < high, name


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@given(st.data())
def test_the_scale_of_weights_changes_nothing(family, choices):
    tables, names = FAMILIES[family]
    frame = choices.draw(tables)
    expected = bounded(frame, names, weight="w").to_dicts()
    assert_same(
        bounded(frame.reverse(), names, weight=pl.col("w") * 100).to_dicts(),
        expected,
        tolerance=1e-7,
    )
    assert_same(
        bounded(frame, names, weight=pl.lit(0.37)).to_dicts(),
        bounded(frame, names).to_dicts(),
        tolerance=1e-7,
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["two classes", "many classes"])
@given(st.data(), WEIGHT)
def test_intervals_from_a_stored_tally(family, choices, weight):
    tables, names = FAMILIES[family]
    frame = choices.draw(tables)
    stored = pl.concat(
        pm.tally(part, "y", "p", by="g", weight=weight) for part in frame.iter_slices(5)
    )
    result = pm.evaluate(stored.lazy(), by="g", metrics=names, interval=0.95).collect()
    assert_same(result.to_dicts(), bounded(frame, names, weight=weight).to_dicts(), tolerance=1e-7)


@given(label_tables(3), WEIGHT, st.booleans())
def test_each_class_gets_the_interval_of_its_two_class_problem(frame, weight, as_lists):
    frame = frame.drop_nulls(["y", "p"])
    rows = frame.with_columns(y=pl.list("y"), p=pl.list("p")) if as_lists else frame
    for row in pm.per_class(rows, "y", "p", weight=weight, interval=0.9).to_dicts():
        names = ["precision", "recall", "specificity", "f1"]
        flags = pl.col("y") == row["label"], pl.col("p") == row["label"]
        alone = pm.evaluate(frame, *flags, metrics=names, weight=weight, interval=0.9).drop(
            "n", "n_missing"
        )
        assert_same(
            {name: row[name] for name in alone.columns}, alone.row(0, named=True), tolerance=1e-7
        )


def test_the_dtype_of_two_labels_changes_nothing():
    frame = pl.DataFrame({"g": 1, "y": [0] * 30 + [1] * 9, "p": [0] * 25 + [1] * 12 + [0] * 2})
    names = ["mcc", "kappa", "balanced_accuracy", "f1_macro"]
    expected = bounded(frame, names).to_dicts()
    for dtype in (pl.Boolean, pl.String):
        assert_same(
            bounded(frame.cast({"y": dtype, "p": dtype}), names).to_dicts(),
            expected,
            tolerance=1e-7,
        )


@pytest.mark.large
def test_delta_intervals_beside_the_bootstrap():
    random = np.random.default_rng(0)
    y = random.choice(3, 20_000, p=[0.6, 0.3, 0.1])
    frame = pl.DataFrame(
        {
            "g": 1,
            "y": y,
            "p": np.where(random.random(len(y)) < 0.6, y, random.integers(0, 3, len(y))),
        }
    )
    cells = pm.tally(frame, "y", "p")
    draws = random.multinomial(len(y), cells["count"] / len(y), 4000)
    resampled = pl.concat(cells.with_columns(count=draw, g=n) for n, draw in enumerate(draws))
    spread, row = (
        pm.evaluate(resampled, by="g", metrics=MANY),
        bounded(frame, MANY).row(0, named=True),
    )
    for name in MANY:
        width = row[f"{name}_high"] - row[f"{name}_low"]
        assert width == pytest.approx(2 * 1.96 * spread[name].std(), rel=0.04), name


@pytest.mark.parametrize("seed", range(4))
def test_auc_beside_delong_on_every_pair(seed):
    random = np.random.default_rng(seed)
    y = random.random(3000) < 0.3
    s = np.round(special.expit(y + random.normal(size=3000)), 1).clip(0, 0.9)
    auc, parts = delong(y, s)
    frame = pl.DataFrame({"g": 1, "y": y, "p": s})
    value, low, high = bounded(frame, ["roc_auc"]).row(0)[3:]
    # Skew moves both bounds the same way, and leaves the width that of DeLong's variance.
    assert (value, high - low) == pytest.approx((auc, 2 * 1.96 * np.sqrt(sum(parts))), rel=0.01)
    assert value - low > high - value
    *binned, slack = bounded(frame, ["roc_auc"], bins=100).row(0)[3:]
    assert_same(binned, [auc, low - slack, high + slack])


def test_a_mean_error_gets_students_interval():
    error = np.random.default_rng(0).normal(size=40)
    expected = stats.ttest_1samp(error, 0).confidence_interval()
    result = bounded(pl.DataFrame({"g": 1, "y": 0.0, "p": error}), ["mean_error"])
    assert_same(result.row(0)[4:], expected, tolerance=1e-2)


def test_large_weights_on_errors_widen_an_interval():
    # Negatives were kept at 1 in 100. Ten of them decide the precision, not 9,010 rows.
    frame = pl.DataFrame({"g": 1, "y": [1] * 9000 + [0] * 10, "p": 1, "w": [1] * 9000 + [100] * 10})
    _, low, high = bounded(frame, ["precision"], weight="w").row(0)[3:]
    assert (low, high) == pytest.approx((0.9 * 10 / 10.84, 0.9 * 10 / 9.54), abs=0.01)


@pytest.mark.parametrize("name", ["f1_worst", "kappa_linear", "ks", "r2", "diagnostic_odds_ratio"])
def test_a_metric_without_a_method_is_an_error(name):
    with pytest.raises(pm.OptionError, match=f"{name} has no interval"):
        bounded(pl.DataFrame({"g": 1, "y": [1], "p": [1]}), ["recall", name])


def test_default_metrics_never_raise():
    frame = pl.DataFrame({"y": [1, 0], "p": [1, 0], "s": [0.8, 0.1]})
    result = pm.evaluate(frame, "y", "p", score="s", interval=0.95)
    assert result.columns[6:9] == ["accuracy", "accuracy_low", "accuracy_high"]
    assert result.columns[-6:-2] == ["roc_auc", "roc_auc_low", "roc_auc_high", "average_precision"]
    assert "mcc_low" in pm.evaluate(frame, "y", "p", average="worst", interval=0.95)
    assert "accuracy_low" in pm.evaluate(frame, pl.list("y"), pl.list("p"), interval=0.95)
    with pytest.raises(pm.OptionError, match="between 0 and 1"):
        pm.evaluate(frame, "y", "p", interval=95)


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "mcc"])
def test_one_hit_against_one_miss_is_no_evidence(metric):
    cells = {"truth": [1, 1, 0, 0], "predicted": [1, 0, 1, 0]}
    arms = {"old": [0, 1, 6, 373], "new": [1, 0, 0, 19]}
    stored = pl.concat(pl.DataFrame(cells | {"m": m, "count": n}) for m, n in arms.items())
    row = pm.compare(stored, model="m", baseline="old", metrics=[metric]).row(0, named=True)
    assert row["ci_low"] < 0 < row["difference"]
    assert row["p_value"] > 0.05


def test_a_class_without_weight_is_in_the_interval_as_in_the_average():
    rows = pl.DataFrame({"y": 0, "p": [0, 0, 1], "w": [1.0, 1.0, 0.0]})
    result = pm.evaluate(rows, "y", "p", weight="w", metrics=["npv_micro"], interval=0.95)
    assert result["npv_micro"].item() == 1
    assert result["npv_micro_low"].item() < 0.5
