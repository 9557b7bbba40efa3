"""A source's whole mapping: from a document to all its events."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from wagonwatch.core.config.files import Table
from wagonwatch.ingest.config import Source
from wagonwatch.ingest.mapping.changes import ChangeOrder, withdrawal
from wagonwatch.ingest.mapping.devices import DeviceTable
from wagonwatch.ingest.mapping.part import CompiledPart, Event, as_items
from wagonwatch.ingest.mapping.paths import Scope, compile_path
from wagonwatch.ingest.message import MAX_ITEMS, UnmappableError
from wagonwatch_schemas.fields import MAX_READINGS

Events = list[tuple[Table, Event]]
# By an item's position among all the items of its message, from 0.
Problems = dict[int, UnmappableError]
_Id = tuple[Table, str | None]


class Mapper:
    def __init__(self, source: Source) -> None:
        self.devices = None
        if source.devices and source.devices.file:
            zone = ZoneInfo(source.timezone) if source.timezone else None
            self.devices = DeviceTable(Path(source.devices.file), zone)
        self._root_path = source.root or ("*" if source.format == "xml" else None)
        self._root = compile_path(self._root_path) if self._root_path else None
        self._parts = [CompiledPart(part, source, self.devices) for part in source.all_parts]
        self._has_long = any(part.is_long for part in self._parts)
        self._changes = ChangeOrder()

    def roots(self, document: Any, scope: Scope) -> list[Any]:
        """What `$` stands for. A list of objects is a batch, and each of them is a root in turn."""
        documents = _batch(document)
        if self._root is None:
            return documents
        roots = []
        for whole in documents:
            scope.root = whole
            root = self._root(whole, scope)
            if root is None:
                raise UnmappableError(f"root: there is nothing at {self._root_path}")
            roots += _batch(root)
        return roots

    def map(self, document: Any, scope: Scope, only: Container[int] | None = None) -> tuple[Events, Problems]:
        """A bad item spoils no other, unless they share an id. `only` picks items by position.

        Raises `UnmappableError` if the message as a whole gives nothing.
        """
        events: Events = []
        problems: Problems = {}
        position = 0
        is_plain = self._root is None and type(document) is dict
        for root in (document,) if is_plain else self.roots(document, scope):
            scope.root = root
            first_event = len(events)
            first_position = position
            has_items = False
            lacking = None
            # Where in `events` each item's events begin.
            starts: list[int] = []
            spoilt: dict[_Id, UnmappableError] = {}
            for part in self._parts:
                items = self._items(part, scope)
                if items is None:
                    lacking = part.each_path
                    continue
                if position + len(items) > MAX_ITEMS:
                    raise UnmappableError(f"The message has more than {MAX_ITEMS:,} items", "too_large")
                has_items = has_items or (part.each is not None)
                for number, item in enumerate(items, 1):
                    scope.number = number
                    starts.append(len(events))
                    if only is None or position in only:
                        try:
                            self._add(events, part, item, scope)
                        except UnmappableError as error:
                            problems[position] = _located(error, part, scope)
                            spoilt.setdefault((part.table, part.event_id(item, scope)), problems[position])
                    position += 1
            if spoilt:
                indexes = range(first_event, len(events))
                positions = [first_position + bisect_right(starts, index) - 1 for index in indexes]
                events[first_event:] = _hold_back(events[first_event:], positions, spoilt, problems)
            # A misspelt `each` must not drop every message without a word.
            gave_nothing = len(events) == first_event and max(problems, default=-1) < first_position
            if lacking and gave_nothing and not has_items and only is None:
                raise UnmappableError(f"each: there is nothing at {lacking}")
            if len(events) - first_event > 1:
                events[first_event:] = self._combined(events[first_event:])
        return events, problems

    def _items(self, part: CompiledPart, scope: Scope) -> list[Any] | None:
        """None if the part's list is not there."""
        root = scope.root
        for passes in part.message_filters:
            if not passes(root, scope):
                return []
        if part.each is None:
            return [root]
        found = part.each(root, scope)
        if found is not None:
            return as_items(found, part.each_path)
        # A deleted row has only its past.
        return [None] if part.before and part.before(root, scope) is not None else None

    def _add(self, events: Events, part: CompiledPart, item: Any, scope: Scope) -> None:
        event = None if item is None else part.event(item, scope)
        if part.before is None:
            if event is not None:
                events.append((part.table, event))
            return
        old_item = part.before(scope.root, scope)
        old = None
        if old_item is not None and item is None:
            old = _deleted(part, old_item, scope)
        elif old_item is not None:
            # Some databases give only the key of an updated row.
            with suppress(UnmappableError):
                old = part.event(old_item, scope)
        for change in (withdrawal(part.table, old, event), event):
            if change is not None:
                events.append((part.table, self._changes.in_order(change)))

    def _combined(self, events: Events) -> Events:
        if self._has_long:
            events = _merge_readings(events)
        _number_shared_ids(events)
        return events


def _batch(value: Any) -> list[Any]:
    is_batch = type(value) is list and (not value or type(value[0]) is dict)
    return as_items(value, None) if is_batch else [value]


def _deleted(part: CompiledPart, row: Any, scope: Scope) -> Event | None:
    """A row of nothing but its key would fail a filter, and its event would then stand for ever."""
    try:
        return part.event(row, scope) if part.has_wagon(row, scope) else part.unfiltered_event(row, scope)
    except UnmappableError as error:
        raise UnmappableError(
            f"{error}. A delete must hold the whole old row; in PostgreSQL, set REPLICA IDENTITY FULL"
        ) from None


def _located(error: UnmappableError, part: CompiledPart, scope: Scope) -> UnmappableError:
    """A new error also lets go of the old one's traceback."""
    in_list = part.each is not None and type(part.each(scope.root, scope)) is list
    place = f"item {scope.number} of {part.each_path}: " if in_list else ""
    return UnmappableError(f"{place}{error}", error.category)


def _hold_back(
    events: Events, positions: list[int], spoilt: dict[_Id, UnmappableError], problems: Problems
) -> Events:
    """Events under one id are numbered by their place, so they go together or not at all.

    `positions` has the item of each event. Those that are held back are added to `problems`.
    """
    for position, (table, event) in zip(positions, events, strict=True):
        if "event_id" in event and (table, event["event_id"]) in spoilt:
            problems.setdefault(position, spoilt[table, event["event_id"]])
    return [event for position, event in zip(positions, events, strict=True) if position not in problems]


def _merge_readings(events: Events) -> Events:
    """As with a long file, telemetry of one wagon and time is one event, unless two values disagree."""
    merged: Events = []
    latest: dict[tuple[Any, ...], Event] = {}
    for table, event in events:
        if table == "telemetry":
            key = tuple(map(event.get, ("wagon_id", "time", "event_id", "recorded_at", "cancelled")))
            if key in latest and _absorb(latest[key], event):
                continue
            latest[key] = event
        merged.append((table, event))
    return merged


def _absorb(kept: Event, event: Event) -> bool:
    readings = kept.get("readings", {})
    added = event.get("readings", {})
    if len(readings) + len(added) > MAX_READINGS:
        return False
    if any(readings.get(name, value) != value for name, value in added.items()):
        return False
    if any(kept.get(name, value) != value for name, value in event.items() if name != "readings"):
        return False
    kept.update(event)
    if added:
        kept["readings"] = readings | added
    return True


def _number_shared_ids(events: Events) -> None:
    """Events of one message under one id are lines of an order, or separate telemetry.

    The first keeps no line. So when the order comes again corrected, it replaces all the old lines.
    """
    counts: Counter[tuple[Any, ...]] = Counter()
    for table, event in events:
        if "event_id" not in event or "line" in event or table == "wagons":
            continue
        key = (table, event["wagon_id"], event["event_id"], event.get("recorded_at"))
        counts[key] += 1
        if counts[key] > 1 and table == "maintenance":
            event["line"] = str(counts[key])
        elif counts[key] > 1:
            event["event_id"] += f"/{counts[key]}"
