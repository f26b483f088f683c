"""The statistics of a group's rows that losses and regression metrics are made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from polars_metrics._core.scope import field, total
from polars_metrics._families.losses.samples import Sample
from polars_metrics._inference.means import Moments
from polars_metrics._tally.measures import Count, Extreme, Measure, Sum
from polars_metrics._tally.spread import Spread


@dataclass(frozen=True)
class Sums:
    """Names the measures of one sample in a tally, and reads them back."""

    prefix: str
    weighted: bool

    def name(self, *parts: str) -> str:
        return "_".join([self.prefix, *parts])

    def col(self, *parts: str) -> pl.Expr:
        return pl.col(self.name(*parts))

    def of_rows(self, sample: Sample, *, squares: bool) -> dict[str, Measure]:
        measures: dict[str, Measure] = {self.name("count"): Count(sample.complete)}
        if sample.weight is not None:
            measures[self.name("weight")] = Sum(sample.kept(sample.weight))
        if sample.weight is not None and squares:
            measures[self.name("weight_sq")] = Sum(sample.kept(sample.weight**2))
        return measures

    def of_value(
        self, name: str, sample: Sample, value: pl.Expr, *, moments: bool = False
    ) -> dict[str, Measure]:
        """The weighted sum of a value, and with `moments` the further sums of an interval."""
        x, w = sample.kept(value), sample.weight
        powers = {"sum": x, "sum2": x**2, "sum3": x**3} if moments else {"sum": x}
        terms = {part: power if w is None else w * power for part, power in powers.items()}
        if w is not None and moments:
            terms |= {"wsum": w**2 * x, "wsum2": w**2 * x**2}
        return {self.name(name, part): Sum(term) for part, term in terms.items()}

    @property
    def mass(self) -> pl.Expr:
        return self.col("weight" if self.weighted else "count").cast(pl.Float64)

    def mean(self, name: str) -> pl.Expr:
        return self.col(name, "sum") / self.mass

    def moments(self, name: str) -> Moments:
        wx, wx2, wx3 = (self.col(name, part) for part in ("sum", "sum2", "sum3"))
        if not self.weighted:
            return Moments(self.mass, self.mass, wx, wx2, wx3, wx, wx2)
        w2x, w2x2 = self.col(name, "wsum"), self.col(name, "wsum2")
        return Moments(self.mass, self.col("weight_sq"), wx, wx2, wx3, w2x, w2x2)


@dataclass(frozen=True, eq=False)
class Statistic(ABC):
    name: str
    """Part of the stored format: metrics that name the same statistic share its sums."""
    of: Callable[..., pl.Expr]
    """Each row's value, from a sample's inputs."""
    merges: ClassVar[bool] = True

    def values(self, sample: Sample) -> pl.Expr:
        return sample.kept(self.of(*sample.inputs))

    @abstractmethod
    def of_rows(self, sample: Sample) -> pl.Expr:
        """As an aggregation."""

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        return {}

    def of_tally(self, sums: Sums) -> pl.Expr:
        raise NotImplementedError("A statistic that does not merge has no tally.")


class RowCount(Statistic):
    def of_rows(self, sample: Sample) -> pl.Expr:
        return total(sample.complete)

    def of_tally(self, sums: Sums) -> pl.Expr:
        return sums.col("count")


class Mean(Statistic):
    def of_rows(self, sample: Sample) -> pl.Expr:
        if sample.weight is None:
            return self.values(sample).mean()
        return (self.values(sample) * sample.weight).sum() / sample.kept(sample.weight).sum()

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        return sums.of_value(self.name, sample, self.of(*sample.inputs))

    def of_tally(self, sums: Sums) -> pl.Expr:
        return sums.mean(self.name)


class Largest(Statistic):
    def of_rows(self, sample: Sample) -> pl.Expr:
        return self.values(sample).max()

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        return {sums.name(self.name, "max"): Extreme("max", self.values(sample))}

    def of_tally(self, sums: Sums) -> pl.Expr:
        return sums.col(self.name, "max")


class Variance(Statistic):
    """Exactly 0 for equal values. Their computed variance is rounding noise, so the range tells."""

    def of_rows(self, sample: Sample) -> pl.Expr:
        x = self.values(sample)
        variance = x.var(ddof=0)
        if sample.weight is not None:
            # Two passes, which hold the rows. Only a verb can split a group to keep its digits.
            w = sample.kept(sample.weight)
            variance = (w * (x - (w * x).sum() / w.sum()) ** 2).sum() / w.sum()
        return pl.when(x.max() > x.min()).then(variance).otherwise(0.0)

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        x = self.values(sample)
        return {
            sums.name(self.name): Spread(x, sample.weight),
            sums.name(self.name, "min"): Extreme("min", x),
            sums.name(self.name, "max"): Extreme("max", x),
        }

    def of_tally(self, sums: Sums) -> pl.Expr:
        least, most, m2, mass = (sums.col(self.name, p) for p in ("min", "max", "m2", "weight"))
        return pl.when(most > least).then(m2 / mass).otherwise(0.0)


class Median(Statistic):
    merges = False

    def of_rows(self, sample: Sample) -> pl.Expr:
        if sample.weight is None:
            return self.values(sample).median()
        rows = pl.struct(x=self.values(sample), w=sample.weight).implode()
        rows = rows.list.filter(field("x").is_not_null()).list.eval(
            pl.element().sort_by(field("x"))
        )
        below = field("w").cum_sum() / field("w").sum()
        # As with repeated rows: where half the weight ends at a value, take the midpoint.
        low, high = (field("x").filter(below > 0.5 + slack).first() for slack in (-1e-13, 1e-13))
        return rows.list.agg((low + high) / 2)
