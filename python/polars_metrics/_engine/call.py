"""One call of a verb: its rows under our own names, and the way out to a sorted result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Protocol, TypeAlias

import polars as pl

from polars_metrics._backends.backend import Backend
from polars_metrics._core.checks import RowCheck, assertion
from polars_metrics._core.columns import is_number, is_text
from polars_metrics._core.errors import DtypeError, OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, as_given, option
from polars_metrics._engine.counts_as_rows import refuse_counts
from polars_metrics._engine.model_columns import MODEL, ModelColumns
from polars_metrics._engine.result import Result
from polars_metrics._engine.thresholds import THRESHOLD, at_each_threshold
from polars_metrics._engine.totals import at_every_level, flag_of
from polars_metrics._engine.windows import Window
from polars_metrics._families.metric import Metric
from polars_metrics._inputs.observations import Observations
from polars_metrics._tally.stored import N_PERIODS
from polars_metrics._tally.tally import Spec, Tally

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame


class _HasSchema(Protocol):
    @property
    def schema(self) -> object: ...


class _HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


class _HasStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: None = None, /) -> object: ...


Source: TypeAlias = Frame | _HasSchema | _HasColumns | _HasStream
"""Any frame of `_backends.kinds`, named without importing its library."""


@dataclass(frozen=True, eq=False)
class Call:
    backend: Backend
    """It has the keys and inputs alone, renamed so that no user's name can clash with ours."""
    observations: Observations
    names: dict[str, str]
    """The user's name for each key, in the order of the result's columns."""
    extras: dict[str, str] = field(default_factory=dict)
    """Further columns that a verb reads, such as ids or features: our name for each, and theirs."""
    sides: tuple[str, ...] = ()
    """The keys whose values the verb sets against each other, such as the model."""
    totals: tuple[str, ...] = ()
    """The keys that totals leave out. Each has a flag among the keys, which the rows lack."""
    models: ModelColumns | None = None
    window: Window | None = None
    unused_counts: str | None = None
    """The user's name for a column that the call does not use, and that may hold counts."""
    is_rehearsal: bool = False
    """Whether it runs on no rows, to learn the result's schema. No value can be demanded then."""

    @property
    def groups(self) -> Groups:
        return self.observations.groups

    @property
    def options(self) -> Options:
        return self.observations.options

    @property
    def row_groups(self) -> Groups:
        """The keys that the backend's rows have."""
        groups = self.groups.without(N_PERIODS, *map(flag_of, self.totals))
        return groups.without(THRESHOLD) if self.options.thresholds else groups

    def rehearsal(self) -> "Call":
        def without_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
            return pl.LazyFrame(schema=rows.collect_schema())

        return replace(self.piped(without_rows), is_rehearsal=True)

    def piped(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Call":
        models = self.models and replace(self.models, wide=self.models.wide.piped(step))
        return replace(self, backend=self.backend.piped(step), models=models)

    @property
    def filterable_keys(self) -> set[str]:
        """The user's names of the keys that the rows have as the result shows them."""
        if self.window is not None:  # Any group's rows may hold the first or the last period.
            return set()
        own = self.row_groups.without(MODEL, *self.totals).keys
        return {name for key, name in self.names.items() if key in own}

    def where(self, condition: pl.Expr) -> "Call":
        """The call on the rows of a LazyFrame that meet a condition on its `filterable_keys`."""
        named = set(condition.meta.root_names())

        def filtered(rows: pl.LazyFrame) -> pl.LazyFrame:
            # Polars moves a filter through a renaming, and on into the scan.
            theirs = {ours: f"\1{ours}" for ours in rows.collect_schema()}
            theirs |= {key: name for key, name in self.names.items() if name in named}
            return rows.rename(theirs).filter(condition).rename({b: a for a, b in theirs.items()})

        return self.piped(filtered)

    def count(self, spec: Spec, what: str) -> Tally:
        """The one pass over the rows. `what` is for the error of a stored tally that lacks it."""
        self.backend.require(spec, what)
        tally = self.backend.count(self.row_groups, spec | Spec(row_checks=self._model_checks))
        if self.unused_counts is not None:
            refuse_counts(tally, self.unused_counts)
        if self.options.thresholds:
            tally = at_each_threshold(tally, self.options.thresholds)
        groups = self.groups.without(N_PERIODS)
        if self.totals:
            levels = at_every_level(tally.frame, self.totals)
            tally = replace(tally, frame=levels).regroup(groups, tally.dimensions)
        tally = replace(tally, groups=groups)
        return tally if self.window is None else self.window.over(tally)

    def rows(self, what: str) -> pl.LazyFrame:
        if self.window is not None:
            raise OptionError(
                f"{what} needs each row's own value, but {option('window')} merges counts and "
                f"sums. Leave it out. In evaluate, {option('bins')} makes counts of ranked scores."
            )
        has_totals = bool(self.totals)
        rows = (self.backend.rereadable() if has_totals else self.backend).rows(what)
        rows = rows.filter(assertion(self._model_checks)) if self._model_checks else rows
        return at_every_level(rows, self.totals) if has_totals else rows

    @property
    def _model_checks(self) -> list[RowCheck]:
        return [] if self.models is None else self.models.checks

    def is_value(self, key: str, option_name: str, value: object) -> pl.Expr:
        """Whether a key has the value that an option gives."""
        if key == MODEL and self.models is not None:
            return self.models.name_of(pl.col(key)) == pl.lit(str(value))
        dtype = self.backend.schema[key]
        if value is None:
            return pl.col(key).is_null()
        is_other_kind = is_number(dtype) and not isinstance(value, Real)
        if is_other_kind or (is_text(dtype) != isinstance(value, str) and dtype != pl.Null):
            raise DtypeError(
                f"column {self.names[key]!r} is {dtype}, so {as_given(option_name, value)} "
                "cannot be one of its values. Write it as the column does."
            )
        return pl.col(key).eq_missing(pl.lit(value))

    def result(
        self, kind: str, table: pl.DataFrame, *own_keys: str, metrics: Sequence[Metric] = ()
    ) -> Result:
        """`own_keys` are the verb's own columns that name a row, beside the call's keys."""
        return Result(table, kind, (*self.names.values(), *own_keys), tuple(metrics))

    def table(
        self,
        groups: pl.DataFrame,
        columns: Mapping[str, pl.Series],
        order: Sequence[pl.Series] = (),
    ) -> pl.DataFrame:
        """`finish`, for columns that are computed already. `groups` has each row's keys."""
        ours = [column.alias(f"column {n}") for n, column in enumerate([*columns.values(), *order])]
        frame = pl.DataFrame([*self.groups.keys_of(groups), *ours])
        exprs = [pl.col(column.name) for column in ours]
        return self.finish(frame, dict(zip(columns, exprs, strict=False)), exprs[len(columns) :])

    def finish(
        self,
        frame: pl.DataFrame,
        columns: Mapping[str, pl.Expr],
        order: Sequence[pl.Expr] = (),
        explode: str | None = None,
    ) -> pl.DataFrame:
        """The result: keys first and under their own names, sorted by them and then by `order`.

        `explode` names a list of structs to unnest after the sort, which spares sorting its rows.
        """
        names = list(self.names.values())
        if self.window is not None:
            columns = {**columns, N_PERIODS: pl.col(N_PERIODS)}
        for name in names:
            if name in columns or names.count(name) > 1:
                raise OptionError(
                    f"the key {name!r} collides with an output column of that name. "
                    + advice(
                        f"Rename it, as in by=pl.col({name!r}).alias({name + '_key'!r}).",
                        "Copy it with --column NAME=SQL, and group by the new name.",
                    )
                )
        keys = {name: pl.col(key) for key, name in self.names.items()}
        if self.models is not None:
            keys[self.names[MODEL]] = self.models.name_of(pl.col(MODEL))
        flags = [flag_of(key) for key in self.totals]
        # A total comes after the values of the key that it leaves out.
        ranks = [k for key in self.names if key not in flags for k in (flag_of(key), key)]
        if self.names or order:
            frame = frame.sort(*(key for key in ranks if key in self.names), *order)
        if explode is not None:
            frame = frame.explode(explode, empty_as_null=False, keep_nulls=False).unnest(explode)
        return frame.select(**keys, **columns)


def refuse_repeats(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise OptionError(
                f"{name!r} is named twice among the keys. "
                + advice("List it once, or alias it.", "List it once.")
            )
