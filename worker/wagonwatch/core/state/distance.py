"""How far a wagon has run, from odometer readings and trips that may come in any order.

ODOMETER holds the wagon's first reading and the last of each bucket; TRIPS holds each bucket's sum, at
the time of its first trip. A row is one integer, minutes then metres, so rows sort by time. `survey` turns
both tables into marks: the metres run so far, with resets, jumps and wild readings taken out.
"""

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state.record import (
    MAINTENANCE_ROW,
    MAINTENANCE_ROWS,
    ODOMETER,
    ONE,
    TRIPS,
    WORD,
    ZERO,
    Record,
    Row,
    Rows,
    head,
    insert,
    int64,
    remove,
    rows,
    touch,
)
from wagonwatch.core.times import DAY, FOREVER, MINUTE

POINT = np.dtype([("minute", "i8"), ("run", "i8"), ("odometer", "i8")])

_BITS = 34
_METRES = (1 << _BITS) - 1
_DAY_MINUTES = DAY // MINUTE
_TRIP = int64(-1)
# A short route is kept whole, and a long one is summed up now and then, not at each event.
_KEPT_WHOLE = 64
_FOLD_EVERY = 14 * DAY
# Rows more than a year late are taken in while there is this much room for them.
_SPARE_ROWS = 8192
# A faulty device repeats one value, often 0. After this long the value is believed.
_STUCK_MINUTES = 92 * _DAY_MINUTES


@helper()
def _pack(time: int, km: float) -> int:
    return (time // MINUTE << _BITS) | int64(min(km * 1000 + 0.5, _METRES))


@helper()
def _bucket_end(layout: Row, minute: int) -> int:
    minutes: int = layout.bucket // MINUTE
    return (minute // minutes + 1) * minutes


@helper()
def _rows_before(words: Rows, word: int) -> int:
    low, high = 0, len(words)
    if high and words[high - 1] < word:
        return high
    while low < high:
        middle = (low + high) // 2
        if words[middle] < word:
            low = middle + 1
        else:
            high = middle
    return low


@helper()
def add_odometer(record: Record, layout: Row, time: int, km: float) -> None:
    word = _pack(time, km)
    at = _rows_before(rows(record, ODOMETER, WORD), word)
    insert(record, ODOMETER, at)
    rows(record, ODOMETER, WORD)[at] = word
    for i in range(at + 1, max(at - 2, 0), -1):
        readings = rows(record, ODOMETER, WORD)
        if i + 1 < len(readings) and readings[i + 1] >> _BITS < _bucket_end(layout, readings[i] >> _BITS):
            remove(record, ODOMETER, i, ONE)


@helper()
def add_trip(record: Record, layout: Row, time: int, km: float) -> None:
    word, trips = _pack(time, km), rows(record, TRIPS, WORD)
    end = _bucket_end(layout, word >> _BITS)
    at = _rows_before(trips, (end - layout.bucket // MINUTE) << _BITS)
    if at < len(trips) and trips[at] >> _BITS < end:
        trips[at] = _joined(max(trips[at], word), min(trips[at], word))
        touch(record, TRIPS, at)
    else:
        insert(record, TRIPS, at)
        rows(record, TRIPS, WORD)[at] = word


@helper()
def _joined(added: int, kept: int) -> int:
    return (kept & ~_METRES) | min((added & _METRES) + (kept & _METRES), _METRES)


@helper()
def _fits(layout: Row, earlier: int, later: int) -> bool:
    """Could one odometer have shown both?"""
    minutes = (later >> _BITS) - (earlier >> _BITS) + _DAY_MINUTES
    return 0 <= (later & _METRES) - (earlier & _METRES) <= minutes * float(layout.metres_per_minute)


@helper()
def _set(point: Row, word: int, run: int, odometer: int) -> None:
    point.minute, point.run, point.odometer = word >> _BITS, run, odometer


@helper()
def _wild(layout: Row, readings: Rows, kept: int, first: int) -> int:
    """How many readings from `first` on to pass over, as their neighbours agree without them."""
    word, after = readings[first], first + 1
    if not _fits(layout, readings[kept], word):
        while after < len(readings) and (readings[after] ^ word) & _METRES == 0:
            after += 1
    elif after < len(readings) and _fits(layout, word, readings[after]):
        return 0
    if after == len(readings) or not _fits(layout, readings[kept], readings[after]):
        return 0
    believed = after > first + 1 and (readings[after] >> _BITS) - (word >> _BITS) > _STUCK_MINUTES
    return 0 if believed else after - first


@helper()
def _mark_steady(layout: Row, readings: Rows, points: Rows, offset: int, until: int) -> int:
    """The usual case: mark the readings before minute `until` that fit both neighbours. Returns how many."""
    for i in range(len(readings) - 1):
        word = readings[i]
        if word >> _BITS >= until or not _fits(layout, word, readings[i + 1]):
            return i
        _set(points[i], word, (word & _METRES) + offset, word & _METRES)
    return len(readings) - 1


@helper()
def cumulative_distance(record: Record, layout: Row, points: Rows) -> Rows:
    """Trips count only where the odometer does not: before it, after it and across a reset."""
    readings, trips = rows(record, ODOMETER, WORD), rows(record, TRIPS, WORD)
    run = offset = head(record).route_base
    i = kept = trip = count = ZERO
    while i <= len(readings):
        last = i == len(readings)
        wild = _wild(layout, readings, kept, i) if i and not last else 0
        if wild:
            i += wild
            continue
        minute = FOREVER if last else readings[i] >> _BITS
        for word in trips[trip:]:
            if word >> _BITS > minute:
                break
            run += word & _METRES
            _set(points[count], word, run, _TRIP)
            trip, count = trip + 1, count + 1
        if last:
            break
        if not (i and _fits(layout, readings[kept], readings[i])):
            offset = run - (readings[i] & _METRES)
        until = trips[trip] >> _BITS if trip < len(trips) else FOREVER
        _set(points[count], readings[i], (readings[i] & _METRES) + offset, readings[i] & _METRES)
        steady = ZERO
        if i + 1 < len(readings) and _fits(layout, readings[i], readings[i + 1]):
            steady = _mark_steady(layout, readings[i + 1 :], points[count + 1 :], offset, until)
        kept, i, count = i + steady, i + steady + 1, count + steady + 1
        run = points[count - 1].run
    return points[:count]


@helper()
def points_before(points: Rows, minute: int) -> int:
    low, high = 0, len(points)
    while low < high:
        middle = (low + high) // 2
        if points[middle].minute < minute:
            low = middle + 1
        else:
            high = middle
    return low


@helper()
def position(layout: Row, points: Rows, work: Row) -> float:
    """The metres run when the work was done."""
    if work.frozen:
        return float(work.position)
    minute = work.time // MINUTE
    if not np.isnan(work.odometer):
        # Of the readings on either side, the nearer in value came from the same device.
        own = _pack(work.time, work.odometer) & _METRES
        nearest, found = np.inf, np.nan
        after = points_before(points, minute)
        for step in (-1, 1):
            i = after + min(step, 0)
            while 0 <= i < len(points) and points[i].odometer == _TRIP:
                i += step
            if 0 <= i < len(points):
                gap = abs(own - points[i].odometer)
                reach = (abs(minute - points[i].minute) + 7 * _DAY_MINUTES) * layout.metres_per_minute
                if gap < nearest and gap <= reach:
                    nearest, found = gap, points[i].run + own - points[i].odometer
        if not np.isnan(found):
            return found
    before = points_before(points, _bucket_end(layout, minute))
    if before:
        return float(points[before - 1].run)
    return 0.0 if len(points) and points[0].odometer == _TRIP else np.nan


@helper()
def compact(record: Record, layout: Row, time: int, clock: int, scratch: Rows) -> None:
    """Sum up distances long before `time`, leaving every feature as it would have been."""
    top, readings, trips = head(record), rows(record, ODOMETER, WORD), rows(record, TRIPS, WORD)
    size = len(readings) + len(trips)
    if size > _SPARE_ROWS and size > _SPARE_ROWS + 2 * layout.route_span // layout.bucket:
        time = clock
    if size <= _KEPT_WHOLE or time - layout.route_span < top.route_floor + _FOLD_EVERY:
        return
    floor = (time - layout.route_span) // layout.bucket * layout.bucket // MINUTE
    if _rows_before(readings, floor << _BITS) + _rows_before(trips, floor << _BITS) < 4:
        return
    top.route_floor = floor * MINUTE
    points = cumulative_distance(record, layout, scratch)
    anchor = _last_settled(points, floor)
    if anchor:
        _drop_before(record, layout, points, anchor)
    _join_old_trips(record, layout, floor)


@helper()
def _last_settled(points: Rows, floor: int) -> int:
    """A reading that counts whatever may yet come after `floor`, or 0."""
    passed, newest = 0, _TRIP
    for i in range(points_before(points, floor) - 1, 0, -1):
        if points[i].odometer != _TRIP:
            passed += 1
            if passed == 1:
                newest = points[i].odometer
            if passed >= 3 and (points[i].odometer != newest or points[i].minute < floor - _STUCK_MINUTES):
                return i
    return 0


@helper()
def _drop_before(record: Record, layout: Row, points: Rows, anchor: int) -> None:
    end = _bucket_end(layout, points[anchor].minute)
    works = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    for i in range(len(works)):
        if works[i].time // MINUTE < end and not works[i].frozen:
            works[i].position = position(layout, points, works[i])
            works[i].frozen = 1
            touch(record, MAINTENANCE_ROWS, i)
    word = points[anchor].minute << _BITS | points[anchor].odometer
    head(record).route_base = points[anchor].run
    remove(record, ODOMETER, ZERO, _rows_before(rows(record, ODOMETER, WORD), word))
    remove(record, TRIPS, ZERO, _rows_before(rows(record, TRIPS, WORD), (points[anchor].minute + 1) << _BITS))


@helper()
def _join_old_trips(record: Record, layout: Row, floor: int) -> None:
    """Trips with no reading or work between them count as one."""
    readings, works = rows(record, ODOMETER, WORD), rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    trips = rows(record, TRIPS, WORD)
    for i in range(_rows_before(trips, floor << _BITS) - 2, -1, -1):
        start, end = trips[i] >> _BITS, trips[i + 1] >> _BITS
        parted = _rows_before(readings, start << _BITS) < _rows_before(readings, end << _BITS)
        for j in range(len(works)):
            if works[j].time >= end * MINUTE:
                break
            parted |= start < _bucket_end(layout, works[j].time // MINUTE) <= end
        if not parted:
            trips[i] = _joined(trips[i], trips[i + 1])
            touch(record, TRIPS, i)
            remove(record, TRIPS, i + 1, ONE)
