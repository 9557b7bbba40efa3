"""The changes of unit that a fleet's feeds have made. Which wagons have followed them is in their records."""

from dataclasses import dataclass, replace

from wagonwatch.core.units.conversions import ORIGINAL, UNITS, Conversion

KEPT_CHANGES = 6
# A share of the distance by which a change of unit moves an end of the training range.
_STILL_NEAR = 0.25


@dataclass(frozen=True)
class UnitChange:
    """Wagons began to give this reading in `unit`, later than `after` and no later than `since`."""

    reading: str
    after: int
    since: int
    unit: str
    # Whether nearly every wagon followed, as opposed to one supplier's.
    is_fleet_wide: bool


@dataclass(frozen=True)
class UnitHistory:
    """One reading's last changes of unit, oldest first."""

    reading: str
    # Its training range, and an ordinary wagon's level, in the original unit.
    low: float
    high: float
    usual: float
    # The values between which an ordinary wagon's reading swings. Older models have not learnt them.
    swing: tuple[float, float] | None = None
    changes: tuple[UnitChange, ...] = ()

    @property
    def unit(self) -> str:
        return self.changes[-1].unit if self.changes else ORIGINAL

    def last_change_before(self, time: int) -> UnitChange | None:
        return next((change for change in reversed(self.changes) if change.after < time), None)

    def unit_of_range(self, low: float, high: float) -> str:
        """The latest of its units that a model with this range has learnt in place of the original one."""
        middle = (self.low + self.high) / 2
        for change in reversed(self.changes):
            unit = UNITS[change.unit]
            if low <= unit.of(middle) <= high and not self._is_mixed_with_original(unit, low, high):
                return change.unit
        return ORIGINAL

    def _is_mixed_with_original(self, unit: Conversion, low: float, high: float) -> bool:
        """Whether the range still has the end that this unit would have moved away from.

        Its model has then learnt unconverted readings in both, and its rules' limits are in the original.
        """
        end, seen = (self.low, low) if unit.scale >= 1 else (self.high, high)
        move = unit.of(end) - end
        return bool(move and (seen - end) / move < _STILL_NEAR)

    def with_change(self, change: UnitChange) -> "UnitHistory":
        changes = sorted((*self.changes, change), key=lambda own: own.since)
        return replace(self, changes=tuple(changes[-KEPT_CHANGES:]))

    def without(self, change: UnitChange) -> "UnitHistory":
        return replace(self, changes=tuple(own for own in self.changes if own != change))


# A history for each reading that has ever changed.
Units = tuple[UnitHistory, ...]


def with_history(units: Units, history: UnitHistory) -> Units:
    others = tuple(other for other in units if other.reading != history.reading)
    return (*others, history) if history.changes else others
