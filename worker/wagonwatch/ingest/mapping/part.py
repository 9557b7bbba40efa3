"""One part of a source's mapping, compiled: from an item of a message to an event."""

from contextlib import suppress
from typing import Any

from wagonwatch.ingest.config import ALL, GROUPS, MessageField, Part, Source, own_fields, required_fields
from wagonwatch.ingest.mapping.devices import DeviceTable
from wagonwatch.ingest.mapping.fields import CompiledField, Filter, compile_field, compile_filter
from wagonwatch.ingest.mapping.paths import ITEM, Scope, compile_path, is_of_message, parse_path
from wagonwatch.ingest.message import MAX_ITEMS, UnmappableError, shown
from wagonwatch_schemas.fields import MAX_ID_LENGTH, MAX_READINGS

Event = dict[str, Any]


def as_items(value: Any, path: str | None) -> list[Any]:
    """Anything but a list is one item, since XML cannot tell a list of one from a single element."""
    if type(value) is not list:
        return [] if value is None or value == "" else [value]
    if len(value) > MAX_ITEMS:
        cause = f"{path or 'The message'} has {len(value):,} items; the limit is {MAX_ITEMS:,}"
        raise UnmappableError(cause, "too_large")
    return value


class CompiledPart:
    def __init__(self, part: Part, source: Source, devices: DeviceTable | None) -> None:
        self.table = part.table
        self.each_path = part.each
        self.each = compile_path(part.each) if part.each else None
        self.before = compile_path(part.before) if part.before else None
        self.is_long = part.long is not None
        # Filters on the message as a whole are asked before its items are looked for.
        self.message_filters: list[Filter] = []
        self._item_filters: list[Filter] = []
        for wanted, filters in ((True, part.keep), (False, part.drop)):
            for path, words in filters.items():
                own = self.message_filters if is_of_message(path) else self._item_filters
                own.append(compile_filter(path, words, wanted))
        # Only an index reads an item that is not an object. It is also how to read the item itself.
        routes = [route for _, path in part.paths for route in parse_path(path) if route.origin == ITEM]
        self._needs_objects = bool(part.each and routes) and all(
            type(route.steps[0]) is str for route in routes
        )

        required = set(required_fields(self.table))
        self._devices = devices
        if devices and source.devices:
            required.remove("wagon_id")
            self._device = [compile_field("wagon_id", MessageField(path=(source.devices.path,)), source)]
        declared = {name: getattr(part.fields, name) for name in own_fields(self.table)}
        self._fields = [
            compile_field(name, field, source, required=name in required)
            for name, field in declared.items()
            if field
        ]
        self._group = GROUPS[self.table]
        grouped: dict[str, MessageField] = getattr(part.fields, self._group)
        compiled = {name: compile_field(name, field, source, self._group) for name, field in grouped.items()}
        self._whole_object = compiled.pop(ALL, None)
        self._grouped = list(compiled.values())
        if part.long:
            self._long_path = part.long.each
            self._long_each = compile_path(part.long.each) if part.long.each else None
            self._long_name = compile_field("name", part.long.name, source, required=True)
            self._long_value = compile_field(
                "value", MessageField(path=(part.long.value,)), source, "readings"
            )

    def event(self, item: Any, scope: Scope) -> Event | None:
        """None if a filter leaves the item out."""
        for passes in self._item_filters:
            if not passes(item, scope):
                return None
        return self.unfiltered_event(item, scope)

    def has_wagon(self, item: Any, scope: Scope) -> bool:
        wagon = [field._replace(required=False) for field in self._fields if field.name == "wagon_id"]
        return bool(self._devices or _read(wagon, item, scope, ""))

    def event_id(self, item: Any, scope: Scope) -> str | None:
        """That of an item which gives no event, if that much of it can be read."""
        try:
            found = _read([field for field in self._fields if field.name == "event_id"], item, scope, "")
        except UnmappableError:
            return None
        return found.get("event_id")

    def unfiltered_event(self, item: Any, scope: Scope) -> Event:
        if self._needs_objects and type(item) is not dict and item != "":
            raise UnmappableError(f"each: {shown(item)} at {self.each_path} is not an object")
        event = _read(self._fields, item, scope, "")
        if self._devices and "wagon_id" not in event:
            event = {"wagon_id": self._wagon_of_device(self._devices, item, scope, event)} | event
        group = _read(self._grouped, item, scope, self._group) if self._grouped else {}
        if self._whole_object:
            group = _read_object(self._whole_object, item, scope) | group
        if self.is_long:
            self._add_named_readings(group, item, scope)
        if len(group) > MAX_READINGS:
            raise UnmappableError(f"{self._group}: there are {len(group):,}; the limit is {MAX_READINGS}")
        if group or self.table == "wagons":
            event[self._group] = group
        return event

    def _wagon_of_device(self, devices: DeviceTable, item: Any, scope: Scope, event: Event) -> str:
        origin = self._device[0].origin
        device = _read(self._device, item, scope, "").get("wagon_id")
        if device is None:
            raise UnmappableError(f"wagon_id: there is no wagon, and no device at {origin}")
        wagon_id = devices.wagon_at(device, event.get("time"))
        if wagon_id is None:
            raise UnmappableError(
                f"wagon_id: {shown(device)} at {origin} is on no wagon at that time; "
                f"add it to {devices.file.name}"
            )
        return wagon_id

    def _add_named_readings(self, readings: dict[str, Any], item: Any, scope: Scope) -> None:
        entries = as_items(self._long_each(item, scope), self._long_path) if self._long_each else [item]
        for entry in entries:
            found = _read([self._long_name, self._long_value], entry, scope, "long")
            if "value" in found and readings.setdefault(found["name"], found["value"]) != found["value"]:
                raise UnmappableError(
                    f"long.name: two readings are called {shown(found['name'])}; "
                    "add a path that tells them apart"
                )


def _read(fields: list[CompiledField], item: Any, scope: Scope, group: str) -> dict[str, Any]:
    found = {}
    for name, get, convert, required, origin in fields:
        given = None
        try:
            given = get(item, scope)
            value = None if given is None else convert(given)
        except ValueError as error:
            what = "a value" if given is None else shown(given)
            raise UnmappableError(f"{_label(group, name)}: {what} at {origin} {error}") from None
        if value is not None:
            found[name] = value
        elif required:
            raise UnmappableError(f"{_label(group, name)}: there is nothing at {origin}")
    return found


def _label(group: str, name: str) -> str:
    return f"{group}.{name}" if group else name


def _read_object(field: CompiledField, item: Any, scope: Scope) -> dict[str, Any]:
    """All of an object's values that fit. Nobody named the others, so they spoil nothing."""
    found = {}
    with suppress(ValueError):
        given = field.get(item, scope)
        for name, value in given.items() if type(given) is dict else ():
            if value is None or not 0 < len(name.strip()) <= MAX_ID_LENGTH:
                continue
            with suppress(ValueError):
                found[name] = field.convert(value)
    return {name: value for name, value in found.items() if value is not None}
