"""Matrices and reports, as expressions and as verbs."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import polars_metrics as pm
from support.label_reference import class_counts, from_counts, quietly
from support.running import assert_everywhere, assert_same, by_group
from support.tables import label_tables, recast


def complete_parts(frame, weighted):
    for (g,), part in frame.group_by("g"):
        rows = part.drop_nulls(["y", "p", "w"] if weighted else ["y", "p"])
        yield (
            g,
            rows["y"].to_numpy(),
            rows["p"].to_numpy(),
            rows["w"].to_numpy() if weighted else None,
        )


def nested(result, groups):
    return {g: result.filter(pl.col("g").eq_missing(g)).drop("g").to_dicts() for g in groups}


@pytest.mark.parametrize("form", ["seen", "listed", "Boolean"])
@given(st.data(), st.booleans(), st.sampled_from([None, "truth", "predicted", "all"]))
def test_matrix(form, choices, weighted, normalize):
    frame = choices.draw(label_tables(2 if form == "Boolean" else 3))
    order = {"seen": [0, 1, 2], "listed": [2, 5, 0, 1], "Boolean": [0, 1]}[form]
    expected = {}
    for g, y, p, w in complete_parts(frame, weighted):
        counts = mass = np.zeros((len(order), len(order)), int)
        if len(y):
            counts = sk.confusion_matrix(y, p, labels=order)
        if len(y) and (w is None or w.sum()):
            mass = sk.confusion_matrix(y, p, labels=order, sample_weight=w)
        expected[g] = []
        for (i, j), count in np.ndenumerate(counts):
            cell = {"truth": order[i], "predicted": order[j], "count": count}
            if weighted:
                cell["weight"] = float(mass[i, j])
            if normalize:
                whole = {"truth": mass[i], "predicted": mass[:, j], "all": mass}[normalize].sum()
                cell["share"] = mass[i, j] / whole if whole else None
            if count or form != "seen":
                expected[g].append(cell)
    if form == "Boolean":
        frame = recast(frame, (pl.Boolean, pl.Boolean))
    options = {"labels": order if form == "listed" else None, "normalize": normalize}
    weight = "w" if weighted else None
    assert_everywhere(frame, pm.confusion_matrix("y", "p", weight=weight, **options), expected)
    direct = pm.confusion(frame, "y", "p", by="g", weight=weight, **options)
    assert_same(nested(direct, expected), expected)
    stored = pm.confusion(
        pm.tally(frame.lazy(), "y", "p", by="g", weight=weight), by="g", **options
    )
    assert_same(nested(stored.collect(), expected), expected)


@pytest.mark.parametrize("form", ["seen", "listed", "Boolean"])
@given(st.data(), st.booleans())
def test_class_report(form, choices, weighted):
    frame = choices.draw(label_tables(2 if form == "Boolean" else 4))
    labels = [2, 7, 0] if form == "listed" else None
    expected = {}
    for g, y, p, w in complete_parts(frame, weighted):
        expected[g] = []
        for label in labels or np.union1d(y, p):
            empty = not len(y) or (weighted and not w.sum())
            counts = [0] * 4 if empty else class_counts(y, p, w, label)
            row = {"label": label, "support": float(counts[0] + counts[2])}
            row |= dict(zip(["tp", "fp", "fn", "tn"], map(float, counts), strict=True))
            row |= {n: from_counts(n, counts) for n in ("precision", "recall", "specificity", "f1")}
            expected[g].append(row)
    if form == "Boolean":
        frame = recast(frame, (pl.Boolean, pl.Boolean))
    options = {"labels": labels, "weight": "w" if weighted else None}
    assert_everywhere(frame, pm.class_report("y", "p", **options), expected)
    table = pm.per_class(frame, "y", "p", by="g", **options).drop_nulls("label")
    assert_same(nested(table.drop("n", "n_missing", "missing_share"), expected), expected)


@given(label_tables(2), st.sampled_from([None, "w"]))
def test_binary_report_is_the_default_of_evaluate(frame, weight):
    table = pm.evaluate(frame, "y", "p", by="g", weight=weight)
    assert table.columns[1:] == [
        *("n", "n_missing", "tp", "fp", "fn", "tn", "accuracy", "precision", "recall"),
        *("specificity", "npv", "fpr", "fnr", "f1", "balanced_accuracy", "mcc"),
    ]
    expected = {row.pop("g"): row for row in table.to_dicts()}
    assert_everywhere(frame, pm.binary_report("y", "p", weight=weight), expected)
    assert table["n"].sum() + table["n_missing"].sum() == len(frame)
    for name in table.columns[7:]:
        alone = by_group(frame, getattr(pm, name)("y", "p", weight=weight))
        assert_same({g: row[name] for g, row in expected.items()}, alone)


@pytest.mark.parametrize(
    ("dtypes", "order"),
    [
        ((pl.String, pl.Categorical), ["high", "low", "mid"]),
        ((pl.Enum(["low", "mid", "high"]),) * 2, ["low", "mid", "high"]),
        ((pl.String, pl.Enum(["low", "mid", "high"])), ["low", "mid", "high"]),
        (
            (pl.Enum(["mid", "high", "low"]), pl.Enum(["low", "mid", "high"])),
            ["mid", "high", "low"],
        ),
    ],
)
def test_order_of_classes(dtypes, order):
    labels = ["mid", "low", "high"]
    frame = pl.DataFrame({"y": labels, "p": labels}).cast(dict(zip("yp", dtypes, strict=True)))
    assert pm.confusion(frame, "y", "p")["truth"].to_list() == order
    assert pm.per_class(frame, "y", "p")["label"].to_list() == order
    assert frame.select(pm.confusion_matrix("y", "p")).item().struct["truth"].to_list() == order
    assert frame.select(pm.class_report("y", "p")).item().struct["label"].to_list() == order


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int32, pl.UInt32, pl.Int64, pl.UInt64, pl.Int128])
def test_labels_at_the_limits_of_their_dtype(dtype):
    low, high = pl.select(a=dtype.min(), b=dtype.max()).row(0)
    frame = pl.DataFrame({"y": [low, low, high], "p": [low, high, low]}, {"y": dtype, "p": dtype})
    cells = frame.select(pm.confusion_matrix("y", "p")).item().struct.unnest()
    assert cells.rows() == [(low, low, 1), (low, high, 1), (high, low, 1)]


@pytest.mark.large
def test_many_classes_cost_what_was_seen():
    frame = pl.select(y=pl.int_range(100_000), p=pl.int_range(100_000) // 2 * 2)
    assert len(frame.select(pm.confusion_matrix("y", "p")).item()) == 100_000
    expected = quietly(sk.f1_score, frame["y"], frame["p"], average="macro")
    assert frame.select(pm.f1("y", "p", average="macro")).item() == pytest.approx(expected)
