"""Features from one reading."""

import math
from typing import ClassVar

import numpy as np
from pydantic import field_validator

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, Days, Feature, Name, computed_by
from wagonwatch.core.state.history import last_match_time
from wagonwatch.core.state.layout import Need, ReadingNeed
from wagonwatch.core.state.plausibility import in_model_unit, is_familiar, is_usable
from wagonwatch.core.state.record import CELL, CELLS, Record, Row, Rows
from wagonwatch.core.state.tables import rows
from wagonwatch.core.state.windows import PLAIN_WIDTH, SPREAD_WIDTH, TREND_WIDTH, Summary, summarise
from wagonwatch.core.times import DAY, NEVER

_DISTANCE_FIELDS = ("odometer_km", "distance_km")


@helper()
def _days_silent(record: Record, _layout: Row, spec: Row, now: int, _points: Rows) -> float:
    heard: int = rows(record, CELLS, CELL)[spec.feed].time
    return np.nan if heard == NEVER else (now - heard) / DAY


@computed_by(_days_silent)
class DaysSilent(Feature):
    reading: Name | None = None
    counted = True

    def needs(self) -> list[Need]:
        return [] if self.feed in (ANY_TELEMETRY, DISTANCE) else [ReadingNeed(self.feed)]

    @property
    def feed(self) -> str:
        return DISTANCE if self.reading in _DISTANCE_FIELDS else self.reading or ANY_TELEMETRY


@helper()
def _last(record: Record, _layout: Row, spec: Row, _now: int, _points: Rows) -> float:
    cell = rows(record, CELLS, CELL)[spec.cell]
    is_of_this_part = cell.time > last_match_time(record, spec.renewal_filters)
    value = in_model_unit(record, spec, cell.time, cell.value)
    return value if is_of_this_part and is_usable(spec, value) else np.nan


@computed_by(_last)
class Last(Feature):
    reading: Name
    is_level = True

    @field_validator("reading")
    @classmethod
    def _not_a_distance(cls, name: str) -> str:
        if name in _DISTANCE_FIELDS:
            raise ValueError(
                f'{name} is a distance. Use the type "km" or "km_since", or "last" for the odometer itself'
            )
        return name

    def needs(self) -> list[Need]:
        return [ReadingNeed(self.reading)]

    @property
    def feed(self) -> str:
        return self.reading

    @property
    def streak_name(self) -> str:
        return f"streak of {self.reading}"

    @property
    def is_celsius(self) -> bool:
        return self.unit == "°C" or self.reading.endswith(("_c", "_degc", "_celsius"))


class Window(Last):
    days: Days
    width: ClassVar[int] = PLAIN_WIDTH

    def needs(self) -> list[Need]:
        return [ReadingNeed(self.reading, self.days, self.width)]


@helper()
def _window(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> Summary:
    first = (now - spec.span) // layout.bucket
    renewed = (
        last_match_time(record, spec.renewal_filters) // layout.bucket if spec.renewal_filters else NEVER
    )
    if renewed < first:
        return summarise(record, layout, spec, first)
    # The renewal's own bucket mixes the old part's readings with the new one's.
    summary = summarise(record, layout, spec, renewed + 1)
    latest = _last(record, layout, spec, now, points)
    if summary.size or np.isnan(latest):
        return summary
    return Summary(1.0, latest, latest, latest, 0.0, 0.0, 0.0, 0.0)


@helper()
def reads_unfamiliar(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> bool:
    """Whether the feature rests on a reading outside the training range."""
    if spec.span == 0:
        latest = _last(record, layout, spec, now, points)
        return not (np.isnan(latest) or is_familiar(spec, latest))
    window = _window(record, layout, spec, now, points)
    return bool(window.low < spec.seen_low or window.high > spec.seen_high)


@helper()
def _rounded(value: float, low: float, high: float) -> float:
    """Drop the digits that depend on the order in which readings were added up."""
    scale = max(abs(low), abs(high), 1e-280)
    factor: float = 10.0 ** (12.0 - math.floor(math.log10(1.07 * scale)))
    return float(np.rint(value * factor)) / factor + 0.0


@helper()
def _mean(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    window = _window(record, layout, spec, now, points)
    return _rounded(window.total / window.size, window.low, window.high) if window.size else np.nan


@computed_by(_mean)
class Mean(Window):
    pass


@helper()
def _min(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    window = _window(record, layout, spec, now, points)
    return window.low if window.size else np.nan


@computed_by(_min)
class Min(Window):
    pass


@helper()
def _max(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    window = _window(record, layout, spec, now, points)
    return window.high if window.size else np.nan


@computed_by(_max)
class Max(Window):
    pass


@helper()
def _sum(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    window = _window(record, layout, spec, now, points)
    if not window.size:
        return np.nan
    return _rounded(window.total, window.low * window.size, window.high * window.size)


@computed_by(_sum)
class Sum(Window):
    pass


@helper()
def _std(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    window = _window(record, layout, spec, now, points)
    if window.size < 2:
        return np.nan
    return _rounded(math.sqrt(window.spread / (window.size - 1)), window.low, window.high)


@computed_by(_std)
class Std(Window):
    width = SPREAD_WIDTH


@helper()
def _slope(record: Record, layout: Row, spec: Row, now: int, points: Rows) -> float:
    window = _window(record, layout, spec, now, points)
    if window.time_spread < 1e-23:  # All at one instant: a microsecond apart would give 7e-23.
        return np.nan
    days = math.sqrt(window.time_spread / window.size)
    return _rounded(window.trend / window.time_spread, window.low / days, window.high / days)


@computed_by(_slope)
class Slope(Window):
    width = TREND_WIDTH
