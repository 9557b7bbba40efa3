"""The units that a feed may change to."""

from typing import NamedTuple


class Conversion(NamedTuple):
    scale: float
    offset: float = 0.0

    def of(self, value: float) -> float:
        return value * self.scale + self.offset


# Tenths, bar to psi, bar to kPa, a metric prefix, and bar to Pa.
UNIT_FACTORS = (10, 14.5038, 100, 1000, 100_000)
OTHER_UNITS = len(UNIT_FACTORS)

# The unit in which a feed came before its first change.
ORIGINAL = "original"
KELVIN = "K"
TEMPERATURE_UNITS = {"°F": Conversion(1.8, 32), KELVIN: Conversion(1, 273.15)}
MULTIPLES = {f"×{factor:g}": Conversion(factor) for factor in UNIT_FACTORS}
# From the original unit to each other one. Checkpoints and models store the names, and records the places.
UNITS = {
    ORIGINAL: Conversion(1),
    **TEMPERATURE_UNITS,
    **MULTIPLES,
    **{f"÷{factor:g}": Conversion(1 / factor) for factor in UNIT_FACTORS},
}
UNIT_NAMES = list(UNITS)
ORIGINAL_NUMBER = UNIT_NAMES.index(ORIGINAL)
# The number for a unit that a record has forgotten.
UNKNOWN_NUMBER = len(UNITS)

# A converted value is rounded to one in this many, so that 194 °F meets a limit of 90 °C.
STEPS_IN_ONE = 1e9


def conversion(source: str, target: str) -> Conversion:
    scale = UNITS[target].scale / UNITS[source].scale
    return Conversion(scale, UNITS[target].offset - UNITS[source].offset * scale)


def in_original(value: float, unit: str) -> float:
    return conversion(unit, ORIGINAL).of(value)
