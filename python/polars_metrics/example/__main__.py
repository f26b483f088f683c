"""Prints matrices and metrics for each model version and segment of the example table."""

import polars as pl

import polars_metrics as pm
from polars_metrics import example

keys = ["model_version", "segment"]
result = (
    example.load()
    .group_by(keys)
    .agg(
        pm.confusion_matrix("malignant", "flagged"),
        pm.precision("malignant", "flagged"),
        pm.recall("malignant", "flagged"),
        pm.f1("malignant", "flagged"),
    )
    .sort(keys)
)

with pl.Config(
    tbl_formatting="ASCII_MARKDOWN",
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    float_precision=3,
):
    print("Confusion matrices (truth: malignant; a column for each prediction)")
    print(pm.grid(result))
    print("\nMetrics")
    print(result.drop("confusion_matrix"))
