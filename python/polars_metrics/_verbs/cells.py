"""Reduces a table to the cells of its matrices, and those to two-class sums or classes.

Labels are compared and checked on the cells, which are few, and not on the rows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_metrics._core.checks import Check, collect, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, total
from polars_metrics._core.wording import advice
from polars_metrics._counts.binary import (
    binary_sums,
    cells_from_sums,
    one_side_sums,
    sums_of_complete_rows,
)
from polars_metrics._counts.class_table import OneAgainstRest
from polars_metrics._inputs.labels import LabelSpace, read_label_space
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.scores import many_classes_advice
from polars_metrics._inputs.two_class import is_two_class, read_flags
from polars_metrics._inputs.unanswered import is_judged, with_opposites
from polars_metrics._verbs.counting import count_by
from polars_metrics._verbs.table import Table

TRUTH, PREDICTED = pl.col("truth"), pl.col("predicted")


@dataclass(frozen=True, eq=False)
class Labelled:
    """Pairs of labels as the user gave them, with the amount that each pair stands for."""

    frame: pl.LazyFrame
    groups: Groups
    columns: list[Column]
    options: Options
    amounts: dict[str, pl.Expr | None]
    """`count`, which is None for single rows, and with weights `weight` and `weight_sq`."""
    checks: Sequence[Check] = ()
    """Checks of each row that have yet to run."""
    details: Fields = field(default_factory=dict)
    """What else tells cells apart, such as a score's bin."""
    is_counted: bool = False
    in_memory: bool = False
    """Single rows that are cheap to look at twice, and fewer than 2**32."""

    @classmethod
    def of(cls, table: Table) -> "Labelled":
        if "predicted" not in table.columns:
            raise OptionError(
                "there are scores but no predicted labels. "
                + advice(
                    "Name predicted, or pass the scores as predicted with threshold=;",
                    "Name --predicted, or pass the scores as --predicted with --threshold;",
                )
                + " for a tally, do so when you make it."
            )
        rows = read_label_rows(table.columns, table.options)
        return cls.of_rows(table, [rows.truth, rows.predicted], rows.weight, rows.checks)

    @classmethod
    def of_rows(
        cls, table: Table, columns: list[Column], weight: pl.Expr | None, checks: Sequence[Check]
    ) -> "Labelled":
        amounts, pending = row_amounts(table, weight), [*table.checks, *checks]
        in_memory = table.in_memory and not table.is_counted
        return cls(
            table.rows, table.groups, columns, table.options, amounts, pending, in_memory=in_memory
        )

    @property
    def weighted(self) -> bool:
        return "weight" in self.amounts

    @property
    def is_two_class(self) -> bool:
        return is_two_class(self.columns, self.options.positive)

    def counted(self) -> "Labelled":
        """One row for each group and pair of labels."""
        if self.is_counted:
            return self
        names = ("truth", "predicted")[: len(self.columns)]
        labels = {name: column.expr for name, column in zip(names, self.columns, strict=True)}
        frame = count_by(
            self.frame,
            self.groups,
            labels | self.details,
            self.amounts,
            self.checks,
            in_memory=self.in_memory,
        )
        columns = [replace(c, expr=pl.col(n)) for n, c in zip(names, self.columns, strict=True)]
        amounts: dict[str, pl.Expr | None] = {name: pl.col(name) for name in self.amounts}
        details = {name: pl.col(name) for name in self.details}
        return Labelled(frame, self.groups, columns, self.options, amounts, (), details, True)

    def binary_sums(self, sides: Collection[str] = ()) -> pl.LazyFrame:
        """One row for each group, with the fields of `binary_sums`.

        For each of `sides`, "truth" or "predicted", it also has those of `one_side_sums`.
        """
        # Booleans have nothing to check, and are summed faster than they are grouped.
        cells = self if all(c.dtype == pl.Boolean for c in self.columns) else self.counted()
        flags = read_flags(cells.columns, self.options.positive)
        answered = with_opposites(flags.columns, LabelSpace(pl.Boolean()), self.options)
        truth, predicted = (column.expr for column in answered)
        checks = [*for_group(cells.checks), *flags.checks(show=True)]
        if cells.in_memory and not self.weighted and not checks and not cells.has_nulls():
            sums, fields = sums_of_complete_rows(truth, predicted), cells_from_sums()
            # Without nulls, each side has the same rows as both.
            fields |= {f"{side} {name}": value for side in sides for name, value in fields.items()}
            return self.groups.aggregate(cells.frame, sums).with_columns(**fields)
        sums = binary_sums(truth, predicted, cells.amounts)
        for side in sides:
            sums |= one_side_sums(side, truth if side == "truth" else predicted, cells.amounts)
        return self.groups.aggregate(cells.frame, sums, checks)

    def has_nulls(self) -> bool:
        return any(collect(self.frame.select(c.expr.null_count() for c in self.columns)).row(0))

    def compared(
        self, *, flagged: bool = False, closed: bool = False, scale: bool = False
    ) -> tuple[list[pl.Expr], LabelSpace, list[Check]]:
        """The labels in one dtype, and the checks of each group.

        `flagged` demands two classes, and makes them Boolean. `closed` and `scale` demand declared
        classes: see `LabelSpace.closed_checks`. Where unanswered rows count as wrong, those of two
        classes are filled in. For integers that takes a window, so use the labels as columns
        before any aggregation.
        """
        columns, checks = self.columns, []
        if flagged or self.is_two_class:
            flags = read_flags(columns, self.options.positive)
            columns, checks = flags.columns, flags.checks(show=True)
        space = read_label_space(columns, None if flagged else self.options.labels)
        checks += space.spelling_checks(columns)
        if closed:
            answered = with_opposites(columns, space, self.options)
            checks += for_group(space.closed_checks(answered, scale=scale), show=True)
        columns = with_opposites(columns, space, self.options, self.groups.window)
        return [space.cast(column) for column in columns], space, checks

    def cells(self, *, closed: bool = False, scale: bool = False, scored: bool = False) -> "Cells":
        """`scored` demands two classes, and leaves labels of 0 and 1 as they are."""
        counted = self.counted()
        labels, space, checks = counted.compared(closed=closed, scale=scale)
        if scored and not self.is_two_class:
            checks = read_flags(counted.columns, None, many_classes_advice()).checks(show=True)
        return counted._as_cells(self.groups.check(counted.frame, checks), labels, space)

    def unchecked_cells(self, *, flagged: bool) -> "Cells":
        """For a caller that runs the checks elsewhere in the same query."""
        counted = self.counted()
        labels, space, _ = counted.compared(flagged=flagged)
        return counted._as_cells(counted.frame, labels, space)

    def _as_cells(self, frame: pl.LazyFrame, labels: list[pl.Expr], space: LabelSpace) -> "Cells":
        named = dict(zip(("truth", "predicted"), labels, strict=False))
        frame, misses = frame.with_columns(**named), self.options.counts_unanswered
        if misses:
            # A cell that was filled in joins the cell of the same wrong answer.
            sums = {name: pl.col(name).sum() for name in self.amounts}
            frame = self.groups.also(*named, *self.details).aggregate(frame, sums)
        return Cells(frame, self.groups, space, tuple(self.amounts), misses)


def drop_missing(cells: pl.LazyFrame, *names: str) -> pl.LazyFrame:
    """Drop the cells that have a null in any of these columns."""
    # Naming `count` keeps Polars from moving the filter ahead of the counting and its checks.
    complete = pl.all_horizontal(pl.col(names).is_not_null())
    return cells.filter(pl.when(complete).then("count").is_not_null())


def row_amounts(table: Table, weight: pl.Expr | None) -> dict[str, pl.Expr | None]:
    if table.is_counted:
        return dict(table.amounts)
    if weight is None:
        return {"count": None}
    return {"count": None, "weight": weight, "weight_sq": weight * weight}


@dataclass(frozen=True, eq=False)
class Cells:
    """Checked cells: the keys, `truth` and `predicted` in one dtype, and the amounts.

    Cells with a null on either side are among them.
    """

    frame: pl.LazyFrame
    groups: Groups
    space: LabelSpace
    amounts: tuple[str, ...]
    misses: bool = False
    """Whether a cell with a truth and a null prediction is a miss. Otherwise it is missing."""

    @property
    def weighted(self) -> bool:
        return "weight" in self.amounts

    @property
    def mass(self) -> pl.Expr:
        """Each cell's rows, or their weight."""
        return pl.col("weight" if self.weighted else "count").cast(pl.Float64)

    @property
    def squares(self) -> pl.Expr:
        """Each cell's sum of squared weights."""
        return pl.col("weight_sq" if self.weighted else "count").cast(pl.Float64)

    def labelled(self, details: Sequence[str]) -> Labelled:
        """The checked truth of two classes, to be counted again."""
        truth = Column(TRUTH, pl.Boolean(), "the truth", decided=True)
        amounts: dict[str, pl.Expr | None] = {name: pl.col(name) for name in self.amounts}
        kept = {name: pl.col(name) for name in details}
        return Labelled(self.frame, self.groups, [truth], Options(), amounts, (), kept)

    def with_zeros(self, zeros: pl.DataFrame) -> "Cells":
        """Add empty cells to every group. It reads the frame twice."""
        frame = pl.concat([self.frame, self.groups.each(self.frame, zeros)], how="diagonal")
        return replace(self, frame=frame)

    def classes(self, powers: tuple[int, ...] = (), *, squares: bool = False) -> pl.LazyFrame:
        """One row for each group and class. Missing rows and misses' `fp` have a null label."""
        table = OneAgainstRest(self.space, self.weighted, powers, self.misses)
        as_truth, complete = pl.col("as_truth"), is_judged(TRUTH, PREDICTED, self.misses)
        entry = table.entry(pl.col, as_truth)
        label = pl.when(complete).then(entry.pop("label"))
        entries = self.frame.join(pl.LazyFrame({"as_truth": [True, False]}), how="cross")
        sums = {name: amount.sum() for name, amount in entry.items()}
        sums["n"] = total(as_truth & complete, pl.col("count"))
        sums["n_missing"] = total(as_truth & ~complete, pl.col("count"))
        if squares:
            squared = table.entry(lambda n: self.squares if n == "weight" else pl.col(n), as_truth)
            sums |= {f"{cell}_sq": squared[cell].sum() for cell in ("tp", "fp", "fn")}
        classes = self.groups.also("label").aggregate(entries.with_columns(label=label), sums)
        for fields in table.completion(pl.col, self.groups.window):
            classes = classes.with_columns(**fields)
        return classes
