"""Checks on values that run inside the query, and raise `DataError`."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.errors import DataError


@dataclass(frozen=True, eq=False)
class Check:
    bad: pl.Expr
    message: str
    found: pl.Expr | None = None
    """The offending value, for the message."""


class RowCheck(Check):
    """`bad` has a value for each row."""


class GroupCheck(Check):
    """`bad` is an aggregation, with one value for each group."""


def for_group(checks: Iterable[RowCheck], *, show: bool = False) -> list[GroupCheck]:
    """Turn checks of each row into checks of the whole group.

    To `show` an offending value takes another aggregation: cheap on cells, too slow on rows.
    """
    return [
        GroupCheck(
            pl.when(check.bad).then(True).count() > 0,  # Polars does this faster than `any`.
            check.message,
            pl.when(check.bad).then(check.found.cast(pl.String)).min()
            if show and check.found is not None
            else None,
        )
        for check in checks
    ]


def _message(check: Check) -> pl.Expr:
    """Null where the check passes."""
    if check.found is None:
        return pl.when(check.bad).then(pl.lit(check.message))
    found = pl.when(check.bad).then(check.found).cast(pl.String)
    return pl.concat_str(pl.lit(f"{check.message} Found: "), found)


def _raise_first(messages: pl.Series) -> pl.Series:
    if messages.count():
        raise DataError(messages.drop_nulls()[0])
    return messages.is_null().cast(pl.Int8)


def assertion(checks: Sequence[RowCheck] | Sequence[GroupCheck]) -> pl.Expr:
    """True, or a `DataError` with the message of the first check that fails."""
    messages = pl.coalesce(_message(check) for check in checks)
    passed = messages.map_batches(_raise_first, pl.Int8, is_elementwise=True)
    # Polars takes a cast for a step that may fail. So it does not move the checks ahead of a
    # filter or a join, where they would see rows that the user has left out.
    return passed.cast(pl.Boolean)


def guarded(value: pl.Expr, checks: Sequence[GroupCheck]) -> pl.Expr:
    """Tie the checks to a group's value, so that they are not optimized away."""
    return pl.when(assertion(checks)).then(value) if checks else value


def guarded_rows(values: pl.Expr, checks: Sequence[RowCheck]) -> pl.Expr:
    """The same for a value in each row."""
    return pl.when(assertion(checks)).then(values) if checks else values


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query on the streaming engine, whichever engine the user has made the default."""
    try:
        return frame.collect(engine="streaming")
    except KeyboardInterrupt:
        # Python raises a second one at its next call. Here it cannot cut a clean-up short.
        time.sleep(0)
        raise
