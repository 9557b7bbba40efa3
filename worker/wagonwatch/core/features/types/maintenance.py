"""Features from work orders and faults, and from the details written on them."""

from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.feature import Days, Feature, Name, computed_by
from wagonwatch.core.state.history import last_match, matches, works_of
from wagonwatch.core.state.layout import DetailNeed, MaintenanceNeed, Need
from wagonwatch.core.state.record import DETAILS, Record, Row, Rows
from wagonwatch.core.state.tables import grid
from wagonwatch.core.times import DAY, NEVER

# An event's own fields that are always text.
_WORDS = ("kind", "component", "code")


@helper()
def _first_in_window(works: Rows, layout: Row, spec: Row, now: int) -> int:
    start = (now - spec.span) // layout.bucket * layout.bucket
    first = len(works)
    while first and works[first - 1].time >= start:
        first -= 1
    return first


@helper()
def _days_since(record: Record, _layout: Row, spec: Row, now: int, _points: Rows) -> float:
    works = works_of(record)
    last = last_match(works, spec.filters)
    return np.nan if last < 0 else float(now - works[last].time) / DAY


@computed_by(_days_since)
class DaysSince(Feature, Filter):
    counted = True

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter)]


@helper()
def _count(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    works = works_of(record)
    start = (now - spec.span) // layout.bucket * layout.bucket
    count = 0
    for i in range(len(works) - 1, -1, -1):
        if works[i].time < start:
            break
        count += matches(works[i], spec.filters)
    return float(count)


@computed_by(_count)
class Count(Feature, Filter):
    days: Days
    per: Literal["event", "visit"] = "event"
    counted = True

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter, self.days)]


@helper()
def _continues_an_order(works: Rows, i: int, filters: int) -> bool:
    if works[i].has_siblings:
        for earlier in range(i - 1, -1, -1):
            same_order = works[earlier].identity == works[i].identity
            if same_order and works[earlier].time < works[i].time and matches(works[earlier], filters):
                return True
    return False


@helper()
def _count_visits(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    """Each time with a match is a visit, unless an order of that time has an earlier match."""
    works = works_of(record)
    works = works[_first_in_window(works, layout, spec, now) :]
    visits = 0
    time = NEVER
    is_counted = False
    for i in range(len(works)):
        if not matches(works[i], spec.filters):
            continue
        if works[i].time != time:
            time = works[i].time
            is_counted = True
            visits += 1
        if is_counted and _continues_an_order(works, i, spec.filters):
            is_counted = False
            visits -= 1
    return float(visits)


@computed_by(_count_visits)
class VisitCount(Count):
    @classmethod
    def suits(cls, table: dict[str, Any]) -> bool:
        return table.get("per") == "visit"

    @property
    def phrase(self) -> str:
        return "visits"


class Detail(Feature, Filter):
    """Only the events that have the detail count."""

    detail: Name
    is_typed_in = True

    @classmethod
    def suits(cls, table: dict[str, Any]) -> bool:
        return "detail" in table

    @property
    def phrase(self) -> str:
        return f"{self.type}_detail"


@helper()
def _last_detail(record: Record, _layout: Row, spec: Row, _now: int, _points: Rows) -> float:
    last = last_match(works_of(record), spec.filters)
    return np.nan if last < 0 else float(grid(record, DETAILS)[last, spec.column])


@computed_by(_last_detail)
class LastDetail(Detail):
    categorical: bool = False

    def needs(self) -> list[Need]:
        detail = DetailNeed(self.detail, "category" if self.is_category else "number")
        return [MaintenanceNeed(self.filter, detail=detail)]

    @property
    def is_category(self) -> bool:
        return self.categorical or self.detail in _WORDS


class DetailWindow(Detail):
    days: Days

    @field_validator("detail")
    @classmethod
    def _a_number(cls, name: str) -> str:
        if name in _WORDS:
            raise ValueError(f'{name} is text. Use the type "last", or "count" with a filter')
        return name

    def needs(self) -> list[Need]:
        return [MaintenanceNeed(self.filter, self.days, detail=DetailNeed(self.detail, "number"))]


@helper()
def _summarise_details(record: Record, layout: Row, spec: Row, now: int) -> tuple[float, float, float, float]:
    """The mean, the sum, the lowest and the highest, or NaN for each."""
    works = works_of(record)
    details = grid(record, DETAILS)
    count = 0
    total = 0.0
    low = np.inf
    high = -np.inf
    for i in range(_first_in_window(works, layout, spec, now), len(works)):
        if matches(works[i], spec.filters):
            count += 1
            total += details[i, spec.column]
            low = min(low, details[i, spec.column])
            high = max(high, details[i, spec.column])
    if not count:
        return np.nan, np.nan, np.nan, np.nan
    return total / count, total, low, high


@helper()
def _mean_detail(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    mean, _total, _low, _high = _summarise_details(record, layout, spec, now)
    return mean


@computed_by(_mean_detail)
class MeanDetail(DetailWindow):
    pass


@helper()
def _sum_detail(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    _mean, total, _low, _high = _summarise_details(record, layout, spec, now)
    return total


@computed_by(_sum_detail)
class SumDetail(DetailWindow):
    pass


@helper()
def _min_detail(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    _mean, _total, low, _high = _summarise_details(record, layout, spec, now)
    return low


@computed_by(_min_detail)
class MinDetail(DetailWindow):
    pass


@helper()
def _max_detail(record: Record, layout: Row, spec: Row, now: int, _points: Rows) -> float:
    _mean, _total, _low, high = _summarise_details(record, layout, spec, now)
    return high


@computed_by(_max_detail)
class MaxDetail(DetailWindow):
    pass
