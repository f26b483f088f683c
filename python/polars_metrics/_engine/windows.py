"""`window=`: a tally by period becomes a tally by trailing window."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_metrics._core.arrays import Array, np
from polars_metrics._core.errors import OptionError
from polars_metrics._core.groups import Groups
from polars_metrics._core.limits import MOST_WINDOW_CELLS, require_few_periods
from polars_metrics._core.wording import advice, option
from polars_metrics._engine.periods import UNITS, Periods
from polars_metrics._tally.stored import N_PERIODS
from polars_metrics._tally.tally import Tally

_SLOT = "window slot"
"""Numbers the pairs of a group and a period, so that a group's next period has the next number."""


@dataclass(frozen=True)
class Window:
    key: str
    periods: Periods
    length: int

    @classmethod
    def of(cls, given: object, names: Mapping[str, str], schema: pl.Schema) -> "Window":
        """`names` has the user's name for each key of `by=`."""
        example = advice('window={"day": "7d"}', "--window day=7d")
        if not isinstance(given, Mapping) or len(given) != 1:
            raise OptionError(f"{option('window')} takes one key and its length, as in {example}.")
        ((name, length),) = given.items()
        if (key := next((ours for ours in names if names[ours] == name), None)) is None:
            raise OptionError(
                f"{option('window')} has {name!r}, but must name a key of {option('by')}. "
                f"The keys are: {', '.join(map(repr, names.values())) or 'none'}."
            )
        written = isinstance(length, str) and re.fullmatch(r"([1-9][0-9]*)([a-z]+)", length)
        if not written or written[2] not in UNITS:
            units = ", ".join(f"{unit} ({meaning})" for unit, meaning in UNITS.items())
            raise OptionError(
                f"{option('window')} has the length {length!r}. Write a whole number and one "
                f"unit, as in {example}. The units are {units}."
            )
        return cls(key, Periods(name, schema[key], written[2]), int(written[1]))

    def over(self, tally: Tally) -> Tally:
        """Every group gets a cell in every period from the first to the last.

        Rows without a period are in no window. They stay a group of their own. `N_PERIODS` rides
        along as a last key, which splits no group.
        """
        key, others = tally.frame[self.key], tally.groups.without(self.key)
        number = self.periods.numbers(key)
        groups, group = others.numbered(tally.frame)
        first, last = number.min(), number.max()
        steps = last - first + 1 if isinstance(first, int) and isinstance(last, int) else 0
        require_few_periods(len(groups), steps, self.periods.name)
        length, is_dated = min(self.length, steps), number.is_not_null()

        slots = pl.Series(_SLOT, group * steps) + (number - (first or 0))
        dated = tally.frame.drop(tally.groups.keys).with_columns(slots).filter(is_dated)
        single = _merged(replace(tally, groups=Groups((_SLOT,))), dated)
        _require_few_cells(single, length, steps)
        filled = _periods_with_rows(single.frame[_SLOT].to_numpy(), len(groups), steps, length)
        windows = _trailing(single, length, steps)
        if len(empty := np.flatnonzero(filled == 0)):
            # To merge a cell of nulls gives each measure its value for no rows.
            nothing = single.frame.clear(len(empty)).with_columns(pl.Series(_SLOT, empty))
            cells = pl.concat([windows.frame, _merged(single, nothing).frame])
            windows = replace(windows, frame=cells)

        slot = windows.frame[_SLOT]
        every = pl.int_range(steps, eager=True) + (first or 0)
        periods = self.periods.values(every, key).alias(self.key)
        frame = windows.frame.drop(_SLOT).with_columns(
            *(column.gather(slot // steps) for column in groups),
            periods.gather(slot % steps),
            pl.Series(N_PERIODS, filled).gather(slot),
        )
        undated = tally.frame.filter(~is_dated).drop(self.key)
        frame = pl.concat([frame, undated], how="diagonal")[frame.columns]
        return replace(tally, frame=frame, groups=tally.groups.also(N_PERIODS))


def _merged(tally: Tally, *frames: pl.DataFrame) -> Tally:
    """A tally like this one, of these cells."""
    return replace(tally, frame=pl.concat(frames)).regroup(tally.groups, tally.dimensions)


def _trailing(single: Tally, length: int, steps: int) -> Tally:
    """Each binary digit of the length doubles the windows, and a 1 adds a period.

    A running sum would be quicker, but it subtracts, which drifts and cannot undo a maximum.
    """

    def later(tally: Tally, by: int) -> pl.DataFrame:
        slot = pl.col(_SLOT)
        return tally.frame.filter(slot % steps + by < steps).with_columns(slot + by)

    windows, covered = single, 1
    for digit in f"{length:b}"[1:]:
        parts = [windows.frame, later(windows, covered)]
        if digit == "1":
            parts.append(later(single, 2 * covered))
        windows, covered = _merged(single, *parts), 2 * covered + int(digit)
    return windows


def _periods_with_rows(slots: Array, groups: int, steps: int, length: int) -> Array:
    """For each slot, how many periods of its window are among these slots."""
    has_rows = np.zeros(groups * steps, np.int64)
    has_rows[slots] = 1
    so_far = has_rows.reshape(groups, steps).cumsum(axis=1)
    so_far[:, length:] -= so_far[:, : steps - length].copy()
    return so_far.ravel()


def _require_few_cells(single: Tally, length: int, steps: int) -> None:
    """A cell adds to each window that it is in, until the same cell occurs in a later period."""
    if len(single.frame) * length <= MOST_WINDOW_CELLS:
        return
    slot = pl.col(_SLOT)
    step = slot % steps
    following = step.shift(-1, fill_value=steps).over(
        slot // steps, *single.dimensions, order_by=slot
    )
    cells = single.frame.select((following - step).clip(upper_bound=length).sum()).item()
    if cells > MOST_WINDOW_CELLS:
        raise OptionError(
            f"the windows would hold {cells:,} cells, over the limit of {MOST_WINDOW_CELLS:,}. "
            f"Write {option('window')} in a longer unit, or use fewer groups, clusters or bins."
        )
