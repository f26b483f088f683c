"""The metrics that `--define` declares, and how their names are found beside built-in ones."""

from collections.abc import Mapping, Sequence
from itertools import product

import polars as pl

from polars_metrics._cli.formulas import formula_of
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import EVERY_AVERAGE
from polars_metrics._families.labels.counts import Counts, OfClass
from polars_metrics._families.metric import Better, Metric
from polars_metrics._metrics import declare
from polars_metrics._metrics.catalogue import METRICS
from polars_metrics._metrics.names import metric_named, resolve

_OUTPUT_COLUMNS = (
    *("n", "n_missing", "n_scored", "n_unpaired", "n_baseline", "n_candidate", "missing_share"),
    *("model", "metric", "baseline_value", "candidate_value", "difference", "p_if_worst"),
    *("slice", "conditions", "value", "rest_value", "p_value", "p_adjusted", "label", "support"),
    *("n_clusters", "n_reference", "reference", "reference_value", "verdict", "level"),
)
_ENDINGS = tuple(f"_{end}" for end in ("low", "high", "max_error", *EVERY_AVERAGE))
_GRID = (0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0, 1e3, 1e4, 1e6)
_ROUNDING = 1e-12


class Definitions:
    def __init__(self, formulas: Sequence[tuple[str, str]]) -> None:
        self.metrics: dict[str, Metric] = {}
        for name, sql in formulas:
            if name in self.metrics:
                raise OptionError(f"--define has {name!r} twice. Give each formula its own name.")
            _check_name(name)
            formula = formula_of(sql, f"--define {name}={sql}")
            formula.__name__ = name
            self.metrics[name] = resolve(declare.metric(better=_direction(formula))(formula))

    def own(self, name: str) -> Metric | None:
        """The defined metric behind a name, without its average."""
        stem, _, ending = name.rpartition("_")
        return self.metrics.get(stem if ending in EVERY_AVERAGE else name)

    def named(self, name: str) -> Metric | None:
        """As `metric_named`, but defined metrics come first."""
        return self.own(name) or metric_named(name)

    def resolve(
        self, name: str, average: str | None = None, keywords: Mapping[str, object] | None = None
    ) -> Metric:
        if (metric := self.own(name)) is None:
            return resolve(name, average, keywords)
        average = name.removeprefix(metric.stem).removeprefix("_") or average or "binary"
        if average in ("worst", "best"):
            require_direction(metric, f"the {average} class", "Use another average")
        return metric.using(average)


def require_direction(metric: Metric, what: str, mend: str) -> None:
    if metric.better is None:
        raise OptionError(
            f"{what} needs to know whether a higher {metric.stem} is better, and its formula does "
            f"not show that. {mend}, or write a formula that moves only one way as errors are "
            "corrected."
        )


def _check_name(name: str) -> None:
    if not name.isidentifier():
        cause = "it must be letters, digits and underscores, and not start with a digit"
    elif name in _OUTPUT_COLUMNS or name in Counts._fields:
        cause = "an output column has that name"
    elif name in METRICS or metric_named(name):
        cause = "a built-in metric has that name"
    elif ending := next(filter(name.endswith, _ENDINGS), None):
        cause = f"{ending} marks a bound or an average of another metric"
    else:
        return
    raise OptionError(f"--define cannot name a metric {name!r}: {cause}. Choose another name.")


def _direction(formula: OfClass) -> Better:
    """The way that correcting errors moves a formula, if it is the same on a grid of matrices."""
    grid = pl.DataFrame(list(product(_GRID, repeat=4)), schema=Counts._fields, orient="row")
    value = formula(Counts.read(pl.col)).alias("value")
    before, rises, falls = grid.select(value)["value"], False, False
    for wrong, right in (("fn", "tp"), ("fp", "tn")):
        errors = pl.col(wrong)
        for moved in (errors.clip(upper_bound=1), (errors / 2).floor(), errors):
            corrected = grid.with_columns(errors - moved, pl.col(right) + moved)
            change = corrected.select(value)["value"] - before
            noise = before.abs().clip(lower_bound=_ROUNDING) * _ROUNDING
            rises |= bool((change > noise).any())
            falls |= bool((change < -noise).any())
    return None if rises == falls else "higher" if rises else "lower"
