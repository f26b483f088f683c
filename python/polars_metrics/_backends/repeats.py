"""Rows that each stand for a number of equal rows, as `count=` says."""

from dataclasses import replace

import polars as pl

from polars_metrics._core.checks import assertion, collect
from polars_metrics._core.columns import Column
from polars_metrics._core.errors import DataError
from polars_metrics._core.limits import MOST_TALLIED_ROWS
from polars_metrics._core.wording import option
from polars_metrics._inputs.numbers import read_repeats, too_many_message
from polars_metrics._tally.measures import Sum
from polars_metrics._tally.tally import Spec

MOST_COPIES = 30_000_000
"""Of rows that are written out because a metric needs each one."""

_TOTAL = "sum of repeats"


def repeated_spec(spec: Spec, repeats: Column) -> Spec:
    """What to count in the rows as they are, to get the spec's tally of the rows repeated."""
    times, checks = read_repeats(repeats)
    measures = {name: measure.repeated(times) for name, measure in spec.measures.items()}
    measures[_TOTAL] = Sum(times.cast(pl.Float64))  # Unlike the counts, it cannot wrap around.
    return replace(spec, measures=measures, row_checks=[*checks, *spec.row_checks])


def within_limit(cells: pl.DataFrame, repeats: Column) -> pl.DataFrame:
    """The cells of a `repeated_spec`, unless their counts may have wrapped around."""
    if cells[_TOTAL].sum() > MOST_TALLIED_ROWS:
        raise DataError(too_many_message(repeats.name))
    return cells.drop(_TOTAL)


def written_out(rows: pl.LazyFrame, repeats: Column, what: str) -> pl.LazyFrame:
    """Each row as often as it counts, for work that needs the rows themselves."""
    times, checks = read_repeats(repeats)
    held = collect(rows.filter(assertion(checks)))
    copies = held.select((times.cast(pl.Float64) - 1).sum()).item()
    if copies > MOST_COPIES:
        raise DataError(
            f"{what} needs each row, and {repeats.name} asks for {copies:,.0f} copies, over the "
            f"limit of {MOST_COPIES:,}. Counts and sums have no such limit: for scores, "
            f"pass {option('bins')}."
        )
    places = held.select(pl.row_index().repeat_by(times).explode(empty_as_null=False))
    return held.gather(places.to_series()).lazy()
