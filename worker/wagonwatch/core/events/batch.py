"""Events as arrays, the form in which they reach the ledger from files and from Kafka alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.identity import add_readings
from wagonwatch.core.events.rows import EVENT, MAINTENANCE, RENEWING_KINDS
from wagonwatch.core.naming import plain_name
from wagonwatch.core.state.layout import AttributeNeed, Layout
from wagonwatch.core.state.record import LABEL_BYTES, Rows
from wagonwatch.core.times import to_micros
from wagonwatch_schemas.events import KINDS
from wagonwatch_schemas.fields import MAX_MAGNITUDE

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_SEPARATOR = "\x1f"


def digest(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode()) - 2**63


def category_key(text: str) -> float:
    """A category as a float, the same in every process and for every model."""
    return float(digest(text) >> 11)


def work_label(component: str | None, code: str | None, event_id: str | None) -> bytes:
    """What a reason shows of a maintenance event. An id is given whole or not at all."""
    label = f"{(component or '')[:28]}{_SEPARATOR}{code or ''}{_SEPARATOR}".encode()
    whole = label + (event_id or "").encode()
    return whole if len(whole) <= LABEL_BYTES else label[:LABEL_BYTES]


def read_label(label: NDArray[np.uint8]) -> list[str | None]:
    parts = label.tobytes().rstrip(b"\0").decode(errors="ignore").split(_SEPARATOR)
    return [part or None for part in [*parts, "", ""][:3]]


@dataclass
class Events:
    """`values` holds an event's readings, or its `retired` and attributes, in the layout's order."""

    wagon_ids: list[str]
    rows: Rows
    values: Floats
    labels: NDArray[np.uint8]
    categories: dict[float, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: NDArray[Any] | slice) -> "Events":
        if isinstance(which, slice):
            rows, values = self.rows[which], self.values[which]
        else:
            # For rows with fields, `take` is several times faster than indexing.
            places = np.flatnonzero(which) if which.dtype == bool else which
            rows, values = self.rows.take(places), self.values.take(places, axis=0)
        return Events(self.wagon_ids, rows, values, self.labels, self.categories)


class Encoder:
    """Turns the fields of events into `Events` of one layout."""

    def __init__(self, fleet: FleetConfig, layout: Layout) -> None:
        self.fleet, self.layout = fleet, layout
        self.zone = fleet.conventions.zone
        self.width = max(1 + len(layout.attributes), len(layout.readings))
        self.classify = lru_cache(maxsize=8192)(self._classify)
        self._readings = lru_cache(maxsize=256)(self._place_readings)

    def empty(self, wagon_ids: list[str], count: int) -> Events:
        rows = np.zeros(count, EVENT)
        rows["odometer"] = rows["trip"] = np.nan
        return Events(
            wagon_ids, rows, np.full((count, self.width), np.nan), np.zeros((1, LABEL_BYTES), np.uint8)
        )

    def set_readings(self, events: Events, at: Ints, names: tuple[str, ...], values: Floats) -> None:
        """`values` has a column for each name. Readings that no feature uses still tell events apart."""
        add_readings(events.rows, events.values, at, self._readings(names), values)

    def set_maintenance(
        self, events: Events, at: Ints, classes: Ints, labels: Sequence[bytes] | NDArray[Any]
    ) -> None:
        """`classes` has a row from `classify` for each event."""
        for column, name in enumerate(("kind", "filters", "failure", "orders", "content")):
            events.rows[name][at] = classes[:, column]
        events.rows["label"][at] = np.arange(len(labels))
        events.labels = np.array(labels, f"S{LABEL_BYTES}").view(np.uint8).reshape(-1, LABEL_BYTES)

    def register_values(
        self, retired: bool | None, attributes: Mapping[str, Any], categories: dict[float, str]
    ) -> list[float]:
        """Raises `ValueError` for an attribute that a feature cannot read."""
        given = {plain_name(name): value for name, value in attributes.items()}
        values = [math.nan if retired is None else float(retired)]
        values += [self._attribute(need, given.get(need.name), categories) for need in self.layout.attributes]
        return values + [math.nan] * (self.width - len(values))

    def work_orders(self, names: Sequence[str]) -> Events:
        """Each order as a maintenance event, with its time still to be set."""
        orders = [self.fleet.work_orders[name] for name in names]
        events = self.empty([], len(orders))
        if orders:
            classes = np.array([self.classify(o.kind, o.component, o.code) for o in orders], np.int64)
            self.set_maintenance(events, np.arange(len(orders)), classes, [b""] * len(orders))
        events.rows["stream"], events.rows["checked"] = MAINTENANCE, True
        events.rows["identity"] = [digest(f"{_SEPARATOR}{name}") for name in names]
        return events

    def _attribute(self, need: AttributeNeed, value: Any, categories: dict[float, str]) -> float:
        if value is None or value == "":
            return math.nan
        text = _spelled(value)
        if need.form == "category":
            categories[key := category_key(text)] = text
            return key
        try:
            if need.form == "date":
                return float(to_micros(datetime.fromisoformat(text), self.zone))
            number = float({"true": 1, "false": 0}.get(text, text))
        except ValueError:
            number = math.nan
        if not abs(number) <= MAX_MAGNITUDE:
            wanted = "an ISO 8601 date" if need.form == "date" else "a number"
            raise ValueError(f"attributes.{need.name}: {text!r} is not {wanted}")
        return number

    def _place_readings(self, names: tuple[str, ...]) -> Ints:
        columns = self.layout.reading_columns
        return np.array([(columns.get(name, -1), digest(name)) for name in map(plain_name, names)], np.int64)

    def _classify(self, kind: str, component: str | None, code: str | None) -> tuple[int, int, int, int, int]:
        filters = sum(
            1 << i for i, w in enumerate(self.layout.works) if w.filter.matches(kind, component, code)
        )
        orders = sum(
            1 << i
            for i, order in enumerate(self.fleet.work_orders.values())
            if kind in RENEWING_KINDS and order.covers(component, code)
        )
        content = digest(_SEPARATOR.join((kind, component or "", code or "")).casefold())
        return KINDS.index(kind), filters, self.fleet.label.matches(kind, component, code), orders, content


def _spelled(value: Any) -> str:
    """12, 12.0 and "12" are one category."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
