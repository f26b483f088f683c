"""Which metrics a call asks for, and whether each of its options has something to apply to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import EVERY_AVERAGE, one_of
from polars_metrics._core.wording import option
from polars_metrics._engine.holdings import as_held, held_sums, holdings
from polars_metrics._engine.planning import family_of
from polars_metrics._engine.result import MATRIX
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.labels.prices import with_prices
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.scores import has_class_scores
from polars_metrics._metrics.names import metric_named, resolve
from polars_metrics._metrics.reports import BINARY_REPORT
from polars_metrics._metrics.signatures import IntoMetric

Wanted: TypeAlias = IntoMetric | Iterable[IntoMetric] | None
_SIZES = ("n", "n_missing", "n_scored", "n_clusters", "missing_share")
_OPTIONS = ("labels", "threshold", "zero_division", "bins", "positive")


class IntervalsOptional(tuple[IntoMetric, ...]):
    """Metrics, or if empty the default ones, of which those without an interval get none."""


def listed(metrics: Wanted) -> list[object] | None:
    if metrics is None or (isinstance(metrics, IntervalsOptional) and not metrics):
        return None
    several = isinstance(metrics, Iterable) and not isinstance(metrics, str)
    # An empty list gets the error of anything else that is no metric.
    return (list(metrics) if several else [metrics]) or [None]  # type: ignore[arg-type]


def in_a_list(metrics: Wanted) -> Wanted:
    """For a verb that reads its metrics twice, which would use up an iterator."""
    return list(metrics) if isinstance(metrics, Iterator) else metrics


def needs_truth(metrics: Wanted) -> bool:
    """Whether any of them does. The default ones do."""
    wanted = listed(metrics) or ["accuracy"]
    declared = (metric_named(m) if isinstance(m, str) else getattr(m, "metric", m) for m in wanted)
    return any(getattr(metric, "truth", "needed") == "needed" for metric in declared)


def without_missing_share(metrics: Wanted) -> tuple[Wanted, bool]:
    """The metrics, and whether `missing_share` was among them. Alone, it adds to the defaults."""
    wanted = listed(metrics) or []
    others: list[Any] = [each for each in wanted if each != "missing_share"]
    kept = IntervalsOptional(others) if isinstance(metrics, IntervalsOptional) else others or None
    return kept, len(others) < len(wanted)


def select(
    observations: Observations,
    metrics: Wanted,
    average: str | None = None,
    keywords: Mapping[str, object] | None = None,
    *,
    demands_intervals: bool = True,
) -> list[Metric]:
    """The metrics in the order of their columns.

    Unless it `demands_intervals`, a metric that has none is no error where there is a level.
    """
    one_of("average", average, (None, *EVERY_AVERAGE))
    wanted = listed(metrics)
    chosen = resolved(wanted or _default_names(observations, average), average, keywords)
    demands_intervals &= observations.wants_estimates and not isinstance(metrics, IntervalsOptional)
    for metric in chosen if wanted and demands_intervals else ():
        if not has_interval(observations, metric) and metric.name not in (*Counts._fields, MATRIX):
            raise OptionError(
                f"{metric.name} has no interval or test for this input. Choose another metric, or "
                f"get its plain value from evaluate, without {option('interval')}."
            )
    if not (wanted and demands_intervals):
        chosen = [as_held(metric, observations) for metric in chosen]
    has_ranking = "bins" in observations.columns if observations.is_stored else True
    adds_scores = "score" in observations.columns and not (wanted and observations.is_stored)
    if adds_scores and has_ranking and not any(metric.family.reads_scores for metric in chosen):
        chosen += map(resolve, _ranking_names(observations, average))
    for metric in chosen:
        metric.check_unanswered(observations.options)
    refuse_unused(observations, chosen, {"average": average, **(keywords or {})})
    if demands_intervals and not any(has_interval(observations, metric) for metric in chosen):
        raise _unused("interval", chosen)
    return chosen


def resolved(
    wanted: Sequence[object], average: str | None, keywords: Mapping[str, object] | None
) -> list[Metric]:
    chosen = [with_prices(resolve(each, average, keywords)) for each in wanted]
    names = list(_SIZES)
    for metric in chosen:
        if metric.name in _SIZES:
            raise OptionError(f"{metric.name!r} is a column of the result. Rename that metric.")
        if metric.name in names:
            raise OptionError(f"{option('metrics')} asks for {metric.name!r} twice. List it once.")
        names += [metric.name + end for end in ("", "_low", "_high", "_max_error")]
    return chosen


def of_one_class(
    wanted: Sequence[object], keywords: Mapping[str, object], *, scores: bool
) -> list[Metric]:
    """Metrics of one class against the rest. With `scores`, those of its ranking are allowed."""
    chosen = resolved(wanted, None, keywords)
    for metric in chosen:
        of_labels = isinstance(metric, LabelMetric) and metric.of in ("class", "two classes")
        of_scores = scores and isinstance(metric, RankingMetric) and "macro" in metric.averages
        if metric.average != "binary" or not (of_labels or of_scores):
            examples = "recall, jaccard or roc_auc" if scores else "recall or jaccard"
            raise OptionError(
                f"{metric.name} is no metric of one class{'' if scores else ' and its labels'}. "
                f"Ask for one such as {examples}, without an average."
            )
    return chosen


def has_interval(observations: Observations, metric: Metric) -> bool:
    return family_of(metric, observations).has_interval(metric)


def _ranking_names(observations: Observations, average: str | None) -> list[str]:
    many = has_class_scores(observations.column(observations.score_role))
    names = ["roc_auc"] if average == "ovo" else ["roc_auc", "average_precision"]
    return [f"{name}_{average or 'macro'}" for name in names] if many else names


def _default_names(observations: Observations, average: str | None) -> list[str]:
    options, columns = observations.options, observations.columns
    if observations.is_stored and not {"predicted", "bins"} & columns.keys():
        if names := [name for name in held_sums(observations) if metric_named(name)]:
            return names
        raise OptionError(f"name the tally's {option('metrics')}. {holdings(observations)}")
    if "predicted" not in columns:
        return []
    averaged = [f"{name}_{average or 'macro'}" for name in ("precision", "recall", "f1")]
    if is_multilabel(columns):
        return ["accuracy", *averaged, *([] if options.labels is None else ["hamming_loss"])]
    is_score = options.bins is not None or has_class_scores(columns["predicted"])
    ranked = _ranking_names(observations, average) if is_score and "score" not in columns else []
    if ranked and options.threshold is None:
        return ranked
    if _is_two_class_call(observations, average):
        return [*Counts._fields, *BINARY_REPORT, *ranked]
    if "score" not in columns:
        options.refuse_lone_positive("an average")
    return ["accuracy", "balanced_accuracy", *averaged, "mcc", "kappa", *ranked]


def _is_two_class_call(observations: Observations, average: str | None) -> bool:
    options, columns = observations.options, observations.columns
    if average is not None:
        return average == "binary"
    if options.labels is not None or has_class_scores(columns[observations.score_role]):
        return False
    if options.positive is not None or options.threshold is not None:
        return True
    return not any(is_text(columns[role].dtype) for role in ("truth", "predicted"))


def refuse_unused(
    observations: Observations,
    chosen: Sequence[Metric],
    keywords: Mapping[str, object],
    also: Iterable[str] = (),
) -> None:
    """An option that no metric reads is an error, never ignored. The verb `also` reads some."""
    read = set(also)
    for metric in chosen:
        read |= family_of(metric, observations).options_read(metric, observations)
        read |= {*metric.arguments}
        if len(metric.averages) > 1 and metric.average == keywords.get("average"):
            read.add("average")
    given = {**keywords, **{name: getattr(observations.options, name) for name in _OPTIONS}}
    for name, value in given.items():
        if value is not None and name not in read:
            raise _unused(name, chosen)


def _unused(name: str, chosen: Sequence[Metric]) -> OptionError:
    asked = ", ".join(metric.name for metric in chosen)
    return OptionError(f"{option(name)} cannot apply to any metric asked for ({asked}). Drop it.")
