"""What goes to standard error: notes, errors and, on a terminal, progress."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from polars_metrics._text import printable

_ERASE = "\r\x1b[K"
_QUIET_SECONDS = 1.0


class Terminal:
    def __init__(self) -> None:
        self.stage = "starting"
        self.notes: list[str] = []
        self._lock, self._shown = threading.Lock(), False

    def say(self, kind: str, text: str) -> None:
        with self._lock:
            self._erase()
            print(f"polars-metrics: {kind}: {printable(text)}", file=sys.stderr)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say("note", text)

    def _erase(self) -> None:
        if self._shown:
            print(_ERASE, end="", file=sys.stderr, flush=True)
            self._shown = False

    @contextmanager
    def progress(self) -> Iterator[None]:
        """While this is open, show the stage and the time so far."""
        done, start = threading.Event(), time.monotonic()

        def show() -> None:
            wait = _QUIET_SECONDS
            while sys.stderr.isatty() and not done.wait(wait):
                with self._lock:
                    line = f"{time.monotonic() - start:.0f} s: {printable(self.stage)}"
                    print(_ERASE + line[:79], end="", file=sys.stderr, flush=True)
                    self._shown, wait = True, 0.25

        thread = threading.Thread(target=show, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._erase()
