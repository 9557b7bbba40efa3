"""Field types and limits shared by the messages."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field, GetPydanticSchema, StringConstraints, WithJsonSchema
from pydantic_core import core_schema

MAX_MESSAGE_BYTES = 65_536
MAX_ID_LENGTH = 128
MAX_TEXT_LENGTH = 256
MAX_READINGS = 256
MAX_MAGNITUDE = 1e30
MAX_TRIP_KM = 1e6
FIRST_YEAR = 1900
# Times since 1970, from 2001 to about 2030. Other numbers may be dates, such as 20240131.
UNIX_SECONDS = r"^1[0-8][0-9]{8}(\.[0-9]+)?$"
UNIX_MILLISECONDS = r"^1[0-9]{12}$"


def _from_unix(given: Any) -> datetime:
    text = str(given)
    if re.match(UNIX_SECONDS, text):
        return datetime.fromtimestamp(float(text), UTC)
    if re.match(UNIX_MILLISECONDS, text.removesuffix(".0")):
        return datetime.fromtimestamp(float(text) / 1000, UTC)
    raise ValueError("not a Unix time")


def _iso_time(_source: Any, _handler: Any) -> core_schema.CoreSchema:
    # Left alone, pydantic reads 20240131 as seconds since 1970.
    text = core_schema.str_schema(pattern=r"^(19|[2-9]\d)\d\d-", strict=True)
    iso = core_schema.chain_schema([text, core_schema.datetime_schema()])
    unix = core_schema.no_info_plain_validator_function(_from_unix)
    from_text = core_schema.union_schema([iso, unix], mode="left_to_right")
    return core_schema.custom_error_schema(
        core_schema.json_or_python_schema(
            from_text, core_schema.union_schema([core_schema.datetime_schema(strict=True), from_text])
        ),
        custom_error_type="iso_time",
        custom_error_message=f"Input should be an ISO 8601 date or time from {FIRST_YEAR} on, or a Unix time",
        serialization=core_schema.simple_ser_schema("datetime"),
    )


Time = Annotated[
    datetime, GetPydanticSchema(_iso_time), WithJsonSchema({"type": "string", "format": "date-time"})
]
Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ID_LENGTH)]
OptionalId = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_ID_LENGTH)] | None
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_LENGTH)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Odometer = Annotated[float, Field(allow_inf_nan=False, ge=0, le=MAX_MAGNITUDE)]
Trip = Annotated[float, Field(allow_inf_nan=False, ge=0, le=MAX_TRIP_KM)]
Probability = Annotated[float, Field(gt=0, lt=1)]
