"""`drift` against SciPy and NumPy on each group's own rows."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_metrics as pm
from support.commands import assert_refused, records, save

FIGURES = ["psi", "distance", "p_value", "p_adjusted"]


def make_log(size, seed=0):
    random = np.random.default_rng(seed)
    day = random.integers(0, 4, size)
    rows = pl.DataFrame(
        {
            "g": random.choice(["a", "b", "c"], size, p=[0.7, 0.25, 0.05]),
            "day": day,
            "s": random.beta(1 + day / 2, 2),
            "label": random.geometric(0.3 + day / 10).astype(str),
            "y": random.random(size) < 0.5,
        }
    )
    rows = rows.with_columns(tied=(pl.col("s") ** 4).round(1), p=pl.col("s") > 0.5)
    return rows.with_columns(pl.when(pl.row_index() % 17 > 0).then(pl.col("s", "label")))


LOG = make_log(900)


def psi(a, b):
    a, b = a[a + b > 0], b[a + b > 0]
    p, q = np.maximum(a, 0.5) / a.sum(), np.maximum(b, 0.5) / b.sum()
    return ((p - q) * np.log(p / q)).sum()


def of_scores(own, base):
    edges = np.quantile(base, np.arange(1, 10) / 10)
    test = stats.ks_2samp(own, base, method="asymp")
    edges[:-1] = np.where(edges[:-1] == edges[1:], np.nextafter(edges[:-1], -np.inf), edges[:-1])
    a, b = (np.bincount(np.searchsorted(edges, x), minlength=10) for x in (own, base))
    return psi(a, b), test.statistic, test.pvalue


def of_labels(own, base):
    a, b = ((x[:, None] == np.union1d(own, base)).sum(axis=0) for x in (own, base))
    p = stats.chi2_contingency([a, b], correction=False).pvalue
    return psi(a, b), np.abs(a / a.sum() - b / b.sum()).sum() / 2, p


@pytest.mark.parametrize(
    ("name", "reference"),
    [("s", of_scores), ("tied", of_scores), ("label", of_labels), ("p", of_labels)],
)
def test_against_scipy(name, reference):
    found = pm.drift(LOG, name, period="day", baseline=1, by="g")
    assert found.columns == ["g", "day", "n", "n_baseline", *FIGURES, "n_missing", "missing_share"]
    assert found.select("g", "day").rows() == [(g, day) for g in "abc" for day in (0, 2, 3)]
    for row in found.to_dicts():
        own, base = (LOG.filter(g=row["g"], day=day)[name] for day in (row["day"], 1))
        assert (row["n"], row["n_baseline"]) == (own.count(), base.count())
        assert row["n_missing"] == own.null_count()
        assert row["missing_share"] == max(x.null_count() / len(x) for x in (own, base))
        expected = reference(own.drop_nulls().to_numpy(), base.drop_nulls().to_numpy())
        assert [row[figure] for figure in FIGURES[:3]] == pytest.approx(expected, rel=1e-9)
    ordered = found.sort("p_value")
    holm = np.maximum.accumulate(ordered["p_value"].to_numpy() * np.arange(9, 0, -1)).clip(max=1)
    assert ordered["p_adjusted"].to_list() == pytest.approx(holm)


@pytest.mark.parametrize("values", [[0.5], [-np.inf, -0.0, 0.0, np.inf], ["a"], [1, 2, 2]])
def test_the_same_distribution_has_no_drift(values):
    rows = pl.DataFrame({"x": values * 6}).with_columns(late=pl.row_index() >= 2 * len(values))
    assert pm.drift(rows, "x", period="late", baseline=False).select(FIGURES).row(0) == (0, 0, 1, 1)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64])
def test_a_group_without_a_period_or_the_baseline_has_nulls(dtype):
    rows = pl.DataFrame(
        {
            "g": list("aaaabbcc"),
            "day": [0, 0, 1, 1, 1, None, 0, 1],
            "x": [1, 2, 1, 2, 1, 1, 1, None],
        }
    ).cast({"x": dtype})
    found = pm.drift(rows, "x", period="day", baseline=0, by="g")
    assert found.select("g", "day", "n", "n_baseline", "missing_share").rows() == [
        *(("a", None, 0, 2, 0), ("a", 1, 2, 2, 0), ("b", None, 1, 0, 0), ("b", 1, 1, 0, 0)),
        *(("c", None, 0, 1, 0), ("c", 1, 0, 1, 1)),
    ]
    assert found.select(FIGURES).null_count().row(0) == (5, 5, 5, 5)
    assert pm.drift(rows.clear(), "x", period="day", baseline=0, by="g").schema == found.schema
    assert pm.drift(rows.filter(day=0), "x", period="day", baseline=0).is_empty()


def test_a_lazy_filter_keeps_the_baseline_and_the_adjustment():
    options, wanted = {"period": "day", "baseline": 0, "by": "g"}, {"g": "b", "day": 2}
    assert_frame_equal(
        pm.drift(LOG.lazy(), "s", **options).filter(**wanted).collect(),
        pm.drift(LOG, "s", **options).filter(**wanted),
    )


@pytest.mark.parametrize(
    "convert", [lambda f: f, pl.DataFrame.to_arrow, lambda f: duckdb.from_arrow(f.to_arrow())]
)
def test_a_tally_is_read_with_its_counts(convert):
    options = {"period": "day", "baseline": 0}
    tally = pm.tally(LOG, "y", "p", score="s", bins=8, by=["g", "day"])
    expected = pm.drift(LOG, "p", **options)
    assert_frame_equal(pm.drift(convert(tally), "predicted", **options), expected)
    counted = convert(tally.drop("score", "bins"))
    assert_frame_equal(pm.drift(counted, "predicted", count="count", **options), expected)
    binned = pm.drift(LOG, (pl.col("s") * 8).floor(), **options)
    assert_frame_equal(pm.drift(convert(tally), "score", **options)[binned.columns], binned)


@pytest.mark.parametrize("bins", [1, 7, 200, "logit"])
@pytest.mark.parametrize("name", ["s", "tied"])
def test_the_bounds_of_bins_hold(name, bins):
    options = {"period": "day", "baseline": 0, "by": "g"}
    for seed, size in enumerate([60, 300, 3000]):
        rows = make_log(size, seed)
        exact = pm.drift(rows, name, **options)
        binned = pm.drift(pm.tally(rows, "y", name, bins=bins, by=["g", "day"]), "score", **options)
        for figure in FIGURES:
            error = binned[f"{figure}_max_error"]
            assert error.is_null().equals(exact[figure].is_null())
            assert ((binned[figure] - exact[figure]).abs() <= error + 1e-12).all(), figure
    if (name, bins) == ("s", "logit"):
        assert binned.filter(g="a").select(pl.max("psi_max_error")).item() < 0.2


def test_refusals():
    def refused(rows, name, message, **options):
        with pytest.raises(pm.MetricsError, match=message):
            pm.drift(rows, name, **{"period": "day", "baseline": 0} | options)

    tallies = [pm.tally(LOG, "y", "s", bins=bins, by=["g", "day"]) for bins in (4, 8)]
    refused(pl.concat(tallies), "score", "different bins=")
    refused(tallies[0], "score", "cannot apply to a tally", count="count")
    refused(tallies[0], "predicted", "lacks the column 'predicted'")
    refused(pm.tally(LOG, "y", "p", by=["g", "day"]), "g", "looks like a tally")
    refused(pm.confusion(LOG, "y", "p", by=["g", "day"], totals="g"), "predicted", "has totals")
    refused(LOG.group_by("day", "p").len(), "p", "table of counts")
    refused(LOG, "s", "no value of 'day'. Its first values are: 0, 1, 2", baseline=9)
    refused(LOG, "s", "cannot be one of its values", baseline="0")
    refused(LOG, "s", "named twice", by="day")
    refused(LOG, pl.col("s") / 0 * 0, "NaN")
    refused(LOG, pl.concat_list("s"), "one score or label")
    refused(LOG, pl.col("s", "tied"), "one column")
    refused(LOG, "s", "collides", by=pl.col("g").alias("psi"))
    many = pl.DataFrame({"day": range(3000), "g": range(3000), "s": 0.5})
    refused(many, "s", "over the limit", by="g")


def test_gates_and_the_trend(tmp_path):
    result = pm.drift(LOG.drop_nulls(), "s", period="day", baseline=0)
    result.write_csv(tmp_path / "drift.csv")
    for table in (result, pl.read_csv(tmp_path / "drift.csv")):
        pm.check(table, "psi<=9")
        with pytest.raises(pm.GateError) as failed:
            pm.check(table, f"distance<{result['distance'].max()}")
        assert failed.value.failures["day"].to_list() == [3]
        chart = json.loads(pm.plot.trend(table, "psi", time="day").to_json())
        (points,) = chart["datasets"].values()
        assert [point["value"] for point in points] == pytest.approx(result["psi"].to_list())

    lacking = LOG.with_columns(pl.when((pl.col("day") > 0) | pl.col("y")).then("tied"))
    with pytest.raises(pm.GateError, match="of its baseline are missing"):
        pm.check(pm.drift(lacking, "tied", period="day", baseline=0), "psi<=9", allow_missing=0.1)
    coarse = pm.drift(
        pm.tally(LOG, "y", "tied", bins=1, by="day"), "score", period="day", baseline=0
    )
    for rule in ("psi<=0.2", "distance<=0.1", "p_adjusted>=0.05"):
        with pytest.raises(pm.GateError, match="in bins, but may be"):
            pm.check(coarse, rule)


def test_the_command(run):
    rows = LOG.drop_nulls().with_columns(pl.col("day") * 5, stars=(pl.col("s") * 5).cast(int))
    rows.write_csv("log.csv")
    tally = pm.tally(rows, "y", "p", score="s", bins="logit", by="day")
    tally.write_csv("tally.csv")
    for flags, frame, column in [
        ("log.csv --predicted s", rows, "s"),
        ("log.csv --predicted stars", rows, "stars"),
        ("log.csv --score stars", rows, pl.col("stars").cast(float)),
        ("tally.csv --score score", tally, "score"),
        ("tally.csv --predicted predicted", rows, "p"),
    ]:
        found = records(run(f"drift {flags} --period day --baseline 0 --format json"))
        expected = pm.drift(frame, column, period="day", baseline=0)
        assert_frame_equal(pl.DataFrame(found).cast(expected.schema), expected)
    line = "drift log.csv --predicted s --period day --baseline 0 --by g"
    assert run(f"{line} --require psi<=99").code == 0
    failed = run(f"{line} --require psi<=0.2 --format markdown")
    assert failed.code == 1
    assert "which fails psi<=0.2" in failed.err
    assert_refused(run(f"{line} --score s"), "--predicted or --score")
    assert_refused(run(line.replace("0", "7")), "--baseline '7'")
    save("counts.csv", "day,p,n / 1,a,9 / 1,b,1 / 2,a,5 / 2,b,5")
    line = "drift counts.csv --predicted p --period day --baseline 1 --format json"
    assert_refused(run(line), "--count n")
    assert records(run(f"{line} --count n"))[0]["distance"] == pytest.approx(0.4)


@pytest.mark.parametrize(("usual", "other"), [(1.0, 0.2), (0.0, 0.8)])
def test_psi_sees_scores_leave_a_pile_in_either_direction(usual, other):
    scores = [usual] * 93 + [other] * 7 + [usual] * 30 + [other] * 70
    rows = pl.DataFrame({"day": [0] * 100 + [1] * 100, "s": scores})
    result = pm.drift(rows, "s", period="day", baseline=0)
    assert result["psi"][-1] == pytest.approx(psi(np.array([30, 70]), np.array([93, 7])))
