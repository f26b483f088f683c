"""Polars' types in SQL: literals, casts, and arithmetic that neither raises nor gives null.

Every float is a DOUBLE in the engine, every integer a BIGINT or wider, and every Enum is text.
Results are then rounded or wrapped to their dtype. An engine may compute a branch of a CASE
that no row takes, so each guard also sits on the argument.
"""

import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from polars_metrics._backends.sql.dialects import Dialect
from polars_metrics._core.columns import is_text

FAILED_CAST = "a value does not fit the dtype of a strict cast"
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def double(value: float) -> str:
    """Both engines would read a bare 0.1 as a decimal."""
    text = repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")
    return f"CAST('{text}' AS DOUBLE)"


INF, NAN, ONE = double(math.inf), double(math.nan), double(1)


def case(*parts: str) -> str:
    """Pairs of a condition and its value, and then, if any, the value for other rows."""
    branches = [f"WHEN {c} THEN {v}" for c, v in zip(parts[::2], parts[1::2], strict=False)]
    if len(parts) % 2:
        branches.append(f"ELSE {parts[-1]}")
    return f"CASE {' '.join(branches)} END"


def limits(dtype: pl.DataType) -> tuple[int, int]:
    size = 2 ** int(str(dtype).partition("Int")[2])
    return (-size // 2, size // 2 - 1) if dtype.is_signed_integer() else (0, size - 1)


def is_wide(dtype: pl.DataType) -> bool:
    return dtype.is_integer() and limits(dtype)[1] >= 2**63


class Value(NamedTuple):
    sql: str
    dtype: pl.DataType


class Writer:
    """Writes the SQL of one query."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.stages: list[dict[str, str]] = []
        """Projections to add first, in order. Each maps SQL to the name of its column."""

    def shared(self, sql: str) -> str:
        """A name for SQL that is read several times, so that the text does not multiply."""
        if re.fullmatch(r"\w+|CAST\([-+.'\w]+ AS \w+\)", sql):
            return sql
        depth = max((int(n) + 1 for n in re.findall(r"\bs(\d+)_", sql)), default=0)
        if depth == len(self.stages):
            self.stages.append({})
        return self.stages[depth].setdefault(sql, f"s{depth}_{len(self.stages[depth])}")

    def typed(self, sql: str, dtype: pl.DataType) -> str:
        """In the engine's type for this dtype. Only numbers and NULL need the cast."""
        if dtype == pl.UInt128 and self.dialect.engine == "DuckDB":
            return f"CAST({sql} AS UHUGEINT)"
        if dtype.is_integer():
            return f"CAST({sql} AS {self.dialect.wide if is_wide(dtype) else 'BIGINT'})"
        if dtype in (pl.Float32, pl.Float64):
            return f"CAST({sql} AS DOUBLE)"
        if isinstance(dtype, pl.Decimal):
            return f"CAST({sql} AS DECIMAL({dtype.precision}, {dtype.scale}))"
        if sql == "NULL" and (is_text(dtype) or dtype == pl.Boolean):
            return f"CAST(NULL AS {self.dialect.string if is_text(dtype) else 'BOOLEAN'})"
        return sql

    def literal(self, value: Any, dtype: pl.DataType) -> str:
        if value is None or isinstance(value, bool):
            return self.typed("NULL" if value is None else str(value).upper(), dtype)
        if isinstance(value, float):
            return double(value)
        if isinstance(value, int | Decimal) and abs(int(value)) <= self.dialect.widest:
            return self.typed(f"'{Decimal(value):f}'", dtype)
        if isinstance(value, str):
            # In hexadecimal, no setting of the session can change how the text is read.
            return self.dialect.from_hex.format(value.encode().hex())
        if isinstance(value, datetime) and getattr(dtype, "time_unit", None) != "ns":
            if value.tzinfo:
                return f"{self.dialect.instant} '{value.astimezone(UTC)}'"
            return f"{self.dialect.naive_time} '{value}'"
        if type(value) is date:
            return f"DATE '{value}'"
        raise self.dialect.refusal(f"the {dtype} value {value!r}")

    def cast(self, value: Value, to: pl.DataType, *, strict: bool = False) -> str:
        sql, dtype = value
        if dtype == to or (is_text(dtype) and to == pl.String):
            return sql
        if dtype == pl.Null:
            return self.typed("NULL", to)
        if dtype == pl.Boolean and to.is_numeric():
            return self.typed(f"CAST({sql} AS INT)", to)
        if dtype.is_numeric() and to == pl.Boolean:
            return f"({sql} <> 0)"
        if dtype.is_numeric() and to.is_float():
            return self.fitted(sql if dtype.is_float() else f"CAST({sql} AS DOUBLE)", to)
        if (dtype.is_integer() or dtype == pl.Boolean) and to == pl.String:
            return f"CAST({sql} AS {self.dialect.string})"
        if dtype.is_integer() and to.is_integer():
            (least, most), (low, high) = limits(dtype), limits(to)
            if low <= least and most <= high:
                return self.typed(sql, to)
        x = self.shared(sql)
        result = self._narrowed(x, dtype, to)
        if not strict:
            return result
        result, failure = self.shared(result), self.dialect.fail.format(f"'{FAILED_CAST}'")
        return case(f"{result} IS NULL AND {x} IS NOT NULL", failure, result)

    def _narrowed(self, x: str, dtype: pl.DataType, to: pl.DataType) -> str:
        """A cast that gives null for a value that does not fit."""
        if is_text(dtype) and isinstance(to, pl.Enum):
            known = ", ".join(self.literal(name, to) for name in to.categories) or "NULL"
            return case(f"{x} IN ({known})", x)
        exact = dtype.is_integer() or dtype.is_decimal()
        if exact and isinstance(to, pl.Decimal) and getattr(dtype, "scale", 0) <= to.scale:
            return f"TRY_{self.typed(x, to)}"
        if not (dtype.is_numeric() and to.is_integer()):
            raise self.dialect.refusal(f"a cast from {dtype} to {to}")
        low, high = (
            max(limits(to)[0], -self.dialect.widest),
            min(limits(to)[1], self.dialect.widest),
        )
        if exact:
            if dtype.is_decimal():
                x = case(f"{x} < 0", f"ceil({x})", f"floor({x})")
            x = self.shared(self.typed(x, pl.Int128()))
            least, most = (self.literal(end, pl.Int128()) for end in (low, high))
            return self.typed(case(f"{x} BETWEEN {least} AND {most}", x), to)
        below = low - 1 if float(low - 1) == low - 1 else math.nextafter(low, -math.inf)
        above = high + 1 if float(high + 1) == high + 1 else math.nextafter(high, math.inf)
        x = self.shared(case(f"{x} > {double(below)} AND {x} < {double(above)}", x))
        if self.dialect.engine == "DuckDB":
            return self.typed(f"trunc({x})", to)
        if not is_wide(to):
            return self.typed(x, to)
        # Spark makes a decimal from a double's printed digits, so it gets three exact parts.
        parts = (
            f"CAST(CAST({x} % {double(2 ** (n + 43))} / {double(2**n)} AS BIGINT) AS "
            f"{self.dialect.wide}) * {self.literal(2**n, to)}"
            for n in (0, 43, 86)
        )
        return f"({' + '.join(parts)})"

    def fitted(self, sql: str, dtype: pl.DataType) -> str:
        """A result, rounded to a float's width or wrapped around an integer's."""
        if dtype == pl.Float32:
            x = self.shared(sql)
            held = case(f"abs({x}) >= {double(_FLOAT32_OVERFLOW)}", f"{x} * {INF}", x)
            return f"CAST(CAST({held} AS FLOAT) AS DOUBLE)"
        if dtype in (pl.Float64, pl.Int128):
            return sql
        if not dtype.is_integer() or dtype == pl.UInt128:
            raise self.dialect.refusal(f"arithmetic on {dtype}")
        low, high = limits(dtype)
        size = high - low + 1
        return self.typed(f"({sql} % {size} + {size - low}) % {size} - {-low}", dtype)

    def integer(self, operator: str, a: str, b: str, dtype: pl.DataType) -> str:
        if is_wide(dtype) and operator in ("*", "//"):
            raise self.dialect.refusal(f"{operator} on {dtype}")
        if limits(dtype)[1] >= 2**31:
            a, b = (self.typed(x, pl.Int128()) for x in (a, b))
        if operator not in ("//", "%"):
            return self.fitted(f"({a} {operator} {b})", dtype)
        # SQL rounds a quotient toward zero, and Polars downward.
        a, b = self.shared(a), self.shared(f"nullif({b}, 0)")
        off = f"{a} % {b} <> 0 AND ({a} < 0) <> ({b} < 0)"
        if operator == "%":
            return self.typed(f"{a} % {b} + {case(off, b, '0')}", dtype)
        return self.fitted(f"({self.dialect.quotient.format(a, b)} - {case(off, '1', '0')})", dtype)

    def divide(self, a: str, b: str) -> str:
        a, b = self.shared(a), self.shared(b)
        by_zero = f"{a} * {self.dialect.over_zero.format(b)}"
        return case(f"{b} = 0", by_zero, f"{a} / {case(f'{b} = 0', ONE, b)}")

    def round(self, x: str) -> str:
        """Halves go to the even side, as they do when a sum leaves no bits for a fraction."""
        x, big = self.shared(x), double(2**52)
        return case(f"{x} <> 0 AND abs({x}) < {big}", f"(abs({x}) + {big} - {big}) * sign({x})", x)

    def floor(self, x: str) -> str:
        if self.dialect.engine == "DuckDB":
            return f"floor({x})"
        x = self.shared(x)  # Spark's own floor is a BIGINT.
        return case(f"rint({x}) > {x}", f"rint({x}) - 1", f"rint({x})")

    def log(self, x: str, function: str = "ln") -> str:
        x = self.shared(x)
        inside = f"{function}({case(f'{x} <= 0', ONE, x)})"
        return case(f"{x} = 0", double(-math.inf), f"{x} < 0", NAN, inside)

    def log1p(self, x: str) -> str:
        """Kahan's formula, as DuckDB has no such function."""
        x = self.shared(x)
        u = self.shared(f"({x} + 1)")
        return case(f"{u} = 1 OR {x} = {INF}", x, f"{self.log(u)} * {self.divide(x, f'({u} - 1)')}")

    def sqrt(self, x: str) -> str:
        x = self.shared(x)
        return f"sqrt({case(f'{x} < 0', NAN, x)})"

    def power(self, a: str, b: str) -> str:
        a, b = self.shared(a), self.shared(b)
        # Java gives NaN for these, where IEEE 754 gives 1.
        one = f"({a} = 1 AND isnan({b})) OR (abs({a}) = 1 AND abs({b}) = {INF})"
        return case(one, ONE, f"pow({a}, {b})")
