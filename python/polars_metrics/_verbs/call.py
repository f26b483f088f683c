"""One call of a verb: its rows under our own names, and the way out to a sorted result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import polars as pl

from polars_metrics._backends.backend import Backend
from polars_metrics._backends.stored import count_stored
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice
from polars_metrics._inputs.observations import Observations
from polars_metrics._tally.measures import Setting
from polars_metrics._tally.tally import Spec, Tally
from polars_metrics._verbs.holdings import refuse_rows, require_held

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame


class _HasSchema(Protocol):
    @property
    def schema(self) -> object: ...


class _HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


Source: TypeAlias = Frame | _HasSchema | _HasColumns
"""Any frame of `_backends.kinds`, named without importing its library."""


@dataclass(frozen=True, eq=False)
class Call:
    backend: Backend
    """It has the keys and inputs alone, renamed so that no user's name can clash with ours."""
    observations: Observations
    key_names: tuple[str, ...]
    extras: dict[str, str] = field(default_factory=dict)
    """Further columns that a verb reads, such as ids or features: our name for each, and theirs."""
    settings: Mapping[str, Setting] = field(default_factory=dict)
    """For a stored tally: the options given that it has applied already, and so must match."""

    @property
    def groups(self) -> Groups:
        return self.observations.groups

    @property
    def options(self) -> Options:
        return self.observations.options

    def count(self, spec: Spec, what: str) -> Tally:
        """The one pass over the rows. `what` is for the error of a stored tally that lacks it."""
        if not self.observations.is_stored:
            return self.backend.count(self.groups, spec)
        require_held(self.observations, spec, what)
        return count_stored(self.backend, self.observations, spec, self.settings)

    def rows(self, what: str) -> pl.LazyFrame:
        if self.observations.is_stored:
            refuse_rows(self.observations, what)
        return self.backend.rows(what)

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
        named = dict(zip(self.key_names, keys, strict=True))
        return self.backend.result(frame.select(**named, **columns))


def refuse_repeats(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise OptionError(
                f"{name!r} is named twice among the keys. "
                + advice("List it once, or alias it.", "List it once.")
            )
