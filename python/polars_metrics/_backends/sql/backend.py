"""Rows that stay in Spark or DuckDB. Only cells come back."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import polars as pl
import pyarrow as pa

from polars_metrics._backends.arrow import readable
from polars_metrics._backends.backend import Backend
from polars_metrics._backends.kinds import Kind
from polars_metrics._backends.names import require_columns
from polars_metrics._backends.sql.dialects import DIALECTS, Dialect, Held, as_arrow, numbered
from polars_metrics._backends.sql.translate import Translator
from polars_metrics._backends.sql.values import FAILED_CAST, case, is_wide
from polars_metrics._core.errors import DataError, DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._inputs.observations import BASELINE
from polars_metrics._tally.measures import Aggregate, in_polars

_VARIANT = "\1variant"


@dataclass(frozen=True, eq=False)
class SqlBackend(Backend):
    source: Callable[[], Any]
    dtypes: pl.Schema
    dialect: Dialect
    held: Callable[[], Held] | None = None

    @classmethod
    def open(cls, native: Any, kind: Kind, names: Mapping[str, str]) -> Self:
        """`names` has our name for each column, and theirs."""
        dialect, theirs = DIALECTS[kind], list(native.columns)
        require_columns(theirs, names.values())
        places = [theirs.index(name) for name in names.values()]
        query, known = dialect.numbered(native, places), dialect.known_dtypes(native)
        dtypes, items = pl.Schema(), []
        fields = _fetch(query.limit(0)).schema
        for ours, place, field in zip(names, places, fields, strict=True):
            item = field.name
            if place in known:
                dtypes[ours] = known[place]
            elif not getattr(field.type, "tz", None):
                dtypes[ours] = _dtype(field.type, names[ours], dialect.engine)
            elif zoned := _zoned(dialect.time_zone(native) or field.type.tz):
                dtypes[ours] = zoned
            else:  # The session's local time, as for Arrow data at such an offset.
                dtypes[ours], item = pl.Datetime("us"), f"CAST({item} AS {dialect.naive_time})"
            items.append(item)
        return cls(lambda: dialect.select(query, numbered(items)), dtypes, dialect)

    @property
    def query(self) -> Any:
        """Its columns are c0, c1 and so on, in the order of `dtypes`."""
        return self.source()

    def rereadable(self) -> Self:
        """The rows are held at their first use, so that a call which is refused reads none."""
        if self.held is not None:
            return self
        held = cache(lambda: self.dialect.held(self.query))
        return replace(self, source=lambda: held().query, held=held)

    def _derived(self, query: Any, dtypes: Mapping[str, pl.DataType]) -> Self:
        return replace(self, source=lambda: query, dtypes=pl.Schema(dtypes))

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
        cells = self.dialect.group(rows, keys, numbered(totals or ["count(*)"], "a"))
        dtypes = [value.dtype for value in values]
        dtypes += [sql.dtype(in_polars(a)) if a.inputs else pl.Int64() for a in aggregates.values()]
        items = [*keys, *(f"a{n}" for n in range(len(totals)))]
        for n, dtype in enumerate(dtypes):
            if is_wide(dtype):  # Arrow has no integers of 128 bits.
                items[n] = f"CAST({items[n]} AS {self.dialect.string})"
            elif dtype.is_integer():  # A sum that overflows is null.
                items[n] = f"TRY_CAST({items[n]} AS BIGINT)"
        table = _fetch(self.dialect.select(cells, numbered(items)))
        columns = zip([*by, *aggregates], table.columns, dtypes, strict=True)
        return pl.DataFrame({name: _series(values, dtype) for name, values, dtype in columns})

    def rows(self, what: str) -> pl.LazyFrame:
        raise OptionError(
            f"{what} cannot be pushed down to {self.dialect.engine}: only counts and sums come "
            "back from there, and it needs each row's own values. Write the rows to Parquet and "
            "scan them."
        )

    def where(self, condition: pl.Expr) -> Self:
        sql = Translator(self.dtypes, self.dialect)
        kept = self._select(sql, ["*", f"{sql.to(condition, pl.Boolean())} AS kept"]).filter("kept")
        return self._derived(self.dialect.select(kept, self._columns()), self.dtypes)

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
        items = numbered([value.sql for value in values.values()])
        query = self._derived(query, self.dtypes)._select(sql, items)
        return self._derived(query, {name: value.dtype for name, value in values.items()})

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
        return self._derived(query, {**self.dtypes, **beside})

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


def _dtype(arrow: pa.DataType, name: str, engine: str) -> pl.DataType:
    interval = pa.types.is_interval(arrow)
    found = pl.Duration() if interval else pl.Series(readable(pa.nulls(0, arrow))).dtype
    if not (interval or found.is_nested()):
        return found
    raise DtypeError(
        f"column {name!r} is {found}, which cannot be pushed down to {engine}. Cast a key to text "
        "there. For lists of labels or scores, write the rows to Parquet and scan them."
    )


def _zoned(zone: str) -> pl.DataType | None:
    """Instants in an engine's time zone, if Polars has it. It writes GMT+8 as +08:00."""
    known = "UTC" if zone == "Z" else zone
    if offset := re.fullmatch(r"(?:GMT|UTC|UT)?([-+])(\d\d?)(?::?00)?", zone):
        known = f"{offset[1]}{offset[2]:0>2}:00"
    try:
        return pl.Series(dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(known).dtype
    except pl.exceptions.ComputeError:
        return None


def _series(cells: pa.ChunkedArray, dtype: pl.DataType) -> pl.Series:
    if getattr(cells.type, "tz", None):  # Polars may not know the zone by the engine's name.
        cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    if dtype == pl.Null:
        return pl.Series([None] * len(cells))
    return pl.Series(readable(cells)).cast(dtype)


def _fetch(query: Any) -> pa.Table:
    try:
        return as_arrow(query)
    except Exception as error:
        # Where the words are in quotes, the engine only cites the query.
        if re.search(f"{FAILED_CAST}(?!')", str(error).partition("\n\t")[0]):
            raise pl.exceptions.InvalidOperationError(f"{FAILED_CAST}.") from None
        raise
