"""Searches a group's ranking for the best threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_metrics._core.checks import for_group, guarded
from polars_metrics._core.columns import Column, IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Label, Options, number
from polars_metrics._core.scope import Fields, field, record
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.counts import Counts, TwoClasses
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.prices import read_prices, with_prices
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.steps import counts_at, step_list
from polars_metrics._inputs.numbers import threshold_of
from polars_metrics._inputs.scores import read_scored
from polars_metrics._metrics.catalogue import METRICS
from polars_metrics._metrics.declare import expression
from polars_metrics._metrics.docstrings import documented
from polars_metrics._metrics.names import resolve
from polars_metrics._metrics.signatures import IntoMetric

__all__ = ["best_threshold"]


def _value(metric: Metric | str) -> pl.Expr:
    metric = METRICS[metric] if isinstance(metric, str) else metric
    assert isinstance(metric, LabelMetric)
    return label_value(metric, TwoClasses(Counts.read(field), Counts.read(field)), None)


@dataclass(frozen=True, eq=False)
class Criterion:
    objective: pl.Expr
    """To be maximized. Null where a threshold does not qualify."""
    lowest_of_ties: bool = False
    may_flag_nothing: bool = False
    prices: Mapping[str, object] | None = None
    """If a price is a column. The steps then also have `fp_price` and `fn_price`, their sums."""

    @classmethod
    def of(cls, **given: object) -> "Criterion":
        named = [name for name, value in given.items() if value is not None]
        if named == ["min_precision"]:
            enough = _value("precision") >= number("min_precision", given["min_precision"], 0, 1)
            return cls(pl.when(enough).then(_value("recall")))
        if named == ["min_recall"]:
            enough = _value("recall") >= number("min_recall", given["min_recall"], 0, 1)
            return cls(pl.when(enough).then(_value("precision")), lowest_of_ties=True)
        if named == ["max_fpr"]:
            few = _value("fpr") <= number("max_fpr", given["max_fpr"], 0, 1)
            return cls(pl.when(few).then(_value("recall")))
        if named == ["fp_cost", "fn_cost"]:
            cost = METRICS["cost"].using(fp_cost=given["fp_cost"], fn_cost=given["fn_cost"])
            if with_prices(cost) is not cost:
                paid = field("fp_price") + field("fn_price")
                return cls(-paid, may_flag_nothing=True, prices=cost.arguments)
            return cls(-_value(cost), may_flag_nothing=True)
        if named == ["maximize"]:
            return cls(_value(_to_maximize(given["maximize"])), may_flag_nothing=True)
        raise OptionError(
            f"best_threshold needs exactly one criterion: {option('min_precision')}, "
            f"{option('min_recall')}, {option('max_fpr')}, {option('fp_cost')} with "
            f"{option('fn_cost')}, or {option('maximize')}."
        )


def _to_maximize(name: object) -> Metric:
    metric = None if name == "cost" else resolve(name)
    is_of_labels = isinstance(metric, LabelMetric) and metric.average != "samples"
    if metric and is_of_labels and metric.higher_is_better:
        return metric
    raise OptionError(
        f"{as_given('maximize', name)} must name a metric of two classes' labels for which "
        "higher is better, such as " + advice('"f1" or "mcc".', "f1 or mcc.")
    )


def _with_nothing_flagged(steps: pl.Expr, dtype: pl.DataType, paid: Fields) -> pl.Expr:
    """Add a last step whose threshold is above every score."""
    top = field("threshold")
    if dtype.is_float():
        above = pl.when(top < float("inf")).then(float("inf"))
    else:
        above = pl.when(top + 1 > top).then(top + 1)
    tp, fp, fn, tn = map(field, Counts._fields)
    counts = {"tp": tp * 0, "fp": fp * 0, "fn": tp + fn, "tn": fp + tn}
    nothing = record({"threshold": above, **counts, **paid})
    return let(steps, lambda s: pl.concat_list(s, s.list.head(1).list.eval(nothing)))


def search(criterion: Criterion, columns: Mapping[str, Column], options: Options) -> pl.Expr:
    rows = read_scored(columns, options, probability=False)
    threshold, dtype = threshold_of(field("threshold"), rows.score.dtype)
    more, paid, if_nothing, checks = {}, {}, {}, rows.checks.for_group()
    if criterion.prices is not None:
        prices, price_checks = read_prices(criterion.prices, columns)
        is_priced = pl.when(*(each.is_not_null() for each in prices.values()))
        rows, checks = (
            replace(rows, positive=is_priced.then(rows.positive)),
            checks + for_group(price_checks),
        )
        own = pl.when(rows.positive).then(prices["fn_cost"]).otherwise(prices["fp_cost"])
        more = {"price": own if rows.weight is None else own * rows.weight}
        caught, every = field("tp_price"), field("tp_price").max()
        paid = {"fp_price": field("fp_price"), "fn_price": every - caught, "all_missed": every}
        if_nothing = {
            "fp_price": field("fp_price") * 0,
            "fn_price": field("all_missed"),
            "all_missed": field("all_missed"),
        }
    steps = step_list(rows, more).list.eval(
        record({"threshold": threshold, **counts_at(field, lambda e: e), **paid})
    )
    if criterion.may_flag_nothing:
        steps = _with_nothing_flagged(steps, dtype, if_nothing)
    objective = pl.when(field("threshold").is_not_null()).then(criterion.objective)
    best = steps.list.eval(pl.element().filter(objective == objective.max()))
    shown = {name: field(name) for name in ("threshold", *Counts._fields)}
    result = record(shown | {name: _value(name) for name in ("precision", "recall")})
    chosen = best.list.eval(result).list.get(
        -1 if criterion.lowest_of_ties else 0, null_on_oob=True
    )
    return guarded(chosen, checks)


@documented()
def best_threshold(
    truth: IntoColumn,
    score: IntoColumn,
    *,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    fp_cost: float | IntoColumn | None = None,
    fn_cost: float | IntoColumn | None = None,
    maximize: IntoMetric | None = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
) -> pl.Expr:
    """Where to cut, by exactly one criterion.

    A struct of `threshold, tp, fp, fn, tn, precision, recall`, or null where nothing qualifies.
    Passing the threshold to `threshold=` reproduces the rest. Where the least cost or the best
    metric comes from flagging nothing, the threshold is above every score.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 1, 0], "s": [0.9, 0.7, 0.6, 0.4, 0.1]})
    >>> best = df.select(pm.best_threshold("y", "s", min_recall=0.9)).item()
    >>> best["threshold"], best["precision"]
    (0.4, 0.75)
    """
    criterion = Criterion.of(
        min_precision=min_precision,
        min_recall=min_recall,
        max_fpr=max_fpr,
        fp_cost=fp_cost,
        fn_cost=fn_cost,
        maximize=maximize,
    )
    options = Options.of(positive=positive, weight=weight, prices=criterion.prices)
    return expression("best_threshold", partial(search, criterion), truth, score, options)
