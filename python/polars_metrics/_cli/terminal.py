"""What goes to standard error: notes, errors and, on a terminal, progress."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from polars_metrics._core.text import printable

_ERASE = "\r\x1b[K"
_QUIET_SECONDS = 1.0


def _write(text: str) -> None:
    """A closed or full standard error must change neither the output nor the exit code."""
    if sys.stderr is None:
        return
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:  # Python would try again at exit, and then exit with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


class Terminal:
    def __init__(self) -> None:
        self.stage = "starting"
        self.notes: list[str] = []
        self._lock, self._shown = threading.Lock(), False

    def say(self, kind: str, text: str) -> None:
        with self._lock:
            self._erase()
            _write(f"polars-metrics: {kind}: {printable(text)}\n")

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say("note", text)

    def _erase(self) -> None:
        if self._shown:
            _write(_ERASE)
            self._shown = False

    @contextmanager
    def progress(self) -> Iterator[None]:
        """While this is open, show the stage and the time so far."""
        done, start = threading.Event(), time.monotonic()

        def show() -> None:
            wait = _QUIET_SECONDS
            while sys.stderr is not None and sys.stderr.isatty() and not done.wait(wait):
                with self._lock:
                    line = f"{time.monotonic() - start:.0f} s: {printable(self.stage)}"
                    _write(_ERASE + line[:79])
                    self._shown, wait = True, 0.25

        thread = threading.Thread(target=show, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._erase()
