"""A metric: a formula, its facts and its family. Each one is one output column."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, Self, TypeAlias, cast

import polars as pl

from polars_metrics._core.checks import RowCheck, guarded_rows
from polars_metrics._core.columns import works_row_by_row
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import EVERY_AVERAGE, Options, one_of
from polars_metrics._core.wording import advice, option, setting
from polars_metrics._families.family import Family
from polars_metrics._inference.estimate import Method

Better: TypeAlias = Literal["higher", "lower"] | None
Side: TypeAlias = Literal["both", "truth", "predicted"]
Validator: TypeAlias = Callable[[str, Any], Any]
"""Takes a parameter's name and value. Returns the value, or raises `OptionError`."""
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Metric(ABC):
    formula: Callable[..., pl.Expr]
    """Its keyword-only parameters are the metric's own, such as `beta`."""
    family: Family[Any]
    stem: str
    """The name, without parameters and average."""
    better: Better = None
    range: tuple[float, float] = UNBOUNDED
    definition: str | None = None
    undefined: str = "there are no rows"
    """These two are for the docs: the formula, and when its value is null."""
    interval: Method | None = None
    reads: Side = "both"
    """The side that a row must have to count. Only a metric of two classes can read just one."""
    truth: Literal["needed", "optional", "unused"] = "needed"
    takes_weights: bool = True
    validators: Mapping[str, Validator] = field(default_factory=dict)
    pattern: str | None = None
    """The output name, with `{}` for the value of the first parameter."""
    average: str = "binary"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """These two are set by `using`."""

    @property
    @abstractmethod
    def options(self) -> tuple[str, ...]:
        """The options that its expression takes."""

    @property
    def averages(self) -> tuple[str, ...]:
        """What `average=` may be."""
        return ("binary",)

    @property
    def is_built_in(self) -> bool:
        return str(self.formula.__module__).startswith("polars_metrics._metrics.")

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return _keyword_parameters(self.formula)

    def using(self, average: str = "binary", **given: object) -> Self:
        """The metric with its average and parameters checked and filled in."""
        hint = "For each class's own value, see class_report and per_class."
        one_of("average", average, EVERY_AVERAGE, hint)
        if average not in self.averages:
            advised = advice(' Use "macro" or "micro".', " Use macro or micro.")
            raise OptionError(
                f"{self.stem} has no {setting('average', average)}."
                + advised * (len(self.averages) > 1)
            )
        if average in ("worst", "best") and self.better is None:
            raise OptionError(f"{self.stem} has no better direction, and so no {average} class.")
        if unknown := [name for name in given if name not in self.parameters]:
            raise OptionError(f"{self.stem} has no parameter {unknown[0]!r}.")
        arguments = dict(self.arguments)
        for name, parameter in self.parameters.items():
            if given.get(name) is not None:
                arguments[name] = given[name]
            default = None if parameter.default is parameter.empty else parameter.default
            if name in self.validators:
                arguments[name] = self.validators[name](name, arguments.get(name, default))
            elif name not in arguments and parameter.default is parameter.empty:
                raise OptionError(f"{self.stem} needs {option(name)}. Give it with .using().")
        if self.is_built_in and not arguments:
            return cast(Self, _with_average(self, average))
        return replace(self, average=average, arguments=arguments)

    @cached_property
    def name(self) -> str:
        values = [str(v).removesuffix(".0") for v in self.arguments.values() if v is not None]
        name = self.stem
        if not self.is_built_in:
            if len(self.parameters) > 1:
                values = [
                    f"{key}_{value}" for key, value in zip(self.arguments, values, strict=False)
                ]
            name = "_".join([name, *values])
        elif self.pattern is not None and values:
            name = self.pattern.format(values[0])
        return name if self.average == "binary" else f"{name}_{self.average}"

    @property
    def higher_is_better(self) -> bool | None:
        return None if self.better is None else self.better == "higher"

    @property
    def method(self) -> Method | None:
        """How it gets an interval, with this average."""
        return self.interval if self.average == "binary" else None

    @property
    def is_mean_over_classes(self) -> bool:
        """Whether its value depends on which classes are covered. A micro average pools them."""
        return self.average not in ("binary", "micro", "samples")

    @property
    def is_of_search(self) -> bool:
        """Whether it judges what was retrieved, and reads no irrelevant row that was not."""
        return False

    def apply(self, *inputs: object) -> pl.Expr:
        return self.formula(*inputs, **self.arguments)

    def within_range(self, value: pl.Expr) -> pl.Expr:
        """Intervals are held to the range, so a value outside it must be an error."""
        if self.range == UNBOUNDED:
            return value
        low, high = self.range
        message = f"{self.name} has a value outside its range, {low:g} to {high:g}. " + (
            "Check how the tally's sums were made." if self.is_built_in else "Widen the range."
        )
        slack = 1e-9 * (1 + value.abs())
        outside = (value < low - slack) | (value > high + slack)
        return guarded_rows(value, [RowCheck(outside, message, value)])

    def require_rate(self) -> None:
        """For a test between samples of different sizes."""
        if self.is_total:
            raise OptionError(
                f"{self.name} grows with the number of rows, so groups of different sizes cannot "
                "be compared by it. Divide it by a count, such as tp + fp + fn + tn."
            )

    @property
    def is_total(self) -> bool:
        """Whether its value changes when every row is repeated."""
        return False

    def why_no_wrong_answer(self) -> str | None:
        """Why a null prediction cannot be counted as a wrong one, if it cannot."""
        return "it reads scores or amounts, and would leave the unanswered rows out"

    def check_unanswered(self, options: Options) -> None:
        if options.counts_unanswered and (cause := self.why_no_wrong_answer()):
            raise OptionError(
                f"{option('unanswered')} cannot count a row as wrong for {self.name}: {cause}. "
                + advice(
                    "Fill in the nulls, set unanswered= to error, or ask for that metric in a "
                    "call of its own.",
                    "Fill in the nulls with --column, pass --unanswered error, or ask for that "
                    "metric in a run of its own.",
                )
            )


@lru_cache(maxsize=256)
def _keyword_parameters(formula: Callable[..., pl.Expr]) -> dict[str, inspect.Parameter]:
    found = inspect.signature(formula).parameters
    return {name: p for name, p in found.items() if p.kind is p.KEYWORD_ONLY}


@lru_cache(maxsize=512)
def _with_average(metric: Metric, average: str) -> Metric:
    """The same object in each call, so that formulas that were built for it are used again."""
    return replace(metric, average=average)


def row_by_row(metric: Metric, value: object, inputs: Collection[str]) -> None:
    """A user's formula must give an expression in which each value depends on its own row alone.

    A mean or a rank in it would see a group in an expression, but a whole frame in a verb.
    """
    if not isinstance(value, pl.Expr):
        raise OptionError(
            f"{metric.stem} must return a Polars expression, not {type(value).__name__}."
        )
    meta = value.meta
    if not (works_row_by_row(value) and meta.is_length_preserving() and not meta.is_scalar()):
        raise OptionError(
            f"{metric.stem} must be a formula of its arguments that works value by value. Use "
            "no NumPy or SQL in it, and no mean, sum or rank: the library does the aggregating."
        )
    if others := [name for name in value.meta.root_names() if name not in inputs]:
        raise OptionError(
            f"{metric.stem} reads the column {others[0]!r}, but may use only its own arguments."
        )
