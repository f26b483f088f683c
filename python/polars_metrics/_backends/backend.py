"""A call's rows, wherever they are. Counting is written once, over the few steps of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from polars_metrics._backends.repeats import repeated_spec, within_limit
from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DataError
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._inputs.numbers import read_repeats
from polars_metrics._tally.measures import Aggregate, Extreme
from polars_metrics._tally.tally import Spec, Tally, as_counted


@dataclass(frozen=True, eq=False, kw_only=True)
class Backend(ABC):
    """Its columns have our own names. Every expression that it is given works row by row."""

    repeats: Column | None = None
    """How many rows each row stands for. Only `aggregate` sees each row once regardless."""

    @property
    @abstractmethod
    def schema(self) -> pl.Schema: ...

    @abstractmethod
    def aggregate(self, by: Fields, aggregates: Mapping[str, Aggregate]) -> pl.DataFrame:
        """The one pass: a row for each value of `by`, or a single row if `by` is empty."""

    @abstractmethod
    def rows(self, what: str) -> pl.LazyFrame:
        """The rows themselves, or an error that says why `what` cannot have them."""

    def rereadable(self) -> Self:
        """For work that reads the rows more than once."""
        return self

    def piped(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Self:
        """For the rows of a LazyFrame: the same backend, after a step that keeps their columns."""
        raise NotImplementedError

    def require(self, spec: Spec, what: str) -> None:  # noqa: B027
        """Refuse a spec that it cannot count. `what` is what the spec is for."""

    def repeated(self, times: Column) -> Self:
        """Each row as many times as this column says. A row that counts 0 times is not there."""
        read_repeats(times)  # It refuses a wrong dtype.
        return replace(self.where((times.expr != 0).fill_null(True)), repeats=times)

    @abstractmethod
    def where(self, condition: pl.Expr) -> Self: ...

    @abstractmethod
    def stacked(self, variants: Sequence[Fields]) -> Self:
        """Each row once for each variant, with that variant's columns added or replaced."""

    @abstractmethod
    def paired(
        self, groups: Groups, ids: Sequence[str], is_baseline: pl.Expr, if_repeated: str
    ) -> Self:
        """Each candidate's row, and beside it the baseline's row of the same group and id.

        The last key is the model. A null key matches a null key, but a null id matches nothing.
        The baseline's columns, which need not include the model, get the suffix `BASELINE`.
        An id that is repeated within a group and model is an error, raised before any join.
        """

    def count(self, groups: Groups, spec: Spec) -> Tally:
        if self.repeats is not None:
            once = replace(self, repeats=None).count(groups, repeated_spec(spec, self.repeats))
            frame = within_limit(once.frame, self.repeats)
            return replace(once, frame=frame, measures=spec.measures)
        dimensions, aggregates = dict(spec.dimensions), dict[str, Aggregate]()
        columns: Fields = {}
        for name, measure in spec.measures.items():
            finer = measure.finer_cells(name)
            dimensions |= {part: Column(expr, pl.Int32(), part) for part, expr in finer.items()}
            aggregates |= measure.aggregates(name)
            columns |= measure.from_aggregates(name)
        if spec.row_checks:
            aggregates["fault"] = Aggregate("min", (first_fault(spec.row_checks),))
        by = {key: pl.col(key) for key in groups.keys} | {n: c.expr for n, c in dimensions.items()}
        frame = without_faults(self.aggregate(by, aggregates), spec.row_checks)
        frame = frame.with_columns(**columns)
        groups.check(frame, spec.group_checks)
        tally = Tally(frame, groups, as_counted(dimensions), spec.measures)
        return tally.keeping(*spec.dimensions)

    def _refuse_repeated_ids(self, message: str) -> None:
        """A row that stands for several has its id several times."""
        if self.repeats is not None:
            most = Extreme("max", read_repeats(self.repeats)[0])
            if (self.count(Groups(()), Spec(measures={"most": most})).frame["most"] > 1).any():
                raise DataError(message)


def first_fault(checks: Sequence[RowCheck]) -> pl.Expr:
    """The place of the first check that a row fails, so that one aggregate runs every check."""
    return pl.coalesce(pl.when(c.bad).then(pl.lit(n, pl.Int8)) for n, c in enumerate(checks))


def without_faults(cells: pl.DataFrame, checks: Sequence[RowCheck]) -> pl.DataFrame:
    """Raise the error that a cell's `fault` stands for."""
    if not checks:
        return cells
    if isinstance(first := cells["fault"].min(), int):
        raise DataError(checks[first].message)
    return cells.drop("fault")
