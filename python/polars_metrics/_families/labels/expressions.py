"""Expressions over true and predicted labels. Each takes the cheapest counts that suffice."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import GroupCheck, for_group, guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, bind, field
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.binary import (
    Amounts,
    RightAndWrong,
    agreement_sums,
    binary_sums,
    mass_name,
    two_classes,
)
from polars_metrics._families.labels.cell_lists import cell_list, four_cells, with_rows
from polars_metrics._families.labels.class_table import OneAgainstRest
from polars_metrics._families.labels.counts import ClassRows
from polars_metrics._families.labels.lists import class_list, completed
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Side
from polars_metrics._inputs.labels import LabelSpace, read_label_space
from polars_metrics._inputs.rows import read_counted, read_label_rows
from polars_metrics._inputs.two_class import is_two_class, read_flags
from polars_metrics._inputs.unanswered import is_right, with_opposites


@dataclass(frozen=True, eq=False)
class LabelPairs:
    """A group's rows, ready to be counted."""

    columns: list[Column]
    space: LabelSpace
    amounts: Amounts
    checks: list[GroupCheck]
    options: Options
    is_binary: bool
    """Whether four cells hold every row that counts, and `labels=` does not choose among them."""

    @classmethod
    def read(
        cls, columns: Mapping[str, Column], options: Options, *, two_class: bool = False
    ) -> "LabelPairs":
        """`two_class` is for a metric of the positive class."""
        columns, repeats, checks = read_counted(columns)
        rows, misses = read_label_rows(columns, options), options.counts_unanswered
        pair = [rows.truth, rows.predicted]
        checks += for_group(rows.checks)
        if two_class or is_two_class(pair, options.positive):
            flags = read_flags(pair, options.positive)
            checks += flags.checks()
            # Two integer columns stay as they are, so that a matrix of them shares their sums.
            are_integers = all(column.dtype.is_integer() for column in pair)
            if options.positive is not None or misses or not are_integers:
                pair = flags.columns
        if two_class:
            pair = with_opposites(pair, options)
        space = read_label_space(pair, options.labels)
        checks += space.spelling_checks(pair)
        amounts = {"count": repeats}
        if rows.weight is not None:
            amounts["weight"] = rows.weight if repeats is None else rows.weight * repeats
        is_binary = two_class or (space.dtype == pl.Boolean and space.listed is None and not misses)
        return cls(pair, space, amounts, checks, options, is_binary)

    @property
    def weighted(self) -> bool:
        return "weight" in self.amounts

    @property
    def misses(self) -> bool:
        return self.options.counts_unanswered

    def _pair(self) -> tuple[pl.Expr, pl.Expr]:
        truth, predicted = map(self.space.cast, self.columns)
        return truth, predicted

    def binary_sums(self, reads: Side = "both") -> Fields:
        truth, predicted = self._pair()
        if reads != "both":
            # The side that is read stands in for the other, whose nulls must drop no row.
            truth = predicted = truth if reads == "truth" else predicted
        return binary_sums(truth, predicted, self.amounts, integers=self.space.dtype.is_integer())

    def agreement_sums(self) -> Fields:
        same = is_right(*self._pair(), self.misses)
        return agreement_sums(same, self.amounts[mass_name(self.weighted)])

    def four_cells(self) -> pl.Expr:
        return four_cells(*self._pair(), self.space.dtype, self.amounts)

    def cells(self, *, closed: bool = False) -> pl.Expr:
        """The cells that have rows. `closed` says that the caller applies `closed_checks`."""
        dtype, listed = self.space.dtype, self.space.listed
        only_0_and_1 = closed and listed is not None and set(listed) <= {0, 1}
        if (dtype == pl.Boolean or only_0_and_1) and not self.misses:
            return with_rows(self.four_cells())
        return cell_list(*self._pair(), dtype, self.amounts, self.misses)

    def class_table(self, powers: tuple[int, ...] = ()) -> OneAgainstRest:
        return OneAgainstRest(self.space, self.weighted, powers, self.misses)

    def closed_checks(self, *, scale: bool = False) -> list[GroupCheck]:
        return for_group(self.space.closed_checks(self.columns, scale=scale))


def of_labels(metric: LabelMetric, columns: Mapping[str, Column], options: Options) -> pl.Expr:
    pairs = LabelPairs.read(columns, options, two_class=metric.needs_two_classes)
    fill, checks = options.zero_division, pairs.checks
    if metric.of == "agreement" and not pairs.is_binary:
        value = bind(
            pairs.agreement_sums(), lambda get: label_value(metric, RightAndWrong(get), fill)
        )
    elif pairs.is_binary:
        value = bind(
            pairs.binary_sums(metric.reads),
            lambda get: label_value(metric, two_classes(get, pairs.weighted), fill),
        )
    else:
        powers = metric.distance_powers
        if metric.takes_labels:
            checks = [*checks, *pairs.closed_checks(scale=bool(powers))]
        table = pairs.class_table(powers)
        classes = class_list(pairs.cells(closed=metric.takes_labels), table)
        if "tn" in label_value(metric, ClassRows.of(pl.col), fill).meta.root_names():
            classes = completed(classes, table)
        averaged = metric.average != "binary"
        rows = ClassRows.of(field, pairs.space) if averaged else ClassRows.every(field)
        value = classes.list.agg(label_value(metric, rows, fill))
    return guarded(value, checks)
