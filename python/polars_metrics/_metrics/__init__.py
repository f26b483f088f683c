"""The catalogue: each metric's formula, facts and public function, in one place."""

from polars_metrics._metrics import matrix, ratios, regression, scores, tables, two_class

FUNCTIONS = {
    name: getattr(module, name)
    for module in (tables, ratios, two_class, matrix, scores, regression)
    for name in module.__all__
}
