"""Local times as instants, by the rules of Python's `zoneinfo`, which the live worker follows too.

Polars has its own copy of the time zone database, of another age, so its conversions are not used.
"""

from bisect import bisect_left
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from wagonwatch.adapters.files.history import TIME

_DAY = timedelta(days=1)
_SECOND = timedelta(seconds=1)
_NAIVE = pl.Datetime("us")
# Python's own range, less a margin for the day after.
_YEARS = (2, 9998)


def localised(naive: pl.Series, zone: ZoneInfo) -> pl.Series:
    """In an hour that clocks skip or repeat, a time has the offset from before the change."""
    if zone.key == "UTC" or not naive.count():
        return naive.cast(TIME)
    days = naive.cast(pl.Date).unique().drop_nulls()
    days = days.filter(days.dt.year().is_between(*_YEARS)).sort().cast(_NAIVE)
    starts = []
    for day in days:
        starts.append(day)
        if zone.utcoffset(day) != zone.utcoffset(day + _DAY - _SECOND):
            starts.append(_change_during(day, zone))
    offsets = pl.Series([zone.utcoffset(start) for start in starts], dtype=pl.Duration("us"))
    is_new = offsets.ne_missing(offsets.shift())
    changes = pl.Series(starts, dtype=_NAIVE).filter(is_new).slice(1)
    if offsets.is_empty():
        return naive.cast(TIME)
    periods = changes.search_sorted(naive, "right")
    return (naive - offsets.filter(is_new).gather(periods)).cast(TIME)


def _change_during(day: datetime, zone: ZoneInfo) -> datetime:
    """The first second of the day that has another offset than its midnight."""
    before = zone.utcoffset(day)
    seconds = range(_DAY // _SECOND)
    second = bisect_left(seconds, True, key=lambda at: zone.utcoffset(day + at * _SECOND) != before)
    return day + second * _SECOND
