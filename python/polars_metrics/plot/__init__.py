"""Altair charts of the verbs' results. They need the extra `plot`.

Each function takes a result as the verb gave it, and treats the columns before the verb's own as
its keys. Where all would not be readable, a chart shows part, and says what is left out.
"""

from polars_metrics.plot._curves import calibration, precision_recall, roc
from polars_metrics.plot._disparity import disparity
from polars_metrics.plot._intervals import comparison, metric
from polars_metrics.plot._matrix import confusion

__all__ = [
    "calibration",
    "comparison",
    "confusion",
    "disparity",
    "metric",
    "precision_recall",
    "roc",
]
