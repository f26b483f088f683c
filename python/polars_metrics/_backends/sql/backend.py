"""Rows that stay in Spark or DuckDB. Only cells come back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl
import pyarrow as pa

from polars_metrics._backends.backend import Backend
from polars_metrics._backends.kinds import Kind
from polars_metrics._backends.names import require_columns
from polars_metrics._backends.sql.dialects import DIALECTS, Dialect, as_arrow, numbered
from polars_metrics._backends.sql.translate import Translator
from polars_metrics._backends.sql.values import FAILED_CAST, case
from polars_metrics._core.errors import DataError, DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._inputs.observations import BASELINE
from polars_metrics._tally.measures import Aggregate, in_polars

_VARIANT = "\1variant"


@dataclass(frozen=True, eq=False)
class SqlBackend(Backend):
    query: Any
    """Its columns are c0, c1 and so on, in the order of `dtypes`."""
    dtypes: pl.Schema
    dialect: Dialect

    @classmethod
    def open(cls, native: Any, kind: Kind, names: Mapping[str, str]) -> Self:
        """`names` has our name for each column, and theirs."""
        dialect, theirs = DIALECTS[kind], list(native.columns)
        require_columns(theirs, names.values())
        places = [theirs.index(name) for name in names.values()]
        query = dialect.numbered(native, places)
        # Spark hands over instants in UTC, whereas DuckDB names its session's zone itself.
        zone = native.sparkSession.conf.get("spark.sql.session.timeZone") if kind == "spark" else ""
        dtypes = pl.Schema()
        for ours, place, field in zip(names, places, _fetch(query.limit(0)).schema, strict=True):
            if kind == "duckdb" and native.dtypes[place].id == "enum":
                dtypes[ours] = pl.Enum(dict(native.dtypes[place].children)["values"])
            else:
                dtypes[ours] = _dtype(field.type, names[ours], zone, dialect.engine)
        return cls(query, dtypes, dialect)

    @property
    def schema(self) -> pl.Schema:
        return self.dtypes

    def aggregate(self, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.DataFrame:
        sql = Translator(self.dtypes, self.dialect)
        values = [sql.value(expr) for expr in by.values()]
        # Grouped by name, a constant cannot be taken for a column's position.
        keys = [f"k{n}" for n in range(len(values))]
        totals = [_total(sql, aggregate) for aggregate in aggregates.values()]
        rows = self._select(sql, ["*", *numbered([value.sql for value in values], "k")])
        table = _fetch(self.dialect.group(rows, keys, numbered(totals or ["count(*)"], "a")))
        dtypes = [value.dtype for value in values]
        dtypes += [sql.dtype(in_polars(a)) if a.inputs else pl.Int64() for a in aggregates.values()]
        columns = zip([*by, *aggregates], table.columns, dtypes, strict=False)
        return pl.DataFrame({name: _series(cells, dtype) for name, cells, dtype in columns})

    def rows(self, what: str) -> pl.LazyFrame:
        raise OptionError(
            f"{what} cannot be pushed down to {self.dialect.engine}: only counts and sums come "
            "back from there, and it needs each row's own values. Write the rows to Parquet and "
            "scan them."
        )

    def where(self, condition: pl.Expr) -> Self:
        sql = Translator(self.dtypes, self.dialect)
        kept = self._select(sql, ["*", f"{sql.to(condition, pl.Boolean())} AS kept"]).filter("kept")
        return replace(self, query=self.dialect.select(kept, self._columns()))

    def stacked(self, variants: Sequence[Fields]) -> Self:
        each = self.dialect.each.format(", ".join(map(str, range(len(variants)))))
        query = self.dialect.select(self.query, numbered([*self._columns(), each]))
        sql = Translator(pl.Schema({**self.dtypes, _VARIANT: pl.Int32()}), self.dialect)
        columns = {name: pl.col(name) for name in self.dtypes}
        for name in dict.fromkeys(name for variant in variants for name in variant):
            unchanged = columns.get(name, pl.lit(None))
            columns[name] = pl.coalesce(
                pl.when(pl.col(_VARIANT) == n).then(variant.get(name, unchanged))
                for n, variant in enumerate(variants)
            )
        values = {name: sql.value(expr) for name, expr in columns.items()}
        query = replace(self, query=query)._select(sql, numbered([v.sql for v in values.values()]))
        return replace(self, query=query, dtypes=pl.Schema({n: v.dtype for n, v in values.items()}))

    def paired(
        self, groups: Groups, ids: Sequence[str], is_baseline: pl.Expr, if_repeated: str
    ) -> Self:
        dialect, place = self.dialect, self.dtypes.names().index
        named = self.where(pl.all_horizontal(pl.col(name).is_not_null() for name in ids))
        named._refuse_repeated_ids(if_repeated)
        keys = [f"c{place(name)}" for name in dict.fromkeys([*groups.keys, *ids])]
        repeated = dialect.group(named.query, keys, ["count(*) AS n"]).filter("n > 1")
        if len(_fetch(dialect.select(repeated, ["n"]).limit(1))):
            raise DataError(if_repeated)
        baseline = dialect.select(named.where(is_baseline).query, numbered(self._columns(), "b"))
        matches = [dialect.same.format(f"c{n}", f"b{n}") for n in map(place, groups.keys[:-1])]
        matches += [f"c{n} = b{n}" for n in map(place, ids)]
        candidates = named.where(~is_baseline).query
        pairs = dialect.join(candidates, baseline, " AND ".join(matches))
        query = dialect.select(pairs, numbered([*self._columns(), *self._columns("b")]))
        beside = {name + BASELINE: dtype for name, dtype in self.dtypes.items()}
        return replace(self, query=query, dtypes=pl.Schema({**self.dtypes, **beside}))

    def _columns(self, prefix: str = "c") -> list[str]:
        return [f"{prefix}{n}" for n in range(len(self.dtypes))]

    def _select(self, sql: Translator, items: Sequence[str]) -> Any:
        query = self.query
        for stage in sql.stages:
            query = self.dialect.select(query, ["*", *(f"{s} AS {n}" for s, n in stage.items())])
        return self.dialect.select(query, items)


def _total(sql: Translator, aggregate: Aggregate) -> str:
    function, inputs = aggregate
    if function == "count":
        return f"count({case(sql.to(inputs[0], pl.Boolean()), '1') if inputs else '*'})"
    if function in ("variance", "covariance"):
        # DuckDB's var_pop raises on overflow, before a check can say what is wrong.
        a, b = (sql.shared(sql.to(expr, pl.Float64())) for expr in (inputs[0], inputs[-1]))
        return f"covar_pop({a}, {b})"
    value = sql.value(inputs[0])
    if function == "sum":
        whole = value.dtype.is_integer() or value.dtype in (pl.Boolean, pl.Null)
        x = sql.shared(sql.cast(value, pl.Int128()) if whole else value.sql)
        return case(f"count({x}) = 0", "0", f"sum({x})")
    if isinstance(value.dtype, pl.Enum):
        raise sql.dialect.refusal("the order of an Enum")
    if function == "max" and value.dtype.is_float():
        return f"-min(-{value.sql})"  # Polars skips NaN, which the engines rank highest.
    return f"{function}({value.sql})"


def _dtype(arrow: pa.DataType, name: str, zone: str, engine: str) -> pl.DataType:
    if getattr(arrow, "tz", None):
        return _zoned(zone or arrow.tz, name, engine)
    interval = pa.types.is_interval(arrow)
    found = pl.Duration() if interval else pl.Series(pa.array([], arrow)).dtype
    if not (interval or found.is_nested()):
        return found
    raise DtypeError(
        f"column {name!r} is {found}, which cannot be pushed down to {engine}. Cast a key to text "
        "there. For lists of labels or scores, write the rows to Parquet and scan them."
    )


def _zoned(zone: str, name: str, engine: str) -> pl.DataType:
    """Instants in an engine's time zone. Polars writes an offset such as GMT+8 as +08:00."""
    known = "UTC" if zone == "Z" else zone
    if offset := re.fullmatch(r"(?:GMT|UTC|UT)?([-+])(\d\d?)(?::?00)?", zone):
        known = f"{offset[1]}{offset[2]:0>2}:00"
    try:
        return pl.Series(dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(known).dtype
    except pl.exceptions.ComputeError:
        raise DtypeError(
            f"column {name!r} is in the session's time zone {zone!r}, which Polars does not know. "
            f"In {engine}, set the zone by a name such as 'Asia/Kolkata', or cast the column to a "
            "timestamp without a zone."
        ) from None


def _series(cells: pa.ChunkedArray, dtype: pl.DataType) -> pl.Series:
    if getattr(cells.type, "tz", None):  # Polars may not know the zone by the engine's name.
        cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    if dtype == pl.Null:
        return pl.Series([None] * len(cells))
    return pl.Series(cells).cast(dtype, strict=not dtype.is_integer())  # A sum may overflow.


def _fetch(query: Any) -> pa.Table:
    try:
        return as_arrow(query)
    except Exception as error:
        # Where the words are in quotes, the engine only cites the query.
        if re.search(f"{FAILED_CAST}(?!')", str(error).partition("\n\t")[0]):
            raise pl.exceptions.InvalidOperationError(f"{FAILED_CAST}.") from None
        raise
