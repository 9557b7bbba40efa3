"""The feature types. A new type is one function and one class here, and nothing elsewhere."""

import math
from collections.abc import Callable
from typing import ClassVar, TypeVar

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, Days, Feature, Name, Value
from wagonwatch.core.state.distance import points_before, position
from wagonwatch.core.state.layout import AttributeNeed, DistanceNeed, MaintenanceNeed, Need, ReadingNeed
from wagonwatch.core.state.maintenance import last_match, timed_span
from wagonwatch.core.state.record import (
    CELL,
    CELLS,
    MAINTENANCE_ROW,
    MAINTENANCE_ROWS,
    Record,
    Row,
    Rows,
    head,
    rows,
)
from wagonwatch.core.state.windows import PLAIN_WIDTH, SPREAD_WIDTH, TREND_WIDTH, summarise
from wagonwatch.core.times import DAY, FOREVER, MINUTE, NEVER

FEATURE_TYPES: dict[str, type[Feature]] = {}

T = TypeVar("T", bound=type[Feature])


def _feature_type(name: str, value: Value) -> Callable[[T], T]:
    def register(keys: T) -> T:
        keys.value = staticmethod(value)
        FEATURE_TYPES[name] = keys
        return keys

    return register


# The register


@helper()
def _latest(record: Record, _layout: Row, spec: Row, _now: int, _points: Rows) -> float:
    value: float = rows(record, CELLS, CELL)[spec.cell].value
    return value if spec.low <= value <= spec.high else np.nan


@_feature_type("attribute", _latest)
class Attribute(Feature):
    attribute: Name
    categorical: bool = False
    phrases = ("{attribute}", "{attribute}")

    def needs(self) -> list[Need]:
        return [AttributeNeed(self.attribute, "category" if self.categorical else "number")]

    @property
    def is_category(self) -> bool:
        return self.categorical


@helper()
def _age(record: Record, _layout: Row, spec: Row, now: int, _points: Rows) -> float:
    if spec.cell >= 0:
        born: float = rows(record, CELLS, CELL)[spec.cell].value
        return (now - born) / DAY
    first = timed_span(record)[0]
    return np.nan if first == FOREVER else (now - first) / DAY


@_feature_type("age", _age)
class Age(Feature):
    attribute: Name | None = None
    phrases, counted = ("days old", "jours d’âge"), True

    def needs(self) -> list[Need]:
        return [AttributeNeed(self.attribute, "date")] if self.attribute else []


@helper()
def _month(_record: Record, layout: Row, _spec: Row, now: int, _points: Rows) -> float:
    starts = layout.month_starts
    month = min(max(int((now - starts[0]) / (DAY * 365.2425 / 12)) + 1, 0), len(starts) - 1)
    while month and starts[month] > now:
        month -= 1
    return month % 12 + 1.0


@_feature_type("month", _month)
class Month(Feature):
    phrases = ("month", "mois")


# Maintenance


@helper()
def _days_since(record: Record, _layout: Row, spec: Row, now: int, _points: Rows) -> float:
    works = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    last = last_match(works, spec.filters)
    return np.nan if last < 0 else float(now - works[last].time) / DAY


@_feature_type("days_since", _days_since)
class DaysSince(Feature, Filter):
    phrases, counted = ("days since the last {work}", "jours depuis : {work}"), True

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter)]


@helper()
def _count(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    works = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    start = (now - spec.span) // layout.bucket * layout.bucket
    count = 0
    for i in range(len(works) - 1, -1, -1):
        if works[i].time < start:
            break
        count += (works[i].filters & spec.filters != 0) & (works[i].cancelled == 0)
    return float(count)


@_feature_type("count", _count)
class Count(Feature, Filter):
    days: Days
    phrases, counted = ("× {work} in {days} days", "× {work} en {days} jours"), True

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter, self.days)]


# Distance


@helper()
def _km_since(record: Record, layout: Row, spec: Row, _now: int, points: Rows) -> float:
    works = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    last = last_match(works, spec.filters)
    if last < 0 or not len(points):
        return np.nan
    metres: float = points[-1].run - position(layout, points, works[last])
    return 0.0 if metres < 0 else metres / 1000


@_feature_type("km_since", _km_since)
class KmSince(Feature, Filter):
    phrases, counted, decays = ("km since the last {work}", "km depuis : {work}"), True, False

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter, positions=True), DistanceNeed()]

    @property
    def feed(self) -> str:
        return DISTANCE


@helper()
def _km(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    before = points_before(points, (now - spec.span) // layout.bucket * layout.bucket // MINUTE)
    if before == len(points):
        return np.nan
    metres: int = points[-1].run - (points[before - 1].run if before else head(record).route_base)
    return max(metres, 0) / 1000


@_feature_type("km", _km)
class Km(Feature):
    days: Days
    phrases, counted = ("km run in {days} days", "km parcourus en {days} jours"), True

    def needs(self) -> list[Need]:
        return [DistanceNeed(self.days)]

    @property
    def feed(self) -> str:
        return DISTANCE


# Sensors


@helper()
def _days_silent(record: Record, _layout: Row, spec: Row, now: int, _points: Rows) -> float:
    heard: int = rows(record, CELLS, CELL)[spec.feed].time
    return np.nan if heard == NEVER else (now - heard) / DAY


@_feature_type("days_silent", _days_silent)
class DaysSilent(Feature):
    reading: Name | None = None
    phrases, counted = ("days without telemetry", "jours sans télémétrie"), True

    def needs(self) -> list[Need]:
        return [] if self.feed in (ANY_TELEMETRY, DISTANCE) else [ReadingNeed(self.feed)]

    @property
    def feed(self) -> str:
        return DISTANCE if self.reading in ("odometer_km", "distance_km") else self.reading or ANY_TELEMETRY


@_feature_type("last", _latest)
class Last(Feature):
    reading: Name
    phrases = ("latest {reading}", "dernière mesure de {reading}")
    is_level = True

    def needs(self) -> list[Need]:
        return [ReadingNeed(self.reading)]

    @property
    def feed(self) -> str:
        return self.reading


class Window(Last):
    days: Days
    width: ClassVar[int] = PLAIN_WIDTH

    def needs(self) -> list[Need]:
        return [ReadingNeed(self.reading, self.days, self.width)]


@helper()
def _settled(value: float, low: float, high: float) -> float:
    """Drop the digits that depend on the order in which readings were added up."""
    scale = max(abs(low), abs(high), 1e-280)
    factor: float = 10.0 ** (12.0 - math.floor(math.log10(1.07 * scale)))
    return float(np.rint(value * factor)) / factor + 0.0


@helper()
def _mean(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    count, total, low, high, _, _, _ = summarise(record, layout, spec, now)
    return _settled(total / count, low, high) if count else np.nan


@_feature_type("mean", _mean)
class Mean(Window):
    phrases = ("mean {reading} over {days} days", "moyenne de {reading} sur {days} jours")


@helper()
def _min(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    count, _, low, _, _, _, _ = summarise(record, layout, spec, now)
    return low if count else np.nan


@_feature_type("min", _min)
class Min(Window):
    phrases = ("lowest {reading} in {days} days", "minimum de {reading} sur {days} jours")


@helper()
def _max(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    count, _, _, high, _, _, _ = summarise(record, layout, spec, now)
    return high if count else np.nan


@_feature_type("max", _max)
class Max(Window):
    phrases = ("highest {reading} in {days} days", "maximum de {reading} sur {days} jours")


@helper()
def _sum(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    count, total, low, high, _, _, _ = summarise(record, layout, spec, now)
    return _settled(total, low * count, high * count) if count else np.nan


@_feature_type("sum", _sum)
class Sum(Window):
    phrases = ("total {reading} in {days} days", "total de {reading} sur {days} jours")


@helper()
def _std(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    count, _, low, high, spread, _, _ = summarise(record, layout, spec, now)
    return _settled(math.sqrt(spread / (count - 1)), low, high) if count > 1 else np.nan


@_feature_type("std", _std)
class Std(Window):
    width = SPREAD_WIDTH
    phrases = ("spread of {reading} over {days} days", "écart type de {reading} sur {days} jours")


@helper()
def _slope(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    count, _, low, high, _, time_spread, trend = summarise(record, layout, spec, now)
    if time_spread < 1e-23:  # All at one instant: a microsecond apart would give 7e-23.
        return np.nan
    days = math.sqrt(time_spread / count)
    return _settled(trend / time_spread, low / days, high / days)


@_feature_type("slope", _slope)
class Slope(Window):
    width = TREND_WIDTH
    phrases = ("daily trend of {reading} over {days} days", "tendance par jour de {reading} sur {days} jours")
