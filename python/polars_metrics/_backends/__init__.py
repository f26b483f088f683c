"""Where the rows are, and how they are counted there: Polars, Arrow, Spark and DuckDB."""
