"""The built-in metrics by name, in the order in which they are declared."""

from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._metrics import matrix, rankings, ratings, ratios, regression, scores, two_class

MODULES = (ratios, two_class, matrix, scores, rankings, regression, ratings)
METRICS: dict[str, Metric] = {
    name: function.metric
    for module in MODULES
    for name, function in vars(module).items()
    if name in module.__all__
}


def label_metric(name: str) -> LabelMetric:
    metric = METRICS[name]
    assert isinstance(metric, LabelMetric)
    return metric
