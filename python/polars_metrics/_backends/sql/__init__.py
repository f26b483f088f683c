"""Counting inside Spark and DuckDB, from the same Polars expressions as everywhere else."""
