"""Telling bad data from a bad wagon: the inputs on which an alert is judged."""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.features.compile import value_of
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Row, Rows, head, rows, touch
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
    bounded_specs: Rows,
    known: Values,
    now: int,
    points: Rows,
    orders: int,
    reported: Values,
    effective: Values,
    doubts: NDArray[np.uint8],
) -> None:
    """Where a feed is silent or absurd, stand on its last good value."""
    cells, memory = rows(record, rec.CELLS, rec.CELL), rows(record, rec.MEMORY, rec.MEMO)
    lost, lost_after = NEVER, 0
    for j in range(len(bounded_specs)):
        if bounded_specs[j].feed >= rec.FIRST_CELL:
            heard = cells[bounded_specs[j].feed].time
            if heard > lost and now - heard > bounded_specs[j].stale_after // 2:
                lost, lost_after = heard, bounded_specs[j].stale_after
    for j in range(len(bounded_specs)):
        spec, memo, value, doubt = bounded_specs[j], memory[bounded_specs[j].memo], reported[j], SOUND
        if spec.feed >= 0 and cells[spec.feed].time != NEVER:
            cell, is_reading = cells[spec.feed], spec.feed >= rec.FIRST_CELL
            if cell.low < spec.low or cell.high > spec.high:
                value = value_of(spec.type, record, layout, spec, now, points)
                if value != reported[j] and not np.isnan(reported[j]):
                    doubt = IMPLAUSIBLE
            # Distances may come weekly, but those that stopped together with the sensors are lost too.
            with_sensors = not is_reading and cell.time <= lost
            stale_after = min(spec.stale_after, lost_after) if with_sensors else spec.stale_after
            if orders & spec.renewed_by:
                memo.held = spec.typical
            if now - cell.time > stale_after:
                doubt = STALE
            elif now - cell.time > stale_after // 2 and spec.decays and np.isfinite(memo.held):
                # A window starts to empty as soon as a report is overdue.
                value, doubt = memo.held, doubt if value == memo.held else OVERDUE
            if spec.decays and (doubt == STALE or (doubt == IMPLAUSIBLE and np.isnan(value))):
                if memo.held != UNKNOWN:
                    value = memo.held
                elif np.isnan(value) or not spec.is_level:
                    value = spec.typical
            memo.held = value
            touch(record, rec.MEMORY, spec.memo)
        elif spec.feed < 0 <= spec.cell and not np.isnan(value):
            doubt = _doubt_register(spec, known, value)
            if doubt != SOUND:
                value = spec.typical if memo.held == UNKNOWN else memo.held
            elif memo.held != value:
                memo.held = value
                touch(record, rec.MEMORY, spec.memo)
        effective[j], doubts[j] = value, doubt


@helper()
def _doubt_register(spec: Row, known: Values, value: float) -> int:
    low, high = spec.known[0], spec.known[1]
    if low == high:
        return SOUND if spec.low <= value <= spec.high else IMPLAUSIBLE
    while high - low > 1:
        middle = (low + high) // 2
        if known[middle] <= value:
            low = middle
        else:
            high = middle
    return SOUND if known[low] == value else UNSEEN_CATEGORY


@helper()
def widen_memory(record: Record, memos: int) -> Record:
    """A copy with rows for the features of a newer model."""
    held = len(rows(record, rec.MEMORY, rec.MEMO))
    wider = rec.rebuild(record, memos)
    memory = rows(wider, rec.MEMORY, rec.MEMO)
    for j in range(held, memos):
        memory[j].held = memory[j].reference[0] = memory[j].reference[1] = UNKNOWN
    return wider


@helper()
def keep_reference(record: Record, bounded_specs: Rows, now: int, effective: Values) -> bool:
    """Now and then keep the inputs, to say later what has moved. Returns whether it did."""
    top, memory = head(record), rows(record, rec.MEMORY, rec.MEMO)
    if now - top.reference_at[1] < _REFERENCE_EVERY:
        return False
    top.reference_at[0], top.reference_at[1] = top.reference_at[1], now
    top.reference_serial[0], top.reference_serial[1] = top.reference_serial[1], top.serial
    for j in range(len(memory)):
        memory[j].reference[0], memory[j].reference[1] = memory[j].reference[1], UNKNOWN
    for j in range(len(bounded_specs)):
        memory[bounded_specs[j].memo].reference[1] = effective[j]
    touch(record, rec.MEMORY, rec.ZERO)
    return True
