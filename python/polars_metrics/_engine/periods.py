"""Numbers the periods of a key, such as its days or months, and turns the numbers back."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from polars_metrics._core.columns import is_text
from polars_metrics._core.errors import DataError, DtypeError
from polars_metrics._core.wording import option

UNITS = {
    **{"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"},
    **{"mo": "months", "q": "quarters", "y": "years", "i": "integers"},
}
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_CLOCK = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_OFFSET = r"(?:Z|[+-]\d\d(?::?\d\d)?)"


@dataclass(frozen=True)
class Periods:
    """Days and longer periods follow the local calendar. Shorter ones are of elapsed time."""

    name: str
    """The user's name for the key."""
    dtype: pl.DataType
    unit: str

    def __post_init__(self) -> None:
        if self.dtype.is_integer():
            units = ["i"]
        elif self.dtype in (pl.Date, pl.Datetime):
            is_date = self.dtype == pl.Date
            units = [u for u in UNITS if u != "i" and not (is_date and u in _SECONDS)]
        elif is_text(self.dtype) or self.dtype == pl.Null:
            return
        else:
            raise DtypeError(
                f"the key {self.name!r} is {self.dtype}, but {option('window')} needs dates, "
                "times with a date, whole numbers, or ISO text such as 2026-03-02."
            )
        if self.unit not in units:
            raise DtypeError(
                f"the key {self.name!r} is {self.dtype}, which cannot be counted in "
                f"{UNITS[self.unit]}. Write {option('window')} in {', '.join(units)}."
            )

    def numbers(self, key: pl.Series) -> pl.Series:
        """Each value's period as an integer. The next period has the next integer."""
        if key.dtype in (pl.Date, pl.Datetime):
            return pl.select(self.number_of_time(pl.lit(key))).to_series()
        if self.dtype == pl.Datetime:  # The times were numbered before they were counted.
            return key
        values = key.drop_nulls().unique()
        if self.unit == "i" or key.dtype == pl.Null:
            whole = values.cast(pl.String) if is_text(key.dtype) else values
            numbers = whole.cast(pl.Int64, strict=False)
        else:
            numbers = self._numbers_of_text(values.cast(pl.String))
        if numbers.has_nulls():
            example = "12" if self.unit == "i" else self._as_text(pl.Series([0]), "")[0]
            raise DataError(
                f"the key {self.name!r} holds {values.filter(numbers.is_null()).min()!r}, which "
                f"{option('window')} cannot count in {UNITS[self.unit]}. Write it like {example}, "
                "or give the window another unit."
            )
        if values.is_empty():
            return pl.Series(dtype=pl.Int64).extend_constant(None, len(key))
        return key.replace_strict(values, numbers, default=None, return_dtype=pl.Int64)

    def number_of_time(self, time: pl.Expr) -> pl.Expr:
        if self.unit in _SECONDS:
            return (time.dt.epoch("ms") // 1000 + self._phase) // _SECONDS[self.unit]
        if self.unit in _MONTHS:
            months = (time.dt.year().cast(pl.Int64) - 1970) * 12 + time.dt.month() - 1
            return months // _MONTHS[self.unit]
        days = time.dt.date().cast(pl.Int64)
        return days if self.unit == "d" else (days + 3) // 7  # Day 0 was a Thursday.

    def values(self, numbers: pl.Series, key: pl.Series) -> pl.Series:
        """The start of each period, in the manner of the key that was numbered."""
        if self.dtype.is_integer() or self.dtype == pl.Null:
            return numbers.cast(self.dtype)
        if is_text(self.dtype):
            is_utc = self.unit in _SECONDS and _has_offset(key.unique().cast(pl.String)).any()
            return self._as_text(numbers, "Z" if is_utc else "")
        starts = self._starts(numbers)
        if not isinstance(self.dtype, pl.Datetime):
            return starts
        starts, zone = starts.cast(pl.Datetime(self.dtype.time_unit)), self.dtype.time_zone
        if zone is None:
            return starts
        if self.unit in _SECONDS:
            return starts.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        # Where the clocks skip midnight, the day starts an hour later.
        midnight, later = (
            start.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            for start in (starts, starts.dt.offset_by("1h"))
        )
        return midnight.fill_null(later)

    @property
    def _phase(self) -> int:
        """In India, an hour of the local clock starts in the middle of an hour of UTC."""
        zone = getattr(self.dtype, "time_zone", None)
        offset = zone and datetime(2025, 1, 1, tzinfo=ZoneInfo(zone)).utcoffset()
        return offset.seconds % _SECONDS[self.unit] if offset else 0

    def _starts(self, numbers: pl.Series) -> pl.Series:
        if self.unit in _SECONDS:
            return ((numbers * _SECONDS[self.unit] - self._phase) * 1000).cast(pl.Datetime("ms"))
        if self.unit in _MONTHS:
            months = pl.lit(numbers) * _MONTHS[self.unit]
            return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()
        return (numbers if self.unit == "d" else numbers * 7 - 3).cast(pl.Date)

    def _as_text(self, numbers: pl.Series, offset: str) -> pl.Series:
        if self.unit == "i":
            return numbers.cast(pl.String)
        formats = {"d": "%F", "w": "%G-W%V", "mo": "%Y-%m", "q": "%Y-Q%q", "y": "%Y"}
        return self._starts(numbers).dt.strftime(formats.get(self.unit, f"%FT%T{offset}"))

    def _numbers_of_text(self, text: pl.Series) -> pl.Series:
        """Null for text that is no ISO date, or that names a span of more than one period."""
        if self.unit in _SECONDS:
            time = self._time_of_text(text)
        else:
            time = self._date_of_text(pl.lit(text))
        return pl.select(self.number_of_time(time)).to_series()

    def _date_of_text(self, text: pl.Expr) -> pl.Expr:
        """A time's date is the one that is written, whatever its offset."""

        def read(pattern: str, ending: str = "", layout: str = "%F") -> pl.Expr:
            return (text.str.extract(f"^{pattern}$") + ending).str.to_date(layout, strict=False)

        dates = [read(rf"(\d{{4}}-\d\d-\d\d)(?:{_CLOCK}{_OFFSET}?)?")]
        if self.unit == "w":
            dates.append(read(r"(\d{4}-W\d\d?)", "-1", "%G-W%V-%u"))
        if self.unit in _MONTHS:
            dates.append(read(r"(\d{4}-\d\d?)", "-01"))
        if self.unit in ("q", "y"):
            year, quarter = (text.str.extract(r"^(\d{4})-Q([1-4])$", n).cast(int) for n in (1, 2))
            dates.append(pl.date(year, 3 * quarter, 1))
        if self.unit == "y":
            dates.append(read(r"(\d{4})", "-01-01"))
        return pl.coalesce(dates)

    def _time_of_text(self, text: pl.Series) -> pl.Expr:
        has_offset = _has_offset(text)
        if has_offset.any() and not has_offset.all():
            raise DataError(
                f"the key {self.name!r} holds {text.filter(has_offset).min()!r}, which has an "
                f"offset from UTC, and {text.filter(~has_offset).min()!r}, which has none. "
                "Write them alike."
            )
        offset = "%#z" if has_offset.any() else ""
        written = pl.lit(text.str.replace(" ", "T", literal=True))
        layouts = (f"%FT{clock}{offset}" for clock in ("%T%.f", "%R"))
        return pl.coalesce(
            written.str.to_datetime(f, time_unit="us", strict=False) for f in layouts
        )


def _has_offset(text: pl.Series) -> pl.Series:
    return text.str.contains(f"{_CLOCK}{_OFFSET}$")
