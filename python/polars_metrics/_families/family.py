"""What a family of metrics provides. `docs/architecture.md` shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.wording import option
from polars_metrics._families.outcomes import Measured, Named, Outcome, PairedOutcome
from polars_metrics._inference.estimate import Method
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.rows import read_label, read_optional_weight, where_weighted
from polars_metrics._inputs.unanswered import whole_answer
from polars_metrics._tally.measures import Measure
from polars_metrics._tally.tally import Spec, Tally


class Declared(Named, Protocol):
    """What any family knows of its metrics."""

    @property
    def options(self) -> tuple[str, ...]: ...

    @property
    def method(self) -> Method | None: ...


M = TypeVar("M", bound=Declared)


class Family(ABC, Generic[M]):
    """A family is a `CountedFamily` or a `RowFamily`.

    Its `results` have an `Outcome` for each metric, with an estimate for those that are
    `estimated`. If the observations are clustered, the rows or the tally have a column `cluster`,
    and each estimate comes with its `Influence`.

    Its `paired_results` are of rows that have the candidate's observations, and beside them the
    baseline's under the suffix `BASELINE`.
    """

    reads_scores: ClassVar[bool] = False
    """Whether it reads `score=` where a call has one, and not `predicted`."""
    reads_labels: ClassVar[bool] = False
    is_approximate: ClassVar[bool] = False
    counts_presence: ClassVar[bool] = False
    """Whether its own tally tells which rows are missing, through `CountedFamily.presence`."""
    sums_prefix: ClassVar[str | None] = None
    """What the names of its sums begin with in a stored tally, if it has any there."""

    @abstractmethod
    def expression(self, metric: M, columns: Mapping[str, Column], options: Options) -> pl.Expr:
        """The metric as one aggregation, checks included."""

    def for_input(self, observations: Observations) -> "Family[Any]":
        """The family that takes over for this input, as another does for lists of labels."""
        return self

    def has_interval(self, metric: M) -> bool:
        return metric.method is not None

    def options_read(self, metric: M, observations: Observations) -> set[str]:
        """A verb refuses an option that none of its metrics reads."""
        return set(metric.options)

    def inputs(self, observations: Observations) -> dict[str, Column]:
        """The columns by role, with the one that this family judges as `predicted`."""
        return observations.reading(observations.score_role if self.reads_scores else "predicted")

    def estimated(self, metrics: Sequence[M], observations: Observations) -> list[M]:
        return [m for m in metrics if observations.wants_estimates and self.has_interval(m)]

    def needed(self, metric: M, observations: Observations) -> list[pl.Expr]:
        """The inputs without which a row is missing for this metric, apart from its weight."""
        columns = self.inputs(observations)
        if observations.options.counts_unanswered:
            return [columns["truth"].expr]
        return [columns["truth"].expr, whole_answer(columns["predicted"]).expr]

    def true_class(self, observations: Observations) -> tuple[str, Column] | None:
        """The dimension by which missing rows are told apart, if the truth has classes."""
        if "truth" not in observations.columns:
            return None
        weight, _ = read_optional_weight(observations.columns)
        return "truth", where_weighted(read_label(observations.column("truth"))[0], weight)


class CountedFamily(Family[M]):
    """Its metrics follow from a tally. So they stream, merge, and run inside engines."""

    @abstractmethod
    def spec(self, metrics: Sequence[M], observations: Observations) -> Spec: ...

    @abstractmethod
    def results(
        self, tally: Tally, metrics: Sequence[M], observations: Observations
    ) -> Measured[Outcome]:
        """The tally has the dimensions and measures of this family's spec."""

    def presence(self, tally: Tally) -> pl.DataFrame:
        """For a truth with several classes in a row: the keys, `class` and a `Presence`'s amounts.

        Cells with a null class count each row once. The others have only `rows` and `used`.
        """
        raise NotImplementedError

    def check(self, tally: Tally, metrics: Sequence[M], observations: Observations) -> None:
        """Run the checks that `results` makes on the cells, if it makes any."""

    def marks(self, metrics: Sequence[M]) -> dict[str, Measure]:
        """What a stored tally records beside the spec, to know a user's formula again."""
        return {}

    def paired_spec(self, metrics: Sequence[M], observations: Observations) -> Spec:
        """It checks the rows of both models."""
        raise _cannot_pair(metrics[0])

    def paired_results(
        self, tally: Tally, metrics: Sequence[M], observations: Observations
    ) -> Measured[PairedOutcome]:
        raise _cannot_pair(metrics[0])


class RowFamily(Family[M]):
    """Its metrics need each row's own value, as a sort or a median does."""

    def describe(self, metric: M) -> str:
        """What a source without rows says that it cannot do."""
        return metric.name

    @abstractmethod
    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[M], observations: Observations
    ) -> Measured[Outcome]:
        """It reads the rows once."""

    def checks(self, metrics: Sequence[M], observations: Observations) -> Spec:
        """The checks of `results` alone, for rows that may turn out to have no partner."""
        return Spec()

    def paired_results(
        self, rows: pl.LazyFrame, metrics: Sequence[M], observations: Observations
    ) -> Measured[PairedOutcome]:
        """It checks the rows of both models, and reads them once."""
        raise _cannot_pair(metrics[0])


def _cannot_pair(metric: Declared) -> OptionError:
    return OptionError(f"{metric.name} has no interval or test with {option('on')}.")
