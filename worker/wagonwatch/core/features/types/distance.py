"""Features from odometer readings and trips."""

from typing import Any

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.feature import DISTANCE, Days, Feature, Name, computed_by
from wagonwatch.core.naming import plain_name
from wagonwatch.core.state.distance import nearest_reading, points_before, position
from wagonwatch.core.state.history import last_match, works_of
from wagonwatch.core.state.layout import DistanceNeed, MaintenanceNeed, Need
from wagonwatch.core.state.record import ONE, Record, Row, Rows
from wagonwatch.core.state.tables import head
from wagonwatch.core.times import MINUTE


class DistanceFeature(Feature):
    @property
    def feed(self) -> str:
        return DISTANCE


@helper()
def _km_since(record: Record, layout: Row, spec: Row, _now: int, points: Rows) -> float:
    works = works_of(record)
    last = last_match(works, spec.filters)
    if last < 0 or not len(points):
        return np.nan
    metres: float = points[-1].run - position(layout, points, works[last])
    return 0.0 if metres < 0 else metres / 1000


@computed_by(_km_since)
class KmSince(DistanceFeature, Filter):
    counted = True
    decays = False

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter, positions=True), DistanceNeed()]


@helper()
def _km(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    before = points_before(points, (now - spec.span) // layout.bucket * layout.bucket // MINUTE)
    if before == len(points):
        return np.nan
    metres: int = points[-1].run - (points[before - 1].run if before else head(record).distance_base)
    return max(metres, 0) / 1000


@computed_by(_km)
class Km(DistanceFeature):
    days: Days
    counted = True

    def needs(self) -> list[Need]:
        return [DistanceNeed(self.days)]


@helper()
def _odometer(_record: Record, _layout: Row, _spec: Row, _now: int, points: Rows) -> float:
    last = nearest_reading(points, len(points) - 1, -ONE)
    if last < 0:
        return np.nan
    before = nearest_reading(points, last - 1, -ONE)
    if (
        before >= 0
        and points[last].odometer - points[before].odometer != points[last].run - points[before].run
    ):
        # A step that is not possible may be a wild reading. It is believed once the next agrees.
        last = before
    return float(points[last].odometer) / 1000


@computed_by(_odometer)
class Odometer(DistanceFeature):
    reading: Name
    decays = False

    @classmethod
    def suits(cls, table: dict[str, Any]) -> bool:
        return plain_name(str(table.get("reading"))) == "odometer_km"

    def needs(self) -> list[Need]:
        return [DistanceNeed()]

    @property
    def phrase(self) -> str:
        return "odometer"
