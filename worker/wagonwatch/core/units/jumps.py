"""Comparing each report with the same wagon's last one, to find the few that may show a change of unit."""

import numpy as np

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.events.rows import MAINTENANCE, TELEMETRY
from wagonwatch.core.state.plausibility import is_sentinel
from wagonwatch.core.state.record import Row, Rows
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.changes import KEPT_CHANGES
from wagonwatch.core.units.conversions import ORIGINAL, ORIGINAL_NUMBER, TEMPERATURE_UNITS, UNITS, conversion

# When an event happened. `filters` is 0 for a report, and else has those that the maintenance matches.
STAMP = np.dtype([("time", "i8"), ("filters", "i8")])
# A wagon's last report of one reading, and when the part that it measures was last renewed.
LATEST = np.dtype(
    [("time", "i8"), ("value", "f8"), ("renewed_at", "i8"), ("unit", "i1"), ("is_in_run", "?")], align=True
)
# What the kernel needs of a reading.
WATCHED = np.dtype(
    [
        ("column", "i8"),
        ("low", "f8"),  # Its training range, in the original unit.
        ("high", "f8"),
        ("usual", "f8"),
        ("swing_low", "f8"),  # NaN if the model has not learnt its swing.
        ("swing_high", "f8"),
        ("renewal_filters", "i8"),
        ("changes", "i8"),
        ("after", "i8", KEPT_CHANGES),  # Those of each `UnitChange`.
        ("since", "i8", KEPT_CHANGES),
        ("is_temperature", "?"),
        ("has_run", "?"),
        ("has_jumps_in_a_row", "?"),
    ],
    align=True,
)
# A vote is the number of the unit that explains a jump, or one of these.
MISFIT = -2
STEADY = -1

# As shares of the training range: a smaller move is never a change of unit, and a converted value
# must lie this near to the wagon's earlier one.
_LEAST_JUMP = 0.1
LEEWAY = 0.25
# The value may miss the one that the other unit would give by this share of the jump.
_JUMP_LEEWAY = 0.4
_FIRST_FACTOR = 1 + len(TEMPERATURE_UNITS)
_SCALES = np.array([conversion(unit, ORIGINAL).scale for unit in UNITS])
_OFFSETS = np.array([conversion(unit, ORIGINAL).offset for unit in UNITS])


@kernel()
def stamps_of(events: Rows) -> Rows:
    """The time is NEVER for an event that can neither give a reading nor renew a part."""
    stamps = np.empty(len(events), STAMP)
    for i in range(len(events)):
        event = events[i]
        stamp = stamps[i]
        stamp.filters = event.filters if event.stream == MAINTENANCE and not event.cancelled else 0
        is_report = event.stream == TELEMETRY and not event.cancelled
        stamp.time = event.time if is_report or stamp.filters else NEVER
    return stamps


@kernel()
def next_report_of_note(
    watched: Rows, latest: Rows, slots: Ints, stamps: Rows, values: Floats, first_row: int, first_reading: int
) -> tuple[int, int, int]:
    """Its row, its index in `watched` and its vote. The row is `len(stamps)` if there is none.

    `latest` has a row for each slot, and is brought up to date with the reports before that one.
    """
    for row in range(first_row, len(stamps)):
        for j in range(first_reading if row == first_row else 0, len(watched)):
            reading = watched[j]
            value = values[row, reading.column]
            last = latest[slots[row], j]
            time = stamps[row].time
            if stamps[row].filters & reading.renewal_filters:
                last.renewed_at = max(last.renewed_at, time)
            if stamps[row].filters or np.isnan(value) or time <= last.time:
                continue
            if not _is_error_code(reading, value):
                has_level = last.time != NEVER and not _is_error_code(reading, last.value)
                vote = _vote(reading, last, time, value) if has_level else STEADY
                is_of_note = has_level and _bears_on_run(reading, last, vote)
                earlier_time = last.time if has_level else NEVER
                if is_of_note or (reading.changes and _may_follow(reading, earlier_time, time)):
                    return row, j, vote
                if reading.changes and last.unit == ORIGINAL_NUMBER and value > reading.high:
                    return row, j, vote
            last.time = time
            last.value = value
    return len(stamps), 0, STEADY


@helper()
def _is_error_code(reading: Row, value: float) -> bool:
    return not reading.low <= value <= reading.high and is_sentinel(value)


@helper()
def _bears_on_run(reading: Row, last: Row, vote: int) -> bool:
    if last.is_in_run or vote >= 0:
        return True
    if vote == STEADY:
        return bool(reading.has_jumps_in_a_row)
    return bool(reading.has_run or last.unit != ORIGINAL_NUMBER)


@helper()
def _may_follow(reading: Row, earlier_time: int, time: int) -> bool:
    """Whether the report may be the wagon's first since a known change."""
    for i in range(reading.changes):  # noqa: SIM110  Numba has no `any` over a generator.
        if earlier_time < reading.since[i] and time > reading.after[i]:
            return True
    return False


@helper()
def _in_original(value: float, unit: int) -> float:
    return float(value * _SCALES[unit] + _OFFSETS[unit])


@helper()
def _is_too_common_to_follow(reading: Row, value: float, unit: int) -> bool:
    """A count often jumps tenfold, and a bearing warms up as if to Fahrenheit. Such a jump starts no run."""
    if unit >= _FIRST_FACTOR and reading.low <= value <= reading.high:
        return True
    return bool(unit != ORIGINAL_NUMBER and reading.swing_low <= value <= reading.swing_high)


@helper()
def _vote(reading: Row, last: Row, time: int, value: float) -> int:
    """The unit in which `value` lies nearest to the wagon's earlier level, if it explains the jump."""
    width = reading.high - reading.low
    present = int(last.unit)
    is_new_part = last.time <= last.renewed_at < time
    level = reading.usual if is_new_part else _in_original(last.value, present)
    least_gap = abs(_in_original(value, present) - level)
    if least_gap <= _LEAST_JUMP * width:
        return STEADY
    nearest = present
    for unit in range(len(_SCALES)):
        if ORIGINAL_NUMBER < unit < _FIRST_FACTOR and not reading.is_temperature:
            continue
        if unit == _FIRST_FACTOR and nearest != present and least_gap <= LEEWAY * width:
            # 30 °C is 303 in kelvin and in tenths alike. Taken for tenths, a hot bearing would not show.
            break
        gap = abs(_in_original(value, unit) - level)
        if gap < least_gap:
            nearest = unit
            least_gap = gap
    if least_gap > LEEWAY * width:
        return MISFIT
    if nearest == present:
        return STEADY
    if not reading.has_run and _is_too_common_to_follow(reading, _in_original(value, present), nearest):
        return MISFIT
    expected = (level - _OFFSETS[nearest]) / _SCALES[nearest]
    unchanged = (level - _OFFSETS[present]) / _SCALES[present]
    return nearest if abs(value - expected) <= _JUMP_LEEWAY * abs(expected - unchanged) else MISFIT
