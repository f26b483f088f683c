"""The rows of a ranking metric as arrays, and in blocks of whole groups that threads work on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import polars as pl

from polars_metrics._core.arrays import Array, dividing_freely, np, sum_by
from polars_metrics._core.runs import Runs, totals_before

T = TypeVar("T")
R = TypeVar("R")

BLOCK = 2**19
"""About how many rows are worked on at a time. More would not stay in the CPU's cache, and with
fewer the threads would mostly wait for Python's lock."""
_MOST_THREADS, _MOST_SLABS = 4, 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """Rows in any order. None is missing, and none has a weight of 0."""

    sizes: Array
    """The number of rows in each group."""
    group: Array
    truth: Array
    """Whether the row is positive or, with a score for each class, the place of its class.

    The place after the last is for a class that averages leave out in the row's group.
    """
    scores: Sequence[Array]
    """For each model: floats, perhaps with a column for each class. NaN is never retrieved."""
    covered: Sequence[int] = ()
    """The places of the classes that averages cover."""
    weight: Array | None = None
    squares: Array | None = None
    """Where each row is a cell of a tally: the sum of its own rows' squared weights."""
    cluster: Array | None = None
    """A number from 0 up."""

    @property
    def groups(self) -> int:
        return len(self.sizes)

    @property
    def classes(self) -> int:
        return 2 if self.scores[0].ndim == 1 else int(self.scores[0].shape[1]) + 1

    @cached_property
    def group_and_class(self) -> Array:
        return np.asarray(self.group * self.classes + self.truth)

    def by_class(self, amounts: Array | None) -> Array:
        """Sums, or counts, with a row for each group and a column for each true class."""
        if amounts is None:
            sums = np.bincount(self.group_and_class, minlength=self.groups * self.classes)
        else:
            sums = sum_by(self.group_and_class, amounts, self.groups * self.classes)
        return sums.astype(float, copy=False).reshape(self.groups, self.classes)

    @cached_property
    def class_weights(self) -> Array:
        return self.by_class(self.weight)

    @cached_property
    def squared_weight(self) -> Array | None:
        return self.weight**2 if self.squares is None and self.weight is not None else self.squares

    def with_shared_classes(self, contrast: Array) -> Self:
        """`contrast` numbers the groups. Those of one number cover the classes that all have."""
        has_class = self.by_class(None) > 0
        is_lacking = np.zeros_like(has_class)
        np.logical_or.at(is_lacking, contrast, ~has_class & has_class.any(axis=1, keepdims=True))
        is_left_out = is_lacking[contrast].ravel()[self.group_and_class]
        return replace(self, truth=np.where(is_left_out, self.classes - 1, self.truth))

    def _columns(self) -> list[Array | None]:
        return [self.group, self.truth, self.weight, self.squares, self.cluster, *self.scores]

    def _with_columns(self, sizes: Array, columns: Iterable[Any]) -> Self:
        group, truth, weight, squares, cluster, *scores = columns
        given = {"weight": weight, "squares": squares, "cluster": cluster}
        return replace(self, sizes=sizes, group=group, truth=truth, scores=scores, **given)

    def repeat(self, times: Array) -> Self:
        sizes = sum_by(self.group, times, self.groups).astype(np.int64)
        columns = (None if c is None else np.repeat(c, times, axis=0) for c in self._columns())
        return self._with_columns(sizes, columns)

    def map_blocks(self, work: Callable[["Rows"], R]) -> Iterator[R]:
        """Work on a few whole groups at a time, in their order. Their numbers start from 0."""
        bounds = totals_before(self.sizes)
        # A large group gets a block of its own, and there are fewer than 2**16 blocks.
        size = max(BLOCK // min(self.classes // 2, 16), len(self.group) >> 13)
        is_first = (np.diff(bounds[:-1] // size, prepend=-1) > 0) | (self.sizes > size)
        blocks = Runs(np.append(np.flatnonzero(is_first), self.groups))
        if len(blocks.sizes) <= 1:
            return iter([work(self)])
        # Rows are sorted into blocks a slab at a time, as moving each across all memory is slow.
        block_of = blocks.group().astype(np.min_scalar_type(len(blocks.sizes)))
        narrow = replace(self, group=self.group.astype(np.min_scalar_type(self.groups)))
        slab = max(BLOCK, len(self.group) // _MOST_SLABS)

        def in_blocks(start: int) -> tuple[list[int], list[Any]]:
            part = slice(start, start + slab)
            block = block_of.take(self.group[part])
            order = np.argsort(block, kind="stable")  # Of 16 bits or fewer, this is a radix sort.
            ends = np.searchsorted(
                block, np.arange(len(blocks.sizes) + 1, dtype=block.dtype), sorter=order
            )
            return ends.tolist(), [
                c if c is None else c[part].take(order, 0) for c in narrow._columns()
            ]

        slabs = list(in_threads(in_blocks, range(0, len(self.group), slab)))

        def on_block(number: int) -> R:
            first, end = blocks.bounds[number : number + 2]
            columns = [
                None
                if column is None
                else np.concatenate([own[n][at[number] : at[number + 1]] for at, own in slabs])
                for n, column in enumerate(self._columns())
            ]
            block = self._with_columns(self.sizes[first:end], columns)
            return work(replace(block, group=block.group.astype(np.int64) - first))

        return in_threads(on_block, range(len(blocks.sizes)))

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """For several jobs on the same rows. They get threads unless each is tiny."""
        is_large = len(self.group) > BLOCK // 16 and len(items) > 1
        return in_threads(work, items) if is_large else map(work, items)


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, and only a few results ahead of the caller.

    The work must not call Polars, whose own threads may all be waiting for this one.
    """
    threads, waiting = min(pl.thread_pool_size(), _MOST_THREADS), deque[Future[R]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(dividing_freely(work), item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def score_array(scores: pl.Series, classes: int | None = None) -> Array:
    """Floats with the order and the ties of these scores, or of lists with one for each class."""
    if classes is not None:
        return score_array(scores.explode(empty_as_null=False)).reshape(-1, classes)
    if scores.dtype == pl.Float32:
        return scores.to_numpy()
    floats = scores.cast(pl.Float64).to_numpy()
    if scores.dtype.is_integer() and np.any(np.abs(floats) >= 2**53):  # They were rounded.
        return scores.rank("dense").cast(pl.Float64).to_numpy()
    return floats
