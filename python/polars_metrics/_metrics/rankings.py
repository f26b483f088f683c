"""Metrics of one operating point, and of the top of a ranking."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import number, whole
from polars_metrics._core.wording import as_given
from polars_metrics._families.ranking import bounds
from polars_metrics._families.ranking.graded import Gains
from polars_metrics._families.ranking.steps import Steps
from polars_metrics._metrics.declare import graded_metric, ranking_metric

__all__ = [
    "average_precision_at",
    "lift_at",
    "ndcg",
    "precision_at",
    "precision_at_recall",
    "recall_at",
    "recall_at_fpr",
    "recall_at_precision",
    "reciprocal_rank",
]

_NO_POSITIVES = "no row is truly positive"
_share = partial(number, low=0, high=1)
_bounded = partial(
    ranking_metric,
    better="higher",
    range=(0, 1),
    interval="jackknife",
    binning_error=bounds.order_error,
)


def _rows_or_share(name: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) and int(value) >= 1:
            return int(value)
        if 0 < float(value) < 1:
            return float(value)
    raise OptionError(
        f"{as_given(name, value)} must be a whole number of rows, such as 10, or a share of the "
        "rows between 0 and 1, such as 0.01."
    )


def _places(name: str, value: object) -> int:
    return whole(name, value, 1, 2**31)


def _places_or_all(name: str, value: object) -> int | None:
    return None if value is None else _places(name, value)


_at_k = partial(_bounded, reads_places="up to k", validators={"k": _rows_or_share})


def _precision(s: Steps) -> pl.Expr:
    return s.tp / (s.tp + s.fp)


def _recall(s: Steps) -> pl.Expr:
    return s.tp / (s.tp + s.fn)


def _most(s: Steps, value: pl.Expr, where: pl.Expr) -> pl.Expr:
    """The highest value at a threshold that qualifies. If none does, nothing is flagged."""
    most = pl.when(where & (s.mass > 0)).then(value).max().fill_null(0.0)
    return pl.when(s.positives > 0).then(most)


@_bounded(
    definition="max of recall, over the thresholds with at most this fpr, or else 0",
    undefined="the truth has one class",
    reads_negatives=True,
    validators={"fpr": _share},
    pattern="recall_at_fpr_{}",
)
def recall_at_fpr(s: Steps, *, fpr: float) -> pl.Expr:
    """The recall of `best_threshold` with `max_fpr=`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.4, 0.1]})
    >>> df.select(pm.recall_at_fpr("y", "s", fpr=0.01)).to_dicts()
    [{'recall_at_fpr_0.01': 0.5}]
    """
    return pl.when(s.negatives > 0).then(_most(s, _recall(s), s.fp / (s.fp + s.tn) <= fpr))


@_bounded(
    definition="max of recall, over the thresholds with at least this precision, or else 0",
    undefined=_NO_POSITIVES,
    validators={"precision": _share},
    pattern="recall_at_precision_{}",
)
def recall_at_precision(s: Steps, *, precision: float) -> pl.Expr:
    """The recall of `best_threshold` with `min_precision=`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.4, 0.1]})
    >>> df.select(pm.recall_at_precision("y", "s", precision=0.9)).item()
    0.5
    """
    return _most(s, _recall(s), _precision(s) >= precision)


@_bounded(
    definition="max of precision, over the thresholds with at least this recall, or else 0",
    undefined=_NO_POSITIVES,
    validators={"recall": _share},
    pattern="precision_at_recall_{}",
    flagged=lambda positives, negatives, recall: recall * positives,
)
def precision_at_recall(s: Steps, *, recall: float) -> pl.Expr:
    """The precision of `best_threshold` with `min_recall=`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 1], "s": [0.9, 0.6, 0.4, 0.1]})
    >>> df.select(pm.precision_at_recall("y", "s", recall=0.9)).item()
    0.5
    """
    return _most(s, _precision(s), _recall(s) >= recall)


def _top(s: Steps, k: float) -> tuple[pl.Expr, pl.Expr]:
    """The size of the top `k`, and its positive rows. Rows at the cut count in part."""
    rows, above = s.positives + s.negatives, s.tp_above + s.fp_above
    size = rows * k if k < 1 else pl.when(rows > 0).then(float(k))
    inside = ((size - above) / (s.tp + s.fp - above)).fill_nan(0.0).clip(0, 1)
    return size, (s.mass * inside).sum()


@_at_k(
    definition="positive rows in the top k / k",
    pattern="precision_at_{}",
    flagged=lambda positives, negatives, k: k * (positives + negatives),
)
def precision_at(s: Steps, *, k: float) -> pl.Expr:
    """The share of the top `k` that is positive. It divides by `k`, even with fewer rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.6, 0.1]})
    >>> df.select(pm.precision_at("y", "s", k=2)).to_dicts()
    [{'precision_at_2': 0.75}]
    """
    size, hits = _top(s, k)
    return hits / size


@_at_k(
    definition="positive rows in the top k / positive rows",
    undefined=_NO_POSITIVES,
    pattern="recall_at_{}",
)
def recall_at(s: Steps, *, k: float) -> pl.Expr:
    """The share of the positive rows that are in the top `k`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.4, 0.1]})
    >>> df.select(pm.recall_at("y", "s", k=2)).item()
    0.5
    """
    _, hits = _top(s, k)
    return hits / s.positives


@_at_k(
    range=(0, math.inf),
    definition="positive rate in the top k / positive rate of all rows",
    undefined=_NO_POSITIVES,
    reads_negatives=True,
    pattern="lift_at_{}",
)
def lift_at(s: Steps, *, k: float) -> pl.Expr:
    """How many times more positive rows the top `k` holds than as many random rows would.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.9, 0.6, 0.4, 0.1]})
    >>> df.select(pm.lift_at("y", "s", k=0.25)).to_dicts()
    [{'lift_at_0.25': 4.0}]
    """
    size, hits = _top(s, k)
    return hits / s.positives / (size / (s.positives + s.negatives)).clip(upper_bound=1)


def _sum_over_places(
    term: Callable[[pl.Expr], pl.Expr],
    above: pl.Expr,
    up_to: pl.Expr,
    depth: pl.Expr,
    k: int | None,
) -> pl.Expr:
    """For each run of tied rows, the sum of a term over those of its places within `k`."""
    place = pl.int_ranges(0, depth.cast(pl.Int64).clip(0, k) + 1).explode(empty_as_null=False)
    sums = pl.when(place > 0).then(term(place)).otherwise(0.0).cum_sum()
    first, last = (sums.gather(rows.cast(pl.Int64).clip(0, k)) for rows in (above, up_to))
    return last - first


@graded_metric(
    better="higher",
    range=(0, 1),
    definition="Σ relevance / log2(1 + rank) over the top k, divided by that of the best order",
    undefined="no row is relevant",
    reads_places="always",
    validators={"k": _places_or_all},
    pattern="ndcg_{}",
)
def ndcg(g: Gains, *, k: int | None = None) -> pl.Expr:
    """Normalized discounted cumulative gain. The truth is a relevance of 0 or more.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 0], "s": [0.9, 0.6, 0.1]})
    >>> df.select(pm.ndcg("y", "s", k=1), pm.ndcg("y", "s").round(2)).to_dicts()
    [{'ndcg_1': 0.5, 'ndcg': 0.86}]
    """
    ideal = g.ideal if k is None else g.ideal.head(k)

    def discount(place: pl.Expr) -> pl.Expr:
        return math.log(2) / place.log1p()

    # Tied rows share the discounts of their places equally.
    discounts = _sum_over_places(discount, g.above, g.at_or_above, g.ranked, k)
    shared = discounts / (g.at_or_above - g.above)
    best = (ideal * discount(ideal.cum_count())).sum()
    return ((g.gain * shared).sum() / best).clip(upper_bound=1)


@ranking_metric(
    better="higher",
    range=(0, 1),
    definition="Σ precision at each positive row in the top k / positive rows",
    undefined=_NO_POSITIVES,
    reads_places="always",
    validators={"k": _places},
    pattern="average_precision_at_{}",
)
def average_precision_at(s: Steps, *, k: int) -> pl.Expr:
    """Average precision of the top `k`. Its mean over queries is trec_eval's `map_cut`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 1], "s": [0.9, 0.6, 0.1]})
    >>> df.select(pm.average_precision_at("y", "s", k=2)).to_dicts()
    [{'average_precision_at_2': 0.25}]
    """
    # The mean over every order of tied rows (McSherry and Najork 2008). A positive row is at each
    # of their places equally often, and each tied row before it is positive with this chance.
    above, up_to = s.tp_above + s.fp_above, s.tp + s.fp
    chance = (s.tp - s.tp_above - 1) / (up_to - above - 1).clip(lower_bound=1)
    places = up_to.clip(0, k) - above.clip(0, k)
    harmonic = _sum_over_places(lambda n: 1 / n, above, up_to, s.positives + s.negatives, k)
    precisions = (s.tp_above + 1 - chance * (above + 1)) * harmonic + chance * places
    return ((s.mass * precisions / (up_to - above)).sum() / s.positives).clip(0, 1)


@ranking_metric(
    better="higher",
    range=(0, 1),
    definition="1 / rank of the first positive row, or 0 if that is beyond k",
    undefined=_NO_POSITIVES,
    reads_places="always",
    validators={"k": _places_or_all},
    pattern="reciprocal_rank_{}",
)
def reciprocal_rank(s: Steps, *, k: int | None = None) -> pl.Expr:
    """One over the rank of the first positive row. Its mean over queries is the MRR.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 1], "s": [0.9, 0.6, 0.1]})
    >>> df.select(pm.reciprocal_rank("y", "s")).item()
    0.5
    """
    hits, above, up_to = (pl.when(s.mass > 0).then(n).min() for n in (s.tp, s.fp_above, s.fp))
    # Any number of the negative rows that tie with the first positive ones may come before them.
    misses = (up_to - above).fill_null(0)
    before = pl.int_ranges(0, misses.cast(pl.Int64) + 1).explode(empty_as_null=False)
    is_next = hits / (hits + misses - before)
    is_first = is_next * (1 - is_next).cum_prod().shift(fill_value=1.0)
    rank = above + before + 1
    if k is not None:
        is_first *= rank <= k
    return pl.when(s.positives > 0).then((is_first / rank).sum())
