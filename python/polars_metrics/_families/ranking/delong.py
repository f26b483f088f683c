"""The variance of the AUC, by DeLong, DeLong and Clarke-Pearson (1988)."""

import polars as pl

from polars_metrics._families.ranking.steps import Steps
from polars_metrics._inference.distributions import satterthwaite
from polars_metrics._inference.estimate import LARGE_SAMPLE, Estimate
from polars_metrics._inference.means import Moments
from polars_metrics._inputs.scores import Scored

CLASSES = ("positives", "negatives")
_UNSEEN_GAP = 1 / 3
"""How far two models' placements could differ on a row unlike those seen. Set by simulation."""
_UNSEEN_PLACEMENT = 2 / 3
"""The third moment over the second, for the placement of a row that is ranked at random."""


def placement_moments(steps: Steps, squares: tuple[pl.Expr, pl.Expr] | None) -> dict[str, pl.Expr]:
    """For each class, the moments of its rows' placements among the other class.

    `squares` are each step's sums of squared weights, for its positive and its negative rows.
    """
    masses = steps.mass, steps.fp - steps.fp_above
    # The shares ranked wrongly are small for a good model, so their powers lose no digits.
    wrong = (
        (steps.fp_above + steps.fp) / 2 / steps.negatives,
        (steps.fn + steps.mass / 2) / steps.positives,
    )
    fields: dict[str, pl.Expr] = {}
    for name, share, mass, square in zip(CLASSES, wrong, masses, squares or masses, strict=True):
        fields |= Moments.of(-share, mass, square).named(name)
    return fields


def delong(frame: pl.LazyFrame, auc: pl.Expr) -> tuple[pl.LazyFrame, Estimate]:
    """DeLong's variance of the AUC, from a frame with the moments of each class's placements."""
    for name in CLASSES:
        frame = frame.with_columns(**Moments.read(pl.col, name).estimate().stored(name))
    positives, negatives = map(Estimate.read, CLASSES)
    size = pl.min_horizontal(positives.size, negatives.size)
    return frame, Estimate(
        value=auc,
        size=size,
        variance=positives.variance + negatives.variance,
        third=positives.third + negatives.third,
        freedom=satterthwaite(
            positives.variance, positives.freedom, negatives.variance, negatives.freedom
        ),
        rise=_UNSEEN_PLACEMENT * (1 - auc) / size,
        fall=_UNSEEN_PLACEMENT * auc / size,
    )


def with_auc_estimate(
    frame: pl.LazyFrame, name: str, auc: pl.Expr, max_error: pl.Expr
) -> pl.LazyFrame:
    frame, estimate = delong(frame, auc)
    # The unseen row already allows for a small class, so Student's t would do that twice.
    estimate = estimate._replace(freedom=LARGE_SAMPLE, max_error=max_error)
    return frame.with_columns(**estimate.stored(name))


def paired_moments(base: Scored, other: Scored) -> dict[str, pl.Expr]:
    """For each class, the moments of how far its rows' placements differ between two models."""
    positive = other.positive
    weight = pl.when(positive.is_not_null()).then(1.0 if other.weight is None else other.weight)

    def placements(rows: Scored, own: pl.Expr) -> pl.Expr:
        """For each row of one class, the share of the other class that it scores above."""
        score, against = rows.score.expr.filter(own), rows.score.expr.filter(~own)
        below = pl.lit(0.0).append(weight.filter(~own).sort_by(against).cum_sum())
        left, right = (
            below.gather(against.sort().search_sorted(score, s)) for s in ("left", "right")
        )
        return (left + right) / 2 / weight.filter(~own).sum()

    fields: dict[str, pl.Expr] = {}
    for label, own, sign in zip(CLASSES, (positive, ~positive), (1, -1), strict=True):
        mass, gap = weight.filter(own), placements(other, own) - placements(base, own)
        fields |= Moments.of(sign * gap, mass, mass**2).named(label)
    return fields


def with_paired_estimate(frame: pl.LazyFrame, name: str, difference: pl.Expr) -> pl.LazyFrame:
    frame, estimate = delong(frame, difference)
    # One row of a class shows nothing of how that class varies.
    step = pl.when(estimate.size < 2).then(1.0).otherwise(_UNSEEN_GAP / estimate.size)
    return frame.with_columns(**estimate._replace(rise=step, fall=step).stored(name))
