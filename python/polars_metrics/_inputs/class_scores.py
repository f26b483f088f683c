"""A row's score for each class, read where it lies: a copy of many scores is slow and large."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from polars_metrics._core.scope import field, record
from polars_metrics._core.workarounds import let

_BLOCK = 64
"""How many scores of a row are copied at a time."""

_Merge: TypeAlias = Callable[[Iterable[pl.Expr]], pl.Expr]


@dataclass(frozen=True, eq=False)
class ClassScores(ABC):
    """Each method works row by row. A class's place is its position in `labels`."""

    expr: pl.Expr
    labels: Sequence[str | int]

    @abstractmethod
    def as_list(self) -> pl.Expr:
        """A list of floats, by place."""

    @abstractmethod
    def total(self, amount: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        """The sum over the classes of an amount that depends on the score. It skips nulls."""

    @abstractmethod
    def at(self, place: pl.Expr) -> pl.Expr:
        """The score of one class."""

    @abstractmethod
    def ahead_of(self, score: pl.Expr, sorted_place: pl.Expr) -> pl.Expr:
        """How many classes outrank the one with this score and place among the sorted labels.

        As in scikit-learn, a tie goes to the label that sorts last.
        """


@dataclass(frozen=True, eq=False)
class ScoreList(ClassScores):
    """`expr` is a list of Float32 or Float64."""

    def as_list(self) -> pl.Expr:
        return self.expr

    def total(self, amount: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        return self.expr.list.eval(amount(pl.element())).list.sum()

    def at(self, place: pl.Expr) -> pl.Expr:
        return self.expr.list.get(place, null_on_oob=True)

    def ahead_of(self, score: pl.Expr, sorted_place: pl.Expr) -> pl.Expr:
        # One subtraction serves every class, where a comparison for each would make a huge plan.
        gaps, gap = self.expr - score, pl.element()
        # Null stands for a tie. Two equal infinite scores leave a gap of NaN.
        is_higher = gaps.list.eval(pl.when(gap != 0, gap.is_not_nan()).then(gap > 0))
        order = sorted(range(len(self.labels)), key=self.labels.__getitem__)
        if order != sorted(order):
            is_higher = _reordered(is_higher, order)
        later = field("is_higher").list.slice(field("place") + 1)
        ahead = field("is_higher").list.sum() + later.list.eval(pl.element().is_null()).list.sum()
        return let(record({"is_higher": is_higher, "place": sorted_place}), lambda _: ahead)


def _reordered(lists: pl.Expr, order: list[int]) -> pl.Expr:
    # In a few parts, because Polars builds an index for every item that it gathers.
    size = max(_BLOCK, len(order) // 8)
    parts = [order[start : start + size] for start in range(0, len(order), size)]
    return let(lists, lambda x: pl.concat_list(x.list.gather(p, null_on_oob=True) for p in parts))


@dataclass(frozen=True, eq=False)
class ScoreFields(ClassScores):
    """`expr` is a struct of numbers, and the labels are sorted."""

    fields: Sequence[pl.Field]
    """The field of each label."""

    def as_list(self) -> pl.Expr:
        return self._in_blocks(pl.concat_list, lambda block, _: block.expr)

    def total(self, amount: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        return self._in_blocks(pl.sum_horizontal, lambda block, _: block.total(amount))

    def at(self, place: pl.Expr) -> pl.Expr:
        def of_block(block: ScoreList, start: int) -> pl.Expr:
            return block.at(pl.when(field("place") >= start).then(field("place") - start))

        return self._in_blocks(pl.coalesce, of_block, place=place)

    def ahead_of(self, score: pl.Expr, sorted_place: pl.Expr) -> pl.Expr:
        def of_block(block: ScoreList, start: int) -> pl.Expr:
            return block.ahead_of(field("own"), (field("place") - start).clip(lower_bound=-1))

        return self._in_blocks(pl.sum_horizontal, of_block, own=score, place=sorted_place)

    def _in_blocks(
        self, merge: _Merge, of_block: Callable[[ScoreList, int], pl.Expr], **given: pl.Expr
    ) -> pl.Expr:
        """Read a few fields at a time as a list, so that only those are copied.

        `of_block` gets them and the place of the first. It reads what is `given` with `field`.
        """
        width = pl.Float32 if all(f.dtype == pl.Float32 for f in self.fields) else pl.Float64

        def listed(struct: pl.Expr, fields: Sequence[pl.Field]) -> pl.Expr:
            scores = [(struct.struct.field(f.name), f.dtype) for f in fields]
            return pl.concat_arr(s if t == width else s.cast(width) for s, t in scores)

        def block(start: int) -> pl.Expr:
            part = slice(start, start + _BLOCK)
            # To plan the reading of a field costs as much as its struct is wide, so it is narrowed.
            others = [f.name for f in (*self.fields[:start], *self.fields[part.stop :])]
            scores = let(
                field("scores").struct.drop(others), lambda s: listed(s, self.fields[part])
            )
            return of_block(ScoreList(scores.arr.to_list(), self.labels[part]), start)

        blocks = map(block, range(0, len(self.fields), _BLOCK))
        return let(record({"scores": self.expr, **given}), lambda _: merge(blocks))
