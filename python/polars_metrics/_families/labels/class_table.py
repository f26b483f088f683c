"""From the cells of a matrix to a row for each class.

Each cell is entered twice, under its true class and under its predicted class, and the entries
are summed by label. The cost follows the cells seen, whatever the number of classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.scope import Fields, Get, Window
from polars_metrics._families.labels.binary import mass_name
from polars_metrics._inputs.labels import LabelSpace
from polars_metrics._inputs.unanswered import is_right


@dataclass(frozen=True, eq=False)
class OneAgainstRest:
    space: LabelSpace
    weighted: bool
    powers: tuple[int, ...] = ()
    """The powers of the distance between classes that weighted kappa asks for."""
    misses: bool = False
    """Whether a null prediction is a miss. It is then a false positive of the null label."""

    def entry(self, cell: Get, as_truth: pl.Expr) -> Fields:
        """What a cell adds to its true class, or else to its predicted class."""
        truth, predicted, mass = cell("truth"), cell("predicted"), cell(mass_name(self.weighted))
        wrong = ~is_right(truth, predicted, self.misses)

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
            gap = (self.space.position(truth) - self.space.position(predicted)).abs()
            fields[f"distance_{power}"] = where(as_truth & wrong, mass * gap.cast(float) ** power)
        return {"label": pl.when(as_truth).then(truth).otherwise(predicted), **fields}

    def completion(self, row: Get, window: Window) -> Iterator[Fields]:
        """The fields of a class that depend on the others of its group, step by step."""
        tp, fp, fn = row("tp"), row("fp"), row("fn")
        tn = window((tp + fn).sum()) - tp - fp - fn
        if self.weighted:
            # Subtracting weights leaves rounding noise, which would make 0/0 look defined.
            untouched = window(row("cells_owned").sum()) - row("cells_touched")
            tn = pl.when(untouched > 0).then(tn.clip(lower_bound=0)).otherwise(0.0)
        yield {"tn": tn}
        if self.powers:
            yield from self._reach(row, window)

    def _reach(self, row: Get, window: Window) -> Iterator[Fields]:
        """The summed distance from a class to every prediction of its group."""
        place, mass = row("place"), (row("tp") + row("fp")).cast(pl.Float64)
        yield {"place": self.space.position(row("label")).cast(pl.Float64).fill_null(0)}
        # Measured from the mean prediction, so that large positions do not cancel.
        yield {"place": place - window((mass * place).sum()) / window(mass.sum())}

        def below_less_above(amount: pl.Expr) -> pl.Expr:
            return 2 * window(amount.cum_sum(), order_by=place) - window(amount.sum())

        reach = {
            1: place * below_less_above(mass) - below_less_above(mass * place),
            2: place**2 * window(mass.sum()) + window((mass * place**2).sum()),
        }
        yield {f"reach_{power}": reach[power] for power in self.powers}
