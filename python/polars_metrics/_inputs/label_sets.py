"""Multilabel input: a list of labels on each side of a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._errors import DtypeError
from polars_metrics._inputs.checks import Check
from polars_metrics._inputs.columns import Column, item_of
from polars_metrics._inputs.labels import Classing, read_classing
from polars_metrics._inputs.options import Options
from polars_metrics._inputs.rows import read_label, read_optional_weight
from polars_metrics._inputs.unanswered import unanswered_checks


@dataclass(frozen=True, eq=False)
class LabelSets:
    truth: pl.Expr
    predicted: pl.Expr
    """Both are empty in an incomplete row."""
    complete: pl.Expr
    weight: pl.Expr | None
    classing: Classing
    checks: Sequence[Check]
    """Checks of each row."""
    group_checks: Sequence[Check]
    unanswered: pl.Expr | None = None
    """The rows that count as wrong for lack of a prediction. Their `predicted` is empty."""


def is_multilabel(columns: Mapping[str, Column]) -> bool:
    return isinstance(columns["truth"].dtype, pl.List)


def read_label_sets(columns: Mapping[str, Column], options: Options) -> LabelSets:
    pair = [columns["truth"], columns["predicted"]]
    for name in ("positive", "threshold"):
        if getattr(options, name) is not None:
            raise DtypeError(f"{name}= cannot apply to {pair[0].name}, which holds lists. Drop it.")
    weight, checks = read_optional_weight(columns)
    items = []
    for column in pair:
        if not isinstance(column.dtype, pl.List) or column.dtype.inner == pl.Boolean:
            raise DtypeError(
                f"{column.name} is {column.dtype}, but a multilabel call needs a List of each "
                "row's labels on both sides, and no indicator vectors."
            )
        item, item_checks = read_label(item_of(column))
        message = f"{column.name} holds a null inside a list. Remove it with list.drop_nulls()."
        checks.append(Check(column.expr.list.eval(pl.element().is_null()).list.any(), message))
        checks += [Check(column.expr.list.eval(c.bad).list.any(), c.message) for c in item_checks]
        items.append(item)
    classing = read_classing(items, options.labels)
    if classing.dtype == pl.Boolean:  # Only empty lists, which say nothing of a dtype.
        listed = None if classing.listed is None else classing.listed.cast(pl.Int64)
        classing = replace(classing, dtype=pl.Int64(), listed=listed)
    checks += unanswered_checks(columns, pair[1], options)
    unanswered = pair[1].expr.is_null() if options.counts_unanswered else None
    needed = pair if unanswered is None else pair[:1]
    present = [column.expr for column in needed] + ([] if weight is None else [weight])
    complete = pl.all_horizontal(expr.is_not_null() for expr in present)

    def lists(column: Column, item: Column) -> pl.Expr:
        labels, dtype = column.expr, pl.List(classing.dtype)
        if column.dtype != dtype:
            labels = labels.list.eval(classing.cast(item))
        return (
            pl.when(complete & column.expr.is_not_null()).then(labels).otherwise(pl.lit([], dtype))
        )

    # Polars panics in set operations on a column with an empty chunk. Pairing leaves one chunk.
    both = pl.list(map(lists, pair, items))
    guess = all(item.dtype.is_integer() for item in items) and set(options.labels or ()) != {0, 1}
    group_checks = [_indicator_check(pair)] if guess else []
    truth, predicted = both.list.first(), both.list.last()
    return LabelSets(truth, predicted, complete, weight, classing, checks, group_checks, unanswered)


def _indicator_check(pair: Sequence[Column]) -> Check:
    """Read as labels, any two indicator vectors are the set {0, 1}, and would score perfectly."""
    truth, predicted = (column.expr for column in pair)
    width = truth.list.len()
    like_vectors = [
        width.count() > 1,
        width.min() == width.max(),
        ((width == predicted.list.len()) & (width > 2)).all(),
        truth.list.min().min() == 0,
        truth.list.max().max() == 1,
        (predicted.list.max() <= 1).all(),
    ]
    return Check(
        pl.all_horizontal(like_vectors),
        f"{pair[0].name} looks like indicator vectors: lists of one length, of 0 and 1 alone. Pass "
        "each row's labels instead, as with list.eval(pl.element().eq(1).arg_true()). If 0 and 1 "
        "are the labels, say so with labels=[0, 1].",
    )
