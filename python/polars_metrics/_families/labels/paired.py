"""Two models' label metrics on the same examples, from the cells of the truth and both answers."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.arrays import np, sum_by
from polars_metrics._core.options import Options
from polars_metrics._families.labels import values
from polars_metrics._families.labels.cells import TRUTH, Cells, LabelTally, label_spec
from polars_metrics._families.labels.estimates import differences
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._families.outcomes import Measured, PairedOutcome, floats, value_column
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


def sides_of(tally: Tally, options: Options) -> list[LabelTally]:
    """The tally as each model's own."""
    truth = tally.dimensions["truth"]
    dimensions = ({"truth": truth, "predicted": tally.dimensions[side]} for side in _SIDES)
    return [LabelTally(replace(tally, dimensions=own), options) for own in dimensions]


def joint(base: Cells, other: Cells) -> Cells:
    frame = other.frame.with_columns(baseline=base.frame["predicted"], candidate="predicted")
    return replace(other, frame=frame, answers=_SIDES)


def results(
    tally: Tally, metrics: Sequence[LabelMetric], observations: Observations
) -> Measured[PairedOutcome]:
    sides = sides_of(tally, observations.options)
    outcomes: dict[str, PairedOutcome] = {}
    for two_class, routed in values.by_route(sides[1], metrics, observations):
        # This also checks the labels of the rows whose partner is missing.
        both = joint(*(values.cells_for(side, routed, two_class=two_class) for side in sides))
        for reads in dict.fromkeys(metric.reads for metric in routed):
            chosen = [metric for metric in routed if metric.reads == reads]
            usable = both if reads == "truth" else _of_usable_pairs(both, reads)
            found = differences(usable, chosen, observations)
            outcomes |= _shown(usable, chosen, found, observations.options.zero_division)
    return Measured(usable.numbered[0], outcomes)


def _shown(
    cells: Cells,
    metrics: Sequence[LabelMetric],
    found: dict[str, PairedOutcome],
    zero_division: float | None,
) -> dict[str, PairedOutcome]:
    (groups, group), frame = cells.numbered, cells.frame
    counts = frame["candidate" if metrics[0].reads == "predicted" else "truth"].is_not_null()
    mass = floats(frame["weight" if cells.weighted else "count"]) * counts.to_numpy()
    both = {
        value_column(m): pl.concat([found[m.name].baseline, found[m.name].candidate])
        for m in metrics
    }
    table = pl.DataFrame(both | {"total": np.tile(sum_by(group, mass, len(groups)), 2)})
    return {
        metric.name: replace(
            found[metric.name], baseline=own[: len(groups)], candidate=own[len(groups) :]
        )
        for metric, own in zip(metrics, values.shown(table, metrics, zero_division), strict=True)
    }


def _of_usable_pairs(cells: Cells, reads: str) -> Cells:
    """With no labels where either model's row does not count."""
    if reads == "predicted":
        usable = [pl.col(side).is_not_null() for side in _SIDES]
    else:
        usable = [is_judged(TRUTH, pl.col(side), cells.misses) for side in _SIDES]
    masked = cells.frame.with_columns(pl.when(*usable).then(pl.col("truth", *_SIDES)))
    return cells.with_frame(masked)
