"""Two models' label metrics on the same examples: the jackknife on their joint cells."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import polars as pl

from polars_metrics._core.columns import Column
from polars_metrics._core.groups import Groups
from polars_metrics._core.options import Options
from polars_metrics._core.scope import Fields, total
from polars_metrics._families.family import Outcome, PairedOutcome
from polars_metrics._families.labels.cells import TRUTH, Cells, LabelTally, label_spec
from polars_metrics._families.labels.estimates import defined_name, hit, over_classes
from polars_metrics._families.labels.influence import class_effects, cumulants, with_influence
from polars_metrics._families.labels.metric import LabelMetric, Side
from polars_metrics._families.labels.values import by_route, of_cells
from polars_metrics._inference.clusters import ClusterSums
from polars_metrics._inference.differences import SIDES
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.tests import mcnemar_p
from polars_metrics._inputs.observations import BASELINE, Observations
from polars_metrics._inputs.unanswered import is_judged
from polars_metrics._tally.tally import Spec, Tally


def spec(observations: Observations) -> Spec:
    """The cells of the truth and both predictions."""
    base, other = label_spec(observations.suffixed(BASELINE)), label_spec(observations)
    truth = other.dimensions["truth"]
    both_know = pl.when(base.dimensions["truth"].expr.is_not_null()).then(truth.expr)
    dimensions = {
        "truth": replace(truth, expr=both_know),
        "baseline": base.dimensions["predicted"],
        "candidate": other.dimensions["predicted"],
    }
    return Spec(dimensions, other.measures, [*base.row_checks, *other.row_checks])


def results(tally: Tally, metrics: Sequence[LabelMetric], options: Options) -> pl.DataFrame:
    tally, groups = tally, tally.groups
    parts = [groups.aggregate(tally.frame, {"joined": pl.col("count").sum()})]
    for side in SIDES:
        # This also checks the labels of the rows whose partner is missing.
        own = of_cells(_own(tally, side, options), metrics)
        used = {f"{m.name} {side} rows": Outcome.read(m.name).used for m in metrics}
        parts.append(own.select(*groups.keys, **used))
    fields: Fields = {}
    for reads in sorted({metric.reads for metric in metrics}):
        joint = _usable_pairs(tally, reads, options)
        chosen = [metric for metric in metrics if metric.reads == reads]
        for two_class, routed in by_route(_own(joint, "candidate", options), chosen):
            parts.append(_gaps(joint, routed, options, two_class=two_class))
    for metric in metrics:
        base, other = (pl.col(f"{metric.name} {side} rows") for side in SIDES)
        outcome = PairedOutcome.read(metric.name)._replace(baseline_rows=base, candidate_rows=other)
        fields |= outcome.stored(metric.name)
    return reduce(groups.join, parts).with_columns(**fields)


def of_clusters(
    tally: Tally, metrics: Sequence[LabelMetric], groups: Groups, options: Options
) -> pl.DataFrame:
    """How far each cluster moves the difference. The tally has the cluster as its last key."""
    parts: list[pl.DataFrame] = []
    for reads in sorted({metric.reads for metric in metrics}):
        fine = replace(_usable_pairs(tally, reads, options), groups=groups)
        joint = fine.regroup(groups, fine.dimensions)
        chosen = [metric for metric in metrics if metric.reads == reads]
        for two_class, routed in by_route(_own(joint, "candidate", options), chosen):
            models = _models(joint, routed, options, two_class=two_class)
            cells = _influenced(fine, models, routed, options, two_class=two_class)
            sums = {"n": pl.col("count").sum()}
            sums |= {m.name + " gap": (cells.mass * _influence_gap(m)).sum() for m in routed}
            sums |= {m.name + " mass": total(_bears_on(m, cells), cells.mass) for m in routed}
            fields = {} if parts else {"n": pl.col("n")}
            for metric in routed:
                mass = pl.col(metric.name + " mass")
                moved = pl.col(metric.name + " gap") * groups.window(mass.sum())
                fields |= ClusterSums(moved, mass).stored(metric.name)
            by_cluster = tally.groups.aggregate(cells.frame, sums)
            parts.append(by_cluster.select(*tally.groups.keys, **fields))
    every = tally.frame.select(tally.groups.keys).unique()
    return reduce(tally.groups.join, parts, every) if len(parts) > 1 else parts[0]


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


class _Model(NamedTuple):
    labels: LabelTally
    cells: Cells
    effects: pl.DataFrame


def _models(
    joint: Tally, metrics: Sequence[LabelMetric], options: Options, *, two_class: bool
) -> dict[str, _Model]:
    found = {}
    for side in SIDES:
        own = _own(joint, side, options)
        own = replace(own, tally=own.tally)
        cells = own.unchecked_cells(flagged=two_class)
        found[side] = _Model(own, cells, (class_effects(cells, metrics)))
    return found


def _influenced(
    joint: Tally,
    models: dict[str, _Model],
    metrics: Sequence[LabelMetric],
    options: Options,
    *,
    two_class: bool,
) -> Cells:
    """The joint cells that count, with their influence on each model's metrics."""
    compared = {}
    for side in SIDES:
        pair = _side_by_truth(joint, side, options)
        compared["truth"], compared[side] = pair.compared(flagged=two_class)[0]
    frame, names = joint.frame.with_columns(**compared), [metric.name for metric in metrics]
    for side, (_, cells, effects) in models.items():
        frame = with_influence(replace(cells, frame=frame), effects, names, side)
    return replace(cells, frame=frame)


def _influence_gap(metric: LabelMetric) -> pl.Expr:
    return pl.col(f"{metric.name} candidate") - pl.col(f"{metric.name} baseline")


def _bears_on(metric: LabelMetric, cells: Cells) -> pl.Expr:
    """Whether a pair can move the difference. For recall, only a positive one can."""
    if metric.by_mcnemar:
        return hit(metric, TRUTH, pl.col("candidate"), cells.misses).is_not_null()
    return TRUTH.is_not_null()


def _gaps(
    joint: Tally, metrics: Sequence[LabelMetric], options: Options, *, two_class: bool
) -> pl.DataFrame:
    groups, models = joint.groups, _models(joint, metrics, options, two_class=two_class)
    differ, count = pl.col("baseline").ne_missing(pl.col("candidate")), pl.col("count")
    counts = {"n": total(TRUTH.is_not_null(), count), "differing": total(differ, count)}
    result = groups.aggregate(joint.frame, counts)
    steps = {k: v for metric in metrics for k, v in over_classes(metric).items()}
    for side, model in models.items():
        own = pl.exclude(*groups.keys, "n", "n_missing").name.suffix(f" {side}")
        for part in (of_cells(model.labels, metrics), groups.aggregate(model.effects, steps)):
            result = groups.join(result, part.select(*groups.keys, own))
    cells, sums = (
        _influenced(joint, models, metrics, options, two_class=two_class),
        dict[str, pl.Expr](),
    )
    for metric in metrics:
        sums |= cumulants(cells, _influence_gap(metric), metric.name)
        mass, squares = (total(_bears_on(metric, cells), x) for x in (cells.mass, cells.squares))
        sums[f"{metric.name} size"] = (mass.cast(pl.Float64) ** 2 / squares).fill_nan(0.0)
        if metric.by_mcnemar:
            sums |= _discordant(metric, cells)
    result = groups.join(result, groups.aggregate(cells.frame, sums))
    return result.select(*groups.keys, **{k: v for m in metrics for k, v in _gap(m).items()})


def _gap(metric: LabelMetric) -> Fields:
    name, summed = metric.name, Estimate.read(metric.name)
    sides = [Estimate.read(name, f" {side}") for side in SIDES]
    base, other = (pl.col(f"{defined_name(metric)} {side}") for side in SIDES)
    # A pair that one model gets right and the other wrong moves the difference this far.
    step = pl.max_horizontal(side.rise + side.fall for side in sides)
    unseen = pl.max_horizontal(side.unseen_share for side in sides)
    if metric.average == "weighted":
        # Thin classes flatter the worse model more, so they hide part of a difference too.
        unseen = pl.max_horizontal(f"{name} thinness {side}" for side in SIDES).clip(0, 1) / 4
    estimate = Estimate(
        value=other - base,
        size=summed.size,
        # As in Agresti and Min's interval, imaginary discordant pairs add to the variance. They
        # add one, and a quarter is enough beside the unseen row of the score interval.
        variance=summed.variance + step**2 / 4,
        third=summed.third,
        rise=step,
        fall=step,
        unseen_share=unseen,
    )
    shown_base, shown_other = (Outcome.read(name, f" {side}").shown for side in SIDES)
    n = pl.col("n")
    outcome = PairedOutcome(shown_base, shown_other, n, pl.col("differing"), n, n)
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
