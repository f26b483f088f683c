"""What must hold for every label metric in the registry."""

from itertools import cycle

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_metrics as pm
from polars_metrics._metrics.catalogue import METRICS
from support.label_reference import AVERAGED, FROM_COUNTS, PARAMETERS, TWO_CLASS, WHOLE
from support.running import assert_same
from support.tables import label_tables

AVERAGES = ["macro", "micro", "weighted", "worst", "best"]
CALLS = {
    2: [(name, {}) for name in AVERAGED + TWO_CLASS + WHOLE],
    # The averages take turns. Each metric meets all of them in the tests against references.
    4: [(name, {"average": a}) for name, a in zip(AVERAGED, cycle(AVERAGES))]
    + [(name, {}) for name in WHOLE],
}
pytestmark = pytest.mark.parametrize("classes", [2, 4])


def expressions(classes, **options):
    return [
        getattr(pm, name)("y", "p", **own, **options, **PARAMETERS.get(name, {}))
        for name, own in CALLS[classes]
    ]


def values(frame, classes, **options):
    return frame.group_by("g").agg(expressions(classes, **options)).sort("g").to_dicts()


def test_every_label_metric_has_a_reference(classes):
    assert set(FROM_COUNTS) == set(AVERAGED + TWO_CLASS)
    assert len(CALLS[classes]) == len({e.meta.output_name() for e in expressions(classes)})


@given(st.data())
def test_row_order_and_chunks(classes, choices):
    frame = choices.draw(label_tables(classes))
    shuffled = frame[choices.draw(st.permutations(range(len(frame))))]
    chunked = pl.concat(shuffled.iter_slices(3), rechunk=False)
    assert_same(values(chunked, classes, weight="w"), values(frame, classes, weight="w"))


@given(st.data())
def test_relabelling(classes, choices):
    frame = choices.draw(label_tables(classes))
    names = choices.draw(st.permutations(["", "A", "b", "é"]))
    renamed = frame.with_columns(pl.col("y", "p").replace_strict(range(4), names))
    options = {"positive": names[1]} if classes == 2 else {}
    assert_same(values(renamed, classes, **options), values(frame, classes))


@given(st.data())
def test_integer_weights_are_repeated_rows(classes, choices):
    frame = choices.draw(label_tables(classes, weights=st.integers(1, 4)))
    repeated = frame.with_columns(pl.col("w").repeat_by(pl.col("w").cast(int))).explode("w")
    assert_same(values(frame, classes, weight="w"), values(repeated, classes))


@pytest.mark.slow
@given(st.data(), st.sampled_from([1e-100, 100.0, 1e100]))
def test_the_scale_of_weights(classes, choices, scale):
    frame = choices.draw(label_tables(classes))
    scaled = values(frame, classes, weight=pl.col("w") * scale)
    assert_same(scaled, values(frame, classes, weight="w"))


@given(st.data())
def test_values_stay_in_range(classes, choices):
    for row in values(choices.draw(label_tables(classes)), classes, weight="w"):
        for (name, _), value in zip(CALLS[classes], list(row.values())[1:], strict=True):
            low, high = METRICS[name].range
            assert value is None or low <= value <= high, name


@given(st.data(), st.sampled_from([None, "w"]))
def test_merged_tallies_of_any_split_equal_the_whole(classes, choices, weight):
    frame = choices.draw(label_tables(classes))
    split = choices.draw(st.lists(st.integers(0, 2), min_size=len(frame), max_size=len(frame)))
    parts = [frame.filter(pl.Series(split) == part) for part in range(3)]
    merged = pl.concat(pm.tally(part, "y", "p", by="g", weight=weight) for part in parts)
    names = [expr.meta.output_name() for expr in expressions(classes)]
    options = {"metrics": names, **(PARAMETERS["cost"] if classes == 2 else {})}
    result = pm.evaluate(merged, by="g", **options)
    assert_same(result.drop("n", "n_missing").to_dicts(), values(frame, classes, weight=weight))
    whole = pm.evaluate(frame, "y", "p", weight=weight, **options)
    assert_same(pm.evaluate(merged, **options).to_dicts(), whole.to_dicts())
    retallied = pm.tally(merged, by="g").to_dicts()
    assert_same(retallied, pm.tally(frame, "y", "p", by="g", weight=weight).to_dicts())
