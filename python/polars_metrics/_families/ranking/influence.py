"""How far one row moves a ranking metric. Its intervals and tests follow from that alone."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from polars_metrics._families.ranking.steps import Steps


class Influence(NamedTuple):
    at_steps: Callable[[Steps, pl.Expr], tuple[pl.Expr, pl.Expr]]
    """From the steps, highest first, and the metric's value, to the influence of a positive row
    and of a negative row at each step. Each is scaled so that the metric varies as the mean over
    the positive rows plus the mean over the negative rows does."""
    follows_prevalence: bool = False
    """Whether the metric changes with the share of positive rows. If not, only the differences
    within a class matter, and the influence may be off by a constant."""
    unseen_row: float = 2 / 3
    """The part of the way to the end of the range by which a row unlike those seen could move its
    class's mean. For a row that is ranked at random, it is the third moment over the second."""
    unseen_gap: float = 1 / 3
    """How far two models could differ on such a row, as a share of the range. Set by simulation."""
    bias: float = 0.0
    """The allowance for bias, times the number of positive rows. Set by simulation."""


def _placements(s: Steps, value: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The placements of DeLong, DeLong and Clarke-Pearson (1988), less 1."""
    # The shares ranked wrongly are small for a good model, so their powers lose no digits.
    outranked_by = (s.fp_above + s.fp) / 2 / s.negatives
    outranks = (s.fn + (s.tp - s.tp_above) / 2) / s.positives
    return -outranked_by, -outranks


def _twice_the_placements(s: Steps, value: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    positive, negative = _placements(s, value)
    return 2 * positive, 2 * negative


def _precisions(s: Steps, value: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """A row changes the precision of every positive row that it ties with or outranks."""
    flagged = s.tp + s.fp
    raised, lowered = (
        (s.mass * count / flagged**2).fill_nan(0.0).cum_sum(reverse=True) for count in (s.fp, s.tp)
    )
    own = (s.tp / flagged).fill_nan(0.0) * s.is_retrieved
    return own - value + raised, -lowered * s.negatives / s.positives


AUC = Influence(_placements)
GINI = Influence(_twice_the_placements)
AVERAGE_PRECISION = Influence(
    _precisions, follows_prevalence=True, unseen_row=1.0, unseen_gap=0.5, bias=0.6
)
