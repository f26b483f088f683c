"""The facts of a metric of a ranking. Its formula is given `Steps`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_metrics._core.arrays import Array
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import AVERAGES
from polars_metrics._core.wording import option
from polars_metrics._families.metric import Metric
from polars_metrics._families.ranking.bounds import Formula
from polars_metrics._families.ranking.influence import Slopes
from polars_metrics._families.ranking.ranking import StepCounts
from polars_metrics._families.ranking.steps import Steps
from polars_metrics._inference.estimate import Method
from polars_metrics._inputs.scores import require_fitting_scores

OF_EACH_CLASS = tuple(average for average in AVERAGES if average != "samples")


@dataclass(frozen=True, eq=False, kw_only=True)
class RankingMetric(Metric):
    binning_error: Callable[[Steps, Formula], pl.Expr] | None = None
    """From the steps of bins and the formula, to a bound on its error. Without it, no bins."""
    influence: Callable[[StepCounts, Array], Slopes] | None = None
    """Its derivatives, for the delta method. Without them, its `interval` is by half-samples."""
    flagged: Callable[..., Array] | None = None
    """For a precision: from the numbers of positive and of negative rows, and its parameters, to
    the fewest rows that it is a share of. Its interval needs that where they are all alike."""
    known_averages: tuple[str, ...] = ("binary",)
    reads_negatives: bool = False
    """Whether it depends on the number of negative rows, wherever they are ranked."""
    reads_places: Literal["never", "always", "up to k"] = "never"
    """Whether it counts places in the ranking. A `k` under 1 is a share, and counts none."""

    @property
    def options(self) -> tuple[str, ...]:
        options = ["positive"]
        if len(self.averages) > 1:
            options += ["average", "labels"]
        if self.reads_places != "always":
            options.append("weight")
        return *options, "unanswered"

    @property
    def averages(self) -> tuple[str, ...]:
        return self.known_averages

    @property
    def _is_of_a_share(self) -> bool:
        return self.reads_places == "up to k" and self.arguments.get("k", 0) < 1

    @property
    def _counts_places(self) -> bool:
        return self.reads_places != "never" and not self._is_of_a_share

    @property
    def method(self) -> Method | None:
        """The top 10 of a larger sample are other rows, so a count of places estimates nothing."""
        if self._counts_places or self.average in ("worst", "best"):
            return None
        # Newcombe's interval is for two classes.
        return "jackknife" if self.interval == "auc" and self.average != "binary" else self.interval

    def require_fitting(self, score: Column, *, weighted: bool) -> None:
        """One score goes with `average="binary"`, and a score for each class with an average."""
        many = self.average != "binary"
        require_fitting_scores(self.name, score, many=many, averages=len(self.averages) > 1)
        if weighted and self._counts_places:
            mend = "Drop it"
            if self.reads_places == "up to k":
                mend += f", or ask for a share of the weight, such as {self.stem}_0.1"
            raise OptionError(
                f"{option('weight')} cannot apply to {self.name}, which counts places in the "
                f"ranking. {mend}."
            )

    def require_binnable(self) -> None:
        if self.binning_error is None:
            raise OptionError(
                f"{self.name} needs the exact order of the highest scores, which bins and tallies "
                f"do not keep. Ask for it on the rows, without {option('bins')}."
            )

    def why_no_wrong_answer(self) -> str | None:
        if self.average != "binary":
            return "a row without scores has no place in the classes' rankings"
        if self.reads_negatives or self._is_of_a_share:
            return "a negative row that is never retrieved would count in the model's favour"
        return None

    @property
    def is_of_search(self) -> bool:
        return self.why_no_wrong_answer() is None

    def error_bound(self, steps: Steps) -> pl.Expr:
        assert self.binning_error is not None
        return self.binning_error(steps, self.apply).fill_nan(None).clip(lower_bound=0)
