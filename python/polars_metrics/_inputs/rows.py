"""The part of reading labels that needs every row: floats, thresholds and weights.

What can wait until rows are reduced to cells is in `labels`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck, for_group
from polars_metrics._core.columns import Column, is_number, is_text
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.limits import MOST_TALLIED_ROWS
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.numbers import (
    apply_threshold,
    apply_thresholds,
    nan_checks,
    read_repeats,
    read_weight,
    too_many_message,
)
from polars_metrics._inputs.score_layouts import highest_class, is_scored_by_class
from polars_metrics._inputs.unanswered import unanswered_checks


@dataclass(frozen=True, eq=False)
class LabelRows:
    truth: Column
    predicted: Column
    weight: pl.Expr | None
    checks: list[RowCheck]


def fraction_message(name: str) -> str:
    return (
        f"{name} holds a fractional, infinite or huge number, which is no label. To turn "
        f"predicted scores into labels, pass {option('threshold')}. For scores and amounts, "
        "ask for a metric such as roc_auc or rmse"
        + advice(", and name the truth first.", ", and check that --truth names the true values.")
    )


def read_label(column: Column) -> tuple[Column, list[RowCheck]]:
    """One column of labels. Whole floats and decimals become integers, to compare exactly."""
    dtype = column.dtype
    if isinstance(dtype, pl.List):
        raise DtypeError(
            f"{column.name} is {dtype}, but this call needs one label for each row. "
            + advice(
                "Lists, on both sides, have averages, accuracy, hamming_loss and reports by class.",
                "Take each list's first item with --column 'NAME=answers[1]'. Lists on both "
                "sides have averages, accuracy, hamming_loss and per-class.",
            )
        )
    if not (is_number(dtype) or is_text(dtype) or dtype == pl.Null):
        raise DtypeError(
            f"{column.name} is {dtype}, which cannot hold labels. "
            + advice(
                "Cast it to Boolean, an integer or String.",
                "Derive labels with --column, as in --column 'NAME=day::text' or --column "
                "'NAME=answer.label'. For a score for each class, repeat --class-score.",
            )
        )
    if not (dtype.is_float() or dtype.is_decimal()):
        return column, []
    integer = column.expr.cast(pl.Int64, strict=False)
    fractional = RowCheck(integer.ne_missing(column.expr), fraction_message(column.name))
    return Column(integer, pl.Int64(), column.name), [*nan_checks(column), fractional]


def read_optional_weight(columns: Mapping[str, Column]) -> tuple[pl.Expr | None, list[RowCheck]]:
    return read_weight(columns["weight"]) if "weight" in columns else (None, [])


def read_counted(
    columns: Mapping[str, Column],
) -> tuple[Mapping[str, Column], pl.Expr | None, list[GroupCheck]]:
    """For an expression: the other columns, how many rows each row stands for, and its checks.

    A row that stands for none loses its values, so that no check and no list of classes sees them.
    """
    if "repeats" not in columns:
        return columns, None, []
    repeats, checks = read_repeats(columns["repeats"])
    others = {
        role: replace(column, expr=pl.when(repeats > 0).then(column.expr))
        for role, column in columns.items()
        if role != "repeats"
    }
    overflows = GroupCheck(
        repeats.cast(pl.Float64).sum() >= MOST_TALLIED_ROWS,
        too_many_message(columns["repeats"].name),
    )
    return others, repeats, [*for_group(checks), overflows]


def where_weighted(column: Column, weight: pl.Expr | None) -> Column:
    """A row without a weight is missing, so from here on it has no value either."""
    if weight is None:
        return column
    return replace(column, expr=pl.when(weight.is_not_null()).then(column.expr))


def require_scores_to_cut(columns: Mapping[str, Column]) -> None:
    """On labels a threshold would do nothing, where the user meant it for `score=`."""
    predicted = columns["predicted"]
    if predicted.dtype == pl.Boolean or (predicted.dtype.is_integer() and "score" in columns):
        raise DtypeError(
            f"{option('threshold')} applies to the predictions, but {predicted.name} is "
            f"{predicted.dtype}, and may hold labels already. Pass the scores as the "
            f"predictions, or drop {option('threshold')}."
        )


def read_label_rows(columns: Mapping[str, Column], options: Options) -> LabelRows:
    truth, truth_checks = read_label(columns["truth"])
    threshold = options.threshold
    if threshold is None and is_scored_by_class(columns["predicted"], options):
        predicted, predicted_checks = highest_class(columns["predicted"], truth, options.labels)
    elif threshold is None:
        predicted, predicted_checks = read_label(columns["predicted"])
    elif isinstance(threshold, tuple):
        require_scores_to_cut(columns)
        predicted, predicted_checks = apply_thresholds(columns["predicted"], threshold)
    else:
        require_scores_to_cut(columns)
        cut = columns["threshold"] if isinstance(threshold, pl.Expr) else threshold
        predicted, predicted_checks = apply_threshold(columns["predicted"], cut)
    weight, weight_checks = read_optional_weight(columns)
    return LabelRows(
        where_weighted(truth, weight),
        where_weighted(predicted, weight),
        weight,
        [
            *truth_checks,
            *predicted_checks,
            *weight_checks,
            *unanswered_checks(columns, predicted, options),
        ],
    )
