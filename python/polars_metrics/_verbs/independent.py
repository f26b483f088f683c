"""Tests of two models that scored different examples, as in an A/B test."""

import polars as pl

from polars_metrics._formulas.intervals import satterthwaite, student_quantile, to_unit
from polars_metrics._formulas.registry import Request
from polars_metrics._formulas.significance import (
    SIDES,
    Test,
    least_p,
    likelihood_z,
    normal_p,
    standardized,
    student_to_normal,
    two_shares_z,
)
from polars_metrics._verbs.score_metrics import slope_of


def independent_test(request: Request, z: float) -> Test:
    """From each side's value, bounds and variance, in columns that end with the side's name."""
    name = request.name
    rows = pl.sum_horizontal(
        f"{'n_scored' if request.reads_scores else 'n'} {side}" for side in SIDES
    )
    counts = rows, pl.lit(0, pl.Int64)

    def both(column: str) -> tuple[pl.Expr, pl.Expr]:
        return pl.col(f"{column} baseline"), pl.col(f"{column} candidate")

    (base, other), sizes = both(name), both(f"{name} size")
    if request.interval in ("wilson", "delta"):
        # Newcombe's interval, from each side's own.
        lows, highs = both(f"{name}_low"), both(f"{name}_high")
        below = ((other - lows[1]) ** 2 + (highs[0] - base) ** 2).sqrt()
        above = ((highs[1] - other) ** 2 + (base - lows[0]) ** 2).sqrt()
        # An estimated size can be too large on a few rows, so it gets the more cautious test.
        test = two_shares_z if request.interval == "wilson" else likelihood_z
        score = test(to_unit(request, other), sizes[1], to_unit(request, base), sizes[0])
        usable = pl.when((sizes[0] > 0) & (sizes[1] > 0))
        return Test(*counts, below, above, usable.then(normal_p(score)))
    variances = both(f"{name} variance")
    if request.interval == "delong":
        # A perfect ranking has no variance, however few its rows.
        variance = pl.sum_horizontal(
            (
                pl.when(v == 0).then(1 / n**2).otherwise(v)
                for v, n in zip(variances, sizes, strict=True)
            ),
            ignore_nulls=False,
        )
        margin, p = z * variance.sqrt(), normal_p(standardized(other - base, variance))
    else:
        # Welch's test.
        v, w = (
            slope_of(request, m) ** 2 * v
            for m, v in zip(both(f"{name} mean"), variances, strict=True)
        )
        freedom = satterthwaite(v, sizes[0], w, sizes[1]).fill_nan(sizes[0] - 1)
        freedom = pl.when(freedom >= 1).then(freedom)
        # Equal losses show nothing of how far another could lie.
        margin = pl.when(v + w > 0).then(student_quantile(z, freedom) * (v + w).sqrt())
        p = normal_p(student_to_normal(standardized(other - base, v + w), freedom))
        least = pl.when(v + w == 0).then(least_p(pl.min_horizontal(sizes))).otherwise(0.0)
        p = p.clip(lower_bound=least)
    return Test(*counts, margin, margin, p)
