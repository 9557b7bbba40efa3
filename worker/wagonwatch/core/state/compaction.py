"""Summing up a wagon's distances in the distant past, so that its record stops growing."""

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.cache import forget_steady
from wagonwatch.core.state.distance import (
    FROM_TRIP,
    METRE_BITS,
    METRES,
    STUCK_MINUTES,
    bucket_end,
    cumulative_distance,
    joined,
    minute_of,
    points_before,
    position,
    rows_before,
    rows_below,
    trip_metres,
)
from wagonwatch.core.state.record import ODOMETER, ONE, PACKED_DISTANCE, TRIPS, ZERO, Record, Row, Rows
from wagonwatch.core.state.tables import head, remove, rows, touch
from wagonwatch.core.times import DAY, MINUTE

# A short history is kept whole, and a long one is summed up now and then, not at each event.
_KEPT_WHOLE = 64
_COMPACT_EVERY = 14 * DAY
# Rows more than a year late are taken in while there is this much room for them.
_SPARE_ROWS = 8192


@helper()
def compact(record: Record, layout: Row, time: int, clock: int, scratch: Rows) -> None:
    """Sum up distances long before `time`, leaving every feature as it would have been."""
    top = head(record)
    readings = rows(record, ODOMETER, PACKED_DISTANCE)
    trips = rows(record, TRIPS, PACKED_DISTANCE)
    size = len(readings) + len(trips)
    if size > _SPARE_ROWS and size > _SPARE_ROWS + 2 * layout.distance_span // layout.bucket:
        time = clock
    if size <= _KEPT_WHOLE or time - layout.distance_span < top.distance_floor + _COMPACT_EVERY:
        return
    floor = (time - layout.distance_span) // layout.bucket * layout.bucket // MINUTE
    if rows_before(readings, floor) + rows_before(trips, floor) < 4:
        return
    for i in range(rows_before(trips, floor)):
        if trips[i] & METRES and not trip_metres(record, layout, trips, i):
            trips[i] &= ~METRES
            touch(record, TRIPS, i)
    top.distance_floor = floor * MINUTE
    points = cumulative_distance(record, layout, scratch, ZERO)
    anchor = _last_sure_reading(points, floor)
    if anchor:
        _drop_before(record, layout, points, anchor)
    _join_old_trips(record, layout, floor)


@helper()
def _last_sure_reading(points: Rows, floor: int) -> int:
    """A reading that counts whatever may yet come after `floor`, or 0."""
    passed = 0
    newest = FROM_TRIP
    for i in range(points_before(points, floor) - 1, 0, -1):
        if points[i].odometer != FROM_TRIP:
            passed += 1
            if passed == 1:
                newest = points[i].odometer
            if passed >= 3 and (points[i].odometer != newest or points[i].minute < floor - STUCK_MINUTES):
                return i
    return 0


@helper()
def _drop_before(record: Record, layout: Row, points: Rows, anchor: int) -> None:
    end = bucket_end(layout, points[anchor].minute)
    works = rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    for i in range(len(works)):
        if works[i].time // MINUTE < end and not works[i].frozen:
            works[i].position = position(layout, points, works[i])
            works[i].frozen = 1
            touch(record, rec.MAINTENANCE_ROWS, i)
    head(record).distance_base = points[anchor].run
    packed = points[anchor].minute << METRE_BITS | points[anchor].odometer
    remove(record, ODOMETER, ZERO, rows_below(rows(record, ODOMETER, PACKED_DISTANCE), packed))
    forget_steady(record, ZERO)
    remove(record, TRIPS, ZERO, rows_before(rows(record, TRIPS, PACKED_DISTANCE), points[anchor].minute + 1))


@helper()
def _join_old_trips(record: Record, layout: Row, floor: int) -> None:
    """Trips with no reading or work between them count as one."""
    readings = rows(record, ODOMETER, PACKED_DISTANCE)
    works = rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    trips = rows(record, TRIPS, PACKED_DISTANCE)
    for i in range(rows_before(trips, floor) - 2, -1, -1):
        start = minute_of(trips[i])
        end = minute_of(trips[i + 1])
        parted = rows_before(readings, start) < rows_before(readings, end)
        for j in range(len(works)):
            if works[j].time >= end * MINUTE:
                break
            parted |= start < bucket_end(layout, works[j].time // MINUTE) <= end
        if not parted:
            trips[i] = joined(trips[i], trips[i + 1])
            touch(record, TRIPS, i)
            remove(record, TRIPS, i + 1, ONE)
