"""The options that calls share, checked when the call is made."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from polars_metrics._core.columns import IntoColumn, describe, to_expr, works_row_by_row
from polars_metrics._core.errors import OptionError
from polars_metrics._core.limits import MOST_BINS, MOST_LABELS, MOST_THRESHOLDS, require_few_labels
from polars_metrics._core.wording import advice, as_given, option

Label: TypeAlias = str | int | float | bool
Threshold: TypeAlias = float | IntoColumn
Thresholds: TypeAlias = Threshold | Iterable[float]
Average: TypeAlias = Literal[
    "binary", "macro", "micro", "weighted", "worst", "best", "samples", "ovo"
]
Normalize: TypeAlias = Literal["truth", "predicted", "all"]
Breakdown: TypeAlias = Literal["class", "confusion"]
Bins: TypeAlias = int | Literal["logit"]
Unanswered: TypeAlias = Literal["drop", "error", "wrong"]

PRICES = ("fp_cost", "fn_cost")
EVERY_AVERAGE: tuple[str, ...] = get_args(Average)
AVERAGES = tuple(average for average in EVERY_AVERAGE if average != "ovo")
"""The averages of labels. One against one is for `roc_auc` alone."""


def one_of(name: str, value: object, allowed: tuple[object, ...], hint: str = "") -> None:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise OptionError((f"{as_given(name, value)} is not one of {choices}. {hint}").strip())


def number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if low <= result <= high and math.isfinite(result):
            return result
    span = f" of {low:g} or more" if high == math.inf else f" from {low:g} to {high:g}"
    raise OptionError(f"{as_given(name, value)} must be a finite number{span * (low > -math.inf)}.")


def whole(name: str, value: object, low: int = 0, high: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
    raise OptionError(f"{as_given(name, value)} must be a whole number {span}.")


def _label(name: str, value: Any) -> str | int:
    """Text stays text. Booleans and whole numbers become integers, to compare by value."""
    if isinstance(value, str):
        return str.__str__(value)
    try:
        if int(value) == value:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise OptionError(
        f"{option(name)} has {value!r}, which is no label. Use text, a Boolean or a whole number."
    )


def _labels(values: Iterable[Label]) -> tuple[str | int, ...]:
    if isinstance(values, str | Set | Mapping) or not isinstance(values, Iterable):
        raise OptionError(
            f"{as_given('labels', values)} must be a list of the classes, in their order."
        )
    found = list(islice(values, MOST_LABELS + 1))
    require_few_labels(len(found))
    labels = tuple(_label("labels", value) for value in found)
    if not labels:
        raise OptionError(f"{option('labels')} is empty. List the classes, or leave it out.")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise OptionError(
            f"{option('labels')} mixes text and numbers. Write them as the columns do."
        )
    if len(set(labels)) < len(labels):
        raise OptionError(f"{option('labels')} has a duplicate. List each class once.")
    return labels


def _threshold(value: object) -> float | pl.Expr:
    if isinstance(value, str | pl.Expr):
        return to_expr(value, "threshold")
    if isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value):
        return int(value) if isinstance(value, Integral) else float(value)
    raise OptionError(
        f"{as_given('threshold', value)} must be "
        + advice("a number, a column name or an expression.", "a number or a column's name.")
        + " Several numbers are for evaluate, confusion, tally and compare."
    )


def _thresholds(values: Iterable[object]) -> tuple[float, ...]:
    found = [_threshold(value) for value in islice(values, MOST_THRESHOLDS + 1)]
    numbers = sorted({value for value in found if not isinstance(value, pl.Expr)})
    if not 0 < len(numbers) == len(found) <= MOST_THRESHOLDS:
        raise OptionError(
            f"a list as {option('threshold')} must have from 1 to {MOST_THRESHOLDS:,} numbers, "
            "each once."
        )
    return tuple(numbers)


def _zero_division(value: object) -> float:
    if isinstance(value, Real) and (value in (0, 1) or math.isnan(value)):
        return float(value)
    raise OptionError(
        f"{as_given('zero_division', value)} must be "
        + advice('0.0, 1.0 or float("nan").', "0, 1 or nan.")
    )


def _bins(value: object) -> Bins:
    if isinstance(value, str):
        one_of("bins", value, ("logit",), "For bins of equal width, give their number.")
        return "logit"
    return whole("bins", value, 1, MOST_BINS)


def _level(value: object) -> float:
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise OptionError(
        f"{as_given('interval', value)} must be a level between 0 and 1, such as 0.95."
    )


@dataclass(frozen=True, eq=False)
class Options:
    positive: str | int | None = None
    threshold: float | pl.Expr | tuple[float, ...] | None = None
    """Several numbers are sorted."""
    labels: tuple[str | int, ...] | None = None
    weight: pl.Expr | None = None
    count: pl.Expr | None = None
    zero_division: float | None = None
    normalize: Normalize | None = None
    bins: Bins | None = None
    interval: float | None = None
    unanswered: Unanswered = "drop"
    prices: Mapping[str, pl.Expr] = field(default_factory=dict)
    """Those of `PRICES` that are columns."""

    @classmethod
    def of(
        cls,
        *,
        positive: Label | None = None,
        threshold: Threshold | None = None,
        thresholds: Thresholds | None = None,
        prices: Mapping[str, object] | None = None,
        labels: Iterable[Label] | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
        zero_division: float | None = None,
        normalize: Normalize | None = None,
        bins: Bins | None = None,
        interval: float | None = None,
        unanswered: Unanswered = "drop",
    ) -> "Options":
        """A verb that takes a list of thresholds passes its option as `thresholds`."""
        cut: float | pl.Expr | tuple[float, ...] | None = None
        if isinstance(thresholds, Iterable) and not isinstance(thresholds, str):
            cut = _thresholds(thresholds)
        elif (single := threshold if thresholds is None else thresholds) is not None:
            cut = _threshold(single)
        one_of("normalize", normalize, (None, *get_args(Normalize)))
        one_of("unanswered", unanswered, get_args(Unanswered))
        if positive is not None and labels is not None:
            raise OptionError(
                f"{option('positive')} and {option('labels')} cannot be combined: "
                f"{option('positive')} makes the classes true and false. Drop one of them."
            )
        return cls(
            positive=None if positive is None else _label("positive", positive),
            threshold=cut,
            labels=None if labels is None else _labels(labels),
            weight=None if weight is None else to_expr(weight, "weight"),
            count=None if count is None else to_expr(count, "count"),
            zero_division=None if zero_division is None else _zero_division(zero_division),
            normalize=normalize,
            bins=None if bins is None else _bins(bins),
            interval=None if interval is None else _level(interval),
            unanswered=unanswered,
            prices={
                name: to_expr(value, name)
                for name, value in (prices or {}).items()
                if name in PRICES and isinstance(value, str | pl.Expr)
            },
        )

    @property
    def thresholds(self) -> tuple[float, ...]:
        """Empty unless the call has a list of them."""
        return self.threshold if isinstance(self.threshold, tuple) else ()

    @property
    def counts_unanswered(self) -> bool:
        """Whether a row with a truth and a null prediction counts, as a wrong answer."""
        return self.unanswered == "wrong"

    def inputs(self, **columns: IntoColumn | None) -> dict[str, pl.Expr]:
        """Every column that a call reads, by its role."""
        found = {role: to_expr(c, role) for role, c in columns.items() if c is not None}
        if isinstance(self.threshold, pl.Expr):
            found["threshold"] = self.threshold
        if self.weight is not None:
            found["weight"] = self.weight
        if self.count is not None:
            found["repeats"] = self.count  # In a tally, "count" is the rows of a cell.
        found |= self.prices
        self.require_row_by_row(found)
        return found

    def require_row_by_row(self, inputs: Mapping[str, pl.Expr]) -> None:
        """With `count=`, an aggregate such as a median would take each counted row for one."""
        for role, expr in inputs.items() if self.count is not None else ():
            if not (expr.meta.is_column_selection(allow_aliasing=True) or works_row_by_row(expr)):
                raise OptionError(
                    f"with {option('count')}, {describe(expr, role)} must depend on its own row "
                    "alone, since an aggregate would ignore the counts. Add it as a column first."
                )

    def refuse_lone_positive(self, what: str) -> None:
        """Without a threshold, `positive` has nothing to do where every class counts alike."""
        if self.positive is not None and self.threshold is None:
            raise OptionError(
                f"{option('positive')} cannot apply to {what}, "
                "which treats every class alike. Drop it."
            )
