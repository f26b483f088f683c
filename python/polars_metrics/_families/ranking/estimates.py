"""Estimates of ranking metrics, from each row's influence.

For the AUC that gives the variance of DeLong, DeLong and Clarke-Pearson (1988), and with clusters
that of Obuchowski (1997).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._families.ranking.metric import RankingMetric
from polars_metrics._families.ranking.steps import Steps
from polars_metrics._inference.clusters import CLUSTER, ClusterSums
from polars_metrics._inference.distributions import satterthwaite
from polars_metrics._inference.estimate import LARGE_SAMPLE, Estimate
from polars_metrics._inference.means import Moments

ByClass: TypeAlias = tuple[pl.Expr, pl.Expr]
"""Something of the positive rows, and the same of the negative rows."""
CLASSES = ("positives", "negatives")
MASSES = pl.col("tp_here"), pl.col("fp_here")
"""A cell's own mass. A cell is one row, or the rows of one bin."""


def with_influence(
    cells: pl.DataFrame,
    groups: Groups,
    score: pl.Expr,
    metrics: Sequence[RankingMetric],
    suffix: str = "",
) -> pl.DataFrame:
    """To cells that have `MASSES`, add each metric's `group_value` and `cell_influence`."""
    order = [*groups.keys, "step"]
    cells = cells.with_columns(step=score).sort(order, descending=True, nulls_last=True)
    changes = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in order)
    cells = cells.with_columns(
        starts=changes | (pl.row_index() == 0),
        tp=groups.window(MASSES[0].cum_sum()),
        fp=groups.window(MASSES[1].cum_sum()),
    )
    # Tied cells share their counts, and the last of them stands for their positive rows.
    ends, counts = pl.col("starts").shift(-1, fill_value=True), dict[str, pl.Expr]()
    for side, mass in zip(("tp", "fp"), MASSES, strict=True):
        counts[side] = pl.when(ends).then(side).backward_fill()
        counts[f"{side}_above"] = pl.when("starts").then(pl.col(side) - mass).forward_fill()
    steps = Steps.read(pl.col, is_retrieved=pl.col("step").is_not_null())
    steps = replace(steps, mass=steps.mass * pl.col("ends"))
    cells = cells.with_columns(ends=ends, **counts)
    for metric in metrics:
        value = {f"{metric.name} whole{suffix}": groups.window(metric.apply(steps))}
        cells = cells.with_columns(
            **value, **influence_columns(metric, steps, groups.window, suffix)
        )
    return cells.drop("step", "starts", "ends", *counts)


def influence_columns(
    metric: RankingMetric, steps: Steps, in_order: Callable[[pl.Expr], pl.Expr], suffix: str = ""
) -> Fields:
    """What `cell_influence` reads. `in_order` evaluates over a group's steps, highest first."""
    found = zip(CLASSES, metric.influence_at(steps), strict=True)
    return {f"{metric.name} of {name}{suffix}": in_order(each) for name, each in found}


def group_value(metric: RankingMetric, suffix: str = "") -> pl.Expr:
    return pl.col(f"{metric.name} whole{suffix}").first().fill_nan(None)


def cell_influence(metric: RankingMetric, less: str | None = None) -> ByClass:
    """With `less`, the influence on the difference from the model that has this suffix."""
    names = [f"{metric.name} of {name}" for name in CLASSES]
    positive, negative = (
        pl.col(n) if less is None else pl.col(n) - pl.col(n + less) for n in names
    )
    return positive, negative


def moments(metric: RankingMetric, influence: ByClass, masses: ByClass, squares: ByClass) -> Fields:
    """For each class, the moments of its rows' influence. `squares` sum the squared weights."""
    fields: Fields = {}
    for name, *terms in zip(CLASSES, influence, masses, squares, strict=True):
        fields |= Moments.of(*terms).named(f"{metric.name} {name}")
    return fields


def step_moments(metric: RankingMetric, steps: Steps, squares: ByClass | None) -> Fields:
    """The `moments`, from a step for each distinct score, highest first."""
    masses = steps.tp - steps.tp_above, steps.fp - steps.fp_above
    influence = metric.influence_at(steps)
    return moments(metric, influence, masses, squares or masses)


def _of_classes(
    frame: pl.DataFrame, metric: RankingMetric, value: pl.Expr
) -> tuple[pl.DataFrame, Estimate]:
    """The two classes' variances add up. The frame has the `moments`."""
    names = [f"{metric.name} {name}" for name in CLASSES]
    follows_prevalence = metric.known_influence.follows_prevalence
    for name in names:
        e = Moments.read(pl.col, name).estimate()
        if follows_prevalence:
            # The number of rows of a class is itself a matter of chance, and may be 0.
            of_count = (e.value**2 / e.size).fill_null(0.0)
            e = e._replace(variance=e.variance + of_count, third=e.third.fill_nan(0.0))
        frame = frame.with_columns(**e.stored(name))
    positives, negatives = map(Estimate.read, names)
    sizes = [positives.size] if follows_prevalence else [positives.size, negatives.size]
    return frame, Estimate(
        value=value,
        size=pl.min_horizontal(sizes),
        variance=positives.variance + negatives.variance,
        third=positives.third + negatives.third,
        freedom=satterthwaite(
            positives.variance, positives.freedom, negatives.variance, negatives.freedom
        ),
    )


def with_estimate(
    frame: pl.DataFrame, metric: RankingMetric, value: pl.Expr, max_error: pl.Expr
) -> pl.DataFrame:
    frame, e = _of_classes(frame, metric, value)
    (low, high), reach = metric.range, metric.known_influence.unseen_row / e.size
    # The unseen row already allows for a small class, so Student's t would do that twice.
    e = e._replace(
        freedom=LARGE_SAMPLE,
        rise=reach * (high - value),
        fall=reach * (value - low),
        bias=metric.known_influence.bias / e.size,
        max_error=max_error,
    )
    return frame.with_columns(**e.stored(metric.name))


def with_paired_estimate(
    frame: pl.DataFrame, metric: RankingMetric, difference: pl.Expr
) -> pl.DataFrame:
    frame, e = _of_classes(frame, metric, difference)
    (low, high), gap = metric.range, metric.known_influence.unseen_gap
    # One row of a class shows nothing of how that class varies.
    step = (high - low) * pl.when(e.size < 2).then(1.0).otherwise(gap / e.size)
    if not metric.known_influence.follows_prevalence:
        # For AUC the unseen row allows for a small class, so only the smallest need Student's t.
        e = e._replace(freedom=e.freedom * (1 + e.freedom / 6))
    return frame.with_columns(**e._replace(rise=step, fall=step).stored(metric.name))


def of_clusters(
    cells: pl.DataFrame, groups: Groups, metrics: Sequence[RankingMetric], less: str | None = None
) -> pl.DataFrame:
    """Each cluster's sums, from cells that have their influence, and their usable rows as `n`.

    A cluster's mass is its share of the positive rows plus its share of the negative rows.
    """
    sums = {"n": pl.col("n").cast(pl.Int64).sum()}
    for place, (name, mass) in enumerate(zip(CLASSES, MASSES, strict=True)):
        sums[name] = mass.sum()
        sums |= {f"{m.name} {name}": (mass * cell_influence(m, less)[place]).sum() for m in metrics}

    def of_class(amount: str, name: str) -> pl.Expr:
        return (pl.col(amount) / groups.window(pl.col(name).sum())).fill_nan(0.0)

    parts = {name: of_class(name, name) for name in CLASSES}
    parts |= {f"{m.name} {c}": of_class(f"{m.name} {c}", c) for m in metrics for c in CLASSES}
    shares, fields = pl.sum_horizontal(CLASSES), dict[str, pl.Expr]()
    for metric in metrics:
        moved = [pl.col(f"{metric.name} {name}") for name in CLASSES]
        if not metric.known_influence.follows_prevalence:
            moved = [
                own - pl.col(name) * groups.window(own.sum())
                for own, name in zip(moved, CLASSES, strict=True)
            ]
        total = (moved[0] + moved[1]) * groups.window(shares.sum())
        fields |= ClusterSums(total, shares).stored(metric.name)
    by_cluster = groups.also(CLUSTER)
    found = by_cluster.aggregate(cells, sums).with_columns(**parts)
    return found.select(*by_cluster.keys, "n", **fields)
