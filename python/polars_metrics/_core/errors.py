"""The exceptions of this package."""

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


class FileError(MetricsError):
    """The command line cannot read or write a file. The message names the file."""
