"""How far a wagon has run, from odometer readings and trips that may come in any order.

ODOMETER holds the wagon's first reading and the last of each bucket. TRIPS holds each bucket's sum, at the
time of its first trip. A row is one packed integer, minutes then metres, so rows sort by time.
`cumulative_distance` turns both into points: the metres run so far, less resets, jumps and wild values.
"""

import numpy as np

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.cache import forget_steady, note_steady, steady_until
from wagonwatch.core.state.record import ODOMETER, ONE, PACKED_DISTANCE, TRIPS, ZERO, Record, Row, Rows
from wagonwatch.core.state.tables import head, insert, move_up, remove, rows, touch
from wagonwatch.core.times import DAY, FOREVER, MINUTE, NEVER

POINT = np.dtype([("minute", "i8"), ("run", "i8"), ("odometer", "i8")])
# The `odometer` of a point that comes from a trip.
FROM_TRIP = int64(-1)
# Stands for the row of a bucket that has no trips.
NO_TRIPS = int64(2**63 - 1)

METRE_BITS = 34
METRES = (1 << METRE_BITS) - 1
_DAY_MINUTES = DAY // MINUTE
# A faulty device repeats one value, often 0. After this long the value is believed.
STUCK_MINUTES = 92 * _DAY_MINUTES
_BLOCK = 64
_THINNED_FROM = 512
# `position` looks to the end of a work's bucket, and `service.py` a day past a failure.
_MINUTES_AFTER_WORK = 2 * _DAY_MINUTES


@helper()
def _pack(time: int, km: float) -> int:
    return (time // MINUTE << METRE_BITS) | int64(min(km * 1000 + 0.5, METRES))


@helper()
def minute_of(packed: int) -> int:
    return packed >> METRE_BITS


@helper()
def bucket_end(layout: Row, minute: int) -> int:
    minutes: int = layout.bucket // MINUTE
    return (minute // minutes + 1) * minutes


@helper()
def rows_below(table: Rows, packed: int) -> int:
    low = 0
    high = len(table)
    if high and table[high - 1] < packed:
        return high
    while low < high:
        middle = (low + high) // 2
        if table[middle] < packed:
            low = middle + 1
        else:
            high = middle
    return low


@helper()
def rows_before(table: Rows, minute: int) -> int:
    return rows_below(table, minute << METRE_BITS)


@helper()
def _bucket_rows(layout: Row, table: Rows, time: int) -> tuple[int, int]:
    """The first row of the bucket that holds `time`, and how many it has."""
    end = bucket_end(layout, time // MINUTE)
    first = rows_before(table, end - layout.bucket // MINUTE)
    return first, rows_before(table, end) - first


# Adding and removing


@helper()
def add_odometer(record: Record, layout: Row, time: int, km: float) -> None:
    packed = _pack(time, km)
    at = rows_below(rows(record, ODOMETER, PACKED_DISTANCE), packed)
    insert(record, ODOMETER, at)
    # The reading before it goes if they share a bucket.
    forget_steady(record, at - 1)
    rows(record, ODOMETER, PACKED_DISTANCE)[at] = packed
    for i in range(at + 1, max(at - 2, 0), -1):
        readings = rows(record, ODOMETER, PACKED_DISTANCE)
        if i + 1 < len(readings) and minute_of(readings[i + 1]) < bucket_end(layout, minute_of(readings[i])):
            remove(record, ODOMETER, i, ONE)


@helper()
def is_before_first(record: Record, time: int, km: float) -> bool:
    """Whether a reading would become the wagon's first. One that has been summed up never does."""
    readings = rows(record, ODOMETER, PACKED_DISTANCE)
    return bool(time >= head(record).distance_floor and len(readings) and _pack(time, km) < readings[0])


@helper()
def drop_bucket_odometers(record: Record, layout: Row, time: int) -> None:
    first, count = _bucket_rows(layout, rows(record, ODOMETER, PACKED_DISTANCE), time)
    remove(record, ODOMETER, first, count)
    move_up(record, ODOMETER)
    forget_steady(record, first)


@helper()
def joined(added: int, kept: int) -> int:
    """The sum of two rows, at the time of `kept`."""
    return (kept & ~METRES) | min((added & METRES) + (kept & METRES), METRES)


@helper()
def with_trip(total: int, time: int, km: float) -> int:
    """A bucket's row of TRIPS, with one more trip."""
    packed = _pack(time, km)
    return packed if total == NO_TRIPS else joined(max(total, packed), min(total, packed))


@helper()
def bucket_trips(record: Record, layout: Row, time: int) -> int:
    trips = rows(record, TRIPS, PACKED_DISTANCE)
    at, count = _bucket_rows(layout, trips, time)
    return int64(trips[at] if count else NO_TRIPS)


@helper()
def set_bucket_trips(record: Record, layout: Row, time: int, total: int) -> None:
    at, count = _bucket_rows(layout, rows(record, TRIPS, PACKED_DISTANCE), time)
    if total == NO_TRIPS:
        remove(record, TRIPS, at, count)
        return
    if not count:
        insert(record, TRIPS, at)
    rows(record, TRIPS, PACKED_DISTANCE)[at] = total
    touch(record, TRIPS, at)


@helper()
def add_trip(record: Record, layout: Row, time: int, km: float) -> None:
    set_bucket_trips(record, layout, time, with_trip(bucket_trips(record, layout, time), time, km))


# The distance run


@helper()
def _is_possible(layout: Row, metres: int, minutes: int) -> bool:
    return (metres >= 0) & (metres <= (minutes + _DAY_MINUTES) * float(layout.metres_per_minute))


@helper()
def _fits(layout: Row, earlier: int, later: int) -> bool:
    """Could one odometer have shown both?"""
    return _is_possible(layout, (later & METRES) - (earlier & METRES), minute_of(later) - minute_of(earlier))


@helper()
def trip_metres(record: Record, layout: Row, trips: Rows, i: int) -> int:
    """Like an odometer's step, a trip adds nothing if the wagon cannot have run it since its last record.

    A wagon's first record is believed, since it may be all that the wagon had run until then.
    """
    metres = int64(trips[i] & METRES)
    minute = minute_of(trips[i])
    # Before the floor, `compact` has judged it, and may have added others to it.
    if _is_possible(layout, metres, ZERO) or minute * MINUTE < head(record).distance_floor:
        return metres
    readings = rows(record, ODOMETER, PACKED_DISTANCE)
    earlier = rows_before(readings, minute + 1)
    last_reading = minute_of(readings[earlier - 1]) if earlier else NEVER
    last_trip = minute_of(trips[i - 1]) if i else NEVER
    return metres if _is_possible(layout, metres, minute - max(last_reading, last_trip)) else ZERO


@helper()
def _set(point: Row, packed: int, run: int, odometer: int) -> None:
    point.minute = minute_of(packed)
    point.run = run
    point.odometer = odometer


@helper()
def _count_wild(layout: Row, readings: Rows, kept: int, first: int) -> int:
    """How many readings from `first` on to pass over, as their neighbours agree without them."""
    suspect = readings[first]
    after = first + 1
    if not _fits(layout, readings[kept], suspect):
        while after < len(readings) and (readings[after] ^ suspect) & METRES == 0:
            after += 1
    elif after < len(readings) and _fits(layout, suspect, readings[after]):
        return 0
    if after == len(readings) or not _fits(layout, readings[kept], readings[after]):
        return 0
    believed = after > first + 1 and minute_of(readings[after]) - minute_of(suspect) > STUCK_MINUTES
    return 0 if believed else after - first


@helper()
def _end_of_steady(record: Record, layout: Row, readings: Rows, first: int, until: int) -> int:
    """The usual case: from `first` on and before minute `until`, the first reading not to fit the next."""
    most = min(len(readings) - 1, rows_before(readings, until) if until != FOREVER else len(readings))
    at = max(first, min(steady_until(record, first), most))
    # A loop with no early end is compiled to vector instructions.
    while at + _BLOCK <= most:
        block = readings[at : at + _BLOCK + 1]
        fitting = 0
        for i in range(_BLOCK):
            fitting += _fits(layout, block[i], block[i + 1])
        if fitting < _BLOCK:
            break
        at += _BLOCK
    while at < most and _fits(layout, readings[at], readings[at + 1]):
        at += 1
    note_steady(record, first, at)
    return at


@helper()
def _set_all(readings: Rows, points: Rows, offset: int) -> int:
    for i in range(len(readings)):
        _set(points[i], readings[i], (readings[i] & METRES) + offset, readings[i] & METRES)
    return len(readings)


@helper()
def _set_steady(record: Record, readings: Rows, points: Rows, offset: int, since: int) -> int:
    """Of a long stretch, only the last two points, those from `since` on, and those around maintenance."""
    if len(readings) < _THINNED_FROM:
        return _set_all(readings, points, offset)
    recent = min(rows_before(readings, since) - 1, len(readings) - 2)
    works = rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    count = 0
    done = 0
    for j in range(len(works)):
        minute = works[j].time // MINUTE
        end = min(rows_before(readings, minute + _MINUTES_AFTER_WORK) + 1, recent)
        if end > done:
            first = max(rows_before(readings, minute) - 1, done)
            count += _set_all(readings[first:end], points[count:], offset)
            done = end
    return count + _set_all(readings[max(recent, 0) :], points[count:], offset)


@helper()
def cumulative_distance(record: Record, layout: Row, points: Rows, since: int) -> Rows:
    """Trips count only where the odometer does not: before it, after it and across a reset.

    Before the minute `since`, a point may be left out unless maintenance was done near it.
    """
    readings = rows(record, ODOMETER, PACKED_DISTANCE)
    trips = rows(record, TRIPS, PACKED_DISTANCE)
    run = offset = head(record).distance_base
    i = kept = trip = count = ZERO
    while i <= len(readings):
        past_last = i == len(readings)
        wild = _count_wild(layout, readings, kept, i) if i and not past_last else 0
        if wild:
            i += wild
            continue
        minute = FOREVER if past_last else minute_of(readings[i])
        while trip < len(trips) and minute_of(trips[trip]) <= minute:
            run += trip_metres(record, layout, trips, trip)
            _set(points[count], trips[trip], run, FROM_TRIP)
            trip += 1
            count += 1
        if past_last:
            break
        odometer = readings[i] & METRES
        if not (i and _fits(layout, readings[kept], readings[i])):
            offset = run - odometer
        _set(points[count], readings[i], odometer + offset, odometer)
        count += 1
        kept = i
        if i + 1 < len(readings) and _fits(layout, readings[i], readings[i + 1]):
            until = minute_of(trips[trip]) if trip < len(trips) else FOREVER
            kept = _end_of_steady(record, layout, readings, i + 1, until) - 1
            count += _set_steady(record, readings[i + 1 : kept + 1], points[count:], offset, since)
        i = kept + 1
        run = points[count - 1].run
    return points[:count]


@helper()
def points_before(points: Rows, minute: int) -> int:
    low = 0
    high = len(points)
    while low < high:
        middle = (low + high) // 2
        if points[middle].minute < minute:
            low = middle + 1
        else:
            high = middle
    return low


@helper()
def nearest_reading(points: Rows, start: int, step: int) -> int:
    """The first point from `start` on, going by `step`, that is an odometer reading, or -1."""
    i = start
    while 0 <= i < len(points) and points[i].odometer == FROM_TRIP:
        i += step
    return i if 0 <= i < len(points) else -1


@helper()
def position(layout: Row, points: Rows, work: Row) -> float:
    """The metres run when the work was done."""
    if work.frozen:
        return float(work.position)
    minute = work.time // MINUTE
    if not np.isnan(work.odometer):
        # Of the readings on either side, the nearer in value came from the same device.
        own = _pack(work.time, work.odometer) & METRES
        smallest_gap = np.inf
        found = np.nan
        after = points_before(points, minute)
        for i in (nearest_reading(points, after - 1, -ONE), nearest_reading(points, after, ONE)):
            if i >= 0:
                gap = abs(own - points[i].odometer)
                reach = (abs(minute - points[i].minute) + 7 * _DAY_MINUTES) * layout.metres_per_minute
                if gap < smallest_gap and gap <= reach:
                    smallest_gap = gap
                    found = points[i].run + own - points[i].odometer
        if not np.isnan(found):
            return found
    before = points_before(points, bucket_end(layout, minute))
    if before:
        return float(points[before - 1].run)
    return 0.0 if len(points) and points[0].odometer == FROM_TRIP else np.nan
