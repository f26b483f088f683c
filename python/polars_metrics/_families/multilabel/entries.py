"""Counts of multilabel rows. Their cost follows the labels present, not rows times classes."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import guarded, guarded_rows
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
from polars_metrics._inputs.label_sets import LabelSets
from polars_metrics._inputs.labels import LabelSpace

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
    """For each row, a list of `{label, part}`. One with a null label stands for the row itself.

    The rows are checked on the way.
    """
    tagged = [
        part.list.eval(pl.struct(label=pl.element(), part=pl.lit(code, pl.UInt8)))
        for code, part in enumerate(_parts(sets).values())
    ]
    part = pl.when(sets.complete).then(WHOLE_ROW).otherwise(NOTHING).cast(pl.UInt8)
    row = pl.struct(label=pl.lit(None, sets.space.dtype), part=part)
    return guarded_rows(pl.concat_list(*tagged, row), sets.checks)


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


def multilabel_class_list(sets: LabelSets, *, every_listed: bool = False) -> pl.Expr:
    """A list with a struct for each label seen, and one with a null label for the group."""
    listed = guarded(entries(sets), sets.checks_of_groups)
    flat = listed.explode()
    if sets.weight is not None:
        weights = pl.when(sets.complete).then(sets.weight).repeat_by(listed.list.len())
        weight = weights.explode()
        flat = pl.struct(entry=flat, weight=weight)
    rows = flat.implode()
    if sets.weight is not None:
        rows = rows.list.eval(field("entry").struct.with_fields(weight=field("weight")))
    if every_listed and sets.space.listed is not None:
        zeros = zero_entries(sets.space)
        rows = append(rows, zeros if sets.weight is None else zeros.with_columns(weight=0.0))
    amounts = entry_amounts(field("part"), None if sets.weight is None else field("weight"))
    rows = rows.list.eval(record({"label": field("label"), **amounts}))
    tn = true_negatives(field, window_over([]), sets.weight is not None)
    return regroup(rows, ["label"], list(amounts)).list.eval(pl.element().struct.with_fields(tn=tn))
