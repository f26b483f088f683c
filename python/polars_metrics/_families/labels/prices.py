"""`cost` where each row has its own price. It is then a mean loss, not a formula of counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_metrics._core.checks import GroupCheck, RowCheck
from polars_metrics._core.columns import Column, IntoColumn
from polars_metrics._core.errors import OptionError
from polars_metrics._core.options import PRICES, Options, number
from polars_metrics._core.wording import advice, option
from polars_metrics._families.labels.counts import Counts
from polars_metrics._families.labels.family import LABELS
from polars_metrics._families.losses.family import AmountMetrics
from polars_metrics._families.losses.metric import Loss, StatisticMetric
from polars_metrics._families.losses.samples import Sample
from polars_metrics._families.metric import Metric
from polars_metrics._inputs.numbers import Floor, read_amount
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.rows import read_label_rows
from polars_metrics._inputs.scores import Checks
from polars_metrics._inputs.two_class import read_flags


def price(name: str, value: object) -> float | IntoColumn:
    """Checks the option."""
    if value is None:
        raise OptionError(
            f"cost needs {option(name)}, a price of 0 or more."
            + advice(" If the verb has no such option, pass pm.cost.using(...) as the metric.", "")
        )
    return value if isinstance(value, str | pl.Expr) else number(name, value)


def read_prices(
    given: Mapping[str, object], columns: Mapping[str, Column]
) -> tuple[dict[str, pl.Expr], list[RowCheck]]:
    """Each row's `fp_cost` and `fn_cost`, whether they are given as numbers or as columns."""
    prices, checks = {}, []
    for name in PRICES:
        if name in columns:
            prices[name], own = read_amount(columns[name], Floor(0, inclusive=True))
            checks += own
        elif isinstance(given[name], float):
            prices[name] = pl.lit(given[name], pl.Float64)
        else:
            raise OptionError(f"pass a column of prices as the verb's own {option(name)}.")
    return prices, checks


@dataclass(frozen=True, eq=False, kw_only=True)
class PricedCost(Loss):
    """Its formula is that of `cost`, which is given the counts of a single row."""

    @property
    def options(self) -> tuple[str, ...]:
        return "positive", "threshold", "weight", "unanswered", "zero_division"

    def why_no_wrong_answer(self) -> None:
        return None

    def apply(self, *inputs: object) -> pl.Expr:
        (loss,) = inputs
        assert isinstance(loss, pl.Expr)
        return loss

    def read(self, columns: Mapping[str, Column], options: Options) -> Sample:
        if "repeats" in columns:
            raise OptionError(f"with a column of prices, only a verb takes {option('count')}.")
        rows = read_label_rows(columns, options)
        flags = read_flags([rows.truth, rows.predicted], options.positive)
        y, p = (column.expr for column in flags.columns)
        if options.counts_unanswered:
            p = p.fill_null(~y)
        prices, checks = read_prices(self.arguments, columns)
        one_row = Counts(*(cell.cast(pl.Float64) for cell in (y & p, ~y & p, y & ~p, ~y & ~p)))
        needed = [y, p, *prices.values()]
        complete = pl.all_horizontal(each.is_not_null() for each in needed)

        def of_labels(truth: Column, predicted: Column) -> list[GroupCheck]:
            return read_flags([truth, predicted], options.positive).group_checks

        return Sample(
            (self.formula(one_row, **prices),),
            complete,
            rows.weight,
            Checks(
                [*rows.checks, *flags.row_checks, *checks],
                {"truth": rows.truth, "predicted": rows.predicted},
                of_labels,
            ),
        )


class PricedCosts(AmountMetrics):
    reads_labels, sums_prefix = True, "priced"

    def true_class(self, observations: Observations) -> tuple[str, Column] | None:
        return LABELS.true_class(observations)

    def needed(self, metric: StatisticMetric, observations: Observations) -> list[pl.Expr]:
        prices = [observations.columns[name].expr for name in observations.options.prices]
        return [*LABELS.needed(metric, observations), *prices]


def with_prices(metric: Metric) -> Metric:
    """The metric that takes over from `cost` where a price is a column."""
    if (
        all(isinstance(metric.arguments.get(name, 0.0), float) for name in PRICES)
        or not metric.is_built_in
    ):
        return metric
    facts = {name: getattr(metric, name) for name in ("formula", "stem", "range", "arguments")}
    return PricedCost(family=PRICED_COSTS, **facts)


PRICED_COSTS = PricedCosts()
