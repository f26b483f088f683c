"""Expressions over true and predicted labels. Each takes the cheapest counts that suffice."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import GroupCheck, for_group, guarded
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Get, bind, field
from polars_metrics._families.labels.averages import label_value
from polars_metrics._families.labels.binary import (
    RightAndWrong,
    agreement_sums,
    expression_sums,
    two_classes,
)
from polars_metrics._families.labels.cell_lists import cell_list, four_cells, merged, with_rows
from polars_metrics._families.labels.class_table import OneAgainstRest
from polars_metrics._families.labels.counts import ClassRows
from polars_metrics._families.labels.lists import class_list, completed
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.metric import Side
from polars_metrics._inputs.labels import LabelSpace, read_label_space
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.two_class import is_two_class, read_flags
from polars_metrics._inputs.unanswered import is_right, with_opposites


@dataclass(frozen=True, eq=False)
class LabelPairs:
    """A group's rows, ready to be counted."""

    columns: list[Column]
    space: LabelSpace
    weight: pl.Expr | None
    checks: list[GroupCheck]
    options: Options
    is_binary: bool
    """Whether there are certainly two classes, and `labels=` does not choose among them."""

    @classmethod
    def read(
        cls, columns: Mapping[str, Column], options: Options, *, two_class: bool = False
    ) -> "LabelPairs":
        rows = read_label_rows(columns, options)
        pair, checks = [rows.truth, rows.predicted], for_group(rows.checks)
        two_class = two_class or is_two_class(pair, options.positive)
        if two_class:
            flags = read_flags(pair, options.positive)
            checks = [*checks, *flags.checks()]
            # Two integer columns stay as they are, so that a matrix of them shares their sums.
            if options.positive is not None or not all(c.dtype.is_integer() for c in pair):
                pair = flags.columns
        space = read_label_space(pair, options.labels)
        is_binary = (two_class or space.dtype == pl.Boolean) and space.listed is None
        checks += space.spelling_checks(pair)
        return cls(pair, space, rows.weight, checks, options, is_binary)

    @property
    def weighted(self) -> bool:
        return self.weight is not None

    @property
    def misses(self) -> bool:
        return self.options.counts_unanswered

    def _answered(self) -> list[Column]:
        """The labels, for a caller that sees or allows no integers but 0 and 1."""
        return with_opposites(self.columns, self.space, self.options, lambda _: pl.lit(True))

    def _pair(self) -> tuple[pl.Expr, pl.Expr]:
        truth, predicted = map(self.space.cast, self._answered())
        return truth, predicted

    def from_binary_sums(self, formula: Callable[[Get], pl.Expr], reads: Side = "both") -> pl.Expr:
        truth, predicted = self._pair()
        if reads != "both":
            # The side that is read stands in for the other, whose nulls must drop no row.
            truth = predicted = truth if reads == "truth" else predicted
        return bind(expression_sums(truth, predicted, self.space.dtype, self.weight), formula)

    def from_agreement(self, formula: Callable[[Get], pl.Expr]) -> pl.Expr:
        # An opposite is as wrong as a miss, and without filling it in these sums stream.
        truth, predicted = map(self.space.cast, self.columns)
        return bind(agreement_sums(is_right(truth, predicted, self.misses), self.weight), formula)

    def four_cells(self) -> pl.Expr:
        return four_cells(*self._pair(), self.space.dtype, self.weight)

    def cells(self, *, closed: bool = False) -> pl.Expr:
        """The cells that have rows. `closed` says that the caller applies `closed_checks`."""
        dtype, listed = self.space.dtype, self.space.listed
        if dtype == pl.Boolean or (closed and listed is not None and set(listed) <= {0, 1}):
            return with_rows(self.four_cells())
        truth, predicted = map(self.space.cast, self.columns)
        cells = cell_list(truth, predicted, dtype, self.weight, self.misses)
        if not (self.misses and dtype.is_integer()):
            return cells
        # Whether a group has only 0 and 1 is known once it is counted, so its cells are filled in.
        pair = [Column(field(name), dtype, name) for name in ("truth", "predicted")]
        answer = with_opposites(pair, self.space, self.options)[1].expr
        cells = cells.list.eval(pl.element().struct.with_fields(predicted=answer))
        return merged(cells, self.weighted)

    def class_table(self, powers: tuple[int, ...] = ()) -> OneAgainstRest:
        return OneAgainstRest(self.space, self.weighted, powers, self.misses)

    def closed_checks(self, *, scale: bool = False) -> list[GroupCheck]:
        return for_group(self.space.closed_checks(self._answered(), scale=scale))


def of_labels(metric: LabelMetric, columns: Mapping[str, Column], options: Options) -> pl.Expr:
    pairs = LabelPairs.read(columns, options, two_class=metric.needs_two_classes)
    fill, checks = options.zero_division, pairs.checks
    if metric.of == "agreement" and not pairs.is_binary:
        value = pairs.from_agreement(lambda get: label_value(metric, RightAndWrong(get), fill))
    elif pairs.is_binary:
        value = pairs.from_binary_sums(
            lambda get: label_value(metric, two_classes(get, pairs.weighted), fill),
            metric.reads,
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
