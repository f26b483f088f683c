"""A call's rows, wherever they are. Counting is written once, over the few steps of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

import polars as pl

from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DataError
from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._tally.measures import Aggregate
from polars_metrics._tally.tally import Spec, Tally, as_counted


class Backend(ABC):
    """Its columns have our own names. Every expression that it is given works row by row."""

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

    @abstractmethod
    def repeated(self, times: Column) -> Self:
        """Each row as many times as this column says."""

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
        The baseline's columns get the suffix `BASELINE`.
        An id that is repeated within a group and model is an error, raised before any join.
        """

    def count(self, groups: Groups, spec: Spec) -> Tally:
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
