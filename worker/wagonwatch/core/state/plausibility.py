"""Readings that cannot be taken as they come: a sensor's error codes, and values in another unit."""

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state.record import Row
from wagonwatch.core.units.factors import OTHER_UNITS, UNIT_FACTORS

_NINES = [999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 999_999, 9_999_999, 99_999_999, 999_999_999]
# The ends of 16-bit and 32-bit registers, which may count tenths or hundredths.
_REGISTER_ENDS = [end / scale for end in (32_767, 32_768, 65_534, 65_535) for scale in (1, 10, 100)]
_REGISTER_ENDS += [2**31 - 1, 2**31, 2**32 - 1]
_NEGATIVE_CODES = [-99, -99.9, -99.99, -127, -128, -273, -273.15]
# What sensors send in place of a measurement. Zero is not among them, since it is also the worst leak.
SENTINELS = np.array([sign * size for size in _NINES + _REGISTER_ENDS for sign in (1, -1)] + _NEGATIVE_CODES)

# A converted value is rounded to this, so that 194 °F meets a limit of 90 °C.
_STEPS_IN_ONE = 1e9
# No fault is taken to give this many times the highest reading in training.
_BEYOND_ANY_FAULT = 5
# In another unit too, a reading may lie a little outside the training range.
_LEEWAY = 0.3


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
def unit_period(spec: Row, time: int) -> int:
    """How many changes of unit the feed had made by `time`."""
    period: int = spec.unit_changes
    while period and spec.unit_since[period - 1] > time:
        period -= 1
    return period


@helper()
def in_model_unit(spec: Row, time: int, value: float) -> float:
    """A reading of that time, converted if its feed was in another unit then."""
    if not spec.unit_changes:
        return value
    period = unit_period(spec, time)
    scale = spec.conversions[period, 0]
    offset = spec.conversions[period, 1]
    if scale == 1 and offset == 0:
        return value
    converted = float(np.rint((value * scale + offset) * _STEPS_IN_ONE)) / _STEPS_IN_ONE
    return value if is_sentinel(value) or _seems_unchanged(spec, value, converted) else converted


@helper()
def _seems_unchanged(spec: Row, value: float, converted: float) -> bool:
    """Whether the wagon has not followed the change, or is back already. A doubt must not hide a fault."""
    if (converted - value) * spec.bad_side > 0:
        return False
    if is_familiar(spec, value):
        return not is_familiar(spec, converted)
    # A hot bearing's 110 °C, taken for kelvin, would be colder than any can be.
    margin = _LEEWAY * (spec.seen_high - spec.seen_low)
    if spec.bad_side > 0:
        return bool(converted < spec.seen_low - margin)
    return bool(spec.bad_side < 0 and converted > spec.seen_high + margin)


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
