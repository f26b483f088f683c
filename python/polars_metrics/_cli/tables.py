"""Results as text for a terminal. Nothing is cut: what is too wide continues below."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_metrics._core.text import group_text, label_text, number_text, printable
from polars_metrics._engine.result import Result
from polars_metrics._gates.worse import overall_keys
from polars_metrics._verbs.grid import classes_in_order, grid

_MOST_GRID_CLASSES = 50
TOGETHER = "All groups together:"
_OVERALL = "overall_"
_FOR_PROGRAMS = {
    "compare": ["level"],
    "disparity": [
        *("level", "reference_named"),
        *("value_low", "value_high", "reference_value_low", "reference_value_high"),
    ],
    "worst_slices": ["conditions"],
}
"""Columns that a gate or a chart reads, and that would only widen a table for people."""


def for_people(result: Result, ruled: Collection[str]) -> tuple[Result, Result | None]:
    """The result to show and, where `compare` has groups, its test of them all together.

    A column is kept if it is `ruled`, so that a failure's value can be found.
    """
    result = result.readable()
    table, together = result.table, None
    values = [name for name in table.columns if name not in result.keys]
    hidden = [name for name in _FOR_PROGRAMS.get(result.kind, ()) if name in values]
    if result.kind == "compare":
        overall = {
            name: name.removeprefix(_OVERALL) for name in values if name.startswith(_OVERALL)
        }
        keys = overall_keys(result)
        tests = pl.DataFrame([table[name] for name in (*keys, *overall)]).rename(overall)
        tests = tests.unique(keys, maintain_order=True)
        if overall and len(tests) < len(table):
            together = replace(result, table=tests, keys=keys)
        hidden += overall
        table = table[sorted(table.columns, key=lambda name: name not in (*result.keys, "verdict"))]
    return replace(result, table=table.drop(n for n in hidden if n not in ruled)), together


class _Column(NamedTuple):
    cells: list[str]
    """The heading, then the values."""
    right: bool

    @property
    def width(self) -> int:
        return max(map(_width, self.cells))

    def padded(self) -> list[str]:
        width = self.width
        spaces = [" " * (width - _width(cell)) for cell in self.cells]
        cells = [s + c if self.right else c + s for s, c in zip(spaces, self.cells, strict=True)]
        return [cells[0], "-" * width, *cells[1:]]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.combining(character) > 0 for character in text)


def _laid_out(keys: list[_Column], others: list[_Column], width: float) -> str:
    """Blocks of columns that fit the width, each led by the keys."""
    blocks = [[*keys]]
    for column in others:
        if (
            len(blocks[-1]) > len(keys)
            and sum(c.width + 2 for c in blocks[-1]) + column.width > width
        ):
            blocks.append([*keys])
        blocks[-1].append(column)
    lines = (zip(*(column.padded() for column in block), strict=True) for block in blocks)
    return "\n".join("".join("  ".join(row).rstrip() + "\n" for row in rows) for rows in lines)


def _cell_text(value: object) -> str:
    """A struct, such as the reference of several group columns, is shown as its values."""
    if isinstance(value, dict):
        return " / ".join(map(label_text, value.values()))
    return label_text(value)


def cells_of(result: pl.DataFrame, keys: Sequence[str]) -> list[_Column]:
    """Each column as text, under its name."""

    def column(series: pl.Series) -> _Column:
        is_number = series.dtype.is_numeric() and series.name not in (*keys, "reference")
        cells = map(number_text if is_number else _cell_text, series.to_list())
        return _Column([printable(series.name), *cells], is_number)

    return [column(result[key]) for key in keys] + [column(s) for s in result if s.name not in keys]


def table_text(result: pl.DataFrame, keys: Sequence[str], width: float) -> str:
    columns = cells_of(result, keys)
    return _laid_out(columns[: len(keys)], columns[len(keys) :], width)


def matrices_text(cells: pl.DataFrame, by: Sequence[str], width: float) -> str:
    """A labelled grid for each group, and for each of `count`, `weight` and `share`."""
    if cells.is_empty():
        return table_text(cells, by, width)
    amounts = [name for name in ("count", "weight", "share") if name in cells and name not in by]
    parts = []
    for group in cells.partition_by(by, maintain_order=True) if by else [cells]:
        title = group_text({key: group[key][0] for key in (*by, "n_periods") if key in group})
        if not (size := len(classes_in_order(group))):
            texts = {"": "no rows\n"}
        elif size > _MOST_GRID_CLASSES:
            listed = table_text(group.drop(by), ["truth", "predicted"], width)
            texts = {f"{size:,} classes, as a list of the cells": listed}
        else:
            texts = {
                name if len(amounts) > 1 else "": _grid(group, name, width) for name in amounts
            }
        for name, text in texts.items():
            heading = ": ".join(filter(None, [title, name]))
            parts.append(f"{heading}\n{text}" if heading else text)
    return "\n".join(parts)


def _grid(cells: pl.DataFrame, amount: str, width: float) -> str:
    side, *others = cells_of(grid(cells.select("truth", "predicted", count=amount)), ["truth"])
    return _laid_out([_Column(["truth \\ predicted", *side.cells[1:]], False)], others, width)
