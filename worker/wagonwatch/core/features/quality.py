"""Telling bad data from a bad wagon. Alerts go by the *effective* inputs: as reported, unless in doubt."""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.features.catalogue import call_value_function
from wagonwatch.core.features.feature import NO_CELL
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.tables import head, relaid, rows, touch
from wagonwatch.core.times import DAY, NEVER

SOUND, STALE, IMPLAUSIBLE, OUT_OF_RANGE, UNSEEN_CATEGORY, MISSING, OVERDUE = range(7)
ISSUES = ("", "stale", "implausible", "out_of_range", "unseen_category", "missing", "overdue")

# In MEMORY: no value yet. NaN would mean that the feature was missing.
UNKNOWN = np.inf
# The older of two references is then five to ten days old.
_REFERENCE_EVERY = 5 * DAY

Values = NDArray[np.float64]


@helper()
def repair_inputs(
    record: Record,
    layout: Row,
    specs: Rows,
    known_categories: Values,
    now: int,
    points: Rows,
    orders: int,
    row: tuple[Values, Values, NDArray[np.uint8]],
) -> None:
    """Where a feed is silent or absurd, use its last good value. `orders` are the work orders just done."""
    reported, effective, doubts = row
    cells = rows(record, rec.CELLS, rec.CELL)
    memory = rows(record, rec.MEMORY, rec.MEMO)
    sensors_stopped, sensors_stale_after = _last_overdue_sensor(cells, specs, now)
    for j in range(len(specs)):
        spec = specs[j]
        memo = memory[spec.memo]
        value = reported[j]
        doubt = SOUND
        if spec.feed != NO_CELL and cells[spec.feed].time != NEVER:
            cell = cells[spec.feed]
            if cell.low < spec.low or cell.high > spec.high:
                # With its bounds, a spec leaves out the absurd readings.
                value = call_value_function(spec.function, record, layout, spec, now, points)
                if value != reported[j] and not np.isnan(reported[j]):
                    doubt = IMPLAUSIBLE
            stale_after = spec.stale_after
            if spec.feed < rec.FIRST_CELL and cell.time <= sensors_stopped:
                # Distances may come weekly, but those that stopped together with the sensors are lost too.
                stale_after = min(stale_after, sensors_stale_after)
            if orders & spec.renewed_by:
                memo.last_good = spec.typical
            value, doubt = _bridge_silence(spec, memo, value, doubt, now - cell.time, stale_after)
            memo.last_good = value
            touch(record, rec.MEMORY, spec.memo)
        elif spec.is_typed_in and not np.isnan(value):
            doubt = _doubt_typed_value(spec, known_categories, value)
            if doubt != SOUND:
                value = spec.typical if memo.last_good == UNKNOWN else memo.last_good
            elif memo.last_good != value:
                memo.last_good = value
                touch(record, rec.MEMORY, spec.memo)
        effective[j] = value
        doubts[j] = doubt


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
def keep_reference(record: Record, specs: Rows, now: int, effective: Values) -> bool:
    """Now and then keep the inputs, to say later what has moved. Returns whether it did."""
    top = head(record)
    if now - top.reference_at[1] < _REFERENCE_EVERY:
        return False
    top.reference_at[0] = top.reference_at[1]
    top.reference_at[1] = now
    top.reference_serial[0] = top.reference_serial[1]
    top.reference_serial[1] = top.serial
    memory = rows(record, rec.MEMORY, rec.MEMO)
    for j in range(len(memory)):
        memory[j].reference[0] = memory[j].reference[1]
        memory[j].reference[1] = UNKNOWN
    for j in range(len(specs)):
        memory[specs[j].memo].reference[1] = effective[j]
    touch(record, rec.MEMORY, rec.ZERO)
    return True
