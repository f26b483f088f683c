"""How far one row moves a ranking metric, for each unit of that row's weight.

`units` has the weights of a typical negative and positive row, in each group.
"""

from typing import NamedTuple

from polars_metrics._core.arrays import Array, np
from polars_metrics._families.ranking.ranking import StepCounts
from polars_metrics._inference.variances import FEW_ROWS


class Slopes(NamedTuple):
    at: Array
    """The metric's value in each group, at which the derivatives are taken."""
    of_positives: Array
    of_negatives: Array
    """The derivative for a row of this class at each step."""


def auc(c: StepCounts, units: Array) -> Slopes:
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


def gini(c: StepCounts, units: Array) -> Slopes:
    at, of_positives, of_negatives = auc(c, units)
    return Slopes(2 * at - 1, 2 * of_positives, 2 * of_negatives)


def average_precision(c: StepCounts, units: Array) -> Slopes:
    """A row changes the precision of every other positive row that it ties with or outranks.

    Where the positive rows weigh less than 30 negative ones, one row near the top moves the value
    far more than the derivative says. There this is the change from deleting it: the jackknife.
    """
    positives, flagged = c.total(c.tp), c.tp + c.fp
    flagged[np.isnan(c.score) | (flagged == 0)] = np.inf  # What is never retrieved adds nothing.
    mass, precision = c.tp - c.tp_above, c.tp / flagged
    at, is_thin = c.runs.sum(mass * precision) / positives, positives / units[0] < FEW_ROWS - 0.5
    negative, positive = map(c.runs.repeat, np.where(is_thin, units, 0))
    fall = np.where(c.fp > 0, (1 - precision) / (flagged - np.minimum(positive, c.tp)), 0)
    rise = np.where(c.tp > 0, precision / (flagged - np.minimum(negative, c.fp)), 0)
    raised = c.runs.after(mass * fall) - np.minimum(c.runs.repeat(units[1]), mass) * fall
    lowered, per_positive = c.runs.after(mass * rise), c.runs.repeat(1 / positives)
    own = precision - c.runs.repeat(at)
    return Slopes(at, (own + raised) * per_positive, -lowered * per_positive)
