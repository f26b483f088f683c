"""One way in which a result fails its gate."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

Row: TypeAlias = dict[str, Any]
ROW = "\1row"
"""The column that has each row's place in the result."""
MISSING, WORSE, INPUT = "missing rows", "not worse", "input"
"""What a failure names as its rule, where that is not one of the user's own."""


class Failure(NamedTuple):
    reason: str
    rule: str = INPUT
    row: int | None = None
    """Its place in the result. None for a failure of the input, or of all groups together."""
    value: float | None = None
    keys: Mapping[str, Any] = {}
    """The keys of what failed."""
    who: str = ""
    """The same in words."""

    @property
    def message(self) -> str:
        return f"{self.who}: {self.reason}" if self.who else self.reason
