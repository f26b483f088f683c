"""Turns the SQL of `--define` into a formula of the four counts.

Polars parses it. It is then built again from the counts, with every number a Float64:
as it stands it would read columns, and compute `1 / 3.0` in decimals, to six places.
"""

import operator
from collections.abc import Callable
from numbers import Number

import polars as pl

from polars_metrics._core.errors import OptionError
from polars_metrics._core.operations import last_operation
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
    **dict.fromkeys(("ToFloat", "ToFloat32", "ToFloat64"), lambda value: value),
    "Ternary": lambda condition, yes, no: pl.when(condition != 0).then(yes).otherwise(no),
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
    "ToBoolean": lambda condition: condition,
}


def formula_of(sql: str, flag: str) -> OfClass:
    """`flag` leads each error's message."""
    try:
        parsed = pl.sql_expr(sql)
        names = parsed.meta.root_names()
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise OptionError(
            f"{flag} cannot be read: {cause}. Write SQL such as 'tp / (tp + 2 * fn)'."
        ) from None
    for name in (name for name in names if name.lower() not in Counts._fields):
        raise OptionError(f"{flag} reads {name!r}. A formula can read only tp, fp, fn and tn.")
    if not names:
        raise OptionError(f"{flag} reads none of tp, fp, fn and tn. Write a formula of them.")
    _built(parsed, Counts.read(pl.col), flag)
    return lambda counts: _built(parsed, counts, flag)


def _built(expr: pl.Expr, counts: Counts, flag: str) -> pl.Expr:
    """A Float64, which is null where it is undefined. A condition is 1 or 0."""
    name, detail, inputs = last_operation(expr)
    if name == "Column":
        return counts[Counts._fields.index(detail.lower())]
    if name == "Literal":
        value = pl.select(expr).item()
        if not isinstance(value, Number | None):
            raise OptionError(
                f"{flag} has a value that is no number. Write numbers without quotes."
            )
        return pl.lit(None if value is None else float(value), pl.Float64)  # type: ignore[arg-type]
    if name == "Alias":
        word = expr.meta.output_name()
        raise OptionError(f"{flag} ends in a stray {word!r}. Put an operator before it.")
    if name == "Sql":
        name = str(detail.get("Binary") if isinstance(detail, dict) else detail)
    if name == "Cast":
        name = f"To{detail['dtype'].get('Literal')}"
    if name not in _OF_NUMBERS | _COMPARISONS | _OF_CONDITIONS:
        raise OptionError(
            f"{flag} has an aggregate, a window or another function that a formula cannot have. "
            "The counts are summed already. Use + - * /, comparisons, CASE, ABS, SQRT, POWER, EXP, "
            "LN, FLOOR, CEIL, LEAST, GREATEST, COALESCE and NULLIF."
        )
    return _applied(name, [_built(each, counts, flag) for each in inputs])


def _applied(function: str, inputs: list[pl.Expr]) -> pl.Expr:
    if function in _COMPARISONS:
        return _COMPARISONS[function](*inputs).cast(pl.Float64)
    if function in _OF_CONDITIONS:
        return _OF_CONDITIONS[function](*(each != 0 for each in inputs)).cast(pl.Float64)
    value = _OF_NUMBERS[function](*inputs)
    if function in ("Div", "Generic", "Sqrt", "Log", "Log1p"):
        # Polars sorts NaN above every number, so it must not reach a comparison.
        return pl.when(value.is_finite()).then(value)
    return value
