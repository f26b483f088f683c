"""Opens a Spark or DuckDB frame: the engine counts, and the verb goes on from the cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_metrics._backends.kinds import ENGINES, Kind, kind_of
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.wording import option, setting
from polars_metrics._formulas.registry import LABEL_KINDS, metric_named
from polars_metrics._inputs.rows import require_scores_to_cut
from polars_metrics._verbs import stored
from polars_metrics._verbs.table import Table, refuse_repeats

if TYPE_CHECKING:
    from polars_metrics._backends.engines import Relation


def refuse_engine(frame: object, what: str) -> None:
    """For work that counts cannot do."""
    if (kind := kind_of(frame)) in ENGINES:
        raise OptionError(
            f"{what} cannot be pushed down to {ENGINES[kind]}: only counts come back from there, "
            "and it needs each row's own values. Write the rows to Parquet and scan them."
        )


def refuse_unpushable(frame: object, metrics: Iterable[str], *, scored: bool, binned: bool) -> None:
    """Stop before the engine does any work."""
    for name in metrics:
        metric = metric_named(name)
        if metric is not None and metric.kind == "ranking":
            scored = True
        elif metric is not None and metric.kind not in LABEL_KINDS:
            refuse_engine(frame, name)
    if scored and not binned:
        raise OptionError(
            f"an exact ranking of scores cannot be pushed down to {ENGINES[kind_of(frame)]}. "
            f"Pass {option('bins')}, such as {setting('bins', 1024)}."
        )


def _relation(frame: Any, kind: Kind, exprs: Mapping[str, pl.Expr]) -> "Relation":
    if find_spec("narwhals") is None:
        raise ImportError(
            f"counting in {ENGINES[kind]} needs Narwhals. Install polars-metrics with its "
            f"extra [{kind}]."
        )
    from polars_metrics._backends.engines import Relation

    for expr in exprs.values():
        if not expr.meta.undo_aliases().meta.is_column():
            raise OptionError(
                f"{ENGINES[kind]} cannot run the Polars expression {expr}. "
                "Add it as a column there, and pass that column's name."
            )
    return Relation(frame, kind, {ours: e.meta.root_names()[0] for ours, e in exprs.items()})


def merged_tally(frame: Any, kind: Kind, keys: Sequence[pl.Expr], options: Options) -> pl.DataFrame:
    """A tally that an engine holds, with no more rows than these keys need."""
    own = stored.tally_inputs(frame.columns, options)
    others = {f"key_{n}": key for n, key in enumerate(keys)}
    relation = _relation(frame, kind, own | others)
    cells = relation.merge_tally([name for name in stored.AMOUNTS if name in own])
    names = {theirs: ours for ours, theirs in relation.names.items()} | {name: name for name in own}
    return cells.select(pl.col(ours).alias(theirs) for theirs, ours in names.items())


def counted_rows(
    frame: Any,
    kind: Kind,
    keys: Mapping[str, pl.Expr],
    extras: Mapping[str, pl.Expr],
    inputs: dict[str, pl.Expr],
    options: Options,
) -> Table:
    """`keys` and `extras` are by our names for them."""
    relation = _relation(frame, kind, {**keys, **extras, **inputs})
    stored.refuse_tally_as_rows(frame.columns, inputs, relation.names.values())
    theirs = {ours: expr.meta.output_name() for ours, expr in {**keys, **extras}.items()}
    refuse_repeats(list(theirs.values()))
    binned = None if options.bins is None else "score" if "score" in inputs else "predicted"
    if options.threshold is not None and "predicted" not in inputs:
        raise OptionError(
            f"{option('threshold')} applies to predicted. Pass the scores as predicted."
        )
    if options.threshold is not None:
        require_scores_to_cut({role: relation.column(role) for role in inputs})
    cells = relation.count_rows(options, binned=binned)
    columns = {role: replace(relation.column(role), dtype=cells.schema[role]) for role in inputs}
    if options.threshold is not None:
        columns.setdefault("threshold", Column(pl.col("threshold"), pl.Float64(), "the threshold"))
        options = replace(options, threshold=pl.col("threshold"))
    names = stored.AMOUNTS if "weight" in inputs else stored.AMOUNTS[:1]
    return Table(
        cells.lazy(),
        Groups(tuple(keys)),
        tuple(theirs[key] for key in keys),
        columns,
        options,
        kind,
        {extra: theirs[extra] for extra in extras},
        {name: pl.col(name) for name in names},
    )
