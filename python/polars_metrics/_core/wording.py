"""Lets a message speak in the words of the interface in use: Python, or the command line.

Call these functions when the message is built, never at import.
"""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS: ContextVar[frozenset[str] | None] = ContextVar("flags", default=None)
_SINGULAR = {"metrics": "--metric", "features": "--feature"}


@contextmanager
def on_command_line(flags: Iterable[str]) -> Iterator[None]:
    """Word messages for a subcommand that has these options, named as in Python."""
    token = _FLAGS.set(frozenset(flags))
    try:
        yield
    finally:
        _FLAGS.reset(token)


def advice(python: str, command_line: str) -> str:
    """The one of two wordings that suits the interface in use."""
    return python if _FLAGS.get() is None else command_line


def has_option(name: str) -> bool:
    """Whether a message may advise this option. Only a subcommand is known to lack one."""
    flags = _FLAGS.get()
    return flags is None or name in flags


def flag_of(name: str) -> str:
    return _SINGULAR.get(name, "--" + name.replace("_", "-"))


def option(name: str) -> str:
    """`positive=` or `--positive`."""
    return advice(f"{name}=", flag_of(name))


def setting(name: str, value: str | float) -> str:
    """An option with a value to type: `average="macro"` or `--average macro`."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    python = f'"{text}"' if isinstance(value, str) else text
    return advice(f"{name}={python}", f"{flag_of(name)} {shlex.quote(text)}")


def as_given(name: str, value: object) -> str:
    """An option with the user's value, quoted to show stray spaces: `--positive 'spam '`."""
    return advice(f"{name}={value!r}", f"{flag_of(name)} {value!r}")
