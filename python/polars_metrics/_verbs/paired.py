"""Tests of two models that scored the same examples.

Each family's test gives, for each group and candidate, `n` and these columns after each metric's
name: `baseline`, `candidate`, `margin` (half the interval of the difference) and `p`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_metrics._counts.scope import Fields, total
from polars_metrics._expressions.scores import ranking_values, read_rows
from polars_metrics._formulas.intervals import Moments, student_quantile
from polars_metrics._formulas.registry import Request
from polars_metrics._formulas.significance import (
    SIDES,
    Test,
    least_p,
    mcnemar_p,
    normal_p,
    standardized,
    student_to_normal,
)
from polars_metrics._inputs.checks import for_group
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.scores import Scored, read_scored
from polars_metrics._verbs.cells import TRUTH, Labelled, row_amounts
from polars_metrics._verbs.counting import count_by
from polars_metrics._verbs.influence import class_slopes, with_influence
from polars_metrics._verbs.label_intervals import hit
from polars_metrics._verbs.label_metrics import by_counting, metrics_of
from polars_metrics._verbs.pairs import Pairs
from polars_metrics._verbs.score_metrics import loss_of, moments_of, slope_of
from polars_metrics._verbs.table import Table


def paired_tests(
    table: Table, requests: Sequence[Request], wide: pl.LazyFrame, pairs: Pairs, z: float
) -> tuple[pl.LazyFrame, dict[Request, Test]]:
    """Join every family's results to `wide`, which has the rows of each side."""
    families: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        families["labels" if request.reads_labels else request.metric.kind].append(request)
    if len(families) > 1:
        pairs = replace(pairs, rows=table.shared(pairs.rows))
    tests = {}
    for family, chosen in families.items():
        test = {"labels": _of_labels, "ranking": _of_auc}.get(family, _of_means)
        parts = [f"{r.name} {part}" for r in chosen for part in (*SIDES, "margin", "p")]
        result = test(pairs, chosen, z).select(
            *table.groups.keys, *parts, pl.col("n").alias(family)
        )
        wide, n = table.groups.join(wide, result), pl.col(family).fill_null(0)
        for request in chosen:
            name = request.name
            rows, margin = (
                pl.sum_horizontal(f"{name} rows {side}" for side in SIDES),
                pl.col(f"{name} margin"),
            )
            tests[request] = Test(n, rows - 2 * n, margin, margin, pl.col(f"{name} p"))
    return wide, tests


def _result(name: str, z: float, margin: pl.Expr, p: pl.Expr, differing: pl.Expr) -> Fields:
    """A few differing pairs are weak evidence, whatever a large-sample formula makes of them."""
    least = least_p(differing)
    to_zero = pl.when(least > normal_p(pl.lit(z))).then(_difference(name).abs()).otherwise(0.0)
    return {
        f"{name} margin": margin.clip(lower_bound=to_zero),
        f"{name} p": p.clip(lower_bound=least),
    }


def _difference(name: str) -> pl.Expr:
    return pl.col(f"{name} candidate") - pl.col(f"{name} baseline")


def _of_labels(pairs: Pairs, requests: Sequence[Request], z: float) -> pl.LazyFrame:
    table, groups = pairs.table, pairs.table.groups
    base, other = (read_label_rows(pairs.side(side), table.options) for side in SIDES)
    truth = pl.when(base.truth.expr.is_not_null()).then(other.truth.expr)
    labels = {"truth": truth, "baseline": base.predicted.expr, "candidate": other.predicted.expr}
    amounts = row_amounts(table, other.weight)
    joint = count_by(pairs.rows, groups, labels, amounts, pairs.checks)
    both = pl.col("baseline").is_not_null() & pl.col("candidate").is_not_null()
    joint = table.shared(joint.with_columns(truth=pl.when(both).then("truth")))

    def labelled(side: str) -> Labelled:
        columns = [replace(other.truth, expr=TRUTH), replace(other.predicted, expr=pl.col(side))]
        options = replace(table.options, interval=None)
        return Labelled(joint, groups, columns, options, {name: pl.col(name) for name in amounts})

    paired, count = TRUTH.is_not_null(), pl.col("count")
    differing = total(paired & (pl.col("baseline") != pl.col("candidate")), count)
    result = groups.aggregate(joint, {"n": total(paired, count), "differing": differing})
    for two_class, chosen in by_counting(labelled("candidate"), requests):
        names = [request.name for request in chosen]
        # The joint cells, with the labels as each side's own cells have them.
        compared = {side: labelled(side).compared(flagged=two_class)[0] for side in SIDES}
        cells = joint.with_columns(
            truth=compared["baseline"][0], **{s: c[1] for s, c in compared.items()}
        )
        for side in SIDES:
            values = metrics_of(labelled(side), chosen, table.shared)
            slopes = table.shared(
                class_slopes(labelled(side).unchecked_cells(flagged=two_class), chosen)
            )
            priors = {f"{n} {side} prior": pl.col(f"{n} prior").sum() for n in names}
            own = pl.col(*names, *(f"{n} filled" for n in names)).name.suffix(f" {side}")
            result = groups.join(result, values.select(*groups.keys, own))
            result = groups.join(result, groups.aggregate(slopes, priors))
            cells = with_influence(cells, slopes, groups, names, side)
        mass, squares = ("weight", "weight_sq") if "weight" in amounts else ("count", "count")
        sums: Fields = {}
        for request in chosen:
            moved = pl.col(f"{request.name} candidate") - pl.col(f"{request.name} baseline")
            sums[f"{request.name} observed"] = (pl.col(squares) * moved**2).sum()
            if request.by_mcnemar:
                sums |= _discordant(request, pl.col(mass), pl.col(squares))
        result = groups.join(result, groups.aggregate(cells, sums))
        for request in chosen:
            name = request.name
            parts = ("observed", "baseline prior", "candidate prior")
            variance = pl.sum_horizontal(f"{name} {part}" for part in parts)
            p, differing = normal_p(standardized(_difference(name), variance)), pl.col("differing")
            if request.by_mcnemar:
                wins, losses = pl.col(f"{name} wins"), pl.col(f"{name} losses")
                p, differing = mcnemar_p(wins, losses), (wins + losses).round()
            estimated = pl.when(~pl.any_horizontal(f"{name} filled {side}" for side in SIDES))
            margin, p = estimated.then(z * variance.sqrt()), estimated.then(p)
            result = result.with_columns(**_result(name, z, margin, p, differing))
    return result


def _discordant(request: Request, mass: pl.Expr, squares: pl.Expr) -> Fields:
    """The pairs that one model alone gets right. With weights, their effective numbers."""
    base, other = (hit(request, TRUTH, pl.col(side)) for side in SIDES)
    rows_per_weight = (total(base != other, mass) / total(base != other, squares)).fill_nan(0.0)
    return {
        f"{request.name} wins": total(other & ~base, mass) * rows_per_weight,
        f"{request.name} losses": total(base & ~other, mass) * rows_per_weight,
    }


def _of_auc(pairs: Pairs, requests: Sequence[Request], z: float) -> pl.LazyFrame:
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

    fields = {"n": total(both)}
    for label, own in (("positives", positive), ("negatives", ~positive)):
        mass = weight.filter(own)
        fields |= Moments.of(placements(other, own) - placements(base, own), mass, mass**2).named(
            label
        )
    for side, rows in zip(SIDES, (base, other), strict=True):
        fields[f"{name} {side}"] = ranking_values(
            requests, replace(rows, positive=positive)
        ).struct.field(name)
    one, two = (Moments.read(pl.col, label) for label in ("positives", "negatives"))
    variance = one.variance + two.variance
    # Two equal rankings of a few rows do not show that the models are equal.
    variance = (
        pl.when(variance == 0)
        .then(2 / pl.min_horizontal(one.size, two.size) ** 2)
        .otherwise(variance)
    )
    p = normal_p(standardized(_difference(name), variance))
    result = _result(name, z, z * variance.sqrt(), p, pl.col("n"))
    return table.groups.aggregate(pairs.rows, fields, for_group(pairs.checks)).with_columns(
        **result
    )


def _of_means(pairs: Pairs, requests: Sequence[Request], z: float) -> pl.LazyFrame:
    """The paired t-test of each row's loss."""
    table = pairs.table
    fields: Fields = {}
    results: Fields = {}
    for request in requests:
        name, role = request.name, table.score_role if request.reads_scores else "predicted"
        sides = [read_rows(request, pairs.side(side, role), table.options) for side in SIDES]
        both = sides[0].complete & sides[1].complete
        base, other = (replace(rows, complete=both) for rows in sides)
        fields["n"] = total(both)
        for side, rows in zip(SIDES, (base, other), strict=True):
            fields[f"{name} {side}"] = request.apply(rows).fill_nan(None)
            fields |= moments_of(rows, loss_of(request, rows)).named(f"{name} {side}")
        gap = loss_of(request, other) - loss_of(request, base)
        fields |= moments_of(other, gap).named(f"{name} gap")
        fields[f"{name} differing"] = total(other.kept(gap) != 0)

        b, c, gaps = (Moments.read(pl.col, f"{name} {part}") for part in (*SIDES, "gap"))
        slope_b, slope_c = slope_of(request, b.mean), slope_of(request, c.mean)
        variance = slope_b * slope_c * gaps.variance
        variance += (slope_c - slope_b) * (slope_c * c.variance - slope_b * b.variance)
        variance, freedom = (
            variance.clip(lower_bound=0),
            pl.when(gaps.size >= 2).then(gaps.size - 1),
        )
        t = standardized(_difference(name), variance)
        # Equal gaps show nothing of how far another could lie.
        margin = pl.when(gaps.variance > 0).then(student_quantile(z, freedom) * variance.sqrt())
        p = normal_p(student_to_normal(t, freedom))
        results |= _result(name, z, margin, p, pl.col(f"{name} differing"))
    return table.groups.aggregate(pairs.rows, fields, for_group(pairs.checks)).with_columns(
        **results
    )
