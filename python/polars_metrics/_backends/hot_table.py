"""Raises the one Polars setting that keeps memory flat over many cells.

Polars sums into a "hot" table that stops growing at 131,072 slots. A cell that is pushed out of it
is kept, unmerged, until the query ends, so memory would grow with the rows. A query cannot choose
its own limit: Polars has one for the process, which it reads from the environment on request. So
the variable is set only for the instant of that reading, and a user's own value is never replaced.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

_VARIABLE, _SLOTS = "POLARS_MAX_HOT_TABLE_SIZE", 2**22

_lock = threading.Lock()
_running = 0
"""How many of our own queries need the setting now, over all threads."""


def _raise() -> None:
    if _VARIABLE not in os.environ:
        os.putenv(_VARIABLE, str(_SLOTS))  # Polars sees this, and os.environ does not.
        try:
            pl.Config.reload_env_vars()
        finally:
            os.unsetenv(_VARIABLE)


@contextmanager
def raised() -> Iterator[None]:
    """For a query that we run ourselves. Afterwards Polars has its own limit again."""
    global _running
    with _lock:
        _raise()
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running and _VARIABLE not in os.environ:
                pl.Config.reload_env_vars()
