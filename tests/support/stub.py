"""Writes the built-in metrics' signatures for type checkers. Run it after you declare a metric."""

import inspect
import re
from pathlib import Path

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Threshold, Unanswered
from polars_metrics._metrics import functions
from polars_metrics._metrics.catalogue import METRICS

PATH = Path(functions.__file__).with_suffix(".pyi")
HEAD = """\
# Written from the metrics' declarations by tests/support/stub.py. Do not edit it.

from collections.abc import Iterable
from typing import Literal, Protocol

from polars import Expr

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Threshold, Unanswered
from polars_metrics._families.metric import Metric
from polars_metrics._metrics.signatures import Declared
"""
ALIASES = {
    "Threshold": Threshold,
    "IntoColumn": IntoColumn,
    "Label": Label,
    "Unanswered": Unanswered,
}


def _written(annotation):
    text = re.sub(r"\b(\w+\.)+(?=[A-Z])", "", inspect.formatannotation(annotation))
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text)


def _parameter(parameter, metric):
    annotation = _written(parameter.annotation)
    for alias, meaning in ALIASES.items():
        annotation = annotation.replace(_written(meaning), alias)
    if parameter.name == "average":
        annotation = f"Literal{list(metric.averages)}"
    default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
    return f"{parameter.name}: {annotation}{default}"


def _methods(function):
    metric, parameters = function.metric, inspect.signature(function).parameters
    written = {name: _parameter(parameter, metric) for name, parameter in parameters.items()}
    columns = [
        text for n, text in written.items() if parameters[n].kind != parameters[n].KEYWORD_ONLY
    ]
    options = list(written.values())[len(columns) :]
    arguments = ", ".join([*columns, *(["*"] if options else []), *options])
    using = ["self"]
    if "average" in written:
        using.append(written["average"])
    if metric.parameters:
        using += ["*", *map(written.get, metric.parameters)]
    return (
        f"    def __call__(self, {arguments}) -> Expr: ...\n"
        f"    def using({', '.join(using)}) -> Metric: ...\n"
    )


def text():
    """Metrics with the same signature share a type, which is named after the first of them."""
    parts, types = [HEAD], {}
    for name in METRICS:
        function = getattr(functions, name)
        methods = _methods(function)
        if methods not in types:
            types[methods] = "_" + name.title().replace("_", "")
            parts.append(f"\nclass {types[methods]}(Declared, Protocol):\n{methods}\n")
        summary = function.__doc__.partition("\n")[0]
        parts.append(f'{name}: {types[methods]}\n"""{summary}"""\n')
    return "".join(parts)


if __name__ == "__main__":
    PATH.write_text(text(), encoding="utf-8")
