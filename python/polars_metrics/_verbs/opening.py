"""A verb's way in: any frame, as a `Table` of its keys and inputs under our own names."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import polars as pl

from polars_metrics._backends import arrow
from polars_metrics._backends.kinds import ENGINES, REPEATS, Kind, kind_of
from polars_metrics._core.checks import assertion, collect
from polars_metrics._core.columns import Column, IntoColumn, describe, to_expr
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option
from polars_metrics._inputs.aligning import as_in_agg
from polars_metrics._verbs import pushdown, stored
from polars_metrics._verbs.table import Source, Table, refuse_repeats

By: TypeAlias = IntoColumn | Iterable[IntoColumn] | None


def as_list(names: By, role: str) -> list[pl.Expr]:
    if names is None:
        return []
    several = isinstance(names, Iterable) and not isinstance(names, str | pl.Expr | pl.Series)
    return [to_expr(name, role) for name in (names if several else [names])]  # type: ignore[union-attr]


def open_table(
    frame: Source,
    truth: IntoColumn | None,
    predicted: IntoColumn | None,
    by: By,
    options: Options,
    score: IntoColumn | None = None,
    extras: By = None,
    metrics: Sequence[str] | None = None,
) -> Table:
    """`metrics` names what the verb will compute, for an engine to refuse before it counts."""
    kind = kind_of(frame)
    if (truth is None) != (predicted is None and score is None):
        raise OptionError(
            advice(
                "name both the truth and the predictions, or neither to read a tally.",
                "name both --truth and --predicted, or neither to read a tally.",
            )
        )
    keys, more = (
        as_list(by, "by"),
        as_list(extras, f"each of {option('features')} or {option('on')}"),
    )
    inputs = {} if truth is None else options.inputs(truth=truth, predicted=predicted, score=score)
    exprs = [*keys, *more, *inputs.values()]
    used = [name for expr in exprs for name in expr.meta.root_names()]
    if kind in ENGINES:
        if truth is not None:
            binned = options.bins is not None
            pushdown.refuse_unpushable(
                frame, metrics or (), scored="score" in inputs, binned=binned
            )
            ours = _numbered("key", keys), _numbered("extra", more)
            return pushdown.counted_rows(frame, kind, *ours, inputs, options)
        frame, kind = pushdown.merged_tally(frame, kind, exprs, options), "eager"
    selects = any(expr.meta.has_multiple_outputs() for expr in exprs)
    wanted = arrow.Wanted(used, None if selects else stored.COLUMNS)
    lazy = _as_polars(frame, kind, wanted, is_tally=truth is None).lazy()
    if truth is None:
        inputs = stored.tally_inputs(lazy.collect_schema(), options)
    else:
        stored.refuse_tally_as_rows(lazy.collect_schema(), inputs, used)
    table = _renamed(lazy, kind, keys, more, inputs, options)
    if table.in_memory and not all(expr.meta.undo_aliases().meta.is_column() for expr in exprs):
        table = replace(table, rows=collect(table.rows).lazy())  # Counting may look twice.
    return table if truth is not None else _as_tally(table)


def _as_polars(
    frame: Any, kind: Kind, wanted: arrow.Wanted, *, is_tally: bool
) -> pl.DataFrame | pl.LazyFrame:
    if kind == "dataset":
        return arrow.scan_dataset(frame, wanted, stored.COLUMNS if is_tally else ())
    if kind == "reader":
        return arrow.scan_reader(frame, wanted)
    if kind == "table":
        return arrow.from_table(frame, wanted)
    return arrow.from_pandas(frame, wanted) if kind == "pandas" else frame


def _numbered(prefix: str, items: Iterable[Any]) -> dict[str, Any]:
    return {f"{prefix}_{place}": item for place, item in enumerate(items)}


def _renamed(
    frame: pl.LazyFrame,
    kind: Kind,
    by: list[pl.Expr],
    extras: list[pl.Expr],
    inputs: dict[str, pl.Expr],
    options: Options,
) -> Table:
    if all(expr.meta.is_literal(allow_aliasing=True) for expr in inputs.values()):
        raise OptionError("truth and predicted are both literals. Name a column.")
    names = [[n for e in exprs for n in frame.select(e).collect_schema()] for exprs in (by, extras)]
    refuse_repeats(names[0] + names[1])
    keys, more = _numbered("key", names[0]), _numbered("extra", names[1])
    # An unprintable prefix keeps the inputs apart from keys of any name.
    private = {role: f"\1{role}" for role in inputs}
    aligned = as_in_agg(frame, inputs, by, keyed=bool(by or extras))
    read = {name: aligned[role] for role, name in private.items()}
    ours = {theirs: name for name, theirs in (keys | more | private).items()}
    amounts = {"count": pl.col(REPEATS)} if REPEATS in frame.collect_schema() else {}
    rows = frame.select(*by, *extras, *amounts.values(), **read).rename(ours)
    schema = rows.collect_schema()
    columns = {
        role: Column(pl.col(role), schema[role], describe(e, role)) for role, e in inputs.items()
    }
    return Table(rows, Groups(tuple(keys)), tuple(names[0]), columns, options, kind, more, amounts)


def _as_tally(table: Table) -> Table:
    amounts, checks = stored.tally_amounts(table.columns)
    # A cell with a count of zero stands for no row, so it makes no class "seen".
    rows = table.rows.filter(pl.col("count").ne_missing(0))
    rows = rows.filter(assertion([stored.total_check(amounts["count"])]))
    settings = [name for name in stored.SETTINGS if name in table.columns]
    recorded = [
        check
        for name in settings
        for check in stored.setting_checks(name, table.columns[name], getattr(table.options, name))
    ]
    applied: dict[str, Any] = dict.fromkeys(settings)
    return replace(
        table,
        rows=Groups(()).check(rows, recorded),
        options=replace(table.options, **applied),
        amounts=amounts,
        checks=checks,
    )
