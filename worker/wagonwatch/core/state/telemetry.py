"""Applying a telemetry event: a new one, a repeat, a correction or a cancellation."""

import numpy as np

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.rows import APPLIED, CANNOT_UNDO, CONFLICT, REPEAT, TOO_LATE, UNCHECKABLE
from wagonwatch.core.state import record as rec
from wagonwatch.core.state import undo
from wagonwatch.core.state.compaction import compact
from wagonwatch.core.state.dedup import OTHER_VERSION, SEEN, UNSEEN, may_be_forgotten, recall, remember
from wagonwatch.core.state.distance import add_odometer, add_trip
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.tables import head, rows, touch
from wagonwatch.core.state.undo import Values, has_distance, is_later
from wagonwatch.core.state.versions import OLDER, UNDECIDED, compare_versions
from wagonwatch.core.state.windows import add_reading, in_window
from wagonwatch.core.times import HOUR

# An event is rare if it has a trip, or a reading that has not come for this long.
_RARE_AFTER = 20 * HOUR


@helper()
def add_telemetry(record: Record, layout: Row, event: Row, values: Values, clock: int, scratch: Rows) -> int:
    # Trips are remembered apart, so that chatty sensors do not crowd out distance records that come late.
    dedup = rec.DEDUP if np.isnan(event.trip) else rec.DEDUP_TRIPS
    known = UNSEEN
    if not event.checked:
        known = max(recall(record, rec.DEDUP, event), recall(record, rec.DEDUP_TRIPS, event))
    may_have_versions = event.keep_until != 0 if event.checked else event.named or known != UNSEEN
    table, row = undo.find(record, event) if may_have_versions else undo.NOT_FOUND
    forgotten = not event.checked and may_be_forgotten(record, dedup, event)
    if row >= 0:
        outcome = _check_correction(record, layout, event, table, row, known, clock)
    else:
        outcome = _check_new(record, layout, event, values, known, forgotten, clock)
    if outcome != REPEAT and _is_too_late_for_distances(record, layout, event):
        return TOO_LATE
    if outcome != APPLIED:
        return outcome
    # Even a version that was seen before: a backfill tells which one stands by the order of the entries.
    remember(record, layout, dedup, event)
    if row >= 0:
        undo.take_back(record, layout, table, row, clock)
        undo.write(record, layout, table, row, event, values)
    elif event.keep_until or event.cancelled or (event.named and layout.remembered and not forgotten):
        undo.keep(record, layout, _undo_table(record, layout, event, values), event, values, clock)
    else:
        undo.settle(record, layout, event, values)
    if not event.cancelled:
        _add_values(record, layout, event, values, clock, scratch)
    return APPLIED


@helper()
def _check_correction(
    record: Record, layout: Row, event: Row, table: int, row: int, known: int, clock: int
) -> int:
    """The record has a version of this event in full."""
    held = undo.row_at(record, table, row)
    if event.content == held.content and event.cancelled == (held.cancelled == 1):
        if event.recorded > held.recorded:
            held.recorded = event.recorded
            held.stamped = event.stamped
            touch(record, table, row)
        return REPEAT
    version = compare_versions(event, held)
    if version == OLDER or (version == UNDECIDED and known == SEEN):
        return REPEAT
    if version == UNDECIDED:
        return CONFLICT
    if event.checked or undo.can_take_back(record, layout, table, row, clock):
        return APPLIED
    return CANNOT_UNDO


@helper()
def _check_new(
    record: Record, layout: Row, event: Row, values: Values, known: int, forgotten: bool, clock: int
) -> int:
    """The record has no version of this event in full, but may have summed one up."""
    if known == SEEN:
        return REPEAT
    if known == OTHER_VERSION:
        return CANNOT_UNDO if event.stamped or event.cancelled else CONFLICT
    if event.cancelled and not event.checked:
        # It need not repeat the trip that it cancels, so either memory may have lost that.
        return CANNOT_UNDO if forgotten or may_be_forgotten(record, rec.DEDUP_TRIPS, event) else APPLIED
    if not forgotten:
        return APPLIED
    # Latest values and odometers come out the same if applied twice. Sums do not.
    if layout.keeps_distance and not np.isnan(event.trip):
        return UNCHECKABLE
    cells = rows(record, rec.CELLS, rec.CELL)[undo.first_reading_cell(layout) :]
    for column in range(layout.readings):
        if np.isnan(values[column]):
            continue
        if event.named and cells[column].time == event.time and cells[column].value != values[column]:
            return CANNOT_UNDO
        if in_window(layout, column, event.time, clock):
            return UNCHECKABLE
    return APPLIED


@helper()
def _is_too_late_for_distances(record: Record, layout: Row, event: Row) -> bool:
    counts = layout.keeps_distance and has_distance(event) and not event.cancelled
    return bool(counts and event.time < head(record).distance_floor)


@helper()
def _undo_table(record: Record, layout: Row, event: Row, values: Values) -> int:
    """Rare events are kept apart, so that a wheel's measurement stays correctable beside a chatty sensor."""
    rare = event.keep_until != 0 or event.cancelled or not np.isnan(event.trip)
    cells = rows(record, rec.CELLS, rec.CELL)[undo.first_reading_cell(layout) :]
    for column in range(layout.readings):
        rare |= not np.isnan(values[column]) and cells[column].time < event.time - _RARE_AFTER
    return rec.UNDO_RARE if rare else rec.UNDO_FREQUENT


@helper()
def _add_values(record: Record, layout: Row, event: Row, values: Values, clock: int, scratch: Rows) -> None:
    _update_cell(record, int64(rec.TELEMETRY_CELL), event.time, 0.0)
    for column in range(layout.readings):
        if not np.isnan(values[column]):
            _update_cell(record, undo.first_reading_cell(layout) + column, event.time, values[column])
            if in_window(layout, column, event.time, clock):
                add_reading(record, layout, column, event.time, values[column], clock)
    if not has_distance(event):
        return
    _update_cell(record, int64(rec.DISTANCE_CELL), event.time, 0.0)
    if layout.keeps_distance:
        if np.isnan(event.trip):
            add_odometer(record, layout, event.time, event.odometer)
        else:
            add_trip(record, layout, event.time, event.trip)
        compact(record, layout, event.time, clock, scratch)


@helper()
def _update_cell(record: Record, index: int, time: int, value: float) -> None:
    cell = rows(record, rec.CELLS, rec.CELL)[index]
    if is_later(time, value, cell.time, cell.value):
        cell.time = time
        cell.recorded = time
        cell.value = value
    cell.serial = head(record).serial + 1
    cell.low = min(cell.low, value)
    cell.high = max(cell.high, value)
    touch(record, rec.CELLS, index)
