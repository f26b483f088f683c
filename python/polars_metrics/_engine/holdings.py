"""Tells a user who asks a stored tally for what it lacks what it does hold."""

from dataclasses import replace

from polars_metrics._backends.stored import lacking
from polars_metrics._core.errors import OptionError
from polars_metrics._families.family import CountedFamily
from polars_metrics._families.metric import Metric
from polars_metrics._inputs.observations import Observations
from polars_metrics._metrics.catalogue import METRICS
from polars_metrics._metrics.names import metric_named, resolve
from polars_metrics._tally.stored import input_of


def held_sums(observations: Observations) -> list[str]:
    """The names of the metrics that the tally's sums give. Those of users' losses come last."""
    sums = [name for name in observations.columns if input_of(name) and name.endswith("_sum")]
    stems = [name.partition("_")[2].removesuffix("_sum") for name in sums]
    names, plain = [], observations.without_estimates()
    for name in dict.fromkeys([*METRICS, *stems]):
        declared = metric_named(name)
        if declared is None or not declared.family.sums_prefix:
            continue
        try:
            metric = resolve(name)
        except OptionError:  # It needs a parameter.
            continue
        family = metric.family
        if isinstance(family, CountedFamily) and not lacking(plain, family.spec([metric], plain)):
            names.append(name)
    return [*names, *(stem.removeprefix("own_") for stem in stems if stem.startswith("own_"))]


def holdings(observations: Observations) -> str:
    kinds = {"predicted": "pairs of labels", "bins": "scores in bins"}
    held = [kind for name, kind in kinds.items() if name in observations.columns]
    if sums := held_sums(observations):
        held.append(f"the sums for {', '.join(sums)}")
    return f"It holds {' and '.join(held) or 'only counts of rows'}."


def as_held(metric: Metric, observations: Observations) -> Metric:
    """The metric, without its interval if that needs sums that a stored tally lacks."""
    family = metric.family
    if observations.is_stored and family.sums_prefix and isinstance(family, CountedFamily):
        return (
            replace(metric, interval=None)
            if lacking(observations, family.spec([metric], observations))
            else metric
        )
    return metric
