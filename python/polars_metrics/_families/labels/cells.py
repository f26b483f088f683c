"""From a tally of pairs of labels to two-class sums, or to a row for each class.

Labels are compared and checked on the cells, which are few, and not on the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sum_by
from polars_metrics._core.checks import GroupCheck, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import GROUP, Groups, ranked
from polars_metrics._core.limits import MOST_CLASS_ROWS
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice
from polars_metrics._families.labels.class_table import OneAgainstRest
from polars_metrics._families.labels.counts import ClassRows
from polars_metrics._families.labels.fourfold import cell_of
from polars_metrics._families.labels.lists import zero_cells
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._inputs.labels import LabelSpace, read_label_space
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.score_layouts import is_scored_by_class
from polars_metrics._inputs.scores import many_classes_advice
from polars_metrics._inputs.two_class import is_two_class, read_flags
from polars_metrics._inputs.unanswered import is_judged, with_opposites
from polars_metrics._tally.stored import AMOUNTS
from polars_metrics._tally.tally import Spec, Tally, row_measures

TRUTH, PREDICTED = pl.col("truth"), pl.col("predicted")


def label_spec(observations: Observations) -> Spec:
    """The confusion matrix, with the labels as the user gave them."""
    role, options = observations.main_role, observations.options
    if role == "score" and not (
        observations.is_stored or is_scored_by_class(observations.column(role), options)
    ):
        raise OptionError(
            "there are scores but no predicted labels. "
            + advice(
                "Name predicted, or pass the scores as predicted with threshold=.",
                "Name --predicted, or pass the scores as --predicted with --threshold.",
            )
        )
    rows = read_label_rows(
        observations.reading("predicted" if observations.is_stored else role), options
    )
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

    def compared(
        self, *, flagged: bool = False, closed: bool = False, scale: bool = False
    ) -> tuple[list[pl.Expr], LabelSpace, list[GroupCheck]]:
        """The labels in one dtype, and the checks of each group.

        `flagged` is for metrics of the positive class: it demands two classes, and makes them
        Boolean. `closed` and `scale` demand declared classes: see `LabelSpace.closed_checks`.
        """
        columns, checks = self.columns, []
        if flagged or self.is_two_class:
            flags = read_flags(columns, self.options.positive)
            columns, checks = flags.columns, flags.checks(show=True)
        space = read_label_space(columns, None if flagged else self.options.labels)
        checks += space.spelling_checks(columns)
        if closed:
            checks += for_group(space.closed_checks(columns, scale=scale), show=True)
        if flagged:
            columns = with_opposites(columns, self.options)
        return [space.cast(column) for column in columns], space, checks

    def cells(
        self,
        *,
        flagged: bool = False,
        closed: bool = False,
        scale: bool = False,
        scored: bool = False,
    ) -> "Cells":
        """`scored` demands two classes, and leaves labels of 0 and 1 as they are."""
        labels, space, checks = self.compared(flagged=flagged, closed=closed, scale=scale)
        if scored and not self.is_two_class:
            checks = read_flags(self.columns, None, many_classes_advice()).checks(show=True)
        self.groups.check(self.tally.frame, checks)
        frame = self.tally.frame.with_columns(
            **dict(zip(("truth", "predicted"), labels, strict=False))
        )
        amounts = tuple(name for name in AMOUNTS if name in self.tally.measures)
        return Cells(frame, self.groups, space, amounts, self.options.counts_unanswered)


class Slots(NamedTuple):
    """The classes of each group, and where among them each cell's labels are."""

    groups: pl.DataFrame
    group: Array
    """For each cell, the place of its group."""
    classes: pl.DataFrame
    """The keys, `GROUP` and `label`. Missing rows, and the `fp` of misses, have a null label."""
    labels: Array
    """A row for the truth and for each model's answers, with a place in `classes` for each cell."""
    is_judged: Array


@dataclass(frozen=True, eq=False)
class Cells:
    """Checked cells: the keys, `truth` and `predicted` in one dtype, and the amounts.

    Cells with a null on either side are among them, and the same two labels may have several cells.
    """

    frame: pl.DataFrame
    groups: Groups
    space: LabelSpace
    amounts: tuple[str, ...]
    misses: bool = False
    """Whether a cell with a truth and a null prediction is a miss. Otherwise it is missing."""
    answers: tuple[str, ...] = ("predicted",)
    """The columns of predictions. Cells of pairs have two."""

    @property
    def weighted(self) -> bool:
        return "weight" in self.amounts

    @cached_property
    def numbered(self) -> tuple[pl.DataFrame, Array]:
        return self.groups.numbered(self.frame)

    def with_frame(self, frame: pl.DataFrame) -> "Cells":
        """The same cells with other labels or amounts, so their groups need no numbering again."""
        changed = replace(self, frame=frame)
        vars(changed)["numbered"] = self.numbered
        return changed

    def with_zeros(self, zeros: pl.DataFrame, most: int) -> "Cells":
        """Add these empty cells to every group."""
        frame = pl.concat([self.frame, self.groups.each(self.frame, zeros, most)], how="diagonal")
        return replace(self, frame=frame)

    def with_listed(self) -> "Cells":
        """With an empty cell for each class of `labels=`."""
        zeros = zero_cells(self.space, self.weighted, diagonal=True)
        zeros = zeros.with_columns(**dict.fromkeys(self.answers, "predicted"))
        return self.with_zeros(zeros, MOST_CLASS_ROWS)

    def fourfold(self, side: str) -> tuple[Array, Array]:
        """For cells of Booleans: each group's rows in `tp`, `fp`, `fn`, `tn` and none of those,
        and the same of their weight. For a metric that reads one side, that stands for both."""
        (groups, group), frame = self.numbered, self.frame
        place = cell_of(TRUTH, PREDICTED) if side == "both" else cell_of(pl.col(side), pl.col(side))
        index = group * 5 + frame.select(place.fill_null(4)).to_series().to_numpy()
        amounts = ["count", "weight"] if self.weighted else ["count"]
        sums = [sum_by(index, frame[n].to_numpy(), 5 * len(groups)).reshape(-1, 5) for n in amounts]
        return sums[0], sums[-1]

    @cached_property
    def slots(self) -> Slots:
        (groups, group), names = self.numbered, ("truth", *self.answers)
        counts = pl.all_horizontal(is_judged(TRUTH, pl.col(n), self.misses) for n in self.answers)
        judged = self.frame.select(counts).to_series()
        columns = self.frame[list(names)]
        if not judged.all():
            columns = columns.select(pl.when(judged).then(pl.col(name)) for name in names)
        labels = pl.concat(columns.get_columns())
        code, codes = ranked(labels)
        found, places = distinct((group * codes + code.reshape(len(names), -1)).ravel())
        a_row_of_each = np.zeros(codes, np.int64)
        a_row_of_each[code] = np.arange(len(code))
        owner, code = np.divmod(found, max(codes, 1))
        named = pl.Series(GROUP, owner), labels.gather(a_row_of_each).gather(code).alias("label")
        classes = pl.DataFrame([*(key.gather(owner) for key in groups), *named])
        return Slots(groups, group, classes, places.reshape(len(names), -1), judged.to_numpy())

    def classes(self, powers: tuple[int, ...] = ()) -> pl.DataFrame:
        """The `classes` of `slots`, with their counts against the rest, `n` and `n_missing`."""
        table, slots = OneAgainstRest(self.space, self.weighted, powers, self.misses), self.slots
        judged, count = pl.lit(pl.Series(slots.is_judged)), pl.col("count")
        own = {"n": count * judged, "n_missing": count * ~judged}
        sums: dict[str, Array] = {}
        for as_truth, places in zip((True, False), slots.labels, strict=True):
            entry = table.entry(pl.col, pl.lit(as_truth)) | (own if as_truth else {})
            # A role adds to some of the fields only.
            for name in ("label", *(("fp",) if as_truth else ("tp", "fn"))):
                del entry[name]
            for column in self.frame.select(**entry):
                own_sums = sum_by(places, column.fill_null(0).to_numpy(), len(slots.classes))
                sums[column.name] = sums.get(column.name, 0) + own_sums
        classes = slots.classes.hstack([pl.Series(name, x) for name, x in sums.items()])
        for fields in table.completion(pl.col, Groups((GROUP,)).window):
            classes = classes.with_columns(**fields)
        return classes


def with_shared(
    classes: pl.DataFrame, support: pl.Expr, groups: Groups, within: Groups
) -> pl.DataFrame:
    """Add `shared` to a table of classes: whether every side that has true rows has the class."""
    classes = classes.with_columns(shared=(support > 0) & pl.col("label").is_not_null())
    if within == groups:
        return classes
    sides = within.window(pl.struct(groups.keys).filter("shared").n_unique())
    return classes.with_columns(
        pl.col("shared") & (within.also("label").window(pl.sum("shared")) == sides)
    )


def covering(classes: ClassRows, metric: LabelMetric, *, is_compared: bool) -> ClassRows:
    """In a comparison, a mean over classes covers those that are `shared`."""
    if is_compared and metric.is_mean_over_classes:
        return replace(classes, covered=pl.col("shared"))
    return classes
