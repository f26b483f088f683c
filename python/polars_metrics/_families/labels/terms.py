"""Splits a formula over classes in two: a term for each class, and a formula of the terms' sums.

Each term is then computed once, however many metrics mention it, and NumPy adds it up.
"""

from dataclasses import dataclass, field

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by


@dataclass(frozen=True, eq=False)
class Terms:
    """`sum` and `min` note a term, and give the column in which its aggregate will be."""

    sums: dict[str, pl.Expr] = field(default_factory=dict)
    minima: dict[str, pl.Expr] = field(default_factory=dict)

    def sum(self, term: pl.Expr) -> pl.Expr:
        return _noted(self.sums, "sum", term.cast(pl.Float64).fill_null(0.0))

    def min(self, term: pl.Expr) -> pl.Expr:
        return _noted(self.minima, "min", term)

    def aggregated(self, classes: pl.DataFrame, group: Array, groups: int) -> pl.DataFrame:
        """A row for each group. `group` has that of each class."""
        terms, columns = evaluated(classes, self.sums | self.minima), []
        for name in self.sums:
            columns.append(pl.Series(name, sum_by(group, terms[name].to_numpy(), groups)))
        for name in self.minima:
            least = np.full(groups, np.nan)
            np.fmin.at(least, group, terms[name].to_numpy())
            columns.append(pl.Series(name, least, nan_to_null=True))
        return pl.DataFrame(columns)


def _noted(terms: dict[str, pl.Expr], kind: str, term: pl.Expr) -> pl.Expr:
    name = next(
        (name for name, known in terms.items() if known.meta.eq(term)), f"{kind} {len(terms)}"
    )
    terms[name] = term
    return pl.col(name)


def evaluated(frame: pl.DataFrame, formulas: dict[str, pl.Expr]) -> pl.DataFrame:
    """The frame with these columns. On many rows it pays to share the formulas' common parts."""
    if len(frame) < 10_000:
        return frame.with_columns(**formulas)
    return frame.lazy().with_columns(**formulas).collect(engine="in-memory")
