"""Estimates for rows that are not independent within a cluster, such as a user or a question.

A metric moves as a ratio of two sums over the clusters does. The variance of that ratio is Bell and
McCaffrey's (2002), which for clusters of one size is the usual sandwich with G / (G - 1).
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from polars_metrics._core.groups import Groups
from polars_metrics._core.scope import Fields
from polars_metrics._inference.distributions import Z_95, student_quantile
from polars_metrics._inference.estimate import Estimate, Scale

CLUSTER = "cluster"
_ONCE = pl.lit(1.0)
_FEW_ERRORS = 1.7
"""How many independent errors it takes to start trusting them. It was set by simulation."""


class ClusterSums(NamedTuple):
    """One metric in one cluster. To first order, the metric varies as Σ total / Σ mass does."""

    total: pl.Expr
    mass: pl.Expr
    times: pl.Expr = _ONCE
    """How many such clusters the row stands for."""

    def stored(self, name: str) -> Fields:
        return {f"{name} cluster {n}": e.cast(pl.Float64) for n, e in self._asdict().items()}

    @classmethod
    def read(cls, name: str) -> "ClusterSums":
        return cls(*(pl.col(f"{name} cluster {part}") for part in cls._fields))


def influence(name: str, suffix: str = "") -> pl.Expr:
    """How far a cluster moves a metric, in the frame that `with_influences` gives."""
    return pl.col(f"{name} influence{suffix}")


def with_influences(
    sums: pl.DataFrame, groups: Groups, scales: Mapping[str, Scale]
) -> pl.DataFrame:
    """From each cluster's `ClusterSums` to its `influence`, and its share of the mass."""
    wholes: Fields = {}
    fields: Fields = {}
    for name in scales:
        total, mass, times = ClusterSums.read(name)
        wholes[f"{name} all total"] = groups.window((total * times).sum())
        wholes[f"{name} all mass"] = groups.window((mass * times).sum())
        share = mass / pl.col(f"{name} all mass")
        residual = (total - share * pl.col(f"{name} all total")) / pl.col(f"{name} all mass")
        # A large cluster pulls the value towards itself, which hides part of its residual.
        fields[f"{name} influence"] = (residual / (1 - share).sqrt()).fill_nan(0.0)
        fields[f"{name} share"] = share
    return sums.with_columns(**wholes).with_columns(**fields)


def with_clustering(
    results: pl.DataFrame,
    influences: pl.DataFrame,
    groups: Groups,
    scales: Mapping[str, Scale],
) -> pl.DataFrame:
    """Widen each metric's `Estimate`. It adds `n_clusters`, from the rows `n` of each cluster."""
    sums = {"n_clusters": (pl.col("n") > 0).cast(pl.Int64).sum()}
    effects: Fields = {}
    estimates: Fields = {}
    for name, scale in scales.items():
        u, share, times = influence(name), pl.col(f"{name} share"), ClusterSums.read(name).times
        sums |= {f"{name} u{k}": (times * u**k).sum() for k in (2, 3, 4)}
        sums |= {f"{name} h{k}": (times * share**k).sum() for k in (2, 3, 4)}
        sums[f"{name} cluster rows"] = (times * share * pl.col("n")).sum()
        sums[f"{name} moved"] = (u != 0).sum().cast(pl.Float64)
        effects |= _design_effect(name, scale)
        estimates |= _clustered(name, scale).stored(name)
    joined = groups.join(results, groups.aggregate(influences, sums))
    joined = joined.with_columns(pl.col("n_clusters").fill_null(0), **effects)
    return joined.with_columns(**estimates)


def clusters_moved(name: str) -> pl.Expr:
    """After `with_clustering`: the number of clusters on which the estimate's variance rests."""
    return pl.col(f"{name} moved")


def own_variance(scale: Scale, e: Estimate) -> pl.Expr:
    """A proportion's variance follows from its size."""
    if scale.method == "proportion":
        return (e.value * (1 - e.value) / e.size).fill_nan(0.0)
    return e.variance


def _design_effect(name: str, scale: Scale) -> Fields:
    """By what factor the clusters raise the variance, and with how many degrees of freedom."""
    e = Estimate.read(name)
    u2, u4, h2, h3, h4 = (pl.col(f"{name} {part}") for part in ("u2", "u4", "h2", "h3", "h4"))
    variance = own_variance(scale, e)
    seen = pl.when(variance > 0).then(u2 / variance).otherwise(1.0).clip(lower_bound=1)
    effect = seen
    if not scale.is_of_amounts:
        # A few errors show little of how errors cluster. The fewer there are, the more we assume
        # that the rows of a cluster are all alike (our own step).
        if scale.method == "proportion":
            step, if_alike = pl.max_horizontal(e.value, 1 - e.value) / e.size, e.size * h2
        else:
            step = pl.max_horizontal(e.rise, e.fall)
            if_alike = pl.min_horizontal(e.size * h2, f"{name} cluster rows")
        errors = (variance / step**2 / seen).fill_nan(0.0)
        effect = seen + (if_alike - seen).clip(lower_bound=0) * (-errors / _FEW_ERRORS).exp()
    # Satterthwaite's approximation. A cluster's part in the variance follows its share where rows
    # are independent, and the square of its share where they are all alike.
    apart = 1 / effect
    concentration = (
        apart**2 * h2 + 2 * apart * (1 - apart) * h3 / h2 + (1 - apart) ** 2 * h4 / h2**2
    )
    freedom = (1 - h2) / concentration
    if scale.method in ("jackknife", "delong"):
        # Shares of the rows do not show that a rare class lies in a few clusters. Kurtosis does.
        freedom = pl.min_horizontal(freedom, (3 * u2**2 / u4).fill_nan(None))
    return {f"{name} effect": effect, f"{name} cluster freedom": freedom.clip(lower_bound=1)}


def _clustered(name: str, scale: Scale) -> Estimate:
    e, freedom = Estimate.read(name), pl.col(f"{name} cluster freedom")
    found = e.scaled(pl.col(f"{name} effect"))._replace(
        # One cluster shows nothing of how clusters vary.
        value=pl.when(pl.col(f"{name} h2") < 1 - 1e-9).then(e.value),
        freedom=freedom,
    )
    if scale.method == "proportion":
        # Korn and Graubard (1998) put the degrees of freedom into the effective sample size.
        return found._replace(size=found.size * (Z_95 / student_quantile(Z_95, freedom)) ** 2)
    skewness = (pl.col(f"{name} u3") / pl.col(f"{name} u2") ** 1.5).fill_nan(0.0).clip(-1, 1)
    if scale.is_of_amounts:
        # A few clusters can lack the skew that their many rows show.
        of_rows = (found.third / found.variance**1.5).fill_nan(0.0).clip(-1, 1)
        skewness = pl.when(of_rows.abs() > skewness.abs()).then(of_rows).otherwise(skewness)
    return found._replace(third=skewness * found.variance**1.5)


def sharing_clusters(
    scale: Scale, base: Estimate, other: Estimate, covariance: pl.Expr
) -> tuple[Estimate, Estimate]:
    """Two samples from the same clusters, as if independent with the same variance of their gap.

    What a cluster does to both alike cancels, but the gap is never surer than with no clusters.
    """
    a, b = own_variance(scale, base), own_variance(scale, other)
    least = a / base.design_effect + b / other.design_effect
    # Proportions allow for their degrees of freedom in their variances, and so must this.
    freedom = pl.max_horizontal(base.freedom, other.freedom)
    if scale.method == "proportion":
        covariance = covariance * (student_quantile(Z_95, freedom) / Z_95) ** 2
    factor = (pl.max_horizontal(a + b - 2 * covariance, least) / (a + b)).fill_nan(1.0)
    # Clusters that both share count once in the degrees of freedom of the gap.
    most = pl.when(covariance != 0).then(freedom / 2).otherwise(freedom).clip(lower_bound=1)
    base, other = (e._replace(freedom=e.freedom.clip(upper_bound=most)) for e in (base, other))
    return base.scaled(factor), other.scaled(factor)
