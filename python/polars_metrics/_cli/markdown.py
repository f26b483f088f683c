"""A result as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Sequence

from polars_metrics._cli.tables import TOGETHER, cells_of
from polars_metrics._core.text import printable
from polars_metrics._engine.result import Result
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
    shown: Result,
    together: Result | None,
    verdict: Verdict,
    required: Sequence[str],
    notes: Sequence[str],
) -> str:
    """`required` is what the gates ask for, in words. Without gates it is empty."""
    parts = []
    if required:
        outcome = "passed" if verdict.passed else "failed"
        parts.append(f"**Gate {outcome}.** Required: {escaped(', '.join(required))}.")
        listed = [f"- Failed: {escaped(message)}." for message in verdict.messages[:_MOST_FAILURES]]
        if (more := len(verdict.messages) - _MOST_FAILURES) > 0:
            listed.append(f"- And {more:,} more.")
        parts.append("\n".join(listed))
    parts += [f"Note: {escaped(note)}" for note in notes]
    parts.append(_table(shown, verdict.rows.to_list()))
    if together is not None:
        parts += [TOGETHER, _table(together, [])]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(result: Result, passed: Sequence[bool | None]) -> str:
    columns = [
        (list(map(escaped, cells)), is_number)
        for cells, is_number in cells_of(result.table, result.keys)
    ]
    if passed:
        words = {True: "passed", False: "**failed**", None: "not gated"}
        columns.append((["gate", *(words[row] for row in passed)], False))
    header, *rows = (
        f"| {' | '.join(cells)} |" for cells in zip(*(c for c, _ in columns), strict=True)
    )
    rule = "".join("|--:" if is_number else "|---" for _, is_number in columns) + "|"
    return "\n".join([header, rule, *rows])
