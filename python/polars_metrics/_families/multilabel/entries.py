"""Counts of multilabel rows. Their cost follows the labels present, not rows times classes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import mul
from typing import Any

import polars as pl

from polars_metrics._core.arrays import Array, distinct, np, sparse
from polars_metrics._core.checks import GroupCheck, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.limits import MOST_CLASS_ROWS
from polars_metrics._core.options import Options
from polars_metrics._core.runs import totals_before
from polars_metrics._core.scope import (
    Fields,
    Get,
    Window,
    append,
    field,
    record,
    regroup,
    whole_rows,
    window_over,
)
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._inputs.label_sets import LabelSets, read_label_sets
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.rows import read_counted

_PARTS = ("tp", "fp", "fn")
FALSE_POSITIVE, WHOLE_ROW, NOTHING = _PARTS.index("fp"), len(_PARTS), len(_PARTS) + 1
_BATCH_ROWS = 2**16
"""The labels of so many rows are matched at once, which keeps them in the processor's cache."""


def _sides(sets: LabelSets) -> tuple[pl.Expr, pl.Expr]:
    # Polars panics in set operations on a column with an empty chunk. Pairing leaves one chunk.
    both = pl.list(sets.truth, sets.predicted)
    return both.list.first(), both.list.last()


def _parts(sets: LabelSets) -> dict[str, pl.Expr]:
    """The labels that are right, wrongly added and missed. A set operation drops repeats."""
    truth, predicted = _sides(sets)
    return {
        "tp": truth.list.set_intersection(predicted),
        "fp": predicted.list.set_difference(truth),
        "fn": truth.list.set_difference(predicted),
    }


def exact_match(sets: LabelSets) -> pl.Expr:
    truth, predicted = _sides(sets)
    same = truth.list.set_symmetric_difference(predicted).list.len() == 0
    return pl.when(sets.complete).then(same if sets.unanswered is None else same & ~sets.unanswered)


def of_each_row(sets: LabelSets, formula: Callable[[Counts], pl.Expr]) -> pl.Expr:
    """Apply a formula to each row's own counts of labels. `tn` is known only with `labels=`."""
    parts, listed = _parts(sets), sets.space.listed
    if listed is not None:
        parts = {
            n: part.list.filter(sets.space.is_listed(pl.element())) for n, part in parts.items()
        }
    sizes = record({name: part.list.len().cast(pl.Float64) for name, part in parts.items()})
    tp, fp, fn = map(field, _PARTS)
    tn = pl.lit(None, pl.Float64) if listed is None else len(listed) - tp - fp - fn
    return let(sizes, lambda _: formula(Counts(tp, fp, fn, tn)))


def row_part(sets: LabelSets) -> pl.Expr:
    """The part of the entry that stands for the row itself, under a null label."""
    return pl.when(sets.complete).then(WHOLE_ROW).otherwise(NOTHING).cast(pl.UInt8)


def label_entries(truth: pl.Series, predicted: pl.Series, beside: pl.DataFrame) -> pl.DataFrame:
    """The columns `beside` the lists, `label` and `part`, and how many `times` they occur together.

    A part is a place in `_PARTS`. Entries that are alike may still come in several rows.
    """
    classes, sizes, code, part = _united(truth, predicted)
    first_alike = np.zeros(len(truth), np.int64)
    if beside.width:
        first = pl.min("\1row").over(beside.columns)
        first_alike[:] = beside.with_row_index("\1row").select(first).to_series().to_numpy()
    examples, kind = distinct(first_alike)
    shape = len(examples), len(classes), len(_PARTS)
    if math.prod(shape) < len(code):  # Many entries are alike, so they are counted here.
        slots = (kind * shape[1] * shape[2]).repeat(sizes) + code * shape[2] + part
        counts = np.bincount(slots, minlength=math.prod(shape)).reshape(shape)
        kind, code, part = counts.nonzero()
        times = counts[kind, code, part]
    else:
        kind, times = kind.repeat(sizes), np.ones(len(code), np.int64)
    found = {"label": classes.gather(code), "part": part.astype(np.uint8), "times": times}
    return pl.DataFrame(found).with_columns(column.gather(examples[kind]) for column in beside)


def _united(truth: pl.Series, predicted: pl.Series) -> tuple[pl.Series, Array, Array, Array]:
    """Some classes, the size of each row's union, and each of its labels' class and part.

    Adding sparse matrices is several times as fast as set operations on each row, or as a sort.
    """
    sides = pl.concat([truth, predicted])
    classes, codes = _coded(sides.explode(empty_as_null=False, keep_nulls=False))
    starts, rows = totals_before(sides.list.len().to_numpy()), len(truth)

    def matrix(starts: Array, value: int) -> Any:
        own = codes[starts[0] : starts[-1]]
        items = np.full(len(own), value, np.int64), own, starts - starts[0]
        return sparse.csr_array(items, shape=(rows, len(classes)))

    # In the sum, the low half of a number counts true items, and the high half predicted ones.
    both = matrix(starts[: rows + 1], 1) + matrix(starts[rows:], 2**32)
    lacks_truth, lacks_prediction = both.data.astype(np.uint32) == 0, both.data < 2**32
    part = lacks_truth + lacks_prediction * np.uint8(2)
    return classes, np.diff(both.indptr), both.indices.astype(np.int64, copy=False), part


def _coded(labels: pl.Series) -> tuple[pl.Series, Array]:
    """Some classes, and each label's place among them."""
    if labels.is_empty():
        return labels, np.zeros(0, np.uint32)
    bound = labels.bitwise_or() if labels.dtype.is_integer() else None
    if isinstance(bound, int) and 0 <= bound < len(labels):  # Small integers are their own places.
        return pl.int_range(bound + 1, eager=True).cast(labels.dtype), labels.cast(
            pl.UInt32
        ).to_numpy()
    classes = labels.unique()
    places = labels.replace_strict(classes, np.arange(len(classes)), return_dtype=pl.UInt32)
    return classes, places.to_numpy()


def entry_amounts(part: pl.Expr, weight: pl.Expr | None) -> Fields:
    """What an entry adds to its label's row of the class table."""
    adds = {name: part == code for code, name in enumerate((*_PARTS, "size"))}
    if weight is None:
        return {name: where.cast(pl.Int8) for name, where in adds.items()}
    fields = {name: pl.when(where).then(weight).otherwise(0) for name, where in adds.items()}
    fields["rows"] = ((weight > 0) & (part != NOTHING)).fill_null(False).cast(pl.Int8)
    return fields


def true_negatives(row: Get, window: Window, weighted: bool) -> pl.Expr:
    tn = window(row("size").sum()) - row("tp") - row("fp") - row("fn")
    if not weighted:
        return tn
    # Subtracting weights leaves rounding noise, so rows decide whether anything is left.
    untouched = window(row("rows").max()) - row("rows")
    return pl.when(untouched > 0).then(tn.clip(lower_bound=0)).otherwise(0.0)


def class_rows(get: Get, space: LabelSpace) -> ClassRows:
    return replace(ClassRows.of(get, space), size=get("size").sum().cast(pl.Float64))


@dataclass(frozen=True, eq=False)
class CountedSets:
    """A group's rows, for an expression."""

    sets: LabelSets
    mass: pl.Expr | None
    """Each row's weight, times the number of rows that it stands for."""
    checks: list[GroupCheck]

    @classmethod
    def read(cls, columns: Mapping[str, Column], options: Options) -> "CountedSets":
        columns, repeats, checks = read_counted(columns)
        sets = read_label_sets(columns, options)
        factors = [factor for factor in (sets.weight, repeats) if factor is not None]
        checks += [*for_group(sets.checks), *sets.checks_of_groups(repeats)]
        return cls(sets, reduce(mul, factors) if factors else None, checks)

    def class_list(self, *, every_listed: bool = False) -> pl.Expr:
        """A list with a struct for each label seen, and one with a null label for the group."""
        sets, listed = self.sets, self.sets.space.listed
        row = {"truth": sets.truth, "predicted": sets.predicted, "part": row_part(sets)}
        row |= {} if self.mass is None else {"mass": self.mass}
        amounts = entry_amounts(pl.col("part"), None if self.mass is None else pl.col("mass"))
        number = pl.Int64 if sets.weight is None else pl.Float64
        dtype = pl.List(pl.Struct({"label": sets.space.dtype, **dict.fromkeys(amounts, number)}))
        count = partial(_class_lists, amounts=amounts, dtype=dtype)
        classes = whole_rows(row).map_batches(count, dtype, is_elementwise=True)
        if every_listed and listed is not None:
            zeros = listed.to_frame().with_columns(**dict.fromkeys(amounts, pl.lit(0, number)))
            classes = regroup(append(classes, zeros, MOST_CLASS_ROWS), ["label"], list(amounts))
        tn = true_negatives(field, window_over([]), sets.weight is not None)
        return classes.list.eval(pl.element().struct.with_fields(tn=tn))


def _class_lists(groups: pl.Series, amounts: Fields, dtype: pl.List) -> pl.Series:
    """From each group's list of rows to its list of classes."""
    numbered = groups.to_frame("row").with_row_index("group")
    rows = numbered.explode("row", empty_as_null=False, keep_nulls=False).unnest("row")
    own = rows.drop("truth", "predicted")
    parts = [own.group_by(own.columns).len("times")]
    for start in range(0, max(len(rows), 1), _BATCH_ROWS):
        batch = rows.slice(start, _BATCH_ROWS)
        parts.append(
            label_entries(
                batch["truth"], batch["predicted"], batch.drop("truth", "predicted", "part")
            )
        )
    entries = pl.concat(parts, how="diagonal_relaxed")
    sums = {name: (amount * pl.col("times")).sum() for name, amount in amounts.items()}
    classes = entries.group_by("group", "label").agg(**sums)
    lists = classes.group_by("group").agg(classes=pl.struct("label", *amounts))
    every = numbered.select("group").join(lists, on="group", how="left", maintain_order="left")
    return every["classes"].cast(dtype).fill_null(pl.lit([], dtype))
