"""What one wagon's own reports say of its unit. All levels are compared in the original unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.features.types.sensors import Last
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.plausibility import ranges_in_other_units
from wagonwatch.core.units.changes import UnitChange, UnitHistory
from wagonwatch.core.units.conversions import KELVIN, MULTIPLES, ORIGINAL, TEMPERATURE_UNITS, in_original
from wagonwatch.core.units.jumps import LEEWAY
from wagonwatch.core.units.runs import Report


@dataclass(frozen=True)
class Feed:
    history: UnitHistory
    # Of its reading, in the events' values.
    column: int
    # 1 if a higher reading is worse, -1 if a lower one is, and 0 if neither is known to be.
    bad_side: int
    is_temperature: bool
    # A bit for each filter of the maintenance that renews the part which it measures.
    renewal_filters: int

    @classmethod
    def of(cls, history: UnitHistory, fleet: FleetConfig, layout: Layout) -> "Feed":
        own = features_on(fleet, history.reading)
        is_temperature = any(feature.is_celsius for feature in own)
        is_temperature |= any(change.unit in TEMPERATURE_UNITS for change in history.changes)
        directions = {feature.direction for feature in own} - {None}
        # With no word from its features, heat is bad.
        bad_side = ("up" in directions) - ("down" in directions) if directions else int(is_temperature)
        renewals = {layout.filter_bit(need) for feature in own for need in fleet.renewal_needs(feature)}
        return cls(history, layout.reading_columns[history.reading], bad_side, is_temperature, sum(renewals))

    @property
    def reading(self) -> str:
        return self.history.reading

    @cached_property
    def unmistakable_units(self) -> set[str]:
        """Those whose ordinary values no fault could give."""
        ranges = ranges_in_other_units(self.history.low, self.history.high)
        far = (unit for unit, (start, _) in zip(MULTIPLES, ranges, strict=True) if not np.isnan(start))
        return {KELVIN, *far}

    def is_familiar(self, value: float, unit: str) -> bool:
        return self.history.low <= in_original(value, unit) <= self.history.high

    def is_ordinary(self, value: float, unit: str) -> bool:
        """Whether any wagon's reading might swing to this value by itself."""
        low, high = self.history.swing or (self.history.low, self.history.high)
        return low <= in_original(value, unit) <= high

    def keeps_level(self, report: Report, value: float, unit: str) -> bool:
        """Whether `value`, read in this unit, is about where the wagon was before the report."""
        return _gap(value, unit, _level(report)) <= LEEWAY * (self.history.high - self.history.low)

    def follows(self, report: Report, change: UnitChange) -> bool:
        """Whether the wagon has made the change with this report.

        Only its first report since the change can show that. A later jump may be a fault.
        """
        unit = change.unit
        if report.present_unit == unit:
            return False
        if report.present_unit == ORIGINAL and unit in self.unmistakable_units:
            is_too_high = report.value > self.history.high
            if is_too_high and self.is_familiar(report.value, unit):
                return True
        if report.earlier_time >= change.since or not _is_nearer(report, unit, _level(report)):
            return False
        return change.is_fleet_wide or (report.has_level and self.keeps_level(report, report.value, unit))

    def has_gone_back(self, report: Report) -> bool:
        """Whether the wagon is in the original unit again, by its own evidence. That may only add alerts."""
        excess = report.value - in_original(report.value, report.present_unit)
        levels = (_level(report), self.history.usual)
        return excess * self.bad_side >= 0 and all(_is_nearer(report, ORIGINAL, level) for level in levels)


def features_on(fleet: FleetConfig, reading: str) -> list[Last]:
    return [own for own in fleet.columns.all if isinstance(own, Last) and own.reading == reading]


def _level(report: Report) -> float:
    return in_original(report.earlier_value, report.present_unit)


def _gap(value: float, unit: str, level: float) -> float:
    return abs(in_original(value, unit) - level)


def _is_nearer(report: Report, unit: str, level: float) -> bool:
    """Whether the report lies nearer to `level` in this unit than in the wagon's present one."""
    return _gap(report.value, unit, level) < _gap(report.value, report.present_unit, level)
