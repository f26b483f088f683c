"""Cleans up when the process is told to stop, even in the middle of a query."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def finally_or_on_stop(clean_up: Callable[[], None]) -> Iterator[None]:
    """Python runs a signal's handler only after Polars returns, so a thread waits instead."""
    is_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in _STOPS if is_main and signal.getsignal(stop) == signal.SIG_DFL]
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def wait() -> None:
        while received := reader.recv(1):
            if received[0] in stops:
                clean_up()
                os._exit(128 + received[0])

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    before = signal.set_wakeup_fd(writer.fileno()) if stops else None
    for stop in stops:
        signal.signal(stop, lambda number, frame: None)
    try:
        yield
    finally:
        clean_up()
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
        if before is not None:
            signal.set_wakeup_fd(before)
        writer.close()
        thread.join()
        reader.close()
