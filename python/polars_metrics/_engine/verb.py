"""The door of every verb: a LazyFrame gives a LazyFrame, and anything else a DataFrame.

A verb checks its arguments and gives a `Plan`, without reading a row. The plan is run here, at once
or when a lazy result is collected.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, cast, overload

import polars as pl
from polars.io.plugins import register_io_source

from polars_metrics._core.arrays import dividing_freely
from polars_metrics._core.columns import works_row_by_row
from polars_metrics._engine.call import Call, Frame, Source
from polars_metrics._engine.result import Result
from polars_metrics._metrics.docstrings import documented

P = ParamSpec("P")


class Plan(NamedTuple):
    call: Call
    run: Callable[[Call], Result]
    groups_are_apart: bool = True
    """Whether a group's result is the same without the others. An adjusted p-value is not."""

    @dividing_freely
    def result(self, call: Call | None = None) -> Result:
        return self.run(call or self.call)


class Verb(Protocol[P]):
    @overload
    def __call__(self, frame: pl.LazyFrame, *args: P.args, **kwargs: P.kwargs) -> pl.LazyFrame: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, frame: Source, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame: ...

    def result(self, frame: Source, *args: P.args, **kwargs: P.kwargs) -> Result:
        """Run at once, even on a LazyFrame."""


VERBS: dict[str, Verb[...]] = {}


def verb(plan_of: Callable[Concatenate[Source, P], Plan]) -> Verb[P]:
    @functools.wraps(documented()(plan_of))
    def table(frame: Source, *args: Any, **kwargs: Any) -> Frame:
        plan = plan_of(frame, *args, **kwargs)
        if isinstance(frame, pl.LazyFrame):
            return _deferred(plan, plan_of.__name__)
        return plan.result().table

    def result(frame: Source, *args: Any, **kwargs: Any) -> Result:
        plan = plan_of(frame, *args, **kwargs)
        return plan.result()

    signature = inspect.signature(plan_of).replace(return_annotation=Frame)
    vars(table).update(result=result, __signature__=signature)
    VERBS[plan_of.__name__] = cast(Verb[...], table)
    return cast(Verb[P], table)


def _deferred(plan: Plan, name: str) -> pl.LazyFrame:
    """A LazyFrame that runs the plan each time it is collected."""
    schema = plan.result(plan.call.rehearsal()).table.schema
    context = copy_context()  # Polars calls back from a thread of its own.

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        call = plan.call
        # A limit on the rows applies before the filter does.
        if predicate is not None and rows is None and plan.groups_are_apart:
            call = _only_groups(call, predicate)
        table = context.copy().run(plan.result, call).table
        table = table if rows is None else table.head(rows)
        table = table if predicate is None else table.filter(predicate)
        yield table if columns is None else table[columns]

    return register_io_source(frames, schema=schema, is_pure=True, explain_name=name)


def _only_groups(call: Call, predicate: pl.Expr) -> Call:
    """The call without the rows of groups that a filter on the result would drop."""
    keys = call.filterable_keys
    for condition in _conjuncts(predicate):
        names = set(condition.meta.root_names())
        if names and names <= keys and works_row_by_row(condition):
            call = call.where(condition)
    return call


def _conjuncts(predicate: pl.Expr) -> list[pl.Expr]:
    """The conditions that `&` joins."""
    parts = predicate.meta.pop()
    if len(parts) == 2 and any(predicate.meta.eq(a & b) for a, b in (parts, parts[::-1])):
        return [condition for part in parts for condition in _conjuncts(part)]
    return [predicate]
