"""The exceptions of this package."""

import re

import polars as pl
from polars.exceptions import InvalidOperationError

_ADDED_BY_POLARS = re.compile("\n\n(?:This error occurred|Resolved plan until failure)")


class MetricsError(Exception):
    """Base class of the errors that polars-metrics raises."""


class _RaisedInQueries(MetricsError):
    """Polars catches it, and makes a new one with the query's plan after our message."""

    def __init__(self, message: str) -> None:
        super().__init__(_ADDED_BY_POLARS.split(message, maxsplit=1)[0])


class OptionError(_RaisedInQueries, ValueError):
    """An argument is invalid or cannot apply. Raised at the call."""


class DtypeError(_RaisedInQueries, TypeError):
    """A column's dtype does not suit the call. Raised when the plan is resolved."""


class DataError(_RaisedInQueries, InvalidOperationError, ValueError):
    """A value is invalid. Raised when the query runs."""


class GateError(MetricsError):
    """A result failed `pm.check`. `failures` is a table with a row for each failure."""

    def __init__(self, message: str, failures: pl.DataFrame) -> None:
        super().__init__(message, failures)
        self.failures = failures

    def __str__(self) -> str:
        return str(self.args[0])


class FileError(MetricsError):
    """The command line cannot read or write a file. The message names the file."""
