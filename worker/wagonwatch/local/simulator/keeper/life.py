"""What happens to a keeper's wagons, day by day: wear, failures and workshop visits."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wagonwatch.local.simulator.register import Array, around_one

WHEELS = tuple(f"axle{axle}_{side}_flange_mm" for axle in (1, 2, 3, 4) for side in ("left", "right"))
NEW_FLANGE_MM = 32.5
FLANGE_LIMIT_MM = 22.0

# Each component's fault codes. The first is the one that stops a wagon.
FAULT_CODES = {
    "wheelset": ("1.3.1", "1.3.2", "1.3.4", "1.5.1"),
    "bearing": ("1.8.3", "1.8.1", "1.8.2"),
    "brake": ("3.3.1", "3.2.1", "3.2.2", "3.1.3"),
    "body": ("6.1.1", "6.1.2", "6.2.3", "6.4.1", "5.2.1"),
}

_WARM_UP_DAYS = 365
_OVERHAUL_DAYS = 6 * 365
_INSPECTION_DAYS = (90, 210)
_RUNNING_SHARE = 0.6
_FLANGE_MM_PER_KM = 1 / 45_000
_REPROFILE_BELOW_MM = 24.0
_BOX_EVERY = 100  # One wagon in this many has a box,
_BOX_DAYS = 540  # fitted this long before the history ends.

# Failures a day.
_WHEELSET_HAZARD = 0.02  # With the thinnest flange at its limit. Each millimetre more divides it by e.
_BEARING_HAZARD = 0.0015  # At `_BEARING_LOADED_KM` since the overhaul. It goes with their fourth power.
_BEARING_LOADED_KM = 250_000
_BRAKE_HAZARD = 0.00015  # For a wagon with the usual share of brake trouble.
_BODY_HAZARD = 0.0001

# Visits a day for small repairs.
_BRAKE_REPAIRS = 0.7 / 365
_BODY_REPAIRS = 1.2 / 365


@dataclass(frozen=True)
class Log:
    """What truly happened. `wagon` is a position in the group, and `day` counts from the history's start."""

    lines: pl.DataFrame
    measurements: pl.DataFrame
    box_days: pl.DataFrame


class Life:
    """Each array has one entry for each wagon, or for each wagon and wheel."""

    def __init__(self, km_a_day: Array, age_years: Array, random: np.random.Generator) -> None:
        wagons = len(km_a_day)
        self._random = random
        self._day = -_WARM_UP_DAYS
        self._km_a_day = km_a_day
        self._loaded_share = random.uniform(0.25, 0.75, wagons)
        self._brake_trouble = around_one(0.9, wagons, random)
        self._odometer = km_a_day * np.minimum(age_years, 15) * 365

        since_overhaul = random.uniform(0, _OVERHAUL_DAYS, wagons)
        self._loaded_km = since_overhaul * km_a_day * self._loaded_share
        self._flange_wear = _FLANGE_MM_PER_KM * around_one(0.25, (wagons, len(WHEELS)), random)
        km_to_reprofiling = (NEW_FLANGE_MM - _REPROFILE_BELOW_MM) / self._flange_wear.max(axis=1)
        km_on_wheels = random.uniform(0, km_to_reprofiling)
        self._flange = NEW_FLANGE_MM - self._flange_wear * km_on_wheels[:, None]

        self._overhaul_day = self._day + _OVERHAUL_DAYS - since_overhaul
        self._inspection_day = self._day + random.uniform(0, max(_INSPECTION_DAYS), wagons)
        self._repair_day = {component: np.full(wagons, np.inf) for component in FAULT_CODES}
        self._broken = np.zeros(wagons, bool)
        self._lines: list[dict[str, Array]] = []
        self._measurements: list[dict[str, Array]] = []
        self._box_days: list[dict[str, Array]] = []

    def run(self, days: int) -> Log:
        while self._day < days:
            self._travel(with_boxes=self._day >= days - _BOX_DAYS)
            self._mend()
            self._overhaul()
            self._inspect()
            self._small_repairs()
            self._fail()
            self._day += 1
        return Log(_table(self._lines), _table(self._measurements), _table(self._box_days))

    def _travel(self, *, with_boxes: bool) -> None:
        wagons = len(self._odometer)
        running = ~self._broken & (self._random.random(wagons) < _RUNNING_SHARE)
        km = running * self._km_a_day / _RUNNING_SHARE * self._random.gamma(8, 1 / 8, wagons)
        if with_boxes:
            boxed = np.arange(0, wagons, _BOX_EVERY)
            wear = self._loaded_km[boxed] / _BEARING_LOADED_KM
            day = {"odometer": self._odometer[boxed], "km": km[boxed], "bearing_wear": wear}
            self._box_days.append(self._dated(boxed) | day)
        self._odometer += km
        self._loaded_km += km * self._loaded_share
        self._flange -= self._flange_wear * km[:, None]

    def _fail(self) -> None:
        margin = np.maximum(self._flange.min(axis=1) - FLANGE_LIMIT_MM, -1)
        hazards = {
            "wheelset": _WHEELSET_HAZARD * np.exp(-margin),
            "bearing": _BEARING_HAZARD * (self._loaded_km / _BEARING_LOADED_KM) ** 4,
            "brake": _BRAKE_HAZARD * self._brake_trouble,
            "body": _BODY_HAZARD,
        }
        for component, hazard in hazards.items():
            wagon = self._struck(hazard)
            self._note(wagon, "failure", component, FAULT_CODES[component][0])
            self._note_faults(self._some(wagon, 0.4), "failure", component)
            self._broken[wagon] = True
            self._repair_day[component][wagon] = self._day + self._random.integers(1, 6, len(wagon))

    def _mend(self) -> None:
        for component, repair_day in self._repair_day.items():
            wagon = np.flatnonzero(repair_day <= self._day)
            repair_day[wagon] = np.inf
            self._broken[wagon] = False
            self._repair(wagon, component)
            if component == "wheelset":
                self._renew_wheels(wagon)

    def _overhaul(self) -> None:
        wagon = np.flatnonzero(self._overhaul_day <= self._day)
        self._overhaul_day[wagon] += _OVERHAUL_DAYS
        self._loaded_km[wagon] = 0
        self._note(wagon, "preventive", "wagon", "9.1.1")
        self._note(wagon, "preventive", "wheelset", "9.1.2")
        self._renew_wheels(wagon)

    def _inspect(self) -> None:
        wagon = np.flatnonzero(self._inspection_day <= self._day)
        self._inspection_day[wagon] += self._random.uniform(*_INSPECTION_DAYS, len(wagon))
        self._note(wagon, "inspection", "wagon", "9.2.1")
        measured = self._some(wagon, 0.7)
        self._measure(measured)
        thin = measured[self._flange[measured].min(axis=1) < _REPROFILE_BELOW_MM]
        booked = self._some(thin, 0.5)
        self._note(booked, "defect", "wheelset", FAULT_CODES["wheelset"][0])
        repair_day = self._repair_day["wheelset"]
        appointment = self._day + self._random.integers(20, 70, len(booked))
        repair_day[booked] = np.minimum(repair_day[booked], appointment)

    def _small_repairs(self) -> None:
        self._repair(self._struck(_BRAKE_REPAIRS * self._brake_trouble), "brake")
        self._repair(self._struck(_BODY_REPAIRS), "body")

    def _repair(self, wagon: Array, component: str) -> None:
        """A visit of one to four lines, since the workshop also mends what else it finds."""
        self._note_faults(wagon, "repair", component)
        self._note_faults(self._some(wagon, 0.5), "repair", component)
        self._note_faults(self._some(wagon, 0.4), "repair", "body")
        self._note_faults(self._some(wagon, 0.15), "repair", "brake")

    def _renew_wheels(self, wagon: Array) -> None:
        shape = (len(wagon), len(WHEELS))
        self._flange[wagon] = self._random.normal(NEW_FLANGE_MM, 0.3, shape)
        self._flange_wear[wagon] = _FLANGE_MM_PER_KM * around_one(0.25, shape, self._random)
        # The others keep the old wheels' figures on file until the next measurement.
        self._measure(self._some(wagon, 0.6))

    def _measure(self, wagon: Array) -> None:
        self._measurements.append(self._dated(wagon) | dict(zip(WHEELS, self._flange[wagon].T, strict=True)))

    def _note_faults(self, wagon: Array, kind: str, component: str) -> None:
        if len(wagon):
            self._note(wagon, kind, component, self._random.choice(FAULT_CODES[component], len(wagon)))

    def _note(self, wagon: Array, kind: str, component: str, code: str | Array) -> None:
        line = {
            "kind": np.full(len(wagon), kind),
            "component": np.full(len(wagon), component),
            "code": np.full(len(wagon), code),
            "odometer_km": self._odometer[wagon],
            "loaded_km": self._loaded_km[wagon],
        }
        self._lines.append(self._dated(wagon) | line)

    def _dated(self, wagon: Array) -> dict[str, Array]:
        return {"wagon": wagon, "day": np.full(len(wagon), self._day)}

    def _struck(self, chance: Array | float) -> Array:
        """The wagons in service to which something with this daily chance happens today."""
        return np.flatnonzero(~self._broken & (self._random.random(len(self._broken)) < chance))

    def _some(self, wagon: Array, share: float) -> Array:
        return wagon[self._random.random(len(wagon)) < share]


def _table(parts: list[dict[str, Array]]) -> pl.DataFrame:
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pl.DataFrame(columns).filter(pl.col("day") >= 0)
