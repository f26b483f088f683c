"""Checks on values that run inside the query, with no Python."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.errors import DataError

_MARK = "polars-metrics: "
_MESSAGE = re.compile(rf'\["{_MARK}(.*?)"(?:\]|, ")', re.DOTALL)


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
    if check.found is None:
        return pl.when(check.bad).then(pl.lit(_MARK + check.message))
    found = pl.when(check.bad).then(check.found).cast(pl.String)
    return pl.concat_str(pl.lit(f"{_MARK}{check.message} Found: "), found)


def assertion(checks: Sequence[RowCheck] | Sequence[GroupCheck]) -> pl.Expr:
    """True, or an error that carries the message of the first check that fails."""
    # Polars has no assert expression, but a strict cast of text fails and quotes the text.
    return pl.coalesce(_message(check) for check in checks).cast(pl.Int8).is_null()


def guarded(value: pl.Expr, checks: Sequence[GroupCheck]) -> pl.Expr:
    """Tie the checks to a group's value, so that they are not optimized away."""
    return pl.when(assertion(checks)).then(value) if checks else value


def guarded_rows(values: pl.Expr, checks: Sequence[RowCheck]) -> pl.Expr:
    """The same for a value in each row."""
    return pl.when(assertion(checks)).then(values) if checks else values


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query, and raise a failed check without the text that Polars wraps it in."""
    with plain_errors():
        return frame.collect(engine="streaming")


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.InvalidOperationError as error:
        if failed := _MESSAGE.search(str(error)):
            raise DataError(failed[1]) from None
        raise
