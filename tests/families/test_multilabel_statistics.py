"""Intervals, tests and `missing_share` for lists of labels, against plain loops over the rows."""

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import polars_metrics as pm
from polars_metrics._families.multilabel import patterns

LABELS = list("abcde")
AVERAGES = ["f1_macro", "precision_micro", "recall_weighted", "specificity_macro"]
EVERY = ["accuracy", "f1_samples", *AVERAGES]
MODELS = ["p", "q"]
HALF = (pl.col("id") % 2).alias("half")


def make(size=90):
    """The rows, and the indicators of the truth and of two models. The label e has one row."""
    random = np.random.default_rng(0)
    y = random.random((size, 5)) < [0.6, 0.4, 0.3, 0.2, 0]
    y[0, 4] = True
    p, q = (y ^ (random.random(y.shape) < rate * np.array([1, 1, 1, 1, 0])) for rate in (0.2, 0.1))
    bits = {"y": y, "p": p, "q": q}
    lists = {n: [[LABELS[k] for k in np.flatnonzero(row)] for row in x] for n, x in bits.items()}
    others = {"id": np.arange(size), "user": np.arange(size) // 6, "w": 1 + 2.0 * y[:, 0]}
    return pl.DataFrame(lists | others), y, p, q


def average(name, y, p, w, listed=False):
    cells = np.array([w @ (y & p), w @ (~y & p), w @ (y & ~p), w @ (~y & ~p)])
    cells = cells if listed else cells[:, cells[:3].sum(axis=0) > 0]
    stem, how = name.split("_")
    tp, fp, fn, tn = cells.sum(axis=1, keepdims=True) if how == "micro" else cells
    ratios = {"f1": (2 * tp, fp + fn), "precision": (tp, fp), "recall": (tp, fn)}
    hits, misses = ratios.get(stem, (tn, fp))
    values = hits / np.where(hits + misses > 0, hits + misses, 1)
    return np.average(values, weights=tp + fn if how == "weighted" else None)


def jackknife(value_of, units):
    values = np.array([value_of(units != unit) for unit in np.unique(units)])
    return (len(values) - 1) * values.var()


@pytest.mark.parametrize("labels", [None, LABELS])
@pytest.mark.parametrize("name", AVERAGES)
def test_an_average_has_wilsons_interval_on_the_jackknifes_size(name, labels, monkeypatch):
    monkeypatch.setattr(patterns, "_ENTRIES_AT_A_TIME", 50)
    rows, y, p, _ = make()
    w = np.ones(len(y))
    value = average(name, y, p, w, labels)
    variance = jackknife(lambda k: average(name, y[k], p[k], w[k], labels), np.arange(len(y)))
    size = value * (1 - value) / variance
    found = pm.evaluate(rows, "y", "p", metrics=[name], labels=labels, interval=0.95).row(0)
    expected = [value, proportion_confint(value * size, size, method="wilson")[0]]
    assert found[2:4] == pytest.approx(expected)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("cluster", [None, "user"])
@pytest.mark.parametrize("name", AVERAGES[:3])
def test_paired_averages_get_a_t_test_on_the_jackknife(name, cluster, weight):
    rows, y, p, q = make()
    w, units = rows["w"].to_numpy() ** bool(weight), rows[cluster or "id"].to_numpy()

    def gap(k):
        return average(name, y[k], q[k], w[k]) - average(name, y[k], p[k], w[k])

    options = {"metrics": [name], "cluster": cluster, "weight": weight}
    found = pm.compare(rows, "y", MODELS, baseline="p", **options).row(0, named=True)
    t = gap(slice(None)) / np.sqrt(jackknife(gap, units))
    degrees = len(set(units)) - 1 if cluster else w.sum() ** 2 / (w @ w) - 1
    assert found["difference"] == pytest.approx(gap(slice(None)))
    assert found["p_value"] == pytest.approx(2 * stats.t.sf(abs(t), degrees))


def test_means_over_rows_get_the_paired_t_test_and_mcnemars():
    rows, y, p, q = make()
    metrics = ["hamming_loss", "accuracy"]
    found = pm.compare(rows, "y", MODELS, baseline="p", metrics=metrics, labels=LABELS)
    by_t = stats.ttest_rel((y != q).mean(axis=1), (y != p).mean(axis=1))
    old, new = (y == p).all(axis=1), (y == q).all(axis=1)
    fewer, discordant = (old & ~new).sum(), stats.binom((old != new).sum(), 0.5)
    mid_p = 2 * discordant.cdf(fewer) - discordant.pmf(fewer)
    assert found["p_value"].to_list() == pytest.approx([by_t.pvalue, mid_p])
    assert found.select("ci_low", "ci_high").row(0) == pytest.approx(by_t.confidence_interval())


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}])
def test_both_tallies_agree_on_the_means(options):
    rows = with_gaps(make()[0])
    options |= {"interval": 0.95, "by": HALF}
    by_label = pm.evaluate(rows, "y", "p", metrics=[*EVERY[:2], "missing_share"], **options)
    by_pattern = pm.evaluate(rows, "y", "p", metrics=[*EVERY, "missing_share"], **options)
    assert by_label.null_count().sum_horizontal().item() == 0
    assert_frame_equal(by_label, by_pattern[by_label.columns])


def with_gaps(rows):
    gaps = {"y": 11, "p": 7, "q": 13, "w": 17}
    return rows.with_columns(pl.when(pl.col("id") % n != 1).then(c) for c, n in gaps.items())


def long(rows):
    return pl.concat(rows.with_columns(model=pl.lit(m), p=m) for m in MODELS)


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w", "cluster": "user"}, {"unanswered": "wrong"}]
)
def test_pairs_by_id_and_by_row_agree_in_any_order(options):
    rows = with_gaps(make()[0])
    options |= {"baseline": "p", "metrics": EVERY, "by": HALF, "totals": "half"}
    shuffled = long(rows).sample(fraction=1, shuffle=True, seed=0).lazy()
    truth = pl.when(model="q").then(pl.col("y").list.reverse()).otherwise("y")
    shuffled = shuffled.with_columns(y=truth)
    by_id = pm.compare(shuffled, "y", "p", model="model", on="id", **options).collect()
    assert by_id["p_value"].null_count() == 0
    assert_frame_equal(by_id, pm.compare(rows, "y", MODELS, **options))


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}])
def test_counts_equal_repeated_rows(options):
    rows = with_gaps(make()[0]).with_columns(times=pl.col("id") % 3)
    repeated = rows[np.repeat(np.arange(len(rows)), rows["times"])]
    for verb, more in [(pm.evaluate, {"interval": 0.95}), (pm.compare, {"baseline": "p"})]:
        more |= options | {"metrics": EVERY}
        assert_frame_equal(
            verb(rows, "y", MODELS, count="times", **more), verb(repeated, "y", MODELS, **more)
        )


@pytest.mark.parametrize("name", EVERY[1:])
def test_two_arms_get_mover_from_their_own_intervals(name):
    rows, options = long(make(300)[0]), {"metrics": [name], "labels": LABELS}
    found = pm.compare(rows, "y", "p", model="model", baseline="p", **options)
    own = pm.evaluate(rows, "y", "p", by="model", interval=0.95, **options)
    (old, _, old_high), (new, new_low, _) = (row[3:] for row in own.rows())
    expected = new - old - np.hypot(new - new_low, old_high - old)
    assert found["ci_low"].item() == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("interval", [None, 0.95])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_rare_label_does_not_hide_among_the_missing_rows(weight, interval):
    truth = [["common", "rare"]] * 20 + [["common"]] * 980
    rows = pl.DataFrame({"y": truth, "p": [None] * 19 + truth[19:], "q": truth, "w": 2.0})
    share, reads = (19 / 20 + 19 / 1000) / 2, []

    def source(columns, predicate, *_):
        reads.append(1)
        yield rows.select(columns or rows.columns)

    lazy, metrics = register_io_source(source, schema=rows.schema), ["f1_macro", "missing_share"]
    found = pm.evaluate(lazy, "y", "p", metrics=metrics, weight=weight, interval=interval).collect()
    assert found.select("n", "n_missing", "missing_share").row(0) == pytest.approx((981, 19, share))
    assert len(reads) == 1
    others = [
        pm.per_class(rows, "y", "p", weight=weight, interval=interval),
        pm.compare(rows, "y", MODELS, baseline="p", weight=weight),
        pm.compare(long(rows), "y", "p", model="model", baseline="p", weight=weight),
    ]
    assert [each["missing_share"][0] for each in others] == pytest.approx([share] * 3)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"interval": 0.95}])
def test_a_label_of_missing_rows_alone_is_no_class(options):
    rows = pl.DataFrame({"y": [["a"], ["a"], ["b"]], "p": [["a"], ["a"], None], "w": 1.0})
    assert pm.evaluate(rows, "y", "p", metrics=["f1_macro"], **options)["f1_macro"].item() == 1
    assert pm.per_class(rows, "y", "p", **options)["label"].to_list() == ["a"]


def test_a_column_for_each_model_needs_no_interval():
    rows, y, p, q = make()
    found = pm.evaluate(rows, "y", MODELS, metrics=["f1_macro"])
    expected = [average("f1_macro", y, x, np.ones(len(y))) for x in (p, q)]
    assert sorted(found["f1_macro"]) == pytest.approx(sorted(expected))
