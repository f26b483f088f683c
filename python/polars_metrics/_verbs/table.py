"""A verb's table: its rows under internal names, and the way out to a sorted result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeAlias

import polars as pl

from polars_metrics._backends import hot_table
from polars_metrics._backends.arrow import spooled
from polars_metrics._backends.kinds import Kind
from polars_metrics._core.checks import Check, collect
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame


class _HasSchema(Protocol):
    @property
    def schema(self) -> object: ...


class _HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


Source: TypeAlias = Frame | _HasSchema | _HasColumns
"""Any frame of `_sources.kinds`, named without importing its library."""


@dataclass(frozen=True, eq=False)
class Table:
    rows: pl.LazyFrame
    """The keys and inputs alone, renamed so that no user's name can clash with ours."""
    groups: Groups
    key_names: tuple[str, ...]
    columns: dict[str, Column]
    options: Options
    kind: Kind
    extras: dict[str, str] = field(default_factory=dict)
    """Further columns that a verb reads, such as ids or features: our name for each, and theirs."""
    amounts: dict[str, pl.Expr] = field(default_factory=dict)
    """For counted rows: how many rows, and how much weight, each of them stands for."""
    checks: Sequence[Check] = ()
    """Checks of a tally's rows, for the first aggregation to run."""

    @property
    def eager(self) -> bool:
        return self.kind != "lazy"

    @property
    def in_memory(self) -> bool:
        return self.kind not in ("lazy", "dataset", "reader")

    @property
    def is_counted(self) -> bool:
        """A tally, or an engine's cells. Neither has each row's own score or amount."""
        return bool(self.amounts)

    @property
    def is_tally(self) -> bool:
        return "count" in self.columns

    def passes(self, number: int) -> list["Table"]:
        """The table for each of several aggregations of its rows."""
        if number == 1 or self.in_memory:
            return [self] * number
        table = (
            replace(self, rows=spooled(self.rows), kind="dataset")
            if self.kind == "reader"
            else self
        )
        # Polars runs one group-by at a time, and would keep every row of a shared scan for the
        # next. It does not share a scan that is filtered in different ways, and these keep all.
        flag = pl.col("truth").is_null().cast(pl.Int8)
        return [replace(table, rows=table.rows.filter(flag < 2 + n)) for n in range(number)]

    def reading(self, role: str) -> dict[str, Column]:
        """The columns, with this one as the predictions."""
        return self.columns | {"predicted": self.columns[role]}

    @property
    def score_role(self) -> str:
        return "score" if "score" in self.columns else "predicted"

    @property
    def main_role(self) -> str:
        """The predictions that `n` and `n_missing` count."""
        return "predicted" if "predicted" in self.columns else "score"

    def shared(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Mark a step that several later ones read, so that it runs once."""
        return self._collect(frame).lazy() if self.eager else frame.cache()

    def _collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        if self.in_memory:
            return collect(query)
        with hot_table.raised():
            return collect(query)

    def finish(
        self,
        frame: pl.LazyFrame,
        columns: Mapping[str, pl.Expr],
        order: Sequence[pl.Expr] = (),
        explode: str | None = None,
    ) -> Frame:
        """The result: keys first and under their own names, sorted by them and then by `order`.

        `explode` names a list of structs to unnest after the sort, which spares sorting its rows.
        """
        for name in self.key_names:
            if name in columns:
                raise OptionError(
                    f"the key {name!r} collides with an output column of that name. "
                    + advice(
                        f"Rename it, as in by=pl.col({name!r}).alias({name + '_key'!r}).",
                        "Copy it with --column NAME=SQL, and group by the new name.",
                    )
                )
        keys = [pl.col(key) for key in self.groups.keys]
        if keys or order:
            frame = frame.sort(*keys, *order)
        if explode is not None:
            frame = frame.explode(explode, empty_as_null=False, keep_nulls=False).unnest(explode)
        result = frame.select(**dict(zip(self.key_names, keys, strict=True)), **columns)
        if self.eager:
            return self._collect(result)
        hot_table.keep_raised()
        return result


def refuse_repeats(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise OptionError(
                f"{name!r} is named twice among the keys. "
                + advice("List it once, or alias it.", "List it once.")
            )
