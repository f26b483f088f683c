"""Measures memory, and imports nothing that would add to it."""

from pathlib import Path


def peak_megabytes() -> float:
    """This process's peak resident memory, on Linux. Unlike getrusage, it omits the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
