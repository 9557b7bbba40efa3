"""Readings that cannot be taken as they come: a sensor's error codes, and values in another unit."""

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state.record import MEMO, MEMORY, Record, Row
from wagonwatch.core.state.tables import rows, touch
from wagonwatch.core.units.conversions import (
    ORIGINAL_NUMBER,
    OTHER_UNITS,
    STEPS_IN_ONE,
    UNIT_FACTORS,
    UNKNOWN_NUMBER,
)

_NINES = [999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 999_999, 9_999_999, 99_999_999, 999_999_999]
# The ends of 16-bit and 32-bit registers, which may count tenths or hundredths.
_REGISTER_ENDS = [end / scale for end in (32_767, 32_768, 65_534, 65_535) for scale in (1, 10, 100)]
_REGISTER_ENDS += [2**31 - 1, 2**31, 2**32 - 1]
_NEGATIVE_CODES = [-99, -99.9, -99.99, -127, -128, -273, -273.15]
# What sensors send in place of a measurement. Zero is not among them, since it is also the worst leak.
SENTINELS = np.array([sign * size for size in _NINES + _REGISTER_ENDS for sign in (1, -1)] + _NEGATIVE_CODES)

# No fault is taken to give this many times the highest reading in training.
_BEYOND_ANY_FAULT = 5
# In another unit too, a reading may lie a little outside the training range.
_LEEWAY = 0.3

# A reading's streak has a row in MEMORY, whose two `reference` values hold the wagon's last two switches of
# unit, newest first. Each is a whole number: the millisecond from which it holds times `_SWITCH_CODES`, plus
# the unit's number, plus `_HAD_EARLIER` if the switch before it has been forgotten.
_NEWER, _OLDER = range(2)
_NO_SWITCH = np.inf
_HAD_EARLIER = 16
_SWITCH_CODES = 2 * _HAD_EARLIER
_MILLISECOND = 1000


def ranges_in_other_units(low: float, high: float) -> list[tuple[float, float]]:
    """Where the readings from `low` to `high` would lie in each other unit, or NaN if a fault could too.

    Only the fleet's evidence can take 0.5 bar for megapascals, or 320 °C for kelvin: see `core/units`.
    """
    none = (np.nan, np.nan)
    ranges = []
    for factor in UNIT_FACTORS:
        start = low * factor * (1 - _LEEWAY)
        end = high * factor * (1 + _LEEWAY)
        ranges.append((start, end) if start >= _BEYOND_ANY_FAULT * high > 0 else none)
    return ranges


@helper()
def is_familiar(spec: Row, value: float) -> bool:
    """Whether it lies among the readings of training."""
    return bool(spec.seen_low <= value <= spec.seen_high)


@helper()
def is_sentinel(value: float) -> bool:
    for i in range(len(SENTINELS)):  # noqa: SIM110  Numba has no `any` over a generator.
        if value == SENTINELS[i]:
            return True
    return False


@helper()
def _start_of(switch: float) -> int:
    return int(switch) // _SWITCH_CODES * _MILLISECOND


@helper()
def note_switch(record: Record, streak: int, since: int, unit: int) -> None:
    """From `since`, the wagon gives the reading in the unit of this number, whatever was noted before."""
    switches = rows(record, MEMORY, MEMO)[streak].reference
    switch = since // _MILLISECOND * _SWITCH_CODES + unit
    while switches[_NEWER] != _NO_SWITCH and _start_of(switches[_NEWER]) >= _start_of(switch):
        switches[_NEWER] = switches[_OLDER]
        switches[_OLDER] = _NO_SWITCH
    forgets_one = switches[_OLDER] != _NO_SWITCH
    switches[_OLDER] = int(switches[_NEWER]) | _HAD_EARLIER if forgets_one else switches[_NEWER]
    switches[_NEWER] = switch
    touch(record, MEMORY, streak)


@helper()
def unit_at(record: Record, streak: int, time: int) -> int:
    """The number of the unit in which the wagon gave the reading at that time."""
    memory = rows(record, MEMORY, MEMO)
    if streak >= len(memory):
        return ORIGINAL_NUMBER
    for which in (_NEWER, _OLDER):
        switch = memory[streak].reference[which]
        if switch == _NO_SWITCH:
            break
        if _start_of(switch) <= time:
            return int(switch) % _HAD_EARLIER
        if int(switch) & _HAD_EARLIER:
            return UNKNOWN_NUMBER
    return ORIGINAL_NUMBER


@helper()
def has_one_unit(record: Record, spec: Row, start: int, end: int) -> bool:
    return not spec.unit_changes or unit_at(record, spec.streak, start) == unit_at(record, spec.streak, end)


@helper()
def in_model_unit(record: Record, spec: Row, time: int, value: float) -> float:
    """A reading of that time, converted if the wagon gave it in another unit. NaN if that is forgotten."""
    if not spec.unit_changes:
        return value
    unit = unit_at(record, spec.streak, time)
    scale = spec.conversions[unit, 0]
    offset = spec.conversions[unit, 1]
    if (scale == 1 and offset == 0) or is_sentinel(value):
        return value
    return float(np.rint((value * scale + offset) * STEPS_IN_ONE)) / STEPS_IN_ONE


@helper()
def is_sensor_fault(spec: Row, value: float) -> bool:
    if is_familiar(spec, value):
        return False
    if is_sentinel(value):
        return True
    for i in range(OTHER_UNITS):  # noqa: SIM110
        if spec.other_unit_low[i] <= value <= spec.other_unit_high[i]:
            return True
    return False


@helper()
def is_usable(spec: Row, value: float) -> bool:
    """Whether a feature with this spec counts the reading."""
    if is_familiar(spec, value):
        return True
    return bool(spec.low <= value <= spec.high) and not is_sensor_fault(spec, value)
