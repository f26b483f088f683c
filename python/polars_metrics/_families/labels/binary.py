"""The sums of a two-class problem, and those of plain agreement. They stream."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from polars_metrics._core.scope import Fields, Get, total
from polars_metrics._families.labels.counts import Counts, TwoClasses


def binary_sums(
    truth: pl.Expr, predicted: pl.Expr, amounts: Mapping[str, pl.Expr | None]
) -> Fields:
    """Each amount summed in each cell, as `count_tp`, `weight_fp` and so on.

    `amounts["count"]` is None where every row counts once.
    """
    # With a null on either side a condition is null or false, so that row is in no cell.
    cells = {
        "tp": truth & predicted,
        "fp": ~truth & predicted,
        "fn": truth & ~predicted,
        "tn": ~truth & ~predicted,
    }
    sums = {
        f"{name}_{cell}": total(where, amount)
        for name, amount in amounts.items()
        for cell, where in cells.items()
    }
    sums["n_missing"] = total(truth.is_null() | predicted.is_null(), amounts["count"])
    return sums


def one_side_sums(side: str, labels: pl.Expr, amounts: Mapping[str, pl.Expr | None]) -> Fields:
    """The sums for a metric that reads one side alone. That side stands in for the other too."""
    return {f"{side} {name}": value for name, value in binary_sums(labels, labels, amounts).items()}


def of_side(get: Get, side: str) -> Get:
    """Side the fields of `one_side_sums`, or for "both" those of `binary_sums`."""
    return get if side == "both" else lambda name: get(f"{side} {name}")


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
