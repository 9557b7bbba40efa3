"""Turning the fields of events into the arrays of one layout. Files and messages both come this way."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import SEPARATOR, Events, Floats, Ints
from wagonwatch.core.events.identity import add_values
from wagonwatch.core.events.rows import EVENT, FIRST_LINE, MAINTENANCE, NO_DETAILS, NO_LINE
from wagonwatch.core.naming import plain_name
from wagonwatch.core.spelling import Scalar, as_text, category_key, detail_digest, digest, folded
from wagonwatch.core.state.layout import AttributeNeed, DetailNeed, Layout
from wagonwatch.core.state.record import LABEL_BYTES
from wagonwatch.core.times import to_micros
from wagonwatch_schemas.events import KINDS
from wagonwatch_schemas.fields import MAX_MAGNITUDE, MAX_TEXT_LENGTH

# The fields of a maintenance event that a feature can read as if they were details.
OWN_DETAILS = ("kind", "component", "code", "odometer_km")

Categories = dict[float, str]


class WorkClass(NamedTuple):
    """What follows from an event's kind, component and code. Each is a field of its row."""

    kind: int
    filters: int
    failure: int
    orders: int
    content: int


class Encoder:
    def __init__(self, fleet: FleetConfig, layout: Layout) -> None:
        self.fleet = fleet
        self.layout = layout
        self.zone = fleet.conventions.zone
        self.width = max(1 + len(layout.attributes), len(layout.readings), len(layout.details))
        self._order_filters = [order.filter for order in fleet.work_orders.values()]
        self.classify = lru_cache(maxsize=8192)(self._classify)
        self._readings = lru_cache(maxsize=256)(self._place_readings)
        self._register_columns = np.array(
            [(column, digest(str(column))) for column in range(1 + len(layout.attributes))], np.int64
        )
        # For each detail, the filters that match only an event that has it.
        self._filters_needing = [
            sum(layout.filter_bit(work) for work in layout.works if work.detail == detail)
            for detail in layout.details
        ]

    def empty(self, wagon_ids: list[str], count: int) -> Events:
        rows = np.zeros(count, EVENT)
        rows["odometer"] = rows["trip"] = np.nan
        values = np.full((count, self.width), np.nan)
        return Events(wagon_ids, rows, values, np.zeros((1, LABEL_BYTES), np.uint8))

    def set_readings(self, events: Events, at: Ints, names: tuple[str, ...], values: Floats) -> None:
        """`values` has a column for each name. Readings that no feature uses still tell events apart."""
        add_values(events.rows, events.values, at, self._readings(names), values)

    def set_register(self, events: Events, at: Ints, values: Sequence[Sequence[float]]) -> None:
        """`values` has a row from `register_values` for each event."""
        given = np.array(values, float).reshape(len(at), len(self._register_columns))
        add_values(events.rows, events.values, at, self._register_columns, given)

    def set_maintenance(
        self, events: Events, at: Ints, classes: Ints, labels: Sequence[bytes] | NDArray[Any], details: Floats
    ) -> None:
        """For each event, `classes` has a row from `classify`, and `details` the layout's details."""
        for column, name in enumerate(WorkClass._fields):
            events.rows[name][at] = classes[:, column]
        for column, filters in enumerate(self._filters_needing):
            events.values[at, column] = details[:, column]
            events.rows["filters"][at[np.isnan(details[:, column])]] &= ~filters
        events.rows["label"][at] = np.arange(len(labels))
        events.labels = np.array(labels, f"S{LABEL_BYTES}").view(np.uint8).reshape(-1, LABEL_BYTES)

    def register_values(
        self, retired: bool | None, attributes: Mapping[str, Any], categories: Categories
    ) -> list[float]:
        """`attributes` are under their plain names. Raises `ValueError` for an unreadable one."""
        values = [self.value(need, attributes.get(need.name), categories) for need in self.layout.attributes]
        return [math.nan if retired is None else float(retired), *values]

    def value(self, need: AttributeNeed | DetailNeed, given: Scalar | None, categories: Categories) -> float:
        """An attribute or a detail as the record keeps it. Raises `ValueError` if it is unreadable."""
        text = "" if given is None or given != given else as_text(given)
        if not text or (need.form != "category" and text.lower() == "nan"):
            return math.nan
        field = "attributes" if isinstance(need, AttributeNeed) else "details"
        if need.form == "category":
            if len(text) > MAX_TEXT_LENGTH:
                raise ValueError(f"{field}.{need.name}: it is longer than {MAX_TEXT_LENGTH} characters")
            key = category_key(text)
            categories.setdefault(key, text)
            return key
        try:
            if need.form == "date":
                return float(to_micros(datetime.fromisoformat(text), self.zone))
            number = float({"true": 1, "false": 0}.get(text, text))
        except ValueError:
            number = math.nan
        if not abs(number) <= MAX_MAGNITUDE:
            wanted = "an ISO 8601 date" if need.form == "date" else "a number"
            raise ValueError(f"{field}.{need.name}: {text[:64]!r} is not {wanted}")
        return number

    def work_orders(self, names: Sequence[str], odometer_km: float | None = None) -> Events:
        """Each order as a maintenance event, with its time still to be set."""
        orders = [self.fleet.work_orders[name] for name in names]
        events = self.empty([], len(orders))
        if orders:
            classes = np.array([self.classify(order.kind, order.component, order.code) for order in orders])
            mileage = {"odometer_km": odometer_km}
            fields = [
                mileage | order.details | order.model_dump(include=set(OWN_DETAILS)) for order in orders
            ]
            details = np.array([self.detail_values(own, events.categories) for own in fields], float)
            self.set_maintenance(events, np.arange(len(orders)), classes, [b""] * len(orders), details)
        events.rows["stream"] = MAINTENANCE
        events.rows["checked"] = True
        events.rows["identity"] = [digest(f"{SEPARATOR}{name}") for name in names]
        return events

    def detail_values(self, details: Mapping[str, Any], categories: Categories) -> list[float]:
        """`details` are under their plain names, with the event's OWN_DETAILS among them."""
        return [self.value(need, details.get(need.name), categories) for need in self.layout.details]

    def _place_readings(self, names: tuple[str, ...]) -> Ints:
        columns = self.layout.reading_columns
        return np.array([(columns.get(name, -1), digest(name)) for name in map(plain_name, names)], np.int64)

    def _classify(self, kind: str, component: str | None, code: str | None) -> WorkClass:
        filters = [work.filter.matches(kind, component, code) for work in self.layout.works]
        orders = [wanted.matches(kind, component, code) for wanted in self._order_filters]
        return WorkClass(
            kind=KINDS.index(kind),
            filters=_bits(filters),
            failure=self.fleet.label.matches(kind, component, code),
            orders=_bits(orders),
            content=digest(SEPARATOR.join(folded(word or "") for word in (kind, component, code))),
        )


def line_number(line: str | None) -> int:
    """A line of an order as its row has it."""
    text = folded(line or "")
    if not text:
        return NO_LINE
    # Lines 1, 01 and 0001 are the same.
    text = text.lstrip("0") if text.isdigit() else text
    return FIRST_LINE if text == "1" else FIRST_LINE + 1 + digest(text) % 2**30


def detail_hash(name: str, value: Scalar | None) -> int:
    """One detail's part of an event's `details`, which is the sum of them. An empty one gives 0."""
    if value is None or value != value or not folded(value):
        return NO_DETAILS
    return 1 + detail_digest(name, value) % 2**40


def details_number(total: Any) -> Any:
    """A sum of `detail_hash`, or an array of such sums, as a row has it. Only 0 gives NO_DETAILS."""
    return (total % (2**31 - 1) + 1) * (total != 0)


def _bits(flags: Sequence[bool]) -> int:
    return sum(1 << index for index, flag in enumerate(flags) if flag)
