"""A verb's way in and out: the frame under internal names, and the sorted result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import polars as pl

from polars_metrics._errors import OptionError
from polars_metrics._inputs.checks import Check, collect
from polars_metrics._inputs.columns import Column, IntoColumn, describe, to_expr
from polars_metrics._inputs.options import Options
from polars_metrics._verbs import stored
from polars_metrics._verbs.groups import Groups

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
By: TypeAlias = IntoColumn | Iterable[IntoColumn] | None


@dataclass(frozen=True, eq=False)
class Table:
    rows: pl.LazyFrame
    """The keys and inputs alone, renamed so that no user's name can clash with ours."""
    groups: Groups
    key_names: tuple[str, ...]
    columns: dict[str, Column]
    options: Options
    eager: bool
    extras: dict[str, str] = field(default_factory=dict)
    """Further columns that a verb reads, such as ids or features: our name for each, and theirs."""
    amounts: dict[str, pl.Expr] = field(default_factory=dict)
    """For a tally: how many rows, and how much weight, each of its rows stands for."""
    checks: Sequence[Check] = ()
    """Checks of a tally's rows, for the first aggregation to run."""

    @property
    def is_tally(self) -> bool:
        return bool(self.amounts)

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
        return collect(frame).lazy() if self.eager else frame.cache()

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
                    f"Rename it, as in by=pl.col({name!r}).alias({name + '_key'!r})."
                )
        keys = [pl.col(key) for key in self.groups.keys]
        if keys or order:
            frame = frame.sort(*keys, *order)
        if explode is not None:
            frame = frame.explode(explode, empty_as_null=False, keep_nulls=False).unnest(explode)
        result = frame.select(**dict(zip(self.key_names, keys, strict=True)), **columns)
        return collect(result) if self.eager else result


def as_list(names: By, role: str) -> list[pl.Expr]:
    if names is None:
        return []
    several = isinstance(names, Iterable) and not isinstance(names, str | pl.Expr | pl.Series)
    return [to_expr(name, role) for name in (names if several else [names])]  # type: ignore[union-attr]


def open_table(
    frame: Frame,
    truth: IntoColumn | None,
    predicted: IntoColumn | None,
    by: By,
    options: Options,
    score: IntoColumn | None = None,
    extras: By = None,
) -> Table:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise OptionError(f"frame must be a DataFrame or LazyFrame, not {type(frame).__name__}.")
    if (truth is None) != (predicted is None and score is None):
        raise OptionError("name both the truth and the predictions, or neither to read a tally.")
    lazy, keys, more = frame.lazy(), as_list(by, "by"), as_list(extras, "each of features= or on=")
    schema = lazy.collect_schema()
    if truth is None:
        inputs = stored.tally_inputs(schema, options)
    else:
        inputs = options.inputs(truth=truth, predicted=predicted, score=score)
        used = [
            name for expr in (*keys, *more, *inputs.values()) for name in expr.meta.root_names()
        ]
        stored.refuse_tally_as_rows(schema, inputs, used)
    table = _renamed(lazy, keys, more, inputs, options, eager=isinstance(frame, pl.DataFrame))
    return table if truth is not None else _as_tally(table)


def _renamed(
    frame: pl.LazyFrame,
    by: list[pl.Expr],
    extras: list[pl.Expr],
    inputs: dict[str, pl.Expr],
    options: Options,
    *,
    eager: bool,
) -> Table:
    if all(expr.meta.is_literal(allow_aliasing=True) for expr in inputs.values()):
        raise OptionError("truth and predicted are both literals. Name a column.")
    names = [[n for e in exprs for n in frame.select(e).collect_schema()] for exprs in (by, extras)]
    for name in (every := names[0] + names[1]):
        if every.count(name) > 1:
            raise OptionError(f"{name!r} is named twice among the keys. List it once, or alias it.")
    keys = {name: f"key_{place}" for place, name in enumerate(names[0])}
    more = {name: f"extra_{place}" for place, name in enumerate(names[1])}
    # An unprintable prefix keeps the inputs apart from keys of any name.
    private = {f"\1{role}": role for role in inputs}
    read = {name: _in_group(inputs[role], by) for name, role in private.items()}
    rows = frame.select(*by, *extras, **read).rename(keys | more | private)
    schema = rows.collect_schema()
    columns = {
        role: Column(pl.col(role), schema[role], describe(e, role)) for role, e in inputs.items()
    }
    theirs = {ours: name for name, ours in more.items()}
    return Table(rows, Groups(tuple(keys.values())), tuple(keys), columns, options, eager, theirs)


def _in_group(expr: pl.Expr, by: list[pl.Expr]) -> pl.Expr:
    """An input such as a median sees its own group alone, as it would inside `agg`."""
    try:
        spans_rows = bool(expr.meta.root_names()) and not expr.meta.is_row_separable()
    except pl.exceptions.ColumnNotFoundError:  # It needs dtypes to tell, as our own metrics do.
        spans_rows = True
    return expr.over(by) if by and spans_rows else expr


def _as_tally(table: Table) -> Table:
    amounts, checks = stored.tally_amounts(table.columns)
    # A cell with a count of zero stands for no row, so it makes no class "seen".
    rows = table.rows.filter(pl.col("count").ne_missing(0))
    settings = [name for name in stored.SETTINGS if name in table.columns]
    recorded = [
        check
        for name in settings
        for check in stored.setting_checks(name, table.columns[name], getattr(table.options, name))
    ]
    return replace(
        table,
        rows=Groups(()).check(rows, recorded),
        options=replace(table.options, **dict.fromkeys(settings)),
        amounts=amounts,
        checks=checks,
    )
