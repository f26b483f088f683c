"""Turns a Polars expression that works row by row into SQL that gives the same values."""

import math
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import polars as pl

from polars_metrics._backends.sql.dialects import Dialect
from polars_metrics._backends.sql.values import INF, Value, Writer, case, double, is_wide
from polars_metrics._core.columns import is_text
from polars_metrics._core.operations import last_operation

_ARITHMETIC = {
    **{"Plus": "+", "Minus": "-", "Multiply": "*"},
    **{"TrueDivide": "/", "FloorDivide": "//", "Modulus": "%"},
}
_ORDER = {"Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_EQUALITY = {"Eq": "=", "NotEq": "<>", "EqValidity": "", "NotEqValidity": "NOT "}
_LOGIC = {
    **dict.fromkeys(("And", "LogicalAnd", "AllHorizontal"), " AND "),
    **dict.fromkeys(("Or", "LogicalOr", "AnyHorizontal"), " OR "),
    "Xor": " <> ",
}
_FLOAT_TESTS = {
    "IsNan": "isnan({})",
    "IsNotNan": "(NOT isnan({}))",
    "IsFinite": f"(abs({{}}) < {INF})",
    "IsInfinite": f"(abs({{}}) = {INF})",
}
_FLOAT_FUNCTIONS = ("Exp", "Cbrt", "Tanh", "Cosh", "Sinh")
_OPTIONS = {
    "IsBetween": {"closed"},
    "IsIn": {"nulls_equal"},
    "Round": {"decimals", "mode"},
    "Clip": {"has_min", "has_max"},
    "SumHorizontal": {"ignore_nulls"},
}


class Translator(Writer):
    """Polars itself says which dtype each step has, by running it on no rows."""

    def __init__(self, schema: pl.Schema, dialect: Dialect) -> None:
        super().__init__(dialect)
        self._schema, self._empty = schema, pl.DataFrame(schema=schema)

    def dtype(self, expr: pl.Expr) -> pl.DataType:
        return self._empty.select(expr).dtypes[0]

    def value(self, expr: pl.Expr) -> Value:
        name, options, inputs = last_operation(expr)
        if name == "Alias":
            return self.value(inputs[0])
        if name == "Column":
            dtype = self.dtype(expr)
            return Value(self.typed(f"c{self._schema.names().index(options)}", dtype), dtype)
        if name == "Literal":
            return Value(self.to(expr, self.dtype(expr)), self.dtype(expr))
        step = self._step(name)
        if step is None or (name != "Cast" and set(options or ()) != _OPTIONS.get(name, set())):
            words = re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()
            raise self.dialect.refusal(f"the operation {words!r}")
        dtype = self.dtype(expr)
        return Value(step(name, options, inputs, dtype), dtype)

    def to(self, expr: pl.Expr, dtype: pl.DataType, *, strict: bool = False) -> str:
        if last_operation(expr)[0] == "Literal":
            return self.literal(pl.select(expr.cast(dtype, strict=strict)).item(), dtype)
        return self.cast(self.value(expr), dtype, strict=strict)

    def _step(self, name: str) -> Callable[[str, Any, list[pl.Expr], pl.DataType], str] | None:
        steps = (
            (self._arithmetic, (*_ARITHMETIC, "SumHorizontal")),
            (self._comparison, (*_ORDER, *_EQUALITY, "IsBetween", "IsIn")),
            (self._logic, (*_LOGIC, *_FLOAT_TESTS, "Not", "IsNull", "IsNotNull")),
            (self._choice, ("Ternary", "Coalesce", "FillNull", "Cast", "Clip")),
            (self._extreme, ("MinHorizontal", "MaxHorizontal")),
            (self._sign_or_rounding, ("Negate", "Abs", "Sign", "Floor", "Ceil", "Round")),
            (self._real, (*_FLOAT_FUNCTIONS, "Sqrt", "Log", "Log1p")),
            (self._power, ("Generic",)),
        )
        return next((step for step, names in steps if name in names), None)

    def _operate(self, operator: str, a: str, b: str, dtype: pl.DataType) -> str:
        if dtype.is_integer():
            return self.integer(operator, a, b, dtype)
        return self.fitted(self.divide(a, b) if operator == "/" else f"({a} {operator} {b})", dtype)

    def _arithmetic(self, name: str, options: Any, inputs: list[pl.Expr], to: pl.DataType) -> str:
        if not (to.is_integer() or to.is_float()):
            raise self.dialect.refusal(f"arithmetic on {to}")
        terms = [self.to(expr, to) for expr in inputs]
        if name == "SumHorizontal":
            terms = [f"coalesce({x}, 0)" if options["ignore_nulls"] else x for x in terms]
            return reduce(lambda a, b: self._operate("+", a, b, to), terms)
        operator, (a, b) = _ARITHMETIC[name], terms
        if to.is_integer() or operator in ("+", "-", "*"):
            return self._operate(operator, a, b, to)
        if operator == "%":
            a, b = self.shared(a), self.shared(b)
        if inputs[0].meta.root_names() and not inputs[1].meta.root_names():
            # Polars divides by a constant through its reciprocal, which can move a bin's edge.
            ratio = self._operate("*", a, self._operate("/", double(1), b, to), to)
        else:
            ratio = self._operate("/", a, b, to)
        if operator == "%":
            return self._operate("-", a, self._operate("*", b, self.floor(ratio), to), to)
        return ratio if operator == "/" else self.floor(ratio)

    def _comparable(self, inputs: Sequence[pl.Expr], *, ordered: bool) -> list[str]:
        dtypes = [self.dtype(expr) for expr in inputs]
        if ordered and any(isinstance(dtype, pl.Enum) for dtype in dtypes):
            raise self.dialect.refusal("the order of an Enum")
        common: pl.DataType
        if all(dtype.is_integer() for dtype in dtypes):
            common = pl.Int128() if any(map(is_wide, dtypes)) else pl.Int64()
        else:
            common = pl.String() if all(map(is_text, dtypes)) else self.dtype(pl.coalesce(inputs))

        def side(expr: pl.Expr) -> str:
            if common == pl.Int128 and last_operation(expr)[0] == "Literal":
                # Just beyond every value that the engine can hold, a limit compares the same.
                expr = expr.cast(common).clip(-self.dialect.widest, self.dialect.widest)
                return self.literal(pl.select(expr).item(), common)
            return self.to(expr, common)

        return [side(expr) for expr in inputs]

    def _comparison(self, name: str, options: Any, inputs: list[pl.Expr], _: pl.DataType) -> str:
        if name == "IsBetween":
            x, low, high = inputs
            above = x >= low if options["closed"] in ("Both", "Left") else x > low
            below = x <= high if options["closed"] in ("Both", "Right") else x < high
            return self.value(above & below).sql
        if name == "IsIn":
            return self._is_in(*inputs, nulls_equal=options["nulls_equal"])
        # Both engines, like Polars, hold NaN equal to itself and above every number.
        a, b = self._comparable(inputs, ordered=name in _ORDER)
        if name.endswith("Validity"):
            return f"({_EQUALITY[name]}{self.dialect.same.format(a, b)})"
        return f"({a} {(_ORDER | _EQUALITY)[name]} {b})"

    def _is_in(self, item: pl.Expr, among: pl.Expr, *, nulls_equal: bool) -> str:
        if among.meta.root_names():
            raise self.dialect.refusal("is_in of a column")
        x, dtype = self.value(item)
        listed = pl.select(among).to_series().explode()
        # Of the listed values, as the item's dtype holds them, Polars says which ones match.
        held = pl.concat([listed.cast(dtype, strict=False), pl.Series([None], dtype=dtype)])
        matches = held.is_in(listed.implode(), nulls_equal=nulls_equal)
        known = [self.literal(value, dtype) for value in held.filter(matches).drop_nulls()]
        x = self.shared(x)
        found = f"{x} IN ({', '.join(known)})" if known else "FALSE"
        return case(f"{x} IS NULL", self.literal(matches[-1], pl.Boolean()), found)

    def _logic(self, name: str, _: Any, inputs: list[pl.Expr], to: pl.DataType) -> str:
        if to != pl.Boolean:
            raise self.dialect.refusal(f"a bitwise operation on {to}")
        if name in ("IsNull", "IsNotNull"):
            test = "IS NULL" if name == "IsNull" else "IS NOT NULL"
            return f"({self.value(inputs[0]).sql} {test})"
        if name in _FLOAT_TESTS:
            x = self.shared(self.to(inputs[0], pl.Float64()))
            return case(f"{x} IS NOT NULL", _FLOAT_TESTS[name].format(x))
        terms = [self.to(expr, to) for expr in inputs]
        return f"(NOT {terms[0]})" if name == "Not" else f"({_LOGIC[name].join(terms)})"

    def _choice(self, name: str, options: Any, inputs: list[pl.Expr], to: pl.DataType) -> str:
        if name == "Cast":
            if options["options"] not in ("Strict", "NonStrict"):
                raise self.dialect.refusal("a cast that wraps around")
            return self.to(inputs[0], to, strict=options["options"] == "Strict")
        if name == "Ternary":
            return case(self.to(inputs[0], pl.Boolean()), *(self.to(e, to) for e in inputs[1:]))
        if name != "Clip":
            return f"coalesce({', '.join(self.to(expr, to) for expr in inputs)})"
        x, *bounds = (self.shared(self.to(expr, to, strict=True)) for expr in inputs)
        signs = [sign for sign, end in (("<", "has_min"), (">", "has_max")) if options[end]]
        parts = []
        for sign, bound in zip(signs, bounds, strict=True):
            numbers = f" AND NOT isnan({x}) AND NOT isnan({bound})" if to.is_float() else ""
            parts += [f"{x} {sign} {bound}{numbers}", bound]
        return case(*parts, x) if parts else x

    def _extreme(self, name: str, _: Any, inputs: list[pl.Expr], to: pl.DataType) -> str:
        if isinstance(to, pl.Enum):
            raise self.dialect.refusal("the order of an Enum")
        terms = [self.to(expr, to) for expr in inputs]
        if len(terms) == 1:
            return terms[0]
        if name == "MaxHorizontal" and to.is_float():
            # Polars skips NaN, which the engines rank highest. So only their least skips it.
            return f"(-least({', '.join(f'-{x}' for x in terms)}))"
        return f"{'least' if name == 'MinHorizontal' else 'greatest'}({', '.join(terms)})"

    def _sign_or_rounding(
        self, name: str, options: Any, inputs: list[pl.Expr], to: pl.DataType
    ) -> str:
        if not (to.is_integer() or to.is_float()):
            raise self.dialect.refusal(f"{name.lower()} of {to}")
        x = self.shared(self.to(inputs[0], to))
        if name == "Sign":
            return self.typed(
                case(f"{x} = 0 OR isnan({x})", x, f"{x} > 0", "1", f"{x} < 0", "-1"), to
            )
        if to.is_integer():
            negated = self.integer("-", "0", x, to)
            return {"Negate": negated, "Abs": case(f"{x} < 0", negated, x)}.get(name, x)
        if name == "Round":
            if options["mode"] != "HalfToEven" or options["decimals"] > 22:
                raise self.dialect.refusal(f"round with {options}")
            scale = double(10 ** options["decimals"])
            rounded = self.shared(f"({self.round(f'({x} * {scale})')} / {scale})")
            return self.fitted(case(f"abs({rounded}) < {INF}", rounded, x), to)
        if name in ("Floor", "Ceil"):
            return self.floor(x) if name == "Floor" else f"(-{self.floor(f'(-{x})')})"
        return f"abs({x})" if name == "Abs" else f"(-{x})"

    def _real(self, name: str, _: Any, inputs: list[pl.Expr], to: pl.DataType) -> str:
        x = self.to(inputs[0], to)
        if name in _FLOAT_FUNCTIONS:
            return self.fitted(f"{name.lower()}({x})", to)
        if name != "Log":
            return self.fitted(self.sqrt(x) if name == "Sqrt" else self.log1p(x), to)
        base, log = self.to(inputs[1], to), self.fitted(self.log(x), to)
        if base == double(math.e):
            return log
        return self._operate("/", log, self.fitted(self.log(base), to), to)

    def _power(self, _: str, __: Any, inputs: list[pl.Expr], to: pl.DataType) -> str:
        x = self.shared(self.to(inputs[0], to))
        exponent = (
            pl.select(inputs[1]).item() if last_operation(inputs[1])[0] == "Literal" else None
        )
        if exponent in range(1, 10):
            return reduce(lambda a, b: self._operate("*", a, b, to), [x] * int(exponent or 1))
        if not to.is_float():
            raise self.dialect.refusal(f"a power of {to}, other than 1 to 9,")
        sql = self.sqrt(x) if exponent == 0.5 else self.power(x, self.to(inputs[1], to))
        return self.fitted(sql, to)
