"""Frames that are not Polars frames: Arrow data, pandas, Spark and DuckDB."""
