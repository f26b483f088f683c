"""Counts of multilabel rows. Their cost follows the labels present, not rows times classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

import polars as pl

from polars_metrics._core.checks import GroupCheck, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import (
    Fields,
    Get,
    Window,
    append,
    field,
    record,
    regroup,
    window_over,
)
from polars_metrics._core.workarounds import let
from polars_metrics._families.labels.counts import ClassRows, Counts
from polars_metrics._inputs.label_sets import LabelSets, read_label_sets
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.rows import read_counted

_PARTS = ("tp", "fp", "fn")
WHOLE_ROW, NOTHING = len(_PARTS), len(_PARTS) + 1


def _parts(sets: LabelSets) -> dict[str, pl.Expr]:
    """The labels that are right, wrongly added and missed. A set operation drops repeats."""
    truth, predicted = sets.truth, sets.predicted
    return {
        "tp": truth.list.set_intersection(predicted),
        "fp": predicted.list.set_difference(truth),
        "fn": truth.list.set_difference(predicted),
    }


def exact_match(sets: LabelSets) -> pl.Expr:
    truth, predicted = sets.truth, sets.predicted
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


def entries(sets: LabelSets) -> pl.Expr:
    """For each row, a list of `{label, part}`. One with a null label stands for the row itself."""
    tagged = [
        part.list.eval(pl.struct(label=pl.element(), part=pl.lit(code, pl.UInt8)))
        for code, part in enumerate(_parts(sets).values())
    ]
    part = pl.when(sets.complete).then(WHOLE_ROW).otherwise(NOTHING).cast(pl.UInt8)
    row = pl.struct(label=pl.lit(None, sets.space.dtype), part=part)
    return pl.concat_list(*tagged, row)


def zero_entries(space: LabelSpace) -> pl.DataFrame:
    """Entries that give each class of `labels=` a row, and add nothing to it."""
    return pl.DataFrame({"label": space.listed}).with_columns(part=pl.lit(NOTHING, pl.UInt8))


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
        sets, mass, listed = self.sets, self.mass, entries(self.sets)
        if mass is None:
            rows = listed.explode().implode()
        else:
            masses = pl.when(sets.complete).then(mass).repeat_by(listed.list.len())
            rows = pl.struct(entry=listed.explode(), mass=masses.explode()).implode()
            rows = rows.list.eval(field("entry").struct.with_fields(mass=field("mass")))
        if every_listed and sets.space.listed is not None:
            zeros = zero_entries(sets.space)
            zero = pl.lit(0, pl.Int64 if sets.weight is None else pl.Float64)
            rows = append(rows, zeros if mass is None else zeros.with_columns(mass=zero))
        amounts = entry_amounts(field("part"), None if mass is None else field("mass"))
        rows = rows.list.eval(record({"label": field("label"), **amounts}))
        tn = true_negatives(field, window_over([]), sets.weight is not None)
        classes = regroup(rows, ["label"], list(amounts))
        return classes.list.eval(pl.element().struct.with_fields(tn=tn))
