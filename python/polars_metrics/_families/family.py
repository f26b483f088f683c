"""What a family of metrics provides. `docs/architecture.md` shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields
from polars_metrics._core.wording import option
from polars_metrics._families.metric import Metric
from polars_metrics._inputs.observations import Observations
from polars_metrics._tally.tally import Spec, Tally

M = TypeVar("M", bound=Metric)
_NONE = pl.lit(None, pl.Float64)


class Outcome(NamedTuple):
    """One metric in each group."""

    shown: pl.Expr
    """The value, or what `zero_division=` puts in place of an undefined one."""
    used: pl.Expr
    """The number of rows that it rests on."""
    binning_error: pl.Expr = _NONE
    """A bound on the distance to the exact value, where scores were binned."""

    def stored(self, name: str) -> Fields:
        """As columns for the metric `name`, which `read` finds."""
        return {f"{name} {part}": expr for part, expr in self._asdict().items()}

    @classmethod
    def read(cls, name: str, suffix: str = "") -> "Outcome":
        return cls(*(pl.col(f"{name} {part}{suffix}") for part in cls._fields))


class PairedOutcome(NamedTuple):
    """One metric of two models, on the examples that both have scored."""

    baseline: pl.Expr
    candidate: pl.Expr
    pairs: pl.Expr
    differing: pl.Expr
    """The pairs on which the difference rests."""
    baseline_rows: pl.Expr
    candidate_rows: pl.Expr
    """The pairs in which that model's own row is usable."""
    exact_p: pl.Expr = _NONE
    """The p-value, where the metric has a test of its own."""

    def stored(self, name: str) -> Fields:
        return {f"{name} paired {part}": expr for part, expr in self._asdict().items()}

    @classmethod
    def read(cls, name: str) -> "PairedOutcome":
        return cls(*(pl.col(f"{name} paired {part}") for part in cls._fields))


class Family(ABC, Generic[M]):
    """A family is a `CountedFamily` or a `RowFamily`.

    Its results have a row for each group: the keys, `n` and `n_missing` of the family's input,
    and each metric's `Outcome`. Where the observations want estimates, each metric that has an
    interval also has its `Estimate`.

    Its paired results have the keys, `joined` (the pairs, usable or not), and for each metric a
    `PairedOutcome` and the `Estimate` of the difference. They are of the candidate's observations,
    beside which the baseline's have the suffix `BASELINE`.

    Its cluster sums have a row for each group and cluster: the keys, `cluster`, the usable rows
    `n`, and each metric's `ClusterSums`. The tally for them has `cluster` as its last key.
    """

    reads_scores: ClassVar[bool] = False
    """Whether it reads `score=` where a call has one, and not `predicted`."""
    is_approximate: ClassVar[bool] = False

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


class CountedFamily(Family[M]):
    """Its metrics follow from a tally. So they stream, merge, and run inside engines."""

    @abstractmethod
    def spec(self, metrics: Sequence[M], observations: Observations) -> Spec: ...

    @abstractmethod
    def results(
        self, tally: Tally, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        """The tally has the dimensions and measures of this family's spec."""

    def cluster_sums(
        self, tally: Tally, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        raise _lacks(metrics[0], "cluster")

    def paired_spec(self, metrics: Sequence[M], observations: Observations) -> Spec:
        """It checks the rows of both models."""
        raise _lacks(metrics[0], "on")

    def paired_results(
        self, tally: Tally, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        raise _lacks(metrics[0], "on")

    def paired_cluster_sums(
        self, tally: Tally, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        raise _lacks(metrics[0], "cluster")


class RowFamily(Family[M]):
    """Its metrics need each row's own value, as a sort or a median does."""

    def describe(self, metric: M) -> str:
        """What a source without rows says that it cannot do."""
        return metric.name

    @abstractmethod
    def results(
        self, rows: pl.LazyFrame, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame: ...

    def cluster_sums(
        self, rows: pl.LazyFrame, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        raise _lacks(metrics[0], "cluster")

    def paired_results(
        self, rows: pl.LazyFrame, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        """It checks the rows of both models."""
        raise _lacks(metrics[0], "on")

    def paired_cluster_sums(
        self, rows: pl.LazyFrame, metrics: Sequence[M], observations: Observations
    ) -> pl.DataFrame:
        raise _lacks(metrics[0], "cluster")


def _lacks(metric: Metric, name: str) -> OptionError:
    return OptionError(f"{metric.name} has no interval or test with {option(name)}.")
