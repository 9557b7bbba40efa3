"""`sources.toml`: where other systems' messages come from, and how they become events."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from wagonwatch.core.config.files import Table
from wagonwatch.core.config.fleet import ZoneName
from wagonwatch.core.config.mapping import FieldMapping, LongReadings, RecordMapping, Word, Words
from wagonwatch.core.features.feature import Section
from wagonwatch.ingest.mapping.paths import ITEM, ROOT, Route, parse_path
from wagonwatch.ingest.mapping.values import BASE64, EPOCHS
from wagonwatch_schemas.events import Event, MaintenanceEvent, TelemetryEvent, WagonEvent
from wagonwatch_schemas.fields import MAX_ID_LENGTH, MAX_READINGS

# Where each table keeps its freely named values.
GROUPS: dict[Table, str] = {"wagons": "attributes", "telemetry": "readings", "maintenance": "details"}
# The name in a group that stands for all the values of an object.
ALL = "*"
_EVENTS: dict[Table, type[Event]] = {
    "wagons": WagonEvent,
    "telemetry": TelemetryEvent,
    "maintenance": MaintenanceEvent,
}
TIMES = ("time", "recorded_at")
DISTANCES = ("odometer_km", "distance_km")
SERVICE_PATHS = ("/healthz", "/readyz", "/metrics")

# The factor and the offset that lead from each unit to km, °C, bar, kN, tonnes or km/h.
UNITS: dict[str, tuple[float, float]] = {
    "m": (0.001, 0),
    "km": (1, 0),
    "miles": (1.609344, 0),
    "fahrenheit": (5 / 9, -32 * 5 / 9),
    "kelvin": (1, -273.15),
    "kpa": (0.01, 0),
    "psi": (0.06894757293168, 0),
    "kips": (4.4482216152605, 0),
    "kg": (0.001, 0),
    "knots": (1.852, 0),
    "m/s": (3.6, 0),
}


def own_fields(table: Table) -> list[str]:
    return [name for name in _EVENTS[table].model_fields if name != GROUPS[table]]


def required_fields(table: Table) -> list[str]:
    return [name for name, field in _EVENTS[table].model_fields.items() if field.is_required()]


def _checked_path(path: str) -> str:
    parse_path(path)
    return path


MessagePath = Annotated[str, AfterValidator(_checked_path)]


class MessageField(FieldMapping):
    """A file's mapping of a column, and what only messages need."""

    named_formats: ClassVar[tuple[str, ...]] = (*EPOCHS, BASE64)

    default: Word | None = None
    required: bool = False
    unit: str | None = None
    offset: float = Field(0, allow_inf_nan=False)
    timezone: ZoneName | None = None

    @model_validator(mode="after")
    def _fits_messages(self) -> Self:
        for path in self.path:
            parse_path(path)
        if self.unit is not None and self.unit not in UNITS:
            raise ValueError(f"{self.unit!r} is not a unit. Use one of: {', '.join(UNITS)}")
        if self.unit and (self.scale or self.offset):
            raise ValueError("give either a unit, or a scale and an offset")
        return self

    @property
    def is_numeric(self) -> bool:
        return bool(self.scale or self.offset or self.unit or self.format == BASE64)

    @property
    def is_time(self) -> bool:
        return self.format not in (None, BASE64) or self.timezone is not None


class Fields(Section):
    wagon_id: MessageField | None = None
    time: MessageField | None = None
    recorded_at: MessageField | None = None
    event_id: MessageField | None = None
    line: MessageField | None = None
    kind: MessageField | None = None
    component: MessageField | None = None
    code: MessageField | None = None
    odometer_km: MessageField | None = None
    distance_km: MessageField | None = None
    cancelled: MessageField | None = None
    retired: MessageField | None = None
    readings: dict[str, MessageField] = Field(default_factory=dict, max_length=MAX_READINGS)
    attributes: dict[str, MessageField] = Field(default_factory=dict, max_length=MAX_READINGS)
    details: dict[str, MessageField] = Field(default_factory=dict, max_length=MAX_READINGS)

    @field_validator("readings", "attributes", "details")
    @classmethod
    def _short_names(cls, group: dict[str, MessageField]) -> dict[str, MessageField]:
        if not all(0 < len(name.strip()) <= MAX_ID_LENGTH for name in group):
            raise ValueError(f"a name must have 1 to {MAX_ID_LENGTH} characters")
        return group


class NamedReadings(LongReadings):
    name: MessageField
    value: MessagePath
    # A list of such readings. Without it, the item itself is one.
    each: MessagePath | None = None


class Part(RecordMapping):
    """One way in which a message gives events."""

    into: Table | None = None
    each: MessagePath | None = None
    # The item as it was before this change.
    before: MessagePath | None = None
    long: NamedReadings | None = None
    fields: Fields = Fields()

    @field_validator("keep", "drop")
    @classmethod
    def _keys_are_paths(cls, filters: dict[str, Any]) -> dict[str, Any]:
        for path in filters:
            parse_path(path)
        return filters

    @property
    def paths(self) -> list[tuple[str, str]]:
        """Each path that is read for an item, after the name of its field. A filter's has no name."""
        fields = {name: field for name, field in self.fields if isinstance(field, MessageField)}
        for group in GROUPS.values():
            fields |= {f"{group}.{name}": field for name, field in getattr(self.fields, group).items()}
        filters = [("", path) for path in [*self.keep, *self.drop]]
        return filters + [(name, path) for name, field in fields.items() for path in field.path]

    @property
    def table(self) -> Table:
        assert self.into, "checked when the file is read"
        return self.into


class Devices(Section):
    """A dated table that gives the wagon of a box."""

    path: MessagePath
    file: str | None = None


class Source(Part):
    topic: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")] | None = None
    kafka: str | None = None
    start: Literal["earliest", "latest"] = "earliest"
    path: Annotated[str, Field(pattern=r"^(/[A-Za-z0-9._~-]+)+$")] | None = None
    passphrase: MessagePath | None = None
    format: Literal["json", "xml", "avro", "protobuf"] = "json"
    preset: str | None = None
    root: MessagePath | None = None
    omit: Words = ()
    missing: Words = ()
    timezone: ZoneName | None = None
    devices: Devices | None = None
    parts: dict[str, Part] = Field(default_factory=dict)
    # A preset's remark on each field that it leaves to the user.
    unset: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.topic is None) == (self.path is None):
            raise ValueError(
                'give either a topic, as in topic = "positions", or a path, as in path = "/boxes"'
            )
        if self.path in SERVICE_PATHS:
            raise ValueError(f"the bridge itself answers at {self.path}; choose another path")
        if self.kafka and not self.topic:
            raise ValueError("kafka names the cluster of a topic; remove it, since this source takes POSTs")
        return self

    @field_validator("passphrase")
    @classmethod
    def _ends_in_a_key(cls, path: str | None) -> str | None:
        for route in parse_path(path) if path else ():
            if route.origin not in (ITEM, ROOT) or not route.steps or type(route.steps[-1]) is not str:
                raise ValueError("must end in a key of the body, so that it can be omitted. Or use a token")
        return path

    @property
    def passphrase_keys(self) -> list[str]:
        return [str(route.steps[-1]) for route in parse_path(self.passphrase)] if self.passphrase else []

    @property
    def routes(self) -> list[Route]:
        """Those of every path that the mapping reads."""
        paths = [self.root, self.devices.path if self.devices else None]
        for part in self.all_parts:
            paths += [part.each, part.before, *(path for _, path in part.paths)]
            if part.long:
                paths += [part.long.each, part.long.value, *part.long.name.path]
        return [route for path in paths if path for route in parse_path(path)]

    @property
    def all_parts(self) -> list[Part]:
        return [self, *self.parts.values()]

    @property
    def remarks(self) -> list[str]:
        return [remark for name, remark in self.unset.items() if not getattr(self.fields, name, None)]
