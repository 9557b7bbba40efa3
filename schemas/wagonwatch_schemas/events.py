"""What a fleet tells Wagonwatch: one JSON object a message, keyed by wagon id."""

import math
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from wagonwatch_schemas.fields import MAX_READINGS, Id, Odometer, OptionalId, Text, Time, Trip

KindName = Literal["inspection", "preventive", "repair", "defect", "failure"]
KINDS: tuple[KindName, ...] = get_args(KindName)


def _lower(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


Kind = Annotated[KindName, BeforeValidator(_lower)]


def _nan_as_none(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


_IN_ORDER = Field(union_mode="left_to_right")
NoValue = Annotated[None, BeforeValidator(_nan_as_none)]
# Whether a value is of use depends on the features, so one that none reads never spoils its event.
Reading = Annotated[float | str | None, _IN_ORDER]
Scalar = StrictBool | StrictInt | StrictFloat | StrictStr | None


class Event(BaseModel):
    """Further fields at the top level are taken as readings, attributes or details."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="allow")

    wagon_id: Id
    event_id: OptionalId = Field(
        None, description="Events of a wagon with the same id are one event, or the lines of one order."
    )
    recorded_at: Time | None = Field(None, description="When the event became known. By default, `time`.")


class WagonEvent(Event):
    """A row of the wagon register."""

    time: Time | None = Field(None, description="Since when this is true. Without it, always.")
    retired: bool | None = None
    attributes: dict[Id, Scalar] = Field({}, max_length=MAX_READINGS)


class TelemetryEvent(Event):
    """Sensor readings, an odometer reading or the distance of one trip.

    A later `recorded_at` with the same `event_id` corrects it.
    """

    time: Time
    odometer_km: Annotated[Odometer | NoValue, _IN_ORDER] = None
    distance_km: Annotated[Trip | NoValue, _IN_ORDER] = Field(
        None, description="One trip. Unused when `odometer_km` is given."
    )
    readings: dict[Id, Reading] | None = Field(None, max_length=MAX_READINGS)
    cancelled: bool | None = None


class MaintenanceEvent(Event):
    """Work on a wagon, or a fault found. A later `recorded_at` with the same `event_id` corrects it."""

    time: Time
    kind: Kind
    component: Text | None = None
    code: Text | None = None
    odometer_km: Annotated[Odometer | NoValue, _IN_ORDER] = None
    cancelled: bool | None = None
    line: OptionalId = Field(None, description="Which line of its work order this is.")
    details: dict[Id, Scalar] | None = Field(None, max_length=MAX_READINGS)
