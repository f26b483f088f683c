"""From a tally of pairs of labels to two-class sums, or to a row for each class.

Labels are compared and checked on the cells, which are few, and not on the rows.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._core.checks import GroupCheck, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.scope import total
from polars_metrics._core.wording import advice
from polars_metrics._families.labels.binary import binary_sums, one_side_sums
from polars_metrics._families.labels.class_table import OneAgainstRest
from polars_metrics._inputs.labels import LabelSpace, read_label_space
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.scores import many_classes_advice
from polars_metrics._inputs.two_class import is_two_class, read_flags
from polars_metrics._inputs.unanswered import is_judged, with_opposites
from polars_metrics._tally.stored import AMOUNTS
from polars_metrics._tally.tally import Spec, Tally, row_measures

TRUTH, PREDICTED = pl.col("truth"), pl.col("predicted")


def label_spec(observations: Observations) -> Spec:
    """The confusion matrix, with the labels as the user gave them."""
    if "predicted" not in observations.columns and not observations.is_stored:
        raise OptionError(
            "there are scores but no predicted labels. "
            + advice(
                "Name predicted, or pass the scores as predicted with threshold=.",
                "Name --predicted, or pass the scores as --predicted with --threshold.",
            )
        )
    rows = read_label_rows(observations.reading("predicted"), observations.options)
    measures = row_measures(rows.weight, squares=observations.wants_estimates)
    return Spec({"truth": rows.truth, "predicted": rows.predicted}, measures, rows.checks)


@dataclass(frozen=True, eq=False)
class LabelTally:
    """A tally by `truth` and usually `predicted`, whose labels have yet to be compared."""

    tally: Tally
    options: Options

    @property
    def groups(self) -> Groups:
        return self.tally.groups

    @property
    def columns(self) -> list[Column]:
        return [c for name, c in self.tally.dimensions.items() if name in ("truth", "predicted")]

    @property
    def is_two_class(self) -> bool:
        return is_two_class(self.columns, self.options.positive)

    def binary_sums(self, sides: Collection[str] = ()) -> pl.DataFrame:
        """One row for each group, with the fields of `binary_sums`.

        For each of `sides`, "truth" or "predicted", it also has those of `one_side_sums`.
        """
        flags = read_flags(self.columns, self.options.positive)
        answered = with_opposites(flags.columns, LabelSpace(pl.Boolean()), self.options)
        truth, predicted = (column.expr for column in answered)
        amounts = {name: pl.col(name) for name in AMOUNTS if name in self.tally.measures}
        sums = binary_sums(truth, predicted, amounts)
        for side in sides:
            sums |= one_side_sums(side, truth if side == "truth" else predicted, amounts)
        return self.groups.aggregate(self.tally.frame, sums, flags.checks(show=True))

    def compared(
        self, *, flagged: bool = False, closed: bool = False, scale: bool = False
    ) -> tuple[list[pl.Expr], LabelSpace, list[GroupCheck]]:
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
        labels, space, checks = self.compared(closed=closed, scale=scale)
        if scored and not self.is_two_class:
            checks = read_flags(self.columns, None, many_classes_advice()).checks(show=True)
        self.groups.check(self.tally.frame, checks)
        return self._as_cells(self.tally.frame, labels, space)

    def unchecked_cells(self, *, flagged: bool) -> "Cells":
        """For a caller that runs the checks elsewhere in the same query."""
        labels, space, _ = self.compared(flagged=flagged)
        return self._as_cells(self.tally.frame, labels, space)

    def _as_cells(self, frame: pl.DataFrame, labels: list[pl.Expr], space: LabelSpace) -> "Cells":
        named = dict(zip(("truth", "predicted"), labels, strict=False))
        tally = replace(self.tally, frame=frame.with_columns(**named))
        if misses := self.options.counts_unanswered:
            # A cell that was filled in joins the cell of the same wrong answer.
            tally = tally.regroup(tally.groups, tally.dimensions)
        amounts = tuple(name for name in AMOUNTS if name in tally.measures)
        return Cells(tally.frame, tally.groups, space, amounts, misses)


@dataclass(frozen=True, eq=False)
class Cells:
    """Checked cells: the keys, `truth` and `predicted` in one dtype, and the amounts.

    Cells with a null on either side are among them.
    """

    frame: pl.DataFrame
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

    def with_zeros(self, zeros: pl.DataFrame) -> "Cells":
        """Add empty cells to every group. It reads the frame twice."""
        frame = pl.concat([self.frame, self.groups.each(self.frame, zeros)], how="diagonal")
        return replace(self, frame=frame)

    def classes(self, powers: tuple[int, ...] = (), *, squares: bool = False) -> pl.DataFrame:
        """One row for each group and class. Missing rows and misses' `fp` have a null label."""
        table = OneAgainstRest(self.space, self.weighted, powers, self.misses)
        as_truth, complete = pl.col("as_truth"), is_judged(TRUTH, PREDICTED, self.misses)
        entry = table.entry(pl.col, as_truth)
        label = pl.when(complete).then(entry.pop("label"))
        entries = self.frame.join(pl.DataFrame({"as_truth": [True, False]}), how="cross")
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
