"""The one record of every metric, which verbs, docs and tests read."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import AVERAGES, Options, one_of
from polars_metrics._core.wording import advice, option, setting

Kind: TypeAlias = Literal[
    "class",
    "binary",
    "agreement",
    "matrix",
    "label sets",
    "ranking",
    "probability",
    "class scores",
    "calibration",
    "regression",
]
"""What a formula reads.

- class: `Counts` of one class against the rest. It takes `average=`.
- binary: `Counts` of the positive class of two.
- agreement: `Agreement`.
- matrix: `Classes`.
- label sets: `Counts` of one multilabel row.
- ranking: `Steps`.
- probability: `Forecasts` of two classes or many.
- class scores: `Forecasts` of many classes, from scores of any range.
- calibration: `Bins`.
- regression: `Amounts`.
"""
LABEL_KINDS = ("class", "binary", "agreement", "matrix")
SCORE_KINDS = ("ranking", "probability", "class scores", "calibration")


Method: TypeAlias = Literal["wilson", "delta", "delong", "mean", "root mean"]
"""How a metric gets its interval: `wilson` for a proportion, `delta` for another bounded metric of
labels, and `mean` or `root mean` where the formula takes one mean of a loss."""

Reads: TypeAlias = Literal["both", "truth", "predicted"]


@dataclass(frozen=True)
class Parameter:
    name: str
    check: Callable[[str, Any], Any]
    """Takes the name and the value. Returns the value, or raises `OptionError`."""


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    formula: Callable[..., pl.Expr]
    definition: str
    undefined: str
    range: tuple[float, float] = (0, 1)
    higher_is_better: bool | None = True
    """None where neither direction is better."""
    parameters: tuple[Parameter, ...] = ()
    pattern: str | None = None
    """The output name, with `{}` for the value of the first parameter."""
    takes_average: bool = False
    takes_labels: bool = False
    """Whether `labels=` applies without an average."""
    above: float | None = None
    """What every input value must exceed."""
    interval: Method | None = None
    mcnemar: bool = False
    """Whether it is a proportion of rows that the truth alone selects."""
    reads: Reads = "both"
    """The side that a row must have to count. Only a metric of two classes can read just one."""


WEIGHTINGS = {"linear": 1, "quadratic": 2}
METRICS: dict[str, Metric] = {}


def register(metric: Metric) -> Metric:
    METRICS[metric.name] = metric
    return metric


@dataclass(frozen=True, eq=False)
class Request:
    """A metric with its average and parameters: one output column."""

    metric: Metric
    average: str = "binary"
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, metric: Metric, average: str = "binary", **given: object) -> "Request":
        one_of(
            "average",
            average,
            AVERAGES,
            "For each class's own value, see class_report and per_class.",
        )
        if average == "samples" and metric.kind != "class":
            raise OptionError(
                f"{metric.name} has no {setting('average', 'samples')}. "
                + advice('Use "macro" or "micro".', "Use macro or micro.")
            )
        values = {p.name: p.check(p.name, given.get(p.name)) for p in metric.parameters}
        return cls(metric, average, values)

    @property
    def name(self) -> str:
        name = self.metric.name
        if self.metric.pattern is not None:
            value = self.parameters[self.metric.parameters[0].name]
            if value is not None:
                name = self.metric.pattern.format(str(value).removesuffix(".0"))
        return name if self.average == "binary" else f"{name}_{self.average}"

    @property
    def needs_two_classes(self) -> bool:
        return self.metric.kind in ("class", "binary") and self.average == "binary"

    @property
    def reads_labels(self) -> bool:
        return self.metric.kind in (*LABEL_KINDS, "label sets")

    @property
    def reads_scores(self) -> bool:
        return self.metric.kind in SCORE_KINDS

    @property
    def uses_labels(self) -> bool:
        return self.metric.takes_labels or self.average != "binary"

    @property
    def distance_powers(self) -> tuple[int, ...]:
        """The powers of the distance between classes that the formula reads."""
        weighting = self.parameters.get("weighting")
        return () if weighting is None else (WEIGHTINGS[weighting],)

    @property
    def interval(self) -> Method | None:
        if self.distance_powers or self.average in ("worst", "best", "samples"):
            return None
        if self.average == "binary":
            return self.metric.interval
        return "delta" if self.metric.kind == "class" else None

    @property
    def by_mcnemar(self) -> bool:
        return self.metric.mcnemar and self.average == "binary"

    def apply(self, counts: object) -> pl.Expr:
        return self.metric.formula(counts, **self.parameters)

    def check_unanswered(self, options: Options) -> None:
        """Refuse to count unanswered rows as wrong where a wrong answer has no one value."""
        if not options.counts_unanswered:
            return
        if self.distance_powers:
            cause = "a null prediction has no distance from the truth"
        elif not self.reads_labels:
            cause = "it reads scores or amounts, and would leave the unanswered rows out"
        else:
            return
        raise OptionError(
            f"{option('unanswered')} cannot count a row as wrong for {self.name}: {cause}. "
            + advice(
                "Fill in the nulls, set unanswered= to error, or ask for that metric in a "
                "call of its own.",
                "Fill in the nulls with --column, pass --unanswered error, or ask for that "
                "metric in a run of its own.",
            )
        )


def side_read(requests: Iterable[Request]) -> Reads:
    """The side that `n` and `n_missing` count: a single one only if every metric reads just it."""
    sides = {request.metric.reads for request in requests}
    return sides.pop() if len(sides) == 1 else "both"


# Nearness in spelling would send these to another metric: "tpr" is one letter from "fpr".
_OTHER_NAMES = {
    "sensitivity": "recall",
    "tpr": "recall",
    "tnr": "specificity",
    "ppv": "precision",
    "iou": "jaccard",
    "auc": "roc_auc",
    "roc_auc_max_error": "roc_auc",
    "pr_auc": "average_precision",
    "ece": "calibration_error",
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_squared_log_error": "msle",
}


def parse(name: str, average: str | None, keywords: Mapping[str, object]) -> Request:
    """The request that an output name stands for. `average` is for a name without its own."""
    stem, suffix = _split_average(name)
    metric, named = _find(stem, name)
    if suffix and not metric.takes_average:
        raise OptionError(f"{stem} takes no average. Ask for {stem!r} instead of {name!r}.")
    chosen = suffix or (average if metric.takes_average else None) or "binary"
    return Request.of(metric, chosen, **keywords, **named)


def metric_named(name: str) -> Metric | None:
    """The metric behind an output name, if there is one."""
    try:
        return _find(_split_average(name)[0], name)[0]
    except OptionError:
        return None


def _split_average(name: str) -> tuple[str, str]:
    stem, _, suffix = name.rpartition("_")
    return (stem, suffix) if suffix in AVERAGES else (name, "")


def _find(stem: str, name: str) -> tuple[Metric, dict[str, object]]:
    if stem in METRICS:
        metric = METRICS[stem]
        if metric.pattern is not None:
            first = metric.parameters[0]
            try:
                first.check(first.name, None)
            except OptionError:
                spelling = metric.pattern.format(f"<{first.name}>")
                raise OptionError(f"{name!r} needs its parameter: write {spelling}.") from None
        return metric, {}
    for metric in METRICS.values():
        if metric.pattern and (match := re.fullmatch(metric.pattern.format("(.+)"), stem)):
            value: Any = match[1]
            with suppress(ValueError):
                value = int(value) if value.isdigit() else float(value)
            return metric, {metric.parameters[0].name: value}
    known = {other: other for other in METRICS} | _OTHER_NAMES
    nearest = difflib.get_close_matches(stem.lower().removesuffix("_score"), known, n=1)
    hint = f" Did you mean {known[nearest[0]]!r}?" if nearest else ""
    raise OptionError(f"unknown metric {name!r}.{hint} The metrics are: {', '.join(METRICS)}.")
