"""Values as text for people to read, in a terminal, a chart or a page."""

import math


def printable(text: str) -> str:
    """With control characters spelled out, so that users' text cannot act on what shows it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def label_text(value: object) -> str:
    """A key or a label, in full."""
    if value is None:
        return "(null)"
    if isinstance(value, bool):
        return str(value).lower()
    return printable(str(value)) or '""'


def number_text(value: object) -> str:
    """A metric or a count, rounded."""
    if value is None:
        return "null"
    if not isinstance(value, float) or not math.isfinite(value):
        return label_text(value)
    return f"{value:.2e}" if 0 < abs(value) < 1e-4 or abs(value) >= 1e12 else f"{value:.4f}"


def group_text(keys: dict[str, object]) -> str:
    return ", ".join(f"{printable(name)}={label_text(value)}" for name, value in keys.items())
