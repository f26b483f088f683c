"""Pieces of a static page. It has no script, and its policy forbids loading anything."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import polars as pl

from polars_metrics._core.text import label_text, number_text, printable

try:
    import vl_convert
except ImportError as error:
    raise ImportError(
        "the report needs charts. Install polars-metrics with its extra [plot]."
    ) from error

_MOST_ROWS, _MOST_COLUMNS = 2000, 7
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: white;
  max-width: 1180px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 2em; border-bottom: 1px solid #ddd }
.scroll { overflow: auto; max-height: 40em; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .3em .5em; border-bottom: 1px solid #e5e5e5;
  text-align: right; vertical-align: top }
td { white-space: nowrap }
thead th { position: sticky; top: 0; background: #f3f3f3 }
.name { text-align: left }
td.name div { max-width: 22em; width: max-content; white-space: normal; overflow-wrap: anywhere }
small { display: block; color: #595959; font-size: 70% }
.tiles, .charts { display: flex; flex-wrap: wrap; gap: .7em }
.tiles div { border: 1px solid #ddd; border-radius: 6px; padding: .5em .9em; min-width: 7em }
.tiles dd { margin: 0; font-size: 140%; font-variant-numeric: tabular-nums }
.tiles small { font-size: 60% }
.charts { gap: 2em }
figure { margin: 1em 0; max-width: 100%; overflow-x: auto }
.note { border-left: 4px solid #E69F00; background: #fdf6e7; padding: .4em .8em }
@media print { .scroll { max-height: none } }
"""


def _text(text: str) -> str:
    return escape(printable(text))


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{_text(text)}</p>'


def charts(*drawn: Any) -> str:
    figures = (vl_convert.vegalite_to_svg(c.to_dict(), allowed_base_urls=[]) for c in drawn)
    return f'<div class="charts">{"".join(f"<figure>{svg}</figure>" for svg in figures)}</div>'


def _value(row: dict[str, Any], name: str) -> str:
    """A number, with its interval below it."""
    value = row[name]
    text = (
        "undefined"
        if value is None
        else f"{value:,}"
        if isinstance(value, int)
        else number_text(value)
    )
    if row.get(f"{name}_low") is None:
        return text
    low, high = (number_text(row[name + end]) for end in ("_low", "_high"))
    return f"{text}<small>{low} to {high}</small>"


def _measures(frame: pl.DataFrame, keys: Sequence[str]) -> list[str]:
    names = [name for name in frame.columns if name not in keys]
    return [name for name in names if not name.endswith(("_low", "_high"))]


def tiles(one_row: pl.DataFrame) -> str:
    row = one_row.row(0, named=True)
    items = (
        f"<div><dt>{_text(n)}</dt><dd>{_value(row, n)}</dd></div>" for n in _measures(one_row, [])
    )
    return f'<dl class="tiles">{"".join(items)}</dl>'


def table(frame: pl.DataFrame, keys: Sequence[str]) -> str:
    """Too many columns for the page continue in a second table, led by the keys again."""
    rows, measures = frame.head(_MOST_ROWS).to_dicts(), _measures(frame, keys)
    blocks = math.ceil(len(measures) / _MOST_COLUMNS)
    step = math.ceil(len(measures) / blocks)
    html = "".join(
        _block(rows, keys, measures[n : n + step]) for n in range(0, len(measures), step)
    )
    if len(frame) <= _MOST_ROWS:
        return html
    more = f"The first {_MOST_ROWS:,} of {len(frame):,} rows. The other subcommands list them all."
    return paragraph(more, "note") + html


def _block(rows: list[dict[str, Any]], keys: Sequence[str], measures: Sequence[str]) -> str:
    head = [f'<th class="name">{_text(key)}</th>' for key in keys]
    head += [f"<th>{_text(name)}</th>" for name in measures]
    lines = (
        "".join(f'<td class="name"><div>{_text(label_text(row[key]))}</div></td>' for key in keys)
        + "".join(f"<td>{_value(row, name)}</td>" for name in measures)
        for row in rows
    )
    body = "".join(f"<tr>{line}</tr>\n" for line in lines)
    inner = f"<thead><tr>{''.join(head)}</tr></thead><tbody>{body}</tbody>"
    return f'<div class="scroll"><table>{inner}</table></div>'


def document(
    title: str, about: Iterable[str], notes: Iterable[str], sections: dict[str, str]
) -> str:
    body = "".join([*map(paragraph, about), *(paragraph(note, "note") for note in notes)])
    body += "".join(
        f"<section><h2>{_text(h)}</h2>\n{html}</section>\n" for h, html in sections.items() if html
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)}</title><style>{_STYLE}</style></head>
<body><h1>{_text(title)}</h1>
{body}</body></html>
"""
