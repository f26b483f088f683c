"""`disparity` beside fairlearn and statsmodels."""

import math

import polars as pl
import pytest
from fairlearn import metrics as fl
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from statsmodels.stats.proportion import confint_proportions_2indep

import polars_metrics as pm
from support.sources import make_rows

ROWS = make_rows(3000)
FAIRLEARN = {
    "selection_rate": fl.selection_rate,
    "recall": fl.true_positive_rate,
    "fpr": fl.false_positive_rate,
    "precision": sk.precision_score,
}


def test_values_beside_fairlearn():
    rows = ROWS.drop_nulls(["g", "y", "p"])
    y, p, g = (rows[name].to_numpy() for name in ("y", "p", "g"))
    expected = fl.MetricFrame(metrics=FAIRLEARN, y_true=y, y_pred=p, sensitive_features=g).by_group
    result = pm.disparity(rows, "y", "p", group="g", reference="b")
    assert result.columns == [
        *("g", "metric", "n", "n_reference", "value", "reference_value", "difference"),
        *("difference_low", "difference_high", "ratio", "ratio_low", "ratio_high"),
        *("p_value", "p_adjusted", "reference", "missing_share"),
        *("value_low", "value_high", "reference_value_low", "reference_value_high"),
        *("level", "reference_named"),
    ]
    assert result.select("g", "metric").rows() == [(g, m) for g in ("NA", "a") for m in FAIRLEARN]
    for row in result.iter_rows(named=True):
        value, reference = (expected.loc[group, row["metric"]] for group in (row["g"], "b"))
        found = [row[name] for name in ("value", "reference_value", "difference", "ratio")]
        assert found == pytest.approx([value, reference, value - reference, value / reference])


def test_detectors_flag_more_essays_by_writers_who_are_not_native(data):
    log = pl.read_csv(data / "gpt_detectors.csv", null_values="NA").drop_nulls("native")
    options = {"group": "native", "positive": "AI", "metrics": ["selection_rate"]}
    result = pm.disparity(log, "kind", ".pred_class", by="detector", reference="Yes", **options)
    assert len(result) == 7
    for row in result.iter_rows(named=True):
        part = log.filter(detector=row["detector"])
        flagged, native = (part[".pred_class"] == "AI").to_numpy(), part["native"].to_numpy()
        ratio = fl.demographic_parity_ratio(flagged, flagged, sensitive_features=native)
        assert 1 / (row["ratio"] or math.inf) == pytest.approx(ratio)
        counts = [
            n for g in ("No", "Yes") for n in (flagged[native == g].sum(), (native == g).sum())
        ]
        difference = confint_proportions_2indep(*counts, method="newcomb")
        assert (row["difference_low"], row["difference_high"]) == pytest.approx(
            difference, abs=5e-3
        )
        if counts[2] > 3:
            score = confint_proportions_2indep(*counts, compare="ratio", method="score")
            assert (row["ratio_low"], row["ratio_high"]) == pytest.approx(score, rel=0.02)


def test_the_reference_is_the_largest_group_of_its_keys():
    rows = pl.DataFrame(
        {"k": [1] * 4 + [2] * 5, "g": ["a", "a", "a", "b", "a", None, None, "b", "b"]}
    )
    result = pm.disparity(
        rows.with_columns(y=1, p=1), "y", "p", group="g", by="k", metrics="recall"
    )
    assert result.select("k", "g", "reference").rows() == [
        (1, "b", "a"),
        (2, "a", None),
        (2, "b", None),
    ]


def test_several_columns_and_a_reference_that_some_keys_lack():
    rows = ROWS.filter(~((pl.col("topic") == "cat") & (pl.col("m") == "old")))
    options = {"group": ["m", "g"], "by": "topic", "metrics": ["fpr"]}
    result = pm.disparity(rows, "y", "p", reference=("old", None), **options)
    assert result["reference"].unique().to_list() == [{"m": "old", "g": None}]
    assert result.filter(topic="cat").select("ratio", "p_value").null_count().row(0) == (4, 4)
    assert len(result) == 3 * 7 + 4
    assert_frame_equal(
        pm.disparity(rows, "y", "p", reference={"g": None, "m": "old"}, **options), result
    )


def test_it_is_compare_of_independent_samples_and_works_from_a_tally():
    options = {"metrics": ["recall", "f1", "brier"], "score": "s", "weight": "w"}
    result = pm.disparity(ROWS, "y", "p", group="m", reference="old", **options)
    compared = pm.compare(ROWS, "y", "p", model="m", baseline="old", **options)
    assert_frame_equal(
        result.select("p_adjusted", "missing_share", ci_low="difference_low"),
        compared.select("p_adjusted", "missing_share", "ci_low"),
    )
    stored = pm.tally(ROWS, "y", "p", by=["m", "g"], **options).lazy()
    again = pm.disparity(stored, group="m", reference="old", metrics=options["metrics"])
    assert_frame_equal(again.collect(), result)


def test_ratios_at_zero():
    rows = pl.DataFrame({"g": ["a"] * 20 + ["b"] * 20, "y": 0, "p": [0] * 30 + [1] * 10})

    def ratio(reference):
        result = pm.disparity(rows, "y", "p", group="g", reference=reference, metrics="fpr")
        return result.select("ratio", "ratio_low", "ratio_high").row(0)

    assert ratio("a") == (None, None, None)
    assert ratio("b") == (0, 0, pytest.approx(0.33, abs=0.03))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "m", "reference": "olden"}, "not a value of 'm'.*new, old"),
        ({"group": "m", "reference": 1}, "cannot be one of its values"),
        ({"group": ["m", "g"], "reference": "old"}, "one value for each of 'm', 'g'"),
        ({"group": pl.lit(1).alias("one")}, "two or more values"),
        ({"group": []}, "needs a group="),
        ({"group": "m", "by": "m"}, "named twice"),
    ],
)
def test_errors(options, message):
    with pytest.raises(pm.MetricsError, match=message):
        pm.disparity(ROWS, "y", "p", **options)


RATE = {"group": "g", "metrics": ["selection_rate"]}


def test_a_threshold_from_the_scores_is_the_same_for_every_group():
    rows = pl.DataFrame({"g": ["a"] * 50 + ["b"] * 50, "s": [n / 100 for n in range(100)]})
    result = pm.disparity(
        rows, pl.lit(None), "s", threshold=pl.col("s").median(), reference="b", **RATE
    )
    assert result.select("value", "reference_value").row(0) == (0, 1)


def test_people_without_a_decision_never_count_as_selected():
    with pytest.raises(pm.OptionError, match="could count as selected"):
        pm.disparity(ROWS, "y", "p", unanswered="wrong", **RATE)


@pytest.mark.parametrize("reference", [None, "m"])
def test_keys_with_only_the_reference_stay_in_the_result(reference):
    rows = pl.DataFrame({"site": [1, 1, 1, None], "g": ["m", "m", "f", "m"], "y": 1, "p": 1})
    result = pm.disparity(rows, "y", "p", by="site", reference=reference, **RATE)
    assert result.select("site", "g", "n", "ratio").rows() == [(None, "f", 0, None), (1, "f", 1, 1)]
