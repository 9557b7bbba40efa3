"""Features from the wagon register and the calendar."""

import numpy as np

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.features.feature import NO_CELL, Feature, Name, computed_by
from wagonwatch.core.state.history import timed_span
from wagonwatch.core.state.layout import AttributeNeed, Need
from wagonwatch.core.state.record import CELL, CELLS, Record, Row, Rows
from wagonwatch.core.state.tables import rows
from wagonwatch.core.times import DAY, FOREVER

_MEAN_MONTH = DAY * 365.2425 / 12


@helper()
def _attribute(record: Record, _layout: Row, spec: Row, _now: int, _points: Rows) -> float:
    return float(rows(record, CELLS, CELL)[spec.cell].value)


@computed_by(_attribute)
class Attribute(Feature):
    attribute: Name
    categorical: bool = False
    is_typed_in = True

    def needs(self) -> list[Need]:
        return [AttributeNeed(self.attribute, "category" if self.categorical else "number")]

    @property
    def is_category(self) -> bool:
        return self.categorical


@helper()
def _age(record: Record, _layout: Row, spec: Row, now: int, _points: Rows) -> float:
    if spec.cell != NO_CELL:
        built: float = rows(record, CELLS, CELL)[spec.cell].value
        return (now - built) / DAY
    first = timed_span(record)[0]
    return np.nan if first == FOREVER else (now - first) / DAY


@computed_by(_age)
class Age(Feature):
    attribute: Name | None = None
    counted = True
    is_typed_in = True

    def needs(self) -> list[Need]:
        return [AttributeNeed(self.attribute, "date")] if self.attribute else []


@helper()
def _month(_record: Record, layout: Row, _spec: Row, now: int, _points: Rows) -> float:
    starts = layout.month_starts
    month = min(max(int((now - starts[0]) / _MEAN_MONTH) + 1, 0), len(starts) - 1)
    while month and starts[month] > now:
        month -= 1
    return month % 12 + 1.0


@computed_by(_month)
class Month(Feature):
    pass
