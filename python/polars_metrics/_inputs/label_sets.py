"""Multilabel input: a list of labels on each side of a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck
from polars_metrics._core.columns import Column, is_text, item_of
from polars_metrics._core.errors import DtypeError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Get
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.labels import LabelSpace, read_label_space
from polars_metrics._inputs.rows import read_label, read_optional_weight
from polars_metrics._inputs.spellings import misspelt, near_miss
from polars_metrics._inputs.unanswered import unanswered_checks
from polars_metrics._tally.measures import Extreme, Sum

_BITS = ["0", "1", "0.0", "1.0", "false", "true", "False", "True", "FALSE", "TRUE"]


@dataclass(frozen=True, eq=False)
class LabelSets:
    truth: pl.Expr
    predicted: pl.Expr
    """Both are empty in an incomplete row."""
    complete: pl.Expr
    weight: pl.Expr | None
    space: LabelSpace
    checks: Sequence[RowCheck]
    signs: Mapping[str, Extreme | Sum]
    """What shows that a group's lists are no sets of labels, or are misspelt."""
    group_checks: Callable[[Get], list[GroupCheck]]
    """Takes a group's value of each of the `signs`."""
    unanswered: pl.Expr | None = None
    """The rows that count as wrong for lack of a prediction. Their `predicted` is empty."""

    def checks_of_groups(self, repeats: pl.Expr | None) -> list[GroupCheck]:
        """As aggregations of the rows, each of which stands for `repeats` rows."""

        def sign(name: str) -> pl.Expr:
            measure = self.signs[name]
            return (measure if repeats is None else measure.repeated(repeats)).value(name)

        return self.group_checks(sign)


def is_multilabel(columns: Mapping[str, Column]) -> bool:
    return isinstance(columns["truth"].dtype, pl.List)


def read_label_sets(
    columns: Mapping[str, Column], options: Options, *, keeps_truth: bool = False
) -> LabelSets:
    """With `keeps_truth`, a row that lacks only its prediction keeps its true labels."""
    pair = [columns["truth"], columns["predicted"]]
    for name in ("positive", "threshold"):
        if getattr(options, name) is not None:
            raise DtypeError(
                f"{option(name)} cannot apply to {pair[0].name}, which holds lists. Drop it."
            )
    weight, checks = read_optional_weight(columns)
    items = []
    for column in pair:
        if not isinstance(column.dtype, pl.List) or column.dtype.inner == pl.Boolean:
            raise DtypeError(
                f"{column.name} is {column.dtype}, "
                + advice(
                    "but a multilabel call needs a List of each row's labels on both sides, and "
                    "no indicator vectors.",
                    "but lists of labels are needed on both sides, and no indicator vectors. "
                    "Split text into lists with --label-separator, or take a list's first item "
                    "with --column 'NAME=answers[1]'.",
                )
            )
        item, item_checks = read_label(item_of(column))
        message = f"{column.name} holds a null inside a list. " + advice(
            "Remove it with list.drop_nulls().", "Remove it from the file."
        )
        checks.append(RowCheck(column.expr.list.eval(pl.element().is_null()).list.any(), message))
        checks += [
            RowCheck(column.expr.list.eval(c.bad).list.any(), c.message) for c in item_checks
        ]
        items.append(item)
    space = read_label_space(items, options.labels)
    if space.dtype == pl.Boolean:  # Only empty lists, which say nothing of a dtype.
        listed = None if space.listed is None else space.listed.cast(pl.Int64)
        space = replace(space, dtype=pl.Int64(), listed=listed)
    checks += unanswered_checks(columns, pair[1], options)
    unanswered = pair[1].expr.is_null() if options.counts_unanswered else None
    needed = pair if unanswered is None else pair[:1]
    present = [column.expr for column in needed] + ([] if weight is None else [weight])
    complete = pl.all_horizontal(expr.is_not_null() for expr in present)

    def lists(column: Column, item: Column, is_kept: pl.Expr) -> pl.Expr:
        labels, dtype = column.expr, pl.List(space.dtype)
        if column.dtype != dtype:
            labels = labels.list.eval(space.cast(item))
        return (
            pl.when(is_kept & column.expr.is_not_null()).then(labels).otherwise(pl.lit([], dtype))
        )

    signs, group_checks = _group_checks(pair, items, space, options.labels)
    has_weight = pl.lit(True) if weight is None else weight.is_not_null()
    truth, predicted = map(lists, pair, items, [has_weight if keeps_truth else complete, complete])
    return LabelSets(
        truth, predicted, complete, weight, space, checks, signs, group_checks, unanswered
    )


def _group_checks(
    pair: Sequence[Column],
    items: Sequence[Column],
    space: LabelSpace,
    labels: Sequence[str | int] | None,
) -> tuple[dict[str, Extreme | Sum], Callable[[Get], list[GroupCheck]]]:
    """The checks for indicator vectors, sequences and misspelt labels, and what they read."""
    are_bits = labels is not None and len(labels) == 2 and all(str(x) in _BITS for x in labels)
    listed = space.listed if space.lists_text else None
    signs: dict[str, Extreme | Sum] = {"sequences": Sum(_sequence_vote(*pair))}
    vectors = {}
    for side, (column, item) in enumerate(zip(pair, items, strict=True)):
        if not are_bits and _may_hold_bits(item.dtype):
            vectors[side], width = column.name, _vector_width(column, item)
            signs[f"least width {side}"] = Extreme("min", width)
            signs[f"most width {side}"] = Extreme("max", width)
        if listed is not None:
            near = column.expr.list.eval(near_miss(listed, space.unlisted(item)))
            signs[f"near miss {side}"] = Extreme("min", near.list.min())

    def checks(get: Get) -> list[GroupCheck]:
        found = _indicator_checks(vectors, get, is_listed=labels is not None)
        # One stray repeat is no evidence, even in a group of one row.
        found.append(GroupCheck(get("sequences") > 1, _sequence_message(*pair)))
        if listed is not None:
            found += [misspelt(listed, get(f"near miss {n}"), c.name) for n, c in enumerate(pair)]
        return found

    return signs, checks


def _sequence_vote(truth: Column, predicted: Column) -> pl.Expr:
    """Each repeated true label of two equally long lists is a vote for sequences.

    Any other row with two true labels or more is one against. As sets, two sequences of tags or
    pixels would agree however their items are ordered.
    """
    length = truth.expr.list.len().cast(pl.Int64)
    repeats = (length - truth.expr.list.n_unique()) * (length == predicted.expr.list.len())
    return pl.when(length > 1).then(repeats.replace(0, -1)).fill_null(0)


def _sequence_message(truth: Column, predicted: Column) -> str:
    return (
        f"{truth.name} and {predicted.name} look like sequences: a group has equally long lists "
        "that repeat many true labels. Lists are read as sets, in no order. "
        + advice(
            "To compare them item by item, explode both columns. If they are sets, use "
            "list.unique() on the truth.",
            "To compare them item by item, store a row for each item. If they are sets, remove "
            "the repeats from the truth.",
        )
    )


def _indicator_checks(sides: Mapping[int, str], get: Get, *, is_listed: bool) -> list[GroupCheck]:
    """Read as labels, any two indicator vectors are the set {0, 1}, and would score perfectly."""
    like = "like indicator vectors: lists of one length, of 0 and 1 alone. " + advice(
        "Pass each row's labels instead, as with "
        "list.eval(pl.element().cast(pl.Int8).eq(1).arg_true()). If 0 and 1 are the "
        "labels, say so with labels=[0, 1].",
        "Store each row's labels instead. If 0 and 1 are the labels, say so with --labels 0,1.",
    )
    # A list of three or more would have to repeat a label, so one side is evidence enough. That
    # holds with labels= too, which may well have been meant as the names of the vectors' places.
    checks = [
        GroupCheck(get(f"least width {side}") > 2, f"{name} looks {like}")
        for side, name in sides.items()
    ]
    if not is_listed and len(sides) == 2:
        least = pl.min_horizontal(get(f"least width {side}") for side in sides)
        most = pl.max_horizontal(get(f"most width {side}") for side in sides)
        message = f"{sides[0]} and {sides[1]} look {like}"
        checks.append(GroupCheck((least == 2) & (most == 2), message))
    return checks


def _may_hold_bits(dtype: pl.DataType) -> bool:
    return not isinstance(dtype, pl.Enum) or bool(dtype.categories.is_in(_BITS).any())


def _vector_width(column: Column, item: Column) -> pl.Expr:
    """A list's length, up to 3, if it could be an indicator vector. Else 0, or null if empty."""

    def every(is_bit: pl.Expr) -> pl.Expr:
        return column.expr.list.eval(is_bit.fill_null(False)).list.all()

    if is_text(item.dtype):
        is_vector = every(item.expr.cast(pl.String).is_in(_BITS))
    else:
        # A vector has 0 or -1 for "no", but not both.
        number = item.expr.cast(pl.Int64, strict=False)
        is_vector = every(number.is_between(0, 1)) | every(number.abs() == 1)
    length = column.expr.list.len().clip(upper_bound=3).cast(pl.Int8)
    return pl.when(length > 0).then(length * is_vector)
