"""Tells what kind of frame a verb was given, without importing its library."""

import sys
from typing import Literal, TypeAlias

import polars as pl

from polars_metrics._core.errors import OptionError

Kind: TypeAlias = Literal[
    "eager", "lazy", "pandas", "table", "dataset", "reader", "spark", "duckdb"
]
ENGINES: dict[Kind, str] = {"spark": "Spark", "duckdb": "DuckDB"}

_CLASSES: tuple[tuple[str, str, Kind], ...] = (
    ("pandas", "DataFrame", "pandas"),
    ("pyarrow", "Table", "table"),
    ("pyarrow", "RecordBatch", "table"),
    ("pyarrow.dataset", "Dataset", "dataset"),
    ("pyspark.sql", "DataFrame", "spark"),
    ("pyspark.sql.connect.dataframe", "DataFrame", "spark"),  # A subclass only from Spark 4.
    ("duckdb", "DuckDBPyRelation", "duckdb"),
)


def kind_of(frame: object) -> Kind:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return "eager" if isinstance(frame, pl.DataFrame) else "lazy"
    for module, name, kind in _CLASSES:
        if isinstance(frame, getattr(sys.modules.get(module), name, ())):
            return kind
    if hasattr(type(frame), "__arrow_c_stream__"):
        return "reader"
    raise OptionError(
        "frame must be a Polars DataFrame or LazyFrame, a pandas or PySpark DataFrame, a DuckDB "
        "relation, a pyarrow Dataset, or any table with __arrow_c_stream__, "
        f"not {type(frame).__name__}."
    )
