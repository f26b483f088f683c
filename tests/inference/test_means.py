"""Mean losses and means over units: Hall's interval, the paired t-test and MOVER."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_metrics as pm
from support import textbook
from support.models import arrays, interval, paired, predictions, unpaired
from support.running import assert_same

LOSSES = {
    "mae": ("amounts", lambda y, p: abs(p - y)),
    "mse": ("amounts", lambda y, p: (p - y) ** 2),
    "mean_error": ("amounts", lambda y, p: p - y),
    "mape": ("amounts", lambda y, p: abs(p / y - 1)),
    "brier": ("scores", lambda y, p: (p - y) ** 2),
    "log_loss": ("scores", lambda y, p: -np.log(np.where(y, p, 1 - p))),
}


def t_test(new, old):
    test = stats.ttest_rel(new, old)
    return [*test.confidence_interval(), test.pvalue]


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize("metric", LOSSES)
def test_a_mean_loss_gets_halls_interval_and_the_paired_t_test(metric, rows):
    kind, loss = LOSSES[metric]
    frame = predictions(kind, rows)
    y, old, new = arrays(frame, "y", "old", "new")
    assert_same(interval(frame, metric)[1:], textbook.hall(loss(y, new)))
    assert_same(paired(frame, metric), t_test(loss(y, new), loss(y, old)))


@pytest.mark.parametrize("errors", [[1, 2], [1, 2, 3], [1, 2, 3, 4, 5], range(8)])
def test_without_skew_halls_interval_is_students(errors):
    found = interval(pl.DataFrame({"y": 0, "new": errors}), "mean_error")
    assert_same(found[1:], stats.ttest_1samp(errors, 0).confidence_interval())


def test_a_root_is_judged_as_its_mean_is():
    frame = predictions("amounts")
    assert_same(interval(frame, "rmse"), [x**0.5 for x in interval(frame, "mse")])
    assert_same(paired(frame, "rmse")[2], paired(frame, "mse")[2])


def test_two_samples_get_mover_from_halls_intervals():
    old, new = predictions("amounts", 900), predictions("amounts", 300, seed=1)
    expected = textbook.mover(interval(new, "mae"), interval(old, "mae"))
    # The degrees of freedom are Satterthwaite's, and not each side's own.
    assert unpaired(old, new, "mae")[:2] == pytest.approx(expected, abs=5e-4)


def test_two_samples_without_skew_get_welchs_test():
    old, new = np.arange(12.0), 3 * np.arange(7.0)
    test = stats.ttest_ind(new, old, equal_var=False)
    frames = (pl.DataFrame({"y": 0.0, "new": errors}) for errors in (old, new))
    assert_same(unpaired(*frames, "mean_error"), [*test.confidence_interval(), test.pvalue])


@pytest.mark.parametrize(("kind", "metric"), [("two classes", "accuracy"), ("scores", "ndcg")])
def test_units_are_a_sample_of_values(kind, metric):
    frame = predictions(kind, 400).with_columns(unit=pl.col("row") // 10)
    old, new = (
        pm.evaluate(frame, "y", model, by="unit", metrics=[metric])[metric].fill_null(0).to_numpy()
        for model in ("old", "new")
    )
    assert_same(interval(frame, metric, per="unit")[1:], textbook.hall(new))
    assert_same(paired(frame, metric, per="unit"), t_test(new, old))


def test_ten_similar_folds_give_a_narrow_interval(data):
    folds = pl.read_csv(data / "hpc_cv.csv").rename({"obs": "y"})
    found = interval(folds, "accuracy", "pred", per="Resample")
    assert found[1:] == pytest.approx([0.69, 0.73], abs=0.005)


def test_units_that_all_lose_the_same_get_the_sign_test():
    frame = pl.DataFrame({"row": range(1200), "y": 1, "old": 1})
    frame = frame.with_columns(new=(pl.col("row") % 100 >= 2).cast(int), unit=pl.col("row") // 100)
    _, high, p = paired(frame, "accuracy", per="unit")
    assert high < 0
    assert_same(p, stats.binomtest(0, 12).pvalue)


def test_equal_losses_without_a_range_have_no_interval():
    assert interval(pl.DataFrame({"y": 0.0, "new": [2.0] * 9}), "mae") == [2, None, None]
