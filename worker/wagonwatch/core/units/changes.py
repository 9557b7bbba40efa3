"""The units that a feed may change to, and the changes that a fleet's feeds have made."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from wagonwatch.core.state.record import Row
from wagonwatch.core.units.factors import KEPT_UNIT_CHANGES, UNIT_FACTORS
from wagonwatch.core.units.runs import KELVIN, Run


class Conversion(NamedTuple):
    scale: float
    offset: float = 0.0

    def of(self, value: float) -> float:
        return value * self.scale + self.offset


# The unit in which a feed came before its first change.
ORIGINAL = "original"
TEMPERATURE_UNITS = {"°F": Conversion(1.8, 32), KELVIN: Conversion(1, 273.15)}
# From the original unit to each other one, the plain factors last. Checkpoints store these names.
UNITS = {
    ORIGINAL: Conversion(1),
    **TEMPERATURE_UNITS,
    **{f"×{factor:g}": Conversion(factor) for factor in UNIT_FACTORS},
    **{f"÷{factor:g}": Conversion(1 / factor) for factor in UNIT_FACTORS},
}
# A share of the distance by which a change of unit moves an end of the training range.
_STILL_NEAR = 0.25


def conversion(source: str, target: str) -> Conversion:
    scale = UNITS[target].scale / UNITS[source].scale
    return Conversion(scale, UNITS[target].offset - UNITS[source].offset * scale)


@dataclass(frozen=True)
class UnitChange:
    """From `since`, the whole fleet gives this reading in `unit`."""

    reading: str
    since: int
    unit: str


@dataclass(frozen=True)
class UnitHistory:
    """One reading's last changes of unit, oldest first."""

    reading: str
    # Its training range, in the original unit.
    low: float
    high: float
    changes: tuple[UnitChange, ...] = ()

    @property
    def unit(self) -> str:
        return self.changes[-1].unit if self.changes else ORIGINAL

    def unit_of_model(self, spec: Row) -> str:
        """The latest of its units that the model with this spec has learnt in place of the original one."""
        middle = (self.low + self.high) / 2
        for change in reversed(self.changes):
            unit = UNITS[change.unit]
            is_known = spec["seen_low"] <= unit.of(middle) <= spec["seen_high"]
            if is_known and not self._is_mixed_with_original(unit, spec):
                return change.unit
        return ORIGINAL

    def _is_mixed_with_original(self, unit: Conversion, spec: Row) -> bool:
        """Whether the model's range still has the end that this unit would have moved away from.

        Its history then spans the change, and the limits of its rules are in the original unit.
        """
        end, seen = (self.low, spec["seen_low"]) if unit.scale >= 1 else (self.high, spec["seen_high"])
        move = unit.of(end) - end
        return bool(move and (seen - end) / move < _STILL_NEAR)

    def with_change(self, change: UnitChange) -> "UnitHistory":
        return replace(self, changes=(*self.changes, change)[-KEPT_UNIT_CHANGES:])

    def write_to(self, spec: Row) -> None:
        """Have a feature on this reading convert it to the model's unit."""
        target = self.unit_of_model(spec)
        units = [ORIGINAL, *(change.unit for change in self.changes)]
        spec["unit_changes"] = len(self.changes)
        spec["unit_since"][: len(self.changes)] = [change.since for change in self.changes]
        spec["conversions"][: len(units)] = [conversion(unit, target) for unit in units]


# A history for each reading that has ever changed.
Units = tuple[UnitHistory, ...]


@dataclass
class UnitEvidence:
    """What is known of the units of some wagons' feeds. A checkpoint keeps it."""

    units: Units = ()
    # By reading.
    runs: dict[str, Run] = field(default_factory=dict)
    lasting_runs: dict[str, Run] = field(default_factory=dict)

    def has_run(self, reading: str) -> bool:
        return reading in self.runs or reading in self.lasting_runs
