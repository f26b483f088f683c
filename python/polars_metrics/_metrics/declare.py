"""Turns a formula into a metric, and gives back its expression as a documented function.

Built-in metrics and users' own are declared alike. Declaring registers nothing: the catalogue
lists the built-in ones.
"""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeAlias, overload

import polars as pl

from polars_metrics._core.columns import Column, IntoColumn, to_expr, with_dtypes, with_names
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Options, one_of
from polars_metrics._core.wording import as_given, option, setting
from polars_metrics._core.workarounds import once_for_each_group
from polars_metrics._families.calibration import CALIBRATION, CalibrationMetric
from polars_metrics._families.labels.family import LABELS
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.prices import with_prices
from polars_metrics._families.losses.family import AMOUNTS, FORECASTS, MEDIANS
from polars_metrics._families.losses.metric import Loss, Summary
from polars_metrics._families.losses.statistics import Statistic
from polars_metrics._families.metric import UNBOUNDED, Better, Metric
from polars_metrics._families.ranking.exact import EXACT_RANKING
from polars_metrics._families.ranking.graded import GRADED_RANKING, GradedMetric
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._inputs.observations import always_true
from polars_metrics._metrics.docstrings import documented
from polars_metrics._metrics.signatures import (
    AmountFunction,
    Declared,
    LabelFunction,
    every_argument,
)

Formula: TypeAlias = Callable[..., pl.Expr]
Range: TypeAlias = tuple[float, float]
_ARGUMENTS = inspect.signature(every_argument).parameters


@overload
def metric(formula: Formula, /) -> LabelFunction: ...
@overload
def metric(
    *, better: Better = None, range: Range = UNBOUNDED, **facts: Any
) -> Callable[[Formula], LabelFunction]: ...
def metric(formula: Formula | None = None, /, **facts: Any) -> Any:
    """Declare a metric of the four counts of a class against the rest.

    The result is called like `pm.recall`, and goes into `metrics=`. It has averages and
    intervals, and works on tallies and in engines.

    Parameters
    ----------
    better
        "higher" or "lower". Without it, no gate can tell whether a model got worse.
    range
        The lowest and the highest value that it can take. Without it, it is unbounded.

    Examples
    --------
    >>> @pm.metric(better="higher")
    ... def net_benefit(c: pm.Counts) -> pl.Expr:
    ...     return (c.tp - 0.25 * c.fp) / (c.tp + c.fp + c.fn + c.tn)
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 1, 1, 0]})
    >>> df.select(net_benefit("y", "p")).to_dicts()
    [{'net_benefit': 0.4375}]
    """
    decorate = declaring(LabelMetric, family=LABELS, **facts)
    return decorate if formula is None else decorate(formula)


@overload
def loss(formula: Formula, /) -> AmountFunction: ...
@overload
def loss(
    *, better: Better = "lower", range: Range = UNBOUNDED, **facts: Any
) -> Callable[[Formula], AmountFunction]: ...
def loss(formula: Formula | None = None, /, **facts: Any) -> Any:
    """Declare a metric that is the mean of a loss, from each row's truth and prediction.

    The result is called like `pm.mae`, and goes into `metrics=`. It has intervals, and works on
    tallies and in engines. The mean is null if any row's loss is null, NaN or infinite.

    Parameters
    ----------
    better
        "lower", "higher", or None if neither direction is better.
    range
        The lowest and the highest value that it can take. Without it, it is unbounded.

    Examples
    --------
    >>> @pm.loss
    ... def shortfall(truth: pl.Expr, predicted: pl.Expr) -> pl.Expr:
    ...     return (truth - predicted).clip(lower_bound=0)
    >>> df = pl.DataFrame({"y": [3, 5], "p": [4, 2]})
    >>> pm.evaluate(df, "y", "p", metrics=["mae", shortfall]).to_dicts()
    [{'n': 2, 'n_missing': 0, 'mae': 2.0, 'shortfall': 1.5}]
    """
    decorate = declaring(Loss, family=AMOUNTS, **facts)
    return decorate if formula is None else decorate(formula)


def summary(*reads: Statistic, **facts: Any) -> Callable[[Formula], Declared]:
    """A regression metric that is a formula of these statistics."""
    family = AMOUNTS if all(statistic.merges for statistic in reads) else MEDIANS
    return declaring(Summary, family=family, made_of=reads, **facts)


def forecast_loss(**facts: Any) -> Callable[[Formula], Declared]:
    """A `loss` of `Forecasts`."""
    return declaring(Loss, family=FORECASTS, **{"of": "probabilities", **facts})


def ranking_metric(**facts: Any) -> Callable[[Formula], Declared]:
    return declaring(RankingMetric, family=EXACT_RANKING, **facts)


def graded_metric(**facts: Any) -> Callable[[Formula], Declared]:
    """A `ranking_metric` of `Gains`."""
    return declaring(GradedMetric, family=GRADED_RANKING, **facts)


def calibration_metric(**facts: Any) -> Callable[[Formula], Declared]:
    return declaring(CalibrationMetric, family=CALIBRATION, **facts)


def declaring(kind: type[Metric], **facts: Any) -> Callable[[Formula], Any]:
    """The decorator for one kind of metric. The facts are that class's fields."""
    one_of("better", facts.get("better"), (None, "higher", "lower"))
    ends = facts.get("range", UNBOUNDED)
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Real) for end in ends) and ends[0] < ends[1]):
        raise OptionError(f"{as_given('range', ends)} must be a lowest and a highest value.")

    facts["range"] = tuple(ends)

    def declare(formula: Formula) -> Any:
        stem = getattr(formula, "__name__", "")
        if not stem.isidentifier():
            raise OptionError("a metric is named after its function, so it needs one made by def.")
        return _function(kind(formula=formula, stem=stem, **facts))

    return declare


def _function(declared: Metric) -> Formula:
    second = "score" if declared.family.reads_scores else "predicted"
    own = declared.parameters
    if taken := [name for name in own if name in _ARGUMENTS]:
        raise OptionError(f"{declared.stem} cannot have a parameter {taken[0]!r}. Rename it.")
    columns = {
        "needed": [_ARGUMENTS["truth"], _ARGUMENTS[second]],
        "optional": [
            _ARGUMENTS["truth"],
            _ARGUMENTS[second].replace(default=None, annotation=IntoColumn | None),
        ],
        "unused": [_ARGUMENTS[second]],
    }
    options = [name for name in declared.options if declared.takes_weights or name != "weight"]
    parameters = [*columns[declared.truth], *own.values(), *map(_ARGUMENTS.__getitem__, options)]
    signature = inspect.Signature(parameters, return_annotation=pl.Expr)

    def function(*args: Any, **kwargs: Any) -> pl.Expr:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{declared.stem}() {error}") from None
        truth, predicted = given.pop("truth", None), given.pop(second, None)
        if predicted is None and declared.truth == "optional":
            truth, predicted = None, truth
        elif declared.truth != "unused":
            truth = to_expr(truth, "truth")
        arguments = {name: given.pop(name) for name in own if name in given}
        chosen = declared.using(given.pop("average", "binary"), **arguments)
        options = Options.of(**given, prices=arguments if declared.is_built_in else None)
        return _metric_expression(with_prices(chosen), truth, predicted, options)

    vars(function).update(metric=declared, using=declared.using, __signature__=signature)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(function, attribute, getattr(declared.formula, attribute))
    return documented(declared)(function) if declared.is_built_in else function


def _metric_expression(
    chosen: Metric, truth: IntoColumn | None, predicted: IntoColumn, options: Options
) -> pl.Expr:
    if options.labels is not None and isinstance(chosen, LabelMetric) and not chosen.uses_labels:
        raise OptionError(
            f"{option('labels')} cannot apply to {chosen.name} with "
            f"{setting('average', 'binary')}. Pass another {option('average')}, or name the "
            f"positive class with {option('positive')}."
        )
    if chosen.average != "binary":
        options.refuse_lone_positive(f"average={chosen.average!r}")
    chosen.check_unanswered(options)

    def build(columns: Mapping[str, Column], options: Options) -> pl.Expr:
        if truth is None:
            columns = {**columns, "truth": always_true(columns["predicted"])}
        return chosen.family.expression(chosen, columns, options)

    return expression(chosen.name, build, predicted if truth is None else truth, predicted, options)


def expression(
    name: str,
    build: Callable[[Mapping[str, Column], Options], pl.Expr],
    truth: IntoColumn,
    predicted: IntoColumn,
    options: Options,
) -> pl.Expr:
    """`build` is called once the columns' dtypes are known."""
    inputs = options.inputs(
        truth=to_expr(truth, "truth"), predicted=to_expr(predicted, "predicted")
    )
    value = with_dtypes(inputs, lambda columns: once_for_each_group(build(columns, options)))
    read = {*inputs["truth"].meta.root_names(), *inputs["predicted"].meta.root_names()}
    if options.count is not None or "truth" not in read or not read & {"predicted", "score"}:
        return value.alias(name)

    def unless_a_tally(present: list[str]) -> pl.Expr:
        if "count" in present and ("predicted" in read or "bins" in present):
            raise OptionError(
                "the frame looks like a tally: it has a count column beside its cells, and an "
                f"expression would take each cell for one row. Pass {setting('count', 'count')} "
                "to a metric of labels, call pm.evaluate(tally), or drop the column."
            )
        return value

    return with_names(["count", "bins"], unless_a_tally).alias(name)
