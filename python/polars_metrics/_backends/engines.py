"""Counts inside Spark or DuckDB, through Narwhals. Only cells come back."""

import re
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import polars as pl
import pyarrow as pa

from polars_metrics._backends import stand_ins
from polars_metrics._backends.kinds import ENGINES, Kind
from polars_metrics._backends.names import require_columns
from polars_metrics._backends.stand_ins import Input
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import option
from polars_metrics._inputs.numbers import require_number
from polars_metrics._inputs.rows import read_label

_SPARK_ZONE = "spark.sql.session.timeZone"


def _selected(native: Any, kind: Kind, places: Mapping[str, int]) -> Any:
    """Columns by position, because engines read dots, stars and quotes in a name as syntax.

    Text loses its collation, under which different labels could fall into one cell.
    """
    if kind == "spark":
        items = [
            f"c{n}{' COLLATE UTF8_BINARY' * dtype.startswith('string collate')}"
            for n, (_, dtype) in enumerate(native.dtypes)
        ]
        numbered = native.toDF(*(f"c{n}" for n in range(len(items))))
        return numbered.selectExpr(*(f"{items[n]} AS {name}" for name, n in places.items()))
    casts = {
        "varchar": "::VARCHAR COLLATE C",
        "hugeint": "::DECIMAL(38)",
        "uhugeint": "::DECIMAL(38)",
    }
    items = [f"#{n}{casts.get(dtype.id, '')}" for n, dtype in enumerate(native.dtypes, 1)]
    return native.project(", ".join(f"{items[n]} AS {name}" for name, n in places.items()))


def _zone_name(zone: str) -> str:
    """An engine's time zone, with an offset such as GMT+8 written as Polars does: +08:00."""
    if offset := re.fullmatch(r"(?:GMT|UTC|UT)?([-+])(\d\d?)(?::?00)?", zone):
        return f"{offset[1]}{offset[2]:0>2}:00"
    return "UTC" if zone == "Z" else zone


class Relation:
    """The columns that a call reads, under our names, in their engine."""

    def __init__(self, native: Any, kind: Kind, names: Mapping[str, str]) -> None:
        """`names` has our name for each column, and theirs."""
        self.engine, self.names = ENGINES[kind], names
        theirs = list(native.columns)
        require_columns(theirs, names.values())
        places = {ours: theirs.index(name) for ours, name in names.items()}
        self.frame = nw.from_native(_selected(native, kind, places))
        for ours, dtype in self.frame.collect_schema().items():
            if dtype.is_nested() or (kind == "duckdb" and dtype == nw.Duration):
                raise DtypeError(
                    f"column {names[ours]!r} is {dtype}, which cannot be pushed down to "
                    f"{self.engine}. Cast a key to text there. For lists of labels or scores, "
                    "write the rows to Parquet and scan them."
                )
        # Spark 4 hands over instants in UTC, whereas DuckDB names its session's zone itself.
        self._zone = native.sparkSession.conf.get(_SPARK_ZONE) if kind == "spark" else None
        self.dtypes = self._fetched(self.frame.head(0)).schema

    def _fetched(self, query: Any) -> pl.DataFrame:
        """A query's result, with its timestamps in the session's time zone."""
        table = _fetch(query)
        zones = {
            f.name: self._zone or f.type.tz for f in table.schema if getattr(f.type, "tz", None)
        }
        # Polars would fail on reading a zone that it does not know, so it reads them in UTC.
        in_utc = [
            field.with_type(pa.timestamp(field.type.unit, "UTC")) if field.name in zones else field
            for field in table.schema
        ]
        cells = pl.DataFrame(table.cast(pa.schema(in_utc)) if zones else table)
        for name, zone in zones.items():
            try:
                cells = cells.with_columns(pl.col(name).dt.convert_time_zone(_zone_name(zone)))
            except pl.exceptions.ComputeError:
                raise DtypeError(
                    f"column {self.names[name]!r} is in the session's time zone {zone!r}, which "
                    f"Polars does not know. In {self.engine}, set the zone by a name such as "
                    "'Asia/Kolkata', or cast the column to a timestamp without a zone."
                ) from None
        return cells

    def column(self, name: str) -> Column:
        return Column(pl.col(name), self.dtypes[name], f"column {self.names[name]!r}")

    def number(self, name: str, use: str) -> Input:
        require_number(self.column(name), use)
        return Input(nw.col(name), self.dtypes[name])

    def count_rows(self, options: Options, *, binned: str | None) -> pl.DataFrame:
        """One stand-in row for each cell, with its `count`. `binned` is the role to put in bins."""
        by: dict[str, nw.Expr] = {name: nw.col(name) for name in self.names}
        restored: dict[str, pl.Expr] = {}
        scores = {binned} - {None}
        if options.threshold is not None:
            scores.add("predicted")
            cut = options.threshold
            by["threshold"] = stand_ins.threshold(
                self.number("predicted", f"with {option('threshold')} it is a score, which"),
                self.number("threshold", "a threshold") if isinstance(cut, pl.Expr) else cut,
            )
        for role in ("truth", "predicted", "score"):
            if role in scores:
                bins = options.bins if role == binned else None
                by[role] = stand_ins.score(self.number(role, "a score"), bins)
            elif role in self.names and self._may_be_fractional(role):
                fractional = stand_ins.is_fractional(Input(nw.col(role), self.dtypes[role]))
                by[role] = nw.when(~fractional).then(nw.col(role))
                by[f"{role}_fractional"] = fractional
                half = pl.lit(0.5).cast(self.dtypes[role])
                restored[role] = pl.when(f"{role}_fractional").then(half).otherwise(role)
        sums: dict[str, tuple[str, nw.Expr]] = {}
        if "weight" in self.names:
            weight = self.number("weight", "a weight")
            by["weight"] = stand_ins.amount(weight)
            sums = {
                "weight": ("weight", weight.double),
                "weight_sq": ("weight", weight.double * weight.double),
            }
        cells = self._grouped(by, sums).with_columns(**restored)
        return cells.rename({"rows": "count"})

    def merge_tally(self, amounts: list[str]) -> pl.DataFrame:
        """A stored tally, summed over the keys that the call does not use."""
        by = {name: nw.col(name) for name in self.names}
        sums = {}
        for name in amounts:
            column, whole = self.number(name, f"a tally's {name}"), name == "count"
            by[name] = stand_ins.amount(column, whole=whole)
            usable = nw.when(by[name] == 1).then(column.expr)
            sums[name] = name, usable.cast(nw.Decimal(38, 0) if whole else nw.Float64)
        return self._grouped(by, sums)

    def _may_be_fractional(self, role: str) -> bool:
        dtype = self.dtypes[role]
        read_label(self.column(role))
        return dtype.is_float() or (isinstance(dtype, pl.Decimal) and dtype.scale > 0)

    def _grouped(
        self, by: Mapping[str, nw.Expr], sums: Mapping[str, tuple[str, nw.Expr]]
    ) -> pl.DataFrame:
        """The one query. Each sum comes with the name of the key that says if it is usable."""
        values = {f"{name}_sum": value for name, (_, value) in sums.items()}
        query = (
            self.frame.select(**by, **values)
            .group_by(list(by))
            .agg(nw.len().alias("rows"), *(nw.col(name).sum() for name in values))
        )
        cells = self._fetched(query)
        totals = {}
        for name, (state, _) in sums.items():
            dtype = pl.Int64 if name == "count" else pl.Float64
            summed = pl.col(f"{name}_sum")
            if name == "count":  # A sum beyond Int64 stays too large, and the verb refuses it.
                summed = summed.cast(pl.Int128).clip(upper_bound=2**63 - 1)
            usable = pl.when(pl.col(state) == 1).then(summed.cast(dtype))
            totals[name] = usable.otherwise(pl.col(state).cast(dtype, strict=False))
        enums = {
            name: pl.Enum(dtype.categories)
            for name, dtype in query.collect_schema().items()
            if isinstance(dtype, nw.Enum)
        }
        return cells.with_columns(**totals).cast(dict(enums))


def _fetch(query: Any) -> pa.Table:
    return query.collect("pyarrow").to_native()
