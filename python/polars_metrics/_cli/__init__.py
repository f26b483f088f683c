"""The command `polars-metrics`: a thin layer over the verbs."""
