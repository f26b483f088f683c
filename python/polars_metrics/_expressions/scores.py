"""Expressions over scores and amounts."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_metrics._core.checks import guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import field, let, record
from polars_metrics._core.wording import advice, option, setting
from polars_metrics._counts.bins import CALIBRATION_BINS, Bins, bin_list
from polars_metrics._counts.means import Amounts, Forecasts, Rows
from polars_metrics._counts.ranking import (
    Steps,
    class_score_rows,
    one_against_rest,
    over_steps,
    pooled,
)
from polars_metrics._formulas.registry import Request
from polars_metrics._inputs.scores import (
    ClassScored,
    Scored,
    has_class_scores,
    read_class_scored,
    read_scored,
)


def require_fitting_scores(request: Request, score: Column) -> None:
    """One score goes with `average="binary"`, and a score for each class with an average."""
    metric, many = request.metric, has_class_scores(score)
    if many and metric.kind in ("ranking", "calibration") and request.average == "binary":
        problem = "is for two classes. Pass the positive class's score alone"
        if metric.takes_average:
            problem += f", or it needs an average, such as {setting('average', 'macro')}"
    elif not many and (request.average != "binary" or metric.kind == "class scores"):
        problem = advice(
            "needs a score for each class: a struct, or an Array or List with labels=",
            "needs a score for each class: repeat --class-score with a column for each",
        )
    else:
        return
    raise DtypeError(f"{score.name} is {score.dtype}, and {request.name} {problem}.")


def read_rows(request: Request, columns: Mapping[str, Column], options: Options) -> Rows:
    """The input of a formula that is made of means."""
    if request.metric.kind == "regression":
        return Amounts.read(columns, request.metric.above)
    require_fitting_scores(request, columns["predicted"])
    probability = request.metric.kind == "probability"
    if not has_class_scores(columns["predicted"]):
        return Forecasts.of_two(read_scored(columns, options, probability=probability))
    rows = read_class_scored(columns, options, probability=probability)
    if len(rows.covered) < rows.size:
        raise DtypeError(
            f"{request.name} reads every score of {columns['predicted'].name}, so "
            f"{option('labels')} must list all its fields, or be left out."
        )
    return Forecasts.of_classes(rows)


def read_ranked(
    requests: Sequence[Request], columns: Mapping[str, Column], options: Options
) -> Scored | ClassScored:
    for request in requests:
        require_fitting_scores(request, columns["predicted"])
    read = read_class_scored if has_class_scores(columns["predicted"]) else read_scored
    return read(columns, options, probability=False)


def ranking_values(requests: Sequence[Request], rows: Scored | ClassScored) -> pl.Expr:
    """A struct with a field for each request, from one sort of each class's scores."""

    def of_steps(chosen: Sequence[Request], steps: Steps) -> pl.Expr:
        values = {request.metric.name: request.apply(steps) for request in chosen}
        return record({**values, "support": steps.positives})

    def result(request: Request) -> pl.Expr:
        if request.average in ("binary", "micro"):
            return field("whole").struct.field(request.metric.name).fill_nan(None)
        return field("classes").list.agg(_averaged(request))

    if isinstance(rows, Scored):
        found = record({"whole": over_steps(rows, lambda steps: of_steps(requests, steps))})
    else:
        parts = {}
        if micro := [r for r in requests if r.average == "micro"]:
            parts["whole"] = over_steps(pooled(rows), lambda steps: of_steps(micro, steps))
        if others := [r for r in requests if r.average != "micro"]:
            parts["classes"] = pl.list(
                over_steps(one_against_rest(rows, place), lambda steps: of_steps(others, steps))
                for place in rows.covered
            )
        found = class_score_rows(rows).list.agg(record(parts))
    return let(found, lambda _: record({request.name: result(request) for request in requests}))


def _averaged(request: Request) -> pl.Expr:
    """A class without a true row has no ranking, and is left out rather than counted as 0."""
    value, support = field(request.metric.name).fill_nan(None), field("support")
    if request.average == "weighted":
        return ((value * support).sum() / support.filter(value.is_not_null()).sum()).fill_nan(None)
    return {"macro": value.mean, "worst": value.min, "best": value.max}[request.average]()


def score_metric(request: Request, columns: Mapping[str, Column], options: Options) -> pl.Expr:
    score = columns["predicted"]
    if options.labels is not None and not has_class_scores(score):
        raise DtypeError(
            f"{option('labels')} cannot apply to {score.name}, which is one score. Drop it."
        )
    if request.metric.kind == "ranking":
        ranked = read_ranked([request], columns, options)
        return guarded(ranking_values([request], ranked).struct.field(request.name), ranked.checks)
    if request.metric.kind == "calibration":
        require_fitting_scores(request, score)
        scored = read_scored(columns, options, probability=True)
        bins = bin_list(scored, options.bins or CALIBRATION_BINS)
        return guarded(bins.list.agg(request.apply(Bins.read(field)).fill_nan(None)), scored.checks)
    rows = read_rows(request, columns, options)
    return guarded(request.apply(rows).fill_nan(None), rows.checks)
