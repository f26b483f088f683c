"""Rows that have a truth and a null prediction, and what `unanswered=` makes of them.

Under "wrong", a metric of the positive class reads such a row as the opposite of its truth. To
every other result it is a miss: a false negative of its true class, and a false positive of none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option


def unanswered_checks(
    columns: Mapping[str, Column], predicted: Column, options: Options
) -> list[RowCheck]:
    """Under "error", the check that each row with a truth and a weight has a prediction."""
    if options.unanswered != "error":
        return []
    asked = [columns[role].expr.is_not_null() for role in ("truth", "weight") if role in columns]
    message = (
        f"{predicted.name} gives no prediction for a row that has a truth, and "
        f"{option('unanswered')} makes that an error. "
        + advice(
            "Fill in the nulls, or set unanswered= to drop or, for labels and search, wrong.",
            "Fill in the nulls with --column, or set --unanswered to drop or, for labels and "
            "search, wrong.",
        )
    )
    return [RowCheck(pl.all_horizontal(*asked, predicted.expr.is_null()), message)]


def with_opposites(flags: Sequence[Column], options: Options) -> list[Column]:
    """Under "wrong", give each unanswered row of two Boolean columns the opposite of its truth."""
    if not options.counts_unanswered:
        return list(flags)
    truth, predicted = flags
    return [truth, replace(predicted, expr=predicted.expr.fill_null(~truth.expr))]


def is_judged(truth: pl.Expr, predicted: pl.Expr, misses: bool) -> pl.Expr:
    """Whether a row or a cell counts. With `misses` it needs no prediction for that."""
    return truth.is_not_null() if misses else truth.is_not_null() & predicted.is_not_null()


def is_right(truth: pl.Expr, predicted: pl.Expr, misses: bool) -> pl.Expr:
    """Whether the labels agree. It is null for a row or a cell that does not count."""
    if misses:
        return pl.when(truth.is_not_null()).then(truth.eq_missing(predicted))
    return truth == predicted


def whole_answer(scores: Column) -> Column:
    """Scores for each class are no answer unless every class has one."""
    if isinstance(scores.dtype, pl.Struct):
        # Renamed, since Polars would read a class such as "*" as a pattern.
        names = [str(place) for place in range(len(scores.dtype.fields))]
        renamed = scores.expr.struct.rename_fields(names)
        gaps = pl.any_horizontal(renamed.struct[name].is_null() for name in names)
    elif isinstance(scores.dtype, pl.List | pl.Array):
        items = scores.expr.cast(pl.List(scores.dtype.inner))
        gaps = items.list.eval(pl.element().is_null()).list.any()
    else:
        return scores
    return replace(scores, expr=pl.when(~gaps).then(scores.expr))
