"""The catalogue: each metric's formula, facts and public function, in one place."""

from polars_metrics._metrics import catalogue, tables, thresholds

FUNCTIONS = {
    name: getattr(module, name)
    for module in (tables, *catalogue.MODULES, thresholds)
    for name in module.__all__
}
