"""The verb `per_class`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.arrays import np
from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.options import Label, Options, Threshold, Unanswered
from polars_metrics._core.wording import advice, option
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.model_columns import Predictions
from polars_metrics._engine.opening import By, open_call, with_window
from polars_metrics._engine.planning import count as count_rows
from polars_metrics._engine.result import Result
from polars_metrics._engine.selection import Wanted, listed, of_one_class
from polars_metrics._engine.totals import Totals
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.labels import each_class
from polars_metrics._families.labels.averages import class_value
from polars_metrics._families.labels.cells import LabelTally
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Metric
from polars_metrics._families.multilabel.family import MULTILABEL
from polars_metrics._families.outcomes import Measured, Outcome, as_column, with_estimates
from polars_metrics._families.ranking import each_class as ranked_classes
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._inference.conclusions import interval as interval_of
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.observations import CLUSTER, Observations
from polars_metrics._inputs.scores import has_class_scores
from polars_metrics._metrics.catalogue import label_metric
from polars_metrics._metrics.reports import (
    CLASS_REPORT,
)
from polars_metrics._tally.tally import Tally

_VALUE = "value of "


@verb
def per_class(
    frame: Source,
    truth: IntoColumn | None = None,
    predicted: Predictions | None = None,
    *,
    by: By = None,
    totals: Totals = None,
    window: Mapping[str, str] | None = None,
    metrics: Wanted = None,
    score: Predictions | None = None,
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

    `metrics=` takes any metrics of one class, such as `jaccard` or your own, in place of the usual
    four. A score for each class adds `n_scored` and, unless `metrics=` names one of the two, each
    class's `roc_auc` and `average_precision` against the rest.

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
    if predicted is None:
        predicted, score = score, None
    call = open_call(frame, truth, predicted, by, options, score, totals=totals, cluster=cluster)
    chosen = _metrics(call.observations, metrics)
    return Plan(with_window(call, window), lambda call: _per_class(call, chosen))


def _metrics(observations: Observations, metrics: Wanted) -> list[Metric]:
    chosen = of_one_class(listed(metrics) or CLASS_REPORT, {}, scores=True)
    scores, ranked = observations.column(observations.score_role), _of_scores(chosen)
    is_given = "score" in observations.columns and not observations.is_stored
    is_scored = has_class_scores(scores) and not is_multilabel(observations.reading("predicted"))
    if not ranked and (is_given or (metrics is None and is_scored)):
        ranked = _of_scores(of_one_class(["roc_auc", "average_precision"], {}, scores=True))
        chosen += ranked
    if ranked and not has_class_scores(scores):
        raise DtypeError(
            f"each class's {ranked[0].name} needs rows with a score for each class. "
            + advice(
                "Pass score= a struct with a field for each, or an Array or List with labels=.",
                "Give every class a --class-score.",
            )
        )
    for metric in ranked:
        metric.using("macro").check_unanswered(observations.options)
    for name in {metric.name for metric in chosen} & {"label", "support", *Counts._fields}:
        raise OptionError(f"{name!r} is a column of the result. Rename that metric.")
    if observations.options.zero_division is not None and len(ranked) == len(chosen):
        raise OptionError(f"{option('zero_division')} cannot apply to metrics of scores. Drop it.")
    return chosen


def _of_scores(metrics: Sequence[Metric]) -> list[RankingMetric]:
    return [metric for metric in metrics if isinstance(metric, RankingMetric)]


def _per_class(call: Call, metrics: Sequence[Metric]) -> Result:
    groups, ranked = call.groups, _of_scores(metrics)
    if ranked:
        call = replace(call, backend=call.backend.rereadable())
        rows = call.rows(f"each class's {ranked[0].name}")
    # A metric of every class that has no interval itself counts just what this table needs.
    counting = [label_metric("recall").using("worst"), *(m.using("macro") for m in ranked[:1])]
    counted = count_rows(call, counting, presence=True, only_checks=True)
    (tally,), presences = counted.sources.values(), [counted.presence[m.name] for m in counting]
    assert isinstance(tally, Tally)
    classes, space = _classes(call, tally, [m for m in metrics if isinstance(m, LabelMetric)])
    if ranked:
        scored = ranked_classes.results(rows, ranked, call.observations)
        found = _with_outcomes(scored.groups, scored.outcomes, call.options.interval)
        found = found.cast({"label": space.dtype}, strict=False)
        classes = groups.also("label").join(classes, found)

    columns = {"label": pl.col("label"), "support": pl.col("tp") + pl.col("fn")}
    columns |= {name: pl.col(name) for name in Counts._fields}
    for metric in metrics:
        for end in ("", "_low", "_high"):
            if _VALUE + metric.name + end in classes:
                columns[metric.name + end] = pl.col(_VALUE + metric.name + end)
    if "n_clusters" in classes:
        columns["n_clusters"] = pl.col("n_clusters")
    used, every = presences[0].total("used"), presences[0].total("rows")
    sizes = {"n": pl.Series(used), "n_missing": pl.Series(every - used)}
    if ranked:
        sizes["n_scored"] = pl.Series(presences[1].total("used"))
    sizes["missing_share"] = as_column(np.fmax.reduce([p.missing_share() for p in presences]))
    seen = presences[0].groups.with_columns(**sizes).filter((every > 0) | bool(groups.keys))
    # A group whose rows are all missing keeps a row, so that a gate sees it.
    table = (
        groups.join(seen, classes) if len(classes) else pl.concat([classes, seen], how="diagonal")
    )
    columns |= {name: pl.col(name) for name in sizes}
    finished = call.finish(table, columns, space.sort_keys(pl.col("label")))
    return call.result("per_class", finished, "label", metrics=metrics)


def _classes(
    call: Call, tally: Tally, metrics: Sequence[LabelMetric]
) -> tuple[pl.DataFrame, LabelSpace]:
    """A row for each group and class, with its counts and these metrics."""
    observations, options = call.observations, call.options
    of_tally = _of_lists if is_multilabel(observations.reading("predicted")) else _of_labels
    classes, space = of_tally(
        tally.keeping(*(n for n in tally.dimensions if n != CLUSTER)), observations
    )
    classes = classes.filter(ClassRows.of(pl.col, space).covered).drop("n", "n_missing")
    counts = Counts.read(pl.col)
    values = classes.select(
        **{m.name: class_value(m, counts, options.zero_division) for m in metrics}
    )
    outcomes = {value.name: Outcome(value, classes["tp"]) for value in values}
    if metrics and options.interval is not None:
        by_cluster = _by_cluster(tally, observations) if observations.is_clustered else None
        estimates = each_class.estimates(classes, by_cluster, call.groups, metrics)
        outcomes = with_estimates(Measured(classes, outcomes), estimates).outcomes
    return _with_outcomes(classes, outcomes, options.interval), space


def _with_outcomes(
    classes: pl.DataFrame, outcomes: Mapping[str, Outcome], level: float | None
) -> pl.DataFrame:
    """Add each metric's value and bounds, under names that no other column can have."""
    columns = {}
    for name, outcome in outcomes.items():
        columns[_VALUE + name] = outcome.value
        if level is not None:
            low, high = map(as_column, interval_of(outcome.widened, level))
            columns |= {f"{_VALUE}{name}_low": low, f"{_VALUE}{name}_high": high}
        if outcome.influence is not None:
            columns["n_clusters"] = pl.Series(outcome.influence.counted.clusters)
    return classes.with_columns(**columns)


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
