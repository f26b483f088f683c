"""Imports point one way, and each trick against Polars' optimizer is still needed."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import polars as pl

import polars_metrics as pm
from polars_metrics._core.workarounds import (
    exact_quotient,
    let,
    once_for_each_group,
)

PACKAGE = Path(pm.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
LAYERS = [
    *("_core", "_tally", "_inputs", "_backends", "_inference", "_families", "_metrics", "_engine"),
    *("_verbs", "_gates", "_namespaces", "plot", "_report", "_files", "_cli"),
    *("__init__", "example", "__main__"),
]
"""A module imports only from its own layer and those before it."""
APART = {"_inference": "_backends", "_families": "_backends", "_metrics": "_backends"}
"""Nothing that computes a metric knows where the rows are."""


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (f"{parent}{alias.name}".split(".") for alias in node.names):
                if name[0] == "polars_metrics":
                    yield name[1] if name[1:] and name[1] in LAYERS else "__init__"


def test_imports_point_one_way():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - {APART.get(layer)}
        wrong += [(path.name, other) for other in imported_layers(path) if other not in allowed]
    assert wrong == []


def test_an_eager_query_still_repeats_a_subexpression():
    def evaluations(square):
        calls = []
        watched = pl.col("x").map_batches(
            lambda x: calls.append(1) or x, pl.Int64, is_elementwise=True
        )
        pl.DataFrame({"x": [1]}).select(square(watched))
        return len(calls)

    assert evaluations(lambda x: x * x) == 2
    assert evaluations(lambda x: let(x, lambda x: x * x)) == 1


def test_the_streaming_engine_still_copies_a_list_before_it_finishes_it():
    def items_read(finish):
        sizes = []
        item = pl.element().map_batches(
            lambda x: sizes.append(len(x)) or x, pl.Int64, is_elementwise=True
        )
        value = finish(pl.col("x").implode(maintain_order=False).list.eval(item).list.sum())
        rows = pl.LazyFrame({"g": 0, "x": range(5)})
        rows.with_columns(whole=value, group=value.over("g")).collect(engine="streaming")
        return sum(sizes)

    assert items_read(lambda value: value) == 2 * 5**2
    assert items_read(once_for_each_group) == 2 * 5


def test_a_constant_divisor_is_still_rounded():
    frame, x = pl.DataFrame({"x": [3, 3]}), pl.col("x")
    assert frame.select(x.cast(pl.Float64) / 10)[0, 0] != 0.3
    assert frame.select(exact_quotient(x, 10))[0, 0] == 0.3


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


def test_no_imports_in_a_circle():
    """Those inside functions count too."""
    graph = {name: set(imported_modules(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()
