"""Taking a telemetry event back.

Buckets and latest values cannot give back what went into them. So the newest events with an id are also kept
in full, in the two UNDO tables, and the rest are *settled*. An event is taken back by working out its bucket
again from the UNDO tables, and the latest values from them and SETTLED.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.intrinsics import address
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state import distance, windows
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Row
from wagonwatch.core.state.tables import entry, head, insert, remove, row_offset, rows, touch

Values = NDArray[np.float64]

# The events in each UNDO table.
KEPT = 32
NOT_FOUND = (rec.UNDO_RARE, int64(-1))

_TABLES = (rec.UNDO_FREQUENT, rec.UNDO_RARE)
_ROW_BYTES = rec.UNDO_ROW.itemsize


@helper()
def first_reading_cell(layout: Row) -> int:
    return int64(rec.FIRST_CELL + layout.attributes)


@helper()
def has_distance(event: Row) -> bool:
    return not (np.isnan(event.trip) and np.isnan(event.odometer))


@helper()
def is_later(time: int, value: float, held_time: int, held_value: float) -> bool:
    """Of two values at one time the larger counts as the later, so that arrival never decides."""
    return time > held_time or (time == held_time and value > held_value)


@helper()
def row_at(record: Record, table: int, row: int) -> Row:
    return numba.carray(address(record, row_offset(record, table, row)), 1, rec.UNDO_ROW)[0]


@helper()
def _readings_at(record: Record, layout: Row, table: int, row: int) -> Values:
    first = address(record, row_offset(record, table, row) + _ROW_BYTES)
    readings: Values = numba.carray(first, layout.readings, np.float64)
    return readings


@helper()
def _is_empty(record: Record) -> bool:
    return bool(entry(record, rec.UNDO_FREQUENT).count + entry(record, rec.UNDO_RARE).count == 0)


@helper()
def find(record: Record, event: Row) -> tuple[int, int]:
    """The table and the row that hold a version of the event."""
    for table in _TABLES:
        for row in range(entry(record, table).count - 1, -1, -1):
            if row_at(record, table, row).identity == event.identity:
                return table, row
    return NOT_FOUND


@helper()
def widen_span(record: Record, first: int, last: int) -> tuple[int, int]:
    """A span of time, widened to hold the events that are not yet settled."""
    for table in _TABLES:
        for row in range(entry(record, table).count):
            held = row_at(record, table, row)
            if not held.cancelled:
                first = min(first, held.time)
                last = max(last, held.time)
    return first, last


# Keeping and settling


@helper()
def write(record: Record, layout: Row, table: int, row: int, event: Row, values: Values) -> None:
    held = row_at(record, table, row)
    held.time = event.time
    held.recorded = event.recorded
    held.identity = event.identity
    held.content = event.content
    held.keep_until = event.keep_until
    held.odometer = event.odometer
    held.trip = event.trip
    held.stamped = event.stamped
    held.cancelled = event.cancelled
    readings = _readings_at(record, layout, table, row)
    for column in range(layout.readings):
        readings[column] = values[column]
    touch(record, table, row)


@helper()
def keep(record: Record, layout: Row, table: int, event: Row, values: Values, clock: int) -> None:
    """Keep an event in full, before its values are added. The oldest ones are settled."""
    if _is_empty(record):
        # Until now every event was settled, so the cells have stood in for SETTLED.
        cells = rows(record, rec.CELLS, rec.CELL)
        settled = rows(record, rec.SETTLED, rec.SETTLED_CELL)
        for index in range(len(cells)):
            settled[index].time = cells[index].time
            settled[index].value = cells[index].value
        touch(record, rec.SETTLED, rec.ZERO)
    end = int64(entry(record, table).count)
    insert(record, table, end)
    write(record, layout, table, end, event, values)
    while entry(record, table).count > KEPT:
        oldest = row_at(record, table, rec.ZERO)
        if oldest.keep_until and oldest.keep_until >= clock:
            break
        if not oldest.cancelled:
            settle(record, layout, oldest, _readings_at(record, layout, table, rec.ZERO))
        remove(record, table, rec.ZERO, rec.ONE)


@helper()
def settle(record: Record, layout: Row, event: Row, values: Values) -> None:
    """Note an event that can never be taken back."""
    top = head(record)
    top.first_time = min(top.first_time, event.time)
    top.last_time = max(top.last_time, event.time)
    if _is_empty(record):
        return
    settled = rows(record, rec.SETTLED, rec.SETTLED_CELL)
    for index in range(len(settled)):
        value = _cell_value(layout, event, values, index)
        if not np.isnan(value) and is_later(event.time, value, settled[index].time, settled[index].value):
            settled[index].time = event.time
            settled[index].value = value
            touch(record, rec.SETTLED, index)


@helper()
def _cell_value(layout: Row, event: Row, values: Values, index: int) -> float:
    """What an event gives to a cell, or NaN."""
    if event.cancelled:
        return np.nan
    if index >= first_reading_cell(layout):
        return float(values[index - first_reading_cell(layout)])
    if index == rec.TELEMETRY_CELL or (index == rec.DISTANCE_CELL and has_distance(event)):
        return 0.0
    return np.nan


# Taking back


@helper()
def _in_bucket(layout: Row, held: Row, time: int) -> bool:
    return bool(not held.cancelled and held.time // layout.bucket == time // layout.bucket)


@helper()
def can_take_back(record: Record, layout: Row, table: int, row: int, clock: int) -> bool:
    """Whether the UNDO tables hold all that went into the event's buckets."""
    old = row_at(record, table, row)
    if old.cancelled:
        return True
    readings = _readings_at(record, layout, table, row)
    for column in range(layout.readings):
        if not np.isnan(readings[column]) and windows.in_window(layout, column, old.time, clock):
            summed = windows.bucket_count(record, layout, column, old.time)
            if summed > _count_readings(record, layout, column, old.time):
                return False
    if not (layout.keeps_distance and has_distance(old)):
        return True
    if old.time < head(record).distance_floor:
        return False
    if not np.isnan(old.trip):
        return distance.bucket_trips(record, layout, old.time) == _sum_trips(record, layout, old.time)
    settled = rows(record, rec.SETTLED, rec.SETTLED_CELL)[rec.DISTANCE_CELL]
    return bool(settled.time // layout.bucket < old.time // layout.bucket)


@helper()
def take_back(record: Record, layout: Row, table: int, row: int, clock: int) -> None:
    """Leave the record as if the event had never come."""
    old = row_at(record, table, row)
    if old.cancelled:
        return
    readings = _readings_at(record, layout, table, row)
    old.cancelled = 1
    _restore_cell(record, layout, int64(rec.TELEMETRY_CELL))
    for column in range(layout.readings):
        if not np.isnan(readings[column]):
            _restore_cell(record, layout, first_reading_cell(layout) + column)
            if windows.in_window(layout, column, old.time, clock):
                _restore_bucket(record, layout, column, old.time, clock)
    if not has_distance(old):
        return
    _restore_cell(record, layout, int64(rec.DISTANCE_CELL))
    if not layout.keeps_distance:
        return
    if np.isnan(old.trip):
        _restore_odometer(record, layout, old.time)
    else:
        distance.set_bucket_trips(record, layout, old.time, _sum_trips(record, layout, old.time))


@helper()
def _restore_cell(record: Record, layout: Row, index: int) -> None:
    cell = rows(record, rec.CELLS, rec.CELL)[index]
    settled = rows(record, rec.SETTLED, rec.SETTLED_CELL)[index]
    cell.time = settled.time
    cell.value = settled.value
    for table in _TABLES:
        for row in range(entry(record, table).count):
            held = row_at(record, table, row)
            value = _cell_value(layout, held, _readings_at(record, layout, table, row), index)
            if not np.isnan(value) and is_later(held.time, value, cell.time, cell.value):
                cell.time = held.time
                cell.value = value
    cell.recorded = cell.time
    cell.serial = head(record).serial + 1
    touch(record, rec.CELLS, index)


@helper()
def _count_readings(record: Record, layout: Row, column: int, time: int) -> int:
    count = 0
    for table in _TABLES:
        for row in range(entry(record, table).count):
            if _in_bucket(layout, row_at(record, table, row), time):
                count += not np.isnan(_readings_at(record, layout, table, row)[column])
    return count


@helper()
def _restore_bucket(record: Record, layout: Row, column: int, time: int, clock: int) -> None:
    windows.drop_bucket(record, layout, column, time)
    for table in _TABLES:
        for row in range(entry(record, table).count):
            held = row_at(record, table, row)
            value = _readings_at(record, layout, table, row)[column]
            if _in_bucket(layout, held, time) and not np.isnan(value):
                windows.add_reading(record, layout, column, held.time, value, clock)


@helper()
def _restore_odometer(record: Record, layout: Row, time: int) -> None:
    """If this empties the wagon's first bucket, the next one's first reading comes back too."""
    distance.drop_bucket_odometers(record, layout, time)
    for table in _TABLES:
        for row in range(entry(record, table).count):
            held = row_at(record, table, row)
            if held.cancelled or np.isnan(held.odometer):
                continue
            if _in_bucket(layout, held, time) or distance.is_before_first(record, held.time, held.odometer):
                distance.add_odometer(record, layout, held.time, held.odometer)


@helper()
def _sum_trips(record: Record, layout: Row, time: int) -> int:
    """The bucket's row of TRIPS, as the UNDO tables alone would give it."""
    total = distance.NO_TRIPS
    for table in _TABLES:
        for row in range(entry(record, table).count):
            held = row_at(record, table, row)
            if _in_bucket(layout, held, time) and not np.isnan(held.trip):
                total = distance.with_trip(total, held.time, held.trip)
    return total
