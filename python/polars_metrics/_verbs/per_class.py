"""The verb `per_class`."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Options, Threshold, Unanswered
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call
from polars_metrics._engine.planning import count as count_rows
from polars_metrics._engine.result import Result
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.labels import each_class
from polars_metrics._families.labels.cells import LabelTally
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._families.multilabel.family import MULTILABEL
from polars_metrics._families.outcomes import as_column
from polars_metrics._inference.conclusions import interval as interval_of
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._metrics.catalogue import label_metric
from polars_metrics._metrics.reports import (
    CLASS_REPORT,
    class_report_fields,
)
from polars_metrics._tally.tally import Tally


@verb
def per_class(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    by: By = None,
    totals: Totals = None,
    positive: Label | None = None,
    threshold: Threshold | None = None,
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    unanswered: Unanswered = "drop",
    zero_division: float | None = None,
    interval: float | None = None,
    cluster: IntoColumn | None = None,
) -> Plan:
    """One row for each group and class.

    The columns are the keys, the fields of `class_report`, and then its
    group's `n`, `n_missing` and `missing_share`. A group without any class has a null `label`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "cat", "dog"], "p": ["cat", "dog", "dog"]})
    >>> pm.per_class(df, "y", "p").select("label", "support", "precision").rows()
    [('cat', 2, 1.0), ('dog', 1, 0.5)]
    """
    options = Options.of(
        positive=positive,
        threshold=threshold,
        labels=labels,
        weight=weight,
        count=count,
        unanswered=unanswered,
        zero_division=zero_division,
        interval=interval,
    )
    options.refuse_lone_positive("per_class")
    call = open_call(frame, truth, predicted, by, options, totals=totals, cluster=cluster)
    return Plan(call, _per_class)


def _per_class(call: Call) -> Result:
    observations, groups, level = call.observations, call.groups, call.options.interval
    # A metric of every class that has no interval itself counts just what this table needs.
    counted = count_rows(call, [label_metric("recall").using("worst")], presence=True)
    (tally,), (presence,) = counted.sources.values(), counted.presence.values()
    assert isinstance(tally, Tally)
    of_tally = _of_lists if is_multilabel(observations.reading("predicted")) else _of_labels
    classes, space = of_tally(
        tally.keeping(*(n for n in tally.dimensions if n != CLUSTER)), observations
    )
    classes = classes.filter(ClassRows.of(pl.col, space).covered)
    columns = class_report_fields(pl.col, call.options.zero_division)
    if level is not None:
        by_cluster = _by_cluster(tally, observations) if observations.is_clustered else None
        metrics = [label_metric(name) for name in CLASS_REPORT]
        for name, (estimate, influence) in each_class.estimates(
            classes, by_cluster, groups, metrics
        ).items():
            low, high = interval_of(influence.widen(estimate) if influence else estimate, level)
            bounds = {f"{name}_low": as_column(low), f"{name}_high": as_column(high)}
            classes = classes.with_columns(**bounds)
            columns |= {name: columns.pop(name)} | {bound: pl.col(bound) for bound in bounds}
        if influence is not None:
            classes = classes.with_columns(n_clusters=pl.Series(influence.clusters))
            columns["n_clusters"] = pl.col("n_clusters")
    used, rows = presence.total("used"), presence.total("rows")
    sizes = {"n": pl.Series(used), "n_missing": pl.Series(rows - used)}
    sizes["missing_share"] = as_column(presence.missing_share())
    every = presence.groups.with_columns(**sizes).filter(rows > 0)
    classes = classes.drop("n", "n_missing")
    # A group whose rows are all missing keeps a row, so that a gate sees it.
    table = (
        groups.join(every, classes) if len(classes) else pl.concat([classes, every], how="diagonal")
    )
    columns |= {name: pl.col(name) for name in sizes}
    return call.result(
        "per_class", call.finish(table, columns, space.sort_keys(pl.col("label"))), "label"
    )


def _of_labels(tally: Tally, observations: Observations) -> tuple[pl.DataFrame, LabelSpace]:
    """Each class's counts. For weighted intervals also `tp_sq` and so on, of squared weights."""
    cells = LabelTally(tally, observations.options).cells()
    if cells.space.listed is not None:
        cells = cells.with_listed()
    classes = cells.classes()
    if "weight_sq" in cells.amounts:
        squared = cells.with_frame(cells.frame.with_columns(weight="weight_sq")).classes()
        classes = classes.hstack(squared.select(pl.col(Counts._fields).name.suffix("_sq")))
    return classes, cells.space


def _of_lists(tally: Tally, observations: Observations) -> tuple[pl.DataFrame, LabelSpace]:
    return MULTILABEL.classes(tally, observations, every_listed=True)


def _by_cluster(tally: Tally, observations: Observations) -> pl.DataFrame:
    """The counts of each class within each cluster that has it."""
    groups = tally.groups.also(CLUSTER)
    if is_multilabel(observations.reading("predicted")):
        return MULTILABEL.classes(replace(tally, groups=groups), observations)[0]
    return replace(LabelTally(tally, observations.options).cells(), groups=groups).classes()
