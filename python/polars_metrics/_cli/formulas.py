"""Turns the SQL of `--define` into a formula of the four counts.

Polars parses it. Its tree is then built again from the counts, with every number a Float64:
as it stands it would read columns, and compute `1 / 3.0` in decimals, to six places.
"""

import json
import operator
from collections.abc import Callable
from io import StringIO
from typing import Any

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._families.labels.counts import Counts, OfClass


def _of_all(pick: Callable[..., pl.Expr]) -> Callable[..., pl.Expr]:
    """The least of some values is undefined if any is. Skipping it could pass a gate."""
    return lambda *values: pl.when(v.is_not_null() for v in values).then(pick(values))


_OF_NUMBERS: dict[str, Callable[..., pl.Expr]] = {
    **dict.fromkeys(("Plus", "Add"), operator.add),
    "Minus": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Generic": operator.pow,
    "Sqrt": pl.Expr.sqrt,
    "Abs": pl.Expr.abs,
    "Exp": pl.Expr.exp,
    "Log": lambda value, base: value.log() / base.log(),
    "Log1p": pl.Expr.log1p,
    "Floor": pl.Expr.floor,
    "Ceil": pl.Expr.ceil,
    "ToFloat": lambda value: value,
    "MinHorizontal": _of_all(pl.min_horizontal),
    "MaxHorizontal": _of_all(pl.max_horizontal),
    "Coalesce": pl.coalesce,
}
_COMPARISONS: dict[str, Callable[..., pl.Expr]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtEq": operator.le,
    "Gt": operator.gt,
    "GtEq": operator.ge,
    "IsNull": pl.Expr.is_null,
    "IsNotNull": pl.Expr.is_not_null,
}
_OF_CONDITIONS: dict[str, Callable[..., pl.Expr]] = {
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
}


def formula_of(sql: str, flag: str) -> OfClass:
    """`flag` leads each error's message."""
    try:
        parsed = pl.sql_expr(sql)
        names, tree = parsed.meta.root_names(), json.loads(parsed.meta.serialize(format="json"))
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise OptionError(
            f"{flag} cannot be read: {cause}. Write SQL such as 'tp / (tp + 2 * fn)'."
        ) from None
    for name in (name for name in names if name.lower() not in Counts._fields):
        raise OptionError(f"{flag} reads {name!r}. A formula can read only tp, fp, fn and tn.")
    if not names:
        raise OptionError(f"{flag} reads none of tp, fp, fn and tn. Write a formula of them.")
    try:
        _built(tree, Counts.read(pl.col))
    except _UnsupportedError as error:
        raise OptionError(f"{flag} {error}") from None
    return lambda counts: _built(tree, counts)


class _UnsupportedError(Exception):
    pass


def _built(tree: Any, counts: Counts) -> pl.Expr:
    """A Float64, which is null where it is undefined. A condition is 1 or 0."""
    match tree:
        case {"Column": name}:
            return counts[Counts._fields.index(name.lower())]
        case {"Literal": _}:
            return _number(tree)
        case {"Alias": [_, word]}:
            raise _UnsupportedError(f"ends in a stray {word!r}. Put an operator before it.")
        case {"Cast": {"expr": inner, "dtype": {"Literal": "Float64" | "Float32"}}}:
            return _built(inner, counts)
        case {"Cast": {"expr": inner, "dtype": {"Literal": "Boolean"}}}:
            return (_built(inner, counts) != 0).cast(pl.Float64)
        case {"Ternary": {"predicate": condition, "truthy": yes, "falsy": no}}:
            chosen = pl.when(_built(condition, counts) != 0).then(_built(yes, counts))
            return chosen.otherwise(_built(no, counts))
        case {"BinaryExpr": {"left": left, "op": function, "right": right}}:
            return _applied(function, [_built(left, counts), _built(right, counts)])
        case {"Function": {"input": inputs, "function": function}}:
            while isinstance(function, dict):
                function = next(iter(function.values()), None)
            return _applied(str(function), [_built(each, counts) for each in inputs])
    raise _unsupported()


def _number(literal: Any) -> pl.Expr:
    values = pl.select(pl.Expr.deserialize(StringIO(json.dumps(literal)), format="json"))
    dtype = values.dtypes[0]
    if not (dtype.is_numeric() or dtype in (pl.Null, pl.Boolean)):
        raise _UnsupportedError("has a value that is no number. Write numbers without quotes.")
    return pl.lit(None if values.item() is None else float(values.item()), pl.Float64)


def _applied(function: str, inputs: list[pl.Expr]) -> pl.Expr:
    if function in _COMPARISONS:
        return _COMPARISONS[function](*inputs).cast(pl.Float64)
    if function in _OF_CONDITIONS:
        return _OF_CONDITIONS[function](*(each != 0 for each in inputs)).cast(pl.Float64)
    if function not in _OF_NUMBERS:
        raise _unsupported()
    value = _OF_NUMBERS[function](*inputs)
    if function in ("Div", "Generic", "Sqrt", "Log", "Log1p"):
        # Polars sorts NaN above every number, so it must not reach a comparison.
        return pl.when(value.is_finite()).then(value)
    return value


def _unsupported() -> _UnsupportedError:
    return _UnsupportedError(
        "has an aggregate, a window or another function that a formula cannot have. The counts "
        "are summed already. Use + - * /, comparisons, CASE, ABS, SQRT, POWER, EXP, LN, FLOOR, "
        "CEIL, LEAST, GREATEST, COALESCE and NULLIF."
    )
