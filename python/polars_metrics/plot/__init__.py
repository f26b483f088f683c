"""Altair charts of the verbs' results. They need the extra `plot`.

Each function takes a result with the columns that the verb gave it, whose rows may have been
filtered. Where all would not be readable, a chart shows part, and says what is left out.
"""

from polars_metrics.plot._curves import calibration, precision_recall, roc
from polars_metrics.plot._disparity import disparity
from polars_metrics.plot._intervals import comparison, metric
from polars_metrics.plot._matrix import confusion
from polars_metrics.plot._matrix_change import confusion_change
from polars_metrics.plot._trend import trend

__all__ = [
    "calibration",
    "comparison",
    "confusion",
    "confusion_change",
    "disparity",
    "metric",
    "precision_recall",
    "roc",
    "trend",
]
