"""Reads a key as points in time, also where it is ISO text."""

import re
from datetime import date, datetime, time

import polars as pl

from polars_metrics._core.columns import is_text

_EPOCH = datetime(1970, 1, 1)
_WEEK = re.compile(r"(\d{4})-?W(\d\d?)(?:-(\d))?", re.IGNORECASE)
_MONTH = re.compile(r"(\d{4})-(?:(\d\d?)|Q([1-4]))")
_DAY = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].+)?")
_CLOCK = re.compile(r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?")


def seconds_of(key: pl.Series) -> pl.Series | None:
    """Each value as seconds since 1970, or None unless every value is a date, a time or null."""
    if not is_text(key.dtype) and key.dtype not in (pl.Date, pl.Datetime, pl.Time):
        return None
    try:
        seconds = {value: _seconds(value) for value in key.drop_nulls().unique().to_list()}
    except ValueError:
        return None
    return pl.Series(map(seconds.get, key.to_list()), dtype=pl.Float64) if seconds else None


def stray_among_times(key: pl.Series) -> str | None:
    """If a text key is mostly dates or times, a sentence that names a value which is not."""
    if not is_text(key.dtype):
        return None
    values = key.cast(pl.String).drop_nulls().unique().sort()
    strays = [value for value in values if not _is_time(value)]
    if not 0 < len(strays) < len(values) / 2:
        return None
    return f"the key {key.name!r} holds {strays[0]!r}, which is no date or time. Mend those rows."


def _is_time(text: str) -> bool:
    try:
        _parsed(text)
    except ValueError:
        return False
    return True


def _seconds(value: str | date | time) -> float:
    moment = _parsed(value) if isinstance(value, str) else value
    if isinstance(moment, time):
        moment = datetime.combine(_EPOCH, moment)
    elif not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def _parsed(text: str) -> date | time:
    if week := _WEEK.fullmatch(text):
        return date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1))
    if month := _MONTH.fullmatch(text):
        return date(int(month[1]), int(month[2] or 3 * int(month[3]) - 2), 1)
    if _DAY.fullmatch(text):
        return datetime.fromisoformat(text.replace("Z", "+00:00"))
    if _CLOCK.fullmatch(text):
        return time.fromisoformat(text)
    raise ValueError(text)
