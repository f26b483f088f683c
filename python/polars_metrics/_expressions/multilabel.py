"""Expressions over List columns of labels."""

import polars as pl

from polars_metrics._core.checks import for_group, guarded
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.scope import bind, field
from polars_metrics._core.wording import advice, option
from polars_metrics._counts.binary import RightAndWrong, agreement_sums
from polars_metrics._counts.classes import Counts
from polars_metrics._counts.means import Rows
from polars_metrics._counts.multilabel import (
    class_rows,
    exact_match,
    multilabel_class_list,
    of_each_row,
)
from polars_metrics._formulas.averages import class_fill, defined, label_value
from polars_metrics._formulas.registry import Request
from polars_metrics._inputs.label_sets import LabelSets
from polars_metrics._inputs.two_class import ask_for_average


def reads_rows(request: Request) -> bool:
    """Whether a multilabel metric is a mean over rows, and not over classes."""
    if request.metric.kind in ("agreement", "label sets") or request.average == "samples":
        return True
    if request.metric.kind != "class":
        raise DtypeError(f"{request.name} is not defined for lists of labels.")
    if request.average == "binary":
        raise DtypeError(
            f"for lists of labels {request.name} needs an average: "
            + advice(
                'pass average=, such as "macro", "micro" or "samples".', f"{ask_for_average()}."
            )
        )
    return False


def mean_over_rows(request: Request, sets: LabelSets, zero_division: float | None) -> pl.Expr:
    if request.metric.kind == "agreement":
        sums = agreement_sums(exact_match(sets), sets.weight)
        return bind(sums, lambda get: label_value(request, RightAndWrong(get), zero_division))
    if sets.space.listed is None and "tn" in request.apply(Counts.read(pl.col)).meta.root_names():
        raise DtypeError(
            f"{request.name} counts a row's true negatives, so it needs {option('labels')}."
        )
    fill = class_fill(request, zero_division)
    value = of_each_row(sets, lambda c: defined(request.apply(c), fill))
    if sets.unanswered is not None:
        # Read as an empty list, no answer would be the right one for an empty truth.
        low, high = request.metric.range
        worst = float(low if request.metric.higher_is_better else high)
        value = pl.when(sets.unanswered).then(worst).otherwise(value)
    rows = Rows(sets.complete, sets.weight, ())
    if fill not in (0, 1):
        rows = Rows(sets.complete & value.is_not_null(), sets.weight, ())
    return rows.mean(value).fill_nan(None)


def multilabel_value(request: Request, sets: LabelSets, zero_division: float | None) -> pl.Expr:
    if reads_rows(request):
        return guarded(
            mean_over_rows(request, sets, zero_division),
            [*for_group(sets.checks), *sets.group_checks],
        )
    value = label_value(request, class_rows(field, sets.space), zero_division)
    return multilabel_class_list(sets).list.agg(value)
