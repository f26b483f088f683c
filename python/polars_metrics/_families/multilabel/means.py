"""The metrics of lists that are a mean over rows: accuracy, Hamming loss and samples averages."""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import defined
from polars_metrics._core.wording import advice, option
from polars_metrics._families.labels.averages import class_fill
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.losses.estimates import Summed
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.losses.statistics import Sums
from polars_metrics._families.multilabel.entries import exact_match, of_each_row
from polars_metrics._families.outcomes import Outcome, PairedOutcome, floats
from polars_metrics._inputs.label_sets import LabelSets
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.scores import Checks
from polars_metrics._inputs.two_class import ask_for_average
from polars_metrics._tally.measures import Measure


def is_mean_of_rows(metric: LabelMetric) -> bool:
    """Whether a metric of lists is a mean over rows, and not over classes."""
    if metric.of in ("agreement", "row") or metric.average == "samples":
        return True
    if metric.of != "class":
        raise DtypeError(f"{metric.name} is not defined for lists of labels.")
    if metric.average == "binary":
        raise DtypeError(
            f"for lists of labels {metric.name} needs an average: "
            + advice(
                'pass average=, such as "macro", "micro" or "samples".', f"{ask_for_average()}."
            )
        )
    return False


def row_value(metric: LabelMetric, sets: LabelSets, options: Options) -> pl.Expr:
    """Null for a row that does not count."""
    if metric.of == "agreement":
        return exact_match(sets).cast(pl.Float64)
    if sets.space.listed is None and "tn" in metric.apply(Counts.read(pl.col)).meta.root_names():
        raise DtypeError(
            f"{metric.name} counts a row's true negatives, so it needs {option('labels')}."
        )
    fill = class_fill(metric, options.zero_division)
    value = of_each_row(sets, lambda counts: defined(metric.apply(counts), fill))
    if sets.unanswered is not None:
        # Read as an empty list, no answer would be the right one for an empty truth.
        worst = metric.range[metric.better == "lower"]
        value = pl.when(sets.unanswered).then(float(worst)).otherwise(value)
    return pl.when(sets.complete).then(value)


def measures(
    metric: LabelMetric, values: Sequence[pl.Expr], weight: pl.Expr | None, *, for_estimates: bool
) -> dict[str, Measure]:
    """From each row's value for one model, or for a baseline and a candidate."""
    sums, complete = Sums(metric.name, weight is not None), [x.is_not_null() for x in values]
    sample = Sample((values[0], values[-1]), pl.all_horizontal(complete), weight, Checks())
    found = sums.of_rows(sample, squares=for_estimates)
    if len(values) == 1:
        return found | sums.of_value("value", sample, values[0], moments=3 if for_estimates else 1)
    old, new = values
    found |= sums.of_value("baseline", sample, old) | sums.of_value("candidate", sample, new)
    return found | sums.of_value("gap", sample, new - old, moments=2)


def _mean(name: str, sums: Sums, summed: Summed) -> pl.Series:
    return summed.groups.select(defined(sums.mean(name))).to_series()


def outcome(metric: LabelMetric, summed: Summed, observations: Observations) -> Outcome:
    sums = Sums(metric.name, observations.weighted)
    value, used = _mean("value", sums, summed), summed.groups[sums.name("count")]
    if not observations.wants_estimates:
        return Outcome(value, used)
    moments = sums.moments(summed.groups, "value")
    found = moments.proportion() if metric.of == "agreement" else moments.mean(metric.range)
    influence = summed.influence(sums, {"value": np.ones(len(value))}, found.value)
    return Outcome(value, used, estimate=found, influence=influence)


def paired_outcome(
    metric: LabelMetric, summed: Summed, observations: Observations
) -> PairedOutcome:
    sums = Sums(metric.name, observations.weighted)
    old, new = _mean("baseline", sums, summed), _mean("candidate", sums, summed)
    gaps = sums.moments(summed.groups, "gap", is_skewed=False)
    if metric.of == "agreement":
        found = gaps.paired_proportions(floats(old))
    else:
        found = gaps.difference(metric.range, floats(old))
    influence = summed.influence(sums, {"gap": np.ones(len(old))}, found.value)
    return PairedOutcome(old, new, found, influence)
