"""Proportions and F1: Wilson, Newcombe, Fisher, McNemar and Tango."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import polars_metrics as pm
from support import textbook
from support.models import arrays, from_counts, interval, paired, predictions, unpaired
from support.running import assert_same

TABLE = {"tp": 41, "fp": 12, "fn": 9, "tn": 138}
HITS_AND_ROWS = {
    "accuracy": (179, 200),
    "precision": (41, 53),
    "recall": (41, 50),
    "specificity": (138, 150),
    "npv": (138, 147),
    "fpr": (12, 150),
    "jaccard": (41, 62),
    "prevalence": (50, 200),
    "selection_rate": (53, 200),
}


def recall_of(hits, rows):
    return from_counts(tp=hits, fn=rows - hits)


def pairs(gains, losses, rows):
    counts = [gains, losses, rows - gains - losses]
    old, new = np.repeat([0, 1, 1], counts), np.repeat([1, 0, 1], counts)
    return pl.DataFrame({"y": 1, "old": old, "new": new})


def test_newcombes_example_of_wilsons_interval():
    found = interval(recall_of(81, 263), "recall", "p")
    assert found[1:] == pytest.approx([0.25528852, 0.36620958], abs=5e-9)


def test_newcombes_example_of_two_samples():
    found = unpaired(recall_of(48, 80), recall_of(56, 70), "recall", "p")
    assert found[:2] == pytest.approx([0.05243147, 0.33387265], abs=5e-9)


def test_fagerlands_example_of_21_pairs():
    low, high, p = paired(pairs(7, 1, 21), "recall")
    assert p == pytest.approx(0.0390625, abs=1e-12)
    assert [low, high] == pytest.approx([0.0260, 0.5172], abs=5e-5)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
@pytest.mark.parametrize("metric", HITS_AND_ROWS)
def test_a_proportion_gets_wilsons_interval(metric, level):
    expected = proportion_confint(*HITS_AND_ROWS[metric], 1 - level, "wilson")
    assert_same(interval(from_counts(**TABLE), metric, "p", interval=level)[1:], expected)


@pytest.mark.parametrize(("hits", "rows"), [(0, 10), (3, 3), (500, 500)])
def test_wilsons_interval_at_the_ends(hits, rows):
    expected = proportion_confint(hits, rows, method="wilson")
    assert_same(interval(recall_of(hits, rows), "recall", "p")[1:], expected)


@pytest.mark.parametrize("hits", [1, 2, 3])
def test_up_to_three_events_get_the_poisson_bound_of_brown_cai_and_dasgupta(hits):
    expected = (
        stats.chi2.ppf(0.05, 2 * hits) / 400,
        proportion_confint(hits, 200, 0.05, "wilson")[1],
    )
    assert_same(interval(recall_of(hits, 200), "recall", "p")[1:], expected)


@pytest.mark.parametrize("rows", [10, 51, 200, 5000])
def test_the_exact_coverage_of_a_proportion_is_at_least_92_percent(rows):
    hits = np.arange(rows + 1)
    cells = {"g": np.tile(hits, 2), "predicted": np.repeat([1, 0], rows + 1), "truth": 1}
    tally = pl.DataFrame(cells | {"count": np.r_[hits, rows - hits]})
    result = pm.evaluate(tally, by="g", metrics=["recall"], interval=0.95)
    low, high = arrays(result, "recall_low", "recall_high")
    for true in (0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999):
        assert stats.binom.pmf(hits, rows, true)[(low <= true) & (true <= high)].sum() >= 0.92


def test_f1_gets_wilsons_interval_of_the_jaccard_index():
    expected = [2 * j / (1 + j) for j in proportion_confint(41, 62, method="wilson")]
    assert_same(interval(from_counts(**TABLE), "f1", "p")[1:], expected)


def test_weights_give_the_linearized_effective_size():
    frame = predictions("two classes", 400).with_columns(w=pl.when("y").then("w").otherwise(50))
    y, w = arrays(frame.filter("new"), "y", "w")
    share = np.average(y, weights=w)
    variance = ((w * (y - share)) ** 2).sum() / w.sum() ** 2
    expected = [share, *textbook.korn_graubard(share, variance)]
    assert_same(interval(frame, "precision", weight="w"), expected)


def test_weights_that_leave_few_effective_rows_get_the_jackknifes_size():
    is_hit, w = np.arange(20) < 3, np.where(np.arange(20) < 3, 10.0, 1.0)
    share, variance = textbook.jackknife(
        lambda kept: np.average(is_hit[kept], weights=w[kept]), np.arange(20)
    )
    frame = pl.DataFrame({"y": True, "new": is_hit, "w": w})
    # Equal weights must give Wilson's own interval, whose variance divides by n.
    expected = [share, *textbook.korn_graubard(share, variance * 19 / 20)]
    assert interval(frame, "recall", weight="w") == pytest.approx(expected, rel=0.005)
    linearized = ((w * (is_hit - share)) ** 2).sum() / w.sum() ** 2
    assert variance > 1.4 * linearized


@pytest.mark.parametrize(
    "counts", [(0, 6, 8), (3, 9, 40), (5, 5, 30), (0, 0, 50), (260, 200, 9000)]
)
def test_paired_proportions_get_mid_p_mcnemar_and_tango(counts):
    gains, losses, _ = counts
    p = textbook.mid_p(stats.binom(gains + losses, 0.5), gains)
    low, high = textbook.tango(*counts) if gains + losses else np.array([-1, 1]) * 0.0713475991
    for metric in ("recall", "accuracy"):
        assert_same(paired(pairs(*counts), metric), [low, high, p])


@pytest.mark.parametrize(
    ("old", "new"), [((48, 80), (56, 70)), ((1960, 2000), (190, 200)), ((30, 30), (0, 5))]
)
def test_two_proportions_get_mid_p_fisher_and_newcombe(old, new):
    bounds = confint_proportions_2indep(*new, *old, method="newcomb")
    p = textbook.mid_p(stats.hypergeom(old[1] + new[1], old[0] + new[0], new[1]), new[0])
    assert_same(unpaired(recall_of(*old), recall_of(*new), "recall", "p"), [*bounds, p])


def test_f1_of_two_samples_gets_mid_p_fisher_on_the_jaccard_index():
    old, new = from_counts(**TABLE), from_counts(tp=20, fp=14, fn=11, tn=60)
    bounds = textbook.mover(interval(new, "f1", "p"), interval(old, "f1", "p"))
    p = textbook.mid_p(stats.hypergeom(62 + 45, 41 + 20, 45), 20)
    assert_same(unpaired(old, new, "f1", "p"), [*bounds, p])


def test_a_disparity_gets_mover_for_its_difference_and_its_ratio():
    sides = recall_of(48, 80), recall_of(56, 70)
    log = pl.concat(side.with_columns(g=g) for g, side in enumerate(sides))
    result = pm.disparity(log, "y", "p", group="g", reference=0, metrics=["recall"])
    reference, own = (interval(side, "recall", "p") for side in sides)
    found = result.select("difference_low", "difference_high", "ratio_low", "ratio_high").row(0)
    assert_same(found, textbook.mover(own, reference) + textbook.mover_ratio(own, reference))


def test_intervals_count_the_rows_that_the_value_does():
    frame = pl.DataFrame({"y": [1] + [None] * 39, "p": [1] * 10 + [0] * 30})
    expected = proportion_confint(10, 40, method="wilson")
    assert_same(interval(frame, "selection_rate", "p")[1:], expected)
    gaps = pl.DataFrame({"y": list("abc") * 30, "p": [*"abc" * 20, *[None] * 30]})
    for name in ("accuracy", "mcc", "kappa", "balanced_accuracy"):
        filled = interval(gaps.fill_null("no answer"), name, "p")
        assert_same(interval(gaps, name, "p", unanswered="wrong"), filled, name, 1e-7)
