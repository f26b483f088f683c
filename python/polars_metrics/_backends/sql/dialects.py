"""All that differs between Spark and DuckDB: words of SQL, and the steps of a query."""

import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from polars_metrics._core.errors import OptionError


class Held(NamedTuple):
    query: Any
    session: Any = None
    """It must outlive the query, which in DuckDB 1.4 does not keep it open."""


class Dialect(ABC):
    """Each `{}` takes an argument. No step needs a view in the user's session."""

    engine: str
    wide: str
    """The type of integers beyond Int64."""
    widest: int
    string: str
    from_hex: str
    naive_time: str
    instant: str
    same: str
    """Equality under which two nulls are equal."""
    quotient: str
    over_zero: str
    """1 / 0 with the sign of the zero."""
    fail: str
    each: str

    def refusal(self, what: str) -> OptionError:
        return OptionError(
            f"{what} cannot be pushed down to {self.engine}. Compute it as a column there, or "
            "write the rows to Parquet and scan them."
        )

    @abstractmethod
    def numbered(self, native: Any, places: Sequence[int]) -> Any:
        """Columns by position, as c0, c1 and so on, as engines read dots in a name as syntax.

        Text loses its collation, under which different labels could fall into one cell.
        """

    def known_dtypes(self, native: Any) -> dict[int, pl.DataType]:
        """By position, those that the way through Arrow would lose."""
        return {}

    def time_zone(self, native: Any) -> str | None:
        """The session's, unless the engine names it in the Arrow data."""
        return None

    def held(self, query: Any) -> Held:
        """A query that gives the same rows each time. Spark fixes a seed when it plans one."""
        return Held(query)

    @abstractmethod
    def select(self, query: Any, items: Sequence[str]) -> Any: ...

    @abstractmethod
    def group(self, query: Any, keys: Sequence[str], aggregates: Sequence[str]) -> Any: ...

    @abstractmethod
    def join(self, left: Any, right: Any, condition: str) -> Any: ...


class Spark(Dialect):
    engine, wide, widest, string = "Spark", "DECIMAL(38, 0)", 10**38 - 1, "STRING"
    from_hex, naive_time, instant = "CAST(X'{}' AS STRING)", "TIMESTAMP_NTZ", "TIMESTAMP"
    same, quotient, over_zero = "({} <=> {})", "({} DIV {})", "pow({}, -1)"
    fail, each = "raise_error({})", "explode(array({}))"

    def numbered(self, native: Any, places: Sequence[int]) -> Any:
        items = [
            f"u{n} COLLATE UTF8_BINARY" if dtype.startswith("string collate") else f"u{n}"
            for n, (_, dtype) in enumerate(native.dtypes)
        ]
        renamed = native.toDF(*(f"u{n}" for n in range(len(items))))
        return self.select(renamed, numbered([items[place] for place in places]))

    def time_zone(self, native: Any) -> str | None:
        return str(native.sparkSession.conf.get("spark.sql.session.timeZone"))

    def select(self, query: Any, items: Sequence[str]) -> Any:
        return query.selectExpr(*items)

    def group(self, query: Any, keys: Sequence[str], aggregates: Sequence[str]) -> Any:
        from pyspark.sql.functions import expr

        return query.groupBy(*keys).agg(*map(expr, aggregates))

    def join(self, left: Any, right: Any, condition: str) -> Any:
        from pyspark.sql.functions import expr

        return left.join(right, expr(condition))


class DuckDB(Dialect):
    engine, wide, widest, string = "DuckDB", "HUGEINT", 2**127 - 1, "VARCHAR"
    from_hex, naive_time, instant = "decode(from_hex('{}'))", "TIMESTAMP", "TIMESTAMPTZ"
    same, quotient = "({} IS NOT DISTINCT FROM {})", "({} // {})"
    over_zero = "CAST(CASE WHEN signbit({}) THEN '-Infinity' ELSE 'Infinity' END AS DOUBLE)"
    fail, each = "error({})", "unnest([{}])"

    def numbered(self, native: Any, places: Sequence[int]) -> Any:
        forms = dict.fromkeys(("varchar", "enum", "uuid"), "#{0}::VARCHAR COLLATE C")
        # DuckDB settles comparisons from a Parquet file's least and greatest value, which leave
        # out NaN. This changes no value, but hides those statistics.
        forms |= dict.fromkeys(("float", "double"), "nextafter(#{0}, #{0})")
        items = [forms.get(t.id, "#{0}").format(n) for n, t in enumerate(native.dtypes, 1)]
        return self.select(native, numbered([items[place] for place in places]))

    def known_dtypes(self, native: Any) -> dict[int, pl.DataType]:
        found: dict[int, pl.DataType] = {}
        for place, dtype in enumerate(native.dtypes):
            if dtype.id == "enum":
                found[place] = pl.Enum(dict(dtype.children)["values"])
            elif dtype.id in ("hugeint", "uhugeint"):
                found[place] = pl.Int128() if dtype.id == "hugeint" else pl.UInt128()
        return found

    def held(self, query: Any) -> Held:
        """A sample would be drawn anew each time. The copy is in a database of our own, which
        spills to disk and leaves nothing in the user's session."""
        import duckdb

        # Arrow has no integers of 128 bits, so they travel as text.
        types = {name: str(dtype) for name, dtype in zip(query.columns, query.dtypes, strict=True)}
        sent = [f"{n}::VARCHAR AS {n}" if t.endswith("HUGEINT") else n for n, t in types.items()]
        spill = Path(tempfile.gettempdir(), f"polars-metrics-{uuid.uuid4()}")
        session = duckdb.connect(config={"temp_directory": str(spill)})
        received = session.from_arrow(pa.RecordBatchReader.from_stream(self.select(query, sent)))
        self.select(received, [f"{n}::{t} AS {n}" for n, t in types.items()]).create("held")
        return Held(session.table("held"), session)

    def select(self, query: Any, items: Sequence[str]) -> Any:
        return query.project(", ".join(items))

    def group(self, query: Any, keys: Sequence[str], aggregates: Sequence[str]) -> Any:
        return query.aggregate(", ".join([*keys, *aggregates]), ", ".join(keys))

    def join(self, left: Any, right: Any, condition: str) -> Any:
        return left.set_alias("candidate").join(right.set_alias("baseline"), condition)


DIALECTS: dict[str, Dialect] = {"spark": Spark(), "duckdb": DuckDB()}


def numbered(items: Sequence[str], prefix: str = "c") -> list[str]:
    return [f"{item} AS {prefix}{n}" for n, item in enumerate(items)]


def as_arrow(query: Any) -> pa.Table:
    """Run a query of either engine."""
    for method in ("to_arrow_table", "toArrow"):
        if hasattr(type(query), method):
            return getattr(query, method)()
    # Spark 3.5 hands over rows alone, with instants as naive times in this machine's zone.
    from pyspark.sql.pandas.types import to_arrow_schema

    rows, schema = query.collect(), to_arrow_schema(query.schema)
    columns = [[row[n] for row in rows] for n in range(len(schema))]
    for n, field in enumerate(schema):
        if getattr(field.type, "tz", None):
            columns[n] = [time and time.astimezone(UTC) for time in columns[n]]
    return pa.table(columns, schema=schema)
