"""The verb `tally`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import (
    Bins,
    Label,
    Options,
    Thresholds,
)
from polars_metrics._core.wording import option, setting
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.holdings import as_held
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call
from polars_metrics._engine.planning import by_family, specs_of
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import Wanted, in_a_list, listed, needs_truth, refuse_unused
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.family import CountedFamily, RowFamily
from polars_metrics._families.labels.cells import LabelTally, label_spec
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.binned import BINNED_RANKING
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._inputs.bins import stored_edge
from polars_metrics._inputs.rows import read_optional_weight
from polars_metrics._metrics.names import metric_named, resolve
from polars_metrics._tally.stored import (
    AMOUNTS,
    input_of,
    refuse_reserved_keys,
    require_storable,
    spec_of_sums,
)
from polars_metrics._tally.tally import Spec, Tally, row_measures


@verb
def tally(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    by: By = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
    bins: Bins | None = None,
    positive: Label | None = None,
    threshold: Thresholds | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> Plan:
    """The stored form: one row for each group and cell, missing ones included.

    The columns are the keys, `truth`, `predicted` and `count`; with weights also `weight` and
    `weight_sq`. Concatenating tallies merges them, and every label verb reads one in place of
    rows. With `positive=` the labels are true and false, and a `positive` column records it.
    With `bins=` there is a `score` column, the lower edge of each bin, and a `bins` column.

    `metrics=` also stores the sums that those metrics need, such as `mae`, `r2` or `log_loss`.
    Where they read `predicted` as an amount or a score, no labels are stored unless a label
    metric is named too.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1], "p": [1, 1, None]})
    >>> counts = pm.tally(df, "y", "p")
    >>> counts.rows()
    [(1, None, 1), (1, 1, 2)]
    >>> pm.evaluate(pl.concat([counts, counts]), metrics=["recall"]).rows()
    [(4, 2, 1.0)]
    """
    options = Options.of(
        positive=positive, thresholds=threshold, weight=weight, count=count, bins=bins
    )
    metrics = in_a_list(metrics)
    call = open_call(frame, truth, predicted, by, options, score, needs_truth=needs_truth(metrics))
    wanted, present = listed(metrics), call.observations.columns
    if not call.observations.is_stored or "weight_sq" in present or "weight" not in present:
        # Whoever reads the tally may want intervals, at any level.
        with_level = replace(call.observations, options=replace(call.options, interval=0.95))
        call = replace(call, observations=with_level)
    observations = call.observations
    chosen = [_declared(each) for each in wanted or ()]
    sums = _sums(call, chosen) if chosen else spec_of_sums(present)
    is_binned = bins is not None or "bins" in present
    rankings = [metric for metric in chosen if isinstance(metric, RankingMetric)]
    for metric in rankings:
        metric.require_binnable()
    if not is_binned and rankings:
        raise _needs_bins()
    if not is_binned and score is not None and not any(map(input_of, sums.measures)):
        raise _needs_bins()
    has_labels = _has_labels(call, chosen, is_binned=is_binned)
    if positive is not None and not (has_labels or is_binned or "scores_count" in sums.measures):
        refuse_unused(observations, chosen, {})
    refuse_reserved_keys(list(call.names.values()), has_sums=bool(sums.measures))

    weights, weight_checks = read_optional_weight(present)
    specs = [Spec({}, row_measures(weights, squares=observations.wants_estimates), weight_checks)]
    specs += [label_spec(observations)] if has_labels else []
    specs += [BINNED_RANKING.spec([], observations)] if is_binned else []
    is_kept = {"truth": has_labels or is_binned, "predicted": has_labels, "bin": is_binned}
    dimensions = [*filter(is_kept.get, is_kept), *filter(input_of, sums.dimensions)]
    spec = reduce(or_, [*specs, sums])
    return Plan(
        call,
        lambda call: _stored(
            call, call.count(spec, "these metrics").keeping(*dimensions), dimensions, sums
        ),
    )


def _stored(call: Call, counted: Tally, dimensions: list[str], sums: Spec) -> Result:
    """The cells in the stored format."""
    labels, is_binned = (
        [name for name in dimensions if name in ("truth", "predicted")],
        "bin" in dimensions,
    )
    positive = call.options.positive
    columns, cells = {name: pl.col(name) for name in labels}, counted.frame
    order = [pl.col(name) for name in dimensions[len(labels) :]]
    if labels:
        compared = LabelTally(counted, call.options).cells(scored=is_binned)
        cells, order = compared.frame, [*compared.space.sort_keys(*columns.values()), *order]
    if is_binned:
        columns["score"] = stored_edge(pl.col("bin"), pl.col("bins"))
    columns |= {name: pl.col(name) for name in AMOUNTS if name in counted.measures}
    if "positive" in counted.measures or positive is not None:
        recorded = "positive" in counted.measures
        columns["positive"] = pl.col("positive") if recorded else pl.lit(str(positive))
    further = ["bins"] if is_binned else []
    further += filter(input_of, dimensions)
    further += [c for n, m in sums.measures.items() if input_of(n) for c in m.columns(n)]
    table = call.finish(cells, columns | {name: pl.col(name) for name in further}, order)
    return call.result("tally", table, *labels)


def _declared(wanted: object) -> Metric:
    """What is stored does not depend on the parameters that `evaluate` takes as keywords."""
    declared = metric_named(wanted) if isinstance(wanted, str) else None
    return declared if declared and declared.pattern is None else resolve(wanted)


def _needs_bins() -> OptionError:
    return OptionError(
        f"a tally stores scores in bins. Pass {option('bins')}, such as {setting('bins', 'logit')}."
    )


def _sums(call: Call, metrics: Sequence[Metric]) -> Spec:
    """What these metrics need beyond labels and bins."""
    summed = [
        as_held(m, call.observations)
        for m in metrics
        if not isinstance(m, LabelMetric | RankingMetric)
    ]
    families = by_family(summed, call.observations)
    for family, chosen in families.items():
        if isinstance(family, RowFamily):
            raise OptionError(
                f"{chosen[0].name} needs each row's own value, so no tally can store it."
            )
    spec = reduce(or_, specs_of(call, families).values(), Spec())
    for family, chosen in families.items():
        assert isinstance(family, CountedFamily)
        spec |= Spec({}, family.marks(chosen))
    require_storable(spec)
    return spec


def _has_labels(call: Call, metrics: Sequence[Metric], *, is_binned: bool) -> bool:
    """Store labels, unless `predicted` is used only as a score or an amount."""
    observations = call.observations
    if any(isinstance(metric, LabelMetric) for metric in metrics):
        return True
    if observations.is_stored or "predicted" not in observations.columns:
        return "predicted" in observations.columns
    as_scores = is_binned or any(metric.family.reads_scores for metric in metrics)
    as_amounts = not all(metric.family.reads_scores for metric in metrics)
    is_other = as_amounts or (as_scores and "score" not in observations.columns)
    return call.options.threshold is not None or not is_other
