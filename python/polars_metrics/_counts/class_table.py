"""From the cells of a matrix to a row for each class.

Each cell is entered twice, under its true class and under its predicted class, and the entries
are summed by label. The cost follows the cells seen, whatever the number of classes.
"""

from dataclasses import dataclass

import polars as pl

from polars_metrics._counts.binary import mass_name
from polars_metrics._counts.scope import Fields, Get, Window
from polars_metrics._inputs.labels import Classing


@dataclass(frozen=True, eq=False)
class ClassTable:
    classing: Classing
    weighted: bool
    powers: tuple[int, ...] = ()
    """The powers of the distance between classes that weighted kappa asks for."""

    def entry(self, cell: Get, as_truth: pl.Expr) -> Fields:
        """What a cell adds to its true class, or else to its predicted class."""
        truth, predicted, mass = cell("truth"), cell("predicted"), cell(mass_name(self.weighted))
        wrong = truth != predicted

        def where(condition: pl.Expr, amount: pl.Expr = mass) -> pl.Expr:
            return pl.when(condition).then(amount).otherwise(0)

        fields = {
            "tp": where(as_truth & ~wrong),
            "fp": where(~as_truth & wrong),
            "fn": where(as_truth & wrong),
        }
        if self.weighted:
            filled = (mass > 0).cast(pl.Int64)
            fields["cells_owned"] = where(as_truth & wrong.is_not_null(), filled)
            fields["cells_touched"] = where(as_truth & ~wrong | wrong, filled)
        for power in self.powers:
            gap = (self.classing.position(truth) - self.classing.position(predicted)).abs()
            fields[f"distance_{power}"] = where(as_truth & wrong, mass * gap.cast(float) ** power)
        return {"label": pl.when(as_truth).then(truth).otherwise(predicted), **fields}

    def completion(self, row: Get, window: Window) -> Fields:
        """The fields of a class that depend on the other classes of its group."""
        tp, fp, fn = row("tp"), row("fp"), row("fn")
        tn = window((tp + fn).sum()) - tp - fp - fn
        if self.weighted:
            # Subtracting weights leaves rounding noise, which would make 0/0 look defined.
            untouched = window(row("cells_owned").sum()) - row("cells_touched")
            tn = pl.when(untouched > 0).then(tn.clip(lower_bound=0)).otherwise(0.0)
        return {"tn": tn} | {f"reach_{p}": self._reach(row, window, p) for p in self.powers}

    def _reach(self, row: Get, window: Window, power: int) -> pl.Expr:
        """The summed distance from this class to every prediction of the group."""
        place = self.classing.position(row("label")).cast(pl.Float64).fill_null(0)
        mass = (row("tp") + row("fp")).cast(pl.Float64)
        if power == 2:
            size = window(mass.sum())
            mean = window((mass * place).sum()) / size
            # Moments about the mean, so that distant positions do not cancel.
            centred = place - mean
            return size * centred**2 + window((mass * centred**2).sum())

        def below_less_above(amount: pl.Expr) -> pl.Expr:
            return 2 * window(amount.cum_sum(), order_by=place) - window(amount.sum())

        return place * below_less_above(mass) - below_less_above(mass * place)
