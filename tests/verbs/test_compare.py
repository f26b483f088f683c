"""`compare` beside statsmodels and SciPy: its rows, its sizes and its refusals."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

import polars_metrics as pm
from support.running import assert_same

ALL = ["accuracy", "precision", "f1", "mcc", "f1_macro", "roc_auc", "log_loss", "rmse"]


def make_log(seed, size=120, models=("old", "new")):
    random = np.random.default_rng(seed)
    y, shared = random.random(size) < 0.4, random.normal(size=size)
    base = pl.DataFrame(
        {
            "id": range(size),
            "g": random.choice(["a", "b"], size),
            "y": y,
            "w": random.uniform(1, 3, size),
        }
    )
    return pl.concat(
        base.with_columns(
            m=pl.lit(model),
            s=special.expit((1 + n / 2) * (y - 0.5) + shared + random.normal(size=size)).round(1),
        )
        for n, model in enumerate(models)
    ).with_columns(p=pl.col("s") >= 0.5)


def compare(log, metrics, **options):
    options = {"model": "m", "baseline": "old", "on": "id", "metrics": metrics, **options}
    if {"roc_auc", "log_loss", "brier"} & set(metrics):
        options["score"] = "s"
    return pm.compare(log, "y", "p", **options)


def sides(log, column):
    return (log.filter(m=model)[column].to_numpy() for model in ("old", "new"))


@pytest.mark.parametrize("size", [12, 60, 600])
@pytest.mark.parametrize("seed", range(3))
def test_mcnemar(seed, size):
    log = make_log(seed, size)
    (old, new), (y, _) = sides(log, "p"), sides(log, "y")
    result = compare(
        log.sample(fraction=1, shuffle=True, seed=0), ["accuracy", "recall", "specificity"]
    )
    for row, chosen in zip(result.to_dicts(), (y | ~y, y, ~y), strict=True):
        a, b = (old == y)[chosen], (new == y)[chosen]
        wins, losses = (b & ~a).sum(), (a & ~b).sum()
        exact = mcnemar([[0, wins], [losses, 0]]).pvalue
        mid_p = exact - stats.binom.pmf(wins, wins + losses, 0.5)
        assert row["p_value"] == pytest.approx(1 if wins == losses else mid_p)
        assert_same([row["baseline_value"], row["difference"]], [a.mean(), b.mean() - a.mean()])


def fisher_mid_p(hits, rows, other_hits, other_rows):
    chance = stats.hypergeom(rows + other_rows, hits + other_hits, rows)
    return 2 * min(chance.sf(hits), chance.cdf(hits - 1)) + chance.pmf(hits)


@pytest.mark.parametrize(
    "counts", [(10, 100_000, 1, 200), (19, 1900, 4, 100), (1000, 100_000, 0, 200), (9, 10, 3, 10)]
)
def test_a_small_arm_is_not_overstated(counts):
    stored = pl.DataFrame(
        {"m": model, "truth": 1, "predicted": predicted, "count": count}
        for model, (errors, rows) in (("old", counts[:2]), ("new", counts[2:]))
        for predicted, count in ((0, errors), (1, rows - errors))
    )
    result = pm.compare(stored, model="m", baseline="old", metrics=["accuracy"])
    assert result["p_value"].item() == pytest.approx(fisher_mid_p(*counts), rel=1e-9)
    assert result.select("n_baseline", "n_candidate").row(0) == counts[1::2]


def test_every_row_that_is_left_out_is_counted():
    log = pl.DataFrame(
        {"m": ["old"] * 5 + ["new"] * 4, "id": [0, 1, 2, 3, 4, 0, 1, 2, 3], "y": 1}
    ).with_columns(p=pl.Series([1, 1, 1, None, 1, 1, 1, None, None]))
    sizes = ["n", "n_unpaired", "n_missing", "n_baseline", "n_candidate", "missing_share"]
    for metric in ("recall", "mae"):
        assert compare(log, [metric]).select(sizes).row(0) == (2, 2, 1, 4, 2, 0.6)
        assert compare(log, [metric], on=None).select(sizes).row(0) == (6, 0, 3, 4, 2, 0.5)


@pytest.mark.parametrize("on", ["id", None])
@pytest.mark.parametrize("dtype", [pl.Boolean, pl.String])
def test_a_model_cannot_win_by_abstaining(on, dtype):
    log, is_wrong = make_log(0), (pl.col("m") == "new") & (pl.col("y") != pl.col("p"))
    silent = log.with_columns(p=pl.when(~is_wrong).then("p")).cast({"y": dtype, "p": dtype})
    result = compare(silent, ["accuracy", "balanced_accuracy"], on=on, unanswered="wrong")
    expected = compare(log, ["accuracy", "balanced_accuracy"], on=on)
    assert_same(result.head(1).to_dicts(), expected.head(1).to_dicts(), tolerance=1e-2)
    assert_same(result["difference"].to_list(), expected["difference"].to_list())


@pytest.mark.parametrize("on", ["id", None])
def test_selection_rates_are_compared_without_the_truth(on):
    log = make_log(0)
    expected = compare(log, ["selection_rate"], on=on).drop("p_adjusted", "verdict").to_dicts()
    unlabelled = log.with_columns(y=pl.when(pl.col("id") < 9).then("y"))
    result = compare(unlabelled, ["selection_rate", "recall"], on=on)
    assert_same(result.drop("p_adjusted", "verdict").head(1).to_dicts(), expected)


def test_bins_cannot_make_a_difference_significant():
    random = np.random.default_rng(0)
    y = random.random(500_000) < 0.006
    scores = {
        "old": special.expit(2 * random.normal(2 * y) - 7) / 4,
        "new": special.expit(random.normal(1.85 * y) - 3),
    }
    log = pl.concat(pl.DataFrame({"m": m, "y": y, "s": s}) for m, s in scores.items())
    options = {"model": "m", "baseline": "old", "metrics": ["roc_auc"]}
    exact = pm.compare(log, "y", "s", **options)["difference"].item()
    binned = pm.compare(pm.tally(log, "y", "s", bins=256, by="m"), **options)
    assert_same(pm.compare(log, "y", "s", bins=256, **options).to_dicts(), binned.to_dicts())
    row = binned.row(0, named=True)
    assert row["ci_low"] < exact < 0 < row["difference"] < row["max_error"]
    assert (row["p_value"], row["p_if_worst"] < 0.05) == (1, True)


def test_independent_proportions():
    log = (
        make_log(1)
        .filter((pl.col("m") == "old") | (pl.col("id") < 50))
        .with_columns(hit=pl.col("y") == pl.col("p"))
    )
    old, new = sides(log, "hit")
    bounds = confint_proportions_2indep(new.sum(), len(new), old.sum(), len(old), method="newcomb")
    p = fisher_mid_p(new.sum(), len(new), old.sum(), len(old))
    result = compare(log, ["accuracy"], on=None)
    assert_same(result.select("n", "n_unpaired", "ci_low", "ci_high").row(0), [170, 0, *bounds])
    assert result["p_value"].item() == pytest.approx(p, rel=1e-3)
    stored = pm.compare(
        pm.tally(log, "y", "p", by="m"), model="m", baseline="old", metrics=["accuracy"]
    )
    assert_same(stored.to_dicts(), result.to_dicts())


@pytest.mark.large
def test_paired_intervals_beside_the_bootstrap():
    log, names = make_log(0, 3000), ["precision", "f1", "mcc", "f1_macro", "rmse"]
    log, random = log.cast({"y": int, "p": int}), np.random.default_rng(0)
    draws = pl.DataFrame(
        {"id": random.integers(0, 3000, 3000 * 600), "draw": np.arange(600).repeat(3000)}
    )
    values = pm.evaluate(draws.join(log, on="id"), "y", "p", by=["m", "draw"], metrics=names)
    for row in compare(log, names).to_dicts():
        old, new = sides(values, row["metric"])
        assert row["ci_high"] - row["ci_low"] == pytest.approx(
            2 * 1.96 * (new - old).std(), rel=0.08
        )


@pytest.mark.parametrize("on", ["id", None])
def test_rows_order_values_and_holm(on):
    log = make_log(0, models=("old", "new", "alt")).with_columns(pl.col("g").replace("b", None))
    result = compare(log.lazy(), ALL, on=on, by="g").collect()
    assert result.columns == [
        *("g", "model", "metric", "n", "n_unpaired", "baseline_value", "candidate_value"),
        *("difference", "ci_low", "ci_high", "p_value", "p_adjusted"),
        *("n_baseline", "n_candidate", "n_missing", "missing_share", "verdict", "level"),
        *("overall_baseline_value", "overall_difference", "overall_ci_low", "overall_ci_high"),
        "overall_p_value",
    ]
    assert result.select("g", "model", "metric").rows() == [
        (g, m, n) for g in (None, "a") for m in ("alt", "new") for n in ALL
    ]
    assert_same(
        result["p_adjusted"].to_list(), list(multipletests(result["p_value"], method="holm")[1])
    )
    values = pm.evaluate(log, "y", "p", score="s", by=["g", "m"], metrics=ALL).rows_by_key(
        ["g", "m"], named=True, unique=True
    )
    for row in result.to_dicts():
        expected = [values[row["g"], model][row["metric"]] for model in ("old", row["model"])]
        assert_same([row["baseline_value"], row["candidate_value"]], expected)
    one = (
        compare(log.lazy(), ALL, on=on, by="g")
        .filter(g="a", model="new")
        .collect(engine="in-memory")
    )
    assert_same(one.to_dicts(), result.filter(g="a", model="new").to_dicts(), tolerance=1e-7)


@pytest.mark.parametrize("on", ["id", None])
def test_the_scale_of_weights_changes_nothing(on):
    log = make_log(2)
    expected = compare(log, ALL, on=on, weight="w").to_dicts()
    assert_same(
        compare(log, ALL, on=on, weight=pl.col("w") * 100).to_dicts(), expected, tolerance=1e-7
    )
    assert_same(
        compare(log, ALL, on=on, weight=pl.lit(0.3)).to_dicts(),
        compare(log, ALL, on=on).to_dicts(),
        tolerance=1e-7,
    )


def test_text_labels_thresholds_and_compound_ids():
    log = make_log(0)
    expected = compare(log, ["recall", "f1"]).to_dicts()
    text = log.with_columns(
        pl.col("y", "p").cast(str), high=pl.col("id") // 10, low=pl.col("id") % 10
    )
    assert_same(
        compare(text, ["recall", "f1"], positive="true", on=["high", "low"]).to_dicts(), expected
    )
    assert_same(
        compare(log.with_columns(p="s", t=0.5), ["recall", "f1"], threshold="t").to_dicts(),
        expected,
    )
    many = compare(text, ["mcc", "f1_macro"]).to_dicts()
    assert_same(many, compare(log, ["mcc", "f1_macro"]).to_dicts(), tolerance=1e-7)


def test_examples_that_one_model_scored_are_left_out():
    log, new = make_log(0), pl.col("m") == "new"
    gappy = log.filter(~(new & (pl.col("id") < 5)), ~(~new & (pl.col("id") == 5)))
    gappy = gappy.with_columns(
        pl.when(~(new & (pl.col("id") == 6))).then(pl.col("p", "s")),
        pl.when(pl.col("id") != 7).then("id"),
    )
    result, expected = compare(gappy, ALL), compare(log.filter(pl.col("id") > 7), ALL)
    assert result["n_unpaired"].to_list() == [5 + 1 + 1 + 2] * len(ALL)
    sizes = pl.selectors.starts_with("n_", "missing_")
    assert_same(result.drop(sizes).to_dicts(), expected.drop(sizes).to_dicts(), tolerance=1e-7)


@pytest.mark.parametrize("on", ["id", None])
def test_a_group_that_one_model_lacks_has_no_result(on):
    log = make_log(0).filter((pl.col("g") == "a") | (pl.col("m") == "new"))
    result = compare(log, ["recall", "roc_auc", "brier"], by="g", on=on)
    assert result["p_adjusted"].is_null().to_list() == [False] * 3 + [True] * 3


def test_equal_models_do_not_differ():
    old = make_log(0).filter(m="old")
    result = compare(pl.concat([old, old.with_columns(m=pl.lit("new"))]), ALL)
    assert_same(result.select("difference", "p_value").rows(), [(0.0, 1.0)] * len(ALL))


NEW_FIRST = (pl.col("m") == "new") & (pl.col("id") == 0)


@pytest.mark.parametrize("metric", ["recall", "roc_auc", "brier"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: pl.concat([log, log.head(1)]), "id in 'id' is repeated"),
        (
            lambda log: pl.concat([log, *[log.tail(1).with_columns(pl.col("id") + 1)] * 2]),
            "repeated",
        ),
        (lambda log: log.with_columns(y=pl.col("y") ^ NEW_FIRST), "'y' differs between the models"),
        (
            lambda log: log.with_columns(pl.col("m").str.to_uppercase()),
            "baseline='old' is not a value.*NEW, OLD",
        ),
        (lambda log: log.filter(m="old"), "no model to compare"),
        (lambda log: log.with_columns(m=pl.when(~NEW_FIRST).then("m")), "'m' holds a null"),
    ],
)
def test_bad_logs(metric, change, message):
    log = change(make_log(0, 20))
    with pytest.raises(pm.DataError, match=message):
        compare(log, [metric], by="g")
    with pytest.raises(pl.exceptions.InvalidOperationError, match=message):
        compare(log.lazy(), [metric], by="g").select("g").collect()


def test_bad_options():
    log = make_log(0, 20)
    with pytest.raises(pm.DtypeError, match="baseline=1"):
        compare(log, ["recall"], baseline=1)
    with pytest.raises(pm.OptionError, match="no interval or test"):
        compare(log, ["max_error"])
    with pytest.raises(pm.OptionError, match="named twice"):
        compare(log, ["recall"], by="m")


@pytest.mark.parametrize("on", ["id", None])
def test_a_filled_in_value_has_no_interval_or_test(on):
    log = make_log(0).with_columns(p=pl.col("p") & (pl.col("m") == "new"))
    result = compare(log, ["precision", "mcc"], on=on, zero_division=0.0)
    assert result.select("baseline_value", "ci_low", "p_value").rows() == [(0, None, None)] * 2
    alone = pm.evaluate(log.filter(m="old"), "y", "p", zero_division=0.0, interval=0.95)
    assert alone.select("mcc", "mcc_low", "mcc_high").row(0) == (0, None, None)


@pytest.mark.large
@pytest.mark.parametrize("metric", ["f1_macro", "precision_weighted", "balanced_accuracy"])
def test_thin_classes_do_not_make_equal_samples_differ(metric):
    random, rows = np.random.default_rng(0), 20_000
    y = random.integers(0, 1000, rows)
    log = pl.DataFrame(
        {"y": y, "p": np.where(random.random(rows) < 0.75, y, random.permutation(y))}
    )
    log = log.with_columns(
        m=random.choice(["old", "new"], rows, p=[0.95, 0.05]), f=random.integers(0, 20, rows)
    )
    assert compare(log, [metric], on=None)["p_value"].item() > 0.05
    assert not (
        pm.worst_slices(log, "y", "p", features="f", metric=metric)["p_adjusted"] < 0.05
    ).any()


@pytest.mark.parametrize("metric", ["f1", "mcc", "kappa", "balanced_accuracy"])
def test_a_collapse_in_a_small_arm_is_significant(metric):
    cells = {"truth": [1, 1, 0, 0], "predicted": [1, 0, 1, 0]}
    arms = {"old": [495, 5, 5, 5000], "new": [0, 8, 1, 500]}
    stored = pl.concat(pl.DataFrame(cells | {"m": m, "count": n}) for m, n in arms.items())
    row = pm.compare(stored, model="m", baseline="old", metrics=[metric]).row(0, named=True)
    assert (row["ci_high"] < 0, row["p_value"] < 0.01) == (True, True)


def test_an_unchanged_model_has_a_narrow_interval():
    old = make_log(0, 1000).filter(m="old").with_columns(p="s")
    result = compare(pl.concat([old, old.with_columns(m=pl.lit("new"))]), ["mae", "rmse", "brier"])
    assert result.select((pl.col("ci_high").is_between(1e-4, 0.01)).all()).item()


@pytest.mark.parametrize("on", ["id", None])
def test_a_few_equal_losses_have_no_interval(on):
    log = pl.DataFrame(
        {"m": ["old"] * 3 + ["new"] * 3, "id": [0, 1, 2] * 2, "y": 0, "p": [1] * 3 + [2] * 3}
    )
    result = compare(log, ["mae", "rmse"], on=on).select("ci_low", "ci_high", "p_value")
    assert result.rows() == [(None, None, 0.25 if on else None)] * 2


def test_a_loss_that_overflows_its_moments_has_no_bounds():
    rows = pl.DataFrame({"y": 0.0, "old": [1.0, 2, 3], "new": [1.0, 2, 1e110]})
    alone = pm.evaluate(rows, "y", "new", metrics=["mae", "mse", "wape"], interval=0.95)
    assert alone.select(pl.selectors.ends_with("_low", "_high")).row(0) == (None,) * 6
    paired = pm.compare(rows, "y", ["old", "new"], baseline="old", metrics=["mse"])
    assert paired.select("ci_low", "ci_high", "p_value").row(0) == (None,) * 3


@pytest.mark.parametrize("options", [{"on": "id"}, {"on": None}, {"on": None, "per": "half"}])
def test_averages_cover_the_same_classes_on_both_sides(options):
    y = pl.Series(["a", "b"] * 500)
    old = y.clone().scatter([0, 1, 2], ["x", "y", "z"])
    new = pl.Series(np.where(np.arange(1000) % 20 < 6, y.reverse(), y))
    rows = pl.DataFrame({"y": y}).with_columns(id=pl.row_index(), half=pl.row_index() // 100)
    log = pl.concat([rows.with_columns(m=pl.lit(m), p=p) for m, p in (("old", old), ("new", new))])
    result = compare(log, ["f1_macro"], **options)
    assert result["baseline_value"].item() > 0.99
    assert result.select("candidate_value", "verdict").row(0) == (pytest.approx(0.7), "worse")
    gap = pm.disparity(log, "y", "p", group="m", reference="old", metrics=["f1_macro"])
    assert gap["difference"].item() < -0.29


def test_each_candidate_is_compared_on_the_classes_that_it_shares_with_the_baseline():
    truths = {"old": list("aabbcc"), "one": list("aabb"), "two": list("bbccdd")}
    log = pl.concat(pl.DataFrame({"m": m, "y": y}) for m, y in truths.items())
    log = log.with_columns(p=pl.when(y="a").then(pl.lit("z")).otherwise("y"))
    result = compare(log, ["recall_macro", "balanced_accuracy"], on=None)
    assert result.select("baseline_value", "difference").rows() == [(0.5, 0)] * 2 + [(1, 0)] * 2


def test_all_groups_together_are_not_misled_by_the_arms_mixes():
    right = {"easy": 0.95, "hard": 0.6}
    sizes = {
        ("old", "easy"): 9000,
        ("old", "hard"): 1000,
        ("new", "easy"): 1000,
        ("new", "hard"): 9000,
    }
    stored = pl.DataFrame(
        {"m": m, "g": g, "truth": 1, "predicted": hit, "count": round(n * share)}
        for (m, g), n in sizes.items()
        for hit, share in ((1, right[g]), (0, 1 - right[g]))
    )
    result = pm.compare(stored, model="m", baseline="old", by="g", totals="g", metrics=["recall"])
    assert result["verdict"].to_list() == ["unclear", "unclear", "worse"]
    assert result["overall_difference"].to_list() == pytest.approx([0] * 3)


def test_all_pairs_together_are_the_comparison_without_groups():
    log, names = make_log(0), ["difference", "ci_low", "ci_high", "p_value"]
    whole, grouped = (compare(log, ["accuracy", "recall"], by=by) for by in (None, "g"))
    overall = [f"overall_{name}" for name in names]
    assert_same(grouped.select(overall).head(2).rows(), whole.select(names).rows())
    assert_same(whole.select(overall).rows(), whole.select(names).rows())


def test_the_scale_of_the_weights_changes_nothing_where_an_arm_has_one_row():
    cells = [("x", m, p) for m in "on" for p in "ab"] * 5 + [("y", "o", "a"), ("y", "n", "a")]
    rows = pl.DataFrame(cells, ["g", "m", "p"], orient="row").with_columns(y=pl.lit("a"))
    options = {"model": "m", "baseline": "o", "by": "g", "weight": "w", "metrics": ["accuracy"]}
    results = [pm.compare(rows.with_columns(w=w), "y", "p", **options) for w in (1, 0.21, 0.7, 3.3)]
    lows = [result["overall_ci_low"][0] for result in results]
    assert lows == pytest.approx([lows[0]] * 4)
