"""What a verb's rows hold, and how to read them. The rows themselves are in a backend."""

from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options

BASELINE = " baseline"
"""What follows the names of the baseline's columns in a row of pairs."""
CLUSTER, UNIT = "cluster", "unit"
"""The roles of `cluster=` and `per=`."""


def always_true(beside: Column) -> Column:
    """The truth of a call that has none. A prediction then says whether its row is right."""
    return Column(beside.expr.is_null() | True, pl.Boolean(), "the truth", decided=True)


def paired_truth(baseline: Column, candidate: Column) -> Column:
    """A pair's truth, which is missing if either row lacks it."""
    return replace(candidate, expr=pl.when(baseline.expr.is_not_null()).then(candidate.expr))


@dataclass(frozen=True, eq=False)
class Observations:
    groups: Groups
    columns: dict[str, Column]
    """By role: truth, predicted, score, weight and threshold, as far as the call has them."""
    options: Options
    is_stored: bool = False
    """Whether the frame is a stored tally. Its columns then have the format's names as roles."""
    compared_within: Groups | None = None
    """In a comparison, the keys that the two sides share. An average then covers the classes that
    have true rows on both sides."""

    def column(self, role: str) -> Column:
        """A stored tally may lack any role. Counting it then says what it holds instead."""
        if role == "truth" and not ("truth" in self.columns or self.is_stored):
            return always_true(self.columns["predicted"])
        return self.columns.get(role) or Column(pl.col(role), pl.Null(), f"the tally's {role}")

    def reading(self, role: str) -> dict[str, Column]:
        """The columns, with this one as the predictions."""
        return self.columns | {"truth": self.column("truth"), "predicted": self.column(role)}

    @property
    def score_role(self) -> str:
        return "score" if "score" in self.columns else "predicted"

    @property
    def main_role(self) -> str:
        """The predictions that `n` and `n_missing` count."""
        return "predicted" if "predicted" in self.columns else self.score_role

    @property
    def weighted(self) -> bool:
        return "weight" in self.columns

    @property
    def wants_estimates(self) -> bool:
        return self.options.interval is not None

    @property
    def is_clustered(self) -> bool:
        return CLUSTER in self.columns and self.wants_estimates

    def without_estimates(self) -> "Observations":
        return replace(self, options=replace(self.options, interval=None))

    def suffixed(self, suffix: str) -> "Observations":
        """The same roles, in the columns whose names have this suffix."""
        columns = {
            role: replace(column, expr=pl.col(column.expr.meta.output_name() + suffix))
            for role, column in self.columns.items()
        }
        return replace(self, columns=columns)
