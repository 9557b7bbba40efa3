"""Applying one event to a record: once, or not at all."""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.rows import (
    APPLIED,
    MAINTENANCE,
    REGISTER,
    REPEAT,
    TELEMETRY,
    TOO_LATE,
    UNCHECKABLE,
)
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.distance import add_odometer, add_trip, compact
from wagonwatch.core.state.maintenance import add_maintenance
from wagonwatch.core.state.record import Record, Row, Rows, head, insert, remove, rows, touch
from wagonwatch.core.state.windows import add_reading, in_window
from wagonwatch.core.times import NEVER, SECOND

Values = NDArray[np.float64]


@helper()
def apply_event(
    record: Record,
    layout: Row,
    event: Row,
    values: Values,
    label: NDArray[np.uint8],
    clock: int,
    scratch: Rows,
) -> int:
    """Returns the outcome. Unless it is APPLIED, no feature has changed."""
    top = head(record)
    if event.stream == MAINTENANCE:
        outcome = add_maintenance(record, layout, event, label, clock)
    elif not event.checked and _recalls(record, event):
        outcome = REPEAT
    elif event.stream == TELEMETRY:
        outcome = _add_telemetry(record, layout, event, values, clock, scratch)
    else:
        outcome = _add_register_row(record, layout, event, values)
    if outcome == APPLIED:
        top.serial += 1
        if event.stream != MAINTENANCE and event.time != NEVER:
            top.first_time, top.last_time = min(top.first_time, event.time), max(top.last_time, event.time)
    return outcome


@helper()
def _second(event: Row) -> int:
    return rec.int64(min(max(event.time // SECOND, 0), 2**32 - 1))


@helper()
def _recalls(record: Record, event: Row) -> bool:
    if event.stream == REGISTER:
        return _holds(record, rec.DEDUP_REGISTER, event)
    return _holds(record, rec.DEDUP, event) or _holds(record, rec.DEDUP_TRIPS, event)


@helper()
def _holds(record: Record, table: int, event: Row) -> bool:
    seen, identity = rows(record, table, rec.DEDUP_ENTRY), event.identity
    # The same content means the same time, but the same id may come again with another.
    first = 0
    if not event.named:
        first, second = len(seen), _second(event)
        while first and seen[first - 1].second >= second:
            first -= 1
    found, candidates = False, seen[first:]
    for i in range(len(candidates)):
        found |= candidates[i].identity == identity
    return found


@helper()
def _remember(record: Record, layout: Row, table: int, event: Row) -> None:
    seen, second = rows(record, table, rec.DEDUP_ENTRY), _second(event)
    at = len(seen)
    while at and seen[at - 1].second > second:
        at -= 1
    insert(record, table, at)
    seen = rows(record, table, rec.DEDUP_ENTRY)
    seen[at].second, seen[at].identity = second, event.identity
    excess = len(seen) - layout.remembered
    if excess > 0:
        floors = head(record).seen_floor
        floors[table - rec.DEDUP] = max(floors[table - rec.DEDUP], seen[excess - 1].second)
        remove(record, table, rec.ZERO, excess)


@helper()
def _offer(record: Record, index: int, time: int, recorded: int, value: float) -> bool:
    """Keep the value if it is the cell's latest."""
    cell = rows(record, rec.CELLS, rec.CELL)[index]
    if time != cell.time:
        later = time > cell.time
    elif recorded != cell.recorded:
        later = recorded > cell.recorded
    else:
        # With no time at all, only arrival can tell which is newer.
        later = value != cell.value if recorded == NEVER else value > cell.value
    if later:
        cell.time, cell.recorded, cell.value, cell.serial = time, recorded, value, head(record).serial + 1
        touch(record, rec.CELLS, index)
    return bool(later)


@helper()
def _feed(record: Record, index: int, time: int, value: float) -> None:
    _offer(record, index, time, time, value)
    cell = rows(record, rec.CELLS, rec.CELL)[index]
    cell.serial, cell.low, cell.high = head(record).serial + 1, min(cell.low, value), max(cell.high, value)
    touch(record, rec.CELLS, index)


@helper()
def _add_telemetry(record: Record, layout: Row, event: Row, values: Values, clock: int, scratch: Rows) -> int:
    top = head(record)
    is_trip, has_odometer = not np.isnan(event.trip), not np.isnan(event.odometer)
    on_route = layout.keeps_route and (is_trip or has_odometer)
    # Trips are remembered apart, so that chatty sensors do not crowd out distance records that come late.
    table = rec.DEDUP_TRIPS if is_trip else rec.DEDUP
    if on_route and event.time < top.route_floor:
        return TOO_LATE
    if not event.checked and _second(event) <= top.seen_floor[table - rec.DEDUP]:
        # Latest values and odometers come out the same if applied twice; sums do not.
        adds_up = on_route and is_trip
        for column in range(layout.readings):
            adds_up |= not np.isnan(values[column]) and in_window(layout, column, event.time, clock)
        if adds_up:
            return UNCHECKABLE
    _remember(record, layout, table, event)
    _feed(record, rec.int64(rec.HEARD), event.time, 0.0)
    for column in range(layout.readings):
        if not np.isnan(values[column]):
            _feed(record, rec.FIRST_CELL + layout.attributes + column, event.time, values[column])
            if in_window(layout, column, event.time, clock):
                add_reading(record, layout, column, event.time, values[column], clock)
    if is_trip or has_odometer:
        _feed(record, rec.int64(rec.ROUTE), event.time, 0.0)
    if on_route:
        if is_trip:
            add_trip(record, layout, event.time, event.trip)
        else:
            add_odometer(record, layout, event.time, event.odometer)
        compact(record, layout, event.time, clock, scratch)
    return APPLIED


@helper()
def _add_register_row(record: Record, layout: Row, event: Row, values: Values) -> int:
    top = head(record)
    news = top.serial == 0 or (event.time != NEVER and not top.first_time <= event.time <= top.last_time)
    for column in range(1 + layout.attributes):
        if not np.isnan(values[column]):
            cell = rec.FIRST_CELL + column - 1 if column else rec.RETIRED
            news |= _offer(record, cell, event.time, event.recorded, values[column])
    if event.named:
        _remember(record, layout, rec.DEDUP_REGISTER, event)
    return APPLIED if news else REPEAT
