"""Estimates of the difference between two models that scored the same examples.

Each family gives, for each group and candidate, these columns after each metric's name: `baseline`,
`candidate`, `n`, `differing` (the pairs that the difference rests on), and the stored `Estimate`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import for_group
from polars_metrics._core.scope import Fields, total
from polars_metrics._counts.means import Forecasts
from polars_metrics._expressions.scores import ranking_values, read_rows
from polars_metrics._formulas.registry import Request
from polars_metrics._inference.differences import SIDES, root_slope
from polars_metrics._inference.estimate import Estimate
from polars_metrics._inference.means import CLASSES, Moments, delong
from polars_metrics._inference.tests import mcnemar_p
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.scores import Scored, read_scored
from polars_metrics._verbs.cells import TRUTH, Cells, Labelled, row_amounts
from polars_metrics._verbs.counting import count_by
from polars_metrics._verbs.influence import class_effects, cumulants, with_influence
from polars_metrics._verbs.label_intervals import hit, over_classes
from polars_metrics._verbs.label_metrics import by_counting, metrics_of
from polars_metrics._verbs.pairs import Pairs, is_usable
from polars_metrics._verbs.score_metrics import loss_of, moments_of

_UNSEEN_GAP = 1 / 3
"""How far two models could differ on a row that is unlike those seen, as a share of its loss.

It was set by simulation.
"""


def with_paired_estimates(
    wide: pl.LazyFrame, pairs: Pairs, requests: Sequence[Request]
) -> pl.LazyFrame:
    """Join every family's results to `wide`, and `joined`: the pairs, usable or not."""
    table = pairs.table
    families: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        families[request.metric.reads if request.reads_labels else request.metric.kind] += [request]
    if len(families) > 1:
        pairs = replace(pairs, rows=table.shared(pairs.rows))
    for place, (family, chosen) in enumerate(families.items()):
        of = _of_labels if chosen[0].reads_labels else _of_auc if family == "ranking" else _of_means
        own = pl.selectors.starts_with(*(f"{request.name} " for request in chosen))
        result = of(pairs, chosen).select(*table.groups.keys, own, *["joined"] * (place == 0))
        wide = table.groups.join(wide, result)
    return wide


def _difference(name: str) -> pl.Expr:
    return pl.col(f"{name} candidate") - pl.col(f"{name} baseline")


def _of_labels(pairs: Pairs, requests: Sequence[Request]) -> pl.LazyFrame:
    """The jackknife on the joint cells of the truth and both predictions."""
    table, groups = pairs.table, pairs.table.groups
    base, other = (read_label_rows(pairs.side(side), table.options) for side in SIDES)
    both = pl.all_horizontal(is_usable(requests[0], rows, table.options) for rows in (base, other))
    labels = {"truth": other.truth, "baseline": base.predicted, "candidate": other.predicted}
    by: Fields = {name: pl.when(both).then(column.expr) for name, column in labels.items()}
    if (reads := requests[0].metric.reads) != "both":
        # The side that the metric reads stands in for the one that it does not.
        stand_ins = dict.fromkeys(SIDES, "truth") if reads == "truth" else {"truth": "candidate"}
        by |= {name: by[other] for name, other in stand_ins.items()}
        labels |= {name: labels[other] for name, other in stand_ins.items()}
    amounts = row_amounts(table, other.weight)
    joint = table.shared(count_by(pairs.rows, groups, by, amounts, pairs.checks))

    def labelled(side: str) -> Labelled:
        columns = [replace(labels[name], expr=pl.col(name)) for name in ("truth", side)]
        options = replace(table.options, interval=None)
        return Labelled(joint, groups, columns, options, {name: pl.col(name) for name in amounts})

    paired, count = TRUTH.is_not_null(), pl.col("count")
    differing = total(paired & pl.col("baseline").ne_missing(pl.col("candidate")), count)
    sums = {"n": total(paired, count), "differing": differing, "joined": count.sum()}
    result = groups.aggregate(joint, sums)
    for two_class, chosen in by_counting(labelled("candidate"), requests):
        names = [request.name for request in chosen]
        # The joint cells, with the labels as each side's own cells have them.
        compared = {side: labelled(side).compared(flagged=two_class)[0] for side in SIDES}
        frame = joint.with_columns(
            truth=compared["baseline"][0], **{s: c[1] for s, c in compared.items()}
        )
        for side in SIDES:
            own_cells = labelled(side).unchecked_cells(flagged=two_class)
            values = metrics_of(labelled(side), chosen, table.shared)
            effects = table.shared(class_effects(own_cells, chosen))
            parts = {k: v for request in chosen for k, v in over_classes(request).items()}
            steps = {f"{name} {side}": value for name, value in parts.items()}
            own = pl.col(*names, *(f"{n} filled" for n in names)).name.suffix(f" {side}")
            result = groups.join(result, values.select(*groups.keys, own))
            result = groups.join(result, groups.aggregate(effects, steps))
            frame = with_influence(replace(own_cells, frame=frame), effects, names, side)
        cells, sums = replace(own_cells, frame=frame), {}
        for request in chosen:
            sums |= cumulants(cells, _difference(request.name), request.name)
            if request.by_mcnemar:
                sums |= _discordant(request, cells)
        result = groups.join(result, groups.aggregate(frame, sums))
        result = result.with_columns(**{k: v for r in chosen for k, v in _label_gap(r).items()})
    return result


def _label_gap(request: Request) -> Fields:
    name, summed = request.name, Estimate.read(request.name)
    sides = [Estimate.read(name, f" {side}") for side in SIDES]
    # A pair that one model gets right and the other wrong moves the difference this far.
    step = pl.max_horizontal(side.rise + side.fall for side in sides)
    value = pl.when(~pl.any_horizontal(f"{name} filled {side}" for side in SIDES))
    # As in Agresti and Min's interval, half an imaginary discordant pair adds to the variance.
    variance = summed.variance + step**2 / 2
    estimate = Estimate(
        value.then(_difference(name)), pl.col("n"), variance, summed.third, rise=step, fall=step
    )._replace(unseen_share=pl.max_horizontal(side.unseen_share for side in sides))
    fields = {f"{name} n": pl.col("n"), f"{name} differing": pl.col("differing")}
    if request.by_mcnemar:
        wins, losses = pl.col(f"{name} wins"), pl.col(f"{name} losses")
        fields |= {f"{name} differing": (wins + losses).round()}
        fields |= {f"{name} mcnemar": mcnemar_p(wins, losses)}
    return fields | estimate.stored(name)


def _discordant(request: Request, cells: Cells) -> Fields:
    """The pairs that one model alone gets right. With weights, their effective numbers."""
    base, other = (hit(request, TRUTH, pl.col(side), cells.misses) for side in SIDES)
    mass, differ = cells.mass, base != other
    rows_per_weight = (total(differ, mass) / total(differ, cells.squares)).fill_nan(0.0)
    return {
        f"{request.name} wins": total(other & ~base, mass) * rows_per_weight,
        f"{request.name} losses": total(base & ~other, mass) * rows_per_weight,
    }


def _of_auc(pairs: Pairs, requests: Sequence[Request]) -> pl.LazyFrame:
    """DeLong's test."""
    table, name = pairs.table, requests[0].name
    base, other = (
        read_scored(pairs.side(side, table.score_role), table.options, probability=False)
        for side in SIDES
    )
    both = base.complete & other.complete
    weight = pl.lit(1.0) if other.weight is None else other.weight
    positive, weight = pl.when(both).then(other.positive), pl.when(both).then(weight)

    def placements(rows: Scored, own: pl.Expr) -> pl.Expr:
        """For each row of one class, the share of the other class that it scores above."""
        score, against = rows.score.expr.filter(own), rows.score.expr.filter(~own)
        below = pl.lit(0.0).append(weight.filter(~own).sort_by(against).cum_sum())
        left, right = (
            below.gather(against.sort().search_sorted(score, s)) for s in ("left", "right")
        )
        return (left + right) / 2 / weight.filter(~own).sum()

    fields = {f"{name} n": total(both), "joined": pl.len().cast(pl.Int64)}
    for label, own, sign in zip(CLASSES, (positive, ~positive), (1, -1), strict=True):
        mass, gap = weight.filter(own), placements(other, own) - placements(base, own)
        fields |= Moments.of(sign * gap, mass, mass**2).named(label)
    for side, rows in zip(SIDES, (base, other), strict=True):
        fields[f"{name} {side}"] = ranking_values(
            requests, replace(rows, positive=positive)
        ).struct.field(name)
    result = table.groups.aggregate(pairs.rows, fields, for_group(pairs.checks))
    result, estimate = delong(result, _difference(name))
    # One row of a class shows nothing of how that class varies.
    step = pl.when(estimate.size < 2).then(1.0).otherwise(_UNSEEN_GAP / estimate.size)
    stored = estimate._replace(rise=step, fall=step).stored(name)
    return result.with_columns(pl.col(f"{name} n").alias(f"{name} differing"), **stored)


def _of_means(pairs: Pairs, requests: Sequence[Request]) -> pl.LazyFrame:
    """The mean of each pair's difference in loss."""
    table = pairs.table
    fields = {"joined": pl.len().cast(pl.Int64)}
    parts: Fields = {}
    estimates: Fields = {}
    for request in requests:
        name, role = request.name, table.score_role if request.reads_scores else "predicted"
        sides = [read_rows(request, pairs.side(side, role), table.options) for side in SIDES]
        both = sides[0].complete & sides[1].complete
        base, other = (replace(rows, complete=both) for rows in sides)
        gap = loss_of(request, other) - loss_of(request, base)
        fields |= {f"{name} n": total(both), f"{name} differing": total(other.kept(gap) != 0)}
        means = {"gap": gap}
        for side, rows in zip(SIDES, (base, other), strict=True):
            fields[f"{name} {side}"] = request.apply(rows).fill_nan(None)
            if request.interval == "root mean":
                means[f"{side} loss"] = loss_of(request, rows)
        for part, value in means.items():
            fields |= moments_of(other, value).named(f"{name} {part}")
            parts |= Moments.read(pl.col, f"{name} {part}").estimate().stored(f"{name} {part}")
        estimate = Estimate.read(f"{name} gap")._replace(value=_difference(name))
        if request.interval == "root mean":
            estimate = _of_roots(request, estimate)
        typical = pl.col(f"{name} baseline").abs()
        if isinstance(base, Forecasts) and isinstance(other, Forecasts):
            # The row that a sample most likely lacks has the outcome that its scores ruled out.
            first, second = (loss_of(request, rows.had_it_been_wrong()) for rows in (base, other))
            fields[f"{name} if wrong"] = other.mean(first + second) / 2
            step = _UNSEEN_GAP * pl.max_horizontal(f"{name} if wrong", typical) / estimate.size
            variance = estimate.variance + step**2 / 2
            estimate = estimate._replace(variance=variance, rise=step, fall=step)
        else:
            # Models that agree on every row could still differ on one unseen, by a typical loss.
            step = pl.when(pl.col(f"{name} differing") == 0).then(typical / estimate.size)
            estimate = estimate._replace(rise=step.otherwise(0.0), fall=step.otherwise(0.0))
        estimates |= estimate.stored(name)
    result = table.groups.aggregate(pairs.rows, fields, for_group(pairs.checks))
    return result.with_columns(**parts).with_columns(**estimates)


def _of_roots(request: Request, gap: Estimate) -> Estimate:
    """From the difference of two means to that of their roots, by the delta method."""
    base, other = (Estimate.read(f"{request.name} {side} loss") for side in SIDES)
    b, c = root_slope(request, base.value), root_slope(request, other.value)
    variance = b * c * gap.variance + (c - b) * (c * other.variance - b * base.variance)
    # The roots differ exactly when the means do, so their test is no bolder than that of the means.
    least = (gap.variance / (base.value.sqrt() + other.value.sqrt()) ** 2).fill_nan(0.0)
    variance = pl.when(gap.variance > 0).then(variance.clip(lower_bound=least)).otherwise(0.0)
    third = (gap.third * (variance / gap.variance) ** 1.5).fill_nan(0.0)
    return gap._replace(variance=variance, third=third)
