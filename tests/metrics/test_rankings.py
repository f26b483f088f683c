"""Operating points, the top of a ranking, rows that were never retrieved, and pairs of classes."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import polars_metrics as pm
from polars_metrics._metrics.names import resolve
from support.running import assert_everywhere, assert_same, by_group, column_by_group
from support.score_reference import ndcg
from support.tables import per_group, score_tables, tables

WEIGHT = st.sampled_from([None, "w"])
SMALL = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.6, 0.4, None], "w": 1.0})


def expression(name, **options):
    metric = resolve(name)
    return getattr(pm, metric.stem)("y", "p", **metric.arguments, **options)


def of_one_order(ranked, every):
    """The textbook's values, from the retrieved rows' truth in order and every row's truth."""
    ranked, positives = np.array(ranked), sum(every)
    values = {f"precision_at_{k}": ranked[:k].sum() / k for k in (1, 2, 10)}
    if not positives:
        return values

    def dcg(gains, k):
        return sum(gain / np.log2(place + 2) for place, gain in enumerate(gains[:k]))

    best, precision = sorted(every, reverse=True), ranked.cumsum() / np.arange(1, len(ranked) + 1)
    values |= {
        f"average_precision_at_{k}": (ranked * precision)[:k].sum() / positives for k in (2, 4, 10)
    }
    return values | {
        "reciprocal_rank_2": 1 / (ranked.argmax() + 1) if ranked[:2].any() else 0.0,
        "recall_at_3": ranked[:3].sum() / positives,
        "reciprocal_rank": 1 / (ranked.argmax() + 1) if ranked.any() else 0.0,
        "ndcg": dcg(ranked, None) / dcg(best, None),
        "ndcg_2": dcg(ranked, 2) / dcg(best, 2),
    }


@given(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from([1, 2, 2, 3, None])), max_size=6),
    st.sampled_from(["drop", "wrong"]),
)
def test_ties_give_the_mean_over_their_orders(rows, unanswered):
    scored = [row for row in rows if row[1] is not None]
    every = [y for y, _ in (rows if unanswered == "wrong" else scored)]
    orders = [sorted(order, key=lambda row: -row[1]) for order in permutations(scored)]
    each = pl.DataFrame(of_one_order([y for y, _ in order], every) for order in orders)
    expected = dict.fromkeys(of_one_order([1], [1])) | (each.mean().to_dicts()[0] if every else {})
    frame = pl.DataFrame(rows, {"y": pl.Int64, "p": pl.Int64}, orient="row")
    result = pm.evaluate(frame, "y", "p", metrics=list(expected), unanswered=unanswered)
    assert_same(
        result.to_dicts()[0], {"n": len(every), "n_missing": len(rows) - len(every)} | expected
    )
    exprs = (expression(name, unanswered=unanswered) for name in expected)
    assert_same(frame.select(exprs).to_dicts()[0], expected)


@given(
    tables(st.sampled_from([0, 0, 0.5, 1, 3]), st.integers(-2, 4), (pl.Float64, pl.Float32)),
    st.sampled_from([None, 1, 3, 100]),
)
def test_graded_relevance(frame, k):
    expected = per_group(frame, False, lambda y, s, w: ndcg(y, s, k=k))
    assert_everywhere(frame, pm.ndcg("y", "p", k=k), expected)


@pytest.mark.parametrize("k", [1, 5, 100])
def test_cut_offs_agree_with_trec_eval(k):
    trec, random = pytest.importorskip("pytrec_eval"), np.random.default_rng(k)
    columns = {"g": random.integers(0, 40, 600), "y": random.random(600) < 0.15}
    frame = pl.DataFrame(columns | {"p": random.permutation(600)}).with_row_index()
    relevance, run = {}, {}
    for document, query, y, p in frame.sort("p", descending=True).rows():
        relevance.setdefault(str(query), {})[str(document)] = int(y)
        run.setdefault(str(query), {})[str(document)] = float(p)
    top = {query: dict(list(scores.items())[:k]) for query, scores in run.items()}
    judge = trec.RelevanceEvaluator(relevance, {f"map_cut.{k}", "recip_rank"})
    expected = [
        np.mean([values[name] for values in judge.evaluate(ranked).values()])
        for name, ranked in ((f"map_cut_{k}", run), ("recip_rank", top))
    ]
    names = [f"average_precision_at_{k}", f"reciprocal_rank_{k}"]
    assert_same(pm.evaluate(frame, "y", "p", per="g", metrics=names)[names].row(0), expected)


def test_lift_of_a_number_of_rows():
    result = pm.evaluate(SMALL, "y", "p", metrics=["lift_at_1", "lift_at_2", "lift_at_50"])
    assert_same(result.row(0)[2:], [1.5, 0.75, 1.0])


@pytest.mark.parametrize(
    ("stem", "criterion", "reported"),
    [
        ("recall_at_fpr", "max_fpr", "recall"),
        ("recall_at_precision", "min_precision", "recall"),
        ("precision_at_recall", "min_recall", "precision"),
    ],
)
@given(score_tables(), st.sampled_from([0, 0.1, 0.3, 0.5, 0.6, 1]), WEIGHT)
def test_operating_points_agree_with_best_threshold(
    stem, criterion, reported, frame, limit, weight
):
    best = by_group(frame, pm.best_threshold("y", "p", weight=weight, **{criterion: limit}))
    for g, value in by_group(frame, expression(f"{stem}_{limit}", weight=weight)).items():
        if value is not None:
            assert_same(value, 0.0 if best[g] is None else best[g][reported])
        else:
            assert best[g] is None or best[g]["recall"] is None


@given(score_tables(), WEIGHT)
def test_rows_that_are_never_retrieved(frame, weight):
    """They scale recall by the share of the positive rows that have a score."""
    mass = pl.col("y") * pl.col(weight) if weight else pl.col("y")
    found = by_group(
        frame, (mass.filter(pl.col("p").is_not_null()).sum() / mass.sum()).fill_nan(None)
    )
    names, options = ["average_precision", "recall_at_precision_0.618033"], {"weight": weight}
    wrong = {"by": "g", "metrics": names, "unanswered": "wrong"}
    binned = pm.evaluate(pm.tally(frame, "y", "p", by="g", bins=4, **options), **wrong)
    exact = pm.evaluate(frame, "y", "p", **wrong, **options)
    assert binned["n", "n_missing"].equals(exact["n", "n_missing"])
    for name in names:
        scored = by_group(frame, expression(name, **options))
        expected = {g: share and share * scored[g] for g, share in found.items()}
        assert_everywhere(frame, expression(name, unanswered="wrong", **options), expected)
        assert_same(column_by_group(exact, name), expected)
        for g, value, bound in binned.select("g", name, f"{name}_max_error").rows():
            assert value is expected[g] is None or abs(value - expected[g]) <= bound + 1e-9


def test_a_recall_that_is_never_reached_has_no_precision():
    frame = pl.DataFrame({"y": [1, 1], "p": [0.5, None]})
    names = ["precision_at_recall_0.5", "precision_at_recall_0.9"]
    assert pm.evaluate(frame, "y", "p", metrics=names, unanswered="wrong").row(0) == (2, 0, 1, 0)


@pytest.mark.parametrize(
    "name", ["roc_auc", "gini", "ks", "recall_at_fpr_0.1", "lift_at_2", "recall_at_0.5"]
)
def test_unretrieved_negative_rows_earn_nothing(name):
    with pytest.raises(pm.OptionError, match="in the model's favour"):
        expression(name, unanswered="wrong")


@pytest.mark.parametrize("name", ["roc_auc", "ndcg", "recall_at_2"])
def test_a_null_score_as_an_error(name):
    with pytest.raises(pm.DataError, match="no prediction"):
        SMALL.select(expression(name, unanswered="error"))
    with pytest.raises(pm.DataError, match="no prediction"):
        pm.evaluate(SMALL, "y", "p", metrics=[name], unanswered="error")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("recall_at", {}, "write recall_at_<k>"),
        ("recall_at_fpr", {}, "write recall_at_fpr_<fpr>"),
        ("recall_at_fpr_5", {}, "from 0 to 1"),
        ("recall_at_1.0", {}, "a whole number of rows, such as 10, or a share"),
        ("lift_at_0", {}, "a whole number of rows"),
        ("ndcg_0.5", {}, "a whole number"),
        ("ndcg@10", {}, "mean 'ndcg_10'"),
        ("ndcg_at_10", {}, "mean 'ndcg_10'"),
        ("recall@10", {}, "mean 'recall_at_10'"),
        ("precision_5", {}, "mean 'precision_at_5'"),
        ("tpr_at_fpr_0.01", {}, "mean 'recall_at_fpr_0.01'"),
        ("MRR", {}, "mean 'reciprocal_rank'"),
        ("f1_ovo", {}, "f1 has no average=.ovo"),
        ("average_precision", {"average": "ovo"}, "average_precision has no average=.ovo"),
        ("gini_ovo", {}, "takes no average"),
        ("precision_at_2", {"weight": "w"}, "counts places.*precision_at_0.1"),
        ("ndcg", {"weight": "w"}, "counts places"),
        ("reciprocal_rank", {"weight": "w"}, "counts places"),
        ("ndcg", {"bins": 8}, "exact order"),
        ("reciprocal_rank", {"bins": 8}, "exact order"),
    ],
)
def test_what_is_refused(name, options, message):
    with pytest.raises(pm.OptionError, match=message):
        pm.evaluate(SMALL, "y", "p", metrics=[name], **options)


def test_no_tally_holds_ndcg():
    with pytest.raises(pm.OptionError, match="exact order"):
        pm.tally(SMALL, "y", "p", bins=8, metrics=["ndcg"])
    with pytest.raises(pm.OptionError, match="exact order"):
        pm.evaluate(pm.tally(SMALL, "y", "p", bins=8), metrics=["ndcg"])


def test_grades_are_never_guessed_to_be_relevant():
    frame = pl.DataFrame({"y": [2, 1, 0, -1], "p": [0.9, 0.6, 0.4, 0.1]})
    with pytest.raises(pm.DataError, match="grades of relevance"):
        pm.evaluate(frame, "y", "p", metrics=["precision_at_2"])
    with pytest.raises(pm.DataError, match="below 0"):
        pm.evaluate(frame, "y", "p", metrics=["ndcg"])


@given(score_tables(), st.sampled_from([1, 3, "logit"]))
def test_the_top_rows_from_bins(frame, bins):
    names = [
        "precision_at_3",
        "recall_at_1",
        "lift_at_4",
        "recall_at_fpr_0",
        "precision_at_recall_1",
    ]
    exact, binned = (
        pm.evaluate(frame, "y", "p", by="g", metrics=names, bins=b) for b in (None, bins)
    )
    for name in names:
        assert exact[name].is_null().equals(binned[name].is_null())
        assert ((exact[name] - binned[name]).abs() <= binned[f"{name}_max_error"] + 1e-9).all()


@pytest.mark.parametrize("labels", [None, ["c", "a"]])
@pytest.mark.parametrize("weight", [None, "w"])
def test_one_against_one(labels, weight):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({name: random.integers(0, 5, 60) for name in "abcd"}).with_columns(
        g=np.arange(60) % 2, y=random.choice(list("abc"), 60), w=random.integers(0, 3, 60)
    )

    def auc(part, own, other):
        part = part.filter(pl.col("y").is_in([own, other]))
        return sk.roc_auc_score(part["y"] == own, part[own], sample_weight=weight and part["w"])

    expected = {
        g: np.mean([auc(part, *pair) for pair in permutations(labels or "abc", 2)])
        for (g,), part in frame.group_by("g")
    }
    scores, options = pl.struct(*"abcd"), {"average": "ovo", "labels": labels, "weight": weight}
    assert_everywhere(frame, pm.roc_auc("y", scores, **options), expected)
    result = pm.evaluate(frame, "y", scores, by="g", **options)
    assert_same(column_by_group(result, "roc_auc_ovo"), expected)
    assert frame.filter(y="a").select(pm.roc_auc("y", scores, **options)).item() is None
