"""Rows that have a truth and a null prediction, and what `unanswered=` makes of them.

Under "wrong", two classes are filled in here. Any null prediction that is left is a miss of the
true class, which the counts take care of.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.labels import LabelSpace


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


def with_opposites(
    columns: Sequence[Column],
    space: LabelSpace,
    options: Options,
    in_group: Callable[[pl.Expr], pl.Expr] = lambda aggregate: aggregate,
) -> list[Column]:
    """Under "wrong", give each unanswered row of two classes the opposite of its truth.

    Two classes are false and true, or 0 and 1. Integers must score as Booleans do, so they are
    filled in wherever neither the group nor `labels=` has another label. `in_group` evaluates an
    aggregate within each group, for a caller that is not inside one already.
    """
    dtype = space.dtype
    lists_others = space.listed is not None and not set(space.listed) <= {0, 1}
    if not options.counts_unanswered or lists_others:
        return list(columns)
    truth, predicted = (space.cast(column) for column in columns)
    if dtype == pl.Boolean:
        opposite = ~truth
    elif dtype.is_integer():
        fits = truth.is_between(0, 1) & predicted.is_between(0, 1).fill_null(True)
        has_two_classes = in_group((fits | truth.is_null()).all())
        opposite = pl.when(has_two_classes).then((truth == 0).cast(dtype))
    else:
        return list(columns)
    return [columns[0], replace(columns[1], expr=predicted.fill_null(opposite), dtype=dtype)]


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
        gaps = pl.any_horizontal(scores.expr.struct[f.name].is_null() for f in scores.dtype.fields)
    elif isinstance(scores.dtype, pl.List | pl.Array):
        items = scores.expr.cast(pl.List(scores.dtype.inner))
        gaps = items.list.eval(pl.element().is_null()).list.any()
    else:
        return scores
    return replace(scores, expr=pl.when(~gaps).then(scores.expr))
