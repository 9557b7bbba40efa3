"""A reading's recent past, as statistics for each bucket of time.

Hourly buckets are also summed by day, all but the newest, so that a month takes some fifty rows to read and
an event touches one. A day's row is like a bucket that starts at midnight, with a last column for the number
of buckets in it.
"""

from typing import NamedTuple

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state.cache import forget_sums, has_cache, known_sums, new_sums
from wagonwatch.core.state.plausibility import has_one_unit, in_model_unit, is_usable, unit_at
from wagonwatch.core.state.record import CELL, CELLS, ONE, WINDOWS, ZERO, Record, Row, Rows
from wagonwatch.core.state.tables import grid, insert, move_up, remove, rows, touch
from wagonwatch.core.times import DAY, HOUR

# SPREAD, TIME_SPREAD and TREND are sums of products about the means, which stay accurate far from zero.
BUCKET, COUNT, SUM, LOW, HIGH, SPREAD, MEAN_TIME, TIME_SPREAD, TREND = range(9)
PLAIN_WIDTH = HIGH + 1
SPREAD_WIDTH = SPREAD + 1
TREND_WIDTH = TREND + 1
_HOURS = 24
_BUCKETS_IN_DAY = -1


class Summary(NamedTuple):
    size: float
    total: float
    low: float
    high: float
    spread: float
    time_spread: float
    trend: float
    # The sum of the readings' times, in days from the window's start.
    time_total: float


@helper()
def in_window(layout: Row, column: int, time: int, clock: int) -> bool:
    span = layout.reading_span[column]
    return bool(span > 0 and time // layout.bucket >= (clock - span) // layout.bucket)


@helper()
def _locate(buckets: Rows, bucket: int) -> tuple[int, bool]:
    """The row at which a bucket belongs, and whether it is there."""
    at = len(buckets)
    while at and buckets[at - 1, BUCKET] >= bucket:
        at -= 1
    return at, at < len(buckets) and buckets[at, BUCKET] == bucket


@helper()
def bucket_count(record: Record, layout: Row, column: int, time: int) -> float:
    buckets = grid(record, WINDOWS + column)
    at, found = _locate(buckets, time // layout.bucket)
    return float(buckets[at, COUNT]) if found else 0.0


@helper()
def drop_bucket(record: Record, layout: Row, column: int, time: int) -> None:
    at, found = _locate(grid(record, WINDOWS + column), time // layout.bucket)
    if not found:
        return
    remove(record, WINDOWS + column, at, ONE)
    move_up(record, WINDOWS + column)
    forget_sums(record)
    if layout.bucket == HOUR:
        buckets = grid(record, WINDOWS + column)
        _sum_day(record, layout, column, time // HOUR)
        if at and at == len(buckets):
            _sum_day(record, layout, column, int(buckets[at - 1, BUCKET]))


@helper()
def add_reading(record: Record, layout: Row, column: int, time: int, value: float, clock: int) -> None:
    table = WINDOWS + column
    oldest = (clock - layout.reading_span[column]) // layout.bucket
    bucket = time // layout.bucket
    _expire(record, table, oldest)
    at, is_new = _open_row(record, table, bucket)
    buckets = grid(record, table)
    days = (time - bucket * layout.bucket) / DAY
    _add(buckets[at], buckets.shape[1], Summary(1.0, value, value, value, 0.0, 0.0, 0.0, 0.0), days)
    if is_new or at < len(buckets) - 1:
        forget_sums(record)
    if layout.bucket != HOUR:
        return
    if at < len(buckets) - 1:
        _sum_day(record, layout, column, bucket)
    elif is_new:
        _expire(record, _day_table(layout, column), oldest // _HOURS * _HOURS)
        if at:
            _add_to_day(record, layout, column, buckets[at - 1])


@helper()
def _expire(record: Record, table: int, oldest: int) -> None:
    buckets = grid(record, table)
    count = 0
    while count < len(buckets) and buckets[count, BUCKET] < oldest:
        count += 1
    if count:
        remove(record, table, ZERO, count)
        forget_sums(record)


@helper()
def _open_row(record: Record, table: int, bucket: int) -> tuple[int, bool]:
    """The row of a bucket that is about to change, and whether it is new."""
    at, found = _locate(grid(record, table), bucket)
    if not found:
        insert(record, table, at)
        _clear(grid(record, table)[at], bucket)
    touch(record, table, at)
    return at, not found


@helper()
def _clear(row: Rows, bucket: int) -> None:
    for field in range(len(row)):
        row[field] = 0.0
    row[BUCKET] = bucket
    row[LOW] = np.inf
    row[HIGH] = -np.inf


@helper()
def _add(row: Rows, width: int, part: Summary, days: float) -> None:
    """Add readings whose mean time is `days` after the row's start."""
    count = row[COUNT]
    weight = count * part.size / (count + part.size)
    step = part.total / part.size - row[SUM] / max(count, 1.0)
    if width >= SPREAD_WIDTH:
        row[SPREAD] += part.spread + weight * step * step
    if width >= TREND_WIDTH:
        delay = days - row[MEAN_TIME]
        row[MEAN_TIME] += delay * part.size / (count + part.size)
        row[TIME_SPREAD] += part.time_spread + weight * delay * delay
        row[TREND] += part.trend + weight * delay * step
    row[COUNT] += part.size
    row[SUM] += part.total
    row[LOW] = min(row[LOW], part.low)
    row[HIGH] = max(row[HIGH], part.high)


# The sums by day


@helper()
def _day_table(layout: Row, column: int) -> int:
    table: int = WINDOWS + layout.readings + column
    return table


@helper()
def _add_to_day(record: Record, layout: Row, column: int, hour: Rows) -> None:
    table = _day_table(layout, column)
    at, _ = _open_row(record, table, int(hour[BUCKET]) // _HOURS * _HOURS)
    day = grid(record, table)[at]
    spread = hour[SPREAD] if len(hour) >= SPREAD_WIDTH else 0.0
    time_spread = trend = days = 0.0
    if len(hour) >= TREND_WIDTH:
        time_spread = hour[TIME_SPREAD]
        trend = hour[TREND]
        days = hour[MEAN_TIME] + (hour[BUCKET] - day[BUCKET]) / _HOURS
    _add(
        day,
        len(hour),
        Summary(hour[COUNT], hour[SUM], hour[LOW], hour[HIGH], spread, time_spread, trend, 0.0),
        days,
    )
    day[_BUCKETS_IN_DAY] += 1


@helper()
def _sum_day(record: Record, layout: Row, column: int, hour: int) -> None:
    """Work out again the row of the day that holds this hour."""
    table = _day_table(layout, column)
    midnight = hour // _HOURS * _HOURS
    hours = grid(record, WINDOWS + column)
    first, _ = _locate(hours, midnight)
    end = first
    while end < len(hours) - 1 and hours[end, BUCKET] < midnight + _HOURS:
        end += 1
    at, found = _locate(grid(record, table), midnight)
    if found and end == first:
        remove(record, table, at, ONE)
        move_up(record, table)
    elif found:
        _clear(grid(record, table)[at], midnight)
    for i in range(first, end):
        _add_to_day(record, layout, column, hours[i])


@helper()
def sum_all_days(record: Record, layout: Row) -> None:
    """For a record whose tables of days are empty, and have room."""
    for column in range(layout.readings):
        if layout.bucket == HOUR and layout.reading_span[column]:
            hours = grid(record, WINDOWS + column)
            for i in range(len(hours) - 1):
                _add_to_day(record, layout, column, hours[i])


# Reading a window


@helper()
def _is_as_stored(record: Record, layout: Row, spec: Row, day: Rows, hours: Rows) -> bool:
    """Whether the spec takes each of the day's hours whole, and in the unit in which it came."""
    if not spec.unit_changes and day[LOW] >= spec.seen_low and day[HIGH] <= spec.seen_high:
        return True
    for i in range(len(hours)):
        low = hours[i, LOW]
        high = hours[i, HIGH]
        if spec.unit_changes and _convert_bucket(record, layout, spec, hours[i]) != (1.0, low, high):
            return False
        if not (is_usable(spec, low) and is_usable(spec, high)):
            return False
    return True


@helper()
def _convert_bucket(record: Record, layout: Row, spec: Row, bucket: Rows) -> tuple[float, float, float]:
    """The scale that brings a bucket to the model's unit, and its lowest and highest reading in that unit.

    If it may mix two units, the scale is NaN. Only the wagon's latest reading has a known time then.
    """
    start = int(bucket[BUCKET]) * layout.bucket
    end = start + layout.bucket - 1
    low = in_model_unit(record, spec, start, bucket[LOW])
    high = in_model_unit(record, spec, start, bucket[HIGH])
    if has_one_unit(record, spec, start, end):
        return spec.conversions[unit_at(record, spec.streak, start), 0], low, high
    cell = rows(record, CELLS, CELL)[spec.cell]
    latest = in_model_unit(record, spec, cell.time, cell.value) if cell.time <= end else np.nan
    return np.nan, latest, latest


@helper()
def summarise(record: Record, layout: Row, spec: Row, first: int) -> Summary:
    """Over the readings that the spec can use, in the buckets from number `first` on."""
    count = len(grid(record, WINDOWS + spec.column))
    closed = _summarise_closed(record, layout, spec, first)
    return _with_buckets(closed, record, layout, spec, first, max(count - 1, 0), count)


@helper()
def _summarise_closed(record: Record, layout: Row, spec: Row, first: int) -> Summary:
    """The same but for the newest bucket. The cache has it for the readings as they came."""
    may_be_cached = has_cache(record) and not spec.unit_changes
    if may_be_cached:
        for held in known_sums(record):
            is_this_window = held.first == first and held.column == spec.column and held.width == spec.width
            if is_this_window and held.low >= spec.seen_low and held.high <= spec.seen_high:
                return Summary(
                    held.count,
                    held.total,
                    held.low,
                    held.high,
                    held.spread,
                    held.time_spread,
                    held.trend,
                    held.time_total,
                )
    nothing = Summary(0.0, 0.0, np.inf, -np.inf, 0.0, 0.0, 0.0, 0.0)
    end = len(grid(record, WINDOWS + spec.column)) - 1
    sums = _with_buckets(nothing, record, layout, spec, first, ZERO, end)
    if may_be_cached and spec.seen_low == -np.inf and spec.seen_high == np.inf:
        held = new_sums(record)
        held.first = first
        held.column = spec.column
        held.width = spec.width
        held.count, held.total, held.low, held.high = sums[:4]
        held.spread, held.time_spread, held.trend, held.time_total = sums[4:]
    return sums


@helper()
def _with_buckets(
    sums: Summary, record: Record, layout: Row, spec: Row, first: int, stop: int, end: int
) -> Summary:
    """Add the rows from `stop` up to `end`, newest first, as far back as the bucket numbered `first`."""
    buckets = grid(record, WINDOWS + spec.column)
    count, total, low, high, spread, time_spread, trend, time_total = sums
    by_day = grid(record, _day_table(layout, spec.column)) if layout.bucket == HOUR else buckets[:0]
    day = len(by_day)
    # The buckets before `end` are still to be read. Those before `day_end` have rows before `day`.
    day_end = len(buckets) - 1
    while end > stop:
        row = buckets[end - 1]
        start = end - 1
        may_convert = spec.unit_changes != 0
        if day and end == day_end:
            day -= 1
            day_end -= int(by_day[day, _BUCKETS_IN_DAY])
            is_inside = by_day[day, BUCKET] >= first
            if is_inside and _is_as_stored(record, layout, spec, by_day[day], buckets[day_end:end]):
                row = by_day[day]
                start = day_end
                may_convert = False
        if row[BUCKET] < first:
            break
        end = start
        added = row[COUNT]
        own_total = row[SUM]
        own_low = row[LOW]
        own_high = row[HIGH]
        scale = 1.0
        is_whole = True
        if may_convert:
            scale, own_low, own_high = _convert_bucket(record, layout, spec, row)
            is_whole = not np.isnan(scale)
            if is_whole:
                own_total = own_total * scale + added * (own_low - row[LOW] * scale)
            else:
                added = 1.0
                own_total = own_low
        if not (own_low >= spec.seen_low and own_high <= spec.seen_high):
            has_low = is_usable(spec, own_low)
            has_high = is_usable(spec, own_high)
            if not (has_low or has_high):
                continue
            if not (has_low and has_high):
                # Of a bucket that a bad reading has spoilt, only the other extreme is still known.
                is_whole = False
                added = 1.0
                own_total = own_low = own_high = own_low if has_low else own_high
        if spec.width >= SPREAD_WIDTH:
            weight = count * added / (count + added)
            step = own_total / added - total / max(count, 1.0)
            spread += (row[SPREAD] * scale * scale if is_whole else 0.0) + weight * step * step
            if spec.width >= TREND_WIDTH:
                days = row[MEAN_TIME] + (row[BUCKET] - first) * (layout.bucket / DAY)
                delay = days - time_total / max(count, 1.0)
                time_total += days * added
                time_spread += (row[TIME_SPREAD] if is_whole else 0.0) + weight * delay * delay
                trend += (row[TREND] * scale if is_whole else 0.0) + weight * delay * step
        count += added
        total += own_total
        low = min(low, own_low)
        high = max(high, own_high)
    return Summary(count, total, low, high, spread, time_spread, trend, time_total)
