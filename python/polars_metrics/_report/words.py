"""Numbers, groups and metrics in the few words that a page has room for."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence

from polars_metrics._core.text import label_text
from polars_metrics._families.metric import Metric

_LONGEST_LABEL = 100
_AVERAGES = {
    "macro": "Averaged over the classes, which count equally.",
    "weighted": "Averaged over the classes, by their size.",
    "micro": "Over all the classes together.",
    "worst": "For the worst class.",
    "best": "For the best class.",
    "samples": "Averaged over the rows.",
    "ovo": "Averaged over the pairs of classes.",
}


def figure(value: float | None) -> str:
    """Three or four digits, with more only to tell a value from 0 or from 1."""
    if value is None or math.isnan(value):
        return "undefined"
    size = abs(value)
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if size >= 1e15 or 0 < size < 1e-5:
        return f"{value:.2e}"
    for unit, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if size >= max(unit, 1e9 if isinstance(value, int) else 0):
            return f"{value / unit:.4g}{letter}"
    if isinstance(value, int) or size >= 1000:
        return f"{value:,.0f}"
    if size >= 10:
        return f"{value:.{1 if size >= 100 else 2}f}"
    nearest = min(size, 1 - size)
    decimals = min(6, max(3, -math.floor(math.log10(nearest)))) if nearest > 1e-12 else 3
    return f"{value + 0.0:.{decimals + (0 < size < 0.001)}f}"


def signed(value: float | None) -> str:
    return f"+{figure(value)}" if value is not None and value > 0 else figure(value)


def span(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{figure(low)} to {figure(high)}"


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share * 100:.3g}%"


def p_text(p: float | None) -> str:
    return "none" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def surety(p: float) -> str:
    return f"adjusted p {p_text(p)}" if p < 0.001 else f"adjusted p = {p_text(p)}"


def count_of(count: int, noun: str, plural: str = "") -> str:
    return f"{figure(count)} {noun if count == 1 else plural or noun + 's'}"


def listing(items: Sequence[str], most: int = 4, total: int = 0) -> str:
    """`total` is their number, if `items` are only the first of them."""
    more = max(total, len(items)) - most
    shown = [*items[:most], f"{more:,} more"] if more > 0 else items
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def clipped(text: str, most: int = _LONGEST_LABEL) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 + 1 :]}"


def label(value: object) -> str:
    return clipped(f"{value:.6g}" if isinstance(value, float) else label_text(value))


def conditions(keys: Mapping[str, object]) -> str:
    return ", ".join(f"{clipped(name)} = {label(value)}" for name, value in keys.items())


def meaning(metric: Metric) -> str:
    """The first sentence of the metric's own description, its average and its direction."""
    text = " ".join(inspect.cleandoc(metric.formula.__doc__ or "").partition("\n\n")[0].split())
    text = re.split(r"(?<=\.) ", text)[0]
    if metric.is_built_in and "=`" in text:  # It speaks of Python's options.
        text = f"Formula: {metric.definition}."
    elif metric.is_built_in and len(text.split()) <= 4:  # It is hardly more than a name.
        text += f" Formula: {metric.definition}."
    for name, value in metric.arguments.items():
        if value is not None and f"`{name}`" in text:
            text = text.replace(
                f"`{name}`", percent(value) if name == "k" and value < 1 else label(value)
            )
    parts = [
        clipped(text.replace("`", ""), 200),
        _AVERAGES.get(metric.average),
        metric.better and f"{metric.better.capitalize()} is better.",
    ]
    return " ".join(filter(None, parts))
