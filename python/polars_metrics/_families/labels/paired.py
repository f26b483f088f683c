"""Two models' label metrics on the same examples: the jackknife on their joint cells."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, total
from polars_metrics._families.family import Outcome, PairedOutcome
from polars_metrics._families.labels.cells import TRUTH, Cells, LabelTally, label_spec
from polars_metrics._families.labels.estimates import defined_name, hit, over_classes
from polars_metrics._families.labels.influence import class_effects, cumulants, with_influence
from polars_metrics._families.labels.metric import LabelMetric, Side
from polars_metrics._families.labels.values import by_route, of_cells
from polars_metrics._inference.differences import SIDES
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.tests import mcnemar_p
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._tally.tally import Spec, Tally


def spec(observations: Observations) -> Spec:
    """The cells of the truth and both predictions. Each model's own rows are checked elsewhere."""
    base, other = label_spec(observations.suffixed(BASELINE)), label_spec(observations)
    truth = other.dimensions["truth"]
    both_know = pl.when(base.dimensions["truth"].expr.is_not_null()).then(truth.expr)
    dimensions = {
        "truth": replace(truth, expr=both_know),
        "baseline": base.dimensions["predicted"],
        "candidate": other.dimensions["predicted"],
    }
    return Spec(dimensions, other.measures)


def results(tally: Tally, metrics: Sequence[LabelMetric], options: Options) -> pl.LazyFrame:
    tally = tally.reused()
    result = tally.groups.aggregate(tally.frame, {"joined": pl.col("count").sum()})
    for side in sorted({metric.reads for metric in metrics}):
        joint = _usable_pairs(tally, side, options).reused()
        chosen = [metric for metric in metrics if metric.reads == side]
        for two_class, routed in by_route(_own(joint, "candidate", options), chosen):
            result = tally.groups.join(result, _gaps(joint, routed, options, two_class=two_class))
    return result


def _usable_pairs(tally: Tally, reads: Side, options: Options) -> Tally:
    """The joint cells, with no labels where either model's row does not count."""
    columns = dict(tally.dimensions)
    if reads == "truth":
        # The side that the metric reads stands in for the one that it does not.
        columns |= dict.fromkeys(SIDES, columns["truth"])
    if reads == "predicted":
        for side in SIDES:
            flag = _side_by_truth(tally, side, options).compared(flagged=True)[0][1]
            columns[side] = Column(flag, pl.Boolean(), columns[side].name, decided=True)
        columns["truth"] = columns["candidate"]
    misses = options.counts_unanswered and reads == "both"
    usable = [is_judged(columns["truth"].expr, columns[side].expr, misses) for side in SIDES]
    masked = {n: replace(c, expr=pl.when(*usable).then(c.expr)) for n, c in columns.items()}
    return tally.regroup(tally.groups, masked)


def _side_by_truth(joint: Tally, side: str, options: Options) -> LabelTally:
    """The joint cells, read as one model's."""
    labels = {"truth": joint.dimensions["truth"], "predicted": joint.dimensions[side]}
    return LabelTally(replace(joint, dimensions=labels), options)


def _own(joint: Tally, side: str, options: Options) -> LabelTally:
    """One model's confusion matrix on the pairs."""
    labels = _side_by_truth(joint, side, options).tally.dimensions
    return LabelTally(joint.regroup(joint.groups, labels), replace(options, interval=None))


def _gaps(
    joint: Tally, metrics: Sequence[LabelMetric], options: Options, *, two_class: bool
) -> pl.LazyFrame:
    groups, names = joint.groups, [metric.name for metric in metrics]
    # The joint cells, with the labels as each model's own cells have them.
    compared = {}
    for side in SIDES:
        pair = _side_by_truth(joint, side, options)
        compared["truth"], compared[side] = pair.compared(flagged=two_class)[0]
    frame, parts = joint.frame.with_columns(**compared), []
    paired = TRUTH.is_not_null()
    differ = pl.col("baseline").ne_missing(pl.col("candidate"))
    counts = {"n": total(paired, pl.col("count")), "differing": total(differ, pl.col("count"))}
    result = groups.aggregate(joint.frame, counts)
    for side in SIDES:
        own = _own(joint, side, options)
        own = replace(own, tally=own.tally.reused())
        cells = own.unchecked_cells(flagged=two_class)
        effects = joint.once(class_effects(cells, metrics))
        steps = {k: v for metric in metrics for k, v in over_classes(metric).items()}
        parts += [(side, of_cells(own, metrics)), (side, groups.aggregate(effects, steps))]
        frame = with_influence(replace(cells, frame=frame), effects, names, side)
    for side, part in parts:
        own_columns = pl.exclude(*groups.keys, "n", "n_missing").name.suffix(f" {side}")
        result = groups.join(result, part.select(*groups.keys, own_columns))
    cells, sums = replace(cells, frame=frame), dict[str, pl.Expr]()
    for metric in metrics:
        gap = pl.col(f"{metric.name} candidate") - pl.col(f"{metric.name} baseline")
        sums |= cumulants(cells, gap, metric.name)
        if metric.by_mcnemar:
            sums |= _discordant(metric, cells)
    result = groups.join(result, groups.aggregate(frame, sums))
    return result.select(*groups.keys, **{k: v for m in metrics for k, v in _gap(m).items()})


def _gap(metric: LabelMetric) -> Fields:
    name, summed = metric.name, Estimate.read(metric.name)
    sides = [Estimate.read(name, f" {side}") for side in SIDES]
    base, other = (pl.col(f"{defined_name(metric)} {side}") for side in SIDES)
    # A pair that one model gets right and the other wrong moves the difference this far.
    step = pl.max_horizontal(side.rise + side.fall for side in sides)
    estimate = Estimate(
        value=other - base,
        size=pl.col("n"),
        # As in Agresti and Min's interval, half an imaginary discordant pair adds to the variance.
        variance=summed.variance + step**2 / 2,
        third=summed.third,
        rise=step,
        fall=step,
        unseen_share=pl.max_horizontal(side.unseen_share for side in sides),
    )
    shown_base, shown_other = (Outcome.read(name, f" {side}").shown for side in SIDES)
    outcome = PairedOutcome(shown_base, shown_other, pl.col("n"), pl.col("differing"))
    if metric.by_mcnemar:
        wins, losses = pl.col(f"{name} wins"), pl.col(f"{name} losses")
        outcome = outcome._replace(
            differing=(wins + losses).round(), exact_p=mcnemar_p(wins, losses)
        )
    return outcome.stored(name) | estimate.stored(name)


def _discordant(metric: LabelMetric, cells: Cells) -> Fields:
    """The pairs that one model alone gets right. With weights, their effective numbers."""
    base, other = (hit(metric, TRUTH, pl.col(side), cells.misses) for side in SIDES)
    mass, differ = cells.mass, base != other
    rows_per_weight = (total(differ, mass) / total(differ, cells.squares)).fill_nan(0.0)
    return {
        f"{metric.name} wins": total(other & ~base, mass) * rows_per_weight,
        f"{metric.name} losses": total(base & ~other, mass) * rows_per_weight,
    }
