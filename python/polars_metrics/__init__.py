"""Confusion matrices and model metrics per group, for Polars.

Importing this package registers `.metrics` on `Expr`, `DataFrame` and `LazyFrame`.
"""

import importlib as _importlib
import typing as _typing

from polars_metrics import _metrics, _namespaces
from polars_metrics._core.errors import DataError as DataError
from polars_metrics._core.errors import DtypeError as DtypeError
from polars_metrics._core.errors import GateError as GateError
from polars_metrics._core.errors import MetricsError as MetricsError
from polars_metrics._core.errors import OptionError as OptionError
from polars_metrics._engine import verb as _verb
from polars_metrics._families.labels.counts import Counts as Counts
from polars_metrics._gates.check import check as check
from polars_metrics._metrics.declare import loss as loss
from polars_metrics._metrics.declare import metric as metric
from polars_metrics._metrics.functions import *
from polars_metrics._metrics.tables import *
from polars_metrics._metrics.thresholds import *
from polars_metrics._report.report import report as report
from polars_metrics._verbs.compare import compare as compare
from polars_metrics._verbs.confusion import confusion as confusion
from polars_metrics._verbs.curves import calibration as calibration
from polars_metrics._verbs.curves import curve as curve
from polars_metrics._verbs.disparity import disparity as disparity
from polars_metrics._verbs.drift import drift as drift
from polars_metrics._verbs.evaluate import evaluate as evaluate
from polars_metrics._verbs.grid import grid as grid
from polars_metrics._verbs.per_class import per_class as per_class
from polars_metrics._verbs.slices import worst_slices as worst_slices
from polars_metrics._verbs.tally import tally as tally

_namespaces.register(_metrics.FUNCTIONS, _verb.VERBS)

if _typing.TYPE_CHECKING:
    from polars_metrics import plot as plot
else:

    def __getattr__(name):
        """`pm.plot` imports Altair, so it waits until it is used."""
        if name != "plot":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module("polars_metrics.plot")
