"""Telling bad data from a bad wagon. Alerts go by the *effective* inputs: as reported, unless in doubt."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.features.catalogue import call_value_function
from wagonwatch.core.features.feature import NO_CELL
from wagonwatch.core.features.types.sensors import reads_unfamiliar
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.plausibility import in_model_unit, is_familiar, is_sensor_fault
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.tables import head, relaid, rows, touch
from wagonwatch.core.times import DAY, NEVER

SOUND, STALE, IMPLAUSIBLE, OUT_OF_RANGE, UNSEEN_CATEGORY, MISSING, OVERDUE = range(7)
ISSUES = ("", "stale", "implausible", "out_of_range", "unseen_category", "missing", "overdue")

# In MEMORY: no value yet. NaN would mean that the feature was missing.
UNKNOWN = np.inf
# The older of two references is then five to ten days old.
REFERENCE_EVERY = 5 * DAY

# This many readings in a row, beyond the same end of the training range, are believed whatever they are.
_CONSISTENT = 3

Values = NDArray[np.float64]


class Checks(NamedTuple):
    """What training has to say of the inputs."""

    # The features' specs, with the bounds within which one reading alone is believed.
    bounded: Rows
    # The same with no such bounds. They still leave out a sensor's faults.
    trusting: Rows
    known_categories: Values


class CheckedRow(NamedTuple):
    reported: Values
    effective: Values
    # Filled in only where there is a doubt.
    unconfirmed: Values
    doubts: NDArray[np.uint8]
    unfamiliar: NDArray[np.bool_]


@helper()
def note_event(
    record: Record, layout: Row, specs: Rows, event: Row, values: Values, now: int, points: Rows
) -> None:
    """Count unfamiliar readings, and let go of what is held of a renewed part. `specs` are trusting."""
    if event.cancelled or not (event.stream == TELEMETRY or event.orders):
        return
    cells = rows(record, rec.CELLS, rec.CELL)
    for j in range(len(specs)):
        spec = specs[j]
        if event.stream == TELEMETRY:
            if spec.keeps_streak and _may_be_in_doubt(spec, cells[spec.feed]):
                value = in_model_unit(record, spec, event.time, values[spec.column])
                _extend_streak(record, layout, spec, value, now, points)
        elif event.orders & spec.renewed_by:
            cell = cells[spec.feed]
            # Late paperwork says nothing against a reading that was taken after the work.
            if event.time >= cell.time or _shows_sensor_fault(record, spec, cell):
                rows(record, rec.MEMORY, rec.MEMO)[spec.memo].last_good = spec.typical
                touch(record, rec.MEMORY, spec.memo)


@helper()
def _may_be_in_doubt(spec: Row, cell: Row) -> bool:
    """Whether the reading was ever outside the training range, or in another unit."""
    return bool(cell.low < spec.seen_low or cell.high > spec.seen_high or spec.unit_changes)


@helper()
def _shows_sensor_fault(record: Record, spec: Row, cell: Row) -> bool:
    return is_sensor_fault(spec, in_model_unit(record, spec, cell.time, cell.value))


@helper()
def _streak(record: Record, spec: Row) -> float:
    """How many readings in a row lay above the training range or, if negative, below it."""
    count: float = rows(record, rec.MEMORY, rec.MEMO)[spec.streak].last_good
    return 0.0 if count == UNKNOWN else count


@helper()
def _extend_streak(record: Record, layout: Row, spec: Row, value: float, now: int, points: Rows) -> None:
    if np.isnan(value) or is_sensor_fault(spec, value):
        return
    count = _streak(record, spec)
    if not is_familiar(spec, value):
        side = 1.0 if value > spec.seen_high else -1.0
        count = count + side if count * side > 0 else side
    elif abs(count) < _CONSISTENT or not reads_unfamiliar(record, layout, spec, now, points):
        # Readings that were believed stay so until they have left the windows.
        count = 0.0
    rows(record, rec.MEMORY, rec.MEMO)[spec.streak].last_good = count
    touch(record, rec.MEMORY, spec.streak)


@helper()
def repair_inputs(
    record: Record, layout: Row, checks: Checks, now: int, points: Rows, row: CheckedRow
) -> None:
    """Where a feed is silent, faulty or in doubt, use its last good value."""
    specs = checks.bounded
    cells = rows(record, rec.CELLS, rec.CELL)
    memory = rows(record, rec.MEMORY, rec.MEMO)
    sensors_stopped, sensors_stale_after = _last_overdue_sensor(cells, specs, now)
    for j in range(len(specs)):
        spec = specs[j]
        memo = memory[spec.memo]
        value = row.reported[j]
        doubt = SOUND
        if_true = np.nan
        is_unfamiliar = False
        if spec.feed != NO_CELL and cells[spec.feed].time != NEVER:
            cell = cells[spec.feed]
            if _may_be_in_doubt(spec, cell) and not np.isnan(value):
                is_unfamiliar = reads_unfamiliar(record, layout, checks.trusting[j], now, points)
                value, if_true = _weigh_readings(record, layout, spec, checks.trusting[j], now, points)
                if value != row.reported[j]:
                    doubt = IMPLAUSIBLE
            stale_after = spec.stale_after
            if spec.feed < rec.FIRST_CELL and cell.time <= sensors_stopped:
                # Distances may come weekly, but those that stopped together with the sensors are lost too.
                stale_after = min(stale_after, sensors_stale_after)
            value, doubt = _bridge_silence(spec, memo, value, doubt, now - cell.time, stale_after)
            memo.last_good = value
            touch(record, rec.MEMORY, spec.memo)
        elif spec.is_typed_in and not np.isnan(value):
            doubt = _doubt_typed_value(spec, checks.known_categories, value)
            if doubt != SOUND:
                value = spec.typical if memo.last_good == UNKNOWN else memo.last_good
            elif memo.last_good != value:
                memo.last_good = value
                touch(record, rec.MEMORY, spec.memo)
        row.effective[j] = value
        row.doubts[j] = doubt
        row.unfamiliar[j] = is_unfamiliar
        if doubt != SOUND:
            row.unconfirmed[j] = value if np.isnan(if_true) else if_true


@helper()
def _weigh_readings(
    record: Record, layout: Row, spec: Row, trusting: Row, now: int, points: Rows
) -> tuple[float, float]:
    """The feature on the readings that are believed and, if there are lone ones, on those too. Else NaN."""
    value = call_value_function(spec.function, record, layout, trusting, now, points)
    if_true = np.nan
    if abs(_streak(record, spec)) < _CONSISTENT:
        cautious = call_value_function(spec.function, record, layout, spec, now, points)
        if cautious != value:
            if_true = value
            value = cautious
    last_good = rows(record, rec.MEMORY, rec.MEMO)[spec.memo].last_good
    cell = rows(record, rec.CELLS, rec.CELL)[spec.feed]
    if last_good != UNKNOWN and _shows_sensor_fault(record, spec, cell):
        # As under a silent feed, the window would run out of good readings.
        value = last_good
    return value, if_true


@helper()
def _last_overdue_sensor(cells: Rows, specs: Rows, now: int) -> tuple[int, int]:
    """Of the overdue readings, when the last was heard, and the silence after which it is stale."""
    last_heard = NEVER
    stale_after = 0
    for j in range(len(specs)):
        if specs[j].feed >= rec.FIRST_CELL:
            heard = cells[specs[j].feed].time
            if heard > last_heard and now - heard > specs[j].stale_after // 2:
                last_heard = heard
                stale_after = specs[j].stale_after
    return last_heard, stale_after


@helper()
def _bridge_silence(
    spec: Row, memo: Row, value: float, doubt: int, silence: int, stale_after: int
) -> tuple[float, int]:
    """The value to use and its doubt, given how long its feed has been silent."""
    if silence > stale_after:
        doubt = STALE
    elif silence > stale_after // 2 and spec.decays and np.isfinite(memo.last_good):
        # A window starts to empty as soon as a report is overdue.
        if value != memo.last_good:
            doubt = OVERDUE
        value = memo.last_good
    if spec.decays and (doubt == STALE or (doubt == IMPLAUSIBLE and np.isnan(value))):
        if memo.last_good != UNKNOWN:
            value = memo.last_good
        elif np.isnan(value) or not spec.is_level:
            value = spec.typical
    return value, doubt


@helper()
def _doubt_typed_value(spec: Row, known_categories: Values, value: float) -> int:
    low = spec.known[0]
    high = spec.known[1]
    if low == high:
        return SOUND if spec.low <= value <= spec.high else IMPLAUSIBLE
    while high - low > 1:
        middle = (low + high) // 2
        if known_categories[middle] <= value:
            low = middle
        else:
            high = middle
    return SOUND if known_categories[low] == value else UNSEEN_CATEGORY


@helper()
def widen_memory(record: Record, memos: int) -> Record:
    """A copy with rows for the features of a newer model."""
    held = len(rows(record, rec.MEMORY, rec.MEMO))
    wider = relaid(record, memos)
    memory = rows(wider, rec.MEMORY, rec.MEMO)
    for j in range(held, memos):
        memory[j].last_good = memory[j].reference[0] = memory[j].reference[1] = UNKNOWN
    return wider


@helper()
def _is_streak(specs: Rows, memo: int) -> bool:
    """Such a row has the wagon's units in place of references."""
    for j in range(len(specs)):  # noqa: SIM110  Numba has no `any` over a generator.
        if specs[j].streak == memo and specs[j].keeps_streak:
            return True
    return False


@helper()
def keep_reference(record: Record, specs: Rows, now: int, effective: Values) -> bool:
    """Now and then keep the inputs, to say later what has moved. Returns whether it did."""
    top = head(record)
    if now - top.reference_at[1] < REFERENCE_EVERY:
        return False
    top.reference_at[0] = top.reference_at[1]
    top.reference_at[1] = now
    top.reference_serial[0] = top.reference_serial[1]
    top.reference_serial[1] = top.serial
    memory = rows(record, rec.MEMORY, rec.MEMO)
    for j in range(len(memory)):
        if not _is_streak(specs, j):
            memory[j].reference[0] = memory[j].reference[1]
            memory[j].reference[1] = UNKNOWN
    for j in range(len(specs)):
        memory[specs[j].memo].reference[1] = effective[j]
    touch(record, rec.MEMORY, rec.ZERO)
    return True
