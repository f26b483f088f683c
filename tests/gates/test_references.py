"""Without a named reference, a rule on a disparity must hold against every group."""

import numpy as np
import polars as pl
import pytest

import polars_metrics as pm
from polars_metrics._gates import references
from support.gates import failures, reasons


def selected(**groups):
    """Each group is given as its size and the number selected."""
    return pl.concat(
        pl.select(g=pl.lit(name), y=1, p=pl.int_range(size) < count)
        for name, (size, count) in groups.items()
    )


def rates(rows, group="g", **options):
    return pm.disparity(rows, "y", "p", group=group, metrics="selection_rate", **options)


def test_the_largest_group_cannot_hide_that_it_is_selected_less():
    rows = selected(a=(600, 180), b=(400, 320))
    ((group, *_, value, reason),) = failures(rates(rows), "ratio_low>=0.8").rows()
    assert (group, value) == ("a", pytest.approx(rates(rows, reference="b")["ratio_low"].item()))
    assert reason.startswith("with g=b as the reference, the ratio is 0.375 and ratio_low is")
    assert not reasons(rates(rows, reference="a"), "ratio_low>=0.8")


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["a", "b"]), pl.Enum(["b", "a"])])
def test_groups_of_equal_size_have_one_verdict(dtype):
    rows = selected(a=(500, 150), b=(500, 400)).cast({"g": dtype})
    assert failures(rates(rows), "ratio_low>=0.8")["g"].to_list() == ["a"]


@pytest.mark.parametrize("group", ["g", ["g", "h"]])
@pytest.mark.parametrize(
    "rule", ["ratio_low>=0.6", "ratio_high<=1.6", "difference_low>-0.25", "ratio<1.3", "value>0.5"]
)
def test_the_failing_groups_are_those_of_every_named_reference(group, rule):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({key: random.integers(0, n, 3000) for key, n in {"k": 2, "g": 4}.items()})
    rate = 0.4 + 0.07 * pl.col("g") + 0.05 * pl.col("k")
    rows = rows.with_columns(y=1, h=pl.col("g") % 2, p=pl.Series(random.random(3000)) < rate)
    expected = set()
    for g in range(4):
        named = rates(rows, group, by="k", reference=g if group == "g" else [g, g % 2])
        expected |= {(row["k"], row["g"]) for row in failures(named, rule).to_dicts()}
    found = failures(rates(rows, group, by="k"), rule)
    assert set(found.select("k", "g").rows()) == expected
    assert 0 < len(expected) < 8


def test_a_group_that_is_not_gated_is_no_reference():
    result = rates(selected(a=(600, 300), b=(500, 250), c=(3, 3)))
    assert reasons(result, "ratio>=0.8")
    assert not reasons(result, "ratio>=0.8", min_rows=10)


def test_what_cannot_be_derived_is_refused(monkeypatch):
    result = rates(selected(a=(60, 30), b=(50, 25), c=(50, 25)))
    assert not reasons(result.head(1), "p_value>=0.05")
    with pytest.raises(pm.OptionError, match="Name the reference="):
        pm.check(result, "p_value>=0.05")
    with pytest.raises(pm.OptionError, match="needs the column 'reference'"):
        pm.check(result.select("g", "metric", "n", "ratio", "missing_share"), "ratio>=0.8")
    monkeypatch.setattr(references, "MOST_PAIRS", 3)
    with pytest.raises(pm.OptionError, match="makes 4 pairs"):
        pm.check(result, "ratio>=0.8")
