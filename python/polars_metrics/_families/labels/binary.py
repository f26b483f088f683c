"""The sums of a two-class problem, and those of plain agreement. They stream."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_metrics._core.scope import Fields, Get, total
from polars_metrics._families.labels.counts import Counts, TwoClasses

BINARY_CELLS = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
"""The truth and the prediction of each cell."""
Amounts: TypeAlias = Mapping[str, pl.Expr | None]
"""What each row adds to its cell: `count`, None where that is 1, and with weights `weight`."""


def binary_sums(
    truth: pl.Expr, predicted: pl.Expr, amounts: Amounts, *, integers: bool = False
) -> Fields:
    """Each amount summed in each cell, as `count_tp`, `weight_fp` and so on."""
    cells = _in_cells(truth, predicted, integers=integers)
    sums = {
        f"{name}_{cell}": total(where, amount)
        for name, amount in amounts.items()
        for cell, where in cells.items()
    }
    if amounts["count"] is None:  # In a huge log, nearly every row is a true negative.
        sums |= {f"count_{cell}": _fewer_rows(cells[cell]) for cell in ("tp", "fp", "fn")}
    return sums | {"n_missing": total(truth.is_null() | predicted.is_null(), amounts["count"])}


def _fewer_rows(where: pl.Expr) -> pl.Expr:
    # In an eager query this is three times as fast as `total`. It never wraps: like `pl.len()`,
    # it raises an error from 2**32 rows, unless polars[rt64] is installed.
    return pl.when(where).then(True).count().cast(pl.Int64)


def _in_cells(truth: pl.Expr, predicted: pl.Expr, *, integers: bool) -> Fields:
    """Whether a row is in each cell. With a null, or an integer beyond 0 and 1, it is in none."""

    def has(label: pl.Expr, positive: bool) -> pl.Expr:
        if integers:
            return label == int(positive)
        return label if positive else ~label

    return {cell: has(truth, t) & has(predicted, p) for cell, (t, p) in BINARY_CELLS.items()}


def mass_name(weighted: bool) -> str:
    """The amount that metrics are made of."""
    return "weight" if weighted else "count"


def two_classes(get: Get, weighted: bool) -> TwoClasses:
    return TwoClasses(Counts.read(get, f"{mass_name(weighted)}_"), Counts.read(get, "count_"))


def rows_used(get: Get) -> pl.Expr:
    return get("count_tp") + get("count_fp") + get("count_fn") + get("count_tn")


def agreement_sums(same: pl.Expr, weight: pl.Expr | None) -> Fields:
    return {"right": total(same, weight), "wrong": total(~same, weight)}


class RightAndWrong(NamedTuple):
    get: Get

    @property
    def correct(self) -> pl.Expr:
        return self.get("right").cast(pl.Float64)

    @property
    def total(self) -> pl.Expr:
        return self.correct + self.get("wrong")
