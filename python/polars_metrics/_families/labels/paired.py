"""Two models' label metrics on the same examples, from the cells of the truth and both answers."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._families.labels import values
from polars_metrics._families.labels.cells import TRUTH, Cells, LabelTally, label_spec
from polars_metrics._families.labels.estimates import differences
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import Measured, PairedOutcome
from polars_metrics._inputs.observations import BASELINE, Observations, paired_truth
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._tally.tally import Spec, Tally

_SIDES = ("baseline", "candidate")


def spec(observations: Observations) -> Spec:
    base, other = label_spec(observations.suffixed(BASELINE)), label_spec(observations)
    dimensions = {
        "truth": paired_truth(base.dimensions["truth"], other.dimensions["truth"]),
        "baseline": base.dimensions["predicted"],
        "candidate": other.dimensions["predicted"],
    }
    return Spec(dimensions, other.measures, [*base.row_checks, *other.row_checks])


def results(
    tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
) -> Measured[PairedOutcome]:
    truth, outcomes = tally.dimensions["truth"], {}
    sides = [
        LabelTally(
            replace(tally, dimensions={"truth": truth, "predicted": tally.dimensions[side]}),
            observations.options,
        )
        for side in _SIDES
    ]
    for two_class, routed in values.by_route(sides[1], metrics, observations):
        # This also checks the labels of the rows whose partner is missing.
        base, other = (values.cells_for(side, routed, two_class=two_class) for side in sides)
        frame = other.frame.with_columns(baseline=base.frame["predicted"], candidate="predicted")
        joint = replace(other, frame=frame, answers=_SIDES)
        for reads in dict.fromkeys(metric.reads for metric in routed):
            chosen = [metric for metric in routed if metric.reads == reads]
            usable = joint if reads == "truth" else _of_usable_pairs(joint, reads)
            old, new = (
                values.of_cells(_one_side(usable, side), chosen, observations, two_class=two_class)
                for side in _SIDES
            )
            for name, (gap, influence) in differences(usable, chosen, observations).items():
                shown = old.outcomes[name].value, new.outcomes[name].value
                outcomes[name] = PairedOutcome(*shown, gap, influence)
    return Measured(new.groups.drop("n", "n_missing"), outcomes)


def _of_usable_pairs(cells: Cells, reads: str) -> Cells:
    """With no labels where either model's row does not count."""
    if reads == "predicted":
        usable = [pl.col(side).is_not_null() for side in _SIDES]
    else:
        usable = [is_judged(TRUTH, pl.col(side), cells.misses) for side in _SIDES]
    masked = cells.frame.with_columns(pl.when(*usable).then(pl.col("truth", *_SIDES)))
    return cells.with_frame(masked)


def _one_side(cells: Cells, side: str) -> Cells:
    return cells.with_frame(cells.frame.with_columns(predicted=side), ("predicted",))
