"""Users' own metrics get what built-in ones get, and disturb none of them."""

import math

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special, stats

import polars_metrics as pm
from support.running import assert_everywhere
from support.sources import make_rows

ROWS = make_rows().with_columns(amount=pl.col("rank") * 1.0, estimate=pl.col("s") * 4)


@pm.metric(better="higher")
def net_benefit(c: pm.Counts) -> pl.Expr:
    return (c.tp - 0.25 * c.fp) / (c.tp + c.fp + c.fn + c.tn)


@pm.metric(better="higher", range=(0, 1))
def dice(c):
    return 2 * c.tp / (2 * c.tp + c.fp + c.fn)


@pm.metric(better="higher")
def percent(c):
    return 100 * c.tp / (c.tp + c.fn)


@pm.loss
def huber(truth: pl.Expr, predicted: pl.Expr, *, delta: float = 1.0) -> pl.Expr:
    error = (predicted - truth).abs()
    return pl.when(error <= delta).then(error**2 / 2).otherwise(delta * (error - delta / 2))


def test_values_in_every_context():
    rows = ROWS.drop_nulls()
    benefit, loss = {}, {}
    for (g,), part in rows.group_by("g"):
        y, p = part["y"].to_numpy(), part["p"].to_numpy()
        benefit[g] = float((y & p).mean() - 0.25 * (~y & p).mean())
        loss[g] = float(special.huber(2, part["estimate"] - part["amount"]).mean())
    assert_everywhere(rows, net_benefit("y", "p"), benefit)
    assert_everywhere(rows, huber("amount", "estimate", delta=2), loss)
    result = pm.evaluate(rows, "amount", "estimate", by="g", metrics=["mae", huber.using(delta=2)])
    assert dict(result.select("g", "huber_2").rows()) == pytest.approx(loss)


@pytest.mark.parametrize(
    ("columns", "average"), [(("y", "p"), "macro"), (("topic", "guess"), "macro")]
)
def test_a_copy_of_a_built_in_metric_gets_its_intervals(columns, average):
    options = {"by": "g", "average": average, "interval": 0.95, "weight": "w"}
    own, ours = (pm.evaluate(ROWS, *columns, metrics=[m], **options) for m in (dice, "f1"))
    assert_frame_equal(own.rename(lambda name: name.replace("dice", "f1")), ours)


def test_an_unbounded_metric_is_not_clipped():
    names = [percent, "recall"]
    result = pm.evaluate(ROWS, "topic", "guess", metrics=names, average="macro", interval=0.95)
    found = result.row(0, named=True)
    for end in ("", "_low", "_high"):
        assert found[f"percent_macro{end}"] == pytest.approx(
            100 * found[f"recall_macro{end}"], 0.01
        )


def test_the_interval_of_an_unbounded_metric_is_that_of_its_mean():
    random = np.random.default_rng(0)
    y = random.random(5000) < 0.3
    p = y ^ (random.random(5000) < 0.2)
    each = (y & p) - 0.25 * (~y & p)
    result = pm.evaluate(
        pl.DataFrame({"y": y, "p": p}), "y", "p", metrics=net_benefit, interval=0.9
    )
    expected = stats.norm.interval(0.9, each.mean(), stats.sem(each))
    assert result.row(0)[-2:] == pytest.approx(expected, abs=3e-4)


def test_an_undefined_class_never_flatters_a_metric_without_a_worst_value():
    @pm.metric(better="lower")
    def alarms_per_hit(c):
        return c.fp / c.tp

    rows = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "a"]})
    assert rows.select(alarms_per_hit("y", "p", average="macro")).item() is None
    skipping = alarms_per_hit("y", "p", average="macro", zero_division=math.nan)
    assert rows.select(skipping).item() == 1


def test_a_name_replaces_nothing():
    @pm.metric
    def recall(c):
        return c.tn / c.total

    @pm.loss
    def mae(truth, predicted):
        return truth

    ours = pm.evaluate(ROWS, "y", "p", metrics=["recall"])["recall"].item()
    assert ours == ROWS.select(pm.recall("y", "p")).item() != ROWS.select(recall("y", "p")).item()
    with pytest.raises(pm.OptionError, match="twice"):
        pm.evaluate(ROWS, "y", "p", metrics=["recall", recall])
    with pytest.raises(pm.OptionError, match="cannot give mae"):
        pm.evaluate(pm.tally(ROWS, "amount", "estimate", metrics=[mae]), metrics=["mae"])


@pytest.mark.parametrize(
    ("columns", "metric"), [(("y", "p"), net_benefit), (("amount", "estimate"), huber)]
)
def test_tallies_engines_comparisons_and_slices(columns, metric):
    options = {"metrics": [metric], "interval": 0.95}
    expected = pm.evaluate(ROWS, *columns, **options)
    assert_frame_equal(
        pm.evaluate(duckdb.from_arrow(ROWS.to_arrow()), *columns, **options), expected
    )
    stored = pm.tally(ROWS, *columns, by=["g", "m"], metrics=[metric])
    assert_frame_equal(pm.evaluate(stored, **options), expected)
    compared = pm.compare(stored, model="m", baseline="old", metrics=[metric]).row(0, named=True)
    assert compared["ci_low"] < compared["difference"] < compared["ci_high"]
    assert_frame_equal(
        pm.worst_slices(stored, features=["g", "m"], metric=metric),
        pm.worst_slices(ROWS, *columns, features=["g", "m"], metric=metric),
    )


def test_a_tally_knows_that_a_loss_has_changed():
    def declared(limit):
        @pm.loss
        def capped(truth, predicted):
            return (predicted - truth).abs().clip(upper_bound=limit)

        return capped

    stored = pm.tally(ROWS, "amount", "estimate", metrics=[declared(1)])
    assert pm.evaluate(stored, metrics=[declared(1)])["capped"].item() < 1
    with pytest.raises(pm.DataError, match="another formula"):
        pm.evaluate(stored, metrics=[declared(2)])


def test_a_small_change_to_a_loss_is_seen_too():
    def late(limit):
        @pm.loss
        def late(truth, predicted):
            return (truth - predicted).abs() > limit

        return late

    stored = pm.tally(ROWS, "amount", "estimate", metrics=[late(30)])
    with pytest.raises(pm.DataError, match="another formula"):
        pm.evaluate(stored, metrics=[late(31)])


def test_a_total_is_not_compared_between_sizes():
    @pm.metric(better="lower")
    def alarms(c):
        return c.fp

    for call in (
        lambda: pm.compare(ROWS, "y", "p", model="m", baseline="old", metrics=[alarms]),
        lambda: pm.disparity(ROWS, "y", "p", group="m", metrics=[alarms]),
        lambda: pm.worst_slices(ROWS, "y", "p", features=["m"], metric=alarms),
    ):
        with pytest.raises(pm.OptionError, match="grows with the number of rows"):
            call()


def test_a_value_outside_the_range_is_an_error():
    @pm.loss(range=(0, 1))
    def gap(truth, predicted):
        return (truth - predicted).abs()

    @pm.metric(range=(0, 1))
    def odds(c):
        return c.tp / c.fp

    with pytest.raises(pm.DataError, match="outside its range"):
        pm.evaluate(ROWS, "amount", "estimate", metrics=[gap])
    with pytest.raises(pm.DataError, match="outside its range"):
        ROWS.select(odds("topic", "guess", average="macro"))


def test_a_null_loss_makes_the_mean_undefined():
    @pm.loss
    def partial(truth, predicted):
        return pl.when(truth > 0).then(predicted)

    assert ROWS.select(partial("amount", "estimate")).item() is None
    assert pm.evaluate(ROWS, "amount", "estimate", metrics=[partial])["partial"].item() is None


def test_bad_declarations():
    @pm.loss
    def scaled(truth, predicted):
        return (predicted - truth).abs() / truth.mean()

    @pm.metric
    def number(c):
        return 1.0

    with pytest.raises(pm.OptionError, match="value by value"):
        pm.evaluate(ROWS, "amount", "estimate", metrics=[scaled])
    with pytest.raises(pm.OptionError, match="must return a Polars expression"):
        pm.evaluate(ROWS, "y", "p", metrics=[number])
    with pytest.raises(pm.OptionError, match=r"pm\.metric or pm\.loss"):
        pm.evaluate(ROWS, "y", "p", metrics=[lambda c: c.tp])
    with pytest.raises(pm.OptionError, match="no parameter 'dleta'"):
        huber.using(dleta=2)
    for facts in ({"better": "more"}, {"range": (1, 0)}):
        with pytest.raises(pm.OptionError):
            pm.metric(**facts)
