"""Pieces of a static page. Plain text is always escaped, and only `Html` is not."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

from polars_metrics._core.text import printable
from polars_metrics._report.style import PAGE_STYLE, ROOT, STYLE

try:
    import altair as alt
    import vl_convert
except ImportError as error:
    raise ImportError(
        "the report needs charts. Install polars-metrics with its extra [plot]."
    ) from error

LONG_TABLE = 25
"""A table with more rows scrolls within its own box."""
_SMALLEST_SCALE = 0.65


class Html(str):
    """Text that is markup already."""


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else escape(printable(p)) for p in parts))


def tag(name: str, *parts: str, kind: str = "") -> Html:
    """`kind` is a class of our own style sheet."""
    opening = f'<{name} class="{kind}">' if kind else f"<{name}>"
    return Html(f"{opening}{joined(parts)}</{name}>")


def remark(*sentences: str) -> Html:
    text = " ".join(filter(None, sentences))
    return tag("p", text, kind="remark") if text else Html()


def bullets(items: Iterable[str]) -> Html:
    listed = [tag("li", item) for item in items]
    return tag("ul", *listed) if listed else Html()


def folded(summary: str, *parts: str) -> Html:
    return tag("details", tag("summary", summary), *parts)


def section(heading: str, *parts: str) -> Html:
    return tag("section", tag("h2", heading), *parts) if any(parts) else Html()


class Line(NamedTuple):
    """A row of a table."""

    cells: Sequence[str]
    kind: str = ""


def table(names: Sequence[str], numbers: Sequence[str], lines: Sequence[Line]) -> Html:
    """The columns of text, headed by `names`, come before the columns of `numbers`."""

    def row(cell: str, line: Line) -> Html:
        cells = (
            tag(cell, tag("div", text), kind="name") if place < len(names) else tag(cell, text)
            for place, text in enumerate(line.cells)
        )
        return tag("tr", *cells, kind=line.kind)

    breakable = [Html(joined([name]).replace("_", "_<wbr>")) for name in numbers]
    head = tag("thead", row("th", Line([*names, *breakable])))
    body = tag("tbody", *(row("td", line) for line in lines))
    if len(lines) <= LONG_TABLE:
        return tag("div", tag("table", head, body), kind="scroll")
    hint = tag("p", f"Scroll within the table for its {len(lines):,} rows.", kind="remark screen")
    return joined([tag("div", tag("table", head, body), kind="scroll long"), hint])


def charts(drawn: Iterable[Any]) -> Html:
    figures = list(map(_figure, drawn))
    return tag("div", *figures, kind="charts") if figures else Html()


def _figure(chart: Any) -> Html:
    """It shrinks to fit a narrow screen while it can still be read, and then scrolls."""
    # The page is the same whichever theme and data transformer the user's notebook has enabled.
    with alt.theme.enable("default"), alt.data_transformers.enable("default"):
        spec = chart.to_dict(validate=False)
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    width = float(svg.partition('width="')[2].partition('"')[0])
    return tag(
        "figure",
        Html(svg.replace("<svg", f'<svg style="min-width:{width * _SMALLEST_SCALE:.0f}px"', 1)),
    )


def fragment(body: Html) -> str:
    """For a notebook. Its style applies to it alone, and a `$` in a label starts no formula."""
    return f'<style>{STYLE}</style><div class="{ROOT} tex2jax_ignore mathjax_ignore">{body}</div>'


def document(title: str, body: Html) -> str:
    """It has no script, and its policy forbids loading anything."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{tag("title", title)}<style>{PAGE_STYLE}{STYLE}</style></head>
<body><main class="{ROOT}">{body}</main></body></html>
"""
