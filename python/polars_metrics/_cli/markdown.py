"""A result as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Sequence

import polars as pl

from polars_metrics._cli.tables import cells_of
from polars_metrics._core.text import printable
from polars_metrics._gates.verdict import Verdict

_MOST_FAILURES = 20
_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "#&#8203;"}
"""A space of no width keeps a code host from reading a mention or an issue's number."""


def escaped(text: str) -> str:
    """Users' text, such that it shows as written and does nothing."""
    text = _MARKUP.sub(r"\\\g<0>", printable(text))
    return re.sub("[&<>@#]", lambda found: _ENTITIES[found[0]], text)


def markdown_text(
    result: pl.DataFrame,
    keys: Sequence[str],
    verdict: Verdict | None,
    gates: str,
    notes: Sequence[str],
) -> str:
    """`verdict` is None where there is no gate, and `gates` says what was required."""
    parts = []
    if verdict is not None:
        parts.append(
            f"**Gate {'passed' if verdict.passed else 'failed'}.** Required: {escaped(gates)}."
        )
        listed = [f"- Failed: {escaped(message)}." for message in verdict.messages[:_MOST_FAILURES]]
        if (more := len(verdict.messages) - _MOST_FAILURES) > 0:
            listed.append(f"- And {more:,} more.")
        parts += ["\n".join(listed)] * bool(listed)
    parts += [f"Note: {escaped(note)}" for note in notes]
    columns = [
        (list(map(escaped, cells)), is_number) for cells, is_number in cells_of(result, keys)
    ]
    if verdict is not None and len(verdict.rows):
        words = {True: "passed", False: "**failed**", None: "not gated"}
        columns.append((["gate", *(words[row] for row in verdict.rows)], False))
    header, *rows = (
        f"| {' | '.join(cells)} |" for cells in zip(*(c for c, _ in columns), strict=True)
    )
    rule = "".join("|--:" if is_number else "|---" for _, is_number in columns) + "|"
    return "\n\n".join([*parts, "\n".join([header, rule, *rows])]) + "\n"
