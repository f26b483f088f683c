"""The jackknife for label metrics: how far one row of each cell moves a metric.

The effects come from the metric's own formula, by taking a row out of a class's counts or putting
one in. So a new metric needs no derivative, and a class with a single row is judged as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._core.scope import Fields, Window, defined
from polars_metrics._families.labels.averages import averaged
from polars_metrics._families.labels.cells import TRUTH, Cells
from polars_metrics._families.labels.counts import Classes, Counts, OfClass
from polars_metrics._families.labels.lists import zero_cells
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._inference.means import at_least_kish
from polars_metrics._inputs.unanswered import is_judged

_ROWS_OF_AN_ABSENT_CLASS = 4
"""At 95% confidence, a sample that lacks a class could be expected to have this many of it."""
_PRIOR_ROWS = 16
_ENOUGH_ROWS = 9.5
_LABEL, _UNIT, _PRESENT = pl.col("label"), pl.col("unit"), pl.col("present")
_FEW_PRESENT = pl.col("classes present") <= 1


@dataclass(frozen=True, eq=False)
class _Moved(Classes):
    """For each class row at once: the group's totals, had this row alone the counts `moved`."""

    covers: Callable[[Counts], pl.Expr]
    moved: Counts | None
    terms: list[pl.Expr]
    """What is summed, for the caller to compute as `total 0`, `total 1` and so on."""

    def sum(self, of: OfClass) -> pl.Expr:
        def term(counts: Counts) -> pl.Expr:
            return pl.when(self.covers(counts)).then(of(counts)).fill_null(0.0)

        own = term(Counts.read(pl.col))
        place = next((n for n, known in enumerate(self.terms) if known.meta.eq(own)), None)
        if place is None:
            place = len(self.terms)
            self.terms.append(own)
        whole = pl.col(f"total {place}")
        if self.moved is None:
            return whole
        return whole + (term(self.moved) - pl.col(f"term {place}"))

    @property
    def total(self) -> pl.Expr:
        return self.sum(lambda c: c.support)

    def value(self, metric: LabelMetric) -> pl.Expr:
        if metric.needs_two_classes:
            return defined(self.sum(metric.apply))
        whole = metric.average == "binary"
        return defined(metric.apply(self) if whole else averaged(metric, self, None))


def _covers(metric: LabelMetric, cells: Cells) -> Callable[[Counts], pl.Expr]:
    """Which classes a metric reads, given their counts."""
    if metric.needs_two_classes:
        return lambda c: _LABEL
    if metric.average == "binary":
        return lambda c: c.tp >= 0
    if cells.space.listed is not None:
        return lambda c: cells.space.is_listed(_LABEL)
    is_class = _LABEL.is_not_null() | pl.col("spare")
    return lambda c: ((c.support + c.fp > 0) & is_class) | pl.col("weightless")


def _class_rows(cells: Cells) -> pl.DataFrame:
    """The classes that a row could belong to. Where one alone was seen, there is a spare one.

    `unit` is the weight of a typical row of the class, and `tp unit` and so on that in each cell.
    """
    window, c = cells.groups.window, Counts.read(pl.col)
    is_listed = cells.space.listed is not None
    zeros = zero_cells(cells.space, cells.weighted, diagonal=True)
    if not is_listed and cells.space.dtype != pl.Boolean:
        nothing = pl.lit(None, cells.space.dtype)
        zeros = zeros.head(1).with_columns(truth=nothing, predicted=nothing)
    classes = cells.with_zeros(zeros).classes(squares=cells.weighted)
    if cells.space.dtype == pl.Boolean:
        classes = classes.filter(_LABEL.is_not_null())
    seen = c.support + c.fp > 0
    classes = classes.with_columns(spare=~seen & (window(seen.sum()) <= 1), present=c.support > 0)
    # An average covers a class whose rows all have a weight of 0, and so must its interval.
    weightless = pl.lit(False)
    if cells.weighted and not is_listed:
        by_class = cells.groups.also("label")
        occurring = cells.classes().select(*by_class.keys, occurs=_LABEL.is_not_null())
        classes = by_class.join(classes, occurring)
        weightless = ~seen & pl.col("occurs").fill_null(False)
    classes = classes.with_columns(weightless=weightless)
    listed = cells.space.is_listed(_LABEL).fill_null(False) if is_listed else False
    classes = classes.filter(seen | pl.col("spare") | pl.col("weightless") | listed)
    units = dict.fromkeys(("unit", *(f"{cell} unit" for cell in Counts._fields)), pl.lit(1.0))
    if cells.weighted:
        squares = pl.col("tp_sq") + pl.col("fn_sq")
        typical = window(squares.sum()) / window(c.support.sum())
        units = {f"{cell} unit": pl.col(f"{cell}_sq") / pl.col(cell) for cell in ("tp", "fp", "fn")}
        # A few rows may all be light by chance, so a thin class leans on its group's weights.
        own = squares / c.support
        lean = _PRIOR_ROWS / (_PRIOR_ROWS + c.support / own)
        unit = own * (typical / own).clip(lower_bound=1) ** lean
        units |= {"tn unit": typical, "unit": unit.fill_nan(typical)}
    rows = c.support**2 / (pl.col("tp_sq") + pl.col("fn_sq")) if cells.weighted else c.support
    units["rows"] = rows
    return classes.with_columns(window(_PRESENT.sum()).alias("classes present"), **units)


def class_effects(cells: Cells, metrics: Sequence[LabelMetric]) -> pl.DataFrame:
    """One row for each group and class, with these columns after each metric's name.

    - `right`: the influence, for each unit of weight, of a row of this class that is right.
    - `missed` and `taken`: that of a wrong row is its true class's `missed` plus its predicted
      class's `taken`.
    - `rise`, `fall`, `absent_rise` and `absent_fall`: this class's part in those of `Estimate`.
    - `rows`: the effective number of true rows, if the metric reads this class and it has any.
    """
    window, counts = cells.groups.window, Counts.read(pl.col)
    terms: list[pl.Expr] = []
    values: Fields = {}
    effects: Fields = {}
    for metric in metrics:
        name, covers = metric.name, _covers(metric, cells)
        totals, base = _Moved(covers, None, terms), pl.col(f"{metric.name} base")
        values[f"{name} base"] = totals.value(metric)
        values[f"{name} rows"] = pl.when(covers(counts) & _PRESENT).then("rows")
        for cell, count in counts._asdict().items():
            taken_out = pl.min_horizontal(count, pl.col(f"{cell} unit"))
            # Subtracting a class's only weight leaves rounding noise, and must leave nothing.
            fewer = pl.when(taken_out < count * (1 - 1e-9)).then(count - taken_out).otherwise(0.0)
            more = count + _UNIT
            if metric.average == "macro" and cell in ("tp", "fn"):
                more = pl.when(_PRESENT).then(more).otherwise(_UNIT * _ROWS_OF_AN_ABSENT_CLASS)
            for way, moved in (("fewer", fewer), ("more", more)):
                changed = replace(totals, moved=counts._replace(**{cell: moved}))
                values[f"{name} {way} {cell}"] = changed.value(metric)
            added = (pl.col(f"{name} more {cell}") - base).fill_null(0.0)
            slope = defined((base - pl.col(f"{name} fewer {cell}")) / taken_out)
            # Over enough rows, the mean of both effects is closer to the slope than either.
            is_ample = (counts.support >= _ENOUGH_ROWS * _UNIT) & _PRESENT
            slope = pl.when(is_ample).then((slope + added / _UNIT) / 2).otherwise(slope)
            effects[f"{name} more {cell}"] = added
            effects[f"{name} {cell}"] = slope.fill_null(added / _UNIT)

    def merged(fields: Callable[[LabelMetric, Window], Fields]) -> Fields:
        return {k: v for metric in metrics for k, v in fields(metric, window).items()}

    kept = r"^.* (right|missed|taken|rise|fall|absent_rise|absent_fall|rows)$"
    return (
        _class_rows(cells)
        .with_columns(**{f"term {place}": term for place, term in enumerate(terms)})
        .with_columns(
            **{f"total {n}": window(pl.col(f"term {n}").sum()) for n in range(len(terms))}
        )
        .with_columns(**values)
        .with_columns(**effects)
        .with_columns(**merged(_by_role))
        .with_columns(**merged(_of_an_unseen_row))
        .select(*cells.groups.keys, "label", pl.col(kept).exclude(r"^.* more .*$"))
    )


def _by_role(metric: LabelMetric, window: Window) -> Fields:
    # A row is a true negative of every class but its own one or two.
    name = metric.name
    tp, fp, fn, tn = (pl.col(f"{name} {cell}") for cell in Counts._fields)
    more_tp, more_fp, more_fn, _ = (pl.col(f"{name} more {cell}") for cell in Counts._fields)
    elsewhere = window(tn.sum()) - tn
    return {
        f"{name} right": elsewhere + tp,
        f"{name} missed": elsewhere + fn,
        f"{name} taken": fp - tn,
        f"{name} more right": elsewhere * _UNIT + more_tp,
        f"{name} more missed": elsewhere * _UNIT + more_fn,
        f"{name} more taken": more_fp - tn * _UNIT,
    }


def _of_an_unseen_row(metric: LabelMetric, window: Window) -> Fields:
    """How far one more row of this class, or predicted as it, would move the metric."""
    name = metric.name
    right, missed, taken = (pl.col(f"{name} more {role}") for role in ("right", "missed", "taken"))
    can_be_true = _PRESENT | _FEW_PRESENT

    def mean_of_others(effect: pl.Expr, among: pl.Expr) -> pl.Expr:
        own = effect * among
        return defined((window(own.sum()) - own) / (window(among.sum()) - among)).fill_null(0.0)

    rows = [
        pl.when(can_be_true).then(right),
        pl.when(can_be_true).then(missed + mean_of_others(taken, _UNIT.is_not_null())),
        taken + mean_of_others(missed, can_be_true),
    ]
    absent = [pl.when(~_PRESENT & (metric.average == "macro")).then(e) for e in (right, missed)]
    return {
        f"{name} rise": pl.max_horizontal(0.0, *rows),
        f"{name} fall": -pl.min_horizontal(0.0, *rows),
        f"{name} absent_rise": pl.max_horizontal(0.0, *absent),
        f"{name} absent_fall": -pl.min_horizontal(0.0, *absent),
    }


def with_influence(
    cells: Cells, effects: pl.DataFrame, names: Sequence[str], predicted: str = "predicted"
) -> pl.DataFrame:
    """The cells that count, each with `<name> <predicted>`: the influence of a unit of weight."""
    keys = list(cells.groups.keys)
    as_truth = effects.select(*keys, _LABEL.alias("truth"), pl.col(r"^.* (right|missed)$"))
    as_predicted = effects.select(*keys, _LABEL.alias(predicted), pl.col(r"^.* taken$"))
    influence = {
        f"{name} {predicted}": pl.when(pl.col(predicted).eq(TRUTH))
        .then(f"{name} right")
        .otherwise(pl.col(f"{name} missed") + pl.col(f"{name} taken"))
        for name in names
    }
    return (
        cells.frame.filter(is_judged(TRUTH, pl.col(predicted), cells.misses))
        .join(as_truth, on=[*keys, "truth"], nulls_equal=True)
        .join(as_predicted, on=[*keys, predicted], nulls_equal=True)
        .with_columns(**influence)
        .drop(pl.selectors.ends_with(" right", " missed", " taken"))
    )


def cumulants(cells: Cells, influence: pl.Expr, name: str) -> Fields:
    """The variance and the third cumulant that the rows' influences add up to."""
    # A tally has no sum of cubed weights. This is that sum where a cell's weights are equal.
    cubes = (cells.squares**2 / cells.mass).fill_nan(0.0)
    variance = (cells.squares * influence**2).sum()
    if cells.weighted:
        mass, squares = cells.mass.sum(), cells.squares.sum()
        kish = (cells.mass * influence**2).sum() * squares / mass
        variance = at_least_kish(variance, kish, mass**2 / squares)
    return {
        f"{name} variance": variance,
        f"{name} third": (cubes * influence**3).sum(),
    }
