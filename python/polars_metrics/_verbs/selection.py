"""Which metrics a call asks for, and whether each of its options has something to apply to."""

from collections.abc import Iterable, Mapping

from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import AVERAGES, WherePossible, one_of
from polars_metrics._core.wording import advice, option
from polars_metrics._counts.classes import Counts
from polars_metrics._formulas.registry import Request, parse
from polars_metrics._formulas.reports import BINARY_REPORT
from polars_metrics._inputs.label_sets import is_multilabel
from polars_metrics._inputs.scores import has_class_scores
from polars_metrics._verbs.table import Table

Selection = dict[str, Request | None]
"""The output columns in order. `tp`, `fp`, `fn` and `tn` are no metrics, and have no request."""


def names_of(metrics: str | Iterable[str] | None) -> list[str] | None:
    if metrics is None:
        return None
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError(
            f"{option('metrics')} must list one or more names, such as "
            + advice('["recall", "f1_macro"].', "recall,f1_macro.")
        )
    return names


def select(
    table: Table,
    metrics: list[str] | None,
    average: str | None,
    keywords: Mapping[str, object],
) -> Selection:
    one_of("average", average, (None, *AVERAGES))
    names = _default_names(table, average) if metrics is None else metrics
    chosen: Selection = {}
    for name in names:
        request = None if name in Counts._fields else parse(name, average, keywords)
        output = name if request is None else request.name
        if output in chosen:
            raise OptionError(f"{option('metrics')} asks for {output!r} twice. List it once.")
        chosen[output] = request
        wants_interval = request and metrics is not None and _demands_intervals(table)
        if request and wants_interval and not has_interval(table, request):
            raise OptionError(
                f"{output} has no interval or test for this input. Choose another metric, or ask "
                f"evaluate for it without {option('interval')}."
            )
    adds_scores = "score" in table.columns and (metrics is None or not table.is_tally)
    if adds_scores and not any(request.reads_scores for request in requests_of(chosen)):
        added = (parse(name, None, {}) for name in _ranking_names(table, average))
        chosen |= {request.name: request for request in added}
    for request in requests_of(chosen):
        request.check_unanswered(table.options)
    _refuse_unused(table, chosen, average, keywords)
    return chosen


def _demands_intervals(table: Table) -> bool:
    return not isinstance(table.options.interval, WherePossible | None)


def has_interval(table: Table, request: Request) -> bool:
    if is_multilabel(table.columns):
        return request.metric.kind == "agreement"
    return request.interval is not None


def requests_of(chosen: Selection) -> list[Request]:
    return [request for request in chosen.values() if request is not None]


def _ranking_names(table: Table, average: str | None) -> list[str]:
    many = has_class_scores(table.columns[table.score_role])
    return [name + f"_{average or 'macro'}" * many for name in ("roc_auc", "average_precision")]


def _default_names(table: Table, average: str | None) -> list[str]:
    options, columns = table.options, table.columns
    if "predicted" not in columns:
        return []
    averaged = [f"{name}_{average or 'macro'}" for name in ("precision", "recall", "f1")]
    if is_multilabel(columns):
        return ["accuracy", *averaged, *["hamming_loss"] * (options.labels is not None)]
    is_score = options.bins is not None or has_class_scores(columns["predicted"])
    ranked = _ranking_names(table, average) if is_score and "score" not in columns else []
    if ranked and options.threshold is None:
        return ranked
    if _is_two_class_call(table, average):
        return [*Counts._fields, *BINARY_REPORT, *ranked]
    if "score" not in columns:
        options.refuse_lone_positive("an average")
    return ["accuracy", "balanced_accuracy", *averaged, "mcc", "kappa", *ranked]


def _is_two_class_call(table: Table, average: str | None) -> bool:
    options = table.options
    if average is not None:
        return average == "binary"
    if options.labels is not None or has_class_scores(table.columns[table.score_role]):
        return False
    if options.positive is not None or options.threshold is not None:
        return True
    return not any(is_text(table.columns[role].dtype) for role in ("truth", "predicted"))


def _refuse_unused(
    table: Table, chosen: Selection, average: str | None, keywords: Mapping[str, object]
) -> None:
    """An option that no requested metric reads is an error, never ignored."""
    requests, options = requests_of(chosen), table.options
    counts = len(requests) < len(chosen)
    of_labels = [request for request in requests if request.reads_labels]
    of_scores = [request for request in requests if request.reads_scores]
    class_scores = bool(of_scores) and has_class_scores(table.columns[table.score_role])
    used = {name: any(name in request.parameters for request in requests) for name in keywords} | {
        "average": any(r.metric.takes_average and r.average == average for r in requests),
        "labels": class_scores or any(request.uses_labels for request in of_labels),
        "interval": not _demands_intervals(table)
        or any(has_interval(table, request) for request in requests),
        "threshold": counts or bool(of_labels),
        "zero_division": bool(of_labels),
        "bins": any(request.metric.kind in ("ranking", "calibration") for request in requests),
        "positive": counts
        or bool(of_scores)
        or any(r.average == "binary" or options.threshold is not None for r in of_labels),
    }
    given = {"average": average, **keywords, **vars(options)}
    for name, is_used in used.items():
        if given[name] is not None and not is_used:
            asked = ", ".join(chosen)
            raise OptionError(
                f"{option(name)} cannot apply to any metric asked for ({asked}). Drop it."
            )
