"""The statistics of a group's rows that losses and regression metrics are made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from polars_metrics._core.arrays import Array
from polars_metrics._core.scope import Fields, field, total
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.outcomes import floats
from polars_metrics._inference.variances import Moments
from polars_metrics._tally.measures import Count, Extreme, Measure, Sum
from polars_metrics._tally.spread import Comoment, Spread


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
        self, name: str, sample: Sample, value: pl.Expr, *, moments: int = 1
    ) -> dict[str, Measure]:
        """The weighted sum of a value, and for an interval those of its powers up to `moments`."""
        x, w = sample.kept(value), sample.weight
        powers = dict([("sum", x), ("sum2", x * x), ("sum3", x * x * x)][:moments])
        terms = {part: power if w is None else w * power for part, power in powers.items()}
        if w is not None and moments > 1:
            terms |= {"wsum": w**2 * x, "wsum2": w**2 * x**2}
        return {self.name(name, part): Sum(term) for part, term in terms.items()}

    def of_side(self, side: str) -> "Sums":
        """In a tally of pairs: the sums of one model's own statistics."""
        return Sums(self.name(side), self.weighted)

    @property
    def mass_name(self) -> str:
        return self.name("weight" if self.weighted else "count")

    @property
    def squares_name(self) -> str:
        return self.name("weight_sq" if self.weighted else "count")

    def mean(self, name: str) -> pl.Expr:
        return self.col(name, "sum") / pl.col(self.mass_name)

    def moments(self, groups: pl.DataFrame, name: str, *, is_skewed: bool = True) -> Moments:
        def read(part: str) -> Array:
            return floats(groups[self.name(name, part)])

        mass, squares = floats(groups[self.mass_name]), floats(groups[self.squares_name])
        third, prefix = read("sum3") if is_skewed else 0.0, "wsum" if self.weighted else "sum"
        return Moments(
            mass, squares, read("sum"), read("sum2"), third, read(prefix), read(f"{prefix}2")
        )


@dataclass(frozen=True, eq=False)
class Statistic(ABC):
    name: str
    """Part of the stored format: metrics that name the same statistic share its sums."""
    of: Callable[..., pl.Expr]
    """Each row's value, from a sample's inputs."""
    merges: ClassVar[bool] = True
    lost_rows: ClassVar[int] = 0
    """Of n rows, it is too small by this many nths, on average."""

    def values(self, sample: Sample) -> pl.Expr:
        return sample.kept(self.of(*sample.inputs))

    @abstractmethod
    def of_rows(self, sample: Sample) -> pl.Expr:
        """As an aggregation."""

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        return {}

    def of_tally(self, sums: Sums) -> pl.Expr:
        raise NotImplementedError("A statistic that does not merge has no tally.")

    def terms(self, sample: Sample) -> Fields:
        """For the delta method: the values of each row whose means it is a function of."""
        return {}

    def slopes(self, means: Mapping[str, Array]) -> Mapping[str, Array | float]:
        """Its slope in the mean of each of its `terms`."""
        return {}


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

    def terms(self, sample: Sample) -> Fields:
        return {self.name: self.of(*sample.inputs)}

    def slopes(self, means: Mapping[str, Array]) -> Mapping[str, Array | float]:
        return {self.name: 1.0}


class Largest(Statistic):
    def of_rows(self, sample: Sample) -> pl.Expr:
        return self.values(sample).max()

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        return {sums.name(self.name, "max"): Extreme("max", self.values(sample))}

    def of_tally(self, sums: Sums) -> pl.Expr:
        return sums.col(self.name, "max")


class Variance(Statistic):
    """Exactly 0 for equal values. Their computed variance is rounding noise, so the range tells."""

    lost_rows = 1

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

    def terms(self, sample: Sample) -> Fields:
        x = self.of(*sample.inputs)
        return {self.name: x, f"{self.name}_sq": x * x}

    def slopes(self, means: Mapping[str, Array]) -> Mapping[str, Array | float]:
        return {self.name: -2 * means[self.name], f"{self.name}_sq": 1.0}


@dataclass(frozen=True, eq=False)
class Covariance(Statistic):
    """Of the truth and the predictions. It needs the `Variance` of each, under those names."""

    name: str = "comoment"
    of: Callable[..., pl.Expr] = pl.Expr.mul

    def of_rows(self, sample: Sample) -> pl.Expr:
        x, y = _both(sample)
        if sample.weight is None:
            return pl.cov(x, y, ddof=0)
        w = sample.kept(sample.weight)
        x, y = (each - (w * each).sum() / w.sum() for each in (x, y))
        return (w * x * y).sum() / w.sum()

    def measures(self, sample: Sample, sums: Sums) -> dict[str, Measure]:
        x, y = (Spread(each, sample.weight) for each in _both(sample))
        return {sums.name(self.name): Comoment((sums.name("truth"), sums.name("predicted")), x, y)}

    def of_tally(self, sums: Sums) -> pl.Expr:
        return sums.col(self.name) / sums.col("truth", "weight")

    def terms(self, sample: Sample) -> Fields:
        return {"product": self.of(*sample.inputs)}

    def slopes(self, means: Mapping[str, Array]) -> Mapping[str, Array | float]:
        return {"product": 1.0, "truth": -means["predicted"], "predicted": -means["truth"]}


@dataclass(frozen=True, eq=False)
class RankCorrelation(Statistic):
    name: str = "ranks"
    of: Callable[..., pl.Expr] = pl.corr
    merges = False

    def of_rows(self, sample: Sample) -> pl.Expr:
        return self.of(*(each.rank() for each in _both(sample))).fill_nan(None)


def _both(sample: Sample) -> list[pl.Expr]:
    """The truth and the predictions, in the rows that count."""
    return [sample.kept(each) for each in sample.inputs if isinstance(each, pl.Expr)]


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
