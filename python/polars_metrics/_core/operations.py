"""Takes an expression apart. It is the one reader of Polars' JSON form, which is not stable."""

import json
from typing import Any

import polars as pl


def last_operation(expr: pl.Expr) -> tuple[str, Any, list[pl.Expr]]:
    """The name of an expression's last operation, its options, and its inputs."""
    try:
        tree = json.loads(expr.meta.serialize(format="json"))
    except (pl.exceptions.ComputeError, ImportError):
        return "AnonymousFunction", None, []
    body: Any
    kind, body = (tree, None) if isinstance(tree, str) else next(iter(tree.items()))
    # The inputs are taken as expressions, because JSON writes inf and NaN as null.
    inputs = expr.meta.pop()[::-1]
    if kind == "Ternary":
        return kind, None, [inputs[2], *inputs[:2]]
    if kind == "BinaryExpr":
        return body["op"], None, inputs
    if kind == "Literal" and not {"Dyn", "Scalar"} & set(body):
        return "Series", None, []
    while kind in ("Function", "Boolean", "Pow", "Trigonometry", "Agg"):
        body = body["function"] if kind == "Function" else body
        kind, body = (body, None) if isinstance(body, str) else next(iter(body.items()))
    return kind, body, inputs
