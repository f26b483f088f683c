"""The exceptions of this package."""

import polars as pl
from polars.exceptions import InvalidOperationError


class MetricsError(Exception):
    """Base class of the errors that polars-metrics raises."""


class OptionError(MetricsError, ValueError):
    """An argument is invalid or cannot apply. Raised at the call."""


class DtypeError(MetricsError, TypeError):
    """A column's dtype does not suit the call. Raised when the plan is resolved."""


class DataError(MetricsError, InvalidOperationError, ValueError):
    """A value is invalid. Raised by eager verbs.

    Expressions and lazy verbs run inside Polars, which raises the same message as a plain
    `polars.exceptions.InvalidOperationError`. Catch that class to handle both.
    """


class GateError(MetricsError):
    """A result failed `pm.check`. `failures` is a table with a row for each failure."""

    def __init__(self, message: str, failures: pl.DataFrame) -> None:
        super().__init__(message, failures)
        self.failures = failures

    def __str__(self) -> str:
        return str(self.args[0])


class FileError(MetricsError):
    """The command line cannot read or write a file. The message names the file."""
