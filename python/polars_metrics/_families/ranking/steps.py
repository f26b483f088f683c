"""A group's scores as steps down a ranking: what is flagged as the threshold falls."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.packing import packed, unpacked
from polars_metrics._core.scope import Fields, Get, field, gathered, record
from polars_metrics._families.labels.counts import Counts
from polars_metrics._inputs.scores import Scored

_TRUE = pl.lit(True)


@dataclass(frozen=True, eq=False)
class Steps:
    """Each field has a value for each step, except the two totals."""

    mass: pl.Expr
    """The positive rows that the step stands for, unless they count as never retrieved."""
    tp: pl.Expr
    fp: pl.Expr
    """Positive and negative rows at or above the step's score."""
    tp_above: pl.Expr
    fp_above: pl.Expr
    """The same, strictly above it."""
    fn: pl.Expr
    tn: pl.Expr
    """The same, below it."""
    positives: pl.Expr
    negatives: pl.Expr
    is_tied: pl.Expr = _TRUE
    """Whether the step's rows have one score. Those of a bin may not."""

    @classmethod
    def counted(cls) -> "Steps":
        """From columns that have the fields of `StepCounts`, in an aggregation of each group."""
        tp, fp, tp_above, fp_above = map(pl.col, ("tp", "fp", "tp_above", "fp_above"))
        positives, negatives = tp.last(), fp.last()
        mass = (tp - tp_above) * pl.col("score").is_not_nan()
        return cls(
            mass, tp, fp, tp_above, fp_above, positives - tp, negatives - fp, positives, negatives
        )


def counts_at(get: Get, whole: Callable[[pl.Expr], pl.Expr]) -> Fields:
    """The four counts at each step. `whole` spreads an aggregation over the group."""
    tp, fp = get("tp"), get("fp")
    return Counts(tp, fp, whole(tp.max()) - tp, whole(fp.max()) - fp)._asdict()


def sort_key(score: Column) -> pl.Expr:
    """Integers with the order and the ties of the scores. They sort faster than floats."""
    if score.dtype not in (pl.Float32, pl.Float64):
        return score.expr
    dtype, width = (pl.Int32, 32) if score.dtype == pl.Float32 else (pl.Int64, 64)
    bits = score.expr.cast(score.dtype).reinterpret(dtype=dtype)
    # A float is a sign and a magnitude, so negative ones are mirrored. That makes -0.0 equal 0.0.
    return pl.when(bits < 0).then(pl.lit(-(2 ** (width - 1)), dtype) - bits).otherwise(bits)


def row_list(rows: Scored, kept: pl.Expr, more: Fields | None = None) -> pl.Expr:
    """A group's `kept` rows, as a list of structs of `score`, `positive`, any `weight`, and `more`.

    The rows that are kept must have a truth, and a weight above 0.
    """
    score = rows.score.expr
    weight = pl.lit(1.0, pl.Float64) if rows.weight is None else rows.weight
    names = ["score", "positive"] + ([] if rows.weight is None else ["weight"])
    if more or not rows.score.dtype.is_float():
        row = dict(zip(names, (score, rows.positive, weight), strict=False))
        return gathered(record(row | (more or {})).filter(kept))
    signed = pl.when(rows.positive).then(weight).otherwise(-weight)
    lists = gathered(packed(score.cast(pl.Float64).fill_null(math.nan), signed).filter(kept))
    score, signed = unpacked(pl.element(), pl.Float64, pl.Float64)
    fields = score.cast(rows.score.dtype), signed > 0, signed.abs()
    return lists.list.eval(record(dict(zip(names, fields, strict=False))))


def step_list(rows: Scored, more: Mapping[str, pl.Expr] | None = None) -> pl.Expr:
    """A list of `{threshold, tp, fp, tp_above, fp_above}`, from the highest score down.

    Each amount in `more` is run down the ranking too, as `tp_<name>` and so on.
    """
    others = {f"_{name}": amount for name, amount in (more or {}).items()}
    amounts = {"": pl.lit(1, pl.Int8) if rows.weight is None else field("weight")}
    amounts |= {suffix: field(suffix) for suffix in others}
    kept = rows.complete if rows.weight is None else rows.complete & (rows.weight > 0)
    score = field("score")
    running = {
        f"{side}{suffix}": pl.when(where).then(amount).otherwise(0).cum_sum()
        for side, where in (("tp", field("positive")), ("fp", ~field("positive")))
        for suffix, amount in amounts.items()
    }
    last_of_ties = score.ne_missing(score.shift(-1))
    above = {f"{name}_above": field(name).shift(fill_value=0) for name in running}
    return (
        row_list(rows, kept, others)
        .list.eval(pl.element().sort_by(score, descending=True))
        .list.eval(record({"threshold": score, **running}).filter(last_of_ties))
        .list.eval(pl.element().struct.with_fields(**above))
    )


def over_steps(rows: Scored, formula: Callable[[Steps], pl.Expr]) -> pl.Expr:
    """Apply a formula to rows that have no weights, within Polars alone."""
    # Sorting bare numbers is much faster than sorting rows. So each class is sorted by itself,
    # and every positive row is a step whose counts are found by binary search.
    score = sort_key(rows.score)
    sides = {"positive": rows.positive, "negative": ~rows.positive}
    lists = {
        name: gathered(score.filter(rows.complete & side)).list.sort()
        for name, side in sides.items()
    }
    positive, negative = (field(name).explode(empty_as_null=False) for name in sides)
    positives, negatives = positive.len().cast(pl.Float64), negative.len().cast(pl.Float64)
    fn, tn = positive.search_sorted(positive, "left"), negative.search_sorted(positive, "left")
    steps = Steps(
        mass=pl.lit(1.0),
        tp=positives - fn,
        fp=negatives - tn,
        fn=fn,
        tn=tn,
        tp_above=positives - positive.search_sorted(positive, "right"),
        fp_above=negatives - negative.search_sorted(positive, "right"),
        positives=positives,
        negatives=negatives,
    )
    return pl.list(record(lists)).list.agg(formula(steps))
