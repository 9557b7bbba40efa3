"""What a message's fields must be, read from `wagonwatch_schemas` so that files follow the same rules."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from wagonwatch.core.config.files import Table
from wagonwatch_schemas.events import Event, MaintenanceEvent, TelemetryEvent, WagonEvent
from wagonwatch_schemas.fields import Number, Text

EVENTS: dict[Table, type[Event]] = {
    "wagons": WagonEvent,
    "telemetry": TelemetryEvent,
    "maintenance": MaintenanceEvent,
}
# The field of a message that holds a table's further columns.
NESTED: dict[Table, str] = {"wagons": "attributes", "telemetry": "readings", "maintenance": "details"}

REQUIRED: dict[Table, tuple[str, ...]] = {
    table: tuple(name for name, field in event.model_fields.items() if field.is_required())
    for table, event in EVENTS.items()
}


@dataclass(frozen=True)
class Limits:
    characters: float
    lowest: float
    highest: float


def limits_of(table: Table, name: str) -> Limits:
    """The limits of a field or, for any other name, of a value that a feature can read."""
    fields = _fields(table)
    schema = fields[name] if name in fields and name != NESTED[table] else _value()
    return Limits(
        characters=_find(schema, "maxLength", math.inf),
        lowest=_find(schema, "minimum", -math.inf),
        highest=_find(schema, "maximum", math.inf),
    )


@cache
def _fields(table: Table) -> dict[str, Any]:
    return dict(EVENTS[table].model_json_schema()["properties"])


@cache
def _value() -> dict[str, Any]:
    return TypeAdapter(Number | Text).json_schema()


def _find(schema: dict[str, Any], keyword: str, default: Any) -> Any:
    """A keyword of a JSON Schema, or of the first of its alternatives that has it."""
    return next((part[keyword] for part in (schema, *schema.get("anyOf", ())) if keyword in part), default)
