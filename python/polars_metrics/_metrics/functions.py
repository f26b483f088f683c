"""The built-in metrics' functions. Type checkers read `functions.pyi` in place of this file."""

from polars_metrics._metrics.matrix import *
from polars_metrics._metrics.rankings import *
from polars_metrics._metrics.ratings import *
from polars_metrics._metrics.ratios import *
from polars_metrics._metrics.regression import *
from polars_metrics._metrics.scores import *
from polars_metrics._metrics.two_class import *
