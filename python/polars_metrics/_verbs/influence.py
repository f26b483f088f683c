"""The delta method for label metrics: how much one row of each cell moves a metric.

Slopes are taken numerically from the metric's own formula, so a new metric needs no derivative.
They are taken on the matrix plus four imaginary rows, two right and two wrong, spread evenly over
the classes. Without those, a class with no errors would seem to add no uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._counts.classes import Classes, Counts, OfClass
from polars_metrics._counts.lists import zero_cells
from polars_metrics._counts.scope import Fields, Window
from polars_metrics._formulas.averages import averaged
from polars_metrics._formulas.registry import Request
from polars_metrics._verbs.cells import Cells
from polars_metrics._verbs.groups import Groups

_STEP = 1e-5
_UNIT, _PRIOR, _CLASSES = pl.col("unit"), pl.col("prior"), pl.col("classes")


@dataclass(frozen=True, eq=False)
class _Nudged(Classes):
    """For each class row at once: the group's totals, had this row alone the counts `moved`."""

    covered: pl.Expr
    moved: Counts | None
    terms: list[pl.Expr]
    """What is summed, for the caller to compute as `total 0`, `total 1` and so on."""

    def sum(self, of: OfClass) -> pl.Expr:
        term = pl.when(self.covered).then(of(Counts.read(pl.col))).otherwise(0.0)
        place = next((n for n, known in enumerate(self.terms) if known.meta.eq(term)), None)
        if place is None:
            place = len(self.terms)
            self.terms.append(term)
        whole = pl.col(f"total {place}")
        if self.moved is None:
            return whole
        return whole + (
            pl.when(self.covered).then(of(self.moved)).otherwise(0.0) - pl.col(f"term {place}")
        )

    @property
    def total(self) -> pl.Expr:
        return self.sum(lambda c: c.support)

    def value(self, request: Request) -> pl.Expr:
        if request.needs_two_classes:
            return self.sum(request.apply)
        return request.apply(self) if request.average == "binary" else averaged(request, self, None)


def _smoothed(cells: Cells) -> pl.LazyFrame:
    """Class rows with the imaginary rows added. `unit` is the weight of one of a class's rows."""
    if cells.classing.listed is not None or cells.classing.dtype == pl.Boolean:
        cells = cells.with_zeros(zero_cells(cells.classing, cells.weighted, diagonal=True))
    window, c = cells.groups.window, Counts.read(pl.col)
    classes = cells.classes(squares=cells.weighted).filter(pl.col("label").is_not_null())
    unit = pl.lit(1.0)
    if cells.weighted:
        squares = pl.col("support_sq")
        unit = (squares / c.support).fill_nan(window(squares.sum()) / window(c.support.sum()))
    classes = classes.with_columns(
        unit=unit,
        seen=c.support + c.fp > 0,
        classes=window(pl.len()).clip(lower_bound=2).cast(float),
    )
    others = ((window(_UNIT.sum()) - _UNIT) / (_CLASSES - 1)).replace(0, None).fill_null(_UNIT)
    classes = classes.with_columns(others=others if cells.weighted else 1.0, prior=2 / _CLASSES)
    own, other = _PRIOR * _UNIT, _PRIOR * pl.col("others")
    return classes.with_columns(
        tp=c.tp + own, fn=c.fn + own, fp=c.fp + other, tn=c.tn + other * (2 * _CLASSES - 3)
    )


def class_slopes(cells: Cells, requests: Sequence[Request]) -> pl.LazyFrame:
    """One row for each group and class, with these columns after each request's name.

    - `right`: the slope for a row of this class that is predicted right.
    - `missed` and `taken`: the slope for a wrong row is its true class's `missed` plus its
      predicted class's `taken`.
    - `prior`: this class's part of the variance that the imaginary rows add.
    - `smoothed`: the metric with those rows.
    - `covered`: whether the metric reads this class.
    """
    window, counts = cells.groups.window, Counts.read(pl.col)
    terms: list[pl.Expr] = []
    values: Fields = {}
    for request in requests:
        covered = pl.col("label") if request.needs_two_classes else pl.col("label").is_not_null()
        if request.average != "binary":
            listed = cells.classing.listed is not None
            covered = cells.classing.is_listed(pl.col("label")) if listed else pl.col("seen")
        nudged = _Nudged(covered, None, terms)
        values[f"{request.name} covered"] = covered
        values[f"{request.name} smoothed"] = nudged.value(request)
        for cell, count in counts._asdict().items():
            moved = counts._replace(**{cell: count * (1 + _STEP)})
            values[f"{request.name} {cell}"] = replace(nudged, moved=moved).value(request)

    names = [request.name for request in requests]
    slopes = {
        f"{name} {cell}": (pl.col(f"{name} {cell}") - pl.col(f"{name} smoothed")) / (count * _STEP)
        for name in names
        for cell, count in counts._asdict().items()
    }
    return (
        _smoothed(cells)
        .with_columns(**{f"term {place}": term for place, term in enumerate(terms)})
        .with_columns(
            **{f"total {n}": window(pl.col(f"term {n}").sum()) for n in range(len(terms))}
        )
        .with_columns(**values)
        .with_columns(**slopes)
        .with_columns(**{k: v for name in names for k, v in _by_role(name, window).items()})
        .with_columns(**{f"{name} prior": _prior_variance(name, window) for name in names})
        .select(
            *cells.groups.keys, "label", pl.col(r"^.* (right|missed|taken|prior|smoothed|covered)$")
        )
    )


def _by_role(name: str, window: Window) -> Fields:
    # A row is a true negative of every class but its own one or two.
    tp, fp, fn, tn = (pl.col(f"{name} {cell}") for cell in Counts._fields)
    elsewhere = window(tn.sum()) - tn
    return {
        f"{name} right": elsewhere + tp,
        f"{name} missed": elsewhere + fn,
        f"{name} taken": fp - tn,
    }


def _prior_variance(name: str, window: Window) -> pl.Expr:
    right, missed, taken = (pl.col(f"{name} {role}") for role in ("right", "missed", "taken"))
    mean = (window(taken.sum()) - taken) / (_CLASSES - 1)
    mean_square = (window((taken**2).sum()) - taken**2) / (_CLASSES - 1)
    return _PRIOR * _UNIT**2 * (right**2 + missed**2 + 2 * missed * mean + mean_square)


def with_influence(
    cells: pl.LazyFrame, slopes: pl.LazyFrame, groups: Groups, names: Sequence[str], predicted: str
) -> pl.LazyFrame:
    """Add `<name> <predicted>` to each complete cell: the slope for one of its rows."""
    keys = list(groups.keys)
    as_truth = slopes.select(*keys, pl.col("label").alias("truth"), pl.col(r"^.* (right|missed)$"))
    as_predicted = slopes.select(*keys, pl.col("label").alias(predicted), pl.col(r"^.* taken$"))
    influence = {
        f"{name} {predicted}": pl.when(pl.col("truth") == pl.col(predicted))
        .then(f"{name} right")
        .otherwise(pl.col(f"{name} missed") + pl.col(f"{name} taken"))
        for name in names
    }
    return (
        cells.join(as_truth, on=[*keys, "truth"], nulls_equal=True)
        .join(as_predicted, on=[*keys, predicted], nulls_equal=True)
        .with_columns(**influence)
        .drop(pl.selectors.ends_with(" right", " missed", " taken"))
    )
