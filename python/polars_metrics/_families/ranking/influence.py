"""How far one row moves a ranking metric: the metric's derivative by that row's weight."""

from typing import NamedTuple

from polars_metrics._core.arrays import Array, np
from polars_metrics._families.ranking.ranking import StepCounts


class Slopes(NamedTuple):
    at: Array
    """The metric's value in each group, at which the derivatives are taken."""
    of_positives: Array
    of_negatives: Array
    """The derivative for a row of this class at each step."""


def auc(c: StepCounts) -> Slopes:
    """The placements of DeLong, DeLong and Clarke-Pearson (1988), less their mean, the AUC."""
    positives, negatives = c.total(c.tp), c.total(c.fp)
    pairs = positives * negatives
    # These count the wrongly ranked pairs twice over, and a tie once.
    of_positive, of_negative = c.fp + c.fp_above, c.runs.repeat(2 * positives) - c.tp - c.tp_above
    wrong = c.runs.sum((c.tp - c.tp_above) * of_positive)
    per_pair = c.runs.repeat(0.5 / pairs)
    return Slopes(
        1 - wrong / pairs / 2,
        (c.runs.repeat(wrong / positives) - of_positive) * per_pair,
        (c.runs.repeat(wrong / negatives) - of_negative) * per_pair,
    )


def gini(c: StepCounts) -> Slopes:
    at, of_positives, of_negatives = auc(c)
    return Slopes(2 * at - 1, 2 * of_positives, 2 * of_negatives)


def average_precision(c: StepCounts) -> Slopes:
    """A row changes the precision of every positive row that it ties with or outranks."""
    positives, flagged = c.total(c.tp), c.tp + c.fp
    flagged[np.isnan(c.score) | (flagged == 0)] = np.inf  # What is never retrieved adds nothing.
    mass, precision = c.tp - c.tp_above, c.tp / flagged
    at, share = c.runs.sum(mass * precision) / positives, mass / flagged
    raised, lowered = c.runs.after(share * (1 - precision)), c.runs.after(share * precision)
    per_positive = c.runs.repeat(1 / positives)
    own = precision - c.runs.repeat(at)
    return Slopes(at, (own + raised) * per_positive, -lowered * per_positive)
