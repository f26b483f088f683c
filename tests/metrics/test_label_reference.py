"""Every label metric beside scikit-learn: as an expression, a verb and from a tally."""

from functools import partial

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_metrics as pm
from support.label_reference import AVERAGED, PARAMETERS, TWO_CLASS, WHOLE, label_reference
from support.running import CONTEXTS, assert_everywhere, assert_same, by_group, column_by_group
from support.tables import NAMES, TEXT, dtype_pairs, label_tables, per_group, recast

FILLS = st.sampled_from([None, None, 0.0, 1.0, float("nan")])
WEIGHTED = st.booleans()
# These read one side alone, so a null on the other must not drop the row from the reference.
STAND_INS = {"prevalence": {"p": "y"}, "selection_rate": {"y": "p"}}


def check(name, frame, dtypes, weighted, context, **options):
    options = {key: value for key, value in options.items() if value is not None}
    judged = frame.with_columns(**STAND_INS.get(name, {}))
    expected = per_group(judged, weighted, partial(label_reference, name, **options))
    frame, text = recast(frame, dtypes), dtypes[0] in TEXT
    if text and "labels" in options:
        options["labels"] = [[*NAMES, "extra"][label] for label in options["labels"]]
    if text and name not in WHOLE and "average" not in options:
        options["positive"] = NAMES[1]
    weight = "w" if weighted else None
    expr = getattr(pm, name)("y", "p", weight=weight, **options, **PARAMETERS.get(name, {}))
    assert_same(CONTEXTS[context](frame, expr), expected, context)

    output = expr.meta.output_name()
    options = {k: v for k, v in options.items() if k not in ("average", "weighting")}
    options |= {"by": "g", "metrics": [output], **(PARAMETERS["cost"] if name == "cost" else {})}
    direct = pm.evaluate(frame, "y", "p", weight=weight, **options)
    assert_same(column_by_group(direct, output), expected, "verb")
    counts = pm.tally(frame.lazy(), "y", "p", by="g", weight=weight)
    stored = pm.evaluate(counts, **options).collect(engine="in-memory")
    assert_same(column_by_group(stored, output), expected, "tally")


@pytest.mark.parametrize("name", AVERAGED + TWO_CLASS + WHOLE)
@given(label_tables(2), dtype_pairs(2), WEIGHTED, st.sampled_from(list(CONTEXTS)), FILLS)
def test_two_classes(name, frame, dtypes, weighted, context, fill):
    check(name, frame, dtypes, weighted, context, zero_division=None if name == "cost" else fill)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "worst", "best"])
@pytest.mark.parametrize("name", AVERAGED)
@given(st.data(), st.sampled_from([4, 2]), WEIGHTED, st.sampled_from(list(CONTEXTS)), FILLS)
def test_averages(name, average, choices, classes, weighted, context, fill):
    frame, dtypes = choices.draw(label_tables(classes)), choices.draw(dtype_pairs(classes))
    labels = choices.draw(st.none() | st.lists(st.integers(0, 4), min_size=1, unique=True))
    check(
        name, frame, dtypes, weighted, context, average=average, labels=labels, zero_division=fill
    )


@pytest.mark.parametrize("name", WHOLE)
@given(label_tables(4), dtype_pairs(4), WEIGHTED, st.sampled_from(list(CONTEXTS)), FILLS)
def test_whole_matrix(name, frame, dtypes, weighted, context, fill):
    check(name, frame, dtypes, weighted, context, zero_division=fill)


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("weighting", ["linear", "quadratic"])
@given(label_tables(4), dtype_pairs(4), WEIGHTED, st.permutations(range(5)))
def test_weighted_kappa(weighting, context, frame, dtypes, weighted, labels):
    check("kappa", frame, dtypes, weighted, context, weighting=weighting, labels=labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("recall", 2, {}),
        ("accuracy", 4, {}),
        ("mcc", 4, {}),
        ("f1", 4, {"average": "macro"}),
        ("specificity", 4, {"average": "weighted", "labels": [3, 0, 9]}),
    ],
)
@given(st.data(), WEIGHTED)
def test_each_way_of_counting_works_in_every_context(name, classes, options, choices, weighted):
    frame = choices.draw(label_tables(classes))
    expected = per_group(frame, weighted, partial(label_reference, name, **options))
    expr = getattr(pm, name)("y", "p", weight="w" if weighted else None, **options)
    assert_everywhere(frame, expr, expected)
    for engine in ("streaming", "in-memory"):
        kept = frame.lazy().group_by("g").having(expr > 0.4321).agg().collect(engine=engine)
        assert set(kept["g"]) == {g for g, value in expected.items() if (value or 0) > 0.4321}


@given(label_tables(4), st.sampled_from(["linear", "quadratic"]), st.sampled_from(TEXT))
def test_an_enum_fixes_the_scale_of_weighted_kappa(frame, weighting, other):
    expected = by_group(frame, pm.kappa("y", "p", weighting=weighting, labels=[3, 1, 0, 2]))
    frame = recast(frame, (pl.String, pl.String))
    scale = pl.Enum([NAMES[place] for place in (3, 1, 0, 2)])
    frame = frame.cast({"y": scale, "p": scale if isinstance(other, pl.Enum) else other})
    assert_same(by_group(frame, pm.kappa("y", "p", weighting=weighting)), expected)
