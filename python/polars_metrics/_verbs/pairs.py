"""Pairs each candidate's rows with the baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import xor

import polars as pl

from polars_metrics._core.checks import Check, assertion, for_group
from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import total
from polars_metrics._core.wording import advice, option
from polars_metrics._counts.means import Rows
from polars_metrics._expressions.scores import read_rows
from polars_metrics._formulas.registry import Request
from polars_metrics._inputs.rows import LabelRows, read_label_rows
from polars_metrics._inputs.scores import read_scored
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._verbs.table import Table


@dataclass(frozen=True, eq=False)
class Pairs:
    table: Table
    """Its last key is the model, and its extras are the ids."""
    rows: pl.LazyFrame
    checks: list[Check]

    @classmethod
    def of(cls, table: Table, is_baseline: pl.Expr, checked: pl.LazyFrame) -> "Pairs":
        """`checked` must run first: on repeated ids the join would grow with their square."""
        *keys, _ = table.groups.keys
        on = [*keys, *table.extras]
        # A join on one integer is twice as fast as on several keys. The filter undoes collisions.
        hashed = reduce(xor, (pl.col(name).hash(seed) for seed, name in enumerate(on)))
        rows = table.rows.drop_nulls(list(table.extras)).with_columns(hashed=hashed)
        baseline = rows.filter(is_baseline).join(checked.select(gate=pl.len()), how="cross")
        baseline = baseline.filter(pl.col("gate") > 0).drop("gate")
        pairs = rows.filter(~is_baseline).join(baseline, on="hashed", suffix=" baseline")
        pairs = pairs.filter(pl.col(name).eq_missing(pl.col(f"{name} baseline")) for name in on)
        checks = [
            Check(
                pl.col(role) != pl.col(f"{role} baseline"),
                f"{table.columns[role].name} differs between the models for the same id. "
                f"The {role} belongs to the example: check that {option('on')} identifies it.",
            )
            for role in ("truth", "weight")
            if role in table.columns
        ]
        return cls(table, pairs, checks)

    def side(self, side: str, role: str = "predicted") -> dict[str, Column]:
        """One model's columns, with `role` as the predictions."""
        columns = self.table.reading(role)
        if side == "candidate":
            return columns
        return {
            name: replace(column, expr=pl.col(f"{column.expr.meta.output_name()} baseline"))
            for name, column in columns.items()
        }


def rows_by_model(table: Table, requests: Sequence[Request]) -> pl.LazyFrame:
    """How many rows each model has for each metric, as `<name> rows`. It checks every row."""
    usable = {request.name: _usable_rows(table, request) for request in requests}
    checks = {check.message: check for rows in usable.values() for check in rows.checks}
    counts = {f"{name} rows": rows.n for name, rows in usable.items()}
    counts["all rows"] = pl.len().cast(pl.Int64)
    names = list(table.extras)
    known = pl.all_horizontal(pl.col(names).is_not_null())
    ids = pl.when(known).then(pl.struct(names) if len(names) > 1 else names[0])
    # Distinct values are counted fastest in a list. Null ids are one of them.
    sums = {"ids": ids.implode(maintain_order=False), "known": total(known) + (~known).any()}
    by_model = table.groups.aggregate(table.rows, counts | sums, list(checks.values()))
    repeated = Check(
        pl.col("ids").list.n_unique() < pl.col("known"),
        f"an id in {' and '.join(map(repr, table.extras.values()))} is repeated within a "
        "model. "
        + advice(
            "Drop the repeats, or name in on= all",
            "Leave the repeats out with --where, or name with --on all",
        )
        + " the columns that identify an example.",
    )
    return by_model.filter(assertion([repeated])).drop(list(sums))


def is_usable(request: Request, rows: LabelRows, options: Options) -> pl.Expr:
    """Whether a label metric counts a row."""
    judged = is_judged(rows.truth.expr, rows.predicted.expr, options.counts_unanswered)
    if request.metric.reads == "both":
        return judged
    side = rows.truth if request.metric.reads == "truth" else rows.predicted
    return judged | side.expr.is_not_null()


def _usable_rows(table: Table, request: Request) -> Rows:
    """Which rows a metric can use, and the checks of every row, paired or not."""
    if request.reads_labels:
        rows = read_label_rows(table.columns, table.options)
        return Rows(is_usable(request, rows, table.options), rows.weight, for_group(rows.checks))
    columns = table.reading(table.score_role if request.reads_scores else "predicted")
    if request.metric.kind != "ranking":
        return read_rows(request, columns, table.options)
    scored = read_scored(columns, table.options, probability=False)
    return Rows(scored.complete, scored.weight, scored.checks)
