"""A verb's way in: any frame, as a `Call` with its keys and inputs under our own names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import polars as pl

from polars_metrics._backends import arrow
from polars_metrics._backends.backend import Backend
from polars_metrics._backends.kinds import ENGINES, Kind, kind_of
from polars_metrics._backends.polars import PolarsBackend, is_in_memory
from polars_metrics._backends.stored import StoredBackend
from polars_metrics._core.checks import collect
from polars_metrics._core.columns import Column, IntoColumn, describe, to_expr
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, option
from polars_metrics._engine.call import Call, Source, refuse_repeats
from polars_metrics._engine.counts_as_rows import may_be_counts
from polars_metrics._engine.holdings import holdings
from polars_metrics._engine.model_columns import MODEL, ModelColumns, Predictions, model_lists
from polars_metrics._engine.thresholds import THRESHOLD, as_columns
from polars_metrics._engine.totals import Totals, flag_of, keys_named
from polars_metrics._engine.windows import Window
from polars_metrics._inputs.aligning import as_in_agg
from polars_metrics._inputs.bins import recorded_bins
from polars_metrics._inputs.observations import CLUSTER, UNIT, Observations
from polars_metrics._tally import stored
from polars_metrics._tally.measures import Setting

By: TypeAlias = IntoColumn | Iterable[IntoColumn] | None


def as_list(names: By, role: str) -> list[pl.Expr]:
    if names is None:
        return []
    several = isinstance(names, Iterable) and not isinstance(names, str | pl.Expr | pl.Series)
    return [to_expr(name, role) for name in (names if several else [names])]  # type: ignore[union-attr]


def open_call(
    frame: Source,
    truth: IntoColumn | None,
    predicted: Predictions | None,
    by: By,
    options: Options,
    score: Predictions | None = None,
    *,
    extras: By = None,
    sides: Sequence[pl.Expr] = (),
    totals: Totals = None,
    cluster: IntoColumn | None = None,
    per: IntoColumn | None = None,
    pooled_inputs: bool = False,
    needs_truth: bool = True,
    or_tally: bool = False,
) -> Call:
    """Without the truth and the predictions, the frame is a stored tally.

    An input that aggregates sees its own group and side, or with `pooled_inputs` all the sides.
    With `or_tally`, the frame's columns tell whether it is a tally, and then no input is read.
    """
    is_stored = predicted is None and score is None
    kind = kind_of(frame)
    if is_stored != (truth is None) and (is_stored or needs_truth or predicted is None):
        raise OptionError(
            advice(
                "name both the truth and the predictions, or neither to read a tally.",
                "name both --truth and --predicted, or neither to read a tally.",
            )
        )
    if cluster is not None and options.interval is None:
        raise OptionError(
            f"{option('cluster')} changes only intervals and tests. Pass {option('interval')} too."
        )
    keys = as_list(by, "by")
    more = as_list(extras, f"each of {option('features')} or {option('on')}")
    others = {
        role: to_expr(c, name)
        for role, name, c in ((CLUSTER, "cluster", cluster), (UNIT, "per", per))
        if c is not None
    }
    inputs = others | ({} if is_stored else options.inputs(truth=truth))
    given = {role: c for role, c in (("predicted", predicted), ("score", score)) if c is not None}
    exprs = [*keys, *sides, *more, *inputs.values()]
    taken = _names_read(exprs)
    exprs += [expr for role, columns in given.items() for expr in as_list(columns, role)]
    used = _names_read(exprs)
    source: Any = frame
    if kind not in ENGINES:
        selects = any(expr.meta.has_multiple_outputs() for expr in exprs)
        wanted = arrow.Wanted(used, None if selects else _is_looked_at, is_stored or or_tally)
        source = _as_polars(frame, kind, wanted).lazy()
    present = list(source.columns if kind in ENGINES else source.collect_schema())
    if or_tally and stored.is_tally(present, is_counted=options.count is not None):
        is_stored, given = True, {}

    def selected(selector: pl.Expr) -> list[str]:
        return [] if kind in ENGINES else source.select(selector).collect_schema().names()

    lists = model_lists(given, selected, taken)
    for role, columns in given.items():
        inputs[role] = to_expr(lists[role][0] if lists else columns, role)
        inputs |= {f"{role} {n}": to_expr(name, role) for n, name in enumerate(lists.get(role, ()))}
    options.require_row_by_row(inputs)
    if is_stored:
        inputs |= {name: pl.col(name) for name in stored.tally_columns(present, used, options)}
        flags = {
            k: flag for k, flag in stored.keys_with_totals(present).items() if flag not in used
        }
        looked_at = [*flags, *flags.values()]
        if stored.THRESHOLD in present and stored.THRESHOLD not in used:
            keys.append(pl.col(stored.THRESHOLD))
    else:
        stored.refuse_tally_as_rows(present, inputs, used)
        looked_at = [name for name in present if may_be_counts(name) and name not in used]
    inputs |= {_aside(name): to_expr(name, "column") for name in looked_at}
    if kind in ENGINES:
        opened = _in_engine(source, kind, [*keys, *sides], more, inputs)
    else:
        window = keys if pooled_inputs else [*keys, *sides]
        opened = _in_polars(source, kind, [*keys, *sides], more, inputs, window)
    backend, key_names, extra_names = opened
    has_thresholds = bool(options.thresholds)
    if options.prices and has_thresholds:
        # What a row costs depends on the threshold, so no count of the rows can serve them all.
        backend = backend.stacked(as_columns(options.thresholds, backend.schema.get("predicted")))
        inputs["threshold"] = pl.col("threshold")
        options = replace(options, threshold=inputs["threshold"])
    if "repeats" in inputs:
        times = inputs.pop("repeats")
        backend = backend.repeated(
            Column(pl.col("repeats"), backend.schema["repeats"], describe(times, "count"))
        )

    schema, names = backend.schema, _numbered("key", key_names)
    roles = {
        r: Column(pl.col(r), schema[r], describe(e, r)) for r, e in inputs.items() if " " not in r
    }
    n_sides = sum(1 if kind in ENGINES else len(selected(side)) for side in sides)
    outer = dict(list(names.items())[: len(names) - n_sides])
    pooled = keys_named(totals, outer)
    names = outer | {flag_of(key): f"{names[key]}_total" for key in pooled} | names
    if has_thresholds:
        names[THRESHOLD] = stored.THRESHOLD
    call = Call(
        backend,
        Observations(Groups(tuple(names)), roles, options),
        names,
        _numbered("extra", extra_names),
        sides=tuple(key for key in _numbered("key", key_names) if key not in outer),
        totals=pooled,
    )
    if is_stored:
        return _as_stored(call, flags)
    integers = (name for name in looked_at if schema[_aside(name)].is_integer())
    call = replace(call, unused_counts=next(integers, None))
    return _with_models(call, lists) if lists else call


def with_window(call: Call, given: Mapping[str, str] | None) -> Call:
    if given is None:
        return call
    by = {key: call.names[key] for key in call.row_groups.without(MODEL).keys}
    window = Window.of(given, by, call.backend.schema)
    if UNIT in call.observations.columns:
        raise OptionError(
            f"{option('window')} cannot be combined with {option('per')}. Drop one of them. To "
            f"allow for units in intervals, pass them as {option('cluster')}."
        )
    if window.key in call.totals:
        raise OptionError(
            f"{option('totals')} has {by[window.key]!r}, the key of {option('window')}. Windows "
            "overlap, so they have no total. Make a second call without that key."
        )
    is_polars = isinstance(call.backend, PolarsBackend)
    if is_polars and window.periods.dtype == pl.Datetime and call.unused_counts is None:
        # Otherwise each distinct time would have cells of its own.
        numbers = window.periods.number_of_time(pl.col(window.key)).alias(window.key)
        call = call.piped(lambda rows: rows.with_columns(numbers))
    observations = replace(call.observations, groups=call.groups.also(stored.N_PERIODS))
    return replace(call, observations=observations, window=window)


def _is_looked_at(name: str) -> bool:
    """Whether a column can tell what the frame is, even if the call does not name it."""
    return stored.may_be_stored(name) or may_be_counts(name)


def _aside(name: str) -> str:
    """Our name for such a column. No role has a space in its name."""
    return f"column {name}"


def _names_read(exprs: Iterable[pl.Expr]) -> list[str]:
    return [name for expr in exprs for name in expr.meta.root_names()]


def _with_models(call: Call, lists: dict[str, list[str]]) -> Call:
    models = ModelColumns.of(call.backend, lists, call.options)
    names, columns = (
        {MODEL: "model"} | call.names,
        call.observations.columns | models.columns(lists),
    )
    observations = Observations(Groups(tuple(names)), columns, call.options)
    return replace(
        call, backend=models.stacked(), observations=observations, names=names, models=models
    )


def _as_polars(frame: Any, kind: Kind, wanted: arrow.Wanted) -> pl.DataFrame | pl.LazyFrame:
    if kind == "dataset":
        return arrow.scan_dataset(frame, wanted)
    if kind == "reader":
        return arrow.scan_reader(frame, wanted)
    if kind == "table":
        return arrow.from_table(frame, wanted)
    return arrow.from_pandas(frame, wanted) if kind == "pandas" else frame


def _numbered(prefix: str, items: Iterable[Any]) -> dict[str, Any]:
    return {f"{prefix}_{place}": item for place, item in enumerate(items)}


def _is_column(expr: pl.Expr) -> bool:
    return expr.meta.undo_aliases().meta.is_column()


def _in_polars(
    frame: pl.LazyFrame,
    kind: Kind,
    by: Sequence[pl.Expr],
    extras: Sequence[pl.Expr],
    inputs: dict[str, pl.Expr],
    window: Sequence[pl.Expr],
) -> tuple[Backend, list[str], list[str]]:
    """The backend, and the user's names for the keys and for the extras."""
    if all(
        expr.meta.is_literal(allow_aliasing=True)
        for role, expr in inputs.items()
        if role not in (CLUSTER, UNIT) and " " not in role
    ):
        raise OptionError("truth and predicted are both literals. Name a column.")
    names = [[n for e in exprs for n in frame.select(e).collect_schema()] for exprs in (by, extras)]
    refuse_repeats(names[0] + names[1])
    # An unprintable prefix keeps the inputs apart from keys of any name.
    private = {role: f"\1{role}" for role in inputs}
    aligned = as_in_agg(frame, inputs, window, keyed=bool(by or extras))
    read = {name: aligned[role] for role, name in private.items()}
    theirs = _numbered("key", names[0]) | _numbered("extra", names[1]) | private
    rows = frame.select(*by, *extras, **read).rename({v: k for k, v in theirs.items()})
    is_plain = all(map(_is_column, [*by, *extras, *inputs.values()]))
    in_memory = kind in ("eager", "pandas", "table")
    if in_memory and not is_plain:
        # Rows in memory may be read more than once, so the user's expressions are evaluated first.
        rows = collect(rows).lazy()
    backend = PolarsBackend(rows, in_memory or (is_plain and is_in_memory(frame)))
    return backend, names[0], names[1]


def _in_engine(
    frame: Any,
    kind: Kind,
    by: Sequence[pl.Expr],
    extras: Sequence[pl.Expr],
    inputs: dict[str, pl.Expr],
) -> tuple[Backend, list[str], list[str]]:
    from polars_metrics._backends.sql.backend import SqlBackend

    exprs = _numbered("key", by) | _numbered("extra", extras) | inputs
    for expr in exprs.values():
        if not _is_column(expr):
            raise OptionError(
                f"{ENGINES[kind]} cannot run the Polars expression {expr}. "
                "Add it as a column there, and pass that column's name."
            )
    names = [[expr.meta.output_name() for expr in each] for each in (by, extras)]
    refuse_repeats(names[0] + names[1])
    theirs = {ours: expr.meta.root_names()[0] for ours, expr in exprs.items()}
    return SqlBackend.open(frame, kind, theirs), names[0], names[1]


def _as_stored(call: Call, flags: Mapping[str, str]) -> Call:
    """What a stored tally has recorded is applied already, so such an option only has to match."""
    options, columns = call.options, stored.without_false_sums(call.observations.columns)
    given = {
        "positive": Setting(None if options.positive is None else str(options.positive)),
        "bins": Setting(None if options.bins is None else recorded_bins(options.bins)),
    }
    applied: dict[str, Any] = {name: None for name in given if name in columns}
    if "scores_count" in columns:
        columns = {"score": call.observations.column("score")} | columns
    observations = Observations(call.groups, columns, replace(options, **applied), is_stored=True)
    totals = {
        flag: (pl.col(_aside(flag)), pl.col(_aside(key)))
        for key, flag in flags.items()
        if call.backend.schema[_aside(flag)] in (pl.Boolean, pl.String)
    }
    backend = StoredBackend(
        call.backend, observations, given, totals, lambda: holdings(observations)
    )
    return replace(call, backend=backend, observations=observations)
