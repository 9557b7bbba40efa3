"""From a message's values to an event's. Each function gives None for no value, or raises `ValueError`."""

import base64
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from wagonwatch_schemas.events import KINDS
from wagonwatch_schemas.fields import FIRST_YEAR, MAX_MAGNITUDE, UNIX_MILLISECONDS, UNIX_SECONDS

Convert = Callable[[Any], Any]

# Where the text of an XML element is, if the element also has attributes.
XML_TEXT = "#text"

_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = _UTC_EPOCH.replace(tzinfo=None)
# A clock that was never set, or a count that is read in too small a unit, gives a time before this.
FEBRUARY_1970 = _UTC_EPOCH.replace(month=2)
_MICROS_A_DAY = 86_400_000_000
# For each format of a counted time: where the count starts, and the microseconds in its unit.
# Debezium counts a date, or a time with no zone, as if the wall clock were UTC.
EPOCHS: dict[str, tuple[datetime, float]] = {
    "unix": (_UTC_EPOCH, 1_000_000),
    "unix_ms": (_UTC_EPOCH, 1000),
    "unix_us": (_UTC_EPOCH, 1),
    "unix_ns": (_UTC_EPOCH, 0.001),
    "local_ms": (_LOCAL_EPOCH, 1000),
    "local_us": (_LOCAL_EPOCH, 1),
    "local_ns": (_LOCAL_EPOCH, 0.001),
    "days": (_LOCAL_EPOCH, _MICROS_A_DAY),
    "excel": (_LOCAL_EPOCH.replace(year=1899, month=12, day=30), _MICROS_A_DAY),
}
# The format of a decimal number as Kafka Connect writes one.
BASE64 = "base64"

_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# XML Schema lets a date have a zone, which Python would take for a time of day.
_DATE_WITH_ZONE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(Z|[-+][0-9]{2}:[0-9]{2})")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_STARTING_YEAR = datetime.now(UTC).year


def _is_element(value: dict[str, Any]) -> bool:
    """An XML element with nothing but attributes and text."""
    return all(key == XML_TEXT or key.startswith("@") for key in value)


def single(value: Any) -> Any:
    """The value itself, where a list or an object will not do."""
    if type(value) is dict and _is_element(value):
        value = value.get(XML_TEXT)
    if type(value) in (dict, list):
        raise ValueError("is not a single value; lengthen the path")
    if isinstance(value, float) and math.isnan(value):
        return None
    return (value.strip() or None) if type(value) is str else value


def to_text(value: Any) -> str | None:
    value = single(value)
    if value is None or type(value) is str:
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is bytes:
        return value.decode()
    if isinstance(value, date):
        return value.isoformat()
    if type(value) is float and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def text_up_to(length: int) -> Convert:
    def convert(value: Any) -> str | None:
        text = value.strip() if type(value) is str else to_text(value)
        if text and len(text) > length:
            raise ValueError(f"has more than {length} characters")
        return text or None

    return convert


def key_up_to(length: int) -> Convert:
    """For an id. A key of several columns becomes their values, with a slash between."""
    text = text_up_to(length)

    def convert(value: Any) -> Any:
        if type(value) is dict and not _is_element(value):
            columns = [to_text(part) or "" for part in value.values()]
            value = "/".join(columns) if any(columns) else None
        return text(value)

    return convert


def to_kind(value: Any) -> str | None:
    word = to_text(value)
    if word is not None and word.lower() not in KINDS:
        raise ValueError(f"is not a kind; list it under words, for one of: {', '.join(KINDS)}")
    return word and word.lower()


def to_flag(value: Any) -> bool | None:
    word = to_text(value)
    if word is not None and word.lower() not in _FLAGS:
        raise ValueError("is neither true nor false; list it under words")
    return None if word is None else _FLAGS[word.lower()]


def to_number(value: Any) -> float | None:
    value = single(value)
    if value is None:
        return None
    if type(value) is str and value.lower() in ("true", "false"):
        return float(value.lower() == "true")
    try:
        number = float(value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("is not a number; if it stands for no value, list it under missing") from None
    return None if math.isnan(number) else number


class NumberRule(NamedTuple):
    factor: float
    divisor: float
    offset: float
    # The bounds of the result.
    low: float
    high: float

    @classmethod
    def of(cls, scale: float, offset: float, low: float, high: float) -> "NumberRule":
        # Dividing by 1000 gives the nearest float to the true result. Multiplying by 0.001 may not.
        if abs(scale) < 1 and (1 / scale).is_integer():
            return cls(1.0, 1 / scale, float(offset), low, high)
        return cls(float(scale), 1.0, float(offset), low, high)


def number_within(rule: NumberRule) -> Convert:
    factor, divisor, offset, low, high = rule

    def convert(value: Any) -> float | None:
        number = value if type(value) is float else to_number(value)
        if number is None:
            return None
        number = number * factor / divisor + offset
        if low <= number <= high:
            return number
        if math.isnan(number):
            return None
        raise ValueError(f"gives {number:g}, which is not between {low:g} and {high:g}")

    return convert


def from_base64(value: Any) -> Any:
    """A decimal's digits as a signed big-endian number. With a variable scale, that comes beside them."""
    if type(value) is dict and type(value.get("scale")) is int and type(value.get("value")) in (str, bytes):
        return from_base64(value["value"]) / Decimal(10) ** max(-99, min(value["scale"], 99))
    if type(value) in (int, float, Decimal):
        raise ValueError("is a number already, so remove its format and scale")
    if type(value) not in (str, bytes):
        return value
    try:
        digits = value if type(value) is bytes else base64.b64decode(value, validate=True)
    except ValueError:
        raise ValueError("is not a decimal in base64") from None
    if len(digits) > 32:
        raise ValueError("is too long for a decimal")
    return int.from_bytes(digits, signed=True)


def scalar_up_to(length: int) -> Convert:
    """For an attribute or a detail, which keeps its type. Long text is cut, as in a file."""

    def convert(value: Any) -> Any:
        value = single(value)
        if isinstance(value, Decimal):
            value = float(value)
        if value is None or type(value) is bool:
            return value
        if type(value) not in (int, float):
            return (to_text(value) or "")[:length]
        if not abs(value) <= MAX_MAGNITUDE:
            raise ValueError(f"is not within ±{MAX_MAGNITUDE:g}")
        return value if abs(value) < 2**63 else str(value)

    return convert


def to_moment(spelling: str | None, zone: tzinfo | None) -> Convert:
    """`spelling` is one of `EPOCHS`, or `strftime` codes. A time with no zone gets `zone`, if given."""
    epoch = EPOCHS.get(spelling or "")

    def convert(value: Any) -> datetime | None:
        if epoch and type(value) is int:
            moment: datetime | None = _counted(value, *epoch)
        else:
            moment = _moment(single(value), spelling)
        if moment is None:
            return None
        return moment.replace(tzinfo=zone) if zone and not moment.tzinfo else moment

    return convert


def to_time(spelling: str | None, zone: tzinfo | None) -> Convert:
    """For an event's own times. A wrong unit is caught here, where `retry` can still mend it."""
    read = to_moment(spelling, zone)

    def convert(value: Any) -> datetime | None:
        moment: datetime | None = read(value)
        if moment and spelling in EPOCHS and moment.year == _UTC_EPOCH.year and moment.month == 1:
            raise ValueError("is in January 1970; check its format, and the sender's clock")
        if moment is None or FIRST_YEAR <= moment.year <= _STARTING_YEAR:
            return moment
        if FIRST_YEAR <= moment.year <= datetime.now(UTC).year + 1:
            return moment
        raise ValueError(f"is in the year {moment.year}; check its format")

    return convert


def _moment(value: Any, spelling: str | None) -> datetime | None:
    if value is None or isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, datetime.min.time())
    text = to_text(value) or ""
    if spelling and spelling not in EPOCHS:
        try:
            # Codes with no %z give no zone, which is then the source's or the fleet's.
            return _in_whole_minutes(datetime.strptime(text, spelling))  # noqa: DTZ007
        except (ValueError, re.error):
            raise ValueError(f"does not fit the format {spelling}") from None
    if _NUMERAL.fullmatch(text):
        return _counted(Decimal(text), *EPOCHS[spelling or _guessed_unit(text)])
    if dated := _DATE_WITH_ZONE.fullmatch(text):
        text = dated[1]
    try:
        return _in_whole_minutes(datetime.fromisoformat(text))
    except ValueError:
        raise ValueError('is not an ISO 8601 time; give its format, such as "%d/%m/%Y %H:%M"') from None


def _in_whole_minutes(moment: datetime) -> datetime:
    """Python also takes a zone with seconds, which JSON's form of a time cannot hold."""
    offset = moment.utcoffset()
    if offset and offset % timedelta(minutes=1):
        raise ValueError
    return moment


def _guessed_unit(text: str) -> str:
    if re.match(UNIX_SECONDS, text):
        return "unix"
    if re.match(UNIX_MILLISECONDS, text):
        return "unix_ms"
    raise ValueError(f"is a number, so give its format: {', '.join(EPOCHS)} or % codes")


def _counted(count: int | Decimal, start: datetime, unit: float) -> datetime:
    try:
        micros = count * int(unit) if unit >= 1 else count // round(1 / unit)
        return start + timedelta(0, 0, round(micros))
    except ArithmeticError:
        raise ValueError("is too large for its format; check the unit") from None
