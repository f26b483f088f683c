"""The measure behind a variance, which keeps its digits where the mean dwarfs the spread."""

from dataclasses import dataclass

import polars as pl

from polars_metrics._core.scope import Fields, Window
from polars_metrics._tally.measures import Aggregate, Measure

_SPLITTER = 2.0**29 + 1
"""Veltkamp's factor, which cuts a Float64 after its first 24 bits."""


@dataclass(frozen=True, eq=False)
class Spread(Measure):
    """Three columns: the weight, the mean, and `m2`, the weighted sum of squared deviations."""

    amount: pl.Expr
    """Null in a row that does not count."""
    weight: pl.Expr | None = None
    """Positive wherever there is an amount."""
    within: pl.Expr | None = None
    """Where each row is a cell already: its own `m2`."""

    def columns(self, name: str) -> list[str]:
        return [f"{name}_weight", f"{name}_mean", f"{name}_m2"]

    def aggregates(self, name: str) -> dict[str, Aggregate]:
        x = self.amount
        # A plain sum of large values drifts. That of their first 24 bits is exact.
        head = x * _SPLITTER - (x * _SPLITTER - x)
        found = {
            "rows": Aggregate("count", (x.is_not_null(),)),
            "head": Aggregate("sum", (head,)),
            "tail": Aggregate("sum", (x - head,)),
        }
        if self.weight is None:
            found["variance"] = Aggregate("variance", (x,))
        else:
            # No engine streams a weighted variance, but it follows from two covariances.
            w = pl.when(x.is_not_null()).then(self.weight)
            found["w"] = Aggregate("sum", (w,))
            found["cov(w, x)"] = Aggregate("covariance", (w, x))
            found["cov(wx, x)"] = Aggregate("covariance", (w * x, x))
        if self.within is not None:
            found["within"] = Aggregate("sum", (self.within,))
        return {f"{name} {part}": aggregate for part, aggregate in found.items()}

    def finer_cells(self, name: str) -> Fields:
        """The covariances cancel where weights are far apart, so such rows are summed apart."""
        if self.weight is None:
            return {}
        size = pl.when(self.weight > 0).then((self.weight.log() / 2).floor())
        return {"weight's size": size.cast(pl.Int32, strict=False)}

    def from_aggregates(self, name: str) -> Fields:
        def part(suffix: str) -> pl.Expr:
            return pl.col(f"{name} {suffix}")

        rows = part("rows").cast(pl.Float64)
        mean = part("head") / rows + part("tail") / rows
        if self.weight is None:
            weight, m2 = rows, rows * part("variance")
        else:
            weight = part("w")
            with_x, with_wx = (
                pl.when(rows > 1).then(part(f"cov({of}, x)")).otherwise(0.0) for of in ("w", "wx")
            )
            shift = with_x * rows / weight
            m2 = (rows * (with_wx - mean * with_x - shift * with_x)).clip(lower_bound=0)
            mean = mean + shift
        if self.within is not None:
            m2 = m2 + part("within")
        values = weight, *(pl.when(rows > 0).then(value).otherwise(0.0) for value in (mean, m2))
        return dict(zip(self.columns(name), values, strict=True))

    def before_merging(self, name: str, window: Window) -> Fields:
        weight, mean, _ = map(pl.col, self.columns(name))
        return {
            f"{name} centre": (window((weight * mean).sum()) / window(weight.sum())).fill_nan(0)
        }

    def merged(self, name: str) -> Fields:
        """The formula of Chan, Golub and LeVeque (1979), with their correction for rounding."""
        weight, mean, m2 = map(pl.col, self.columns(name))
        centre = pl.col(f"{name} centre")
        deviation = pl.when(weight > 0).then(mean - centre)
        drift = ((weight * deviation).sum() / weight.sum()).fill_nan(0.0)
        between = (weight * deviation**2).sum() - drift**2 * weight.sum()
        values = weight.sum(), centre.max() + drift, m2.sum() + between.clip(lower_bound=0)
        return dict(zip(self.columns(name), values, strict=True))

    def of_stored(self, name: str) -> "Spread":
        weight, mean, m2 = (pl.col(column).cast(pl.Float64) for column in self.columns(name))
        return Spread(pl.when(weight > 0).then(mean), weight, m2)

    def repeated(self, times: pl.Expr) -> "Spread":
        weight = times.cast(pl.Float64) if self.weight is None else self.weight * times
        return Spread(self.amount, weight, None if self.within is None else self.within * times)


@dataclass(frozen=True, eq=False)
class Comoment(Measure):
    """One column: the weighted sum of the products of two amounts' deviations from their means.

    It is counted beside the two amounts' own `Spread`, whose names are in `of`, and reads theirs.
    """

    of: tuple[str, str]
    x: Spread
    y: Spread
    within: pl.Expr | None = None
    """Where each row is a cell already: its own sum."""

    def aggregates(self, name: str) -> dict[str, Aggregate]:
        x, y, weight = self.x.amount, self.y.amount, self.x.weight
        found = {"cov": Aggregate("covariance", (x if weight is None else weight * x, y))}
        if self.within is not None:
            found["within"] = Aggregate("sum", (self.within,))
        return {f"{name} {part}": aggregate for part, aggregate in found.items()}

    def from_aggregates(self, name: str) -> Fields:
        (x, y), covariance = self.of, pl.col(f"{name} cov")
        if self.x.weight is not None:
            covariance -= self.x.from_aggregates(x)[f"{x}_mean"] * pl.col(f"{y} cov(w, x)")
        rows = pl.col(f"{x} rows")
        found = pl.when(rows > 1).then(rows * covariance).otherwise(0.0)
        return {name: found if self.within is None else found + pl.col(f"{name} within")}

    def merged(self, name: str) -> Fields:
        weight = pl.col(f"{self.of[0]}_weight")
        x, y = (
            pl.when(weight > 0).then(pl.col(f"{n}_mean") - pl.col(f"{n} centre")) for n in self.of
        )
        drift = ((weight * x).sum() * (weight * y).sum() / weight.sum()).fill_nan(0.0)
        return {name: pl.col(name).sum() + (weight * x * y).sum() - drift}

    def of_stored(self, name: str) -> Measure:
        x, y = self.x.of_stored(self.of[0]), self.y.of_stored(self.of[1])
        return Comoment(self.of, x, y, pl.col(name).cast(pl.Float64))

    def repeated(self, times: pl.Expr) -> Measure:
        within = None if self.within is None else self.within * times
        return Comoment(self.of, self.x.repeated(times), self.y.repeated(times), within)
