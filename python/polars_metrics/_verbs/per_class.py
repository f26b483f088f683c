"""The verb `per_class`."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import Column, IntoColumn
from polars_metrics._core.options import Label, Options, Threshold, Unanswered
from polars_metrics._core.scope import Fields, defined
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call
from polars_metrics._engine.planning import counting
from polars_metrics._engine.result import Result
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.labels.cells import Cells, LabelTally, label_spec
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._families.labels.estimates import defined_name, with_estimates
from polars_metrics._families.labels.lists import zero_cells
from polars_metrics._families.multilabel.family import MULTILABEL
from polars_metrics._inference.clusters import (
    CLUSTER,
    ClusterSums,
    with_clustering,
    with_influences,
)
from polars_metrics._inference.distributions import normal_quantile
from polars_metrics._inference.intervals import Interval, with_intervals
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._metrics.catalogue import label_metric
from polars_metrics._metrics.reports import (
    CLASS_REPORT,
    class_report_fields,
)
from polars_metrics._tally.tally import Tally
from polars_metrics._verbs.row_counts import MISSING, USED, with_sizes_beside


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
    """One row for each group and class: the keys, then the fields of `class_report`.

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
    options, cluster = call.options, call.observations.columns.get("cluster")
    has_lists = is_multilabel(call.observations.reading("predicted"))
    of_rows = replace(call.observations, groups=counting(call).row_groups)
    spec = MULTILABEL.spec([], of_rows) if has_lists else label_spec(of_rows)
    tally, by_cluster = counting(call).count(spec, "labels"), None
    if cluster is not None:
        tally = tally
        by_cluster = (
            MULTILABEL.classes(tally, of_rows)[0] if has_lists else _of_clusters(call, tally)
        )
        tally = tally.regroup(call.groups, tally.dimensions)
    classes, space = (_of_lists if has_lists else _of_labels)(call, tally)
    counts = {USED: pl.col("n").sum(), MISSING: pl.col("n_missing").sum()}
    sizes = call.finish(call.groups.aggregate(classes, counts), {n: pl.col(n) for n in counts})
    classes = classes.filter(ClassRows.of(pl.col, space).covered)
    columns = class_report_fields(pl.col, options.zero_division)
    if options.interval is not None:
        classes = _with_intervals(call, classes, by_cluster, normal_quantile(options.interval))
        for name in CLASS_REPORT:
            columns[name] = columns.pop(name)
            columns[f"{name}_low"], columns[f"{name}_high"] = Interval.read(name)
    if cluster is not None:
        columns["n_clusters"] = pl.col("n_clusters")
    table = call.finish(classes, columns, space.sort_keys(pl.col("label")))
    return call.result("per_class", with_sizes_beside(table, sizes), "label")


def _of_labels(call: Call, tally: Tally) -> tuple[pl.DataFrame, LabelSpace]:
    """Each class's counts. For weighted intervals also `tp_sq` and so on, of squared weights."""
    cells = LabelTally(tally, call.options).cells()
    wants_squares = call.observations.wants_estimates and cells.weighted
    if wants_squares or call.options.labels is not None:
        cells = cells
    if call.options.labels is not None:
        cells = cells.with_zeros(zero_cells(cells.space, cells.weighted, diagonal=True))
    classes = cells.classes()
    if wants_squares:
        squared = replace(cells, frame=cells.frame.with_columns(weight=cells.squares.fill_null(0)))
        by_class = call.groups.also("label")
        squares = squared.classes().select(
            *by_class.keys, pl.col(Counts._fields).name.suffix("_sq")
        )
        classes = by_class.join(classes, squares)
    return classes, cells.space


def _of_lists(call: Call, tally: Tally) -> tuple[pl.DataFrame, LabelSpace]:
    _, space = MULTILABEL.classes(tally, call.observations)
    if space.listed is not None:
        tally = tally
        zeros = call.groups.each(tally.frame, space.listed.to_frame("label"))
        tally = replace(tally, frame=pl.concat([tally.frame, zeros], how="diagonal"))
        tally = tally.regroup(tally.groups, tally.dimensions)
    return MULTILABEL.classes(tally, call.observations)


def _with_intervals(
    call: Call, classes: pl.DataFrame, by_cluster: pl.DataFrame | None, z: float
) -> pl.DataFrame:
    """Each class is a two-class problem of its own."""
    # The label moves aside, because the estimates make class tables of their own.
    classes = classes.rename({"label": "class"})
    by_class, suffixes = call.groups.also("class"), {"count": ""}
    if call.observations.weighted:
        suffixes |= {"weight": "", "weight_sq": "_sq"}
    roles = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
    four = pl.list(
        pl.struct(
            pl.lit(truth).alias("truth"),
            pl.lit(predicted).alias("predicted"),
            *(pl.col(cell + suffix).alias(name) for name, suffix in suffixes.items()),
        )
        for cell, (truth, predicted) in roles.items()
    )
    frame = classes.select(*by_class.keys, cell=four).explode("cell").unnest("cell")
    frame = frame.with_columns(pl.col("count").cast(pl.Int64, strict=False))
    cells = Cells(frame, by_class, LabelSpace(pl.Boolean()), tuple(suffixes))
    metrics = [label_metric(name) for name in CLASS_REPORT]
    values = {defined_name(m): defined(m.apply(Counts.read(pl.col))) for m in metrics}
    estimated = with_estimates(classes.with_columns(**values), cells, metrics)
    scales = {metric.name: metric.scale for metric in metrics}
    if by_cluster is not None:
        by_cluster = by_cluster
        influences = with_influences(_cluster_sums(call, by_cluster), by_class, scales)
        estimated = with_clustering(estimated, influences, by_class, scales).drop("n_clusters")
        used = {"n_clusters": pl.col(CLUSTER).filter(pl.col("n") > 0).n_unique().cast(pl.Int64)}
        estimated = call.groups.join(estimated, call.groups.aggregate(by_cluster, used))
    return with_intervals(estimated, scales, z).rename({"class": "label"})


def _of_clusters(call: Call, tally: Tally) -> pl.DataFrame:
    """The counts of each class within each cluster that has it."""
    dimensions = {CLUSTER: Column(pl.col(CLUSTER), pl.Null(), CLUSTER), **tally.dimensions}
    labels = LabelTally(replace(tally, groups=call.groups, dimensions=dimensions), call.options)
    return replace(labels.unchecked_cells(flagged=False), groups=tally.groups).classes()


def _cluster_sums(call: Call, by_cluster: pl.DataFrame) -> pl.DataFrame:
    """For each class: a row for each cluster that has it, and one that stands for all the others.

    Those have only true negatives, so they matter to specificity alone.
    """
    groups, c = call.groups, Counts.read(pl.col)
    by_class = groups.also("class")
    seen = by_cluster.filter(pl.col("label").is_not_null()).rename({"label": "class"})
    ratios = {
        "precision": (c.tp, c.tp + c.fp),
        "recall": (c.tp, c.support),
        "specificity": (c.tn, c.tn + c.fp),
        "f1": (2 * c.tp, 2 * c.tp + c.fp + c.fn),
    }
    own: Fields = {
        k: v for name, sums in ratios.items() for k, v in ClusterSums(*sums).stored(name).items()
    }
    sizes = groups.also(CLUSTER).aggregate(by_cluster, {"mass": c.total.max()})
    every = groups.aggregate(
        sizes, {"all": pl.col("mass").sum(), "all squares": (pl.col("mass") ** 2).sum()}
    )
    touched = by_class.aggregate(seen, {"own": c.total.sum(), "own squares": (c.total**2).sum()})
    mass, squares = pl.col("all") - pl.col("own"), pl.col("all squares") - pl.col("own squares")
    others = groups.join(touched, every).filter(mass > 1e-9 * pl.col("all"), squares > 0)
    typical = ClusterSums(squares / mass, squares / mass, mass**2 / squares)
    parts = (
        seen.select(*by_class.keys, "n", **own),
        others.select(*by_class.keys, **typical.stored("specificity")),
    )
    return pl.concat(parts, how="diagonal")
